"""One or two coupled equations, as the single linear system that a method works on."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxrank.loops.certificate import Certificate
from jaxrank.loops.low_rank import LowRank
from jaxrank.products.sweeps import filled, sweep
from jaxrank.products.updates import Blend
from jaxrank.products.waits import SMALL_WORK, is_worth_doing

CAUTION = 1.3  # A low-rank start may leave this many times the gain that it seems to.
SPARSE_DEGREE = 4  # Up to this many entries for each node, a product costs little beside its sums.


class Operator(Protocol):
    """What the loops need of M. `jaxrank.linear.operator` describes each member."""

    @property
    def lengths(self) -> Sequence[int]: ...

    @property
    def entries(self) -> int: ...

    @property
    def is_mirrored(self) -> bool: ...

    @property
    def has_known_spectrum(self) -> bool: ...

    @property
    def has_levels(self) -> bool: ...

    def metric(self) -> Array | None: ...

    def rescaled(self) -> tuple[Self, Sequence[Array] | None]: ...

    def step(
        self,
        block: int,
        x: Array,
        factor: float = 1,
        plus: Sequence[tuple[float | Array, Array]] = (),
        against: Array | None = None,
        metric: Array | None = None,
        blend: Blend | None = None,
    ) -> tuple[Array, Array]: ...


class Equations(NamedTuple):
    """x = M x + sources, over one or two blocks.

    Attributes:
        operator: M.
        sources: One for each block. A single row of zeros stands for zeros on every node.
        certificate: The proof that M contracts.
        eliminate: Iterate the first block, and compute any second from it. Otherwise the two are
            stacked and iterated together.
        low_rank: Any eigenvectors to start from.
        factors: In `rescaled` equations, what each node's entry in a vector has been multiplied by.
    """

    operator: Operator
    sources: Sequence[Array]
    certificate: Certificate
    eliminate: bool
    low_rank: LowRank | None = None
    factors: Array | None = None

    def rescaled(self) -> "Equations":
        """The same matrix in the coordinates that it multiplies fastest in.

        They serve only to multiply, and to take norms, which are still those of the scores.
        """
        operator, factors = self.operator.rescaled()
        joined = None if factors is None else self.join(factors)[:, None]
        return self._replace(operator=operator, factors=joined)

    def as_scores(self, x: Array) -> Array:
        return x if self.factors is None else x * (1 / self.factors)

    def from_scores(self, x: Array) -> Array:
        return x if self.factors is None else x * self.factors

    def metric_of_scores(self) -> Array | None:
        """Weights that give the scores' own inner product, times a number that averts overflow."""
        if (factors := self.factors) is None:
            return None
        middle = sweep(lambda: jnp.sqrt(factors.min(axis=0)) * jnp.sqrt(factors.max(axis=0)))
        return sweep(lambda: middle / factors / factors)[:, 0]

    def join(self, blocks: Sequence[Array]) -> Array:
        """The vector that is iterated, from the blocks."""
        return blocks[0] if self.eliminate else jnp.concatenate(blocks)

    def split(self, x: Array) -> list[Array]:
        """The blocks that the iterated vector holds."""
        return [x] if self.eliminate else jnp.split(x, self.operator.lengths[:1])

    def multiply(
        self, x: Array, against: Array | None = None, metric: Array | None = None
    ) -> tuple[Array, Array]:
        """(I − M) x for the iterated vector, and each column's inner product with `against`.

        Stacked blocks serve only plain iteration, which needs no inner product.
        """
        if self.eliminate:
            incoming = self.operator.step(1, x)[0] if self._has_eliminated_block else x
            return self.operator.step(0, incoming, -1, [(1, x)], against, metric)
        own = self.split(x)
        (first, a), (second, b) = (
            self.operator.step(i, own[1 - i], -1, [(1, own[i])]) for i in (0, 1)
        )
        return self.join([first, second]), a + b

    @property
    def work(self) -> int:
        """The entries of the matrix, times the columns of the batch."""
        return self.operator.entries * self.sources[0].shape[1]

    @property
    def suits_chebyshev(self) -> bool:
        """A step's passes over the vectors, or its many kernels, cost more than a few products."""
        operator = self.operator
        # For one column a CPU gains little, and far less than it loses where few steps would do.
        is_batch = self.sources[0].shape[1] > 1
        is_sparse = is_batch and operator.entries <= SPARSE_DEGREE * min(operator.lengths)
        is_brief = operator.has_levels and self.work <= SMALL_WORK
        return operator.has_known_spectrum and self.low_rank is None and (is_sparse or is_brief)

    def right_side(self, has_second: Array) -> Array:
        """The linear system's right-hand side. A second source of zeros costs no product."""
        shapes = [(length, self.sources[0].shape[1]) for length in self.operator.lengths]

        def own() -> Array:
            count = 1 if self.eliminate else 2
            return self.join([*map(filled, shapes[:count], self.sources)])

        def with_second() -> Array:
            return self._update(0, self.sources[1])

        if not self._has_eliminated_block or len(self.sources[1]) < shapes[1][0]:
            return own()
        return lax.cond(is_worth_doing(has_second, self.work), with_second, own)

    def complete(self, x: Array) -> list[Array]:
        """The scores that `x` leads to by one more plain step. Less `x`, they are its residual."""
        iterated = self.split(x)
        rest = [self._update(1, x)] if self._has_eliminated_block else []
        blocks = iterated + rest
        return [self._update(i, blocks[-1 - i]) for i in range(len(iterated))] + rest

    def errors(self, residual: Array) -> list[Array]:
        """The largest error in each block of the scores that go with `residual`, rounding aside."""
        gains, sizes = self.certificate.gains, self._sizes(residual)
        if self._has_eliminated_block:
            return self.certificate.errors([jnp.zeros_like(sizes[0]), gains[1] * sizes[0]])
        return self.certificate.errors([a * r for a, r in zip(gains, sizes[::-1], strict=True)])

    def magnitudes(self, x: Array, signed: Array) -> Array:
        """For each node, the size of the terms that its residual adds up, whatever their signs."""

        def without_signs() -> Array:
            positive = self._replace(sources=[abs(source) for source in self.sources])
            return self.join(positive.complete(abs(x)))

        return lax.cond(signed, without_signs, lambda: filled(x.shape, x))

    def least_spreads(self, direct: Array, gained: Array) -> list[Array]:
        """How much has come over edges in each block, if the iterate is the right side + `gained`.

        `direct` is the norm of what the right side has from the second source. An eliminated block
        is not at hand, but what it sends back to the first one is. For non-negative sources that
        bounds its norm from below, at no cost in products.
        """
        sizes, gain = self._sizes(gained), self.certificate.gains[0]
        if not self._has_eliminated_block:
            return sizes
        return [self.certificate.joint([direct, *sizes]), sizes[0] / jnp.where(gain > 0, gain, 1)]

    def relaxation(self, is_first_round: Array) -> tuple[Array | float, Array]:
        """The best multiple of a residual to add to an iterate, and how much that shrinks it.

        After a low-rank start that is only an estimate, and if it is wrong another round follows.
        """
        gain = self.certificate.cycle_gain
        if self.low_rank is not None:
            rest = jnp.minimum(CAUTION * self.low_rank.rest, 1)
            gain *= jnp.where(is_first_round & self.low_rank.pays, rest, 1)
        if self.operator.is_mirrored:
            # A matrix times its transpose has no negative eigenvalue, so a longer step is safe.
            return 2 / (2 - gain), gain / (2 - gain)
        return 1, gain

    @property
    def _has_eliminated_block(self) -> bool:
        return self.eliminate and len(self.sources) == 2

    def _sizes(self, x: Array) -> list[Array]:
        return self.certificate.sizes(self.split(self.as_scores(x)))

    def _update(self, block: int, incoming: Array) -> Array:
        """The right-hand side of one equation."""
        return self.operator.step(block, incoming, plus=[(1, self.sources[block])])[0]
