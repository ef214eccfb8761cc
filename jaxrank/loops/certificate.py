"""From residuals to a bound on the error.

The unknown is one block of scores or two. With two, each is computed from the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxrank.loops.norms import Norm

ROUNDING = 4  # machine epsilons that are allowed for the rounding of one equation


def allowance(dtype: DTypeLike) -> float:
    """The relative error that rounding can hide in one equation."""
    return ROUNDING * float(jnp.finfo(dtype).eps)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Certificate:
    """The proof of contraction: block i lengthens a vector by at most `gains[i]`, in `norm`."""

    gains: tuple[Array, ...]
    norm: Norm

    @property
    def T(self) -> "Certificate":
        """The certificate of the transposed operator."""
        return Certificate(self.gains[::-1], self.norm.dual)

    @property
    def cycle_gain(self) -> Array:
        """The gain of one trip through every block. The system contracts if this is under 1."""
        return reduce(jnp.multiply, self.gains)

    def sizes(self, blocks: Sequence[Array]) -> list[Array]:
        """The norm of each column of each block."""
        return [self.norm.of_columns(block) for block in blocks]

    def joint(self, sizes: Sequence[Array]) -> Array:
        """The norm of the blocks together, from their own norms."""
        return self.norm.joint(sizes)

    def errors(self, residuals: Sequence[Array]) -> list[Array]:
        """The largest error of each block, given the norms of the residuals."""
        if len(self.gains) == 2:
            first, second = residuals
            residuals = [first + self.gains[0] * second, second + self.gains[1] * first]
        return [residual / (1 - self.cycle_gain) for residual in residuals]

    def error(self, residuals: Sequence[Array]) -> Array:
        """The largest error of the blocks together."""
        return self.joint(self.errors(residuals))

    def within(self, errors: Sequence[Array], limits: Sequence[Array]) -> Array:
        """The joint error at which errors in these proportions keep each block within its limit."""
        joint, pairs = self.joint(errors), zip(errors, limits, strict=True)
        return reduce(jnp.minimum, [jnp.where(e > 0, x * (joint / e), jnp.inf) for e, x in pairs])

    def rounding(self, sizes: Sequence[Array]) -> Array:
        """The error that rounding can hide from the residual, given the norms of the blocks."""
        terms = [
            jnp.maximum(own, gain * other)
            for own, gain, other in zip(sizes, self.gains, sizes[::-1], strict=True)
        ]
        return allowance(sizes[0].dtype) * self.error(terms)
