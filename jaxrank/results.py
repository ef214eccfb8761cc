"""What a solve returns."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxrank.extras import need
from jaxrank.graph import Graph
from jaxrank.labels import Labels
from jaxrank.loops.driver import Status


@dataclass(frozen=True, kw_only=True, eq=False)
class Report:
    """How a solve went. With a batch of priors, all but `norm` have one entry for each column.

    Attributes:
        iterations: The steps that the method took.
        error_bound: A bound on the error of the scores, relative to the true ones, in `norm`.
        norm: 1, 2 or infinity.
        status: A `Status`.
    """

    iterations: Array
    error_bound: Array
    norm: Array
    status: Array
    names: tuple[Labels, Labels] | None = field(default=None, repr=False)  # not in the pytree
    ends: tuple[Any, Any] | None = field(default=None, repr=False)  # nor is this

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED

    def to_table(self, graph: Graph | None = None) -> Any:
        """A pandas DataFrame of `node` and `score`, best first, with ties to the lower index.

        A `Solution` has `side` before them, "row" or "col", and a batch has `prior`, the number of
        its column. A result that came out of `jit` needs its `graph`, for the labels.
        """
        return need("pandas", "to_table").DataFrame(self.to_columns(graph))

    def to_columns(self, graph: Graph | None = None) -> dict[str, Any]:
        """The columns of `to_table`, as NumPy arrays."""
        names, ends = self._labels(graph)
        sides = {side: np.asarray(x) for side, x in self._sides().items()}
        if any(len(x) != len(own) for x, own in zip(sides.values(), names, strict=False)):
            raise ValueError("these scores are not of that graph's shape")
        scores = np.concatenate(list(sides.values()))
        order = np.argsort(-scores.T, kind="stable")
        columns = {"prior": np.arange(len(order)).repeat(len(scores))} if scores.ndim == 2 else {}
        nodes = [labels.values for labels in names[: len(sides)]]
        if len(sides) == 2:
            columns["side"] = np.repeat(list(sides), list(map(len, nodes)))[order.ravel()]
        # NumPy would make floats of signed and unsigned integers together.
        common = None if len({x.dtype for x in nodes}) == 1 else object
        columns["node"] = np.concatenate(nodes, dtype=common)[order.ravel()]
        columns["score"] = np.take_along_axis(scores.T, order, -1).ravel()
        if ends is None or len(sides) == 1:
            return columns
        kept = np.concatenate(ends)[order.ravel()] | (columns["score"] != 0)
        return {name: column[kept] for name, column in columns.items()}

    def in_order_of(self, graph: Graph) -> list[Any]:
        """Each side's scores, matched by label to another graph. Its new nodes get 0."""
        sides = list(self._sides().values())
        for side, (own, other) in enumerate(zip(self.names or (), graph.names or (), strict=False)):
            if side < len(sides) and own.names is not None and own is not other:
                places = own.find(other.values)
                sides[side] = (sides[side][np.maximum(places, 0)].T * (places >= 0)).T
        return sides

    def _labels(self, graph: Graph | None) -> tuple[tuple[Labels, Labels], Any]:
        """Those of both sides, and the graph's `ends`."""
        names, ends = (self.names, self.ends) if graph is None else (graph.all_labels, graph.ends)
        if names is None:
            raise ValueError("labels do not pass through JAX's functions; pass the original graph")
        is_labelled = self.names is not None and self.names[0].names is not None
        if is_labelled and not all(map(Labels.same_as, self.names or (), names)):
            raise ValueError(
                "these scores have their own labels, which that graph's are not; drop it"
            )
        return names, ends

    def _sides(self) -> dict[str, Array]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Solution(Report):
    """Scores for the rows and the columns. `error_bound` covers both together."""

    rows: Array
    cols: Array

    def _sides(self) -> dict[str, Array]:
        return {"row": self.rows, "col": self.cols}


@dataclass(frozen=True, eq=False)
class Ranking(Report):
    """Scores for the nodes of a square matrix."""

    scores: Array

    def _sides(self) -> dict[str, Array]:
        return {"": self.scores}


_REPORTED = ["iterations", "error_bound", "norm", "status"]
jax.tree_util.register_dataclass(Solution, [*_REPORTED, "rows", "cols"], [], ["names", "ends"])
jax.tree_util.register_dataclass(Ranking, [*_REPORTED, "scores"], [], ["names", "ends"])
