"""Calling the kernels, from a JAX program or on NumPy arrays."""

import ctypes
import math
import os
import threading
from collections.abc import Sequence
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxrank.base.arrays import as_operand
from jaxrank.base.tracing import varying_alike
from jaxrank.products.updates import Update

Kernel = tuple[str, *tuple[str | int, ...]]  # It names a function of `kernels`, and its arguments.

LANE_COUNTS = 32, 24, 16, 8, 4, 2, 1
PART_WORK = 2**15  # A thread claims about this many entries at a time, or fewer of a wide batch.
ROW_WORK = 4
LEAST_WIDTH_TO_SCALE = 4  # With fewer columns, it is quicker to scale each node than each entry.

_loading = threading.RLock()


def is_supported() -> bool:
    """The kernels call a POSIX C library."""
    return os.name == "posix"


def step(
    starts: Array, order: Array, sources: Array, values: Array | None, x: Array, update: Update
) -> tuple[Array, Array]:
    """The product with compressed rows, and the update."""
    scale, left, right, plus, against = update
    rows, width = len(order), x.shape[1]
    parts = min(_parts(len(sources) + ROW_WORK * rows, width), rows)
    count = next(count for count in LANE_COUNTS if count <= width)
    if right is not None and width < LEAST_WIDTH_TO_SCALE:
        x, right = right[:, None] * x, None
    plus = None if plus is None else jnp.broadcast_to(plus, (rows, width))
    against_width = 0 if against is None else against.shape[1]
    # A kernel never reads an operand that is missing, so any array can stand in for it.
    operands = [starts, order, sources, values, x, scale, left, right, plus, against]
    # It cannot check types either, so they are made right here.
    operands[3:] = [None if a is None else jnp.asarray(a, x.dtype) for a in operands[3:]]
    y, sums = _in_program(
        ("step", x.dtype.name, count, values is not None, right is not None),
        [parts, rows, width, left is not None, plus is not None, against_width],
        [order if operand is None else operand for operand in operands],
        [ShapeDtypeStruct((rows, width), x.dtype), ShapeDtypeStruct((parts, width), x.dtype)],
    )
    return y, sums.sum(axis=0)


def edge_dots(rows: Array, cols: Array, y: Array, x: Array) -> Sequence[Array]:
    """y[row] · x[col] for each entry, or 0 if it lies outside."""
    sizes = [_parts(len(rows), x.shape[1]), len(rows), len(y), *x.shape]
    results = [ShapeDtypeStruct(rows.shape, x.dtype)]
    return _in_program(
        ("edge_dots", x.dtype.name), sizes, [rows, cols, y.astype(x.dtype), x], results
    )


def index(rows: Array, cols: Array, shape: tuple[int, int]) -> Sequence[Array]:
    """The starts, order, sources and edges of 32-bit entries, which may be NumPy's or traced."""
    sizes = [1, len(rows), *shape]
    lengths = shape[0] + 1, shape[0], len(rows), len(rows), shape[0]
    results = [ShapeDtypeStruct((length,), np.uint32) for length in lengths]
    run = _on_host if isinstance(rows, np.ndarray) else _in_program
    return run(("index",), sizes, [rows, cols], results)[:-1]


def _parts(entries: int, width: int) -> int:
    """It depends on the shapes alone, so the sums do not depend on the number of threads."""
    return max(int(entries * math.sqrt(width) // PART_WORK), 1)


def _in_program(
    kernel: Kernel,
    sizes: Sequence[int],
    operands: Sequence[Array],
    results: list[ShapeDtypeStruct],
) -> Sequence[Array]:
    with _loading:
        target = _registered(kernel)
    function = jax.ffi.ffi_call(target, results, vmap_method="sequential")
    return function(*varying_alike([np.array(sizes, np.int32), *operands]))


def _on_host(
    kernel: Kernel,
    sizes: Sequence[int],
    operands: Sequence[Array],
    results: list[ShapeDtypeStruct],
) -> Sequence[Array]:
    """Run a kernel of one part. It lets go of the interpreter meanwhile."""
    outputs = [np.empty(x.shape, x.dtype) for x in results]
    arrays = [np.array(sizes, np.int32), *map(np.ascontiguousarray, operands), *outputs]
    buffers = np.array([x.ctypes.data for x in arrays], np.int64)
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)
    with _loading:
        address = _address("kernels", *kernel)
    function(address)(buffers.ctypes.data, 0)
    return [as_operand(x) for x in outputs]


@cache
def _registered(kernel: Kernel) -> str:
    from jaxrank.products.cpu.compiling import bound

    handler = bound(
        _address("xla", "handler"), _address("kernels", *kernel), _address("xla", "helper")
    )
    name = "_".join(map(str, ("jaxrank", *kernel)))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(handler)))
    return name


def _address(module: str, maker: str, *variant: str | int) -> int:
    # A program for an accelerator never needs LLVM.
    from jaxrank.products.cpu.compiling import address_of

    return address_of(module, maker, variant)
