"""One computation in two forms, of which each platform is given its own when a program is lowered.

An exported program always gets the portable form, so that it runs without jaxrank.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jax.sharding import PartitionSpec
from jax.tree_util import PyTreeDef

from jaxrank.base.tracing import PyTree, standard_promotion, varying_alike
from jaxrank.products.cpu.calls import is_supported

Shapes = tuple[jax.ShapeDtypeStruct, ...]


@dataclass(frozen=True, repr=False)
class Forms:
    """Functions of the same arguments that give the same arrays, with no derivatives.

    A CPU that cannot use the kernels gets `portable_for_cpu`, if there is one.
    """

    cpu: Callable[..., Sequence[Array]]
    portable: Callable[..., Sequence[Array]]
    portable_for_cpu: Callable[..., Sequence[Array]] | None = None

    def __repr__(self) -> str:
        return self.portable.__name__

    def __call__(self, results: Shapes, *operands: PyTree, **static: Any) -> Sequence[Array]:
        leaves, tree = jax.tree.flatten(varying_alike(operands))
        call = _Call(self, tree, tuple(static.items()), results)
        return _either.bind(*leaves, call=call, mapped=())


@dataclass(frozen=True)
class _Call:
    forms: Forms
    tree: PyTreeDef
    static: tuple[tuple[str, Any], ...]
    results: Shapes


# For each `vmap`, from the innermost: its length, and 0 or None for each operand's mapped axis.
_Mapped = tuple[tuple[int, tuple[int | None, ...]], ...]


@standard_promotion
def _run(
    *leaves: Array, call: _Call, mapped: _Mapped, form: Callable[..., Sequence[Array]]
) -> Sequence[Array]:
    def function(*leaves: Array) -> Sequence[Array]:
        return form(*call.tree.unflatten(leaves), **dict(call.static))

    for _, axes in mapped:
        function = jax.vmap(function, axes)
    return function(*leaves)


def _abstract(
    first: ShapedArray, *_: ShapedArray, call: _Call, mapped: _Mapped
) -> list[ShapedArray]:
    lengths = tuple(length for length, _ in mapped[::-1])
    return [shaped_like(first, lengths + x.shape).update(dtype=x.dtype) for x in call.results]


def shaped_like(operand: ShapedArray, shape: tuple[int, ...]) -> ShapedArray:
    """The type of a result. Inside `shard_map` it varies over the same axes as the operand."""
    whole = operand.sharding.update(spec=PartitionSpec(*[None] * len(shape)))
    return operand.update(shape=shape, sharding=whole, weak_type=False)


def _batch(
    _: object, leaves: Sequence[Array], axes: Sequence[int | None], *, call: _Call, mapped: _Mapped
) -> tuple[Sequence[Array], list[int | None]]:
    if all(axis is None for axis in axes):
        return _either.bind(*leaves, call=call, mapped=mapped), [None] * len(call.results)
    pairs = list(zip(leaves, axes, strict=True))
    length = next(x.shape[axis] for x, axis in pairs if axis is not None)
    leading = [x if axis is None else jax.numpy.moveaxis(x, axis, 0) for x, axis in pairs]
    mapped = *mapped, (length, tuple(None if axis is None else 0 for axis in axes))
    return _either.bind(*leading, call=call, mapped=mapped), [0] * len(call.results)


def can_use_kernels(context: mlir.LoweringRuleContext) -> bool:
    """Whether a program that is being lowered for a CPU will run beside them."""
    return is_supported() and not context.module_context.lowering_parameters.for_export


def _lower(context: mlir.LoweringRuleContext, *operands: Any, on_cpu: bool, **params: Any) -> Any:
    forms, form = params["call"].forms, None
    if on_cpu:
        form = forms.cpu if can_use_kernels(context) else forms.portable_for_cpu
    return mlir.lower_fun(partial(_run, form=form or forms.portable, **params))(context, *operands)


@partial(jax.jit, static_argnames=("call", "mapped"))
def _compiled(*leaves: Array, call: _Call, mapped: _Mapped) -> Sequence[Array]:
    return _either.bind(*leaves, call=call, mapped=mapped)


def _eagerly(*leaves: Array, **params: Any) -> Sequence[Array]:
    with jax.disable_jit(False):
        return _compiled(*leaves, **params)


_either = Primitive("cpu_or_portable")
_either.multiple_results = True
_either.def_impl(_eagerly)
_either.def_abstract_eval(_abstract)
mlir.register_lowering(_either, partial(_lower, on_cpu=False))
mlir.register_lowering(_either, partial(_lower, on_cpu=True), platform="cpu")
batching.fancy_primitive_batchers[_either] = _batch
