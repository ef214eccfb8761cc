"""A sparse matrix as compiled code sees it: indexed in both directions, and perhaps padded."""

from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import jax
from jax import Array
from jax.sharding import Mesh


class Layout(Protocol):
    """An index that multiplies in one direction. Until it is weighted, every weight is 1."""

    def weighted(self, weights: Array) -> Self: ...

    def multiply(self, x: Array) -> Array: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Matrix:
    """Padding entries lie at `shape`. Padding nodes have no edges, and each side ends in one.
    A vector must be zero on that last node, which a layout reads for its unused slots.

    `degrees` marks a matrix whose layouts hold its weights. Without it, `weights` alone counts.
    With a `mesh`, each device holds a run of the entries and layouts for them, and every vector.
    """

    rows: Array
    cols: Array
    weights: Array | None  # None: all are 1
    by_row: Layout
    by_col: Layout
    counts: tuple[Array, Array]  # rows and columns that are not padding
    degrees: tuple[Array, Array] | None
    shape: tuple[int, int] = field(metadata={"static": True})
    symmetric: bool = field(metadata={"static": True})
    mesh: Mesh | None = field(default=None, metadata={"static": True})

    @property
    def T(self) -> Self:
        return replace(
            self,
            rows=self.cols,
            cols=self.rows,
            by_row=self.by_col,
            by_col=self.by_row,
            counts=self.counts[::-1],
            degrees=self.degrees and self.degrees[::-1],
            shape=self.shape[::-1],
        )
