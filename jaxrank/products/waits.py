"""Control flow for small work. An accelerator waits for its host at each test and each branch.

A wait takes about as long as a product with a few million entries, so where the work is smaller
than that it is quicker to do some in vain than to ask whether it is needed.
"""

from collections.abc import Callable
from typing import TypeVar

from jax import Array, lax

SMALL_WORK = 2**23  # It is counted in entries times columns.
STEPS_PER_WAIT = 3

State = TypeVar("State")


def repeat_while(
    is_going: Callable[[State], Array], step: Callable[[State], State], first: State, work: int
) -> State:
    """`lax.while_loop`, for a `step` that changes nothing once the state is no longer going."""

    def several(state: State) -> State:
        count = lax.platform_dependent(cpu=lambda: 1, default=lambda: STEPS_PER_WAIT)
        return lax.fori_loop(0, count, lambda _, state: step(state), state)

    return lax.while_loop(is_going, several if work <= SMALL_WORK else step, first)


def is_worth_doing(is_needed: Array, work: int) -> Array:
    """The condition for work that does no harm where it is not needed."""
    if work > SMALL_WORK:
        return is_needed
    return is_needed | lax.platform_dependent(cpu=lambda: False, default=lambda: True)
