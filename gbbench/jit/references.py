"""Named tuples that kernels pass on as one pointer. Numba would copy them whole at every call."""

from zlib import crc32

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.cgutils import alloca_once_value, gep_inbounds
from numba.core.datamodel import DataModelManager
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model

from gbbench.jit.arrays import T
from gbbench.jit.intrinsics import native
from gbbench.jit.linking import template_for


class _Reference(types.Type):
    def __init__(self, target: types.BaseNamedTuple) -> None:
        self.target = target
        # Spelt out, the fields' types would fill every symbol and error message.
        super().__init__(name=f"{target.instance_class.__name__}_{crc32(str(target).encode()):x}")

    @property
    def key(self) -> types.Type:
        return self.target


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
