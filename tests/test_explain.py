"""Explanations, against the inverse of the dense system."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import random_graph
from tests.test_recommender import by_definition, tastes


def parts(explanation, shape):
    table = explanation.to_table()
    seeds, edges = (table[table.part == x] for x in ("seed", "edge"))
    assert all(x.score.abs().is_monotonic_decreasing for x in (seeds, edges))
    matrix = np.zeros(shape)
    np.add.at(matrix, (edges.source.astype(int), edges.target.astype(int)), edges.score)
    return dict(zip(seeds.source, seeds.score, strict=True)), matrix


@pytest.mark.parametrize("ranker", ["pagerank", "katz", "free exponents"])
def test_the_parts_are_sums_over_walks(ranker):
    W, prior, node = random_graph(np.random.default_rng(3), (20, 20), 0.5, 0.2), np.zeros(20), 7
    prior[[1, 4, 9]] = 1, 2, 3
    if ranker == "pagerank":
        model, M = jr.Layer.create(0.8, ranker="pagerank"), 0.8 * dense.normalized(W.T, "walk")
    elif ranker == "katz":
        model, M = lambda graph, x: jr.katz(graph, x, alpha=0.1).scores, 0.1 * W.T
    else:
        model = jr.Layer.create(0.8, normalize=(0.3, 0.4))
        M = float(model.dampings(W)[0]) * dense.normalized(W, (0.3, 0.4))
    inverse = np.linalg.inv(np.eye(20) - M)
    x = inverse @ prior
    scale = np.asarray(model(W, prior))[node] / x[node]
    found = jr.explain(model, W, prior, node, edges=400)
    seeds, edges = parts(found, W.shape)
    expected = scale * inverse[node][:, None] * M * x
    assert seeds == pytest.approx({i: scale * inverse[node, i] * prior[i] for i in (1, 4, 9)}, 1e-4)
    assert sum(seeds.values()) == pytest.approx(found.score, 1e-5)
    assert_allclose(edges, expected if ranker == "free exponents" else expected.T, 1e-3, 1e-9)


def test_a_far_node_has_all_of_its_score_explained():
    found = jr.explain(
        jr.Layer.create(0.3, ranker="pagerank"), np.eye(30, k=1), {0: 1}, 29, edges=40
    )
    assert found.score == pytest.approx(0.7 * 0.3**29, 1e-3)
    assert_allclose(found.parts["share"], np.ones(30), 1e-3)


def test_a_recommendation_comes_from_the_basket():
    W, model = tastes(np.random.default_rng(0)), jr.Recommender.create(3)
    seeds, _ = parts(jr.explain(model, W, W[5], 11, side="cols"), W.shape)
    expected = {i: float(by_definition(model, W, np.eye(90)[i])[11]) for i in np.flatnonzero(W[5])}
    assert seeds == pytest.approx(expected, abs=1e-4)


def test_labels_on_graphs_that_are_changed_or_combined():
    first, more = {"from": ["a", "b"], "to": ["b", "c"]}, {"from": ["c"], "to": ["d"]}
    combined = jr.combine(
        {1: jr.from_edges(first), 2: jr.from_edges(more, bipartite=False)}, "symmetric"
    )
    for graph, networks in [(jr.from_edges(first).add_edges(more), None), (combined, combined)]:
        layer = jr.Layer.create(0.5, ranker="pagerank", networks=networks)
        table = jr.explain(layer, graph, ["b"], "d").to_table()
        assert sorted(table.source + table.target) == ["bc", "bd", "cd"]
        assert_allclose(table.score, 1 / 7, 1e-5)


def test_what_cannot_be_explained():
    layer, W = jr.Layer.create(0.5), np.ones((2, 2))
    with pytest.raises(ValueError, match="linear in its prior"):
        jr.explain(lambda graph, x: layer(graph, x) ** 2, W, [1, 1], 0)
    with pytest.raises(ValueError, match="one prior"):
        jr.explain(layer, W, W, 0)
    with pytest.raises(ValueError, match="did you mean 'tea'"):
        jr.explain(layer, jr.prepare(W).with_labels(["tea", "jam"]), ["jam"], "Tea")
