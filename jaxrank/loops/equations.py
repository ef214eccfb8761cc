"""One or two coupled equations, as a single linear system."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrank.loops.certificate import Certificate
from jaxrank.loops.methods import Multiply


class Equations(NamedTuple):
    """x[i] = maps[i](x[i + 1]) + sources[i], cyclically, over one or two blocks.

    With `eliminate`, the first block is iterated and any second is computed from it. Without, the
    two are stacked and iterated together.
    """

    maps: Sequence[Multiply]
    sources: Sequence[Array]
    certificate: Certificate
    eliminate: bool

    def join(self, blocks: Sequence[Array]) -> Array:
        return blocks[0] if self.eliminate else jnp.concatenate(blocks)

    def split(self, x: Array) -> list[Array]:
        return [x] if self.eliminate else jnp.split(x, [len(self.sources[0])])

    def multiply(self, x: Array) -> Array:
        """The linear system's matrix."""
        if self.eliminate:
            return x - self.maps[0](self.maps[1](x) if len(self.maps) == 2 else x)
        first, second = self.split(x)
        return x - self.join([self.maps[0](second), self.maps[1](first)])

    def right_side(self, has_second: Array) -> Array:
        """The linear system's right-hand side. A second source of zeros costs no product."""
        own, other = self.join(self.sources), self.sources[-1]
        if not self.eliminate or len(self.maps) == 1:
            return own
        return lax.cond(has_second, lambda: self.maps[0](other) + own, lambda: own)

    def complete(self, x: Array) -> tuple[list[Array], Array]:
        """The block that was eliminated, if any, and the residual of `x`."""
        iterated = self.split(x)
        rest = [self.maps[1](x) + self.sources[1]] if len(iterated) < len(self.maps) else []
        blocks = iterated + rest
        images = [self.maps[i](blocks[-1 - i]) + self.sources[i] for i in range(len(iterated))]
        return rest, self.join(images) - x

    def error(self, residual: Array) -> Array:
        """The largest error that a residual allows, in exact arithmetic."""
        return self.certificate.error(self.certificate.sizes(self.split(residual)))

    def relaxation(self) -> tuple[Array | float, Array]:
        """The best multiple of a residual to add, and by what factor that must shrink it."""
        gain = self.certificate.cycle_gain
        if len(self.maps) == 2 and self.certificate.norm == 2:
            # A map and its transpose together have no negative eigenvalue.
            return 2 / (2 - gain), gain / (2 - gain)
        return 1, gain
