"""JAX's own ways of changing a program: `shard_map`, strict promotion and 32-bit arithmetic."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO
from jax.sharding import Mesh, PartitionSpec
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense

W = np.array([[0, 1, 2], [0, 0, 1], [1, 0, 0]], "f4")
X = np.array([[1, 0], [0, 2], [3, 1]], "f4")
RING = np.roll(np.eye(3, dtype="f4"), 1, axis=1)


def summed_over_devices(loss, columns=X):
    """`loss(weights, alpha, columns)`, with the columns split over two devices of four."""
    mesh = Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("data", "unused"))
    whole, split = PartitionSpec(), PartitionSpec(None, "data")
    mapped = jax.shard_map(
        lambda *x: jax.lax.psum(loss(*x), "data"),
        mesh=mesh,
        in_specs=(whole, whole, split),
        out_specs=whole,
    )
    return lambda weights, alpha: mapped(weights, alpha, columns)


def test_the_products_gradient_inside_shard_map():
    graph = jr.prepare(W)
    loss = summed_over_devices(lambda w, _, x: ((graph.with_weights(w) @ x) ** 2).sum())
    assert_allclose(jax.jit(jax.grad(loss))(jnp.ones(4), 0.5), [12, 24, 20, 2])


def scattered(weights):
    return jnp.zeros((3, 3), weights.dtype).at[W.nonzero()].set(weights)


GRAPH = jr.prepare(W)
RANKERS = {
    "pagerank with a floor": (
        lambda w, a, x: jr.pagerank(GRAPH.with_weights(w), x, a, floor=1e-9).scores,
        lambda w, a, x: jnp.stack([dense.pagerank(scattered(w), p, a, jnp) for p in x.T], 1),
    ),
    "solve on a BCOO": (
        lambda w, a, x: jr.solve(BCOO((w / 9, GRAPH.indices), shape=(3, 3)), x, None, a).cols,
        lambda w, a, x: dense.solve(scattered(w / 9), x, 0 * x, a, a, None, jnp)[3:],
    ),
}


@pytest.mark.slow(but=["pagerank with a floor"])
@pytest.mark.parametrize("name", RANKERS)
def test_a_rankers_gradient_inside_shard_map(name):
    ours, theirs = RANKERS[name]
    columns, point = np.tile(X, 70), (jnp.arange(1.0, 5), 0.6)  # more than a tile on each device
    loss = summed_over_devices(lambda *x: (ours(*x) ** 2).sum() / 70, columns)
    found = jax.jit(jax.value_and_grad(loss, (0, 1)))(*point)
    with jax.enable_x64():
        expected = jax.jit(jax.value_and_grad(lambda *x: (theirs(*x, X) ** 2).sum(), (0, 1)))(
            *point
        )
    for a, b in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert_allclose(a, b, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_strict_promotion():
    prior = np.array([1, 0, 0], "f4")
    layer = jr.Layer.create(0.5, normalize=None, mix=2)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        slopes = jax.grad(
            lambda w, a: jr.pagerank(jr.prepare(RING).with_weights(w), prior, a).scores[0], (0, 1)
        )(jnp.ones(3), 0.5)
        loss = jax.jit(jax.grad(lambda layer: jr.ranking_loss(layer(RING, np.eye(2, 3)), prior)))(
            layer
        )
        best = jr.top_k(jr.Layer.create(0.5, ranker="pagerank"), RING, [0], 1, "known")
    # The first node's score is 1 / (1 + α + α²).
    assert_allclose(slopes[1], -2 / 1.75**2, rtol=1e-4)
    assert np.isfinite(loss.mix_logits).all()
    assert best.indices == 2


def test_integers_too_large_for_32_bits():
    prior, expected = [5_000_000_000, 1_000_000_000, 0], np.array([3, 2, 1]) / 6
    for given in (prior, np.array(prior, np.uint64), [x * 10**20 for x in prior]):
        assert_allclose(jr.pagerank(RING, given, 0.5).scores, expected, rtol=1e-5)
    assert_allclose(jr.stack([RING]).pad([prior])[0, :3], prior)
    layer = jr.Layer.create(0.5, ranker="pagerank", mix=2)
    assert_allclose(layer(RING, [prior, prior]), expected, rtol=1e-5)
    heavy = scipy.sparse.csr_array(RING.astype(int) * 2**32)
    assert_allclose(jr.prepare(heavy) @ np.array([1, 2**32, 0]), [2.0**64, 0, 2**32])


@pytest.mark.slow
def test_subnormal_weights_are_not_taken_for_zero():
    rank = jax.jit(lambda weights: jr.pagerank(jr.prepare(RING).with_weights(weights)))
    for tiny in (1e-40, -1e-40, -1):
        assert rank(np.array([tiny, 1, 1], "f4")).status == jr.Status.BAD_INPUT
    assert rank(np.array([-0.0, 1, 1], "f4")).converged


@pytest.mark.slow
def test_importing_uses_nothing_that_jax_will_delete():
    program = """
from jax.interpreters import batching
vars(batching).pop("primitive_batchers", None)
import jax, jaxrank as jr
print(jax.vmap(jr.prepare([[2]]).__matmul__)(jax.numpy.ones((1, 1))))
"""
    assert (
        subprocess.check_output([sys.executable, "-W", "error", "-c", program]).strip() == b"[[2.]]"
    )
