import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests import dense
from tests.graphs import PATH, random_graph
from tests.test_compilation import recorded


def some_graphs(seed, square):
    rng = np.random.default_rng(seed)
    shapes = [
        (size, size if square else 12 - size) for size in rng.permutation(np.arange(2, 9))[:3]
    ]
    return [random_graph(rng, shape, 1, density=0.5).astype("f4") for shape in shapes]


def uniform(size):
    return np.full(size, 1 / size)


# Each ranker beside its definition. `propagate` gets a prior that is not zero on the padding.
RANKERS = {
    "pagerank": (
        lambda graph, alpha: jr.pagerank(graph, alpha=alpha).scores,
        lambda W, alpha: dense.pagerank(W, uniform(len(W)), alpha),
    ),
    "birank": (
        lambda graph, alpha: jr.birank(graph, alpha=alpha).rows,
        lambda W, alpha: dense.solve(W, *map(uniform, W.shape), alpha, alpha, "symmetric")[
            : len(W)
        ],
    ),
    "propagate": (
        lambda graph, alpha: jr.propagate(graph, jnp.ones(8), alpha, "walk").scores,
        lambda W, alpha: dense.propagate(W, np.ones(len(W)), alpha, "walk"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RANKERS)
def test_scores_and_gradients_are_the_unpadded_ones(name):
    ours, theirs = RANKERS[name]

    def loss(alpha, weights, graph):
        scores = ours(graph.with_weights(weights), alpha)
        return (scores**2).sum(), scores

    def slope(W, alpha_step, weight_step):
        sides = (
            (theirs(W + h * weight_step, 0.7 + h * alpha_step) ** 2).sum() for h in (1e-6, -1e-6)
        )
        return np.subtract(*sides) / 2e-6

    differentiate = jax.jit(jax.vmap(jax.grad(loss, (0, 1), has_aux=True), (None, 0, 0)))
    for seed in range(3):
        matrices = some_graphs(seed, square=name != "birank")
        batch = jr.stack(matrices, (8, 10 if name == "birank" else 8), 48)
        weights = batch.graphs.weights
        with recorded("backend_compile") as compiled:
            (by_alpha, by_weight), scores = jax.device_get(
                differentiate(0.7, weights, batch.graphs)
            )
        assert len(compiled) == (seed == 0)
        assert not scores[~np.asarray(batch.mask())].any()
        for i, (W, found) in enumerate(zip(matrices, batch.crop(scores), strict=True)):
            W, edges = W.astype(float), np.flatnonzero(W)
            assert_allclose(found, theirs(W, 0.7), atol=2e-5)
            assert_allclose(by_alpha[i], slope(W, 1, 0), rtol=1e-3, atol=1e-5)
            steps = np.eye(W.size)[edges].reshape(-1, *W.shape)
            expected = [slope(W, 0, step) for step in steps]
            assert_allclose(
                by_weight[i], np.pad(expected, (0, 48 - len(edges))), rtol=1e-3, atol=1e-4
            )


def test_sizes_round_up_and_arrays_go_both_ways():
    batch = jr.stack([jr.prepare(PATH), np.ones((5, 2))])
    assert (batch.graphs.shape, batch.graphs.nnz) == ((8, 4), 16)
    arrays = [np.arange(6.0).reshape(3, 2), np.ones((2, 2))]
    padded = batch.pad(arrays, "cols")
    assert padded.shape == (2, 4, 2)
    assert [x.tolist() for x in batch.crop(padded, "cols")] == [x.tolist() for x in arrays]


def test_mistakes():
    batch = jr.stack([PATH, PATH])
    for call, message in [
        (lambda: jr.pagerank(batch.graphs), "map over it with jax.vmap"),
        (lambda: jr.stack([PATH], (2, 4)), r"need shape=\(3, 3\) and nnz=4"),
        (lambda: jr.stack([PATH, -PATH]), r"graphs\[1\] has the weight -1"),
        (lambda: jr.stack([]), "empty"),
        (lambda: batch.pad([np.ones(3), np.ones(2)]), r"lengths \[3, 3\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_minibatch_with_weights_from_its_edges_features():
    rng = np.random.default_rng(0)
    matrices = [np.triu(rng.random((size, size), "f4")) for size in (3, 7, 5)]
    batch = jr.stack([W > 0 for W in matrices])[[2, 0]]
    weights = batch.pad_edges([matrices[i][matrices[i] > 0] for i in (2, 0)])
    scores = jax.vmap(lambda graph, w: jr.pagerank(graph.with_weights(w)).scores)(
        batch.graphs, weights
    )
    for found, i in zip(batch.crop(scores), (2, 0), strict=True):
        assert_allclose(found, dense.pagerank(matrices[i], np.ones(len(found)), 0.85), rtol=1e-4)
    assert_allclose(batch[-1] @ np.ones(8, "f4"), [3, 2, 1, 0, 0, 0, 0, 0])
    assert len(list(batch)) == 2
    with pytest.raises(ValueError, match=r"lengths \[15, 6\], one for each graph's entries"):
        batch.pad_edges([[1], [1]])
