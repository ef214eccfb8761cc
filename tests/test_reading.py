import bz2
import gzip
import io
import lzma
import sys
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import jaxrank as jr
from experiments.datasets import data_file
from jaxrank.graphs.preparing import host_entries


def edges_of(graph):
    rows, cols, weights, _ = host_entries("graph", graph)
    ends = zip(graph.row_labels[rows], graph.col_labels[cols], strict=True)
    return dict(zip(ends, weights.tolist(), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, name="edges.txt", **options):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return jr.read_graph(path, **options)

    return read


CLEAN = "source,target,weight\nZoë,007,1.5\n007,NA,2\nNA,New York,0.25\nZoë,1e5,1000\n"
EDGES = {("Zoë", "007"): 1.5, ("007", "NA"): 2, ("NA", "New York"): 0.25, ("Zoë", "1e5"): 1000}
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
    "thousands": CLEAN.replace("1000", '"1,000"'),
    "spaces": CLEAN.replace("New York", '"New York"').replace(",", "  \t").replace("\n", " \n "),
    "comma and tab": CLEAN.replace(",", ",\t"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": "\n".join('"' + line.replace(",", '", "') + '"' for line in CLEAN.splitlines()),
    "title": "Our network\nExported 2024-01-31, by hand\n\n" + CLEAN,
    "padded title": "Our network,,\n,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "capitals": HEADER.upper() + "\n" + BODY,
    "other names": "who,whom,Count\n" + BODY,
    "no header": BODY,
    "comments": "# one, two, three\n% more\n" + CLEAN.replace("2\n", '2\n# a "note, b,\n'),
    "header in a comment": "# " + CLEAN,
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "an index": pd.read_csv(io.StringIO(CLEAN), dtype=str, na_filter=False).to_csv(),
    "reversed columns": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()),
    "notes over two lines": HEADER + ",note\n" + BODY.replace("\n", ',"a\nb"\n'),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it(read, way):
    assert edges_of(read(SAVED[way])) == EDGES


def zipped(data, names=("edges.csv",)):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)],
)
def test_compressed_and_truncated(read, suffix, pack):
    assert edges_of(read(pack(CLEAN.encode()), f"edges.csv.{suffix}")) == EDGES
    with pytest.raises(ValueError, match="truncated"):
        read(pack(CLEAN.encode())[:-9], f"edges.csv.{suffix}")


def test_parquet_labels_are_text(read):
    data = pd.DataFrame({"src": [10**12, 5], "dst": [5.0, 1e12], "weight": [2, 3]}).to_parquet()
    assert edges_of(read(data, "edges.parquet")) == {
        ("1000000000000", "5"): 2,
        ("5", "1000000000000"): 3,
    }
    with pytest.raises(ValueError, match="truncated"):
        read(data[:-20], "edges.parquet")


def saved(matrix):
    scipy.sparse.save_npz(buffer := io.BytesIO(), scipy.sparse.csr_array(matrix))
    return buffer.getvalue()


MARKET = "%%MatrixMarket matrix coordinate real symmetric\n% a note\n3 3 2\n2 1 4\n3 3 5\n"
BOTH = {("a", "b"): 2, ("b", "a"): 2}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a b\na b\nb a\n", {}, {("a", "b"): 2, ("b", "a"): 1}),
        ("a b 3\na b 4\n", {"unweighted": True}, {("a", "b"): 1}),
        ("a b 2\nb a 2\n", {"undirected": True}, BOTH),
        ("a b\na b\nb a\n", {"undirected": True}, BOTH),
        ("a b 1\nb a 3\n", {"undirected": True, "merge": "mean"}, BOTH),
        ("a b 2\nb a 3\n", {"undirected": True, "merge": "min"}, BOTH),
        ("0 1\n1 1\n", {"undirected": True}, {("0", "1"): 1, ("1", "0"): 1, ("1", "1"): 1}),
        ("% sym unweighted\na b 2 1300000000\n", {}, BOTH),
        ("# Undirected graph: x\na\tb\na\tb\n", {}, BOTH),
        (
            "Source,Target,Type,Id,Weight\na,b,Undirected,0,2\nb,c,Directed,1,3\n",
            {},
            {**BOTH, ("b", "c"): 3},
        ),
        ("1 2 5 881250949\n1 3 4 891717742\n", {}, {("1", "2"): 5, ("1", "3"): 4}),
        ("from,to,timestamp\n1,2,881250949\n", {}, {("1", "2"): 1}),
        ("a,b,2024-01-31\na,c,2024-02-01\n", {}, {("a", "b"): 1, ("a", "c"): 1}),
        ("x,y,size\na,b,2\n", {"weight": "SIZE"}, {("a", "b"): 2}),
        ("a pp b\nb pp c\n", {"source": 2, "target": 0}, {("b", "a"): 1, ("c", "b"): 1}),
        ("a,b\nc,d\n", {"header": True}, {("c", "d"): 1}),
        ("a,b\nc,d\n", {"header": False}, {("a", "b"): 1, ("c", "d"): 1}),
        ("to,be\nbe,to\n", {}, {("to", "be"): 1, ("be", "to"): 1}),
        (
            "null,SEPT2\nSEPT2,999999999999\nx,y\n",
            {},
            {("null", "SEPT2"): 1, ("SEPT2", "999999999999"): 1, ("x", "y"): 1},
        ),
        ("#x,a\na,#y\n", {"comments": False}, {("#x", "a"): 1, ("a", "#y"): 1}),
        ("#x,a\n1,2\n", {"comments": True}, {("1", "2"): 1}),
        ('"a, ""A""",5" disk\n', {"header": False}, {('a, "A"', '5" disk'): 1}),
        ("Roe, J\tDoe, K\nDoe, K\tx\n", {}, {("Roe, J", "Doe, K"): 1, ("Doe, K", "x"): 1}),
        ("1 2\n2\t3\n", {}, {("1", "2"): 1, ("2", "3"): 1}),
        ('from\tto\n"Al" Y\tb\n', {}, {('"Al" Y', "b"): 1}),
        ("x,y\na,b\n", {"source": "y", "target": "x"}, {("b", "a"): 1}),
        (",0,1\n0,10,20\n", {}, {("10", "20"): 1}),
        ("user,item,from,to\na,b,2001,2005\n", {"unweighted": True}, {("a", "b"): 1}),
        ("1|2\n", {"delimiter": "|"}, {("1", "2"): 1}),
        ("1;2;1,234\n", {"decimal": "."}, {("1", "2"): 1234}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, EDGES),
        ("1,2,3\n4\n5,,1\n6,7,x\n1,8,-1\n", {"skip_bad_rows": True}, {("1", "2"): 3}),
        ("1 2 3\n\n4\n2 1\n", {"adjacency": True}, {("1", "2"): 1, ("1", "3"): 1, ("2", "1"): 1}),
        (MARKET, {}, {("2", "1"): 4, ("1", "2"): 4, ("3", "3"): 5}),
        ("%%MatrixMarket matrix array real general\n1 2\n0\n7\n", {}, {("1", "2"): 7}),
        (saved([[0, 2, 0], [0, 0, 3]]), {}, {("0", "1"): 2, ("1", "2"): 3}),
    ],
    ids=lambda x: repr(x)[:30],
)
def test_what_is_read(read, content, options, expected):
    assert edges_of(read(content, **options)) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "it is empty"),
        ("\n# nothing\n", {}, "no edges"),
        ("source,target\n", {}, "no edges"),
        (bytes(range(256)), {}, "binary"),
        (CLEAN.encode("latin-1"), {}, "line 2 is binary, or not utf-8.*encoding="),
        (CLEAN.encode("utf-16"), {}, "line 1.*encoding="),
        ("<?xml version='1.0'?>\n<svg a b>\n", {}, "markup"),
        ("1,2\n\n3\n4,5\n", {}, "line 3: 1 field in place of 2"),
        ("3\n1,2\n4,5\n", {}, "line 1: 1 field in place of 2"),
        ("1 2\n3 4 5\n4 5\n", {}, "line 2: 3 fields in place of 2"),
        ("Ann Roe,5\nBo Doe,6\nBo Doe,5\nCy Poe\n", {}, "line 4: 1 field"),
        ("1,2,1\n2,3,-1\n", {}, "line 2: the weight '-1' is negative"),
        ("1,2,1\n2,3,nan\n3,4,1\n", {}, "line 2: the weight 'nan' is not a finite"),
        ("1,2,1\n2,3,\n3,4,1\n", {}, "line 2: the weight '' is not a finite"),
        ("1;2;1,5\n2;3;2,5\n3;4;1.5\n", {}, "line 3: the weight '1.5'"),
        ('from,to,weight,note\n1,2,1,"a\nb"\n2,3,x,c\n', {}, "line 4: the weight 'x'"),
        ("1,2\n,3\n4, \n", {}, "lines 2, 3: a name is empty"),
        ('1,2\n"3,4\n5,6\n', {}, "line 2 opens a quote"),
        ('1,2\n"3,4\n5",6\n', {}, "line 2: a quoted name runs over"),
        (CLEAN + CLEAN, {}, "line 6: the header comes again"),
        ("a,b\nc,d\n", {}, "header=True or header=False"),
        ("a,b,x\na,c,1\nc,d,2\n", {}, "could be a header or an edge"),
        ("My graph\nu v\n" + "1 2\n" * 20, {}, "line 2.*skip_lines=1"),
        ("Start,End\nStart,Login\nLogin,End\n", {}, "could be a header or an edge"),
        ("A,B\nC,D\nStart,End\nStart,E\n", {}, "could be a header or an edge"),
        ("Alice,Song\nBob,Carl\n", {}, "could be a header or an edge"),
        ("0,1,2\na,b,5\n", {}, "could be a header or an edge"),
        ("caller,callee,start,end\na,b,2024-01-01,2024-01-02\n", {}, "not evident"),
        ("id,name,manager\n1,Ada,2\n2,Bo,1\n", {}, "not evident"),
        ("1 binds 2\n2 binds 3\n3 cuts 1\n", {}, "not evident"),
        ("2024-01-01,1,2\n2024-01-01,2,3\n", {}, "not evident"),
        ("1,2,20240131120000\n2,3,0\n3,4,20240131120500\n", {}, "timestamps"),
        ("1 2 {'weight': 3, 'c': 1}\n", {}, "networkx"),
        ("from to weight\na b 1,5\nb c 2,5\n", {}, "delimiter="),
        ("1,2\n#3,4\n", {}, "line 2.*comments=True or comments=False"),
        ("1;2;1,234\n", {}, "line 1.*fraction or thousands"),
        ("1 2 0,5\n2 3 1,5\n", {}, "delimiter="),
        ("1 2 881250949\n", {}, "timestamps.*unweighted=True"),
        ("from,to,score\na,b,1\n", {}, "'score' might be the weight"),
        ("a is b\nb is a\na is c\n", {}, "not evident among 0 'a…', 1 'is…', 2 'b…'"),
        (CLEAN, {"weight": "size"}, "not one of the columns 0 'source', 1 'target', 2 'weight'"),
        ("a b 1\nb a 3\n", {"undirected": True}, "'a'–'b' with 1 and 3.*merge="),
        ("a b\nb c\n", {"undirected": True, "bipartite": True}, "'b' at both ends"),
        ("% asym\n% 3 2 2\n1 2\n", {}, "declares 3 edges and has 1"),
        ("# Nodes: 5 Edges: 9000000000\n1 2\n", {}, "over the limit"),
        (MARKET.replace("3 3 2", "3000000000 3 2"), {}, "over the limit"),
        (MARKET.replace("3 3 2", "3 3 1000000000"), {}, "truncated"),
        (MARKET.replace(" 5", " -5"), {}, r"line 5: the weight -5 at \(3, 3\) is negative"),
        (MARKET.replace(" 4", " 4,5"), {}, "line 4"),
        (MARKET.replace("2 1 4", "9 1 4"), {}, "Line 4"),
        (saved([[0, -2]]), {}, r"-2 at \(0, 1\) is negative"),
        (saved([[0, 2]])[:-30], {}, "truncated"),
    ],
    ids=lambda x: repr(x)[:30],
)
def test_what_is_refused(read, content, options, message):
    with pytest.raises(ValueError, match=f"edges.txt: .*{message}"):
        read(content, **options)


def test_the_summary_accounts_for_every_line(read):
    graph = read(
        "Title\nfrom to count\n# note\na b 1\na b 1\nb a 2\nc\n",
        undirected=True,
        skip_bad_rows=True,
    )
    assert graph.summary == (
        "2 nodes, 1 edge, undirected, header, 1 title line, 1 comment line, from 'from' to 'to', "
        "weights in 'count', 1 bad row skipped, 1 repeat added up, 1 edge listed both ways merged"
    )


def test_random_labels_survive(read):
    rng, alphabet = np.random.default_rng(0), list("ab0 ,;\"'é=-.\\|")
    for delimiter in ",;\t" * 10:
        labels = ["x" + "".join(rng.choice(alphabet, 4)).rstrip() for _ in range(6)]
        pairs = [tuple(map(str, pair)) for pair in rng.choice(labels, (12, 2))]
        text = pd.DataFrame(pairs, columns=["source", "target"]).to_csv(sep=delimiter, index=False)
        assert edges_of(read(text)) == Counter(pairs)


def test_a_missing_extra_names_its_command(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="pip install pyarrow"):
        read(CLEAN)


# The lines to pass over, the delimiter, the columns, and whether edges go both ways.
PUBLISHED = {
    "formats/Ragusa16.mtx": (1, None, (0, 1, 2), False),
    "formats/karate.mtx": (1, None, (0, 1), True),
    "formats/lp_afiro_structure.mtx": (1, None, (0, 1), False),
    "formats/zenios.mtx": (1, None, (0, 1, 2), True),
    "formats/biogrid_test.txt": (0, "\t", (7, 8), True),
    "formats/string.tsv": (1, None, (0, 1, 9), True),
    "formats/foodweb-baydry.konect": (0, None, (0, 1, 2), False),
    "formats/out.moreno_crime_crime": (0, None, (0, 1), False),
    "formats/wiki-Vote.txt": (0, None, (0, 1), False),
}


@pytest.mark.real_data
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files(name):
    skipped, delimiter, columns, both_ways = PUBLISHED[name]
    lines = [x for x in data_file(name).read_text().splitlines() if x[0] not in "#%"][skipped:]
    expected = {}
    for line in lines:
        a, b, *weight = (line.split(delimiter)[i] for i in columns)
        expected |= dict.fromkeys([(a, b), (b, a)][: 1 + both_ways], float(*weight or [1]))
    graph = jr.read_graph(data_file(name))
    found = edges_of(graph)
    assert found.keys() == expected.keys()
    np.testing.assert_allclose([found[edge] for edge in expected], list(expected.values()), 1e-6)
    assert graph.bipartite == ("afiro" in name or "crime" in name)


@pytest.mark.real_data
def test_larger_and_faulty_published_files():
    slashdot = jr.read_graph(data_file("slashdot/soc-Slashdot0902.txt.gz"))
    assert (slashdot.shape, slashdot.nnz) == ((82168, 82168), 948464)
    assert jr.read_graph(data_file("marvel/source.csv"), bipartite=True).shape == (6439, 12849)
    with pytest.raises(ValueError, match=r"lines 15, .* is negative"):
        jr.read_graph(data_file("formats/west0067.mtx"))
    path = data_file("npf/Biogrid_2017.txt")
    empty = [str(i) for i, x in enumerate(path.read_text().splitlines(), 1) if len(x.split()) < 2]
    assert len(empty) == 6
    with pytest.raises(ValueError, match=f"lines {', '.join(empty)}: a name is empty"):
        jr.read_graph(path)
    assert jr.read_graph(path, skip_bad_rows=True).weights.sum() == 26112 - 6
