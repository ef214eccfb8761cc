"""Listed edges, merged into a matrix."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from jaxrank.base.limits import check_size
from jaxrank.files.options import Options
from jaxrank.graphs.labels import Labels


class Listing(NamedTuple):
    """Edges as they were listed."""

    rows: np.ndarray
    cols: np.ndarray
    weights: NDArray[np.float64] | None
    names: tuple[Labels, Labels]  # These are one object twice, unless the graph is bipartite.
    both_ways: bool | NDArray[np.bool_]  # It is one answer for all the edges, or one for each.
    notes: Sequence[str] = ()


class Network(NamedTuple):
    matrix: csr_array
    names: tuple[Labels, Labels]
    summary: str  # It says how the input was understood.
    # With one set of labels: which nodes are listed as sources, and which as targets.
    ends: tuple[NDArray[np.bool_], NDArray[np.bool_]] | None = None
    is_settled: bool = True  # Something shows whether there are two kinds of node or one.
    headings: tuple[str, ...] = ()  # They are any names of the columns of sources and of targets.
    weighed_by: str | bool = True  # It is as in `Graph`.


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def merged(listing: Listing, options: Options) -> Network:
    """Repeats add up, and an undirected edge goes both ways."""
    rows, cols, weights, names, both_ways, notes = listing
    shape, weights = (len(names[0]), len(names[1])), None if options.unweighted else weights
    check_size("the graph", rows=shape[0], columns=shape[1], edges=len(rows))

    def part(chosen: bool | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        return rows[chosen], cols[chosen], None if weights is None else weights[chosen]

    mirrored = 0
    if not np.any(both_ways):
        matrix = _summed(rows, cols, weights, shape)
        edges, kind = matrix.nnz, "directed"
    elif np.all(both_ways):
        matrix, edges, mirrored = _symmetric(rows, cols, weights, names[0], options)
        kind = "undirected"
    else:
        matrix, edges, mirrored = _symmetric(*part(both_ways), names[0], options)
        one_way = _summed(*part(np.logical_not(both_ways)), shape)
        matrix, edges, kind = matrix + one_way, edges + one_way.nnz, "partly undirected"
    if options.unweighted:
        matrix.data = np.ones(matrix.nnz, np.int32)

    nodes = counted(shape[0], "node")
    if names[0] is not names[1]:
        nodes, kind = f"{counted(shape[0], 'row')}, {counted(shape[1], 'column')}", "bipartite"
    parts = [nodes, counted(edges, "edge"), kind, *notes]
    if weights is None:
        most = matrix.data.max(initial=1)
        parts.append("unweighted" if most == 1 else f"weighted by repeats, up to {most:,}")
    if repeats := len(rows) - edges - mirrored:
        parts.append(
            counted(repeats, "repeat") + (" dropped" if options.unweighted else " added up")
        )
    if mirrored:
        parts.append(f"{counted(mirrored, 'edge')} listed both ways merged")
    return Network(
        matrix, names, ", ".join(parts if repeats or mirrored else [*parts, "none merged"])
    )


def _summed(
    rows: np.ndarray, cols: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int]
) -> csr_array:
    weights = np.ones(len(rows), np.int32) if weights is None else weights
    ends = rows.astype(np.int32, copy=False), cols.astype(np.int32, copy=False)
    return coo_array((weights, ends), shape=shape).tocsr()


def _symmetric(
    rows: np.ndarray, cols: np.ndarray, weights: np.ndarray | None, labels: Labels, options: Options
) -> tuple[csr_array, int, int]:
    """The matrix, its number of edges, and how many of those were listed both ways."""
    low, high, shape = np.minimum(rows, cols), np.maximum(rows, cols), (len(labels), len(labels))
    # As complex numbers, both directions of a pair are summed in one pass and stay side by side.
    direction = np.where(rows <= cols, 1, 1j)
    counts = _summed(low, high, direction, shape).tocoo()
    sums = counts.data if weights is None else _summed(low, high, direction * weights, shape).data
    twice, there, back = (counts.data.real > 0) & (counts.data.imag > 0), sums.real, sums.imag

    differ = np.flatnonzero(twice & ~np.isclose(there, back, rtol=1e-9, atol=0))
    if len(differ) and weights is not None and options.merge is None:
        at = differ[0]
        a, b = labels.at(np.array([counts.row[at], counts.col[at]])).tolist()
        raise ValueError(
            f"{counted(len(differ), 'undirected edge')} listed both ways with different weights, "
            f"such as {a!r}–{b!r} with {there[at]:g} and {back[at]:g}; say how to merge them, with "
            f"{options.say('merge')} sum, max, min or mean"
        )
    ways: dict[str | None, Callable[..., np.ndarray]] = {
        "sum": np.add,
        "min": np.minimum,
        "mean": lambda a, b: (a + b) / 2,
    }
    values = np.where(twice, ways.get(options.merge, np.maximum)(there, back), there + back)
    apart = counts.row != counts.col  # A loop counts once.
    matrix = _summed(
        np.r_[counts.row, counts.col[apart]],
        np.r_[counts.col, counts.row[apart]],
        np.r_[values, values[apart]].astype(np.int32 if weights is None else np.float64),
        shape,
    )
    return matrix, counts.nnz, int(twice.sum())
