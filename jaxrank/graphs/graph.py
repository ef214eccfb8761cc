"""`Graph`: a matrix that is ready for solves, with any labels.

The class has only what users call. The other layers reach the rest by the functions below it.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar, Union, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.sparse import BCOO
from jax.typing import ArrayLike

from jaxrank.base.arrays import AnyArray, as_real_array, concrete, float_dtype, is_traced, resize
from jaxrank.base.checks import as_count, as_vectors, check_choice
from jaxrank.base.exporting import exportable
from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import NodeValues, aligned, carries_labels, is_pandas
from jaxrank.graphs.entries import check_weights
from jaxrank.graphs.labels import Labels, Side
from jaxrank.graphs.low_rank import RANK, with_bases
from jaxrank.products.indexing import stored_weights, with_degrees
from jaxrank.products.matrix import Bases, Matrix, resized
from jaxrank.products.multiply import for_multiplying, multiply
from jaxrank.products.terms import AnyMatrix

if TYPE_CHECKING:
    from pandas import DataFrame

Edges = Union["DataFrame", Mapping[str, Iterable[Hashable]], "Graph"]
AnyGraph = TypeVar("AnyGraph", bound="Graph")
Ends = tuple[AnyArray, AnyArray]

DATA_FIELDS, DROP_FIELDS = ["_matrix", "_ends"], ["_labels", "summary", "_headings", "_weighed_by"]
META_FIELDS = ["shape", "nnz", "dtype", "_is_stacked", "_kinds", "_rank"]


@exportable
@partial(
    jax.tree_util.register_dataclass,
    data_fields=DATA_FIELDS,
    meta_fields=META_FIELDS,
    drop_fields=DROP_FIELDS,
)
@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A sparse, non-negative matrix that is indexed for fast products. `prepare` makes one.

    It is a pytree, so it passes through `jit`, `vmap` and `scan`. Its labels stay outside them.

    Attributes:
        shape: The numbers of rows and columns.
        nnz: The number of stored entries.
        dtype: The type that the weights were given in.
        summary: How the file or table that it came from was understood.

    Example:
        >>> graph = jr.prepare([[1, 0, 2], [0, 3, 0]])
        >>> graph.shape, graph.nnz, (graph @ [1, 1, 1]).tolist()
        ((2, 3), 3, [3.0, 3.0])
    """

    _matrix: AnyMatrix
    shape: tuple[int, int]
    nnz: int
    dtype: np.dtype
    _is_stacked: bool = False  # If so, `shape` and `nnz` count the padding of a stack.
    _kinds: int = 0  # How many sets of labels it has. JAX keeps this when it drops the labels.
    _labels: tuple[Labels, Labels] | None = None
    _ends: Ends | None = None
    summary: str = ""
    _headings: tuple[str, ...] = ()  # Any names of the columns of its sources and its targets.
    _weighed_by: str | bool = True  # It is the weights' column, or False if they were ignored.
    _rank: int = 0  # How many vectors `with_low_rank` was asked for. A small graph may have fewer.

    def __repr__(self) -> str:
        return f"Graph(shape={self.shape}, nnz={self.nnz}{', labelled' * is_labelled(self)})"

    def __matmul__(self, x: NodeValues) -> Array:
        """The product with `x`, of shape (cols,) or (cols, batch). Traceable and differentiable."""
        check_single("graph", self)
        given = as_vectors({"x": by_label(self, "x", x, "cols")}, self.shape[::-1])["x"]
        padded = resize(given.astype(float_dtype(self.dtype, given.dtype)), self._matrix.shape[1])
        return jnp.asarray(resize(_product(self._matrix, padded), self.shape[0]))

    @property
    def T(self) -> Self:
        """The transpose. It shares this graph's arrays, and its order of entries."""
        labels, ends = self._labels and self._labels[::-1], self._ends and self._ends[::-1]
        turned = replace(self, _labels=labels, _ends=ends, _headings=self._headings[::-1])
        return replace(turned, _matrix=self._matrix.T, shape=self.shape[::-1])

    @property
    def row_labels(self) -> np.ndarray:
        """The label of each row, or its index in a graph without labels."""
        return side_labels(self, "rows").values

    @property
    def col_labels(self) -> np.ndarray:
        """The label of each column, or its index in a graph without labels."""
        return side_labels(self, "cols").values

    @property
    def bipartite(self) -> bool:
        """Whether the rows and the columns are different things."""
        return self._kinds == 2 or self.shape[0] != self.shape[1]

    @property
    def indices(self) -> Array:
        """The row and column of each stored entry, of shape (nnz, 2). Padding lies at `shape`."""
        pairs = jnp.stack([self._stored(x) for x in (self._matrix.rows, self._matrix.cols)], -1)
        return jnp.minimum(pairs, jnp.array(self.shape, pairs.dtype, ndmin=pairs.ndim))

    @property
    def weights(self) -> Array:
        """The weight of each stored entry, of shape (nnz,)."""
        if (weights := self._matrix.weights) is None:
            return jnp.ones(self.nnz, float_dtype(self.dtype))
        return jnp.asarray(self._stored(weights), float_dtype(self.dtype))

    def prior(
        self, seeds: NodeValues, side: Side = None, *, skip_unknown: bool = False
    ) -> np.ndarray:
        """Turn seeds that are given by label into an array, as is needed inside `jit`.

        Args:
            seeds: Labels, or weights by label in a dict or a Series. A list of those, or a
                DataFrame that is indexed by label, is a batch.
            side: "rows" or "cols", for a bipartite graph.
            skip_unknown: Leave out the labels that are not in the graph.

        Returns:
            The prior, of shape (nodes,) or (nodes, batch).

        Example:
            >>> jr.prepare([[0, 1], [1, 0]]).with_labels(["a", "b"]).prior({"b": 2}).tolist()
            [0.0, 2.0]
        """
        named = (
            seeds if carries_labels(seeds, lists_too=True) else np.asarray(seeds).ravel().tolist()
        )
        return np.asarray(by_label(self, "seeds", named, side, True, skip_unknown))

    def with_labels(
        self, labels: Iterable[Hashable], col_labels: Iterable[Hashable] | None = None
    ) -> Self:
        """Name the nodes.

        Args:
            labels: One for each node, in order, or for each row of a bipartite graph.
            col_labels: One for each column, which makes the graph bipartite.

        Returns:
            A graph that shares this one's arrays.

        Example:
            >>> jr.prepare([[1, 2]]).with_labels(["Ada"], ["tea", "jam"]).col_labels.tolist()
            ['tea', 'jam']
        """
        rows = Labels.checked("labels", labels, self.shape[0])
        if col_labels is not None:
            cols = Labels.checked("col_labels", col_labels, self.shape[1])
            return replace(self, _kinds=2, _labels=(rows, cols))
        if self.shape[0] != self.shape[1]:
            raise ValueError(f"a graph of shape {self.shape} needs col_labels too")
        return replace(self, _kinds=1, _labels=(rows, rows))

    def with_weights(self, weights: ArrayLike) -> Self:
        """Give the same entries other weights. This is traceable and differentiable.

        Args:
            weights: Non-negative, of shape (nnz,), in the order of `indices`.

        Returns:
            A graph that shares this one's index. It is not assumed to be symmetric, and it drops
            the vectors of `with_low_rank`.

        Example:
            >>> jr.prepare([[1, 0], [0, 1]]).with_weights([2, 3]).to_bcoo().todense().tolist()
            [[2.0, 0.0], [0.0, 3.0]]
        """
        check_single("graph", self)
        if is_labelled(self) and is_pandas(weights):
            raise ValueError(
                "weights is a pandas object, but a labelled graph's entries are not in a table's "
                "order; pass an array in the order of graph.indices, or use jr.from_edges again"
            )
        given = as_real_array("weights", weights)
        if given.shape != (self.nnz,):
            raise ValueError(f"weights must have shape ({self.nnz},), but has shape {given.shape}")
        return replace(self._reweighted(given), dtype=given.dtype, _weighed_by=True)

    def with_low_rank(self, rank: int = RANK) -> Self:
        """Find the top singular vectors, from which later solves start and take fewer steps.

        They serve every α and prior, and gradients too, in `solve` and `birank`, and on a symmetric
        graph in `pagerank` and `propagate`. The normalisation must be "symmetric", "walk" or
        "mean". A solve uses them only if that should be quicker, and its bound is as true as ever.

        Args:
            rank: How many to find.

        Returns:
            A graph that shares this one's arrays.

        Example:
            >>> graph = jr.prepare([[1, 1, 0], [0, 1, 1]]).with_low_rank()
            >>> print(*(f"{x:.3f}" for x in jr.birank(graph, [1, 0]).cols))
            0.233 0.230 0.092
        """
        check_single("graph", self)
        rank = as_count("rank", rank)
        if not can_have_low_rank(self):
            raise ValueError(
                "with_low_rank needs a graph on one device whose entries and weights are known; "
                "call it outside jit and grad, on a graph that is not split"
            )
        with jax.ensure_compile_time_eval():
            return with_vectors_set(
                self, deque(with_bases(self._matrix, rank), 1).pop().bases, rank
            )

    def add_edges(
        self,
        edges: "Edges",
        source: str | int | None = None,
        target: str | int | None = None,
        weight: str | int | None = None,
        *,
        unweighted: bool | None = None,
        undirected: bool | None = None,
        skip_bad_rows: bool = False,
    ) -> "Graph":
        """Add edges, and any nodes that are new, without indexing the whole graph again.

        Args:
            edges: A table as `from_edges` takes it, or a `Graph`. If this graph has no labels, it
                holds indices.
            source, target, weight: Columns, by name or by position from 0. By default they have the
                names of those that the graph was read from.
            unweighted: Each edge has the weight 1, and one that is there already stays as it is.
                Otherwise a repeated edge adds to the weight. The default is as it was read.
            undirected: Each edge goes both ways.
            skip_bad_rows: Leave out the rows that would be refused.

        Returns:
            A new graph, in which new nodes come last. This one is left as it was.

        Example:
            >>> graph = jr.from_edges({"user": ["Ada"], "item": ["tea"]})
            >>> graph.add_edges({"user": ["Bo"], "item": ["tea"]}).row_labels.tolist()
            ['Ada', 'Bo']
        """
        from jaxrank.files.changes import add_edges

        return add_edges(self, edges, source, target, weight, unweighted, undirected, skip_bad_rows)

    def remove_edges(
        self,
        edges: "Edges",
        source: str | int | None = None,
        target: str | int | None = None,
        *,
        undirected: bool | None = None,
        skip_bad_rows: bool = False,
    ) -> "Graph":
        """Take edges out, whatever their weights. Their nodes stay.

        Args:
            edges, source, target, undirected, skip_bad_rows: As in `add_edges`.

        Returns:
            A new graph. This one is left as it was.

        Raises:
            ValueError: If one of the edges is not in the graph.

        Example:
            >>> jr.prepare([[0, 1], [2, 0]]).remove_edges({"from": [0], "to": [1]}).weights.tolist()
            [2.0]
        """
        from jaxrank.files.changes import remove_edges

        return remove_edges(self, edges, source, target, undirected, skip_bad_rows)

    def with_room(self) -> "Graph":
        """Make room for changes now, as the first `add_edges` would, so that it compiles nothing.

        Returns:
            The same graph, which shares its compiled code with those that changes make of it.

        Example:
            >>> jr.prepare([[0, 1], [2, 0]]).with_room()
            Graph(shape=(2, 2), nnz=2)
        """
        from jaxrank.graphs.changing import check_changeable, with_room

        check_changeable(self)
        return with_room(self)

    def to_bcoo(self) -> BCOO:
        """Convert to JAX's own sparse type.

        Returns:
            A BCOO of the same entries, in the same order.

        Example:
            >>> jr.prepare([[0, 2]]).to_bcoo().todense().tolist()
            [[0.0, 2.0]]
        """
        indices = self.indices
        weights = jnp.where(indices[:, 0] == self.shape[0], 0, self.weights)
        return BCOO((weights, indices), shape=self.shape)

    def _stored(self, values: Array) -> Array:
        """Of one value for each entry that there is room for, those of the graph's own entries."""
        return resize(values.T, self.nnz).T

    def _reweighted(self, weights: AnyArray) -> Self:
        return replace(self, _matrix=reweighted(cast(Matrix, self._matrix), weights))


def reweighted(matrix: Matrix, weights: AnyArray) -> Matrix:
    """The same entries, with weights that are checked now if the host can see them."""
    check_weights("weights", matrix.rows, matrix.cols, weights)
    known = None if is_traced(weights) else concrete(weights)
    stored = stored_weights(weights if known is None else known, matrix.capacity)
    matrix = replace(matrix, weights=stored, degrees=None, symmetric=False, bases=(None, None))
    # Weights that the host could not check are left for each solve to check.
    return matrix if is_traced(matrix) or known is None else with_degrees(matrix)


def matrix_of(graph: Graph) -> AnyMatrix:
    return graph._matrix


def with_matrix(graph: Graph, matrix: AnyMatrix) -> Graph:
    """The same graph, with its entries stored in another way or another place."""
    if type(matrix) is type(graph._matrix):
        return replace(graph, _matrix=matrix)
    # Several networks have become one matrix, which has none of their names.
    return Graph(matrix, *(getattr(graph, x.name) for x in fields(Graph)[1:]))


def with_its_padding(graph: Graph) -> Graph:
    """The graph with its spare nodes and entries in view, so that those of like size are alike."""
    return Graph(graph._matrix, graph._matrix.shape, graph._matrix.capacity, graph.dtype)


def can_have_low_rank(graph: Graph) -> bool:
    return not is_traced(graph) and graph._matrix.is_checked and not graph._matrix.mesh


def with_vectors_set(graph: AnyGraph, bases: Bases, rank: int) -> AnyGraph:
    matrix = replace(graph._matrix, bases=resized(bases, graph._matrix.shape))
    return replace(graph, _matrix=matrix, _rank=rank)


def rank_of(graph: Graph) -> int:
    return graph._rank


def is_stacked(graph: Graph) -> bool:
    return graph._is_stacked


def check_single(name: str, graph: Graph) -> None:
    if graph._is_stacked and graph._matrix.rows.ndim > 1:
        raise ValueError(f"{name} is a stack of graphs; map over it with jax.vmap")


def is_labelled(graph: Graph) -> bool:
    return graph._kinds > 0


def ends_of(graph: Graph) -> Ends | None:
    """Masks of the sources and of the targets, if it is a list of edges with one set of labels."""
    return graph._ends


def as_listed(
    graph: Graph,
    labels: tuple[Labels, Labels],
    ends: Ends | None,
    summary: str,
    headings: tuple[str, ...],
    weighed_by: str | bool,
) -> Graph:
    """With all that a file or a table said of it. One object twice is one set of labels."""
    graph = replace(graph, _kinds=len(set(labels)), _labels=labels, _ends=ends)
    return replace(graph, summary=summary, _headings=headings, _weighed_by=weighed_by)


def labelled_like(graph: Graph, other: Graph) -> Graph:
    """With the labels of another graph that has the same nodes."""
    names = "_kinds", "_labels", "_ends", "_headings", "_weighed_by"
    return replace(graph, **{name: getattr(other, name) for name in names})


def headings_of(graph: Graph) -> tuple[str, ...]:
    """The names of the columns that its sources and its targets came from, if it has any."""
    return graph._headings


def weighed_by(graph: Graph) -> str | bool:
    return graph._weighed_by


def all_labels(graph: Graph) -> tuple[Labels, Labels] | None:
    """The labels of both sides, or None where a JAX function has left them behind."""
    return graph._labels if is_labelled(graph) else (Labels(graph.shape[0]), Labels(graph.shape[1]))


def side_labels(graph: Graph, side: Side) -> Labels:
    """The labels of one side. A graph that is not bipartite needs no `side`."""
    check_choice("side", side, ("rows", "cols", None))
    if (labels := all_labels(graph)) is None:
        raise ValueError(
            "labels do not pass through jit, grad or other JAX functions; use the original "
            "graph, or turn seeds into an array first, with graph.prior(seeds)"
        )
    if side is None and graph.bipartite:
        raise ValueError(
            f"the graph is bipartite, of shape {graph.shape}, so say which side is seeded: "
            'side="rows" or "cols"'
        )
    return labels[side == "cols"]


def by_label(
    graph: Graph,
    name: str,
    x: NodeValues | None,
    side: Side,
    lists_too: bool = False,
    skip_unknown: bool = False,
) -> NodeValues | None:
    """`x` in the order of that side's nodes. If it carries no labels, it is left as it is."""
    if not carries_labels(x, lists_too):
        return x
    values = aligned(name, x, side_labels(graph, side), skip_unknown)
    with np.errstate(over="ignore"):
        return values.astype(float_dtype(graph.dtype))


@jax.jit
@standard_promotion
def _product(matrix: AnyMatrix, x: Array) -> Array:
    y = multiply(for_multiplying(matrix), x[:, None] if x.ndim == 1 else x)
    # Nothing can be raised here for a traced entry that is out of range.
    y = jnp.where(matrix.is_in_range(), y, jnp.nan)
    return y[:, 0] if x.ndim == 1 else y
