"""A start from Chebyshev's iteration. It changes how long a solve takes, and never its bound.

The iteration needs no inner products, so each product is one pass that writes over an old vector.
It cannot adapt to the spectrum, so it takes only the steps that the gain and the tolerance call
for. If those were too few, the usual method goes on from there.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrank.base.tracing import varying_alike
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import Goal, default_tol
from jaxrank.products.sweeps import filled, sweep
from jaxrank.products.updates import Blend
from jaxrank.products.waits import repeat_at_least

MOST_TRIPS = 20  # Past this many, a method that adapts to the spectrum is often far ahead.


def chebyshev_start(
    equations: Equations, right_side: Array, goal: Goal, max_steps: Array
) -> tuple[Array, Array, Array]:
    """An iterate, where a plain step would take it, and the number of steps that it took.

    `equations` must be `rescaled`, and self-adjoint. A trip is two products. The iterates of two
    blocks take turns, and so do the odd and the even iterates of one block.
    """
    operator, is_coupled = equations.operator, len(equations.sources) == 2
    steps_per_trip = 1 if is_coupled else 2
    gain = equations.certificate.cycle_gain**steps_per_trip
    allowed = (max_steps // steps_per_trip).astype(jnp.int32)
    weights, wanted = _weights(gain, allowed), jnp.minimum(trips_needed(gain, goal), allowed)
    source, own = sweep(lambda: [equations.from_scores(right_side)] * 2)
    other = filled((operator.lengths[-1], own.shape[1]), jnp.zeros((), own.dtype))

    def trip(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (own, other), (first, second) = state, weights[number]
        block, plus = (1, []) if is_coupled else (0, [(1, source)])
        other, _ = operator.step(block, own, plus=plus, blend=Blend(other, first))
        own, _ = operator.step(0, other, plus=[(1, source)], blend=Blend(own, second))
        return own, other

    with jax.named_scope("chebyshev"):
        trips, (x, _) = repeat_at_least(wanted, trip, varying_alike((own, other)), equations.work)
    incoming = operator.step(1, x)[0] if is_coupled else x
    images, _ = operator.step(0, incoming, plus=[(1, source)])
    x, images = sweep(lambda *both: [equations.as_scores(x) for x in both], x, images)
    return x, images, steps_per_trip * jnp.minimum(trips, allowed)


def trips_needed(gain: ArrayLike, goal: Goal) -> Array:
    """How many trips of this gain reach the tolerance, or 0 if that is too many."""
    dtype = jnp.result_type(gain)
    tol = jnp.asarray(default_tol(dtype) if goal.tol is None else goal.tol, dtype)
    needed = jnp.log(tol / goal.margin) / jnp.log(_shrinkage(gain))
    return jnp.where(needed <= MOST_TRIPS, jnp.round(needed), 0).astype(jnp.int32)


def _shrinkage(gain: ArrayLike) -> Array:
    """The share of the error that a trip leaves."""
    root = jnp.sqrt(1 - gain)
    return (1 - root) / (1 + root)


def _weights(gain: Array, allowed: Array) -> Array:
    """Two for each trip. They are 0 in any trip past those that are `allowed`."""
    share = _shrinkage(gain)
    products = jnp.arange(1, 2 * MOST_TRIPS + 1, dtype=gain.dtype).reshape(MOST_TRIPS, 2)
    weights = (1 + share) * (1 + share**products) / (1 + share ** (products + 1))
    return jnp.where(products <= 2 * allowed.astype(gain.dtype), weights, 0)
