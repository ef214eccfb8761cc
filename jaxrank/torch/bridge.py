"""A JAX function as an autograd function. The two libraries share memory through DLPack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import torch
from jax import Array

from jaxrank.base.tracing import PyTree

# It takes constants, any earlier results to start from, and arrays. It gives arrays. Compiled code
# is found by its hash.
Function = Callable[[PyTree, Sequence[Array] | None, Sequence[Array]], Sequence[Array]]


def call(function: Function, constants: PyTree, *tensors: torch.Tensor) -> Sequence[torch.Tensor]:
    """`function(constants, None, tensors)`, with derivatives of every order in the tensors."""
    return _Call.apply(function, constants, None, *tensors)


def precision_of(tensors: Sequence[torch.Tensor | None]) -> Any:
    """A context in which JAX has float64, if any of the tensors needs it."""
    is_double = any(x is not None and x.dtype == torch.float64 for x in tensors)
    return jax.enable_x64(is_double or jax.config.jax_enable_x64)  # type: ignore[attr-defined]


def as_array(tensor: torch.Tensor) -> Array:
    return jax.dlpack.from_dlpack(tensor.detach().contiguous())


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        function: Function,
        constants: PyTree,
        start: Sequence[Array] | None,
        *tensors: torch.Tensor,
    ) -> Any:
        # PyTorch may write over the inputs as soon as this returns, so the work must be done.
        with precision_of(tensors):
            results = jax.block_until_ready(function(constants, start, [*map(as_array, tensors)]))
        # The backward pass solves again, which from these results takes no steps. They are only a
        # start, so it does no harm if PyTorch writes over them.
        context.function, context.constants, context.start = function, constants, start or results
        context.save_for_backward(*tensors)
        return tuple(map(torch.from_dlpack, results))

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor) -> Any:
        wanted, tensors = context.needs_input_grad[3:], (*context.saved_tensors, *cotangents)
        pullback = _Pullback(context.function, wanted)
        slopes = iter(_Call.apply(pullback, context.constants, context.start, *tensors))
        return None, None, None, *(next(slopes) if is_wanted else None for is_wanted in wanted)


@dataclass(frozen=True)
class _Pullback:
    """From a function's inputs and then its cotangents, the slopes in the `wanted` inputs."""

    function: Function
    wanted: tuple[bool, ...]

    @partial(jax.jit, static_argnums=0)
    def __call__(
        self, constants: PyTree, start: Sequence[Array] | None, arrays: Sequence[Array]
    ) -> Sequence[Array]:
        inputs, cotangents = arrays[: len(self.wanted)], arrays[len(self.wanted) :]
        varied = {i: x for i, x in enumerate(inputs) if self.wanted[i]}

        def of_varied(values: dict[int, Array]) -> list[Array]:
            changed = [values.get(i, x) for i, x in enumerate(inputs)]
            return list(self.function(constants, start, changed))

        (slopes,) = jax.vjp(of_varied, varied)[1](list(cotangents))
        return [slopes[i] for i in varied]
