import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import random_graph


def by_definition(W, prior, alpha, xp=np):
    scores = xp.linalg.solve(xp.eye(len(W)) - alpha * W.T, prior)
    return scores / xp.linalg.norm(scores, axis=0)


def test_it_agrees_with_networkx():
    """The second graph has no cycle, so it converges far above 1 / σ."""
    for G, alpha in [(nx.karate_club_graph(), 0.03), (nx.gn_graph(50, seed=0), 0.9)]:
        expected = nx.katz_centrality(G, alpha, tol=1e-12, weight="weight")
        assert_allclose(
            jr.katz(jr.from_networkx(G), alpha=alpha).scores, [*expected.values()], 1e-4
        )


@pytest.mark.slow
def test_networkxs_beta_and_unscaled_scores():
    G, beta = nx.gnp_random_graph(30, 0.1, 0, directed=True), {i: i % 3 for i in range(30)}
    expected = nx.katz_centrality(G, 0.2, beta, tol=1e-12, normalized=False)
    found = jr.katz(jr.from_networkx(G), beta, 0.2, normalized=False)
    assert_allclose(found.scores, [*expected.values()], rtol=1e-4, atol=1e-5)
    assert_allclose(jr.katz([[0, 1], [0, 0]], 2.0, 0.5, normalized=False).scores, [2, 3], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["symmetric", "directed", "nearly acyclic"])
def test_the_bound_holds_up_to_the_limit(dtype, shape):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        W = random_graph(rng, (20, 20), 1, density=0.2).astype(dtype)
        W = {"symmetric": W + W.T, "directed": W}.get(shape, np.triu(W) + 1e-3 * W)
        share, prior = (
            rng.choice([0.1, 0.5, 0.9, 0.97]),
            rng.random((20, 2)) ** 8 - 0.1 * (seed % 2),
        )
        alpha = float(np.float32(share / max(abs(np.linalg.eigvals(W)).max(), 0.5)))
        found = jr.katz(W, prior := prior.astype(dtype), alpha)
        expected = by_definition(W.astype(float), prior.astype(float), alpha)
        dense.assert_certified(
            found, expected, max(1e-9, 2000 * np.finfo(dtype).eps / (1 - share) ** 2), seed
        )


@pytest.mark.slow
def test_gradients_where_only_weights_prove_convergence(x64):
    W = np.triu(random_graph(np.random.default_rng(0), (8, 8), 0, density=0.6), 1)
    graph = jr.prepare(W)

    def ours(alpha, weights, prior):
        return jr.katz(graph.with_weights(weights), prior, alpha).scores[-2]

    def theirs(alpha, weights, prior):
        return by_definition(
            jnp.zeros((8, 8)).at[*graph.indices.T].set(weights), prior, alpha, jnp
        )[-2]

    point = 1.5, graph.weights, np.arange(1.0, 9)
    found, expected = (jax.jit(jax.grad(f, (0, 1, 2)))(*point) for f in (ours, theirs))
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-8), found, expected)


@pytest.mark.slow
def test_an_alpha_that_is_too_high():
    with pytest.raises(jr.ConvergenceError, match=r"diverges at alpha = 0.6.*under 0.5 is safe"):
        jr.katz(np.ones((2, 2)), alpha=0.6)
    with pytest.raises(jr.ConvergenceError, match="cannot be shown to converge"):
        jr.katz([[0, 4], [1, 0]], alpha=0.6)
    flagged = jax.jit(jr.katz)(jr.prepare([[0, 4], [1, 0]]), alpha=0.6)
    assert flagged.status == jr.Status.UNCERTIFIED
    assert np.isnan(flagged.scores).all()
    with pytest.raises(ValueError, match="alpha must be at least 0"):
        jr.katz([[1]], alpha=-0.1)
