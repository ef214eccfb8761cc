"""From a table of edges to a change of a graph."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from jaxrank.files.options import Options
from jaxrank.files.reading import read_frame
from jaxrank.graphs.changing import (
    Change,
    added,
    check_changeable,
    has_two_sides,
    mirrors_itself,
    removed,
)
from jaxrank.graphs.graph import (
    Edges,
    Graph,
    headings_of,
    is_labelled,
    matrix_of,
    side_labels,
    weighed_by,
)
from jaxrank.graphs.labels import Labels
from jaxrank.graphs.preparing import as_csr
from jaxrank.products.growing import as_keys
from jaxrank.products.terms import matrices_of

Column = str | int | None


def add_edges(
    graph: Graph,
    edges: Edges,
    source: Column,
    target: Column,
    weight: Column,
    unweighted: bool | None,
    undirected: bool | None,
    skip_bad_rows: bool,
) -> Graph:
    once = weighed_by(graph) is False and weight is None if unweighted is None else unweighted
    ends = Options(source=source, target=target, undirected=undirected, skip_bad_rows=skip_bad_rows)
    return added(graph, _read(graph, edges, replace(ends, weight=weight, unweighted=once)), once)


def remove_edges(
    graph: Graph,
    edges: Edges,
    source: Column,
    target: Column,
    undirected: bool | None,
    skip_bad_rows: bool,
) -> Graph:
    ends = Options(source=source, target=target, undirected=undirected, skip_bad_rows=skip_bad_rows)
    return removed(graph, _read(graph, edges, replace(ends, unweighted=True)))


def _read(graph: Graph, edges: Any, options: Options) -> Change:
    """The graph settles what the edges leave open, and a doubt that is left is an error."""
    check_changeable(graph)
    if options.undirected and has_two_sides(graph):
        raise ValueError("the graph is bipartite, so its edges have no other way; drop undirected=")
    change = (_from_graph if isinstance(edges, Graph) else _from_table)(graph, edges, options)
    is_undirected = matrix_of(graph).symmetric and not has_two_sides(graph) and graph.nnz
    is_one_way = is_undirected and not mirrors_itself(as_keys(*change[:2]), change.weights)
    if is_one_way and options.undirected is None:
        raise ValueError(
            "every edge of the graph goes both ways, but these are listed one way; pass "
            + options.either("undirected")
        )
    return change


def _from_table(graph: Graph, edges: Any, options: Options) -> Change:
    columns, is_empty = _outline(edges)
    if is_empty:
        nothing = np.zeros(0, int)
        return Change(nothing, nothing, nothing, (Labels(0), Labels(0)))
    headings, heading = headings_of(graph), weighed_by(graph)
    if options.source is None and headings and all(name in columns for name in headings):
        options = replace(options, source=headings[0], target=headings[1])
    if isinstance(heading, str) and options.weight is None and not options.unweighted:
        if heading not in columns:
            raise ValueError(
                f"the graph's weights came from a column {heading!r}, which these edges lack; name "
                "theirs in weight=, or pass unweighted=True to give each the weight 1"
            )
        options = replace(options, weight=heading)
    network = read_frame(edges, replace(options, bipartite=has_two_sides(graph)))
    entries = network.matrix.tocoo()
    has_weights = options.weight is None and entries.data.dtype.kind == "f"
    if has_weights and (entries.data != 1).any() and _is_unweighted(graph):
        raise ValueError(
            "every edge of the graph has the weight 1, but these have a column of weights; pass "
            "unweighted=True to ignore it, or name it in weight="
        )
    return Change(entries.row, entries.col, entries.data, network.names)


def _outline(table: Any) -> tuple[list[Any], bool]:
    """The names of its columns, and whether it has no row."""
    if isinstance(table, Mapping):
        if any(isinstance(x, str) or not isinstance(x, Sized) for x in table.values()):
            raise ValueError(f"each column of edges must be a list, even of one: {table!r:.60}")
        return list(table), bool(table) and not any(map(len, table.values()))
    if not hasattr(table, "columns"):
        raise ValueError(
            f"edges must be a DataFrame, a dict of columns or a Graph, not {table!r:.60}; "
            "jr.read_graph makes a Graph of a file"
        )
    names = list(getattr(table, "column_names", table.columns))
    return names, isinstance(table, Sized) and not len(table)


def _from_graph(graph: Graph, edges: Graph, options: Options) -> Change:
    if is_labelled(graph) != is_labelled(edges):
        raise ValueError("one of the graph and these edges has labels, and the other has none")
    if is_labelled(graph) and graph.bipartite != edges.bipartite:
        raise ValueError(
            f"the graph and these edges differ in kind; read them with bipartite={graph.bipartite}"
        )
    if options.undirected or options.source is not None or options.weight is not None:
        raise ValueError("edges is a Graph already, so give those options when you read it")
    if headings_of(graph) and headings_of(edges) == headings_of(graph)[::-1] != headings_of(graph):
        edges = edges.T
    entries = as_csr("edges", edges, np.asarray).tocoo()
    weights = np.ones(entries.nnz) if options.unweighted else entries.data
    labels = side_labels(edges, "rows"), side_labels(edges, "cols")
    return Change(entries.row, entries.col, weights, labels)


def _is_unweighted(graph: Graph) -> bool:
    """The first few weights settle it for most graphs that have any."""
    stored = [np.asarray(x.weights) for x in matrices_of(matrix_of(graph)) if x.weights is not None]
    parts = (x[:count] for count in (64, None) for x in stored)
    return graph.nnz > 0 and all(((x == 0) | (x == 1)).all() for x in parts)
