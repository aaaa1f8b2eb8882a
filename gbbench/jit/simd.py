"""Sixteen numbers as one value, so that a loop keeps its state in vector registers.

Arithmetic and comparisons work as in NumPy, and with the JIT off the values are NumPy arrays.
LLVM splits them up on processors with narrower registers; the results are the same everywhere.
"""

import operator
from collections.abc import Callable
from typing import Generic, TypeVar, cast, overload

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.datamodel import DataModelManager
from numba.extending import models, register_model, type_callable

from gbbench.jit import inlined
from gbbench.jit.arrays import Pointer
from gbbench.jit.intrinsics import INT32, INT64, address, native, trailing_zeros
from gbbench.jit.linking import CallSite, Function, lower

WIDTH = 16
N = TypeVar("N", int, float)
_INTEGERS = ir.VectorType(INT32, WIDTH)


class Mask:
    """The result of a comparison in each lane."""

    __and__: Callable[["Mask", "Mask"], "Mask"]


class Vector(Generic[N]):
    """`WIDTH` numbers, each in its lane. In arithmetic, a single number stands for all lanes."""

    def __add__(self, other: "Vector[N] | N") -> "Vector[N]":
        raise NotImplementedError

    def __gt__(self, other: "Vector[N] | N") -> Mask:
        raise NotImplementedError

    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __add__
    __lt__ = __ge__ = __gt__


class _VectorType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: _VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _first_vector(*kinds: types.Type) -> types.Type:
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)


def _pick(builder: ir.IRBuilder, vector: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, _INTEGERS(lanes))


def _argument(call: CallSite, place: int, wanted: types.Type) -> ir.Value:
    """An argument as the wanted type; a single number is repeated in every lane."""
    context, builder, signature, arguments = call
    value, kind = arguments[place], signature.args[place]
    if isinstance(kind, _VectorType):
        return value
    if not isinstance(wanted, _VectorType):
        return context.cast(builder, value, kind, wanted)
    single = context.cast(builder, value, kind, wanted.dtype)
    blank = ir.Constant(context.get_value_type(wanted), None)
    return _pick(builder, builder.insert_element(blank, single, INT32(0)), [0] * WIDTH)


def _define(operation: Function, instruction: str) -> None:
    compares = instruction.startswith(">")

    def result(left: types.Type, right: types.Type) -> types.Type:
        kind = _first_vector(left, right)
        return _VectorType(types.boolean) if kind is not None and compares else kind

    def emit(call: CallSite) -> ir.Value:
        builder, kind = call.builder, _first_vector(*call.signature.args)
        operands = _argument(call, 0, kind), _argument(call, 1, kind)
        real = isinstance(kind.dtype, types.Float)
        if compares:
            return (builder.fcmp_ordered if real else builder.icmp_signed)(instruction, *operands)
        return getattr(builder, "f" + instruction if real else instruction)(*operands)

    type_callable(operation)(lambda context: result)
    lower(operation, emit, _VectorType, _VectorType)
    lower(operation, emit, _VectorType, types.Number)
    lower(operation, emit, types.Number, _VectorType)


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
_define(operator.truediv, "div")
_define(operator.and_, "and_")
_define(operator.gt, ">")
_define(operator.ge, ">=")


def _emit_where(call: CallSite) -> ir.Value:
    options = (_argument(call, place, call.signature.return_type) for place in (1, 2))
    return call.builder.select(call.arguments[0], *options)


@overload
def where(test: bool, yes: N, no: N) -> N: ...
@overload
def where(test: Mask, yes: Vector[N] | N, no: Vector[N] | N) -> Vector[N]: ...
@native(lambda test, yes, no: _first_vector(yes, no) or yes, _emit_where)
def where(test: Mask | bool, yes: Vector[N] | N, no: Vector[N] | N) -> Vector[N] | N:
    """A choice without a branch, for vectors and for single numbers."""
    return cast("Vector[N] | N", np.where(*cast(list[np.ndarray], [test, yes, no]))[()])


@native(_VectorType, lambda call: _argument(call, 0, call.signature.return_type))
def repeat(number: N) -> Vector[N]:
    return cast("Vector[N]", np.full(WIDTH, number))


@native(_VectorType(types.float32), lambda c: c.builder.sitofp(c.arguments[0], c.result_type))
def to_float(integers: Vector[int]) -> Vector[float]:
    return cast("Vector[float]", np.asarray(integers, np.float32))


def _load(call: CallSite, kind: ir.Type) -> ir.Value:
    return call.builder.load(call.builder.bitcast(address(call), kind.as_pointer()), align=4)


@native(lambda array, start: _VectorType(array.dtype), lambda call: _load(call, call.result_type))
def load(array: Pointer[N], start: int) -> Vector[N]:
    return cast("Vector[N]", np.take(np.asarray(array), start + np.arange(WIDTH)))


def _emit_load_halves(call: CallSite) -> ir.Value:
    both = _load(call, ir.VectorType(INT32, 2 * WIDTH))
    halves = [_pick(call.builder, both, list(range(first, 2 * WIDTH, 2))) for first in (1, 0)]
    return call.context.make_tuple(call.builder, call.signature.return_type, halves)


@native(types.UniTuple(_VectorType(types.int32), 2), _emit_load_halves)
def load_halves(array: Pointer[int], start: int) -> tuple[Vector[int], Vector[int]]:
    """The high and the low 32 bits of sixteen int64s."""
    low, high = np.asarray(load(array, start)).view(np.int32).reshape(WIDTH, 2).T
    return cast("tuple[Vector[int], Vector[int]]", (high, low))


@native(lambda vector, index: vector.dtype, lambda c: c.builder.extract_element(*c.arguments))
def lane(vector: Vector[N], index: int) -> N:
    return np.asarray(vector)[index]


def _emit_store(call: CallSite) -> None:
    vector = call.arguments[2]
    call.builder.store(vector, call.builder.bitcast(address(call), vector.type.as_pointer()), 4)


@native(types.none, _emit_store)
def store(array: Pointer[N], start: int, vector: Vector[N]) -> None:
    np.put(np.asarray(array), start + np.arange(WIDTH), np.asarray(vector))


def _emit_look_up(call: CallSite) -> ir.Value:
    builder, (table, indices), found = call.builder, call.arguments, _INTEGERS(None)
    for k in range(WIDTH):  # as quick as a gather instruction, and it reads no byte too many
        index = builder.zext(
            builder.trunc(builder.load(builder.gep(indices, [INT64(k)])), INT32), INT64
        )
        entry = builder.zext(builder.load(builder.gep(table, [index])), INT32)
        found = builder.insert_element(found, entry, INT32(k))
    return found


@native(_VectorType(types.int32), _emit_look_up)
def look_up(table: Pointer[int], indices: Pointer[int]) -> Vector[int]:
    """Small unsigned entries, by the low 32 bits of the first sixteen indices."""
    places = np.asarray(load(indices, 0)) & 0xFFFFFFFF
    return cast("Vector[int]", np.asarray(table)[places].astype(np.int32))


def _has_compress(call: CallSite) -> bool:
    return (
        call.signature.args[0].dtype.bitwidth == 32
        and "+avx512f" in call.context.codegen().magic_tuple()[2]
    )


@native(types.boolean, lambda call: ir.IntType(1)(_has_compress(call)))
def can_divide(items: Pointer[int]) -> bool:
    """Whether the processor has an instruction for `divide`. It is a constant."""
    return True


def _emit_divide(call: CallSite) -> ir.Value:
    builder, (vector, tests) = call.builder, call.arguments
    sides = [vector, vector]
    if _has_compress(call):
        kind = ir.FunctionType(vector.type, [vector.type, vector.type, tests.type])
        compress = get_or_insert_function(
            builder.module, kind, "llvm.x86.avx512.mask.compress.v16i32"
        )
        sides = [
            builder.call(compress, [vector, vector, own]) for own in (tests, builder.not_(tests))
        ]
    return call.context.make_tuple(builder, call.signature.return_type, sides)


@native(lambda vector, tests: types.UniTuple(vector, 2), _emit_divide)
def divide(vector: Vector[int], tests: Mask) -> tuple[Vector[int], Vector[int]]:
    """One vector that starts with the lanes that pass, and one with those that fail."""
    numbers, passes = np.asarray(vector), np.asarray(tests)
    sides = (numbers[np.argsort(later, kind="stable")] for later in (~passes, passes))
    return cast("tuple[Vector[int], Vector[int]]", tuple(sides))


def _emit_running_sum(call: CallSite) -> ir.Value:
    builder, (sums,) = call.builder, call.arguments
    for shift in 1, 2, 4, 8:
        lanes = [k - shift if k >= shift else WIDTH for k in range(WIDTH)]
        sums = builder.add(sums, builder.shuffle_vector(sums, sums.type(None), _INTEGERS(lanes)))
    return sums


@native(lambda vector: vector, _emit_running_sum)
def running_sum(vector: Vector[int]) -> Vector[int]:
    return cast("Vector[int]", np.asarray(vector).cumsum())


def _emit_largest(call: CallSite) -> ir.Value:
    builder, (top,) = call.builder, call.arguments
    for shift in 8, 4, 2, 1:
        other = _pick(builder, top, [k ^ shift for k in range(WIDTH)])
        top = builder.select(builder.fcmp_ordered(">", other, top), other, top)
    return builder.extract_element(top, INT32(0))


@native(lambda vector: vector.dtype, _emit_largest)
def largest(vector: Vector[float]) -> float:
    return np.asarray(vector).max()


def _emit_first_lanes(call: CallSite) -> ir.Value:
    count = _argument(call, 0, _VectorType(types.int32))
    return call.builder.icmp_signed(">", count, _INTEGERS(list(range(WIDTH))))


@native(_VectorType(types.boolean), _emit_first_lanes)
def first_lanes(count: int) -> Mask:
    return cast(Mask, np.arange(WIDTH) < count)


def _emit_as_bits(call: CallSite) -> ir.Value:
    return call.builder.zext(call.builder.bitcast(call.arguments[0], ir.IntType(WIDTH)), INT64)


@native(types.int64, _emit_as_bits)
def as_bits(tests: Mask) -> int:
    """A bit for each lane that is true, the first lowest."""
    return int(np.asarray(tests) @ (1 << np.arange(WIDTH)))


@inlined
def count_leading(tests: Mask) -> int:
    """How many lanes are true before the first that is false."""
    return trailing_zeros(~as_bits(tests))
