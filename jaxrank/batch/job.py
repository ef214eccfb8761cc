"""What a batch job is asked for, checked, and what it gives back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from jax import Array
from jax.experimental.sparse import BCOO, BCSR
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jaxrank.arrays import as_real_array, first_true, float_dtype, not_finite
from jaxrank.checks import as_count, check_choice
from jaxrank.entries import check_indices, classify, read_entries
from jaxrank.extras import need
from jaxrank.graph import Graph
from jaxrank.labels import Labels, Side, as_groups
from jaxrank.learning.layer import Layer
from jaxrank.preparing import as_graph, concrete_entries, prepare

Model = Callable[[Graph, Any], Array]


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
    names: tuple[Labels, Labels] | None = None  # of the seeds, and of the scored nodes

    def to_table(self) -> Any:
        """A pandas DataFrame of `seed`, `rank`, `node` and `score`, for each filled slot."""
        return need("pandas", "to_table").DataFrame(self.to_columns())

    def to_columns(self) -> dict[str, Any]:
        """The columns of `to_table`, as NumPy arrays."""
        rows, places = np.nonzero(self.indices >= 0)
        seeds, nodes = self.names or (Labels(0), Labels(0))
        return {
            "seed": seeds.at(self.start + rows),
            "rank": (places + 1).astype(np.int32),
            "node": nodes.at(self.indices[rows, places]),
            "score": self.scores[rows, places],
        }


@dataclass(frozen=True)
class Job:
    eager_model: Model
    graph: Graph
    seeds: NDArray[Any]  # each seed's node, or its row in a matrix of priors
    priors: csr_array  # one row for each seed
    exclude: csr_array | None
    k: int
    threshold: float
    seed_labels: Labels
    scored: Side

    @cached_property
    def model(self) -> Model:
        """Jitted, so that it is traced once."""
        return jax.jit(self.eager_model)

    @cached_property
    def names(self) -> tuple[Labels, Labels]:
        """Of the seeds, and of the scored nodes."""
        return self.seed_labels, self.graph.side_labels(self.scored or "cols")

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
        if self.graph.labelled and scores.shape[0] != len(self.names[1]):
            raise ValueError(
                f"model returns {scores.shape[0]} scores, but the graph has {len(self.names[1])} "
                f'{self.scored or "cols"} to label them with; pass scored="rows" or "cols"'
            )
        wanted = (len(self.seeds), scores.shape[0])
        if self.exclude is not None and self.exclude.shape != wanted:
            raise ValueError(
                f"exclude must have shape {wanted}, seeds × scored nodes, "
                f"but has shape {self.exclude.shape}"
            )


def define_job(
    model: Model,
    graph: Any,
    seeds: Any,
    k: int,
    exclude: Any,
    side: Side,
    scored: Side,
    threshold: float | None,
) -> Job:
    if not callable(model):
        raise ValueError(f"model must be a function of (graph, priors), not {model!r:.80}")
    k = as_count("k", k)
    lowest = as_real_array("threshold", -math.inf if threshold is None else threshold)
    if lowest.shape or math.isnan(lowest):
        raise ValueError(f"threshold must be a number, not {threshold!r}")
    check_choice("scored", scored, ("rows", "cols", None))
    graph = prepare(as_graph("graph", graph))
    labels = graph.side_labels(side)
    coupled = isinstance(model, Layer) and model.ranker == "birank"
    if scored is None and graph.labelled and graph.bipartite and not coupled:
        scored = _scored_side(model, graph, len(labels))

    if (priors := _given_priors(seeds, labels, graph.dtype)) is not None:
        nodes, seed_labels = np.arange(priors.shape[0]), Labels(priors.shape[0])
    else:
        nodes = labels.positions("seeds", seeds)
        ones = np.ones(len(nodes), float_dtype(graph.dtype)), nodes, np.arange(len(nodes) + 1)
        priors = csr_array(ones, shape=(len(nodes), len(labels)))
        seed_labels = Labels(len(nodes), labels.at(nodes))
    if exclude is not None:
        exclude = _as_csr("exclude", exclude, lambda weights: weights != 0)

    def score(graph: Graph, priors: Any) -> Array:
        if not coupled:
            return model(graph, priors)
        layer: Any = model
        return layer(graph, *((None, priors) if side == "cols" else (priors,)))[scored != "rows"]

    return Job(score, graph, nodes, priors, exclude, k, float(lowest), seed_labels, scored)


def _scored_side(model: Model, graph: Graph, seeded: int) -> Side:
    """Whose labels the scores of a bipartite graph take."""
    if graph.shape[0] == graph.shape[1]:
        raise ValueError(
            'both sides have one size, so say which is ranked: scored="rows" or "cols"'
        )
    priors = jax.ShapeDtypeStruct((seeded, 1), float_dtype(graph.dtype))
    shape = getattr(jax.eval_shape(model, graph, priors), "shape", ())
    return "rows" if shape[:1] == graph.shape[:1] else "cols"


def _given_priors(seeds: Any, labels: Labels, dtype: Any) -> csr_array | None:
    """One in each row, or None if each seed is a single node."""
    if isinstance(seeds, BCOO | BCSR | Graph) or scipy.sparse.issparse(seeds):
        return _as_priors(seeds, len(labels), dtype)
    named = labels.names is not None and isinstance(seeds, list)
    if isinstance(seeds, Mapping) or named:
        groups, batched = as_groups("seeds", seeds) or ([], False)
        if batched or not named:
            priors = _as_priors(labels.priors("seeds", groups), len(labels), dtype)
            return priors.astype(float_dtype(dtype))
    return None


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
    entries = concrete_entries(name, matrix) if isinstance(matrix, Graph) else None
    entries = entries or read_entries(name, matrix)
    rows, cols, weights, shape = entries = entries._replace(weights=np.asarray(entries.weights))
    padding, stray = classify(entries)
    check_indices(name, entries, stray)
    canonical = csr_array((convert(weights[~padding]), (rows[~padding], cols[~padding])), shape)
    canonical.eliminate_zeros()
    return canonical
