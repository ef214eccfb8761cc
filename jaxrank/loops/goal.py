"""How accurate a solve must be: as a whole, in what spreads, and in its small scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.interrupts import Watch
from jaxrank.loops.certificate import Certificate
from jaxrank.tracing import varying_alike

WIDENING = 2.5  # rounding allowances that a tolerance is widened to
WIDEST_TOL = 0.5
RESOLUTION = 5e-3  # the error that a score may have, as a share of the smallest that is wanted


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Goal:
    """When to stop.

    Attributes:
        tol: The relative error of the whole, and of the part that came over edges.
        max_iter: The most steps.
        floor: For each column, the smallest score to resolve.
        depth: How many of each block's best scores to resolve.
        cancelled: Called with the number of a step, and true if the solve is no longer wanted.
        widen: Raise `tol` to what the precision can show, as the default always is.
        margin: By how much the caller's later arithmetic can enlarge the residual.
    """

    tol: Array | None
    max_iter: Array | None
    floor: Array | None = None
    depth: Array | None = None
    cancelled: Watch | None = None
    widen: bool = field(default=False, metadata={"static": True})
    margin: float = field(default=1, metadata={"static": True})

    @property
    def is_deep(self) -> bool:
        """Scores are wanted that may lie far under the tolerance."""
        return self.floor is not None or self.depth is not None

    def tolerances(
        self, certificate: Certificate, sizes: Sequence[Array]
    ) -> tuple[Array, Array, Array]:
        """The bound to accept, the same if no round can improve it, and the error to aim for."""
        size = certificate.joint(sizes)
        rounding = certificate.rounding(sizes) / jnp.where(size > 0, size, 1)
        default = 1e-10 if size.dtype == jnp.float64 else 1e-5
        tol = jnp.asarray(default if self.tol is None else self.tol, size.dtype)
        # A fresh residual differs from the method's own by part of the allowance.
        aim = jnp.maximum(1 / (1 + 1 / tol) - 1.2 * rounding, rounding / 4)
        aim = jnp.minimum(aim, WIDEST_TOL / 4) / self.margin
        if self.tol is not None and not self.widen:
            return tol, tol, aim
        widened = jnp.maximum(tol, jnp.minimum(WIDENING * rounding, WIDEST_TOL))
        return jnp.where(1.25 * rounding > tol, widened, tol), widened, aim

    def resolving_error(
        self, blocks: Sequence[Array], error: Array, spreading: Callable[[], Array]
    ) -> Array:
        """An error at which the wanted scores are resolved. It is `error` if they already are.

        `spreading` finds the columns in which a node that still scores 0 is about to be reached.
        """
        if self.floor is not None:
            error = jnp.minimum(error, RESOLUTION * self.floor)
        if (depth := self.depth) is None:
            return error

        def search() -> Array:
            return reduce(
                jnp.minimum, [_error_for_best(x, depth, error, spreading()) for x in blocks]
            )

        # Most solves pass this test, which takes one pass over the scores.
        clear = reduce(jnp.minimum, [_count(x > error / RESOLUTION) for x in blocks])
        return lax.cond(((clear >= depth) | (error == 0)).all(), lambda: error, search)


def _error_for_best(scores: Array, depth: Array, error: Array, spreading: Array) -> Array:
    """Lower `error` until `depth` scores stand well above it, or all do if there are fewer."""
    plenty = _count(scores > 0) >= depth
    # How small the scores of the nodes that are yet to be reached will be is not known.
    least = jnp.where(spreading, 0, jnp.where(scores == 0, jnp.inf, abs(scores)).min(axis=0))
    start = jnp.where(plenty, error, jnp.minimum(error, RESOLUTION * least))

    def lower(state: tuple[Array, Array]) -> tuple[Array, Array]:
        error, unsure = state
        too_high = unsure & (error > 0) & (_count(scores > error / RESOLUTION) < depth)
        return jnp.where(too_high, error / 4, error), too_high

    first = varying_alike((start, plenty & jnp.isfinite(start)))
    return lax.while_loop(lambda state: state[1].any(), lower, first)[0]


def _count(marked: Array) -> Array:
    """For each column. A CPU adds floats twice as fast as integers, and small counts stay exact."""
    return jnp.where(marked, jnp.float32(1), jnp.float32(0)).sum(axis=0)
