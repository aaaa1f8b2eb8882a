"""Compiled kernels on disk.

Numba's cache watches only the file of the function that Python calls, so an edited callee in
another file would run stale, and its index can be corrupted by two processes compiling at once.
Here each compiled function is one file, named by a hash of everything that went into it.
"""

import hashlib
import inspect
import pickle
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType

import joblib
import numba
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.core.types import Type
from numba.misc.appdirs import user_cache_dir

from gbbench.files import replacing
from gbbench.jit.linking import Function

_IMPORTS = re.compile(r"^(?:from|import) (gbbench[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_sources: dict[Function, str] = {}  # of users' functions, as they were when defined


def note_source(function: Function) -> None:
    """Call when a function is defined, since its file may be edited before it is compiled."""
    if _is_ours(function):
        _module_digest(function.__module__)
    else:
        with suppress(OSError):
            _sources[function] = inspect.getsource(function)


def _is_ours(value: object) -> bool:
    return value.__module__.startswith("gbbench.")


@cache
def _module_digest(module: str) -> str:
    """A hash of a module and all that it imports from gbbench, as they were when imported."""
    source = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    imported = {
        name
        for parent, members in _IMPORTS.findall(source)
        for name in (parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members)))
        if name in sys.modules and name not in (module, "gbbench")
    }
    return _hash(source, *map(_module_digest, sorted(imported)))


def _ingredients(value: object, seen: set[int], names: Iterable[str] = ()) -> Iterator[object]:
    """All that Numba compiles in from `value`: code, and the constants that the code reads.

    Raises OSError for code that has no source, as at an interactive prompt.
    """
    value = getattr(value, "py_func", value)
    if inspect.ismodule(value):
        for name in names:
            if name in vars(value):
                yield from _ingredients(vars(value)[name], seen, set(names) - {name})
    elif not callable(value):
        yield joblib.hash(value)
    elif not (inspect.isfunction(value) or inspect.isclass(value)) or id(value) in seen:
        yield getattr(value, "__name__", "")
    elif _is_ours(value):
        yield value.__qualname__, _module_digest(value.__module__)
        for cell in getattr(value, "__closure__", None) or ():
            yield from _ingredients(cell.cell_contents, seen)
    elif inspect.isclass(value):  # a named tuple brings its methods
        seen.add(id(value))
        yield value.__qualname__, getattr(value, "_fields", ())
        for name, member in vars(value).items():
            if inspect.isfunction(member) and not name.startswith("_"):
                yield from _ingredients(member, seen)
    elif value.__module__.partition(".")[0] not in ("numpy", "numba"):
        seen.add(id(value))
        yield _sources.get(value) or inspect.getsource(value), repr(value.__defaults__)
        names = sorted(set(_names(value.__code__)))
        reads = [value.__globals__[name] for name in names if name in value.__globals__]
        for each in (*reads, *(cell.cell_contents for cell in value.__closure__ or ())):
            yield from _ingredients(each, seen, names)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _named_tuples(kinds: Iterable[Type]) -> Iterator[type]:
    for kind in (getattr(each, "target", each) for each in kinds):  # a reference has a target
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class
        if isinstance(kind, numba.types.BaseTuple):
            yield from _named_tuples(kind)


@cache
def _announce_compiling() -> None:
    # One write, so that workers' notices do not run into each other.
    sys.stderr.write("gbbench: compiling kernels for this machine; they are then cached.\n")


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


class KernelCache(NullCache):
    """A file that cannot be read or written costs a compilation, not the fit."""

    def __init__(self, function: Function) -> None:
        note_source(function)
        self._function = function

    def _path(self, signature: Sequence[Type], codegen: Codegen) -> Path:
        code = self._function, *_named_tuples(signature)
        key = _hash(
            [part for each in code for part in _ingredients(each, set())],
            [str(kind) for kind in signature],
            codegen.magic_tuple(),
            (numba.__version__, sys.version, numba.config.BOUNDSCHECK),
        )
        folder = numba.config.CACHE_DIR or user_cache_dir("gbbench", appauthor=False)
        return Path(folder, f"{self._function.__qualname__}-{key}.nbc")

    def load_overload(
        self, signature: Sequence[Type], context: BaseContext
    ) -> CompileResult | None:
        with suppress(OSError):
            content = self._path(signature, context.codegen()).read_bytes()
            # Damaged machine code would crash this process, and every later one.
            if content[:4] == _checksum(content[4:]) and content[4:]:
                # Numba's own serialisation, private to this user and machine.
                return CompileResult._rebuild(context, *pickle.loads(content[4:]))
        _announce_compiling()
        return None

    def save_overload(self, signature: Sequence[Type], compiled: CompileResult) -> None:
        with suppress(OSError):
            path = self._path(signature, compiled.codegen)
            path.parent.mkdir(parents=True, exist_ok=True)
            content = dumps(compiled._reduce())
            with replacing(path) as draft:
                draft.write_bytes(_checksum(content) + content)
