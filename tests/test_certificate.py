"""Seeded properties: true error ≤ error_bound ≤ tol, against dense float64."""

from functools import partial

import jax
import numpy as np
import pytest

import jaxrank as jr
from tests import dense
from tests.graphs import awkward, mixed_priors, padded_bcoo, random_graph

SIZE = 30
GAINS = (0.0, 0.5, 0.85, 0.99)


def square_graphs(rng):
    yield from awkward(SIZE).items()
    for index in range(12):
        W = random_graph(rng, (SIZE, SIZE), decades=(0, 2, 8)[index % 3])
        yield f"random {index}", W + W.T if index % 2 else W


def any_graphs(rng):
    yield from square_graphs(rng)
    for index in range(18):
        yield f"rectangle {index}", random_graph(rng, rng.integers(1, 45, 2), (0, 2, 8)[index % 3])


def alpha_for(gain, W, normalize):
    return (
        gain
        if normalize in ("symmetric", "walk", "mean")
        else gain / max(dense.sigma(W, normalize), 1)
    )


def check_coupled(solve, graphs, normalize, dtype, rng, rounded=float):
    for name, W in graphs:
        W = W.astype(dtype)
        priors = [mixed_priors(rng, size).astype(dtype) for size in W.shape]
        priors[1][:, 1] = 0
        for gain in GAINS:
            alpha = float(rounded(alpha_for(gain, W, normalize)))
            solution = solve(W, *priors, alpha)
            expected = dense.solve(W, *priors, alpha, alpha, normalize)
            dense.assert_certified(solution, expected, dense.default_tol(dtype, gain), (name, gain))
            assert (dense.scores(solution)[:, [0, 1, 3]] >= 0).all()


def check_single(propagate, normalize, dtype, rng):
    for name, W in square_graphs(rng):
        W, prior = W.astype(dtype), mixed_priors(rng, SIZE).astype(dtype)
        for gain in GAINS:
            alpha = alpha_for(gain, W, normalize)
            ranking = propagate(W, prior, alpha)
            expected = dense.propagate(W, prior, alpha, normalize)
            dense.assert_certified(ranking, expected, dense.default_tol(dtype, gain), (name, gain))
            assert (dense.scores(ranking)[:, [0, 1, 3]] >= 0).all()


@pytest.mark.slow(but=["float32-symmetric", "float64-None"])
@pytest.mark.parametrize("normalize", dense.NORMALIZATIONS)
def test_solve(normalize, dtype):
    rng = np.random.default_rng(1)
    check_coupled(partial(jr.solve, normalize=normalize), any_graphs(rng), normalize, dtype, rng)


@pytest.mark.slow
@pytest.mark.parametrize("normalize", dense.NORMALIZATIONS)
def test_solve_by_power(normalize):
    rng, solve = np.random.default_rng(2), partial(jr.solve, normalize=normalize, method="power")
    check_coupled(solve, any_graphs(rng), normalize, "float32", rng)


@pytest.mark.slow(but=["symmetric"])
@pytest.mark.parametrize("normalize", dense.NORMALIZATIONS)
def test_solve_on_a_traced_matrix(normalize):
    rng, solve = np.random.default_rng(3), jax.jit(partial(jr.solve, normalize=normalize))
    graphs = square_graphs(rng)
    # `jit` rounds α before the solver sees it.
    check_coupled(
        lambda W, *rest: solve(padded_bcoo(W), *rest), graphs, normalize, "float32", rng, np.float32
    )


@pytest.mark.slow(but=["float32-walk"])
@pytest.mark.parametrize("normalize", dense.NORMALIZATIONS)
def test_propagate(normalize, dtype):
    propagate = partial(jr.propagate, normalize=normalize)
    check_single(propagate, normalize, dtype, np.random.default_rng(4))


@pytest.mark.slow
def test_propagate_by_power():
    propagate = partial(jr.propagate, normalize="walk", method="power")
    check_single(propagate, "walk", "float32", np.random.default_rng(5))


@pytest.mark.slow(but=["float32"])
def test_pagerank(dtype):
    rng = np.random.default_rng(6)
    for name, W in square_graphs(rng):
        W, prior = W.astype(dtype), np.abs(mixed_priors(rng, SIZE)).astype(dtype)
        for alpha in GAINS:
            expected = np.stack([dense.pagerank(W, column, alpha) for column in prior.T], axis=1)
            tol = dense.default_tol(dtype, alpha)
            dense.assert_certified(jr.pagerank(W, prior, alpha), expected, tol, (name, alpha))


@pytest.mark.slow
@pytest.mark.parametrize("normalize", ["symmetric", "walk", "mean"])
def test_separate_dampings_and_a_chosen_tolerance(normalize):
    rng = np.random.default_rng(7)
    for name, W in any_graphs(rng):
        W = W.astype(np.float32)
        priors = [mixed_priors(rng, size).astype(np.float32) for size in W.shape]
        for alpha, beta, tol in [(1, 0.5, 1e-5), (0.6, 1, 1e-3), (0, 1, 1e-5), (0.9, 0.2, 0.1)]:
            solution = jr.solve(W, *priors, alpha, beta, normalize, tol=tol)
            dense.assert_certified(
                solution, dense.solve(W, *priors, alpha, beta, normalize), tol, name
            )


def test_a_share_that_float32_would_round_badly():
    expected = dense.solve([[1]], [1], [0], 0.99999, 0.5, None)
    dense.assert_certified(jr.solve([[1]], [1], None, 0.99999, 0.5), expected, 1e-5)


@pytest.mark.slow
def test_a_large_gain_in_one_equation_is_fine_if_the_other_makes_up_for_it():
    W, priors = np.array([[30, 10], [0, 20]], np.float32), np.ones((2, 2), np.float32)
    for beta in (0, 1e-4):
        expected = dense.solve(W, *priors, 0.9, beta, None)
        dense.assert_certified(jr.solve(W, *priors, 0.9, beta), expected, 1e-4)


@pytest.mark.parametrize("alpha", [0.999, 0.9999])
def test_defaults_do_not_fail_near_one(alpha):
    rng = np.random.default_rng(8)
    for name, W in square_graphs(rng):
        W, prior = W.astype(np.float32), rng.random(SIZE, np.float32)
        tol = dense.default_tol("float32", alpha)
        expected = dense.solve(W, prior, prior, alpha, alpha, "walk")
        dense.assert_certified(jr.solve(W, prior, prior, alpha, None, "walk"), expected, tol, name)
        dense.assert_certified(
            jr.pagerank(W, prior, alpha), dense.pagerank(W, prior, alpha), tol, name
        )


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_a_prior_does_not_matter(scale):
    rng = np.random.default_rng(9)
    W = random_graph(rng, (SIZE, SIZE), 2).astype(np.float32)
    prior = (scale * rng.random(SIZE)).astype(np.float32)
    expected = dense.solve(W, prior, prior, 0.85, 0.85, "walk")
    dense.assert_certified(jr.solve(W, prior, prior, normalize="walk"), expected, 1e-5)
    dense.assert_certified(jr.pagerank(W, prior), dense.pagerank(W, prior, 0.85), 1e-5)


@pytest.mark.slow
def test_an_unfinished_iterate_has_a_true_bound():
    rng = np.random.default_rng(10)
    W, prior = awkward(SIZE)["path"], rng.random(SIZE)
    expected = dense.solve(W, prior, prior, 0.9, 0.9, "symmetric")
    for steps in range(2, 8):
        solution = jr.birank(W, prior, prior, 0.9, max_iter=steps, allow_unconverged=True)
        assert (solution.status, solution.iterations) == (jr.Status.UNFINISHED, steps)
        error = np.linalg.norm(dense.scores(solution) - expected) / np.linalg.norm(expected)
        assert solution.error_bound / 20 < error <= solution.error_bound


def test_a_small_share_of_a_small_prior_is_not_lost():
    solution = jr.solve([[1]], np.float32([1e-35]), None, 0.999)
    dense.assert_certified(solution, dense.solve([[1]], [1e-35], [0], 0.999, 0.999, None), 2e-3)


@pytest.mark.slow
def test_a_traced_alpha_that_is_narrower_than_the_solve(dtype):
    alpha = jax.numpy.asarray(0.1, "bfloat16" if dtype == "float32" else "float32")
    solution = jax.jit(lambda alpha: jr.solve(np.ones((1, 1), dtype), [1], None, alpha))(alpha)
    dense.assert_certified(solution, np.array([1, float(alpha)]) / (1 + float(alpha)), 1e-5)


def test_the_steps_do_not_depend_on_the_units_of_the_weights():
    """Seed 0 is left out, since rounding alone moves its steps anywhere from 16 to 22."""
    for seed in range(1, 5):
        W = random_graph(np.random.default_rng(seed), (60, 60), density=0.05).astype("f4")
        steps = [
            jr.propagate(W * unit, np.eye(60, 4, dtype="f4"), 0.95, "walk").iterations.max()
            for unit in np.float32([1, 1e4, 1e-8, 1e20, 1e-20])
        ]
        assert max(steps) <= min(steps) + 1
