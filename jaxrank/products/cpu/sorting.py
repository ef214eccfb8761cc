"""The kernels that put things in order. Each function makes one, as `xla.py` describes."""

import numba
import numpy as np
from numba.extending import register_jitable

from jaxrank.products.cpu.calls import SEAL
from jaxrank.products.cpu.machine import Kernel, Lanes, Pointer, array_at, on_stack, prefetch

WINDOW = 1024  # Rows are sorted within runs of this many, so that neighbours stay close.
LENGTHS = 128  # Rows of this length or more are sorted as equals.
AHEAD = 16  # Memory is asked for an entry's place this many entries before it is written.


def take(dtype: str) -> Kernel:
    """Put weights in the order of a layout."""
    real = np.dtype(dtype).type

    def kernel(address: int, part: int) -> int:
        buffers = array_at(address, np.int64)
        sizes, values = array_at(buffers[0], np.uint32), array_at(buffers[1], real)
        places, taken = array_at(buffers[2], np.uint32), array_at(buffers[3], real)
        parts, count, limit = np.int64(sizes[0]), np.int64(sizes[1]), sizes[2]
        for i in range(count * part // parts, count * (part + 1) // parts):
            taken[i] = values[places[i]] if places[i] < limit else 0
        return 0

    return kernel


def index() -> Kernel:
    """Sort entries by row in part 0, and by column in part 1. Any outside the shape are left out.

    Nearby rows are put in order of length, so that the processor can predict where each ends.
    """
    one = Lanes(numba.uint32, 1)

    def kernel(address: int, part: int) -> int:
        buffers = array_at(address, np.int64)
        sizes, own = array_at(buffers[0], np.uint32), 3 + 5 * part
        capacity, row_count, col_count = np.int64(sizes[1]), sizes[2 + part], sizes[3 - part]
        rows, cols = array_at(buffers[1 + part], np.uint32), array_at(buffers[2 - part], np.uint32)
        starts, order = array_at(buffers[own], np.uint32), array_at(buffers[own + 1], np.uint32)
        sources = array_at(buffers[own + 2], np.uint32)
        edges = array_at(buffers[own + 3], np.uint32)
        # This holds each row's length, and later the place for its next entry.
        counts = array_at(buffers[own + 4], np.uint32)

        for row in range(row_count):
            counts[row] = 0
        for edge in range(capacity):
            if rows[edge] < row_count and cols[edge] < col_count:
                counts[rows[edge]] += 1
        for first in range(0, row_count, WINDOW):
            _order_by_length(counts, first, min(first + WINDOW, np.int64(row_count)), order)

        total = 0
        for i in range(row_count):
            length = counts[order[i]]
            starts[i] = counts[order[i]] = total
            total += length
        starts[row_count], starts[row_count + 1] = total, SEAL
        for edge in range(capacity):
            later = rows[min(edge + AHEAD, capacity - 1)]
            if later < row_count:
                prefetch(edges, counts[later], one)
            if rows[edge] < row_count and cols[edge] < col_count:
                place = counts[rows[edge]]
                edges[place], counts[rows[edge]] = edge, place + 1
        # Scattered reads cost less than a second array of scattered writes would.
        for place in range(total):
            sources[place] = cols[edges[place]]
        for place in range(total, capacity):
            sources[place] = edges[place] = 0
        return 0

    return kernel


@register_jitable
def _order_by_length(lengths: Pointer, first: int, last: int, order: Pointer) -> None:
    places, first_free = on_stack(LENGTHS), first
    for length in range(LENGTHS):
        places[length] = 0
    for row in range(first, last):
        places[min(lengths[row], LENGTHS - 1)] += 1
    for length in range(LENGTHS):
        places[length], first_free = first_free, first_free + places[length]
    for row in range(first, last):
        length = min(lengths[row], LENGTHS - 1)
        order[places[length]] = row
        places[length] += 1


def select(dtype: str) -> Kernel:
    """The k best nodes of each column of scores, for which each part takes a run of columns.

    A column's results are kept as a heap whose root is the worst, and at the end are sorted.
    """
    real = np.dtype(dtype).type

    def kernel(address: int, part: int) -> int:
        buffers = array_at(address, np.int64)
        sizes, scores = array_at(buffers[0], np.int32), array_at(buffers[1], real)
        parts, nodes, width, k = (
            np.int64(sizes[0]),
            sizes[1],
            np.int64(sizes[2]),
            np.int64(sizes[3]),
        )
        threshold = array_at(buffers[2], real)[0]
        chosen, best = array_at(buffers[3], np.int32), array_at(buffers[4], real)
        first, last = width * part // parts, width * (part + 1) // parts

        for slot in range(first * k, last * k):
            chosen[slot], best[slot] = -1, -np.inf
        for node in range(nodes):
            for column in range(first, last):
                score = scores[node * width + column]
                if score > best[column * k] and score >= threshold and score != 0:
                    _replace_worst(chosen, best, column * k, k, node, score)
        for root in range(first * k, last * k, k):
            for size in range(k - 1, -1, -1):
                node, score = chosen[root], best[root]
                _replace_worst(chosen, best, root, size, chosen[root + size], best[root + size])
                chosen[root + size], best[root + size] = node, score if node >= 0 else 0
        return 0

    return kernel


@register_jitable
def _replace_worst(
    nodes: Pointer, scores: Pointer, root: int, size: int, node: int, score: float
) -> None:
    """Put a node in place of a heap's root, and let it sink. Of equals, the later node is worse."""
    place = 0
    while 2 * place + 1 < size:
        child = root + 2 * place + 1
        if child + 1 < root + size:
            is_tie = scores[child + 1] == scores[child]
            child += (
                nodes[child + 1] > nodes[child] if is_tie else scores[child + 1] < scores[child]
            )
        if score < scores[child] or (score == scores[child] and node >= nodes[child]):
            break
        nodes[root + place], scores[root + place] = nodes[child], scores[child]
        place = child - root
    nodes[root + place], scores[root + place] = node, score
