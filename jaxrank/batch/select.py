"""The k best nodes in each column of scores."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxrank.base.tracing import standard_promotion


@standard_promotion
def select(scores: Array, k: int, threshold: float) -> tuple[Array, Array]:
    """Indices and scores, of shape (batch, k), with ties to the lower index.

    A score of 0, or under `threshold`, is not ranked, and slots left over hold −1 and 0.
    """
    nodes, batch = scores.shape
    ranked = jnp.where((scores != 0) & (scores >= threshold), scores, -jnp.inf)

    # The k best lie in the k groups with the highest peaks, so only those need sorting.
    size = max(math.isqrt(nodes // k), 1)
    count = max(-(-nodes // size), k)
    padded = jnp.pad(ranked, [(0, count * size - nodes), (0, 0)], constant_values=-jnp.inf)
    peaks = padded.reshape(count, size, batch).max(axis=1)
    groups = jnp.sort(lax.top_k(peaks.T, k)[1], axis=1)
    members = (groups[:, :, None] * size + jnp.arange(size, dtype=groups.dtype)).reshape(batch, -1)
    best, places = lax.top_k(padded[members, jnp.arange(batch)[:, None]], k)

    filled = best > -jnp.inf
    indices = jnp.take_along_axis(members, places, axis=1)
    return jnp.where(filled, indices, -1), jnp.where(filled, best, 0)
