"""Different small graphs, padded to one size and stacked for `vmap`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import overload

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrank.base.arrays import AnyArray, as_operand, as_real_array, float_dtype, resize, to_device
from jaxrank.base.checks import as_count
from jaxrank.base.limits import check_size
from jaxrank.graphs.aligning import NodeValues, aligned, carries_labels, is_frame
from jaxrank.graphs.graph import Graph, all_labels, ends_of
from jaxrank.graphs.labels import Labels, Side
from jaxrank.graphs.preparing import MatrixLike, as_graph, checked_entries
from jaxrank.products.indexing import index_to_fit


@dataclass(frozen=True, eq=False)
class Stack:
    """Graphs of one padded size. `stack` makes one.

    Attributes:
        graphs: A `Graph` with a leading axis, to map over with `vmap` or `scan`.
        shapes: Each graph's own shape.
        edge_counts: Each graph's own number of stored entries.

    Example:
        >>> batch = jr.stack([[[1]], [[1, 1], [1, 1]], [[0, 1], [0, 0]]])
        >>> len(batch), batch[1], batch[[2, 0]].edge_counts
        (3, Graph(shape=(2, 2), nnz=4), [1, 1])
    """

    graphs: Graph
    shapes: Sequence[tuple[int, int]]
    edge_counts: Sequence[int]
    _labels: Sequence[tuple[Labels, Labels] | None] = field(repr=False)

    def __len__(self) -> int:
        return len(self.shapes)

    @overload
    def __getitem__(self, chosen: int) -> Graph: ...

    @overload
    def __getitem__(self, chosen: slice | Sequence[int] | AnyArray) -> "Stack": ...

    def __getitem__(self, chosen: int | slice | Sequence[int] | AnyArray) -> "Graph | Stack":
        """One graph at the padded size, or for several a smaller stack of that same size."""
        places = np.arange(len(self))[chosen if isinstance(chosen, slice) else np.asarray(chosen)]
        graphs = jax.tree.map(lambda x: x[places], self.graphs)
        if not places.ndim:
            return graphs
        return Stack(
            graphs,
            [self.shapes[i] for i in places],
            [self.edge_counts[i] for i in places],
            [self._labels[i] for i in places],
        )

    def pad_edges(self, arrays: Sequence[ArrayLike]) -> Array:
        """Pad each graph's edge features with zeros, and stack them.

        Args:
            arrays: Each has a row for each stored entry of its graph, in the order of `indices`.

        Returns:
            An array of shape (graphs, padded entries, …).

        Example:
            >>> jr.stack([[[1]], [[0, 1], [1, 0]]]).pad_edges([[5], [6, 7]]).tolist()
            [[5, 0], [6, 7]]
        """
        return _stacked(arrays, self.edge_counts, self.graphs.nnz, "entries")

    def pad(self, arrays: Sequence[NodeValues], side: Side = "rows") -> Array:
        """Pad one array for each graph with zeros, and stack them.

        Args:
            arrays: Each has a row for each node of its graph. A dict, a Series or a DataFrame is
                matched to the nodes by label.
            side: Whether those nodes are the "rows" or the "cols".

        Returns:
            An array of shape (graphs, padded nodes, …).

        Example:
            >>> jr.stack([[[1]], [[1, 1], [1, 1]]]).pad([[5], [6, 7]]).tolist()
            [[5, 0], [6, 7]]
        """
        given, sizes = list(arrays), self._sizes(side)
        for at, (x, size, labels) in enumerate(zip(given, sizes, self._labels, strict=False)):
            if carries_labels(x, lists_too=False):
                own = labels[side == "cols"] if labels else Labels(size)
                given[at] = aligned(f"arrays[{at}]", x, own)
        return _stacked(given, sizes, self.graphs.shape[side == "cols"], str(side))

    def crop(self, stacked: ArrayLike, side: Side = "rows") -> list[np.ndarray]:
        """Undo `pad`.

        Args:
            stacked: Of shape (graphs, padded nodes, …).
            side: As in `pad`.

        Returns:
            A NumPy array for each graph.

        Example:
            >>> [x.tolist() for x in jr.stack([[[1]], [[1, 1], [1, 1]]]).crop([[5, 0], [6, 7]])]
            [[5], [6, 7]]
        """
        return [x[:size] for x, size in zip(np.asarray(stacked), self._sizes(side), strict=True)]

    def mask(self, side: Side = "rows") -> Array:
        """Mark the nodes that are not padding.

        Args:
            side: As in `pad`.

        Returns:
            Booleans of shape (graphs, padded nodes).

        Example:
            >>> jr.stack([[[1]], [[1, 1], [1, 1]]]).mask().tolist()
            [[True, False], [True, True]]
        """
        return self.pad([np.ones(size, bool) for size in self._sizes(side)], side)

    def _sizes(self, side: Side) -> list[int]:
        if side not in ("rows", "cols"):
            raise ValueError(f'side must be "rows" or "cols", not {side!r}')
        return [shape[side == "cols"] for shape in self.shapes]


def _stacked(arrays: Iterable[object], sizes: Sequence[int], room: int, what: str) -> Array:
    parts = [np.asarray(as_real_array("arrays", x)) for x in arrays]
    if (found := [x.shape[:1] for x in parts]) != [(size,) for size in sizes]:
        raise ValueError(
            f"arrays must have the lengths {sizes!r:.80}, one for each graph's "
            f"{what}, but have {[sum(x) for x in found]!r:.80}"
        )
    padded = np.stack([resize(x, room) for x in parts])
    return to_device(as_operand(padded))


def stack(
    graphs: Sequence[MatrixLike], shape: int | tuple[int, int] | None = None, nnz: int | None = None
) -> Stack:
    """Pad different graphs to one size, and stack them for `vmap`.

    Padding nodes score 0 and take no share of any prior. Stacks of one size and number share their
    compiled code.

    Args:
        graphs: Each a `Graph`, or anything that `prepare` takes.
        shape: The padded shape. By default the largest, rounded up to powers of two.
        nnz: The same for the stored entries.

    Returns:
        A `Stack`.

    Example:
        >>> import jax
        >>> batch = jr.stack([[[0, 1], [1, 0]], [[0, 1, 0], [0, 0, 1], [0, 0, 0]]])
        >>> scores = jax.vmap(lambda graph: jr.pagerank(graph, alpha=0.5).scores)(batch.graphs)
        >>> print(*(x.round(3) for x in batch.crop(scores)))
        [0.5 0.5] [0.235 0.353 0.412]
    """
    graphs = [as_graph(f"graphs[{i}]", x) if is_frame(x) else x for i, x in enumerate(graphs)]
    parts = [checked_entries(f"graphs[{i}]", graph) for i, graph in enumerate(graphs)]
    if not parts:
        raise ValueError("graphs is empty")
    needs = np.max([(*part.shape, len(part.rows)) for part in parts], axis=0).tolist()
    rows, cols, entries = (1 << max(need - 1, 0).bit_length() for need in needs)
    if shape is not None:
        rows, cols = (as_count("shape", x) for x in np.broadcast_to(shape, 2))
    entries = entries if nnz is None else as_count("nnz", nnz)
    check_size("a stacked graph", rows=rows, columns=cols, entries=entries)
    if np.greater(needs, (rows, cols, entries)).any():
        raise ValueError(
            f"these graphs need shape=({needs[0]}, {needs[1]}) and nnz={needs[2]}, "
            f"but got shape=({rows}, {cols}) and nnz={entries}"
        )
    matrices = [index_to_fit(part, (rows, cols), entries) for part in parts]
    matrix = to_device(jax.tree.map(lambda *leaves: np.stack(leaves), *matrices))
    dtype = float_dtype(*(part.weights.dtype for part in parts))
    graph = Graph(matrix, (rows, cols), entries, dtype, _is_stacked=True)
    labels = [all_labels(x) if isinstance(x, Graph) else None for x in graphs]
    stacked = Stack(graph, [x.shape for x in parts], [len(x.rows) for x in parts], labels)
    ends = [ends_of(x) if isinstance(x, Graph) else None for x in graphs]
    if not any(ends):
        return stacked
    whole = [[np.ones(size, bool) for size in part.shape] for part in parts]
    sources, targets = zip(*(x or y for x, y in zip(ends, whole, strict=True)), strict=True)
    padded = stacked.pad(sources, "rows"), stacked.pad(targets, "cols")
    return replace(stacked, graphs=replace(graph, _ends=padded))
