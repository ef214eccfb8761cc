"""A job's seeds, in any form that users give them, as one sparse prior in each row."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCOO, BCSR
from scipy.sparse import csr_array

from jaxrank.base.arrays import first_true, float_dtype, not_finite
from jaxrank.graphs.aligning import (
    NodeValues,
    as_groups,
    as_nodes,
    frame_axis,
    frame_values,
    is_frame,
    sparse_priors,
)
from jaxrank.graphs.graph import Graph, is_labelled, side_labels
from jaxrank.graphs.labels import Labels, as_names
from jaxrank.graphs.preparing import MatrixLike, as_csr

SKIP = "skip_unknown=True"


class Seeds(NamedTuple):
    """One prior for each seed.

    Attributes:
        priors: Of shape (seeds, nodes).
        numbers: Each seed's node, or its row in a matrix of priors.
        labels: What each seed is called. Without names, that is its position.
        drawn_from: All the labels of the seeds' kind, if they have labels.
        from_matrix: They came as the rows of a matrix, which another matrix can match by position.
    """

    priors: csr_array
    numbers: np.ndarray
    labels: Labels
    drawn_from: Labels | None = None
    from_matrix: bool = False


def read_seeds(
    seeds: NodeValues | MatrixLike, nodes: Labels, graph_dtype: np.dtype, skip_unknown: bool
) -> Seeds:
    """`nodes` are the labels of the side that is seeded."""
    seeds, dtype = as_nodes("seeds", seeds, nodes), float_dtype(graph_dtype)
    if isinstance(seeds, BCOO | BCSR | Graph) or scipy.sparse.issparse(seeds) or is_frame(seeds):
        priors, own = _rows_of(seeds, nodes, skip_unknown)
        dtype = float_dtype(graph_dtype, getattr(seeds, "dtype", None))
        count = priors.shape[0]
        return Seeds(_finite(priors, dtype), np.arange(count), own or Labels(count), own, True)
    if isinstance(seeds, Mapping) or (nodes.names is not None and isinstance(seeds, list)):
        groups, batched = as_groups("seeds", seeds, nodes)
        if batched or isinstance(seeds, Mapping):
            priors = sparse_priors("seeds", groups, nodes, skip_unknown, SKIP)
            priors.eliminate_zeros()
            return Seeds(_finite(priors, dtype), np.arange(len(groups)), Labels(len(groups)))
    found = nodes.positions("seeds", seeds, skip_unknown)
    found = found[found >= 0]
    ones = np.ones(len(found), dtype), found, np.arange(len(found) + 1)
    priors = csr_array(ones, shape=(len(found), len(nodes)))
    return Seeds(priors, found, nodes.subset(found), nodes)


def _rows_of(
    seeds: MatrixLike, nodes: Labels, skip_unknown: bool
) -> tuple[csr_array, Labels | None]:
    """The priors, and the labels of their rows if they have any."""
    if is_frame(seeds):
        matrix, own = csr_array(frame_values("seeds", seeds)), as_names(seeds.index)
        labels = Labels(len(own), own), frame_axis("seeds", seeds, "columns", nodes)
    else:
        matrix = as_csr("seeds", seeds, lambda weights: weights.astype(np.float64))
        if not (isinstance(seeds, Graph) and is_labelled(seeds) and nodes.names is not None):
            if matrix.shape[1] != len(nodes):
                raise ValueError(
                    f"seeds must have a column for each of the {len(nodes)} nodes to seed, "
                    f"but has shape {matrix.shape}"
                )
            return matrix, None
        labels = side_labels(seeds, "rows"), seeds.col_labels.tolist()
    places = nodes.positions("seeds", labels[1], skip_unknown)
    return with_columns_at(matrix, places, len(nodes)), labels[0]


def _finite(priors: csr_array, dtype: np.dtype) -> csr_array:
    if (at := first_true(not_finite(priors.data, dtype))) is not None:
        row = np.searchsorted(priors.indptr, at[0], side="right") - 1
        raise ValueError(
            f"seeds must be finite in {dtype}, but seeds[{row}, {priors.indices[at]}] is "
            f"{priors.data[at]}"
        )
    return priors.astype(dtype)


def with_columns_at(matrix: csr_array, places: np.ndarray, size: int) -> csr_array:
    """With each column moved to its place among `size`, or dropped if that is −1."""
    entries = matrix.tocoo()
    kept = places[entries.col] >= 0
    moved = entries.data[kept], (entries.row[kept], places[entries.col[kept]])
    return csr_array(moved, shape=(matrix.shape[0], size))
