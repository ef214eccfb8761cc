"""`Graph`, and `prepare`, which makes one."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.sparse import BCOO
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxrank.arrays import as_real_array, concrete, float_dtype, is_traced, resize
from jaxrank.entries import Entries, check_indices, check_weights, classify, read_entries
from jaxrank.indexing import index_on_device, index_on_host, index_on_mesh, settle, stored_weights
from jaxrank.products.matrix import Matrix
from jaxrank.products.meshes import as_auto_mesh


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A sparse, non-negative matrix, indexed for fast products. Made by `prepare`.

    It is a pytree, so it passes through `jit`, `vmap` and `scan`.
    """

    matrix: Matrix
    shape: tuple[int, int] = field(metadata={"static": True})
    nnz: int = field(metadata={"static": True})
    dtype: np.dtype[Any] = field(metadata={"static": True})  # of the weights as given

    def __repr__(self) -> str:
        return f"Graph(shape={self.shape}, nnz={self.nnz})"

    @property
    def T(self) -> Self:
        """The transpose. It shares this graph's arrays, and its order of entries."""
        return replace(self, matrix=self.matrix.T, shape=self.shape[::-1])

    @property
    def indices(self) -> Array:
        """The row and column of each stored entry, of shape (nnz, 2). Padding lies at `shape`."""
        pairs = jnp.stack([self.matrix.rows, self.matrix.cols], axis=1)
        return jnp.minimum(pairs[: self.nnz], jnp.array(self.shape, pairs.dtype))

    @property
    def weights(self) -> Array:
        """The weight of each stored entry, of shape (nnz,)."""
        if self.matrix.weights is None:
            return jnp.ones(self.nnz, float_dtype(self.dtype))
        return jnp.asarray(resize(self.matrix.weights, self.nnz), float_dtype(self.dtype))

    def with_weights(self, weights: ArrayLike) -> Self:
        """The same entries with other weights, of shape (nnz,). Traceable and differentiable."""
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

    def to_bcoo(self) -> BCOO:
        """The same entries as a BCOO."""
        indices = self.indices
        weights = jnp.where(indices[:, 0] == self.shape[0], 0, self.weights)
        return BCOO((weights, indices), shape=self.shape)


def prepare(W: Any, mesh: Mesh | None = None) -> Graph:
    """Index a matrix once, for any number of fast solves.

    Args:
        W: A BCOO, a BCSR, any SciPy sparse matrix or a dense array, with non-negative weights.
            Repeated entries add up.
        mesh: Split the entries evenly over these devices, for a graph that one cannot hold.
            Under `jax.distributed`, every process passes the same W.

    Example:
        >>> jr.prepare([[1, 0, 2], [0, 3, 0]])
        Graph(shape=(2, 3), nnz=3)
    """
    if mesh is None:
        return as_graph("W", W)
    entries = _entries_to_split("W", W)
    matrix = index_on_mesh(entries, as_auto_mesh(mesh), whole=True)
    return Graph(matrix, entries.shape, len(entries.rows), entries.weights.dtype)


def prepare_shares(share: Any, mesh: Mesh) -> Graph:
    """One graph from the entries that the processes of `jax.distributed` each loaded.

    Every process calls this with a matrix of the whole graph's shape that holds its own entries,
    and the graph is their sum. Its entries go device by device, each padded to the same number.
    """
    entries = _entries_to_split("share", share)
    matrix = index_on_mesh(entries, as_auto_mesh(mesh), whole=False)
    return Graph(matrix, entries.shape, len(matrix.rows), entries.weights.dtype)


def as_graph(name: str, source: Any) -> Graph:
    """`prepare`, with the caller's name for the argument in any error."""
    if isinstance(source, Graph):
        return source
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


def _checked(name: str, entries: Entries) -> Entries:
    """With the weights on the host, or 0 where they are traced."""
    values = concrete(entries.weights)
    known = entries._replace(weights=0 if values is None else values)
    check_indices(name, entries, classify(known)[1])
    check_weights(name, entries.rows, entries.cols, entries.weights)
    return known


def _entries_to_split(name: str, source: Any) -> Entries:
    entries = read_entries(name, source.to_bcoo() if isinstance(source, Graph) else source)
    if is_traced(entries[:3]):
        raise ValueError(
            f"{name} is traced, so it cannot be split; prepare it outside jit and grad, and pass "
            "new weights through with_weights"
        )
    return _checked(name, entries)
