"""`Graph`, and `prepare`, which makes one."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.experimental.sparse import BCOO
from jax.typing import ArrayLike

from jaxrank.arrays import as_real_array, concrete, float_dtype, is_traced, resize, to_device
from jaxrank.entries import Entries, check_indices, check_weights, classify, read_entries
from jaxrank.products.buckets import Buckets
from jaxrank.products.matrix import Matrix
from jaxrank.products.multiply import lay_out, weighted_degrees
from jaxrank.products.planning import build_tables

# Small graphs are padded to one of these sizes, so that they share compiled code.
SMALL_SIZES = (64, 256, 1024)
SMALL_EDGES_PER_NODE = 16


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A sparse, non-negative matrix, indexed for fast products. Made by `prepare`.

    It is a pytree, so it passes through `jit`, `vmap` and `scan`.
    """

    matrix: Matrix
    shape: tuple[int, int] = field(metadata={"static": True})
    nnz: int = field(metadata={"static": True})
    dtype: np.dtype[Any] = field(metadata={"static": True})  # of the weights as given

    def __repr__(self) -> str:
        return f"Graph(shape={self.shape}, nnz={self.nnz})"

    @property
    def T(self) -> Self:
        """The transpose. It shares this graph's arrays, and its order of entries."""
        return replace(self, matrix=self.matrix.T, shape=self.shape[::-1])

    @property
    def indices(self) -> Array:
        """The row and column of each stored entry, of shape (nnz, 2). Padding lies at `shape`."""
        pairs = jnp.stack([self.matrix.rows, self.matrix.cols], axis=1)
        return jnp.minimum(pairs[: self.nnz], jnp.array(self.shape, pairs.dtype))

    @property
    def weights(self) -> Array:
        """The weight of each stored entry, of shape (nnz,)."""
        if self.matrix.weights is None:
            return jnp.ones(self.nnz, float_dtype(self.dtype))
        return jnp.asarray(resize(self.matrix.weights, self.nnz), float_dtype(self.dtype))

    def with_weights(self, weights: ArrayLike) -> Self:
        """The same entries with other weights, of shape (nnz,). Traceable and differentiable."""
        given = as_real_array("weights", weights)
        if given.shape != (self.nnz,):
            raise ValueError(f"weights must have shape ({self.nnz},), but has shape {given.shape}")
        check_weights("weights", self.matrix.rows, self.matrix.cols, given)
        padded = resize(given, len(self.matrix.rows)).astype(float_dtype(given.dtype))
        matrix = replace(self.matrix, weights=padded, degrees=None, symmetric=False)
        if not is_traced(matrix):
            matrix = _settle(matrix)
        return replace(self, matrix=matrix, dtype=given.dtype)

    def to_bcoo(self) -> BCOO:
        """The same entries as a BCOO."""
        return BCOO((self.weights, self.indices), shape=self.shape)


def prepare(W: Any) -> Graph:
    """Index a matrix once, for any number of fast solves.

    Args:
        W: A BCOO, a BCSR, any SciPy sparse matrix or a dense array, with non-negative weights.
            Repeated entries add up.

    Example:
        >>> jr.prepare([[1, 0, 2], [0, 3, 0]])
        Graph(shape=(2, 3), nnz=3)
    """
    return as_graph("W", W)


def as_graph(name: str, source: Any) -> Graph:
    """`prepare`, with the caller's name for the argument in any error."""
    if isinstance(source, Graph):
        return source
    entries = read_entries(name, source)
    rows, cols, weights, shape = entries
    graph = partial(Graph, shape=shape, nnz=len(rows), dtype=weights.dtype)

    if not is_traced((rows, cols)):
        values = concrete(weights)
        known = entries._replace(weights=0 if values is None else values)
        padding, stray = classify(known)
        check_indices(name, entries, stray)
        check_weights(name, rows, cols, weights)
        if not is_traced(weights):
            return graph(_index_on_host(known, padding))
        # With traced weights, only the device can tell padding from a mistake.
        if not padding.any():
            pattern = entries._replace(weights=np.ones(len(rows), bool))
            return graph(_index_on_host(pattern, padding)).with_weights(weights)
    return graph(_index_on_device(rows, cols, weights, shape))


def _capacity(shape: tuple[int, int], nnz: int) -> tuple[tuple[int, int], int]:
    """The padded shape and number of entries."""
    for size in SMALL_SIZES:
        if max(shape) <= size and nnz <= SMALL_EDGES_PER_NODE * size:
            return (size + 1, size + 1), SMALL_EDGES_PER_NODE * size
    return _tight_capacity(shape, nnz)


def _tight_capacity(shape: tuple[int, int], nnz: int) -> tuple[tuple[int, int], int]:
    return (shape[0] + 1, shape[1] + 1), max(nnz, 1)


def _index_on_host(entries: Entries, padding: Any) -> Matrix:
    shape, capacity = _capacity(entries.shape, len(entries.rows))
    small = max(shape) <= SMALL_SIZES[-1] + 1 and capacity == SMALL_EDGES_PER_NODE * (shape[0] - 1)

    def padded(indices: Any, beyond: int) -> Any:
        copy = np.full(capacity, beyond, np.int32)
        np.copyto(copy[: len(indices)], indices, casting="unsafe", where=~padding)
        return copy

    rows, cols = padded(entries.rows, shape[0]), padded(entries.cols, shape[1])
    exact = weights = None
    if small or not (entries.weights == 1).all():
        exact = resize(entries.weights.astype(np.float64), capacity)
        weights = exact.astype(float_dtype(entries.weights.dtype))
    degrees = _degrees(rows, exact, shape[0]), _degrees(cols, exact, shape[1])
    matrix = Matrix(
        rows,
        cols,
        weights,
        build_tables(rows, cols, shape, weights, fixed_shapes=small),
        build_tables(cols, rows, (shape[1], shape[0]), weights, fixed_shapes=small),
        counts=(np.int32(entries.shape[0]), np.int32(entries.shape[1])),  # type: ignore[arg-type]
        degrees=degrees,
        shape=shape,
        symmetric=entries.shape[0] == entries.shape[1]
        and _is_symmetric(rows, cols, exact, degrees),
    )
    return to_device(matrix)


def _degrees(indices: Any, weights: Any, count: int) -> Any:
    dtype = float_dtype()
    sums = np.bincount(indices, weights, count + 1)[:count]
    # A degree too small or large for the precision stays out of range, so that solves refuse it.
    return np.where(sums > 0, np.clip(sums, np.finfo(dtype).tiny, np.finfo(dtype).max), 0).astype(
        dtype
    )


def _is_symmetric(rows: Any, cols: Any, weights: Any, degrees: tuple[Any, Any]) -> bool:
    if not np.allclose(*degrees, atol=0):
        return False
    size = len(degrees[0]) + 1
    weights = np.ones(len(rows), np.int32) if weights is None else weights
    square = scipy.sparse.csr_array((weights, (rows, cols)), shape=(size, size))
    return not (square != square.T).nnz


@partial(jax.jit, static_argnames="shape")
def _index_on_device(rows: Array, cols: Array, weights: Array, shape: tuple[int, int]) -> Matrix:
    padded_shape, capacity = _tight_capacity(shape, len(rows))
    wide = jnp.promote_types(rows.dtype, jnp.int32)
    rows, cols = rows.astype(wide), cols.astype(wide)
    padding, stray = classify(Entries(rows, cols, weights, shape))

    def padded(indices: Array, beyond: int) -> Array:
        # Nothing can be raised here, so a stray entry is marked for the solve to find.
        marked = jnp.where(stray, -1, jnp.where(padding, beyond, indices.astype(jnp.int32)))
        return jnp.pad(marked, (0, capacity - len(marked)), constant_values=beyond)

    rows, cols = padded(rows, padded_shape[0]), padded(cols, padded_shape[1])
    return Matrix(
        rows,
        cols,
        resize(weights, capacity).astype(float_dtype(weights.dtype)),
        Buckets.build(rows, cols, padded_shape[0]),
        Buckets.build(cols, rows, padded_shape[1]),
        counts=(jnp.int32(shape[0]), jnp.int32(shape[1])),
        degrees=None,
        shape=padded_shape,
        symmetric=False,
    )


@jax.jit
def _settle(matrix: Matrix) -> Matrix:
    matrix = lay_out(matrix)
    return replace(matrix, degrees=weighted_degrees(matrix, float_dtype()))
