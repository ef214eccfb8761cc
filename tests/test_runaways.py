"""Whole processes: nothing is lost, and nothing runs away with time or memory."""

import gzip
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import jaxrank as jr

JAXRANK = [sys.executable, "-m", "jaxrank"]


@pytest.mark.slow
def test_standard_output_by_name_is_appended_to(tmp_path):
    (tmp_path / "edges").write_text("a b\nb a\n")
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        subprocess.run(
            [*JAXRANK, "pagerank", tmp_path / "edges", "--output", "/dev/stdout"],
            stdout=file,
            check=True,
        )
    assert log.read_text().startswith("earlier\nnode,score\n")


def bomb(path):
    """10 MB of gzip that unpacks to 10 GiB."""
    path.write_bytes(gzip.compress(b"1 2\n" * 2**22) * 640)


def one_long_label(path):
    label = pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int32), ["x" * 10**6])
    pq.write_table(pa.table({"source": label, "target": label}), path, store_schema=False)


HOSTILE = {
    "huge.mtx": lambda x: x.write_text(
        "%%MatrixMarket matrix coordinate pattern general\n1000000000 1000000000 3\n1 2\n2 3\n3 1\n"
    ),
    "huge.npz": lambda x: scipy.sparse.save_npz(x, scipy.sparse.coo_array((10**9, 10**9))),
    "huge.net": lambda x: x.write_text("*Vertices 1000000000\n*Arcs\n1 2\n"),
    "bomb.gz": bomb,
    "bomb.parquet": one_long_label,
    "line.csv": lambda x: x.write_text("1," * 25_000_000),
    "later.csv": lambda x: x.write_text("1,2\n" * 999 + "x" * 50_000_000 + ",1\n"),
    "blank.csv": lambda x: x.write_text("\n" * 10**7 + "a,b\n"),
    "wide.csv": lambda x: x.write_text("1," * 100_000),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_file_that_asks_for_too_much_is_refused(tmp_path, name):
    HOSTILE[name](tmp_path / name)
    with pytest.raises(ValueError, match=rf"{name}: .* limit of \d"):
        jr.read_graph(tmp_path / name)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_refusal_under_a_limit_on_memory(tmp_path):
    bomb(tmp_path / "bomb.gz")
    command = ["bash", "-c", 'ulimit -v 3000000; exec "$@"', "-", *JAXRANK, "pagerank", "bomb.gz"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.startswith("jaxrank: bomb.gz: it unpacks to more than the limit")


# Left alone, each call would take hours. The program says when the last of its code is compiled.
LONG = """
import signal, sys, jax, numpy as np, scipy.sparse, jaxrank as jr
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background process ignores it
nodes = np.arange(200_000)
cycle = jr.prepare(scipy.sparse.coo_array((np.ones(len(nodes)), (nodes, np.roll(nodes, 1)))))

def report(event, duration, fun_name="", **_):
    if "backend_compile" in event and fun_name in ("jit(_walk)", "jit(rank_block)"):
        print(flush=True)

jax.monitoring.register_event_duration_secs_listener(report)
try:
    if sys.argv[1] == "pagerank":
        jr.pagerank(cycle, np.eye(200_000, 8), alpha=0.9999)
    else:
        layer = jr.Layer.create(0.9999, ranker="pagerank", fixed=True)
        jr.top_k(layer, cycle, nodes, 5, output="best")
except KeyboardInterrupt:
    # The device must be free again, and Python must be able to exit.
    print(jax.numpy.ones(2).sum())
"""


@pytest.mark.slow
@pytest.mark.parametrize("call", ["pagerank", "top_k"])
def test_ctrl_c_stops_a_long_solve(tmp_path, call):
    command = [sys.executable, "-c", LONG, call]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            time.sleep(1)
            job.send_signal(signal.SIGINT)
            assert job.communicate(timeout=60)[0] == b"2.0\n"
        finally:
            job.kill()
    assert not list(tmp_path.glob("best/block-*"))


@pytest.mark.slow
def test_the_commands_cache_is_made_and_mends_itself(tmp_path):
    (tmp_path / "edges").write_text("a b\nb a\n")
    settings = {name: x for name, x in os.environ.items() if "CACHE" not in name} | {
        "HOME": str(tmp_path)
    }

    def rank():
        done = subprocess.run(
            [*JAXRANK, "pagerank", "edges", "--output", "out"],
            cwd=tmp_path,
            env=settings,
            capture_output=True,
        )
        assert done.stderr.count(b"\n") == 1
        assert pd.read_csv(tmp_path / "out").score.tolist() == [0.5, 0.5]
        return max((tmp_path / ".cache" / "jaxrank").rglob("*-cache"), key=os.path.getsize)

    whole = (entry := rank()).stat().st_size
    entry.write_bytes(entry.read_bytes()[: whole // 2])
    assert rank().stat().st_size > 0.9 * whole
