"""Time and memory as a generated graph grows: `prepare`, a solve, and a gradient."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxrank as jr
from experiments.benchmark.measure import high_water, reset_high_water, timed
from experiments.command import experiment_parser, in_folder
from experiments.datasets import communities

DRAWN = 1.25  # edges for each distinct one


def measure(edges: int) -> dict[str, float]:
    """The memory is the whole process's from `prepare` on, with the SciPy matrix that it reads."""
    W = communities(int(DRAWN * edges))
    reset_high_water()
    graph, preparing = timed(lambda: jax.block_until_ready(jr.prepare(W)))
    prior = jax.device_put(np.random.default_rng(0).random(W.shape[0], np.float32))

    def loss(alpha: Any, prior: Any, graph: jr.Graph) -> Any:
        return (jr.birank(graph, prior, alpha=alpha).cols ** 2).sum()

    def warm(call: Any) -> float:
        return float(
            np.median([timed(lambda: jax.block_until_ready(call()))[1] for _ in range(4)][1:])
        )

    gradient = jax.jit(jax.grad(loss, (0, 1)))
    # The loss is quadratic in the prior, which checks its gradient.
    slope, value = gradient(0.85, prior, graph)[1], loss(0.85, prior, graph)
    device = jax.local_devices()[0].memory_stats() or {}
    return {
        "edges": W.nnz,
        "prepare s": preparing,
        "solve s": warm(lambda: jr.birank(graph, prior)),
        "gradient s": warm(lambda: gradient(0.85, prior, graph)),
        "gradient's error": abs(float((slope * prior).sum() / (2 * value)) - 1),
        "host GiB": high_water() / 2**30,
        "device GiB": device.get("peak_bytes_in_use", np.nan) / 2**30,
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--edges", nargs="+", type=float, default=[1e6, 1e7, 1e8])
    options = parser.parse_args(argv)
    if options.quick:
        records = [measure(3000)]
    else:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            records = list(fresh.map(measure, map(int, options.edges)))
    table = pd.DataFrame(records)
    table.to_csv(in_folder(options.output, "scale.csv"), index=False)
    print(table.to_string(index=False, float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()
