"""The low-rank start: its vectors, the steps that it saves, and the jobs that choose it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import jaxrank as jr
from jaxrank.batch import low_rank
from jaxrank.batch.job import define_job
from jaxrank.graphs.graph import matrix_of
from tests import dense
from tests.graphs import awkward, mixed_priors, random_graph

RANK = 12


def clustered(shape, seed=0):
    """Ten weakly joined communities, and three last nodes that are joined only to each other."""
    rng = np.random.default_rng(seed)
    rows, cols = (rng.integers(10, size=size - 3) for size in shape)
    chance = np.where(rows[:, None] == cols, 0.8, 0.002)
    return scipy.linalg.block_diag(rng.random(chance.shape) < chance, np.ones((3, 3))).astype("f4")


RATINGS = clustered((200, 250))
FRIENDS = RATINGS @ RATINGS.T
SEEDS = np.eye(200, dtype="f4")[:, [0, 50, 100, 199]]


@pytest.fixture(scope="module")
def ratings():
    return jr.prepare(RATINGS).with_low_rank(RANK)


def test_the_vectors_are_those_of_the_largest_component(ratings):
    vectors, _, squares = matrix_of(ratings).bases[0]
    left, values, _ = np.linalg.svd(dense.normalized(RATINGS[:-3].astype(float), "symmetric"))
    top = np.argsort(-squares)[:10]
    assert_allclose(squares[top], values[:10] ** 2, atol=1e-5)
    assert_allclose(np.linalg.norm(left[:, :10].T @ vectors[:197, top], axis=0), 1, atol=1e-5)
    assert not vectors[197:].any()


@pytest.mark.slow(but=["symmetric"])
@pytest.mark.parametrize("normalize", ["symmetric", "walk", "mean"])
def test_one_basis_halves_the_steps_at_any_high_alpha(ratings, normalize):
    for alpha in (0.85, 0.95, 0.99):
        plain, started = (
            jr.birank(x, SEEDS, None, alpha, None, normalize) for x in (RATINGS, ratings)
        )
        expected = dense.solve(RATINGS, SEEDS, np.zeros((250, 4)), alpha, alpha, normalize)
        dense.assert_certified(started, expected, dense.default_tol("float32", alpha))
        assert started.iterations.max() <= 0.55 * plain.iterations.max()
        assert_array_equal(dense.scores(started) == 0, expected == 0)


def test_a_low_alpha_does_not_use_it(ratings):
    plain, started = (jr.birank(x, SEEDS, alpha=0.05) for x in (RATINGS, ratings))
    assert_array_equal(dense.scores(started), dense.scores(plain))


@pytest.mark.slow
def test_a_symmetric_graph_has_it_in_every_ranker():
    graph = jr.prepare(FRIENDS).with_low_rank(RANK)
    for rank, expected in [
        (lambda x: jr.pagerank(x, SEEDS[:, 0], 0.95), dense.pagerank(FRIENDS, SEEDS[:, 0], 0.95)),
        (
            lambda x: jr.propagate(x, SEEDS, 0.95, "mean"),
            dense.propagate(FRIENDS, SEEDS, 0.95, "mean"),
        ),
        (
            lambda x: jr.birank(x.T, SEEDS, alpha=0.95),
            dense.solve(FRIENDS, SEEDS, 0 * SEEDS, 0.95, 0.95, "symmetric"),
        ),
    ]:
        dense.assert_certified(started := rank(graph), expected, dense.default_tol("float32", 0.95))
        assert started.iterations.max() < rank(FRIENDS).iterations.max()


@pytest.mark.slow
def test_a_gradient_starts_from_it_too(ratings):
    def slope(graph):
        # With so few steps, a solve that starts from 0 fails, and so does its derivative.
        def loss(prior):
            return jr.birank(graph, prior, None, 0.95, None, "walk", max_iter=8).cols[7]

        return jax.jit(jax.grad(loss))(SEEDS[:, 0])

    expected = dense.solve(RATINGS, np.eye(200), np.zeros((250, 200)), 0.95, 0.95, "walk")[207]
    assert_allclose(slope(ratings), expected, atol=1e-4 * expected.max())
    assert np.isnan(slope(jr.prepare(RATINGS))).all()


@pytest.mark.slow
def test_the_bound_holds_on_awkward_graphs(dtype):
    rng = np.random.default_rng(1)
    graphs = [*awkward(24).values(), *(random_graph(rng, (24, 24), x) for x in (0, 2, 8))]
    for W in [*graphs, *(x + x.T for x in graphs)]:
        W, priors = W.astype(dtype), mixed_priors(rng, 24).astype(dtype)
        graph = jr.prepare(W).with_low_rank(RANK)
        for alpha in (0.001, 0.85, 0.99):
            tol = dense.default_tol(dtype, alpha)
            expected = dense.solve(W, priors, 0 * priors, alpha, alpha, "walk")
            found = jr.birank(graph, priors, None, alpha, None, "walk")
            dense.assert_certified(found, expected, tol)
            expected = dense.propagate(W, priors, alpha, "symmetric")
            dense.assert_certified(jr.propagate(graph, priors, alpha, "symmetric"), expected, tol)


def test_new_weights_drop_it_and_traced_ones_cannot_have_it(ratings):
    assert matrix_of(ratings.with_weights(2 * ratings.weights)).bases == (None, None)
    with pytest.raises(ValueError, match="call it outside jit"):
        jax.jit(lambda weights: ratings.with_weights(weights).with_low_rank())(ratings.weights)
    with pytest.raises(ValueError, match="rank must be"):
        ratings.with_low_rank(0)


def recommender(alpha=0.95, normalize="symmetric", **options):
    return lambda graph, priors: (
        jr.birank(graph, priors, None, alpha, None, normalize, **options).cols
    )


@pytest.mark.slow
def test_a_job_takes_it_only_where_it_pays(monkeypatch):
    def takes_it(model, W=RATINGS, seeds=50_000):
        job = define_job(model, W, np.arange(seeds) % 200, 5, None, "rows", None, None, False)
        return any(matrix_of(low_rank.with_low_rank_if_it_pays(job).graph).bases)

    def reweighted(graph, priors):
        return recommender()(graph.with_weights(jnp.sqrt(graph.weights)), priors)

    assert not takes_it(recommender())  # So small a job would end before the search had compiled.
    monkeypatch.setattr(low_rank, "CPU_COMPILING", 0)
    assert takes_it(recommender())
    assert not takes_it(recommender(), seeds=20)
    for model in [recommender(0.1), recommender(normalize="bgrm"), recommender(method="power")]:
        assert not takes_it(model)
    assert not takes_it(reweighted)
    road = scipy.sparse.diags_array(
        [1.0] * 4, offsets=[-1, 0, 1, 2], shape=(5000, 5001), dtype="f4"
    )
    assert not takes_it(recommender(), road)


@pytest.mark.slow
def test_a_job_that_takes_it_finds_the_true_best_and_resumes(monkeypatch, tmp_path):
    monkeypatch.setattr(low_rank, "CPU_COMPILING", 0)
    seeds = np.arange(2000) % 200

    def run():
        return jr.top_k(
            recommender(), RATINGS, seeds, 5, side="rows", output=tmp_path, block_size=500
        )

    best = run()
    scores = dense.solve(RATINGS, np.eye(200), np.zeros((250, 200)), 0.95, 0.95, "symmetric")[
        200:
    ].T
    assert_allclose(best.scores, -np.sort(-scores)[seeds, :5], rtol=1e-4)
    assert_allclose(
        np.take_along_axis(scores[:197], best.indices[:197], 1), best.scores[:197], 1e-4
    )
    assert (best.indices[197:200, 3:] == -1).all()
    stored = (last := max(tmp_path.glob("block*"))).read_bytes()
    last.unlink()
    run()
    assert last.read_bytes() == stored
