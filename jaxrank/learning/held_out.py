"""Holding out edges, to fit on or to test on."""

import numpy as np
from scipy.sparse import csr_array

from jaxrank.base.checks import as_scalar
from jaxrank.graphs.graph import Graph, labelled_like, matrix_of
from jaxrank.graphs.preparing import MatrixLike, as_csr, as_graph, prepare


def split_edges(graph: MatrixLike, share: float = 0.1, *, seed: int = 0) -> tuple[Graph, Graph]:
    """Hold out edges at random. Every row keeps one, and an undirected edge goes both ways or none.

    Args:
        graph: A `Graph`, or anything that `prepare` takes. Repeated entries count as one edge.
        share: Of the edges, to hold out. It is above 0 and under 1.
        seed: Of the random draws.

    Returns:
        The graph that is left, and that of the held-out edges. Both have all nodes and labels.

    Raises:
        ValueError: If no edge can be held out.

    Example:
        >>> [part.nnz for part in jr.split_edges([[1, 1, 1, 1], [1, 0, 0, 0]], 0.4)]
        [3, 2]
    """
    if not 0 < (share := float(as_scalar("share", share))) < 1:
        raise ValueError(f"share must be above 0 and under 1, but is {share}")
    graph = as_graph("graph", graph)
    edges = as_csr("graph", graph, np.asarray).tocoo()
    rows, cols = edges.row.astype(np.int64), edges.col.astype(np.int64)
    numbers = np.arange(edges.nnz)
    if matrix_of(graph).symmetric and not graph.bipartite:
        pairs = np.minimum(rows, cols) * graph.shape[0] + np.maximum(rows, cols)
        numbers = np.unique(pairs, return_inverse=True)[1]

    # The edges go in a random order, in which each row's last one stays.
    count = int(numbers.max(initial=-1)) + 1
    turns, lasts = (
        np.random.default_rng(seed).permutation(count)[numbers],
        np.full(graph.shape[0], -1),
    )
    np.maximum.at(lasts, rows, turns)
    may_go = np.ones(count, bool)
    may_go[lasts[lasts >= 0]] = False
    if not may_go.any():
        raise ValueError("no edge can be held out, since each is the only one of a node")
    is_held = (may_go & (may_go.cumsum() <= max(round(share * count), 1)))[turns]

    def part(chosen: np.ndarray) -> Graph:
        matrix = csr_array((edges.data[chosen], (rows[chosen], cols[chosen])), graph.shape)
        return labelled_like(prepare(matrix), graph)

    return part(~is_held), part(is_held)
