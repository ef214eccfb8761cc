import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import CHAIN, PATH
from tests.test_compilation import recorded

NAMED = jr.prepare(PATH).with_labels(["left", "mid", "right"])


def scores_of(result, graph=None):
    return result.to_table(graph).set_index("node").score.to_dict()


@pytest.mark.parametrize(
    "seeds",
    [
        ["left"],
        "left",
        {"left"},
        {"left": 3},
        pd.Series({"left": 2.0}),
        pd.Series(["left"]),
        np.array([1, 0, 0]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_ways_to_give_seeds(seeds):
    table = jr.pagerank(NAMED, seeds, alpha=0.5).to_table()
    assert table.node.tolist() == ["left", "mid", "right"]
    assert_allclose(table.score, np.array([7, 4, 1]) / 12, 1e-5)


def test_a_batch_of_seeds():
    table = jr.pagerank(NAMED, [["right"], {"mid": 1}], alpha=0.5).to_table()
    assert table.prior.tolist() == [0, 0, 0, 1, 1, 1]
    assert table.node.tolist()[:4] == ["right", "mid", "left", "mid"]
    assert_allclose(table.score * 12, [7, 4, 1, 8, 2, 2], 1e-5)


def test_a_dict_of_indices_needs_no_labels():
    assert scores_of(jr.pagerank(PATH, {2: 1}, 0.5)) == pytest.approx(
        {2: 7 / 12, 1: 4 / 12, 0: 1 / 12}, 1e-5
    )


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        (["z"], "names 'z', which is not in the graph; its labels begin 'left'"),
        (["rihgt"], "did you mean 'right'"),
        (["MID"], "did you mean 'mid'"),
        ([1, 0, 0], "names 1"),
        ([], "names no node"),
        ({"left": "much"}, "not a finite number"),
        ({"left": -1}, "non-negative"),
        (pd.Series([1, 2, 3]), "could be labels or weights"),
    ],
)
def test_bad_seeds(seeds, message):
    with pytest.raises(ValueError, match=message):
        jr.pagerank(NAMED, seeds)


@pytest.mark.slow
def test_labels_stay_out_of_compiled_code():
    rank = jax.jit(lambda graph, prior: jr.pagerank(graph, prior, 0.5))
    first, second = (jr.prepare(CHAIN).with_labels(names) for names in ("abc", "xyz"))
    rank(first, first.prior(["a"]))
    with recorded("jaxpr_trace") as traces:
        result = rank(second, second.prior(["x"]))
    assert not traces
    assert scores_of(result, second) == pytest.approx({"x": 4 / 7, "y": 2 / 7, "z": 1 / 7}, 1e-5)
    for lost in (result.to_table, lambda: jax.jit(lambda graph: jr.pagerank(graph, ["a"]))(first)):
        with pytest.raises(ValueError, match="labels do not pass through"):
            lost()
    # The first node's score is 1 / (1 + α + α²).
    slope = jax.jit(jax.grad(lambda alpha: jr.pagerank(first, ["a"], alpha).scores[0]))(0.5)
    assert_allclose(slope, -2 / 1.75**2, 1e-4)


RATINGS = pd.DataFrame({"user_id": [7, 7, 8, 9], "item_id": [8, 9, 9, 7], "rating": [1, 2, 3, 4.0]})


def test_the_sides_of_a_bipartite_frame_have_their_own_labels():
    graph = jr.from_edges(RATINGS.set_index(pd.Index([5, 3, 2, 1])))
    table = jr.birank(graph, [7], {7: 2}).to_table()
    W = np.array([[0, 1, 2], [0, 0, 3], [4, 0, 0]])
    expected = dense.solve(W, [1, 0, 0], [2, 0, 0], 0.85, 0.85, "symmetric")
    assert table.score.is_monotonic_decreasing
    assert_allclose(
        table.sort_values(["side", "node"], ascending=[False, True]).score, expected, 1e-4
    )
    with pytest.raises(ValueError, match="bipartite"):
        jr.pagerank(graph)


@pytest.mark.usefixtures("either_route")
def test_top_k_by_label(tmp_path):
    graph, layer = jr.from_edges(RATINGS), jr.Layer.create(ranker="birank")
    options = {"exclude": jr.prepare([[1, 1, 0], [0, 1, 0]]), "side": "rows", "output": tmp_path}
    table = jr.top_k(layer, graph, [7, 8], 2, **options).to_table()
    assert table[["seed", "rank", "node"]].to_numpy().tolist() == [[8, 1, 8]]
    assert pd.read_parquet(tmp_path)[["seed_label", "node_label"]].to_numpy().tolist() == [
        ["8", "8"]
    ]
    with pytest.raises(ValueError, match="another graph"):
        jr.top_k(layer, graph.with_labels([7, 8, 9], "abc"), [7, 8], 2, **options)
    with pytest.raises(ValueError, match="scored="):
        jr.top_k(lambda graph, priors: priors, graph, [7], 1, side="rows")
    for seeds, nodes in [
        ({"mid": 1, "left": 2}, ["left"]),
        ([["mid"], {"right": 1}], ["mid", "right"]),
    ]:
        assert (
            jr.top_k(lambda graph, priors: priors, NAMED, seeds, 1).to_table().node.tolist()
            == nodes
        )


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_networkx(kind):
    G = kind()
    G.add_weighted_edges_from(
        [("a", (0, 1), 2), ((0, 1), "a", 3), (5, 5, 4), (5, "a", 1), (5, "a", 2)]
    )
    G.add_edge("a", "b")
    G.add_node("alone")
    expected = nx.pagerank(G, personalization={(0, 1): 1, 5: 1}, tol=1e-12, max_iter=1000)
    assert scores_of(jr.pagerank(jr.from_networkx(G), [(0, 1), 5])) == pytest.approx(
        expected, abs=1e-5
    )


def test_a_bipartite_networkx_graph():
    G = nx.davis_southern_women_graph()
    graph = jr.from_networkx(G, rows=G.graph["top"])
    theirs = nx.bipartite.biadjacency_matrix(
        G, graph.row_labels.tolist(), graph.col_labels.tolist()
    )
    assert (graph.to_bcoo().todense() == theirs.toarray()).all()
    for call, message in [
        (lambda: jr.from_networkx(G, rows=G.graph["top"][1:]), "within one side"),
        (
            lambda: jr.from_networkx(nx.Graph([(1, 2, {"weight": -1})])),
            r"\(1, 2\) has the weight -1",
        ),
        (lambda: jr.pagerank(G), "from_networkx"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"source": ["a", None], "target": ["b", "c"]}, "row 1: a name is empty"),
        ({"source": [1, np.nan], "target": [2, 3]}, "row 1: a name is empty"),
        ({"source": [1, 2], "target": [2, 3], "weight": [1, np.nan]}, "row 1: the weight"),
        ({"source": [1, 2], "target": ["a", "b"]}, "bipartite=True"),
        ({"a": [1], "b": [2], "size": [3]}, "weight= with one of 0 'a', 1 'b', 2 'size'"),
    ],
)
def test_bad_frames(columns, message):
    with pytest.raises(ValueError, match=message):
        jr.from_edges(pd.DataFrame(columns))


def test_categories_and_unnamed_columns():
    frame = pd.DataFrame([["a", "b ", 2, 1], ["b", "c", 3, "x"]]).astype({0: "category"})
    graph = jr.from_edges(frame, weight=2, source=0, target=1)
    assert (graph.row_labels.tolist(), graph.weights.tolist()) == (["a", "b", "c"], [2, 3])


def test_labels_must_be_distinct_and_enough():
    for labels in ("aab", "ab"):
        with pytest.raises(ValueError, match="3 different labels"):
            jr.prepare(PATH).with_labels(labels)
