"""Ordinary formats, the rule for one kind of node or two, and the advice in refusals."""

import gzip
import io
import re
import sys
from pathlib import Path

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from tests.test_cli import run, table  # noqa: F401
from tests.test_reading import edges_of, read  # noqa: F401

# ruff: noqa: F811

RING = {("1", "2"): 1, ("2", "3"): 1, ("3", "1"): 1}
PQR = {("p", "q"): 1, ("p", "r"): 1, ("q", "r"): 1, ("r", "p"): 1}
NUMBERED = {("0", "1"): 1, ("0", "2"): 1, ("1", "2"): 1, ("2", "0"): 1}
SNAP = "# Directed graph: wiki\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n"
GEXF = """<gexf xmlns="http://www.gexf.net/1.3"><graph><nodes><node id="a"/><node id="b"/>
<node id="c"/></nodes><edges><edge id="0" source="a" target="b" type="directed"/>
<edge id="1" source="b" target="c"/></edges></graph></gexf>"""
NESTED = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph edgedefault="directed">
<node id="g"><graph><node id="a"/></graph></node></graph></graphml>"""


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("from,to,combined_score\na,b,2\n", {("a", "b"): 2}),
        ("source,target\n1,2.0\n2,3.0\n3,1.0\n", RING),
        ("source,target\n1,1.0\n1.5,1\n", {("1", "1.0"): 1, ("1.5", "1"): 1}),
        ("source,target\n1e+05,2.0\n2,100000\n", {("100000", "2"): 1, ("2", "100000"): 1}),
        ("V1 V2\n1 p q\n2 q r\n", {("p", "q"): 1, ("q", "r"): 1}),
        ("a::b::c,d::e\nd::e,f::g\n", {("a::b::c", "d::e"): 1, ("d::e", "f::g"): 1}),
        ("id,1,2,3\n1,0,1,0\n2,0,0,1\n3,1,0,0\n", RING),
        (
            "graph [ directed 1 node [ id 1 ] edge [ source 1 target 1 weight 2e+03 ] ]",
            {("1", "1"): 2000},
        ),
        ("*Vertices 3\n*Arcslist\n1 2\n2 3\n3 1\n", RING),
        (
            '*Vertices 3 1\n1 "1"\n2 "1"\n3 "2"\n*Edges\n2 1\n1 3 4\n',
            {("1", "1"): 1, ("1", "2"): 4},
        ),
        (GEXF, {("a", "b"): 1, ("b", "c"): 1, ("c", "b"): 1}),
        ("1 pp 2\n2 pd 3\n3 pp 1\n", RING),
        ("p pp q r\nq pd r\nalone\nr pp p\n", PQR),
        (",p,q,r\np,0,1,1\nq,0,0,1\nr,1,0,0\n", PQR),
        ("node;r;p;q\np;1;;1\nq;1,0;;\nr;;1;\n", PQR),
        ('"p" "q" "r"\n"p" 0 1 1\n"q" 0 0 1\n"r" 1 0 0\n', PQR),
        ("1::9::5::978300760\n2::9::3::978300761\n", {("1", "9"): 5, ("2", "9"): 3}),
        ("std::a,std::b\nstd::b,x::y\n", {("std::a", "std::b"): 1, ("std::b", "x::y"): 1}),
        (SNAP + "%C3%A9\ta\na\t%C3%A9\n", {("%C3%A9", "a"): 1, ("a", "%C3%A9"): 1}),
        ('"from" "to"\n"1" "p" "q"\n"2" "q" "r"\n', {("p", "q"): 1, ("q", "r"): 1}),
        ('"from" "to"\n"1" 1 2\n"2" 2 3\n"3" 3 1\n', RING),
        ("%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 +1.5e+1\n", {("1", "2"): 15}),
        (
            "%%MatrixMarket matrix array real symmetric\n2 2\n0\n3\n0\n",
            {("1", "2"): 3, ("2", "1"): 3},
        ),
        ("from\\E,to(,count\na,b,2\nb,c,3\n", {("a", "b"): 2, ("b", "c"): 3}),
        ("*Vertices 3\n*Arcs\n1 2 2\n*Edges\n2 3\n", {("1", "2"): 2, ("2", "3"): 1, ("3", "2"): 1}),
    ],
    ids=lambda x: repr(x)[:30],
)
def test_what_is_read(read, content, expected):
    assert edges_of(read(content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            parquet(source=[12345678901.0, np.nan], target=[1, 12345678901]),
            "row 1: a name is empty",
        ),
        ("%%MatrixMarket matrix array real symmetric\n4 4\n" + "1\n" * 8, "10 entries and has 8"),
        (gzip.compress(b"1 2\n", mtime=0), r"it is compressed.*\.gz"),
        ('Creator "igraph"\ngraph\n[\n node [ id 0 ]\n', "truncated, or not valid GML"),
        ("*Vertices 2\n*Edges\n1 3\n", "'1 3' lacks a vertex, or has one outside 1 to 2"),
        ("*Vertices 2\n*Matrix\n0 1\n1 0\n", "is not read"),
        (",p,q\np,0,#DIV/0!\nq,1,0\n", "line 2: the weight '#DIV/0!'"),
        (NESTED, "only 1 of its 2 nodes"),
        ("source,target\n1,2.0\n2,1.0\n3,NA\n", "line 4: a name is empty"),
        ("a b NA\nb c NA\nc a 2\n", "the weight 'NA'"),
        (parquet(source=["a"], target=[["b", "c"]]), "'target' holds lists"),
        ('<!DOCTYPE x [<!ENTITY a "b">]>\n<graphml>', "entities"),
    ],
    ids=lambda x: repr(x)[:30],
)
def test_what_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gml, nx.write_gexf, nx.write_pajek])
def test_networkxs_formats(tmp_path, write, kind):
    G = kind([("Zoë", "New York", {"weight": 2.5}), ("New York", "c"), ("c", "Zoë"), ("c", "Zoë")])
    G.add_node("alone")
    write(G, tmp_path / "graph")
    graph = jr.read_graph(tmp_path / "graph")
    assert graph.row_labels.tolist() == list(G)
    assert_allclose(graph.to_bcoo().todense(), nx.to_numpy_array(G))


@pytest.mark.parametrize("form", ["gml", "graphml", "pajek"])
def test_what_igraph_writes(tmp_path, form):
    graph = igraph.Graph([(0, 1), (0, 2), (1, 2), (2, 0)], directed=True)
    graph.vs["name"] = list("pqr")
    graph.write(str(tmp_path / "graph"), form)
    assert edges_of(jr.read_graph(tmp_path / "graph")) == PQR


def test_the_name_sif_does_not_override_what_the_file_shows(read):
    assert edges_of(read("a binds b c\n", "x.sif")) == {("a", "b"): 1, ("a", "c"): 1}
    assert edges_of(read("source\tkind\ttarget\na\tpp\tb\n", "x.sif")) == {("a", "b"): 1}
    assert edges_of(read("a\tb\t0.5\nb\tc\t2\n", "x.sif")) == {("a", "b"): 0.5, ("b", "c"): 2}
    with pytest.raises(ValueError, match="header=True"):
        read(headed := "ONE TYPE OTHER\n1 pp 2\n2 pp 3\n3 pp 1\n", "x.sif")
    assert edges_of(read(headed, "x.sif", header=True)) == RING


def test_the_sides_of_graphml(tmp_path):
    (women := nx.davis_southern_women_graph()).graph.clear()
    nx.write_graphml(women, tmp_path / "women")
    assert jr.read_graph(tmp_path / "women").shape == (18, 14)
    nx.write_graphml(nx.DiGraph(["ux", "vx", "vy"]), tmp_path / "plain")
    graph = jr.read_graph(tmp_path / "plain", bipartite=True)
    assert (graph.row_labels.tolist(), graph.col_labels.tolist()) == (["u", "v"], ["x", "y"])


def test_numbered_seeds_are_not_mistaken_for_their_weights(run):
    out, _ = run(
        "pagerank edges --alpha 0 --seeds seeds --top 2",
        edges="1 3\n17 42\n",
        seeds=",weight\n17,1\n42,3\n",
    )
    assert table(out).node.tolist() == ["42", "17"]
    with pytest.raises(SystemExit, match="--seeds-column"):
        run("pagerank edges --seeds seeds", seeds="user,anime,rating\n1,17,5\n3,42,3\n")


def test_the_summary_says_that_repeats_are_weights(read):
    assert "weighted by repeats, up to 8" in read("a b\n" * 8 + "b a\n").summary


RATED = "1,1,5\n1,2,3\n2,1,4\n3,2,1\n"
TWO_KINDS = [
    "user_id,anime_id,rating\n" + RATED,
    ("userID,artistID,weight\n" + RATED).replace(",", "\t"),
    RATED.replace("\n", ",881250949\n").replace(",", "\t"),
    RATED.replace("\n", ",978300760\n").replace(",", "::"),
]


@pytest.mark.parametrize("content", TWO_KINDS)
def test_ids_that_may_be_of_two_kinds_bring_a_question(read, run, content):
    with pytest.raises(ValueError, match="bipartite=True or bipartite=False"):
        read(content)
    for command in ("pagerank", "check", "top-k --k 1 --output best"):
        with pytest.raises(SystemExit, match="--bipartite or --no-bipartite"):
            run(f"{command} edges", edges=content)
    assert read(content, bipartite=True).shape == (3, 2)


def test_what_settles_the_kinds(read):
    assert read(
        "user_id:token\titem_id:token\trating:float\n" + RATED.replace(",", "\t")
    ).shape == (3, 2)
    for content in ("source,target,weight\n" + RATED, "user,friend,count\nAl,Bo,1\nBo,Cy,1\n"):
        assert read(content).shape == (3, 3)


@pytest.mark.parametrize("command", ["top-k --k 1 --output best", "fit --seeds edges"])
def test_commands_that_serve_both_kinds_never_assume(run, command):
    with pytest.raises(SystemExit, match="--bipartite or --no-bipartite"):
        run(f"{command} edges", edges=RATED)


@pytest.mark.parametrize("content", [RATED, "source,target,weight\n" + RATED, "u,x\nu,y\nv,y\n"])
def test_birank_on_what_was_read_is_the_command(read, run, content):
    ours = jr.birank(read(content)).to_table().set_index(["side", "node"]).score
    command = table(run("birank edges", edges=content).out).set_index(["side", "node"]).score
    assert ours.to_dict() == pytest.approx(command.to_dict(), rel=1e-4)


def advice_in(error):
    """Each option that a refusal names, with its value if it gives one."""
    return dict(re.findall(r"\b([a-z_]+)=(True|False|\d+|'[^']*'|)", str(error).partition("; ")[2]))


MANY = "".join(f"{i} {i + 1} 1\n" for i in range(99))
CHAIN = {(str(i), str(i + 1)): 1 for i in range(99)}


@pytest.mark.parametrize(
    ("content", "answer", "others", "expected"),
    [
        ("0,1,1\n0,0,1\n1,0,0\n", {"matrix": True}, [], NUMBERED),
        (",0,1,2\n0,0,1,1\n1,0,0,1\n2,1,0,0\n", {"matrix": True}, [], NUMBERED),
        ("p,q,r,s\n0,1,1,0\n0,0,1,0\n1,0,0,0\n0,0,0,0\n", {"matrix": True}, [], PQR),
        ("0,1,2\n0,1,1\n0,0,1\n1,0,0\n", {"matrix": True}, [], NUMBERED),
        ("0.0e+00 1 1\n0 0.0e+00 1\n1 0 0\n", {"matrix": True}, [], NUMBERED),
        ("userId,x,y,z\n7,0,2,0\n9,3,0,0\n", {"matrix": True}, [], {("7", "y"): 2, ("9", "x"): 3}),
        ("Title\n,p,q,r\np,0,1,1\nq,0,0,1\nr,1,0,0\n", {"skip_lines": 1}, [], PQR),
        (",x,y\nu,0,2\nv,3,0\n", {"matrix": True}, [], {("u", "y"): 2, ("v", "x"): 3}),
        (
            "0,1,1\n1,0,2\n2,1,0\n",
            {"matrix": False},
            [],
            {("0", "1"): 1, ("1", "0"): 2, ("2", "1"): 0},
        ),
        ("p q r\nq r\nr p\nlone\n", {"adjacency": True}, [], PQR),
        (SNAP + "#a\tb\nb\t#a\n", {"comments": False}, [], {("#a", "b"): 1, ("b", "#a"): 1}),
        (SNAP + "%C3\tb\n#1\t2\nb\ta\n", {"comments": True}, [], {("%C3", "b"): 1, ("b", "a"): 1}),
        (MANY + "99 100 NA\n", {"skip_bad_rows": True}, [], CHAIN),
        ("1,2\n2,3\n,\t4\n3,1\n", {"skip_bad_rows": True}, [], RING),
        ("from to\n1 2 1\n2 3 1\n3 1 1\n", {"skip_lines": 1, "source": 0, "target": 1}, [], RING),
        ("1 binds 2\n2 binds 3\n3 cuts 1\n", {"source": 0, "target": 2}, [], RING),
        ("from,to,year2\n1,2,7\n2,3,8\n3,1,9\n", {"unweighted": True}, ["weight"], RING),
        ("a,b\nc,d\n", {"header": True}, [], {("c", "d"): 1}),
        ("1;2;1,234\n", {"decimal": "."}, [], {("1", "2"): 1234}),
        ("1|2\n2|3\n3|1\n", {"delimiter": "|"}, [], RING),
        ("1 2\n2 3\n3 1\n".encode("utf-16"), {"encoding": "utf-16"}, [], RING),
        ("from,to\né,a\n".encode("cp1252"), {"encoding": "cp1252"}, [], {("é", "a"): 1}),
        ("% sym\n1 2 1\n2 1 3\n", {"merge": "max"}, [], {("1", "2"): 3, ("2", "1"): 3}),
        (
            "graph [\nnode [ id 1 ] node [ id 2 ] edge [ source 1 target 2 value 4 ] ]",
            {"weight": "value"},
            ["unweighted"],
            {("1", "2"): 4, ("2", "1"): 4},
        ),
    ],
    ids=lambda x: repr(x)[:30],
)
def test_taking_the_advice_gives_the_right_graph(read, content, answer, others, expected):
    with pytest.raises(ValueError, match=r"pass|with") as caught:
        read(content)
    assert advice_in(caught.value).keys() == {*answer, *others}
    assert edges_of(read(content, **answer)) == expected


@pytest.mark.parametrize(
    "content",
    [
        "1 2\n2 3 5\n3 1\n",  # only some edges have a weight
        "from,to\nRoe, J,b\nb,c\nc,d\n",  # a comma in a label
        "1,2,1\n2,3,-1\n3,1,-1\n",  # a signed network
        "from,to\na,b\n,c\n,d\n",  # a spreadsheet's merged cells
        b"\x89PNG\r\n\x1a\n\0\0",
    ],
)
def test_no_option_is_suggested_that_would_ruin_the_file(read, content):
    with pytest.raises(ValueError, match="line") as caught:
        read(content)
    assert not advice_in(caught.value)


EDGES = "from,to\na,b\nb,New York\nNew York,a\n"


def restarts(run, options, **files):
    """With α = 0, the scores are the seeds' weights."""
    found = table(run(f"pagerank edges --alpha 0 {options}", edges=EDGES, **files).out)
    return {node: round(4 * x, 3) for node, x in zip(found.node, found.score, strict=True) if x}


@pytest.mark.parametrize(
    "content",
    [
        "a 3\nb 1\n",
        "a=3\nb=1\n",
        "sep=;\nsymbol;weight;note\na;1,5;first\nb;0,5;\n",
        'Our genes\n\n# a comment\nwhy,gene,count\n"x, y",a,3\nz,b,1\n',
        ",node,weight\n0,a,3\n1,b,1\n",
        '"node" "weight"\n"1" "a" 3\n"2" "b" 1\n',
    ],
)
def test_weighted_seeds_as_people_save_them(run, content):
    assert restarts(run, "--seeds seeds", seeds=content) == {"a": 3, "b": 1}


@pytest.mark.parametrize(
    "content",
    [
        "a\nNew York\n",
        'Gene ID\n"a"\n"New York"\na\n',
        "a,x\nNew York,y\n",
        "sep=,\na,\nNew York,\n",
    ],
)
def test_plain_seeds_as_people_save_them(run, content):
    assert restarts(run, "--seeds seeds", seeds=content) == {"a": 2, "New York": 2}


@pytest.mark.parametrize(
    ("content", "message", "answer", "expected"),
    [
        ("node,weight\na,\nb,0.01\n", "line 2: the weight ''", None, None),
        ("a x\n", "the weight 'x'", None, None),
        ("a\nx\ny\n", "3 labels, the graph has 1 and lacks 2", "--skip-unknown", {"a": 4}),
        (
            "gene,p\na,0.01\nb,0.5\n",
            "'p' might be the weight",
            "--seeds-unweighted",
            {"a": 2, "b": 2},
        ),
        ("a,b\n", "more than one", "--seeds-column 2", {"b": 4}),
        ("a;3,000\nb;1,000\n", "fraction or thousands", "--seeds-decimal ,", {"a": 3, "b": 1}),
    ],
)
def test_doubtful_seeds(run, content, message, answer, expected):
    with pytest.raises(SystemExit, match=message) as caught:
        restarts(run, "--seeds seeds", seeds=content)
    if answer:
        assert answer.split()[0] in caught.value.code
        assert restarts(run, f"--seeds seeds {answer}") == expected


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(b"672 pp 675\n675 pd 7157\n7157 pp 672"))
    )
    assert_allclose(table(run("pagerank -").out).score, [1 / 3] * 3, 1e-5)


def test_a_matrix_ranks_as_it_should(run):
    pd.DataFrame([[0, 1, 1], [0, 0, 1], [1, 0, 0]], list("pqr"), list("pqr")).to_csv(Path("grid"))
    scores = table(run("pagerank grid").out).set_index("node").score.round(3)
    assert scores.to_dict() == {"p": 0.388, "q": 0.215, "r": 0.397}
