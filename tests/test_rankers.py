"""Small cases with exact answers, of kinds that ranking libraries have got wrong."""

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import CHAIN, FORK, PATH, random_graph

WEIGHTED_FORK = FORK * [[0, 0.75, 0.25], [1, 1, 1], [1, 1, 1]]
REPEATED_FORK = scipy.sparse.coo_array((np.ones(5), ([0, 0, 0, 1, 2], [1, 1, 2, 0, 0])))


@pytest.mark.parametrize(
    ("W", "prior", "alpha", "proportions"),
    [
        pytest.param(PATH, None, 0.99, [299, 596, 299], id="alpha near 1"),
        pytest.param(CHAIN, [0, 0, 1], 0.5, [0, 0, 1], id="dead ends return to the seeds"),
        pytest.param(CHAIN, None, 0.5, [4, 6, 7], id="dead ends, uniform prior"),
        pytest.param(CHAIN, [1, 0, 0], 0.5, [4, 2, 1], id="edges are walked forwards"),
        pytest.param(np.zeros((2, 2)), None, 0.5, [1, 1], id="no edges"),
        pytest.param(WEIGHTED_FORK, [1, 0, 0], 0.5, [8, 3, 1], id="weights"),
        pytest.param(REPEATED_FORK, None, 0.5, [24, 17, 13], id="repeated edges"),
        pytest.param([[0, 1], [1, 1]], None, 0.5, [2, 3], id="a loop counts once"),
        pytest.param(PATH, np.eye(3), 0.5, [[7, 2, 1], [4, 8, 4], [1, 2, 7]], id="many seeds"),
        pytest.param(FORK, [5, 3, 0], 0, [5, 3, 0], id="alpha of 0"),
    ],
)
def test_pagerank(W, prior, alpha, proportions):
    expected = proportions / np.sum(proportions, axis=0)
    dense.assert_certified(
        jr.pagerank(W, prior, alpha), expected, dense.default_tol("float32", alpha)
    )


def test_the_tolerance_does_not_grow_with_the_graph():
    W = scipy.sparse.block_diag([PATH, scipy.sparse.coo_array((1997, 1997))])
    ranking = jr.pagerank(W, np.eye(2000)[0], 0.5, tol=1e-3)
    dense.assert_certified(ranking, np.r_[7, 4, 1, np.zeros(1997)] / 12, 1e-3)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "traced"])
def test_no_nodes(transform):
    ranking = transform(jr.pagerank)(np.zeros((0, 0)))
    assert ranking.scores.shape == (0,)
    assert ranking.converged


def test_propagate_takes_a_prior_of_either_sign():
    ranking = jr.propagate(PATH, [2, 0, -1], 0.5, "walk")
    dense.assert_certified(ranking, np.array([13, 4, -5]) / 12, 1e-5)


def test_pagerank_resumes_from_its_own_scores_despite_dead_ends():
    W = random_graph(np.random.default_rng(0), (40, 40), 1, density=0.05).astype("f4")
    expected = dense.pagerank(W, np.ones(40), 0.85)
    ranking = jr.pagerank(W, tol=1e-4, init=jr.pagerank(W))
    dense.assert_certified(ranking, expected, 1e-4)
    assert ranking.iterations == 0
    dense.assert_certified(jr.pagerank(W, tol=1e-4, init=np.zeros(40)), expected, 1e-4)


def test_biranks_default_priors():
    W, prior = (
        random_graph(np.random.default_rng(1), (4, 5), 1, density=0.6).astype("f4"),
        np.arange(4),
    )
    uniform = dense.solve(W, np.full(4, 1 / 4), np.full(5, 1 / 5), 0.85, 0.6, "symmetric")
    dense.assert_certified(jr.birank(W, beta=0.6), uniform, 1e-5)
    one_sided = dense.solve(W, prior, np.zeros(5), 0.85, 0.85, "symmetric")
    dense.assert_certified(jr.birank(W, prior), one_sided, 1e-5)


def test_scores_sum_to_one_on_a_million_nodes():
    size = 10**6
    ranking = jr.pagerank(
        scipy.sparse.eye_array(size, k=1) + scipy.sparse.eye_array(size, k=1 - size)
    )
    assert_allclose(ranking.scores, 1 / size, rtol=1e-6)
