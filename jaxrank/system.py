"""The equations on a graph: normalisation, damping, and the proof that they contract."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.loops.certificate import Certificate, allowance
from jaxrank.loops.driver import Status
from jaxrank.loops.methods import Multiply, scaled_by
from jaxrank.loops.spectrum import Bounds, bound_singular_value
from jaxrank.products.matrix import Matrix
from jaxrank.products.multiply import multiply, ones, ready, weighted_degrees
from jaxrank.tracing import standard_promotion, varying_alike

Normalize = Literal["symmetric", "walk", "mean", "bgrm"] | None

TIGHTNESS = 0.7  # the share of the true gap, 1 − gain, that the check must certify


class Rule(NamedTuple):
    """Each equation multiplies by K_own^−p W K_other^−q."""

    p: float
    q: float

    @property
    def always_contracts(self) -> bool:
        return self.p + self.q == 1

    @property
    def norm(self) -> float:
        """The norm in which a rule that always contracts lengthens no vector."""
        return 1 / self.q if self.q else math.inf


RULES: dict[Normalize, Rule] = {
    None: Rule(0, 0),
    "symmetric": Rule(0.5, 0.5),
    "walk": Rule(0, 1),
    "mean": Rule(1, 0),
    "bgrm": Rule(1, 1),
}


def degree_limit(dtype: Any) -> float:
    """Degrees within this factor of 1 can be divided by without overflow or underflow."""
    return 1e200 if dtype == jnp.float64 else 1e25


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class System:
    """One equation for each α: x = α H x + b, or the coupled pair."""

    matrix: Matrix
    degrees: tuple[Array, Array]
    alphas: tuple[Array, ...]
    rule: Rule = field(metadata={"static": True})

    @classmethod
    def build(cls, matrix: Matrix, alphas: Sequence[Array], rule: Rule) -> Self:
        dtype, matrix = alphas[0].dtype, ready(matrix)
        if matrix.degrees is not None and matrix.degrees[0].dtype.itemsize >= dtype.itemsize:
            rows, cols = (degree.astype(dtype) for degree in matrix.degrees)
            return cls(matrix, (rows, cols), tuple(alphas), rule)

        system = cls(matrix, weighted_degrees(matrix, dtype), tuple(alphas), rule)
        matrix = system._without_undefined_derivatives()
        return replace(system, matrix=matrix, degrees=weighted_degrees(matrix, dtype))

    @property
    def coupled(self) -> bool:
        return len(self.alphas) == 2

    @property
    def self_adjoint(self) -> bool:
        return self.coupled or self.matrix.symmetric

    @property
    def T(self) -> Self:
        """The system whose matrix is the transpose of this one's."""
        flipped = self if self.coupled else self.swapped
        return replace(flipped, alphas=self.alphas[::-1], rule=Rule(self.rule.q, self.rule.p))

    @property
    def swapped(self) -> Self:
        """With rows and columns exchanged. A coupled system keeps its equations."""
        return replace(
            self, matrix=self.matrix.T, degrees=self.degrees[::-1], alphas=self.alphas[::-1]
        )

    def maps(self) -> list[Multiply]:
        """The right-hand side of each equation, less its prior."""
        return [side._first_map() for side in (self, self.swapped)[: len(self.alphas)]]

    def metric(self) -> Array | None:
        """The weights of the inner product in which a trip through the maps is self-adjoint."""
        return _power(self.degrees[0], self.rule.p - self.rule.q)

    def _first_map(self) -> Multiply:
        own, other = _power(self.degrees[0], -self.rule.p), _power(self.degrees[1], -self.rule.q)
        return lambda x: self.alphas[0] * scaled_by(own, multiply(self.matrix, scaled_by(other, x)))

    def _divisors(self) -> list[int]:
        """The sides, 0 for rows and 1 for columns, whose degrees are divided by."""
        exponents = (max(self.rule),) * 2 if self.coupled else self.rule
        return [side for side in (0, 1) if exponents[side]]

    def _without_undefined_derivatives(self) -> Matrix:
        """Dividing by a degree of 0 is not differentiable, so its weights get a derivative of 0."""
        if (weights := self.matrix.weights) is None:
            return self.matrix
        for side in self._divisors():
            nodes = (self.matrix.rows, self.matrix.cols)[side]
            linked = lax.optimization_barrier((self.degrees[side] > 0).astype(weights.dtype))
            linked = linked.at[nodes].get(mode="clip")
            # The values stay, since a negative one must still be there for `is_valid` to find.
            weights = weights * linked + lax.stop_gradient(weights) * (1 - linked)
        return replace(self.matrix, weights=weights)

    def is_valid(self) -> Array:
        """The checks that raise where values are concrete."""
        alphas, matrix = jnp.stack(self.alphas), self.matrix
        valid = ((alphas >= 0) & (alphas <= 1)).all() & (alphas.min() < 1)
        limit = degree_limit(alphas.dtype)
        for side in self._divisors():
            degrees = self.degrees[side]
            outside = (degrees > limit) | ((degrees > 0) & (degrees < 1 / limit))
            valid &= outside.astype(degrees.dtype).sum() == 0
        if matrix.degrees is None and matrix.weights is not None:
            # NaN or positive for any bad weight. On a CPU, vectors of booleans are far slower.
            faults = abs(matrix.weights) - matrix.weights - jnp.minimum(matrix.rows, 0)
            valid &= faults.sum() == 0
        return valid

    def bound_singular_value(
        self, known: Bounds, good_enough: Callable[[Bounds], Array]
    ) -> tuple[Bounds, Array]:
        """Bounds on σ, and the vector that nears the first left singular one."""
        start = varying_alike(ones(self.matrix.shape[0], self.alphas[0].dtype), self)
        return bound_singular_value(*self.symmetric_form(), start, known, good_enough)

    def symmetric_form(self) -> tuple[Multiply, Multiply]:
        """The normalised matrix to which this rule's is similar, and its transpose."""
        one, mean = jnp.ones_like(self.alphas[0]), sum(self.rule) / 2
        forward, backward = replace(self, alphas=(one, one), rule=Rule(mean, mean)).maps()
        return forward, backward

    def certify(self, known: Bounds | None) -> tuple[Certificate, Array, Bounds | None]:
        """A certificate, a status that is UNFINISHED if it holds, and the bounds on σ it took."""
        if known is None:
            return Certificate(self.alphas, self.rule.norm), jnp.int32(Status.UNFINISHED), None

        def scaled(gain: Array) -> Certificate:
            return Certificate(tuple(jnp.where(a > 0, a * gain, 0) for a in self.alphas))

        # One equation may also contract in its largest column sum or row sum.
        sums = [] if self.coupled else [self.T.largest_row_sum(), self.largest_row_sum()]

        def good_enough(bounds: Bounds) -> Array:
            best = jnp.array([bounds.upper, *sums]).min()
            proven, possible = 1 - scaled(best).cycle_gain, 1 - scaled(bounds.lower).cycle_gain
            return (possible <= 0) | (proven >= TIGHTNESS * possible)

        bounds, _ = self.bound_singular_value(known, good_enough)
        gains = jnp.array([bounds.upper, *sums])
        norm = None if self.coupled else jnp.array([2, 1, jnp.inf], gains.dtype)[gains.argmin()]
        certificate = replace(scaled(gains.min()), chosen_norm=norm)
        status = jnp.select(
            [
                certificate.cycle_gain < 1,
                self.self_adjoint & (scaled(bounds.lower).cycle_gain >= 1),
            ],
            [Status.UNFINISHED, Status.DIVERGES],
            Status.UNCERTIFIED,
        )
        return certificate, status.astype(jnp.int32), bounds

    def largest_row_sum(self) -> Array:
        one = jnp.ones_like(self.alphas[0])
        sums = self.degrees[0]
        if any(self.rule):
            sums = replace(self, alphas=(one,))._first_map()(ones(self.matrix.shape[1], one.dtype))
        return sums.max() * (1 + allowance(one.dtype) / 2)


@partial(jax.jit, static_argnames=("rule", "dtype"))
@standard_promotion
def singular_value(matrix: Matrix, rule: Rule, dtype: Any) -> Array:
    """A tight upper bound on σ of the normalised matrix, or NaN if it is not valid."""
    system = System.build(lax.stop_gradient(matrix), [jnp.zeros((), dtype)] * 2, rule)
    unknown = Bounds(*map(jnp.asarray, Bounds.unknown(dtype)))
    valid = system.is_valid()
    bounds, _ = system.bound_singular_value(unknown, lambda _: ~valid)
    return jnp.where(valid, bounds.upper, jnp.nan)


@partial(jax.jit, static_argnames=("rule", "dtype", "coupled"))
@standard_promotion
def damping_limit(matrix: Matrix, rule: Rule, dtype: Any, coupled: bool) -> Array:
    """At most 1, and `certify` passes any √(αβ) under it. It has first derivatives in weights."""
    system = System.build(matrix, [jnp.zeros((), dtype)] * 2, rule)
    frozen, unknown = lax.stop_gradient(system), Bounds(*map(jnp.asarray, Bounds.unknown(dtype)))
    sums = [jnp.inf] if coupled else [system.largest_row_sum(), system.swapped.largest_row_sum()]
    other = jnp.array(sums, dtype).min()
    least, valid = lax.stop_gradient(other), frozen.is_valid()
    bounds, vector = frozen.bound_singular_value(
        unknown, lambda b: ~valid | (jnp.minimum(b.upper, least) <= jnp.maximum(b.lower, 1))
    )
    # σ is the length of Hᵀv at the best v, so a change in v has no first-order effect.
    image = system.symmetric_form()[1](vector)
    energy = ((image / jnp.fmax(lax.stop_gradient(image).max(), jnp.finfo(dtype).tiny)) ** 2).sum()
    growth = (energy - lax.stop_gradient(energy)) / (2 * jnp.fmax(lax.stop_gradient(energy), 1))
    sigma = jnp.minimum(bounds.upper, jnp.finfo(dtype).max) * (1 + growth)
    return 1 / jnp.maximum(jnp.minimum(sigma, other), 1)


def filled(blocks: Sequence[Array], width: int) -> list[Array]:
    """As the maps take them: with the matrix's last node, which is padding, and `width` columns."""
    return [jnp.broadcast_to(jnp.pad(x, [(0, 1), (0, 0)]), (len(x) + 1, width)) for x in blocks]


def _power(degrees: Array, exponent: float) -> Array | None:
    """K^exponent, or None for ones."""
    if exponent == 0:
        return None
    degrees = jnp.where(degrees > 0, degrees, 1)
    return lax.rsqrt(degrees) if exponent == -0.5 else degrees ** int(exponent)
