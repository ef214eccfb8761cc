"""Bad input and failed solves: an error where values are concrete, NaN where they are traced."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose, assert_array_equal

import jaxrank as jr
from tests.graphs import CHAIN, FORK, PATH, awkward

ONES = np.ones(3, np.float32)
ROW_NORMALIZED_PATH = PATH / PATH.sum(axis=1, keepdims=True)
LONG_PATH = awkward(40)["path"]


def with_entry(x, at, value):
    x = np.array(x, float)
    x[at] = value
    return x


def stray(row, col):
    return BCOO((jnp.ones(2), jnp.array([[0, 0], [row, col]])), shape=(2, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"H": with_entry(FORK, (0, 2), -1)}, "H has the weight -1.0 at edge (0, 2)"),
        ({"H": with_entry(FORK, (1, 0), np.nan)}, "H has the weight nan at edge (1, 0)"),
        ({"H": with_entry(FORK, (1, 0), np.inf)}, "H has the weight inf at edge (1, 0)"),
        ({"H": with_entry(FORK, (1, 0), 1e60)}, "finite in float32"),
        ({"H": FORK.astype(float) * 1e-60}, "between 1e-25 and 1e+25"),
        ({"H": FORK * np.float32(1e-39)}, "between 1e-25 and 1e+25"),
        ({"H": FORK * 3e38}, "between 1e-25 and 1e+25"),
        ({"H": FORK * 1j}, "H must be a dense array of real numbers, but has dtype complex64"),
        ({"H": ONES}, "H must be a matrix, but has shape (3,)"),
        ({"H": BCOO.fromdense(FORK, n_batch=1)}, "n_batch=1"),
        ({"row_prior": np.ones(4)}, "row_prior must have shape (3,) or (3, batch)"),
        ({"col_prior": np.ones((3, 1, 1))}, "but has shape (3, 1, 1)"),
        (
            {"row_prior": np.ones((3, 2)), "col_prior": np.ones((3, 4))},
            "col_prior has shape (3, 4)",
        ),
        ({"row_prior": scipy.sparse.eye(3)}, "row_prior must be a dense array"),
        ({"row_prior": with_entry(ONES, 1, np.nan)}, "row_prior[1] is nan"),
        ({"col_prior": with_entry(ONES, 2, -np.inf)}, "col_prior[2] is -inf"),
        (
            {"row_prior": with_entry(ONES, 0, np.inf), "alpha": 1, "beta": 0.5},
            "row_prior[0] is inf",
        ),
        ({"alpha": -0.1}, "alpha must be between 0 and 1, but is -0.1"),
        ({"alpha": np.nan}, "alpha must be between 0 and 1, but is nan"),
        ({"alpha": [0.1, 0.2]}, "alpha has length 2, but there are 3 nodes"),
        ({"alpha": np.ones((3, 1))}, "alpha must be a number or a vector"),
        ({"beta": [0.1, 1.5, 0]}, "beta must be between 0 and 1, but is 1.5 at node 1"),
        ({"alpha": [0.1, 0.2, np.nan]}, "but is nan at node 2"),
        ({"alpha": [0.5, 1, 0], "beta": 1}, "alpha=1.0 at node 1 and beta=1.0"),
        ({"H": FORK[:2], "row_prior": None, "alpha": [0.1, 0.2]}, "give a beta for the columns"),
        ({"normalize": (1, 2, 3)}, "two finite exponents"),
        ({"normalize": (np.nan, 0)}, "two finite exponents"),
        ({"normalize": (200, 0.5)}, "as must the sum's powers"),
        ({"beta": jnp.float32(1.5)}, "beta must be between 0 and 1, but is 1.5"),
        ({"alpha": 1}, "alpha * beta must be below 1"),
        ({"alpha": 1 - 1e-12}, "below 1 in float32"),
        (
            {"normalize": "sym"},
            "normalize must be one of None, 'symmetric', 'walk', 'mean', 'bgrm', not 'sym'",
        ),
        ({"normalize": False}, "not False"),
        ({"method": "cg"}, "method must be one of 'auto', 'power', not 'cg'"),
        ({"tol": -1}, "tol must be at least 0, but is -1"),
        ({"max_iter": 2.5}, "max_iter must be a whole number, but is 2.5"),
        ({"init": ONES}, "init must be a Solution or a pair"),
        ({"init": (ONES, None)}, "init must be a Solution or a pair"),
        ({"init": (ONES, ONES[:2])}, "init[1] must have shape (3,)"),
        ({"init": (ONES, np.ones((3, 2)))}, "the batch sizes differ"),
        ({"init": (ONES * np.nan, ONES)}, "init[0] must be finite"),
    ],
)
def test_bad_arguments(arguments, message):
    sound = {"H": FORK, "row_prior": ONES, "col_prior": ONES, "normalize": "walk"}
    with pytest.raises(ValueError, match=re.escape(message)):
        jr.solve(**{**sound, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prior": [2, 0, -1]}, "prior must be non-negative, but prior[2] is -1"),
        ({"prior": [0, 0, 0]}, "prior must have a positive entry, but is all zero"),
        ({"prior": np.eye(3, 4)}, "all zero in column 3"),
        ({"alpha": 1}, "alpha must be below 1"),
        ({"W": FORK[:2]}, "W must be square, but has shape (2, 3)"),
        ({"W": with_entry(FORK, (0, 2), -1)}, "W has the weight -1.0 at edge (0, 2)"),
    ],
)
def test_bad_arguments_to_pagerank(arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        jr.pagerank(**{"W": FORK, **arguments})


def test_propagate_needs_a_square_matrix():
    with pytest.raises(ValueError, match="H must be square"):
        jr.propagate(FORK[:2], ONES[:2])


@pytest.mark.slow
@pytest.mark.parametrize("entry", [(1, 2), (-1, 0), (2, 2)])
def test_an_index_out_of_range(entry):
    with pytest.raises(ValueError, match=re.escape(f"W has an entry at {entry}")):
        jr.prepare(stray(*entry))
    with pytest.raises(ValueError, match=re.escape(f"W has an entry at {entry}")):
        jax.grad(lambda H: jr.birank(H).rows[0], allow_int=True)(stray(*entry))
    solution = jax.jit(lambda H: jr.birank(jr.prepare(H).with_weights(jnp.ones(2))))(stray(*entry))
    assert solution.status == jr.Status.BAD_INPUT
    assert np.isnan(solution.rows).all()


def test_too_many_entries_are_refused_before_any_allocation():
    def huge(weights, indices):
        return jr.prepare(BCOO((weights, indices), shape=(10, 10)))

    count = 2**31 + 1
    with pytest.raises(ValueError, match="2,147,483,649 entries, over the limit"):
        jax.eval_shape(
            huge, jax.ShapeDtypeStruct((count,), "f4"), jax.ShapeDtypeStruct((count, 2), "i4")
        )
    with pytest.raises(ValueError, match="1,000,000,000,000 rows, over the limit"):
        jr.prepare(scipy.sparse.coo_array((10**12, 3)))


def test_bad_new_weights():
    with pytest.raises(ValueError, match=re.escape("weights must have shape (4,)")):
        jr.prepare(FORK).with_weights(ONES)
    with pytest.raises(ValueError, match=re.escape("weights has the weight -1 at edge (0, 2)")):
        jr.prepare(FORK).with_weights([1, -1, 1, 1])


@pytest.mark.slow
def test_concrete_mistakes_still_raise_under_jit_and_grad():
    with pytest.raises(ValueError, match="prior must be finite"):
        jax.jit(lambda alpha: jr.pagerank(FORK, ONES * np.nan, alpha))(0.5)
    with pytest.raises(ValueError, match="alpha must be between"):
        jax.grad(lambda alpha: jr.pagerank(FORK, alpha=alpha).scores[0])(2.0)
    with pytest.raises(jr.ConvergenceError, match="diverges"):
        jax.grad(lambda alpha: jr.solve(ROW_NORMALIZED_PATH, ONES, None, alpha).rows[0])(0.85)


def test_divergence_gives_the_cause_and_the_cure():
    message = r"diverges: alpha \* sigma = 1.202.*lower alpha below 0.7071, or pass normalize="
    for options in ({}, {"method": "power"}, {"allow_unconverged": True}):
        with pytest.raises(jr.ConvergenceError, match=message):
            jr.solve(ROW_NORMALIZED_PATH, ONES, **options)
    with pytest.raises(jr.ConvergenceError, match=r"lower sqrt\(alpha \* beta\) below 0.7071"):
        jr.solve(ROW_NORMALIZED_PATH, ONES, alpha=1, beta=0.6)


@pytest.mark.slow
def test_propagate_says_diverges_only_where_that_is_proved():
    with pytest.raises(jr.ConvergenceError, match="diverges"):
        jr.propagate(PATH, ONES)
    with pytest.raises(jr.ConvergenceError, match="cannot be shown to converge"):
        jr.propagate(5 * CHAIN, ONES)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_iter": 2}, "after 2 steps; raise max_iter"),
        ({"tol": 1e-9}, "float32 cannot show an error under .*raise tol"),
        ({"alpha": 1 - 1e-7}, "alpha is too near its limit"),
        ({"row_prior": np.full(40, 3e38), "col_prior": np.full(40, 3e38)}, "overflow"),
    ],
)
def test_a_solve_that_cannot_finish(options, message):
    with pytest.raises(jr.ConvergenceError, match=message):
        jr.birank(LONG_PATH, **options)


def test_traced_failures_are_nan_in_the_value_and_every_gradient():
    graph = jr.prepare(ROW_NORMALIZED_PATH)

    def total(weights, prior, alpha, tol, max_iter):
        solution = jr.solve(
            graph.with_weights(weights), prior, None, alpha, tol=tol, max_iter=max_iter
        )
        return solution.rows.sum(), solution

    step = jax.jit(jax.grad(total, (0, 1, 2), has_aux=True))
    sound = {
        "weights": graph.weights,
        "prior": np.arange(3.0),
        "alpha": 0.5,
        "tol": 1e-5,
        "max_iter": 99,
    }
    for change, status in [
        ({"alpha": 0.85}, jr.Status.DIVERGES),
        ({"max_iter": 1}, jr.Status.UNFINISHED),
        ({"tol": 1e-9}, jr.Status.IMPRECISE),
        ({"alpha": -0.5}, jr.Status.BAD_INPUT),
        ({"alpha": 1.0}, jr.Status.BAD_INPUT),
        ({"tol": np.nan}, jr.Status.BAD_INPUT),
        ({"prior": with_entry(ONES, 1, np.nan)}, jr.Status.BAD_INPUT),
        ({"weights": np.array([1, -1e-3, 1, 1.0])}, jr.Status.BAD_INPUT),
        ({"weights": np.array([1, np.nan, 1, 1.0])}, jr.Status.BAD_INPUT),
    ]:
        slopes, solution = step(*{**sound, **change}.values())
        assert (solution.status, solution.converged) == (status, False), change
        assert all(np.isnan(x).all() for x in (solution.rows, solution.cols, *slopes)), change
    slopes, solution = step(*sound.values())
    assert all(np.isfinite(x).all() for x in (solution.rows, *slopes))


def test_a_failed_column_leaves_the_others_alone():
    priors = np.array([[1, 0, 1, np.nan], [0, 0, 0, 0], [0, 0, -1, 1]])
    ranking = jax.jit(lambda priors: jr.pagerank(PATH, priors, 0.5))(priors)
    assert_array_equal(ranking.converged, [True, False, False, False])
    assert_allclose(ranking.scores[:, 0], np.array([7, 4, 1]) / 12, rtol=1e-5)
    assert np.isnan(ranking.scores[:, 1:]).all()


@pytest.mark.slow
def test_an_unfinished_derivative_is_nan_even_where_the_value_is_kept():
    def score(alpha):
        return jr.birank(LONG_PATH, alpha=alpha, max_iter=2, allow_unconverged=True).rows[0]

    value, slope = jax.value_and_grad(score)(0.85)
    assert np.isfinite(value)
    assert np.isnan(slope)
    assert np.isnan(jax.jacfwd(score)(0.85))
