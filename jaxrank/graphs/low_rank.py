"""The top singular vectors of a graph that is normalised symmetrically, by subspace iteration.

They cover only the largest component. A start that is made from them is then exactly 0 wherever
its seeds cannot reach.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrank.base.arrays import float_dtype
from jaxrank.base.tracing import standard_promotion
from jaxrank.products.matrix import Basis
from jaxrank.products.multiply import multiply
from jaxrank.products.terms import AnyMatrix

RANK = 64  # More vectors seldom save another step, and they take longer to use.
ROUNDS, DEGREE = 5, 4  # Each round multiplies by a Chebyshev polynomial of this degree.
TRIPS = ROUNDS * (DEGREE + 1)
# The polynomial damps the values under a cut. A lower one would raise the top ones by more than
# float32 can hold beside the rest.
FIRST_CUT, LEAST_CUT = 0.3, 0.1


def with_bases(matrix: AnyMatrix, rank: int) -> Iterator[AnyMatrix]:
    """The matrix with better bases after each round. A solve iterates on the smaller side."""
    matrix = replace(matrix, bases=(None, None))
    rows, cols = matrix.shape
    row_support, col_support = _largest_component(matrix)
    nothing = [None] * ROUNDS
    by_row = _refined(matrix, row_support, rank) if rows <= cols else nothing
    by_col = nothing if rows < cols or matrix.symmetric else _refined(matrix.T, col_support, rank)
    for own, other in zip(by_row, by_col, strict=True):
        yield replace(matrix, bases=(own, own if matrix.symmetric else other))


def _largest_component(matrix: AnyMatrix) -> list[np.ndarray]:
    """Masks of its rows and of its columns, which are taken as two kinds of node."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, cols, (count, _) = np.asarray(matrix.rows), np.asarray(matrix.cols), matrix.shape
    real = (rows < count) & (matrix.weights is None or np.asarray(matrix.weights) > 0)
    ends = rows[real].astype(np.int64), cols[real].astype(np.int64) + count
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(sum(matrix.shape),) * 2)
    members = connected_components(links, directed=False)[1]
    return np.split(members == np.bincount(members).argmax(), [count])


def _refined(matrix: AnyMatrix, support: np.ndarray, rank: int) -> Iterator[Basis]:
    shape = len(support), max(min(rank, support.sum()), 1)
    dtype = float_dtype(None if matrix.weights is None else matrix.weights.dtype)
    vectors = np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype)
    squares = np.full(shape[1], FIRST_CUT, dtype)
    for _ in range(ROUNDS):
        vectors, _, squares = basis = _improved(matrix, support[:, None], vectors, squares)
        yield basis


@jax.jit
@standard_promotion
def _improved(matrix: AnyMatrix, support: Array, vectors: Array, squares: Array) -> Basis:
    dot = partial(jnp.dot, precision="highest")
    left, right = (
        lax.rsqrt(jnp.where(x > 0, x, 1).astype(vectors.dtype))[:, None]
        for x in matrix.degrees or ()
    )

    def across(x: Array) -> Array:
        return right * multiply(matrix.T, left * x)

    def raised(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        before, now = pair
        image = left * multiply(matrix, right * across(now))
        return now, 2 * (2 * image / jnp.maximum(squares.min(), LEAST_CUT) - now) - before

    # From 0 and x, the recurrence gives the polynomials of the second kind, which serve as well.
    first = jnp.zeros_like(vectors), support * vectors
    vectors = support * jnp.linalg.qr(lax.fori_loop(0, DEGREE, raised, first)[1])[0]
    images = across(vectors)
    gram = dot(images.T, images)
    # A symmetric matrix has eigenvalues of either sign, which its square would mix up. In a graph
    # with two sides they cannot show, since the images lie wholly on the other side.
    signed = dot(vectors.T, images) if matrix.symmetric else jnp.zeros_like(gram)
    rotation = jnp.linalg.eigh(jnp.where(signed.any(), signed, gram))[1]
    values, squares = ((rotation * dot(x, rotation)).sum(axis=0) for x in (signed, gram))
    return Basis(dot(vectors, rotation), values if matrix.symmetric else None, squares)
