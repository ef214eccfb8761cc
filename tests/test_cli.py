import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jaxrank.cli import main
from tests import dense


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Takes the arguments and the files' contents. Gives standard output and error."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, **files):
        for name, content in files.items():
            Path(name).write_text(content, "utf-8")
        main(arguments.split())
        return capsys.readouterr()

    return run


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"node": str}, keep_default_na=False)


PATH = "a b\nb c\n"


@pytest.mark.parametrize(
    ("edges", "options", "expected"),
    [
        ("0 1\n1 1\n", "--undirected", {"1": 3 / 5, "0": 2 / 5}),
        ("0 1\n0 1\n0 2\n1 0\n2 0\n", "", {"0": 24 / 54, "1": 17 / 54, "2": 13 / 54}),
        (PATH, "--undirected --seed a", {"a": 7 / 12, "b": 4 / 12, "c": 1 / 12}),
        (PATH, "--undirected --seed a=3 --seed c --top 2", {"a": 22 / 48, "b": 16 / 48}),
        (PATH, "--undirected --seeds known --top 1", {"a": 22 / 48}),
        ("x=1 b\nb c\n", "--seed x=1 --top 1", {"x=1": 4 / 7}),
        ("1 2\n2 3\n3 4\n4 1\n", "--top 2", {"1": 1 / 4, "2": 1 / 4}),
    ],
)
def test_pagerank(run, edges, options, expected):
    out, err = run(
        f"pagerank edges --alpha 0.5 {options}",
        edges=edges,
        known="\ufeffnode;weight\r\na;1,5\n\nc;0,5",
    )
    assert table(out).node.tolist() == list(expected)
    assert_allclose(table(out).score, list(expected.values()), 1e-5)
    assert re.fullmatch(r"edges: \d nodes, \d edges, (un)?directed, no header, .*\n", err)


def test_birank(run):
    options = "--row-seed 1 --col-seed 2=3 --alpha 0.6 --beta 0.9 --weight 3 --output best.parquet"
    out, err = run(f"birank edges {options}", edges="1 1 2\n1 2 1\n2 2 4\n")
    found = pd.read_parquet("best.parquet")
    assert not out
    assert "2 rows, 2 columns, 3 edges, bipartite" in err
    assert found.score.is_monotonic_decreasing
    expected = dense.solve(np.array([[2, 1], [0, 4]]), [1, 0], [0, 3], 0.6, 0.9, "symmetric")
    assert_allclose(
        found.sort_values(["side", "node"], ascending=[False, True]).score, expected, 1e-4
    )


def test_labels_stay_text(run, monkeypatch):
    labels = ["=1+1", "@x", "-2", "-x", "'=y", "a,b", "a;=b", 'q"', "\x1b[2J", "\x9b", "007", "é"]
    edges = pd.DataFrame({"source": labels, "target": np.roll(labels, 1)}).to_csv(index=False)
    out, _ = run("pagerank edges", edges=edges)
    safe = [
        "'=1+1",
        "'@x",
        "-2",
        "'-x",
        "''=y",
        "a,b",
        "a;=b",
        'q"',
        r"\x1b[2J",
        r"\x9b",
        "007",
        "é",
    ]
    assert table(out).node.tolist() == safe
    assert '"a;=b"' in out
    run("pagerank edges --output exact.parquet")
    assert pd.read_parquet("exact.parquet").node.tolist() == labels
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out, _ = run("pagerank edges")
    assert re.match(r"rank  node +score\n   1  =1\+1 +0.08333", out)
    assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pagerank absent", "absent: No such file"),
        ("pagerank short", "short: line 2: 1 field in place of 2.*--skip-bad-rows"),
        ("pagerank unclear", "--header or --no-header"),
        ("pagerank edges --seed B", "--seed names 'B'.*did you mean 'b'"),
        ("pagerank edges --seed \x1b", r"names '\\x1b'"),
        ("pagerank edges --seed a=-1", "the weight '-1'"),
        ("pagerank edges --seeds short", "short names '1 2'"),
        ("pagerank edges --alpha 1", "alpha must be below 1"),
        ("pagerank edges --source 0 --target 1", "--source 0 is not one of the columns 1 'a…'"),
        ("pagerank sides", "bipartite; use jaxrank birank"),
        ("birank edges --alpha 2", "between 0 and 1"),
    ],
)
def test_bad_input_is_one_line_and_touches_nothing(run, capsys, arguments, message):
    files = {"short": "1 2\n3\n4 5\n", "unclear": "a b\nc d\n", "sides": "% bip\n1 1\n"}
    with pytest.raises(SystemExit, match=f"^jaxrank: .*{message}") as caught:
        run(f"{arguments} --output old", edges=PATH, old="kept", **files)
    assert "\n" not in caught.value.code
    assert capsys.readouterr() == ("", "")
    assert Path("old").read_text() == "kept"


def test_output_is_whole_or_absent(run, monkeypatch):
    for output, message in [("edges", "it is an input"), ("no/where", "folder"), ("x.xlsx", "CSV")]:
        with pytest.raises(SystemExit, match=message):
            run(f"pagerank edges --output {output}", edges=PATH)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SystemExit, match="cannot write old: No space"):
        run("pagerank edges --output old", old="kept")
    assert {x.name: x.read_text() for x in Path().iterdir()} == {"edges": PATH, "old": "kept"}


def test_top_k(run):
    edges = "user,item\nu,a\nu,b\nv,b\nv,c\nw,c\nw,d\n"
    W = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]])
    expected = dense.solve(W, np.eye(3), np.zeros((4, 3)), 0.6, 0.6, "symmetric")[3:].T
    run("top-k edges --k 1 --alpha 0.6 --output best", edges=edges)
    found = pd.read_parquet("best")
    assert (found.seed_label.tolist(), found.node_label[0]) == (["u", "v", "w"], "c")
    assert_allclose(found.score, (expected * (W == 0)).max(axis=1), 1e-4)

    written = {x: x.stat().st_mtime_ns for x in Path("best").glob("*.parquet")}
    run("top-k edges --k 1 --alpha 0.6 --output best")
    assert written == {x: x.stat().st_mtime_ns for x in Path("best").glob("*.parquet")}
    with pytest.raises(SystemExit, match="another exclude"):
        run("top-k edges --k 1 --alpha 0.6 --output best --include-known")
    with pytest.raises(SystemExit, match="--bipartite"):
        run("top-k edges --k 1 --output other --no-bipartite")
    run("top-k path --undirected --k 5 --output far", path=PATH)
    assert pd.read_parquet("far")[["seed_label", "node_label"]].to_numpy().tolist() == [
        ["a", "c"],
        ["c", "a"],
    ]


@pytest.mark.slow
def test_fit(run):
    """The known nodes are neighbours. Two steps from each lies a trap, which long walks fill."""
    ring = [f"k{i} k{(i + step) % 20}\n" for i in range(20) for step in (-2, -1, 1, 2)]
    traps = [f"k{i} gate{i}\ngate{i} trap{i}\ntrap{i} trap{i}\n" for i in range(20)]
    known = "".join(f"k{i}\n" for i in range(20))
    out, _ = run("fit edges --seeds known", edges="".join(ring + traps), known=known)
    assert "Fitted on 14 known nodes, and tested on the other 6" in out
    (usual, before), (fitted, after) = np.array(re.findall(r"--alpha (\S+) +(\S+)", out), float)
    assert usual == 0.85 > fitted
    assert after < before


def test_several_files_are_joined_by_label(run):
    files = {"roads.txt": "1 2\n2 3\n", "rails.txt": "3 4\n4 1\n3 1\n"}
    out, notes = run("pagerank roads.txt rails.txt --undirected --mix 1,3", **files)
    W = np.array([[0, 1, 3, 3], [1, 0, 1, 0], [3, 1, 0, 3], [3, 0, 3, 0]])
    assert_allclose(table(out).sort_values("node").score, dense.pagerank(W, np.ones(4), 0.85), 1e-5)
    assert re.match("roads.txt: 3 nodes.*; rails.txt: 3 nodes.*; 2 networks, 4 nodes", notes)
    for arguments, message in [
        ("roads.txt rails.txt --mix 1", "one number for each of 'roads', 'rails'"),
        ("roads.txt rails.txt --mix=1,-2", "is -2.0 for 'rails'"),
        ("roads.txt --mix 1", "for several files"),
        ("roads.txt ./roads.txt", "given twice"),
        ("roads.txt far", "'far' has no label in common with 'roads'"),
        ("roads.txt rails.txt --output rails.txt", "it is an input"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run(f"pagerank {arguments}", far="7 8\n8 9\n")


@pytest.mark.slow
def test_fit_prefers_the_file_that_tells_and_writes_its_ranking(run):
    """One network has groups of 30, of which the first is wanted. The other is noise."""
    rng = np.random.default_rng(0)
    sources = rng.integers(300, size=1500)
    targets = {"groups": sources // 30 * 30 + rng.integers(30, size=1500)}
    targets["noise"] = rng.integers(300, size=1500)
    files = {k: "".join(map("g{} g{}\n".format, sources, x)) for k, x in targets.items()}
    command = "fit noise groups --undirected --unweighted --seeds known"
    out, _ = run(command, known="".join(f"g{i}\n" for i in range(24)), **files)
    weights = dict(re.findall(r"(?m)^  (noise|groups) +(\S+)", out))
    assert float(weights["groups"]) > 0.7
    assert re.search(r"fitted +--alpha \S+ +[1-7]\.\d\nHeld-out gain", out)
    wanted = {f"g{i}" for i in range(24, 30)}
    assert set(re.findall(r"(?m)^ +[1-6]  (g\d+)", out)) == wanted
    run(f"{command} --significance --draws 200 --output ranking.csv")
    ranking = pd.read_csv("ranking.csv")
    assert (list(ranking), len(ranking)) == (["node", "score", "z", "p", "fdr"], 276)
    assert set(ranking.node[:6]) == wanted


def test_check(run):
    out, _ = run("check edges", edges="a b 3\na c 4\nd e 1\n")
    for fact in ["Dead ends +3", "Components +2, the largest of 3", "sigma = 5\n", "below 0.1999"]:
        assert re.search(fact, out)


@pytest.mark.parametrize("arguments", ["--help", "--version", "top-k --help"])
def test_help_imports_nothing_slow(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "jaxrank", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "jaxrank" in done.stdout
    assert not re.search(r"\| +(jax|numpy|scipy|pyarrow)$", done.stderr, re.MULTILINE)
