"""Rank each disease's genes from its others, on two networks whose weights are learned."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

import jaxrank as jr
from experiments.command import experiment_parser, in_folder
from experiments.disease_genes import learned, peers, plots
from experiments.disease_genes.inputs import PUBLISHED, Study, read_study

QUICK_DISEASES = 30


def main(argv: Sequence[str] | None = None) -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--skip-fitting", action="store_true", help="only reproduce and time")
    options, study = parser.parse_args(argv), read_study()
    if options.quick:
        study = study.of_diseases(study.pairs.disease.unique()[:QUICK_DISEASES])

    def show(title: str, table: pd.DataFrame, name: str) -> None:
        table.to_csv(in_folder(options.output, f"disease_genes_{name}.csv"))
        print(title, table.to_string(float_format="{:.3f}".format, na_rep=""), "", sep="\n")

    show("The share of the published ranks on one network that are found", reproduced(study), "one")
    if find_spec("multixrank"):
        times = pd.Series(peers.beside_multixrank(study, 2 if options.quick else 40))
        show("Seconds for every pair on both networks", times.to_frame("value"), "times")
    if options.skip_fitting:
        return
    small: Any = {"steps": 5, "folds": 1} if options.quick else {}
    found, settings = learned.cross_validate(study, **small)
    ranks = pd.concat([study.pairs[list(PUBLISHED)], found], axis=1).dropna()
    means = settings.drop(columns="fold").groupby("model", sort=False).mean().T
    show("What was fitted, as means over the folds", means, "settings")
    show(f"The ranks of {len(ranks)} held-out genes", learned.summary(ranks), "ranks")
    plots.share_in_the_top(ranks).savefig(in_folder(options.output, "disease_genes.png"))


def reproduced(study: Study) -> pd.DataFrame:
    walk = jr.Layer.create(peers.ALPHA, ranker="pagerank", fixed=True)
    ours = learned.ranks(walk, study.networks["interactions"], study)
    published, rows = study.pairs["published, one network"].to_numpy(), {}
    for name, ranks in {"jaxrank": ours, "plain float64": peers.plain_ranks(study)}.items():
        gaps = abs(ranks - published)
        near = gaps <= np.maximum(2, 0.02 * published)
        rows[name] = {"exactly": np.mean(gaps == 0), "within 2 places or 2%": np.mean(near)}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    main()
