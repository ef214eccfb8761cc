"""A combined graph that also holds a copy of each node in each layer of its kind."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import product
from typing import NoReturn, Self

import jax
import numpy as np
from jax import Array

from jaxrank.base.arrays import AnyArray, as_operand, to_device
from jaxrank.base.exporting import exportable
from jaxrank.base.limits import check_size
from jaxrank.graphs.combining import OWN_DATA, OWN_META, Combined, as_combined
from jaxrank.graphs.exponents import Normalize
from jaxrank.graphs.graph import DATA_FIELDS, DROP_FIELDS, META_FIELDS
from jaxrank.graphs.joining import Joined, Name, join, kinds_of
from jaxrank.graphs.preparing import MatrixLike
from jaxrank.products.entries import Entries
from jaxrank.products.indexing import index_alike
from jaxrank.products.matrix import Matrix


@exportable
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Copies:
    """A kind's layers are the networks within it. One with no such network has one empty layer.

    Attributes:
        matrices: Each network's entries between the copies, and last those that join a node's own.
        nodes: The node of each copy.
        layers: The number of each copy's network, or −1 in an empty layer.
        node_kinds: The number of each node's kind.
        places: For each node, its copy in each of its layers, and then −1.
        kinds: Their names.
        joins: For each network, the numbers of the two kinds that it joins.
    """

    matrices: Sequence[Matrix]
    nodes: Array
    layers: Array
    node_kinds: Array
    places: Array
    kinds: tuple[Hashable, ...] = field(metadata={"static": True})
    joins: tuple[tuple[int, int], ...] = field(metadata={"static": True})

    @property
    def layer_counts(self) -> np.ndarray:
        """How many layers each kind has."""
        return np.array([max(self.joins.count((k, k)), 1) for k in range(len(self.kinds))])


@exportable
@partial(
    jax.tree_util.register_dataclass,
    data_fields=[*DATA_FIELDS, *OWN_DATA, "_copies"],
    meta_fields=META_FIELDS + OWN_META,
    drop_fields=DROP_FIELDS,
)
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Multiplex(Combined):
    """A `Combined` graph that `multixrank` can walk too. `multiplex` makes one."""

    _copies: Copies

    @property
    def T(self) -> Self:
        """The transpose of every network."""
        matrices = [matrix.T for matrix in self._copies.matrices]
        return replace(super().T, _copies=replace(self._copies, matrices=matrices))

    def _reweighted(self, weights: AnyArray) -> NoReturn:
        raise ValueError("a multiplex keeps its edges' weights; use with_mix, or jr.combine")


def multiplex(
    networks: Mapping[Name, MatrixLike],
    normalize: Normalize | Mapping[Name, Normalize] = None,
    *,
    one_way: Collection[Name] = (),
) -> Multiplex:
    """Join networks as `combine` does, and make a copy of each node in each layer for `multixrank`.

    The layers of a kind of node are the networks within that kind. If it has any, a node that is in
    none of them is left out, with its edges. `summary` counts those.

    Args:
        networks, normalize, one_way: As in `combine`.

    Returns:
        A `Combined` graph, which every ranker takes.

    Example:
        >>> edge = lambda a, b: jr.from_edges({"from": [a], "to": [b]}, undirected=True)
        >>> jr.multiplex({"bus": edge("A", "B"), "tram": edge("B", "C")}).row_labels.tolist()
        ['A', 'B', 'C']
    """
    joined, names = join(networks, one_way, layers_only=True), list(networks)
    if joined.labels[0] is not joined.labels[1]:
        raise ValueError(
            "these networks are bipartite, so give their kinds of node, in keys such as "
            '("gene", "causes", "disease")'
        )
    return with_copies(as_combined(names, joined, normalize), joined)


def with_copies(graph: Combined, joined: Joined) -> Multiplex:
    members = {x.name: getattr(graph, x.name) for x in fields(graph)}
    return Multiplex(**members, _copies=_copies(graph.networks, joined))


def copies_of(graph: Multiplex) -> Copies:
    return graph._copies


def _copies(names: Sequence[Name], joined: Joined) -> Copies:
    pairs, labels = [kinds_of(name) or (None, None) for name in names], joined.labels[0]
    kinds, node_kinds = list(labels.kinds), labels.kind_numbers()
    if empty := [kind for pair in pairs for kind in pair if kind not in kinds]:
        raise ValueError(f"networks has no node of the kind {empty[0]!r}")
    joins = [(kinds.index(a), kinds.index(b)) for a, b in pairs]
    layers = [[r for r, x in enumerate(joins) if x == (k, k)] or [-1] for k in range(len(kinds))]

    # Each layer's copies lie together, in the order of their nodes.
    places = np.full((len(labels), max(map(len, layers))), -1)
    nodes, of_layer = list[int](), list[int]()
    for kind, own in enumerate(layers):
        members = np.flatnonzero(node_kinds == kind)
        for slot, network in enumerate(own):
            places[members, slot] = len(nodes) + np.arange(len(members))
            nodes += members.tolist()
            of_layer += [network] * len(members)

    def between(entries: Entries, slots: Sequence[tuple[int, ...]]) -> Entries:
        """The entries once for each pair of slots, where both of their ends have that slot."""
        check_size("the multiplex", entries=len(slots) * len(entries.rows))
        ends = np.array(slots, int).reshape(-1, 2).T
        rows, cols = (places[x][:, own].ravel() for x, own in zip(entries[:2], ends, strict=True))
        kept, weights = (rows >= 0) & (cols >= 0), np.repeat(entries.weights, len(slots))
        return Entries(rows[kept], cols[kept], weights[kept], (len(nodes),) * 2)

    every, everyone = list(product(range(places.shape[1]), repeat=2)), np.arange(len(labels))
    parts = [
        between(entries, [(layers[a].index(r),) * 2] if a == b else every)
        for r, (entries, (a, b)) in enumerate(zip(joined.entries, joins, strict=True))
    ]
    itself = Entries(everyone, everyone, np.ones(len(labels), bool), joined.entries[0].shape)
    parts.append(between(itself, [(a, b) for a, b in every if a != b]))
    a, b, c, d = (
        to_device(as_operand(np.array(x, np.int32))) for x in (nodes, of_layer, node_kinds, places)
    )
    return Copies(index_alike(parts), a, b, c, d, tuple(kinds), tuple(joins))
