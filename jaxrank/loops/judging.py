"""The end of a round: certify the iterate, and decide what is left to correct.

A norm cannot show the error of small scores, since the rounding of the large ones outweighs it. So
once the bound holds, each node's residual is compared with that node's own rounding. Only the
entries that exceed it, the *excess*, are judged and corrected from then on.
"""

import jax.numpy as jnp
from jax import Array

from jaxrank.loops.certificate import allowance
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import Goal
from jaxrank.loops.scaling import power_of_two_near
from jaxrank.loops.state import Round, Status

MAX_ROUNDS = 8
MAX_DEEP_ROUNDS = 48  # At seven digits a round, this reaches the smallest float64.
PACE_SLACK = 1e3  # A method may trail plain iteration by this factor before it is replaced by it.
RESOLVING_AIM = 0.5  # The method aims at this share of the error that resolves the small scores.
NODE_ALLOWANCES = 3  # A node's residual is rounding up to this many, and one more in each round.
UNDERFLOW_MARGIN = 16  # A residual within this factor of the smallest float cannot be trusted.


def judge(equations: Equations, goal: Goal, state: Round, signed: Array, scale: Array) -> Round:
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

        wanted = jnp.where(state.open, jnp.minimum(excess, last_resort * spread), 0)
        wanted = goal.resolving_error(blocks, wanted, spreading)
        # The terms of a sum can underflow long before the sum does, so the last scores may flicker.
        underflows = exhausted & (excess <= info.tiny / info.eps**2)
        resolved = (excess <= wanted) | underflows
        target = jnp.maximum(jnp.minimum(target, RESOLVING_AIM * wanted), info.tiny) / unit
        pace = PACE_SLACK * left

    overflowed, spent = ~jnp.isfinite(size * scale), state.steps >= jnp.asarray(goal.max_iter)
    converged = certified & resolved
    verdict = jnp.select(
        [overflowed, converged, spent],
        [Status.IMPRECISE, Status.CONVERGED, Status.UNFINISHED],
        Status.IMPRECISE,
    )
    return Round(
        *(state.x, blocks, residual, unit, errors, target, pace, state.plain),
        open=state.open & ~(overflowed | converged | spent | exhausted | (stalled & ~certified)),
        steps=state.steps,
        bound=jnp.where(state.open, jnp.where(overflowed, jnp.inf, bound), state.bound),
        status=jnp.where(state.open, verdict, state.status).astype(jnp.int32),
        number=state.number + 1,
    )


def _relative(error: Array, size: Array) -> Array:
    """The error relative to the true solution, which may be smaller than the iterate by as much."""
    return jnp.where(error == 0, 0, jnp.where(size > error, error / (size - error), jnp.inf))
