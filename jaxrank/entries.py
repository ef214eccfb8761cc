"""The stored entries of any kind of matrix, and the checks on them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCOO, BCSR

from jaxrank.arrays import as_real_array, concrete, first_true, float_dtype, is_traced, not_finite
from jaxrank.limits import check_size


class Entries(NamedTuple):
    rows: Any
    cols: Any
    weights: Any
    shape: tuple[int, int]


def read_entries(name: str, matrix: Any) -> Entries:
    """In the matrix's own order. A concrete dense matrix stores its non-zeros, a traced one all."""
    sparse = isinstance(matrix, BCOO | BCSR) or scipy.sparse.issparse(matrix)
    if hasattr(matrix, "is_multigraph"):
        raise ValueError(f"{name} is a networkx graph; convert it with jr.from_networkx")
    if not sparse:
        matrix = as_real_array(name, matrix)
    if len(matrix.shape) != 2:
        raise ValueError(f"{name} must be a matrix, but has shape {matrix.shape}")
    shape = int(matrix.shape[0]), int(matrix.shape[1])
    check_size(name, rows=shape[0], columns=shape[1])

    if scipy.sparse.issparse(matrix):
        check_size(name, entries=matrix.nnz)
        coo = matrix.tocoo(copy=False)
        rows, cols, weights = coo.row, coo.col, coo.data
    elif sparse:
        rows, cols, weights = _read_jax_sparse(name, matrix)
    elif is_traced(matrix):
        check_size(name, entries=matrix.size)
        (rows, cols), weights = np.indices(shape, np.int32).reshape(2, -1), matrix.ravel()
    else:
        dense = np.asarray(matrix)
        rows, cols = dense.nonzero()
        weights = dense[rows, cols]
    return Entries(rows, cols, as_real_array(name, weights), shape)


def _read_jax_sparse(name: str, matrix: Any) -> tuple[Any, Any, Any]:
    if matrix.n_batch or matrix.n_dense:
        raise ValueError(
            f"{name} must have two sparse dimensions, but has n_batch={matrix.n_batch} and "
            f"n_dense={matrix.n_dense}; use BCOO.update_layout(n_batch=0, n_dense=0)"
        )
    check_size(name, entries=matrix.nse)
    indices = concrete(matrix.indices)
    indices = matrix.indices if indices is None else indices
    if isinstance(matrix, BCOO):
        return indices[:, 0], indices[:, 1], matrix.data
    ends = concrete(matrix.indptr)
    xp, ends = (jnp, matrix.indptr) if ends is None else (np, ends)
    return xp.searchsorted(ends[1:], xp.arange(matrix.nse), side="right"), indices, matrix.data


def classify(entries: Entries) -> tuple[Any, Any]:
    """Masks of the entries that are padding, and of those that are out of range by mistake.

    JAX pads a sparse matrix with entries past its end, of weight 0.
    """
    rows, cols, weights, (row_count, col_count) = entries
    beyond = (rows >= row_count) | (cols >= col_count)
    return beyond, (rows < 0) | (cols < 0) | (beyond & (weights != 0))


def check_indices(name: str, entries: Entries, stray: Any) -> None:
    if (at := first_true(stray)) is not None:
        raise ValueError(
            f"{name} has an entry at ({entries.rows[at]}, {entries.cols[at]}), which is outside "
            f"its shape {entries.shape}; only padding, of weight 0, may lie past the end"
        )


def check_weights(name: str, rows: Any, cols: Any, weights: Any) -> None:
    """Where the weights are concrete."""
    values = concrete(weights)
    if values is None:
        return
    dtype = float_dtype(values.dtype)
    if (at := first_true(not_finite(values, dtype) | (values < 0))) is not None:
        rows, cols = concrete(rows), concrete(cols)
        edge = f"entry {at[0]}" if rows is None else f"edge ({rows[at]}, {cols[at]})"
        raise ValueError(
            f"{name} has the weight {values[at]} at {edge}; "
            f"weights must be non-negative, and finite in {dtype}"
        )
