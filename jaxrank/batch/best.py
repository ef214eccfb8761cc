"""What a batch job gives back."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrank.base.extras import need
from jaxrank.graphs.labels import Labels

if TYPE_CHECKING:
    from pandas import DataFrame


class TopK(NamedTuple):
    """The best nodes for each of a run of seeds, on the host.

    Attributes:
        indices: Of shape (seeds, k), best first. An empty slot holds −1.
        scores: Of the same shape. An empty slot holds 0.
        failed: The positions in `seeds` of those whose solve failed. Their slots are all empty.
        start: The position in `seeds` of the first row.
        names: The labels of the seeds and of the scored nodes, which the tables use.
    """

    indices: NDArray[np.int32]
    scores: np.ndarray
    failed: NDArray[np.int64]
    start: int = 0
    names: tuple[Labels, Labels] | None = None

    def to_table(self) -> "DataFrame":
        """List the filled slots, by label.

        Returns:
            A pandas DataFrame of `seed`, `rank`, `node` and `score`.

        Example:
            >>> jr.top_k(lambda graph, priors: priors, [[1]], [0], 1).to_table()
               seed  rank  node  score
            0     0     1     0    1.0
        """
        return need("pandas", "to_table").DataFrame(self.to_columns())

    def to_columns(self) -> dict[str, np.ndarray]:
        """List the filled slots as `to_table` does, without pandas.

        Returns:
            A NumPy array for each column of the table.

        Example:
            >>> list(jr.top_k(lambda graph, priors: priors, [[1]], [0], 1).to_columns())
            ['seed', 'rank', 'node', 'score']
        """
        slots, (seeds, nodes) = filled_slots(self), self.names or (Labels(0), Labels(0))
        ranked = {"rank": slots["rank"], **nodes.columns(slots["node"]), "score": slots["score"]}
        return seeds.columns(slots["seed"], "seed") | ranked


def filled_slots(best: TopK) -> dict[str, np.ndarray]:
    """The columns of its table, with positions in place of labels."""
    rows, places = np.nonzero(best.indices >= 0)
    return {
        "seed": best.start + rows,
        "rank": (places + 1).astype(np.int32),
        "node": best.indices[rows, places],
        "score": best.scores[rows, places],
    }
