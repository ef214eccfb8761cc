import io
import re
from itertools import product

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import jaxrank as jr
from tests import dense
from tests.graphs import PATH, random_graph


def test_it_recovers_a_planted_alpha_and_mix():
    rng = np.random.default_rng(0)
    W = random_graph(rng, (40, 40), 1, density=0.1).astype("f4")
    graph, priors, mix = jr.prepare(W + W.T), rng.random((3, 40), "f4") ** 4 / 1e4, [0.1, 0.6, 0.3]
    target = dense.propagate(W + W.T, mix @ priors, 0.37, "symmetric")
    found = jr.fit(
        lambda layer: ((layer(graph, priors) - target) ** 2).mean(), jr.Layer.create(mix=3)
    )
    assert_allclose([found.params.alpha, *found.params.mix], [0.37, *mix], atol=1e-3)


@pytest.mark.slow
def test_it_matches_a_grid_in_a_tenth_of_the_solves():
    """α, and exponents of the degrees that scale the prior and the scores, on two communities."""
    rng = np.random.default_rng(1)
    member, activity = np.arange(200) < 60, rng.uniform(0.2, 2, 200)
    chance = np.where(member == member[:, None], 0.05, 0.02) * np.outer(activity, activity)
    W = np.triu(rng.random((200, 200)) < chance, 1).astype("f4")
    graph, degrees = jr.prepare(W + W.T), np.maximum((W + W.T).sum(1, keepdims=True), 1)
    seeds, targets = jr.split_known(graph, np.arange(40), repeats=8)

    def loss(params):
        layer, before, after = params
        return jr.ranking_loss(
            degrees**after * layer(graph, degrees**before * seeds), targets, seeds
        )

    found = jr.fit(loss, (jr.Layer.create(), 0.0, 0.0), steps=50)  # a step is two solves
    layers, exponents = map(jr.Layer.create, np.linspace(0.05, 0.99, 10)), np.linspace(-1, 1, 10)
    best = min(map(float, map(jax.jit(loss), product(layers, exponents, exponents))))
    assert found.losses.min() <= best < found.losses[0]


def quadratic(x, batch=None):
    return jnp.sum((x - jnp.array([1.0, -2.0])) ** 2)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize("batches", [None, [0]])
def test_the_defaults_do_not_depend_on_the_losss_scale(scale, batches):
    found = jr.fit(lambda x, batch: scale * quadratic(x), np.zeros(2), batches)
    assert_allclose(found.params, [1, -2], atol=1e-2)


@pytest.mark.parametrize(
    ("loss", "start", "best"),
    [
        (lambda x: (x - 5000) ** 2, 0.0, 5000),
        (lambda x: (1000 * (x[0] - 1)) ** 2 + (x[1] - 5) ** 2, np.zeros(2), [1, 5]),
        (lambda x: jnp.log1p((x / 1e-4 - 3) ** 2), 1e-4, 3e-4),
    ],
)
def test_a_minimum_that_is_far_or_narrow(loss, start, best):
    assert_allclose(jr.fit(loss, start).params, best, 1e-3)


def test_patience_waits_for_a_validation():
    found = jr.fit(quadratic, np.zeros(2), [0], validation=quadratic, validate_every=10, patience=5)
    assert_allclose(found.params, [1, -2], atol=0.3)


@pytest.mark.parametrize("optimizer", [optax.sgd(0.3), optax.lbfgs(), optax.polyak_sgd()])
def test_any_optimizer(optimizer):
    found = jr.fit(quadratic, jnp.zeros(2), steps=30, optimizer=optimizer)
    assert_allclose(found.params, [1, -2], atol=1e-3)
    assert found.losses[0] == 5


def test_any_pytree():
    params = {"x": np.zeros(2), "activation": jnp.tanh, "count": 3, "index": jnp.arange(2)}
    found = jr.fit(lambda p: quadratic(p["x"][p["index"]]) * p["count"], params).params
    assert_allclose(found["x"], [1, -2], atol=1e-3)
    assert (found["activation"], found["count"]) == (jnp.tanh, 3)


def test_a_collection_repeats_and_an_iterator_ends():
    def run(batches):
        return jr.fit(lambda x, batch: x * batch, 0.0, batches, 5, optax.sgd(1))

    assert (run([1.0, 2.0]).params, run(iter([1.0, 2.0])).params) == (-7, -3)
    assert run([1.0, 2.0]).losses.tolist() == [0, -2, -3, -8, -6]
    with pytest.raises(ValueError, match="batches is empty"):
        run([])


def test_early_stopping_keeps_the_best():
    seen = []
    found = jr.fit(
        lambda x: -x,
        0.0,
        optimizer=optax.sgd(1),
        validation=lambda x: abs(x - 4.2),
        validate_every=2,
        patience=6,
        callback=lambda *step: seen.append(step),
    )
    assert (found.params, found.step, len(found.losses)) == (4, 4, 11)
    assert_allclose(found.validation_losses[3:6], [np.nan, 0.2, np.nan], atol=1e-6)
    assert seen[3] == (3, 3, -3)


@pytest.mark.parametrize(
    ("loss", "validation", "message"),
    [
        (lambda x: jnp.where(x < 3, -x, jnp.nan), None, "the loss is nan at step 3"),
        (lambda x: -x + 0 * jnp.sqrt(3 - x), None, "the gradient is not finite at step 3"),
        (lambda x: -x, lambda x: 1 / (3 - x), "the validation loss is inf at step 3"),
    ],
)
def test_what_is_not_finite_raises_with_the_last_good_parameters(loss, validation, message):
    with pytest.raises(jr.FitError, match=message) as caught:
        jr.fit(loss, 0.0, optimizer=optax.sgd(1), validation=validation)
    assert (caught.value.step, caught.value.params, caught.value.losses.tolist()) == (
        3,
        2,
        [0, -1, -2],
    )


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_for_a_terminal(terminal, monkeypatch):
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    monkeypatch.setattr(screen, "isatty", lambda: terminal)
    jr.fit(quadratic, jnp.zeros(2), steps=1)
    assert bool(re.search(r"1/1 .* loss 5", screen.getvalue())) == terminal


def test_splits_share_out_the_known_nodes():
    known = [3, 5, 8, 9, 10, 11]
    seeds, targets = map(np.asarray, jr.split_known(np.eye(12), [*known, 3], 1 / 3, repeats=6))
    assert (np.isin(np.arange(12), known) == (seeds + targets).T).all()
    assert (targets.sum(axis=0) == 2).all()
    assert (targets[known].sum(axis=1) == 2).all()
    for bad, message in [([1], "2 nodes or more"), ([0, 3], "there are 3 nodes")]:
        with pytest.raises(ValueError, match=message):
            jr.split_known(PATH, bad)


@pytest.mark.parametrize("k", [None, 5])
def test_the_ranking_loss_is_its_definition(k):
    rng = np.random.default_rng(2)
    scores, role = (
        np.exp(1.2 * rng.standard_normal((300, 4))),
        rng.choice(3, (300, 4), p=[0.8, 0.1, 0.1]),
    )

    def defined(scores):
        means = []
        for column, own in zip(np.log(scores).T, role.T, strict=True):
            ahead = ndtr((column[own == 0, None] - column[own == 1]) / 0.05).sum(axis=0)
            means.append(np.mean(np.log1p(ahead) if k is None else ahead / (ahead + k)))
        return np.mean(means)

    ours = jax.jit(jax.value_and_grad(lambda x: jr.ranking_loss(x, role == 1, role == 2, k=k)))
    value, slope = ours(scores)
    assert_allclose([value, ours(scores * 1e-25)[0]], defined(scores), 3e-3)
    step = scores * (role == 1)
    assert_allclose(
        (slope * step).sum(), (defined(scores + 1e-6 * step) - defined(scores)) / 1e-6, 0.02
    )


@pytest.mark.slow
def test_the_ranking_losss_gradient_where_a_solve_leaves_far_nodes_at_zero():
    W = nx.to_numpy_array(nx.grid_2d_graph(16, 16), dtype="f4")
    graph = jr.prepare(W)
    seeds, targets = jr.split_known(graph, [0, 2, 17, 35, 37, 50, 80, 170, 250], repeats=8)
    by_scores = jax.jit(jax.grad(lambda x: jr.ranking_loss(x, targets, seeds)))

    @jax.jit
    @jax.grad
    def ours(alpha, floor):
        scores = jr.propagate(graph, seeds, alpha, "symmetric", floor=floor).scores
        return jr.ranking_loss(scores, targets, seeds)

    for alpha in (0.1, 0.3, 0.5, 0.7, 0.85):
        low, exact, high = (
            dense.propagate(W, seeds, alpha + h, "symmetric") for h in (-1e-6, 0, 1e-6)
        )
        terms = by_scores(exact.clip(0)) * (high - low) / 2e-6
        # The nodes' terms nearly cancel, so the default tolerance is judged against their size.
        assert abs(ours(alpha, None) - terms.sum()) < 2e-3 * abs(terms).sum()
        assert_allclose(ours(alpha, 1e-12), terms.sum(), rtol=1e-3)


@pytest.mark.slow
def test_the_ranking_loss_on_scores_of_zero():
    loss = jax.jit(jax.value_and_grad(lambda x: jr.ranking_loss(x, jnp.array([1, 0, 0, 0, 0]))))
    for scores, rank in [([0, 0, 0, 0, 0], 3), ([0, 1, 0, 0, 0], 3.5), ([1, 0, 0, 0, 0], 1)]:
        value, slope = loss(jnp.array(scores, float))
        assert_allclose(value, np.log(rank), atol=1e-5)
        assert np.isfinite(slope).all()
    for targets, message in [([-1, 1], "not negative"), ([1, 0], "no node")]:
        with pytest.raises(ValueError, match=message):
            jr.ranking_loss([1, 2], targets, exclude=[1, 0])
    for bad in (np.nan, -1):
        assert np.isnan(loss(jnp.array([1.0, bad, 0, 0, 0]))[0])
