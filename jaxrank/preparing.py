"""From any kind of matrix to a `Graph`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jaxrank.aligning import is_frame
from jaxrank.arrays import concrete, float_dtype, is_traced, to_device
from jaxrank.entries import Entries, check_indices, check_weights, classify, read_entries
from jaxrank.graph import Graph
from jaxrank.indexing import index_on_device, index_on_host, index_on_mesh
from jaxrank.products.meshes import as_auto_mesh


def prepare(W: Any, mesh: Mesh | None = None) -> Graph:
    """Index a matrix once, for any number of fast solves.

    Args:
        W: A BCOO, a BCSR, any SciPy sparse matrix or a dense array, with non-negative weights.
            Repeated entries add up. A DataFrame is a matrix whose axes label its nodes.
        mesh: Split the entries evenly over these devices, for a graph that one cannot hold.
            Under `jax.distributed`, every process passes the same W.

    Example:
        >>> jr.prepare([[1, 0, 2], [0, 3, 0]])
        Graph(shape=(2, 3), nnz=3)
    """
    if mesh is None:
        graph = as_graph("W", W)
        on_host = isinstance(graph.matrix.rows, np.ndarray) and not is_traced(graph)
        return replace(graph, matrix=to_device(graph.matrix)) if on_host else graph
    W = as_graph("W", W) if is_frame(W) else W
    entries = concrete_entries("W", W)
    matrix = index_on_mesh(entries, as_auto_mesh(mesh), whole=True)
    if isinstance(W, Graph):
        return replace(W, matrix=matrix)
    return Graph(matrix, entries.shape, len(entries.rows), entries.weights.dtype)


def prepare_shares(share: Any, mesh: Mesh) -> Graph:
    """One graph from the entries that the processes of `jax.distributed` each loaded.

    Every process calls this with a matrix of the whole graph's shape that holds its own entries,
    and the graph is their sum. Its entries go device by device, each padded to the same number.
    """
    entries = concrete_entries("share", share)
    matrix = index_on_mesh(entries, as_auto_mesh(mesh), whole=False)
    return Graph(matrix, entries.shape, len(matrix.rows), entries.weights.dtype)


def as_graph(name: str, source: Any) -> Graph:
    """`prepare`, with the caller's name for the argument in any error."""
    if isinstance(source, Graph):
        source.check_single(name)
        return source
    if is_frame(source):
        return _from_frame(name, source)
    rows, cols, weights, shape = entries = read_entries(name, source)
    graph = partial(Graph, shape=shape, nnz=len(rows), dtype=weights.dtype)
    if not is_traced((rows, cols)):
        known = _checked(name, entries)
        if not is_traced(weights):
            return graph(index_on_host(known))
        # With traced weights, only the device can tell padding from a mistake.
        if not classify(known)[0].any():
            pattern = entries._replace(weights=np.ones(len(rows), bool))
            return graph(index_on_host(pattern)).with_weights(weights)
    return graph(index_on_device(rows, cols, weights, shape))


def _from_frame(name: str, frame: Any) -> Graph:
    """A matrix with labels. If both axes have the same ones, in any order, they are one set."""
    numbered = [
        axis.name is None and axis.tolist() == list(range(len(axis))) for axis in frame.axes
    ]
    if all(numbered):
        return as_graph(name, frame.to_numpy())
    one_set = set(frame.index) == set(frame.columns)
    if numbered[0] and not one_set:
        raise ValueError(
            f"{name} is a DataFrame with named columns and pandas's default index; if it lists "
            "edges, use jr.from_edges, and if it is a matrix, index it by label or pass .to_numpy()"
        )
    if one_set and frame.index.is_unique and frame.columns.is_unique:
        return as_graph(name, frame.loc[:, frame.index].to_numpy()).with_labels(frame.index)
    return as_graph(name, frame.to_numpy()).with_labels(frame.index, frame.columns)


def _checked(name: str, entries: Entries) -> Entries:
    """With the weights on the host, or 0 where they are traced."""
    values = concrete(entries.weights)
    known = entries._replace(weights=0 if values is None else values)
    check_indices(name, entries, classify(known)[1])
    check_weights(name, entries.rows, entries.cols, entries.weights)
    return known


def concrete_entries(name: str, source: Any) -> Entries:
    source = as_graph(name, source) if is_frame(source) else source
    if isinstance(source, Graph) and not is_traced(source):
        # Slicing on the device would compile for each size of graph.
        matrix, count = as_graph(name, source).matrix, source.nnz
        rows, cols = (np.asarray(x)[:count] for x in (matrix.rows, matrix.cols))
        weights = np.ones(count) if matrix.weights is None else np.asarray(matrix.weights)[:count]
        weights = np.where(rows < source.shape[0], weights, 0).astype(float_dtype(source.dtype))
        return Entries(rows, cols, weights, source.shape)
    entries = read_entries(name, source.to_bcoo() if isinstance(source, Graph) else source)
    if is_traced(entries[:3]):
        raise ValueError(
            f"{name} is traced, so it cannot be split or stacked; do that outside jit and grad, "
            "and pass new weights through with_weights"
        )
    return _checked(name, entries)
