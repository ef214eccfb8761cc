"""Five folds by disease: fit each model on four, and rank the genes of the fifth."""

import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxrank as jr
from experiments.disease_genes import models
from experiments.disease_genes.inputs import Study

FOLDS = 5
TOP = 20  # The loss is the share of genes that miss this many of the best, made smooth.
BATCH, STEPS = 128, 100
CHOSEN = "chosen by its training loss"


def ranks(model: Any, graph: jr.Graph, study: Study) -> np.ndarray:
    """Each pair's rank by the authors' protocol, in the order of `study.pairs`."""
    known, candidates = study.genes_by_disease, study.candidates
    return jr.leave_one_out(model, graph, known, among=candidates, ties="order").ranks


def fitted(start: Any, net: jr.Graph, study: Study, steps: int = STEPS) -> Any:
    """Each step leaves out the genes of some pairs, and seeds the others of their diseases."""
    by_disease, rng = study.genes_by_disease, np.random.default_rng(0)
    known = net.prior([by_disease[disease] for disease in study.pairs.disease]).T
    hidden = net.prior([[gene] for gene in study.pairs.gene]).T
    outsiders = 1 - net.prior(study.candidates)[:, None]
    order = np.concatenate([rng.permutation(len(known)) for _ in range(steps)])
    batches = ((net, known[x].T, hidden[x].T) for x in np.resize(order, (steps, BATCH)))

    def loss(model: Any, batch: Any) -> jax.Array:
        graph, known, hidden = batch
        seeds = known - hidden
        return jr.ranking_loss(model(graph, seeds), hidden, seeds + outsiders, k=TOP)

    return jr.fit(loss, start, batches, steps).params


def cross_validate(
    study: Study, names: Sequence[str] | None = None, steps: int = STEPS, folds: int = FOLDS
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each model's rank of each pair in the first `folds` folds, and what each fit found."""
    net, diseases = jr.multiplex(study.networks, "symmetric"), study.pairs.disease.unique()
    fold_of = np.random.default_rng(0).permutation(len(diseases)) % FOLDS
    starts, found, records = models.unfitted(net), pd.DataFrame(index=study.pairs.index), []
    for fold in range(folds):
        train, test = (study.of_diseases(diseases[x]) for x in (fold_of != fold, fold_of == fold))
        losses = {}
        for name in names or starts:
            model = fitted(starts[name], net, train, steps)
            ahead = ranks(model, net, train) - 1
            losses[name] = np.mean(ahead / (ahead + TOP))
            found.loc[test.pairs.index, name] = ranks(model, net, test)
            own = models.settings(model, net.networks)
            records.append({"model": name, "fold": fold, "training loss": losses[name], **own})
        best = min(losses, key=losses.__getitem__)
        found.loc[test.pairs.index, CHOSEN] = found[best]
        print(f"fold {fold + 1} of {folds}: {best}", file=sys.stderr, flush=True)
    return found, pd.DataFrame(records)


def summary(ranks: pd.DataFrame) -> pd.DataFrame:
    """For each column: the share of its ranks in the top 10, 20 and 60, and the mean reciprocal."""
    shares = {f"top {k}": (ranks <= k).sum() / ranks.count() for k in (10, 20, 60)}
    return pd.DataFrame(shares | {"mean reciprocal rank": (1 / ranks).mean()})
