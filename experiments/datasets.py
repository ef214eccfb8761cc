"""The graphs that experiments run on. `docs/benchmark.md` credits their authors."""

import os
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array, eye_array, load_npz
from scipy.sparse.csgraph import connected_components

import jaxrank as jr


def data_file(name: str) -> Path:
    """From the folder that JAXRANK_DATA names, or else downloaded into a cache."""
    if folder := os.environ.get("JAXRANK_DATA"):
        return Path(folder, name)
    import pooch

    cache = pooch.create(pooch.os_cache("jaxrank"), base_url="")
    cache.load_registry(Path(__file__).with_name("sources.txt"))
    if name not in cache.registry:
        raise FileNotFoundError(f"{name} has no public address; put it in a JAXRANK_DATA folder")
    return Path(cache.fetch(name))


def load_graph(name: str) -> csr_array:
    """As float32, with 32-bit indices, and with repeated entries added up."""
    matrix = csr_array(GRAPHS[name](), dtype=np.float32)
    indices, ends = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return csr_array((matrix.data, indices, ends), shape=matrix.shape)


def marvel() -> tuple[csr_array, list[str]]:
    """Characters × comics, and the characters' names as written."""
    table = pd.read_csv(data_file("marvel/source.csv"), header=None, keep_default_na=False)
    (rows, names), (cols, _) = pd.factorize(table[0]), pd.factorize(table[1])
    return csr_array((np.ones(len(rows)), (rows, cols))), list(names)


def yeast_neighbours() -> csr_array:
    """NPF's shared-neighbour similarities, made symmetric."""
    table = pd.read_csv(data_file("npf/Co-Neighbor_Biogrid.txt"), sep="\t", header=None)
    ends = pd.factorize(table[[0, 1]].to_numpy().ravel())[0].reshape(-1, 2)
    half = _square(ends, table[2].to_numpy())
    return half + half.T


class Citations(NamedTuple):
    links: csr_array  # undirected, with a loop on each paper
    words: csr_array  # each row sums to 1
    classes: Any


def citations(name: str) -> Citations:
    """The largest component of "cora_ml" or "citeseer"."""
    with np.load(data_file(f"citation/{name}.npz"), allow_pickle=False) as stored:
        links, words = (
            csr_array(
                tuple(stored[f"{matrix}.{part}"] for part in ("data", "indices", "indptr")),
                shape=stored[f"{matrix}.shape"],
            )
            for matrix in ("adj_matrix", "attr_matrix")
        )
        classes = stored["labels"].astype(np.int32)
    components = connected_components(links, directed=False)[1]
    kept = components == np.bincount(components).argmax()
    links = (links + links.T + eye_array(len(kept)))[kept][:, kept].sign()
    words = diags_array(1 / np.maximum(words.sum(axis=1), 1e-9)) @ words
    return Citations(links.astype(np.float32), words[kept].astype(np.float32), classes[kept])


def interactions(name: str) -> tuple[csr_array, csr_array]:
    """Users × items of "gowalla" or "yelp2018", for training and for testing."""
    stem = f"{name}/{name.removesuffix('2018')}"
    train, test = (load_npz(data_file(f"{stem}_{part}.npz")) for part in ("train", "test"))
    return csr_array(train, dtype=np.float32), csr_array(test, dtype=np.float32)


def airports() -> dict[tuple[str, str, str], jr.Graph]:
    """MultiXrank's example: three airlines in each of three countries, and the flights between."""
    airlines = {"1": "FR26 FR3 FR7", "2": "UK15 UK26 UK3", "3": "G1 G24 G6"}
    within = {
        (kind, name, kind): jr.read_graph(
            data_file(f"airports/multiplex/{kind}/{name}.tsv"), undirected=True, unweighted=True
        )
        for kind, names in airlines.items()
        for name in names.split()
    }
    return within | {
        (a, f"{a}_{b}", b): jr.read_graph(
            data_file(f"airports/bipartite/{a}_{b}.tsv"), bipartite=True, unweighted=True
        )
        for a, b in combinations(airlines, 2)
    }


def communities(edges: int, seed: int = 0) -> csr_array:
    """Skewed degrees, and communities of about 1,000 nodes that keep 90% of their edges.

    Without communities, a random graph converges far faster than a real one.
    """
    rng, size = np.random.default_rng(seed), max(edges // 25, 2)
    groups = max(size // 1000, 2)
    members = size // groups
    home = rng.integers(groups, size=edges)
    away = np.where(rng.random(edges) < 0.9, home, rng.integers(groups, size=edges))
    labels = rng.permutation(groups * members)
    ends = [
        labels[group * members + (members * rng.random(edges) ** 3).astype(int)]
        for group in (home, away)
    ]
    return _square(np.stack(ends, axis=1)).sign()


def _square(ends: Any, weights: Any = None) -> csr_array:
    size = ends.max() + 1
    weights = np.ones(len(ends), np.float32) if weights is None else weights
    return csr_array((weights, (ends[:, 0], ends[:, 1])), shape=(size, size))


def _road() -> csr_array:
    table = pd.read_csv(data_file("road/FLA.gr.xz"), sep=" ", header=None, skiprows=1)
    half = _square(table.to_numpy() - 1)
    return half + half.T


def _slashdot() -> csr_array:
    path = data_file("slashdot/soc-Slashdot0902.txt.gz")
    return _square(pd.read_csv(path, sep="\t", header=None, comment="#").to_numpy())


GRAPHS: dict[str, Callable[[], Any]] = {
    "npf": yeast_neighbours,
    "marvel": lambda: marvel()[0],
    "gowalla": lambda: interactions("gowalla")[0],
    "slashdot": _slashdot,
    "yelp2018": lambda: interactions("yelp2018")[0],
    "ppi": lambda: load_npz(data_file("ppi/protein-sparse-adj.npz")),
    "citeseer": lambda: citations("citeseer").links,
    "road": _road,
    "web": lambda: load_npz(data_file("web/cnr-2000.npz")),
    "generated": lambda: communities(50_000_000),
    "tiny": lambda: communities(4_000),
}
