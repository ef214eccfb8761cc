import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO, BCSR
from numpy.testing import assert_allclose, assert_array_equal

import jaxrank as jr
from experiments import reference
from tests import dense
from tests.graphs import PATH, random_graph

W = random_graph(np.random.default_rng(0), (7, 9), 1, density=0.4).astype(np.float32)
PRIORS = np.arange(7.0), np.ones(9)
EXPECTED = dense.solve(W, *PRIORS, 0.85, 0.85, "symmetric")

SCIPY_FORMATS = [
    getattr(scipy.sparse, f"{name}_{kind}")
    for name in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
    for kind in ("array", "matrix")
]
JAX_FORMATS = {
    "dense": jnp.asarray,
    "BCOO": BCOO.fromdense,
    "BCSR": BCSR.fromdense,
    "padded BCOO": lambda W: BCOO.fromdense(W, nse=50),
    "padded BCSR": lambda W: BCSR.fromdense(W, nse=50),
    "unsigned BCOO": lambda W: BCOO.fromdense(W, nse=50, index_dtype=jnp.uint8),
}


@pytest.mark.parametrize("convert", [*SCIPY_FORMATS, np.ndarray.tolist, *JAX_FORMATS.values()])
def test_every_format(convert):
    graph = jr.prepare(convert(W))
    assert graph.shape == (7, 9)
    assert_array_equal(graph.to_bcoo().todense(), W)
    dense.assert_certified(jr.birank(graph, *PRIORS), EXPECTED, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", JAX_FORMATS)
def test_every_traced_format(name):
    dense.assert_certified(jax.jit(jr.birank)(JAX_FORMATS[name](W), *PRIORS), EXPECTED, 1e-5)


@pytest.mark.slow
def test_a_matrix_that_a_jitted_function_closes_over():
    for matrix in (scipy.sparse.csr_array(W), BCOO.fromdense(W)):
        solution = jax.jit(lambda prior, H=matrix: jr.birank(H, prior, PRIORS[1]))(PRIORS[0])
        dense.assert_certified(solution, EXPECTED, 1e-5)


def test_entries_keep_their_order_repeats_and_stored_zeros():
    indices, weights = np.array([[1, 2], [0, 0], [1, 2], [0, 1]]), np.array([2.0, 0, 3, 1])
    for matrix in (
        scipy.sparse.coo_array((weights, indices.T)),
        BCOO((weights, indices), shape=(2, 3)),
    ):
        graph = jr.prepare(matrix)
        assert (graph.nnz, graph.T.shape) == (4, (3, 2))
        assert_array_equal(graph.indices, indices)
        assert_array_equal(graph.weights, weights)
        assert_array_equal(graph.T.indices, indices[:, ::-1])
        expected = dense.solve([[0, 1, 0], [0, 0, 5]], [1, 2], [0, 0, 0], 0.1, 0.1, None)
        dense.assert_certified(jr.solve(graph, [1, 2], alpha=0.1), expected, 1e-5)


def test_the_transpose_swaps_the_sides():
    solution = jr.birank(jr.prepare(W).T, *PRIORS[::-1])
    dense.assert_certified(solution, np.roll(EXPECTED, -7), 1e-5)


def test_preparing_leaves_its_input_alone_and_keeps_no_view_of_it():
    matrix = scipy.sparse.random_array((2000, 50), density=0.1, rng=0, format="coo", dtype="f4")
    before = matrix.copy()
    graph = jr.prepare(matrix)
    assert_array_equal(matrix.coords, before.coords)
    matrix.data[:], matrix.row[:] = 7, 0
    assert_array_equal(graph.to_bcoo().todense(), before.toarray())


@pytest.mark.slow
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "traced"])
def test_new_weights_may_break_symmetry(transform):
    graph, weights, prior = jr.prepare(PATH), np.array([9, 1, 0.1, 5], np.float32), np.eye(3)[0]
    propagate = transform(lambda w: jr.propagate(graph.with_weights(w), prior, normalize="mean"))
    expected = dense.propagate([[0, 9, 0], [1, 0, 0.1], [0, 5, 0]], prior, 0.85, "mean")
    dense.assert_certified(propagate(weights), expected, 1e-5)
    assert_array_equal(graph.with_weights(weights).weights, weights)
    assert_array_equal(graph.weights, np.ones(4))


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(1024, 1024), (3000, 1500), (20_000, 3), (2, 20_000)])
def test_skewed_graphs_of_every_depth(shape, weighted):
    rng = np.random.default_rng(3)
    ends = [(size * rng.random(16_384) ** 6).astype(int) for size in shape]
    matrix = scipy.sparse.coo_array(
        (rng.random(16_384, "f4") if weighted else np.ones(16_384), ends), shape
    )
    priors = [rng.random((size, 2), "f4") for size in shape]
    expected = np.concatenate(reference.coupled(matrix, *priors, 0.85, "walk"))
    dense.assert_certified(jr.solve(matrix, *priors, normalize="walk"), expected, 1e-5)


@pytest.mark.slow
def test_one_step_is_the_product_for_rows_of_any_length():
    rng = np.random.default_rng(4)
    for longest in (1, 8, 9, 64, 65, 1000, 1024):
        rows = np.r_[np.zeros(longest, int), rng.integers(1, 60, 1024 - longest)]
        matrix = scipy.sparse.coo_array(
            (rng.random(1024), (rows, rng.integers(60, size=1024))), (60, 60)
        )
        x = rng.random(60)
        assert_allclose(jr.solve(matrix, None, x, 1, 0).rows, matrix @ x, rtol=1e-5)


@pytest.mark.slow
def test_new_weights_on_padding_do_not_reach_the_bcoo():
    graph = jr.prepare(BCOO.fromdense(PATH, nse=6))
    again = jr.prepare(graph.with_weights(graph.weights + 1).to_bcoo())
    assert_array_equal(again.to_bcoo().todense(), 2 * PATH)


def test_an_edge_index_traced_or_not():
    ends, weights = np.array([[0, 0, 2, 0], [1, 2, 1, 1]]), np.array([1, 2, 3, 4], "f4")
    expected = [[0, 5, 2], [0, 0, 0], [0, 3, 0]]
    assert jr.from_edge_index(ends, weights).to_bcoo().todense().tolist() == expected
    traced = jax.jit(lambda ends, w: jr.from_edge_index(ends, w, 3) @ np.eye(3, dtype="f4"))
    assert traced(ends, weights).tolist() == expected
    assert jr.from_edge_index(ends, num_nodes=(3, 9)).shape == (3, 9)
    assert jr.from_edge_index(np.zeros((2, 0)), num_nodes=2).nnz == 0
    for call, message in [
        (lambda: jr.from_edge_index(ends.T), r"shape \(2, edges\), but has shape \(4, 2\)"),
        (
            lambda: jr.from_edge_index(ends, num_nodes=2),
            r"edge_index\[1, 1\] is 2, but there are 2",
        ),
        (lambda: jr.from_edge_index(-ends), r"edge_index\[1, 0\] is -1"),
        (lambda: jr.from_edge_index(ends, -weights), "edge_weight has the weight -1"),
        (lambda: jax.jit(jr.from_edge_index)(ends), "pass num_nodes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
