"""Build `Tables` on the host, with the widths that make the product cheapest."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from jaxrank.products.tables import Level, Tables

Indices = NDArray[np.integer[Any]]

HEAD_WIDTHS = (4, 6, 8, 12, 16, 24, 32)  # under 4, XLA does not vectorise a batch
CHUNK_WIDTHS = (4, 8, 16, 32)
# Costs, in gathered slots.
CHUNK_COST = 6  # to write a chunk's sum and read it again
LONG_ROW_COST = 6  # to carry a row to the next level
LEVEL_COST = 4000  # to launch a level's kernels
FIXED_WIDTH = 8


class _Plan(NamedTuple):
    """A level's shape. With no chunks, it is the last."""

    head_width: int
    chunk_width: int = 0
    chunks: int = 0
    long_rows: int = 0


def build_tables(
    rows: Indices,
    cols: Indices,
    shape: tuple[int, int],
    weights: NDArray[Any] | None,
    *,
    fixed_shapes: bool,
) -> Tables:
    """Index the entries by row, skipping any in row `shape[0]`. The arrays stay on the host.

    With `fixed_shapes`, the tables' shapes depend on the number of rows and entries alone, so
    different graphs share compiled code.
    """
    order, lengths = _group(rows, shape[0])
    capacity = len(rows) if fixed_shapes else None
    head, *deeper = _levels(lengths, len(rows), capacity)

    def look_up(values: NDArray[Any], unused: int, slots: Any) -> Any:
        padded = np.append(values, values.dtype.type(unused))
        return tuple(None if table is None else padded.take(table) for table in slots)

    edges = (head.head, head.chunks)
    if order is not None:
        edges = look_up(order, len(rows), edges)
    sources = look_up(cols.astype(np.uint32), shape[1] - 1, edges)
    values = (None, None) if weights is None else look_up(weights, 0, edges)
    return Tables((Level(*sources, rest=head.rest), *deeper), edges, values)


def _group(rows: Indices, count: int) -> tuple[Indices | None, Indices]:
    """The order that sorts entries by row (None if they are sorted), and each row's length."""
    if (rows[:-1] <= rows[1:]).all():
        return None, np.diff(np.searchsorted(rows, np.arange(count + 1, dtype=rows.dtype)))
    # Transposing a matrix with one entry a row is a stable counting sort.
    one_each = (np.ones(len(rows), bool), rows, np.arange(len(rows) + 1, dtype=np.int32))
    grouped = scipy.sparse.csr_array(one_each, shape=(len(rows), count + 1)).tocsc()
    return grouped.indices.astype(np.uint32), np.diff(grouped.indptr)[:count]


def _levels(lengths: Indices, zero: int, capacity: int | None) -> list[Level]:
    """Levels that add up consecutive runs of a vector whose position `zero` holds 0."""
    plan = _cheapest_plan(lengths) if capacity is None else _fixed_plan(capacity)
    ends = np.cumsum(lengths)
    starts = ends - lengths
    head = _positions(starts, ends, plan.head_width, zero)
    if not plan.chunks:
        return [Level(head)]

    long = np.flatnonzero(lengths > plan.head_width)
    counts = -((plan.head_width - lengths[long]) // plan.chunk_width)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    chunk_starts = np.repeat(starts[long] + plan.head_width, counts) + within * plan.chunk_width
    # A spare chunk and a spare row, both empty, supply the zeros that unused slots read.
    spare = (0, plan.chunks + 1 - len(within))
    chunks = _positions(
        np.pad(chunk_starts, spare),
        np.pad(np.repeat(ends[long], counts), spare),
        plan.chunk_width,
        zero,
    )
    rest: Any = np.full(len(lengths), plan.long_rows, np.uint32)
    rest[long] = np.arange(len(long))
    counts = np.pad(counts, (0, plan.long_rows + 1 - len(long)))
    deeper = _levels(counts, plan.chunks, None if capacity is None else plan.chunks)
    return [Level(head, chunks, rest), *deeper]


def _positions(starts: Indices, ends: Indices, width: int, zero: int) -> Any:
    positions = starts.astype(np.uint32)[:, None] + np.arange(width, dtype=np.uint32)
    np.putmask(positions, positions >= ends.astype(np.uint32)[:, None], zero)
    return positions


def _fixed_plan(capacity: int) -> _Plan:
    """A level with room for any `capacity` entries."""
    if capacity <= 2 * FIXED_WIDTH:
        return _Plan(capacity)
    return _Plan(FIXED_WIDTH, FIXED_WIDTH, capacity // FIXED_WIDTH, capacity // FIXED_WIDTH)


def _cheapest_plan(lengths: Indices) -> _Plan:
    tally = np.bincount(lengths)
    distinct = np.flatnonzero(tally)
    longest = max(int(distinct[-1]), 1)
    plans = [_Plan(longest)] if longest <= HEAD_WIDTHS[-1] else []
    for head in HEAD_WIDTHS:
        long = distinct[distinct > head]
        for width in CHUNK_WIDTHS if len(long) else ():
            chunks = tally[long] @ -((head - long) // width)
            plans.append(_Plan(head, width, int(chunks), int(tally[long].sum())))

    def cost(plan: _Plan) -> int:
        heads = len(lengths) * plan.head_width
        if not plan.chunks:
            return heads
        chunks = plan.chunks * (plan.chunk_width + CHUNK_COST)
        # Narrow chunks under a hub mean more levels later.
        levels = max(1, int(np.log(longest) / np.log(plan.chunk_width)))
        return heads + len(lengths) + chunks + plan.long_rows * LONG_ROW_COST + levels * LEVEL_COST

    return min(plans, key=cost)
