"""The norm in which errors are measured."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array, lax


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Norm:
    """(Σ |x|^r)^(1/r), held as 1/r: 1 for the sum, ½ for the length and 0 for the largest entry.

    `fixed` is one of those three. Where the norm depends on the data, `traced` takes its place, and
    may lie anywhere from 0 to 1 unless it `is_usual`, and so is one of the three as well.
    """

    fixed: float = field(default=0.5, metadata={"static": True})
    traced: Array | None = None
    is_usual: bool = field(default=False, metadata={"static": True})

    @property
    def reciprocal(self) -> float | Array:
        return self.fixed if self.traced is None else self.traced

    @property
    def order(self) -> float | Array:
        """r, as NumPy's `norm` takes it."""
        return math.inf if self.traced is None and self.fixed == 0 else 1 / self.reciprocal

    @property
    def dual(self) -> "Norm":
        """The norm in which a transposed matrix has the same gain."""
        return Norm(1 - self.fixed, None if self.traced is None else 1 - self.traced, self.is_usual)

    def of_columns(self, x: Array) -> Array:
        if self.traced is None:
            return _USUAL[self.fixed](x)
        if self.is_usual:
            return self._chosen([norm(x) for norm in _USUAL.values()])
        # Powers are slow, so a usual norm gets its own branch even when it is chosen late.
        branch = jnp.select([self.traced == usual for usual in _USUAL], [0, 1, 2], 3)
        return lax.switch(branch, [*_USUAL.values(), self._by_powers], x)

    def joint(self, sizes: Sequence[Array]) -> Array:
        """The norm of one or two vectors set end to end, from their own norms."""
        if len(sizes) == 1:
            return sizes[0]
        if self.traced is None:
            return _JOINT[self.fixed](*sizes)
        if self.is_usual:
            return self._chosen([norm(*sizes) for norm in _JOINT.values()])
        return self._by_powers(jnp.stack(sizes))

    def _chosen(self, usual: Sequence[Array]) -> Array:
        total, length, peak = usual
        return jnp.where(self.traced == 1, total, jnp.where(self.traced == 0, peak, length))

    def _by_powers(self, x: Array) -> Array:
        peak = abs(x).max(axis=0)
        # A compiler may divide by multiplying, and then an entry can come out just over 1.
        shares = jnp.where(abs(x) == peak, 1, jnp.minimum(abs(x) / peak, 1))
        return peak * (shares**self.order).sum(axis=0) ** self.reciprocal


def _hypot(a: Array, b: Array) -> Array:
    """`jnp.hypot` for sizes, in the few operations that a sweep can do."""
    large, small = jnp.maximum(a, b), jnp.minimum(a, b)
    return large * jnp.sqrt(1 + jnp.square(jnp.where(small < large, small / large, 1)))


_JOINT: dict[float, Callable[..., Array]] = {1: jnp.add, 0.5: _hypot, 0: jnp.maximum}
_USUAL: dict[float, Callable[[Array], Array]] = {
    1: lambda x: abs(x).sum(axis=0),
    0.5: lambda x: jnp.sqrt((x * x).sum(axis=0)),
    0: lambda x: abs(x).max(axis=0),
}
