"""The one loop that every solve runs.

In each round the method finds a correction, and then a fresh residual is certified. The method's
own residual decides only when to look, so its drift cannot reach the bound. One round is usual.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.loops.certificate import Certificate, allowance
from jaxrank.loops.equations import Equations
from jaxrank.loops.methods import FREE, Method

MAX_ROUNDS = 8
PACE_SLACK = 1e3  # how far a method may trail plain iteration before it is replaced by it
WIDENING = 2.5  # rounding allowances that a tolerance is widened to
WIDEST_TOL = 0.5


class Status(IntEnum):
    """How the solve of one column ended."""

    CONVERGED = 0
    UNFINISHED = 1  # `max_iter` ran out
    IMPRECISE = 2  # the precision cannot show an error as small as `tol`
    DIVERGES = 3
    UNCERTIFIED = 4  # it may converge, but no norm was found in which it contracts
    BAD_INPUT = 5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Goal:
    """When to stop.

    `widen` raises `tol` to what the precision can show, as the default always is. `margin` is by
    how much the caller's later arithmetic can enlarge the residual.
    """

    tol: Array | None
    max_iter: Array | None
    widen: bool = field(default=False, metadata={"static": True})
    margin: float = field(default=1, metadata={"static": True})


class Outcome(NamedTuple):
    blocks: Sequence[Array]
    iterations: Array
    error_bound: Array
    status: Array


class _Round(NamedTuple):
    """Apart from `number`, each field has one entry or one column for each prior."""

    x: Array
    rest: Sequence[Array]  # the eliminated block
    residual: Array
    error: Array  # that the residual allows
    sizes: Sequence[Array]
    aim: Array  # the relative error at which the method stops
    pace: Array  # the error that plain iteration would have, times the slack
    plain: Array  # the method has fallen back to plain iteration
    open: Array
    steps: Array
    bound: Array
    status: Array
    number: Array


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
    sources, scale = _at_size_one(equations.sources, shares, peaks)
    equations = equations._replace(sources=sources)
    init = init and [block / scale for block in init]
    lowest = jnp.where(lows.min(axis=0) >= 0, 0, -jnp.inf).astype(scale.dtype)
    max_iter = _enough_steps(certificate) if goal.max_iter is None else goal.max_iter

    def refine(state: _Round) -> _Round:
        search = _correct(equations, method, state, max_iter)
        x = jnp.maximum(state.x + search.move, lowest)
        rest, residual = equations.complete(x)
        error, sizes = equations.error(residual), certificate.sizes([*equations.split(x), *rest])
        size = certificate.joint(sizes)
        bound = _relative(goal.margin * error + certificate.rounding(sizes), size)
        tol, last_resort, aim = _tolerances(goal, certificate, sizes)

        spent, overflowed = search.steps >= max_iter, ~jnp.isfinite(size * scale)
        stalled = (state.number >= MAX_ROUNDS) | (error <= aim * size)
        converged = bound <= jnp.where(stalled, last_resort, tol)
        verdict = jnp.select(
            [overflowed, converged, spent],
            [Status.IMPRECISE, Status.CONVERGED, Status.UNFINISHED],
            Status.IMPRECISE,
        )
        return _Round(
            *(x, rest, residual, error, sizes, aim, search.pace, search.plain),
            open=state.open & ~(overflowed | converged | spent | stalled),
            steps=search.steps,
            bound=jnp.where(state.open, jnp.where(overflowed, jnp.inf, bound), state.bound),
            status=jnp.where(state.open, verdict, state.status).astype(jnp.int32),
            number=state.number + 1,
        )

    first = _begin(equations, goal, init, status, has_second=(peaks[-1] != 0).any())
    last = lax.while_loop(lambda state: state.open.any(), refine, first)
    blocks = [block * scale for block in (*equations.split(last.x), *last.rest)]
    return Outcome(blocks, last.steps, last.bound, last.status)


def _begin(
    equations: Equations, goal: Goal, init: Sequence[Array] | None, status: Array, has_second: Array
) -> _Round:
    certificate = equations.certificate
    source_sizes = certificate.sizes(equations.sources)
    if init is None:
        residual = equations.right_side(has_second)
        x = jnp.zeros_like(residual)
        iterated = len(equations.split(x))
        rest, sizes = list(equations.sources[iterated:]), source_sizes
    else:
        # A start that is larger than any solution could be is worse than none.
        largest = certificate.error(source_sizes)
        plausible = certificate.joint(certificate.sizes(init)) <= 2 * largest
        x = jnp.where(plausible, equations.join(init), 0)
        rest, residual = equations.complete(x)
        sizes = certificate.sizes([*equations.split(x), *rest])

    finite = jnp.isfinite(certificate.joint(source_sizes))
    status = jnp.where(finite, status, Status.BAD_INPUT).astype(jnp.int32)
    *_, aim = _tolerances(goal, certificate, [jnp.ones_like(size) for size in sizes])
    error = equations.error(residual)
    return _Round(
        *(x, rest, residual, error, sizes, aim),
        pace=PACE_SLACK * error,
        plain=jnp.zeros_like(finite),
        open=status == Status.UNFINISHED,
        steps=jnp.zeros_like(status),
        bound=jnp.full_like(aim, jnp.inf),
        status=status,
        number=jnp.int32(1),
    )


def _correct(equations: Equations, method: Method, start: _Round, max_iter: Array) -> _Search:
    """Step until the error looks small enough, or the method falls behind plain iteration."""
    certificate = equations.certificate
    rate = certificate.cycle_gain**method.multiplications
    # Adding the last residual is a step that needs no product.
    bonus, shrinkage = (0, 1) if method.is_plain else equations.relaxation()

    def unfinished(error: Array, moved: Sequence[Array], steps: Array) -> Array:
        sizes = [*map(jnp.maximum, moved, start.sizes), *start.sizes[len(moved) :]]
        return (error * shrinkage > start.aim * certificate.joint(sizes)) & (steps < max_iter)

    def advance(state: _Search) -> _Search:
        forced = jnp.where(state.active, jnp.where(start.plain, 1, FREE), 0)
        step = method.step(equations.multiply, state.residual, state.memory, forced)
        error = equations.error(step.residual)
        pace = jnp.where(state.active, state.pace * rate, state.pace)
        on_pace = (error <= pace) | start.plain | method.is_plain
        accepted = state.active & on_pace
        move = jnp.where(accepted, state.move + step.move, state.move)
        steps = state.steps + accepted
        active = accepted & unfinished(error, certificate.sizes(equations.split(move)), steps)
        plain = state.plain | (state.active & ~on_pace)
        return _Search(move, step.residual, step.memory, pace, steps, plain, active)

    # The correction is summed apart from x, where its small steps would be rounded away.
    first = _Search(
        move=jnp.zeros_like(start.x),
        residual=start.residual,
        memory=method.start(start.residual),
        pace=start.pace,
        steps=start.steps,
        plain=start.plain,
        active=start.open & unfinished(start.error, [], start.steps),
    )
    last = lax.while_loop(lambda state: state.active.any(), advance, first)
    trusted = start.open & (last.plain == start.plain)
    return last._replace(move=last.move + jnp.where(trusted, bonus * last.residual, 0))


def _tolerances(
    goal: Goal, certificate: Certificate, sizes: Sequence[Array]
) -> tuple[Array, Array, Array]:
    """The bound to accept, the same if no round can improve it, and the error to aim for."""
    size = certificate.joint(sizes)
    floor = certificate.rounding(sizes) / jnp.where(size > 0, size, 1)
    default = 1e-10 if size.dtype == jnp.float64 else 1e-5
    tol = jnp.asarray(default if goal.tol is None else goal.tol, size.dtype)
    # A fresh residual differs from the method's own by part of the allowance.
    aim = jnp.maximum(1 / (1 + 1 / tol) - 1.2 * floor, floor / 4)
    aim = jnp.minimum(aim, WIDEST_TOL / 4) / goal.margin
    if goal.tol is not None and not goal.widen:
        return tol, tol, aim
    widened = jnp.maximum(tol, jnp.minimum(WIDENING * floor, WIDEST_TOL))
    return jnp.where(1.25 * floor > tol, widened, tol), widened, aim


def _relative(error: Array, size: Array) -> Array:
    """Relative to the true solution, which may be smaller than the iterate by the error."""
    return jnp.where(error == 0, 0, jnp.where(size > error, error / (size - error), jnp.inf))


def _enough_steps(certificate: Certificate) -> Array:
    """More steps than plain iteration can need, after a method that fell behind it."""
    gain = certificate.cycle_gain
    reduction = jnp.finfo(gain.dtype).eps ** 2 * (1 - gain) / PACE_SLACK
    trips = jnp.clip(jnp.log(reduction) / jnp.log(gain), 0, 1e9) + 4 * MAX_ROUNDS
    return (len(certificate.gains) * trips).astype(jnp.int32)


def _at_size_one(
    sources: Sequence[Array], shares: Sequence[Array], peaks: Array
) -> tuple[list[Array], Array]:
    """Each source times its share, over a scale at which nothing overflows or underflows.

    Scaling by powers of two is exact. It comes first, or a small share of a small source is lost.
    """
    scale = _power_of_two_near((jnp.stack(shares)[:, None] * peaks).max(axis=0))
    units = _power_of_two_near(peaks)
    ratios = jnp.minimum(units / scale, jnp.finfo(scale.dtype).max)
    parts = zip(sources, shares, units, ratios, strict=True)
    return [source / unit * (share * ratio) for source, share, unit, ratio in parts], scale


def _power_of_two_near(x: Array) -> Array:
    info = jnp.finfo(x.dtype)
    bits = jnp.dtype(f"uint{info.bits}")
    clipped = jnp.clip(x, info.tiny * 4, info.max / 8)
    exponent = lax.bitcast_convert_type(clipped, bits) >> info.nmant << info.nmant
    return lax.bitcast_convert_type(exponent, x.dtype)
