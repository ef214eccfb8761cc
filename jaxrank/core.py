"""The compiled part of every solve: from priors to scores, raising nothing."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.implicit import Method, Task, fixed_point
from jaxrank.loops.driver import Outcome, Status
from jaxrank.loops.goal import Goal
from jaxrank.loops.spectrum import Bounds
from jaxrank.problem import Problem
from jaxrank.system import System
from jaxrank.tracing import standard_promotion, varying_alike


class Answer(NamedTuple):
    outcome: Outcome
    norm: Array
    bounds: Bounds | None


@partial(jax.jit, static_argnames=("method", "keep_unfinished", "distribution"))
@standard_promotion
def run(
    problem: Problem,
    goal: Goal,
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
    problem, goal, known = varying_alike((problem, goal, known))
    system, priors = problem.system(), problem.blocks(problem.priors)
    frozen = lax.stop_gradient(system)
    certificate, status, bounds = frozen.certify(known)

    valid = frozen.is_valid()
    for limit in (goal.tol, goal.max_iter, goal.floor):
        valid &= limit is None or limit >= 0
    if distribution:
        # The prior's scale cancels. At this one, the scores' sum cannot overflow or underflow.
        peak = lax.stop_gradient(priors[0]).max(axis=0)
        valid &= (priors[0].min(axis=0) >= 0) & ((peak > 0) | (problem.matrix.counts[0] == 0))
        priors = [priors[0] / jnp.where(peak > 0, peak, 1)]
    status = jnp.where(valid, status, jnp.full(problem.width, Status.BAD_INPUT, jnp.int32))

    if goal.floor is not None:
        # A distribution's scores are divided by their sum, which is at least this.
        unit = problem.shares[0] * priors[0].sum(axis=0) if distribution else 1
        goal = replace(goal, floor=jnp.full(problem.width, goal.floor * unit, problem.dtype))
    # Scaling to sum 1 can double the residual.
    goal = replace(goal, margin=2 if distribution else 1)
    init = problem.init and problem.blocks(problem.init)
    if distribution and init:
        init = [init[0] * _mass(frozen, lax.stop_gradient(priors[0]), init[0])]
    task = Task(certificate, goal, init, status, method, keep_unfinished)
    outcome = fixed_point(system, priors, problem.shares, lax.stop_gradient(task))
    if distribution:
        total = _tree_sum(outcome.blocks[0])
        outcome = outcome._replace(blocks=[outcome.blocks[0] / jnp.where(total == 0, 1, total)])
    return Answer(problem.unbatched(outcome), jnp.asarray(certificate.norm, problem.dtype), bounds)


def _tree_sum(x: Array) -> Array:
    """Each column's sum, added pairwise. XLA adds in sequence, which loses the small terms."""
    rough, x = x.sum(axis=0), lax.stop_gradient(x)
    while len(x) > 1:
        eighth = -(-len(x) // 8)
        terms = list(jnp.pad(x, [(0, 8 * eighth - len(x)), (0, 0)]).reshape(8, eighth, x.shape[1]))
        while len(terms) > 1:
            terms = [*terms[2:], terms[0] + terms[1]]
        x = lax.optimization_barrier(terms[0])
    # The value is the tree's, and the derivative is the plain sum's, which is cheaper.
    return x.sum(axis=0) + (rough - lax.stop_gradient(rough))


def _mass(system: System, prior: Array, scores: Array) -> Array:
    """The factor that undoes the scaling of a walk's scores to sum 1."""
    (alpha,), dead_ends = system.alphas, system.degrees[1][:-1, None] == 0
    leaving = (1 - alpha) * scores.sum(axis=0) + alpha * (dead_ends * scores).sum(axis=0)
    return (1 - alpha) * prior.sum(axis=0) / leaving
