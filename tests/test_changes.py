"""Graphs whose edges change, against dense matrices that are kept beside them."""

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.test_compilation import recorded


def table(edges):
    return pd.DataFrame(
        [(*ends, w) for ends, w in edges.items()], columns=["user", "item", "weight"]
    )


def random_edges(rng, count, rows, cols, prefixes="ui", decades=3):
    ends = zip(rng.integers(rows, size=count), rng.integers(cols, size=count), strict=True)
    return {
        (f"{prefixes[0]}{a}", f"{prefixes[1]}{b}"): 10 ** rng.uniform(-decades, decades)
        for a, b in ends
    }


def as_dense(edges, graph):
    rows, cols = ({x: i for i, x in enumerate(x)} for x in (graph.row_labels, graph.col_labels))
    W = np.zeros(graph.shape)
    for (a, b), weight in edges.items():
        W[rows[a], cols[b]] = weight
    return W


def changed_at_random(rng, graph, edges, step, prefixes, bipartite):
    """Some steps are large enough to fill the room for changes, or that for nodes."""
    if step % 3 == 2:
        gone = [list(edges)[i] for i in rng.permutation(len(edges))[: rng.integers(1, 60)]]
        return graph.remove_edges(table({x: edges.pop(x) for x in gone}), undirected=False)
    new = random_edges(rng, rng.choice([1, 30, 900]), 40 + 9 * step, 50 + 7 * step, prefixes)
    edges.update({x: edges.get(x, 0) + weight for x, weight in new.items()})
    if bipartite and step % 4 == 1:
        return graph.T.add_edges(table(new), "item", "user").T
    return graph.add_edges(table(new))


@pytest.mark.slow(but=["0-True", "0-False"])
@pytest.mark.parametrize("bipartite", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_changes_gives_the_scores_of_its_edges(seed, bipartite):
    rng, prefixes = np.random.default_rng(seed), "ui" if bipartite else "nn"
    edges = random_edges(rng, 300, 40, 50, prefixes)
    graph, history = jr.from_edges(table(edges), bipartite=bipartite), []
    for step in range(12):
        graph = changed_at_random(rng, graph, edges, step, prefixes, bipartite)
        history.append((graph, as_dense(edges, graph)))
    # Every earlier graph must have stayed as it was.
    for graph, W in history:
        prior = rng.random(len(W)).astype("f4")
        assert graph.nnz == np.count_nonzero(W)
        if bipartite:
            expected = dense.solve(W, prior, np.zeros(W.shape[1]), 0.85, 0.85, "symmetric")
            dense.assert_certified(jr.birank(graph, prior), expected, 1e-5)
        else:
            dense.assert_certified(jr.pagerank(graph, prior), dense.pagerank(W, prior, 0.85), 1e-5)
    assert_allclose(graph.to_bcoo().todense(), W, 1e-6)
    assert_allclose(graph.T.to_bcoo().todense(), W.T, 1e-6)


def test_changes_and_requests_compile_nothing():
    rng, layer = np.random.default_rng(0), jr.Layer.create(ranker="birank")
    graph = jr.from_edges(table(random_edges(rng, 3000, 200, 300)))
    model, graph = jr.Recommender.create(4), graph.with_low_rank(4).with_room()

    def request(graph, user, before=None):
        for each in (layer, model):
            jr.top_k(each, graph, [user], 5, "known", side="rows")
        return jr.birank(graph, [user], init=before)

    before = request(graph, "u0", jr.birank(graph, ["u0"]))
    with recorded("backend_compile") as events:
        for step in range(10):
            new = table(random_edges(rng, 20, 2, 330, [f"new{step}-", "i"]))
            graph = graph.add_edges(new).remove_edges(new[:3])
            before = request(graph, new.user.iloc[-1], before)
    assert events == []
    assert graph.shape[0] == 220


def test_a_start_from_the_earlier_graph_saves_steps():
    rng = np.random.default_rng(1)
    for graph, new in [
        (
            jr.from_edges(table(random_edges(rng, 400, 90, 90, decades=1))),
            table({("x", "i1"): 0.1}),
        ),
        (jr.prepare(np.eye(50, 60) + np.eye(50, 60, 1)), {"from": [50], "to": [59]}),
    ]:
        before, graph = jr.birank(graph, {graph.row_labels[0]: 1}), graph.add_edges(new)
        cold, warm = (jr.birank(graph, {graph.row_labels[0]: 1}, init=x) for x in (None, before))
        assert warm.iterations < cold.iterations
        assert_allclose(warm.cols, cold.cols, atol=1e-5)


def test_a_light_edge_survives_the_removal_of_a_heavy_one():
    graph = jr.from_edges(table({("a", "x"): 1e12, ("b", "x"): 1e-6, ("b", "y"): 1e-6}))
    graph, W = graph.remove_edges(table({("a", "x"): 1})), np.array([[0, 0], [1e-6, 1e-6]])
    expected = dense.solve(W, [0, 1], [0, 0], 0.85, 0.85, "symmetric")
    dense.assert_certified(jr.birank(graph, ["b"]), expected, 1e-5)


def test_an_undirected_graph_stays_so_or_asks():
    graph, new = jr.from_edges({"a": ["x"], "b": ["y"]}, undirected=True), {"a": ["y"], "b": ["z"]}
    for one_way in (new, jr.from_edges(new, bipartite=False)):
        with pytest.raises(ValueError, match=r"both ways.*undirected=True"):
            graph.add_edges(one_way)
    both = graph.add_edges(new, undirected=True)
    assert_allclose(jr.pagerank(both, ["x"], 0.5).scores, np.array([7, 4, 1]) / 12, 1e-5)
    assert both.remove_edges(new, undirected=True).nnz == 2
    one_way = graph.add_edges(new, undirected=False)
    expected = dense.pagerank([[0, 1, 0], [1, 0, 1], [0, 0, 0]], [1, 0, 0], 0.85)
    dense.assert_certified(jr.pagerank(one_way, ["x"]), expected, 1e-5)


def test_repeats_add_up_unless_unweighted():
    edges = {"user": ["a", "b"], "item": ["x", "x"]}
    graph = jr.from_edges(edges)
    assert sorted(graph.add_edges(edges).weights.tolist()) == [2, 2]
    assert graph.add_edges(edges, unweighted=True).weights.tolist() == [1, 1]
    assert graph.add_edges({"user": [], "item": []}).nnz == 2
    swapped = graph.add_edges({"item": ["y"], "user": ["a"]})
    assert swapped.col_labels.tolist() == ["x", "y"]
    assert graph.add_edges(swapped).to_bcoo().todense().tolist() == [[2, 1], [2, 0]]


def test_new_edges_are_read_as_the_graph_was():
    edges = {"user": ["a"], "item": ["x"], "rating": [1.5], "plays": [10]}
    graph = jr.from_edges(edges, weight="plays")
    assert graph.add_edges(edges).weights.tolist() == [20]
    assert graph.add_edges(graph.T).weights.tolist() == [20]
    assert jr.from_edges(edges, unweighted=True).add_edges(edges).weights.tolist() == [1]
    assert graph.add_edges(pa.table(edges).slice(0, 0)).weights.tolist() == [10]
    with pytest.raises(ValueError, match="'plays', which these edges lack"):
        graph.add_edges({"user": ["a"], "item": ["x"]})
    with pytest.raises(ValueError, match="bipartite=True"):
        graph.add_edges(jr.prepare([[1]]).with_labels("a"))


def test_the_weights_of_a_changed_graph_have_gradients():
    graph = jr.prepare([[0, 1.0], [2, 0]]).add_edges(
        {"from": [0], "to": [2], "weight": [3]}, weight=2, undirected=False
    )
    rows, cols = np.asarray(graph.indices).T

    def expected(weights):
        W = jax.numpy.zeros((3, 3)).at[rows, cols].set(weights)
        return dense.pagerank(W, np.ones(3), 0.85, jax.numpy)[2]

    found = jax.grad(lambda x: jr.pagerank(graph.with_weights(x)).scores[2])(graph.weights)
    assert_allclose(found, jax.grad(expected)(graph.weights), atol=1e-5)


@pytest.mark.parametrize(
    ("change", "edges", "message"),
    [
        ("remove", {"user": ["1", "2"], "item": ["x", "x"]}, "no edge from '2' to 'x'.*1 of the 2"),
        ("remove", {"user": ["9"], "item": ["x"]}, "'9', which is not in the graph"),
        ("add", {"user": [1], "item": ["x"]}, "another type"),
        ("add", {"user": ["1"], "item": ["x"], "weight": [-1.0]}, "negative|weight"),
        ("add", {"user": ["1"], "item": ["x"], "rating": [4.5]}, "unweighted=True"),
        ("add", {"user": "12", "item": "xy"}, "must be a list"),
        ("add", [("1", "x")], "must be a DataFrame"),
        ("add", {"user": [None], "item": ["x"]}, "missing|empty|no "),
    ],
)
def test_a_bad_change_names_its_cause_and_leaves_the_graph(change, edges, message):
    graph = jr.from_edges({"user": ["1", "2"], "item": ["x", "y"]}).with_room()
    with pytest.raises(ValueError, match=message):
        getattr(graph, f"{change}_edges")(edges)
    assert graph.to_bcoo().todense().tolist() == [[1, 0], [0, 1]]
    assert graph.row_labels.tolist() == ["1", "2"]


def test_graphs_that_cannot_change_say_so():
    graph, edge = jr.prepare([[0, 1], [2, 0]]), {"from": [0], "to": [0]}
    with pytest.raises(ValueError, match="inside jit"):
        jax.jit(lambda graph: graph.add_edges(edge))(graph)
    with pytest.raises(ValueError, match="combined"):
        jr.combine({"one": graph.with_labels([0, 1])}).add_edges(edge)
    with pytest.raises(ValueError, match="over the limit"):
        graph.add_edges({"from": [10**9], "to": [0]})
