"""From a file of edges to a written ranking, each contender as a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from experiments import reference
from experiments.command import experiment_parser, in_folder
from experiments.datasets import communities

# Each takes the input and the output, and may count on labels that are integers.
IGRAPH = """
import sys, igraph, numpy as np, pandas as pd
ends, nodes = pd.factorize(pd.read_csv(sys.argv[1]).to_numpy().ravel(order="K"))
graph = igraph.Graph(len(nodes), np.ascontiguousarray(ends.reshape(2, -1).T), directed=True)
table = pd.DataFrame({"node": nodes, "score": graph.pagerank()})
table.sort_values("score", ascending=False).to_csv(sys.argv[2], index=False)
"""
NETWORKX = """
import sys, networkx as nx
with open(sys.argv[1]) as lines:
    next(lines)
    graph = nx.parse_edgelist(lines, None, ",", nx.DiGraph, nodetype=int, data=False)
scores = nx.pagerank(graph, tol=2e-6 / len(graph), max_iter=1000)
best_first = sorted(scores, key=scores.get, reverse=True)
with open(sys.argv[2], "w") as file:
    file.write("node,score\\n")
    file.writelines(f"{node},{scores[node]}\\n" for node in best_first)
"""
# A child's peak memory starts at its parent's, so each is started by a small process of its own.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(arguments: Sequence[str | Path], cache: Path) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MiB."""
    cache.mkdir(exist_ok=True)
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *arguments]
    began = time.perf_counter()
    peak = subprocess.check_output(command, env={**os.environ, "XDG_CACHE_HOME": str(cache)})
    return time.perf_counter() - began, int(peak) / 2 ** (20 if sys.platform == "darwin" else 10)


def measure(
    edges: int, rounds: int, skipped: Sequence[str], folder: Path
) -> list[dict[str, object]]:
    rng, source, ranking = np.random.default_rng(0), folder / "edges.csv", folder / "ranking.csv"
    W = communities(int(1.3 * edges)) if edges > 1000 else communities(50 * edges)
    pairs = np.column_stack(W.tocoo().coords)[rng.permutation(W.nnz)[:edges]]
    pd.DataFrame(pairs, columns=["source", "target"]).to_csv(source, index=False)
    nodes, ends = np.unique(pairs, return_inverse=True)
    W = type(W)((np.ones(len(pairs)), tuple(ends.reshape(-1, 2).T)), shape=(len(nodes),) * 2)
    expected = reference.pagerank(W, np.ones(len(nodes)), 0.85)

    ours: list[str | Path] = ["-m", "jaxrank", "pagerank", source, "--output", ranking]
    contenders: dict[str, list[str | Path]] = {
        "jaxrank, empty cache": ours,
        "jaxrank": ours,
        "pandas and igraph": ["-c", IGRAPH, source, ranking],
        "networkx": ["-c", NETWORKX, source, ranking],
    }
    records = []
    for number in range(rounds):
        for name, arguments in contenders.items():
            once_is_enough = name == "networkx" and edges > 10**6 and number
            if name in skipped or once_is_enough:
                continue
            seconds, memory = run(arguments, folder / f"cache-{edges}-{number}")
            found = pd.read_csv(ranking, index_col="node").score[nodes]
            error = reference.relative_error(found, expected, 1)
            records.append(
                {
                    "edges": len(pairs),
                    "contender": name,
                    "seconds": seconds,
                    "peak MiB": memory,
                    "error": error,
                }
            )
    return records


def main(argv: Sequence[str] | None = None) -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--edges", nargs="+", type=int, default=[100, 10**6, 10**7])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--skip", nargs="+", default=[], metavar="CONTENDER")
    options = parser.parse_args(argv)
    sizes, rounds = ([100], 1) if options.quick else (options.edges, options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        records = [x for size in sizes for x in measure(size, rounds, options.skip, Path(folder))]
    table = pd.DataFrame(records).groupby(["edges", "contender"], sort=False).median()
    table["over jaxrank"] = table.seconds.div(table.seconds.xs("jaxrank", level=1), level=0)
    table.to_csv(in_folder(options.output, "files.csv"))
    print(table.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
