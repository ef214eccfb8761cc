"""What `top_k` and `log_loss` need of every solve that a model makes.

A model can be any function, with any graph, so the demand reaches its solves as a context.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax

from jaxrank.arrays import is_traced


class Demand(NamedTuple):
    floor: Any = None  # the smallest score to resolve
    depth: Any = None  # how many of the best scores to resolve
    ticket: Any = None  # by which the job can be cancelled


_current: ContextVar[tuple[Demand, list[Any]] | None] = ContextVar("demand", default=None)
# A model may be jitted already. This is part of the key of JAX's caches, so it is traced again.
_cache_key = jax.make_user_context(default_value=None)


@contextmanager
def demanding(demand: Demand) -> Iterator[list[Any]]:
    """Hold every solve inside to `demand`. The list that it gives collects their tolerances."""
    tolerances: list[Any] = []
    key = object() if is_traced(demand) else tuple(None if x is None else float(x) for x in demand)
    token = _current.set((demand, tolerances))
    try:
        with _cache_key(key):
            yield tolerances
    finally:
        _current.reset(token)


@contextmanager
def taking_demand(tol: Any) -> Iterator[Demand]:
    """For a solve, which passes the demand on as arguments and so can share its compiled code."""
    demand, tolerances = _current.get() or (Demand(), [])
    tolerances.append(tol)
    with _cache_key(None):
        yield demand
