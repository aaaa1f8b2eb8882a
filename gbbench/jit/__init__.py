"""How kernels are compiled. Only this folder uses Numba and LLVM."""

from collections.abc import Callable, Mapping
from typing import ParamSpec, TypeVar, cast

import numba
from numba._dispatcher import compute_fingerprint
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import infer_global

from gbbench.jit.disk_cache import KernelCache, note_source
from gbbench.jit.linking import Function, template_for

P = ParamSpec("P")
R = TypeVar("R")

JIT_IS_OFF = bool(numba.config.DISABLE_JIT)
# Kernels work in arrays that Python hands them. Without Numba's runtime (_nrt) they cannot
# allocate, but they count no references, which makes them faster to compile and to run.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
CompileError = numba.core.errors.NumbaError
_addresses: dict[tuple[object, ...], int] = {}  # whose keys keep the code alive
_entry_points: dict[tuple[object, ...], Function] = {}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return _cached(function, _OPTIONS)


def addressable(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that other kernels can also call by its address, and so need not compile again."""
    return _cached(function, _OPTIONS | {"no_cfunc_wrapper": False})


def _cached(function: Callable[P, R], options: Mapping[str, object]) -> Callable[P, R]:
    compiled = numba.njit(nogil=True, **options)(function)
    compiled._cache = KernelCache(function)
    return compiled


def address_for(compiled: Callable[P, R], /, *arguments: P.args, **_: P.kwargs) -> int:
    """For `call_back`, with arguments like these: ints, pinned tuples, and arrays as pointers."""
    if JIT_IS_OFF:
        return cast(int, compiled)
    if (key := _key(compiled, arguments)) not in _addresses:
        kinds = map(numba.typeof, arguments)
        signature = tuple(
            numba.types.CPointer(kind.dtype) if isinstance(kind, numba.types.Array) else kind
            for kind in kinds
        )
        cast(Dispatcher, compiled).compile(signature)
        result = cast(Dispatcher, compiled).overloads[signature]
        name = result.fndesc.llvm_cfunc_wrapper_name
        _addresses[key] = result.library.get_pointer_to_function(name)
    return _addresses[key]


def routine(function: Callable[P, R], inline: bool = False) -> Callable[P, R]:
    """A function that kernels call, with positional arguments. From Python it is plain Python."""
    note_source(function)
    infer_global(function, numba.types.Function(template_for(function, inline)))
    return function


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A routine that is merged into its callers, so that their loops can be vectorised."""
    return routine(function, inline=True)


def resolved(compiled: Callable[P, R], /, *arguments: P.args, **_: P.kwargs) -> Callable[P, R]:
    """A kernel's code for arguments like these. Calls must keep to their types: none is checked.

    Numba would look at each array's type in every call, which a small tree notices.
    """
    if JIT_IS_OFF:
        return compiled
    if (key := _key(compiled, arguments)) not in _entry_points:
        _entry_points[key] = cast(Dispatcher, compiled).compile(tuple(map(numba.typeof, arguments)))
    return cast("Callable[P, R]", _entry_points[key])


def _key(compiled: Function, arguments: tuple[object, ...]) -> tuple[object, ...]:
    given = cast(list[tuple], arguments)  # a pinned tuple knows its kind
    return compiled, *(getattr(each, "kind", None) or compute_fingerprint(each) for each in given)
