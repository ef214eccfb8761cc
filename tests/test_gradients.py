import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose, assert_array_equal

import jaxrank as jr
from tests import dense
from tests.graphs import FORK, PATH, random_graph

RNG = np.random.default_rng(0)
RECTANGLE = random_graph(RNG, (9, 6), 0.5, density=0.5)
RECTANGLE[3] = 0
DIRECTED = random_graph(RNG, (8, 8), 0.5, density=0.4)
DIRECTED[2] = DIRECTED[:, 5] = 0
TARGET = RNG.standard_normal((15, 2), np.float32)


def assert_trees_close(found, expected, rtol):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(a, b, rtol=0, atol=rtol * np.abs(b).max())


def pair(alpha, h, r, **options):
    return jr.solve(h * jnp.ones((1, 1)), r * jnp.ones(1), jnp.zeros(1), alpha, **options).rows[0]


def coupled_losses(normalize, method="auto"):
    """Ours and the dense one, of (weights, row prior, column prior, α, β), and a point to try."""
    graph, at = jr.prepare(RECTANGLE), RECTANGLE.nonzero()

    def ours(w, *rest):
        solution = jr.solve(graph.with_weights(w), *rest, normalize, method=method)
        return jnp.sum(jnp.sin(jnp.concatenate([solution.rows, solution.cols])) * TARGET)

    def theirs(w, *rest):
        W = jnp.zeros(RECTANGLE.shape).at[at].set(w)
        return jnp.sum(jnp.sin(dense.solve(W, *rest, normalize, jnp)) * TARGET)

    rng, limit = np.random.default_rng(1), max(dense.sigma(RECTANGLE, normalize), 1)
    point = RECTANGLE[at], rng.random((9, 2)), rng.standard_normal((6, 2)), 0.9 / limit, 0.7 / limit
    return ours, theirs, point


@pytest.mark.slow
@pytest.mark.parametrize("differentiate", [jax.grad, jax.jacfwd])
def test_pair(differentiate):
    slopes = differentiate(pair, (0, 1, 2))(0.5, 1.0, 1.0)
    assert_allclose(slopes, [-4 / 9, 4 / 9, 2 / 3], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("outer", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize("inner", [jax.grad, jax.jacfwd])
def test_pair_second_derivative(outer, inner):
    assert_allclose(jax.jit(outer(inner(pair)))(0.5, 1.0, 1.0), 16 / 27, rtol=1e-5)


def test_the_scale_of_the_loss_does_not_matter():
    slopes = jax.jit(jax.grad(lambda scale, *x: scale * pair(*x), (1, 2, 3)))
    for scale in (1e-8, 1e-25, 1e25):
        expected = scale * np.array([-4 / 9, 4 / 9, 2 / 3])
        assert_allclose(slopes(scale, 0.5, 1.0, 1.0), expected, rtol=1e-5)
    assert_array_equal(slopes(0.0, 0.5, 1.0, 1.0), 0)


@pytest.mark.slow
def test_the_start_has_no_gradient_and_does_not_disturb_the_others():
    def rows(start, alpha):
        return pair(alpha, 1.0, 1.0, init=(start, start))

    slopes = jax.grad(rows, (0, 1))(jnp.array([2 / 3]), 0.5)
    assert slopes[0] == 0
    assert_allclose(slopes[1], -4 / 9, rtol=1e-5)


@pytest.mark.slow(but=["symmetric-auto"])
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("normalize", "method"), [*((name, "auto") for name in dense.NORMALIZATIONS), ("walk", "power")]
)
def test_solve_against_dense(normalize, method):
    ours, theirs, point = coupled_losses(normalize, method)
    found, expected = (jax.jit(jax.grad(f, range(5)))(*point) for f in (ours, theirs))
    assert_trees_close(found, expected, 1e-8)


@pytest.mark.slow
def test_float32_at_ordinary_points_and_at_zeros():
    ours, theirs, (w, rows, cols, alpha, beta) = coupled_losses("symmetric")
    slopes = jax.jit(jax.grad(ours, range(5)))
    for point in [
        (w, rows, cols, alpha, beta),
        (w, rows, cols, 0.0, 0.0),
        (w, rows, cols, 1.0, beta),
        (w, 0 * rows, 0 * cols, alpha, beta),
        (np.r_[0, w[1:]], rows, cols, alpha, beta),
    ]:
        with jax.enable_x64():
            expected = jax.grad(theirs, range(5))(*point)
        assert_trees_close(slopes(*point), expected, 1e-4)


@pytest.mark.slow(but=["forward over reverse"])
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("order", ["forward over reverse", "reverse over reverse"])
def test_second_derivatives_against_dense(order):
    ours, theirs, point = coupled_losses("walk")
    direction = tuple(np.random.default_rng(2).standard_normal(np.shape(x)) for x in point)

    def curvature(loss, point):
        slopes = jax.grad(loss, range(5))
        if order == "forward over reverse":
            return jax.jvp(slopes, point, direction)[1]
        return jax.vjp(slopes, *point)[1](direction)

    found, expected = (jax.jit(curvature, static_argnums=0)(f, point) for f in (ours, theirs))
    assert_trees_close(found, expected, 1e-7)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_a_traced_bcoo_against_unrolled_iteration():
    matrix, prior = BCOO.fromdense(RECTANGLE / 10, nse=40), np.arange(9.0)

    def unrolled(H, alpha):
        def step(x, _):
            return (alpha * (H @ x[1]) + (1 - alpha) * prior, alpha * (H.T @ x[0])), None

        return jax.lax.scan(step, (prior, jnp.zeros(6)), length=300)[0][1] @ TARGET[:6, 0]

    def implicit(H, alpha):
        return jr.solve(H, prior, None, alpha).cols @ TARGET[:6, 0]

    found, expected = (
        jax.jit(jax.grad(f, (0, 1), allow_int=True))(matrix, 0.8) for f in (implicit, unrolled)
    )
    assert_trees_close((found[0].data, found[1]), (expected[0].data, expected[1]), 1e-8)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("normalize", [*dense.NORMALIZATIONS, "pagerank"])
def test_one_vector_rankers_on_a_directed_graph_with_dead_ends(normalize):
    graph, at = jr.prepare(DIRECTED), DIRECTED.nonzero()
    alpha = 0.85 if normalize == "pagerank" else 0.85 / max(dense.sigma(DIRECTED, normalize), 1)

    def ours(w, prior, alpha):
        if normalize == "pagerank":
            return jr.pagerank(graph.with_weights(w), prior, alpha).scores @ TARGET[:8, 0]
        return jr.propagate(graph.with_weights(w), prior, alpha, normalize).scores @ TARGET[:8, 0]

    def theirs(w, prior, alpha):
        W = jnp.zeros((8, 8)).at[at].set(w)
        if normalize == "pagerank":
            return dense.pagerank(W, prior, alpha, jnp) @ TARGET[:8, 0]
        return dense.propagate(W, prior, alpha, normalize, jnp) @ TARGET[:8, 0]

    point = DIRECTED[at], np.arange(8.0), alpha
    found, expected = (jax.jit(jax.grad(f, (0, 1, 2)))(*point) for f in (ours, theirs))
    assert_trees_close(found, expected, 1e-8)


@pytest.mark.slow
def test_the_adjoint_on_a_symmetric_graph():
    found = jax.jacrev(lambda p: jr.propagate(PATH, p, 0.5, "walk").scores)(jnp.zeros(3))
    assert_allclose(found, np.array([[7, 2, 1], [4, 8, 4], [1, 2, 7]]) / 12, atol=1e-5)


@pytest.mark.slow
def test_learning_an_edge_weight():
    graph = jr.prepare(FORK)
    slope = jax.grad(lambda w: jr.pagerank(graph.with_weights(w), [1, 0, 0], 0.5).scores[1])
    assert_allclose(slope(jnp.ones(4))[0], 1 / 12, rtol=1e-4)
    assert_allclose(slope(jnp.array([0.0, 1, 1, 1]))[0], 1 / 3, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("normalize", ["symmetric", "walk"])
def test_weights_of_a_node_with_no_degree_get_zero(normalize):
    W = jnp.array([[0.0, 0, 0], [1, 2, 0], [3, 1, 0]])
    slopes = jax.grad(lambda W: jr.birank(W, normalize=normalize).rows @ TARGET[:3, 0])(W)
    assert_array_equal(slopes != 0, W != 0)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("mapped", [0, 1, 3], ids=["weights", "prior", "alpha"])
def test_under_vmap(mapped):
    ours, theirs, point = coupled_losses("symmetric")
    point = [np.stack([x, 0.5 * x, x * x]) if i == mapped else x for i, x in enumerate(point)]
    axes = [0 if i == mapped else None for i in range(5)]

    def slopes(loss):
        each = jax.vmap(jax.grad(loss, (0, 1, 3)), axes)
        total = jax.grad(lambda *x: jax.vmap(loss, axes)(*x).sum(), (0, 1, 3))
        return jax.jit(lambda *x: (each(*x), total(*x)))(*point)

    assert_trees_close(slopes(ours), slopes(theirs), 1e-8)


def test_under_scan_and_checkpoint():
    """Each pass multiplies the prior by 1 / (1 + α)."""
    graph = jr.prepare([[1.0]])

    def thrice(alpha):
        step = jax.checkpoint(lambda prior, _: (jr.solve(graph, prior, None, alpha).rows, None))
        return jax.lax.scan(step, jnp.ones(1), length=3)[0][0]

    assert_allclose(jax.value_and_grad(thrice)(0.5), [1.5**-3, -3 * 1.5**-4], rtol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_a_batch_wider_than_a_tile():
    graph, priors = jr.prepare(DIRECTED), np.random.default_rng(3).random((8, 270))

    def ours(w):
        return (jr.propagate(graph.with_weights(w), priors, normalize="mean").scores ** 2).sum()

    def theirs(w):
        W = jnp.zeros((8, 8)).at[DIRECTED.nonzero()].set(w)
        return (dense.propagate(W, priors, 0.85, "mean", jnp) ** 2).sum()

    assert_trees_close(jax.grad(ours)(graph.weights), jax.grad(theirs)(graph.weights), 1e-8)


def test_a_prepared_graph_is_not_a_parameter():
    with pytest.raises(TypeError, match="with_weights"):
        jax.grad(lambda graph: jr.pagerank(graph).scores[0], allow_int=True)(jr.prepare(FORK))
