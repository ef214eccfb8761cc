"""The one loop that every solve runs.

Each round computes a fresh residual, certifies it, and has the method find a correction.
The method's own residual decides only when to look again, so its drift cannot reach the bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.loops.certificate import Certificate, allowance
from jaxrank.loops.methods import Method, Multiply

MAX_ROUNDS = 8
PACE_SLACK = 1e3  # how far a method may trail plain iteration before it is replaced by it
WIDENING = 2.5  # the default tolerance is at least this many rounding allowances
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


class Equations(NamedTuple):
    """x[i] = maps[i](x[i + 1]) + sources[i], cyclically, over one or two blocks.

    With `eliminate`, the second block is computed from the first. Without, both are iterated.
    """

    maps: Sequence[Multiply]
    sources: Sequence[Array]
    certificate: Certificate
    eliminate: bool

    def join(self, blocks: Sequence[Array]) -> Array:
        return blocks[0] if self.eliminate else jnp.concatenate(blocks)

    def split(self, x: Array) -> list[Array]:
        return [x] if self.eliminate else jnp.split(x, [len(self.sources[0])])

    def multiply(self, x: Array) -> Array:
        """The matrix of the linear system in the iterated blocks."""
        if self.eliminate:
            return x - self.maps[0](self.maps[1](x) if len(self.maps) == 2 else x)
        first, second = self.split(x)
        return x - self.join([self.maps[0](second), self.maps[1](first)])

    def complete(self, x: Array) -> tuple[list[Array], Array]:
        """All the blocks, and the residual of the iterated ones."""
        blocks = self.split(x)
        iterated = range(len(blocks))
        if len(blocks) < len(self.maps):
            blocks.append(self.maps[1](x) + self.sources[1])
        images = [self.maps[i](blocks[-1 - i]) + self.sources[i] for i in iterated]
        return blocks, self.join(images) - x


class Outcome(NamedTuple):
    blocks: Sequence[Array]
    iterations: Array
    error_bound: Array
    status: Array


class _Round(NamedTuple):
    x: Array
    outcome: Outcome
    plain: Array
    open: Array
    count: Array


def default_tol(dtype: Any) -> float:
    return 1e-10 if dtype == jnp.float64 else 1e-5


def iterate(
    equations: Equations,
    method: Method,
    goal: Goal,
    init: Sequence[Array] | None,
    status: Array,
) -> Outcome:
    """Solve each column whose `status` is UNFINISHED."""
    # At size 1, nothing overflows or underflows. Scaling by a power of two is exact.
    peak = jnp.max(jnp.stack([jnp.abs(source).max(axis=0) for source in equations.sources]), 0)
    finite = jnp.all(jnp.stack([jnp.isfinite(source).all(axis=0) for source in equations.sources]), 0)
    scale = _power_of_two_near(peak)
    equations = equations._replace(sources=[source / scale for source in equations.sources])
    hopeless = allowance(peak.dtype) > WIDEST_TOL * (1 - equations.certificate.cycle_gain)
    status = jnp.where(hopeless & (status == Status.UNFINISHED), Status.IMPRECISE, status)
    status = jnp.where(finite, status, Status.BAD_INPUT).astype(jnp.int32)

    x = equations.join(equations.sources)
    if init is not None:
        x = _better_start(equations, x, [block / scale for block in init])
    non_negative = jnp.all(jnp.stack([source.min(axis=0) >= 0 for source in equations.sources]), 0)
    lowest = jnp.where(non_negative, 0, -jnp.inf).astype(x.dtype)
    max_iter = _enough_steps(equations.certificate) if goal.max_iter is None else goal.max_iter

    def refine(state: _Round) -> _Round:
        certificate = equations.certificate
        x = jnp.maximum(state.x, lowest)
        blocks, residual = equations.complete(x)
        sizes = certificate.sizes(blocks)
        size = certificate.joint(sizes)
        error = goal.margin * certificate.error(certificate.sizes(equations.split(residual)))
        rounding = certificate.rounding(sizes)
        bound = _relative(error + rounding, size)
        tol, aim = _tolerances(goal, rounding / jnp.where(size > 0, size, 1))

        steps = state.outcome.iterations
        verdict = jnp.select(
            [
                ~jnp.isfinite(size * scale),
                bound <= tol,
                steps >= max_iter,
                (state.count >= MAX_ROUNDS) | (error <= aim * size),
            ],
            [Status.IMPRECISE, Status.CONVERGED, Status.UNFINISHED, Status.IMPRECISE],
            -1,
        )
        open = state.open & (verdict < 0)
        status = jnp.where(state.open & ~open, verdict, state.outcome.status).astype(jnp.int32)
        budget = jnp.where(open, max_iter - steps, 0)
        move, taken, plain = _correct(
            equations, method, x, residual, sizes, aim / goal.margin, budget, state.plain
        )
        outcome = Outcome(blocks, steps + taken, bound, status)
        return _Round(x + move, outcome, plain, open, state.count + 1)

    open = status == Status.UNFINISHED
    outcome = Outcome(list(equations.sources), jnp.zeros_like(status), jnp.zeros_like(peak), status)
    first = _Round(x, outcome, jnp.zeros_like(open), open, jnp.int32(0))
    outcome = lax.while_loop(lambda state: state.open.any(), refine, first).outcome
    return outcome._replace(
        blocks=[block * scale for block in outcome.blocks],
        error_bound=jnp.where(open, outcome.error_bound, jnp.inf),
    )


class _Search(NamedTuple):
    move: Array
    residual: Array
    memory: Any
    pace: Array
    taken: Array
    plain: Array
    active: Array


def _correct(
    equations: Equations,
    method: Method,
    x: Array,
    residual: Array,
    sizes: Sequence[Array],
    aim: Array,
    budget: Array,
    plain: Array,
) -> tuple[Array, Array, Array]:
    """Step until the relative error looks under `aim`. Returns the move, its steps and `plain`."""
    certificate = equations.certificate
    rate = certificate.cycle_gain**method.multiplications if equations.eliminate else 1

    def error_of(residual: Array) -> Array:
        return certificate.error(certificate.sizes(equations.split(residual)))

    def advance(state: _Search) -> _Search:
        step = method.step(equations.multiply, state.residual, state.memory, plain)
        error, pace = error_of(step.residual), state.pace * rate
        on_pace = (error <= pace) | plain
        accepted = state.active & on_pace
        move = jnp.where(accepted, state.move + step.move, state.move)
        moved = certificate.sizes(equations.split(x + move))
        size = certificate.joint([*moved, *sizes[len(moved) :]])
        taken = state.taken + accepted
        active = accepted & (error > aim * size) & (taken < budget)
        demoted = state.plain | (state.active & ~on_pace)
        return _Search(move, step.residual, step.memory, pace, taken, demoted, active)

    pace = PACE_SLACK * error_of(residual)
    start = _Search(
        jnp.zeros_like(x), residual, method.start(residual), pace, 0 * budget, plain, budget > 0
    )
    end = lax.while_loop(lambda state: state.active.any(), advance, start)
    return end.move, end.taken, end.plain


def _tolerances(goal: Goal, floor: Array) -> tuple[Array, Array]:
    """The bound to accept, and the error to aim for, given the relative rounding allowance."""
    tol = jnp.asarray(default_tol(floor.dtype) if goal.tol is None else goal.tol, floor.dtype)
    # A fresh residual differs from the method's own by part of the allowance.
    aim = jnp.maximum(tol / (1 + tol) - 1.2 * floor, floor / 4)
    if goal.tol is None or goal.widen:
        tol = jnp.maximum(tol, jnp.minimum(WIDENING * floor, WIDEST_TOL))
    return tol, jnp.minimum(aim, WIDEST_TOL)


def _relative(error: Array, size: Array) -> Array:
    """Relative to the true solution, which may be smaller than the iterate by the error."""
    return jnp.where(error == 0, 0, jnp.where(size > error, error / (size - error), jnp.inf))


def _better_start(equations: Equations, default: Array, init: Sequence[Array]) -> Array:
    """`init`, unless it is larger than any solution could be."""
    certificate = equations.certificate
    largest = certificate.error(certificate.sizes(equations.sources))
    plausible = certificate.joint(certificate.sizes(init)) <= 2 * largest
    return jnp.where(plausible, equations.join(init), default)


def _enough_steps(certificate: Certificate) -> Array:
    """More steps than plain iteration can need, after a method that fell behind it."""
    gain = certificate.cycle_gain
    reduction = jnp.finfo(gain.dtype).eps ** 2 * (1 - gain) / PACE_SLACK
    trips = jnp.clip(jnp.log(reduction) / jnp.log(gain), 0, 1e9) + 4 * MAX_ROUNDS
    return (len(certificate.gains) * trips).astype(jnp.int32)


def _power_of_two_near(x: Array) -> Array:
    info = jnp.finfo(x.dtype)
    bits = jnp.dtype(f"uint{info.bits}")
    clipped = jnp.clip(x, info.tiny * 4, info.max / 8)
    exponent = lax.bitcast_convert_type(clipped, bits) >> info.nmant << info.nmant
    return lax.bitcast_convert_type(exponent, x.dtype)
