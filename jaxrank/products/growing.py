"""A matrix that changes: a large term that is never written to, and a small one that is made anew.

An entry of the large term cannot be taken out or raised, so its whole row moves to the small term,
and the large one scales that row by 0. Nothing is subtracted, so the sums stay as accurate as ever.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jaxrank.base.arrays import as_operand, float_dtype, to_device
from jaxrank.products.entries import Entries
from jaxrank.products.indexing import index_to_fit
from jaxrank.products.matrix import Matrix
from jaxrank.products.sizes import rounded_size
from jaxrank.products.terms import Sum, Term

GROWTH = 1.25  # There is room for this many times the nodes and the entries.
FEWEST_SPARE_NODES, FEWEST_SPARE_ENTRIES = 32, 1024
SMALL_SHARE = 16  # The large term has room for this many times the entries of the small one.

Keys = NDArray[np.int64]  # Each holds an entry's row above its column.


def as_keys(rows: np.ndarray, cols: np.ndarray) -> Keys:
    return rows.astype(np.int64) << 32 | cols


def ends_of_keys(keys: Keys) -> tuple[Keys, Keys]:
    return keys >> 32, keys & 0xFFFFFFFF


@dataclass(frozen=True)
class Ledger:
    """What the host keeps of such a matrix. Every change gives a new ledger.

    Attributes:
        large: The large term.
        kept: A mask of its rows that have not moved.
        col_degrees: The column sums of those rows, in float64.
        count: Their number of entries.
        keys, weights: The entries of the small term, in order and without repeats.
    """

    large: Matrix
    kept: NDArray[np.bool_]
    col_degrees: NDArray[np.float64]
    count: int
    keys: Keys
    weights: np.ndarray

    @classmethod
    def of(cls, entries: Entries, shape: tuple[int, int], like: Matrix | None = None) -> Self:
        """With room for a matrix of `shape` to grow. It has the size of `like`, if that will do."""
        count, dtype = len(entries.rows), float_dtype(entries.weights.dtype)
        is_weighted = bool((entries.weights != 1).any())
        if like is not None and fits(like, shape) and count <= like.capacity:
            size, is_weighted = (like.shape, like.capacity), is_weighted or like.weights is not None
        else:
            rows, cols = (int(GROWTH * nodes) + FEWEST_SPARE_NODES for nodes in shape)
            size = rounded_size((rows, cols), int(GROWTH * count) + FEWEST_SPARE_ENTRIES)
        large = index_to_fit(entries, *size, is_weighted)
        kept, degrees = np.ones(large.shape[0], bool), large.by_col.degrees()
        return cls(
            to_device(large), kept, degrees, count, np.zeros(0, np.int64), np.zeros(0, dtype)
        )

    @property
    def room(self) -> int:
        """How many entries the small term can hold."""
        return max(self.large.capacity // SMALL_SHARE, FEWEST_SPARE_ENTRIES)

    def holding(self, keys: Keys) -> Self:
        """The same matrix, with any of these entries that it has in the small term."""
        rows = np.unique(ends_of_keys(keys)[0])
        rows, cols, weights = self.large.entries_in(rows[self.kept[rows]])
        found = as_keys(rows, cols)
        if not (is_met := _are_among(found, np.sort(keys))).any():
            return self
        kept = self.kept.copy()
        kept[rows[is_met]] = False
        moved = ~kept[rows]
        degrees = self._col_degrees_without(kept, cols[moved], weights[moved])
        lighter = replace(self, kept=kept, col_degrees=degrees, count=self.count - int(moved.sum()))
        return lighter.plus(found[moved], weights[moved])

    def has(self, keys: Keys) -> NDArray[np.bool_]:
        """Which of these the small term has."""
        return _are_among(keys, self.keys)

    def plus(self, keys: Keys, weights: np.ndarray) -> Self:
        """With these added to the small term."""
        keys, numbers = np.unique(keys, return_inverse=True)
        new = keys[~self.has(keys)]
        places = self.keys.searchsorted(new)
        merged, sums = np.insert(self.keys, places, new), np.insert(self.weights, places, 0)
        with np.errstate(over="ignore"):
            sums[merged.searchsorted(keys)] += np.bincount(numbers, weights, len(keys))
        return replace(self, keys=merged, weights=sums)

    def without(self, keys: Keys) -> Self:
        """With these, which it has, taken out of the small term."""
        places = self.keys.searchsorted(keys)
        return replace(
            self, keys=np.delete(self.keys, places), weights=np.delete(self.weights, places)
        )

    def folded_if_full(self, shape: tuple[int, int]) -> Self:
        """If the small term is over its room, or the nodes over theirs, index all entries anew."""
        if len(self.keys) <= self.room and fits(self.large, shape):
            return self
        large = self.large.entries_in(np.flatnonzero(self.kept))
        pairs = zip(large, self._small(shape)[:3], strict=True)
        rows, cols, weights = (np.concatenate(pair) for pair in pairs)
        return self.of(Entries(rows, cols, weights, shape), shape, self.large)

    def as_sum(self, shape: tuple[int, int], symmetric: bool) -> Sum:
        """The matrix, for a graph of this shape."""
        small = to_device(index_to_fit(self._small(shape), self.large.shape, self.room))
        large, dtype = replace(self.large, counts=small.counts), float_dtype()
        row_degrees = np.where(self.kept, _degrees(large)[0], 0)
        with np.errstate(over="ignore"):
            arrays = [
                x.astype(dtype) for x in (self.kept, row_degrees, self.col_degrees, np.ones(2))
            ]
        left, rows, cols, mix = to_device([as_operand(x) for x in arrays])
        terms = Term(left, large, None, (rows, cols)), Term(None, small, None, small.degrees)
        return Sum(terms, mix, symmetric, is_checked=True)

    def _small(self, shape: tuple[int, int]) -> Entries:
        return Entries(*ends_of_keys(self.keys), self.weights, shape)

    def _col_degrees_without(
        self, kept: NDArray[np.bool_], cols: np.ndarray, weights: np.ndarray
    ) -> NDArray[np.float64]:
        """A column that has lost most of its weight is summed anew, since little would be right."""
        degrees = self.col_degrees - np.bincount(cols, weights, self.large.shape[1])
        first = _degrees(self.large)[1]
        drained = np.unique(cols[~(degrees[cols] > first[cols] / 2)])
        cols, rows, weights = self.large.T.entries_in(drained)
        degrees[drained] = np.bincount(cols, weights * kept[rows], len(degrees))[drained]
        return degrees


def _are_among(keys: Keys, in_order: Keys) -> NDArray[np.bool_]:
    """`np.isin`, which would sort both arrays."""
    return np.append(in_order, -1)[in_order.searchsorted(keys)] == keys


def _degrees(matrix: Matrix) -> list[np.ndarray]:
    return [np.asarray(x) for x in matrix.degrees or ()]


def fits(matrix: Matrix, shape: tuple[int, int]) -> bool:
    return all(nodes <= room for nodes, room in zip(shape, matrix.shape, strict=True))
