"""Sixteen numbers as one value, so that a loop keeps its state in vector registers.

Arithmetic and comparisons work as in NumPy, and with the JIT off the values are NumPy arrays.
LLVM splits them up on processors with narrower registers; the results are the same everywhere.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from gbbench.jit.intrinsics import address, native

WIDTH = 16


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _first_lanes(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _pick(builder: Any, vector: Any, positions: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), positions)
    return builder.shuffle_vector(vector, vector, mask)


def _convert(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    """`value` as the wanted type; a single number is repeated in every lane."""
    if isinstance(kind, Lanes):
        return value
    if not isinstance(wanted, Lanes):
        return context.cast(builder, value, kind, wanted)
    single = context.cast(builder, value, kind, wanted.dtype)
    blank = ir.Constant(context.get_value_type(wanted), None)
    return _pick(builder, builder.insert_element(blank, single, ir.IntType(32)(0)), [0] * WIDTH)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    compares = not instruction.isalpha() and instruction != "and_"

    def result(left: Any, right: Any) -> Any:
        kind = _first_lanes(left, right)
        return Lanes(types.boolean) if kind is not None and compares else kind

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _first_lanes(*signature.args)
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_convert(context, builder, *pair, kind) for pair in pairs]
        real = isinstance(kind.dtype, types.Float)
        if compares:
            return (builder.fcmp_ordered if real else builder.icmp_signed)(instruction, *operands)
        return getattr(builder, "f" + instruction if real else instruction)(*operands)

    type_callable(operation)(lambda context: result)
    for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(operation, *operands)(emit)


for _operation, _instruction in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.eq: "==",
    operator.gt: ">",
    operator.ge: ">=",
}.items():
    _define(_operation, _instruction)


def _emit_where(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pairs = zip(arguments[1:], signature.args[1:], strict=True)
    options = [_convert(context, builder, *pair, signature.return_type) for pair in pairs]
    return builder.select(arguments[0], *options)


@native(lambda test, yes, no: _first_lanes(yes, no) or yes, _emit_where)
def where(test: Any, yes: Any, no: Any) -> Any:
    """A choice without a branch, for lanes and for single numbers."""
    return np.where(test, yes, no)[()]


def _emit_repeat(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _convert(context, builder, arguments[0], signature.args[0], signature.return_type)


@native(Lanes, _emit_repeat)
def repeat(number: Any) -> Any:
    return np.full(WIDTH, number)


def _emit_to_float(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.sitofp(arguments[0], context.get_value_type(signature.return_type))


@native(lambda integers: Lanes(types.float32), _emit_to_float)
def to_float(integers: Any) -> Any:
    return integers.astype(np.float32)


def _load(kind: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    source = builder.bitcast(address(context, builder, signature, arguments), kind.as_pointer())
    return builder.load(source, align=4)


def _emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = context.get_value_type(signature.return_type)
    return _load(kind, context, builder, signature, arguments)


@native(lambda array, start: Lanes(array.dtype), _emit_load)
def load(array: Any, start: Any) -> Any:
    return array.reshape(-1)[start : start + WIDTH].copy()


def _emit_load_halves(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    both = _load(ir.VectorType(ir.IntType(32), 2 * WIDTH), context, builder, signature, arguments)
    halves = [_pick(builder, both, list(range(first, 2 * WIDTH, 2))) for first in (1, 0)]
    return context.make_tuple(builder, signature.return_type, halves)


@native(lambda array, start: types.UniTuple(Lanes(types.int32), 2), _emit_load_halves)
def load_halves(array: Any, start: Any) -> Any:
    """The high and the low 32 bits of sixteen int64s."""
    words = array.reshape(-1)[start : start + WIDTH]
    return (words >> 32).astype(np.int32), words.astype(np.int32)


def _emit_lane(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_element(*arguments)


@native(lambda lanes, index: lanes.dtype, _emit_lane)
def lane(lanes: Any, index: Any) -> Any:
    return lanes[index]


def _emit_count_leading(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    mask = builder.zext(builder.bitcast(arguments[0], ir.IntType(WIDTH)), ir.IntType(64))
    return builder.cttz(builder.not_(mask), ir.IntType(1)(1))


@native(lambda tests: types.int64, _emit_count_leading)
def count_leading(tests: Any) -> Any:
    """How many lanes are true before the first that is false."""
    return int(np.cumprod(tests).sum())
