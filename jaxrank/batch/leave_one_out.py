"""How each known node ranks when the others are the seeds."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jaxrank.base.checks import as_scalar, check_choice
from jaxrank.base.extras import need
from jaxrank.base.progress import Progress
from jaxrank.batch.scoring import TIE, Scorer
from jaxrank.graphs.aligning import NodeValues, is_group
from jaxrank.graphs.labels import Labels, Side, as_names
from jaxrank.graphs.preparing import MatrixLike
from jaxrank.learning.models import AnyModel
from jaxrank.learning.positives import known_positions

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class LeftOut:
    """What `leave_one_out` found. Each array has one entry for each node that was left out.

    Attributes:
        nodes: Its position in the graph.
        ranks: Its rank, from 1.
        scores: Its score.
        candidates: How many nodes it was ranked among, itself included.
    """

    nodes: NDArray[np.int64]
    ranks: NDArray[np.float64]
    scores: np.ndarray
    candidates: NDArray[np.int64]
    _sets: np.ndarray | None = field(repr=False)
    _labels: Labels = field(repr=False)

    def to_table(self) -> "DataFrame":
        """List the nodes, in the order that they were given in.

        Returns:
            A pandas DataFrame of `node`, `rank`, `score` and `candidates`. With several sets of
            known nodes, `set` comes before them.

        Example:
            >>> list(jr.leave_one_out(jr.Layer.create(), [[0, 1], [1, 0]], [0, 1]).to_table())
            ['node', 'rank', 'score', 'candidates']
        """
        sets = {} if self._sets is None else {"set": self._sets}
        numbers = {"rank": self.ranks, "score": self.scores, "candidates": self.candidates}
        columns = sets | self._labels.columns(self.nodes) | numbers
        return need("pandas", "to_table").DataFrame(columns)


def leave_one_out(
    model: AnyModel,
    graph: MatrixLike,
    known: NodeValues | Mapping[Hashable, NodeValues],
    *,
    among: NodeValues | None = None,
    ties: Literal["mean", "order"] = "mean",
    floor: float = 1e-12,
    side: Side = None,
    skip_unknown: bool = False,
) -> LeftOut:
    """Leave out each known node in turn, seed the rest with 1 each, and rank it among the unseeded.

    The priors of all the sets are solved together, in batches.

    Args:
        model: A `Layer`, or a function of the graph and a batch of priors that returns scores.
        graph: A `Graph`, or anything that `prepare` takes.
        known: At least two nodes: their labels, or their indices if the graph has none. Or several
            such sets, in a list or in a dict by name.
        among: The candidates. By default they are all the nodes of the kind that was left out.
        ties: "mean" gives tied nodes the mean of their ranks. "order" ranks them as in the graph.
        floor: Every score above it is resolved, and those under it are tied with 0.
        side: "rows" or "cols": the side of the known nodes. A bipartite graph needs it.
        skip_unknown: Leave out the labels that are not in the graph.

    Returns:
        A `LeftOut`, with the `ranks`.

    Example:
        >>> import networkx as nx
        >>> path = jr.from_networkx(nx.path_graph("abcde"))
        >>> jr.leave_one_out(jr.Layer.create(0.5), path, ["a", "b", "e"]).ranks.tolist()
        [3.0, 1.5, 3.0]
    """
    check_choice("ties", ties, ("mean", "order"))
    scorer, floor = Scorer.of(model, graph, side, side or "rows"), float(as_scalar("floor", floor))
    labels, kinds, named = scorer.seeded, scorer.seeded.kind_numbers(), _as_sets(known)
    given = {"known": known} if named is None else {f"known[{k!r}]": x for k, x in named.items()}
    sets = [known_positions(name, x, labels, skip_unknown, least=2) for name, x in given.items()]
    nodes, sizes = np.concatenate(sets), list(map(len, sets))
    owners, positions = np.repeat(np.arange(len(sets)), sizes), np.arange(len(labels))
    members = csr_array((np.ones(len(nodes)), (owners, nodes)), shape=(len(sets), len(labels)))
    if among is not None:
        allowed = np.isin(positions, known_positions("among", among, labels, skip_unknown))

    width, found = scorer.width(len(nodes)), []
    with Progress(len(nodes), "nodes") as progress:
        for start in range(0, len(nodes), width):
            hidden, priors = nodes[start : start + width], members[owners[start : start + width]]
            rivals = kinds == kinds[hidden, None] if among is None else allowed
            rivals, own = rivals & ~(priors != 0).toarray(), (np.arange(len(hidden)), hidden)
            priors[own] = 0
            scores = scorer(priors, width, floor)
            gaps = scores - scores[own][:, None]
            if ties == "mean":
                tied = abs(gaps) <= TIE * abs(scores)
                ahead = (rivals & (gaps > 0) & ~tied).sum(axis=1) + (rivals & tied).sum(axis=1) / 2
            else:
                is_earlier = positions < hidden[:, None]
                ahead = (rivals & np.where(gaps == 0, is_earlier, gaps > 0)).sum(axis=1)
            found.append((1.0 + ahead, scores[own], 1 + rivals.sum(axis=1)))
            progress.update(len(hidden))
    ranks, scores, candidates = map(np.concatenate, zip(*found, strict=True))
    names = None if named is None else as_names(list(named))[owners]
    return LeftOut(nodes, ranks, scores, candidates, names, labels)


def _as_sets(known: object) -> Mapping[Hashable, NodeValues] | None:
    """The sets by name or by number, or None if there is only one."""
    named = dict(enumerate(known)) if isinstance(known, list | tuple) else known
    if not (isinstance(named, Mapping) and named):
        return None
    # In a list, a tuple is one label.
    others = (range, tuple) if isinstance(known, Mapping) else (range,)
    are_sets = (
        is_group(x) or isinstance(x, others) or getattr(x, "ndim", 0) for x in named.values()
    )
    return named if all(are_sets) else None
