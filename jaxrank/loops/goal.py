"""How accurate a solve must be: as a whole, in what spreads, and in its small scores."""

from collections.abc import Sequence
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
RESOLUTION = 1e-3  # the error that a score may have, as a share of the smallest that is wanted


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

    def resolving_error(self, blocks: Sequence[Array], error: Array, spreading: Array) -> Array:
        """An error at which the wanted scores are resolved. It is `error` if they already are.

        `spreading` marks the columns in which a node that still scores 0 is about to be reached.
        """
        wanted = [error] if self.floor is None else [error, RESOLUTION * self.floor]
        if self.depth is not None:
            wanted += [_error_for_best(x, self.depth, error, spreading) for x in blocks]
        return reduce(jnp.minimum, wanted)


def _error_for_best(scores: Array, depth: Array, error: Array, spreading: Array) -> Array:
    """Lower `error` until `depth` scores stand well above it, or all do if there are fewer."""
    plenty = (scores > 0).sum(axis=0) >= depth
    needed = jnp.where(plenty, depth, (scores != 0).sum(axis=0))

    def too_high(error: Array) -> Array:
        clear = (jnp.where(plenty, scores, abs(scores)) >= error / RESOLUTION).sum(axis=0)
        return (clear < needed) & (error > 0) & (error < jnp.inf)

    def lower(state: tuple[Array, Array]) -> tuple[Array, Array]:
        error = jnp.where(state[1], state[0] / 4, state[0])
        return error, too_high(error)

    # How small the scores of the nodes that are yet to be reached will be is not known.
    start = jnp.where(spreading & ~plenty, 0, error)
    return lax.while_loop(lambda x: x[1].any(), lower, varying_alike((start, too_high(start))))[0]
