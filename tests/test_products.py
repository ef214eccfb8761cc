"""Both layouts of the sparse product against SciPy, with no solve above them."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from jaxrank.products.entries import Entries
from jaxrank.products.indexing import index_on_device, index_on_host, stored_weights
from jaxrank.products.multiply import for_multiplying, multiply
from jaxrank.products.sums import column_sums

LAYOUTS = {"tables": index_on_host, "buckets": lambda entries: index_on_device(*entries)}


@jax.jit
def product(matrix, x):
    padded = jnp.pad(x, [(0, matrix.shape[1] - len(x)), (0, 0)])
    return multiply(for_multiplying(matrix), padded)


def skewed(rng, shape, count):
    rows, cols = ((size * rng.random(count) ** 6).astype(np.int32) for size in shape)
    return Entries(rows, cols, rng.random(count, "f4"), shape)


def as_scipy(entries):
    return scipy.sparse.coo_array((entries.weights.astype(float), entries[:2]), entries.shape)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shape", "width"), [((50, 30), 70), ((3000, 1500), 2), ((2, 9000), 1)])
def test_rows_of_any_length_in_both_directions(layout, shape, width):
    rng = np.random.default_rng(0)
    entries = skewed(rng, shape, 9000)
    matrix, W = LAYOUTS[layout](entries), as_scipy(entries)
    for ours, theirs in [(matrix, W), (matrix.T, W.T)]:
        x = rng.random((theirs.shape[1], width), "f4")
        found = np.asarray(product(ours, x))
        assert_allclose(found[: theirs.shape[0]], theirs @ x, rtol=1e-6)
        assert not found[theirs.shape[0] :].any()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_hub_keeps_its_small_terms(layout):
    """In sequence, this sum would be 0.1% wrong."""
    count = 2**18
    star = Entries(
        np.zeros(count, np.int32), np.arange(count), np.full(count, 0.1, "f4"), (1, count)
    )
    found = product(LAYOUTS[layout](star), np.ones((count, 1), "f4"))
    assert_allclose(found, count * float(np.float32(0.1)), rtol=5e-7)


def test_a_columns_sum_keeps_its_small_terms():
    x = np.r_[1, np.full(999, 5e-8)].astype("f4")[:, None]
    assert_allclose(jax.jit(column_sums)(x), x.sum(dtype=float), rtol=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_derivatives_of_two_orders_under_vmap(layout):
    rng = np.random.default_rng(1)
    entries = skewed(rng, (6, 5), 20)
    matrix, x = LAYOUTS[layout](entries), rng.random((3, 5, 2), "f4")

    def ours(weights, x):
        stored = stored_weights(weights, len(matrix.rows))
        return product(replace(matrix, weights=stored, degrees=None), x)[:6]

    def theirs(weights, x):
        return jnp.zeros(entries.shape).at[entries[:2]].add(weights) @ x

    def curvature(function):
        def loss(*point):
            return jnp.sin(jax.vmap(function, (None, 0))(*point)).sum()

        point = jnp.asarray(entries.weights), jnp.asarray(x)
        return jax.jit(lambda: jax.jvp(jax.grad(loss, (0, 1)), point, point))()

    for a, b in zip(*map(jax.tree.leaves, map(curvature, (ours, theirs))), strict=True):
        assert_allclose(a, b, atol=1e-5 * np.abs(b).max())
