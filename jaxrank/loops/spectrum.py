"""Certified bounds on how much a non-negative matrix A can lengthen a vector.

Write θ for 1/r. For positive vectors s and t, Hölder's inequality bounds the gain in the r-norm:

    gain ≤ max(A s^θ / t^θ)^(1−θ) · max(Aᵀ t^(1−θ) / s^(1−θ))^θ
    gain ≥ t^(1−θ) · A s^θ / (Σt)^(1−θ) / (Σs)^θ

Improving s and t in turn tightens both. In the 2-norm that is power iteration, and the gain is the
largest singular value. The code holds the square roots of s and t, which underflow later.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrank.base.tracing import varying_alike
from jaxrank.loops.certificate import allowance
from jaxrank.loops.norms import Norm

MAX_STEPS = 2000
# The vectors must stay positive in the parts of a graph that the iteration leaves behind. Outside
# the 2-norm they may be squared, so the least entry is then the root of this.
LEAST_ENTRY = 1e-18
POWER_ALLOWANCES = 8  # for the rounding of a traced power, which grows with its logarithm
TIGHTEST = 4  # the bounds are as near as they can get when they are this many allowances apart


class Bounds(NamedTuple):
    """On the gain of each of several matrices."""

    lower: Array
    upper: Array

    @classmethod
    def unknown(cls, count: int, dtype: np.dtype) -> "Bounds":
        return cls(*(np.full(count, x, dtype) for x in (0, np.inf)))  # type: ignore[arg-type]


class Sides(NamedTuple):
    """The square roots of t and s, each as a column whose largest entry is 1."""

    rows: Array
    cols: Array


class Product(NamedTuple):
    """A matrix, as functions that multiply by it and by its transpose."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]


def tighten(
    products: Sequence[Product],
    starts: Sequence[Sides],
    norm: Norm,
    known: Bounds,
    good_enough: Callable[[Bounds], Array],
) -> tuple[Bounds, list[Sides]]:
    """Tighten the `known` bounds until they are `good_enough`, or as tight as they can be.

    The last vectors are returned too.
    """
    slack = allowance(known.upper.dtype) * (1 if norm.traced is None else POWER_ALLOWANCES)
    State = tuple[list[Sides], Bounds, Array]

    def advance(state: State) -> State:
        vectors, bounds, count = state
        steps = [_improve(*pair, norm) for pair in zip(products, vectors, strict=True)]
        lower, upper = (jnp.stack([found[end] for _, found in steps]) for end in (0, 1))
        lower = jnp.fmax(bounds.lower, lower * (1 - slack))
        upper = jnp.fmin(bounds.upper, upper * (1 + slack))
        return [sides for sides, _ in steps], Bounds(lower, upper), count + 1

    def unsettled(state: State) -> Array:
        _, bounds, count = state
        apart = (bounds.upper > bounds.lower * (1 + TIGHTEST * slack)).any()
        # In the 1-norm and the max-norm, the first upper bound is exact.
        is_exact = (count > 0) & (norm.reciprocal * (1 - norm.reciprocal) == 0)
        return apart & (count < MAX_STEPS) & ~is_exact & ~good_enough(bounds)

    vectors = [Sides(*(_at_peak_one(x, norm) for x in sides)) for sides in starts]
    first = varying_alike((vectors, known, jnp.int32(0)), norm)
    vectors, bounds, _ = lax.while_loop(unsettled, advance, first)
    return bounds, vectors


def lower_bound(image: Array, sides: Sides, norm: Norm) -> Array:
    """The second inequality, where `image` is A s^θ. At the best vectors it is the gain itself."""
    theta, (rows, cols) = norm.reciprocal, ((x * x).sum() for x in sides)
    return (raised(sides.rows, norm.dual) * image / rows ** (1 - theta) / cols**theta).sum()


def raised(root: Array, norm: Norm) -> Array:
    """s^θ, from the square root of s."""
    return root if norm.traced is None else root ** (2 * norm.traced)


def _improve(product: Product, sides: Sides, norm: Norm) -> tuple[Sides, Bounds]:
    theta = norm.reciprocal
    image = product.forward(raised(sides.cols, norm))
    sides = sides._replace(rows=_fitted(sides.rows, image, norm))
    back = product.backward(raised(sides.rows, norm.dual))
    by_rows = (image / raised(sides.rows, norm)).max()
    by_cols = (back / raised(sides.cols, norm.dual)).max()
    bounds = Bounds(lower_bound(image, sides, norm), by_rows ** (1 - theta) * by_cols**theta)
    return sides._replace(cols=_fitted(sides.cols, back, norm.dual)), bounds


def _fitted(root: Array, image: Array, norm: Norm) -> Array:
    """Move a vector so that its power θ comes into proportion with `image`."""
    if norm.traced is None:
        return _at_peak_one(image, norm)
    # For θ under ½ the whole way would take a high power, so this goes only part of it.
    ratios = image / image.max() / raised(root, norm)
    return _at_peak_one(root * ratios ** jnp.minimum(0.5 / norm.traced, 1), norm)


def _at_peak_one(x: Array, norm: Norm) -> Array:
    return jnp.fmax(x / x.max(), LEAST_ENTRY if norm.traced is None else LEAST_ENTRY**0.5)
