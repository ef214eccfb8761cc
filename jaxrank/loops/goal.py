"""How accurate a solve must be: as a whole, in what spreads, and in its small scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxrank.base.interrupts import Watch
from jaxrank.base.tracing import varying_alike
from jaxrank.loops.certificate import Certificate

WIDENING = 2.5  # A tolerance that rounding would not allow is widened to this many allowances.
LEAST_ROOM = 1.25  # A tolerance under this many allowances is widened from the start.
DRIFT = 1.2  # The method aims this many allowances under the tolerance, as its residual drifts.
LEAST_AIM = 0.25  # No residual can be trusted under this share of the allowance.
WIDEST_TOL = 0.5
WIDEST_AIM = WIDEST_TOL / 4
RESOLUTION = 1e-3  # Rounding aside, a small score that is wanted may be wrong by this share.
SEARCH_FACTOR = 4  # The k-th best score is found to within this factor.

MethodName = Literal["auto", "power"]


def default_tol(dtype: DTypeLike) -> float:
    return 1e-10 if dtype == jnp.float64 else 1e-5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Goal:
    """How to solve, and when to stop.

    Attributes:
        tol: The relative error of the whole, and of the part that came over edges.
        max_iter: The most steps.
        floor: For each column, the smallest score to resolve.
        depth: How many of each block's best scores to resolve.
        cancelled: Called with the number of a step, and true if the solve is no longer wanted.
        method: The name of the iterative method.
        keep_unfinished: Give the last iterate of a column that did not finish, and not NaN.
        widen: Raise `tol` to what the precision can show, as the default always is.
        margin: By how much the caller's later arithmetic can enlarge the residual.
        holds_scale: A norm that the caller divides the scores by has no derivative.
    """

    tol: ArrayLike | None
    max_iter: ArrayLike | None
    floor: float | Array | None = None
    depth: Array | None = None
    cancelled: Watch | None = None
    method: MethodName = field(default="auto", metadata={"static": True})
    keep_unfinished: bool = field(default=False, metadata={"static": True})
    widen: bool = field(default=False, metadata={"static": True})
    margin: float = field(default=1, metadata={"static": True})
    holds_scale: bool = field(default=False, metadata={"static": True})

    @property
    def is_deep(self) -> bool:
        """Scores are wanted that may lie far under the tolerance."""
        return self.floor is not None or self.depth is not None

    def divided(self, scores: Array, norms: Array) -> Array:
        norms = lax.stop_gradient(norms) if self.holds_scale else norms
        return scores / jnp.where(norms == 0, 1, norms)

    def tolerances(
        self, certificate: Certificate, sizes: Sequence[Array]
    ) -> tuple[Array, Array, Array]:
        """Three relative errors, for blocks of these norms.

        They are the bound to accept, the bound to accept once no round can improve it, and the
        error that the method should aim for.
        """
        size = certificate.joint(sizes)
        rounding = certificate.rounding(sizes) / jnp.where(size > 0, size, 1)
        tol = jnp.asarray(default_tol(size.dtype) if self.tol is None else self.tol, size.dtype)
        # The bound is relative to the true scores, so an error e gives e / (1 − e).
        aim = jnp.maximum(1 / (1 + 1 / tol) - DRIFT * rounding, LEAST_AIM * rounding)
        aim = jnp.minimum(aim, WIDEST_AIM) / self.margin
        if self.tol is not None and not self.widen:
            return tol, tol, aim
        widened = jnp.maximum(tol, jnp.minimum(WIDENING * rounding, WIDEST_TOL))
        return jnp.where(LEAST_ROOM * rounding > tol, widened, tol), widened, aim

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
        return jnp.where(too_high, error / SEARCH_FACTOR, error), too_high

    first = varying_alike((start, plenty & jnp.isfinite(start)))
    return lax.while_loop(lambda state: state[1].any(), lower, first)[0]


def _count(marked: Array) -> Array:
    """Count in each column. A CPU adds floats faster than integers, and small counts are exact."""
    return jnp.where(marked, jnp.float32(1), jnp.float32(0)).sum(axis=0)
