"""Choose the shapes of the portable product's `Levels`."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

HEAD_WIDTHS = (0, 4, 6, 8, 12, 16, 24, 32)  # XLA does not vectorise a batch at widths 1 to 3.
CHUNK_WIDTHS = (4, 8, 16, 32, 48, 64)
MOST_LEVELS = 7
# Costs are counted in gathered slots, most of which a GPU finds in its cache.
CHUNK_COST = 16  # A chunk's sum is written and read again.
LEVEL_COST = 300_000  # A level's kernel has to be launched.
# A plan for any pattern must allow for many rows that overflow by little, so it starts narrow.
FIXED_HEAD, FIXED_WIDTHS = 8, (8, 8, *[32] * (MOST_LEVELS - 2))


class Plan(NamedTuple):
    """The width of the head, and for each level the width and the number of its chunks."""

    head_width: int
    widths: Sequence[int] = ()
    counts: Sequence[int] = ()


def fixed_plan(rows: int, entries: int) -> Plan:
    """One with room for any pattern of this size."""
    counts, covered = list[int](), 1
    while entries > FIXED_HEAD + covered - (not counts):
        # A row needs this level only if it is longer than what the ones before can add up.
        long_rows = min(rows, entries // (FIXED_HEAD + covered))
        covered *= FIXED_WIDTHS[len(counts)]
        counts.append(long_rows + entries // covered if counts else entries // covered)
    return Plan(min(FIXED_HEAD, entries), FIXED_WIDTHS[: len(counts)], counts)


def cheapest_plan(
    parts: Sequence[np.ndarray], largest: Callable[[ArrayLike], np.ndarray] = np.asarray
) -> Plan:
    """One that fits each of several matrices, given their rows' lengths.

    `largest` takes the elementwise maximum of an array with those of any other processes.
    """
    longest = int(largest(max(lengths.max(initial=1) for lengths in parts)))
    shapes, tallies = list(_shapes(longest)), [np.unique_counts(lengths) for lengths in parts]
    needs = largest(np.max([[_needs(x, *tally) for x in shapes] for tally in tallies], axis=0))
    plans = [
        x._replace(counts=counts[: len(x.widths)])
        for x, counts in zip(shapes, needs.tolist(), strict=True)
    ]

    def cost(plan: Plan) -> int:
        levels = zip(plan.widths, plan.counts, strict=True)
        chunks = sum(count * (width + CHUNK_COST) + LEVEL_COST for width, count in levels)
        return len(parts[0]) * (plan.head_width + len(plan.widths)) + chunks

    return min(plans, key=cost)


def _shapes(longest: int) -> Iterator[Plan]:
    """Widths that can add up a row of this length. The levels after the first share one."""
    if longest <= HEAD_WIDTHS[-1]:
        yield Plan(longest)
    for head in (x for x in HEAD_WIDTHS if x < longest):
        for first in CHUNK_WIDTHS:
            chunks = math.ceil((longest - head) / first)
            if chunks == 1:
                yield Plan(head, [first])
            for more in range(1, min((chunks - 1).bit_length() + 1, MOST_LEVELS)):
                width = next((x for x in range(2, CHUNK_WIDTHS[-1] + 1) if x**more >= chunks), 0)
                if width and width ** (more - 1) < chunks:
                    yield Plan(head, [first, *[width] * more])


def _needs(shape: Plan, lengths: np.ndarray, tally: np.ndarray) -> list[int]:
    """The chunks in each level, for `tally` rows of each of these lengths."""
    needs, rest = [0] * MOST_LEVELS, np.maximum(lengths.astype(int) - shape.head_width, 0)
    for level, width in enumerate(shape.widths):
        chunks = -(-rest // width)
        needs[level], rest = int(chunks @ tally), chunks * (chunks > 1)
    return needs
