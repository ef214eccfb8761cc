"""Calling the kernels, from a JAX program or on NumPy arrays."""

import ctypes
import hashlib
import math
import os
import threading
from collections.abc import Hashable, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxrank.base.arrays import as_operand, shareable
from jaxrank.base.threads import in_parallel
from jaxrank.base.tracing import varying_alike
from jaxrank.products.cpu.formulas import Formula, extent
from jaxrank.products.updates import Update

# It names a module of this folder and a function in it, and holds that function's arguments.
Kernel = tuple[str, str, tuple[Hashable, ...]]

SEAL = 0x5EA1ED  # An arbitrary number, which arithmetic on the array that holds it would change.
LANE_COUNTS = 32, 24, 16, 8, 4, 2, 1
PART_WORK = 2**15  # A thread claims about this many entries at a time, or fewer of a wide batch.
ROW_COST = 4  # A row takes as long as this many entries.
# To ask for scores ahead pays from this many columns, and for any that take more bytes than this.
WIDE, NEAR_CACHE = 8, 2**21
SWEEP_PART = 2**16  # A thread claims about this many of a vector's numbers at a time.

_loading = threading.RLock()


def is_supported() -> bool:
    """The kernels call a POSIX C library."""
    return os.name == "posix"


def step(
    starts: Array, order: Array, sources: Array, values: Array | None, x: Array, update: Update
) -> tuple[Array, Array]:
    """The product with compressed rows, and an update that has no `right`."""
    scale, left, _, plus, against, metric, blend = update
    rows, width = len(order), x.shape[1]
    parts = min(_parts(len(sources) + ROW_COST * rows, width), rows)
    # Strips that are written in place must not overlap.
    count = next(n for n in LANE_COUNTS if (width % n == 0 if blend else n <= width))
    plus = None if plus is None else jnp.broadcast_to(plus, (len(plus), width))
    plus_rows, against_width = 0 if plus is None else len(plus), 0
    if against is not None:
        against_width = against.shape[1]
    flags = left is not None, plus_rows, against_width, metric is not None
    # A kernel never reads an operand that is missing, so any array can stand in for it.
    given = values, x, scale, left, plus, against, metric, *(blend or (None, None))
    reals = [x if real is None else jnp.asarray(real, x.dtype) for real in given]
    looks_ahead = count >= WIDE or x.size * x.dtype.itemsize > NEAR_CACHE
    variant = x.dtype.name, count, values is not None, looks_ahead, blend is not None
    operands = [*_indices(starts, order, sources), *reals]
    y, sums, _ = _in_program(
        ("multiplying", "step", variant),
        [parts, rows, width, *flags],
        operands,
        [ShapeDtypeStruct(shape, x.dtype) for shape in [(rows, width), (width,), (parts, width)]],
        # The sizes come before the operands, of which the last but one is written over.
        {len(operands) - 1: 0} if blend else None,
    )
    return y, sums


def compute(
    formula: Formula, operands: Sequence[Array], first_spent: int, results: Sequence[Any]
) -> Sequence[Array]:
    """A sweep's results, which may be written over the operands from `first_spent` on."""
    nodes, width = extent([*operands, *results])
    part_size = 1 << ((SWEEP_PART // width).bit_length() - 1)
    parts = -(-nodes // part_size)
    spent = [i for i, x in enumerate(operands) if i >= first_spent and x.shape == (nodes, width)]
    fresh = [j for j, x in enumerate(results) if x.shape == (nodes, width)]
    pairs = zip(spent, fresh, strict=False)
    # The sizes come before the operands.
    reused = {1 + i: j for i, j in pairs if operands[i].dtype == results[j].dtype}
    shapes = [ShapeDtypeStruct(x.shape, x.dtype) for x in results]
    slots = ShapeDtypeStruct((parts, len(formula.reductions), width, 2), np.uint32)
    kernel, sizes = ("assembly", "sweep", (formula,)), [parts, nodes, part_size]
    return _in_program(kernel, sizes, operands, [*shapes, slots], reused)[:-1]


def edge_dots(rows: Array, cols: Array, y: Array, x: Array) -> Sequence[Array]:
    """y[row] · x[col] for each entry, or 0 if it lies outside."""
    sizes = [_parts(len(rows), x.shape[1]), len(rows), len(y), *x.shape]
    results = [ShapeDtypeStruct(rows.shape, x.dtype)]
    operands = [*_indices(rows, cols), y.astype(x.dtype), x]
    return _in_program(("multiplying", "edge_dots", (x.dtype.name,)), sizes, operands, results)


def take(values: Array, places: Array) -> Sequence[Array]:
    """values[places], or 0 for a place that lies outside."""
    sizes = [_parts(len(places), 1), len(places), len(values)]
    results = [ShapeDtypeStruct(places.shape, values.dtype)]
    kernel = "sorting", "take", (values.dtype.name,)
    return _in_program(kernel, sizes, [values, *_indices(places)], results)


def index(rows: Array, cols: Array, shape: tuple[int, int]) -> Sequence[Array]:
    """The starts, order, sources and edges by row, and then by column, of 32-bit entries.

    The entries may be NumPy's or traced.
    """
    shapes = index_shapes(len(rows), shape)
    # Each direction has working space too, which is of the shape of its order.
    results = [*shapes[:4], shapes[1], *shapes[4:], shapes[5]]
    run = _on_host if isinstance(rows, np.ndarray) else _in_program
    found = run(("sorting", "index", ()), [2, len(rows), *shape], _indices(rows, cols), results)
    return [*found[:4], *found[5:9]]


def index_shapes(entries: int, shape: tuple[int, int]) -> tuple[ShapeDtypeStruct, ...]:
    """The shapes of the arrays that `index` gives."""
    lengths = [length for nodes in shape for length in (nodes + 2, nodes, entries, entries)]
    return tuple(ShapeDtypeStruct((length,), np.uint32) for length in lengths)


def select(scores: Array, threshold: Array, k: int) -> Sequence[Array]:
    """The nodes and the scores of the k best in each column, of those that are not 0 or too low."""
    nodes, width = scores.shape
    # Threads that took fewer columns each would read the same lines of memory.
    sizes = [-(-width // 16), nodes, width, k]
    results = [ShapeDtypeStruct((width, k), dtype) for dtype in (np.int32, scores.dtype)]
    kernel = "sorting", "select", (scores.dtype.name,)
    return _in_program(kernel, sizes, [scores, threshold], results)


def _indices(*arrays: Array) -> Sequence[Array]:
    """A kernel sees only bytes, so the type of its indices is checked here."""
    if wrong := [x.dtype for x in arrays if x.dtype not in (np.int32, np.uint32)]:
        raise TypeError(
            f"a Graph's indices must stay 32-bit integers, but some were cast to {wrong[0]}; "
            "leave the graph out of the cast, and use graph.with_weights for new weights"
        )
    return arrays


def _parts(entries: int, width: int) -> int:
    """How many parts to cut the work into. No thread count enters, so the sums cannot vary with it.

    Vector instructions make a batch's time grow about as the square root of its width.
    """
    return max(int(entries * math.sqrt(width) // PART_WORK), 1)


def _in_program(
    kernel: Kernel,
    sizes: Sequence[int],
    operands: Sequence[Array],
    results: list[ShapeDtypeStruct],
    reused: dict[int, int] | None = None,
) -> Sequence[Array]:
    with _loading:
        target = _registered(kernel)
    function = jax.ffi.ffi_call(
        target, results, vmap_method="sequential", input_output_aliases=reused
    )
    return function(*varying_alike([np.array(sizes, np.int32), *operands]))


def _on_host(
    kernel: Kernel,
    sizes: Sequence[int],
    operands: Sequence[Array],
    results: list[ShapeDtypeStruct],
) -> Sequence[Array]:
    """Run a kernel whose parts need no adding up."""
    outputs = [shareable(x.shape, x.dtype) for x in results]
    arrays = [np.array(sizes, np.int32), *map(np.ascontiguousarray, operands), *outputs]
    buffers = np.array([x.ctypes.data for x in arrays], np.int64)
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)
    with _loading:
        address = _address(*kernel)
    in_parallel(partial(function(address), buffers.ctypes.data), operands[0].size, range(sizes[0]))
    return [as_operand(x) for x in outputs]


@cache
def _registered(kernel: Kernel) -> str:
    from jaxrank.products.cpu.compiling import bound

    handler = bound(_address("xla", "handler"), _address(*kernel), _address("xla", "helper"))
    name = f"jaxrank_{kernel[1]}_{hashlib.sha256(repr(kernel).encode()).hexdigest()[:16]}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(handler)))
    return name


def _address(module: str, maker: str, variant: tuple[Hashable, ...] = ()) -> int:
    # A program for an accelerator never needs LLVM.
    from jaxrank.products.cpu.compiling import address_of

    return address_of(module, maker, variant)
