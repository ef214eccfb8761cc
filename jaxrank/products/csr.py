"""Compressed sparse rows: what the CPU's kernel reads, and what a traced matrix is sorted into.

Its shapes depend only on the counts of nodes and entries.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax

from jaxrank.base.arrays import shareable
from jaxrank.base.tracing import varying_alike
from jaxrank.products.cpu import calls
from jaxrank.products.platforms import Forms
from jaxrank.products.sweeps import sweep
from jaxrank.products.tiles import in_tiles
from jaxrank.products.updates import Update

TILE_WIDTH = 8  # The portable product stores two values for each entry and column of a tile.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CSR:
    """One direction of a matrix. The rows may be stored in any order.

    Attributes:
        starts: Where each stored row's entries begin, then where the last one's end, and then a
            seal, by which the kernel knows that these arrays are as they were built.
        order: The row of the matrix that each stored row is.
        sources: The column of each entry.
        edges: The number of each entry, in the order that they were given in.
        values: The weight of each entry.
    """

    starts: Array
    order: Array
    sources: Array
    edges: Array
    values: Array | None = None

    @classmethod
    def both(cls, rows: Array, cols: Array, shape: tuple[int, int]) -> tuple[Self, Self]:
        """Index 32-bit entries by row and by column, and skip any outside the shape.

        NumPy's arrays stay on the host.
        """
        if isinstance(rows, np.ndarray):
            arrays = calls.index(rows, cols, shape)
        else:
            arrays = _index(calls.index_shapes(len(rows), shape), rows, cols, shape=shape)
        return cls(*arrays[:4]), cls(*arrays[4:])

    def weighted(self, weights: Array) -> Self:
        """Lay out one weight for each edge."""
        if not isinstance(weights, np.ndarray):
            results = (ShapeDtypeStruct(self.edges.shape, weights.dtype),)
            return replace(self, values=_take(results, weights, self.edges)[0])
        values = shareable(weights.shape, weights.dtype)
        return replace(self, values=weights.take(self.edges.view(np.int32), 0, values, "clip"))

    def degrees(self) -> np.ndarray:
        """The sum of each row in float64, for a layout that is on the host."""
        starts = np.asarray(self.starts[:-1], np.intp)
        sums = np.diff(starts).astype(np.float64)
        if self.values is not None:
            values, linked = np.asarray(self.values)[: starts[-1]], sums > 0
            sums[linked] = np.add.reduceat(values, starts[:-1][linked], dtype=np.float64)
        degrees = np.empty_like(sums)
        degrees[self.order] = sums
        return degrees

    def is_same_as(self, other: "CSR") -> bool:
        """Whether two layouts on the host hold the same entries in the same order."""
        own, others = (
            jax.tree.leaves((x.starts, x.order, x.sources, x.values)) for x in (self, other)
        )
        return all(map(np.array_equal, own, others))

    def multiply(self, x: Array) -> Array:
        """The product with `x`, of shape (columns, batch)."""
        return self.step(x, Update(jnp.ones((), x.dtype)))[0]

    def step(self, x: Array, update: Update) -> tuple[Array, Array]:
        """The product and the update together, which a CPU does in one pass."""
        shapes = (len(self.order), x.shape[1]), x.shape[1:]
        if not x.size:
            return update.take(lambda _: jnp.zeros(shapes[0], x.dtype), x)
        if update.right is not None:
            # To scale each node once is quicker than to scale each entry.
            right, unscaled = update.right[:, None], x
            x, update = sweep(lambda: right * unscaled), update._replace(right=None)
        values = None if self.values is None else self.values.astype(x.dtype)
        results = tuple(ShapeDtypeStruct(shape, x.dtype) for shape in shapes)
        y, sums = _step(results, self.starts, self.order, self.sources, values, x, update)
        return y, sums


def _portable_index(rows: Array, cols: Array, shape: tuple[int, int]) -> Sequence[Array]:
    return [*_sorted_by_row(rows, cols, shape), *_sorted_by_row(cols, rows, shape[::-1])]


def _sorted_by_row(rows: Array, cols: Array, shape: tuple[int, int]) -> Sequence[Array]:
    inside = (rows >= 0) & (rows < shape[0]) & (cols >= 0) & (cols < shape[1])
    keys, numbers = jnp.where(inside, rows, shape[0]), jnp.arange(len(rows), dtype=jnp.int32)
    keys, sources, edges = lax.sort((keys, jnp.where(inside, cols, 0), numbers), is_stable=True)
    order = jnp.arange(shape[0] + 1, dtype=jnp.int32)
    starts = jnp.append(jnp.searchsorted(keys, order), calls.SEAL)
    return [x.astype(jnp.uint32) for x in (starts, order[:-1], sources, edges)]


def _portable_take(values: Array, places: Array) -> Sequence[Array]:
    return [values.take(places, mode="clip")]


def _portable_step(
    starts: Array, order: Array, sources: Array, values: Array | None, x: Array, update: Update
) -> Sequence[Array]:
    def multiply_tile(tile: Array) -> Array:
        terms = lax.optimization_barrier(tile).at[sources].get(mode="clip")
        sums = _run_sums(terms if values is None else terms * values[:, None], starts[:-1])
        return jnp.zeros_like(sums).at[order].set(sums, unique_indices=True)

    return update.take(partial(in_tiles, multiply_tile, TILE_WIDTH), x)


def _run_sums(terms: Array, starts: Array) -> Array:
    """Add up each run of terms from a binary tree of sums, so that a hub keeps its small terms.

    A run takes at most one node at each of its ends from each level of the tree.
    """
    levels = [terms]
    while len(level := levels[-1]) > 1:
        levels.append(level[:-1:2] + level[1::2])
    tree = jnp.concatenate(levels)
    offsets = np.cumsum([0, *map(len, levels)]).astype(np.uint32)
    State = tuple[Array, Array, Array, Array]

    def climb(state: State) -> State:
        height, first, end, sums = state
        offset, is_open = jnp.asarray(offsets)[height], first < end
        for node, is_taken in [(first, first % 2 == 1), (end - 1, end % 2 == 1)]:
            found = tree.at[offset + node].get(mode="clip")
            sums += jnp.where((is_open & is_taken)[:, None], found, 0)
        return height + 1, (first + 1) // 2, end // 2, sums

    zeros = jnp.zeros((len(starts) - 1, terms.shape[1]), terms.dtype)
    first = varying_alike((jnp.int32(0), starts[:-1], starts[1:], zeros), terms)
    return lax.while_loop(lambda state: (state[1] < state[2]).any(), climb, first)[-1]


_index = Forms(calls.index, _portable_index)
_take = Forms(calls.take, _portable_take)
_step = Forms(calls.step, _portable_step)
