"""The portable product with compressed rows: gathers that are added pairwise, with no scatter.

A row's first few entries are its *head*. The rest are cut into *chunks* of a fixed width. Each
further level adds up chunks of the sums of the level before, until a row has only one. Every sum
is thus a tree, so a hub is as accurate as a leaf, and a GPU runs one kernel for each level.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.base.exporting import exportable
from jaxrank.base.tracing import varying_alike
from jaxrank.products.planning import Plan
from jaxrank.products.sums import pairwise

GROUP = 8  # This many terms are added pairwise. At most as many groups are added in sequence.
WARP = 32  # A GPU shares a sum of at least this many numbers among threads, which add as a tree.

Read = Callable[[Array, Array], Array]  # It takes places and a mask of those that are wanted.


@exportable
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Runs:
    """Runs of consecutive places, of which none is longer than `width`."""

    firsts: Array
    lengths: Array
    width: int = field(metadata={"static": True})

    def sums(self, read: Read, columns: int, slot_by_slot: bool) -> Array:
        """The sum of what is read from each run."""
        if slot_by_slot:
            return self._sums(read, self.width)
        in_groups = partial(self._sums, read, GROUP)
        if columns > 1 or self.width < WARP:
            return in_groups()
        return lax.platform_dependent(cuda=partial(self._sums, read, 1), default=in_groups)

    def _sums(self, read: Read, group: int) -> Array:
        groups = -(-self.width // group)
        firsts, lengths = self.firsts[:, None], self.lengths[:, None]

        def terms(slot: int) -> Array:
            offsets = slot * groups + jnp.arange(groups, dtype=lengths.dtype)
            is_used = offsets < lengths
            return jnp.where(is_used[..., None], read(firsts + offsets, is_used), 0)

        return pairwise([terms(slot) for slot in range(-(-self.width // groups))]).sum(axis=1)


@exportable
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Levels:
    """How to add up each row. Only the head and the first level read the entries.

    Attributes:
        head: A run for each row.
        chunks: The runs of each level.
        lasts: For each level and each row, the chunk that holds the rest of the row, if one does.
    """

    head: Runs
    chunks: tuple[Runs, ...]
    lasts: tuple[Runs, ...]

    @classmethod
    def of(cls, firsts: Array, lengths: Array, plan: Plan, xp: ModuleType) -> Self:
        """For rows that begin at `firsts`. `xp` is NumPy on the host, or JAX's on a device."""

        def runs(firsts: Array, lengths: Array, width: int) -> Runs:
            return Runs(firsts.astype(xp.uint32), lengths.clip(0, width).astype(xp.uint8), width)

        head, chunks, lasts = runs(firsts, lengths, plan.head_width), [], []
        firsts, lengths = firsts + plan.head_width, (lengths - plan.head_width).clip(0)
        for width, count in zip(plan.widths, plan.counts, strict=True):
            counts, numbers = -(-lengths // width), xp.arange(count, dtype=lengths.dtype)
            begins = counts.cumsum() - counts
            rows = xp.searchsorted(begins, numbers, side="right") - 1
            skipped = xp.minimum(numbers - begins[rows], counts[rows]) * width
            chunks.append(runs(firsts[rows] + skipped, lengths[rows] - skipped, width))
            lasts.append(runs(begins, counts * (counts == 1), 1))
            firsts, lengths = begins, counts * (counts > 1)
        return cls(head, tuple(chunks), tuple(lasts))

    def multiply(self, sources: Array, values: Array | None, x: Array, on_cpu: bool) -> Array:
        """The product with `x`, for entries in these columns and with these weights."""
        # Without barriers XLA computes a gather's source anew for every slot that reads it, and
        # stores every gather that two sets of weights have in common.
        x, sources, values = lax.optimization_barrier((x, sources, values))

        def read_entries(places: Array, is_used: Array) -> Array:
            # The slots that are not used all read one node, which stays in the nearest cache.
            found = _take(x, lax.select(is_used, _take(sources, places), lax.full_like(places, 0)))
            return found if values is None else found * _take(values, places)[..., None]

        def read_sums(sums: Array, places: Array, is_used: Array) -> Array:
            return _take(sums, places * is_used)

        # A CPU stores what a sum over an axis reads, but fuses separate slots into one loop.
        read: Read = read_entries
        parts = [(self.head, read)]
        for chunks, last in zip(self.chunks, self.lasts, strict=True):
            sums = lax.optimization_barrier(_sum([(chunks, read)], x, on_cpu, on_cpu))
            read = partial(read_sums, sums)
            parts.append((last, read))
        # For one column a GPU would end its kernel at such a sum, and leave the update to another.
        return _sum(parts, x, on_cpu or x.shape[1] == 1, on_cpu)


def _sum(parts: Sequence[tuple[Runs, Read]], x: Array, slot_by_slot: bool, on_cpu: bool) -> Array:
    """For runs that are equal in number, the sums of all that they read."""

    def total() -> Array:
        return pairwise(
            [runs.sums(read, x.shape[1], slot_by_slot) for runs, read in parts if runs.width]
        )

    lengths = parts[0][0].lengths
    if jax.__version_info__ >= (0, 12) or not on_cpu or len(lengths) < 2**9:
        return total()

    # Older CPU compilers ignore barriers and run several times slower. They respect a branch.
    def never() -> Array:
        return varying_alike(jnp.full((len(lengths), x.shape[1]), jnp.nan, x.dtype), x)

    return lax.cond(lax.optimization_barrier(lengths[0] < 2**8 - 1), total, never)


def _take(x: Array, places: Array) -> Array:
    """`x[places]`, without the cost of tracing NumPy's indexing rules."""
    numbers = lax.GatherDimensionNumbers(tuple(range(2, x.ndim + 1)), (0,), (0,))
    places = lax.expand_dims(places, [2])
    return lax.gather(x, places, numbers, (1, *x.shape[1:]), mode="clip")
