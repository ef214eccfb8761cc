"""NPF with α and the mix of its networks fitted by gradient.

The networks are mixed as the weights of one graph. A protein's closeness to each voter is the
voter's score when that protein alone is the prior.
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
    """What a variant may use, as factors of 0 or 1, so that all variants are one program."""

    interactions: float  # as a fourth network
    sharpness: float
    exponents: float


DESIGNS = {
    "three networks": Design(0.0, 0.0, 0.0),
    "and the interactions": Design(1.0, 0.0, 0.0),
    "and sharpness": Design(1.0, 1.0, 0.0),
    "and exponents": Design(1.0, 1.0, 1.0),
}


class Model(NamedTuple):
    layer: jr.Layer
    mix: Array  # logits of N, D, C and the interactions
    sharpness: Array  # the logarithm of a power of each network's weights
    exponents: Array  # of a voter's degree, its number of terms, and a term's number of voters

    @classmethod
    def unfitted(cls) -> "Model":
        return cls(jr.Layer.create(alpha=0.5), jnp.zeros(4), jnp.zeros(4), jnp.zeros(3))

    def shares(self, design: Design) -> Array:
        return jax.nn.softmax(self.mix, where=jnp.array([1, 1, 1, design.interactions]) > 0)


class Data(NamedTuple):
    graph: jr.Graph  # with every pair that is in any network
    weights: Array  # networks × entries
    annotated: Array


def combine(proteins: Proteins, similar: Similarities) -> Data:
    networks = [*similar, proteins.interactions]
    union = sum(similar, proteins.interactions).tocoo()
    weights = np.array([x[union.row, union.col] for x in networks], np.float32)
    return Data(
        jr.prepare(union.astype(np.float32)), *jax.device_put((weights, proteins.annotated))
    )


@jax.jit
def ballots(model: Model, design: Design, data: Data, known: Array, asked: Array) -> Any:
    """For the proteins `asked`: the terms' scores and each voter's closeness, with one column each.

    `known` holds the labels that may be seen. No protein votes for itself.
    """
    present, powers = data.weights > 0, jnp.exp(design.sharpness * model.sharpness)[:, None]
    weights = model.shares(design) @ (present * jnp.where(present, data.weights, 1) ** powers)
    graph = data.graph.with_weights(weights)
    seeds = jnp.arange(graph.shape[0])[:, None] == data.annotated[asked]
    closeness = (model.layer(graph, seeds) * ~seeds)[data.annotated]

    degrees = (graph @ jnp.ones(graph.shape[0]))[data.annotated] + 1e-6
    others = known.sum(axis=0)[:, None] - known[asked].T  # its own labels would give it away
    sizes = degrees, jnp.maximum(known.sum(axis=1), 1), jnp.maximum(others, 1)
    by_degree, by_terms, by_voters = map(jnp.power, sizes, design.exponents * model.exponents)
    closeness = closeness * (by_degree * by_terms * known.any(axis=1))[:, None]
    return by_voters * (known.T @ closeness), closeness


def fit_model(data: Data, known: Any, design: Design, steps: int | None) -> Model:
    """Each step ranks the terms of some known proteins, by the votes of the other known ones."""
    rng, voters = np.random.default_rng(0), np.flatnonzero(known.any(axis=1))
    shared = jax.device_put((design, known))

    def batches() -> Iterator[Any]:
        while True:
            yield *shared, rng.choice(voters, BATCH)

    def loss(model: Model, batch: Any) -> Array:
        design, known, asked = batch
        return jr.ranking_loss(ballots(model, design, data, known, asked)[0], known[asked].T, k=1)

    return jr.fit(loss, Model.unfitted(), batches(), steps).params


def learned_vote(model: Model, design: Design, data: Data, known: Any, asked: Any) -> Vote:
    blocks = np.resize(asked, (-(-len(asked) // BATCH), BATCH))
    parts = [ballots(model, design, data, known, block) for block in blocks]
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
    data, labels = combine(proteins, similar), proteins.labels.astype(np.float32)
    plain = among_annotated(proteins, sum(similar))
    fold_of = np.random.default_rng(0).permutation(len(labels)) % FOLDS

    def hiding(*folds: int) -> Any:
        return labels * ~np.isin(fold_of, folds)[:, None]

    def score(name: str, model: Model | None, known: Any, fold: int) -> float:
        asked = np.flatnonzero(fold_of == fold)
        if model is None:
            cast = vote(plain[asked] * known.any(axis=1), known)
        else:
            cast = learned_vote(model, DESIGNS[name], data, known, asked)
        return quality(cast.predicted(), labels[asked]).F

    records = []
    for test in range(folds):
        inner, trials, chosen = (test + 1) % FOLDS, {}, designs[0]
        if len(designs) > 1:
            for name in designs:
                model = fit_model(data, hiding(test, inner), DESIGNS[name], steps)
                trials[name] = score(name, model, hiding(test), inner)
            chosen = max(trials, key=trials.__getitem__)
        fitted = {x: fit_model(data, hiding(test), DESIGNS[x], steps) for x in {designs[0], chosen}}
        contenders = {
            "plain vote": ("", None),
            "three networks, unfitted": (designs[0], Model.unfitted()),
            "three networks, fitted": (designs[0], fitted[designs[0]]),
            "chosen on inner folds": (chosen, fitted[chosen]),
        }
        for contender, (name, found) in contenders.items():
            record = {"fold": test, "contender": contender, "design": name}
            record["leave-one-out"] = score(name, found, labels, test)
            record["fold hidden"] = score(name, found, hiding(test), test)
            if found is not None:
                shares = found.shares(DESIGNS[name]).tolist()
                record |= {
                    "alpha": float(found.layer.alpha),
                    **dict(zip("NDCA", shares, strict=True)),
                }
            records.append(record)
        records[-1] |= {f"inner: {name}": value for name, value in trials.items()}
        print(f"fold {test + 1} of {folds}", file=sys.stderr, flush=True)
    return pd.DataFrame(records)
