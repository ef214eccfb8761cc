"""From checked entries to a `Matrix`: on the host, across a mesh, or in traced code."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array, lax
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from jaxrank.base.arrays import AnyArray, as_operand, float_dtype, resize, shareable, to_device
from jaxrank.base.threads import in_parallel
from jaxrank.base.tracing import standard_promotion
from jaxrank.products.cpu import calls
from jaxrank.products.csr import CSR
from jaxrank.products.entries import Entries
from jaxrank.products.matrix import Matrix
from jaxrank.products.meshes import split_over
from jaxrank.products.multiply import lay_out, weighted_degrees
from jaxrank.products.planning import cheapest_plan
from jaxrank.products.sizes import rounded_size, small_size


class _Padded(NamedTuple):
    """Entries on the host, with room to spare. Their weights are None if all are 1."""

    rows: np.ndarray
    cols: np.ndarray
    weights: np.ndarray | None
    shape: tuple[int, int]


def has_kernel(platform: str | None = None) -> bool:
    """Whether solves will run on the CPU's kernel. If not, a layout needs its levels."""
    return (platform or jax.default_backend()) == "cpu" and calls.is_supported()


def index_on_host(entries: Entries, platform: str | None = None, beside: int = 0) -> Matrix:
    """Index for one device. A small matrix is left on the host.

    Its nodes are padded as those of a matrix with `beside` entries would be, if that is more.
    """
    (shape, count), for_kernel = (entries.shape, len(entries.rows)), has_kernel(platform)
    if small := small_size(shape, max(count, beside)):
        padded = _padded(entries, *small, weighted=True)
    elif for_kernel:
        nodes, capacity = rounded_size(shape, max(count, beside))[0], rounded_size(shape, count)[1]
        padded = _padded(entries, nodes, capacity, _is_weighted(entries))
    else:
        # The shapes of levels depend on the degrees too, so rounding would gain them nothing.
        padded = _padded(entries, shape, count, _is_weighted(entries))
    layouts = _layouts(padded)
    if not for_kernel:
        layouts = [x.with_levels(None if small else cheapest_plan([x.lengths()])) for x in layouts]
    matrix = _indexed(entries, padded, layouts)
    is_square = entries.shape[0] == entries.shape[1]
    matrix = replace(matrix, symmetric=is_square and _mirrors_itself(matrix, padded))
    # For a single solve, a compiled call takes small arrays faster than `device_put` does.
    return matrix if small else to_device(matrix)


def index_alike(parts: Sequence[Entries]) -> list[Matrix]:
    """Index matrices of one shape on the device, with the same padding of their nodes."""
    most = max(len(entries.rows) for entries in parts)
    return to_device([index_on_host(entries, beside=most) for entries in parts])


def index_to_fit(
    entries: Entries, nodes: tuple[int, int], capacity: int, weighted: bool = True
) -> Matrix:
    """Index into arrays on the host, whose shapes depend on `nodes` and `capacity` alone."""
    padded = _padded(entries, nodes, capacity, weighted)
    return _indexed(entries, padded, _for_any_pattern(_layouts(padded)))


def _layouts(padded: _Padded) -> Sequence[CSR]:
    """By row and by column, with any weights."""
    rows, cols, weights, shape = padded
    layouts = CSR.both(as_operand(rows), as_operand(cols), shape)
    if weights is None:
        return layouts
    return in_parallel(lambda x: x.weighted(as_operand(weights)), len(rows), layouts)


def _for_any_pattern(layouts: Sequence[CSR]) -> Sequence[CSR]:
    return layouts if has_kernel() else [x.with_levels() for x in layouts]


def _indexed(entries: Entries, padded: _Padded, layouts: Sequence[CSR]) -> Matrix:
    rows, cols, weights, shape = padded
    sums = in_parallel(CSR.degrees, 0 if weights is None else len(rows), layouts)
    with np.errstate(over="ignore"):
        degrees: Any = tuple(x.astype(float_dtype()) for x in sums)
    stored = as_operand(rows), as_operand(cols), None if weights is None else as_operand(weights)
    return Matrix(*stored, layouts[0], layouts[1], _counts(entries), degrees, shape, False)


def index_on_mesh(entries: Entries, mesh: Mesh, *, whole: bool) -> Matrix:
    """Give each device an equal run of entries. Unless `whole`, they are this process's alone."""
    devices = list(mesh.devices.flat)
    local = [device for device in devices if device.process_index == jax.process_index()]
    takers = devices if whole else local

    def largest(x: ArrayLike) -> np.ndarray:
        """The elementwise maximum over the processes."""
        return (
            process_allgather(np.asarray(x, np.int32)).max(0)
            if mesh.is_multi_process
            else np.asarray(x)
        )

    own = [max(-(-len(entries.rows) // len(takers)), 1), _is_weighted(entries)]
    each, weighted, *shape = largest([*own, *entries.shape]).tolist()
    if largest(tuple(shape) != entries.shape):
        raise ValueError(f"the processes' matrices differ in shape; this one's is {entries.shape}")
    rows, cols, weights, _ = padded = _padded(entries, entries.shape, each * len(takers), weighted)
    parts = []
    for device in local:
        run = slice(start := each * takers.index(device), start + each)
        parts.append(
            _Padded(rows[run], cols[run], None if weights is None else weights[run], padded.shape)
        )
    sides: Iterable[Sequence[CSR]] = zip(*map(_layouts, parts), strict=True)
    if not has_kernel(local[0].platform):
        sides = [_with_like_levels(layouts, largest) for layouts in sides]

    def assemble(*pieces: np.ndarray) -> Array:
        shape = (len(pieces[0]) * mesh.size, *pieces[0].shape[1:])
        placed = [jax.device_put(x, device) for x, device in zip(pieces, local, strict=True)]
        return jax.make_array_from_single_device_arrays(shape, split_over(mesh), placed)

    pieces = [(*part[:3], *layouts) for part, *layouts in zip(parts, *sides, strict=True)]
    with jax.ensure_compile_time_eval():
        rows, cols, weights, *layouts = jax.tree.map(assemble, *pieces)
    counts, symmetric = _counts(entries), whole and _is_symmetric(entries.shape, padded)
    return with_degrees(
        Matrix(
            rows, cols, weights, layouts[0], layouts[1], counts, None, padded.shape, symmetric, mesh
        )
    )


@partial(jax.jit, static_argnames="shape")
@standard_promotion
def index_on_device(rows: Array, cols: Array, weights: Array, shape: tuple[int, int]) -> Matrix:
    """Index entries whose rows and columns may be traced."""
    wide = jnp.promote_types(rows.dtype, jnp.int32)
    entries = Entries(rows.astype(wide), cols.astype(wide), weights, shape)
    padding, stray, capacity = entries.padding(), entries.strays(), max(len(rows), 1)
    row_count, col_count = max(shape[0], 1), max(shape[1], 1)

    def padded(indices: Array, beyond: int) -> Array:
        # Nothing can be raised here, so a stray entry is marked for the solve to find.
        marked = jnp.where(stray, -1, jnp.where(padding, beyond, indices.astype(jnp.int32)))
        return jnp.pad(marked, (0, capacity - len(marked)), constant_values=beyond)

    rows, cols = padded(rows, row_count), padded(cols, col_count)
    by_row, by_col = _for_any_pattern(CSR.both(rows, cols, (row_count, col_count)))
    weights, counts = stored_weights(weights, capacity), _counts(entries)
    return Matrix(rows, cols, weights, by_row, by_col, counts, None, (row_count, col_count), False)


def stored_weights(weights: AnyArray, capacity: int) -> Array:
    """The weights padded to `capacity`, and in the working precision."""
    dtype = float_dtype(weights.dtype)
    tiny = np.finfo(dtype).tiny
    # Were they to count as 0, a node whose weights are all tiny would silently lose its edges.
    if isinstance(weights, np.ndarray):
        weights = np.where(weights > 0, np.maximum(weights.astype(dtype), tiny), 0)
    elif jnp.issubdtype(weights.dtype, jnp.floating):
        # A device's arithmetic takes a subnormal number for 0, so only its bits can tell.
        bits = lax.bitcast_convert_type(weights, f"int{8 * weights.dtype.itemsize}")
        weights = weights.astype(dtype)
        lost = (bits << 1 != 0) & (abs(weights) < tiny)
        weights += jnp.where(lost, jnp.where(bits < 0, -tiny, tiny), 0)
    return resize(weights.astype(dtype), capacity)


@jax.jit
@standard_promotion
def with_degrees(matrix: Matrix) -> Matrix:
    """Lay out weights that have been checked, and sum the degrees, once for all solves."""
    matrix = lay_out(matrix)
    return replace(matrix, degrees=weighted_degrees(matrix, float_dtype()))


def _padded(entries: Entries, nodes: tuple[int, int], capacity: int, weighted: bool) -> _Padded:
    """A copy with room for `nodes` and `capacity` entries, and with weights if `weighted`."""
    shape, capacity = (max(nodes[0], 1), max(nodes[1], 1)), max(capacity, 1)
    padding = np.zeros(0, int) if entries.are_inside() else np.flatnonzero(entries.padding())
    rows, cols = (shareable((capacity,), np.int32) for _ in shape)
    for copy, indices, beyond in zip((rows, cols), entries[:2], shape, strict=True):
        copy[: len(indices)] = indices
        copy[len(indices) :] = copy[padding] = beyond
    weights = np.asarray(stored_weights(entries.weights, capacity)) if weighted else None
    return _Padded(rows, cols, weights, shape)


def _with_like_levels(
    layouts: Sequence[CSR], largest: Callable[[ArrayLike], np.ndarray]
) -> Sequence[CSR]:
    """Every device must run the same program, so their levels have the same shapes."""
    plan = cheapest_plan([x.lengths() for x in layouts], largest)
    return [x.with_levels(plan) for x in layouts]


def _is_weighted(entries: Entries) -> bool:
    return bool((entries.weights != 1).any())


def _counts(entries: Entries) -> tuple[Array, Array]:
    rows, cols = (as_operand(np.array(size, np.int32)) for size in entries.shape)
    return rows, cols


def _mirrors_itself(matrix: Matrix, padded: _Padded) -> bool:
    """Most graphs are settled by their degrees or their layouts, which is far quicker."""
    if matrix.degrees and not np.allclose(*matrix.degrees, atol=0):
        return False
    if matrix.by_row.is_same_as(matrix.by_col):
        return True
    return _is_symmetric(matrix.shape, padded)


def _is_symmetric(shape: tuple[int, int], padded: _Padded) -> bool:
    rows, cols, weights, (size, _) = padded
    if shape[0] != shape[1]:
        return False
    weights = np.ones(len(rows), np.int32) if weights is None else weights.astype(np.float64)
    square = scipy.sparse.csr_array((weights, (rows, cols)), shape=(size + 1, size + 1))
    return not (square != square.T).nnz
