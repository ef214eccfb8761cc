"""How well the best k nodes foretell edges that were held out."""

from typing import NamedTuple

import numpy as np

from jaxrank.base.checks import as_count
from jaxrank.batch.best import TopK
from jaxrank.graphs.graph import Graph, is_labelled, side_labels
from jaxrank.graphs.labels import Labels
from jaxrank.graphs.preparing import MatrixLike, as_csr, as_graph

CLEAR_LEAD = 0.2  # New nodes alone seldom make the wrong side fit better by this share.


class Evaluation(NamedTuple):
    """Means over the seeds that have a held-out edge. Each is 1 at best.

    Attributes:
        recall: The share of a seed's held-out edges that its list has.
        ndcg: The sum of 1 / log₂(1 + rank) over those, as a share of the most that it could be.
        hit_rate: Whether the list has any.
        reciprocal_rank: 1 over the rank of the first, or 0 if it has none.
        seeds: How many seeds were counted.
    """

    recall: float
    ndcg: float
    hit_rate: float
    reciprocal_rank: float
    seeds: int


def evaluate(best: TopK, held_out: MatrixLike, k: int | None = None) -> Evaluation:
    """Measure the lists from `top_k` against held-out edges, whatever their weights.

    Args:
        best: From `top_k`, or one block from `top_k_blocks`.
        held_out: Seeds × scored nodes, as from `split_edges`. It is matched by label if it has
            any, and a node that the ranked graph lacked counts as missed.
        k: Count only this many of each list.

    Returns:
        An `Evaluation`.

    Example:
        >>> best = jr.top_k(lambda graph, x: graph.T @ x, [[0, 3, 2]], [0], 2, side="rows")
        >>> found = jr.evaluate(best, [[1, 0, 1]])
        >>> found.recall, found.reciprocal_rank
        (0.5, 0.5)
    """
    if not isinstance(best, TopK):
        raise ValueError(f"best must be a result of top_k, not {best!r:.60}")
    if (k := as_count("k", best.indices.shape[1] if k is None else k)) > best.indices.shape[1]:
        raise ValueError(f"k is {k}, but the lists have only {best.indices.shape[1]} places")
    if best.names is None:
        raise ValueError("best has no seeds")
    graph, (seeds, scored) = as_graph("held_out", held_out), best.names
    if graph.bipartite and is_labelled(graph):
        _check_sides(graph, seeds.part_of or seeds, scored)
    rows, cols = _places(graph, seeds, scored)
    rows, lists = rows[best.start :][: len(best.indices)], best.indices[:, :k]

    wanted = as_csr("held_out", graph, lambda weights: weights != 0)
    counts = np.where(rows >= 0, np.diff(wanted.indptr)[rows], 0)
    if not (counted := counts > 0).any():
        raise ValueError("none of the seeds has an edge in held_out, whose rows must be the seeds")
    rows, lists, counts = rows[counted], lists[counted], counts[counted]
    cols = np.where(lists >= 0, cols[lists], -1)
    hits = wanted[np.repeat(rows, k), cols.ravel()].reshape(cols.shape) & (cols >= 0)

    ranks = np.arange(1, k + 1)
    gains = 1 / np.log2(1 + ranks)
    return Evaluation(
        float(np.mean(hits.sum(axis=1) / counts)),
        float(np.mean(hits @ gains / gains.cumsum()[np.minimum(counts, k) - 1])),
        float(np.mean(hits.any(axis=1))),
        float(np.mean((hits / ranks).max(axis=1))),
        len(counts),
    )


def _check_sides(held_out: Graph, seeded: Labels, scored: Labels) -> None:
    """The two sides may use the same numbers, so a mistake would not show as unknown labels."""
    if seeded is scored:
        raise ValueError("held_out joins two sides, but the seeds and the scored nodes are of one")

    def fit(labels: Labels, to: Labels) -> float:
        return 2 if labels.same_as(to) else (to.find(labels.values) >= 0).mean()

    rows, cols = side_labels(held_out, "rows"), side_labels(held_out, "cols")
    if fit(cols, seeded) + fit(rows, scored) > fit(rows, seeded) + fit(cols, scored) + CLEAR_LEAD:
        raise ValueError("held_out's rows must be the seeds, but its columns are; pass held_out.T")


def _places(held_out: Graph, seeds: Labels, scored: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The row of each seed and the column of each scored node, or −1 where there is none."""
    if is_labelled(held_out) != (scored.names is not None):
        raise ValueError("one of held_out and the ranked graph has labels, and the other has none")
    if is_labelled(held_out):
        if seeds.names is None:
            raise ValueError(
                "the seeds were priors with no labels; give them as labels or as a labelled Graph"
            )
        rows = side_labels(held_out, "rows").find(seeds.values)
        return rows, side_labels(held_out, "cols").positions("best", scored.values, True)
    if (shape := (len(seeds.part_of or seeds), len(scored))) != held_out.shape:
        raise ValueError(
            f"held_out must have shape {shape}, seeds × scored nodes, but has {held_out.shape}"
        )
    return seeds.values, scored.values
