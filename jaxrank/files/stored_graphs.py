"""A graph as the parts that are saved: its entries and labels, and nothing of its layout."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxrank.base.arrays import is_traced, to_device
from jaxrank.graphs.changing import Changing, has_two_sides, vectors_of, with_room
from jaxrank.graphs.combining import Combined, as_combined, entries_by_network
from jaxrank.graphs.graph import (
    Graph,
    as_listed,
    ends_of,
    headings_of,
    is_labelled,
    is_stacked,
    rank_of,
    side_labels,
    weighed_by,
    with_vectors_set,
)
from jaxrank.graphs.joining import Joined
from jaxrank.graphs.kinds import KindedLabels
from jaxrank.graphs.labels import SIDES, Labels, as_names
from jaxrank.graphs.multiplex import Multiplex, with_copies
from jaxrank.graphs.preparing import checked_entries
from jaxrank.products.entries import Entries
from jaxrank.products.indexing import index_on_host
from jaxrank.products.matrix import Basis, resized

Parts = dict[str, Any]


def graph_parts(graph: Graph) -> Parts:
    if is_stacked(graph) or is_traced(graph):
        raise ValueError("a graph that is stacked or traced cannot be saved; save it before that")
    sides = SIDES[: 1 + graph.bipartite] if is_labelled(graph) else ()
    parts: Parts = {
        "shape": graph.shape,
        "dtype": np.dtype(graph.dtype),
        "labels": [_label_parts(side_labels(graph, side)) for side in sides],
        "ends": (ends := ends_of(graph)) and tuple(map(np.asarray, ends)),
        "summary": graph.summary,
        "headings": headings_of(graph),
        "weighed_by": weighed_by(graph),
        "rank": rank_of(graph),
        "vectors": [x and list(jax.device_get(x)) for x in resized(vectors_of(graph), graph.shape)],
    }
    if not isinstance(graph, Combined):
        entries = _entry_parts(checked_entries("the graph", graph))
        changing = {"two_sides": has_two_sides(graph)} if isinstance(graph, Changing) else None
        return parts | {"entries": entries, "changing": changing}
    return parts | {
        "networks": [_entry_parts(x) for x in entries_by_network(graph)],
        "names": graph.networks,
        "mix": np.asarray(graph.mix),
        "exponents": None if graph.exponents is None else np.asarray(graph.exponents),
        "multiplex": isinstance(graph, Multiplex),
    }


def graph_from(parts: Parts) -> Graph:
    shape, sides = parts["shape"], [_labels_from(*x) for x in parts["labels"]]
    labels, ends = (sides[0], sides[-1]) if sides else None, to_device(parts["ends"])
    if labels and "networks" in parts:
        joined = Joined([_entries_from(x, shape) for x in parts["networks"]], labels, ends, 0)
        graph: Graph = _combined_from(parts, joined)
    else:
        entries = _entries_from(parts["entries"], shape)
        graph = Graph(to_device(index_on_host(entries)), shape, len(entries.rows), parts["dtype"])
    if labels:
        graph = as_listed(
            graph, labels, ends, parts["summary"], parts["headings"], parts["weighed_by"]
        )
    rows, cols = (x and Basis(*x) for x in parts["vectors"])
    graph = with_vectors_set(replace(graph, dtype=parts["dtype"]), (rows, cols), parts["rank"])
    if changing := parts.get("changing"):
        return with_room(graph, two_sides=changing["two_sides"])
    return graph


def _combined_from(parts: Parts, joined: Joined) -> Combined:
    graph = as_combined(parts["names"], joined, None)
    graph = with_copies(graph, joined) if parts["multiplex"] else graph
    graph = graph if parts["exponents"] is None else graph.with_exponents(parts["exponents"])
    return graph.with_mix(parts["mix"])


def _entry_parts(entries: Entries) -> list[np.ndarray | None]:
    """Weights that are all 1 are left out."""
    rows, cols = (
        np.minimum(x, size).astype(np.int32)
        for x, size in zip(entries[:2], entries.shape, strict=True)
    )
    return [rows, cols, np.asarray(entries.weights) if (entries.weights != 1).any() else None]


def _entries_from(parts: list[Any], shape: tuple[int, int]) -> Entries:
    rows, cols, weights = parts
    return Entries(rows, cols, np.ones(len(rows), bool) if weights is None else weights, shape)


def _label_parts(labels: Labels) -> tuple[Any, bool]:
    names = labels.values
    return names.tolist() if names.dtype == object else names, isinstance(labels, KindedLabels)


def _labels_from(names: Any, has_kinds: bool) -> Labels:
    names = as_names(names) if isinstance(names, list) else names
    return (KindedLabels if has_kinds else Labels)(len(names), names)
