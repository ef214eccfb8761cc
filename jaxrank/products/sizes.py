"""The sizes that graphs are padded to, so that those of like size share compiled code."""

Size = tuple[tuple[int, int], int]  # It is a shape, and a number of entries.

SMALL_NODES = 64, 256, 1024
ENTRIES_PER_NODE = 16  # A padded graph has room for at least this many.
# Past these, the copies that pad the priors and crop the scores would slow every call too much.
MOST_NODES, MOST_ENTRIES = 3 * 2**13, 2**20
NODE_STEPS = 4  # There are this many sizes from one power of two to the next.


def small_size(shape: tuple[int, int], entries: int) -> Size | None:
    """One of a few square sizes, or None if the graph fits none of them."""
    needed = max(*shape, entries / ENTRIES_PER_NODE)
    nodes = next((nodes for nodes in SMALL_NODES if needed <= nodes), None)
    return None if nodes is None else ((nodes, nodes), ENTRIES_PER_NODE * nodes)


def rounded_size(shape: tuple[int, int], entries: int) -> Size:
    """A large graph keeps its size. Spare entries cost only memory, but spare nodes cost time."""
    if max(shape) > MOST_NODES or entries > MOST_ENTRIES:
        return shape, entries
    rows, cols = (_rounded(nodes, NODE_STEPS) for nodes in shape)
    return (rows, cols), _rounded(max(entries, ENTRIES_PER_NODE * max(rows, cols)), 1)


def _rounded(count: int, steps: int) -> int:
    """Round up to one of `steps` equal steps between two powers of two."""
    step = max((1 << max(count - 1, 1).bit_length() - 1) // steps, 1)
    return -(-count // step) * step
