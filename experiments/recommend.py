"""`jr.Recommender` on two standard splits, beside BiRank and the published leaders."""

import sys
import time
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import jaxrank as jr
from experiments.command import experiment_parser, in_folder, new_figure
from experiments.datasets import interactions

K = 20
# Recall@20 and NDCG@20, from the BARS leaderboard and UltraGCN's README.
PUBLISHED = {
    "gowalla": {"LightGCN": (0.1830, 0.1554), "GF-CF": (0.1849, 0.1518)},
    "yelp2018": {"LightGCN": (0.0649, 0.0530), "GF-CF": (0.0697, 0.0571)},
}


def run(name: str, quick: bool) -> list[dict[str, Any]]:
    train, test = interactions(name)
    if quick:
        train, test = train[:1500, :2000], test[:1500, :2000]
    graph, start = (
        jr.prepare(train),
        jr.Recommender.create(32) if quick else jr.Recommender.create(),
    )
    began = time.perf_counter()
    fitted = start.fit(graph, K, 30) if quick else start.fit(graph, K)
    print(f"{name}, in {time.perf_counter() - began:.0f} s: {fitted}", file=sys.stderr, flush=True)

    def measured(model: jr.Layer | jr.Recommender) -> tuple[float, ...]:
        return jr.evaluate(jr.top_k(model, graph, train, K, train, side="cols"), test)[:2]

    figures = {
        "BiRank": measured(jr.Layer.create(ranker="birank")),
        "fitted": measured(fitted),
        **({} if quick else PUBLISHED[name]),
    }
    return [
        {"graph": name, "model": model, "recall": recall, "ndcg": ndcg}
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
