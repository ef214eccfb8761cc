"""What a low-rank start costs to find, and what it saves a batch of single seeds."""

from collections.abc import Iterator, Sequence
from functools import partial

import jax
import numpy as np
import pandas as pd

import jaxrank as jr
from experiments.benchmark.case import Case
from experiments.benchmark.measure import burst, timed
from experiments.command import experiment_parser, in_folder
from experiments.datasets import load_graph

SEEDS = 32


def measure(name: str) -> Iterator[dict[str, object]]:
    plain = jr.prepare(W := load_graph(name))
    started, search = timed(lambda: jax.block_until_ready(plain.with_low_rank()))
    priors = jax.device_put(Case(W, 0, SEEDS).priors[0])

    def steps(graph: jr.Graph, alpha: float) -> int:
        return int(np.max(np.asarray(jr.birank(graph, priors, alpha=alpha).iterations)))

    for alpha in (0.85, 0.95):
        calls = [partial(steps, graph, alpha) for graph in (plain, started)]
        counts = [call() for call in calls]
        times = 1e3 * np.median([[burst(call) for call in calls] for _ in range(3)], axis=0)
        found = zip(["steps", "steps with", "ms", "ms with"], [*counts, *times], strict=True)
        yield {"graph": name, "search s": search, "alpha": alpha, **dict(found)}


def main(argv: Sequence[str] | None = None) -> None:
    options = experiment_parser(__doc__).parse_args(argv)
    names = ["tiny"] if options.quick else ["yelp2018", "gowalla", "ppi", "road"]
    table = pd.DataFrame([record for name in names for record in measure(name)])
    table.to_csv(in_folder(options.output, "low_rank.csv"), index=False)
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
