"""From the similarities to the propagated network, and its modules."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, triu

import jaxrank as jr
from experiments.npf.inputs import Proteins
from experiments.npf.similarity import Similarities, Variant

ALPHA = 0.5
THRESHOLD = 1e-3
BLOCK = 1024  # proteins solved at once


def propagated(proteins: Proteins, similar: Similarities, variant: Variant) -> csr_array:
    """On all the proteins. Variant P propagates among the annotated ones alone."""
    size = len(proteins.names)
    nodes, share = (np.arange(size), 0.5) if variant == "F" else (proteins.annotated, 1)
    neighbours, domains, complexes = (x[nodes][:, nodes].astype(np.float32) for x in similar)
    graph, blocks = jr.prepare(neighbours), []
    for start in range(0, len(nodes), BLOCK):
        # The last block wraps round, to have the others' shape and share their compiled code.
        seeds = np.arange(start, start + min(BLOCK, len(nodes))) % len(nodes)
        priors = [x[seeds].T.toarray(order="C") for x in (domains, complexes)]
        solution = jr.solve(graph, priors[0], priors[1], ALPHA, normalize="mean")
        scores = share * (np.asarray(solution.rows) + np.asarray(solution.cols))
        blocks.append(csr_array(np.where(scores > THRESHOLD, scores, 0)))
    scores = hstack(blocks, "csr")[:, : len(nodes)]
    pairs = triu(scores * scores.T.sign(), 1).tocoo()
    half = csr_array((pairs.data, (nodes[pairs.row], nodes[pairs.col])), (size, size), float)
    return half + half.T


def in_modules(proteins: Proteins, network: csr_array) -> Any:
    """Each protein's weight to each annotated member of its module, and 0 to the rest.

    Modules grow in the network cut to the annotated proteins, and to the seed if it is not one. A
    neighbour joins unless it lowers inside / (inside + cut). The heaviest is tried first.
    """
    annotated = proteins.annotated
    weights = network[:, annotated].toarray()
    among, kept = weights[annotated], np.zeros_like(weights)
    strengths = among.sum(axis=1)
    for seed in np.flatnonzero(weights.any(axis=1)):
        own, neighbours = weights[seed], np.flatnonzero(weights[seed])
        totals = strengths if seed in annotated else strengths + own
        members, inside, touching = list[int](), 0.0, own.sum()
        for node in neighbours[np.argsort(-own[neighbours], kind="stable")]:
            link = own[node] + among[node, members].sum()
            grown = touching + totals[node] - link
            if (inside + link) / grown >= inside / touching:
                members.append(node)
                inside, touching = inside + link, grown
        kept[seed, members] = own[members]
    return kept
