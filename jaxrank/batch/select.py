"""The k best nodes in each column of scores."""

import math

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jaxrank.base.tracing import standard_promotion
from jaxrank.products.cpu import calls
from jaxrank.products.platforms import Forms


@standard_promotion
def select(scores: Array, k: int, threshold: float) -> tuple[Array, Array]:
    """Indices and scores, of shape (batch, k), with ties to the lower index.

    A score of 0, or under `threshold`, is not ranked, and slots left over hold −1 and 0.
    """
    results = tuple(ShapeDtypeStruct((scores.shape[1], k), x) for x in (jnp.int32, scores.dtype))
    indices, best = _select(results, scores, jnp.asarray(threshold, scores.dtype), k=k)
    return indices, best


def _portable_select(scores: Array, threshold: Array, k: int) -> tuple[Array, Array]:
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


_select = Forms(calls.select, _portable_select)
