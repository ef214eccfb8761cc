"""Checks on the arguments of a solve. Each names the argument, and skips values that are traced."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrank.arrays import as_real_array, concrete, first_true, not_finite


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_square(name: str, shape: tuple[int, int], bipartite: bool, dtype: np.dtype[Any]) -> None:
    if shape[0] != shape[1] and min(shape) == 2 and dtype.kind in "iu":
        pair = "edge_index" if shape[0] == 2 else "edges.T"
        raise ValueError(
            f"{name} must be a square matrix, but has shape {shape} and holds integers, so it "
            "looks like a list of edges; pass "
            f'jr.from_edges(dict(zip(["source", "target"], {pair})))'
        )
    if shape[0] != shape[1]:
        raise ValueError(
            f"{name} must be square, but has shape {shape}; solve and birank take any shape"
        )
    if bipartite:
        raise ValueError(
            f"{name} is bipartite, with other labels on each side; use birank or solve"
        )


def as_scalar(name: str, value: Any, highest: float = math.inf) -> Any:
    """A number from 0 to `highest`: a Python float, unless it is traced."""
    number: Any = value
    if not isinstance(value, int | float):
        value = as_real_array(name, value)
        if value.shape:
            raise ValueError(f"{name} must be a single number, but has shape {value.shape}")
        number = concrete(value)
    if number is not None and not 0 <= number <= highest:
        wanted = "at least 0" if highest == math.inf else f"between 0 and {highest}"
        raise ValueError(f"{name} must be {wanted}, but is {number}")
    return value if isinstance(value, jax.core.Tracer) else float(number)


def as_count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, but is {value!r}")
    return int(value)


def as_step_count(name: str, value: Any) -> Any:
    value = as_scalar(name, value)
    if isinstance(value, jax.core.Tracer):
        return jnp.where(value > 2**30, 2**30, value).astype(np.int32)
    if not value.is_integer():
        raise ValueError(f"{name} must be a whole number, but is {value}")
    return np.int32(min(value, np.iinfo(np.int32).max))


def as_dampings(given: Mapping[str, Any], dtype: np.dtype[Any]) -> list[Any]:
    """α, or α and β. They cannot all be 1, where nothing pulls the scores back to a prior."""
    alphas = [as_scalar(name, value, 1) for name, value in given.items()]
    values = [concrete(alpha) for alpha in alphas]
    if all(value is not None and value.astype(dtype) == 1 for value in values):
        stated = " and ".join(f"{name}={value}" for name, value in zip(given, values, strict=True))
        raise ValueError(f"{' * '.join(given)} must be below 1 in {dtype}, but {stated}")
    return alphas


def as_vectors(given: Mapping[str, Any], shape: tuple[int, int]) -> dict[str, Any]:
    """One array for each side, of shape (n,) or (n, batch), or None."""
    vectors = {}
    for (name, x), size in zip(given.items(), shape, strict=False):
        vectors[name] = x = None if x is None else as_real_array(name, x)
        if x is not None and (x.ndim not in (1, 2) or len(x) != size):
            raise ValueError(
                f"{name} must have shape ({size},) or ({size}, batch) for a matrix of shape "
                f"{shape}, but has shape {x.shape}"
            )
    return vectors


def check_batches(priors: Mapping[str, Any], init: Mapping[str, Any]) -> None:
    """A vector serves every column of a batch, but two batches must agree."""
    shapes = {name: x.shape for name, x in {**priors, **init}.items() if x is not None}
    batches = {name: shape[1] for name, shape in shapes.items() if len(shape) == 2}
    if len(set(batches.values())) > 1 or (batches and not batches.keys() & priors.keys()):
        stated = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"the batch sizes differ: {stated}")


def check_finite(vectors: Mapping[str, Any], dtype: np.dtype[Any]) -> None:
    for name, x in vectors.items():
        values = None if x is None else concrete(x)
        if values is not None and (at := first_true(not_finite(values, dtype))) is not None:
            raise ValueError(
                f"{name} must be finite in {dtype}, but {name}{list(at)} is {values[at]}"
            )


def check_distributions(vectors: Mapping[str, Any], dtype: np.dtype[Any]) -> None:
    for name, x in vectors.items():
        values = None if x is None else concrete(x)
        if values is None or not len(values):
            continue
        if (at := first_true(values < 0)) is not None:
            raise ValueError(
                f"{name} must be non-negative, but {name}{list(at)} is {values[at]}; "
                "propagate takes a prior of either sign"
            )
        if (at := first_true(values.max(axis=0).astype(dtype) < np.finfo(dtype).tiny)) is not None:
            where = f" in column {at[0]}" if at else ""
            raise ValueError(f"{name} must have a positive entry, but is all zero{where}")
