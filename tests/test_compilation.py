"""What is compiled, how often, and how much memory it takes."""

from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose

import jaxrank as jr
from experiments import reference
from tests import dense
from tests.graphs import random_graph


@contextmanager
def recorded(kind):
    """Collects JAX's events of one kind: "jaxpr_trace" or "backend_compile"."""
    events = []

    def listen(event, duration, **details):
        if event.endswith(f"/{kind}_duration"):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="module")
def crowded():
    """So many edges a node that edges × batch would stand out."""
    return scipy.sparse.random_array((1500, 1200), density=0.25, rng=0, dtype="f4").tocoo()


def loss(weights, alpha, prior, matrix, **options):
    graph = jr.prepare(matrix).with_weights(weights)
    return (jr.birank(graph, prior, alpha=alpha, **options).cols ** 2).sum()


def scratch_bytes(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


def test_new_values_trace_nothing():
    rng = np.random.default_rng(0)
    graph = jr.prepare(random_graph(rng, (20, 30)))

    def call(alpha, beta, tol, max_iter):
        weighted = graph.with_weights(rng.random(graph.nnz) / 30)
        jr.solve(weighted, rng.random(20), rng.random(30), alpha, beta, tol=tol, max_iter=max_iter)

    with recorded("jaxpr_trace") as first:
        call(0.5, None, 1e-4, 100)
    with recorded("jaxpr_trace") as later:
        call(0.9, 0.1, 1e-3, 50)
        call(1, 0, np.float32(1e-2), 70)
        call(np.float64(0.3), None, 1e-4, np.int64(70))
    assert first
    assert not later


def test_small_graphs_of_different_sizes_share_their_code():
    rng = np.random.default_rng(1)
    with recorded("backend_compile") as compiled:
        for size in range(3, 103):
            W = random_graph(rng, (size, size), density=min(5 / size, 0.5))
            dense.assert_certified(jr.pagerank(W), dense.pagerank(W, np.ones(size), 0.85), 1e-5)
    assert 1 <= len(compiled) <= 4


@pytest.mark.slow
def test_vmap_over_different_matrices():
    rng = np.random.default_rng(2)
    matrices = [random_graph(rng, (6, 6), 1).astype("f4") for _ in range(3)]
    stacked = BCOO.fromdense(np.stack(matrices), n_batch=1)
    expected = [dense.pagerank(W, np.ones(6), 0.85) for W in matrices]
    assert_allclose(jax.vmap(jr.pagerank)(stacked).scores, expected, atol=1e-5)
    assert_allclose(jax.vmap(jr.pagerank)(np.stack(matrices)).scores, expected, atol=1e-5)


def test_a_gradients_memory_does_not_grow_with_the_steps():
    """A loop that stored its steps would take a vector for each, and a path needs thousands."""
    size = 30_000
    path = jr.prepare(scipy.sparse.diags_array([np.ones(size - 1)] * 2, offsets=[-1, 1]))

    def first_score(weights, alpha, prior, graph):
        ranking = jr.propagate(graph.with_weights(weights), prior, alpha, "walk", method="power")
        return ranking.scores[0], ranking.iterations

    arguments = path.weights, 0.995, np.eye(1, size, dtype="f4")[0], path
    slopes = jax.jit(jax.grad(first_score, (0, 1, 2), has_aux=True)).lower(*arguments).compile()
    (_, slope, _), steps = slopes(*arguments)
    # On a long path, the end's own score is √((1 − α) / (1 + α)).
    assert_allclose(slope, -1 / (1.995 * np.sqrt(1 - 0.995**2)), rtol=1e-2)
    assert steps > 1000
    assert slopes.memory_analysis().temp_size_in_bytes < 100 * 4 * size


@pytest.mark.slow(but=["prepare"])
@pytest.mark.parametrize("convert", [jr.prepare, BCOO.from_scipy_sparse])
def test_memory_is_not_edges_times_batch(crowded, convert):
    batch = 1024
    arguments = crowded.data, 0.85, np.ones((1500, batch), "f4"), convert(crowded)
    used = scratch_bytes(jax.grad(loss, (0, 1, 2)), *arguments)
    assert used < 4 * (50 * crowded.nnz + 10 * sum(crowded.shape) * batch) < crowded.nnz * batch / 2


@pytest.mark.parametrize(
    ("platform", "product"), [("cpu", "jaxrank_step"), ("cuda", "stablehlo.gather")]
)
def test_a_prepared_graphs_derivatives_have_no_scatter(crowded, platform, product):
    def curvature(weights, *rest):
        return jax.grad(lambda w: jax.grad(loss)(w, *rest).sum())(weights)

    graph = jr.prepare(crowded, platform=platform)
    traced = jax.jit(curvature).trace(crowded.data, 0.85, np.ones(1500, "f4"), graph)
    lowered = traced.lower(lowering_platforms=(platform,))
    assert product in lowered.as_text()
    assert "stablehlo.scatter" not in lowered.as_text()


@pytest.mark.slow(but=["symmetric-True"])
@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("normalize", [None, "symmetric"])
def test_export_for_every_platform(traced, normalize):
    W = random_graph(np.random.default_rng(3), (5, 7), 1, density=0.5) / 50
    matrix, prior = BCOO.fromdense(W), jnp.arange(5.0)
    graph = jr.prepare(matrix)

    def ours(weights, alpha, indices):
        H = BCOO((weights, indices), shape=W.shape) if traced else graph.with_weights(weights)
        return jr.solve(H, prior, None, alpha, normalize=normalize).cols[1]

    def theirs(weights, alpha):
        H = BCOO((weights, matrix.indices), shape=W.shape).todense()
        return dense.solve(H, prior, jnp.zeros(7), alpha, alpha, normalize, jnp)[6]

    arguments = matrix.data, jnp.float32(0.8), matrix.indices
    export = jax.export.export(
        jax.jit(jax.value_and_grad(ours, (0, 1))), platforms=["cpu", "cuda", "tpu"]
    )
    exported = jax.export.deserialize(export(*arguments).serialize())
    assert exported.platforms == ("cpu", "cuda", "tpu")
    with jax.enable_x64():
        expected = jax.value_and_grad(theirs, (0, 1))(*arguments[:2])
    for a, b in zip(*map(jax.tree.leaves, (exported.call(*arguments), expected)), strict=True):
        assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


@pytest.mark.slow
def test_tiles_suit_the_platform_that_a_program_is_lowered_for():
    traced = jax.jit(jr.pagerank).trace(jr.prepare(np.ones((3, 3))), np.ones((3, 512), "f4"))
    cpu, cuda = (traced.lower(lowering_platforms=(x,)).as_text() for x in ("cpu", "cuda"))
    assert ("<64x64xf32>" in cpu, "<64x256xf32>" in cpu) == (True, False)
    assert ("<64x64xf32>" in cuda, "<64x256xf32>" in cuda) == (False, True)


@pytest.mark.slow
def test_a_batch_of_more_than_two_billion_scores_lowers():
    graph, priors = (
        jr.prepare(scipy.sparse.eye_array(2**20)),
        jax.ShapeDtypeStruct((2**20, 2048), "f4"),
    )
    assert jax.jit(jr.pagerank).lower(graph, priors).out_info.scores.shape == priors.shape


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_a_wide_batch_that_is_split_over_devices(kind):
    mesh = jax.make_mesh((2,), ("priors",), (jax.sharding.AxisType[kind],))
    W, priors = np.ones((3, 3), "f4") - np.eye(3), np.random.default_rng(0).random((3, 160), "f4")
    split = jax.device_put(priors, jax.NamedSharding(mesh, jax.P(None, "priors")))
    expected = dense.propagate(W, priors, 0.85, "walk")
    dense.assert_certified(jr.propagate(W, split, normalize="walk"), expected, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(3100, 4000), (65_600, 69_000)])
def test_larger_graphs_of_like_size_share_their_code(sizes):
    rng = np.random.default_rng(4)
    with recorded("backend_compile") as compiled:
        for size in rng.integers(*sizes, 8):
            degree = rng.uniform(2, 9) if size < 10**4 else 3
            W = scipy.sparse.random_array((size, size), density=degree / size, rng=rng)
            expected = reference.pagerank(W.tocsr(), np.ones(size) / size, 0.85)
            dense.assert_certified(jr.pagerank(W.astype("f4")), expected, 1e-5)
    assert 1 <= compiled.count({"fun_name": "jit(_walk)"}) <= 2


@pytest.mark.slow
def test_nested_vmaps_over_priors_are_one_batch():
    rng = np.random.default_rng(5)
    W, rows, cols = random_graph(rng, (6, 5), 1), rng.random((2, 3, 6, 2)), rng.random((5, 2))
    rows[1, 2, 0, 1] = np.nan
    mapped = jax.jit(jax.vmap(jax.vmap(lambda x: jr.birank(W, x, cols, floor=1e-9))))
    loops = [line for line in mapped.lower(rows).as_text().splitlines() if ".while" in line]
    assert "tensor<64x16xf32>" in "".join(loops)
    found = mapped(rows)
    assert np.argwhere(~found.converged).tolist() == [[1, 2, 1]]
    for at in np.ndindex(2, 2):
        expected = dense.solve(W, rows[at], cols, 0.85, 0.85, "symmetric")
        dense.assert_certified(jax.tree.map(lambda x: x[at], found), expected, 1e-5)  # noqa: B023


@pytest.mark.slow
def test_a_jacobian_and_a_vmap_over_starts():
    W, prior = random_graph(np.random.default_rng(6), (5, 5), 1), jnp.ones(5)
    inverse = dense.propagate(W, np.eye(5), 0.5, "walk")

    def scores(prior, init=None):
        return jr.propagate(W, prior, 0.5, "walk", init=init).scores

    for jacobian in (jax.jacrev, jax.jacfwd):
        assert_allclose(jax.jit(jacobian(scores))(prior), inverse, atol=1e-5)
    found = jax.jit(jax.vmap(scores, (None, 0)))(prior, jnp.eye(5))
    assert_allclose(found, np.tile(inverse.sum(axis=1), (5, 1)), rtol=1e-4)
