"""Certified bounds on the largest singular value σ of a non-negative matrix H.

For any positive v, σ² ≤ max (H Hᵀ v) / v, and σ² ≥ ‖Hᵀ v‖² / ‖v‖². Power iteration from a vector
of ones tightens both.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrank.loops.certificate import allowance
from jaxrank.loops.methods import Multiply
from jaxrank.tracing import varying_alike

MAX_STEPS = 2000
SMALLEST_ENTRY = 1e-18  # keeps v positive in components that the iteration leaves behind


class Bounds(NamedTuple):
    lower: Array
    upper: Array

    @classmethod
    def unknown(cls, dtype: Any) -> "Bounds":
        return cls(dtype.type(0), dtype.type(jnp.inf))


def bound_singular_value(
    multiply: Multiply,
    transposed: Multiply,
    ones: Array,
    known: Bounds,
    good_enough: Callable[[Bounds], Array],
) -> tuple[Bounds, Array]:
    """Tighten `known` until they are `good_enough`, or as tight as the precision allows.

    `ones` is a column that is 1 on the rows of H, and 0 on any that are padding. The last v is
    returned too.
    """
    dtype = known.upper.dtype
    slack = allowance(dtype)

    def tighten(state: tuple[Array, Bounds, Array]) -> tuple[Array, Bounds, Array]:
        v, bounds, count = state
        half = transposed(v)
        # Rescaling between the products keeps σ² from overflowing.
        peak = jnp.maximum(half.max(), jnp.finfo(dtype).tiny)
        half = half / peak
        image = multiply(half)
        lower = peak * jnp.sqrt((half * half).sum() / jnp.fmax((v * v).sum(), 1)) * (1 - slack)
        upper = jnp.sqrt(peak) * jnp.sqrt((image / jnp.fmax(v, SMALLEST_ENTRY)).max()) * (1 + slack)
        bounds = Bounds(jnp.maximum(bounds.lower, lower), jnp.fmin(bounds.upper, upper))
        return ones * jnp.fmax(image / image.max(), SMALLEST_ENTRY), bounds, count + 1

    def unsettled(state: tuple[Array, Bounds, Array]) -> Array:
        _, bounds, count = state
        apart = bounds.upper > bounds.lower * (1 + 4 * slack)
        return apart & (count < MAX_STEPS) & ~good_enough(bounds)

    v, bounds, _ = lax.while_loop(unsettled, tighten, varying_alike((ones, known, jnp.int32(0))))
    return bounds, v
