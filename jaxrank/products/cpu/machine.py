"""What the kernels need and Numba lacks: raw pointers, atomic counters and vector registers."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature
from numba.extending import intrinsic, models, overload, register_model

Kernel = Callable[[int, int], int]
Pointer = np.ndarray  # It is indexed as an array is, but has no length.

# An intrinsic takes the types of its arguments. It gives its signature, and a function that writes
# its LLVM instructions.
Emit = Callable[[Any, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value | None]
Intrinsic = tuple[Signature, Emit]

WORD, INDEX = ir.IntType(64), ir.IntType(32)
CACHE_LINE = 64


@intrinsic
def array_at(_: object, address: types.Integer, dtype: types.NumberClass) -> Intrinsic:
    """A pointer to numbers, which is indexed as in C."""

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> ir.Value:
        return builder.inttoptr(values[0], context.get_value_type(call.return_type))

    return types.CPointer(dtype.dtype)(types.int64, dtype), emit


@intrinsic
def struct_at(_: object, address: types.Integer, layout: types.DType) -> Intrinsic:
    """A C structure, whose fields are named by a NumPy dtype."""

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> ir.Value:
        return builder.inttoptr(values[0], context.get_value_type(call.return_type))

    return layout.dtype(types.int64, layout), emit


@intrinsic(prefer_literal=True)
def on_stack(_: object, count: types.IntegerLiteral) -> Intrinsic:
    """Room for a constant number of integers, until the function returns."""

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> ir.Value:
        return cgutils.alloca_once(builder, WORD, count.literal_value)

    return types.CPointer(types.int64)(count), emit


@intrinsic
def call(_: object, function: types.Integer, arguments: types.BaseTuple) -> Intrinsic:
    """Call the C function at an address, with a tuple of integers or addresses."""

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> ir.Value:
        kind = ir.FunctionType(WORD, [WORD] * len(arguments))
        words = [builder.extract_value(values[1], i) for i in range(len(arguments))]
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), words)

    return types.int64(types.int64, types.UniTuple(types.int64, len(arguments))), emit


@intrinsic
def fetch_add(_: object, address: types.Integer, amount: types.Integer) -> Intrinsic:
    """Add to a counter that threads share, and give its value from before."""

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> ir.Value:
        counter = builder.inttoptr(values[0], WORD.as_pointer())
        return builder.atomic_rmw("add", counter, values[1], "acq_rel")

    return types.int64(types.int64, types.int64), emit


class Lanes(types.Type):
    """A few columns of one row, held in vector registers. They can be added and multiplied."""

    def __init__(self, dtype: types.Float, count: int) -> None:
        super().__init__(f"{count} x {dtype}")
        self.dtype, self.count = dtype, count


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


@intrinsic
def spread(_: object, number: types.Number, kind: types.TypeRef) -> Intrinsic:
    """Lanes of that kind, each holding `number`."""
    lanes = kind.instance_type

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> ir.Value:
        empty = ir.Constant(context.get_value_type(lanes), None)
        first = builder.insert_element(empty, values[0], INDEX(0))
        return builder.shuffle_vector(
            first, empty, ir.Constant(ir.VectorType(INDEX, lanes.count), None)
        )

    return lanes(lanes.dtype, kind), emit


@intrinsic
def load(_: object, array: types.CPointer, start: types.Integer, kind: types.TypeRef) -> Intrinsic:
    """Lanes of that kind, from `array[start:]`."""
    lanes = kind.instance_type

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> ir.Value:
        vector = context.get_value_type(lanes).as_pointer()
        pointer = builder.bitcast(builder.gep(values[0], [values[1]]), vector)
        return builder.load(pointer, align=lanes.dtype.bitwidth // 8)

    return lanes(array, types.int64, kind), emit


@intrinsic
def store(_: object, array: types.CPointer, start: types.Integer, lanes: Lanes) -> Intrinsic:
    """Write the lanes to `array[start:]`."""

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> None:
        pointer = builder.bitcast(builder.gep(values[0], [values[1]]), values[2].type.as_pointer())
        builder.store(values[2], pointer, align=lanes.dtype.bitwidth // 8)

    return types.void(array, types.int64, lanes), emit


@intrinsic
def prefetch(
    _: object, array: types.CPointer, start: types.Integer, kind: types.TypeRef
) -> Intrinsic:
    """Begin to bring what `load` would read into the cache. A wrong address does no harm."""
    lanes = kind.instance_type

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INDEX, INDEX, INDEX])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        first = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t)
        for offset in range(0, lanes.count * lanes.dtype.bitwidth // 8, CACHE_LINE):
            # The numbers mean: for reading, into the nearest cache, and as data.
            builder.call(function, [builder.gep(first, [WORD(offset)]), *map(INDEX, (0, 3, 1))])

    return types.void(array, types.int64, kind), emit


@intrinsic
def finite_or_zero(_: object, lanes: Lanes) -> Intrinsic:
    """The lanes, with 0 in place of any infinity or NaN."""

    def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> ir.Value:
        zeros = ir.Constant(values[0].type, None)
        is_finite = builder.fcmp_ordered("==", builder.fsub(values[0], values[0]), zeros)
        return builder.select(is_finite, values[0], zeros)

    return lanes(lanes), emit


def _define_arithmetic(python_operator: Callable[..., object], instruction: str) -> None:
    @intrinsic
    def apply(_: object, a: Lanes, b: Lanes) -> Intrinsic:
        def emit(context: Any, builder: ir.IRBuilder, call: Signature, values: Any) -> ir.Value:
            # A product may fuse with a sum, but the order of the sums is kept.
            return getattr(builder, instruction)(*values, flags=["contract"])

        return a(a, b), emit

    @overload(python_operator, strict=False)
    def _(a: types.Type, b: types.Type) -> Callable[..., Lanes] | None:
        return (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
