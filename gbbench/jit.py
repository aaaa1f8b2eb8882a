"""How kernels are compiled and cached.

Numba's cache watches only the file of the function that Python calls, so an edited callee in
another file would run stale, and its index can be corrupted by two processes compiling at once.
Here each compiled function is one file, named by a hash of every source that went into it.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import register_jitable
from numba.misc.appdirs import user_cache_dir

from gbbench.files import replacing

# Kernels work in arrays that Python hands them. Without Numba's runtime (_nrt) they cannot
# allocate, but they count no references, which makes them faster to compile and to run.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_IMPORTS = re.compile(r"^(?:from|import) (gbbench[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = _SourceKeyedCache(function)
    return compiled


def routine(function: Callable[..., Any]) -> Any:
    """A function that kernels call. From Python it runs as plain Python."""
    source_digest(function.__module__)
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A routine that is merged into its callers, so that their loops can be vectorised."""
    source_digest(function.__module__)
    return register_jitable(forceinline=True, **_OPTIONS)(function)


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
    print("gbbench: compiling kernels for this machine; they are then cached.", file=sys.stderr)


class _SourceKeyedCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__qualname__
        self.digest = source_digest(function.__module__)

    def _path(self, signature: Any, codegen: Any) -> Path:
        # A named tuple brings its methods, and so its own sources, into the kernel.
        classes = [kind.instance_class for kind in signature if hasattr(kind, "instance_class")]
        key = _hash(
            self.digest,
            [source_digest(kind.__module__) for kind in classes],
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
