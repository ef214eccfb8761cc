"""Sums that keep their small terms. XLA adds in sequence, which loses them."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

RADIX = 8  # Each pass over a column shortens it by this factor.


def pairwise(terms: Sequence[Array]) -> Array:
    """The sum of a few arrays, added as a tree."""
    while len(terms) > 1:
        terms = [*terms[2:], lax.add(terms[0], terms[1])]
    return terms[0]


def column_sums(x: Array) -> Array:
    """The sum of each column, added as a tree."""
    rough, x = x.sum(axis=0), lax.stop_gradient(x)
    while len(x) > 1:
        length = -(-len(x) // RADIX)
        padded = jnp.pad(x, [(0, RADIX * length - len(x)), (0, 0)])
        x = lax.optimization_barrier(pairwise(list(padded.reshape(RADIX, length, x.shape[1]))))
    # The value is the tree's, and the derivative is the plain sum's, which is cheaper.
    return x.sum(axis=0) + (rough - lax.stop_gradient(rough))
