"""Several networks as one graph, against the dense sum that they stand for."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import random_graph

NODES = 12


def networks(seed, count=2, undirected=True, dtype="f4"):
    """Each has some of the nodes, in an order of its own. The dense ones are in the graph's."""
    rng, graphs = np.random.default_rng(seed), {}
    for name in "abcdefghijkl"[:count]:
        own = rng.permutation(NODES)[: NODES - 3]
        W = random_graph(rng, (len(own), len(own)), 1, density=0.4).astype(dtype)
        graphs[name] = jr.prepare(W + W.T * undirected).with_labels([f"n{i}" for i in own])
    labels = list(dict.fromkeys(x for graph in graphs.values() for x in graph.row_labels))
    frames = [
        pd.DataFrame(np.asarray(x.to_bcoo().todense(), float), x.row_labels, x.row_labels)
        for x in graphs.values()
    ]
    return graphs, [x.reindex(index=labels, columns=labels).fillna(0).to_numpy() for x in frames]


def summed(parts, mix, exponents, xp=np):
    pairs = [xp.broadcast_to(xp.asarray(x), 2) for x in exponents]
    return sum(w * dense.normalized(W, x, xp) for w, W, x in zip(mix, parts, pairs, strict=True))


def edges(*pairs, **options):
    return jr.from_edges(
        dict(zip(["source", "target"], zip(*pairs, strict=True), strict=True)), **options
    )


@pytest.mark.slow(but=["float32-True-2"])
@pytest.mark.parametrize(("undirected", "count"), [(True, 2), (False, 3), (True, 12)])
def test_every_ranker_is_within_its_bound(dtype, undirected, count):
    tol = dense.default_tol(dtype, 0.85)
    for seed in range(6):
        rng, (graphs, parts) = np.random.default_rng(seed), networks(seed, count, undirected, dtype)
        mix, exponents = 10 ** rng.uniform(-3, 3, count), rng.uniform(-0.5, 1, count)
        mix, exponents = mix.astype(dtype), exponents.astype(dtype)
        net = jr.combine(graphs).with_exponents(exponents).with_mix(mix)
        W, prior = (
            summed(parts, mix, exponents.astype(float)),
            rng.random(len(parts[0])).astype(dtype),
        )
        dense.assert_certified(jr.pagerank(net, prior), dense.pagerank(W, prior, 0.85), tol)
        found = jr.propagate(net, prior, normalize="symmetric")
        dense.assert_certified(found, dense.propagate(W, prior, 0.85, "symmetric"), tol)
        expected = dense.solve(W, prior, 0 * prior, 0.85, 0.85, "mean")
        dense.assert_certified(jr.birank(net, prior, normalize="mean"), expected, tol)


@pytest.mark.slow(but=["True"])
@pytest.mark.parametrize("undirected", [True, False])
def test_gradients_in_the_mix_and_every_exponent(x64, undirected):
    (graphs, parts), shape = networks(1, 2, undirected, "f8"), (2,) if undirected else (2, 2)
    net, prior = jr.combine(graphs), np.arange(len(parts[0]), dtype=float)

    def ours(mix, exponents, alpha):
        graph = net.with_mix(mix).with_exponents(exponents)
        return jnp.sin(jr.propagate(graph, prior, alpha, "symmetric").scores).sum()

    def theirs(mix, exponents, alpha):
        W = summed(parts, mix, exponents, jnp)
        return jnp.sin(dense.propagate(W, prior, alpha, "symmetric", jnp)).sum()

    point = jnp.array([0.3, 2.0]), jnp.linspace(0.1, 0.8, np.prod(shape)).reshape(shape), 0.7
    found, expected = (jax.jit(jax.value_and_grad(f, (0, 1, 2)))(*point) for f in (ours, theirs))
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-7), found, expected)


@pytest.mark.slow
def test_the_mix_under_vmap_and_to_the_second_order(x64):
    (graphs, parts), mixes = networks(2, dtype="f8"), jnp.array([[1.0, 2], [0.5, 0.1]])
    net, prior = jr.combine(graphs, "symmetric"), np.arange(1.0, len(parts[0]) + 1)

    def ours(mix):
        return jr.pagerank(net.with_mix(mix), prior).scores[0]

    def theirs(mix):
        return dense.pagerank(summed(parts, mix, [0.5, 0.5], jnp), prior, 0.85, jnp)[0]

    assert_allclose(*(jax.jit(jax.vmap(jax.hessian(f)))(mixes) for f in (ours, theirs)), rtol=1e-6)


def test_it_is_a_graph_like_any_other():
    graphs, parts = networks(3, undirected=False)
    net = jr.combine(graphs, {"b": "mean", "a": None}).with_mix({"b": 3, "a": 2})
    W = summed(parts, [2, 3], [(0, 0), (1, 0)])
    assert (net.networks, net.mix.tolist(), net.exponents.tolist()) == (
        ("a", "b"),
        [2, 3],
        [[0, 0], [1, 0]],
    )
    assert net.with_exponents([0, (1, 0)]).exponents.tolist() == [[0, 0], [1, 0]]
    assert np.bincount(net.edge_networks).tolist() == [x.nnz for x in graphs.values()]
    for same in (net, net.with_weights(net.weights), jr.prepare(net, platform="cpu")):
        assert_allclose(same.to_bcoo().todense(), W, rtol=1e-6)
        assert_allclose(same.T @ np.eye(len(W), dtype="f4"), W.T, rtol=1e-6)
        assert same.row_labels.tolist() == net.row_labels.tolist()
    assert_allclose(net.T.with_exponents(net.T.exponents).to_bcoo().todense(), W.T, rtol=1e-6)


@pytest.mark.slow
def test_new_weights_have_gradients_and_take_a_mix(x64):
    net = jr.combine(networks(4, dtype="f8")[0])
    (rows, cols), prior = net.indices.T, np.arange(net.shape[0], dtype=float)

    def ours(weights):
        graph = net.with_weights(weights).with_exponents([0.5, 0.2]).with_mix([1, 3])
        return jr.propagate(graph, prior, 0.6, "walk").scores[2]

    def theirs(weights):
        own = [weights * (net.edge_networks == r) for r in (0, 1)]
        parts = [jnp.zeros(net.shape).at[rows, cols].add(x) for x in own]
        return dense.propagate(summed(parts, [1, 3], [0.5, 0.2], jnp), prior, 0.6, "walk", jnp)[2]

    assert_allclose(*(jax.jit(jax.grad(f))(net.weights) for f in (ours, theirs)), atol=1e-8)


@pytest.mark.slow
def test_undirected_networks_keep_conjugate_gradients_and_the_mix_needs_no_array_of_edges():
    rng, labels = np.random.default_rng(0), range(2000)
    halves = [
        scipy.sparse.random_array((2000, 2000), density=0.1, rng=rng, dtype="f4") for _ in "ab"
    ]
    net = jr.combine({i: jr.prepare(x + x.T).with_labels(labels) for i, x in enumerate(halves)})

    def score(mix, exponents, net):
        graph = net.with_exponents(exponents).with_mix(mix)
        return jr.propagate(graph, jnp.ones(2000), normalize="symmetric").scores[0]

    lowered = jax.jit(jax.grad(score, (0, 1))).lower(jnp.ones(2), jnp.zeros(2), net)
    assert lowered.compile().memory_analysis().temp_size_in_bytes < net.nnz / 2
    # Only BiCGSTAB makes a shadow vector, from a hash.
    assert "xor" not in lowered.as_text()
    assert "xor" in jax.jit(score).lower(jnp.ones(2), jnp.zeros((2, 2)), net).as_text()


def test_a_bad_mix_under_jit_is_flagged():
    rank = jax.jit(lambda net, mix: jr.pagerank(net.with_mix(mix)))
    for mix in ([1, -1e-3], [np.nan, 1], [np.inf, 1]):
        found = rank(jr.combine(networks(0)[0]), np.array(mix, "f4"))
        assert found.status == jr.Status.BAD_INPUT
        assert np.isnan(found.scores).all()


GENES = ("gene", "binds", "gene"), ("gene", "causes", "disease")


def with_kinds(**options):
    """The label "X" is both a gene and a disease."""
    causes = edges(("B", "flu"), ("X", "X"), bipartite=True)
    graphs = edges(("A", "B"), ("B", "X"), undirected=True), causes
    return jr.combine(dict(zip(GENES, graphs, strict=True)), **options)


def test_kinds_of_node():
    net, G = with_kinds(), nx.Graph([(0, 1), (1, 2), (1, 3), (2, 4)])
    names = [("gene", "A"), ("gene", "B"), ("gene", "X"), ("disease", "flu"), ("disease", "X")]
    assert net.row_labels.tolist() == names
    expected = nx.pagerank(G, personalization={0: 1, 4: 1}, tol=1e-12, max_iter=1000)
    table = jr.pagerank(net, ["A", ("disease", "X")]).to_table().set_index(["kind", "node"])
    assert_allclose(table.score[names], [expected[i] for i in range(5)], rtol=1e-5)
    assert (with_kinds(one_way="causes") @ np.ones(5)).tolist() == [1, 3, 2, 0, 0]
    assert (net.with_mix({"binds": 0, "causes": 2}) @ np.ones(5)).tolist() == [0, 2, 2, 2, 2]


@pytest.mark.slow
def test_top_k_with_kinds_and_a_learned_mix(tmp_path):
    layer = jr.Layer.create(0.5, ranker="pagerank", networks=with_kinds().with_mix([1, 9]))
    for _ in range(2):
        best = jr.top_k(layer, with_kinds(), ["A"], 1, "known", output=tmp_path).to_table()
        assert best.iloc[0, :-1].to_dict() == {
            "seed_kind": "gene",
            "seed": "A",
            "rank": 1,
            "kind": "disease",
            "node": "flu",
        }
    W = np.asarray(with_kinds().with_mix([1, 9]).to_bcoo().todense())
    assert_allclose(best.score, dense.pagerank(W, np.eye(5)[0], 0.5)[3], rtol=1e-4)
    with pytest.raises(ValueError, match="another graph"):
        jr.top_k(layer, with_kinds().with_mix([1, 2]), ["A"], 1, "known", output=tmp_path)


def test_bipartite_networks_are_joined_side_by_side():
    views, buys = edges((1, 1), (2, 7), bipartite=True), edges((3, 7), (1, 1), bipartite=True)
    net = jr.combine({"views": views, "buys": buys}).with_mix([1, 5])
    assert (net.bipartite, net.row_labels.tolist(), net.col_labels.tolist()) == (
        True,
        [1, 2, 3],
        [1, 7],
    )
    assert net.to_bcoo().todense().tolist() == [[6, 0], [0, 1], [0, 5]]


@pytest.mark.slow
def test_a_low_rank_start_serves_one_mix():
    graphs, parts = networks(5)
    net, prior = (
        jr.combine(graphs, "symmetric").with_low_rank(),
        np.eye(len(parts[0]), 1, dtype="f4"),
    )
    for graph, mix in [(net, [1, 1]), (net.with_mix([1, 50]), [1, 50])]:
        expected = dense.propagate(summed(parts, mix, [0.5, 0.5]), prior, 0.9, "symmetric")
        dense.assert_certified(jr.propagate(graph, prior, 0.9, "symmetric"), expected, 2e-5)


@pytest.mark.slow
def test_a_layer_finds_the_mix_and_the_exponents_that_made_its_targets():
    graphs, parts = networks(6)
    priors = np.eye(len(parts[0]), dtype="f4")
    wanted = dense.propagate(summed(parts, [0.8, 0.2], [0.3, 0.7]), priors, 0.6, "symmetric")
    start = jr.Layer.create(networks=jr.combine(graphs, "symmetric"))
    # The graph of a call may have its networks in another order.
    net = jr.combine({"a": graphs["a"], "b": graphs["b"]})
    layer = jr.fit(lambda layer: ((layer(net, priors) - wanted) ** 2).sum(), start).params
    assert layer.network_mix == pytest.approx({"a": 0.8, "b": 0.2}, abs=0.01)
    assert layer.network_exponents == pytest.approx({"a": 0.3, "b": 0.7}, abs=0.01)
    assert layer.alpha == pytest.approx(0.6, abs=0.01)
    turned = jr.combine({"b": graphs["b"], "a": graphs["a"]})
    scores = [
        dict(zip(x.row_labels, layer(x, ["n1"]).tolist(), strict=True)) for x in (net, turned)
    ]
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)


def test_what_a_layer_holds_is_no_parameter():
    net = jr.combine(networks(0)[0], "symmetric")
    assert not jax.tree.leaves(jr.Layer.create(networks=net, fixed=True))
    layer = jr.Layer.create(networks=net.with_mix([3, 1]), fixed=["alpha", "network_exponents"])
    assert (layer.network_mix, layer.network_exponents) == (
        pytest.approx({"a": 0.75, "b": 0.25}),
        None,
    )


AB, BC = ("A", "B"), ("B", "C")


def numbered(source, target):
    return jr.from_edges({source: [1, 2], target: [2, 1]}, bipartite=True)


def two():
    return jr.combine({"ppi": edges(AB), "pathways": edges(BC)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: two().with_mix([1, -2]), "non-negative, but is -2 for 'pathways'"),
        (lambda: two().with_mix([1, np.nan]), "is nan for 'pathways'"),
        (lambda: two().with_mix([1, 2, 3]), r"each of 'ppi', 'pathways', but has shape \(3,\)"),
        (lambda: two().with_mix([0, 0]), "0 for every network"),
        (lambda: jr.combine({"a": with_kinds()}), "has kinds of node already"),
        (lambda: jr.combine({GENES[1]: numbered("Disease", "gene")}), "the other way round"),
        (
            lambda: jr.combine({1: numbered("gene", "disease"), 2: numbered("disease", "gene")}),
            "2 runs from 'disease' to 'gene', and 1 the other way",
        ),
        (lambda: two().with_mix({"ppi": 1}), "mix lacks 'pathways'"),
        (lambda: two().with_mix(pd.Series({"PPI": 1})), "names 'PPI', but the networks are"),
        (lambda: two().with_exponents([0, np.inf]), "exponents must be finite"),
        (lambda: jr.combine({"a": edges(AB)}, {"b": "walk"}), "normalize names 'b'"),
        (lambda: jr.combine([edges(AB)]), "must be a dict"),
        (lambda: jr.combine({"a": edges(AB), "b": [[1]]}), r"networks\['b'\] has no labels"),
        (
            lambda: jr.combine({"a": edges((1, 2)), "b": edges(("1", "2"))}),
            r"'b' has no label in common with 'a': 'b' has \['1', '2'\], and 'a' has \[1, 2\]",
        ),
        (
            lambda: jr.combine({GENES[0]: edges(AB), ("drug", "x", "drug"): edges(AB)}),
            "no network joins their kinds",
        ),
        (
            lambda: jr.combine(
                {GENES[0]: edges(AB), GENES[1]: edges(("flu", "A"), bipartite=True)}
            ),
            "no label in common .* of the kind 'gene'",
        ),
        (lambda: jr.combine({GENES[1]: edges(AB, BC, undirected=True)}), "bipartite=True"),
        (lambda: jr.combine({GENES[0]: edges(AB), "b": edges(AB)}), "but 'b' has none"),
        (lambda: jr.combine({"a": edges(AB), "b": edges(AB, bipartite=True)}), "'b' is bipartite"),
        (lambda: jr.pagerank(with_kinds(), ["X"]), "'X' could be of the kind 'gene' or 'disease'"),
        (lambda: jr.pagerank(with_kinds(), [("drug", "A")]), "no kind 'drug', only 'gene', 'd"),
        (lambda: jr.pagerank(with_kinds(), ["Flu"]), "did you mean 'flu'"),
        (lambda: jr.Layer.create(networks=two().with_mix([0, 1])), "'ppi' must start above 0"),
        (lambda: jr.Layer.create(networks=two())(edges(AB), ["A"]), "is for the networks 'ppi'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
