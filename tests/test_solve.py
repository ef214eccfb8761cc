"""What `solve` and `propagate` do with each kind of argument."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import PATH, awkward, random_graph

RNG = np.random.default_rng(0)
W = random_graph(RNG, (12, 17), 1, density=0.3).astype(np.float32)
ROW_PRIOR, COL_PRIOR = RNG.random(12, np.float32), RNG.random(17, np.float32)
EXPECTED = dense.solve(W, ROW_PRIOR, COL_PRIOR, 0.85, 0.85, "symmetric")


def solve(*priors, **options):
    return jr.solve(W, *(priors or (ROW_PRIOR, COL_PRIOR)), normalize="symmetric", **options)


def test_pair():
    solution = jr.solve([[1.0]], [1.0], [0.0], alpha=0.5)
    dense.assert_certified(solution, np.array([2, 1]) / 3, 1e-5)
    assert solution.rows.shape == solution.cols.shape == (1,)
    assert solution.status.shape == solution.error_bound.shape == solution.iterations.shape == ()


def test_a_start_at_the_answer_takes_no_steps():
    solution = jr.solve([[1.0]], [1.0], [0.0], alpha=0.5, init=([2 / 3], [1 / 3]))
    dense.assert_certified(solution, np.array([2, 1]) / 3, 1e-5)
    assert solution.iterations == 0


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "power"])
def test_a_near_start_saves_steps_and_a_wild_one_does_no_harm(method):
    cold, warm = solve(method=method), solve(method=method, init=solve(alpha=0.8499))
    dense.assert_certified(warm, EXPECTED, 1e-5)
    assert warm.iterations < cold.iterations
    for scale in (-3, 1e30):
        start = scale * ROW_PRIOR, scale * COL_PRIOR
        dense.assert_certified(solve(method=method, init=start), EXPECTED, 1e-5)


@pytest.mark.slow
def test_power_is_the_simultaneous_update():
    S, rows, cols = dense.normalized(W, "symmetric"), ROW_PRIOR, COL_PRIOR
    for _ in range(3):
        rows, cols = 0.85 * S @ cols + 0.15 * ROW_PRIOR, 0.85 * S.T @ rows + 0.15 * COL_PRIOR
    solution = solve(
        method="power", init=(ROW_PRIOR, COL_PRIOR), max_iter=3, allow_unconverged=True
    )
    assert_allclose(dense.scores(solution), np.r_[rows, cols], rtol=1e-5)
    assert solve().iterations * 5 < solve(method="power").iterations


@pytest.mark.slow
def test_a_missing_prior_is_zero():
    expected = dense.solve(W, 0 * ROW_PRIOR, COL_PRIOR, 0.85, 0.85, "symmetric")
    dense.assert_certified(solve(None, COL_PRIOR), expected, 1e-5)


def test_zero_priors_give_exact_zeros_from_any_start():
    solution = solve(0 * ROW_PRIOR, 0 * COL_PRIOR, init=(ROW_PRIOR, COL_PRIOR))
    dense.assert_certified(solution, 0 * EXPECTED, 0)


@pytest.mark.slow
@pytest.mark.parametrize("width", [0, 1, 300])
def test_a_vector_serves_a_whole_batch(width):
    priors = np.random.default_rng(1).standard_normal((12, width), np.float32)
    solution = solve(priors, COL_PRIOR)
    assert solution.cols.shape == (17, width)
    assert solution.status.shape == solution.error_bound.shape == (width,)
    expected = dense.solve(W, priors, np.tile(COL_PRIOR[:, None], width), 0.85, 0.85, "symmetric")
    dense.assert_certified(solution, expected, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (2, 0), (2, 3), (0, 2000)])
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "traced"])
def test_graphs_with_no_edges(shape, transform):
    solution = transform(jr.solve)(np.zeros(shape), np.ones(shape[0]), np.ones(shape[1]), 0.75)
    assert solution.converged
    assert_allclose(dense.scores(solution), np.full(sum(shape), 0.25), rtol=1e-6)


@pytest.mark.slow
def test_nodes_out_of_reach_score_exactly_zero():
    two_parts = scipy.sparse.block_diag([scipy.sparse.coo_array(PATH)] * 2)
    assert not jr.propagate(two_parts, np.eye(6)[0], normalize="walk").scores[3:].any()


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("weights", "prior", "result"),
    [
        ("float32", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("float64", "float32", "float64"),
        ("int8", "float32", "float32"),
        ("bool", "int32", "float64"),
        ("float16", "float16", "float32"),
    ],
)
def test_the_result_has_the_inputs_precision(weights, prior, result):
    matrix, vector = np.ceil(W).astype(weights), np.arange(12).astype(prior)
    solution = jr.solve(matrix, vector, normalize="walk")
    assert solution.rows.dtype == solution.error_bound.dtype == result
    expected = dense.solve(matrix, vector, 0 * COL_PRIOR, 0.85, 0.85, "walk")
    dense.assert_certified(solution, expected, dense.default_tol(result, 0))


@pytest.mark.slow
def test_a_graph_prepared_in_float32_is_exact_in_float64():
    graph, priors = jr.prepare(W), (ROW_PRIOR.astype(float), COL_PRIOR.astype(float))
    with jax.enable_x64():
        dense.assert_certified(jr.solve(graph, *priors, normalize="symmetric"), EXPECTED, 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "traced"])
def test_half_precision_keeps_counting(transform):
    star = np.zeros((1001, 1001), np.float32)
    star[0, 1:] = star[1:, 0] = 1
    scores = transform(jr.pagerank)(
        jnp.asarray(star, jnp.bfloat16), jnp.ones(1001, jnp.bfloat16)
    ).scores
    assert scores.dtype == jnp.float32
    assert_allclose(scores[0], (0.15 / 1001 + 0.85) / 1.85, rtol=1e-5)


def test_propagate_finds_the_norm_that_contracts():
    """Both have σ near 7, yet are stochastic."""
    into_hub = awkward(50)["out star"]
    for H, norm in [(into_hub, 1), (into_hub.T, np.inf)]:
        ranking = jr.propagate(H, np.ones(50))
        assert ranking.norm == norm
        dense.assert_certified(ranking, dense.propagate(H, np.ones(50), 0.85, None), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cycle", "chain"])
def test_the_default_method_is_never_far_behind_plain_iteration(name):
    """No Krylov method can gain on these. A default step is two products."""
    graph, seed = jr.prepare(awkward(1000)[name]), np.eye(1000)[0]
    for alpha in (0.85, 0.99):
        default, plain = (
            jr.pagerank(graph, seed, alpha, method=method) for method in ("auto", "power")
        )
        assert 2 * default.iterations <= plain.iterations + np.log(1e-3) / np.log(alpha) + 4
        assert_allclose(default.scores, plain.scores, atol=2e-6)


SAME_BITS = """
import jax, numpy as np, scipy.sparse, jaxrank as jr
rng = np.random.default_rng(2)
matrix = scipy.sparse.random_array((20_000, 9000), density=0.001, rng=rng) / 9
prior = rng.random((20_000, 3))

def bits(graph, alpha=0.85):
    solution = jr.solve(graph, prior, alpha=alpha)
    return np.r_[solution.rows, solution.cols, [solution.error_bound]].tobytes()

def slope_bits(graph):
    slope = jax.grad(lambda w, graph: jr.birank(graph.with_weights(w), prior).cols[0].sum())
    return np.asarray(jax.jit(slope)(graph.weights, graph)).tobytes()
"""


def test_a_prepared_graph_gives_the_same_bits_whatever_ran_before_or_beside():
    exec(SAME_BITS, names := {})
    bits, matrix = names["bits"], names["matrix"]
    first, graph = bits(jr.prepare(matrix)), jr.prepare(matrix)
    # A tighter bound on σ, left over from a larger α, would change where the solve stops.
    for alpha in (0.99, 0.1, 0.85):
        assert (bits(graph, alpha) == first) == (alpha == 0.85)
        assert bits(graph) == first
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(bits, [graph] * 8)) == {first}


@pytest.mark.slow
def test_a_prepared_graph_gives_the_same_bits_in_another_process():
    show = "graph = jr.prepare(matrix); print(bits(graph) + slope_bits(graph))"
    command = [sys.executable, "-c", SAME_BITS + show]
    with ThreadPoolExecutor(2) as threads:
        assert len(set(threads.map(subprocess.check_output, [command] * 2))) == 1


def test_scores_are_the_same_once_their_crop_is_compiled():
    graph = jr.prepare([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    for scale in range(1, 50):
        scores = jr.propagate(graph, [12.0 * scale, 0, 0], 0.5, "walk").scores
        assert_allclose(scores, scale * np.array([7, 4, 1]), rtol=1e-5)
