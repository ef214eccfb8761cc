"""`Graph`: a matrix that is ready for solves, with any labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.sparse import BCOO
from jax.typing import ArrayLike
from numpy.typing import NDArray

from jaxrank.aligning import aligned, carries_labels
from jaxrank.arrays import as_real_array, concrete, float_dtype, is_traced, resize
from jaxrank.checks import as_vectors, check_choice
from jaxrank.entries import check_weights
from jaxrank.indexing import settle, stored_weights
from jaxrank.labels import Labels, Side
from jaxrank.products.matrix import Matrix
from jaxrank.products.multiply import multiply, ready
from jaxrank.tracing import standard_promotion


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["matrix", "ends"],
    meta_fields=["shape", "nnz", "dtype", "padded", "labelled"],
    drop_fields=["names", "summary"],
)
@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A sparse, non-negative matrix, indexed for fast products. Made by `prepare`.

    It is a pytree, so it passes through `jit`, `vmap` and `scan`. Its labels stay outside them.
    """

    matrix: Matrix
    shape: tuple[int, int]
    nnz: int
    dtype: np.dtype[Any]  # of the weights as given
    padded: bool = False  # `shape` and `nnz` count the padding of a stack
    labelled: bool = False
    names: tuple[Labels, Labels] | None = None  # one object twice, unless the graph is bipartite
    summary: str = ""  # how the file or table that it came from was understood
    # Of a list of edges with one set of labels: which nodes are sources, and which are targets.
    ends: tuple[Any, Any] | None = None

    def __repr__(self) -> str:
        return f"Graph(shape={self.shape}, nnz={self.nnz}{', labelled' * self.labelled})"

    def __matmul__(self, x: ArrayLike) -> Array:
        """The product with `x`, of shape (cols,) or (cols, batch). Traceable and differentiable."""
        self.check_single("graph")
        x = as_vectors({"x": self.by_label("x", x, "cols")}, self.shape[::-1])["x"]
        padded = resize(x.astype(float_dtype(self.dtype, x.dtype)), self.matrix.shape[1] - 1)
        return resize(_product(self.matrix, padded), self.shape[0])

    @property
    def T(self) -> Self:
        """The transpose. It shares this graph's arrays, and its order of entries."""
        names, ends = (pair and pair[::-1] for pair in (self.names, self.ends))
        return replace(self, matrix=self.matrix.T, shape=self.shape[::-1], names=names, ends=ends)

    @property
    def row_labels(self) -> NDArray[Any]:
        """The label of each row, or its index in a graph without labels."""
        return self.side_labels("rows").values

    @property
    def col_labels(self) -> NDArray[Any]:
        return self.side_labels("cols").values

    @property
    def bipartite(self) -> bool:
        """The rows and the columns are different things."""
        return self.names[0] is not self.names[1] if self.names else self.shape[0] != self.shape[1]

    @property
    def all_labels(self) -> tuple[Labels, Labels] | None:
        """Of both sides, or None where a JAX function has left them behind."""
        return self.names if self.labelled else (Labels(self.shape[0]), Labels(self.shape[1]))

    def side_labels(self, side: Side) -> Labels:
        """A graph that is not bipartite needs no `side`."""
        check_choice("side", side, ("rows", "cols", None))
        if (labels := self.all_labels) is None:
            raise ValueError(
                "labels do not pass through jit, grad or other JAX functions; use the original "
                "graph, or turn seeds into an array first, with graph.prior(seeds)"
            )
        if side is None and self.bipartite:
            raise ValueError(
                f"the graph is bipartite, of shape {self.shape}, so say which side is seeded: "
                'side="rows" or "cols"'
            )
        return labels[side == "cols"]

    def prior(self, seeds: Any, side: Side = None, *, skip_unknown: bool = False) -> NDArray[Any]:
        """A prior from labels, or from weights by label in a dict or a Series.

        A list of those, or a DataFrame indexed by label, gives a batch. With `skip_unknown`, labels
        that are not in the graph are left out.
        """
        named = seeds if carries_labels(seeds, lists_too=True) else np.ravel(seeds).tolist()
        return self.by_label("seeds", named, side, True, skip_unknown)

    def by_label(
        self, name: str, x: Any, side: Side, lists_too: bool = False, skip_unknown: bool = False
    ) -> Any:
        """`x` in the order of that side's nodes. If it carries no labels, it is left as it is."""
        if not carries_labels(x, lists_too):
            return x
        values = aligned(name, x, self.side_labels(side), skip_unknown)
        with np.errstate(over="ignore"):
            return values.astype(float_dtype(self.dtype))

    def with_labels(self, labels: Iterable[Any], col_labels: Iterable[Any] | None = None) -> Self:
        """With a label for each node, or for each row and each column of a bipartite graph."""
        rows = Labels.checked("labels", labels, self.shape[0])
        if col_labels is None and self.shape[0] != self.shape[1]:
            raise ValueError(f"a graph of shape {self.shape} needs col_labels too")
        cols = (
            rows if col_labels is None else Labels.checked("col_labels", col_labels, self.shape[1])
        )
        return replace(self, labelled=True, names=(rows, cols))

    @property
    def indices(self) -> Array:
        """The row and column of each stored entry, of shape (nnz, 2). Padding lies at `shape`."""
        pairs = jnp.stack([self.matrix.rows, self.matrix.cols], axis=-1)
        return jnp.minimum(pairs[..., : self.nnz, :], jnp.array(self.shape, pairs.dtype))

    @property
    def weights(self) -> Array:
        """The weight of each stored entry, of shape (nnz,)."""
        if self.matrix.weights is None:
            return jnp.ones(self.nnz, float_dtype(self.dtype))
        return jnp.asarray(resize(self.matrix.weights.T, self.nnz).T, float_dtype(self.dtype))

    def with_weights(self, weights: ArrayLike) -> Self:
        """The same entries with other weights, of shape (nnz,). Traceable and differentiable."""
        self.check_single("graph")
        if self.labelled and hasattr(weights, "iloc"):
            raise ValueError(
                "weights is a pandas object, but a labelled graph's entries are not in a table's "
                "order; pass an array in the order of graph.indices, or use jr.from_edges again"
            )
        given = as_real_array("weights", weights)
        if given.shape != (self.nnz,):
            raise ValueError(f"weights must have shape ({self.nnz},), but has shape {given.shape}")
        check_weights("weights", self.matrix.rows, self.matrix.cols, given)
        known = None if is_traced(given) else concrete(given)
        stored = stored_weights(given if known is None else known, len(self.matrix.rows))
        matrix = replace(self.matrix, weights=stored, degrees=None, symmetric=False)
        # Weights that the host could not check are left for each solve to check.
        if not is_traced(matrix) and known is not None:
            matrix = settle(matrix)
        return replace(self, matrix=matrix, dtype=given.dtype)

    def check_single(self, name: str) -> None:
        if self.padded and self.matrix.rows.ndim > 1:
            raise ValueError(f"{name} is a stack of graphs; map over it with jax.vmap")

    def to_bcoo(self) -> BCOO:
        """The same entries as a BCOO."""
        indices = self.indices
        weights = jnp.where(indices[:, 0] == self.shape[0], 0, self.weights)
        return BCOO((weights, indices), shape=self.shape)


@jax.jit
@standard_promotion
def _product(matrix: Matrix, x: Array) -> Array:
    columns = jnp.pad(x[:, None] if x.ndim == 1 else x, [(0, 1), (0, 0)])
    y = multiply(ready(matrix), columns)[:-1]
    # Nothing can be raised here for a stray entry of a traced matrix.
    y = y if matrix.degrees is not None else jnp.where((matrix.rows >= 0).all(), y, jnp.nan)
    return y[:, 0] if x.ndim == 1 else y
