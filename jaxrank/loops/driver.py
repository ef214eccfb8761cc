"""The one loop that every solve runs.

In each round the method finds a correction, and then a fresh residual is certified. The method's
own residual decides only when to look, so its drift cannot reach the bound. One round is usual.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrank.base.tracing import varying_alike
from jaxrank.loops.certificate import Certificate, allowance
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import RESOLUTION, WIDEST_AIM, WIDEST_TOL, Goal
from jaxrank.loops.judging import MAX_DEEP_ROUNDS, MAX_ROUNDS, PACE_SLACK, RESOLVING_AIM, judge
from jaxrank.loops.methods import FREE, Memory, Method
from jaxrank.loops.scaling import at_size_one
from jaxrank.loops.state import Outcome, Round, Status

SPREAD_AIM = 0.9  # The method aims at this share of the tolerance, since its residual drifts.
DEPTH_HEAD_START = 3  # Aiming this much lower is about a step, and most often saves a round.
PLAUSIBLE_START = 2  # A start may be this many times the largest that a solution could be.
SPARE_TRIPS = 4  # The default `max_iter` has this many more for each round.
MOST_TRIPS = 1e9  # Steps are counted in 32 bits.

# It takes each block's error and what has spread so far, and gives the error that is small enough.
_Target = Callable[[Sequence[Array], Array | None], Array]


class _Search(NamedTuple):
    """The state of the steps within one round. `active` marks the columns that still take them."""

    move: Array
    residual: Array
    memory: Memory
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

    def refine(state: Round) -> Round:
        # Counted from the right side, the first round's correction is what has spread.
        origin = jnp.where(state.number == 1, right_side, state.x)
        search = _correct(equations, method, goal, state, origin, first_target, bool(init))
        x = origin + (search.move if state.unit is None else search.move * state.unit)
        x = jnp.maximum(x, jnp.where(signed, -jnp.inf, 0).astype(x.dtype))
        state = state._replace(x=x, pace=search.pace, plain=search.plain, steps=search.steps)
        return judge(equations, goal, state, signed, scale)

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
) -> Round:
    """The state before the first round."""
    certificate = equations.certificate
    source_sizes = certificate.sizes(equations.sources)
    if init is None:
        x, residual = jnp.zeros_like(right_side), right_side
    else:
        # A start that is larger than any solution could be is worse than none.
        largest = certificate.error(source_sizes)
        plausible = certificate.joint(certificate.sizes(init)) <= PLAUSIBLE_START * largest
        x = jnp.where(plausible, equations.join(init), 0)
        _, residual = equations.complete(x)

    finite = jnp.isfinite(certificate.joint(source_sizes))
    status = jnp.where(finite, status, Status.BAD_INPUT).astype(jnp.int32)
    error = certificate.joint(errors := equations.errors(residual))
    return Round(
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
    spread_aim = jnp.minimum(SPREAD_AIM * tol, WIDEST_AIM) / goal.margin
    # Where signs cancel, the scores can be smaller than their two parts suggest.
    spread_aim = jnp.where(signed, aim, jnp.maximum(aim, spread_aim))
    spread_aim /= 1 if goal.depth is None else DEPTH_HEAD_START
    most = jnp.inf if goal.floor is None else RESOLVING_AIM * RESOLUTION * goal.floor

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
    start: Round,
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


def _enough_steps(certificate: Certificate, goal: Goal) -> Array:
    """More steps than plain iteration can need, after a method that fell behind it."""
    gain = certificate.cycle_gain
    info, rounds = jnp.finfo(gain.dtype), MAX_DEEP_ROUNDS if goal.is_deep else MAX_ROUNDS
    # The cube leaves room for a spread that is far under the prior, and for every later round.
    reduction = 3 * jnp.log(info.tiny if goal.is_deep else info.eps)
    reduction += jnp.log((1 - gain) / PACE_SLACK)
    trips = jnp.clip(reduction / jnp.log(gain), 0, MOST_TRIPS) + SPARE_TRIPS * rounds
    return (len(certificate.gains) * trips).astype(jnp.int32)
