"""A file of seeds, read by the same rules as a list of edges."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxrank.files.columns import SAMPLE, choose_weight, find, kind
from jaxrank.files.delimited import read_table
from jaxrank.files.edges import counted
from jaxrank.files.header import NODE
from jaxrank.files.layout import find_layout
from jaxrank.files.options import Options
from jaxrank.files.table import Table
from jaxrank.files.text import decode, naming, read_bytes
from jaxrank.files.vocabulary import MARKERS, UNNAMED, WEIGHT, means
from jaxrank.files.weights import read_weights
from jaxrank.graphs.labels import Labels


class _Nodes:
    """A graph's labels, which a file may give as pandas writes ids that became floats."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels

    def __contains__(self, text: object) -> bool:
        return self.spelling(str(text)) in self.labels

    def spelling(self, text: str) -> str:
        return (
            text if text in self.labels or text[:-2] not in self.labels else text.removesuffix(".0")
        )


def read_seeds(
    path: Path, labels: Labels, options: Options, column: str | None
) -> tuple[list[tuple[str, float]], list[str]]:
    """Each row's label and weight, and notes on how the file was understood."""
    nodes = _Nodes(labels)
    with naming(path):
        text = decode(read_bytes(path), options)
        marked = (line for line in text.split("\n") if line.startswith(MARKERS))
        if options.comments is None and any(line.strip() in nodes for line in marked):
            options = replace(options, comments=False)
        table = read_table(text, find_layout(text, options, nodes=nodes), options)
        at = _label_column(table, nodes) if column is None else find(table, "column", column)
        names = [nodes.spelling(x.strip()) for x in table.columns[at].to_pylist()]
        table.reject_where(np.array(names, object) == "", "a name is empty")
        weight = choose_weight(table, [at])
        # Otherwise the second word of an unknown name would pass for a column of its own.
        is_bare = table.delimiter == " " and not table.names and len(table.columns) == 2
        weight = 1 - at if is_bare and not options.unweighted else weight
        weights = np.ones(len(names)) if weight is None else read_weights(table, weight)
        kept = table.kept()
    seeds = list(zip(names, weights.tolist(), strict=True))
    seeds = (
        seeds if kept is None else [seed for seed, keep in zip(seeds, kept, strict=True) if keep]
    )
    return seeds, [counted(len(seeds), "row"), *table.notes]


def _label_column(table: Table, nodes: _Nodes) -> int:
    """Find the column that names nodes. A column of numbers may do so by chance."""
    names, weight = table.names or ["column"] * len(table.columns), table.options.weight
    found = [
        i
        for i, column in enumerate(table.columns)
        if not (means(names[i], WEIGHT) if weight is None else i == find(table, "weight", weight))
        and any(x.strip() in nodes for x in column.slice(0, SAMPLE).to_pylist())
    ]
    if texts := [i for i in found if kind(table, i) == "text"]:
        found = texts
    # With no header, a label comes before its weight.
    elif not table.names and len(table.columns) <= 2:
        return 0
    elif any(means(names[i], NODE) for i in found):
        found = [i for i in found if not means(names[i], UNNAMED)]
    if len(found) > 1:
        raise ValueError(
            f"more than one of the columns {table.listed()} names nodes; put each seed on a line "
            f"of its own, or pass {table.options.say('column')}"
        )
    return found[0] if found else 0
