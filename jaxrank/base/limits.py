"""How large a graph can be, and how much a file may ask for."""

MAX_SIZE = 2**31 - 2**28  # Rows, columns and entries have 32-bit indices, with room for padding.
# A file may declare this many nodes beyond those that its edges could name.
MAX_UNLISTED_NODES = 10**7
MAX_LINE = 2**24  # A line may have this many characters.
MAX_COLUMNS = 20_000
MAX_PREAMBLE = 100_000  # This many empty lines and comments may come before the first edge.
# A file may unpack to this much, and beyond it to this multiple of its own size.
FREE_BYTES, MAX_EXPANSION = 2**26, 250


def check_size(name: str, **counts: int) -> None:
    for what, count in counts.items():
        if count > MAX_SIZE:
            raise ValueError(f"{name} has {count:,} {what}, over the limit of {MAX_SIZE:,}")


def check_declared(rows: int, columns: int, entries: int) -> None:
    """Every node takes memory, so a few bytes must not be able to ask for billions."""
    check_size("it", rows=rows, columns=columns, entries=entries)
    if (nodes := max(rows, columns)) > 2 * entries + MAX_UNLISTED_NODES:
        raise ValueError(
            f"it declares {nodes:,} nodes for {entries:,} entries, over the limit of "
            f"{MAX_UNLISTED_NODES:,} nodes with no edge; save it as a list of edges"
        )


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > FREE_BYTES + MAX_EXPANSION * packed:
        raise ValueError(
            f"it unpacks to more than the limit of {FREE_BYTES >> 20} MiB plus {MAX_EXPANSION} "
            "times its size; if that is meant, save it without compression"
        )
