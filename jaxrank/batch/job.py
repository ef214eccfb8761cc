"""What a batch job is asked for, checked, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
import scipy.sparse
from jax import Array
from jax.experimental.sparse import BCOO, BCSR
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jaxrank.arrays import as_real_array, first_true, float_dtype, not_finite
from jaxrank.checks import check_choice
from jaxrank.entries import check_indices, classify, read_entries
from jaxrank.graph import Graph, as_graph

Model = Callable[[Graph, Any], Array]
Side = Literal["rows", "cols"] | None


class TopK(NamedTuple):
    """The best nodes for each of a run of seeds, on the host.

    Attributes:
        indices: Of shape (seeds, k), best first. An empty slot holds −1.
        scores: Of the same shape. An empty slot holds 0.
        failed: The positions in `seeds` of those whose solve failed. Their slots are all empty.
        start: The position in `seeds` of the first row.
    """

    indices: NDArray[np.int32]
    scores: NDArray[Any]
    failed: NDArray[np.int64]
    start: int = 0


@dataclass(frozen=True)
class Job:
    model: Model  # jitted, so that it is traced once
    graph: Graph
    seeds: NDArray[Any]  # each seed's node, or its row in a matrix of priors
    priors: csr_array  # one row for each seed
    exclude: csr_array | None
    k: int
    threshold: float

    def tile_of_priors(self, width: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((self.priors.shape[1], width), self.priors.dtype)

    def check_model(self, width: int) -> None:
        """That it returns scores, and that `exclude` fits them."""
        scores = jax.eval_shape(self.model, self.graph, self.tile_of_priors(width))
        if not isinstance(scores, jax.ShapeDtypeStruct) or scores.shape[1:] != (width,):
            found = getattr(scores, "shape", f"a {type(scores).__name__}")
            raise ValueError(
                f"model must return an array of shape (nodes, {width}) for {width} priors, such "
                f"as a result's .scores, .rows or .cols, but returns {found}"
            )
        wanted = (len(self.seeds), scores.shape[0])
        if self.exclude is not None and self.exclude.shape != wanted:
            raise ValueError(
                f"exclude must have shape {wanted}, seeds × scored nodes, "
                f"but has shape {self.exclude.shape}"
            )


def define_job(
    model: Model, graph: Any, seeds: Any, k: int, exclude: Any, side: Side, threshold: float | None
) -> Job:
    if not callable(model):
        raise ValueError(f"model must be a function of (graph, priors), not {model!r:.80}")
    k = as_count("k", k)
    lowest = as_real_array("threshold", -math.inf if threshold is None else threshold)
    if lowest.shape or math.isnan(lowest):
        raise ValueError(f"threshold must be a number, not {threshold!r}")
    check_choice("side", side, ("rows", "cols", None))
    graph = as_graph("graph", graph)
    if side is None and graph.shape[0] != graph.shape[1]:
        raise ValueError(
            f'the graph has shape {graph.shape}, so say which side is seeded: side="rows" or "cols"'
        )

    size, dtype = graph.shape[side == "cols"], float_dtype(graph.dtype)
    if isinstance(seeds, BCOO | BCSR) or scipy.sparse.issparse(seeds):
        priors = _as_priors(seeds, size, graph.dtype)
        nodes = np.arange(priors.shape[0])
    else:
        nodes = _as_nodes(seeds, size)
        ones = np.ones(len(nodes), dtype), nodes, np.arange(len(nodes) + 1)
        priors = csr_array(ones, shape=(len(nodes), size))
    if exclude is not None:
        exclude = _as_csr("exclude", exclude, lambda weights: weights != 0)
    return Job(jax.jit(lambda *both: model(*both)), graph, nodes, priors, exclude, k, float(lowest))


def as_count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, but is {value!r}")
    return int(value)


def _as_nodes(seeds: Any, size: int) -> NDArray[Any]:
    nodes = np.asarray(seeds)
    if nodes.ndim != 1 or (nodes.size and not np.issubdtype(nodes.dtype, np.integer)):
        raise ValueError(
            "seeds must be a vector of node indices, or a sparse matrix with one prior in each "
            f"row, but has shape {nodes.shape} and dtype {nodes.dtype}"
        )
    if (at := first_true((nodes < 0) | (nodes >= size))) is not None:
        raise ValueError(f"seeds{list(at)} is {nodes[at]}, but there are {size} nodes to seed")
    return nodes.astype(np.int64)


def _as_priors(seeds: Any, size: int, graph_dtype: Any) -> csr_array:
    dtype = float_dtype(graph_dtype, seeds.dtype)
    priors = _as_csr("seeds", seeds, lambda weights: weights.astype(np.float64))
    if priors.shape[1] != size:
        raise ValueError(
            f"seeds must have a column for each of the {size} nodes to seed, "
            f"but has shape {priors.shape}"
        )
    if (at := first_true(not_finite(priors.data, dtype))) is not None:
        row = np.searchsorted(priors.indptr, at[0], side="right") - 1
        raise ValueError(
            f"seeds must be finite in {dtype}, but seeds[{row}, {priors.indices[at]}] is "
            f"{priors.data[at]}"
        )
    return priors.astype(dtype)


def _as_csr(name: str, matrix: Any, convert: Callable[[NDArray[Any]], Any]) -> csr_array:
    """In canonical form: sorted, with repeats added up and no stored zeros."""
    entries = read_entries(name, matrix)
    rows, cols, weights, shape = entries = entries._replace(weights=np.asarray(entries.weights))
    padding, stray = classify(entries)
    check_indices(name, entries, stray)
    canonical = csr_array((convert(weights[~padding]), (rows[~padding], cols[~padding])), shape)
    canonical.eliminate_zeros()
    return canonical
