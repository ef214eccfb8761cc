"""Arithmetic on vectors, done in one pass over the nodes.

On a CPU, XLA makes a separate pass for each result and each sum, and compiles each one anew for
every size. A sweep is written in JAX like anything else, but a CPU runs it as one loop.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import eval_jaxpr
from jax.extend.core import Jaxpr, Primitive
from jax.interpreters import batching, mlir
from jax.typing import ArrayLike, DTypeLike

from jaxrank.base.tracing import PyTree
from jaxrank.products.cpu import calls
from jaxrank.products.cpu.formulas import formula_of
from jaxrank.products.platforms import can_use_kernels

Results = TypeVar("Results")


def sweep(function: Callable[..., Results], *spent: PyTree) -> Results:
    """`function(*spent)`, which has no derivative.

    It takes one pass if it only works entry by entry, and adds up or finds the extremes of columns,
    on arrays that broadcast to (nodes, batch). Any other function is left to XLA. The results that
    have a row for each node are written over such arrays in `spent`, in order, and whatever else
    the function reads it should take from the scope around it.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*spent)
    jaxpr, operands = traced.jaxpr, [*traced.consts, *jax.tree.leaves(spent)]
    jaxpr = jaxpr.replace(constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars])
    results = _sweep.bind(*operands, function=jaxpr, first_spent=len(traced.consts))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def filled(shape: tuple[int, ...], x: Array) -> Array:
    """A new array, over which `x` is broadcast. A CPU fills it sooner this way than XLA would."""
    return sweep(lambda: jnp.broadcast_to(x, shape))


def placeholder(shape: tuple[int, ...], dtype: DTypeLike, number: ArrayLike) -> Array:
    """A new array that is to be written over.

    Each needs a `number` of its own, or XLA would fill one and make slower copies of it.
    """
    return filled((math.prod(shape), 1), jnp.asarray(number, dtype)).reshape(shape)


def per_node(function: Callable[..., Array], *vectors: Array) -> Array:
    """A sweep over vectors that have one number for each node."""
    columns = [x[:, None] for x in vectors]
    return sweep(lambda: function(*columns))[:, 0]


def _evaluate(*operands: Array, function: Jaxpr, first_spent: int) -> Sequence[Array]:
    return eval_jaxpr(function, (), *operands)


def _in_one_pass(*operands: Array, function: Jaxpr, first_spent: int) -> Sequence[Array]:
    if (formula := formula_of(function)) is None:
        return _evaluate(*operands, function=function, first_spent=first_spent)
    return calls.compute(formula, operands, first_spent, [x.aval for x in function.outvars])


def _lower(context: mlir.LoweringRuleContext, *operands: Any, on_cpu: bool, **params: Any) -> Any:
    form = _in_one_pass if on_cpu and can_use_kernels(context) else _evaluate
    return mlir.lower_fun(partial(form, **params))(context, *operands)


def _batch(
    axis: Any, operands: Sequence[Array], axes: Sequence[int | None], **params: Any
) -> tuple[Sequence[Array], list[int | None]]:
    if all(x is None for x in axes):
        results = _sweep.bind(*operands, **params)
        return results, [None] * len(results)
    results = jax.vmap(partial(_evaluate, **params), tuple(axes))(*operands)
    return results, [0] * len(results)


_sweep = Primitive("sweep")
_sweep.multiple_results = True
_sweep.def_impl(_evaluate)
_sweep.def_abstract_eval(lambda *_, function, first_spent: [x.aval for x in function.outvars])
mlir.register_lowering(_sweep, partial(_lower, on_cpu=False))
mlir.register_lowering(_sweep, partial(_lower, on_cpu=True), platform="cpu")
batching.fancy_primitive_batchers[_sweep] = _batch
