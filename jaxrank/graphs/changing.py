"""Graphs whose edges change, at a cost that goes with the change and not with the graph."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.sparse import BCOO

from jaxrank.base.arrays import AnyArray, is_traced
from jaxrank.base.exporting import exportable
from jaxrank.base.limits import check_declared
from jaxrank.graphs.entries import check_weights
from jaxrank.graphs.graph import (
    DATA_FIELDS,
    DROP_FIELDS,
    META_FIELDS,
    Ends,
    Graph,
    ends_of,
    is_labelled,
    is_stacked,
    matrix_of,
    side_labels,
    with_matrix,
)
from jaxrank.graphs.labels import SIDES, Labels
from jaxrank.graphs.preparing import as_graph, checked_entries
from jaxrank.products.entries import Entries
from jaxrank.products.growing import Keys, Ledger, as_keys, ends_of_keys, fits
from jaxrank.products.matrix import Bases, resized
from jaxrank.products.terms import Sum


class Change(NamedTuple):
    """Entries without repeats, whose rows and columns are places among their own `labels`."""

    rows: np.ndarray
    cols: np.ndarray
    weights: np.ndarray
    labels: tuple[Labels, Labels]


@exportable
@partial(
    jax.tree_util.register_dataclass,
    data_fields=[*DATA_FIELDS, "_vectors"],
    meta_fields=META_FIELDS,
    drop_fields=[*DROP_FIELDS, "_ledger", "_is_turned", "_has_two_sides"],
)
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Changing(Graph):
    """A graph with room to grow.

    Its singular vectors are those of an earlier graph. A recommender can use them, but a solve
    must not start from them, since they may reach nodes that its seeds no longer can.
    """

    _matrix: Sum
    _vectors: Bases
    _ledger: Ledger | None = None
    _is_turned: bool = False  # The ledger is that of the transpose.
    _has_two_sides: bool = False  # It holds even if growth makes an unlabelled graph square.

    @property
    def T(self) -> Self:
        return replace(super().T, _vectors=self._vectors[::-1], _is_turned=not self._is_turned)

    def _stored(self, values: Array) -> Array:
        large, small = self._matrix.terms
        is_live = large.matrix.rows < self._matrix.shape[0]
        for scales, nodes in [(large.left, large.matrix.rows), (large.right, large.matrix.cols)]:
            is_live &= scales is None or scales.take(nodes, mode="clip") > 0
        is_live = jnp.concatenate([is_live, small.matrix.rows < self._matrix.shape[0]])
        return values[jnp.flatnonzero(is_live, size=self.nnz)]

    def _reweighted(self, weights: AnyArray) -> Any:
        plain = BCOO((jnp.asarray(weights), self.indices), shape=self.shape)
        return with_matrix(self, matrix_of(as_graph("weights", plain)))


def vectors_of(graph: Graph) -> Bases:
    """Each side's singular vectors from `with_low_rank`, even if the edges have changed since."""
    own = matrix_of(graph).bases
    return graph._vectors if isinstance(graph, Changing) and not any(own) else own


def has_two_sides(graph: Graph) -> bool:
    return graph.bipartite or (isinstance(graph, Changing) and graph._has_two_sides)


def check_changeable(graph: Graph) -> None:
    if is_traced(graph) or not matrix_of(graph).is_checked:
        raise ValueError("a graph's edges cannot change inside jit or grad; use with_weights there")
    if type(graph) not in (Graph, Changing):
        raise ValueError("a combined graph cannot change; change a network, and combine them again")
    if is_stacked(graph) or matrix_of(graph).mesh is not None:
        raise ValueError("a graph that is stacked or split cannot change; change it before that")


def with_room(
    graph: Graph, shape: tuple[int, int] | None = None, two_sides: bool = False
) -> Changing:
    """The same graph, with room for at least `shape`."""
    shape = shape or graph.shape
    if isinstance(graph, Changing) and graph._ledger and fits(graph._matrix.terms[0].matrix, shape):
        matrix = replace(graph._matrix, bases=(None, None))
        return replace(graph, _matrix=matrix, _vectors=vectors_of(graph))
    rows, cols, weights, _ = entries = checked_entries("the graph", graph)
    real = ~entries.padding()
    ledger = Ledger.of(Entries(rows[real], cols[real], weights[real], graph.shape), shape)
    members: dict[str, Any] = {x.name: getattr(graph, x.name) for x in fields(Graph)}
    members["_matrix"] = ledger.as_sum(graph.shape, matrix_of(graph).symmetric)
    members["nnz"], members["_ends"] = ledger.count, _longer(ends_of(graph), graph.shape[0])
    return Changing(
        **members,
        _vectors=resized(vectors_of(graph), ledger.large.shape),
        _ledger=ledger,
        _has_two_sides=two_sides or has_two_sides(graph),
    )


def added(graph: Graph, change: Change, once: bool) -> Graph:
    """With `once`, an edge that is there already stays as it is. Otherwise the weights add up."""
    if isinstance(graph, Changing) and graph._is_turned:
        return added(graph.T, _turned(change), once).T
    keys, labels = _placed(graph, change, may_grow=True)
    roomy = with_room(graph, (len(labels[0]), len(labels[1])))
    ledger = cast(Ledger, roomy._ledger).holding(keys)
    is_new = ~ledger.has(keys) if once else np.ones(len(keys), bool)
    ledger = ledger.plus(keys[is_new], change.weights[is_new])
    check_weights("the changed graph", *ends_of_keys(ledger.keys), ledger.weights)
    if ends := _longer(ends_of(roomy), len(labels[0])):
        for mask, nodes in zip(ends, ends_of_keys(keys), strict=True):
            np.asarray(mask)[nodes] = True
    return _changed(
        replace(roomy, _ends=ends), ledger, labels, mirrors_itself(keys, change.weights)
    )


def removed(graph: Graph, change: Change) -> Graph:
    if isinstance(graph, Changing) and graph._is_turned:
        return removed(graph.T, _turned(change)).T
    (keys, labels), roomy = _placed(graph, change, may_grow=False), with_room(graph)
    ledger = cast(Ledger, roomy._ledger).holding(keys)
    if len(missing := keys[~ledger.has(keys)]):
        a, b = (
            x.at(at).tolist()[0] for x, at in zip(labels, ends_of_keys(missing[:1]), strict=True)
        )
        raise ValueError(
            f"the graph has no edge from {a!r} to {b!r}; it lacks {len(missing):,} of the "
            f"{len(keys):,} to remove, so none was removed"
        )
    return _changed(roomy, ledger.without(keys), labels, mirrors_itself(keys, np.ones(len(keys))))


def mirrors_itself(keys: Keys, weights: np.ndarray) -> bool:
    """Each of the entries is there both ways, with one weight."""
    turned = as_keys(*ends_of_keys(keys)[::-1])
    own, other = np.argsort(keys), np.argsort(turned)
    return np.array_equal(keys[own], turned[other]) and np.array_equal(weights[own], weights[other])


def _changed(
    graph: Changing, ledger: Ledger, labels: tuple[Labels, Labels], is_mirrored: bool
) -> Changing:
    shape = len(labels[0]), len(labels[1])
    ledger = ledger.folded_if_full(shape)
    is_symmetric = graph._matrix.symmetric and is_mirrored and shape[0] == shape[1]
    is_whole = graph.dtype.kind != "f" and not (ledger.weights % 1).any()
    return replace(
        graph,
        _matrix=ledger.as_sum(shape, is_symmetric),
        shape=shape,
        nnz=ledger.count + len(ledger.keys),
        dtype=graph.dtype if is_whole else ledger.weights.dtype,
        _labels=labels if is_labelled(graph) else None,
        summary="",
        _vectors=resized(vectors_of(graph), ledger.large.shape),
        _ledger=ledger,
    )


def _placed(graph: Graph, change: Change, may_grow: bool) -> tuple[Keys, tuple[Labels, Labels]]:
    """The entries at their places in the graph, and its labels with any new ones at their end."""
    labels, places = [side_labels(graph, side) for side in SIDES], []
    for side, given in enumerate(change.labels):
        if not may_grow:
            places.append(labels[side].positions("edges", given.values, cure="edges without them"))
            continue
        labels[side], found = labels[side].extended("edges", given.values)
        places.append(found)
        if not has_two_sides(graph):
            labels = [labels[side]] * 2
    if max(map(len, labels)) > 2 * max(graph.shape):
        check_declared(len(labels[0]), len(labels[1]), graph.nnz + len(change.rows))
    return as_keys(places[0][change.rows], places[1][change.cols]), (labels[0], labels[1])


def _turned(change: Change) -> Change:
    return Change(change.cols, change.rows, change.weights, change.labels[::-1])


def _longer(ends: Ends | None, nodes: int) -> Ends | None:
    """Copies on the host, where a new number of nodes compiles nothing."""
    if ends is None:
        return None
    sources, targets = (np.pad(np.asarray(mask), (0, nodes - len(mask))) for mask in ends)
    return sources, targets
