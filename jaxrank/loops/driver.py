"""The one loop that every solve runs.

In each round the method finds a correction, and then a fresh residual is certified. The method's
own residual decides only when to look, so its drift cannot reach the bound. One round is usual.

A norm cannot show the error of small scores, since the rounding of the large ones outweighs it. So
once the bound holds, each node's residual is compared with that node's own rounding. Only the
entries that exceed it, the *excess*, are judged and corrected from then on.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrank.loops.certificate import Certificate, allowance
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import RESOLUTION, WIDEST_TOL, Goal
from jaxrank.loops.methods import FREE, Method
from jaxrank.loops.scaling import at_size_one, power_of_two_near
from jaxrank.tracing import varying_alike

MAX_ROUNDS = 8
MAX_DEEP_ROUNDS = 48  # enough to gain seven digits in each, down to the smallest float64
PACE_SLACK = 1e3  # how far a method may trail plain iteration before it is replaced by it
SPREAD_AIM = 0.9  # of the tolerance, which leaves room for the method's residual to drift
DEPTH_HEAD_START = 3  # about one step more, which most often saves the best k a second round
NODE_ALLOWANCES = 3  # a node's residual is rounding up to this many, and one more in each round
UNDERFLOW_MARGIN = 16  # a residual within this factor of the smallest float cannot be trusted


class Status(IntEnum):
    """How the solve of one column ended."""

    CONVERGED = 0
    UNFINISHED = 1  # `max_iter` ran out
    IMPRECISE = 2  # the precision cannot show an error as small as `tol`
    DIVERGES = 3
    UNCERTIFIED = 4  # it may converge, but no norm was found in which it contracts
    BAD_INPUT = 5


class Outcome(NamedTuple):
    blocks: Sequence[Array]
    iterations: Array
    error_bound: Array
    status: Array


class _Round(NamedTuple):
    """Apart from `number`, each field has one entry or one column for each prior."""

    x: Array
    blocks: Sequence[Array]  # the scores that `x` leads to
    residual: Array  # that is left to correct, in units of `unit`
    unit: Array | None  # None stands for 1
    errors: Sequence[Array]  # that the residual allows in each block, in the same units
    target: Array  # the error at which the method stops, in every round but the first
    pace: Array  # the error that plain iteration would have, times the slack
    plain: Array  # the method has fallen back to plain iteration
    open: Array
    steps: Array
    bound: Array
    status: Array
    number: Array


# From each block's error and the iterate less the right side, if any, to the error that will do.
_Target = Callable[[Sequence[Array], Array | None], Array]


class _Search(NamedTuple):
    move: Array
    residual: Array
    memory: Any
    pace: Array
    steps: Array
    plain: Array
    active: Array


def iterate(
    equations: Equations,
    shares: Sequence[Array],
    method: Method,
    goal: Goal,
    init: Sequence[Array] | None,
    status: Array,
) -> Outcome:
    """Solve each column whose `status` is UNFINISHED, with each source times its share."""
    certificate = equations.certificate
    lows = jnp.stack([source.min(axis=0) for source in equations.sources])
    peaks = jnp.maximum(jnp.stack([source.max(axis=0) for source in equations.sources]), -lows)
    hopeless = allowance(peaks.dtype) > WIDEST_TOL * (1 - certificate.cycle_gain)
    status = jnp.where(hopeless & (status == Status.UNFINISHED), Status.IMPRECISE, status)
    sources, scale = at_size_one(equations.sources, shares, peaks)
    equations = equations._replace(sources=sources)
    goal = replace(
        goal,
        max_iter=_enough_steps(certificate, goal) if goal.max_iter is None else goal.max_iter,
        floor=None if goal.floor is None else goal.floor / scale,
    )
    signed = lows.min(axis=0) < 0
    right_side = equations.right_side(has_second=(peaks[-1] != 0).any())
    first_target = _first_target(equations, goal, right_side, signed)

    def refine(state: _Round) -> _Round:
        # Counted from the right side, the first round's correction is what has spread.
        origin = jnp.where(state.number == 1, right_side, state.x)
        search = _correct(equations, method, goal, state, origin, first_target, bool(init))
        x = origin + (search.move if state.unit is None else search.move * state.unit)
        x = jnp.maximum(x, jnp.where(signed, -jnp.inf, 0).astype(x.dtype))
        state = state._replace(x=x, pace=search.pace, plain=search.plain, steps=search.steps)
        return _judge(equations, goal, state, signed, scale)

    first = _begin(equations, right_side, goal, init and [x / scale for x in init], status)
    if goal.cancelled is not None:
        first = first._replace(open=first.open & ~goal.cancelled(first.steps.max()))
    # The step that the certificate takes is plain iteration's last one, and counts as such.
    first = first._replace(steps=first.steps + (first.open & method.is_plain))
    last = lax.while_loop(lambda state: state.open.any(), refine, varying_alike(first))
    blocks = [block * scale for block in last.blocks]
    return Outcome(blocks, last.steps, last.bound, last.status)


def _begin(
    equations: Equations, right_side: Array, goal: Goal, init: Sequence[Array] | None, status: Array
) -> _Round:
    certificate = equations.certificate
    source_sizes = certificate.sizes(equations.sources)
    if init is None:
        x, residual = jnp.zeros_like(right_side), right_side
    else:
        # A start that is larger than any solution could be is worse than none.
        largest = certificate.error(source_sizes)
        plausible = certificate.joint(certificate.sizes(init)) <= 2 * largest
        x = jnp.where(plausible, equations.join(init), 0)
        _, residual = equations.complete(x)

    finite = jnp.isfinite(certificate.joint(source_sizes))
    status = jnp.where(finite, status, Status.BAD_INPUT).astype(jnp.int32)
    error = certificate.joint(errors := equations.errors(residual))
    return _Round(
        *(x, list(equations.sources), residual),
        unit=jnp.ones_like(error) if goal.is_deep else None,
        errors=errors,
        target=jnp.zeros_like(error),
        pace=PACE_SLACK * error,
        plain=jnp.zeros_like(finite),
        open=status == Status.UNFINISHED,
        steps=jnp.zeros_like(status),
        bound=jnp.full_like(error, jnp.inf),
        status=status,
        number=jnp.int32(1),
    )


def _first_target(equations: Equations, goal: Goal, right_side: Array, signed: Array) -> _Target:
    """The first round finds out as it goes how much spreads, and so what error will do."""
    certificate = equations.certificate
    own, least_spreads = certificate.sizes(equations.sources), equations.least_spreads(right_side)
    tol, _, aim = goal.tolerances(certificate, [jnp.ones_like(size) for size in own])
    spread_aim = jnp.minimum(SPREAD_AIM * tol, WIDEST_TOL / 4) / goal.margin
    # Where signs cancel, the scores can be smaller than their two parts suggest.
    spread_aim = jnp.where(signed, aim, jnp.maximum(aim, spread_aim))
    spread_aim /= 1 if goal.depth is None else DEPTH_HEAD_START
    most = jnp.inf if goal.floor is None else RESOLUTION * goal.floor / 2

    def target(errors: Sequence[Array], gained: Array | None) -> Array:
        spreads = [jnp.zeros_like(x) for x in own] if gained is None else least_spreads(gained)
        size = certificate.joint([certificate.joint(x) for x in zip(spreads, own, strict=True)])
        spread = certificate.within(errors, spreads)
        return jnp.minimum(jnp.minimum(aim * size, spread_aim * spread), most)

    return target


def _correct(
    equations: Equations,
    method: Method,
    goal: Goal,
    start: _Round,
    origin: Array,
    first_target: _Target,
    warm: bool,
) -> _Search:
    """Step until the error looks small enough, or the method falls behind plain iteration.

    The correction is summed apart from `origin`, in which its small steps would be rounded away.
    """
    certificate, max_iter = equations.certificate, jnp.asarray(goal.max_iter)
    rate = certificate.cycle_gain**method.multiplications
    # Adding the last residual is a step that needs no product.
    bonus, shrinkage = (0, 1) if method.is_plain else equations.relaxation()
    # Any further, and the squares in an inner product would underflow.
    least_target = jnp.finfo(origin.dtype).eps ** 2 * certificate.joint(start.errors)

    def unfinished(errors: Sequence[Array], move: Array | None, steps: Array) -> Array:
        target = jnp.where(start.number == 1, first_target(errors, move), start.target)
        too_large = certificate.joint(errors) * shrinkage > jnp.maximum(target, least_target)
        return too_large & (steps < max_iter)

    def advance(state: _Search) -> _Search:
        forced = jnp.where(state.active, jnp.where(start.plain, 1, FREE), 0)
        step = method.step(equations.multiply, state.residual, state.memory, forced)
        errors = equations.errors(step.residual)
        pace = jnp.where(state.active, state.pace * rate, state.pace)
        on_pace = (certificate.joint(errors) <= pace) | start.plain | method.is_plain
        accepted = state.active & on_pace
        move = jnp.where(accepted, state.move + step.move, state.move)
        steps = state.steps + accepted
        if goal.cancelled is not None:
            taken = jnp.where(state.active, steps, 0).max()
            steps = jnp.where(goal.cancelled(taken), max_iter, steps)
        active = accepted & unfinished(errors, move, steps)
        plain = state.plain | (state.active & ~on_pace)
        return _Search(move, step.residual, step.memory, pace, steps, plain, active)

    move = start.x - origin
    first = _Search(
        move=move,
        residual=start.residual,
        memory=method.start(start.residual),
        pace=start.pace,
        steps=start.steps,
        plain=start.plain,
        active=start.open & unfinished(start.errors, move if warm else None, start.steps),
    )
    last = lax.while_loop(lambda state: state.active.any(), advance, varying_alike(first))
    trusted = start.open & (last.plain == start.plain)
    return last._replace(move=last.move + jnp.where(trusted, bonus * last.residual, 0))


def _judge(equations: Equations, goal: Goal, state: _Round, signed: Array, scale: Array) -> _Round:
    """Certify `state.x` by a fresh residual, and set up another round for what falls short."""
    certificate, info = equations.certificate, jnp.finfo(scale.dtype)
    blocks, residual = equations.complete(state.x)
    error, sizes = certificate.joint(equations.errors(residual)), certificate.sizes(blocks)
    size = certificate.joint(sizes)
    bound = _relative(goal.margin * error + certificate.rounding(sizes), size)
    tol, last_resort, aim = goal.tolerances(certificate, sizes)
    stalled = (state.number >= MAX_ROUNDS) | (error <= aim * size)
    certified = bound <= jnp.where(stalled, last_resort, tol)

    # Where signs cancel, a node's rounding is larger than its score shows. To find it takes
    # products, which only a deep solve spends.
    terms = equations.magnitudes(state.x, signed.any()) if goal.is_deep else state.x
    # The allowance grows, so that a node that was let pass does not come back in a later round.
    noise = (NODE_ALLOWANCES + state.number) * allowance(size.dtype) * terms
    is_noise = certified & (abs(residual) <= noise + UNDERFLOW_MARGIN * info.tiny)
    residual, unit = jnp.where(is_noise, 0, residual), None
    if goal.is_deep:
        unit = power_of_two_near(abs(residual).max(axis=0))
        residual = residual / unit
    errors = equations.errors(residual)
    left = certificate.joint(errors)

    spreads = certificate.sizes([x - b for x, b in zip(blocks, equations.sources, strict=True)])
    spread = certificate.within(errors, spreads)
    target = aim * jnp.minimum(size, spread)
    if unit is None:
        # Signed priors get the same steps, but the method's own residual is taken on trust.
        resolved = signed | (left <= last_resort * spread) | (state.number >= MAX_ROUNDS)
        pace, exhausted = state.pace, jnp.zeros_like(resolved)
    else:
        excess, exhausted = left * unit, state.number >= MAX_DEEP_ROUNDS

        def spreading() -> Array:
            return ((state.x == 0) & (residual != 0)).any(axis=0)

        wanted = goal.resolving_error(
            blocks, jnp.where(state.open, jnp.minimum(excess, last_resort * spread), 0), spreading
        )
        # The terms of a sum can underflow long before the sum does, so the last scores may flicker.
        resolved = excess <= jnp.where(
            exhausted, jnp.maximum(wanted, info.tiny / info.eps**2), wanted
        )
        target = jnp.maximum(jnp.minimum(target, wanted / 2), info.tiny) / unit
        pace = PACE_SLACK * left

    overflowed, spent = ~jnp.isfinite(size * scale), state.steps >= jnp.asarray(goal.max_iter)
    converged = certified & resolved
    verdict = jnp.select(
        [overflowed, converged, spent],
        [Status.IMPRECISE, Status.CONVERGED, Status.UNFINISHED],
        Status.IMPRECISE,
    )
    return _Round(
        *(state.x, blocks, residual, unit, errors, target, pace, state.plain),
        open=state.open & ~(overflowed | converged | spent | exhausted | (stalled & ~certified)),
        steps=state.steps,
        bound=jnp.where(state.open, jnp.where(overflowed, jnp.inf, bound), state.bound),
        status=jnp.where(state.open, verdict, state.status).astype(jnp.int32),
        number=state.number + 1,
    )


def _relative(error: Array, size: Array) -> Array:
    """Relative to the true solution, which may be smaller than the iterate by the error."""
    return jnp.where(error == 0, 0, jnp.where(size > error, error / (size - error), jnp.inf))


def _enough_steps(certificate: Certificate, goal: Goal) -> Array:
    """More steps than plain iteration can need, after a method that fell behind it."""
    gain = certificate.cycle_gain
    info, rounds = jnp.finfo(gain.dtype), MAX_DEEP_ROUNDS if goal.is_deep else MAX_ROUNDS
    reduction = 3 * jnp.log(info.tiny if goal.is_deep else info.eps)
    reduction += jnp.log((1 - gain) / PACE_SLACK)
    trips = jnp.clip(reduction / jnp.log(gain), 0, 1e9) + 4 * rounds
    return (len(certificate.gains) * trips).astype(jnp.int32)
