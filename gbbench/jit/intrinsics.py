"""Single machine instructions that Numba does not offer.

Each is an ordinary Python function, which runs when the JIT is off, and the LLVM that stands for it
inside a kernel. The LLVM is portable: it names no processor.
"""

import ctypes
import sys
from collections.abc import Callable
from inspect import signature as python_signature
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once_value, gep_inbounds, get_or_insert_function
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
LINE = 64  # bytes in a cache line
# Keeps an index from a narrow or unsigned array in plain signed arithmetic.
wide: Any = np.int64
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def native(result: Callable[..., Any], emit: Callable[..., Any]) -> Callable[[Any], Any]:
    """Give a function an LLVM form. `result` maps the types of its arguments to its own."""

    def attach(function: Any) -> Any:
        def typer(*kinds: Any) -> Any:
            return result(*kinds)

        typer.__signature__ = python_signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda context: typer)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return attach


def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of `arguments[0][arguments[1]]`, for a pointer or a flattened array."""
    kind, data = signature.args[0], arguments[0]
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, data).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(data, [index], inbounds=True)


@native(lambda array, start: types.CPointer(array.dtype), address)
def flat(array: Any, start: Any) -> Any:
    """A C-ordered array from one element on, indexed with no test for negative indices."""
    return array.reshape(-1)[start:]


def _emit_on_a_line(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(
        data, [builder.and_(builder.neg(builder.ptrtoint(data, _INT64)), _INT64(LINE - 1))]
    )


@native(lambda array: types.CPointer(array.dtype), _emit_on_a_line)
def on_a_line(array: Any) -> Any:
    """A byte array from its first whole cache line on. Vectors that straddle lines cost double."""
    return array[-array.ctypes.data % LINE :]


class _Reference(types.Type):
    def __init__(self, fields: Any) -> None:
        self.fields, self.instance_class = fields, fields.instance_class
        super().__init__(name=f"Reference({fields})")

    @property
    def key(self) -> Any:
        return self.fields


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.fields).get_value_type().as_pointer())


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return dict(zip(kind.fields.fields, kind.fields, strict=True)).get(name)


@lower_getattr_generic(_Reference)
def _emit_field(context: Any, builder: Any, kind: _Reference, pointer: Any, name: str) -> Any:
    return builder.load(gep_inbounds(builder, pointer, 0, kind.fields.fields.index(name)))


@native(_Reference, lambda context, builder, _, arguments: alloca_once_value(builder, *arguments))
def by_reference(fields: Any) -> Any:
    """A named tuple that is passed on as one pointer. Numba would copy it whole at every call."""
    return fields


def _emit_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@native(lambda number: types.int64, _emit_bits)
def bits(number: Any) -> Any:
    """A float64's bits, which order non-negative numbers and vectorise where floats do not."""
    return int(np.float64(number).view(np.int64))


@native(lambda word: types.float64, _emit_bits)
def from_bits(word: Any) -> Any:
    return np.int64(word).view(np.float64)


def _emit_trailing_zeros(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], ir.IntType(1)(0))


@native(lambda word: types.int64, _emit_trailing_zeros)
def trailing_zeros(word: Any) -> Any:
    return (int(word) & -int(word)).bit_length() - 1


def _emit_add_pair(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pair = ir.VectorType(ir.DoubleType(), 2)
    target = builder.bitcast(address(context, builder, signature, arguments), pair.as_pointer())
    terms, shares = builder.load(builder.bitcast(arguments[2], target.type), align=8), pair(None)
    for place in range(2):
        shares = builder.insert_element(shares, arguments[3], _INT32(place))
    total = builder.fadd(builder.load(target, align=8), builder.fmul(terms, shares))
    builder.store(total, target, align=8)
    return context.get_dummy_value()


@native(lambda *kinds: types.none, _emit_add_pair)
def add_pair(sums: Any, at: Any, pair: Any, share: Any) -> None:
    """Add two float64s with one store. Stores, one a cycle, are what limits a scattered sum."""
    sums[at : at + 2] += share * pair[:2]


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    target = address(context, builder, signature, arguments)
    target = builder.bitcast(target, ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [target.type, _INT32, _INT32, _INT32])
    instruction = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(instruction, [target, _INT32(0), _INT32(3), _INT32(1)])
    return context.get_dummy_value()


@native(lambda array, index: types.none, _emit_prefetch)
def prefetch(array: Any, index: Any) -> None:
    """Start loading an element that will be needed soon."""


def _atomic(operation: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = address(context, builder, signature, arguments)
        if operation == "load":
            return builder.load_atomic(target, "acquire", 8, typ=_INT64)
        return builder.atomic_rmw(operation, target, arguments[2], "acq_rel")

    return native(lambda *kinds: types.int64, emit)


@_atomic("load")
def atomic_read(array: Any, index: Any) -> Any:
    return array[index]


@_atomic("xchg")
def atomic_write(array: Any, index: Any, value: Any) -> Any:
    array[index] = value


@_atomic("add")
def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Returns the value before the addition."""
    array[index] += value
    return array[index] - value


def _emit_give_way(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    builder.call(get_or_insert_function(builder.module, ir.FunctionType(_INT32, []), name), [])
    return context.get_dummy_value()


@native(lambda: types.none, _emit_give_way)
def give_way() -> None:
    """Let another thread have this core, if one is waiting for it."""


def _emit_call_back(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = ir.FunctionType(ir.VoidType(), [_INT64] * 3)
    builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])
    return context.get_dummy_value()


@native(lambda *kinds: types.none, _emit_call_back)
def call_back(function: Any, first: Any, second: Any, third: Any) -> None:
    """Call a `CALLBACK` by its address, with three int64s."""
    CALLBACK(int(function))(int(first), int(second), int(third))


def _emit_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.fadd(*arguments, flags=["reassoc"])


@native(lambda total, term: total, _emit_add)
def add_unordered(total: Any, term: Any) -> Any:
    """Add two float64s so that a loop's sum can be vectorised. Unlike fastmath, it carries NaN.

    The order is fixed by the compiled loop and its length, so threads cannot change it.
    """
    return total + term
