"""The same rankings by other means: plain float64, and MultiXrank's own program."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import jaxrank as jr
from experiments.disease_genes.inputs import FILES, Study, read_edges
from experiments.disease_genes.learned import ranks

ALPHA = 0.3  # This is the authors' value, and MultiXrank's default.
PLAIN_STEPS = 40  # These leave an error of 0.3⁴⁰.


def plain_ranks(study: Study) -> np.ndarray:
    """By plain iteration of a walk on the interactions, in float64."""
    graph, genes = study.networks["interactions"], pd.Index(study.candidates)
    W = csr_array((np.ones(graph.nnz), np.asarray(graph.indices).T))
    walk, found = csr_array(W / W.sum(axis=0)), []
    for known in study.genes_by_disease.values():
        nodes, scores = genes.get_indexer(known), np.zeros((len(genes), len(known)))
        seeds = scores.copy()
        seeds[nodes] = (1 - np.eye(len(nodes))) / (len(nodes) - 1)
        for _ in range(PLAIN_STEPS):
            scores = ALPHA * (walk @ scores) + (1 - ALPHA) * seeds
        found += [_rank(x, node, nodes) for x, node in zip(scores.T, nodes, strict=True)]
    return np.array(found)


def _rank(scores: np.ndarray, node: int, known: Any) -> int:
    ahead = (scores > scores[node]) | ((scores == scores[node]) & (np.arange(len(scores)) < node))
    return 1 + int(np.delete(ahead, known).sum())


def beside_multixrank(study: Study, sample: int) -> dict[str, float]:
    """The seconds for every pair's ranking on both networks, with MultiXrank's defaults.

    Its walk is timed on a sample of the pairs, after its matrix has been built. Ours includes the
    ranking of the scores, and its does not.
    """
    net, seconds = jr.multiplex(study.networks), {}
    for name in ("jaxrank, first call", "jaxrank"):
        began = time.perf_counter()
        ours = ranks(lambda graph, seeds: jr.multixrank(graph, seeds).geometric_mean, net, study)
        seconds[name] = time.perf_counter() - began

    program, matrix = _multixrank(study)
    nodes, genes = pd.Index(program.multiplexall_node_list2d[0]), pd.Index(study.candidates)
    chosen, times, same = np.random.default_rng(0).permutation(len(ours))[:sample], [], []
    for (disease, gene), rank in zip(
        study.pairs.iloc[chosen, :2].to_numpy(), ours[chosen], strict=True
    ):
        known = study.genes_by_disease[disease]
        prior = np.tile(nodes.isin(set(known) - {gene}), len(FILES))[:, None].astype(float)
        began = time.perf_counter()
        (copies,) = program._Multixrank__random_walk_restart(prior, matrix, 1 - ALPHA)
        times.append(time.perf_counter() - began)
        scores = copies.reshape(len(FILES), -1).prod(axis=0)[nodes.get_indexer(genes)]
        theirs = _rank(scores, genes.get_loc(gene), genes.get_indexer(known))
        same.append(abs(theirs - rank) <= max(2, 0.02 * rank))
    seconds["MultiXrank"] = float(np.mean(times)) * len(ours)
    ratio = seconds["MultiXrank"] / seconds["jaxrank"]
    return seconds | {"times as fast": ratio, "share of ranks that agree": float(np.mean(same))}


def _multixrank(study: Study) -> tuple[Any, Any]:
    """Its program and its matrix. It reads only from files."""
    import multixrank

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for network in FILES:
            read_edges(network).to_csv(folder / network, sep="\t", header=False, index=False)
        (folder / "seeds").write_text(study.pairs.gene.iloc[0])
        layers = ", ".join(FILES)
        (folder / "config").write_text(f"seed: seeds\nmultiplex: {{genes: {{layers: [{layers}]}}}}")
        program = multixrank.Multixrank(str(folder / "config"), name)
        parts = program.multiplexall_obj, program.bipartiteall_obj.bipartite_matrix, program.lamb
        return program, multixrank.TransitionMatrix(*parts).transition_matrixcoo
