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

from jaxrank.base.arrays import is_traced
from jaxrank.loops.goal import Goal


class Demand(NamedTuple):
    """What to add to the goal of each solve.

    Attributes:
        floor: The smallest score to resolve.
        depth: How many of the best scores to resolve.
        ticket: The number by which the job can be cancelled.
    """

    floor: float | Array | None = None
    depth: Array | None = None
    ticket: Array | None = None


_current: ContextVar[tuple[Demand, list[float]] | None] = ContextVar("demand", default=None)
# A model may be jitted already. This is part of the key of JAX's caches, so it is traced again.
_cache_key = jax.make_user_context(default_value=None)


@contextmanager
def demanding(demand: Demand) -> Iterator[list[float]]:
    """Hold every solve inside to `demand`. The list that it gives collects their tolerances."""
    tolerances: list[float] = []
    key = object() if is_traced(demand) else tuple(None if x is None else float(x) for x in demand)
    token = _current.set((demand, tolerances))
    try:
        with _cache_key(key):
            yield tolerances
    finally:
        _current.reset(token)


@contextmanager
def taking_demand(goal: Goal) -> Iterator[tuple[Goal, Array | None]]:
    """A solve's goal with the demand added, and the job's ticket.

    From here on the demand is an argument, so the solve can share its compiled code.
    """
    demand, tolerances = _current.get() or (Demand(), [])
    tolerances += [goal.tol] if isinstance(goal.tol, float) else []
    floors = [x for x in (goal.floor, demand.floor) if x is not None]
    floor = reduce(jnp.minimum, floors) if floors else None
    with _cache_key(None):
        yield replace(goal, floor=floor, depth=demand.depth), demand.ticket
