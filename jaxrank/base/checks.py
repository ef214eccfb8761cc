"""Checks on arguments. Each names the argument, and skips values that are traced."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral

import jax
import jax.numpy as jnp
import numpy as np

from jaxrank.base.arrays import AnyArray, as_real_array, concrete, first_true, is_traced, not_finite

MOST_STEPS = 2**31 - 2**7  # It is the largest 32-bit count that a float32 holds exactly.


def check_choice(name: str, value: object, choices: Collection[object], besides: str = "") -> None:
    if not isinstance(value, str | None) or value not in choices:
        listed, more = ", ".join(map(repr, choices)), besides and f"; {besides}"
        raise ValueError(f"{name} must be one of {listed}, not {value!r}{more}")


def as_scalar(name: str, value: object, highest: float = math.inf) -> float | jax.Array:
    """A number from 0 to `highest`, as a Python float unless it is traced."""
    given = value if isinstance(value, int | float) else as_real_array(name, value)
    if np.ndim(given):
        raise ValueError(f"{name} must be a single number, but has shape {np.shape(given)}")
    number = given if isinstance(given, int | float) else concrete(given)
    if number is not None and not 0 <= number <= highest:
        wanted = "at least 0" if highest == math.inf else f"between 0 and {highest}"
        raise ValueError(f"{name} must be {wanted}, but is {number}")
    return given if isinstance(given, jax.Array) and is_traced(given) else float(given)


def as_count(name: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, but is {value!r}")
    return int(value)


def as_step_count(name: str, value: object) -> np.int32 | jax.Array:
    count = as_scalar(name, value)
    if isinstance(count, jax.Array):
        return jnp.where(count > MOST_STEPS, MOST_STEPS, count).astype(np.int32)
    if not count.is_integer():
        raise ValueError(f"{name} must be a whole number, but is {count}")
    return np.int32(min(count, MOST_STEPS))


def as_vectors(given: Mapping[str, object], shape: tuple[int, int]) -> dict[str, AnyArray]:
    """One array for each side, of shape (n,) or (n, batch). Those that are None are left out."""
    vectors = {}
    for (name, values), size in zip(given.items(), shape, strict=False):
        if values is None:
            continue
        vectors[name] = x = as_real_array(name, values)
        if x.ndim not in (1, 2) or len(x) != size:
            raise ValueError(
                f"{name} must have shape ({size},) or ({size}, batch) for a matrix of shape "
                f"{shape}, but has shape {x.shape}"
            )
    return vectors


def check_finite(vectors: Mapping[str, AnyArray], dtype: np.dtype) -> None:
    for name, x in vectors.items():
        values = concrete(x)
        if values is not None and (at := first_true(not_finite(values, dtype))) is not None:
            raise ValueError(
                f"{name} must be finite in {dtype}, but {name}{list(at)} is {values[at]}"
            )
