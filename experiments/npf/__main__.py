"""Predict protein function with NPF: on the authors' yeast data, or on your own."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.command import experiment_parser, in_folder
from experiments.npf import learned, plots
from experiments.npf.inputs import RELEASED, Proteins, read_proteins, released_proteins
from experiments.npf.network import in_modules, propagated
from experiments.npf.released import compare
from experiments.npf.similarity import Variant, similarities
from experiments.npf.voting import Vote, baselines, leave_one_out, quality, vote

VARIANTS: tuple[Variant, Variant] = ("F", "P")


def main(argv: Sequence[str] | None = None) -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument(
        "--learn", action="store_true", help="fit α and the mix too, over five folds"
    )
    for kind, name in RELEASED.items():
        parser.add_argument(f"--{kind}", type=Path, metavar="FILE", help=f"yours, like {name}")
    options, began = parser.parse_args(argv), time.perf_counter()
    own = {kind: path for kind in RELEASED if (path := getattr(options, kind))}
    if own and len(own) < len(RELEASED):
        parser.error(f"give all of --{', --'.join(RELEASED)}, or none")
    try:
        proteins = read_proteins(**own) if own else released_proteins()
    except (OSError, ValueError) as error:
        parser.exit(1, f"npf: {error}\n")

    labels, annotated = proteins.labels, proteins.annotated
    print(
        f"{len(proteins.names):,} proteins, {len(labels):,} with any of {len(proteins.terms)} terms"
    )
    similar = {variant: similarities(proteins, variant) for variant in VARIANTS}
    networks = {variant: propagated(proteins, similar[variant], variant) for variant in VARIANTS}
    modules = {variant: in_modules(proteins, networks[variant]) for variant in VARIANTS}
    if not own:
        table = pd.DataFrame(compare(proteins, similar["F"], networks["F"], modules["P"]))
        _show(table, options.output, "npf_released.csv", "{:.1e}")
    for variant in VARIANTS:
        path = in_folder(options.output, f"npf_predictions_{variant}.csv")
        predictions(proteins, vote(modules[variant], labels)).to_csv(path, index=False)

    closeness = {f"NPF, variant {variant}": modules[variant][annotated] for variant in VARIANTS}
    closeness |= baselines(proteins, similar["F"], networks["F"])
    votes = {name: leave_one_out(x, labels) for name, x in closeness.items()}
    rows = [
        {"method": name, **quality(x.predicted(), labels)._asdict()} for name, x in votes.items()
    ]
    _show(pd.DataFrame(rows), options.output, "npf_methods.csv")
    plots.precision_recall(votes, labels).savefig(in_folder(options.output, "npf.png"))
    print(
        f"\nThat took {time.perf_counter() - began:.0f} s. The predictions are in {options.output}."
    )

    if options.learn:
        small: Any = (
            {"designs": ["three networks"], "folds": 1, "steps": 20} if options.quick else {}
        )
        records = learned.cross_validate(proteins, similar["F"], **small)
        records.to_csv(in_folder(options.output, "npf_learned.csv"), index=False)
        by_contender = records.drop(columns=["fold", "design"]).groupby("contender", sort=False)
        print("\nMeans and standard deviations over the folds")
        print(
            by_contender.agg(["mean", "std"]).T.to_string(float_format="{:.3f}".format, na_rep="")
        )
        plots.by_fold(records).savefig(in_folder(options.output, "npf_learned.png"))


def predictions(proteins: Proteins, cast: Vote) -> pd.DataFrame:
    """For every protein, from the others' terms. `known` marks those that it already has."""
    rows, terms = np.nonzero(cast.predicted())
    table = pd.DataFrame(
        {"protein": np.array(proteins.names)[rows], "term": np.array(proteins.terms)[terms]}
    )
    # A spreadsheet would run these as formulas.
    table = table.replace(r"^([=+\-@])", r"'\1", regex=True)
    table = table.assign(
        score=cast.scores[rows, terms], known=proteins.annotations.toarray()[rows, terms] > 0
    )
    return table.iloc[np.lexsort([-table.score, rows])]


def _show(table: pd.DataFrame, folder: Path, name: str, style: str = "{:.3f}") -> None:
    table.to_csv(in_folder(folder, name), index=False)
    print("", table.to_string(index=False, float_format=style.format, na_rep=""), sep="\n")


if __name__ == "__main__":
    main()
