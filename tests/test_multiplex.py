"""MultiXrank's walk, against its definition, its authors' program and their published scores."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from experiments.datasets import airports, data_file
from tests import dense

GENES, DISEASES = [f"g{i}" for i in range(6)], [f"d{i}" for i in range(4)]
KEYS = [("gene", x, "gene") for x in "ab"] + [("disease", "c", "disease"), ("gene", "x", "disease")]
RNG = np.random.default_rng(0)
A, B, C = (np.triu(RNG.integers(1, 4, (n, n)) * (RNG.random((n, n)) < 0.7), 1) for n in (6, 6, 4))
A, B, C, X = (
    A + A.T,
    B + B.T,
    C + C.T,
    np.array([[1, 0, 0, 2], [0, 0, 0, 0]] * 3) + np.eye(6, 4, -3),
)


def multiplex(dtype="f4"):
    labels = [(GENES,), (GENES,), (DISEASES,), (GENES, DISEASES)]
    graphs = [
        jr.prepare(x.astype(dtype)).with_labels(*y)
        for x, y in zip([A, B, C, X], labels, strict=True)
    ]
    return jr.multiplex(dict(zip(KEYS, graphs, strict=True)))


def by_definition(alpha, delta, jumps, tau, eta, mix):
    """The copies' scores from the seeds g0, g1 and d0: genes in a, genes in b, and diseases."""

    def steps(W):
        return W / jnp.where(W.sum(axis=1, keepdims=True) > 0, W.sum(axis=1, keepdims=True), 1)

    own = [(1 - delta) * w * W for w, W in zip(mix[:2], [A, B], strict=True)]
    genes = steps(jnp.block([[own[0], delta * np.eye(6)], [delta * np.eye(6), own[1]]]))
    out, back = jumps[0, 1] * steps(np.vstack([X, X])), jumps[1, 0] * steps(np.vstack([X, X]).T)
    stay = [1 - x.sum(axis=1, keepdims=True) for x in (out, back)]
    P = jnp.block([[stay[0] * genes, out], [back, stay[1] * steps(C)]])
    seeds = np.array([0.5, 0.5, 0, 0, 0, 0])
    prior = jnp.concatenate([*(eta[0] * t / tau.sum() * seeds for t in tau), eta[1] * np.eye(4)[0]])
    return dense.pagerank(P, prior, alpha, jnp)


def walked(graph, alpha, delta, jumps, tau, eta, mix):
    return jr.multixrank(
        graph.with_mix(mix),
        ["g0", "g1", "d0"],
        alpha,
        layer_jumps=delta,
        kind_jumps=jumps,
        layer_restarts={"a": tau[0], "b": tau[1], "c": 1},
        kind_restarts={"gene": eta[0], "disease": eta[1]},
    )


def copies(found):
    return jnp.concatenate([found.by_layer[:6].T.ravel(), found.by_layer[6:, 0]])


POINT = 0.6, 0.3, *map(np.array, ([[0, 0.2], [0.7, 0]], [1.0, 3], [0.9, 0.1], [1.0, 2, 1, 1]))


def test_scores_are_within_their_bound():
    found = walked(multiplex(), *POINT)
    with jax.enable_x64():
        expected = np.asarray(by_definition(*POINT))
    assert abs(copies(found) - expected).sum() <= found.error_bound <= 1e-5
    genes, diseases = expected[:12].reshape(2, 6), expected[12:]
    assert_allclose(found.scores, np.r_[genes.sum(axis=0), diseases], atol=1e-5)
    assert_allclose(found.geometric_mean, np.r_[genes.prod(axis=0) ** 0.5, diseases], rtol=1e-4)
    assert list(found.to_table()) == ["kind", "node", "score", "geometric_mean"]


@pytest.mark.slow
def test_every_chance_has_its_gradient(x64):
    def ours(*point):
        found = walked(graph, *point)
        return jnp.log(copies(found)).sum() + jnp.log(found.geometric_mean[0])

    def theirs(*point):
        logs = jnp.log(by_definition(*point))
        return logs.sum() + (logs[0] + logs[6]) / 2

    graph, every = multiplex("f8"), range(len(POINT))
    found, expected = (jax.jit(jax.grad(f, every))(*POINT) for f in (ours, theirs))
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-7), found, expected)


@pytest.mark.slow
def test_its_defaults_are_those_of_the_authors_program(tmp_path):
    """The two kinds have different numbers of layers, which sets the chances between them."""
    multixrank = pytest.importorskip("multixrank")
    for (source, name, target), W in zip(KEYS, [A, B, C, X], strict=True):
        lines = [f"{source[0]}{i}\t{target[0]}{j}\t{W[i, j]}\n" for i, j in np.argwhere(W)]
        (tmp_path / name).write_text("".join(lines))
    (tmp_path / "seeds").write_text("g0\ng1\n")
    (tmp_path / "config").write_text(
        "seed: seeds\nbipartite: {x: {source: gene, target: disease, graph_type: '01'}}\n"
        "multiplex: {gene: {layers: [a, b], graph_type: ['01', '01']},"
        " disease: {layers: [c], graph_type: ['01']}}"
    )
    table = multixrank.Multixrank(str(tmp_path / "config"), str(tmp_path)).random_walk_rank()
    assert_allclose(copies(jr.multixrank(multiplex(), ["g0", "g1"])), table.score, rtol=1e-4)


@pytest.mark.real_data(small=True)
def test_the_published_scores_of_the_airports():
    files = [data_file(f"airports/published/multiplex_{kind}.tsv") for kind in "123"]
    published = pd.concat(pd.read_csv(x, sep="\t", dtype=str) for x in files)
    ours = jr.multixrank(jr.multiplex(airports()), ["7"]).to_table().set_index(["kind", "node"])
    found = ours.geometric_mean[list(zip(published.multiplex, published.node, strict=True))]
    assert len(ours) == len(published)
    assert_allclose(found, published.score.astype(float), rtol=1e-4)


@pytest.mark.slow
def test_a_batch_under_jit_in_top_k_and_with_bad_chances():
    def model(graph, priors, delta=0.5):
        return jr.multixrank(graph, priors, layer_jumps=delta).scores

    graph, seeds = multiplex(), ["g3", "d1"]
    alone = np.array([model(graph, [seed]) for seed in seeds])
    assert_allclose(jr.top_k(model, graph, seeds, 3).scores, -np.sort(-alone)[:, :3], rtol=1e-4)
    rank = jax.jit(model)
    assert all(np.isnan(rank(graph, np.ones(10), x)).all() for x in (-0.1, 1.1, np.nan))
    assert np.isnan(rank(graph, -np.ones(10), 0.5)).all()


@pytest.mark.slow
def test_a_kind_with_no_layer_passes_the_walk_on():
    causes = jr.prepare(X.astype("f4")).with_labels(GENES, DISEASES)
    found = jr.multixrank(jr.multiplex({KEYS[3]: causes}), ["g0"], 0.5)
    W = np.block([[np.zeros((6, 6)), X], [X.T, np.zeros((4, 4))]])
    dense.assert_certified(found, dense.pagerank(W, np.eye(10)[0], 0.5), 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer_jumps": 1.5}, "layer_jumps must be at most 1"),
        ({"layer_jumps": {"gene": 0.1, "drug": 0}}, "the kind 'drug', but the graph has only 'g"),
        ({"kind_jumps": {("gene", "drug"): 0.1}}, "the kind 'drug'"),
        ({"kind_jumps": {("gene", "disease"): 1.1}}, "from 'gene' .* add up to 1.1"),
        ({"kind_jumps": [[0, -1], [0, 0]]}, r"is -1 for \('gene', 'disease'\)"),
        ({"kind_jumps": [0.5, 0.5]}, "a row and a column for each"),
        ({"layer_restarts": [1, 1, 0]}, r"is 0 for \('disease', 'c', 'disease'\)"),
        ({"kind_restarts": [0, 1]}, "0 for every kind that has a seed"),
        ({"prior": {"g0": -1}}, r"prior\[0\] is -1"),
        ({"graph": [[1]]}, "must come from jr.multiplex"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jr.multixrank(**{"graph": multiplex(), "prior": ["g0"]} | options)
