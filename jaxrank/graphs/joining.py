"""Putting several labelled networks on one set of nodes. Nothing here is compiled."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrank.base.limits import check_size
from jaxrank.graphs.graph import (
    Ends,
    Graph,
    ends_of,
    headings_of,
    is_labelled,
    matrix_of,
    side_labels,
)
from jaxrank.graphs.kinds import KindedLabels
from jaxrank.graphs.labels import SIDES, Labels, as_names
from jaxrank.graphs.preparing import MatrixLike, as_graph, checked_entries
from jaxrank.products.entries import Entries

Name = Any  # It is a network's key: any name, or (source kind, name, target kind).


class Joined(NamedTuple):
    """Networks whose entries all index the same nodes.

    Attributes:
        entries: Those of each network.
        labels: Of the rows and of the columns. They are one object unless the graph is bipartite.
        ends: As in `Graph`.
        left_out: How many nodes were dropped, for being in no layer of their kind.
    """

    entries: Sequence[Entries]
    labels: tuple[Labels, Labels]
    ends: Ends | None
    left_out: int


class _End(NamedTuple):
    """The sources or the targets of one network: their kind, their labels and which are used."""

    name: Name
    kind: Hashable
    labels: np.ndarray
    used: np.ndarray


def kinds_of(name: Name) -> tuple[Hashable, Hashable] | None:
    return (name[0], name[2]) if isinstance(name, tuple) and len(name) == 3 else None


def place_of(argument: str, wanted: Name, names: Sequence[Name]) -> int:
    """The position of a network. The middle of a key with kinds will do, if no other has it."""
    short = [i for i, x in enumerate(names) if isinstance(x, tuple) and x[1:2] == (wanted,)]
    if wanted not in names and len(short) != 1:
        raise ValueError(
            f"{argument} names {wanted!r}, but the networks are {', '.join(map(repr, names))}"
        )
    return names.index(wanted) if wanted in names else short[0]


def join(
    networks: Mapping[Name, MatrixLike], one_way: Collection[Name], layers_only: bool = False
) -> Joined:
    """With `layers_only`, a kind that has networks of its own keeps only the nodes of those."""
    if not isinstance(networks, Mapping) or not networks:
        raise ValueError(f"networks must be a dict of graphs by name, not {networks!r:.60}")
    graphs = {name: _labelled(name, network) for name, network in networks.items()}
    names, kinds = list(graphs), _kinds(graphs)
    listed: Any = [one_way] if isinstance(one_way, str) or one_way in names else one_way
    directed = {names[place_of("one_way", name, names)] for name in listed}
    pairs = [_ends(name, graph, kinds[name]) for name, graph in graphs.items()]
    _check_directions(graphs)
    _check_shared(pairs)

    layered = {a.kind for a, b in pairs if a.kind == b.kind} if layers_only else set()
    nodes: dict[Hashable, dict[Hashable, int]] = {end.kind: {} for pair in pairs for end in pair}
    for pair in pairs:
        for end in (x for x in pair if x.kind not in layered or pair[0].kind == pair[1].kind):
            for label in end.labels[end.used]:
                nodes[end.kind].setdefault(label, len(nodes[end.kind]))
    labels, offsets = _labels(nodes, has_kinds=kinds_of(names[0]) is not None)
    shape = len(labels[0]), len(labels[1])

    def places(end: _End) -> np.ndarray:
        found = np.array([nodes[end.kind].get(label, -1) for label in end.labels], np.int64)
        return np.where(end.used & (found >= 0), found + offsets[end.kind], -1)

    entries, positions = [], [[*map(places, pair)] for pair in pairs]
    for (name, graph), (sources, targets) in zip(graphs.items(), positions, strict=True):
        own = checked_entries(f"networks[{name!r}]", graph)
        real = ~own.padding()
        rows, cols, weights = sources[own.rows[real]], targets[own.cols[real]], own.weights[real]
        rows, cols, weights = (x[(rows >= 0) & (cols >= 0)] for x in (rows, cols, weights))
        if kinds_of(name) and len(set(kinds[name])) == 2 and name not in directed:
            rows, cols, weights = np.r_[rows, cols], np.r_[cols, rows], np.r_[weights, weights]
        entries.append(Entries(rows, cols, weights, shape))
    check_size("the combined graph", nodes=max(shape), entries=sum(len(x.rows) for x in entries))

    everyone = {(x.kind, label) for pair in pairs for x in pair for label in x.labels[x.used]}
    left_out = len(everyone) - sum(map(len, nodes.values()))
    is_list = list(nodes) == [None] and any(ends_of(graph) for graph in graphs.values())
    ends = _listed_ends(list(graphs.values()), positions, shape[0]) if is_list else None
    return Joined(entries, labels, ends, left_out)


def _labelled(name: Name, network: MatrixLike) -> Graph:
    graph = as_graph(f"networks[{name!r}]", network)
    if not is_labelled(graph):
        raise ValueError(
            f"networks[{name!r}] has no labels to join it by; give it some, as "
            "jr.prepare(W).with_labels(labels) does"
        )
    if isinstance(side_labels(graph, "rows"), KindedLabels):
        raise ValueError(f"networks[{name!r}] has kinds of node already; pass its own networks")
    return graph


def _kinds(graphs: Mapping[Name, Graph]) -> dict[Name, tuple[Hashable, Hashable]]:
    """The kinds of each network's sources and targets. Where keys have none, sides stand in."""
    given = {name: kinds for name in graphs if (kinds := kinds_of(name))}
    if len(given) == len(graphs):
        return given
    if given:
        raise ValueError(
            f"the key {next(iter(given))!r} has kinds of node, but "
            f"{next(x for x in graphs if x not in given)!r} has none; give them in every key"
        )
    by_shape = {graph.bipartite: name for name, graph in graphs.items()}
    if len(by_shape) == 2:
        raise ValueError(
            f"{by_shape[True]!r} is bipartite and {by_shape[False]!r} is not, so say which nodes "
            'are of one kind, with keys such as ("gene", "causes", "disease")'
        )
    return dict.fromkeys(graphs, SIDES if True in by_shape else (None, None))


def _ends(name: Name, graph: Graph, kinds: tuple[Hashable, Hashable]) -> tuple[_End, _End]:
    used = [np.ones(size, bool) for size in graph.shape]
    if kinds[0] != kinds[1] and not graph.bipartite:
        # It was read as one kind of node, so a label counts only on the side where it is listed.
        if (listed := ends_of(graph)) is None:
            raise ValueError(
                f"networks[{name!r}] joins two kinds of node, but does not show which are of "
                "which; read it with bipartite=True"
            )
        used = [np.asarray(x) for x in listed]
    sides = zip(kinds, SIDES, used, strict=True)
    first, second = (
        _End(name, k, as_names(side_labels(graph, side).values), x) for k, side, x in sides
    )
    return first, second


def _check_directions(graphs: Mapping[Name, Graph]) -> None:
    """Where both sides are numbered, only the columns' names show that a table is turned round."""
    seen: dict[tuple[str, ...], Name] = {}
    for name, graph in graphs.items():
        given, kinds = headings_of(graph), kinds_of(name)
        own = tuple(heading.casefold() for heading in given)
        if len(set(own)) < 2 or (matrix_of(graph).symmetric and not graph.bipartite):
            continue
        if kinds and own[::-1] == tuple(str(kind).casefold() for kind in kinds):
            raise ValueError(
                f"networks[{name!r}] runs from its column {given[0]!r} to {given[1]!r}, but its "
                "key has those kinds the other way round; turn the key, or pass the graph's .T"
            )
        if not kinds and own[::-1] in seen:
            raise ValueError(
                f"{name!r} runs from {given[0]!r} to {given[1]!r}, and {seen[own[::-1]]!r} the "
                "other way; name the source and the target columns when they are read"
            )
        seen[own] = name


def _check_shared(pairs: Sequence[tuple[_End, _End]]) -> None:
    """Labels that never meet are most often two ways of naming the nodes."""
    by_kind: dict[Hashable, dict[Name, dict[Hashable, None]]] = {}
    for end in (end for pair in pairs for end in pair):
        own = by_kind.setdefault(end.kind, {}).setdefault(end.name, {})
        own.update(dict.fromkeys(end.labels[end.used]))
    for kind, labels in by_kind.items():
        if apart := _apart(labels):
            first, other = (f"{x!r} has {list(labels[x])[:2]!r:.60}" for x in apart)
            among = "" if kind is None else f" among its nodes of the kind {kind!r}"
            raise ValueError(
                f"{apart[1]!r} has no label in common with {apart[0]!r}{among}: {other}, and "
                f"{first}; name the nodes in the same way in each network"
            )
    if apart := _apart({a.name: {a.kind, b.kind} for a, b in pairs}):
        raise ValueError(
            f"{apart[1]!r} has no label in common with {apart[0]!r}, since no network joins "
            "their kinds of node"
        )


def _apart(sets: Mapping[Name, Collection[Hashable]]) -> tuple[Name, Name] | None:
    """The first of the sets, and one to which no chain of shared members leads from it."""
    first, *waiting = [name for name, members in sets.items() if members] or [None]
    reached = set(sets.get(first, ()))
    while touching := [name for name in waiting if not reached.isdisjoint(sets[name])]:
        reached.update(*(sets[name] for name in touching))
        waiting = [name for name in waiting if name not in touching]
    return (first, waiting[0]) if waiting else None


def _labels(
    nodes: Mapping[Hashable, Collection[Hashable]], has_kinds: bool
) -> tuple[tuple[Labels, Labels], dict[Hashable, int]]:
    """The labels of both sides, and the position of each kind's first node."""
    if has_kinds:
        pairs = as_names([(kind, label) for kind, own in nodes.items() for label in own])
        labels = KindedLabels(len(pairs), pairs)
        firsts = np.cumsum([0, *map(len, nodes.values())]).tolist()
        return (labels, labels), dict(zip(nodes, firsts, strict=False))
    sides = [Labels(len(own), as_names(own)) for own in nodes.values()]
    return (sides[0], sides[-1]), dict.fromkeys(nodes, 0)


def _listed_ends(
    graphs: Sequence[Graph], positions: Sequence[Sequence[np.ndarray]], size: int
) -> Ends:
    masks = np.zeros((2, size), bool)
    for graph, places in zip(graphs, positions, strict=True):
        for side, listed in enumerate(ends_of(graph) or (True, True)):
            masks[side, places[side]] |= np.asarray(listed)
    return masks[0], masks[1]
