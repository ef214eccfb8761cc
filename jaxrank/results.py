"""What a solve returns."""

from dataclasses import dataclass

import jax
from jax import Array

from jaxrank.loops.driver import Status


@dataclass(frozen=True, kw_only=True, eq=False)
class Report:
    """How a solve went. With a batch of priors, all but `norm` have one entry for each column.

    Attributes:
        iterations: The steps that the method took.
        error_bound: A bound on the error of the scores, relative to the true ones, in `norm`.
        norm: 1, 2 or infinity.
        status: A `Status`.
    """

    iterations: Array
    error_bound: Array
    norm: Array
    status: Array

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Solution(Report):
    """Scores for the rows and the columns. `error_bound` covers both together."""

    rows: Array
    cols: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Ranking(Report):
    """Scores for the nodes of a square matrix."""

    scores: Array
