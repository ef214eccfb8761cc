"""From a matrix, a rule of normalisation and the dampings to an operator."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxrank.linear.operator import Block, Operator
from jaxrank.loops.norms import Norm
from jaxrank.products.matrix import Matrix
from jaxrank.products.multiply import edge_products, for_multiplying, weighted_degrees
from jaxrank.products.sweeps import per_node, sweep
from jaxrank.products.terms import AnyMatrix, map_matrices


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rule:
    """Each equation multiplies by K_own^−p W K_other^−q, where K holds the degrees.

    Attributes:
        fixed: (p, q), each 0, ½ or 1, which have exact and quick powers.
        free: Takes its place for any other exponents. Its first row is (p, q), and its second is
            what rounding took from them.
    """

    fixed: tuple[float, float] = field(default=(1, 1), metadata={"static": True})
    free: Array | None = None

    @property
    def always_contracts(self) -> bool:
        """It lengthens no vector in `norm`, on any graph."""
        return self.free is None and sum(self.fixed) == 1

    @property
    def is_symmetric(self) -> bool:
        return self.free is None and self.fixed[0] == self.fixed[1]

    @property
    def norm(self) -> Norm:
        """For p + q = 1 the gain is 1 in the (1/q)-norm. Other exponents take the nearest such."""
        if self.free is None:
            return Norm((1 + self.fixed[1] - self.fixed[0]) / 2)
        return Norm(traced=jnp.clip((1 + self.free[0, 1] - self.free[0, 0]) / 2, 0, 1))

    def factors(self, degrees: Array, exponent: int, is_constant: bool) -> Array | None:
        """The degrees to the power −p, if `exponent` is 0, or −q. None stands for ones.

        A sweep is quicker, but it serves only degrees that have no derivative.
        """
        if self.free is not None:
            (power, remainder), degrees = self.free[:, exponent], jnp.where(degrees > 0, degrees, 1)
            return degrees**-power * (1 - remainder * jnp.log(degrees))
        if self.fixed[exponent] == 0:
            return None

        def raised(degrees: Array) -> Array:
            degrees = jnp.where(degrees > 0, degrees, 1)
            return 1 / (jnp.sqrt(degrees) if self.fixed[exponent] == 0.5 else degrees)

        return per_node(raised, degrees) if is_constant else raised(degrees)


def degree_limit(dtype: DTypeLike) -> float:
    """Degrees within this factor of 1 can be divided by without overflow or underflow."""
    return 1e200 if dtype == jnp.float64 else 1e25


def normalised(
    matrix: AnyMatrix, rule: Rule, alphas: Sequence[Array], damp_sources: bool = False
) -> tuple[Operator, Array]:
    """The operator with one equation for each α, and whether all of its inputs are valid.

    An α is one number, or one for each node. The latter damps what a node receives, or with
    `damp_sources` what it sends.
    """
    dtype, given = alphas[0].dtype, matrix
    matrix = for_multiplying(given)
    divided = (max(rule.fixed),) * 2 if len(alphas) == 2 else rule.fixed
    divisors = [side for side in (0, 1) if divided[side]]
    if (known := matrix.degrees) is not None and known[0].dtype.itemsize >= dtype.itemsize:
        degrees = known[0].astype(dtype), known[1].astype(dtype)
    else:
        mask = partial(_without_undefined_slopes, weighted_degrees(matrix, dtype), divisors)
        matrix = map_matrices(mask, matrix)
        degrees = weighted_degrees(matrix, dtype)

    def block(alpha: Array, matrix: AnyMatrix, degrees: tuple[Array, Array]) -> Block:
        sides = [rule.factors(degrees[side], side, given.is_checked) for side in (0, 1)]
        gain = lax.stop_gradient(alpha).max() if rule.always_contracts else None
        if alpha.ndim:
            undamped = sides[damp_sources]
            sides[damp_sources] = alpha if undamped is None else alpha * undamped
        damping = jnp.ones((), dtype) if alpha.ndim else alpha
        return Block(sides[0], matrix, sides[1], damping, lax.stop_gradient(degrees), gain)

    directions = [(matrix, degrees), (matrix.T, degrees[::-1])]
    blocks = tuple(block(a, *direction) for a, direction in zip(alphas, directions, strict=False))
    # An α for each node may be 0 on some, and then no inner product makes the trip self-adjoint.
    is_even = not any(alpha.ndim for alpha in alphas)
    is_self_adjoint = is_even and (len(alphas) == 2 or matrix.symmetric)
    is_symmetric = is_self_adjoint and rule.is_symmetric
    is_balanced = is_even and rule.always_contracts
    operator = Operator(blocks, rule.norm, is_self_adjoint, is_symmetric, is_balanced)
    return operator, _is_valid(*lax.stop_gradient((given, rule, alphas, degrees)), divisors)


def _without_undefined_slopes(
    degrees: tuple[Array, Array], divisors: Sequence[int], matrix: Matrix
) -> Matrix:
    """Dividing by a degree of 0 is not differentiable, so its weights get a derivative of 0."""
    if (weights := matrix.weights) is None or not divisors:
        return matrix
    rows, cols = (
        ((x > 0) | (side not in divisors)).astype(weights.dtype) for side, x in enumerate(degrees)
    )
    linked = edge_products(matrix, rows, cols)
    return replace(matrix, weights=weights * linked + lax.stop_gradient(weights) * (1 - linked))


def _is_valid(
    matrix: AnyMatrix,
    rule: Rule,
    alphas: Sequence[Array],
    degrees: tuple[Array, Array],
    divisors: Sequence[int],
) -> Array:
    """The device's own form of the checks that raise where values are concrete."""
    lows, highs = jnp.stack([a.min() for a in alphas]), jnp.stack([a.max() for a in alphas])
    valid = ((lows >= 0) & (highs <= 1)).all() & (highs.min() < 1) & matrix.is_sound()
    limit = jnp.asarray(degree_limit(highs.dtype), highs.dtype)
    if rule.free is not None:
        # The degrees' powers must stay in range too.
        limit = limit ** (1 / jnp.maximum(abs(rule.free[0]).max(), 1))
        valid &= jnp.isfinite(rule.free).all()

    def in_range(degrees: Array) -> Array:
        least = jnp.where(degrees > 0, degrees, 1).min(axis=0)
        return (degrees.max(axis=0) <= limit) & (least >= 1 / limit)

    for side in divisors:
        valid &= sweep(partial(in_range, degrees[side][:, None]))[0]
    return valid
