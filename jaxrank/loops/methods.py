"""Steps toward the solution of `multiply(x) = residual`, each column by itself.

A method only proposes a step. The driver decides whether to take it, and when to stop. It can also
force a column's step: to 1 for plain iteration, which is certain to converge, or to 0 to wait.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

Multiply = Callable[[Array], Array]

FREE = -1  # a step that is not forced


class Step(NamedTuple):
    move: Array
    residual: Array
    memory: Any


class Method(NamedTuple):
    start: Callable[[Array], Any]  # residual → memory
    step: Callable[[Multiply, Array, Any, Array], Step]  # multiply, residual, memory, forced
    multiplications: int = 1  # in a step
    is_plain: bool = False


def power() -> Method:
    """Plain iteration."""

    def step(multiply: Multiply, residual: Array, memory: None, forced: Array) -> Step:
        return Step(residual, residual - _unless(forced, 1) * multiply(residual), None)

    return Method(lambda residual: None, step, is_plain=True)


def conjugate_gradients(metric: Array | None) -> Method:
    """For an operator that is self-adjoint when nodes are weighted by `metric`."""

    def inner(a: Array, b: Array) -> Array:
        return _dot(scaled_by(metric, a), b)

    def start(residual: Array) -> tuple[Array, Array]:
        return residual, inner(residual, residual)

    def step(multiply: Multiply, residual: Array, memory: Any, forced: Array) -> Step:
        direction, energy = memory
        image = multiply(direction)
        length = _unless(forced, energy / inner(direction, image))
        residual = residual - length * image
        new_energy = inner(residual, residual)
        momentum = jnp.where(forced == FREE, _finite(new_energy / energy), 0)
        return Step(length * direction, residual, (residual + momentum * direction, new_energy))

    return Method(start, step)


def bicgstab(size: int, dtype: Any) -> Method:
    """Van der Vorst's BiCGSTAB, for any operator."""
    # The usual shadow vector, the first residual, breaks down at once on a seed with no way back.
    shadow = jnp.sin(jnp.arange(size, dtype=dtype)[:, None]) * 1e3 % 1 + 0.25

    def start(residual: Array) -> tuple[Array, Array]:
        return residual, _dot(shadow, residual)

    def step(multiply: Multiply, residual: Array, memory: Any, forced: Array) -> Step:
        direction, overlap = memory
        image = multiply(direction)
        length = _unless(forced, overlap / _dot(shadow, image))
        halfway = residual - length * image
        second = multiply(halfway)
        polish = _unless(forced, _finite(_dot(second, halfway) / _dot(second, second)))
        residual = halfway - polish * second
        new_overlap = _dot(shadow, residual)
        momentum = jnp.where(forced == FREE, _finite(new_overlap / overlap * length / polish), 0)
        memory = residual + momentum * (direction - polish * image), new_overlap
        return Step(length * direction + polish * halfway, residual, memory)

    return Method(start, step, multiplications=2)


def scaled_by(factors: Array | None, x: Array) -> Array:
    """Each row of `x` times its factor. None stands for ones, and costs nothing."""
    return x if factors is None else factors[:, None] * x


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=0)


def _unless(forced: Array, length: Array | float) -> Array:
    return jnp.where(forced == FREE, length, forced)


def _finite(x: Array) -> Array:
    """With 0 for the 0 / 0 of an exact answer."""
    return jnp.where(jnp.isfinite(x), x, 0)
