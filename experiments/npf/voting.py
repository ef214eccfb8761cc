"""Predicting a protein's terms from those of the proteins that it is close to."""

from typing import Any, NamedTuple

import numpy as np

import jaxrank as jr
from experiments.npf.inputs import Proteins
from experiments.npf.network import ALPHA
from experiments.npf.similarity import Similarities


class Vote(NamedTuple):
    scores: Any  # proteins × terms
    counts: Any  # how many terms to predict for each

    def predicted(self, count: int | None = None) -> Any:
        """The best terms that have any support, with ties to the lower index."""
        places = np.argsort(-self.scores, axis=1, kind="stable").argsort(axis=1)
        return (places < (count or self.counts[:, None])) & (self.scores > 0)


class Quality(NamedTuple):
    precision: float
    recall: float
    F: float
    covered: int


def vote(closeness: Any, labels: Any) -> Vote:
    """`closeness` is proteins × voters. Each gets as many terms as its closest voter has."""
    return Vote(closeness @ labels, labels.sum(axis=1)[closeness.argmax(axis=1)])


def leave_one_out(closeness: Any, labels: Any) -> Vote:
    return vote(closeness * ~np.eye(len(labels), dtype=bool), labels)


def quality(predicted: Any, labels: Any) -> Quality:
    """Means over all the proteins. One with no prediction scores 0."""
    hits, made = (predicted * labels).sum(axis=1), predicted.sum(axis=1)
    precision, recall = np.mean(hits / np.maximum(made, 1)), np.mean(hits / labels.sum(axis=1))
    harmonic = 2 * precision * recall / (precision + recall) if hits.any() else 0
    return Quality(precision, recall, harmonic, int(np.count_nonzero(made)))


def among_annotated(proteins: Proteins, network: Any) -> Any:
    return network[proteins.annotated][:, proteins.annotated].toarray()


def baselines(proteins: Proteins, similar: Similarities, network: Any) -> dict[str, Any]:
    """Each one's closeness among the annotated proteins."""
    annotated = proteins.annotated
    seeds = (np.arange(len(proteins.names))[:, None] == annotated).astype(np.float32)
    walks = jr.propagate(proteins.interactions, seeds, ALPHA, normalize="walk").scores
    return {
        "Vote over W, no modules": among_annotated(proteins, network),
        "Direct neighbours": among_annotated(proteins, proteins.interactions),
        "Random walk with restart": np.asarray(walks)[annotated].T,
        "Vote over D + C": among_annotated(proteins, similar.domains + similar.complexes),
        "Vote over N + D + C": among_annotated(proteins, sum(similar)),
    }
