"""The sizes that graphs are padded to, so that those of like size share compiled code."""

Size = tuple[tuple[int, int], int]  # It is a shape, and a number of entries.

SMALL_NODES = 64, 256, 1024
ENTRIES_PER_NODE = 16  # A graph that is not large has room for at least this many.
LARGE_NODES, LARGE_ENTRIES = 3 * 2**13, 2**20
# There are this many sizes from one power of two to the next, of nodes and of entries. Padding
# costs a large graph more, beside the time to compile, so its sizes lie closer together.
STEPS, LARGE_STEPS = (4, 1), (16, 8)


def small_size(shape: tuple[int, int], entries: int) -> Size | None:
    """One of a few square sizes, or None if the graph fits none of them."""
    needed = max(*shape, entries / ENTRIES_PER_NODE)
    nodes = next((nodes for nodes in SMALL_NODES if needed <= nodes), None)
    return None if nodes is None else ((nodes, nodes), ENTRIES_PER_NODE * nodes)


def rounded_size(shape: tuple[int, int], entries: int) -> Size:
    """Spare entries cost only memory, but spare nodes cost time."""
    is_large = max(shape) > LARGE_NODES or entries > LARGE_ENTRIES
    node_steps, entry_steps = LARGE_STEPS if is_large else STEPS
    rows, cols = (_rounded(nodes, node_steps) for nodes in shape)
    least = 0 if is_large else ENTRIES_PER_NODE * max(rows, cols)
    return (rows, cols), _rounded(max(entries, least), entry_steps)


def _rounded(count: int, steps: int) -> int:
    """Round up to one of `steps` equal steps between two powers of two."""
    step = max((1 << max(count - 1, 1).bit_length() - 1) // steps, 1)
    return -(-count // step) * step
