import io
import re
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose, assert_array_equal

import jaxrank as jr
from jaxrank.batch.select import select
from tests import dense
from tests.graphs import CHAIN, PATH, random_graph
from tests.test_compilation import recorded

RNG = np.random.default_rng(0)
RATINGS = scipy.sparse.csr_array(random_graph(RNG, (150, 40), 1, density=0.08).astype("f4"))


def pagerank(graph, priors):
    return jr.pagerank(graph, priors, alpha=0.5).scores


def recommend(graph, history):
    return jr.solve(graph, None, history, normalize="symmetric").cols


def unchanged(graph, priors):
    return priors


def assert_ranks(result, expected, slack):
    """`expected` is seeds × nodes, with 0 where not ranked. Scores within `slack` may swap."""
    for indices, scores, truth, allowed in zip(
        result.indices, result.scores, expected, slack, strict=True
    ):
        best = np.pad(np.sort(truth[truth != 0])[::-1], (0, len(indices)))[: len(indices)]
        found = indices[indices >= 0]
        assert len(set(found)) == len(found)
        assert truth[found].all()
        assert_allclose(np.where(indices >= 0, truth[indices], 0), best, atol=2 * allowed, rtol=0)
        assert_allclose(scores, best, atol=allowed, rtol=0)


@pytest.mark.slow(but=["7"])
@pytest.mark.parametrize("block_size", [None, 1, 7, 100])
def test_recommendations_match_a_dense_ranking(block_size):
    W = RATINGS.toarray()
    scores = dense.solve(W, np.zeros((150, 150)), W.T, 0.85, 0.85, "symmetric").T
    result = jr.top_k(recommend, RATINGS, RATINGS, 5, RATINGS, side="cols", block_size=block_size)
    assert result.indices.shape == result.scores.shape == (150, 5)
    assert not len(result.failed)
    assert_ranks(result, scores[:, 150:] * (W == 0), 1e-5 * np.linalg.norm(scores, axis=1))


@pytest.mark.slow
def test_the_seeded_side_may_differ_from_the_scored_side():
    seeds = [149, 3, 3, 0]
    scores = dense.solve(
        RATINGS.toarray(), np.eye(150)[:, seeds], np.zeros((40, 4)), 0.85, 0.85, "walk"
    )
    result = jr.top_k(
        lambda g, p: jr.birank(g, p, normalize="walk").cols, RATINGS, seeds, 8, side="rows"
    )
    assert_ranks(result, scores[150:].T, [1e-5] * 4)


@pytest.mark.parametrize("k", [1, 7, 100, 2000])
def test_selection_is_a_stable_sort_without_zeros(k):
    rng = np.random.default_rng(k)
    scores = rng.integers(-3, 6, (20, 1500)) * (
        rng.random((20, 1500)) < np.logspace(-3, 0, 20)[:, None]
    )
    result = jr.top_k(unchanged, scipy.sparse.eye_array(1500), scipy.sparse.csr_array(scores), k)
    for row, indices, values in zip(scores, result.indices, result.scores, strict=True):
        order = [node for node in np.argsort(-row, kind="stable") if row[node]][:k]
        assert_array_equal(indices, order + [-1] * (k - len(order)))
        assert_array_equal(values, np.pad(row[order], (0, k - len(order))))
    # An exported program, like one for an accelerator, selects without the kernel.
    portable = jax.jit(lambda scores: select(scores, k, -np.inf))
    found = jax.export.export(portable)(columns := scores.T.astype("f4")).call(columns)
    assert_array_equal(found, result[:2])


@pytest.mark.slow
@pytest.mark.usefixtures("either_route")
def test_ties_on_a_ring_go_to_the_lowest_indices():
    ring = np.roll(np.eye(4), 1, axis=1) + np.roll(np.eye(4), -1, axis=1)
    assert jr.top_k(pagerank, ring, BCOO.fromdense(np.ones((1, 4))), 2).indices.tolist() == [[0, 1]]


@pytest.mark.slow
@pytest.mark.usefixtures("either_route")
def test_unreached_excluded_and_small_scores_leave_empty_slots():
    """From seed 0, the chain scores (4, 2, 1) / 7."""
    assert jr.top_k(pagerank, CHAIN, [0, 2], 3).indices.tolist() == [[0, 1, 2], [2, -1, -1]]
    stored_zero = scipy.sparse.coo_array(([1, 0, 1], ([0, 0, 1], [0, 1, 2])))
    result = jr.top_k(pagerank, CHAIN, [0, 2], 3, stored_zero, threshold=0.2)
    assert result.indices.tolist() == [[1, -1, -1], [-1, -1, -1]]
    assert_allclose(result.scores, [[2 / 7, 0, 0], [0, 0, 0]], rtol=1e-5)


def test_no_seeds():
    assert jr.top_k(pagerank, PATH, [], 3).indices.shape == (0, 3)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.usefixtures("either_route")
def test_float64():
    scores = jr.top_k(pagerank, PATH.astype(float), [0], 3).scores
    assert_allclose(scores, np.array([[7, 4, 1]]) / 12, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.usefixtures("either_route")
def test_a_failed_seed_is_named_and_never_ranked():
    priors = scipy.sparse.csr_array([[1, 0, 0], [0, 0, 0], [0, 0, 1], [1, -1, 0]])
    with pytest.raises(
        jr.ConvergenceError, match=r"seeds\[1, 3\]. For the first, prior must have a"
    ):
        jr.top_k(pagerank, PATH, priors, 1)
    result = jr.top_k(pagerank, PATH, priors, 1, block_size=3, allow_failed=True)
    assert result.failed.tolist() == [1, 3]
    assert result.indices.tolist() == [[0], [-1], [2], [-1]]
    with pytest.raises(jr.ConvergenceError, match="its scores are not finite"):
        jr.top_k(lambda graph, priors: 1 / priors, PATH, [0], 1)


@pytest.mark.slow
def test_it_streams_in_order_and_compiles_once():
    graph = jr.prepare(RATINGS)
    with recorded("backend_compile") as compiled:
        blocks = list(
            jr.top_k_blocks(recommend, graph, RATINGS, 3, RATINGS, side="cols", block_size=64)
        )
    assert len(compiled) == 1
    assert [(block.start, len(block.indices)) for block in blocks] == [(0, 64), (64, 64), (128, 22)]


@pytest.mark.usefixtures("either_route")
def test_a_repeated_job_compiles_again_only_if_its_model_changed():
    factor, seeds = np.ones((3, 1), "f4"), [0]

    def model(graph, priors):
        return priors * factor

    assert jr.top_k(model, PATH, seeds, 1).scores == 1
    with recorded("backend_compile") as compiled:
        assert jr.top_k(model, PATH, [2], 1).indices == 2
    assert not compiled
    factor = 2 * factor
    assert jr.top_k(model, PATH, seeds, 1).scores == 2


@pytest.mark.slow
def test_streaming_holds_no_earlier_blocks():
    graph, seeds = jr.prepare(np.eye(500)), np.arange(40_000) % 500
    blocks = jr.top_k_blocks(lambda g, p: p + 1, graph, seeds, 200, block_size=500)
    next(blocks)
    tracemalloc.start()
    count = sum(len(block.indices) for block in blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 39_500
    assert peak < count * 200 * 8 / 10


def test_progress_shows_on_a_terminal_alone(capsys, monkeypatch):
    jr.top_k(unchanged, PATH, [0, 1, 2], 1, block_size=2)
    assert capsys.readouterr().err == ""
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    jr.top_k(unchanged, PATH, [0, 1, 2], 1, block_size=2)
    assert re.search(r"0/3 .*3/3 .* seeds.*\n$", terminal.getvalue())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": [0, 3]}, "seeds[1] is 3, but there are 3 nodes"),
        ({"seeds": [-1]}, "seeds[0] is -1"),
        ({"seeds": [0.5]}, "seeds must be a vector of node indices"),
        ({"seeds": [True, False, True]}, "dtype bool"),
        ({"seeds": scipy.sparse.eye_array(2)}, "a column for each of the 3 nodes"),
        ({"seeds": scipy.sparse.csr_array([[1, 0, 0], [0, 0, np.nan]])}, "seeds[1, 2] is nan"),
        ({"k": 0}, "k must be a whole number of at least 1, but is 0"),
        ({"k": 1.5}, "but is 1.5"),
        ({"block_size": 0}, "block_size must be"),
        ({"exclude": scipy.sparse.eye_array(3)}, "exclude must have shape (2, 3)"),
        ({"threshold": np.nan}, "threshold must be a number"),
        ({"graph": PATH[:2]}, "say which side is seeded"),
        ({"side": "items"}, "side must be one of"),
        ({"mesh": jax.devices}, "mesh must be a jax.sharding.Mesh"),
        ({"model": jr.pagerank}, "but returns a Ranking"),
        ({"model": lambda g, p: jnp.sum(p, axis=1)}, "but returns (3,)"),
        ({"model": None}, "model must be a function"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, message, tmp_path):
    sound = {"model": unchanged, "graph": PATH, "seeds": [0, 1], "k": 2}
    with pytest.raises(ValueError, match=re.escape(message)):
        jr.top_k_blocks(**{**sound, **arguments}, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("either_route")
def test_each_job_keeps_the_values_that_its_model_had():
    def on_host(factor):
        return lambda g, p: jax.pure_callback(lambda x: x * factor, jax.typeof(p), p)

    assert [jr.top_k(on_host(factor), PATH, [0], 1).scores for factor in (2, 3)] == [2, 3]
    mesh = jax.make_mesh((1,), ("devices",))
    jobs = [jr.top_k_blocks(lambda g, p: p * x, PATH, [0], 1, mesh=mesh) for x in (2, 3)]  # noqa: B023
    assert [next(job).scores for job in jobs] == [2, 3]


@pytest.mark.usefixtures("either_route")
def test_minus_infinity_is_no_failure():
    assert jr.top_k(lambda g, p: jnp.log(2 * p), PATH, [1], 2).indices.tolist() == [[1, -1]]
