"""Graphs and seeds split over simulated CPU devices, and over two real processes."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from jax.sharding import Mesh
from numpy.testing import assert_allclose

import jaxrank as jr
from jaxrank.graphs.graph import matrix_of
from tests import dense
from tests.test_docs import DISTRIBUTED, ROOT, examples
from tests.test_top_k import assert_ranks

SIZE = 90


def mesh_of(count):
    return Mesh(np.array(jax.devices("cpu")[:count]), ("devices",))


def hub_graph(size=SIZE):
    """Directed and weighted, with dead ends, and with half of its entries in row 0."""
    rng = np.random.default_rng(0)
    rows = rng.integers(size - 5, size=20 * size + 1) * (rng.random(20 * size + 1) < 0.5)
    weights = rng.uniform(0.5, 2, len(rows)).astype("f4")
    return scipy.sparse.coo_array(
        (weights, (rows, rng.integers(size, size=len(rows)))), (size, size)
    )


W = hub_graph()
PRIOR, TARGET = np.random.default_rng(1).random((2, SIZE), "f4")


def pagerank(graph, priors):
    return jr.pagerank(graph, priors).scores


def loss(weights, alpha, prior, graph):
    return jr.birank(graph.with_weights(weights), prior, alpha=alpha).cols @ TARGET


def dense_slopes():
    def theirs(weights, alpha, prior):
        matrix = jax.numpy.zeros(W.shape).at[W.coords].add(weights)
        scores = dense.solve(matrix, prior, 0 * prior, alpha, alpha, "symmetric", jax.numpy)
        return scores[SIZE:] @ TARGET.astype(float)

    with jax.enable_x64():
        return jax.jit(jax.grad(theirs, (0, 1, 2)))(W.data.astype(float), 0.85, PRIOR.astype(float))


def assert_slopes(found):
    for a, b in zip(found, dense_slopes(), strict=True):
        assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


def assert_top_5(result):
    expected = np.stack([dense.pagerank(W.toarray(), seed, 0.85) for seed in np.eye(SIZE)])
    assert_ranks(result, expected, [1e-5] * SIZE)


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_split_graphs_scores_and_gradients(count):
    graph = jr.prepare(W, mesh_of(count))
    dense.assert_certified(
        jr.pagerank(graph, PRIOR), dense.pagerank(W.toarray(), PRIOR, 0.85), 1e-5
    )
    assert_allclose(graph.to_bcoo().todense(), W.toarray(), rtol=1e-6)
    assert_slopes(jax.jit(jax.grad(loss, (0, 1, 2)))(W.data, 0.85, PRIOR, graph))


@pytest.mark.slow
def test_a_mesh_with_two_explicit_axes():
    mesh = jax.make_mesh(
        (2, 2), ("a", "b"), (jax.sharding.AxisType.Explicit,) * 2, devices=jax.devices("cpu")
    )
    symmetric = (W + W.T).sign()
    expected = dense.propagate(symmetric.toarray(), PRIOR, 0.01, None)
    dense.assert_certified(jr.propagate(jr.prepare(symmetric, mesh), PRIOR, 0.01), expected, 1e-5)
    assert_top_5(jr.top_k(pagerank, W, np.arange(SIZE), 5, mesh=mesh))
    with jax.set_mesh(mesh):
        assert_slopes(jax.jit(jax.grad(loss, (0, 1, 2)))(W.data, 0.85, PRIOR, jr.prepare(W)))
        with pytest.raises(ValueError, match="explicit axes"):
            jr.prepare(W, mesh)


@pytest.mark.slow
def test_vmap_over_a_split_graph():
    graph, alphas = jr.prepare(W, mesh_of(2)), np.array([0.5, 0.85])
    scores = jax.vmap(lambda w, alpha: jr.pagerank(graph.with_weights(w), PRIOR, alpha).scores)
    expected = [dense.pagerank(W.toarray(), PRIOR, alpha) for alpha in alphas]
    assert_allclose(scores(np.stack([W.data, 2 * W.data]), alphas), expected, atol=1e-5)


def test_each_of_four_devices_holds_a_quarter_despite_a_huge_hub():
    matrix = hub_graph(20_000).tocsr()
    matrix = scipy.sparse.vstack([np.ones((3, 20_000)), matrix]).tocoo()
    matrix = scipy.sparse.coo_array((matrix.data, (np.maximum(matrix.row - 3, 0), matrix.col)))
    graph = jr.prepare(matrix, mesh_of(4))
    shards = [shard for x in jax.tree.leaves(graph) for shard in x.addressable_shards]
    whole = sum(x.nbytes for x in jax.tree.leaves(jr.prepare(matrix)))
    for shard in matrix_of(graph).rows.addressable_shards:
        assert (np.asarray(shard.data) < 20_000).sum() < 0.26 * matrix.nnz
        assert sum(x.data.nbytes for x in shards if x.device == shard.device) < 0.45 * whole


@pytest.mark.slow
def test_the_gradient_in_a_shared_graphs_weights_stays_split():
    graph = jr.prepare_shares(W, mesh_of(4))
    slopes = jax.jit(jax.grad(loss)).lower(graph.weights, 0.85, PRIOR, graph).compile()
    assert "all-reduce" in slopes.as_text()
    assert "all-gather" not in slopes.as_text()
    assert slopes.output_shardings.shard_shape((graph.nnz,)) == (graph.nnz // 4,)


@pytest.mark.slow(but=["4"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_top_k_with_the_seeds_split(count):
    assert_top_5(jr.top_k(pagerank, W, np.arange(SIZE), 5, mesh=mesh_of(count), block_size=50))


@pytest.mark.slow
def test_top_k_on_a_split_graph_resumes_a_job_begun_on_one_device(tmp_path):
    next(jr.top_k_blocks(pagerank, W, np.arange(SIZE), 5, block_size=30, output=tmp_path))
    graph = jr.prepare(W, mesh_of(4))
    assert_top_5(jr.top_k(pagerank, graph, np.arange(SIZE), 5, output=tmp_path))
    with pytest.raises(ValueError, match="already split"):
        jr.top_k(pagerank, graph, [0], 5, mesh=mesh_of(4))


def test_a_traced_matrix_cannot_be_split():
    with pytest.raises(ValueError, match="W is traced"):
        jax.jit(lambda W: jr.prepare(W, mesh_of(2)))(np.eye(3))


# Each process runs the example in the docs, and then checks the graph that it made.
WORKER = """
import sys, functools, jax
address, rank, example = sys.argv[1], int(sys.argv[2]), sys.argv[3]
jax.distributed.initialize = functools.partial(
    jax.distributed.initialize, address, 2, rank, coordinator_bind_address=address
)
exec(example)

from jax.experimental.multihost_utils import process_allgather
from tests.test_devices import PRIOR, SIZE, W, assert_slopes, assert_top_5, dense, loss

dense.assert_certified(jr.pagerank(graph, PRIOR), dense.pagerank(W.toarray(), PRIOR, 0.85), 1e-5)
in_weights, *others = jax.jit(jax.grad(loss, (0, 1, 2)))(graph.weights, 0.85, PRIOR, graph)
real = process_allgather(graph.indices, tiled=True)[:, 0] < SIZE
assert_slopes([process_allgather(in_weights, tiled=True)[real], *others])
assert_top_5(jr.top_k(model, W, np.arange(SIZE), 5, mesh=mesh))
"""


@pytest.mark.slow
def test_two_processes_each_with_a_share(tmp_path):
    for rank, own in enumerate([slice(700), slice(700, None)]):
        share = scipy.sparse.coo_array((W.data[own], (W.row[own], W.col[own])), W.shape)
        scipy.sparse.save_npz(tmp_path / f"share-{rank}.npz", share)
    (example,) = (x for x in examples(ROOT / "docs" / "batch.md") if DISTRIBUTED in x)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    settings |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "PYTHONPATH": str(ROOT)}
    commands = [[sys.executable, "-c", WORKER, address, str(rank), example] for rank in (0, 1)]
    workers = [subprocess.Popen(command, env=settings, cwd=tmp_path) for command in commands]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert pd.read_parquet(tmp_path / "best").job.nunique() == SIZE
    # One device takes the folder for its own, and reads back what the processes wrote.
    assert_top_5(jr.top_k(pagerank, W, np.arange(SIZE), 5, output=tmp_path / "best"))


def test_a_padded_graphs_result_stays_on_the_device_that_was_chosen():
    device = jax.devices("cpu")[1]
    graph, x = jax.device_put((jr.prepare(np.eye(1100)), np.arange(1100.0)), device)
    assert (graph @ x).devices() == {device}
    assert (graph @ x).tolist() == list(range(1100))
