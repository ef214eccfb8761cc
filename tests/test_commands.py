import re
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from experiments.benchmark import changes, files, low_rank, mkl, process, scale, survey
from experiments.benchmark.__main__ import main as benchmark
from experiments.gpu.__main__ import main as on_a_gpu
from experiments.gpu.accounting import Program
from jaxrank.cli.demo import southern_women
from tests import dense


def test_the_shipped_network_is_the_one_in_networkx():
    women, _, attended = southern_women()
    events = [f"E{number}" for number in range(1, 15)]
    theirs = nx.bipartite.biadjacency_matrix(nx.davis_southern_women_graph(), women, events)
    assert (theirs.toarray() == attended).all()


@pytest.mark.slow
def test_demo():
    command = [sys.executable, "-m", "jaxrank", "demo"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    women, _, attended = southern_women()

    def rows(alpha):
        priors = np.full(18, 1 / 18), np.full(14, 1 / 14)
        return dense.solve(attended, *priors, alpha, alpha, "symmetric")[:18]

    top = rows(0.85).argmax()
    assert re.search(rf"0.85\n  {women[top]} +{rows(0.85)[top]:.4f}", output)
    assert f"in alpha: {(rows(0.8501) - rows(0.8499))[top] / 2e-4:.4f}" in output
    learned = re.findall(r"alpha (\S+) +loss", output)
    assert learned[0] != learned[-1] == "0.600"


@pytest.mark.slow
def test_the_benchmark_of_whole_commands(tmp_path):
    files.main(["--quick", "--output", str(tmp_path)])
    records = pd.read_csv(tmp_path / "files.csv")
    assert len(records) == 4
    assert (records.error <= 1e-5).all()


@pytest.mark.slow
def test_the_benchmarks_of_scale_of_cliffs_and_of_low_rank(tmp_path):
    for module in (scale, survey, low_rank, changes):
        module.main(["--quick", "--output", str(tmp_path)])
    assert pd.read_csv(tmp_path / "scale.csv")["gradient's error"].max() < 1e-5
    assert pd.read_csv(tmp_path / "low_rank.csv").eval("`steps with` <= steps").all()
    assert pd.read_csv(tmp_path / "survey.csv").call.tolist() == ["birank, eager", "a long path"]


@pytest.mark.slow
def test_the_benchmark_of_a_whole_process(tmp_path):
    process.main(["--quick", "--output", str(tmp_path)])
    found = pd.read_csv(tmp_path / "process.csv", index_col="measure").value
    assert 1 <= found["after 4 graphs, compilations"] <= 4
    assert found.filter(like="first call").gt(0).sum() == 3


@pytest.mark.real_data(small=True)
def test_the_command_for_a_gpu_runs_its_pytorch_peers_on_a_cpu(tmp_path):
    pytest.importorskip("torch")
    on_a_gpu(["--quick", "--no-tests", "--output", str(tmp_path)])
    records = pd.concat(map(pd.read_csv, tmp_path.glob("*/benchmark.csv")))
    peers = records[records.contender.isin(["PyTorch CG", "PyTorch, unrolled"])]
    assert set(peers.job) == {"solve", "batch64", "batch1024", "top100", "training"}
    assert (peers.error <= 1e-5).all()


PROGRAM = """
%gathering (a: f32[100], b: u32[10]) -> f32[10] {
  %a = f32[100]{0} parameter(0)
  %b = u32[10]{0} parameter(1)
  ROOT %found = f32[10]{0} gather(%a, %b), slice_sizes={1}
}

%test (x: pred[]) -> pred[] {
  ROOT %x = pred[] parameter(0)
}

%step (scores: f32[100], places: u32[10]) -> f32[10] {
  %scores = f32[100]{0} parameter(0)
  %places = u32[10]{0} parameter(1)
  ROOT %sums = f32[10]{0} fusion(%scores, %places), kind=kLoop, calls=%gathering
}

ENTRY %main (x: f64[3]) -> f64[3] {
  %x = f64[3]{0} parameter(0)
  %steps = (f32[10]{0}) while(%x), condition=%test, body=%step
  %tiles = (f32[10]{0}) while(%x), condition=%test, body=%step, c={"known_trip_count":{"n":"2"}}
  %either = f32[10]{0} conditional(%x), true_computation=%test, false_computation=%step
  ROOT %y = f64[3]{0} copy(%x)
}
"""


def test_a_compiled_programs_costs_are_counted_through_its_loops():
    calls, each = 5 + 2 + 1, 400 + 40 + 40
    expected = {
        "kernels": calls + 1,
        "waits": 6 + 1,
        "bytes": calls * each + 48,
        "gathered": calls * 40,
    }
    assert Program(PROGRAM, steps=5).costs() == expected


@pytest.mark.slow
def test_benchmark(tmp_path, capsys):
    pytest.importorskip("networkit")
    jobs = ["solve", "batch16", "gradient", "pagerank", "propagate64", "top100"]
    benchmark(["--graphs", "tiny", "--jobs", *jobs, "--rounds", "1", "--output", str(tmp_path)])
    records = pd.read_csv(tmp_path / "benchmark.csv")
    assert list(records.job.unique()) == jobs
    assert (records.error <= 1e-5).all()
    assert (records.contender == "MKL CG").sum() == 3 * mkl.is_installed()
    assert "geometric mean" in capsys.readouterr().out
    assert (tmp_path / "benchmark.png").read_bytes().startswith(b"\x89PNG")
