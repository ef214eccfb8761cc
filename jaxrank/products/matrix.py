"""A sparse matrix as compiled code sees it: indexed in both directions, and perhaps padded."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxrank.base.arrays import resize, to_device
from jaxrank.base.exporting import exportable
from jaxrank.products.csr import CSR
from jaxrank.products.entries import Found
from jaxrank.products.sweeps import sweep


@exportable
class Basis(NamedTuple):
    """The top singular vectors of one side of a matrix, once it is normalised symmetrically.

    Attributes:
        vectors: Of shape (nodes, rank).
        values: Their eigenvalues, if the matrix is symmetric. They are 0 if it has two sides.
        squares: The squares of their singular values.
    """

    vectors: Array
    values: Array | None
    squares: Array


Bases = tuple[Basis | None, Basis | None]


def resized(bases: Bases, shape: tuple[int, int]) -> Bases:
    """For a matrix with more padding, or less."""
    rows, cols = (
        x and to_device(x._replace(vectors=resize(x.vectors, nodes)))
        for x, nodes in zip(bases, shape, strict=True)
    )
    return rows, cols


@exportable
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Matrix:
    """The entries of a matrix, with a layout for each direction.

    It may have room for more nodes and entries than its graph, so that graphs can share compiled
    code. Those nodes have no edges, and those entries lie at `shape`.

    Attributes:
        rows: The row of each entry. It is −1 for an entry that was found out of range on a device.
        cols: The column of each entry.
        weights: The weight of each entry, or None if all are 1.
        by_row: The layout that multiplies by the matrix.
        by_col: The layout that multiplies by its transpose.
        counts: How many rows and columns the graph itself has.
        degrees: The row sums and column sums. They are None until the weights have been checked
            and copied into the layouts, and until then only `weights` counts.
        shape: The numbers of rows and columns.
        symmetric: It is known to equal its transpose.
        mesh: The devices that each hold a run of the entries, with layouts for that run.
        bases: For the rows and for the columns, any singular vectors that have been found.
    """

    rows: Array
    cols: Array
    weights: Array | None
    by_row: CSR
    by_col: CSR
    counts: tuple[Array, Array]
    degrees: tuple[Array, Array] | None
    shape: tuple[int, int] = field(metadata={"static": True})
    symmetric: bool = field(metadata={"static": True})
    mesh: Mesh | None = field(default=None, metadata={"static": True})
    bases: Bases = (None, None)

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
            bases=self.bases[::-1],
        )

    @property
    def capacity(self) -> int:
        """How many entries it has room for."""
        return len(self.rows)

    @property
    def has_levels(self) -> bool:
        return self.by_row.levels is not None

    @property
    def is_checked(self) -> bool:
        """Its weights are known to be sound, and are in its layouts."""
        return self.degrees is not None

    def entries_in(self, rows: np.ndarray) -> Found:
        """Those of some rows, on the host. The matrix must be checked, and on one device."""
        rows, places = self.by_row.places_of(rows)
        cols, values = np.asarray(self.by_row.sources)[places].astype(np.int32), self.by_row.values
        weights = np.ones(len(rows), np.float32) if values is None else np.asarray(values)[places]
        return Found(rows, cols, weights)

    def is_in_range(self) -> Array | bool:
        """No entry lies outside the shape by mistake."""
        return self.is_checked or self.rows.min() >= 0

    def is_sound(self) -> Array | bool:
        """Every entry is in range, and every weight is finite and non-negative."""
        if self.is_checked or self.weights is None:
            return True
        rows, weights = self.rows[:, None], self.weights[:, None]

        def faults() -> Array:
            """Any fault makes this NaN or positive."""
            own = abs(weights) - weights + (rows < 0).astype(weights.dtype)
            return own.sum(axis=0)

        # A kernel would need all of a split matrix on one device.
        return (sweep(faults) if self.mesh is None else faults())[0] == 0
