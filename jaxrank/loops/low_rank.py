"""A start from a few eigenvectors. It changes how many steps a solve takes, and never its bound."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrank.products.sweeps import sweep


class LowRank(NamedTuple):
    """The top of the spectrum of one trip through the blocks.

    Attributes:
        vectors: They are orthonormal, and are eigenvectors once divided by `weights`.
        values: Their eigenvalues, with the dampings.
        weights: One for each node, as a column. None stands for ones.
        rest: The share of the trip's gain that is left outside their span.
        pays: To use them should save more time than it takes.
    """

    vectors: Array
    values: Array
    weights: Array | None
    rest: Array
    pays: Array

    def start(self, right_side: Array) -> Array:
        """The right side, and all that spreads from it within the span of the vectors."""
        weights, dot = self.weights, partial(jnp.dot, precision="highest")
        weighted = right_side if weights is None else sweep(lambda: weights * right_side)
        parts = dot(weighted.T, self.vectors) * (self.values / (1 - self.values))
        spread = dot(self.vectors, parts.T)
        return sweep(lambda x: right_side + (x if weights is None else x / weights), spread)
