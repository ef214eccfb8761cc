"""Control flow for small work. An accelerator waits for its host at each test and each branch.

A wait takes about as long as a product with a few million entries, so where the work is smaller
than that it is quicker to do some in vain than to ask whether it is needed.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from jax import Array, lax

SMALL_WORK = 2**23  # It is counted in entries times columns.
STEPS_PER_WAIT = 3
BARE_STEPS_PER_WAIT = 5  # A step that takes no sums is far fewer kernels.

State = TypeVar("State")


def repeat_while(
    is_going: Callable[[State], Array], step: Callable[[State], State], first: State, work: int
) -> State:
    """`lax.while_loop`, for a `step` that changes nothing once the state is no longer going."""

    def several(state: State) -> State:
        count = lax.platform_dependent(cpu=lambda: 1, default=lambda: STEPS_PER_WAIT)
        return lax.fori_loop(0, count, lambda _, state: step(state), state)

    return lax.while_loop(is_going, several if work <= SMALL_WORK else step, first)


def repeat_at_least(
    count: Array, step: Callable[[Array, State], State], first: State, work: int
) -> tuple[Array, State]:
    """`lax.fori_loop`, for steps of which more do no harm. It also gives the number taken."""

    def once(carried: tuple[Array, State]) -> tuple[Array, State]:
        return carried[0] + 1, step(*carried)

    def unrolled(carried: tuple[Array, State]) -> tuple[Array, State]:
        return lax.fori_loop(0, BARE_STEPS_PER_WAIT, lambda _, x: once(x), carried, unroll=True)

    body = partial(lax.platform_dependent, cpu=once, default=unrolled)
    start = 0 * count, first
    return lax.while_loop(lambda x: x[0] < count, body if work <= SMALL_WORK else once, start)


def is_worth_doing(is_needed: Array, work: int) -> Array:
    """The condition for work that does no harm where it is not needed."""
    if work > SMALL_WORK:
        return is_needed
    return is_needed | lax.platform_dependent(cpu=lambda: False, default=lambda: True)
