"""Jobs that write to a folder, and survive."""

import errno
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import jaxrank as jr
from tests.graphs import CHAIN, FORK

STORED = Path(__file__).with_name("stored")


def ranker(alpha):
    return lambda graph, priors: jr.pagerank(graph, priors, alpha).scores


def scaled(factor):
    return lambda graph, priors: (priors + 1) * factor


def noisy(key):
    return lambda graph, priors: jax.random.uniform(key, priors.shape)


def run(output, **changes):
    job = {"model": scaled(1.0), "graph": CHAIN, "seeds": [2, 0, 1, 0], "k": 2, "block_size": 3}
    return jr.top_k(**{**job, **changes}, output=output)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_pandas_and_duckdb_read_the_folder_as_it_is(tmp_path):
    run(tmp_path, model=ranker(0.5))
    table = pd.read_parquet(tmp_path)
    rows = [
        [0, 2, 1, 2],
        [1, 0, 1, 0],
        [1, 0, 2, 1],
        [2, 1, 1, 1],
        [2, 1, 2, 2],
        [3, 0, 1, 0],
        [3, 0, 2, 1],
    ]
    assert table[["job", "seed", "rank", "node"]].to_numpy().tolist() == rows
    assert_allclose(table.score, [1, 4 / 7, 2 / 7, 2 / 3, 1 / 3, 4 / 7, 2 / 7], rtol=1e-5)
    record = json.loads((tmp_path / "_job.json").read_text())
    assert (record["format_version"], record["seed_count"], record["block_size"]) == (2, 4, 3)
    query = "select job, seed, rank, node from read_parquet(?) order by job, rank"
    found = pytest.importorskip("duckdb").execute(query, [f"{tmp_path}/*.parquet"]).fetchall()
    assert list(map(list, found)) == rows


def test_a_second_run_does_only_what_is_missing_at_the_stored_boundaries(tmp_path):
    priors = scipy.sparse.csr_array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
    options = {"model": ranker(0.5), "seeds": priors, "allow_failed": True}
    first, before = run(tmp_path, **options), contents(tmp_path)
    kept, lost = sorted(tmp_path.glob("block-*"))
    lost.unlink()
    written = kept.stat().st_ino, kept.stat().st_mtime_ns
    second = run(tmp_path, **options, block_size=2)
    assert contents(tmp_path) == before
    assert (kept.stat().st_ino, kept.stat().st_mtime_ns) == written
    assert second.failed.tolist() == [0]
    assert second.indices.tolist() == [[-1, -1], [0, 1], [1, 2], [2, -1]]
    assert_array_equal(second.scores, first.scores)


@pytest.mark.parametrize(
    "change",
    [
        {"graph": FORK},
        {"graph": 2 * CHAIN},
        {"graph": CHAIN.T},
        {"seeds": [2, 0, 1, 1]},
        {"exclude": np.eye(4, 3)},
        {"k": 3},
        {"threshold": 0.5},
        {"model": scaled(1.0000001)},
        {"model": lambda graph, priors: priors},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_job_is_refused(tmp_path, change):
    run(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"made with another {next(iter(change))};"):
        run(tmp_path, **change)
    assert contents(tmp_path) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        ranker,
        lambda alpha: scaled(np.full((3, 1), alpha)),
        lambda alpha: jax.jit(scaled(jax.numpy.full((3, 1), alpha))),
        lambda alpha: noisy(jax.random.key(int(alpha * 1e6))),
    ],
    ids=["alpha", "array", "array under jit", "key"],
)
def test_a_model_that_differs_only_in_what_it_captured_is_refused(tmp_path, make):
    jr.top_k_blocks(make(0.85), CHAIN, [0], 1, output=tmp_path)
    jr.top_k_blocks(make(0.85), CHAIN, [0], 1, output=tmp_path)
    with pytest.raises(ValueError, match="made with another model"):
        jr.top_k_blocks(make(0.85001), CHAIN, [0], 1, output=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_from_other_software_resumes_if_the_model_gives_its_results(tmp_path, version):
    """The stored folder lacks its second block."""
    shutil.copytree(STORED / f"top_k_v{version}", tmp_path, dirs_exist_ok=True)
    first = contents(tmp_path)["block-000000000000.parquet"]
    with pytest.raises(ValueError, match="made with another model"):
        run(tmp_path, model=ranker(0.51))
    result = run(tmp_path, model=ranker(0.5))
    assert result.indices.tolist() == [[2, -1], [0, 1], [1, 2], [0, 1]]
    assert_allclose(result.scores[:, 0], [1, 4 / 7, 2 / 3, 4 / 7], rtol=1e-5)
    assert_array_equal(run(tmp_path, model=ranker(0.5)).indices, result.indices)
    assert contents(tmp_path)["block-000000000000.parquet"] == first


def test_folders_that_cannot_be_used(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="holds other files"):
        run(tmp_path)
    with pytest.raises(OSError, match=r"cannot write to output .*notes\.txt"):
        jr.top_k_blocks(scaled(1), CHAIN, [0], 1, output=tmp_path / "notes.txt" / "out")
    assert contents(tmp_path) == {"notes.txt": b"mine"}
    for text, message in [("{", "damaged _job.json"), ('{"format_version": 3}', "upgrade jaxrank")]:
        (tmp_path / "_job.json").write_text(text)
        with pytest.raises(ValueError, match=message):
            run(tmp_path)


def test_a_damaged_block_is_named(tmp_path):
    run(tmp_path)
    block = min(tmp_path.glob("block-*"))
    block.write_bytes(block.read_bytes()[:-20])
    with pytest.raises(OSError, match=f"{block.name}.*delete it and run again"):
        run(tmp_path)


def test_a_full_disk_keeps_the_finished_blocks(tmp_path, monkeypatch):
    def fill_after_one_block(descriptor):
        if any(tmp_path.glob("block-*")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_after_one_block)
        with pytest.raises(OSError, match=r"No space left on device.*finished blocks are kept"):
            run(tmp_path)
    assert sorted(contents(tmp_path)) == ["_job.json", "block-000000000000.parquet"]
    assert run(tmp_path).indices.tolist() == [[2, 0], [0, 1], [1, 0], [0, 1]]


LONG_JOB = """
import sys, numpy as np, scipy.sparse, jaxrank as jr
graph = scipy.sparse.random_array((1200, 1200), density=0.01, rng=0)
model = lambda g, p: jr.pagerank(g, p).scores
jr.top_k(model, graph, np.arange(1200), 10, block_size=6, output=sys.argv[1])
"""


@pytest.mark.slow
def test_a_job_killed_at_random_and_resumed_gives_the_same_files(tmp_path):
    whole, broken, rng = tmp_path / "whole", tmp_path / "broken", random.Random(0)
    subprocess.run([sys.executable, "-c", LONG_JOB, whole], check=True)
    with subprocess.Popen([sys.executable, "-c", LONG_JOB, broken]) as job:
        enough = rng.randint(1, 40)
        while job.poll() is None and len(list(broken.glob("block-*"))) < enough:
            time.sleep(rng.uniform(0, 0.01))
        job.kill()
    assert enough <= len(list(broken.glob("block-*"))) < 200
    subprocess.run([sys.executable, "-c", LONG_JOB, broken], check=True)
    assert contents(broken) == contents(whole)


def test_entries_in_another_order_are_checked_by_their_results(tmp_path):
    def weighted(graph, priors):
        return graph.with_weights(np.arange(1.0, 5)).to_bcoo() @ priors

    edges = scipy.sparse.coo_array(FORK)
    backwards = scipy.sparse.coo_array((edges.data, (edges.row[::-1], edges.col[::-1])))
    run(tmp_path / "weighted", model=weighted, graph=edges)
    with pytest.raises(ValueError, match="made with another model"):
        run(tmp_path / "weighted", model=weighted, graph=backwards)

    first = run(tmp_path / "plain", graph=edges)
    with pytest.raises(ValueError, match="made with another model"):
        run(tmp_path / "plain", model=lambda graph, priors: priors[::-1] + 1, graph=backwards)
    assert_array_equal(run(tmp_path / "plain", graph=backwards).indices, first.indices)


def test_of_two_jobs_that_start_together_one_is_refused(tmp_path):
    def overtaken(graph, priors):
        if not any(tmp_path.iterdir()):
            (tmp_path / "_job.json").write_text("the other job's")
        return priors

    with pytest.raises(ValueError, match="taken by another job"):
        run(tmp_path, model=overtaken)
    assert contents(tmp_path) == {"_job.json": b"the other job's"}


def unfinished(output, **changes):
    job = {"model": scaled(1.0), "graph": CHAIN, "seeds": [2, 0, 1, 0], "k": 2, "block_size": 1}
    next(blocks := jr.top_k_blocks(**{**job, **changes}, output=output))
    return blocks


def test_a_job_whose_folder_was_deleted_does_not_write_into_the_next(tmp_path):
    old = unfinished(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    unfinished(tmp_path / "out", model=scaled(2.0)).close()
    before = contents(tmp_path / "out")
    with pytest.raises(ValueError, match="deleted or replaced while this job ran"):
        next(old)
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("source", ["other/block-000000000000", "own/block-000000000003", "v1"])
def test_a_block_from_another_job_or_place_is_refused(tmp_path, source):
    run(tmp_path / "own")
    run(tmp_path / "other", model=scaled(2.0))
    shutil.copy(STORED / "top_k_v1" / "block-000000000000.parquet", tmp_path / "v1.parquet")
    shutil.copy(tmp_path / f"{source}.parquet", tmp_path / "own" / "block-000000000000.parquet")
    with pytest.raises(ValueError, match="is from another job"):
        run(tmp_path / "own")


def test_a_second_copy_of_a_running_job_is_refused(tmp_path):
    first = unfinished(tmp_path)
    (tmp_path / ".unfinished-block").write_text("the first is writing this")
    with pytest.raises(ValueError, match="in use by another job"):
        run(tmp_path)
    assert (tmp_path / ".unfinished-block").exists()
    assert len(list(first)) == 3
    assert run(tmp_path).indices.tolist() == [[2, 0], [0, 1], [1, 0], [0, 1]]


@pytest.mark.slow
def test_a_version_1_folder_whose_solves_stopped_short_is_ranked_again(tmp_path):
    """Its two blocks have 47 of 100 slots filled for each seed, on a path of 200."""
    shutil.copytree(STORED / "top_k_v1_shallow", tmp_path, dirs_exist_ok=True)
    path = np.eye(200, k=1) + np.eye(200, k=-1)
    job = {"graph": path, "seeds": [100, 99], "k": 100}
    with pytest.raises(ValueError, match="made with another model"):
        run(tmp_path, model=ranker(0.84), **job)
    unfinished(tmp_path, model=ranker(0.85), **job).close()
    assert pd.read_parquet(tmp_path).groupby("job").size().tolist() == [100, 47]
    assert (run(tmp_path, model=ranker(0.85), **job).indices >= 0).all()


@pytest.mark.slow
def test_a_job_that_excludes_the_near_nodes_resumes_after_a_move(tmp_path):
    path = scipy.sparse.coo_array(np.eye(200, k=1) + np.eye(200, k=-1))
    moved = scipy.sparse.coo_array((path.data, (path.row[::-1], path.col[::-1])))
    job = {"model": ranker(0.85), "seeds": [100], "exclude": abs(np.arange(200) - 100)[None] < 40}
    for graph in (path, moved):
        assert sorted(run(tmp_path, graph=graph, **job).indices[0]) == [60, 140]
