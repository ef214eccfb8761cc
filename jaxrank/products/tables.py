"""An accelerator's product, for a known pattern: gathers added pairwise, with no scatter.

A row's first few entries sit in a fixed-width table, its *head*. The rest are cut into
fixed-width *chunks*. Adding up each row's chunks is a shorter problem of the same kind, which the
next level solves. Every sum is a tree, so a hub is as accurate as a leaf.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.base.tracing import varying_alike
from jaxrank.products.sums import pairwise
from jaxrank.products.tiles import in_suitable_tiles


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Level:
    """Positions in a vector that ends in a zero, at which unused slots point.

    Attributes:
        head: Each row's first entries, of shape (rows, width).
        chunks: The further entries, of shape (chunks, width).
        rest: For each row, the row of the next level that adds up its chunks.
    """

    head: Array
    chunks: Array | None = None
    rest: Array | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tables:
    """One direction of a matrix.

    Attributes:
        levels: The first reads the vector, and each of the others reads the chunks before it.
        edges: For each slot of the first level's head and chunks, the number of its entry.
        values: For each of those slots, its weight.
    """

    levels: tuple[Level, ...]
    edges: tuple[Array, Array | None]
    values: tuple[Array | None, Array | None] = (None, None)

    def weighted(self, weights: Array) -> Self:
        """Lay out one weight for each edge."""
        source = jnp.pad(weights, (0, 1))
        return replace(self, values=jax.tree.map(lambda edges: _take(source, edges), self.edges))

    def multiply(self, x: Array) -> Array:
        """The product with `x`, of shape (columns, batch)."""
        values = jax.tree.map(lambda table: table.astype(x.dtype), self.values)

        def multiply_tile(tile: Array) -> Array:
            # Unused slots read one more node, which is zero. That is quicker than a masked gather.
            return _row_sums(self.levels, jnp.pad(tile, [(0, 1), (0, 0)]), values)

        return in_suitable_tiles(multiply_tile, len(x), x)


def _row_sums(
    levels: tuple[Level, ...], x: Array, values: tuple[Array | None, Array | None] = (None, None)
) -> Array:
    level = levels[0]
    # Without barriers XLA computes a gather's source anew for every slot that reads it, and
    # stores every gather that two sets of weights have in common.
    x, values = lax.optimization_barrier((x, values))
    if level.chunks is None or level.rest is None:
        return _slot_sums(x, level.head, values[0])
    rests = _row_sums(levels[1:], _slot_sums(x, level.chunks, values[1]))
    rests = _take(lax.optimization_barrier(rests), level.rest)
    return _slot_sums(x, level.head, values[0]) + rests if level.head.size else rests


def _slot_sums(x: Array, table: Array, values: Array | None) -> Array:
    if jax.__version_info__ >= (0, 12) or jax.default_backend() != "cpu" or table.size < 2**12:
        return _fused_sums(x, table, values)
    # Older CPU compilers ignore barriers and run several times slower. They respect a branch.
    always = lax.optimization_barrier(table[0, 0] < len(x))

    def never() -> Array:
        return varying_alike(jnp.full((len(table), x.shape[1]), jnp.nan, x.dtype), x)

    return lax.cond(always, partial(_fused_sums, x, table, values), never)


def _fused_sums(x: Array, table: Array, values: Array | None) -> Array:
    # One gather for each slot fuses into a single threaded loop; one gather and a sum does not.
    terms = []
    for slot in range(table.shape[1]):
        term = _take(x, lax.index_in_dim(table, slot, 1, keepdims=False))
        terms.append(term if values is None else term * lax.index_in_dim(values, slot, 1))
    return pairwise(terms)


def _take(x: Array, positions: Array) -> Array:
    """`x[positions]`, without the cost of tracing NumPy's indexing rules."""
    offsets = tuple(range(positions.ndim, positions.ndim + x.ndim - 1))
    return lax.gather(
        x,
        lax.expand_dims(positions, [-1]),
        lax.GatherDimensionNumbers(offsets, collapsed_slice_dims=(0,), start_index_map=(0,)),
        (1, *x.shape[1:]),
        mode="promise_in_bounds",
    )
