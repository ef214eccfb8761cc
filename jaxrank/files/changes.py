"""From a table of edges to a change of a graph."""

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
from jaxrank.graphs.graph import Edges, Graph, headings_of, is_labelled, matrix_of, side_labels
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
    unweighted: bool,
    undirected: bool | None,
) -> Graph:
    ends = Options(source=source, target=target, undirected=undirected)
    options = replace(ends, weight=weight, unweighted=unweighted)
    return added(graph, _read_change(graph, edges, options), once=unweighted)


def remove_edges(
    graph: Graph, edges: Edges, source: Column, target: Column, undirected: bool | None
) -> Graph:
    options = Options(source=source, target=target, undirected=undirected, unweighted=True)
    return removed(graph, _read_change(graph, edges, options))


def _read_change(graph: Graph, edges: Any, options: Options) -> Change:
    """The graph settles what the table leaves open, and a doubt that is left is an error."""
    check_changeable(graph)
    if options.undirected and has_two_sides(graph):
        raise ValueError("the graph is bipartite, so its edges have no other way; drop undirected=")
    if isinstance(edges, Graph):
        return _from_graph(graph, edges, options)
    columns = getattr(edges, "column_names", None) or list(getattr(edges, "columns", edges))
    if hasattr(edges, "items") and columns and not any(len(x) for _, x in edges.items()):
        nothing = np.zeros(0, int)
        return Change(nothing, nothing, nothing, (Labels(0), Labels(0)))
    headings = headings_of(graph)
    if options.source is None and headings and all(name in columns for name in headings):
        options = replace(options, source=headings[0], target=headings[1])
    network = read_frame(edges, replace(options, bipartite=has_two_sides(graph)))
    entries = network.matrix.tocoo()
    change = Change(entries.row, entries.col, entries.data, network.names)

    is_undirected = matrix_of(graph).symmetric and not has_two_sides(graph) and graph.nnz
    is_one_way = is_undirected and not mirrors_itself(as_keys(*change[:2]), change.weights)
    if is_one_way and options.undirected is None:
        raise ValueError(
            "every edge of the graph goes both ways, but these are listed one way; pass "
            + options.either("undirected")
        )
    has_weights = options.weight is None and entries.data.dtype.kind == "f"
    if has_weights and (entries.data != 1).any() and _is_unweighted(graph):
        raise ValueError(
            "every edge of the graph has the weight 1, but these have a column of weights; pass "
            "unweighted=True to ignore it, or name it in weight="
        )
    return change


def _from_graph(graph: Graph, edges: Graph, options: Options) -> Change:
    if is_labelled(graph) != is_labelled(edges):
        raise ValueError("one of the graph and its new edges has labels, and the other has none")
    if options.undirected or options.source is not None or options.weight is not None:
        raise ValueError("edges is a Graph already, so drop the options that say how to read it")
    entries = as_csr("edges", edges, np.asarray).tocoo()
    weights = np.ones(entries.nnz) if options.unweighted else entries.data
    labels = side_labels(edges, "rows"), side_labels(edges, "cols")
    return Change(entries.row, entries.col, weights, labels)


def _is_unweighted(graph: Graph) -> bool:
    """The first few weights settle it for most graphs that have any."""
    stored = [np.asarray(x.weights) for x in matrices_of(matrix_of(graph)) if x.weights is not None]
    parts = (x[:count] for count in (64, None) for x in stored)
    return graph.nnz > 0 and all(((x == 0) | (x == 1)).all() for x in parts)
