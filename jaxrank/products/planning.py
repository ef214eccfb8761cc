"""Choose the shape of each level of `Tables`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Indices = NDArray[np.integer]

HEAD_WIDTHS = (0, 4, 6, 8, 12, 16, 24, 32)  # XLA does not vectorise a batch at widths 1 to 3.
CHUNK_WIDTHS = (4, 8, 16, 32, 48, 64)
# Costs are counted in gathered slots, most of which a GPU finds in its cache.
CHUNK_COST = 16  # A chunk's sum is written and read again.
LONG_ROW_COST = 16  # A long row is carried to the next level.
LEVEL_COST = 100_000  # A level's kernels have to be launched.
FIXED_WIDTH = 8


class Plan(NamedTuple):
    """A level's shape. With no chunks, it is the last."""

    head_width: int
    chunk_width: int = 0
    chunks: int = 0
    long_rows: int = 0

    def chunk_counts(self, lengths: Indices) -> Indices:
        """How many chunks each row needs, among those that overflow the head."""
        return -((self.head_width - lengths[lengths > self.head_width]) // self.chunk_width)


def fixed_plans(entries: int) -> list[Plan]:
    """Levels with room for any pattern of this many entries."""
    if entries <= 2 * FIXED_WIDTH:
        return [Plan(entries)]
    chunks = entries // FIXED_WIDTH
    return [Plan(FIXED_WIDTH, FIXED_WIDTH, chunks, chunks), *fixed_plans(chunks)]


def cheapest_plans(
    parts: Sequence[Indices],
    largest: Callable[[ArrayLike], np.ndarray] = np.asarray,
    first: bool = True,
) -> list[Plan]:
    """Levels that fit each of several matrices, given their rows' lengths.

    `largest` takes the elementwise maximum of an array with those of any other processes.
    """
    # Only the first level may lack a head, or there would be no last one.
    heads = HEAD_WIDTHS if first else HEAD_WIDTHS[1:]
    shapes = [Plan(head, width) for head in heads for width in CHUNK_WIDTHS]
    needs = largest(np.max([_needs(lengths, shapes) for lengths in parts], axis=0)).tolist()
    rows, longest = needs[0][0], max(needs[0][1], 1)
    plans = [Plan(*shape[:2], *need) for shape, need in zip(shapes, needs[1:], strict=True)]
    plans = [plan for plan in plans if plan.chunks]
    if longest <= HEAD_WIDTHS[-1]:
        plans.append(Plan(longest))

    def cost(plan: Plan) -> int:
        if not plan.chunks:
            return rows * plan.head_width
        chunks = plan.chunks * (plan.chunk_width + CHUNK_COST)
        # Narrow chunks under a hub mean more levels later.
        levels = max(1, int(np.log(longest) / np.log(plan.chunk_width)))
        carried = plan.long_rows * LONG_ROW_COST
        return rows * (plan.head_width + 1) + chunks + carried + levels * LEVEL_COST

    best = min(plans, key=cost)
    if not best.chunks:
        return [best]
    return [best, *cheapest_plans(list(map(best.chunk_counts, parts)), largest, first=False)]


def _needs(lengths: Indices, shapes: Sequence[Plan]) -> list[tuple[int, int]]:
    """The number of rows and the longest, and then each shape's chunks and long rows."""
    tally = np.bincount(lengths)
    distinct = np.flatnonzero(tally)
    needs = [(len(lengths), distinct.max(initial=0))]
    for shape in shapes:
        long_rows = tally[distinct[distinct > shape.head_width]]
        needs.append((int(long_rows @ shape.chunk_counts(distinct)), int(long_rows.sum())))
    return needs
