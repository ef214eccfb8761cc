"""An α for each node, and free exponents, against dense float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import PATH, awkward, mixed_priors, random_graph
from tests.test_compilation import recorded
from tests.test_gradients import DIRECTED, RECTANGLE, TARGET, assert_trees_close

SIZE = 30
PAIRS = [(0.25, 0.25), (0.3, 0.7), (0.9, 0.1), (0, 0.5), (0.7, 0.8), (-0.2, 0.6), (1.5, 0.1)]


def graphs(rng, square):
    yield from awkward(SIZE).items()
    for index in range(9):
        shape = (SIZE, SIZE) if square else rng.integers(1, 45, 2)
        W = random_graph(rng, shape, decades=(0, 2, 8)[index % 3])
        yield f"random {index}", W + W.T if square and index % 2 else W


def for_each_node(rng, size, most):
    """Some are 0, and one is the most."""
    alphas = most * rng.random(size) * (rng.random(size) < 0.8)
    alphas[0] = most
    return alphas


@pytest.mark.slow(but=["symmetric"])
@pytest.mark.parametrize("normalize", ["symmetric", "walk", "mean", None])
def test_an_alpha_for_each_row_and_a_beta_for_each_column(normalize):
    rng = np.random.default_rng(0)
    for name, W in graphs(rng, square=False):
        W, limit = W.astype("f4"), 1 / max(dense.sigma(W, normalize), 1)
        priors = [mixed_priors(rng, size).astype("f4") for size in W.shape]
        for gain in (0.01, 0.85, 0.99):
            alphas = [for_each_node(rng, size, gain * limit) for size in W.shape]
            solution, tol = (
                jr.solve(W, *priors, *alphas, normalize),
                dense.default_tol("float32", gain),
            )
            dense.assert_certified(solution, dense.solve(W, *priors, *alphas, normalize), tol, name)


@pytest.mark.slow(but=["float32"])
def test_an_alpha_for_each_node_of_one_side(dtype):
    rng = np.random.default_rng(1)
    for name, W in graphs(rng, square=True):
        W, prior = W.astype(dtype), np.abs(mixed_priors(rng, SIZE)).astype(dtype)
        for gain in (0.01, 0.85, 0.99):
            alpha, tol = for_each_node(rng, SIZE, gain), dense.default_tol(dtype, gain)
            expected = dense.propagate(W, prior, alpha, "mean")
            dense.assert_certified(jr.propagate(W, prior, alpha, "mean"), expected, tol, name)
            expected = np.stack([dense.pagerank(W, x, alpha) for x in prior.T], axis=1)
            dense.assert_certified(jr.pagerank(W, prior, alpha), expected, tol, name)


@pytest.mark.slow
def test_an_alpha_that_does_the_normalising():
    """The largest α times σ is far over 1, but each row of the operator sums to 0.9."""
    W = np.zeros((SIZE, SIZE), "f4")
    W[0, 1:] = W[1:, 0] = 1
    alpha, prior = 0.9 / W.sum(axis=1), np.arange(SIZE, dtype="f4")
    dense.assert_certified(
        jr.propagate(W, prior, alpha), dense.propagate(W, prior, alpha, None), 1e-5
    )


def test_an_alpha_by_label():
    graph, alpha = jr.prepare(PATH).with_labels("abc"), {"c": 0.2, "a": 0.9, "b": 0.5}
    expected = dense.pagerank(PATH, np.ones(3), np.array([0.9, 0.5, 0.2]))
    for given in (alpha, pd.Series(alpha)):
        dense.assert_certified(jr.pagerank(graph, alpha=given), expected, 1e-5)
    for bad, message in [({"a": 0.5}, "lacks 'b'"), ([0, 2, 0], "is 2 at node 'b'")]:
        with pytest.raises(ValueError, match=message):
            jr.pagerank(graph, alpha=bad)


def spectral_radius(W, normalize):
    return dense.sigma(W.astype(float), (sum(normalize) / 2,) * 2)


def largest_gain(W, normalize, order):
    """Riesz and Thorin's bound, which is exact in the 1-norm and the max-norm."""
    H, share = dense.normalized(W.astype(float), normalize), 1 / float(order)
    return H.sum(axis=0).max() ** share * H.sum(axis=1).max() ** (1 - share)


@pytest.mark.slow(but=["float32-solve"])
@pytest.mark.parametrize("square", [False, True], ids=["solve", "propagate"])
def test_any_exponents(square, dtype):
    rng = np.random.default_rng(2)
    for name, W in graphs(rng, square):
        W = W.astype(dtype)
        priors = [mixed_priors(rng, size).astype(dtype) for size in W.shape]
        for pair in PAIRS:
            limit = float(jr.theory.max_alpha(W, pair))
            assert limit * spectral_radius(W, pair) <= 1 + 1e-9
            for gain in (0.3, 0.85):
                alpha, lopsided, note = gain * limit, 1, (name, pair, gain)
                if square:
                    # The limit is on the mean of two gains, and one equation has just the first.
                    alpha = float(jr.Layer.create(gain, normalize=pair).dampings(W)[0])
                    found = jr.propagate(W, priors[0], alpha, pair)
                    expected = dense.propagate(W, priors[0], alpha, pair)
                else:
                    found = jr.solve(W, *priors, alpha, None, pair)
                    expected = dense.solve(W, *priors, alpha, alpha, pair)
                    lopsided = max(
                        1, *(alpha * largest_gain(x, pair, found.norm) for x in (W, W.T))
                    )
                dense.assert_certified(
                    found, expected, lopsided * dense.default_tol(dtype, 0.9), note
                )


def test_the_limit_on_alpha_is_near_the_true_one():
    W = random_graph(np.random.default_rng(3), (SIZE, SIZE), density=0.3).astype("f4")
    for pair in PAIRS[:5]:
        assert jr.theory.max_alpha(W, pair) * max(spectral_radius(W, pair), 1) > 0.95


@pytest.mark.slow
def test_exponents_that_do_not_contract_give_the_cure():
    W, prior = np.ones((4, 4), "f4"), np.ones(4, "f4")
    for ranker in (jr.solve, jr.propagate):
        with pytest.raises(jr.ConvergenceError, match=r"lower alpha below 0\.5, or pass exponents"):
            ranker(W, prior, normalize=(0.25, 0.25))
    ranking = jax.jit(jr.propagate)(W, prior, 0.85, jnp.array([0.25, 0.25]))
    assert ranking.status == jr.Status.UNCERTIFIED
    assert np.isnan(ranking.scores).all()


@pytest.mark.slow
def test_new_exponents_and_alphas_trace_nothing():
    jr.birank(PATH, alpha=[0.1, 0.2, 0.3], normalize=(0.6, 0.7))
    with recorded("jaxpr_trace") as traces:
        jr.birank(PATH, alpha=[0.3, 0.2, 0.1], normalize=(0.4, 0.8))
    assert not traces


def losses(ranker):
    """Ours and the dense one, of the weights, a prior, the α of each node, and the exponents."""
    W = RECTANGLE if ranker == "solve" else DIRECTED
    graph, at, beta = jr.prepare(W), W.nonzero(), np.linspace(0.1, 0.6, W.shape[1])

    def ours(w, prior, alpha, pair):
        weighted = graph.with_weights(w)
        if ranker == "solve":
            solution = jr.solve(weighted, prior, None, alpha, beta * alpha[0], pair)
            scores = jnp.concatenate([solution.rows, solution.cols])
        else:
            options = {"normalize": pair} if ranker == "propagate" else {}
            scores = getattr(jr, ranker)(weighted, prior, alpha, **options).scores
        return jnp.sin(scores) @ TARGET[: len(scores), 0]

    def theirs(w, prior, alpha, pair):
        H = jnp.zeros(W.shape).at[at].set(w)
        if ranker == "solve":
            scores = dense.solve(H, prior, 0 * beta, alpha, beta * alpha[0], pair, jnp)
        elif ranker == "propagate":
            scores = dense.propagate(H, prior, alpha, pair, jnp)
        else:
            scores = dense.pagerank(H, prior, alpha, jnp)
        return jnp.sin(scores) @ TARGET[: len(scores), 0]

    alpha = np.r_[np.linspace(0.6, 0.1, len(W) - 1), 0]
    return ours, theirs, (W[at], np.arange(1.0, len(W) + 1), alpha, np.array([0.3, 0.6]))


@pytest.mark.slow(but=["propagate"])
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("ranker", ["solve", "propagate", "pagerank"])
def test_gradients(ranker):
    *functions, point = losses(ranker)
    assert_trees_close(*(jax.jit(jax.value_and_grad(f, range(4)))(*point) for f in functions), 1e-8)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_second_derivatives_under_vmap():
    *functions, (w, prior, alpha, pair) = losses("solve")

    def curvatures(loss):
        def one(alpha, pair):
            slopes = jax.grad(lambda *x: loss(w, prior, *x), (0, 1))
            return jax.jvp(slopes, (alpha, pair), (alpha + 1, pair))

        return jax.jit(jax.vmap(one))(np.stack([alpha, alpha / 2]), np.stack([pair, pair[::-1]]))

    assert_trees_close(*map(curvatures, functions), 1e-7)


@pytest.mark.slow
def test_a_layers_parameters():
    alpha, prior = np.array([0.2, 0.5, 0.7]), np.arange(3.0)
    for fixed, shapes in [
        (False, [(3,), (2,)]),
        ("alpha", [(2,)]),
        (["normalize"], [(3,)]),
        (True, []),
    ]:
        layer = jr.Layer.create(alpha, normalize=(0.4, 0.8), fixed=fixed)
        assert [leaf.shape for leaf in jax.tree.leaves(layer)] == shapes
        assert hash(jax.tree.structure(layer)) == hash(jax.tree.structure(jax.tree.map(abs, layer)))
        assert_allclose(layer(PATH, prior), dense.propagate(PATH, prior, alpha, (0.4, 0.8)), 1e-4)


@pytest.mark.slow
def test_the_slope_of_a_layers_limit_in_its_exponents():
    """Every degree is 4, so the gain is 4^(1 − p − q)."""
    layer = jr.Layer.create(0.5, normalize=(0.1, 0.4), ranker="birank")
    alpha, slope = jax.jit(jax.value_and_grad(lambda x: x.dampings(np.ones((4, 4)))[0]))(layer)
    assert_allclose([alpha, *slope.exponents], [0.25, *[0.25 * np.log(4)] * 2], rtol=1e-4)


@pytest.mark.slow
def test_a_layer_recovers_planted_exponents_and_alphas():
    rng = np.random.default_rng(4)
    W = np.ceil(random_graph(rng, (12, 12), 1, density=0.7) + np.eye(12)).astype("f4")
    graph, priors, alpha = jr.prepare(W), rng.random((12, 8), "f4"), rng.uniform(0.4, 0.8, 12)
    target = dense.propagate(W, priors, alpha, (0.5, 0.6)).astype("f4")
    start = jr.Layer.create(np.full(12, 0.5), normalize=(0.7, 0.7))
    found = jr.fit(lambda layer: ((layer(graph, priors) - target) ** 2).mean(), start).params
    assert_allclose([*found.dampings(graph)[0], *found.exponents], [*alpha, 0.5, 0.6], atol=5e-3)
