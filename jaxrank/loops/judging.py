"""The end of a round: certify the iterate, and decide what is left to correct.

A norm cannot show the error of small scores, since the rounding of the large ones outweighs it. So
once the bound holds, each node's residual is compared with that node's own rounding. Only the
entries that exceed it, the *excess*, are judged and corrected from then on.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrank.loops.certificate import allowance
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import Goal
from jaxrank.loops.scaling import power_of_two_near
from jaxrank.loops.state import Round, Status
from jaxrank.products.sweeps import sweep

MAX_ROUNDS = 8
MAX_DEEP_ROUNDS = 48  # At seven digits a round, this reaches the smallest float64.
PACE_SLACK = 1e3  # A method may trail plain iteration by this factor before it is replaced by it.
RESOLVING_AIM = 0.5  # The method aims at this share of the error that resolves the small scores.
NODE_ALLOWANCES = 3  # A node's residual is rounding up to this many, and one more in each round.
UNDERFLOW_MARGIN = 16  # A residual within this factor of the smallest float cannot be trusted.


class _Finding(NamedTuple):
    """What a fresh residual shows of each column.

    Attributes:
        size: The norm of its scores.
        bound: Their relative error bound.
        certified: That bound is small enough.
        stalled: No further round can lower it.
        last_resort, aim: As in `Goal.tolerances`.
    """

    size: Array
    bound: Array
    certified: Array
    stalled: Array
    last_resort: Array
    aim: Array


def judge(equations: Equations, goal: Goal, state: Round, signed: Array, scale: Array) -> Round:
    """Certify `state.x` by a fresh residual, and set up another round for what falls short."""
    certificate, blocks = equations.certificate, equations.complete(state.x)

    def norms(block: Array, source: Array) -> list[Array]:
        return certificate.sizes([block, block - source])

    pairs = zip(blocks, equations.sources, strict=True)
    sizes, spreads = zip(*(sweep(partial(norms, *pair)) for pair in pairs), strict=True)
    state, images = state._replace(blocks=blocks), equations.join(blocks)
    found = sweep(partial(_certify, equations, goal, state, images, sizes))

    # Where signs cancel, a node's rounding is larger than its score shows. To find it takes
    # products, which only a deep solve spends.
    terms = equations.magnitudes(state.x, signed.any()) if goal.is_deep else state.x

    def excess() -> Array:
        residual, info = images - state.x, jnp.finfo(scale.dtype)
        # The allowance grows, so that a node that was let pass does not come back in a later round.
        noise = (NODE_ALLOWANCES + state.number) * allowance(scale.dtype) * terms
        is_noise = found.certified & (abs(residual) <= noise + UNDERFLOW_MARGIN * info.tiny)
        return jnp.where(is_noise, 0, residual)

    unit = sweep(lambda: power_of_two_near(abs(excess()).max(axis=0))) if goal.is_deep else None

    def what_is_left() -> tuple[Array, list[Array], Array, Array]:
        residual = excess() if unit is None else excess() * (1 / unit)
        errors = equations.errors(residual)
        return residual, errors, certificate.joint(errors), certificate.within(errors, spreads)

    residual, errors, left, spread = sweep(what_is_left)
    state = state._replace(residual=residual, unit=unit, errors=errors)
    wanted = _resolving_error(goal, state, left, found.last_resort * spread)
    verdict = sweep(partial(_verdict, goal, state, found, left, spread, wanted, signed, scale))
    return state._replace(**verdict)


def _certify(
    equations: Equations, goal: Goal, state: Round, images: Array, sizes: Sequence[Array]
) -> _Finding:
    certificate = equations.certificate
    error, size = certificate.joint(equations.errors(images - state.x)), certificate.joint(sizes)
    bound = _relative(goal.margin * error + certificate.rounding(sizes), size)
    tol, last_resort, aim = goal.tolerances(certificate, sizes)
    stalled = (state.number >= MAX_ROUNDS) | (error <= aim * size)
    certified = bound <= jnp.where(stalled, last_resort, tol)
    return _Finding(size, bound, certified, stalled, last_resort, aim)


def _resolving_error(goal: Goal, state: Round, left: Array, allowed: Array) -> Array:
    """The excess at which the small scores are resolved, if the spread allows that much."""
    if state.unit is None:
        return allowed

    def spreading() -> Array:
        return ((state.x == 0) & (state.residual != 0)).any(axis=0)

    wanted = jnp.where(state.open, jnp.minimum(left * state.unit, allowed), 0)
    return goal.resolving_error(state.blocks, wanted, spreading)


def _verdict(
    goal: Goal,
    state: Round,
    found: _Finding,
    left: Array,
    spread: Array,
    wanted: Array,
    signed: Array,
    scale: Array,
) -> dict[str, Any]:
    """The fields of the next round that say whether each column is done, and what to aim for."""
    info, target = jnp.finfo(scale.dtype), found.aim * jnp.minimum(found.size, spread)
    if state.unit is None:
        # Signed priors get the same steps, but the method's own residual is taken on trust.
        resolved = signed | (left <= wanted) | (state.number >= MAX_ROUNDS)
        pace, exhausted = state.pace, jnp.zeros_like(resolved)
    else:
        excess, exhausted = left * state.unit, state.number >= MAX_DEEP_ROUNDS
        # The terms of a sum can underflow long before the sum does, so the last scores may flicker.
        underflows = exhausted & (excess <= info.tiny / info.eps**2)
        resolved = (excess <= wanted) | underflows
        target = jnp.maximum(jnp.minimum(target, RESOLVING_AIM * wanted), info.tiny) / state.unit
        pace = PACE_SLACK * left

    overflowed, converged = ~jnp.isfinite(found.size * scale), found.certified & resolved
    spent = state.steps >= jnp.asarray(goal.max_iter)
    failure = jnp.where(spent & ~overflowed, Status.UNFINISHED, Status.IMPRECISE)
    status = jnp.where(converged & ~overflowed, Status.CONVERGED, failure).astype(jnp.int32)
    ended = overflowed | converged | spent | exhausted | (found.stalled & ~found.certified)
    return {
        "target": target,
        "pace": pace,
        "open": state.open & ~ended,
        "bound": jnp.where(state.open, jnp.where(overflowed, jnp.inf, found.bound), state.bound),
        "status": jnp.where(state.open, status, state.status),
        "number": state.number + 1,
    }


def _relative(error: Array, size: Array) -> Array:
    """The error relative to the true solution, which may be smaller than the iterate by as much."""
    return jnp.where(error == 0, 0, jnp.where(size > error, error / (size - error), jnp.inf))
