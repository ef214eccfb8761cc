"""From any kind of matrix to a `Graph`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, Union, get_args

import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike
from scipy.sparse import csr_array

from jaxrank.base.arrays import concrete, float_dtype, is_traced, to_device
from jaxrank.base.checks import check_choice
from jaxrank.graphs.aligning import is_frame
from jaxrank.graphs.entries import Sparse, check_indices, check_weights, read_entries
from jaxrank.graphs.graph import Graph, check_single, is_labelled, matrix_of, with_matrix
from jaxrank.products.entries import Entries
from jaxrank.products.indexing import index_on_device, index_on_host, index_on_mesh
from jaxrank.products.matrix import Matrix, resized
from jaxrank.products.meshes import as_auto_mesh

if TYPE_CHECKING:
    from pandas import DataFrame

Platform = Literal["cpu", "cuda", "rocm", "tpu"]
MatrixLike = Union[Graph, Sparse, ArrayLike, Sequence[Sequence[float]], "DataFrame"]


def prepare(W: MatrixLike, mesh: Mesh | None = None, *, platform: Platform | None = None) -> Graph:
    """Index a matrix once, for any number of fast solves.

    Args:
        W: A BCOO, a BCSR, any SciPy sparse matrix or a dense array, with non-negative weights.
            Repeated entries add up. A DataFrame is a matrix whose axes label its nodes.
        mesh: Split the entries evenly over these devices, for a graph that one cannot hold.
            Under `jax.distributed`, every process passes the same W.
        platform: "cpu", "cuda", "rocm" or "tpu": lay it out for a program that will be exported to
            that one. By default it is laid out for JAX's own. Any layout works on any platform.

    Returns:
        A `Graph`, which every ranker takes.

    Example:
        >>> jr.prepare([[1, 0, 2], [0, 3, 0]])
        Graph(shape=(2, 3), nnz=3)
    """
    check_choice("platform", platform, (*get_args(Platform), None))
    if mesh is None and platform is None:
        return as_graph_on_device("W", W)
    W = as_graph("W", W) if is_frame(W) else W
    entries = checked_entries("W", W)
    if mesh is None:
        matrix = to_device(index_on_host(entries, platform))
    else:
        matrix = index_on_mesh(entries, as_auto_mesh(mesh), whole=True)
    if isinstance(W, Graph):
        bases = resized(matrix_of(W).bases, matrix.shape) if mesh is None else (None, None)
        return with_matrix(W, replace(matrix, bases=bases))
    return Graph(matrix, entries.shape, len(entries.rows), entries.weights.dtype)


def prepare_shares(share: MatrixLike, mesh: Mesh) -> Graph:
    """Make one graph from the entries that the processes of `jax.distributed` each loaded.

    Args:
        share: This process's entries, in a matrix of the whole graph's shape.
        mesh: The devices of all the processes.

    Returns:
        The sum of the shares. Its entries go device by device, each padded to the same number.

    Example:
        >>> import jax
        >>> jr.prepare_shares([[0, 1], [2, 0]], jax.make_mesh((1,), ("devices",)))
        Graph(shape=(2, 2), nnz=2)
    """
    entries = checked_entries("share", share)
    matrix = index_on_mesh(entries, as_auto_mesh(mesh), whole=False)
    return Graph(matrix, entries.shape, len(matrix.rows), entries.weights.dtype)


def as_graph(name: str, source: MatrixLike) -> Graph:
    """A graph for one call, which stays on the host if it is small. Errors use the `name`."""
    if isinstance(source, Graph):
        check_single(name, source)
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
        if known.are_inside():
            pattern = entries._replace(weights=np.ones(len(rows), bool))
            return graph(index_on_host(pattern)).with_weights(weights)
    return graph(index_on_device(rows, cols, weights, shape))


def as_graph_on_device(name: str, source: MatrixLike) -> Graph:
    """A graph for many calls. Errors use the `name`."""
    matrix = matrix_of(graph := as_graph(name, source))
    on_host = isinstance(matrix.counts[0], np.ndarray) and not is_traced(graph)
    return with_matrix(graph, to_device(matrix)) if on_host else graph


def as_square_graph(name: str, source: MatrixLike) -> Graph:
    """`as_graph`, for a ranker whose rows and columns are the same nodes."""
    shape = (graph := as_graph(name, source)).shape
    if (
        shape[0] != shape[1]
        and min(shape) == 2
        and graph.dtype.kind in "iu"
        and not is_labelled(graph)
    ):
        pair = "edge_index" if shape[0] == 2 else "edges.T"
        raise ValueError(
            f"{name} must be a square matrix, but has shape {shape} and holds integers, so it "
            "looks like a list of edges; pass "
            f'jr.from_edges(dict(zip(["source", "target"], {pair})))'
        )
    if shape[0] != shape[1]:
        raise ValueError(
            f"{name} must be square, but has shape {shape}; solve and birank take any shape"
        )
    if graph.bipartite:
        raise ValueError(
            f"{name} is bipartite, with other labels on each side; use birank or solve"
        )
    return graph


def _from_frame(name: str, frame: "DataFrame") -> Graph:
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
    """The entries with their weights on the host, or with 0 in place of weights that are traced."""
    values = concrete(entries.weights)
    known = entries._replace(weights=np.zeros(()) if values is None else values)
    check_indices(name, known)
    check_weights(name, entries.rows, entries.cols, entries.weights)
    return known


def host_entries(name: str, source: MatrixLike) -> Entries:
    """The entries as NumPy arrays. Their indices are checked, but their weights may be anything."""
    source = as_graph(name, source) if is_frame(source) else source
    is_plain = isinstance(source, Graph) and isinstance(matrix_of(source), Matrix)
    if isinstance(source, Graph) and is_plain and not is_traced(source):
        # Slicing on the device would compile for each size of graph.
        matrix, count = matrix_of(as_graph(name, source)), source.nnz
        rows, cols = (np.asarray(x)[:count] for x in (matrix.rows, matrix.cols))
        weights = np.ones(count) if matrix.weights is None else np.asarray(matrix.weights)[:count]
        weights = np.where(rows < source.shape[0], weights, 0).astype(float_dtype(source.dtype))
        return Entries(rows, cols, weights, source.shape)
    entries = read_entries(name, source.to_bcoo() if isinstance(source, Graph) else source)
    if is_traced(entries[:3]):
        raise ValueError(
            f"{name} is traced, so it cannot be split, stacked or used in a job; do that outside "
            "jit and grad, and pass new weights through with_weights"
        )
    entries = entries._replace(weights=np.asarray(entries.weights))
    check_indices(name, entries)
    return entries


def checked_entries(name: str, source: MatrixLike) -> Entries:
    """`host_entries`, with weights that suit a graph."""
    entries = host_entries(name, source)
    check_weights(name, entries.rows, entries.cols, entries.weights)
    return entries


def as_csr(name: str, matrix: MatrixLike, convert: Callable[[np.ndarray], np.ndarray]) -> csr_array:
    """In canonical form: sorted, with repeats added up and no stored zeros."""
    rows, cols, weights, shape = entries = host_entries(name, matrix)
    padding = entries.padding()
    canonical = csr_array(
        (convert(np.asarray(weights)[~padding]), (rows[~padding], cols[~padding])), shape
    )
    canonical.eliminate_zeros()
    return canonical
