"""A graph from the pair of index vectors that graph neural networks use."""

import numpy as np
from jax.experimental.sparse import BCOO
from jax.typing import ArrayLike
from scipy.sparse import coo_array

from jaxrank.base.arrays import as_operand, as_real_array, concrete, first_true
from jaxrank.base.checks import as_count
from jaxrank.base.limits import check_size
from jaxrank.graphs.graph import Graph
from jaxrank.graphs.preparing import as_graph_on_device


def from_edge_index(
    edge_index: ArrayLike,
    edge_weight: ArrayLike | None = None,
    num_nodes: int | tuple[int, int] | None = None,
) -> Graph:
    """Make a graph in which W[i, j] is the edge i → j. It is traceable.

    `propagate` has each row gather from its columns, so to send along the edges, give it `.T`.

    Args:
        edge_index: The sources above the targets, of shape (2, edges). Repeated edges add up.
        edge_weight: One for each edge, or None for ones. It may have a gradient.
        num_nodes: How many nodes there are, or how many sources and targets. By default it is one
            more than the highest index, which a traced `edge_index` cannot show.

    Returns:
        A `Graph` whose entries are the edges, in their order.

    Example:
        >>> jr.from_edge_index([[0, 1], [1, 2]], [5.0, 7.0]).to_bcoo().todense().tolist()
        [[0.0, 5.0, 0.0], [0.0, 0.0, 7.0], [0.0, 0.0, 0.0]]
    """
    ends = as_real_array("edge_index", edge_index)
    if ends.ndim != 2 or len(ends) != 2 or (ends.size and ends.dtype.kind not in "iu"):
        raise ValueError(
            f"edge_index must be 32-bit indices of shape (2, edges), but has shape {ends.shape} "
            f"and dtype {ends.dtype}"
        )
    known, count = concrete(ends), ends.shape[1]
    if num_nodes is None:
        if known is None:
            raise ValueError("edge_index is traced, so pass num_nodes")
        num_nodes = int(known.max(initial=0)) + 1
    rows, cols = (as_count("num_nodes", x) for x in np.broadcast_to(num_nodes, 2))
    check_size("edge_index", rows=rows, columns=cols, edges=count)
    if known is not None and (at := first_true((known.T < 0) | ((rows, cols) <= known.T))):
        raise ValueError(
            f"edge_index[{at[1]}, {at[0]}] is {known.T[at]}, but there are "
            f"{(rows, cols)[at[1]]} nodes"
        )
    given = np.ones(count, bool) if edge_weight is None else edge_weight
    if (weights := as_real_array("edge_weight", given)).shape != (count,):
        raise ValueError(f"edge_weight must have shape ({count},), but has shape {weights.shape}")
    pairs = (ends if known is None else known.astype(np.int32)).T
    # A BCOO would compile for each new length, but SciPy takes only full floats from the host.
    is_on_host = known is not None and isinstance(weights, np.ndarray) and weights.itemsize != 2
    if is_on_host:
        return as_graph_on_device("edge_weight", coo_array((weights, pairs.T), (rows, cols)))
    stored = as_operand(weights), as_operand(pairs)
    return as_graph_on_device("edge_weight", BCOO(stored, shape=(rows, cols)))
