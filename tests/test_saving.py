"""Saved files and exported programs: what comes back, in this process and in a new one."""

import datetime
import json
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxrank as jr
from tests import dense
from tests.graphs import PATH
from tests.test_recommender import tastes

SAMPLE = Path(__file__).parent / "stored" / "saved_v1.jaxrank"
BINDS, CAUSES = ("gene", "binds", "gene"), ("gene", "causes", "disease")


def sample():
    """What the stored file was made from."""
    likes = jr.from_edges({"user": ["Ada", "Bø", "Bø"], "item": [1, 1, 2], "rating": [5, 0.5, 3]})
    networks = {
        BINDS: jr.from_edges({"from": ["A", "B"], "to": ["B", "C"]}, undirected=True),
        CAUSES: jr.from_edges({"from": ["B"], "to": ["flu"]}),
    }
    combined = jr.combine(networks, "symmetric").with_mix([2, 3])
    return {
        "graphs": [
            jr.prepare(PATH),
            jr.prepare(PATH).with_labels([("a", 1), None, 2.5]).with_low_rank(2),
            likes,
            likes.with_low_rank(1).add_edges({"user": ["Cy"], "item": [3], "rating": [1]}).T,
            combined,
            jr.multiplex(networks),
        ],
        "models": (
            jr.Layer.create([0.5, 0.6, 0.7], normalize=(0.25, 0.5), fixed="alpha", mix=2, tol=1e-4),
            jr.Layer.create(0.5, ranker="pagerank", networks=combined),
            jr.Fit(jr.Recommender.create(2), 3, np.array([2.0, 1.0]), np.full(2, np.nan)),
        ),
        (1, "rest"): [
            jnp.arange(3, dtype=jnp.bfloat16),
            np.float32(2),
            np.eye(2, 3).T,
            b"",
            2**70,
            likes.row_labels,
        ],
    }


def assert_same(found, expected):
    for a, b in zip(found["graphs"], expected["graphs"], strict=True):
        assert (type(a), repr(a), a.dtype, a.summary) == (type(b), repr(b), b.dtype, b.summary)
        assert (a.bipartite, a.indices.tolist()) == (b.bipartite, b.indices.tolist())
        assert_allclose(a.weights, b.weights, 1e-6)
        assert [x.tolist() for x in (a.row_labels, a.col_labels)] == [
            x.tolist() for x in (b.row_labels, b.col_labels)
        ]
    layered = [jr.multixrank(x["graphs"][-1], ["A"]).by_layer for x in (found, expected)]
    assert_allclose(*layered, 1e-5)
    rest = [[*x["models"][:2], vars(x["models"][2]), x[1, "rest"]] for x in (found, expected)]
    assert jax.tree.structure(rest[0]) == jax.tree.structure(rest[1])
    for a, b in zip(*map(jax.tree.leaves, rest), strict=True):
        assert (type(a), np.asarray(a).dtype) == (type(b), np.asarray(b).dtype)
        assert_allclose(a, b, 1e-6) if np.asarray(a).dtype == "f4" else assert_array_equal(a, b)


def test_everything_comes_back(tmp_path):
    jr.save(tmp_path / "all", expected := sample())
    assert_same(jr.load(tmp_path / "all"), expected)


def test_the_sample_of_version_1_still_opens():
    assert_same(found := jr.load(SAMPLE), sample())
    # Its vectors were kept, so they need not be found again.
    assert jax.jit(jr.Recommender.create(1))(found["graphs"][3].T, np.ones(3)).shape == (3,)


def test_the_file_does_not_depend_on_the_layout(tmp_path):
    W, mesh = (
        tastes(np.random.default_rng(0), 1500),
        jax.make_mesh((2,), ("x",), devices=jax.devices("cpu")),
    )
    for name, options in {"cpu": {}, "cuda": {"platform": "cuda"}, "split": {"mesh": mesh}}.items():
        jr.save(tmp_path / name, jr.prepare(W, **options))
    assert len({x.read_bytes() for x in tmp_path.iterdir()}) == 1


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | change(members)).items():
            archive.writestr(name, data)


def test_damage_is_named(tmp_path):
    jr.save(path := tmp_path / "model", [np.arange(5.0), "text"])
    whole = path.read_bytes()
    for size in range(42, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="cut short"):
            jr.load(path)
    # Some bytes of a ZIP, such as its dates, mean nothing here.
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            array, text = jr.load(path)
        except ValueError as error:
            array, text = np.arange(5.0), "text" if str(path) in str(error) else error
        assert (array.tolist(), text) == ([0, 1, 2, 3, 4], "text")
    for change, message in [
        (lambda x: {"0.npy": x["0.npy"][:-1] + b"\0"}, "altered.*digest"),
        (lambda x: {"jaxrank.json": x["jaxrank.json"].replace(b"text", b"next")}, "altered"),
        (lambda x: {"jaxrank.json": json.dumps({"version": 2})}, "version 2.*upgrade"),
    ]:
        path.write_bytes(whole)
        rewritten(path, change)
        with pytest.raises(ValueError, match=message):
            jr.load(path)
    path.write_text("user,item\n")
    with pytest.raises(ValueError, match=r"not a file from jr\.save"):
        jr.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    jr.save(path := tmp_path / "model", "old")
    dated = jr.prepare([[1]]).with_labels([datetime.date(2020, 1, 1)])
    for bad in (
        dated,
        print,
        np.array([print]),
        np.zeros(1, "i4,f4"),
        np.ma.array([1]),
        jax.random.key(0),
    ):
        with pytest.raises(ValueError, match="cannot save"):
            jr.save(path, bad)
    full = mock.patch("os.fsync", side_effect=OSError(28, "No space left on device"))
    with full, pytest.raises(OSError, match=r"cannot write.*No space"):
        jr.save(path, "new")
    assert jr.load(path) == "old"
    assert list(tmp_path.iterdir()) == [path]


SERVE = """
import sys, numpy as np, jaxrank as jr
saved, users = jr.load(sys.argv[1]), np.eye(120, dtype="f4")
model, graph, program = saved["model"], saved["graph"], saved["program"]
served = [program.call(model, graph, users[:, :size]) for size in (1, 11)]
np.save(sys.argv[2], np.hstack([model(graph, ["u0"])[:, None], *served]))
"""


@pytest.mark.slow
def test_saved_and_exported_models_serve_in_a_new_process(tmp_path):
    W, model = tastes(np.random.default_rng(0)), jr.Recommender.create(3)
    graph = jr.prepare(W).with_labels([f"u{i}" for i in range(120)], range(90)).with_low_rank(3)
    users = jax.ShapeDtypeStruct(jax.export.symbolic_shape("120, batch"), "f4")
    program = jax.export.export(jax.jit(lambda model, *rest: model(*rest)))(model, graph, users)
    jr.save(tmp_path / "saved", {"model": model, "graph": graph, "program": program})
    subprocess.run([sys.executable, "-c", SERVE, "saved", "scores"], cwd=tmp_path, check=True)
    expected = model(graph, np.eye(120)[:, [0, 0, *range(11)]])
    assert_allclose(np.load(tmp_path / "scores.npy"), expected, atol=1e-6)


RANKERS = {
    "birank": lambda graph, x: jr.birank(graph, x),
    "pagerank": lambda graph, x: jr.pagerank(graph, x),
    "propagate": lambda graph, x: jr.propagate(graph, x, 0.1, floor=0.0),
    "katz": lambda graph, x: jr.katz(graph, x, alpha=0.1),
    "multixrank": lambda graph, x: jr.multixrank(graph, x),
    "gradient": lambda graph, x: jax.grad(lambda x: jr.pagerank(graph, x).scores[0].sum())(x),
    "layer": lambda graph, x: (layer := jr.Layer.create(0.5, fixed=True), graph, layer(graph, x)),
}


@pytest.mark.slow(but=["birank"])
@pytest.mark.parametrize("name", RANKERS)
def test_an_exported_ranker_takes_our_types_and_any_batch(name):
    graph, rng = jr.prepare(PATH).with_labels("abc"), np.random.default_rng(0)
    graph = {"multixrank": jr.multiplex({1: graph, 2: graph}), "layer": graph.with_room()}.get(
        name, graph
    )
    priors = jax.ShapeDtypeStruct(jax.export.symbolic_shape("3, batch"), "f4")
    exported = jax.export.export(jax.jit(RANKERS[name]), platforms=["cpu", "cuda", "tpu"])
    program = jax.export.deserialize(exported(graph, priors).serialize())
    found = program.call(graph, priors := rng.random((3, 9), "f4"))
    expected = RANKERS[name](graph, priors)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        if np.ndim(a) > 1:
            assert_allclose(a, b, atol=1e-5)
    if name == "birank":
        expected = dense.solve(PATH, priors, 0 * priors, 0.85, 0.85, "symmetric")
        dense.assert_certified(found, expected, 1e-5)
