"""The arithmetic around the product in one step of a solve."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrank.base.arrays import scaled_by


class Blend(NamedTuple):
    """A step goes `weight` of the way from `previous` to its result, and may write over it."""

    previous: Array
    weight: Array


class Update(NamedTuple):
    """y = scale · left · (W (right · x)) + plus, and the column sums of metric · y · against.

    Whatever is None is left out, but without `against` the sums are 0.

    Attributes:
        scale: One number.
        left, right: One number for each row, and one for each column.
        plus, against: Of y's shape, or one column that serves for all. `plus` may be one row.
        metric: One number for each row.
        blend: It applies to y, before the sums are taken.
    """

    scale: Array
    left: Array | None = None
    right: Array | None = None
    plus: Array | None = None
    against: Array | None = None
    metric: Array | None = None
    blend: Blend | None = None

    def take(self, multiply: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
        """y and its sums, where `multiply` is the product with W."""
        y = self.scale * scaled_by(self.left, multiply(scaled_by(self.right, x)))
        y = y if self.plus is None else y + self.plus
        if self.blend is not None:
            y = self.blend.previous + self.blend.weight * (y - self.blend.previous)
        if self.against is None:
            return y, jnp.zeros(y.shape[1], y.dtype)
        return y, (scaled_by(self.metric, y) * self.against).sum(axis=0)
