"""The Chebyshev start, which batches on large sparse graphs and graphs for an accelerator take."""

from functools import partial

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.polynomial.chebyshev import Chebyshev
from numpy.testing import assert_allclose

import jaxrank as jr
from experiments import reference
from jaxrank.graphs.graph import matrix_of
from jaxrank.linear.normalisation import Rule, normalised
from jaxrank.loops.certificate import Certificate
from jaxrank.loops.chebyshev import chebyshev_start
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import Goal
from tests import dense
from tests.test_products import choosing

NODES = 26_000


@pytest.fixture(scope="module")
def ring():
    """It is large and sparse enough for the start, and has a hub and uneven weights."""
    rng, nodes = np.random.default_rng(0), np.arange(NODES)
    ends = np.r_[nodes, np.zeros(2000, int)], np.r_[np.roll(nodes, 1), rng.choice(nodes, 2000)]
    half = scipy.sparse.csr_array((rng.lognormal(0, 2, NODES + 2000), ends), shape=(NODES,) * 2)
    return (half + half.T).astype("f4")


def takes_the_start(function, *arguments):
    return "chebyshev" in jax.jit(function).lower(*arguments).as_text(debug_info=True)


@pytest.mark.parametrize("blocks", [1, 2])
def test_its_error_is_chebyshevs_polynomial(blocks, x64):
    """With one edge of weight 1 between two nodes, the eigenvalues are ±α."""
    alpha, gain, matrix = (
        np.float64(0.6),
        np.float64(0.8),
        matrix_of(jr.prepare([[0, 1.0], [1, 0]])),
    )
    operator, _ = normalised(matrix, Rule((0.5, 0.5)), [jax.numpy.asarray(alpha)] * blocks)
    source = jax.numpy.zeros((matrix.shape[0], 1)).at[:2].set(1)
    certificate = Certificate((jax.numpy.asarray(gain),) * blocks, operator.norm)
    equations = Equations(operator, [source] * blocks, certificate, True).rescaled()
    start = jax.jit(lambda most: chebyshev_start(equations, source, Goal(1e-9, None), most))
    x, images, steps = start(np.int32(6 // blocks))
    polynomial, solution = Chebyshev.basis(7), 1 / (1 - alpha**blocks)
    left = polynomial(alpha / gain) / polynomial(1 / gain) * alpha ** (blocks - 1)
    assert steps == 6 // blocks
    assert_allclose(x[:2], solution * (1 - left), rtol=1e-12)
    assert_allclose(images[:2], alpha**blocks * x[:2] + 1, rtol=1e-12)


@pytest.mark.slow(but=["3"])
@pytest.mark.parametrize("width", [2, 3, 40])
def test_a_sparse_graph_is_certified_at_every_alpha(ring, width):
    graph, rng = jr.prepare(ring), np.random.default_rng(width)
    rows = (rng.random((NODES, width)) < 1e-3).astype("f4")
    assert takes_the_start(lambda x: jr.birank(graph, x).rows, rows)
    for alpha in (0, 1e-4, 0.5, 0.85, 0.98):
        solution = jr.birank(graph, rows, alpha=alpha, tol=5e-5)
        expected = reference.coupled(ring, rows, 0 * rows, alpha, "symmetric")
        dense.assert_certified(solution, np.concatenate(expected), 5e-5)
        assert min(solution.rows.min(), solution.cols.min()) >= 0
        for found, spread in zip(solution.cols.T, expected[1].T, strict=True):
            assert np.linalg.norm(found - spread) <= 5e-5 * np.linalg.norm(spread)


def test_pagerank_and_its_limit_on_steps(ring):
    graph, priors = jr.prepare(ring), np.ones((NODES, 2), "f4")
    assert takes_the_start(lambda x: jr.pagerank(graph, x).scores, priors)
    ranking = jr.pagerank(graph, priors)
    error = abs(ranking.scores[:, 0] - reference.pagerank(ring, np.ones(NODES), 0.85)).sum()
    assert error <= ranking.error_bound[0] <= 1e-5
    for most in (0, 1, 5):
        unfinished = jr.pagerank(graph, priors, max_iter=most, allow_unconverged=True)
        assert unfinished.iterations.tolist() == [most] * 2
        errors = abs(unfinished.scores - ranking.scores).sum(axis=0)
        assert (errors <= unfinished.error_bound + 1e-5).all()


@pytest.mark.slow(but=["walk"])
@pytest.mark.parametrize("normalize", ["symmetric", "walk", "mean"])
def test_the_unrolled_loop_of_an_accelerator(normalize):
    rng = np.random.default_rng(1)
    W = scipy.sparse.random_array((50, 30), density=0.1, rng=rng, dtype="f4").tocsr()
    graph, priors = jr.prepare(W, platform="cuda"), [rng.random(n, "f4") for n in W.shape]

    def rank(alpha, max_iter):
        return jr.birank(graph, *priors, alpha, None, normalize, max_iter=max_iter)

    with choosing("cuda"):
        assert takes_the_start(rank, 0.7, 50)
        solution, cut_short = (jax.jit(rank)(0.7, most) for most in (50, 3))
    expected = np.concatenate(reference.coupled(W, *priors, 0.7, normalize))
    dense.assert_certified(solution, expected, 1e-5)
    assert (solution.iterations, cut_short.iterations) == (10, 3)
    assert np.isnan(cut_short.rows).all()


def test_a_cpu_goes_without_for_one_column_or_if_a_side_is_dense(ring):
    for W, batch in [
        (ring, ()),
        (np.tile(np.eye(100), (NODES // 100, 1)), (2,)),
        (np.ones((4, 3)), (2,)),
    ]:
        rank = partial(jr.birank, jr.prepare(W, platform="cpu"))
        assert not takes_the_start(rank, np.ones((W.shape[0], *batch)))
