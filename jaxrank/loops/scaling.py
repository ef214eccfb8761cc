"""Exact scaling by powers of two, which keeps a solve clear of overflow and underflow."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrank.loops.norms import Norm
from jaxrank.products.sweeps import sweep


class Scaled(NamedTuple):
    """Sources at size one. Each field but `sources` has one entry for each column.

    Attributes:
        sources: Each times its share, and divided by `scale`.
        sizes: The norm of each.
        scale: It is near the largest entry that any source had, with its share.
        signed: Some source has a negative entry.
    """

    sources: Sequence[Array]
    sizes: Sequence[Array]
    scale: Array
    signed: Array


def at_size_one(
    sources: Sequence[Array], shares: Sequence[Array], norm: Norm, width: int
) -> Scaled:
    """A share is one number, or a column with one for each node."""

    def extremes(source: Array, share: Array) -> list[Array]:
        low = source.min(axis=0)
        peak = jnp.maximum(source.max(axis=0), -low)
        return [low, peak, (share * abs(source)).max(axis=0) if share.ndim else share * peak]

    pairs = list(zip(sources, shares, strict=True))
    lows, peaks, tops = zip(*(sweep(partial(extremes, *pair)) for pair in pairs), strict=True)

    def scaled(source: Array, share: Array, peak: Array) -> tuple[Array, ...]:
        scale = jnp.broadcast_to(power_of_two_near(reduce(jnp.maximum, tops)), (width,))
        unit = power_of_two_near(peak)
        # The scaling comes first, or a small share of a small source would be lost.
        ratio = jnp.minimum(unit / scale, jnp.finfo(scale.dtype).max)
        source = source * (1 / unit) * (share * ratio)
        signed = jnp.broadcast_to(reduce(jnp.minimum, lows) < 0, (width,))
        return source, norm.of_columns(source), scale, signed

    found = [sweep(partial(scaled, *pair, peak)) for pair, peak in zip(pairs, peaks, strict=True)]
    sources, sizes, scales, signs = zip(*found, strict=True)
    return Scaled(sources, sizes, scales[0], signs[0])


def power_of_two_near(x: Array) -> Array:
    """The largest that is at most `x`, within a range where its reciprocal is a float too."""
    info = jnp.finfo(x.dtype)
    bits = lax.bitcast_convert_type(jnp.clip(x, info.tiny * 4, info.max / 8), f"int{info.bits}")
    return lax.bitcast_convert_type(bits & -(1 << info.nmant), x.dtype)
