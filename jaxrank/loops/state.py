"""What the driver carries from round to round, and what it gives back."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Status(IntEnum):
    """How the solve of one column ended."""

    CONVERGED = 0
    UNFINISHED = 1  # `max_iter` ran out.
    IMPRECISE = 2  # The precision cannot show an error as small as `tol`.
    DIVERGES = 3
    UNCERTIFIED = 4  # It may converge, but no norm was found in which it contracts.
    BAD_INPUT = 5


class Outcome(NamedTuple):
    """The scores of each block, and how the solve of each column went."""

    blocks: Sequence[Array]
    iterations: Array
    error_bound: Array
    status: Array

    def is_kept(self, keep_unfinished: bool) -> Array:
        """Which columns give their scores, and not NaN."""
        converged = self.status == Status.CONVERGED
        if not keep_unfinished:
            return converged
        imprecise = (self.status == Status.IMPRECISE) & jnp.isfinite(self.error_bound)
        return converged | (self.status == Status.UNFINISHED) | imprecise


class Round(NamedTuple):
    """Apart from `number`, each field has one entry or one column for each prior.

    Attributes:
        x: The iterate.
        blocks: The scores that it leads to.
        residual: What is left to correct, in multiples of `unit`.
        unit: A power of two. It is None, for 1, unless small scores are wanted.
        errors: The error that `residual` allows in each block, in the same multiples.
        target: The error at which the method stops, in every round but the first.
        pace: The error above which the method has fallen too far behind plain iteration.
        plain: That has happened, so the column goes on by plain iteration.
        open: The column needs another round.
        steps: How many it has taken.
        bound: Its relative error bound.
        status: Its `Status`, were it to end now.
        number: The round's number, from 1.
    """

    x: Array
    blocks: Sequence[Array]
    residual: Array
    unit: Array | None
    errors: Sequence[Array]
    target: Array
    pace: Array
    plain: Array
    open: Array
    steps: Array
    bound: Array
    status: Array
    number: Array
