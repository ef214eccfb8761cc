import re

import jax
import numpy as np
import pandas as pd
import pytest

import jaxrank as jr
from experiments import appnp, datasets, recommend, theorem
from experiments.disease_genes import __main__ as disease_genes
from experiments.npf import __main__ as npf
from experiments.npf import learned, voting
from experiments.npf.inputs import read_proteins
from experiments.npf.similarity import similarities

pytestmark = pytest.mark.slow


def is_picture(path):
    return path.read_bytes().startswith(b"\x89PNG")


@pytest.mark.real_data
def test_appnp(tmp_path):
    appnp.main(["--quick", "--output", str(tmp_path)])
    runs = pd.read_csv(tmp_path / "appnp.csv")
    assert (runs.accuracy > 50).all()
    assert (np.isclose(runs.alpha, 0.9) == (runs.variant == "fixed")).all()
    assert is_picture(tmp_path / "appnp.png")


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "papers"), [("cora_ml", 2810), ("citeseer", 2110)])
def test_appnps_splits(name, papers):
    classes = datasets.citations(name).classes
    train, stop, test = parts = appnp.split(classes, 3)
    assert set(np.bincount(classes[train])) == {20}
    assert (len(stop), len(test)) == (500, papers - 1500)
    assert len(set(np.concatenate(parts))) == sum(map(len, parts))


@pytest.mark.real_data
def test_recommend(tmp_path):
    recommend.main(["--quick", "--output", str(tmp_path)])
    recall = pd.read_csv(tmp_path / "recommend.csv", index_col="model").recall
    train, test = (x[:1500, :2000] for x in datasets.interactions("gowalla"))
    popular = np.argsort(-train.sum(axis=0) * (train.toarray() == 0), axis=1)[:, :20]
    found, wanted = np.take_along_axis(test.toarray(), popular, 1).sum(axis=1), test.sum(axis=1)
    assert recall["fitted"] != recall["BiRank"]
    assert recall.min() > np.mean(found[wanted > 0] / wanted[wanted > 0])
    assert is_picture(tmp_path / "recommend.png")


@pytest.mark.real_data(small=True)
def test_a_fitted_recommender_beats_birank_on_held_out_edges():
    train, held_out = jr.split_edges(datasets.interactions("gowalla")[0][:1500, :2000], 0.2)
    fitted, usual = (
        jr.evaluate(jr.top_k(x, train, np.arange(1500), 20, "known", side="rows"), held_out).recall
        for x in (jr.Recommender.create(46).fit(train, steps=30), jr.Layer.create(ranker="birank"))
    )
    assert fitted > usual


@pytest.mark.real_data
def test_disease_genes(tmp_path):
    disease_genes.main(["--quick", "--output", str(tmp_path)])
    one, times, ranks = (
        pd.read_csv(tmp_path / f"disease_genes_{name}.csv", index_col=0)
        for name in ("one", "times", "ranks")
    )
    assert (one.loc["jaxrank"] >= one.loc["plain float64"]).all()
    assert one.exactly.min() > 0.9
    assert times.value["share of ranks that agree"] == 1
    assert (ranks["top 10"].iloc[1:] > ranks["top 10"]["published, one network"]).all()
    assert is_picture(tmp_path / "disease_genes.png")


@pytest.mark.real_data
def test_npf_reproduces_the_released_files(tmp_path):
    npf.main(["--output", str(tmp_path)])
    *pairs, modules = pd.read_csv(tmp_path / "npf_released.csv").itertuples()
    for row, count, error in zip(
        pairs, [13729, 18124, 10887, 57257], [1e-6] * 3 + [1e-4], strict=True
    ):
        assert row.released == row.shared == count <= row.ours <= count + 3 * (count == 57257)
        assert row.largest_error < error
    assert modules.released == modules.ours == 2146
    assert modules.shared >= 2100
    F = pd.read_csv(tmp_path / "npf_methods.csv", index_col="method").F
    assert F["NPF, variant F"].round(3) == 0.439
    assert F.iloc[2:].tolist() == pytest.approx([0.436, 0.392, 0.406, 0.438, 0.490], abs=1e-3)
    assert is_picture(tmp_path / "npf.png")


OWN = {
    "interactions": "a\tb\nb\tc\na\tc\nc\td\nd\te\ne\tf\nd\tf\n",
    "domains": "a\tD1\nb\tD1\ne\tD2\nf\tD2\nstranger\tD2\n",
    "complexes": "Complex\t1\t3\na\nb\nc\nComplex\t2\t3\nd\ne\nf\n",
    "annotations": "a\tGO:1\nb\tGO:1\nd\tGO:2\ne\tGO:2\nf\tGO:2\n",
}


def own_files(folder, **changed):
    for kind, text in {**OWN, **changed}.items():
        (folder / kind).write_text("\ufeff" + text.replace("\n", "\r\n"), "utf-8", newline="")
    return [f"--output={folder}", *(f"--{kind}={folder / kind}" for kind in OWN)]


def test_npf_on_ones_own_files(tmp_path):
    npf.main([*own_files(tmp_path), "--learn", "--quick"])
    found = pd.read_csv(tmp_path / "npf_predictions_F.csv")
    assert found.term.tolist() == ["GO:1"] * 3 + ["GO:2"] * 3
    assert found[~found.known].protein.tolist() == ["c"]
    assert (pd.read_csv(tmp_path / "npf_learned.csv")["leave-one-out"] == 1).all()
    assert is_picture(tmp_path / "npf_learned.png")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"interactions": "a\tb\nc\t\n"}, "interactions, line 2: expected a protein, a tab"),
        ({"domains": "a D1\n"}, "domains, line 1"),
        ({"complexes": "a\n"}, "complexes, line 1"),
        ({"complexes": "Complex\t1\t3\na\n"}, "line 1: the complex has size 3, and 1"),
        ({"annotations": "A\tGO:1\n"}, "names no protein"),
    ],
)
def test_npf_names_a_malformed_line(tmp_path, capsys, changed, message):
    with pytest.raises(SystemExit):
        npf.main(own_files(tmp_path, **changed))
    assert re.search(message, capsys.readouterr().err)


def test_no_protein_sees_its_own_labels(tmp_path):
    own_files(tmp_path)
    proteins = read_proteins(*(tmp_path / kind for kind in OWN))
    design = learned.DESIGNS["and exponents"]
    model, data = learned.unfitted(proteins, similarities(proteins, "F"), design)
    model = model._replace(exponents=jax.numpy.array([0.3, -0.5, 0.7]))
    labels = proteins.labels.astype("f4")
    altered = np.vstack([labels[:1, ::-1], labels[1:]])
    for cast in (
        lambda known: learned.learned_vote(model, data, known, np.arange(5)),
        lambda known: voting.leave_one_out(np.ones((5, 5)), known),
    ):
        np.testing.assert_allclose(cast(labels).scores[0], cast(altered).scores[0], 1e-6)
        assert not np.allclose(cast(labels).scores[1], cast(altered).scores[1])


@pytest.mark.real_data(small=True)
def test_theorem(tmp_path, capsys):
    theorem.main(["--quick", "--output", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "corrected bound is exceeded in 0 of" in printed
    assert re.search("printed bound is exceeded in [1-9]", printed)
    assert is_picture(tmp_path / "theorem_bounds.png")
