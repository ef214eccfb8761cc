"""python -m experiments.benchmark"""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import pandas as pd

from experiments.benchmark import report
from experiments.benchmark.case import Case
from experiments.benchmark.jobs import jobs
from experiments.benchmark.measure import measure
from experiments.datasets import GRAPHS, load_graph

ON_REQUEST = ("batch16", "batch256", "batch1024", "top100", "training")
MAX_BLOCK = 2**27  # nodes × priors; a larger batch is skipped


def main(argv: Sequence[str] | None = None, platform: str | None = None) -> None:
    """The peers are those of `platform`, which is JAX's own by default."""
    # JAX would otherwise take most of a GPU's memory, and leave PyTorch little.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    known = jobs(platform or jax.default_backend())
    real = [name for name in GRAPHS if name not in ("citeseer", "generated", "tiny")]
    usual = [name for name in known if name not in ON_REQUEST]
    parser = argparse.ArgumentParser(description="Time jaxrank beside its peers.")
    parser.add_argument("--jobs", nargs="+", choices=known, default=usual)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=real)
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    parser.add_argument("--alpha", type=float, default=0.85)
    parser.add_argument("--rounds", type=int, default=5, help="of interleaved timing")
    parser.add_argument("--output", type=Path, default=Path("results"), help="a folder")
    options = parser.parse_args(argv)
    options.output.mkdir(parents=True, exist_ok=True)

    records = []
    for graph in options.graphs:
        try:
            W = load_graph(graph)
        except FileNotFoundError as error:
            print(f"skipping {graph}: {error}", file=sys.stderr)
            continue
        for name in options.jobs:
            chosen = [x for x in known[name].contenders if x.name not in options.skip]
            job = replace(known[name], contenders=chosen)
            too_large = max(W.shape) * (job.batch or 1) > MAX_BLOCK
            unsuited = job.square and W.shape[0] != W.shape[1]
            if too_large or unsuited or graph not in (job.graphs or GRAPHS):
                continue
            print(f"{name} on {graph}", file=sys.stderr, flush=True)
            measured = measure(job, Case(W, options.alpha, job.batch), options.rounds)
            records += [{"job": name, "graph": graph, **record} for record in measured]
            pd.DataFrame(records).to_csv(options.output / "benchmark.csv", index=False)
    if not records:
        parser.error("none of these jobs can run on these graphs")

    table = pd.DataFrame(records).sort_values(
        "job", key=lambda x: x.map(options.jobs.index), kind="stable"
    )
    title = f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, α = {options.alpha}"
    print(f"{title}\n\n{report.tables(table)}")
    report.plot(table, title, options.output / "benchmark.png")


if __name__ == "__main__":
    main()
