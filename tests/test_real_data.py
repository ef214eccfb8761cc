from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import svds

import jaxrank as jr
from experiments import datasets, reference
from tests import dense

pytestmark = pytest.mark.real_data


@cache
def load(name):
    W = datasets.load_graph(name)
    return W, jr.prepare(W)


@pytest.mark.parametrize("normalize", dense.NORMALIZATIONS)
@pytest.mark.parametrize("name", ["yelp2018", "gowalla", "web", "road", "marvel"])
def test_every_normalization_is_certified_or_truly_diverges(name, normalize):
    W, graph = load(name)
    rng = np.random.default_rng(0)
    priors = [rng.random(size, "f4") for size in W.shape]
    sigma = 1
    if normalize in (None, "bgrm"):
        sigma = svds(reference.normalized(W, normalize), 1, tol=1e-2, rng=0)[1][0]
    for alpha in (0.5, 0.85, 0.99):
        if alpha * sigma > 1:
            with pytest.raises(jr.ConvergenceError, match="diverges"):
                jr.solve(graph, *priors, alpha, normalize=normalize)
            break
        expected = np.concatenate(reference.coupled(W, *priors, alpha, normalize))
        tol = dense.default_tol("float32", alpha)
        dense.assert_certified(
            jr.solve(graph, *priors, alpha, None, normalize), expected, tol, alpha
        )


def test_a_matrix_that_was_normalized_beforehand():
    W, _ = load("gowalla")
    priors = [np.ones(size, "f4") for size in W.shape]
    graph = jr.prepare(reference.normalized(W, "symmetric"))
    for alpha in (0.5, 0.85, 0.99):
        expected = np.concatenate(reference.coupled(W, *priors, alpha, "symmetric"))
        tol = dense.default_tol("float32", alpha)
        dense.assert_certified(jr.solve(graph, *priors, alpha), expected, tol, alpha)


def test_the_yeast_network_diverges_above_its_limit():
    H = reference.normalized(datasets.yeast_neighbours(), "mean")
    graph, prior = jr.prepare(H), np.ones(H.shape[0])
    assert f"{jr.theory.max_alpha(graph):.4f}" == "0.1722"
    for alpha in (0.1, 0.17, 0.1721):
        expected = np.concatenate(reference.coupled(H, prior, prior, alpha, None))
        tol = dense.default_tol("float32", alpha * 5.8075)
        dense.assert_certified(jr.solve(graph, prior, prior, alpha), expected, tol, alpha)
    for alpha in (0.1723, 0.5, 0.85):
        with pytest.raises(jr.ConvergenceError, match=r"diverges.*below 0\.1722"):
            jr.solve(graph, prior, prior, alpha)


@pytest.mark.parametrize("name", ["web", "slashdot", "ppi", "road"])
def test_pagerank_and_igraph(name):
    igraph = pytest.importorskip("igraph")
    W, graph = load(name)
    size, edges = W.shape[0], W.tocoo()
    peer = igraph.Graph(size, np.stack(edges.coords, axis=1), directed=True)
    assert (edges.data == 1).all()
    seeds = np.zeros(size)
    seeds[np.random.default_rng(0).choice(size, 5)] = [1, 2, 3, 4, 5]
    priors = np.stack([np.ones(size), seeds], axis=1)
    for alpha in (0.85, 0.99):
        # igraph is slow near 1 and can hang on web, so a float64 solve stands in.
        if alpha == 0.85 and name != "web":
            theirs = [peer.personalized_pagerank(damping=alpha, reset=x.tolist()) for x in priors.T]
        elif name in ("ppi", "road"):  # undirected, so each side of Co-HITS is PageRank
            theirs = [reference.coupled(W, x, x, alpha, "walk")[0] for x in priors.T]
        else:
            theirs = reference.propagate(W.T, priors, alpha, "walk", digits=9).T
        theirs = [np.divide(x, np.sum(x)) for x in theirs]
        tol = dense.default_tol("float32", alpha)
        dense.assert_certified(jr.pagerank(graph, priors, alpha), np.transpose(theirs), tol, alpha)


@pytest.mark.parametrize("name", ["dir", "undir"])
def test_graphalytics(name):
    lines = datasets.data_file(f"graphalytics/{name}-input").read_text().splitlines()
    W = np.zeros((len(lines), len(lines)))
    for source, *targets in (np.array(line.split(), int) - 1 for line in lines):
        W[source, targets] = 1
    nodes, scores = np.loadtxt(datasets.data_file(f"graphalytics/{name}-output"), unpack=True)
    assert_allclose(np.asarray(jr.pagerank(W).scores)[nodes.astype(int) - 1], scores, rtol=1e-4)


def test_marvels_published_cohits():
    W, names = datasets.marvel()
    assert W.shape == (6444, 12849)
    published = pd.read_csv(datasets.data_file("marvel/published.tsv"), sep="\t")
    published = published[published.method == "CoHITS"]
    ours = pd.Series(jr.birank(W, normalize="walk").rows, names).nlargest(len(published))
    assert list(ours.index.str.strip()) == list(published.character)
    assert_allclose(ours, published.score, rtol=0, atol=1e-6)


@pytest.mark.parametrize("case", range(4))
@pytest.mark.real_data(small=True)
def test_birankr(case):
    edges = pd.read_csv(datasets.data_file(f"birankr-cases/net_{case}.csv"))
    published = pd.read_csv(datasets.data_file(f"birankr-cases/net_{case}_ranking.csv"))
    published = published.sort_values(["side", "node"], ascending=[False, True])
    W = scipy.sparse.coo_array((edges.weight, (edges.top - 1, edges.bottom - 1)))
    for column, normalize in [("CoHITS", "walk"), ("BGRM", "bgrm"), ("BiRank", "symmetric")]:
        ours = dense.scores(jr.birank(W, normalize=normalize))
        assert_allclose(ours, published[column], rtol=0, atol=1e-3)
