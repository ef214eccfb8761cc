"""A ranking on a terminal, down a pipe or in a file."""

import sys
from pathlib import Path

import numpy as np

from jaxrank.files.writing import Columns, as_csv, printable, write_file

TERMINAL_ROWS = 20


def show_ranking(columns: Columns, top: int | None, output: Path | None) -> None:
    if output is None and sys.stdout.isatty():
        _print_table(_best(columns, top or TERMINAL_ROWS))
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


def _print_table(columns: Columns) -> None:
    tables = []
    for heading, places in _sides(columns).items():
        labels = [printable(label) for label in columns["node"][places]]
        width = max(map(len, [heading, *labels]))
        lines = [f"rank  {heading:<{width}}  score"]
        for rank, (label, score) in enumerate(
            zip(labels, columns["score"][places], strict=True), 1
        ):
            lines.append(f"{rank:>4}  {label:<{width}}  {score:.5g}")
        tables.append("\n".join(lines))
    print(*tables, sep="\n\n")
