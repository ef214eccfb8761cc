"""NPF with α and the mix of its networks fitted by gradient.

The networks are combined into one graph. A protein's closeness to each voter is the voter's score
when that protein alone is the prior.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

import jaxrank as jr
from experiments.npf.inputs import Proteins
from experiments.npf.similarity import Similarities
from experiments.npf.voting import Vote, among_annotated, quality, vote

FOLDS = 5
BATCH = 64


class Design(NamedTuple):
    """What a variant may use. Each of these adds to the ones before it."""

    interactions: bool = False  # They are a fourth network.
    network_exponents: bool = False
    sharpness: bool = False
    exponents: bool = False


DESIGNS = {
    "three networks": Design(),
    "and the interactions": Design(True),
    "and each network's degrees": Design(True, True),
    "and sharpness": Design(True, True, True),
    "and exponents": Design(True, True, True, True),
}


class Model(NamedTuple):
    """Whatever is None is left out."""

    layer: jr.Layer
    sharpness: Array | None  # The logarithms of powers: of each network's weights, and of a vote.
    exponents: Array | None  # Of a voter's degree and its number of terms, and a term's voters.


class Data(NamedTuple):
    graph: jr.Combined
    annotated: Array


def unfitted(proteins: Proteins, similar: Similarities, design: Design) -> tuple[Model, Data]:
    matrices = zip("NDCA", [*similar, *[proteins.interactions] * design.interactions], strict=False)
    graph = jr.combine(
        {name: jr.prepare(x.astype(np.float32)).with_labels(proteins.names) for name, x in matrices}
    )
    start = graph.with_exponents(np.zeros(4)) if design.network_exponents else graph
    model = Model(
        jr.Layer.create(alpha=0.5, networks=start),
        jnp.zeros(5) if design.sharpness else None,
        jnp.zeros(3) if design.exponents else None,
    )
    return model, Data(graph, jnp.asarray(proteins.annotated))


@jax.jit
def ballots(model: Model, data: Data, known: Array, asked: Array) -> Any:
    """For the proteins `asked`: the terms' scores and each voter's closeness, with one column each.

    `known` holds the labels that may be seen. No protein votes for itself.
    """

    def sharpened(x: Array, logarithms: Array) -> Array:
        return jnp.where(x > 0, x, 1) ** jnp.exp(logarithms) * (x > 0)

    graph, sharpness = data.graph, model.sharpness
    if sharpness is not None:
        graph = graph.with_weights(sharpened(graph.weights, sharpness[graph.edge_networks]))
    seeds = jnp.arange(graph.shape[0])[:, None] == data.annotated[asked]
    closeness = (model.layer(graph, seeds) * ~seeds)[data.annotated] * known.any(axis=1)[:, None]
    closeness = closeness if sharpness is None else sharpened(closeness, sharpness[-1])
    if model.exponents is None:
        return known.T @ closeness, closeness

    mixed = graph.with_mix(model.layer.network_mix or {})
    degrees = (mixed @ jnp.ones(graph.shape[0]))[data.annotated] + 1e-6
    others = known.sum(axis=0)[:, None] - known[asked].T  # its own labels would give it away
    sizes = degrees, jnp.maximum(known.sum(axis=1), 1), jnp.maximum(others, 1)
    by_degree, by_terms, by_voters = map(jnp.power, sizes, model.exponents)
    closeness = closeness * (by_degree * by_terms)[:, None]
    return by_voters * (known.T @ closeness), closeness


def fit_model(start: Model, data: Data, known: Any, steps: int | None) -> Model:
    """Each step ranks the terms of some known proteins, by the votes of the other known ones."""
    rng, voters = np.random.default_rng(0), np.flatnonzero(known.any(axis=1))
    shared = data, jax.device_put(known)

    def batches() -> Iterator[Any]:
        while True:
            yield *shared, rng.choice(voters, BATCH)

    def loss(model: Model, batch: Any) -> Array:
        data, known, asked = batch
        return jr.ranking_loss(ballots(model, data, known, asked)[0], known[asked].T, k=1)

    return jr.fit(loss, start, batches(), steps).params


def learned_vote(model: Model, data: Data, known: Any, asked: Any) -> Vote:
    blocks = np.resize(asked, (-(-len(asked) // BATCH), BATCH))
    parts = [ballots(model, data, known, block) for block in blocks]
    scores, closeness = (np.hstack(x).T[: len(asked)] for x in zip(*parts, strict=True))
    return vote(closeness, known)._replace(scores=scores)


def cross_validate(
    proteins: Proteins,
    similar: Similarities,
    designs: Sequence[str] = tuple(DESIGNS),
    folds: int = FOLDS,
    steps: int | None = None,
) -> pd.DataFrame:
    """F on each of the first `folds` test folds. The next one along chooses the design."""
    starts = {name: unfitted(proteins, similar, DESIGNS[name]) for name in designs}
    labels = proteins.labels.astype(np.float32)
    plain = among_annotated(proteins, sum(similar))
    fold_of = np.random.default_rng(0).permutation(len(labels)) % FOLDS

    def hiding(*folds: int) -> Any:
        return labels * ~np.isin(fold_of, folds)[:, None]

    def score(name: str, model: Model | None, known: Any, fold: int) -> float:
        asked = np.flatnonzero(fold_of == fold)
        if model is None:
            cast = vote(plain[asked] * known.any(axis=1), known)
        else:
            cast = learned_vote(model, starts[name][1], known, asked)
        return quality(cast.predicted(), labels[asked]).F

    records = []
    for test in range(folds):
        inner, trials, chosen = (test + 1) % FOLDS, {}, designs[0]
        if len(designs) > 1:
            for name in designs:
                model = fit_model(*starts[name], hiding(test, inner), steps)
                trials[name] = score(name, model, hiding(test), inner)
            chosen = max(trials, key=trials.__getitem__)
        fitted = {x: fit_model(*starts[x], hiding(test), steps) for x in {designs[0], chosen}}
        contenders = {
            "plain vote": ("", None),
            "three networks, unfitted": (designs[0], starts[designs[0]][0]),
            "three networks, fitted": (designs[0], fitted[designs[0]]),
            "chosen on inner folds": (chosen, fitted[chosen]),
        }
        for contender, (name, found) in contenders.items():
            record = {"fold": test, "contender": contender, "design": name}
            record["leave-one-out"] = score(name, found, labels, test)
            record["fold hidden"] = score(name, found, hiding(test), test)
            if found is not None:
                settings = {"alpha": found.layer.alpha, **(found.layer.network_mix or {})}
                record |= {setting: float(value) for setting, value in settings.items()}
            records.append(record)
        records[-1] |= {f"inner: {name}": value for name, value in trials.items()}
        print(f"fold {test + 1} of {folds}", file=sys.stderr, flush=True)
    return pd.DataFrame(records)
