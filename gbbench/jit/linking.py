"""Calls from one compiled function to another.

This rests on Numba's internals, and tests/jit checks that they are still called. Should they go,
the public `@overload` fits as fast, but takes three times as long to compile.
"""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from llvmlite import binding, ir
from numba import types
from numba.core.base import BaseContext
from numba.core.codegen import Codegen, CodeLibrary, JITCodeLibrary
from numba.core.compiler import CompileResult, Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, Signature
from numba.extending import lower_builtin

Function = Callable[..., object]


class CallSite(NamedTuple):
    """A place in a kernel where LLVM is to be written for a call."""

    context: BaseContext
    builder: ir.IRBuilder
    signature: Signature
    arguments: Sequence[ir.Value]

    @property
    def result_type(self) -> ir.Type:
        return self.context.get_value_type(self.signature.return_type)


Emitter = Callable[[CallSite], ir.Value]


def lower(function: Function, emit: Emitter, *kinds: types.Type) -> None:
    """Have `emit` write the calls of `function`: all, or those with these types of arguments."""
    lower_builtin(function, *kinds or [types.VarArg(types.Any)])(
        lambda *call: emit(CallSite(*call))
    )


@cache
def template_for(function: Function, inline: bool) -> type[AbstractTemplate]:
    """What tells Numba the type of a call of `function`, which it compiles for that purpose."""

    class Template(AbstractTemplate):
        key = function
        this = None  # Numba sets it for a method

        def generic(
            self, kinds: Sequence[types.Type], named: Mapping[str, types.Type]
        ) -> Signature:
            if named:
                return None
            kinds = tuple(map(types.unliteral, kinds))
            compiled = _compile(function, (self.this, *kinds) if self.this else kinds, inline)
            return Signature(compiled.signature.return_type, kinds, self.this)

    def emit(call: CallSite) -> ir.Value:
        context, builder, signature, arguments = call
        compiled = _compile(function, signature.args, inline)
        context.add_linking_libs([compiled.library, *compiled.library.callees])
        return context.call_internal(builder, compiled.fndesc, signature, arguments)

    lower(function, emit)
    return Template


class _Fragment(JITCodeLibrary):
    """LLVM that is only ever linked into a kernel.

    Numba would link a callee, optimise it and make machine code of it again at every level of calls
    above it, which takes several times as long as doing so once, in the kernel.
    """

    def __init__(self, codegen: Codegen, name: str) -> None:
        super().__init__(codegen, name)
        self.callees: dict[CodeLibrary, None] = {}  # each after a caller, as the linker needs

    def add_linking_library(self, library: CodeLibrary) -> None:
        self.callees[library] = None

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It would look through Numba's live objects again and again, for a tenth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _compile(function: Function, kinds: tuple[types.Type, ...], inline: bool) -> CompileResult:
    flags, context = Flags(), cpu_target.target_context
    flags.error_model, flags.forceinline = "numpy", inline
    flags.nrt = flags.no_rewrites = False
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    library = _Fragment(context.codegen(), function.__qualname__)
    with ConfigStack().enter(flags.copy()), _collector_paused():
        return compile_extra(
            cpu_target.typing_context, context, function, kinds, None, flags, {}, library
        )
