"""What a batch job is asked for, checked, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jaxrank.arrays import as_real_array, float_dtype
from jaxrank.batch.exclusions import given_nodes, known_nodes
from jaxrank.batch.seeds import read_seeds
from jaxrank.checks import as_count, check_choice
from jaxrank.demands import Demand, demanding
from jaxrank.extras import need
from jaxrank.graph import Graph
from jaxrank.interrupts import can_watch
from jaxrank.labels import Labels, Side
from jaxrank.learning.layer import Layer, as_model, is_coupled
from jaxrank.limits import MAX_SIZE
from jaxrank.preparing import as_graph, prepare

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
    def model(self) -> Callable[[Graph, Any, Demand], Array]:
        """With a demand on its solves. It is jitted, so that it is traced once."""

        def score(graph: Graph, priors: Any, demand: Demand) -> Array:
            with demanding(demand) as tolerances:
                scores = self.eager_model(graph, priors)
            self.tolerances.extend(tol for tol in tolerances if isinstance(tol, float))
            return scores

        return jax.jit(score)

    @cached_property
    def tolerances(self) -> list[float]:
        """Those that the model gives its solves, once it has been traced."""
        return []

    def demand(self, excluded: Any = 0, ticket: Any = None) -> Demand:
        """The excluded nodes may all come first, so a solve must resolve as many more than k."""
        k = min(self.k, MAX_SIZE)
        return Demand(depth=k + jnp.minimum(jnp.int32(excluded), MAX_SIZE - k), ticket=ticket)

    def most_excluded(self, start: int, stop: int) -> int:
        """For any of the seeds in this range."""
        return 0 if self.exclude is None else np.diff(self.exclude.indptr[start : stop + 1]).max()

    def arguments(self, width: int) -> tuple[Graph, jax.ShapeDtypeStruct, Demand]:
        """With which to trace the model."""
        number = jax.ShapeDtypeStruct((), np.int32)
        ticket = number if can_watch(self.graph.matrix.mesh) else None
        return self.graph, self.tile_of_priors(width), Demand(depth=number, ticket=ticket)

    @cached_property
    def names(self) -> tuple[Labels, Labels]:
        """Of the seeds, and of the scored nodes."""
        return self.seed_labels, self.graph.side_labels(self.scored or "cols")

    def tile_of_priors(self, width: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((self.priors.shape[1], width), self.priors.dtype)

    def check_model(self, width: int) -> None:
        """That it returns scores, and that `exclude` fits them."""
        scores = jax.eval_shape(self.model, *self.arguments(width))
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
    skip_unknown: bool,
) -> Job:
    score, k = as_model(model, side, scored), as_count("k", k)
    lowest = as_real_array("threshold", -math.inf if threshold is None else threshold)
    if lowest.shape or math.isnan(lowest):
        raise ValueError(f"threshold must be a number, not {threshold!r}")
    check_choice("scored", scored, ("rows", "cols", None))
    given, graph = graph, prepare(as_graph("graph", graph))
    labels = graph.side_labels(side)
    if is_coupled(model):
        scored = scored or "cols"
    elif scored is None and graph.bipartite and (graph.labelled or exclude is not None):
        scored = _scored_side(model, graph, len(labels))

    chosen = read_seeds(seeds, labels, graph.dtype, skip_unknown)
    if isinstance(exclude, str):
        check_choice("exclude", exclude, ["known"])
        one_kind = not graph.bipartite and (isinstance(model, Layer) and not is_coupled(model))
        if scored is None and side is not None and not one_kind:
            raise ValueError(
                'for exclude="known", pass scored= if the model ranks two kinds of node, and drop '
                "side= if it ranks one"
            )
        # Labels show that a node is the same one as a row and as a column.
        one_kind |= graph.labelled and not graph.bipartite and graph.ends is None
        facing = graph.T if one_kind and is_coupled(model) and side == "cols" else graph
        exclude = known_nodes(facing, chosen, side, None if one_kind else scored)
    elif exclude is not None:
        is_own = exclude is given and isinstance(given, Graph)
        exclude = given_nodes(graph if is_own else exclude, graph, chosen, side, scored)

    priors, numbers, seed_labels, *_ = chosen
    return Job(score, graph, numbers, priors, exclude, k, float(lowest), seed_labels, scored)


def _scored_side(model: Model, graph: Graph, seeded: int) -> Side:
    """Whose labels the scores of a bipartite graph take."""
    if graph.shape[0] == graph.shape[1]:
        raise ValueError(
            'both sides have one size, so say which is ranked: scored="rows" or "cols"'
        )
    priors = jax.ShapeDtypeStruct((seeded, 1), float_dtype(graph.dtype))
    shape = getattr(jax.eval_shape(model, graph, priors), "shape", ())
    return "rows" if shape[:1] == graph.shape[:1] else "cols"
