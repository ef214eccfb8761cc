"""Steps toward the solution of `multiply(x) = residual`, each column by itself.

A method only proposes a step. The driver decides whether to take it, and when to stop. In columns
marked `plain`, every method proposes plain iteration, which is certain to converge.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrank.loops.certificate import column_sums

Multiply = Callable[[Array], Array]


class Step(NamedTuple):
    move: Array
    residual: Array
    memory: Any


class Method(NamedTuple):
    start: Callable[[Array], Any]  # residual → memory
    step: Callable[[Multiply, Array, Any, Array], Step]  # multiply, residual, memory, plain
    multiplications: int = 1  # in a step
    is_plain: bool = False


def power() -> Method:
    """Plain iteration."""

    def step(multiply: Multiply, residual: Array, memory: None, plain: Array) -> Step:
        return Step(residual, residual - multiply(residual), None)

    return Method(lambda residual: None, step, is_plain=True)


def conjugate_gradients(metric: Array | None) -> Method:
    """For an operator that is self-adjoint when nodes are weighted by `metric`."""

    def inner(a: Array, b: Array) -> Array:
        return column_sums(a * b if metric is None else a * metric * b)

    def start(residual: Array) -> tuple[Array, Array]:
        return residual, inner(residual, residual)

    def step(multiply: Multiply, residual: Array, memory: Any, plain: Array) -> Step:
        direction, energy = memory
        image = multiply(direction)
        length = jnp.where(plain, 1, energy / inner(direction, image))
        residual = residual - length * image
        new_energy = inner(residual, residual)
        momentum = jnp.where(plain, 0, new_energy / energy)
        return Step(length * direction, residual, (residual + momentum * direction, new_energy))

    return Method(start, step)


def bicgstab(size: int, dtype: Any) -> Method:
    """Van der Vorst's BiCGSTAB, for any operator."""
    # The usual shadow vector, the first residual, breaks down at once on a seed with no way back.
    shadow = _noise(size, dtype)

    def start(residual: Array) -> tuple[Array, Array]:
        return residual, column_sums(shadow * residual)

    def step(multiply: Multiply, residual: Array, memory: Any, plain: Array) -> Step:
        direction, overlap = memory
        image = multiply(direction)
        length = jnp.where(plain, 1, overlap / column_sums(shadow * image))
        halfway = residual - length * image
        second = multiply(halfway)
        energy = column_sums(second * second)
        polish = jnp.where(plain | (energy == 0), 1, column_sums(second * halfway) / energy)
        residual = halfway - polish * second
        new_overlap = column_sums(shadow * residual)
        momentum = jnp.where(plain, 0, new_overlap / overlap * length / polish)
        memory = residual + momentum * (direction - polish * image), new_overlap
        return Step(length * direction + polish * halfway, residual, memory)

    return Method(start, step, multiplications=2)


def _noise(size: int, dtype: Any) -> Array:
    return (jnp.sin(jnp.arange(size, dtype=dtype) * 12.9898) * 437.585 % 1 + 0.25)[:, None]
