"""Exact scaling by powers of two, which keeps a solve clear of overflow and underflow."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax


def at_size_one(
    sources: Sequence[Array], shares: Sequence[Array], peaks: Array
) -> tuple[list[Array], Array]:
    """Each source times its share, divided by a scale that is near the largest. And that scale.

    A share is one number, or a column with one for each node. `peaks` holds each source's largest
    entries. The scaling comes first, or a small share of a small source would be lost.
    """
    tops = [
        (share * abs(source)).max(axis=0) if share.ndim else share * peak
        for source, share, peak in zip(sources, shares, peaks, strict=True)
    ]
    scale = power_of_two_near(jnp.stack(tops).max(axis=0))
    units = power_of_two_near(peaks)
    ratios = jnp.minimum(units / scale, jnp.finfo(scale.dtype).max)
    parts = zip(sources, shares, units, ratios, strict=True)
    return [source / unit * (share * ratio) for source, share, unit, ratio in parts], scale


def power_of_two_near(x: Array) -> Array:
    """The largest that is at most `x`, within a range where its reciprocal is a float too."""
    info = jnp.finfo(x.dtype)
    bits = jnp.dtype(f"uint{info.bits}")
    clipped = jnp.clip(x, info.tiny * 4, info.max / 8)
    exponent = lax.bitcast_convert_type(clipped, bits) >> info.nmant << info.nmant
    return lax.bitcast_convert_type(exponent, x.dtype)
