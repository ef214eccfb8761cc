"""Arrays that may be traced or concrete, and the errors that name their bad entries."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import count
from typing import TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.stages import Wrapped
from jax.typing import DTypeLike
from numpy.typing import NDArray

AnyArray = jax.Array | np.ndarray  # It may be on a device, traced, or on the host.
Tree = TypeVar("Tree")

ALIGNMENT = 64  # XLA wants its arrays to start at a multiple of this many bytes.
SMALL_BYTES, USES_TO_COMPILE = 2**20, 32


def is_traced(x: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(x))


def concrete(x: object) -> np.ndarray | None:
    """`x` on the host, or None if `jit` or `vmap` hides it or other processes hold it."""
    if isinstance(x, jax.core.Tracer):
        x = lax.stop_gradient(x)  # Under `grad` alone, this gives the value.
    if _is_hidden(x):
        return None
    # Ctrl-C ends JAX's own wait for a result, but not NumPy's.
    return np.asarray(x.block_until_ready() if isinstance(x, jax.Array) else x)


def _is_hidden(x: object) -> bool:
    if isinstance(x, jax.core.Tracer):
        return True
    return isinstance(x, jax.Array) and not (x.is_fully_addressable or x.is_fully_replicated)


def known_value(x: AnyArray) -> np.ndarray:
    """`x` on the host, where the caller knows that nothing hides it."""
    return np.asarray(lax.stop_gradient(x) if is_traced(x) else x)


def as_real_array(name: str, x: object) -> AnyArray:
    """`x` as a NumPy or JAX array, wherever it already lives."""
    if not isinstance(x, jax.Array):
        x = jnp.asarray(x) if is_traced(x) else np.asarray(x)
    if isinstance(x, np.ndarray) and _would_wrap(x):
        x = x.astype(np.float64)
    if not any(jnp.issubdtype(x.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)):
        raise ValueError(f"{name} must be a dense array of real numbers, but has dtype {x.dtype}")
    return x


def _would_wrap(x: np.ndarray) -> bool:
    """It holds integers that JAX would cut down to 32 bits without a word."""
    if x.dtype == object:  # NumPy keeps Python's integers as objects once they pass 64 bits.
        return all(isinstance(value, int | float) for value in x.flat)
    if x.dtype.kind not in "iu" or x.dtype == jax.dtypes.canonicalize_dtype(x.dtype):
        return False
    return bool(x.size) and not -(2**31) <= int(x.min()) <= int(x.max()) < 2**31


def float_dtype(*dtypes: DTypeLike | None) -> np.dtype:
    """The precision to work in. Integers have no say, and half precision is summed in float32."""
    floats = [np.dtype(d) for d in dtypes if d is not None and jnp.issubdtype(d, jnp.floating)]
    narrow = bool(floats) and all(d.itemsize <= 4 for d in floats)
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float32 if narrow else np.float64))


def as_operand(x: AnyArray) -> jax.Array:
    """`x` as it is, for the type checker. Compiled code receives a NumPy array as a JAX one."""
    return cast(jax.Array, x)


def resize(x: AnyArray, size: int) -> jax.Array:
    """Crop the first axis, or pad it with zeros. Where the host can do it, nothing is compiled."""
    if len(x) == size:
        return as_operand(x)
    if _is_hidden(x) or _is_placed(x):
        return _resized(x, size)
    if size < len(x):
        return to_device(as_operand(np.asarray(x)[:size]))
    padded = shareable((size, *x.shape[1:]), x.dtype)
    padded[: len(x)], padded[len(x) :] = x, 0
    return as_operand(padded)


def crop_result(x: jax.Array, size: int) -> jax.Array:
    """`resize`, for scores that a caller is waiting for.

    The host crops with no copy, but slowly for a small array. A compiled crop is quicker, so a
    shape gets one once it has been seen so often that to compile it would have paid.
    """
    if len(x) == size or _is_hidden(x) or x.nbytes > SMALL_BYTES:
        return resize(x, size)
    uses, compiled = _crop_for(x.shape, x.dtype, size)
    return compiled(x) if next(uses) >= USES_TO_COMPILE else resize(x, size)


@lru_cache(64)
def _crop_for(shape: tuple[int, ...], dtype: np.dtype, size: int) -> tuple[Iterator[int], Wrapped]:
    return count(), jax.jit(lambda x: x[:size])


@partial(jax.jit, static_argnames="size")
def _resized(x: jax.Array, size: int) -> jax.Array:
    return jnp.pad(x[:size], [(0, max(size - len(x), 0))] + [(0, 0)] * (x.ndim - 1))


def shareable(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An empty array that is so aligned that JAX on a CPU can use it without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)


def _is_placed(x: AnyArray) -> bool:
    """The user chose its devices. An explicit split of the first axis could not be kept."""
    return isinstance(x, jax.Array) and x.committed and jax.typeof(x).sharding.spec[0] is None


def to_device(tree: Tree) -> Tree:
    """Put concrete arrays on the default device, even while a function is being traced."""
    with jax.ensure_compile_time_eval():
        return jax.device_put(tree)


def cast_all(tree: Tree, dtype: DTypeLike) -> Tree:
    return jax.tree.map(lambda x: x.astype(dtype), tree)


def scaled_by(factors: jax.Array | None, x: jax.Array) -> jax.Array:
    """Each row of `x` times its factor. None stands for ones, and costs nothing."""
    return x if factors is None else factors[:, None] * x


def first_true(mask: NDArray[np.bool_]) -> tuple[int, ...] | None:
    """The index of the first entry that is true, if there is one."""
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape))) if mask.any() else None


def not_finite(values: np.ndarray, dtype: np.dtype) -> NDArray[np.bool_]:
    """Entries that are NaN or infinite, or would be in `dtype`."""
    with np.errstate(over="ignore"):
        return ~np.isfinite(values.astype(dtype, copy=False))
