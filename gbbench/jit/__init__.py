"""How kernels are compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba._dispatcher import compute_fingerprint
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from gbbench.jit.disk_cache import KernelCache, note_source

# Kernels work in arrays that Python hands them. Without Numba's runtime (_nrt) they cannot
# allocate, but they count no references, which makes them faster to compile and to run.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_entry_points: dict[Any, Any] = {}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return compiled


def routine(function: Callable[..., Any]) -> Any:
    """A function that kernels call, with positional arguments. From Python it is plain Python."""
    return _let_kernels_call(function, lambda kinds: function, inline=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A routine that is merged into its callers, so that their loops can be vectorised."""
    return _let_kernels_call(function, lambda kinds: function, inline=True)


def method(function: Callable[..., Any]) -> Any:
    """In a kernel, `function(tuple, ...)` is the named tuple's own method of that name."""
    return _let_kernels_call(
        function, lambda kinds: getattr(kinds[0].instance_class, function.__name__), inline=False
    )


def resolved(compiled: Any, *arguments: Any) -> Any:
    """A kernel's code for arguments like these. Calls must keep to their types: none is checked.

    Numba would look at each array's type in every call, which a small tree notices.
    """
    if numba.config.DISABLE_JIT:
        return compiled
    key = compiled, compute_fingerprint(arguments)
    if key not in _entry_points:
        _entry_points[key] = compiled.compile(tuple(map(numba.typeof, arguments)))
    return _entry_points[key]


def _let_kernels_call(function: Any, choose: Callable[[Any], Any], inline: bool) -> Any:
    note_source(function)

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            kinds = tuple(map(numba.types.unliteral, arguments))
            return None if keywords else _fragment(choose(kinds), kinds, inline).signature

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compiled = _fragment(choose(signature.args), signature.args, inline)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, arguments)

    infer_global(function, numba.types.Function(Typing))
    lower_builtin(function, numba.types.VarArg(numba.types.Any))(emit)
    return function


class _Fragment(JITCodeLibrary):
    """LLVM that is only ever linked into a kernel.

    Numba would optimise a callee and make machine code of it again at every level of calls above
    it, which takes several times as long as doing so once, in the kernel.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _fragment(function: Any, kinds: tuple[Any, ...], inline: bool) -> Any:
    flags, context = Flags(), cpu_target.target_context
    flags.error_model, flags.nrt, flags.forceinline, flags.no_rewrites = (
        "numpy",
        False,
        inline,
        False,
    )
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    library = _Fragment(context.codegen(), function.__qualname__)
    with ConfigStack().enter(flags.copy()):
        return compile_extra(
            cpu_target.typing_context, context, function, kinds, None, flags, {}, library
        )
