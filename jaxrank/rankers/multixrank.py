"""MultiXrank: PageRank on the copies of the nodes, with chances of changing layer and kind."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrank.base.arrays import AnyArray, as_real_array, concrete, float_dtype, resize
from jaxrank.base.checks import as_scalar, as_vectors
from jaxrank.base.exporting import exportable
from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.combining import ByNetwork, by_network, check_weights
from jaxrank.graphs.graph import Graph, all_labels, by_label, is_labelled, matrix_of
from jaxrank.graphs.joining import Name
from jaxrank.graphs.multiplex import Copies, Multiplex, copies_of
from jaxrank.loops.goal import MethodName
from jaxrank.products.terms import Sum, Term
from jaxrank.rankers.pagerank import check_distribution, pagerank
from jaxrank.rankers.results import LEFT_OUT, REPORTED, Ranking

ByKind = ArrayLike | Sequence[ArrayLike] | Mapping[Hashable, ArrayLike]

ROUNDING = 1e-6  # Chances may add up to 1 and this much more.


@dataclass(frozen=True, eq=False)
class LayeredRanking(Ranking):
    """A `Ranking` whose `scores` add up each node's copies. `error_bound` covers `by_layer` too.

    Attributes:
        by_layer: The score of each copy, of shape (nodes, layers) or (nodes, layers, batch). A kind
            with fewer layers has zeros in the last ones.
        geometric_mean: That of each node's copies, which is the score that MultiXrank writes. It is
            as accurate as the smallest of them, so for far nodes give a `floor`.
    """

    by_layer: Array
    geometric_mean: Array

    def _more_columns(self) -> dict[str, Array]:
        return {"geometric_mean": self.geometric_mean}


exportable(
    jax.tree_util.register_dataclass(
        LayeredRanking, [*REPORTED, "scores", "by_layer", "geometric_mean"], [], LEFT_OUT
    )
)


class _Chances(NamedTuple):
    layer_jumps: AnyArray  # One for each kind.
    kind_jumps: AnyArray  # From each kind to each.
    layer_restarts: AnyArray  # One for each network.
    kind_restarts: AnyArray | None


@standard_promotion
def multixrank(
    graph: Multiplex,
    prior: NodeValues,
    alpha: ArrayLike = 0.3,
    *,
    layer_jumps: ByKind = 0.5,
    kind_jumps: ArrayLike | Mapping[tuple[Hashable, Hashable], ArrayLike] | None = None,
    layer_restarts: ByNetwork | None = None,
    kind_restarts: ByKind | None = None,
    method: MethodName = "auto",
    tol: ArrayLike | None = None,
    floor: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    allow_unconverged: bool = False,
) -> LayeredRanking:
    """The random walk with restart of Baptista, Gonzalez and Baudot (2022), on a multiplex.

    A walk is at one copy of a node. It first goes to each other kind that the node has edges to
    with that kind's chance, and there takes any layer. If it stays, each edge of its layer has its
    weight times 1 − δ, and the node's other copies share the weight δ. Every chance has a gradient.

    Args:
        graph: From `multiplex`. Its mix and its normalisation count in the edges' weights.
        prior: Non-negative weights of shape (n,) or (n, batch), or seeds by label.
        alpha: The chance of going on, which is 1 − r.
        layer_jumps: δ, from 0 to 1: one number, or one for each kind, in order or in a dict.
        kind_jumps: The chance of going from each kind to each other one: a matrix whose diagonal
            is ignored, or a dict by pairs (from, to), in which any other pair has 0. By default a
            kind's chance is its share of all the layers.
        layer_restarts: τ: a weight for each layer, in order or in a dict. A restart chooses among
            its node's layers by these. By default they are equal.
        kind_restarts: η: a weight for each kind. A restart first chooses by these among the kinds
            that have seeds. By default it goes by the prior alone.
        method, tol, floor, max_iter, allow_unconverged: As in `solve`.

    Returns:
        A `LayeredRanking`, whose scores sum to 1 and whose error is bounded in the 1-norm.

    Raises:
        ValueError, ConvergenceError: As in `solve`.

    Example:
        >>> edge = lambda a, b: jr.from_edges({"from": [a], "to": [b]}, undirected=True)
        >>> net = jr.multiplex({"bus": edge("A", "B"), "tram": edge("B", "C")})
        >>> print(*(f"{x:.3f}" for x in jr.multixrank(net, ["A"], alpha=0.5).scores))
        0.830 0.158 0.012
    """
    if not isinstance(graph, Multiplex):
        raise ValueError(f"graph must come from jr.multiplex(networks), but is {graph!r:.60}")
    copies, named = copies_of(graph), by_label(graph, "prior", prior, None, is_labelled(graph))
    if (seeds := as_vectors({"prior": named}, graph.shape).get("prior")) is None:
        raise ValueError("multixrank needs a prior")
    dtype = float_dtype(graph.dtype, seeds.dtype)
    check_distribution(seeds, dtype)
    chances = _Chances(
        _by_kind("layer_jumps", layer_jumps, copies.kinds, highest=1),
        _kind_jumps(kind_jumps, copies),
        _layer_restarts(layer_restarts, graph.networks, copies),
        None if kind_restarts is None else _by_kind("kind_restarts", kind_restarts, copies.kinds),
    )
    scales, restarts = _walk_of(matrix_of(graph), copies, chances, seeds.astype(dtype))
    if (known := concrete(restarts)) is not None and not known.any(axis=0).all():
        raise ValueError("kind_restarts is 0 for every kind that has a seed")

    terms = (Term(a, matrix, b) for matrix, (a, b) in zip(copies.matrices, scales, strict=True))
    steps = Sum(tuple(terms), jnp.ones(len(scales), dtype))
    walked = pagerank(
        Graph(steps, (len(restarts), len(restarts)), 0, dtype),
        restarts,
        as_scalar("alpha", alpha, 1),
        method=method,
        tol=tol,
        floor=floor,
        max_iter=max_iter,
        allow_unconverged=allow_unconverged,
    )
    report = {x.name: getattr(walked, x.name) for x in fields(walked) if x.name in REPORTED}
    return LayeredRanking(*_by_node(copies, walked.scores), **report, _labels=all_labels(graph))


@jax.jit
@standard_promotion
def _walk_of(
    networks: Sum, copies: Copies, chances: _Chances, prior: Array
) -> tuple[list[tuple[Array, Array | None]], Array]:
    """The scales that turn each of the copies' matrices into chances, and the copies' prior."""
    delta, jumps, tau, eta = jax.tree.map(lambda x: x.astype(prior.dtype), chances)
    kinds, counts = copies.node_kinds[copies.nodes], jnp.asarray(copies.layer_counts, prior.dtype)
    jumps *= 1 - jnp.eye(len(counts), dtype=prior.dtype)
    valid = (delta.max() <= 1) & (jumps.sum(axis=1).max() <= 1 + ROUNDING) & networks.is_sound()
    valid &= jnp.stack([x.min() >= 0 for x in jax.tree.leaves((chances, prior))]).all()

    def at_copies(x: Array | None) -> Array:
        return (jnp.ones(len(kinds)) if x is None else x[copies.nodes]).astype(prior.dtype)

    # For each copy: the weight of its edges in its own layer, and of those to each other kind.
    mix, within = networks.mix.astype(prior.dtype), jnp.zeros(len(kinds), prior.dtype)
    across, others = jnp.zeros((len(kinds), len(counts)), prior.dtype), []
    for r, (term, (a, b)) in enumerate(zip(networks.terms, copies.joins, strict=True)):
        weight = mix[r] * at_copies(term.degrees and term.degrees[0])
        others.append(other := jnp.where(kinds == a, b, a))
        if a == b:
            within += jnp.where(copies.layers == r, weight, 0)
        else:
            across += weight[:, None] * (other[:, None] == jnp.arange(len(counts)))

    leaving = jnp.where(across > 0, jumps[kinds], 0)
    staying = 1 - leaving.sum(axis=1)
    delta = jnp.where(counts > 1, delta, 0)[kinds]
    per_weight = _share(jnp.where(staying < 0, 0, staying), (1 - delta) * within + delta)
    crossing = _share(leaving, across * counts)
    scales: list[tuple[Array, Array | None]] = []
    for r, (term, (a, b)) in enumerate(zip(networks.terms, copies.joins, strict=True)):
        own = per_weight * (1 - delta) if a == b else crossing[jnp.arange(len(kinds)), others[r]]
        right = None if term.right is None else at_copies(term.right)
        scales.append((own * mix[r] * at_copies(term.left), right))
    changing = _share(per_weight * delta, counts[kinds] - 1)
    scales.append((jnp.where(valid, changing, jnp.nan), None))
    padded = jax.tree.map(lambda x: resize(x, copies.matrices[0].shape[0]), scales)
    return padded, _restarts(copies, tau, eta, prior)


def _restarts(copies: Copies, tau: Array, eta: Array | None, prior: Array) -> Array:
    prior = _share(prior, prior.max(axis=0))
    if eta is not None:
        is_of_kind = (copies.node_kinds == jnp.arange(len(eta))[:, None]).astype(prior.dtype)
        totals = jnp.dot(is_of_kind, prior, precision="highest")
        prior *= _share(eta, totals.T).T[copies.node_kinds]
    own = jnp.where(copies.layers < 0, 1, tau[copies.layers])
    totals = jnp.where(copies.places < 0, 0, own[copies.places]).sum(axis=1)
    return (prior[copies.nodes].T * (own / totals[copies.nodes])).T


@jax.jit
@standard_promotion
def _by_node(copies: Copies, scores: Array) -> tuple[Array, Array, Array]:
    is_copy = (copies.places >= 0).reshape(*copies.places.shape, *[1] * (scores.ndim - 1))
    by_layer = jnp.where(is_copy, scores[copies.places], 0)
    logs = jnp.log(jnp.where(by_layer == 0, 1, by_layer)).sum(axis=1) / is_copy.sum(axis=1)
    is_unreached = (is_copy & (by_layer == 0)).any(axis=1)
    return by_layer.sum(axis=1), by_layer, jnp.where(is_unreached, 0, jnp.exp(logs))


def _share(part: Array, whole: Array) -> Array:
    return jnp.where(whole == 0, 0, part / jnp.where(whole == 0, 1, whole))


def _by_kind(name: str, given: Any, kinds: Sequence[Hashable], highest: float = np.inf) -> AnyArray:
    if isinstance(given, Mapping):
        _check_kinds(name, list(given), kinds)
    elif as_real_array(name, given).ndim == 0:
        given = dict.fromkeys(kinds, given)
    values = by_network(name, given, kinds)
    check_weights(name, values, kinds)
    if (known := concrete(values)) is not None and known.max() > highest:
        raise ValueError(f"{name} must be at most {highest}, but is {known.max()}")
    return values


def _check_kinds(name: str, given: Sequence[Hashable], kinds: Sequence[Hashable]) -> None:
    if unknown := [kind for kind in given if kind not in kinds]:
        have = "no kinds" if list(kinds) == [None] else f"only {', '.join(map(repr, kinds))}"
        raise ValueError(f"{name} names the kind {unknown[0]!r}, but the graph has {have}")


def _kind_jumps(given: Any, copies: Copies) -> AnyArray:
    kinds, counts = copies.kinds, copies.layer_counts
    if given is None:
        return np.tile(counts / counts.sum(), (len(kinds), 1))
    if isinstance(given, Mapping):
        if odd := [key for key in given if not (isinstance(key, tuple) and len(key) == 2)]:
            raise ValueError(f"kind_jumps must have pairs of kinds as its keys, not {odd[0]!r}")
        _check_kinds("kind_jumps", [kind for pair in given for kind in pair], kinds)
        given = [[given.get((a, b), 0.0) for b in kinds] for a in kinds]
    if (jumps := as_real_array("kind_jumps", given)).shape != (len(kinds), len(kinds)):
        raise ValueError(
            f"kind_jumps must have a row and a column for each of {', '.join(map(repr, kinds))}, "
            f"but has shape {jumps.shape}"
        )
    if (known := concrete(jumps)) is not None:
        check_weights("kind_jumps", known.ravel(), [(a, b) for a in kinds for b in kinds])
        if (totals := known.sum(axis=1) - known.diagonal()).max() > 1 + ROUNDING:
            raise ValueError(
                f"kind_jumps from {kinds[totals.argmax()]!r} to the other kinds add up to "
                f"{totals.max():.4g}, but must add up to at most 1"
            )
    return jumps


def _layer_restarts(given: ByNetwork | None, names: Sequence[Name], copies: Copies) -> AnyArray:
    """A weight for every network, of which only the layers' are read."""
    if given is None:
        return np.ones(len(names))
    numbers = [r for r, (a, b) in enumerate(copies.joins) if a == b]
    weights = by_network("layer_restarts", given, layers := [names[r] for r in numbers])
    check_weights("layer_restarts", weights, layers)
    if (known := concrete(weights)) is not None:
        kinds = np.array([copies.joins[r][0] for r in numbers], int)
        if idle := [x for x, k in zip(layers, kinds, strict=True) if not known[kinds == k].any()]:
            raise ValueError(f"layer_restarts is 0 for {idle[0]!r} and every other of its kind")
    return jnp.ones(len(names)).at[np.array(numbers, int)].set(weights)
