"""Steps toward the solution of a linear system, each column by itself.

A method only proposes a step. The driver decides whether to take it, and when to stop. It can also
force the length of a column's step: to 1 for plain iteration, which is certain to converge, or to 0
to wait for the other columns.
"""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxrank.loops.equations import Equations
from jaxrank.products.sweeps import sweep

Memory = tuple[Array, ...]  # It is what a method carries from one step to the next.
Trial = tuple[Array, ...]  # It is what one stage of a step passes to the next.

FREE = -1  # This stands in place of a forced length, where the method chooses.


class Method:
    """A step has three stages: `explore`, `descend` and `turn`.

    Only `explore` multiplies by the matrix. The driver runs each of the others, and `start`, inside
    a sweep of its own, so they must suit one.
    """

    multiplications: ClassVar[int] = 1  # A step multiplies by the matrix this many times.
    is_plain: ClassVar[bool] = False  # It is plain iteration, so it cannot fall behind that.

    def __init__(self, equations: Equations, metric: Array | None = None) -> None:
        """`metric` is the weight of each node in an inner product."""
        self.multiply, self.metric = equations.multiply, metric
        self._weights = None if metric is None else metric[:, None]

    def start(self, residual: Array) -> Memory:
        return ()

    def explore(self, residual: Array, memory: Memory, forced: Array) -> tuple[Array, Trial]:
        """Take the products. It gives back the residual, which it may have lowered already."""
        raise NotImplementedError

    def descend(
        self, residual: Array, memory: Memory, trial: Trial, forced: Array
    ) -> tuple[Array, Trial]:
        """The residual after the step, and more numbers for the trial."""
        raise NotImplementedError

    def turn(
        self, residual: Array, memory: Memory, trial: Trial, forced: Array
    ) -> tuple[Array, Memory]:
        """The move that led to that residual, and the memory for the next step."""
        raise NotImplementedError

    def energy(self, x: Array) -> Array:
        """The squared length of each column, with each node weighted by the metric."""
        return _dot(x if self._weights is None else self._weights * x, x)


class Power(Method):
    """Plain iteration: x ← M x + b."""

    is_plain = True

    def explore(self, residual: Array, memory: Memory, forced: Array) -> tuple[Array, Trial]:
        return residual, self.multiply(residual)[:1]

    def descend(
        self, residual: Array, memory: Memory, trial: Trial, forced: Array
    ) -> tuple[Array, Trial]:
        return residual - _unless_forced(forced, 1) * trial[0], ()

    def turn(
        self, residual: Array, memory: Memory, trial: Trial, forced: Array
    ) -> tuple[Array, Memory]:
        return residual + trial[0], ()


class ConjugateGradients(Method):
    """For a system that is self-adjoint under the operator's metric."""

    def __init__(self, equations: Equations) -> None:
        super().__init__(equations, equations.operator.metric())

    def start(self, residual: Array) -> Memory:
        return residual, self.energy(residual)

    def explore(self, residual: Array, memory: Memory, forced: Array) -> tuple[Array, Trial]:
        return residual, self.multiply(memory[0], memory[0], self.metric)

    def descend(
        self, residual: Array, memory: Memory, trial: Trial, forced: Array
    ) -> tuple[Array, Trial]:
        (_, energy), (image, curvature) = memory, trial
        length = _unless_forced(forced, energy / curvature)
        residual = residual - length * image
        return residual, (length, self.energy(residual))

    def turn(
        self, residual: Array, memory: Memory, trial: Trial, forced: Array
    ) -> tuple[Array, Memory]:
        (direction, energy), (*_, length, new_energy) = memory, trial
        momentum = jnp.where(forced == FREE, _finite(new_energy / energy), 0)
        return length * direction, (residual + momentum * direction, new_energy)


class BiCGSTAB(Method):
    """Van der Vorst's method, for any system."""

    multiplications = 2

    def __init__(self, equations: Equations) -> None:
        super().__init__(equations, equations.metric_of_scores())
        # The usual shadow vector is the first residual, which breaks down at once on a seed that no
        # walk returns to. This one is positive and has no pattern.
        noise = _noise(equations.operator.lengths[0]).astype(equations.certificate.cycle_gain.dtype)
        self.shadow = equations.as_scores(noise[:, None] / 2**16 + 0.25)

    def start(self, residual: Array) -> Memory:
        return residual, _dot(self.shadow, residual)

    def explore(self, residual: Array, memory: Memory, forced: Array) -> tuple[Array, Trial]:
        direction, overlap = memory
        image, slope = self.multiply(direction, self.shadow)

        def go_halfway(residual: Array) -> tuple[Array, Array]:
            length = _unless_forced(forced, overlap / slope)
            return residual - length * image, length

        halfway, length = sweep(go_halfway, residual)
        second, agreement = self.multiply(halfway, halfway, self.metric)
        polish = sweep(lambda: _unless_forced(forced, _finite(agreement / self.energy(second))))
        return halfway, (image, length, second, polish)

    def descend(
        self, residual: Array, memory: Memory, trial: Trial, forced: Array
    ) -> tuple[Array, Trial]:
        *_, second, polish = trial
        residual = residual - polish * second
        return residual, (_dot(self.shadow, residual),)

    def turn(
        self, residual: Array, memory: Memory, trial: Trial, forced: Array
    ) -> tuple[Array, Memory]:
        (direction, overlap), (image, length, second, polish, new_overlap) = memory, trial
        momentum = jnp.where(forced == FREE, _finite(new_overlap / overlap * length / polish), 0)
        move = length * direction + polish * (residual + polish * second)
        return move, (residual + momentum * (direction - polish * image), new_overlap)


def _noise(count: int) -> Array:
    """Whole numbers under 2¹⁶, from a multiplicative hash of their places."""
    mixed = jnp.arange(1, count + 1, dtype=jnp.uint32) * jnp.uint32(0x9E3779B1)
    return (mixed ^ mixed >> 15) * jnp.uint32(0x85EBCA6B) >> 16


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=0)


def _unless_forced(forced: Array, length: Array | float) -> Array:
    return jnp.where(forced == FREE, length, forced)


def _finite(x: Array) -> Array:
    """An exact answer makes a ratio 0 / 0, which this turns into 0."""
    return jnp.where(jnp.isfinite(x), x, 0)
