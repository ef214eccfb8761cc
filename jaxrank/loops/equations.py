"""One or two coupled equations, as the single linear system that a method works on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array, lax

from jaxrank.loops.certificate import Certificate


class Operator(Protocol):
    """What the loops need of M. `jaxrank.linear.operator` describes each member."""

    @property
    def is_mirrored(self) -> bool: ...

    def step(
        self,
        block: int,
        x: Array,
        factor: float = 1,
        plus: Sequence[tuple[float | Array, Array]] = (),
        against: Array | None = None,
    ) -> tuple[Array, Array]: ...


class Equations(NamedTuple):
    """x = M x + sources, over one or two blocks.

    With `eliminate`, the first block is iterated and any second is computed from it. Without, the
    two are stacked and iterated together.
    """

    operator: Operator
    sources: Sequence[Array]
    certificate: Certificate
    eliminate: bool

    def join(self, blocks: Sequence[Array]) -> Array:
        """The vector that is iterated, from the blocks."""
        return blocks[0] if self.eliminate else jnp.concatenate(blocks)

    def split(self, x: Array) -> list[Array]:
        """The blocks that the iterated vector holds."""
        return [x] if self.eliminate else jnp.split(x, [len(self.sources[0])])

    def multiply(self, x: Array, against: Array | None = None) -> tuple[Array, Array]:
        """(I − M) x for the iterated vector, and each column's inner product with `against`."""
        if self.eliminate:
            incoming = self.operator.step(1, x)[0] if self._has_eliminated_block else x
            return self.operator.step(0, incoming, -1, [(1, x)], against)
        own, weights = self.split(x), [None, None] if against is None else self.split(against)
        (first, a), (second, b) = (
            self.operator.step(i, own[1 - i], -1, [(1, own[i])], weights[i]) for i in (0, 1)
        )
        return self.join([first, second]), a + b

    def right_side(self, has_second: Array) -> Array:
        """The linear system's right-hand side. A second source of zeros costs no product."""
        own = self.join(self.sources)
        if not self._has_eliminated_block:
            return own
        return lax.cond(has_second, lambda: self._update(0, self.sources[1]), lambda: own)

    def complete(self, x: Array) -> tuple[list[Array], Array]:
        """The scores that `x` leads to, and the residual of `x`.

        To find a residual is to take one more plain step, so the scores are taken from that step.
        """
        iterated = self.split(x)
        rest = [self._update(1, x)] if self._has_eliminated_block else []
        blocks = iterated + rest
        images = [self._update(i, blocks[-1 - i]) for i in range(len(iterated))]
        return images + rest, self.join(images) - x

    def errors(self, residual: Array) -> list[Array]:
        """The largest error in each block of the scores that go with `residual`, rounding aside."""
        gains, sizes = self.certificate.gains, self.certificate.sizes(self.split(residual))
        if self._has_eliminated_block:
            return self.certificate.errors([jnp.zeros_like(sizes[0]), gains[1] * sizes[0]])
        return self.certificate.errors([a * r for a, r in zip(gains, sizes[::-1], strict=True)])

    def magnitudes(self, x: Array, signed: Array) -> Array:
        """For each node, the size of the terms that its residual adds up, whatever their signs."""

        def without_signs() -> Array:
            positive = self._replace(sources=[abs(source) for source in self.sources])
            return self.join(positive.complete(abs(x))[0])

        return lax.cond(signed, without_signs, lambda: x)

    def least_spreads(self, right_side: Array) -> Callable[[Array], list[Array]]:
        """A function from an iterate less `right_side` to how much came over edges in each block.

        An eliminated block is not at hand, but what it sends back to the first one is. For
        non-negative sources that bounds its norm from below, at no cost in products.
        """
        certificate = self.certificate
        if not self._has_eliminated_block:
            return lambda gained: certificate.sizes(self.split(gained))
        (direct,), gain = certificate.sizes([right_side - self.sources[0]]), certificate.gains[0]

        def spreads(gained: Array) -> list[Array]:
            (returned,) = certificate.sizes([gained])
            return [certificate.joint([direct, returned]), returned / jnp.where(gain > 0, gain, 1)]

        return spreads

    def relaxation(self) -> tuple[Array | float, Array]:
        """The best multiple of a residual to add to an iterate, and how much that shrinks it."""
        gain = self.certificate.cycle_gain
        if self.operator.is_mirrored:
            # A matrix times its transpose has no negative eigenvalue, so a longer step is safe.
            return 2 / (2 - gain), gain / (2 - gain)
        return 1, gain

    @property
    def _has_eliminated_block(self) -> bool:
        return self.eliminate and len(self.sources) == 2

    def _update(self, block: int, incoming: Array) -> Array:
        """The right-hand side of one equation."""
        return self.operator.step(block, incoming, plus=[(1, self.sources[block])])[0]
