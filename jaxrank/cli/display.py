"""A ranking on a terminal, down a pipe or in a file."""

import sys
from pathlib import Path

import numpy as np

from jaxrank.files.writing import Columns, as_csv, printable, write_file

TERMINAL_ROWS = 20


def show_ranking(columns: Columns, top: int | None, output: Path | None) -> None:
    if output is None and sys.stdout.isatty():
        print_table(columns, top or TERMINAL_ROWS)
        return
    columns = columns if top is None else _best(columns, top)
    if output is None:
        sys.stdout.buffer.writelines(as_csv(columns))
    else:
        write_file(columns, output)


def _sides(columns: Columns) -> dict[str, np.ndarray]:
    """The positions of each side's nodes, under its heading."""
    if "side" not in columns:
        return {"node": np.arange(len(columns["node"]))}
    return {side: np.flatnonzero(columns["side"] == side) for side in ("row", "col")}


def _best(columns: Columns, top: int) -> Columns:
    kept = np.sort(np.concatenate([places[:top] for places in _sides(columns).values()]))
    return {name: column[kept] for name, column in columns.items()}


def print_table(columns: Columns, top: int) -> None:
    tables = []
    for heading, places in _sides(columns := _best(columns, top)).items():
        cells = [
            ["rank", *(f"{rank:>4}" for rank in range(1, len(places) + 1))],
            [heading, *map(printable, columns["node"][places])],
        ]
        for name in (x for x in columns if x not in ("side", "node")):
            cells.append([name, *(f"{number:.5g}" for number in columns[name][places])])
        widths = [max(map(len, column)) for column in cells]
        padded = [
            [x.ljust(width) for x in column] for column, width in zip(cells, widths, strict=True)
        ]
        tables.append("\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True)))
    print(*tables, sep="\n\n")
