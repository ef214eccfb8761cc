"""Agreement with the libraries that people come from, on weighted graphs."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxrank as jr
from experiments.benchmark.peers import run_birankpy
from tests import dense
from tests.graphs import random_graph

pytestmark = pytest.mark.usefixtures("x64")


def weighted_graphs(shape):
    rng = np.random.default_rng(0)
    return [scipy.sparse.csr_matrix(random_graph(rng, shape, 2)) for _ in range(5)]


@pytest.mark.slow
def test_birank_and_networkx():
    rows, cols = np.arange(14.0), np.ones(9)
    for W in weighted_graphs((14, 9)):
        theirs = nx.bipartite.birank(
            nx.bipartite.from_biadjacency_matrix(W),
            range(14),
            alpha=0.9,
            beta=0.6,
            top_personalization=dict(enumerate(rows)),
            bottom_personalization=dict(enumerate(cols, 14)),
            tol=1e-15,
            max_iter=1000,
        )
        ours = dense.scores(jr.birank(W, rows, cols, 0.9, 0.6))
        assert_allclose(ours, [theirs[node] for node in range(23)], rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("normalize", "name"), [("symmetric", "BiRank"), ("walk", "CoHITS"), ("bgrm", "BGRM")]
)
def test_birank_and_birankpy(normalize, name):
    pytest.importorskip("birankpy")
    for W in weighted_graphs((14, 9)):
        W.data += 1
        theirs = run_birankpy(W, normalizer=name, alpha=0.6, beta=0.9, tol=1e-15, max_iter=1000)
        ours = jr.birank(W, alpha=0.9, beta=0.6, normalize=normalize)
        assert_allclose(dense.scores(ours), np.concatenate(theirs), rtol=1e-8)


def test_pagerank_and_networkx():
    prior = np.arange(20.0) % 3
    for W in weighted_graphs((20, 20)):
        graph = nx.from_scipy_sparse_array(W, create_using=nx.DiGraph)
        theirs = nx.pagerank(
            graph, personalization=dict(enumerate(prior)), tol=1e-15, max_iter=1000
        )
        assert_allclose(
            jr.pagerank(W, prior).scores, [theirs[node] for node in range(20)], atol=1e-10
        )
