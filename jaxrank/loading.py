"""Labelled graphs from a file, a DataFrame or networkx."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxrank.arrays import to_device
from jaxrank.files.edges import Network
from jaxrank.files.options import Options
from jaxrank.files.reading import read_file, read_frame, read_networkx
from jaxrank.graph import Graph
from jaxrank.preparing import as_graph, prepare


def read_graph(path: str | os.PathLike[str], **options: Any) -> Graph:
    """A labelled graph from a list of edges, a matrix, Parquet, GraphML, GEXF, GML or Pajek.

    Labels are text, as written but for surrounding spaces. Repeated edges add up. What the file
    says of itself is honoured, and where it is ambiguous the error names the option that settles
    it. `graph.summary` says how it was understood.

    Args:
        path: It may be compressed, as `.gz`, `.bz2`, `.xz` or `.zip`.
        source, target, weight: Columns, by name or by position from 0.
        unweighted: Count each pair once, whatever its weights and repeats.
        undirected: Each edge goes both ways. a–b and b–a are then one edge, listed twice.
        bipartite: The sources and the targets are different things, with separate labels.
        merge: "sum", "max", "min" or "mean", for a–b and b–a with different weights.
        skip_bad_rows: Leave out the rows that would be refused.
        adjacency: Each line is a node and then its neighbours.
        matrix: Whether a table of numbers is a matrix, with a row for each source.
        header: Whether the first row names the columns.
        comments: Whether a line that starts with # or % and fits the table is a comment.
        skip_lines: How many to pass over at the top.
        delimiter: One character, or "::". A space stands for any run of spaces and tabs.
        decimal: "." or ",".
        encoding: UTF-8 by default.

    Raises:
        ValueError: With the cause, and the line where there is one.
    """
    return as_labelled(read_file(Path(path).expanduser(), Options.checked(**options)))


def from_edges(
    edges: Any,
    source: str | int | None = None,
    target: str | int | None = None,
    weight: str | int | None = None,
    **options: Any,
) -> Graph:
    """A labelled graph from a DataFrame, or a dict of columns, with one edge in each row.

    It follows the rules and takes the options of `read_graph`, but labels keep their type.

    Example:
        >>> graph = jr.from_edges({"from": ["a", "b"], "to": ["b", "c"]})
        >>> jr.pagerank(graph, ["b"]).to_table().node.tolist()
        ['b', 'c', 'a']
    """
    chosen = Options.checked(source=source, target=target, weight=weight, **options)
    return as_labelled(read_frame(edges, chosen))


def from_networkx(graph: Any, weight: str | None = "weight", rows: Any = None) -> Graph:
    """A labelled graph from any networkx graph, with its nodes in their order.

    Args:
        graph: Parallel edges add up. An undirected edge goes both ways, and its loop counts once.
        weight: The edges' attribute, which is 1 where it is missing. None counts each edge as 1.
        rows: The nodes of one side, to make it bipartite.
    """
    return as_labelled(read_networkx(graph, weight, rows))


def as_labelled(network: Network) -> Graph:
    graph = prepare(as_graph("the graph", network.matrix))
    names, summary, ends = network.names, network.summary, to_device(network.ends)
    return replace(graph, labelled=True, names=names, summary=summary, ends=ends)
