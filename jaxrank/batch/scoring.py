"""Scores for a few priors at a time, on the host, for the statistics that compare them."""

from typing import NamedTuple, Self

import numpy as np
from jax import Array
from scipy.sparse import csr_array

from jaxrank.base.arrays import float_dtype
from jaxrank.base.checks import check_choice
from jaxrank.graphs.graph import Graph, side_labels
from jaxrank.graphs.labels import Labels, Side
from jaxrank.graphs.preparing import MatrixLike, as_graph_on_device
from jaxrank.learning.models import AnyModel, Model, as_model, is_coupled
from jaxrank.rankers.demands import Demand, demanding

WIDEST_BATCH, BATCH_SCORES = 128, 2**23  # A batch has at most this many priors, and scores.
TIE = 1e-5  # Scores this near to each other are tied, since rounding could order them either way.


class Scorer(NamedTuple):
    """A model on a graph, with the labels of the nodes that are seeded and of those it scores."""

    model: Model
    graph: Graph
    seeded: Labels
    scored: Labels

    @classmethod
    def of(cls, model: AnyModel, graph: MatrixLike, side: Side, scored: Side) -> Self:
        """The scored side is the seeded one, unless it is given or the model is a coupled layer."""
        check_choice("scored", scored, ("rows", "cols", None))
        graph = as_graph_on_device("graph", graph)
        scored = scored or ("cols" if is_coupled(model) else side)
        labels = side_labels(graph, side), side_labels(graph, scored)
        return cls(as_model(model, side, scored), graph, *labels)

    def width(self, total: int) -> int:
        """How many of `total` priors to solve at once."""
        return max(min(total, WIDEST_BATCH, BATCH_SCORES // max(*self.graph.shape, 1)), 1)

    def __call__(self, priors: csr_array, width: int, floor: float | None) -> np.ndarray:
        """A row of scores for each row of priors. Any under the `floor` are 0.

        Every batch is filled up to one `width` with its last prior, so one program serves all.
        """
        count, dtype = priors.shape[0], float_dtype(self.graph.dtype)
        columns = priors[np.minimum(np.arange(width), count - 1)].T.astype(dtype).toarray("C")
        with demanding(Demand(floor=floor)):
            found = self.model(self.graph, columns)
        shape = found.shape if isinstance(found, Array | np.ndarray) else type(found).__name__
        if shape != (len(self.scored), width):
            raise ValueError(
                f"model must return scores of shape {(len(self.scored), width)} for {width} "
                f"priors, such as a result's .scores, but returns {shape}"
                + "; if it ranks the other side, pass scored="
                * self.graph.bipartite
            )
        scores = np.asarray(found).T[:count]
        if not np.isfinite(scores).all():
            raise ValueError("the model's scores are not finite; call it outside jit to see why")
        return np.where(abs(scores) < (floor or 0), 0, scores)
