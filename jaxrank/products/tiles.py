"""Work on a few columns at a time, so that memory stays bounded whatever XLA fuses."""

import itertools
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxrank.base.tracing import PyTree, varying_alike
from jaxrank.products.sweeps import placeholder

LANES = 8  # A CPU's vector instructions work on this many floats.


def tile_width(nodes: int, platform: str) -> int:
    """Columns in a tile: few enough for a CPU's cache, or enough to keep an accelerator busy."""
    if platform == "cpu":
        return 64 if nodes < 2**14 else 32 if nodes < 2**19 else 16
    return 256


def in_suitable_tiles(function: Callable[..., PyTree], nodes: int, *operands: PyTree) -> PyTree:
    """`in_tiles`, at the width that suits the platform for which the program is lowered."""
    narrow, wide = tile_width(nodes, "cpu"), tile_width(nodes, "cuda")
    if max(x.shape[-1] for x in jax.tree.leaves(operands)) <= narrow:
        return function(*operands)
    cpu, other = (partial(in_tiles, function, width) for width in (narrow, wide))
    return lax.platform_dependent(*operands, cpu=cpu, default=other)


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


def mapped_as_columns(
    function: Callable[[PyTree, PyTree], PyTree],
) -> Callable[[PyTree, PyTree], PyTree]:
    """Let `function(shared, columns)` serve a `vmap` over `columns` with one wider batch.

    The last axis of each array in `columns` is the batch, whose columns `function` must treat
    separately. An array with a single column stands for that column repeated.
    """
    widening = custom_vmap(function)

    @widening.def_vmap
    def _(size: int, is_mapped: PyTree, shared: PyTree, columns: PyTree) -> PyTree:
        if any(jax.tree.leaves(is_mapped[0])) or not size:
            axes = jax.tree.map(lambda mapped: 0 if mapped else None, tuple(is_mapped))
            results = jax.vmap(function, axes, axis_size=size)(shared, columns)
            return results, jax.tree.map(lambda _: True, results)
        (width,) = jnp.broadcast_shapes(*(x.shape[-1:] for x in jax.tree.leaves(columns)))

        def joined(x: Array, mapped: bool) -> Array:
            if not mapped and x.shape[-1] == 1:
                return x
            x = jnp.moveaxis(x, 0, -2) if mapped else x[..., None, :]
            leading = x.shape[:-2]
            return jnp.broadcast_to(x, (*leading, size, width)).reshape(*leading, size * width)

        def parted(x: Array) -> Array:
            return jnp.moveaxis(x.reshape(*x.shape[:-1], size, width), -2, 0)

        results = jax.tree.map(
            parted, widening(shared, jax.tree.map(joined, columns, is_mapped[1]))
        )
        return results, jax.tree.map(lambda _: True, results)

    return widening


def in_tiles(function: Callable[..., PyTree], width: int, *operands: PyTree) -> PyTree:
    """Apply `function` to slices of the last axis of every array, and join its results there.

    An array whose last axis has length 1 goes whole to every tile.
    """
    total = max(x.shape[-1] for x in jax.tree.leaves(operands))
    if total <= width:
        return function(*operands)

    # Equal tiles need one compilation. The last overlaps its neighbour.
    count = -(-total // width)
    width = min(width, -(-total // (LANES * count)) * LANES)
    function = jax.jit(function)

    def tile(start: Array | int) -> PyTree:
        return jax.tree.map(
            lambda x: x if x.shape[-1] == 1 else lax.dynamic_slice_in_dim(x, start, width, -1),
            operands,
        )

    def fill(index: Array, joined: PyTree) -> PyTree:
        # XLA would clamp this too, but not when the batch is split over devices.
        start = jnp.minimum(index * width, total - width)
        return jax.tree.map(
            lambda whole, part: lax.dynamic_update_slice_in_dim(whole, part, start, -1),
            joined,
            function(*tile(start)),
        )

    numbers = itertools.count()

    def room(part: jax.ShapeDtypeStruct) -> Array:
        shape, number = (*part.shape[:-1], total), next(numbers)
        if part.sharding is None or not any(part.sharding.spec):
            return placeholder(shape, part.dtype, number)
        return jnp.zeros(shape, part.dtype, out_sharding=part.sharding)

    empty = jax.tree.map(room, jax.eval_shape(function, *tile(0)))
    return lax.fori_loop(0, count, fill, varying_alike(empty, operands))
