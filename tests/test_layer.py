import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import FORK, PATH, random_graph

RNG = np.random.default_rng(0)
W = random_graph(RNG, (12, 12), 0.5, density=0.4).astype("f4")
W = W + W.T
PRIOR = RNG.random(12, "f4")


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        ({}, [()]),
        ({"fixed": True}, []),
        ({"fixed": True, "mix": 3}, [(3,)]),
        ({"ranker": "birank"}, [()]),
        ({"ranker": "birank", "beta": 0.5}, [(), ()]),
        ({"ranker": "birank", "beta": 0.5, "fixed": "alpha"}, [()]),
    ],
)
def test_the_leaves_are_the_parameters_alone(options, shapes):
    layer = jr.Layer.create(0.7, **options)
    assert [leaf.shape for leaf in jax.tree.leaves(layer)] == shapes
    assert_allclose([layer.alpha, layer.beta], [0.7, options.get("beta", 0.7)], 1e-6)


def test_each_ranker_and_a_mix():
    priors, mix = RNG.random((2, 12), "f4"), np.array([0.25, 0.75])
    layer = jr.Layer.create(0.6, mix=[1, 3])
    assert_allclose(layer(W, priors), dense.propagate(W, mix @ priors, 0.6, "symmetric"), 1e-4)
    layer = jr.Layer.create(0.6, ranker="pagerank")
    assert_allclose(layer(W), dense.pagerank(W, np.ones(12), 0.6), 1e-4)
    layer = jr.Layer.create(0.6, 1, ranker="birank", fixed="beta", mix=[1, 3])
    expected = dense.solve(W, mix @ priors, mix @ priors[::-1], 0.6, 1, "symmetric")
    assert_allclose(np.concatenate(layer(W, priors, priors[::-1])), expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"normalize": "symmetric"}, {"normalize": None}, {"normalize": None, "ranker": "birank"}],
)
def test_no_parameter_makes_the_solve_fail(options):
    for logit in (-1e30, -200.0, 0.0, 17.0, 1e30):
        layer = jax.tree.map(lambda _, x=logit: jnp.float32(x), jr.Layer.create(**options))
        alpha, beta = map(float, layer.dampings(W))
        assert alpha * dense.sigma(W, options["normalize"]) < 0.9991
        if "ranker" in options:
            found, expected = (
                np.concatenate(layer(W, PRIOR)),
                dense.solve(W, PRIOR, 0 * PRIOR, alpha, beta, None),
            )
        else:
            found, expected = (
                layer(W, PRIOR),
                dense.propagate(W, PRIOR, alpha, options["normalize"]),
            )
        assert np.linalg.norm(found - expected) < 3e-3 * np.linalg.norm(expected)


def test_a_fraction_of_the_graphs_limit():
    sigma, layer = dense.sigma(W, None), jr.Layer.create(0.5, normalize=None)
    assert_allclose(layer.dampings(W)[0], 0.5 / sigma, 1e-5)
    with pytest.raises(AttributeError, match=r"layer\.dampings\(graph\)"):
        _ = layer.alpha
    # Each row sums to 1, so the limit is 1 although sigma is larger.
    assert_allclose(layer.dampings(PATH / PATH.sum(1, keepdims=True))[0], 0.5, 1e-5)
    half_fixed = jr.Layer.create(0.2, 0.5, None, ranker="birank", fixed="alpha")
    assert_allclose(half_fixed.dampings(W), [0.2, 0.5 / (0.2 * sigma**2)], 1e-5)


def test_the_limit_has_a_gradient_in_the_weights():
    graph, layer = jr.prepare(W), jr.Layer.create(0.5, normalize=None, ranker="birank")
    slope = jax.jit(jax.grad(lambda w: layer.dampings(graph.with_weights(w))[0]))(graph.weights)
    left, sigmas, right = np.linalg.svd(W.astype(float))
    expected = -0.5 / sigmas[0] ** 2 * np.outer(left[:, 0], right[0])
    assert_allclose(slope, expected[W.nonzero()], rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "must start above 0"),
        ({"alpha": 0.9995}, "below 0.999"),
        ({"alpha": 1, "fixed": True}, "below 1"),
        ({"beta": 0.5}, "birank"),
        ({"fixed": "beta"}, "fixed must be one of"),
        ({"mix": [1, 0]}, "positive weight"),
        ({"mix": 0}, "number of priors"),
        ({"ranker": "pagerank", "normalize": None}, "always walks"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        jr.Layer.create(**options)


def test_a_mix_needs_its_number_of_priors():
    with pytest.raises(ValueError, match=r"\(3, n\).*has shape \(12,\)"):
        jr.Layer.create(mix=3)(W, PRIOR)


@pytest.mark.slow
def test_top_k_takes_a_layer():
    seen = random_graph(np.random.default_rng(1), (5, 9), 1, density=0.6).astype("f4")
    layer = jr.Layer.create(0.6, 0.9, ranker="birank")
    expected = dense.solve(seen, np.eye(5), np.zeros((9, 5)), 0.6, 0.9, "symmetric")
    best = jr.top_k(layer, seen, np.arange(5), 2, side="rows")
    assert_allclose(best.scores, -np.sort(-expected[5:], axis=0)[:2].T, atol=1e-5)


GRAPH, TARGET = jr.prepare(W), dense.propagate(W, 1.5 * PRIOR, 0.4, "symmetric").astype("f4")
OPTIMIZER = optax.adam(optax.cosine_decay_schedule(0.2, 400))


def error(scores):
    return ((scores - TARGET) ** 2).mean()


def with_optax():
    @jax.jit
    def step(params, state):
        slopes = jax.grad(lambda p: error(p["layer"](GRAPH, p["gain"] * PRIOR)))(params)
        changes, state = OPTIMIZER.update(slopes, state)
        return optax.apply_updates(params, changes), state

    params = {"layer": jr.Layer.create(), "gain": jnp.ones(())}
    state = OPTIMIZER.init(params)
    for _ in range(400):
        params, state = step(params, state)
    return params["layer"].alpha, params["gain"]


def with_equinox():
    eqx = pytest.importorskip("equinox")

    class Model(eqx.Module):
        linear: eqx.nn.Linear
        layer: jr.Layer

        def __call__(self, x):
            return self.layer(GRAPH, jax.vmap(self.linear)(x))

    @eqx.filter_jit
    def step(model, state):
        slopes = eqx.filter_grad(lambda model: error(model(PRIOR)))(model)
        changes, state = OPTIMIZER.update(slopes, state)
        return eqx.apply_updates(model, changes), state

    model = Model(
        eqx.nn.Linear("scalar", "scalar", False, key=jax.random.key(0)), jr.Layer.create()
    )
    state = OPTIMIZER.init(eqx.filter(model, eqx.is_array))
    for _ in range(400):
        model, state = step(model, state)
    return model.layer.alpha, model.linear.weight[0, 0]


def with_flax():
    try:
        from flax import nnx
    except (ImportError, AttributeError) as reason:
        pytest.skip(f"Flax NNX does not import on this JAX: {reason}")

    class Model(nnx.Module):
        def __init__(self):
            self.linear = nnx.Linear(1, 1, use_bias=False, rngs=nnx.Rngs(0))
            self.layer = nnx.data(jax.tree.map(nnx.Param, jr.Layer.create()))

        def __call__(self, x):
            return self.layer(GRAPH, self.linear(x[:, None])[:, 0])

    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: error(model(PRIOR)))(model))

    model = Model()
    optimizer = nnx.Optimizer(model, OPTIMIZER, wrt=nnx.Param)
    for _ in range(400):
        step(model, optimizer)
    return model.layer.alpha, model.linear.kernel[0, 0]


@pytest.mark.slow(but=["with_optax"])
@pytest.mark.parametrize("train", [with_optax, with_equinox, with_flax])
def test_it_trains_inside_a_model(train):
    assert_allclose(train(), [0.4, 1.5], atol=2e-3)


@pytest.mark.slow
def test_the_library_imports_no_framework_and_no_extra():
    code = "import sys; from jaxrank import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "jaxrank.learning.fitting" in loaded
    assert not {"flax", "equinox", "pandas", "pyarrow", "networkx"} & set(loaded)


@pytest.mark.slow
def test_edge_dropout_that_empties_a_row():
    graph, kept = jr.prepare(FORK), np.array([1, 1, 0, 1], "f4")

    def ours(weights):
        return jr.Layer.create(0.5)(graph.with_weights(weights * kept), jnp.arange(3.0))[0]

    def theirs(weights):
        W = jnp.zeros((3, 3)).at[FORK.nonzero()].set(weights * kept)
        return dense.propagate(W, jnp.arange(3.0), 0.5, "symmetric", jnp)[0]

    found, expected = (jax.jit(jax.value_and_grad(f))(jnp.arange(1.0, 5)) for f in (ours, theirs))
    assert_allclose(np.r_[found], np.r_[expected], atol=1e-5)


def test_the_product_and_its_gradients():
    matrix = random_graph(np.random.default_rng(2), (5, 7), 1, density=0.5).astype("f4")
    graph, x, y = jr.prepare(matrix), RNG.random((7, 3), "f4"), RNG.random((5, 3), "f4")
    assert_allclose(graph.T @ y[:, 0], matrix.T @ y[:, 0], 1e-5)
    slopes = jax.jit(jax.grad(lambda w, x: (y * (graph.with_weights(w) @ x)).sum(), (0, 1)))
    by_weight, by_x = slopes(graph.weights, x)
    assert_allclose(by_weight, (y @ x.T)[matrix.nonzero()], 1e-5)
    assert_allclose(by_x, matrix.T @ y, 1e-5)
