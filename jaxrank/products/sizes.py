"""The sizes that graphs are padded to, so that those of like size share compiled code."""

Size = tuple[tuple[int, int], int]  # It is a shape, and a number of entries.

SMALL_NODES = 64, 256, 1024
ENTRIES_PER_NODE = 16  # A graph that is not large has room for at least this many.
LARGE_NODES = 3 * 2**13
LARGE_ENTRIES = 2**19
# A large graph's solve takes longer, so it gets more sizes from one power of two to the next.
MEDIUM_STEPS, LARGE_STEPS = 4, 16


def small_size(shape: tuple[int, int], entries: int) -> Size | None:
    """One of a few square sizes, or None if the graph fits none of them."""
    needed = max(*shape, entries / ENTRIES_PER_NODE)
    nodes = next((nodes for nodes in SMALL_NODES if needed <= nodes), None)
    return None if nodes is None else ((nodes, nodes), ENTRIES_PER_NODE * nodes)


def rounded_size(shape: tuple[int, int], entries: int) -> Size:
    """A size for any graph. Spare entries cost only memory, but spare nodes cost time too."""
    rows, cols = (
        _rounded(nodes, MEDIUM_STEPS if nodes <= LARGE_NODES else LARGE_STEPS) for nodes in shape
    )
    if max(rows, cols) <= LARGE_NODES:
        entries = max(entries, ENTRIES_PER_NODE * max(rows, cols))
    return (rows, cols), _rounded(entries, 1 if entries <= LARGE_ENTRIES else LARGE_STEPS)


def _rounded(count: int, steps: int) -> int:
    """Round up to one of `steps` equal steps between two powers of two."""
    step = max((1 << max(count - 1, 1).bit_length() - 1) // steps, 1)
    return -(-count // step) * step
