"""The figures of the NPF experiment."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from experiments.command import new_figure
from experiments.npf.voting import Vote, quality

MOST_TERMS = 10


def precision_recall(votes: Mapping[str, Vote], labels: Any) -> Figure:
    figure = new_figure(1, width=7.5)
    (axes,) = figure.axes
    for name, vote in votes.items():
        points = [quality(vote.predicted(count), labels) for count in range(1, MOST_TERMS + 1)]
        axes.plot([x.recall for x in points], [x.precision for x in points], ".-", label=name)
    title = f"Leave-one-out, predicting 1 to {MOST_TERMS} terms"
    axes.set(title=title, xlabel="mean recall", ylabel="mean precision")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def by_fold(records: pd.DataFrame) -> Figure:
    figure = new_figure(2)
    for axes, protocol in zip(figure.axes, ["leave-one-out", "fold hidden"], strict=True):
        for name, rows in records.groupby("contender", sort=False):
            axes.plot(rows.fold + 1, rows[protocol], "o-", label=name)
        axes.set(title=protocol, xlabel="test fold", ylabel="F", xticks=records.fold.unique() + 1)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure
