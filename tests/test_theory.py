import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import PATH, random_graph

ROW_NORMALIZED_PATH = PATH / PATH.sum(axis=1, keepdims=True)
SEED = np.eye(3)[0]


def doubly_stochastic(rng, size):
    shuffles = sum(np.eye(size)[rng.permutation(size)] for _ in range(2))
    return (shuffles + shuffles.T) / 4


@pytest.mark.usefixtures("x64")
def test_iterate_is_the_papers_loop_in_each_column():
    rng = np.random.default_rng(0)
    H = random_graph(rng, (5, 8), density=0.5) / 4
    row_priors, col_prior = rng.random((5, 3)) * [1, 1e2, 1e4], rng.random(8)
    path = jr.theory.iterate(H, row_priors, col_prior, 0.7, 1e-6)
    for column, row_prior in enumerate(row_priors.T):
        rows, cols, changes = row_prior, col_prior, []
        while not changes or changes[-1] > 1e-6:
            new = 0.7 * H @ cols + 0.3 * row_prior, 0.7 * H.T @ rows + 0.3 * col_prior
            changes.append(np.abs(new[0] - rows).sum() + np.abs(new[1] - cols).sum())
            rows, cols = new
        assert path.steps[column] == len(changes)
        assert_allclose(path.changes[: len(changes), column], changes, rtol=1e-4)
        assert np.isnan(path.changes[len(changes) :, column]).all()
        assert_allclose(np.r_[path.rows, path.cols][:, column], np.r_[rows, cols], rtol=1e-12)


@pytest.mark.slow
def test_the_row_normalized_path_blows_up():
    for function in (jr.theory.iterate, jr.theory.iteration_bound):
        with pytest.raises(jr.ConvergenceError, match=r"diverges.*below 0\.7071"):
            function(ROW_NORMALIZED_PATH, SEED, SEED, 0.85, 1e-3)
    path = jr.theory.iterate(
        ROW_NORMALIZED_PATH, SEED, SEED, 0.85, 1e-3, max_iter=60, allow_unconverged=True
    )
    assert not path.converged
    assert_allclose(path.changes[59] / path.changes[57], 2 * 0.85**2, rtol=1e-3)
    traced = jax.jit(lambda alpha: jr.theory.iterate(ROW_NORMALIZED_PATH, SEED, SEED, alpha, 1e-3))
    assert np.isnan(traced(0.85).rows).all()


def test_running_out_of_steps():
    with pytest.raises(jr.ConvergenceError, match="after 3 steps; raise delta or max_iter"):
        jr.theory.iterate(PATH, SEED, SEED, 0.85, 1e-3, "walk", max_iter=3)


@pytest.mark.usefixtures("x64")
@pytest.mark.slow
def test_the_corrected_bound_holds_and_is_tight_where_the_printed_one_fails():
    rng, reached, printed_exceeded = np.random.default_rng(1), 0, 0
    for _ in range(100):
        size, alpha, delta = rng.integers(2, 20), rng.uniform(0.05, 0.95), 10 ** rng.uniform(-8, -2)
        problem = doubly_stochastic(rng, size), rng.random(size), np.zeros(size), alpha, delta
        path, bound = jr.theory.iterate(*problem), jr.theory.iteration_bound(*problem)
        printed = math.log(delta / float(np.asarray(path.changes)[0])) / math.log(alpha)
        assert path.steps <= bound == 1 + math.ceil(printed)
        reached += path.steps == bound
        printed_exceeded += path.steps > math.ceil(printed)
    assert reached > 50
    assert printed_exceeded > 50


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("normalize", dense.NORMALIZATIONS)
def test_the_bound_holds_for_any_matrix(normalize):
    rng = np.random.default_rng(2)
    for _ in range(30):
        H = random_graph(rng, rng.integers(2, 25, 2), 1)
        alpha = rng.uniform(0.1, 0.95) / max(dense.sigma(H, normalize), 1)
        problem = H, rng.standard_normal(len(H)), rng.random(len(H.T)), alpha, 1e-7, normalize
        assert jr.theory.iterate(*problem).steps <= jr.theory.iteration_bound(*problem)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_the_bound_in_closed_form():
    """On PATH from seed 0, Δ₁ = 2α and σ = √2."""
    expected = 1 + math.ceil(math.log(1e-4 / math.sqrt(6)) / math.log(0.5 * math.sqrt(2)))
    assert jr.theory.iteration_bound(PATH, SEED, None, 0.5, 1e-4) == expected
    assert jr.theory.iteration_bound(PATH, SEED, None, 0.5, 1.0) == 1
    assert jr.theory.iteration_bound(PATH, SEED, None, 0, 1e-4, init=(2 * SEED, SEED)) == 2
    with pytest.raises(ValueError, match="delta must be above 0"):
        jr.theory.iteration_bound(PATH, SEED, None, 0.5, 0)


@pytest.mark.parametrize("normalize", [None, "bgrm", "walk"])
def test_max_alpha_is_tight_and_errs_low(normalize):
    rng = np.random.default_rng(3)
    for index in range(30):
        H = random_graph(rng, rng.integers(1, 40, 2), (0, 2, 8)[index % 3]).astype("f4")
        limit = 1 / max(dense.sigma(H, normalize), 1)
        assert limit * (1 - 1e-3) <= float(jr.theory.max_alpha(H, normalize)) <= limit * (1 + 1e-12)
