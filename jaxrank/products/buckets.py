"""The product for a matrix whose pattern is traced: static shapes, and no sort.

A scatter-add sums in sequence, which loses a hub's small terms. So each row gets one bucket for
every few entries, entries are hashed to their row's buckets, and the buckets are added pairwise.
"""

from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.products.tiles import in_tiles

BUCKET_LOAD = 8  # A row gets one bucket for this many entries.
TILE_WIDTH = 16  # It is narrow, since a scatter stores a value for each edge and column.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Buckets:
    """One direction of a matrix. A row's buckets are consecutive.

    Attributes:
        sources: The column that each entry reads.
        targets: The bucket that each entry adds to.
        firsts: Each row's first bucket.
        remaining: For each bucket, how many more its row has.
        values: The weight of each entry.
    """

    sources: Array
    targets: Array
    firsts: Array
    remaining: Array
    values: Array | None = None

    @classmethod
    def build(cls, rows: Array, cols: Array, row_count: int) -> Self:
        """Index the entries by row, skipping any in row `row_count`."""
        total = row_count + len(rows) // BUCKET_LOAD
        lengths = jnp.zeros(row_count, jnp.int32).at[rows].add(1, mode="drop")
        counts = jnp.maximum(-(-lengths // BUCKET_LOAD), 1)
        ends = jnp.cumsum(counts, dtype=jnp.int32)
        firsts = ends - counts
        choices = _hashes(len(rows)) % counts.at[rows].get(mode="clip")
        targets = firsts.at[rows].get(mode="fill", fill_value=total) + choices
        owners_ends = jnp.repeat(ends, counts, total_repeat_length=total)
        return cls(cols, targets, firsts, owners_ends - 1 - jnp.arange(total, dtype=jnp.int32))

    def weighted(self, weights: Array) -> Self:
        """Lay out one weight for each edge."""
        return replace(self, values=weights)

    def multiply(self, x: Array) -> Array:
        """The product with `x`, of shape (columns, batch)."""
        return in_tiles(self._multiply_tile, TILE_WIDTH, x)

    def _multiply_tile(self, x: Array) -> Array:
        terms = lax.optimization_barrier(x).at[self.sources].get(mode="clip")
        if self.values is not None:
            terms = terms * self.values.astype(x.dtype)[:, None]
        sums = jnp.zeros((len(self.remaining), x.shape[1]), x.dtype)
        sums = sums.at[self.targets].add(terms, mode="drop")

        def add_pairs(state: tuple[Array, Array]) -> tuple[Array, Array]:
            stride, sums = state
            partners = lax.dynamic_slice_in_dim(jnp.concatenate([sums, sums]), stride, len(sums))
            return 2 * stride, sums + jnp.where(self.remaining[:, None] >= stride, partners, 0)

        longest = self.remaining.max()
        _, sums = lax.while_loop(lambda state: state[0] <= longest, add_pairs, (jnp.int32(1), sums))
        return sums[self.firsts]


def _hashes(count: int) -> Array:
    """Scrambled positions: a row's entries often lie at a regular stride, as in a dense matrix."""
    bits = jnp.arange(count, dtype=jnp.uint32)
    for _ in range(2):
        bits = (bits ^ (bits >> 16)) * jnp.uint32(0x9E3779B1)
    return ((bits ^ (bits >> 16)) >> 1).astype(jnp.int32)
