import re
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from experiments.benchmark import files, mkl, process, scale, survey
from experiments.benchmark.__main__ import main as benchmark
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
def test_the_benchmarks_of_scale_and_of_cliffs(tmp_path):
    for module in (scale, survey):
        module.main(["--quick", "--output", str(tmp_path)])
    assert pd.read_csv(tmp_path / "scale.csv")["gradient's error"].max() < 1e-5
    assert pd.read_csv(tmp_path / "survey.csv").call.tolist() == ["birank, eager", "a long path"]


@pytest.mark.slow
def test_the_benchmark_of_a_whole_process(tmp_path):
    process.main(["--quick", "--output", str(tmp_path)])
    found = pd.read_csv(tmp_path / "process.csv", index_col="measure").value
    assert 1 <= found["after 4 graphs, compilations"] <= 4
    assert found.filter(like="first call").gt(0).sum() == 3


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
