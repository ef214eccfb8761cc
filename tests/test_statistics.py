"""Significance and leave-one-out ranks, against counts from dense solves."""

import itertools
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxrank as jr
from tests import dense

LAYER = jr.Layer.create(0.5, fixed=True)
G = nx.barabasi_albert_graph(60, 2, seed=0)
SPREAD = dense.propagate(nx.to_numpy_array(G), np.eye(60), 0.5, "symmetric")


def test_against_every_possible_draw():
    """With one group, a draw is any pair of nodes."""
    found = jr.significance(LAYER, jr.from_networkx(G), {5: 1, 40: 2}, 4000, group_size=60)
    pairs, observed = np.array([*itertools.permutations(range(60), 2)]), SPREAD[:, [5, 40]] @ [1, 2]
    assert_allclose(found.scores, observed, rtol=1e-4)
    for node in range(60):
        alike = pairs[(pairs == node).any(axis=1) == (node in (5, 40))]
        null, draws = SPREAD[node, alike] @ [1, 2], 4000 * len(alike) / len(pairs)
        assert abs(found.p[node] - (null >= observed[node] * (1 - 1e-4)).mean()) < 2.5 / draws**0.5
        z = (observed[node] - null.mean()) / null.std()
        assert found.z[node] == pytest.approx(z, rel=0.25, abs=0.1)
    order = np.argsort(found.p)
    rates = np.minimum.accumulate((found.p[order] * 60 / np.arange(1, 61))[::-1])[::-1]
    assert_allclose(found.fdr[order], np.minimum(rates, 1))
    assert found.to_table().p.is_monotonic_increasing


@pytest.mark.slow
def test_the_nodes_that_no_draw_matches_come_first_by_z():
    groups = nx.disjoint_union(nx.planted_partition_graph(40, 20, 0.4, 0, seed=0), nx.path_graph(2))
    found = jr.significance(LAYER, jr.from_networkx(groups), [*range(10), 800], 100, group_size=802)
    best = found.to_table().query("node >= 10 and node != 800")[:8]
    assert best.z.is_monotonic_decreasing
    assert best.z.min() > 3
    far = jr.significance(
        LAYER, np.pad(np.ones((2, 2)), (0, 900)), np.eye(902)[0], 9, group_size=902
    )
    assert far.z[1] == np.inf


@pytest.mark.slow
def test_nodes_that_are_alike_by_symmetry_tie():
    cube = jr.from_networkx(nx.convert_node_labels_to_integers(nx.hypercube_graph(6)))
    assert set(jr.leave_one_out(LAYER, cube, {k: (0, k) for k in (7, 11, 13)}).ranks) == {31.5}


@pytest.mark.slow
def test_p_values_are_uniform_for_seeds_that_favour_hubs_but_are_otherwise_random():
    graph = jr.from_networkx(big := nx.barabasi_albert_graph(1000, 3, seed=1))
    degrees, rng = np.array([degree for _, degree in big.degree]), np.random.default_rng(0)
    p, blind = [], []
    for trial in range(300):
        *seeds, node = (rng.choice(np.flatnonzero(degrees == k)) for k in [7, 8, 9, 10, 3])
        p.append(jr.significance(LAYER, graph, seeds, 99, group_size=20, seed=trial).p[node])
        if trial < 100:
            blind.append(jr.significance(LAYER, graph, seeds, 99, group_size=1000).p.mean())
    # A p-value is a whole number of hundredths, and this spreads it over the one below.
    assert stats.kstest(p - rng.random(300) / 100, "uniform").pvalue > 0.01
    assert np.mean(blind) < 0.45


@pytest.mark.slow
def test_draws_are_seeded_keep_their_kind_and_take_no_more_memory():
    people = jr.prepare(np.ones((40, 40), "f4")).with_labels(range(40), range(40))
    net, drawn = jr.combine({("person", "owns", "pet"): people}), np.zeros(80)

    def model(graph, priors):
        drawn[:] += priors.sum(axis=1)
        return LAYER(graph, priors)

    def run(draws, seed=0):
        tracemalloc.start()
        found = jr.significance(model, net, [("pet", 3)], draws, seed=seed)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found.p, peak

    (first, _), (again, few), (_, many) = run(1024), run(1024), run(16384)
    assert_array_equal(first, again)
    assert many - few < 16384 * 80 / 2  # That is half a byte for each score.
    assert not drawn[:40].any()
    assert drawn[40:].all()


@pytest.mark.slow
def test_the_other_side_of_a_bipartite_graph():
    W = np.kron(np.eye(20), np.ones((2, 3)))
    found = jr.significance(jr.Layer.create(ranker="birank"), W, np.eye(40)[0], 999, side="rows")
    assert_allclose(found.p, [1 / 20] * 3 + [1] * 57, atol=0.025)


def test_leave_one_out():
    known, among = {"first": [7, 3, 50], "second": [3, 21]}, list(range(0, 60, 2))
    found = jr.leave_one_out(LAYER, jr.from_networkx(G), known, among=among).to_table()
    expected = []
    for name, nodes in known.items():
        for node in nodes:
            scores = SPREAD[:, [x for x in nodes if x != node]].sum(axis=1)
            rivals = scores[[x for x in among if x not in nodes]]
            expected.append([name, node, 1 + (rivals > scores[node]).sum(), 1 + len(rivals)])
    assert found.drop(columns="score").to_numpy().tolist() == expected


@pytest.mark.slow
def test_far_nodes_are_ranked_in_order_and_unreached_ones_tie():
    path = np.pad(np.eye(30, k=1) + np.eye(30, k=-1), (0, 3))
    assert jr.leave_one_out(LAYER, path, [0, 17]).ranks[1] == 17
    assert jr.leave_one_out(LAYER, path, [0, 31], floor=0).ranks[1] == 31
    assert jr.leave_one_out(LAYER, path, [0, 30], floor=0, ties="order").ranks[1] == 30


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jr.significance(LAYER, np.eye(3), [0, 0, 0]), "a weight that is not 0"),
        (lambda: jr.significance(LAYER, np.eye(3), np.eye(3)), "one prior"),
        (lambda: jr.significance(LAYER, np.eye(3), [1, 0, 0], 0), "draws must be a whole number"),
        (lambda: jr.significance(lambda g, x: x[:2], np.eye(3), [1, 0, 0]), r"shape \(3, 1\)"),
        (lambda: jr.significance(lambda g, x: x * np.nan, np.eye(3), [1, 0, 0]), "not finite"),
        (lambda: jr.leave_one_out(LAYER, np.eye(3), [[0, 1], [2]]), r"known\[1\] must have 2"),
        (lambda: jr.leave_one_out(LAYER, np.ones((2, 3)), [0, 1]), "side="),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
