"""What a batch job is asked for, once that has been checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.sparse import csr_array

from jaxrank.base.arrays import as_operand, as_real_array, float_dtype
from jaxrank.base.checks import as_count, check_choice
from jaxrank.base.interrupts import can_watch
from jaxrank.base.limits import MAX_SIZE
from jaxrank.batch.exclusions import Exclude, given_nodes, known_nodes
from jaxrank.batch.seeds import read_seeds
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.graph import Graph, ends_of, is_labelled, matrix_of, side_labels
from jaxrank.graphs.labels import Labels, Side
from jaxrank.graphs.preparing import MatrixLike, as_graph_on_device
from jaxrank.learning.layer import Layer
from jaxrank.learning.models import AnyModel, Model, as_model, is_coupled, ready_for
from jaxrank.rankers.demands import Demand, Request, demanding


@dataclass(frozen=True)
class Job:
    eager_model: Model
    graph: Graph
    seeds: np.ndarray  # Each is the seed's node, or its row in a matrix of priors.
    priors: csr_array  # It has one row for each seed.
    exclude: csr_array | None
    k: int
    threshold: float
    seed_labels: Labels
    scored: Side

    @cached_property
    def model(self) -> Callable[[Graph, Array, Demand], Array]:
        """The model, with a demand on its solves. It is jitted, so that it is traced once."""

        def score(graph: Graph, priors: Array, demand: Demand) -> Array:
            with demanding(demand) as requests:
                scores = self.eager_model(graph, priors)
            self.requests[:] = requests
            return scores

        return jax.jit(score)

    @cached_property
    def requests(self) -> list[Request]:
        """What the model asks of its solves, once it has been traced."""
        return []

    def demand(self, excluded: int | Array = 0, ticket: Array | None = None) -> Demand:
        """The excluded nodes may all come first, so a solve must resolve as many more than k."""
        k = min(self.k, MAX_SIZE)
        return Demand(depth=k + jnp.minimum(jnp.int32(excluded), MAX_SIZE - k), ticket=ticket)

    def most_excluded(self, start: int, stop: int) -> int:
        """The most nodes that are excluded for any seed in this range."""
        return 0 if self.exclude is None else np.diff(self.exclude.indptr[start : stop + 1]).max()

    def arguments(self, width: int) -> tuple[Graph, jax.ShapeDtypeStruct, Demand]:
        """The arguments with which to trace the model."""
        number = as_operand(np.zeros((), np.int32))
        ticket = number if can_watch(matrix_of(self.graph).mesh) else None
        return self.graph, self.tile_of_priors(width), Demand(depth=number, ticket=ticket)

    @cached_property
    def names(self) -> tuple[Labels, Labels]:
        """The labels of the seeds, and of the scored nodes."""
        return self.seed_labels, side_labels(self.graph, self.scored or "cols")

    def tile_of_priors(self, width: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((self.priors.shape[1], width), self.priors.dtype)

    def check_model(self, width: int) -> None:
        self.check_scores(jax.eval_shape(self.model, *self.arguments(width)), width)

    def check_scores(self, scores: Any, width: int) -> None:
        """Raise unless the model returned scores, and `exclude` fits them."""
        if getattr(scores, "shape", ())[1:] != (width,):
            found = getattr(scores, "shape", f"a {type(scores).__name__}")
            raise ValueError(
                f"model must return an array of shape (nodes, {width}) for {width} priors, such "
                f"as a result's .scores, .rows or .cols, but returns {found}"
            )
        if is_labelled(self.graph) and scores.shape[0] != len(self.names[1]):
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
    model: AnyModel,
    graph: MatrixLike,
    seeds: NodeValues | MatrixLike,
    k: int,
    exclude: Exclude | None,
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
    given, graph = graph, ready_for(model, as_graph_on_device("graph", graph))
    labels = side_labels(graph, side)
    if is_coupled(model):
        scored = scored or "cols"
    elif scored is None and graph.bipartite and (is_labelled(graph) or exclude is not None):
        scored = _scored_side(score, graph, len(labels))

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
        one_kind |= is_labelled(graph) and not graph.bipartite and ends_of(graph) is None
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
