"""The one loop that every solve runs.

In each round the method finds a correction, and then a fresh residual is certified. The method's
own residual decides only when to look, so its drift cannot reach the bound. One round is usual.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrank.base.tracing import varying_alike
from jaxrank.loops.certificate import Certificate, allowance
from jaxrank.loops.chebyshev import chebyshev_start
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import RESOLUTION, WIDEST_AIM, WIDEST_TOL, Goal
from jaxrank.loops.judging import MAX_DEEP_ROUNDS, MAX_ROUNDS, PACE_SLACK, RESOLVING_AIM, judge
from jaxrank.loops.methods import Method
from jaxrank.loops.scaling import Scaled, at_size_one
from jaxrank.loops.searching import Target, correct
from jaxrank.loops.state import Outcome, Round, Status
from jaxrank.products.sweeps import filled, sweep

SPREAD_AIM = 0.9  # The method aims at this share of the tolerance, since its residual drifts.
DEPTH_HEAD_START = 3  # Aiming this much lower is about a step, and most often saves a round.
PLAUSIBLE_START = 2  # A start may be this many times the largest that a solution could be.
SPARE_TRIPS = 4  # The default `max_iter` has this many more for each round.
MOST_TRIPS = 1e9  # Steps are counted in 32 bits.


def iterate(
    equations: Equations,
    shares: Sequence[Array],
    kind: type[Method],
    goal: Goal,
    init: Sequence[Array] | None,
    status: Array,
) -> Outcome:
    """Solve each column whose `status` is UNFINISHED, with each source times its share.

    A column that fails is NaN.
    """
    certificate = equations.certificate
    scaled = at_size_one(equations.sources, shares, certificate.norm, len(status))
    equations = equations._replace(sources=scaled.sources)
    scale, signed = scaled.scale, scaled.signed
    goal = replace(
        goal,
        max_iter=_enough_steps(certificate, goal) if goal.max_iter is None else goal.max_iter,
        floor=None if goal.floor is None else goal.floor / scale,
    )
    right_side = equations.right_side(has_second=(scaled.sizes[-1] != 0).any())
    searched = equations.rescaled()
    cancelled = jnp.asarray(goal.cancelled is not None and goal.cancelled(0 * status.max()))
    start: Array | None
    if init is None and not kind.is_plain and equations.suits_chebyshev:
        max_steps = jnp.where(cancelled, 0, jnp.asarray(goal.max_iter))
        start, images, steps = chebyshev_start(searched, right_side, goal, max_steps)
    else:
        start, images = _start(equations, scaled, right_side, init)
        # The step that the certificate takes is plain iteration's last one, and counts as such.
        steps = jnp.int32(kind.is_plain)
    first = _begin(equations, scaled, right_side, start, images, goal, status, steps, cancelled)

    method, first_target = kind(searched), _first_target(searched, goal, scaled, right_side)

    def refine(state: Round) -> Round:
        state = correct(searched, method, goal, state, start, first_target, signed)
        return judge(equations, goal, state, signed, scale)

    last = lax.while_loop(lambda state: state.open.any(), refine, varying_alike(first))
    outcome = Outcome(last.blocks, last.steps, last.bound, last.status)

    def restored(block: Array) -> Array:
        return jnp.where(outcome.is_kept(goal.keep_unfinished), block * scale, jnp.nan)

    return outcome._replace(blocks=[sweep(restored, block) for block in last.blocks])


def _start(
    equations: Equations, scaled: Scaled, right_side: Array, init: Sequence[Array] | None
) -> tuple[Array | None, Array]:
    """The first iterate, or None for 0, and where a plain step would take it."""

    def with_images(x: Array) -> tuple[Array, Array]:
        return x, equations.join(equations.complete(x))

    if init is not None:
        return with_images(_plausible(equations, scaled, init))
    if (low_rank := equations.low_rank) is None:
        return None, right_side
    return lax.cond(
        low_rank.pays,
        lambda: with_images(low_rank.start(right_side)),
        lambda: (jnp.zeros_like(right_side), right_side),
    )


def _plausible(equations: Equations, scaled: Scaled, init: Sequence[Array]) -> Array:
    """A start that is larger than any solution could be is worse than none, so it becomes 0."""
    certificate, init = equations.certificate, [x / scaled.scale for x in init]
    largest = PLAUSIBLE_START * certificate.error(scaled.sizes)
    return jnp.where(certificate.joint(certificate.sizes(init)) <= largest, equations.join(init), 0)


def _begin(
    equations: Equations,
    scaled: Scaled,
    right_side: Array,
    start: Array | None,
    images: Array,
    goal: Goal,
    status: Array,
    steps: Array,
    cancelled: Array,
) -> Round:
    """The state before the first round."""
    certificate = equations.certificate

    def begin() -> dict[str, Any]:
        residual = images if start is None else images - start
        error = certificate.joint(errors := equations.errors(residual))
        hopeless = allowance(error.dtype) > WIDEST_TOL * (1 - certificate.cycle_gain)
        known = jnp.where(hopeless & (status == Status.UNFINISHED), Status.IMPRECISE, status)
        finite = jnp.isfinite(certificate.joint(scaled.sizes))
        known = jnp.where(finite, known, Status.BAD_INPUT).astype(jnp.int32)
        is_open = (known == Status.UNFINISHED) & ~cancelled
        return {
            "residual": residual,
            "unit": jnp.ones_like(error) if goal.is_deep else None,
            "errors": errors,
            "target": jnp.zeros_like(error),
            "pace": PACE_SLACK * error,
            "plain": jnp.zeros_like(finite),
            "open": is_open,
            "steps": jnp.where(is_open, steps, 0).astype(jnp.int32),
            "bound": jnp.full_like(error, jnp.inf),
            "status": known,
        }

    # Nothing reads these scores before the first round has written over them.
    pairs = zip(equations.operator.lengths, scaled.sizes, strict=True)
    blocks = [filled((length, len(status)), size) for length, size in pairs]
    # Counted from the right side, the first round's correction is what has spread.
    return Round(x=right_side, blocks=blocks, number=jnp.int32(1), **sweep(begin))


def _first_target(equations: Equations, goal: Goal, scaled: Scaled, right_side: Array) -> Target:
    """The first round finds out as it goes how much spreads, and so what error will do."""
    certificate, own = equations.certificate, scaled.sizes

    def aims() -> tuple[Array, ...]:
        (direct, *_) = certificate.sizes([equations.split(right_side)[0] - scaled.sources[0]])
        tol, _, aim = goal.tolerances(certificate, [jnp.ones_like(size) for size in own])
        spread_aim = jnp.minimum(SPREAD_AIM * tol, WIDEST_AIM) / goal.margin
        # Where signs cancel, the scores can be smaller than their two parts suggest.
        spread_aim = jnp.where(scaled.signed, aim, jnp.maximum(aim, spread_aim))
        return direct, aim, spread_aim / (1 if goal.depth is None else DEPTH_HEAD_START)

    direct, aim, spread_aim = sweep(aims)

    def target(errors: Sequence[Array], gained: Array | None) -> Array:
        spreads = [jnp.zeros_like(x) for x in own]
        if gained is not None:
            spreads = equations.least_spreads(direct, gained)
        size = certificate.joint([certificate.joint(x) for x in zip(spreads, own, strict=True)])
        spread = certificate.within(errors, spreads)
        most = jnp.inf if goal.floor is None else RESOLVING_AIM * RESOLUTION * goal.floor
        return jnp.minimum(jnp.minimum(aim * size, spread_aim * spread), most)

    return target


def _enough_steps(certificate: Certificate, goal: Goal) -> Array:
    """More steps than plain iteration can need, after a method that fell behind it."""
    gain = certificate.cycle_gain
    info, rounds = jnp.finfo(gain.dtype), MAX_DEEP_ROUNDS if goal.is_deep else MAX_ROUNDS
    # The cube leaves room for a spread that is far under the prior, and for every later round.
    reduction = 3 * jnp.log(info.tiny if goal.is_deep else info.eps)
    reduction += jnp.log((1 - gain) / PACE_SLACK)
    trips = jnp.clip(reduction / jnp.log(gain), 0, MOST_TRIPS) + SPARE_TRIPS * rounds
    return (len(certificate.gains) * trips).astype(jnp.int32)
