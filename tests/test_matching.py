"""Whatever has labels is matched by label, and never taken by position."""

import uuid

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import CHAIN, PATH

NAMED = jr.prepare(PATH).with_labels(["left", "mid", "right"])
NUMBERED = jr.prepare(PATH).with_labels([2, 0, 1])
SEEN = pd.DataFrame({"user": list("uuvv"), "item": list("xyyz")})
SHOP = jr.from_edges(SEEN)
FROM_LEFT = np.array([7, 4, 1]) / 12


def everything(graph, priors):
    """Every column scores 1, so the result shows just what was excluded."""
    return jax.numpy.ones((graph.shape[1], priors.shape[1]))


def left_for(graph, seeds, exclude, model=everything, **options):
    table = jr.top_k(model, graph, seeds, 3, exclude, **options).to_table()
    return {seed: "".join(map(str, nodes)) for seed, nodes in table.groupby("seed").node}


@pytest.mark.parametrize(
    "exclude",
    [
        SHOP,
        SHOP.T,
        jr.from_edges(SEEN[::-1]),
        jr.from_edges(pd.concat([pd.DataFrame({"user": ["w"], "item": ["new"]}), SEEN])),
        "known",
        {"u": ["y", "x"], "v": {"y", "z"}},
        [["z", "y"], ["x", "y"]],
        SEEN.set_index("user").item,
        SEEN.groupby("user").item.apply(list),
        pd.crosstab(SEEN.user, SEEN.item).iloc[:, ::-1],
    ],
    ids=lambda x: type(x).__name__,
)
def test_exclude(exclude):
    assert left_for(SHOP, ["v", "u"], exclude, side="rows") == {"v": "x", "u": "z"}


def test_a_graph_as_the_seeds():
    histories = jr.from_edges(SEEN[::-1])
    for exclude in (SHOP, "known"):
        assert left_for(SHOP, histories, exclude, side="cols") == {"v": "x", "u": "z"}


def test_another_graph_as_exclude_where_both_sides_use_the_same_numbers():
    rated = pd.DataFrame({"user": [1, 1, 2, 2], "item": [2, 3, 3, 1]})
    graph, again = jr.from_edges(rated), jr.from_edges(rated[::-1])

    def users(graph, priors):
        return everything(graph.T, priors)

    assert left_for(graph, [1, 2], again, users, side="cols") == {1: "1", 2: "2"}
    for seeds, message in [([1], "are of one"), (graph.to_bcoo(), "another order")]:
        with pytest.raises(ValueError, match=message):
            left_for(graph, seeds, again, side="cols")


def test_what_is_known_on_one_kind_of_node():
    assert left_for(CHAIN, [2, 0], "known") == {2: "01", 0: "2"}
    assert left_for(NAMED, ["left"], "known", scored="cols") == {"left": "right"}
    graph = jr.prepare(CHAIN)
    assert left_for(graph, [2, 0, 1], graph) == {2: "012", 0: "02", 1: "01"}


@pytest.mark.parametrize(
    ("seeds", "exclude", "message"),
    [
        (["u"], {"u": [1]}, "exclude names 1, which is not in the graph"),
        (["u"], {1: ["x"]}, "exclude is for seeds such as 1"),
        (["u"], ["x"], "a list of labels for each of the 1 seeds"),
        (["u"], SEEN, "from_edges"),
        (["u"], SEEN.item, "index it by seed"),
        (["u"], "seen", "must be one of 'known'"),
        ([{"v": 1}, {"u": 1}], SHOP, "priors that have none"),
    ],
)
def test_an_exclude_that_cannot_be_matched(seeds, exclude, message):
    with pytest.raises(ValueError, match=message):
        left_for(SHOP, seeds, exclude, side="rows")


def test_a_dataframe_as_a_prior():
    frame = pd.DataFrame({"a": [0, 1], "b": [1, 0]}, index=["right", "left"])
    assert_allclose(jr.pagerank(NAMED, frame, 0.5).scores.T, [FROM_LEFT, FROM_LEFT[::-1]], 1e-5)
    assert_allclose(NAMED @ frame, PATH @ [[1, 0], [0, 0], [0, 1]])
    best = jr.top_k(lambda graph, priors: priors, NAMED, frame.T, 1).to_table()
    assert best[["seed", "node"]].to_numpy().tolist() == [["a", "left"], ["b", "right"]]
    for graph, bad, message in [
        (NUMBERED, pd.DataFrame(np.eye(3)), "default index"),
        (NAMED, pd.concat([frame, frame]), "'right' twice"),
        (PATH, frame, "has no labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            jr.pagerank(graph, bad)


def test_a_series_anywhere():
    weights = pd.Series({"right": 0.0, "mid": 0, "left": 1})
    layer = jr.Layer.create(0.5, ranker="pagerank", mix=2)
    assert_allclose(layer(NAMED, [weights, {"left": 1}]), FROM_LEFT, 1e-5)
    assert jr.stack([NAMED]).pad([weights]).tolist() == [[1, 0, 0, 0]]
    assert_allclose(jr.pagerank(PATH, pd.Series([0, 0, 1], [2, 1, 0]), 0.5).scores, FROM_LEFT, 1e-5)
    assert jr.top_k(lambda g, p: p, NAMED, weights, 1).indices.tolist() == [[0]]
    known = jr.split_known(NUMBERED, pd.Series({0: True, 2: True, 1: False}), repeats=1)
    assert sum(known).ravel().tolist() == [1, 1, 0]
    with pytest.raises(ValueError, match="only some have labels"):
        jr.ranking_loss(FROM_LEFT, weights)
    with pytest.raises(ValueError, match=r"order of graph\.indices"):
        SHOP.with_weights(pd.Series(np.ones(4)))


def test_ids_that_a_filter_left_are_not_taken_for_weights():
    table = pd.DataFrame({"id": [2, 0, 1, 2], "known": [True, True, False, True]})
    with pytest.raises(ValueError, match="could be labels or weights"):
        NUMBERED.prior(table.rename_axis("row").id[table.known])
    with pytest.raises(ValueError, match="could be labels or weights"):
        jr.split_known(NUMBERED, pd.Series({2: 1, 1: 1, 0: 0}))
    for ids in (table.id, table.id.astype(float)):
        with pytest.raises(ValueError, match="could be labels or weights"):
            jr.pagerank(NUMBERED, ids[table.known])
        assert jr.top_k(lambda g, p: p, NUMBERED, ids[table.known], 1).to_table().node.tolist() == [
            2,
            0,
            2,
        ]
    assert NUMBERED.prior(table.id.value_counts()).tolist() == [2, 1, 1]


def test_a_start_by_label():
    mirrored = jr.prepare(PATH).with_labels(["right", "mid", "left"])
    earlier = jr.pagerank(mirrored, ["left"], 0.5, tol=2e-6)
    for init in (earlier, earlier.to_table().set_index("node").score[::-1]):
        result = jr.pagerank(NAMED, ["left"], 0.5, tol=1e-4, init=init)
        assert result.iterations == 0
        assert_allclose(result.scores, FROM_LEFT, 1e-5)
    with pytest.raises(ValueError, match="their own labels"):
        earlier.to_table(NAMED)


def test_a_dataframe_as_a_matrix():
    frame = pd.DataFrame(CHAIN, list("abc"), list("abc"))[list("cab")]
    table = jr.pagerank(frame, ["a"], 0.5).to_table()
    assert table.node.tolist() == list("abc")
    assert_allclose(table.score, np.array([4, 2, 1]) / 7, 1e-5)
    assert jr.prepare(pd.DataFrame(CHAIN, range(1, 4), range(1, 4))).row_labels.tolist() == [
        1,
        2,
        3,
    ]
    with pytest.raises(ValueError, match="from_edges"):
        jr.birank(pd.DataFrame({"source": [0, 1], "target": [1, 2]}))


def test_an_edge_index_is_named_for_what_it_is():
    edge_index = np.array([[0, 1, 2], [1, 2, 0]])
    with pytest.raises(ValueError, match="looks like a list of edges") as caught:
        jr.propagate(jr.prepare(edge_index), np.ones(3))
    graph = eval(str(caught.value).partition("; pass ")[2])
    assert graph.row_labels[np.asarray(graph.indices)].T.tolist() == edge_index.tolist()


def test_large_ids_of_two_types_stay_apart():
    users, items = np.array([2**63 + 1, 2**63 + 2], np.uint64), np.array([2**62 + 1, 2**62 + 2])
    table = jr.birank(jr.from_edges({"user": users, "item": items})).to_table()
    assert set(table.node) == {*users.tolist(), *items.tolist()}
    graph = jr.from_edges({"source": users, "target": items})
    assert graph.row_labels.tolist() == [*users.tolist(), *items.tolist()]


def test_any_label_is_written(tmp_path):
    labels = [("a", 1), "x" * 2000, ("b", 2, 3)]
    jr.top_k(everything, jr.prepare(PATH).with_labels(labels), labels[:1], 3, output=tmp_path)
    assert pd.read_parquet(tmp_path).node_label.tolist() == list(map(str, labels))


def test_unknown_seeds_are_counted_and_can_be_skipped():
    seeds = ["left", "a", "b", "right", "c"]
    with pytest.raises(ValueError, match=r"5 labels, the graph has 2 and lacks 3.*skip_unknown"):
        jr.pagerank(NAMED, seeds)
    assert NAMED.prior(seeds, skip_unknown=True).tolist() == [1, 0, 1]
    assert sum(jr.split_known(NAMED, seeds, repeats=1, skip_unknown=True)).T.tolist() == [[1, 0, 1]]
    assert list(left_for(NAMED, seeds, None, skip_unknown=True)) == ["left", "right"]
    with pytest.raises(ValueError, match="None of its 2 labels"):
        NAMED.prior(["a", "b"], skip_unknown=True)


def test_columns_of_any_type():
    a, b, c = (uuid.UUID(int=i) for i in range(3))
    for frame, labels in [
        (pl.DataFrame({"from": ["a", "b"], "to": ["b", "c"]}).cast(pl.Categorical), list("abc")),
        (pd.DataFrame({"from": [a, b], "to": [b, c]}), [a, b, c]),
        ({"from": [(0, 0), (0, 1)], "to": [(0, 1), (1, 1)]}, [(0, 0), (0, 1), (1, 1)]),
        (pd.DataFrame({"from": [0, 1], "to": [1, 2], "odd": [{1: 2}, [3j]]}), [0, 1, 2]),
        (pl.DataFrame({"from": [0, 1], "to": [1, 2], "odd": [["x"], []]}), [0, 1, 2]),
    ]:
        graph = jr.from_edges(frame)
        assert graph.row_labels.tolist() == labels
        assert (graph.to_bcoo().todense() == CHAIN).all()
    assert NAMED.prior(pl.Series(["mid"])).tolist() == [0, 1, 0]


def test_birank_takes_a_list_of_edges_as_two_sides():
    graph = jr.from_edges({"from": ["a", "a", "b"], "to": ["b", "c", "c"]})
    expected = dense.solve([[1, 1], [0, 1]], [0.5, 0.5], [0.5, 0.5], 0.85, 0.85, "symmetric")
    for table in (jr.birank(graph).to_table(), jax.jit(jr.birank)(graph).to_table(graph)):
        table = table.sort_values(["side", "node"], ascending=[False, True])
        assert table.node.tolist() == list("abbc")
        assert_allclose(table.score, expected, 1e-5)
