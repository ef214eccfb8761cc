"""A star of a million equal edges, which a sum in sequence gets 1% wrong in float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense

LEAVES, ALPHA = 10**6, 0.85


@pytest.fixture(scope="module", params=["prepared", "traced"])
def star(request):
    indices = np.stack([np.zeros(LEAVES, np.int32), np.arange(LEAVES, dtype=np.int32)], axis=1)
    matrix = BCOO((jnp.full(LEAVES, 0.1), indices), shape=(1, LEAVES))
    return jr.prepare(matrix) if request.param == "prepared" else matrix


def test_scores(star):
    prior = np.full(LEAVES, 0.3, np.float32)
    solution = jax.jit(lambda H, p: jr.solve(H, None, p, ALPHA, normalize="mean"))(star, prior)
    hub = 0.3 * ALPHA / (1 + ALPHA)
    dense.assert_certified(solution, np.r_[hub, np.full(LEAVES, hub / ALPHA)], 1e-5)


@pytest.mark.slow
def test_first_and_second_derivatives(star):
    """A leaf scores its prior over 1 + α, whatever the scale of the weights."""

    def loss(alpha, scale, H):
        graph = jr.prepare(H)
        prior = jnp.full(LEAVES, 0.3) * scale
        return jr.solve(
            graph.with_weights(graph.weights * scale), None, prior, alpha, None, "mean"
        ).cols.mean()

    def slopes(alpha, H):
        return jax.grad(loss, (0, 1))(alpha, 1.0, H)

    first, second = jax.jit(lambda H: jax.jvp(lambda a: slopes(a, H), (ALPHA,), (1.0,)))(star)
    assert_allclose(first, [-0.3 / (1 + ALPHA) ** 2, 0.3 / (1 + ALPHA)], rtol=5e-5)
    assert_allclose(second, [0.6 / (1 + ALPHA) ** 3, -0.3 / (1 + ALPHA) ** 2], rtol=1e-3)


@pytest.mark.slow
def test_the_gradient_in_the_hubs_prior(star):
    def loss(prior, H):
        return 0.1 * jr.solve(H, prior, None, ALPHA, normalize="mean").cols.sum()

    slope = jax.jit(jax.grad(loss))(jnp.ones(1), star)
    assert_allclose(slope, 0.1 * LEAVES * ALPHA / (1 + ALPHA), rtol=1e-5)


@pytest.mark.slow
def test_a_dense_matrix_whose_columns_are_hubs():
    """Its entries of one column lie at a regular stride."""
    ones = jnp.full((2**17, 8), 0.1)
    solution = jax.jit(lambda H: jr.solve(H, H[:, 0], None, ALPHA, normalize="mean"))(ones)
    row = float(ones[0, 0]) / (1 + ALPHA)
    dense.assert_certified(solution, np.r_[np.full(2**17, row), np.full(8, ALPHA * row)], 1e-5)
