"""Single machine instructions that Numba does not offer.

Each is an ordinary Python function, which runs when the JIT is off, and the LLVM that stands for it
inside a kernel. The LLVM is portable: it names no processor.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from functools import partial, wraps
from threading import Lock
from typing import TypeVar, overload

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, unpack_tuple
from numba.extending import type_callable

from gbbench.jit.arrays import Array, Array2D, Pointer, T, float64
from gbbench.jit.linking import CallSite, Emitter, Function, lower

F = TypeVar("F", bound=Function)
LINE = 64  # bytes in a cache line
INT32, INT64 = ir.IntType(32), ir.IntType(64)
_atomically = Lock()


def native(result: types.Type | Callable[..., types.Type], emit: Emitter) -> Callable[[F], F]:
    """Give a function an LLVM form. `result` is its type, or maps its arguments' types to that."""

    def attach(function: F) -> F:
        @wraps(function)
        def typer(*kinds: types.Type) -> types.Type:
            return result if isinstance(result, types.Type) else result(*kinds)

        type_callable(function)(lambda context: typer)
        lower(function, emit)
        return function

    return attach


def address(call: CallSite) -> ir.Value:
    """The address of `arguments[0][arguments[1]]`, for a pointer or a flattened array."""
    context, builder, signature, (data, index, *_) = call
    if isinstance(signature.args[0], types.Array):
        data = context.make_array(signature.args[0])(context, builder, data).data
    index = context.cast(builder, index, signature.args[1], types.intp)
    return builder.gep(data, [index], inbounds=True)


@overload
def flat(array: Array2D[T], start: int) -> Pointer[T]: ...
@overload
def flat(array: Pointer[T], start: int) -> Pointer[T]: ...
@native(lambda array, start: types.CPointer(array.dtype), address)
def flat(array: Array2D[T] | Pointer[T], start: int) -> Pointer[T]:
    """A C-ordered array from one element on, indexed with no test for negative indices."""
    return np.asarray(array).reshape(-1)[start:]


def _emit_on_a_line(call: CallSite) -> ir.Value:
    context, builder, signature, (array,) = call
    data = context.make_array(signature.args[0])(context, builder, array).data
    gap = builder.and_(builder.neg(builder.ptrtoint(data, INT64)), INT64(LINE - 1))
    return builder.gep(data, [gap])


@native(lambda array: types.CPointer(array.dtype), _emit_on_a_line)
def on_a_line(array: Array[int]) -> Pointer[int]:
    """A byte array from its first whole cache line on. Vectors that straddle lines cost double."""
    return array[-np.asarray(array).ctypes.data % LINE :]


@native(types.int64, lambda call: call.builder.bitcast(call.arguments[0], INT64))
def bits(number: float) -> int:
    """A float64's bits, which order non-negative numbers and vectorise where floats do not."""
    return int(np.float64(number).view(np.int64))


@native(types.float64, lambda call: call.builder.bitcast(call.arguments[0], call.result_type))
def from_bits(word: int) -> float:
    return np.int64(word).view(np.float64)


@native(types.int64, lambda call: call.builder.cttz(call.arguments[0], ir.IntType(1)(0)))
def trailing_zeros(word: int) -> int:
    return (int(word) & -int(word)).bit_length() - 1


@native(types.int64, lambda call: call.builder.ctpop(call.arguments[0]))
def count_ones(word: int) -> int:
    return int(word).bit_count()


@native(types.int64, lambda call: INT64(getattr(call.signature.args[0], "maxval", 0)))
def largest_integer(like: float) -> int:
    """The largest value of an integer's type, or 0 for a real number. It is a constant."""
    return np.iinfo(like).max if isinstance(like, np.integer) else 0


def _emit_round_down(call: CallSite) -> ir.Value:
    def to_single(number: float) -> np.float32:
        nearest = np.float32(number)
        return np.nextafter(nearest, np.float32(-np.inf)) if nearest > number else nearest

    context, builder, signature, (number, _) = call
    if signature.return_type == types.float32:
        return context.compile_internal(builder, to_single, types.float32(types.float64), [number])
    return context.cast(builder, number, types.float64, signature.return_type)


@native(lambda number, like: like, _emit_round_down)
def round_down(number: float, like: float) -> float:
    """`number` in the type of `like`, such that `like > number` is unchanged."""
    return float64(number)


@native(
    lambda total, term: total, lambda call: call.builder.fadd(*call.arguments, flags=["reassoc"])
)
def add_unordered(total: float, term: float) -> float:
    """Add two float64s so that a loop's sum can be vectorised. Unlike fastmath, it carries NaN.

    The order is fixed by the compiled loop and its length, so threads cannot change it.
    """
    return total + term


def _emit_multiply_add(call: CallSite) -> ir.Value:
    product = call.builder.fmul(*call.arguments[:2], flags=["contract"])
    return call.builder.fadd(product, call.arguments[2], flags=["contract"])


@native(types.float64, _emit_multiply_add)
def multiply_add(one: float, other: float, term: float) -> float:
    """Of float64s, in one instruction where there is one."""
    return one * other + term


def _emit_add_pair(call: CallSite) -> None:
    builder, pair = call.builder, ir.VectorType(ir.DoubleType(), 2)
    target, shares = builder.bitcast(address(call), pair.as_pointer()), pair(None)
    terms = builder.load(builder.bitcast(call.arguments[2], target.type), align=8)
    for place in range(2):
        shares = builder.insert_element(shares, call.arguments[3], INT32(place))
    total = builder.fadd(builder.load(target, align=8), builder.fmul(terms, shares))
    builder.store(total, target, align=8)


@native(types.none, _emit_add_pair)
def add_pair(sums: Pointer[float], at: int, pair: Pointer[float], share: float) -> None:
    """Add two float64s with one store. Stores, one a cycle, are what limits a scattered sum."""
    sums[at] += share * pair[0]
    sums[at + 1] += share * pair[1]


def _emit_prefetch(call: CallSite) -> None:
    target = call.builder.bitcast(address(call), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [target.type, INT32, INT32, INT32])
    instruction = get_or_insert_function(call.builder.module, kind, "llvm.prefetch.p0")
    call.builder.call(instruction, [target, INT32(0), INT32(3), INT32(1)])


@native(types.none, _emit_prefetch)
def prefetch(array: Pointer[T], index: int) -> None:
    """Start loading an element that will be needed soon."""


@native(types.int64, lambda call: call.builder.load_atomic(address(call), "acquire", 8, typ=INT64))
def atomic_read(array: Pointer[int], index: int) -> int:
    return array[index]


def _emit_atomic(operation: str, call: CallSite) -> ir.Value:
    return call.builder.atomic_rmw(operation, address(call), call.arguments[2], "acq_rel")


@native(types.int64, partial(_emit_atomic, "xchg"))
def atomic_write(array: Pointer[int], index: int, value: int) -> None:
    with _atomically:
        array[index] = value


@native(types.int64, partial(_emit_atomic, "add"))
def atomic_add(array: Pointer[int], index: int, value: int) -> int:
    """Returns the value before the addition."""
    with _atomically:
        array[index] += value
        return array[index] - value


def _emit_give_way(call: CallSite) -> None:
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    kind = ir.FunctionType(INT32, [])
    call.builder.call(get_or_insert_function(call.builder.module, kind, name), [])


@native(types.none, _emit_give_way)
def give_way() -> None:
    """Let another thread have this core, if one is waiting for it."""
    time.sleep(0)


def callback_type(n_arguments: int) -> Callable[..., "ctypes._FuncPointer"]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * n_arguments)


def _emit_call_back(call: CallSite) -> None:
    function, arguments = call.arguments[0], unpack_tuple(call.builder, call.arguments[1])
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments]).as_pointer()
    call.builder.call(call.builder.inttoptr(function, kind), arguments)


@native(types.none, _emit_call_back)
def call_back(function: int, arguments: tuple[int | Pointer[float], ...]) -> None:
    """Call a C function by its address. With the JIT off, any but a kernel gets 0 for a pointer."""
    if callable(function):
        function(*arguments)
        return
    words = [int(each) if isinstance(each, int | np.integer) else 0 for each in arguments]
    callback_type(len(words))(int(function))(*words)
