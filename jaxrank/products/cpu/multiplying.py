"""The kernels that multiply. Each function here makes one, in the form that `xla.py` describes.

To check every index would slow `step` by a quarter, so it checks only the seal that was put on its
arrays when they were sorted. All the other kernels check every index.
"""

import numba
import numpy as np
from numba.extending import register_jitable

from jaxrank.products.cpu.calls import ROW_COST, SEAL, WIDE
from jaxrank.products.cpu.machine import (
    Kernel,
    Lanes,
    Pointer,
    array_at,
    finite_or_zero,
    load,
    prefetch,
    spread,
    store,
)

BLOCK = 32  # This many terms are added plainly, in fours. Longer sums are compensated.
# A step asks memory for scores this many entries, or this many rows, before it needs them.
ENTRIES_AHEAD, ROWS_AHEAD = 96, 8
# What is present in the two products of a step of conjugate gradients, as `update_rows` takes it.
FIRST_HALF, SECOND_HALF = (True, True, False, 0, False), (True, True, True, 1, True)

inlined = register_jitable(forceinline=True)


def step(dtype: str, count: int, weighted: bool, looks_ahead: bool, blends: bool) -> Kernel:
    """The product and its `Update`, in which each part of the rows has its own column sums.

    It works on strips of `count` columns, of which the last may overlap the one before. If it
    `looks_ahead`, it asks memory for scores before it needs them. If it `blends`, y already holds
    the previous vector.
    """
    real = np.dtype(dtype).type
    lanes = Lanes(numba.from_dtype(np.dtype(dtype)), count)
    is_wide = count >= WIDE

    @inlined
    def term(entries: tuple, at: int) -> Lanes:
        sources, values, x, width, column, ahead = entries
        if looks_ahead:
            prefetch(x, sources[at + ahead] * width + column, lanes)
        scores = load(x, sources[at] * width + column, lanes)
        return spread(values[at], lanes) * scores if weighted else scores

    @inlined
    def short_sum(entries: tuple, at: int, end: int) -> Lanes:
        total = spread(0, lanes)
        while at + 4 <= end:
            first = term(entries, at) + term(entries, at + 1)
            total = total + (first + (term(entries, at + 2) + term(entries, at + 3)))
            at += 4
        if at + 2 <= end:
            total = total + (term(entries, at) + term(entries, at + 1))
            at += 2
        return total + term(entries, at) if at < end else total

    @inlined
    def long_sum(entries: tuple, at: int, end: int) -> Lanes:
        """Kahan's sum over blocks, which keeps a hub's small terms as well as a tree does."""
        total = lost = spread(0, lanes)
        while at + BLOCK < end:
            block = short_sum(entries, at, at + BLOCK) + lost
            total, before = total + block, total
            lost = finite_or_zero(block - (total - before))
            at += BLOCK
        return total + (short_sum(entries, at, end) + lost)

    @inlined
    def update_rows(rows: tuple, entries: tuple, update: tuple, present: tuple) -> Lanes:
        """One strip of columns of one part's rows. It gives their sums."""
        (first, last, starts, order), (width, column) = rows, entries[3:5]
        y, scale, left, plus, plus_stride, against, metric, weight = update
        is_sealed, has_left, has_plus, against_width, has_metric = present
        total = spread(0, lanes)
        for i in range(first, last):
            row, start, end = np.int64(i), np.int64(0), np.int64(0)
            if is_sealed:
                row = np.int64(order[i])
                start, end = np.int64(starts[i]), np.int64(starts[i + 1])
            if is_wide:
                later = np.int64(order[min(i + ROWS_AHEAD, last - 1)])
                prefetch(y, later * width + column, lanes)
                if has_plus:
                    prefetch(plus, later * plus_stride + column, lanes)
            if end - start <= BLOCK:
                score = short_sum(entries, start, end)
            else:
                score = long_sum(entries, start, end)
            place = row * width + column
            if has_left:
                score = spread(left[row], lanes) * score
            score = spread(scale, lanes) * score
            if has_plus:
                score = score + load(plus, row * plus_stride + column, lanes)
            if blends:
                previous = load(y, place, lanes)
                score = previous + spread(weight, lanes) * (score - previous)
            store(y, place, score)
            if has_metric:
                score = spread(metric[row], lanes) * score
            if against_width == width:
                total = total + score * load(against, place, lanes)
            elif against_width:
                total = total + score * spread(against[row], lanes)
        return total

    def kernel(address: int, part: int) -> int:
        buffers = array_at(address, np.int64)
        sizes = array_at(buffers[0], np.int32)
        # A width that is known to be 1 spares each entry a multiplication.
        parts, rows, width = sizes[0], sizes[1], 1 if count == 1 else sizes[2]
        has_left, plus_rows, against_width, has_metric = sizes[3], sizes[4], sizes[5], sizes[6]
        starts, order = array_at(buffers[1], np.uint32), array_at(buffers[2], np.uint32)
        sources, values = array_at(buffers[3], np.uint32), array_at(buffers[4], real)
        x, scale = array_at(buffers[5], real), array_at(buffers[6], real)[0]
        left, plus = array_at(buffers[7], real), array_at(buffers[8], real)
        against, metric = array_at(buffers[9], real), array_at(buffers[10], real)
        weight, y = array_at(buffers[12], real)[0], array_at(buffers[13], real)
        totals, sums = array_at(buffers[14], real), array_at(buffers[15], real)
        if part < 0:
            for column in range(width):
                whole = 0.0
                for i in range(parts):
                    whole += sums[i * width + column]
                totals[column] = whole
            return 0

        # A graph is a pytree, so `jax.tree.map` may have changed its arrays. If they are now zeros
        # the matrix is empty, and after any other change its products are NaN.
        seal = starts[rows + 1]
        if seal != SEAL and seal != 0:
            scale = real(np.nan)
        first, last = rows * np.int64(part) // parts, rows * np.int64(part + 1) // parts
        if seal == SEAL:
            first, last = _cut(starts, rows, part, parts), _cut(starts, rows, part + 1, parts)
        plus_stride = width if plus_rows > 1 else 0
        has_room = seal == SEAL and np.int64(starts[last]) + ENTRIES_AHEAD <= starts[rows]
        ahead = ENTRIES_AHEAD if has_room else 0
        own, update = (
            (first, last, starts, order),
            (y, scale, left, plus, plus_stride, against, metric, weight),
        )
        present = (
            seal == SEAL,
            has_left != 0,
            plus_rows != 0,
            np.int64(against_width),
            has_metric != 0,
        )
        for strip in range(0, width, count):
            column = min(strip, width - count)
            entries = sources, values, x, width, column, ahead
            # The tests of what is present would take much of a short row's time, so for one
            # column the two halves of a usual step each get a loop without them.
            if count == 1 and present == FIRST_HALF:
                total = update_rows(own, entries, update, FIRST_HALF)
            elif count == 1 and present == SECOND_HALF:
                total = update_rows(own, entries, update, SECOND_HALF)
            else:
                total = update_rows(own, entries, update, present)
            store(sums, part * width + column, total)
        return 1

    return kernel


@inlined
def _cut(starts: Pointer, rows: int, part: int, parts: int) -> int:
    """The first row of a part, so that all the parts are about equal work."""
    wanted = (np.int64(starts[rows]) + ROW_COST * rows) * part // parts
    low, high = 0, rows
    while low < high:
        middle = (low + high) >> 1
        if np.int64(starts[middle]) + ROW_COST * middle < wanted:
            low = middle + 1
        else:
            high = middle
    return low


def edge_dots(dtype: str) -> Kernel:
    """y[row] · x[col] for each entry, which is the gradient in its weight."""
    real = np.dtype(dtype).type

    def kernel(address: int, part: int) -> int:
        buffers = array_at(address, np.int64)
        sizes = array_at(buffers[0], np.uint32)
        parts, count, width = np.int64(sizes[0]), np.int64(sizes[1]), np.int64(sizes[4])
        row_count, col_count = sizes[2], sizes[3]
        rows, cols = array_at(buffers[1], np.uint32), array_at(buffers[2], np.uint32)
        y, x, dots = (
            array_at(buffers[3], real),
            array_at(buffers[4], real),
            array_at(buffers[5], real),
        )
        for edge in range(count * part // parts, count * (part + 1) // parts):
            dots[edge] = 0
            if rows[edge] < row_count and cols[edge] < col_count:
                dots[edge] = _dot(y, rows[edge] * width, x, cols[edge] * width, width, real(0))
        return 0

    return kernel


# A sum over a batch is short, so the compiler may reorder it for vector instructions.
@register_jitable(fastmath={"reassoc", "contract"})
def _dot(a: Pointer, a_start: int, b: Pointer, b_start: int, length: int, total: float) -> float:
    for i in range(length):
        total += a[a_start + i] * b[b_start + i]
    return total
