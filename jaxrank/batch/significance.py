"""Each node's score, against its scores from random seeds of like degree."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jaxrank.base.checks import as_count, as_vectors, check_finite
from jaxrank.base.extras import need
from jaxrank.base.progress import Progress
from jaxrank.batch.scoring import TIE, Scorer
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.graph import Graph, by_label, is_labelled
from jaxrank.graphs.labels import Labels, Side
from jaxrank.graphs.preparing import MatrixLike
from jaxrank.learning.models import AnyModel

if TYPE_CHECKING:
    from pandas import DataFrame

DEPTH = 1e-10  # Scores are resolved down to this share of the highest. Lower ones count as 0.


@dataclass(frozen=True, eq=False)
class Significance:
    """What `significance` found. Each array has one entry for each scored node.

    Attributes:
        scores: From the real seeds.
        z: By how many standard deviations that exceeds the mean of the draws. Where the draws
            do not vary it is infinite, or 0 if they all equal the score.
        p: (1 + the draws that scored as high) / (1 + the draws).
        fdr: The false discovery rate of Benjamini and Hochberg: the lowest at which the node would
            be found.
    """

    scores: np.ndarray
    z: NDArray[np.float64]
    p: NDArray[np.float64]
    fdr: NDArray[np.float64]
    _labels: Labels = field(repr=False)
    _is_unmatched: NDArray[np.bool_] = field(repr=False)

    def to_table(self) -> "DataFrame":
        """List the nodes, by rising `p`. Those that no draw matched come first, by falling `z`.

        Returns:
            A pandas DataFrame of `node`, `score`, `z`, `p` and `fdr`.

        Example:
            >>> list(jr.significance(jr.Layer.create(), [[0, 1], [1, 0]], [1, 0], 9).to_table())
            ['node', 'score', 'z', 'p', 'fdr']
        """
        return need("pandas", "to_table").DataFrame(self.to_columns())

    def to_columns(self) -> dict[str, np.ndarray]:
        """List the nodes as `to_table` does, without pandas.

        Returns:
            A NumPy array for each column of the table.

        Example:
            >>> jr.significance(jr.Layer.create(), [[1]], [1], draws=9).to_columns()["p"].tolist()
            [1.0]
        """
        order = np.lexsort([-self.z, np.where(self._is_unmatched, 0, self.p)])
        numbers = {"score": self.scores, "z": self.z, "p": self.p, "fdr": self.fdr}
        return self._labels.columns(order) | {name: x[order] for name, x in numbers.items()}


def significance(
    model: AnyModel,
    graph: MatrixLike,
    seeds: NodeValues,
    draws: int = 1000,
    *,
    group_size: int | None = None,
    side: Side = None,
    scored: Side = None,
    seed: int = 0,
    skip_unknown: bool = False,
) -> Significance:
    """Find which nodes score higher than their degree would explain.

    The nodes of each kind are put in groups by degree. Each draw gives every seed's weight to a
    random node of its group. A node is compared only with the draws in which it is a seed if it is
    one, and is not if it is not. Memory does not grow with the draws.

    Args:
        model: A `Layer`, or a function of the graph and a batch of priors that returns scores.
        graph: A `Graph`, or anything that `prepare` takes. Its weights give the degrees.
        seeds: One prior, as a ranker takes it: seeds by label, or a weight for each node.
        draws: How many sets of random seeds. No p-value is under 1 / (1 + draws).
        group_size: The fewest nodes in a group: by default, the square root of their number. Nodes
            of equal degree are always in one group.
        side: "rows" or "cols": the side that is seeded. A bipartite graph needs it.
        scored: The side that is scored: the columns for a coupled `Layer`, and otherwise `side`.
        seed: Of the random draws.
        skip_unknown: Leave out the labels that are not in the graph.

    Returns:
        A `Significance`, with `scores`, `z`, `p` and `fdr`.

    Example:
        >>> import networkx as nx
        >>> ring = jr.from_networkx(nx.cycle_graph(100))
        >>> found = jr.significance(jr.Layer.create(0.5), ring, [1, 3], draws=200)
        >>> print(found.to_table().node[0], found.p[2] < 0.05 < found.p[50])
        2 True
    """
    scorer, draws = Scorer.of(model, graph, side, scored), as_count("draws", draws)
    prior = _one_prior(scorer, seeds, side, skip_unknown)
    groups = _groups(_degrees(scorer.graph, side), scorer.seeded.kind_numbers(), group_size)
    nodes, rng = np.flatnonzero(prior), np.random.default_rng(seed)
    nodes = nodes[np.argsort(groups[nodes], kind="stable")]
    counts = zip(*np.unique_counts(groups[nodes]), strict=True)
    pools = [(np.flatnonzero(groups == group), count) for group, count in counts]

    def priors(chosen: np.ndarray) -> csr_array:
        ends = np.arange(0, chosen.size + 1, len(nodes))
        entries = np.tile(prior[nodes], len(chosen)), chosen.ravel(), ends
        return csr_array(entries, shape=(len(chosen), len(prior)))

    def draw() -> np.ndarray:
        return np.concatenate([rng.choice(pool, count, replace=False) for pool, count in pools])

    real, width = priors(nodes[None]), scorer.width(draws)
    floor = DEPTH * float(abs(scorer(real, 1, None)).max())
    tally = _Tally(scorer(real, 1, floor)[0])
    is_one_side = scorer.seeded is scorer.scored or not scorer.graph.bipartite
    with Progress(draws, "draws") as progress:
        for start in range(0, draws, width):
            drawn = priors(np.array([draw() for _ in range(min(width, draws - start))]))
            scores = scorer(drawn, width, floor)
            alike = (drawn != 0).toarray() == (prior != 0) if is_one_side else np.True_
            tally.add(scores, np.broadcast_to(alike, scores.shape))
            progress.update(len(scores))
    p = (1 + tally.as_high) / (1 + tally.count)
    # The p-values of these differ only by how often each node was itself drawn as a seed.
    is_unmatched = (tally.as_high == 0) & (tally.count > draws / 2)
    rates = _false_discovery_rates(p)
    return Significance(tally.observed, tally.z(), p, rates, scorer.scored, is_unmatched)


class _Tally:
    """Running sums for each node. They are of gaps from the real score, which keeps them exact."""

    def __init__(self, observed: np.ndarray) -> None:
        self.observed = observed
        self.count, self.as_high, self.gaps, self.squares = np.zeros((4, len(observed)))

    def add(self, scores: np.ndarray, counted: NDArray[np.bool_]) -> None:
        gaps = np.subtract(scores, self.observed, dtype=np.float64) * counted
        self.count += counted.sum(axis=0)
        self.as_high += (counted & (gaps >= -TIE * abs(self.observed))).sum(axis=0)
        self.gaps += gaps.sum(axis=0)
        self.squares += np.einsum("ij,ij->j", gaps, gaps)

    def z(self) -> NDArray[np.float64]:
        mean = self.gaps / np.maximum(self.count, 1)
        variance = (self.squares - self.gaps * mean) / np.maximum(self.count - 1, 1)
        spread = np.sqrt(np.maximum(variance, 0))
        varies = spread > TIE * abs(self.observed + mean)
        stands_apart = (self.count > 1) & (abs(mean) > TIE * abs(self.observed))
        certain = np.where(stands_apart, np.copysign(np.inf, -mean), 0)
        return np.where(varies, -mean / np.where(varies, spread, 1), certain)


def _one_prior(scorer: Scorer, seeds: NodeValues, side: Side, skip_unknown: bool) -> np.ndarray:
    graph, size = scorer.graph, len(scorer.seeded)
    named = by_label(graph, "seeds", seeds, side, is_labelled(graph), skip_unknown)
    prior = np.asarray(as_vectors({"seeds": named}, (size, size)).get("seeds", ()), np.float64)
    check_finite({"seeds": prior}, prior.dtype)
    if prior.ndim != 1 or not prior.any():
        raise ValueError("seeds must be one prior, with a weight that is not 0")
    return prior


def _degrees(graph: Graph, side: Side) -> np.ndarray:
    """The weight of each node's edges. With one set of nodes, those in and those out both count."""
    out, into = (np.asarray(x @ np.ones(x.shape[1], np.int32)) for x in (graph, graph.T))
    return (into if side == "cols" else out) if graph.bipartite else out + into


def _groups(degrees: np.ndarray, kinds: np.ndarray, size: int | None) -> NDArray[np.int64]:
    """The number of each node's group. Groups fill from the highest degree down."""
    groups, number = np.empty(len(degrees), np.int64), 0
    for kind in np.unique(kinds):
        nodes = np.flatnonzero(kinds == kind)
        nodes = nodes[np.argsort(-degrees[nodes], kind="stable")]
        least = math.isqrt(len(nodes) - 1) + 1 if size is None else as_count("group_size", size)
        rising, start = -degrees[nodes], 0
        while start < len(nodes):
            last = rising[min(start + least, len(nodes)) - 1]
            end = int(np.searchsorted(rising, last + 1e-6 * abs(last), side="right"))
            end = len(nodes) if len(nodes) - end < least else end
            groups[nodes[start:end]], number, start = number, number + 1, end
    return groups


def _false_discovery_rates(p: NDArray[np.float64]) -> NDArray[np.float64]:
    from scipy.stats import false_discovery_control

    return np.atleast_1d(false_discovery_control(p))
