"""What a solve returns, and how it starts the next one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax import Array

from jaxrank.base.arrays import AnyArray, is_traced, resize
from jaxrank.base.exporting import exportable
from jaxrank.base.extras import need
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.changing import Changing
from jaxrank.graphs.graph import Ends, Graph, all_labels, ends_of
from jaxrank.graphs.labels import Labels
from jaxrank.loops.state import Status

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True, eq=False)
class Report:
    """How a solve went. With a batch of priors, all but `norm` have one entry for each column.

    Attributes:
        iterations: The steps that the method took.
        error_bound: A bound on the error of the scores, relative to the true ones, in `norm`.
        norm: The norm's order, as NumPy takes it: 1, 2 or infinity. With free exponents it may be
            any number from 1 up.
        status: A `Status`.
    """

    iterations: Array
    error_bound: Array
    norm: Array
    status: Array
    _labels: tuple[Labels, Labels] | None = field(default=None, repr=False)
    _ends: Ends | None = field(default=None, repr=False)

    @property
    def converged(self) -> Array:
        """Whether `status` is CONVERGED."""
        return self.status == Status.CONVERGED

    def to_table(self, graph: Graph | None = None) -> "DataFrame":
        """List the nodes, best first. Ties go to the lower index.

        Args:
            graph: The graph that was solved. A result that came out of `jit` needs it, for labels.

        Returns:
            A pandas DataFrame of `node` and `score`. A `Solution` has `side` before them, "row" or
            "col", and a batch has `prior`, the number of its column. Nodes of several kinds
            have `kind`.

        Example:
            >>> jr.pagerank([[0, 1], [0, 0]]).to_table().node.tolist()
            [1, 0]
        """
        return need("pandas", "to_table").DataFrame(self.to_columns(graph))

    def to_columns(self, graph: Graph | None = None) -> dict[str, np.ndarray]:
        """List the nodes as `to_table` does, without pandas.

        Args:
            graph: As in `to_table`.

        Returns:
            A NumPy array for each column of the table.

        Example:
            >>> jr.pagerank([[0, 1], [0, 0]]).to_columns()["node"].tolist()
            [1, 0]
        """
        labels, ends = self._labels_by(graph), self._ends if graph is None else ends_of(graph)
        sides = {side: np.asarray(x) for side, x in self._sides().items()}
        if any(len(x) != len(own) for x, own in zip(sides.values(), labels, strict=False)):
            raise ValueError("these scores are not of that graph's shape")
        scores = np.concatenate(list(sides.values()))
        order = np.argsort(-scores.T, kind="stable")
        columns = {"prior": np.arange(len(order)).repeat(len(scores))} if scores.ndim == 2 else {}
        places, own = order.ravel(), labels[: len(sides)]
        if len(sides) == 2:
            columns["side"] = np.repeat(list(sides), list(map(len, own)))[places]
        parts = [side.columns(np.arange(len(side))) for side in own]
        for name in parts[0]:
            # NumPy would make floats of signed and unsigned integers together.
            common = None if len({x[name].dtype for x in parts}) == 1 else object
            columns[name] = np.concatenate([x[name] for x in parts], dtype=common)[places]
        for name, values in {"score": scores, **self._more_columns()}.items():
            columns[name] = np.take_along_axis(np.asarray(values).T, order, -1).ravel()
        if ends is None or len(sides) == 1:
            return columns
        # A node that is never a source is no row, and one that is never a target is no column.
        kept = np.concatenate(ends)[places] | (columns["score"] != 0)
        return {name: column[kept] for name, column in columns.items()}

    def _labels_by(self, graph: Graph | None) -> tuple[Labels, Labels]:
        if (labels := self._labels if graph is None else all_labels(graph)) is None:
            raise ValueError("labels do not pass through JAX's functions; pass the original graph")
        has_names = self._labels is not None and self._labels[0].names is not None
        if has_names and not all(map(Labels.same_as, self._labels or (), labels)):
            raise ValueError("these scores have their own labels, which differ from that graph's")
        return labels

    def _in_order_of(self, graph: Graph) -> list[AnyArray]:
        """Each side's scores, matched by label to another graph. Its new nodes get 0."""
        sides: list[AnyArray] = list(self._sides().values())
        if self._labels is None or (labels := all_labels(graph)) is None:
            return sides
        for side, (x, own, other) in enumerate(zip(sides, self._labels, labels, strict=False)):
            if own.names is not None and other.names is not None and own is not other:
                # The host needs no compilation for a new number of nodes.
                places, x = own.find(other.values), x if is_traced(x) else np.asarray(x)
                sides[side] = (x[np.maximum(places, 0)].T * (places >= 0)).T
            elif isinstance(graph, Changing) and len(own) < len(other):
                sides[side] = resize(x, len(other))
        return sides

    def _sides(self) -> dict[str, Array]:
        raise NotImplementedError

    def _more_columns(self) -> dict[str, Array]:
        return {}


@dataclass(frozen=True, eq=False)
class Solution(Report):
    """Scores for the `rows` and the `cols`, with a report whose `error_bound` covers both."""

    rows: Array
    cols: Array

    def _sides(self) -> dict[str, Array]:
        return {"row": self.rows, "col": self.cols}


@dataclass(frozen=True, eq=False)
class Ranking(Report):
    """The `scores` of the nodes of a square matrix, with a report on the solve."""

    scores: Array

    def _sides(self) -> dict[str, Array]:
        return {"": self.scores}


REPORTED, LEFT_OUT = ["iterations", "error_bound", "norm", "status"], ["_labels", "_ends"]
exportable(jax.tree_util.register_dataclass(Solution, [*REPORTED, "rows", "cols"], [], LEFT_OUT))
exportable(jax.tree_util.register_dataclass(Ranking, [*REPORTED, "scores"], [], LEFT_OUT))


def as_single_start(init: Ranking | NodeValues | None, graph: Graph) -> Sequence[NodeValues] | None:
    """The `init` of one equation, as a list of one block."""
    if isinstance(init, Ranking):
        return init._in_order_of(graph)
    return None if init is None else [init]


def as_coupled_start(
    init: Solution | Sequence[NodeValues] | None, graph: Graph
) -> Sequence[NodeValues] | None:
    """The `init` of two equations, as a list of two blocks."""
    if isinstance(init, Solution):
        return init._in_order_of(graph)
    is_pair = isinstance(init, tuple | list) and [x is not None for x in init] == [True, True]
    if init is not None and not is_pair:
        raise ValueError(f"init must be a Solution or a pair (rows, cols), not {init!r:.80}")
    return init
