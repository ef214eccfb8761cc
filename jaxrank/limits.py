"""How large a graph can be."""

MAX_SIZE = 2**31 - 2**28  # of rows, columns and entries: 32-bit indices, with room for padding


def check_size(name: str, **counts: int) -> None:
    for what, count in counts.items():
        if count > MAX_SIZE:
            raise ValueError(f"{name} has {count:,} {what}, over the limit of {MAX_SIZE:,}")
