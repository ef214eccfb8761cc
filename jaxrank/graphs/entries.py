"""The stored entries of any kind of matrix, and the checks on them."""

from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCOO, BCSR

from jaxrank.base.arrays import (
    AnyArray,
    as_real_array,
    concrete,
    first_true,
    float_dtype,
    is_traced,
    not_finite,
)
from jaxrank.base.limits import check_size
from jaxrank.products.entries import Entries

Sparse: TypeAlias = BCOO | BCSR | scipy.sparse.sparray | scipy.sparse.spmatrix


def read_entries(name: str, matrix: Any) -> Entries:
    """The entries, in the matrix's own order.

    Those of a dense matrix are its non-zeros, or all of them if it is traced.
    """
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


def _read_jax_sparse(name: str, matrix: BCOO | BCSR) -> tuple[AnyArray, AnyArray, AnyArray]:
    if matrix.n_batch or matrix.n_dense:
        raise ValueError(
            f"{name} must have two sparse dimensions, but has n_batch={matrix.n_batch} and "
            f"n_dense={matrix.n_dense}; use BCOO.update_layout(n_batch=0, n_dense=0)"
        )
    check_size(name, entries=matrix.nse)
    indices = _on_host_if_known(matrix.indices)
    if isinstance(matrix, BCOO):
        return indices[:, 0], indices[:, 1], matrix.data
    ends = _on_host_if_known(matrix.indptr)
    xp = np if isinstance(ends, np.ndarray) else jnp
    return xp.searchsorted(ends[1:], xp.arange(matrix.nse), side="right"), indices, matrix.data


def _on_host_if_known(x: AnyArray) -> AnyArray:
    return x if (known := concrete(x)) is None else known


def check_indices(name: str, entries: Entries) -> None:
    if not entries.are_inside() and (at := first_true(np.asarray(entries.strays()))) is not None:
        raise ValueError(
            f"{name} has an entry at ({entries.rows[at]}, {entries.cols[at]}), which is outside "
            f"its shape {entries.shape}; only padding, of weight 0, may lie past the end"
        )


def check_weights(name: str, rows: AnyArray, cols: AnyArray, weights: AnyArray) -> None:
    """Raise for a weight that is negative or not finite, unless the weights are traced."""
    values = concrete(weights)
    if values is None:
        return
    dtype = float_dtype(values.dtype)
    if not values.size or not (values.min() < 0 or not_finite(values.max(), dtype)):
        return
    if (at := first_true(not_finite(values, dtype) | (values < 0))) is not None:
        rows, cols = _on_host_if_known(rows), _on_host_if_known(cols)
        edge = (
            f"entry {at[0]}"
            if not isinstance(rows, np.ndarray)
            else f"edge ({rows[at]}, {cols[at]})"
        )
        raise ValueError(
            f"{name} has the weight {values[at]} at {edge}; "
            f"weights must be non-negative, and finite in {dtype}"
        )
