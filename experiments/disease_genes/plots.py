"""The figure of the disease genes' experiment."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.command import new_figure
from experiments.disease_genes.learned import CHOSEN

LONGEST_LIST = 100


def share_in_the_top(ranks: pd.DataFrame) -> Figure:
    figure, tops = new_figure(1, width=7.5), np.arange(1, LONGEST_LIST + 1)
    (axes,) = figure.axes
    for name, own in ranks.drop(columns=CHOSEN, errors="ignore").items():
        style = "--" if str(name).startswith("published") else "-"
        axes.plot(tops, (own.to_numpy()[:, None] <= tops).mean(axis=0), style, label=name)
    title = "Held-out disease genes, among about 12,600"
    axes.set(title=title, xlabel="k", ylabel="share in the top k", ylim=0)
    figure.legend(loc="outside right center", frameon=False)
    return figure
