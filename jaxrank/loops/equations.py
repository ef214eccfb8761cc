"""One or two coupled equations, as a single linear system."""

from collections.abc import Callable, Sequence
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
        """The scores that `x` leads to, and the residual of `x`.

        To find a residual is to take one more plain step, so the scores are taken from that step.
        """
        iterated = self.split(x)
        rest = [self.maps[1](x) + self.sources[1]] if len(iterated) < len(self.maps) else []
        blocks = iterated + rest
        images = [self.maps[i](blocks[-1 - i]) + self.sources[i] for i in range(len(iterated))]
        return images + rest, self.join(images) - x

    def errors(self, residual: Array) -> list[Array]:
        """The largest error of each block of those scores, in exact arithmetic."""
        gains, sizes = self.certificate.gains, self.certificate.sizes(self.split(residual))
        if len(sizes) < len(gains):
            return self.certificate.errors([jnp.zeros_like(sizes[0]), gains[1] * sizes[0]])
        return self.certificate.errors([a * r for a, r in zip(gains, sizes[::-1], strict=True)])

    def magnitudes(self, x: Array, signed: Array) -> Array:
        """For each node, the size of the terms that its residual adds up, whatever their signs."""

        def without_signs() -> Array:
            positive = self._replace(sources=[abs(source) for source in self.sources])
            return self.join(positive.complete(abs(x))[0])

        return lax.cond(signed, without_signs, lambda: x)

    def least_spreads(self, right_side: Array) -> Callable[[Array], list[Array]]:
        """From an iterate less `right_side` to the norm of what came over edges, in each block.

        An eliminated block is not at hand, but what it sends back to the first one is. For
        non-negative sources that bounds its norm from below, at no cost in products.
        """
        certificate = self.certificate
        if not self.eliminate or len(self.maps) == 1:
            return lambda gained: certificate.sizes(self.split(gained))
        (direct,), gain = certificate.sizes([right_side - self.sources[0]]), certificate.gains[0]

        def spreads(gained: Array) -> list[Array]:
            (returned,) = certificate.sizes([gained])
            return [certificate.joint([direct, returned]), returned / jnp.where(gain > 0, gain, 1)]

        return spreads

    def relaxation(self) -> tuple[Array | float, Array]:
        """The best multiple of a residual to add, and by what factor that must shrink it."""
        gain = self.certificate.cycle_gain
        if len(self.maps) == 2 and self.certificate.norm == 2:
            # A map and its transpose together have no negative eigenvalue.
            return 2 / (2 - gain), gain / (2 - gain)
        return 1, gain
