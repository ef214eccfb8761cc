"""Giving a job's graph a low-rank start, if its solves will save more than that costs to find."""

from dataclasses import replace

import jax
import numpy as np

from jaxrank.batch.job import Job
from jaxrank.graphs.changing import vectors_of
from jaxrank.graphs.graph import can_have_low_rank, matrix_of, with_vectors_set
from jaxrank.graphs.low_rank import RANK, TRIPS, with_bases
from jaxrank.linear.low_rank import trips_saved
from jaxrank.products.tiles import tile_width

HIGHEST_GAIN = 0.99**2
BEST_REST = 0.1  # Few graphs leave less of their gain outside the basis.
# While the search compiles, a device could multiply this many entries by a column.
CPU_COMPILING, ACCELERATOR_COMPILING = 5e10, 3e12


def with_low_rank_if_it_pays(job: Job) -> Job:
    """The choice rests on the job alone, so a job that resumes makes the same one."""
    graph, matrix = job.graph, matrix_of(job.graph)
    if any(vectors_of(graph)) or not can_have_low_rank(graph) or jax.process_count() > 1:
        return job
    compiling = CPU_COMPILING if jax.default_backend() == "cpu" else ACCELERATOR_COMPILING
    # The search is as slow again as its products, for its dense algebra.
    cost = 2 * TRIPS * RANK + compiling / max(2 * graph.nnz, 1)

    def saved(gains: list[float], rest: float) -> float:
        return len(job.seeds) * sum(max(trips_saved(matrix, x, rest, RANK, np), 0) for x in gains)

    # Most jobs are too small for any α, and need not be traced to find that out.
    if saved([HIGHEST_GAIN], BEST_REST) <= cost:
        return job
    job.check_model(
        min(tile_width(max(graph.shape), jax.default_backend()), max(len(job.seeds), 1))
    )
    gains = [request.gain for request in job.requests if request.gain]
    if saved(gains, BEST_REST) <= cost:
        return job
    for improved in with_bases(matrix, RANK):
        # Each round can only raise this, so an early one may already show that it is too high.
        rest = min(float(basis.squares.min()) for basis in improved.bases if basis)
        if saved(gains, max(rest, BEST_REST)) <= cost / 2:
            return job
    return replace(job, graph=with_vectors_set(graph, improved.bases, RANK))
