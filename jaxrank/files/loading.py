"""Labelled graphs from a file, a DataFrame or networkx."""

import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from jaxrank.base.arrays import to_device
from jaxrank.files.edges import Network
from jaxrank.files.options import Merge, Options
from jaxrank.files.reading import read_file, read_frame, read_networkx
from jaxrank.graphs.graph import Graph, as_listed
from jaxrank.graphs.preparing import as_graph_on_device

if TYPE_CHECKING:
    import networkx as nx
    from pandas import DataFrame


def read_graph(
    path: str | os.PathLike[str],
    *,
    source: str | int | None = None,
    target: str | int | None = None,
    weight: str | int | None = None,
    unweighted: bool = False,
    undirected: bool | None = None,
    bipartite: bool | None = None,
    merge: Merge | None = None,
    skip_bad_rows: bool = False,
    adjacency: bool = False,
    matrix: bool | None = None,
    header: bool | None = None,
    comments: bool | None = None,
    skip_lines: int = 0,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Graph:
    """Read a list of edges, a matrix, Parquet, GraphML, GEXF, GML or Pajek, with its labels.

    Labels are text, as written but for surrounding spaces. Repeated edges add up. An option that is
    None is left to the file, and where that is ambiguous the error names the option to give.

    Args:
        path: The file. It may be compressed, as `.gz`, `.bz2`, `.xz` or `.zip`.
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
        skip_lines: How many lines to pass over at the top.
        delimiter: One character, or "::". A space stands for any run of spaces and tabs.
        decimal: The decimal mark, "." or ",".
        encoding: The encoding of the text.

    Returns:
        A labelled `Graph`, whose `summary` says how the file was understood.

    Raises:
        ValueError: With the cause, and the line where there is one.

    Example:
        >>> import pathlib
        >>> _ = pathlib.Path("links.csv").write_text("from,to\\na,b\\nb,c\\n")
        >>> jr.read_graph("links.csv", undirected=True).summary
        '3 nodes, 2 edges, undirected, header, unweighted, none merged'
    """
    options = Options(**{name: value for name, value in locals().items() if name != "path"})
    return as_labelled(read_file(Path(path).expanduser(), options))


def from_edges(
    edges: "DataFrame | Mapping[str, Iterable[Hashable]]",
    source: str | int | None = None,
    target: str | int | None = None,
    weight: str | int | None = None,
    *,
    unweighted: bool = False,
    undirected: bool | None = None,
    bipartite: bool | None = None,
    merge: Merge | None = None,
    skip_bad_rows: bool = False,
    decimal: str | None = None,
) -> Graph:
    """Make a graph from a table with one edge in each row, by the rules of `read_graph`.

    Args:
        edges: A DataFrame of pandas or polars, an Arrow table, or a dict of columns.
        source, target, weight: Columns, by name or by position from 0.
        unweighted, undirected, bipartite, merge, skip_bad_rows, decimal: As in `read_graph`.

    Returns:
        A labelled `Graph`. Its labels keep their type.

    Example:
        >>> graph = jr.from_edges({"from": ["a", "b"], "to": ["b", "c"]})
        >>> jr.pagerank(graph, ["b"]).to_table().node.tolist()
        ['b', 'c', 'a']
    """
    options = Options(**{name: value for name, value in locals().items() if name != "edges"})
    return as_labelled(read_frame(edges, options))


def from_networkx(
    graph: "nx.Graph", weight: str | None = "weight", rows: Iterable[Hashable] | None = None
) -> Graph:
    """Make a graph from any kind that networkx has.

    Args:
        graph: Its parallel edges add up. An undirected edge goes both ways, and a loop counts once.
        weight: The edges' attribute, which is 1 where it is missing. None counts each edge as 1.
        rows: The nodes of one side, to make it bipartite.

    Returns:
        A `Graph` that is labelled by its nodes, in their order.

    Example:
        >>> import networkx as nx
        >>> jr.from_networkx(nx.path_graph("abc")).row_labels.tolist()
        ['a', 'b', 'c']
    """
    return as_labelled(read_networkx(graph, weight, rows))


def as_labelled(network: Network) -> Graph:
    graph = as_graph_on_device("the graph", network.matrix)
    _, names, summary, ends, _, headings, weighed_by = network
    return as_listed(graph, names, to_device(ends), summary, headings, weighed_by)
