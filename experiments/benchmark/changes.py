"""A service's request: new edges with new users, and then one user's top 10, beside a solve."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
import pandas as pd

import jaxrank as jr
from experiments.benchmark.measure import burst, timed
from experiments.command import experiment_parser, in_folder
from experiments.datasets import GRAPHS, load_graph

EDGES, NEW_USERS = 1000, 25  # Half of the edges are those of new users.


def as_table(users: np.ndarray, items: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"user": [f"u{x}" for x in users], "item": [f"i{x}" for x in items]})


def measure(name: str, requests: int) -> pd.DataFrame:
    """The first request compiles, and is left out. Any that merges the changes is counted."""
    (users, items), rng = load_graph(name).tocoo().coords, np.random.default_rng(0)
    graph, layer = jr.from_edges(as_table(users, items)), jr.Layer.create(ranker="birank")
    prior, changed, records = jax.device_put(graph.prior(["u0"], "rows")), graph, []
    for number in range(requests + 1):
        fresh = users.max() + 1 + number * NEW_USERS + rng.integers(NEW_USERS, size=EDGES // 2)
        new = as_table(np.r_[fresh, rng.choice(users, EDGES // 2)], rng.choice(items, EDGES))
        solve = burst(lambda: jax.block_until_ready(jr.birank(graph, prior)))
        changed, adding = timed(partial(changed.add_edges, new, unweighted=True))
        _, ranking = timed(
            partial(jr.top_k, layer, changed, new.user[:1], 10, "known", side="rows")
        )
        records.append({"solve": solve, "add_edges": adding, "top 10": ranking})
    return 1000 * pd.DataFrame(records[1:])


def main(argv: Sequence[str] | None = None) -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--graph", choices=GRAPHS, default="yelp2018")
    options = parser.parse_args(argv)
    times = measure("tiny", 2) if options.quick else measure(options.graph, 100)
    times.to_csv(in_folder(options.output, "changes.csv"))
    table = times.agg(["median", "mean", "max"]).add_suffix(", ms")
    table["request, in solves"] = table.iloc[:, 1:].sum(axis=1) / times.solve.median()
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
