"""The compiled part of every solve: from priors to scores, raising nothing."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.implicit import Method, Task, fixed_point
from jaxrank.loops.driver import Goal, Outcome, Status
from jaxrank.loops.spectrum import Bounds
from jaxrank.problem import Problem
from jaxrank.system import System


class Answer(NamedTuple):
    outcome: Outcome
    norm: Array
    bounds: Bounds | None


@partial(jax.jit, static_argnames=("method", "keep_unfinished", "distribution"))
def run(
    problem: Problem,
    tol: Array | None,
    max_iter: Array | None,
    known: Bounds | None,
    *,
    method: Method,
    keep_unfinished: bool,
    distribution: bool,
) -> Answer:
    """Solve, certify and differentiate.

    `known` holds bounds on σ to start from, and is None where the rule always contracts. With
    `distribution`, the prior must be non-negative and not zero, and the scores sum to 1.
    """
    system, priors = problem.system(), problem.blocks(problem.priors)
    frozen = lax.stop_gradient(system)
    certificate, status, bounds = frozen.certify(known)

    valid = frozen.is_valid()
    for limit in (tol, max_iter):
        valid &= limit is None or limit >= 0
    if distribution:
        # The prior's scale cancels. At this one, the scores' sum cannot overflow or underflow.
        peak = lax.stop_gradient(priors[0]).max(axis=0)
        valid &= (priors[0].min(axis=0) >= 0) & ((peak > 0) | (problem.matrix.counts[0] == 0))
        priors = [priors[0] / jnp.where(peak > 0, peak, 1)]
    status = jnp.where(valid, status, jnp.full(problem.width, Status.BAD_INPUT, jnp.int32))

    # Scaling to sum 1 can double the residual.
    goal = Goal(tol, max_iter, margin=2 if distribution else 1)
    init = problem.init and problem.blocks(problem.init)
    if distribution and init:
        init = [init[0] * _mass(frozen, lax.stop_gradient(priors[0]), init[0])]
    task = Task(certificate, goal, init, status, method, keep_unfinished)
    outcome = fixed_point(system, priors, problem.shares, lax.stop_gradient(task))
    if distribution:
        total = outcome.blocks[0].sum(axis=0)
        outcome = outcome._replace(blocks=[outcome.blocks[0] / jnp.where(total == 0, 1, total)])
    return Answer(problem.unbatched(outcome), jnp.asarray(certificate.norm, problem.dtype), bounds)


def _mass(system: System, prior: Array, scores: Array) -> Array:
    """The factor that undoes the scaling of a walk's scores to sum 1."""
    (alpha,), dead_ends = system.alphas, system.degrees[1][:-1, None] == 0
    leaving = (1 - alpha) * scores.sum(axis=0) + alpha * (dead_ends * scores).sum(axis=0)
    return (1 - alpha) * prior.sum(axis=0) / leaving
