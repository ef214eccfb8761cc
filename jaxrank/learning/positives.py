"""Learning from known positives alone: hide some, seed the rest, and rank the hidden ones."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from numpy.typing import NDArray
from scipy.special import ndtr

from jaxrank.base.arrays import as_real_array, concrete, float_dtype
from jaxrank.base.checks import as_count, as_scalar
from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import NodeValues, as_nodes, is_frame, is_numbering
from jaxrank.graphs.graph import side_labels
from jaxrank.graphs.labels import Labels, Side
from jaxrank.graphs.preparing import MatrixLike, as_graph
from jaxrank.loops.goal import default_tol

CELLS_PER_WIDTH = 3  # The grid of logarithms has this many cells for each `width`.
TIE_TOLERANCES = 10  # Any nearer to a solve's tolerance, a score's slope is mostly error.


class Split(NamedTuple):
    """Two masks of shape (n, repeats). In each column, the two together are the known nodes."""

    seeds: Array
    targets: Array


def split_known(
    graph: MatrixLike,
    known: NodeValues,
    holdout: float = 0.3,
    repeats: int = 16,
    *,
    side: Side = None,
    seed: int = 0,
    skip_unknown: bool = False,
) -> Split:
    """Split the known nodes at random into seeds and held-out targets, many times over.

    Args:
        graph: A `Graph`, or anything that `prepare` takes.
        known: At least two nodes: their labels, or their indices if the graph has none.
        holdout: The share that are targets. There is always at least one of each kind.
        repeats: How many splits. Each node is a target about equally often.
        side: "rows" or "cols", for a bipartite graph.
        seed: Of the random draws.
        skip_unknown: Leave out the labels that are not in the graph.

    Returns:
        The `seeds` and the `targets`, each of shape (nodes, repeats).

    Example:
        >>> seeds, targets = jr.split_known([[0, 1, 0], [1, 0, 1], [0, 1, 0]], [0, 2], repeats=4)
        >>> seeds.shape, (seeds + targets)[:, 0].tolist()
        ((3, 4), [1.0, 0.0, 1.0])
    """
    graph, repeats = as_graph("graph", graph), as_count("repeats", repeats)
    labels = side_labels(graph, side)
    nodes = np.sort(known_positions("known", known, labels, skip_unknown, least=2))
    hidden = min(
        max(round(float(as_scalar("holdout", holdout, 1)) * len(nodes)), 1), len(nodes) - 1
    )
    rng, folds = np.random.default_rng(seed), len(nodes) // hidden
    seeds, targets = np.zeros((2, len(labels), repeats), float_dtype(graph.dtype))
    seeds[nodes] = 1
    for column in range(repeats):
        if (fold := column % folds) == 0:
            nodes = rng.permutation(nodes)
        targets[nodes[fold * hidden : (fold + 1) * hidden], column] = 1
    return Split(jnp.asarray(seeds - targets), jnp.asarray(targets))


def known_positions(
    name: str, known: NodeValues, labels: Labels, skip_unknown: bool, least: int = 1
) -> NDArray[np.int64]:
    """The position of each of these nodes, once, in the order that they were given in."""
    if is_frame(known):
        raise ValueError(f"{name} must list nodes, but is a DataFrame; pass its column of labels")
    if isinstance(known := as_nodes(name, known, labels), Mapping):
        known = [label for label, weight in known.items() if weight]
    nodes = labels.positions(name, known, skip_unknown)
    nodes = np.fromiter(dict.fromkeys(nodes[nodes >= 0].tolist()), np.int64)
    if len(nodes) < least:
        raise ValueError(f"{name} must have {least} nodes or more, but has {len(nodes)}")
    return nodes


@standard_promotion
def ranking_loss(
    scores: ArrayLike,
    targets: ArrayLike,
    exclude: ArrayLike | None = None,
    *,
    k: float | None = None,
    width: float = 0.05,
) -> Array:
    """The mean logarithm of the targets' ranks, made smooth. It is 0 if they all come first.

    A target's rank is 1 + Σ Φ(log(other / target) / width), over the candidates that are not
    targets, with Φ the normal distribution function. It does not depend on the scores' scale.
    Scores under 1e-4 of their column's highest candidate are tied with 0, or 1e-9 in float64.
    Time and memory are linear in the scores.

    Args:
        scores: Non-negative, of shape (n,) or (n, batch). Each column is ranked by itself.
        targets: Of the same shape: 1, or any positive weight, on the nodes that should rank high.
            Columns count equally, and those with no target are left out.
        exclude: Not zero on the nodes that are no candidates, such as the seeds.
        k: Give instead the share of the targets that miss the top k, made smooth.
        width: Scores whose logarithms differ by less than this are nearly tied.

    Returns:
        The loss, as one number.

    Example:
        >>> first, third = [1, 0, 0, 0], [0, 0, 1, 0]
        >>> print(*(f"{jr.ranking_loss([900, 30, 1, 0], x):.2f}" for x in (first, third)))
        0.00 1.10
    """
    _check_one_order(scores, targets, exclude)
    scores, targets = as_real_array("scores", scores), as_real_array("targets", targets)
    left_out = (
        np.zeros(scores.shape, bool) if exclude is None else as_real_array("exclude", exclude)
    )
    if scores.ndim not in (1, 2) or not scores.shape == targets.shape == left_out.shape:
        raise ValueError(
            "scores, targets and exclude must have one shape, (n,) or (n, batch), but have "
            f"{scores.shape}, {targets.shape} and {left_out.shape}"
        )
    if not 0.001 <= width <= 10 or (k is not None and not k > 0):
        raise ValueError(f"width must be from 0.001 to 10 and k above 0, but are {width} and {k}")
    wanted, barred = concrete(targets), concrete(left_out)
    if wanted is not None and (wanted < 0).any():
        raise ValueError("targets must be 0 or positive, not negative")
    if wanted is not None and barred is not None and not wanted[barred == 0].any():
        raise ValueError("targets has no node that is not excluded")
    scores, targets, left_out = (jnp.reshape(x, (len(x), -1)) for x in (scores, targets, left_out))
    scores, candidates = scores.astype(float_dtype(scores.dtype)), left_out == 0
    scores, targets = (jnp.where(candidates, x, 0).astype(scores.dtype) for x in (scores, targets))

    def penalty(ahead: Array) -> Array:
        return jnp.log1p(ahead) if k is None else ahead / (ahead + k)

    lower, share, cells = _cells(scores, width)

    def tally(weights: Array) -> Array:
        """A histogram of each column, in which a node is shared by the two nearest cells."""
        columns = jnp.arange(scores.shape[1])
        empty = jnp.zeros((cells, scores.shape[1]), scores.dtype)
        upper = empty.at[lower + 1, columns].add(weights * share)
        return upper.at[lower, columns].add(weights * (1 - share))

    ahead = _ahead(tally((candidates & (targets == 0)).astype(scores.dtype)))
    totals = targets.sum(axis=0)
    means = (tally(targets) * penalty(ahead)).sum(axis=0) / jnp.where(totals > 0, totals, 1)
    return jnp.where(
        targets.min(initial=0) < 0, jnp.nan, means.sum() / jnp.maximum((totals > 0).sum(), 1)
    )


def _check_one_order(*arrays: object) -> None:
    """Scores in an array have lost their labels, so nothing with labels can be matched to them."""
    axes = [
        getattr(x, "axes", None) if hasattr(x, "iloc") else None for x in arrays if x is not None
    ]
    labelled = [x for x in axes if x is not None and not is_numbering(x[0])]
    if labelled and not all(
        x and all(a.equals(b) for a, b in zip(x, labelled[0], strict=False)) for x in axes
    ):
        raise ValueError(
            "scores, targets and exclude are matched by position, but only some have labels, or "
            "theirs differ; put each in the graph's order, as graph.prior(targets) does"
        )


def _ahead(rivals: Array) -> Array:
    """How many rivals lie above each cell, blurred by a normal curve.

    A logistic curve's long tail would count the crowd below, and so reward spreading the scores.
    """
    reach = 4 * CELLS_PER_WIDTH
    steps = np.diff(ndtr(np.r_[-np.inf, np.arange(-reach, reach) / CELLS_PER_WIDTH, np.inf]))
    at_least = lax.cumsum(jnp.pad(rivals, [(reach, reach), (0, 0)]), reverse=True)
    return jnp.stack([float(x) * at_least[i : i + len(rivals)] for i, x in enumerate(steps)]).sum(0)


def _cells(scores: Array, width: float) -> tuple[Array, Array, int]:
    """Place the scores on a logarithmic grid.

    This gives the cell under each score, how far it is on its way to the next, and how many cells
    there are. A solve cannot tell apart the scores near its tolerance, so the grid ends there.
    """
    floor = TIE_TOLERANCES * default_tol(scores.dtype)
    per_unit, peak = CELLS_PER_WIDTH / width, scores.max(axis=0)
    relative = scores / lax.stop_gradient(jnp.where(peak > 0, peak, 1))
    relative = relative / jnp.where(peak > 0, relative.max(axis=0), 1)
    # Unlike log(x + floor) this is flat at 0, where the solve's error would be all of the slope.
    position = jnp.where(scores < 0, jnp.nan, jnp.log1p((relative / floor) ** 2) * (per_unit / 2))
    cells = int(-np.log(floor) * per_unit) + 3
    lower = jnp.clip(jnp.nan_to_num(lax.stop_gradient(position)).astype(jnp.int32), 0, cells - 2)
    return lower, position - lower, cells
