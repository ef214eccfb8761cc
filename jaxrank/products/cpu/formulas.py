"""A sweep's jaxpr as a flat list of values, which is the same for any number of nodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from jaxrank.base.limits import MAX_SIZE
from jaxrank.products.cpu.instructions import INSTRUCTIONS, REDUCTIONS, TYPES

WIDEST = 256  # A row of more columns than this would be too long for the registers.
# Every value is spread over all the columns as it is loaded, so these have nothing left to do.
UNCHANGED = "broadcast_in_dim", "copy", "pvary", "stop_gradient"


class Value(NamedTuple):
    """One array in a formula.

    Attributes:
        operation: "operand", "constant", "same", or the name of a primitive of JAX.
        inputs: The places of the earlier values that it is made from.
        dtype: The name of its type.
        width: Its number of columns, which is 1 or the formula's.
        per_node: It has a row for each node.
        is_late: It depends on a reduction, and so is not known until the pass is over.
        bits: Those of a constant.
    """

    operation: str
    inputs: tuple[int, ...]
    dtype: str
    width: int
    per_node: bool
    is_late: bool = False
    bits: int = 0


class Formula(NamedTuple):
    """Values, of which the operands come first, and the places of those that are results."""

    values: tuple[Value, ...]
    results: tuple[int, ...]
    width: int

    @property
    def reductions(self) -> list[int]:
        return [i for i, value in enumerate(self.values) if value.operation in REDUCTIONS]


class _Unsuited(Exception):
    """The function is not one that a single pass can compute."""


def formula_of(function: Jaxpr) -> Formula | None:
    """None if the function needs more than one pass, or a primitive that has no instruction."""
    operands = function.invars
    nodes, width = extent([x.aval for x in (*operands, *function.outvars)])
    if width > WIDEST or nodes > MAX_SIZE:
        return None
    values: list[Value] = []

    def add(operation: str, inputs: Sequence[int], aval: Any, bits: int = 0) -> int:
        rows, columns = extent([aval])
        fits = aval.size and aval.ndim <= 2 and rows in (1, nodes) and columns in (1, width)
        is_late = operation in REDUCTIONS or any(values[i].is_late for i in inputs)
        if not fits or aval.dtype.name not in TYPES or (is_late and rows > 1):
            raise _Unsuited
        value = Value(operation, tuple(inputs), aval.dtype.name, columns, rows > 1, is_late, bits)
        values.append(value)
        return len(values) - 1

    def inline(jaxpr: Jaxpr, given: Sequence[int]) -> list[int]:
        places = dict(zip(jaxpr.invars, given, strict=True))

        def place(x: Any) -> int:
            if not isinstance(x, Literal):
                return places[x]
            if _type(x).size != 1:
                raise _Unsuited
            number = np.asarray(x.val, _type(x).dtype)
            return add("constant", (), x.aval, number.view(f"u{number.itemsize}").item())

        for equation in jaxpr.eqns:
            inputs = [place(x) for x in equation.invars]
            if equation.primitive.name == "jit" and not equation.params["jaxpr"].consts:
                outputs = inline(equation.params["jaxpr"].jaxpr, inputs)
            else:
                operation = _operation(equation, [values[i] for i in inputs])
                outputs = [add(operation, inputs, equation.outvars[0].aval)]
            places.update(zip(equation.outvars, outputs, strict=True))
        return [place(x) for x in jaxpr.outvars]

    try:
        results = inline(function, [add("operand", (), x.aval) for x in operands])
    except _Unsuited:
        return None
    return Formula(tuple(values), tuple(results), width)


def extent(arrays: Sequence[Any]) -> tuple[int, int]:
    """The most rows and the most columns that any of them has. A vector is a single row."""
    rows, columns = zip(*((1, 1, *x.shape)[-2:] for x in arrays), strict=True)
    return max(rows), max(columns)


def _type(variable: Any) -> ShapedArray:
    return variable.aval


def _operation(equation: JaxprEqn, inputs: Sequence[Value]) -> str:
    if not inputs:
        raise _Unsuited
    name = equation.primitive.name
    source, result = _type(equation.invars[0]), _type(equation.outvars[0])
    if name in REDUCTIONS:
        if source.ndim != 2 or tuple(equation.params["axes"]) != (0,) or source.dtype.kind != "f":
            raise _Unsuited
        return name if inputs[0].per_node else "same"
    if name == "broadcast_in_dim":
        last_axes = tuple(range(result.ndim - source.ndim, result.ndim))
        if tuple(equation.params["broadcast_dimensions"]) != last_axes:
            raise _Unsuited
    if name in UNCHANGED or (name == "convert_element_type" and source.dtype == result.dtype):
        return "same"
    if name == "convert_element_type":
        name = f"to_{result.dtype.kind}"
    if source.dtype.kind not in INSTRUCTIONS.get(name, ()):
        raise _Unsuited
    return name
