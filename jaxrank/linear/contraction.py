"""The proof that an operator contracts, and the largest damping for which there is one."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrank.base.tracing import standard_promotion
from jaxrank.linear.normalisation import Rule, normalised
from jaxrank.linear.operator import Gains, Operator
from jaxrank.loops.certificate import Certificate, allowance
from jaxrank.loops.spectrum import Bounds
from jaxrank.loops.state import Status
from jaxrank.products.terms import AnyMatrix

TIGHTNESS = 0.7  # The search stops once it has certified this share of the true gap, 1 − gain.


def certify(operator: Operator, known: Bounds | None) -> tuple[Certificate, Array, Bounds | None]:
    """A certificate, a status that is UNFINISHED if it holds, and the bounds that it rests on.

    The search starts from the `known` bounds. They are None where the blocks know their gains.
    """
    if known is None:
        gains = tuple(jnp.asarray(block.gain) for block in operator.blocks)
        return Certificate(gains, operator.norm), jnp.int32(Status.UNFINISHED), None
    dampings = jnp.stack([block.damping for block in operator.blocks])

    def damped(gains: Array) -> Array:
        return jnp.where(dampings > 0, dampings * gains, 0)

    def good_enough(gains: Gains) -> Array:
        proven, possible = (1 - damped(x).prod() for x in (gains.upper, gains.searched.lower))
        return (possible <= 0) | (proven >= TIGHTNESS * possible)

    found = operator.bound_gains(known, good_enough)
    certificate = Certificate(tuple(damped(found.upper)), found.norm)
    # Only a symmetric matrix is sure to have an eigenvalue as large as its gain.
    diverges = operator.is_symmetric & (damped(found.searched.lower).prod() >= 1)
    status = jnp.select(
        [certificate.cycle_gain < 1, diverges],
        [Status.UNFINISHED, Status.DIVERGES],
        Status.UNCERTIFIED,
    )
    return certificate, status.astype(jnp.int32), found.searched


@partial(jax.jit, static_argnames=("dtype", "equations", "least"))
@standard_promotion
def undamped_gains(
    matrix: AnyMatrix, rule: Rule, dtype: np.dtype, equations: int, least: float = 0
) -> Gains:
    """The tightest gains of the normalised matrix, or NaN if it is not valid.

    The search ends early if their mean falls to `least`. They have first derivatives in the
    weights and the exponents.
    """
    operator, valid = normalised(matrix, rule, [jnp.zeros((), dtype)] * equations)

    def good_enough(gains: Gains) -> Array:
        lowest = jnp.maximum(mean_gain(gains.searched.lower), least)
        return ~valid | (mean_gain(gains.upper) <= lowest)

    found = operator.bound_gains(Bounds.unknown(equations, dtype), good_enough, is_smooth=True)
    # The powers of the degrees were rounded, and so will be a limit that is made from these gains.
    return found._replace(upper=jnp.where(valid, found.upper * (1 + allowance(dtype)), jnp.nan))


def damping_limit(matrix: AnyMatrix, rule: Rule, dtype: np.dtype, equations: int) -> Array:
    """It is at most 1, and `certify` passes any α, or any √(αβ), under it."""
    if rule.always_contracts:
        return jnp.ones((), dtype)
    return 1 / jnp.maximum(mean_gain(undamped_gains(matrix, rule, dtype, equations, 1).upper), 1)


def mean_gain(gains: Array) -> Array:
    """The geometric mean of one or two gains. Its slope is finite on a graph with no edges."""
    if len(gains) == 1:
        return gains[0]
    first, second = jnp.maximum(gains, jnp.finfo(gains.dtype).tiny)
    return lax.sqrt(first) * lax.sqrt(second)
