"""A loss on the logarithms of scores, which needs even the smallest of them to be right."""

import jax.numpy as jnp
from jax import Array

from jaxrank.base.arrays import as_real_array, concrete
from jaxrank.base.checks import as_scalar, check_choice
from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import NodeValues, carries_labels
from jaxrank.graphs.graph import by_label, is_labelled
from jaxrank.graphs.labels import Side
from jaxrank.graphs.preparing import MatrixLike, as_graph
from jaxrank.learning.models import AnyModel, as_model, is_coupled
from jaxrank.rankers.demands import Demand, demanding

LOWEST_FLOOR = 1e-30  # The slope can reach 1 / floor, which must not overflow float32.


@standard_promotion
def log_loss(
    model: AnyModel,
    graph: MatrixLike,
    seeds: NodeValues,
    targets: NodeValues,
    *,
    floor: float | Array = 1e-12,
    side: Side = None,
    scored: Side = None,
) -> Array:
    """The mean of −log(score + floor) over the targets, with a gradient that is right.

    The logarithm magnifies the error of a small score, and that of its slope. So this runs the
    model itself, and has each solve in it resolve every score above `floor`.

    Args:
        model: A `Layer`, or a function of the graph and the seeds that returns scores.
        graph: A `Graph`, or anything that `prepare` takes.
        seeds: The model's prior, or a batch of them.
        targets: Of the scores' shape: 1, or any positive weight, on the nodes that should score
            high. Or by label, as a prior is. Columns count equally, and empty ones are left out.
        floor: Scores well under it count as 0. A lower one takes more steps.
        side: The side that a coupled `Layer` is seeded on: "rows" by default, or "cols".
        scored: The side that the targets are on: "cols" by default, or "rows".

    Returns:
        The loss, as one number.

    Example:
        >>> chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]  # From node 0, its scores are (4, 2, 1) / 7.
        >>> layer = jr.Layer.create(alpha=0.5, ranker="pagerank")
        >>> print(f"{jr.log_loss(layer, chain, {0: 1}, {2: 1}):.4f}")
        1.9459
    """
    check_choice("side", side, ("rows", "cols", None))
    check_choice("scored", scored, ("rows", "cols", None))
    if isinstance(floor := as_scalar("floor", floor), float) and floor < LOWEST_FLOOR:
        raise ValueError(f"floor must be at least {LOWEST_FLOOR}, but is {floor}")
    graph = as_graph("graph", graph)
    if carries_labels(targets, is_labelled(graph)):
        scored = scored or ("cols" if is_coupled(model) else None)
        if scored is None and graph.bipartite:
            raise ValueError('say which side the targets are on: scored="rows" or "cols"')
        targets = by_label(graph, "targets", targets, scored, is_labelled(graph))
    wanted = as_real_array("targets", targets)

    with demanding(Demand(floor=floor)):
        scores = as_model(model, side, scored)(graph, seeds)
    if (shape := getattr(scores, "shape", type(scores).__name__)) != wanted.shape:
        raise ValueError(
            f"model must return scores of the targets' shape, {wanted.shape}, but returns {shape}"
        )
    if (known := concrete(wanted)) is not None and ((known < 0).any() or not known.any()):
        raise ValueError("targets must be 0 or positive, and not all 0")
    weights = jnp.asarray(wanted, scores.dtype)
    totals = weights.sum(axis=0)
    # Only the targets' logarithms are taken, since another node's score may be negative.
    logs = jnp.log(jnp.where(weights == 0, 1, scores + floor))
    means = (weights * logs).sum(axis=0) / jnp.where(totals > 0, totals, 1)
    return jnp.where(weights.min() < 0, jnp.nan, -means.sum() / jnp.maximum((totals > 0).sum(), 1))
