"""The matrix M of x = M x + b, which applies itself, transposes itself and bounds its gain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.base.arrays import scaled_by
from jaxrank.loops.certificate import allowance
from jaxrank.loops.norms import Norm
from jaxrank.loops.spectrum import Bounds, Product, Sides, lower_bound, raised, tighten
from jaxrank.products.fusing import fused_step
from jaxrank.products.multiply import multiply
from jaxrank.products.sweeps import per_node
from jaxrank.products.terms import AnyMatrix
from jaxrank.products.updates import Blend, Update


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Block:
    """damping · diag(left) · matrix · diag(right): all that one equation does to what it reads.

    Attributes:
        left, right: None stands for ones.
        matrix: One matrix, or a sum of such terms.
        damping: One number. It is kept apart, so that the gain of the rest serves every α.
        degrees: The weight on each row and each column, from which the search for the gain starts.
        gain: A bound on the gain of the whole block, if one is known without a search.
    """

    left: Array | None
    matrix: AnyMatrix
    right: Array | None
    damping: Array
    degrees: tuple[Array, Array]
    gain: Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def T(self) -> "Block":
        degrees = self.degrees[::-1]
        return Block(self.right, self.matrix.T, self.left, self.damping, degrees, self.gain)

    def undamped(self, x: Array) -> Array:
        """The product with `x`, without the damping."""
        return scaled_by(self.left, multiply(self.matrix, scaled_by(self.right, x)))

    def largest_row_sum(self) -> Array:
        """An upper bound on it, without the damping."""
        ones = jnp.ones((self.shape[1], 1), self.damping.dtype)
        sums = self.degrees[0] if self.left is self.right is None else self.undamped(ones)
        return sums.max() * (1 + allowance(ones.dtype) / 2)


class Gains(NamedTuple):
    """How much each block can lengthen a vector, without its damping.

    Attributes:
        upper: A bound for each block, in `norm`.
        norm: The one in which the operator was found to contract most.
        searched: The bounds in the operator's own norm, from which another search can start.
    """

    upper: Array
    norm: Norm
    searched: Bounds


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Operator:
    """One block that reads its own scores, or two blocks that each read the other's.

    Attributes:
        blocks: One for each equation.
        norm: The norm in which it should contract most. Any known gains are in this one.
        is_self_adjoint: A trip through the blocks is self-adjoint under `metric`.
        is_symmetric: But for its dampings, and for any rescaling, it equals its transpose.
        is_balanced: The scales of each block are positive, and far from overflow even when they
            are multiplied together.
        is_rescaled: It came from `rescaled`.
    """

    blocks: tuple[Block, ...]
    norm: Norm
    is_self_adjoint: bool = field(default=False, metadata={"static": True})
    is_symmetric: bool = field(default=False, metadata={"static": True})
    is_balanced: bool = field(default=False, metadata={"static": True})
    is_rescaled: bool = field(default=False, metadata={"static": True})

    @property
    def lengths(self) -> list[int]:
        """The number of nodes in each block."""
        return [block.shape[0] for block in self.blocks]

    @property
    def entries(self) -> int:
        """How many the matrix of one block has room for."""
        return self.blocks[0].matrix.capacity

    @property
    def is_mirrored(self) -> bool:
        """It has two blocks, and the second is a multiple of the transpose of the first."""
        return self.is_symmetric and len(self.blocks) == 2

    @property
    def has_known_spectrum(self) -> bool:
        """A scale on each node would make it the symmetric normalisation of its matrix.

        So its eigenvalues are real, and reach as far as its gain.
        """
        return self.is_balanced and self.is_self_adjoint

    @property
    def has_levels(self) -> bool:
        """Its matrix was indexed for the portable product, as for an accelerator."""
        return self.blocks[0].matrix.has_levels

    @property
    def T(self) -> Self:
        return replace(self, blocks=tuple(x.T for x in self.blocks[::-1]), norm=self.norm.dual)

    @property
    def swapped(self) -> Self:
        """The same equations in the other order."""
        return replace(self, blocks=self.blocks[::-1])

    def apply(self, scores: Sequence[Array]) -> list[Array]:
        """M x, where x has one array of shape (nodes, batch) for each block."""
        return [
            own.damping * own.undamped(x) for own, x in zip(self.blocks, scores[::-1], strict=True)
        ]

    def step(
        self,
        block: int,
        x: Array,
        factor: float = 1,
        plus: Sequence[tuple[float | Array, Array]] = (),
        against: Array | None = None,
        metric: Array | None = None,
        blend: Blend | None = None,
    ) -> tuple[Array, Array]:
        """A whole step of one equation, which a back end may do in one pass over the nodes.

            y = factor · M[block] x + Σ coefficient · vector, over the pairs in `plus`

        It returns y, after any `blend`, and the column sums of `metric` · y · `against`, as
        `Update` describes. Unlike `apply`, it has no derivative.
        """
        own, y = self.blocks[block], None
        for coefficient, vector in plus:
            y = coefficient * vector if y is None else y + coefficient * vector
        update = Update(factor * own.damping, own.left, own.right, y, against, metric, blend)
        return fused_step(own.matrix, x, update)

    def rescaled(self) -> tuple[Self, list[Array] | None]:
        """F M F⁻¹, and the diagonal of F for each block, or None if F is the identity.

        F is chosen so that no block has a `right`, which would cost each product a pass of its own.
        """
        factors = [block.right for block in self.blocks[::-1]]
        if not self.is_balanced or factors[0] is None:
            return self, None

        def moved(block: Block, factor: Array) -> Block:
            left = factor if block.left is None else per_node(jnp.multiply, factor, block.left)
            return replace(block, left=left, right=None)

        blocks = tuple(map(moved, self.blocks, known := cast(list[Array], factors)))
        return replace(self, blocks=blocks, is_rescaled=True), known

    def metric(self) -> Array | None:
        """The weights of the first block's nodes that make a trip self-adjoint. None is ones."""
        left, right = self.blocks[0].left, self.blocks[-1].right
        if self.is_symmetric and not self.is_rescaled:
            return None
        if left is None:
            return right
        return per_node(jnp.divide, jnp.ones(1, left.dtype) if right is None else right, left)

    def bound_gains(
        self, known: Bounds, good_enough: Callable[[Gains], Array], is_smooth: bool = False
    ) -> Gains:
        """Search from the `known` bounds until the gains are `good_enough`, or can get no tighter.

        The 1-norm and the max-norm are tried beside the operator's own, since a stochastic matrix
        can have a large singular value. With `is_smooth`, the result has first derivatives.
        """
        frozen = lax.stop_gradient(self)
        searched = frozen.blocks[:1] if self.is_mirrored else frozen.blocks
        sums = [] if self.is_mirrored else self.largest_sums()

        def best(bounds: Bounds, sums: Sequence[Array]) -> Gains:
            bounds = Bounds(*(jnp.broadcast_to(x, (len(self.blocks),)) for x in bounds))
            upper = bounds.upper
            if not sums:
                return Gains(upper, frozen.norm, bounds)
            candidates = jnp.stack([*sums, upper])
            at = jnp.sqrt(lax.stop_gradient(candidates)).prod(axis=1).argmin()
            reciprocal = jnp.array([1, 0, frozen.norm.reciprocal], upper.dtype)[at]
            norm = Norm(traced=reciprocal, is_usual=frozen.norm.traced is None)
            return Gains(candidates[at], norm, bounds)

        bounds, vectors = tighten(
            [Product(block.undamped, block.T.undamped) for block in searched],
            [Sides(*(jnp.sqrt(x)[:, None] for x in block.degrees)) for block in searched],
            frozen.norm,
            Bounds(*(x[: len(searched)] for x in known)),
            lambda bounds: good_enough(best(bounds, lax.stop_gradient(sums))),
        )
        if is_smooth:
            bounds = bounds._replace(upper=self._with_slopes(bounds.upper, vectors))
        return best(bounds, sums)

    def largest_sums(self) -> list[Array]:
        """The largest column sum of each block, and then the largest row sum, without dampings."""
        sides = [block.T for block in self.blocks], self.blocks
        return [jnp.stack([block.largest_row_sum() for block in side]) for side in sides]

    def _with_slopes(self, upper: Array, vectors: Sequence[Sides]) -> Array:
        """The best vectors maximise the lower bound, so a change in them has no first-order effect.

        The gain's relative slope is therefore that of the lower bound, with the vectors held still.
        """
        lower = jnp.stack(
            [
                lower_bound(block.undamped(raised(sides.cols, self.norm)), sides, self.norm)
                for block, sides in zip(self.blocks, vectors, strict=False)
            ]
        )
        held, info = lax.stop_gradient(lower), jnp.finfo(upper.dtype)
        return jnp.minimum(upper, info.max) * (1 + (lower - held) / jnp.where(held > 0, held, 1))
