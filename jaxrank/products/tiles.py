"""Work on a few columns at a time, so that memory stays bounded whatever XLA fuses."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrank.base.tracing import PyTree, varying_alike

LANES = 8  # A CPU's vector instructions work on this many floats.


def tile_width(nodes: int) -> int:
    """Columns in a tile: few enough for a CPU's cache, or enough to keep an accelerator busy."""
    if jax.default_backend() == "cpu":
        return 64 if nodes < 2**14 else 32
    return 256


def in_whole_vectors(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Pad the operands of `function` to a multiple of 8 columns, since 7 take longer than 8."""

    def padded(*operands: PyTree) -> PyTree:
        total = max(x.shape[-1] for x in jax.tree.leaves(operands))
        if total <= LANES // 2 or total % LANES == 0:
            return function(*operands)

        def widened(x: Array) -> Array:
            extra = 0 if x.shape[-1] == 1 else -total % LANES
            return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, extra)])

        return jax.tree.map(lambda x: x[..., :total], function(*jax.tree.map(widened, operands)))

    return padded


def in_tiles(function: Callable[..., PyTree], width: int, *operands: PyTree) -> PyTree:
    """Apply `function` to slices of the last axis of every array, and join its results there.

    An array whose last axis has length 1 goes whole to every tile.
    """
    total = max(x.shape[-1] for x in jax.tree.leaves(operands))
    if total <= width:
        return function(*operands)

    # Equal tiles need one compilation. The last is clamped and overlaps its neighbour.
    count = -(-total // width)
    width = min(width, -(-total // (LANES * count)) * LANES)
    function = jax.jit(function)

    def tile(start: Array | int) -> PyTree:
        return jax.tree.map(
            lambda x: x if x.shape[-1] == 1 else lax.dynamic_slice_in_dim(x, start, width, -1),
            operands,
        )

    def fill(index: Array, joined: PyTree) -> PyTree:
        start = index * width
        return jax.tree.map(
            lambda whole, part: lax.dynamic_update_slice_in_dim(whole, part, start, -1),
            joined,
            function(*tile(start)),
        )

    shapes = jax.eval_shape(function, *tile(0))
    empty = jax.tree.map(lambda x: jnp.zeros((*x.shape[:-1], total), x.dtype), shapes)
    return lax.fori_loop(0, count, fill, varying_alike(empty, operands))
