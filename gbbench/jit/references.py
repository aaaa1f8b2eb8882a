"""Named tuples that kernels pass on as one pointer. Numba would copy them whole at every call."""

from collections.abc import Callable, Sequence
from typing import cast
from zlib import crc32

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba._dispatcher import compute_fingerprint
from numba.core.base import BaseContext
from numba.core.cgutils import alloca_once_value, gep_inbounds
from numba.core.datamodel import DataModelManager
from numba.core.pythonapi import _UnboxContext
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from gbbench.jit import JIT_IS_OFF, kernel, resolved
from gbbench.jit.arrays import Array, T
from gbbench.jit.intrinsics import INT64, address, native
from gbbench.jit.linking import CallSite, template_for


class _Reference(types.Type):
    def __init__(self, target: types.BaseNamedTuple) -> None:
        self.target, self._key = target, (target.instance_class, str(target))  # quick to hash
        # Spelt out, the fields' types would fill every symbol and error message.
        super().__init__(name=f"{target.instance_class.__name__}_{crc32(str(target).encode()):x}")

    @property
    def key(self) -> object:
        return self._key


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> types.Type:
        if name in kind.target.fields:
            field = kind.target[kind.target.fields.index(name)]
            return _Reference(field) if isinstance(field, types.BaseNamedTuple) else field
        method = getattr(kind.target.instance_class, name, None)
        return method and types.BoundFunction(template_for(method, False), kind)


@lower_getattr_generic(_Reference)
def _emit_field(
    context: BaseContext, builder: ir.IRBuilder, kind: _Reference, pointer: ir.Value, name: str
) -> ir.Value:
    place = kind.target.fields.index(name)
    field = gep_inbounds(builder, pointer, 0, place)
    return field if isinstance(kind.target[place], types.BaseNamedTuple) else builder.load(field)


@native(_Reference, lambda call: alloca_once_value(call.builder, *call.arguments))
def by_reference(fields: T) -> T:
    """The same tuple, and those inside it, as pointers, on which a kernel can also call methods."""
    return fields


class _Pinned(int):
    """The address of a named tuple in the form that kernels read."""

    kind: _Reference
    owners: object  # of the memory there, and of the arrays that it points to


@typeof_impl.register(_Pinned)
def _type_of(value: _Pinned, context: object) -> _Reference:
    return value.kind


@unbox(_Reference)
def _unbox(kind: _Reference, value: ir.Value, call: _UnboxContext) -> NativeValue:
    pointer = call.pyapi.long_as_voidptr(value)
    return NativeValue(call.builder.bitcast(pointer, call.context.get_value_type(kind)))


def _emit_write(call: CallSite) -> ir.Value:
    builder, fields, target = call.builder, call.arguments[2], address(call)
    builder.store(fields, builder.bitcast(target, fields.type.as_pointer()))
    return builder.ptrtoint(target, INT64)


@native(types.int64, _emit_write)
def _write(memory: Array[int], at: int, fields: object) -> int:
    raise NotImplementedError  # with the JIT off, nothing is pinned


@kernel
def _pin(memory: Array[int], fields: object) -> int:
    return _write(memory, 0, fields)


def pinned(fields: T) -> T:
    """A named tuple that Python hands to kernels again and again, by reference and at no cost.

    Only kernels can read the result. Passed as it is, each of its arrays would be unpacked anew.
    """
    if JIT_IS_OFF:
        return fields
    if (key := compute_fingerprint(cast(tuple, fields))) not in _pinners:
        kind = typeof(fields)
        size = cpu_target.target_context.get_abi_sizeof(
            cpu_target.target_context.get_value_type(kind)
        )
        _pinners[key] = (
            _Reference(kind),
            size // 8 + 1,
            resolved(_pin, np.empty(1, np.int64), fields),
        )
    reference, words, pin = _pinners[key]
    result = _Pinned(pin(memory := np.empty(words, np.int64), fields))
    result.kind, result.owners = reference, (memory, fields)
    return cast(T, result)


def addresses(pins: Sequence[object]) -> np.ndarray:
    """Pinned tuples, for a kernel to pass to `call_back`. The caller must keep them alive."""
    return cast(np.ndarray, pins if JIT_IS_OFF else np.array(pins, np.int64))


_pinners: dict[bytes, tuple[_Reference, int, Callable[[np.ndarray, object], int]]] = {}
