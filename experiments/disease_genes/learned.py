"""Five folds by disease: fit a layer on four, and rank the genes of the fifth."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxrank as jr
from experiments.disease_genes.inputs import Study

FOLDS = 5
ALPHA = 0.3  # The authors' value, from which every fit starts.
TOP = 20  # The loss is the share of genes that miss this many of the best, made smooth.
BATCH, STEPS = 128, 80

DESIGNS: dict[str, Callable[[jr.Combined], jr.Layer]] = {
    "learned α and mix": lambda net: jr.Layer.create(
        ALPHA, networks=net, fixed="network_exponents"
    ),
    "learned α, mix and exponents": lambda net: jr.Layer.create(
        ALPHA, normalize=(0.5, 0.5), networks=net
    ),
}


def ranks(model: Any, graph: jr.Graph, study: Study) -> np.ndarray:
    """Each pair's rank by the authors' protocol, in the order of `study.pairs`."""
    known, candidates = study.genes_by_disease, study.candidates
    return jr.leave_one_out(model, graph, known, among=candidates, ties="order").ranks


def fit_layer(start: jr.Layer, net: jr.Combined, study: Study, steps: int = STEPS) -> jr.Layer:
    """Each step leaves out the genes of some pairs, and seeds the others of their diseases."""
    by_disease, rng = study.genes_by_disease, np.random.default_rng(0)
    known = net.prior([by_disease[disease] for disease in study.pairs.disease]).T
    hidden = net.prior([[gene] for gene in study.pairs.gene]).T
    outsiders = 1 - net.prior(study.candidates)[:, None]
    order = np.concatenate([rng.permutation(len(known)) for _ in range(steps)])
    batches = ((net, known[x].T, hidden[x].T) for x in np.resize(order, (steps, BATCH)))

    def loss(layer: jr.Layer, batch: Any) -> jax.Array:
        graph, known, hidden = batch
        seeds = known - hidden
        return jr.ranking_loss(layer(graph, seeds), hidden, seeds + outsiders, k=TOP)

    return jr.fit(loss, start, batches, steps).params


def cross_validate(
    study: Study, designs: Sequence[str] = tuple(DESIGNS), steps: int = STEPS, folds: int = FOLDS
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each design's rank of each pair in the first `folds` folds, and what each fit found."""
    net, diseases = jr.combine(study.networks, "symmetric"), study.pairs.disease.unique()
    fold_of = np.random.default_rng(0).permutation(len(diseases)) % FOLDS
    found, settings = pd.DataFrame(index=study.pairs.index), []
    for fold in range(folds):
        train, test = (study.of_diseases(diseases[x]) for x in (fold_of != fold, fold_of == fold))
        for design in designs:
            layer = fit_layer(DESIGNS[design](net), net, train, steps)
            found.loc[test.pairs.index, design] = ranks(layer, net, test)
            settings.append({"design": design, "fold": fold, **described(layer, net)})
        print(f"fold {fold + 1} of {folds}", file=sys.stderr, flush=True)
    return found, pd.DataFrame(settings)


def described(layer: jr.Layer, net: jr.Combined) -> dict[str, float]:
    values = {"α": layer.dampings(net)[0], **(layer.network_mix or {})}
    values |= {f"exponent of {name}": x for name, x in (layer.network_exponents or {}).items()}
    values |= {} if layer.exponents is None else dict(zip("pq", layer.exponents, strict=True))
    return {str(name): float(x) for name, x in values.items()}


def summary(ranks: pd.DataFrame) -> pd.DataFrame:
    """For each column: the share of its ranks in the top 10, 20 and 60, and the mean reciprocal."""
    shares = {f"top {k}": (ranks <= k).sum() / ranks.count() for k in (10, 20, 60)}
    return pd.DataFrame(shares | {"mean reciprocal rank": (1 / ranks).mean()})
