"""Work on a few columns at a time, so that memory stays bounded whatever XLA fuses."""

import itertools
from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import max_dim
from jax.custom_batching import custom_vmap
from jax.export import is_symbolic_dim

from jaxrank.base.tracing import PyTree, varying_alike
from jaxrank.products.sweeps import placeholder

LANES = 8  # A CPU's vector instructions work on this many floats.
UNKNOWN_BATCH_TILES = 8, 64  # For a CPU and an accelerator, these waste little on one prior.


def tile_width(nodes: int, platform: str) -> int:
    """Columns in a tile: few enough for a CPU's cache, or enough to keep an accelerator busy."""
    if platform == "cpu":
        return 64 if nodes < 2**14 else 32 if nodes < 2**19 else 16
    return 256


def in_suitable_tiles(function: Callable[..., PyTree], nodes: int, *operands: PyTree) -> PyTree:
    """`in_tiles`, at the width that suits the platform for which the program is lowered."""
    narrow, wide = tile_width(nodes, "cpu"), tile_width(nodes, "cuda")
    if is_symbolic_dim(total := _columns(operands)):
        cpu, other = (partial(_in_whole_tiles, function, width) for width in UNKNOWN_BATCH_TILES)
    elif total <= narrow:
        return function(*operands)
    else:
        cpu, other = (partial(in_tiles, function, width) for width in (narrow, wide))
    return lax.platform_dependent(*operands, cpu=cpu, default=other)


def in_whole_vectors(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Pad the operands of `function` to a multiple of 8 columns, since 7 take longer than 8."""

    def padded(*operands: PyTree) -> PyTree:
        total = _columns(operands)
        if total <= LANES // 2 or total % LANES == 0:
            return function(*operands)
        return _widened(function, total + -total % LANES, operands)

    return padded


def _widened(function: Callable[..., PyTree], columns: int, operands: PyTree) -> PyTree:
    """Call `function` with more columns, which hold zeros, and drop those from its results."""
    total = _columns(operands)

    def widened(x: Array) -> Array:
        extra = 0 if x.shape[-1] == 1 else columns - total
        return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0)] * (x.ndim - 1) + [(0, extra, 0)])

    results = function(*jax.tree.map(widened, operands))
    return jax.tree.map(lambda x: lax.slice_in_dim(x, 0, total, axis=-1), results)


def _in_whole_tiles(function: Callable[..., PyTree], width: int, *operands: PyTree) -> PyTree:
    """For a batch whose size is symbolic, as in an exported program."""
    columns = (_columns(operands) + width - 1) // width * width
    return _widened(partial(_tile_by_tile, function, width), columns, operands)


def _columns(operands: PyTree) -> int:
    return reduce(max_dim, [x.shape[-1] for x in jax.tree.leaves(operands)])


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
    if is_symbolic_dim(total := _columns(operands)):
        return _in_whole_tiles(function, width, *operands)
    if total <= width:
        return function(*operands)

    # Equal tiles need one compilation. The last overlaps its neighbour.
    count = -(-total // width)
    return _tile_by_tile(function, min(width, -(-total // (LANES * count)) * LANES), *operands)


def _tile_by_tile(function: Callable[..., PyTree], width: int, *operands: PyTree) -> PyTree:
    function, total = jax.jit(function), _columns(operands)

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
    return lax.fori_loop(0, (total + width - 1) // width, fill, varying_alike(empty, operands))
