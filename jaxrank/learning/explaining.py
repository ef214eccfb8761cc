"""Where a score came from. It is a sum over walks, so one gradient gives every part of it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrank.base.arrays import float_dtype, is_traced
from jaxrank.base.checks import as_count, as_vectors, check_choice
from jaxrank.base.extras import need
from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.graph import Graph, by_label, is_labelled, matrix_of, side_labels, with_matrix
from jaxrank.graphs.labels import SIDES, Side, as_names
from jaxrank.graphs.multiplex import Multiplex
from jaxrank.graphs.preparing import MatrixLike, as_graph_on_device
from jaxrank.learning.layer import Layer, held_on
from jaxrank.learning.models import AnyModel, as_model, is_coupled, ready_for
from jaxrank.products.terms import Sum, as_sum
from jaxrank.rankers.demands import Demand, demanding

if TYPE_CHECKING:
    from pandas import DataFrame

MISMATCH = 0.01  # The parts may miss the score by this share of their sizes, as small scores can.


class Explanation(NamedTuple):
    """A node's `score`, and its `parts`, which are the columns of `to_table` as NumPy arrays."""

    score: float
    parts: dict[str, np.ndarray]

    def to_table(self) -> "DataFrame":
        """List the seeds and then the edges, each with the largest first.

        Returns:
            A pandas DataFrame of `part` ("seed" or "edge"), `source`, `target`, `score` and
            `share`. A seed's target is the node.

        Example:
            >>> jr.explain(jr.Layer.create(0.5), [[0, 1], [0, 0]], [0, 1], 0).to_table()
               part source target  score  share
            0  seed      1      0   0.25    1.0
            1  edge      0      1   0.25    1.0
        """
        return need("pandas", "to_table").DataFrame(self.parts)


@standard_promotion
def explain(
    model: AnyModel,
    graph: MatrixLike,
    seeds: NodeValues,
    node: Hashable,
    *,
    edges: int = 20,
    side: Side = None,
    scored: Side = None,
) -> Explanation:
    """Find the seeds and the edges that a node's score came from.

    A seed's part is what came from that seed, and those add up to the score. An edge's part is what
    came over that edge, once for each time that it crossed it, so those add up to more.

    Args:
        model: As in `top_k`. Its scores must be linear in the prior, but for PageRank's and Katz's
            own scaling.
        graph: A `Graph`, or anything that `prepare` takes.
        seeds: One prior, as a ranker takes it: labels, weights by label, or an array.
        node: The label of the node, or its index if the graph has no labels.
        edges: How many edges to list.
        side: "rows" or "cols": the side that is seeded. A bipartite graph needs it.
        scored: The node's side: by default the columns for a coupled model, and else `side`.

    Returns:
        An `Explanation`.

    Example:
        >>> graph = jr.from_edges({"from": ["a", "b", "x"], "to": ["b", "c", "c"]})
        >>> why = jr.explain(jr.Layer.create(0.5, ranker="pagerank"), graph, ["a", "x"], "c")
        >>> why.to_table().head(2).round(2)
           part source target  score  share
        0  seed      x      c   0.15   0.67
        1  seed      a      c   0.08   0.33
    """
    check_choice("scored", scored, ("rows", "cols", None))
    graph, edges = ready_for(model, as_graph_on_device("graph", graph)), as_count("edges", edges)
    if isinstance(graph, Multiplex) or is_traced(graph) or matrix_of(graph).mesh is not None:
        raise ValueError("explain cannot take a multiplex, or a graph that is split or traced")
    scored = scored or ("cols" if is_coupled(model) else side)
    seeded, ranked = side_labels(graph, side), side_labels(graph, scored)
    (place,) = ranked.positions("node", [node])
    given = by_label(graph, "seeds", seeds, side, is_labelled(graph))
    prior = as_vectors({"seeds": given}, (len(seeded), len(ranked)))["seeds"]
    if prior.ndim != 1:
        raise ValueError(f"seeds must be one prior, but has shape {prior.shape}")
    prior = jnp.asarray(prior, float_dtype(graph.dtype, prior.dtype))
    if isinstance(model, Layer):
        model, graph = held_on(model, graph)
    whole = as_sum(matrix_of(graph))

    def score_of(prior: Array, scales: Sequence[Array]) -> Array:
        scores = as_model(model, side, scored)(_scaled(graph, whole, scales), prior[:, None])
        if (shape := getattr(scores, "shape", type(scores).__name__)) != (len(ranked), 1):
            raise ValueError(
                f"model must return scores of shape {(len(ranked), 1)}, but returns {shape}"
                + "; if it ranks the other side, pass scored=" * graph.bipartite
            )
        return scores[place, 0]

    ones = [jnp.ones(term.matrix.capacity, prior.dtype) for term in whole.terms]
    with demanding(Demand(floor=0.0, holds_scale=True)):
        value, (slopes, by_term) = jax.value_and_grad(score_of, (0, 1))(prior, ones)
    score, by_seed = float(value), np.asarray(slopes) * np.asarray(prior)
    if not abs(by_seed.sum(dtype=float) - score) <= MISMATCH * abs(by_seed).sum(dtype=float):
        raise ValueError(
            f"the seeds' parts add up to {by_seed.sum():.4g}, but the score is {score:.4g}; "
            "explain needs a model that is linear in its prior"
        )

    own, by_edge = np.flatnonzero(prior), np.concatenate(by_term)
    own, used = own[np.argsort(-abs(by_seed[own]), kind="stable")], _largest(by_edge, edges)
    rows, cols = (
        side_labels(graph, name).at(np.asarray(x)[used]).tolist()
        for name, x in zip(SIDES, (whole.rows, whole.cols), strict=True)
    )
    scores = np.r_[by_seed[own], by_edge[used]]
    parts = {
        "part": as_names(["seed"] * len(own) + ["edge"] * len(used)),
        "source": as_names(seeded.at(own).tolist() + rows),
        "target": as_names(ranked.at(np.full(len(own), place)).tolist() + cols),
        "score": scores,
        "share": scores / (score or 1),
    }
    return Explanation(score, parts)


def _scaled(graph: Graph, whole: Sum, scales: Sequence[Array]) -> Graph:
    """With each entry's weight times its scale. The degrees stay, so that only the walks count."""
    terms = []
    for term, scale in zip(whole.terms, scales, strict=True):
        weights = scale if term.matrix.weights is None else scale * term.matrix.weights
        terms.append(term._replace(matrix=replace(term.matrix, weights=weights, degrees=None)))
    return with_matrix(graph, replace(whole, terms=tuple(terms)))


def _largest(parts: np.ndarray, count: int) -> np.ndarray:
    """The places of those with the largest size, in order, without any that is 0."""
    places = np.flatnonzero(parts)
    if len(places) > count:
        places = np.sort(places[np.argpartition(-abs(parts[places]), count)[:count]])
    return places[np.argsort(-abs(parts[places]), kind="stable")]
