"""Accuracy where users look: in what spreads from the seeds, and in the small scores far away."""

import jax
import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import awkward, random_graph

SIZE = 200
SEEDS = np.arange(4, SIZE, 25)
CHAIN = np.eye(SIZE, k=1, dtype="f4")
PATH = CHAIN + CHAIN.T
ALPHAS = (0.001, 0.003, 0.03, 0.3, 0.85, 0.99)


def heavy_tailed(seed):
    rng, W = np.random.default_rng(seed), np.zeros((SIZE, SIZE), "f4")
    np.add.at(W, tuple(rng.integers(SIZE, size=(2, 300))), np.ceil(1 + rng.pareto(0.7, 300)))
    return W


GRAPHS = {
    "path": PATH,
    "chain": CHAIN,
    "grid": nx.to_numpy_array(nx.grid_2d_graph(10, 20), dtype="f4"),
    "heavy": heavy_tailed(0) + heavy_tailed(0).T,
    "heavy and directed": heavy_tailed(1),
}


def series(M, b):
    """Σ Mᵏ b. Its terms have one sign, so unlike a dense solve it gets small scores right."""
    M, total, term = scipy.sparse.csr_array(M), np.zeros(b.shape), b.astype(float)
    while (term > 1e-13 * total + 1e-60).any():
        total, term = total + term, M @ term
    return total


def walk(W, priors, alpha):
    scores = series(alpha * dense.normalized(W.astype(float).T, "walk"), priors)
    return scores / scores.sum(axis=0)


def assert_spread_within(tol, norm, scores, expected, own, note):
    """Where there is a prior, a float holds what spreads only to the rounding of their sum."""
    rounding = 4 * np.finfo(scores.dtype).eps * own
    error = np.linalg.norm(np.maximum(np.abs(scores - expected) - rounding, 0), norm, axis=0)
    assert (error <= tol * np.linalg.norm(expected - own, norm, axis=0)).all(), note


def spreading_cases(rng):
    yield from ((name, awkward(40)[name]) for name in ("path", "cycle", "star", "growing weights"))
    for index in range(6):
        W = random_graph(rng, (40, 40), decades=index % 3)
        yield f"random {index}", W + W.T if index % 2 else W


def sparse_priors(rng, size):
    return (rng.random((size, 4)) < [0, 0, 0.1, 1]) * rng.random((size, 4)) + np.eye(size, 4)


@pytest.mark.parametrize(
    ("normalize", "method"), [("symmetric", "auto"), ("walk", "auto"), ("mean", "power")]
)
def test_what_spreads_to_each_side_is_within_the_tolerance(normalize, method):
    rng = np.random.default_rng(0)
    for name, W in spreading_cases(rng):
        W = W[:, 3:].astype("f4")
        priors = [sparse_priors(rng, size).astype("f4") for size in W.shape]
        priors[0][:, 0] = priors[1][:, 1] = 0
        M = np.block(
            [
                [np.zeros((40, 40)), dense.normalized(W.astype(float), normalize)],
                [dense.normalized(W.T.astype(float), normalize), np.zeros((37, 37))],
            ]
        )
        for alpha in ALPHAS:
            own = (1 - alpha) * np.concatenate(priors).astype(float)
            expected = series(alpha * M, own)
            found = jr.solve(W, *priors, alpha, None, normalize, method=method)
            tol, norm = dense.default_tol("float32", alpha), float(found.norm)
            for scores, side in [(found.rows, slice(40)), (found.cols, slice(40, None))]:
                assert_spread_within(tol, norm, scores, expected[side], own[side], (name, alpha))


@pytest.mark.slow
@pytest.mark.parametrize("tol", [None, 1e-3])
def test_what_spreads_on_one_side_is_within_the_tolerance(tol):
    rng = np.random.default_rng(1)
    for name, W in spreading_cases(rng):
        W, prior = W.astype("f4"), sparse_priors(rng, 40).astype("f4")
        for alpha in ALPHAS:
            most, note = tol or dense.default_tol("float32", alpha), (name, alpha)
            own = (1 - alpha) * prior.astype(float)
            expected = series(alpha * dense.normalized(W.astype(float), "symmetric"), own)
            found = jr.propagate(W, prior, alpha, "symmetric", tol=tol).scores
            assert_spread_within(most, 2, found, expected, own, note)


@pytest.mark.slow
@pytest.mark.parametrize(("alpha", "tol"), [(0.003, None), (0.03, 1e-3), (1e-8, None)])
def test_unseen_items_are_ranked_however_small_alpha_is(alpha, tol):
    W = (random_graph(np.random.default_rng(2), (150, 120), density=0.1) > 0).astype("f4")
    H = dense.normalized(W.astype(float), "symmetric")
    users = np.flatnonzero(W.any(axis=1))[:8]
    expected = series(alpha**2 * H.T @ H, (1 - alpha) * W[users].T)
    unseen = W[users].T == 0
    # One side is iterated and the other computed from it, so the items take each place in turn.
    for found in (
        jr.birank(W, col_prior=W[users].T, alpha=alpha, tol=tol).cols,
        jr.birank(W.T, row_prior=W[users].T, alpha=alpha, tol=tol).rows,
    ):
        error = np.linalg.norm((found - expected) * unseen, axis=0)
        assert (error <= 2 * (tol or 1e-5) * np.linalg.norm(expected * unseen, axis=0)).all()

    layer, histories = (
        jr.Layer.create(alpha, ranker="birank", fixed=True, tol=tol),
        scipy.sparse.csr_array(W[users]),
    )
    best = jr.top_k(layer, W, histories, 10, histories, side="cols")
    assert_true_best(best, (expected * unseen).T)


def assert_true_best(best, expected, lowest=1e-30):
    """Each slot has a node whose true score is that rank's, but for ties of 0.2%."""
    for nodes, scores, truth in zip(best.indices, best.scores, expected, strict=True):
        wanted = np.sort(truth)[::-1][: len(nodes)]
        sure = wanted > lowest
        assert (nodes[sure] >= 0).all()
        assert (nodes[wanted == 0] == -1).all()
        assert_allclose(truth[nodes[sure]], wanted[sure], rtol=2e-3)
        assert_allclose(scores[sure], wanted[sure], rtol=1e-3)


@pytest.mark.slow(but=["path"])
@pytest.mark.parametrize("name", GRAPHS)
def test_the_best_k_beyond_the_neighbours_are_the_true_ones(name):
    W = GRAPHS[name]
    for alpha in (0.001, 0.85, 0.99):
        layer = jr.Layer.create(alpha, ranker="pagerank", fixed=True)
        expected = walk(W, np.eye(SIZE)[:, SEEDS], alpha).T * (W + np.eye(SIZE) == 0)[SEEDS]
        assert_true_best(jr.top_k(layer, W, SEEDS, 60, "known"), expected)


@pytest.mark.slow
@pytest.mark.usefixtures("either_route")
def test_a_function_is_resolved_as_a_layer_is():
    """Even one that has its own graph, and was compiled before."""
    own = jr.prepare(PATH)
    model = jax.jit(lambda _, priors: jr.pagerank(own, priors).scores)
    assert (model(own, np.eye(SIZE, dtype="f4")[:, [100]]) > 0).sum() < 100
    best = jr.top_k(model, PATH, [100], 100)
    assert (best.indices >= 0).all()
    assert_true_best(best, walk(PATH, np.eye(SIZE)[:, [100]], 0.85).T)


@pytest.mark.slow
def test_the_best_ten_for_every_seed_under_heavy_tailed_weights():
    W, layer = GRAPHS["heavy"], jr.Layer.create(0.1, ranker="pagerank")
    expected = walk(W, np.eye(SIZE), 0.1).T * (W + np.eye(SIZE) == 0)
    assert_true_best(jr.top_k(layer, W, np.arange(SIZE), 10, "known"), expected)


@pytest.mark.slow(but=["float32-1e-09", "float32-0"])
@pytest.mark.parametrize("floor", [1e-9, 1e-25, 0])
def test_every_score_above_a_floor_is_right(floor, dtype):
    priors = np.eye(SIZE, dtype=dtype)[:, SEEDS]
    for name, W in GRAPHS.items():
        for alpha in (0.01, 0.5, 0.95):
            expected = walk(W, priors, alpha)
            found = np.asarray(jr.pagerank(W.astype(dtype), priors, alpha, floor=floor).scores)
            wanted = expected > max(floor, 1e-30)
            assert_allclose(found[wanted], expected[wanted], rtol=1e-3, err_msg=f"{name} {alpha}")


@pytest.mark.slow
def test_a_floor_under_priors_of_both_signs():
    """The two cancel exactly on node 100."""
    up, down = np.eye(SIZE, dtype="f4")[[95, 105]]
    H = dense.normalized(PATH.astype(float), "symmetric")
    parts = [series(0.85**2 * H @ H, 0.15 * 1e6 * x) for x in (up, down)]
    found = jr.birank(PATH, 1e6 * (up - down), floor=1e-18).rows
    assert (np.abs(found - (parts[0] - parts[1])) <= 1e-21 + 1e-4 * sum(parts)).all()


@pytest.mark.slow
@pytest.mark.parametrize("differentiate", [jax.grad, jax.jacfwd])
def test_the_log_losss_gradient_on_far_nodes(differentiate):
    seed = np.eye(SIZE, dtype="f4")[100]

    @jax.jit
    @differentiate
    def ours(alpha, graph, target, floor):
        def model(_, prior):
            return jr.pagerank(graph, prior, alpha).scores

        return jr.log_loss(model, graph, seed, target, floor=floor)

    def slope(W, node, alpha, floor):
        low, high = (-np.log(walk(W, seed, alpha + h)[node] + floor) for h in (-1e-5, 1e-5))
        return (high - low) / 2e-5

    assert_allclose(ours(0.85, jr.prepare(PATH), np.eye(SIZE)[125], 1e-8), -48.3, atol=0.05)
    for name in ("path", "grid", "heavy"):
        W, graph = GRAPHS[name], jr.prepare(GRAPHS[name])
        for alpha in (0.1, 0.5, 0.85):
            scores = walk(W, seed, alpha)
            for level, floor in [(1e-3, 1e-12), (1e-8, 1e-12), (1e-12, 1e-12), (1e-22, 1e-25)]:
                node = np.abs(np.log(scores + 1e-300) - np.log(level)).argmin()
                found = ours(alpha, graph, np.eye(SIZE)[node], floor)
                assert_allclose(found, slope(W, node, alpha, floor), rtol=0.01)


@pytest.mark.slow
def test_the_log_loss_is_its_definition():
    graph = jr.prepare([[1, 1, 0], [0, 1, 1]]).with_labels("uv", "xyz")
    layer = jr.Layer.create(0.5, ranker="birank")
    scores = dense.solve([[1, 1, 0], [0, 1, 1]], [1, 0], [0, 0, 0], 0.5, 0.5, "symmetric")[2:]
    loss = jr.log_loss(layer, graph, ["u"], {"z": 3, "x": 1})
    assert_allclose(loss, -np.log(scores) @ [0.25, 0, 0.75], rtol=1e-5)
    for targets, floor, message in [
        (np.zeros(3), 1e-9, "not all 0"),
        (np.ones(2), 1e-9, "shape"),
        (["x"], 0, "floor must be at least"),
    ]:
        with pytest.raises(ValueError, match=message):
            jr.log_loss(layer, graph, ["u"], targets, floor=floor)


@pytest.mark.slow
def test_excluded_nodes_do_not_move_the_ranking_loss():
    for seed_score in (1e-5, 1, 1e9):
        loss = jr.ranking_loss([seed_score, 1e-6, 1e-7, 1e-8], [0, 0, 1, 0], exclude=[1, 0, 0, 0])
        assert_allclose(loss, np.log(2), atol=1e-5)


@pytest.mark.slow
def test_the_sum_that_scales_pagerank_is_within_its_bound():
    prior = np.r_[1, np.full(999, 5e-8)].astype("f4")
    ranking = jr.pagerank(scipy.sparse.eye_array(1000), prior, 0.5, tol=2e-6)
    dense.assert_certified(ranking, prior / prior.sum(dtype=float), 2e-6)
