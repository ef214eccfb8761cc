"""The stored entries of a matrix, before they are indexed."""

from typing import NamedTuple

import numpy as np

from jaxrank.base.arrays import AnyArray


class Found(NamedTuple):
    """Some of a matrix's entries, on the host and with no padding."""

    rows: np.ndarray
    cols: np.ndarray
    weights: np.ndarray


class Entries(NamedTuple):
    rows: AnyArray
    cols: AnyArray
    weights: AnyArray
    shape: tuple[int, int]

    def are_inside(self) -> bool:
        """None is padding or a stray. On the host this is quicker than a mask."""
        sides = zip((self.rows, self.cols), self.shape, strict=True)
        return all(not len(x) or _is_inside(x, size) for x, size in sides)

    def padding(self) -> AnyArray:
        """A mask of those that lie past the end, which is where JAX pads a sparse matrix."""
        return (self.rows >= self.shape[0]) | (self.cols >= self.shape[1])

    def strays(self) -> AnyArray:
        """A mask of those that are out of range by mistake. Padding has a weight of 0."""
        return (self.rows < 0) | (self.cols < 0) | (self.padding() & (self.weights != 0))


def _is_inside(indices: AnyArray, size: int) -> bool:
    if indices.dtype.kind == "i" and indices.dtype.itemsize >= 4:
        # Without its sign a negative index is larger than any size, which saves a pass.
        return bool(indices.view(indices.dtype.str.replace("i", "u")).max() < size)
    return bool(indices.min() >= 0 and indices.max() < size)
