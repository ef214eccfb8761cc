"""Fill in `Tables` on the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from jax import Array

from jaxrank.base.arrays import as_operand
from jaxrank.products.planning import Indices, Plan
from jaxrank.products.tables import Level, Tables

Slots = tuple[Any, ...]  # The head of a level, and its chunks if it has any.


def row_lengths(rows: Indices, count: int) -> Indices:
    """How many entries each row has. Those in row `count` are padding."""
    return np.bincount(rows, minlength=count)[:count]


def build_tables(
    rows: Indices,
    cols: Indices,
    weights: np.ndarray | None,
    lengths: Indices,
    col_count: int,
    plans: Sequence[Plan],
) -> Tables:
    """Index the entries by row. The arrays stay on the host."""
    first, *deeper = _levels(lengths, len(rows), plans)

    def look_up(values: np.ndarray, unused: int, slots: Slots) -> Slots:
        padded = np.append(values, values.dtype.type(unused))
        return tuple(None if table is None else padded.take(table) for table in slots)

    edges = (first.head, first.chunks)
    if (rows[:-1] > rows[1:]).any():
        edges = look_up(_order(rows, len(lengths)), len(rows), edges)
    head, chunks = look_up(cols.astype(np.uint32), col_count, edges)
    values = (None, None) if weights is None else look_up(weights, 0, edges)
    return Tables((Level(head, chunks, first.rest), *deeper), edges, values)


def _order(rows: Indices, count: int) -> Indices:
    """A stable counting sort, by transposing a matrix with one entry in each row."""
    one_each = (np.ones(len(rows), bool), rows, np.arange(len(rows) + 1, dtype=np.int32))
    return (
        scipy.sparse.csr_array(one_each, (len(rows), count + 1)).tocsc().indices.astype(np.uint32)
    )


def _levels(lengths: Indices, zero: int, plans: Sequence[Plan]) -> list[Level]:
    """Levels that add up consecutive runs of a vector whose position `zero` holds 0."""
    plan, ends = plans[0], np.cumsum(lengths)
    starts = ends - lengths
    head = _positions(starts, ends, plan.head_width, zero)
    if not plan.chunks:
        return [Level(head)]

    long, counts = np.flatnonzero(lengths > plan.head_width), plan.chunk_counts(lengths)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    chunk_starts = np.repeat(starts[long] + plan.head_width, counts) + within * plan.chunk_width
    # A spare chunk and a spare row, both empty, supply the zeros that unused slots read.
    spare = (0, plan.chunks + 1 - len(within))
    chunk_ends = np.repeat(ends[long], counts)
    chunks = _positions(
        np.pad(chunk_starts, spare), np.pad(chunk_ends, spare), plan.chunk_width, zero
    )
    rest = np.full(len(lengths), plan.long_rows, np.uint32)
    rest[long] = np.arange(len(long))
    counts = np.pad(counts, (0, plan.long_rows + 1 - len(long)))
    return [Level(head, chunks, as_operand(rest)), *_levels(counts, plan.chunks, plans[1:])]


def _positions(starts: Indices, ends: Indices, width: int, zero: int) -> Array:
    """A table with a row for each run, of its positions and then of `zero`."""
    positions = starts.astype(np.uint32)[:, None] + np.arange(width, dtype=np.uint32)
    np.putmask(positions, positions >= ends.astype(np.uint32)[:, None], zero)
    return as_operand(positions)
