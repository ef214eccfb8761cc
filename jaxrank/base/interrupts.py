"""Letting Ctrl-C stop a long solve.

Nothing can break into a compiled loop, and Python cannot even exit while one runs. So a solve that
may be long runs on another thread, and asks the host now and then whether it is still wanted.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxrank.base.tracing import PyTree

# Work is counted in entries multiplied. A CPU does about 10⁹ of them in a second.
LONG_WORK = 3e9
WORK_BETWEEN_QUESTIONS = 3e8

_tickets = count(1)
_cancelled: set[int] = set()


class Watch(NamedTuple):
    """Tells a compiled loop whether the work that holds `ticket` has been cancelled."""

    ticket: ArrayLike
    period: ArrayLike  # It asks once in this many steps.

    def __call__(self, step: Array) -> Array:
        def ask_host() -> Array:
            # The step is passed only so that XLA cannot move the question out of the loop.
            answer = jax.ShapeDtypeStruct((), bool)
            return jax.pure_callback(
                is_cancelled, answer, self.ticket, step, vmap_method="sequential"
            )

        return lax.cond(step % self.period == 0, ask_host, lambda: np.False_)


def can_watch(split_over: Mesh | None) -> bool:
    """Only a CPU asks its host cheaply. Devices that share a solve could not stop at one step."""
    return jax.default_backend() == "cpu" and split_over is None and jax.process_count() == 1


def unless_cancelled(
    ticket: Array, function: Callable[[PyTree], PyTree]
) -> Callable[[PyTree], PyTree]:
    """`function`, which gives zeros at once if its work has been cancelled."""

    def watched(operand: PyTree) -> PyTree:
        zeros = partial(jax.tree.map, jnp.zeros_like, jax.eval_shape(function, operand))
        varying = jax.tree.leaves(operand)[0].ravel()[0]
        return lax.cond(Watch(ticket, 1)(varying), zeros, partial(function, operand))

    return watched


def is_cancelled(ticket: Array, _: Array) -> np.bool_:
    return np.bool_(int(ticket) in _cancelled)


@contextmanager
def cancellable() -> Iterator[tuple[int, Callable[..., Future]]]:
    """A ticket, and a way to submit work to a thread. Leaving cancels what is still running."""
    ticket, thread = next(_tickets), ThreadPoolExecutor(1)
    try:
        yield ticket, thread.submit
    finally:
        _cancelled.add(ticket)
        thread.shutdown(cancel_futures=True)
        _cancelled.discard(ticket)
