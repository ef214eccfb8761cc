"""Steps toward the solution of a linear system, each column by itself.

A method only proposes a step. The driver decides whether to take it, and when to stop. It can also
force the length of a column's step: to 1 for plain iteration, which is certain to converge, or to 0
to wait for the other columns.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxrank.base.arrays import scaled_by

# The system's matrix times a vector, and the inner product of the result with a second vector.
Multiply = Callable[[Array, Array | None], tuple[Array, Array]]
Memory = tuple[Array, ...]  # what a method carries from one step to the next

FREE = -1  # in place of a forced length: the method chooses


class Step(NamedTuple):
    move: Array
    residual: Array
    memory: Memory


class Method(NamedTuple):
    """An iterative method.

    Attributes:
        start: From the first residual to the first memory.
        step: From the system, the residual, the memory and the forced lengths to a step.
        multiplications: How many times a step multiplies by the system's matrix.
        is_plain: It is plain iteration, so it cannot fall behind that.
    """

    start: Callable[[Array], Memory]
    step: Callable[[Multiply, Array, Memory, Array], Step]
    multiplications: int = 1
    is_plain: bool = False


def power() -> Method:
    """Plain iteration: x ← M x + b."""

    def step(multiply: Multiply, residual: Array, memory: Memory, forced: Array) -> Step:
        image, _ = multiply(residual, None)
        return Step(residual, residual - _unless_forced(forced, 1) * image, ())

    return Method(lambda residual: (), step, is_plain=True)


def conjugate_gradients(metric: Array | None) -> Method:
    """For a system that is self-adjoint when each node is weighted by `metric`."""

    def energy_of(residual: Array) -> Array:
        return _dot(scaled_by(metric, residual), residual)

    def start(residual: Array) -> Memory:
        energy = energy_of(residual)
        return jnp.zeros_like(residual), jnp.zeros_like(energy), energy

    def step(multiply: Multiply, residual: Array, memory: Memory, forced: Array) -> Step:
        # The direction is updated first, so that its array can be reused without a copy.
        direction, momentum, energy = memory
        direction = residual + momentum * direction
        image, curvature = multiply(direction, scaled_by(metric, direction))
        length = _unless_forced(forced, energy / curvature)
        residual = residual - length * image
        new_energy = energy_of(residual)
        momentum = jnp.where(forced == FREE, _finite(new_energy / energy), 0)
        return Step(length * direction, residual, (direction, momentum, new_energy))

    return Method(start, step)


def bicgstab(size: int, dtype: DTypeLike) -> Method:
    """Van der Vorst's BiCGSTAB, for any system."""
    # The usual shadow vector is the first residual, which breaks down at once on a seed that no
    # walk returns to. This one is positive and has no pattern.
    shadow = jnp.sin(jnp.arange(size, dtype=dtype)[:, None]) * 1e3 % 1 + 0.25

    def start(residual: Array) -> Memory:
        zeros, overlap = jnp.zeros_like(residual), _dot(shadow, residual)
        return zeros, zeros, jnp.zeros_like(overlap), jnp.zeros_like(overlap), overlap

    def step(multiply: Multiply, residual: Array, memory: Memory, forced: Array) -> Step:
        direction, image, momentum, polish, overlap = memory
        direction = residual + momentum * (direction - polish * image)
        image, slope = multiply(direction, shadow)
        length = _unless_forced(forced, overlap / slope)
        halfway = residual - length * image
        second, agreement = multiply(halfway, halfway)
        polish = _unless_forced(forced, _finite(agreement / _dot(second, second)))
        residual = halfway - polish * second
        new_overlap = _dot(shadow, residual)
        momentum = jnp.where(forced == FREE, _finite(new_overlap / overlap * length / polish), 0)
        memory = direction, image, momentum, polish, new_overlap
        return Step(length * direction + polish * halfway, residual, memory)

    return Method(start, step, multiplications=2)


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=0)


def _unless_forced(forced: Array, length: Array | float) -> Array:
    return jnp.where(forced == FREE, length, forced)


def _finite(x: Array) -> Array:
    """An exact answer makes a ratio 0 / 0, which this turns into 0."""
    return jnp.where(jnp.isfinite(x), x, 0)
