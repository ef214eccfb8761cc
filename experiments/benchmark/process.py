"""What a whole process sees: its first call, a long run of new graphs, and cores that are busy."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import scipy.sparse

import jaxrank as jr
from experiments.benchmark.files import run
from experiments.benchmark.measure import PROCESS, burst, reset_high_water
from experiments.command import experiment_parser, in_folder
from experiments.datasets import communities

Records = Iterator[tuple[str, float]]

OURS = """
import sys, scipy.sparse, jaxrank as jr
jr.birank(scipy.sparse.load_npz(sys.argv[1])).rows.block_until_ready()
"""
# It is told how many steps reach 1e-5.
PAPER = """
import sys, jax, numpy as np, scipy.sparse
from jax.experimental.sparse import BCOO
W = scipy.sparse.load_npz(sys.argv[1]).tocoo()
W.data = W.data / np.sqrt(W.sum(axis=1)[W.row] * W.sum(axis=0)[W.col])
pair = [BCOO.from_scipy_sparse(x.tocsr()) for x in (W, W.T)]

@jax.jit
def loop(pair, priors):
    step = lambda _, x: [0.85 * (pair[i] @ x[1 - i]) + 0.15 * priors[i] for i in (0, 1)]
    return jax.lax.fori_loop(0, 60, step, priors)

jax.block_until_ready(loop(pair, [np.full(size, 1 / size, np.float32) for size in W.shape]))
"""


def first_calls(sizes: Sequence[int], rounds: int) -> Records:
    """Each is a new process. Only the first that runs jaxrank has to compile the kernels."""
    with tempfile.TemporaryDirectory() as folder:
        path, cache = Path(folder, "graph.npz"), Path(folder, "cache")
        for edges in sizes:
            scipy.sparse.save_npz(path, communities(edges), compressed=False)
            is_cold, seconds = not cache.exists(), run(["-c", OURS, path], cache)[0]
            if is_cold:
                yield "first call with an empty cache, s", seconds
            pairs = [[run(["-c", x, path], cache)[0] for x in (OURS, PAPER)] for _ in range(rounds)]
            for name, seconds in zip(["jaxrank", "BCOO loop"], np.median(pairs, 0), strict=True):
                yield f"first call, {edges:.0e} edges, {name}, s", seconds


def new_graphs(count: int) -> Records:
    """PageRank on directed graphs of 2,000 to 20,000 nodes, with 2 to 20 edges for each."""
    rng, compiled = np.random.default_rng(0), []

    def listen(event: str, duration_secs: float, **_: object) -> None:
        compiled.append(event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    for done in range(1, count + 1):
        nodes = rng.integers(2000, 20_001)
        ends = rng.integers(nodes, size=(2, int(nodes * rng.uniform(2, 20))))
        weights = np.ones(ends.shape[1], np.float32)
        jr.pagerank(scipy.sparse.csr_array((weights, ends), shape=(nodes, nodes)))
        if done in (count // 4, count // 2, count):
            yield f"after {done} graphs, compilations", sum(compiled)
            yield f"after {done} graphs, MiB", reset_high_water() / 2**20
            if PROCESS.exists():
                yield f"after {done} graphs, maps", (PROCESS / "maps").read_text().count("\n")
    jax.monitoring.unregister_event_duration_listener(listen)


def busy_cores(edges: int, rounds: int) -> Records:
    """With one spinning process for each core, a fair share would make a solve twice as slow."""
    graph = jr.prepare(communities(edges))

    def solve_time() -> float:
        return burst(lambda: jr.birank(graph).rows.block_until_ready(), np.mean)

    def ratio() -> float:
        alone, spin = solve_time(), [sys.executable, "-S", "-c", "while True: pass"]
        rivals = [subprocess.Popen(spin) for _ in range(os.cpu_count() or 1)]
        try:
            return solve_time() / alone
        finally:
            for rival in rivals:
                rival.kill()
                rival.wait()

    solve_time()
    yield (
        f"times slower on busy cores, {edges:.0e} edges",
        np.median([ratio() for _ in range(rounds)]),
    )


def main(argv: Sequence[str] | None = None) -> None:
    options = experiment_parser(__doc__).parse_args(argv)
    sizes, rounds, graphs = ([10**4], 1, 4) if options.quick else ([10**4, 10**6], 7, 1000)
    records = [*first_calls(sizes, rounds), *new_graphs(graphs)]
    records += [record for edges in sizes for record in busy_cores(edges, rounds)]
    table = pd.DataFrame(records, columns=["measure", "value"])
    table.to_csv(in_folder(options.output, "process.csv"), index=False)
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
