"""Splitting edges, measuring lists, and the recommender from Python and the command line."""

import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from jaxrank.cli import main
from tests import dense


def tastes(rng, users=120, items=90, groups=3):
    """Users like the items of their own group, and some items are liked by all."""
    alike = np.arange(users)[:, None] % groups == np.arange(items) % groups
    return 1.0 * (rng.random((users, items)) < 0.01 + 0.4 * alike * rng.random(items))


def by_definition(model, W, basket, xp=np):
    R, alpha, (log_c, s, t, p) = dense.normalized(W, "symmetric"), model.alpha, model.low_rank
    U, D = (np.maximum(W.sum(axis), 1) for axis in (1, 0))
    U, D = (x / np.exp(np.log(x[W.sum(axis) > 0]).mean()) for x, axis in [(U, 1), (D, 0)])
    P = R.T @ R
    values, V = (x[..., -model.rank :] for x in np.linalg.eigh(P))
    blurred = P @ P @ xp.linalg.solve(np.eye(len(P)) - alpha**2 * P, basket)
    w = 2 * model.sharpening * xp.sqrt(1 - alpha**2)
    sharpened = R.T @ (U**model.user_exponent * (R @ basket)) - w * blurred
    smooth = V @ (values**t * (V.T @ (D**p * basket)))
    return D**model.item_exponent * sharpened + xp.exp(log_c) * D**s * smooth


@pytest.mark.parametrize("turned", [False, True])
def test_scores_and_gradients_follow_the_definition(turned):
    W = tastes(np.random.default_rng(0), 1100, 90)
    W = W.T if turned else W
    model = jr.Recommender.create(3)
    model = jax.tree.map(lambda x: x + 0.2, replace(model, item_exponent=jnp.float32(-0.5)))
    graph, user = jr.prepare(W), np.eye(len(W), dtype="f4")[4]
    expected = by_definition(model, W, W[4])
    assert_allclose(model(graph, users=user), expected, atol=2e-4 * expected.max())
    assert_allclose(model(graph, items=W[4:6].T)[:, 0], expected, atol=2e-4 * expected.max())
    found = jax.grad(lambda model: model(graph, user) @ W[7])(model)
    slopes = jax.grad(lambda model: by_definition(model, W, W[4], jnp) @ W[7])(model)
    assert_allclose(*(np.hstack(jax.tree.leaves(x)) for x in (found, slopes)), 2e-3, 1e-4)


def test_a_recommender_refuses_what_it_cannot_score():
    model, graph = jr.Recommender.create(2), jr.prepare(tastes(np.random.default_rng(0)))
    for traced in (graph, graph.with_low_rank(3)):
        with pytest.raises(ValueError, match=r"with_low_rank\(2\)"):
            jax.jit(lambda graph: model(graph, np.ones(120)))(traced)
    with pytest.raises(ValueError, match="one kind of node"):
        jr.top_k(model, jr.prepare(np.ones((2, 2))).with_labels("ab"), ["a"], 1)
    with pytest.raises(ValueError, match="either users or items"):
        model(graph)
    with pytest.raises(ValueError, match="users must be finite"):
        model(graph, np.full(120, np.nan))


@pytest.mark.parametrize("undirected", [False, True])
def test_a_split_parts_the_edges_and_leaves_every_row_one(undirected):
    rng = np.random.default_rng(0)
    W = (rng.random((80, 80)) < 0.05) * rng.integers(1, 5, (80, 80))
    W = W + W.T * undirected
    graph = jr.prepare(W).with_labels([f"n{i}" for i in range(80)])
    parts = jr.split_edges(graph, 0.25, seed=3)
    kept, held = (np.asarray(x.to_bcoo().todense()) for x in parts)
    assert (kept + held == W).all()
    assert not (kept * held).any()
    assert (kept.any(axis=1) == W.any(axis=1)).all()
    assert (held == held.T).all() == undirected
    assert parts[1].nnz == pytest.approx(graph.nnz / 4, rel=0.03)
    assert parts[1].row_labels.tolist() == graph.row_labels.tolist()
    again, other = (jr.split_edges(graph, 0.25, seed=x)[1].indices.tolist() for x in (3, 4))
    assert again == parts[1].indices.tolist() != other


def test_a_split_that_cannot_be_made():
    with pytest.raises(ValueError, match="only one"):
        jr.split_edges(np.eye(3, 4))
    with pytest.raises(ValueError, match="share must be"):
        jr.split_edges(np.ones((3, 4)), 10)


def test_the_measures_by_hand_and_by_label():
    scores = {"user": list("aaabbc"), "item": list("xyzzxx"), "weight": [3, 2, 1, 2, 1, 1]}
    graph = jr.from_edges(scores)
    rank = lambda graph, users: graph.T @ users  # noqa: E731
    options = {"side": "rows", "scored": "cols"}
    best = jr.top_k(rank, graph, ["c", "b", "a"], 3, **options)
    held_out = jr.from_edges({"user": list("baaad"), "item": ["y", "new", "z", "y", "x"]})
    second = 1 / np.log2(3)
    expected = 1 / 3, (second + 0.5) / (1.5 + second) / 2, 0.5, 0.25, 2
    assert jr.evaluate(best, held_out) == pytest.approx(expected)
    assert jr.evaluate(best, held_out, k=1) == (0, 0, 0, 0, 2)
    *_, last = jr.top_k_blocks(rank, graph, ["c", "b", "a"], 3, block_size=2, **options)
    assert jr.evaluate(last, held_out).recall == pytest.approx(2 / 3)
    for bad, message in [(np.ones((3, 3)), "labels"), (held_out.T, r"pass held_out\.T")]:
        with pytest.raises(ValueError, match=message):
            jr.evaluate(best, bad)
    alike = jr.top_k(lambda graph, items: items, graph, ["x"], 1, side="cols", scored="cols")
    with pytest.raises(ValueError, match="are of one"):
        jr.evaluate(alike, held_out)
    with pytest.raises(ValueError, match="only 3 places"):
        jr.evaluate(best, held_out, k=4)


@pytest.mark.parametrize("seeds", [[3], [3, 50], range(9)], ids=["one", "two", "a job"])
def test_a_few_seeds_and_a_whole_job_give_the_dense_lists(seeds):
    W, model = tastes(np.random.default_rng(0)), jr.Recommender.create(3)
    best = jr.top_k(model, W, list(seeds), 5, "known", side="rows")
    for seed, scores in zip(seeds, best.scores, strict=True):
        expected = by_definition(model, W, W[seed])[W[seed] == 0]
        assert_allclose(scores, np.sort(expected)[:-6:-1], 2e-3)


@pytest.mark.slow
def test_from_a_file_to_recommendations(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    W = tastes(np.random.default_rng(0), 400, 200, 5)
    pd.DataFrame(np.argwhere(W), columns=["user", "item"]).to_csv("ratings.csv", index=False)
    main(["fit", "ratings.csv", "--output", "model"])
    recalls = dict(re.findall(r"(?m)^(\w+) +(0\.\d+) ", capsys.readouterr().out))
    assert list(recalls) == ["popularity", "default", "fitted"]
    assert float(recalls["fitted"]) > 2 * float(recalls["popularity"])

    main(["top-k", "ratings.csv", "--model", "model", "--k", "3", "--output", "best"])
    best = pd.read_parquet("best")
    users, items = best.seed_label.astype(int), best.node_label.astype(int)
    assert len(best) == 3 * 400
    assert not W[users, items].any()
    assert (users % 5 == items % 5).mean() > 0.95

    jr.save("layer", jr.Layer.create(ranker="pagerank"))
    jr.save("graph", jr.prepare(W))
    for arguments, message in [
        ("top-k --model layer --k 1 --output other", "is for a graph with one kind"),
        ("top-k --model model --k 1 --output other --no-bipartite", "with two kinds"),
        ("top-k --model graph --k 1 --output other", "not a model"),
        ("top-k --model model --k 1 --output other --alpha 0.5", "drop --alpha"),
        ("top-k --k 3 --output best", "model"),
        ("fit", "pass --output"),
        ("fit --output ranking.csv", "not a table"),
        ("fit --output other --no-bipartite", "users and items"),
    ]:
        command, *flags = arguments.split()
        with pytest.raises(SystemExit) as stop:
            main([command, "ratings.csv", *flags])
        assert message in f"{stop.value}{capsys.readouterr().err}"
