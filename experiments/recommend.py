"""The coupled solve as a recommender, with three parameters fitted by gradient."""

import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from matplotlib.figure import Figure
from scipy.sparse import csr_array

import jaxrank as jr
from experiments.command import experiment_parser, in_folder, new_figure
from experiments.datasets import interactions

K = 20
HELD_OUT = 0.1  # of the training edges
USERS_IN_BATCH = 64
# Recall@20 and NDCG@20, from the BARS leaderboard and UltraGCN's README.
PUBLISHED = {
    "gowalla": {"LightGCN": (0.1830, 0.1554), "GF-CF": (0.1849, 0.1518)},
    "yelp2018": {"LightGCN": (0.0649, 0.0530), "GF-CF": (0.0697, 0.0571)},
}


class Recommender(NamedTuple):
    layer: jr.Layer
    prior_exponent: Any = 0.0
    score_exponent: Any = 0.0

    def __call__(self, graph: jr.Graph, histories: Array) -> Array:
        """Each item's degree, to a power, scales its prior and its score."""
        degrees = jnp.maximum(graph.T @ jnp.ones(graph.shape[0]), 1)[:, None]
        _, items = self.layer(graph, None, degrees**self.prior_exponent * histories)
        return degrees**self.score_exponent * items


def hold_out(edges: csr_array, share: float, rng: np.random.Generator) -> list[csr_array]:
    """The edges that stay, and those that are hidden."""
    edges, hidden = edges.tocoo(), rng.random(edges.nnz) < share
    parts = ((edges.data[x], (edges.row[x], edges.col[x])) for x in (~hidden, hidden))
    return [csr_array(part, shape=edges.shape) for part in parts]


def fit_recommender(train: csr_array, start: Recommender, steps: int | None) -> jr.Fit:
    """The validation edges leave the graph too, or a user's own node would give them away."""
    rng = np.random.default_rng(0)
    seen, hidden = hold_out(train, HELD_OUT, rng)
    graph, eligible = jr.prepare(seen), np.flatnonzero(seen.sum(axis=1) * hidden.sum(axis=1))

    def batches() -> Iterator[Any]:
        while True:
            users = rng.choice(eligible, USERS_IN_BATCH, replace=False)
            yield seen[users].T.toarray(order="C"), hidden[users].T.toarray(order="C")

    def loss(model: Recommender, batch: Any) -> Array:
        histories, targets = batch
        return jr.ranking_loss(model(graph, histories), targets, exclude=histories, k=K)

    return jr.fit(loss, start, batches(), steps)


def recall_and_ndcg(best: Any, wanted: csr_array) -> tuple[float, float]:
    """Means over the users who have a test item."""
    users, counts = np.indices(best.shape)[0], np.diff(wanted.indptr)
    found = wanted[users.ravel(), np.maximum(best, 0).ravel()].reshape(best.shape)
    hits, counts = ((found > 0) & (best >= 0))[counts > 0], counts[counts > 0]
    gains = 1 / np.log2(np.arange(2, best.shape[1] + 2))
    ideal = gains.cumsum()[np.minimum(counts, len(gains)) - 1]
    return float(np.mean(hits.sum(axis=1) / counts)), float(np.mean(hits @ gains / ideal))


def run(name: str, quick: bool) -> list[dict[str, Any]]:
    train, test = interactions(name)
    if quick:
        train, test = train[:1500, :2000], test[:1500, :2000]
    graph, untuned = jr.prepare(train), jr.Layer.create(ranker="birank")
    began = time.perf_counter()
    fitted = fit_recommender(train, Recommender(untuned), 30 if quick else None).params
    settings = {
        "alpha": float(fitted.layer.alpha),
        "prior exponent": float(fitted.prior_exponent),
        "score exponent": float(fitted.score_exponent),
        "fitting seconds": time.perf_counter() - began,
    }
    print(name, settings, file=sys.stderr, flush=True)

    rank = partial(jr.top_k, graph=graph, seeds=train, k=K, exclude=train, side="cols")
    figures = {
        "untuned": recall_and_ndcg(rank(untuned).indices, test),
        "fitted": recall_and_ndcg(rank(fitted).indices, test),
        **({} if quick else PUBLISHED[name]),
    }
    return [
        {"graph": name, "model": model, "recall": recall, "ndcg": ndcg}
        | (settings if model == "fitted" else {})
        for model, (recall, ndcg) in figures.items()
    ]


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(table.graph.nunique())
    for axes, (graph, rows) in zip(figure.axes, table.groupby("graph"), strict=True):
        colours = ["0.7" if model in PUBLISHED[graph] else "C0" for model in rows.model]
        axes.bar_label(axes.bar(rows.model, rows.recall, color=colours), fmt="%.4f")
        axes.set(title=graph, ylabel=f"Recall@{K} on the test split")
        axes.margins(y=0.1)
    return figure


def main(argv: Sequence[str] | None = None) -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    options = parser.parse_args(argv)
    graphs = options.graphs[: 1 if options.quick else None]
    table = pd.DataFrame([row for name in graphs for row in run(name, options.quick)])
    table.to_csv(in_folder(options.output, "recommend.csv"), index=False)
    print(table.round(4).to_string(index=False, na_rep=""))
    plot(table).savefig(in_folder(options.output, "recommend.png"))


if __name__ == "__main__":
    main()
