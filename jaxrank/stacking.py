"""Different small graphs, padded to one size and stacked for `vmap`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrank.aligning import aligned, carries_labels, is_frame
from jaxrank.arrays import as_real_array, float_dtype, resize, to_device
from jaxrank.checks import as_count
from jaxrank.graph import Graph
from jaxrank.indexing import index_to_fit
from jaxrank.labels import Labels, Side
from jaxrank.limits import check_size
from jaxrank.preparing import as_graph, concrete_entries


@dataclass(frozen=True, eq=False)
class Stack:
    """Graphs of one padded size. Made by `stack`.

    Attributes:
        graphs: A `Graph` with a leading axis, to map over with `vmap` or `scan`.
        shapes: Each graph's own shape.
        names: The labels of each graph's rows and columns, or None if it has none.
    """

    graphs: Graph
    shapes: Sequence[tuple[int, int]]
    names: Sequence[tuple[Labels, Labels] | None]

    def pad(self, arrays: Sequence[Any], side: Side = "rows") -> Array:
        """One array for each graph, with a row for each node, padded with zeros and stacked.

        A dict, a Series or a DataFrame is matched to its graph by label.
        """
        given = list(arrays)
        for at, (x, size, names) in enumerate(
            zip(given, self._sizes(side), self.names, strict=False)
        ):
            if carries_labels(x, lists_too=False):
                labels = names[side == "cols"] if names else Labels(size)
                given[at] = aligned(f"arrays[{at}]", x, labels)
        given = [np.asarray(as_real_array("arrays", x)) for x in given]
        if (found := [x.shape[:1] for x in given]) != [(size,) for size in self._sizes(side)]:
            raise ValueError(
                f"arrays must have the lengths {self._sizes(side)!r:.80}, one for each graph's "
                f"{side}, but have {[sum(x) for x in found]!r:.80}"
            )
        return to_device(np.stack([resize(x, self.graphs.shape[side == "cols"]) for x in given]))

    def crop(self, stacked: ArrayLike, side: Side = "rows") -> list[Any]:
        """The reverse of `pad`, on the host."""
        return [x[:size] for x, size in zip(np.asarray(stacked), self._sizes(side), strict=True)]

    def mask(self, side: Side = "rows") -> Array:
        """True on the nodes that are not padding, of shape (graphs, nodes)."""
        return self.pad([np.ones(size, bool) for size in self._sizes(side)], side)

    def _sizes(self, side: Side) -> list[int]:
        if side not in ("rows", "cols"):
            raise ValueError(f'side must be "rows" or "cols", not {side!r}')
        return [shape[side == "cols"] for shape in self.shapes]


def stack(
    graphs: Sequence[Any], shape: int | tuple[int, int] | None = None, nnz: int | None = None
) -> Stack:
    """Pad different graphs to one size, and stack them for `vmap`.

    Padding nodes score 0 and take no share of any prior. Stacks of one size and number share their
    compiled code.

    Args:
        graphs: Each a `Graph`, or anything that `prepare` takes.
        shape: The padded shape. By default the largest, rounded up to powers of two.
        nnz: The same for the stored entries.

    Example:
        >>> import jax
        >>> batch = jr.stack([[[0, 1], [1, 0]], [[0, 1, 0], [0, 0, 1], [0, 0, 0]]])
        >>> scores = jax.vmap(lambda graph: jr.pagerank(graph, alpha=0.5).scores)(batch.graphs)
        >>> print(*(x.round(3) for x in batch.crop(scores)))
        [0.5 0.5] [0.235 0.353 0.412]
    """
    graphs = [as_graph(f"graphs[{i}]", x) if is_frame(x) else x for i, x in enumerate(graphs)]
    parts = [concrete_entries(f"graphs[{i}]", graph) for i, graph in enumerate(graphs)]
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
    graph = Graph(matrix, (rows, cols), entries, dtype, padded=True)
    stacked = Stack(
        graph, [part.shape for part in parts], [getattr(x, "names", None) for x in graphs]
    )
    ends = [getattr(x, "ends", None) for x in graphs]
    if not any(ends):
        return stacked
    ends = [
        x or [np.ones(n, bool) for n in part.shape] for x, part in zip(ends, parts, strict=True)
    ]
    sources, targets = zip(*ends, strict=True)
    padded = stacked.pad(sources, "rows"), stacked.pad(targets, "cols")
    return replace(stacked, graphs=replace(graph, ends=padded))
