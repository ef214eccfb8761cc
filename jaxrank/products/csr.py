"""Compressed sparse rows, which the CPU's kernel and the portable product both read.

Their shapes depend only on the counts of nodes and entries.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax

from jaxrank.base.arrays import as_operand, shareable
from jaxrank.base.exporting import exportable
from jaxrank.products.cpu import calls
from jaxrank.products.levels import Levels
from jaxrank.products.planning import Plan, fixed_plan
from jaxrank.products.platforms import Forms
from jaxrank.products.sweeps import sweep
from jaxrank.products.tiles import in_suitable_tiles
from jaxrank.products.updates import Update


@exportable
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
        levels: What the portable product needs. If they are None, it works them out each time.
    """

    starts: Array
    order: Array
    sources: Array
    edges: Array
    values: Array | None = None
    levels: Levels | None = None

    @classmethod
    def both(cls, rows: Array, cols: Array, shape: tuple[int, int]) -> tuple[Self, Self]:
        """Index 32-bit entries by row and by column, and skip any outside the shape.

        NumPy's arrays stay on the host.
        """
        sort = partial(_index, calls.index_shapes(len(rows), shape), rows, cols, shape=shape)
        if not isinstance(rows, np.ndarray):
            arrays = sort()
        elif calls.is_supported():
            arrays = calls.index(rows, cols, shape)
        else:
            with jax.ensure_compile_time_eval():
                arrays = [as_operand(np.asarray(x)) for x in sort()]
        by_row, by_col = (cls(a, b, c, d) for a, b, c, d in (arrays[:4], arrays[4:]))
        return by_row, by_col

    def with_levels(self, plan: Plan | None = None) -> Self:
        """Work out the levels, by default in shapes that would suit any pattern."""
        plan = plan or fixed_plan(len(self.order), len(self.sources))
        xp = np if isinstance(self.order, np.ndarray) else jnp
        starts, numbers = self.starts[:-1].astype(xp.int32), xp.arange(len(self.order))
        if xp is np:
            stored = as_operand(np.argsort(self.order))
        else:
            stored = jnp.zeros_like(numbers).at[self.order].set(numbers, unique_indices=True)
        return replace(self, levels=Levels.of(starts[stored], xp.diff(starts)[stored], plan, xp))

    def lengths(self) -> np.ndarray:
        """The number of entries in each stored row, for a layout that is on the host."""
        return np.diff(self.starts[:-1])

    def weighted(self, weights: Array) -> Self:
        """Lay out one weight for each edge."""
        if not isinstance(weights, np.ndarray):
            results = (ShapeDtypeStruct(self.edges.shape, weights.dtype),)
            return replace(self, values=_take(results, weights, self.edges)[0])
        values = shareable(weights.shape, weights.dtype)
        return replace(self, values=weights.take(self.edges.view(np.int32), 0, values, "clip"))

    def degrees(self) -> np.ndarray:
        """The sum of each row in float64, for a layout that is on the host."""
        starts, sums = np.asarray(self.starts[:-1], np.intp), self.lengths().astype(np.float64)
        if self.values is not None:
            values, linked = np.asarray(self.values)[: starts[-1]], sums > 0
            sums[linked] = np.add.reduceat(values, starts[:-1][linked], dtype=np.float64)
        degrees = np.empty_like(sums)
        degrees[self.order] = sums
        return degrees

    def places_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and the place of each entry in these rows, without a pass over the others."""
        order, stored = np.asarray(self.order), np.empty(len(self.order), np.intp)
        stored[order] = np.arange(len(order))
        firsts, ends = (np.asarray(self.starts)[stored[rows] + i].astype(np.intp) for i in (0, 1))
        lengths = ends - firsts
        places = np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)
        return np.repeat(rows, lengths), places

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
        y, sums = _step(results, replace(self, values=values), x, update)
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


def _kernel_step(layout: CSR, x: Array, update: Update) -> Sequence[Array]:
    return calls.step(layout.starts, layout.order, layout.sources, layout.values, x, update)


def _portable_step(layout: CSR, x: Array, update: Update, on_cpu: bool = False) -> Sequence[Array]:
    levels = layout.levels or cast(Levels, layout.with_levels().levels)
    multiply_tile = partial(levels.multiply, layout.sources, layout.values, on_cpu=on_cpu)
    return update.take(partial(in_suitable_tiles, multiply_tile, len(x)), x)


_index = Forms(calls.index, _portable_index)
_take = Forms(calls.take, _portable_take)
_step = Forms(_kernel_step, _portable_step, partial(_portable_step, on_cpu=True))
