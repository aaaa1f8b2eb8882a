"""How kernels are compiled and cached.

Numba's cache watches only the file of the function that Python calls, so an edited callee in
another file would run stale, and its index can be corrupted by two processes compiling at once.
Here each compiled function is one file, named by a hash of every source that went into it.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba._dispatcher import compute_fingerprint
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompileResult, Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin
from numba.misc.appdirs import user_cache_dir

from gbbench.files import replacing

# Kernels work in arrays that Python hands them. Without Numba's runtime (_nrt) they cannot
# allocate, but they count no references, which makes them faster to compile and to run.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_IMPORTS = re.compile(r"^(?:from|import) (gbbench[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_entry_points: dict[Any, Any] = {}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = _SourceKeyedCache(function)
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
    source_digest(function.__module__)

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


@cache
def source_digest(module: str) -> str:
    """A hash of a module and all that it imports from gbbench, as they were when imported."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:
        return ""
    source = Path(file).read_text(encoding="utf-8")
    imported = {
        name
        for parent, members in _IMPORTS.findall(source)
        for name in (parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members)))
        if name in sys.modules and name not in (module, "gbbench")
    }
    return _hash(source, *map(source_digest, sorted(imported)))


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def _announce_compiling() -> None:
    # One write, so that workers' notices do not run into each other.
    sys.stderr.write("gbbench: compiling kernels for this machine; they are then cached.\n")


def _named_tuples(kinds: Iterable[Any]) -> Iterator[type]:
    for kind in kinds:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class
        if isinstance(kind, numba.types.BaseTuple):
            yield from _named_tuples(kind)


class _SourceKeyedCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__qualname__
        self.digest = source_digest(function.__module__)

    def _path(self, signature: Any, codegen: Any) -> Path:
        # A named tuple brings its methods, and so its own sources, into the kernel.
        key = _hash(
            self.digest,
            [source_digest(kind.__module__) for kind in _named_tuples(signature)],
            [str(kind) for kind in signature],
            codegen.magic_tuple(),
            (numba.__version__, sys.version, numba.config.BOUNDSCHECK),
        )
        folder = numba.config.CACHE_DIR or user_cache_dir("gbbench", appauthor=False)
        return Path(folder, f"{self.name}-{key}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            # Numba's own serialisation of machine code, private to this user and machine.
            stored = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce_compiling()
            return None
        return CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        with suppress(OSError):  # a read-only home costs a compilation, not the fit
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(dumps(compiled._reduce()))
