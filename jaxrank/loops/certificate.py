"""From residuals to a bound on the error.

The unknown is one or two blocks, with x[i] = map[i](x[i + 1]) + source[i], cyclically.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

ROUNDING = 4  # the allowance for one equation, in machine epsilons

Norm = float | Array  # 1, 2 or infinity; an array where it depends on the data


_NORMS: dict[float, Callable[[Array], Array]] = {
    1: lambda x: jnp.abs(x).sum(axis=0),
    2: lambda x: jnp.sqrt((x * x).sum(axis=0)),
    jnp.inf: lambda x: jnp.abs(x).max(axis=0),
}


def column_norms(x: Array, norm: Norm) -> Array:
    if isinstance(norm, Array):
        return lax.switch(jnp.minimum(norm, 3).astype(int) - 1, list(_NORMS.values()), x)
    return _NORMS[norm](x)


def allowance(dtype: Any) -> float:
    return ROUNDING * float(jnp.finfo(dtype).eps)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Certificate:
    """`gains[i]` bounds how much map i can lengthen a vector, in `norm`."""

    gains: tuple[Array, ...]
    fixed_norm: float = field(default=2, metadata={"static": True})
    chosen_norm: Array | None = None  # takes its place where the norm depends on the data

    @property
    def norm(self) -> Norm:
        return self.fixed_norm if self.chosen_norm is None else self.chosen_norm

    @property
    def T(self) -> "Certificate":
        """For the transposed maps, which have the same gains in the dual norm."""
        duals, chosen = {1: jnp.inf, 2: 2, jnp.inf: 1}, self.chosen_norm
        if chosen is not None:
            chosen = jnp.where(chosen == 1, jnp.inf, jnp.where(chosen == 2, chosen, 1))
        return Certificate(self.gains[::-1], duals[self.fixed_norm], chosen)

    @property
    def cycle_gain(self) -> Array:
        """Of one trip through all the maps. The system contracts if this is under 1."""
        return self.gains[0] if len(self.gains) == 1 else self.gains[0] * self.gains[1]

    def sizes(self, blocks: Sequence[Array]) -> list[Array]:
        """The norm of each column of each block."""
        return [column_norms(block, self.norm) for block in blocks]

    def joint(self, sizes: Sequence[Array]) -> Array:
        """The norm of the blocks together, from their own norms."""
        if len(sizes) == 1:
            return sizes[0]
        a, b = sizes
        return jnp.where(
            self.norm == 1, a + b, jnp.where(self.norm == 2, jnp.hypot(a, b), jnp.maximum(a, b))
        )

    def errors(self, residuals: Sequence[Array]) -> list[Array]:
        """Each block's largest error that residuals of these norms allow."""
        if len(self.gains) == 2:
            first, second = residuals
            residuals = [first + self.gains[0] * second, second + self.gains[1] * first]
        return [residual / (1 - self.cycle_gain) for residual in residuals]

    def error(self, residuals: Sequence[Array]) -> Array:
        """The same for the blocks together."""
        return self.joint(self.errors(residuals))

    def within(self, errors: Sequence[Array], limits: Sequence[Array]) -> Array:
        """The joint error at which errors in these proportions keep each block within its limit."""
        joint, pairs = self.joint(errors), zip(errors, limits, strict=True)
        return reduce(jnp.minimum, [jnp.where(e > 0, x * (joint / e), jnp.inf) for e, x in pairs])

    def rounding(self, sizes: Sequence[Array]) -> Array:
        """The error that rounding can hide from the residual of blocks of these norms."""
        terms = [
            jnp.maximum(own, gain * other)
            for own, gain, other in zip(sizes, self.gains, sizes[::-1], strict=True)
        ]
        return allowance(sizes[0].dtype) * self.error(terms)
