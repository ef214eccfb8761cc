"""What `top_k` and `log_loss` need of every solve that a model makes.

A model can be any function, with any graph, so the demand reaches its solves as a context.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrank.base.arrays import concrete, is_traced
from jaxrank.loops.goal import Goal
from jaxrank.rankers.arguments import Problem

USUAL_ALPHA = 0.85  # An α that is traced is taken to be this.


class Demand(NamedTuple):
    """What to add to the goal of each solve.

    Attributes:
        floor: The smallest score to resolve.
        depth: How many of the best scores to resolve.
        ticket: The number by which the job can be cancelled.
        holds_scale: As in `Goal`, if it is true.
    """

    floor: float | Array | None = None
    depth: Array | None = None
    ticket: Array | None = None
    holds_scale: bool | None = None


class Request(NamedTuple):
    """What one of a model's solves was asked for.

    Attributes:
        tol: Its tolerance, if that was given as a number.
        gain: The gain of two of its products, if a low-rank start could serve it.
    """

    tol: float | None
    gain: float | None


_current: ContextVar[tuple[Demand, list[Request]] | None] = ContextVar("demand", default=None)
# A model may be jitted already. This is part of the key of JAX's caches, so it is traced again.
_cache_key = jax.make_user_context(default_value=None)


@contextmanager
def demanding(demand: Demand, is_passed_on: bool = False) -> Iterator[list[Request]]:
    """Hold every solve inside to `demand`. If that is traced, the list describes those solves.

    Whatever is jitted inside is traced again, unless it `is_passed_on` to that as an argument.
    """
    requests: list[Request] = []
    key = object() if is_traced(demand) else tuple(None if x is None else float(x) for x in demand)
    token = _current.set((demand, requests))
    try:
        with _cache_key(None if is_passed_on else key):
            yield requests
    finally:
        _current.reset(token)


def current_demand() -> Demand:
    return (_current.get() or (Demand(),))[0]


@contextmanager
def taking_demand(problem: Problem, goal: Goal) -> Iterator[tuple[Goal, Array | None]]:
    """A solve's goal with the demand added, and the job's ticket.

    From here on the demand is an argument, so the solve can share its compiled code.
    """
    demand, requests = _current.get() or (Demand(), [])
    if is_traced(demand.depth):
        tol = goal.tol if isinstance(goal.tol, float) else None
        requests.append(Request(tol, _low_rank_gain(problem, goal)))
    floors = [x for x in (goal.floor, demand.floor) if x is not None]
    floor = reduce(jnp.minimum, floors) if floors else None
    with _cache_key(None):
        goal = replace(goal, floor=floor, depth=demand.depth, holds_scale=bool(demand.holds_scale))
        yield goal, demand.ticket


def _low_rank_gain(problem: Problem, goal: Goal) -> float | None:
    if goal.method == "power" or problem.init or not problem.matrix.is_checked:
        return None
    if not jax.eval_shape(Problem.system, problem)[0].operator.has_known_spectrum:
        return None
    tables = [concrete(table) for table in problem.dampings]
    alphas = [USUAL_ALPHA if table is None else float(table[0]) for table in tables]
    return alphas[0] * alphas[-1]
