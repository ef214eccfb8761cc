"""The steps within one round, which find a correction to its iterate."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrank.base.tracing import varying_alike
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import Goal
from jaxrank.loops.methods import FREE, Memory, Method, Trial
from jaxrank.loops.state import Round
from jaxrank.products.sweeps import sweep
from jaxrank.products.waits import repeat_while

# It takes each block's error and the move so far, if any, and gives the error that is small enough.
Target = Callable[[Sequence[Array], Array | None], Array]


class _Search(NamedTuple):
    """`forced` is each column's next length: `FREE`, 1, or 0 once it takes no more steps."""

    residual: Array
    move: Array
    memory: Memory
    pace: Array
    steps: Array
    plain: Array
    forced: Array


def correct(
    equations: Equations,
    method: Method,
    goal: Goal,
    start: Round,
    init: Array | None,
    first_target: Target,
    signed: Array,
) -> Round:
    """Step until the error looks small enough, or the method falls behind plain iteration.

    The correction is summed apart from `start.x`, in which its small steps would be rounded away.
    The first round's steps set out from `init`, or from 0 if that is None.
    """
    certificate, max_iter = equations.certificate, jnp.asarray(goal.max_iter)
    # Adding the last residual is a step that needs no product.
    bonus, shrinkage = (0, 1) if method.is_plain else equations.relaxation(start.number == 1)

    def next_lengths(
        going: Array, errors: Sequence[Array], move: Array | None, steps: Array
    ) -> Array:
        target = jnp.where(start.number == 1, first_target(errors, move), start.target)
        # Any further, and the squares in an inner product would underflow.
        least = jnp.finfo(start.x.dtype).eps ** 2 * certificate.joint(start.errors)
        going &= certificate.joint(errors) * shrinkage > jnp.maximum(target, least)
        lengths = jnp.where(going & (steps < max_iter), jnp.where(start.plain, 1, FREE), 0)
        return lengths.astype(jnp.int32)

    def begin(residual: Array) -> _Search:
        move = jnp.where(start.number == 1, (0 if init is None else init) - start.x, 0)
        residual, move = equations.from_scores(residual), equations.from_scores(move)
        # A start of 0 says nothing of how much spreads.
        gained = None if init is None else jnp.where(init == 0, 0, move)
        forced = next_lengths(start.open, start.errors, gained, start.steps)
        memory = method.start(residual)
        return _Search(residual, move, memory, start.pace, start.steps, start.plain, forced)

    def advance(state: _Search) -> _Search:
        explored, trial = method.explore(state.residual, state.memory, state.forced)

        def descend(residual: Array) -> tuple[Array, Trial, list[Array]]:
            residual, found = method.descend(residual, state.memory, trial, state.forced)
            return residual, found, equations.errors(residual)

        residual, found, errors = sweep(descend, explored)

        def turn(total: Array, old: Memory) -> tuple[Array, Memory, Array, Array, Array, Array]:
            active = state.forced != 0
            pace = state.pace
            for _ in range(method.multiplications):
                pace = jnp.where(active, pace * certificate.cycle_gain, pace)
            on_pace = (certificate.joint(errors) <= pace) | start.plain | method.is_plain
            accepted, plain = active & on_pace, state.plain | (active & ~on_pace)
            move, new = method.turn(residual, old, trial + found, state.forced)
            total, memory = jax.tree.map(
                lambda new, old: jnp.where(accepted, new, old), (total + move, new), (total, old)
            )
            steps = state.steps + accepted
            return total, memory, pace, steps, plain, next_lengths(accepted, errors, total, steps)

        after = _Search(residual, *sweep(turn, state.move, state.memory))
        if goal.cancelled is None:
            return after
        cancelled = goal.cancelled(jnp.where(state.forced != 0, after.steps, 0).max())
        steps, forced = jnp.where(cancelled, max_iter, after.steps), after.forced * ~cancelled
        return after._replace(steps=steps, forced=forced)

    first = varying_alike(sweep(begin, start.residual))
    last = repeat_while(lambda state: state.forced.any(), advance, first, equations.work)

    def finish(x: Array) -> Array:
        trusted = start.open & (last.plain == start.plain)
        move = last.move + jnp.where(trusted, bonus * last.residual, 0)
        x += equations.as_scores(move) * (1 if start.unit is None else start.unit)
        return jnp.where(signed | ~(x < 0), x, 0)

    x = sweep(finish, start.x)
    return start._replace(x=x, pace=last.pace, plain=last.plain, steps=last.steps)
