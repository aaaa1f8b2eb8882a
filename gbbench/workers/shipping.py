"""How calls, shared values and plug-ins travel to a worker.

These pickles pass between a driver and its own workers, and are never stored.
"""

import hashlib
import inspect
import io
import pickle
import sys
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import cloudpickle

from gbbench import registry
from gbbench.workers.plugins import Files, is_neighbour, load_plugin, neighbours
from gbbench.workers.scratch import ScratchFolder

_values: dict[str, Any] = {}  # in a worker: what has been shared with it


@dataclass(frozen=True)
class SharedValue:
    """Stands for a shared value, and turns into it when a worker unpacks a call."""

    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_value, (self.key,)


def _shared_value(key: str) -> Any:
    return _values[key]


def keep(key: str, packed: bytes) -> None:
    _values[key] = pickle.loads(packed)


def forget(key: str) -> None:
    _values.pop(key, None)


def run(packed_call: bytes) -> bytes:
    function, arguments = pickle.loads(packed_call)
    return cloudpickle.dumps(function(*arguments))


def pack(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Sends the code itself wherever a worker could not import it."""

    def reducer_override(self, value: Any) -> Any:
        if inspect.isclass(value) or inspect.isfunction(value):
            module = value.__module__ or ""
            if source := _plugin_source(module):
                name = value.__qualname__
                if getattr(sys.modules[module], name, None) is value:
                    path = sys.modules[module].__file__
                    return _from_plugin, (path, source, neighbours(module), name)
            elif _is_loose(module) or (is_neighbour(module) and module in sys.modules):
                cloudpickle.register_pickle_by_value(sys.modules[module])
                if inspect.isclass(value) and issubclass(value, registry.Component):
                    # Annotations kept as text mean nothing away from their module.
                    value.__annotations__ = inspect.get_annotations(value, eval_str=True)
        return super().reducer_override(value)


def _plugin_source(module: str) -> bytes | None:
    """The text of a plug-in file, unless it has changed since it was loaded."""
    if module.startswith(registry.PLUGIN_PREFIX) and module in sys.modules:
        with suppress(OSError):
            source = Path(str(sys.modules[module].__file__)).read_bytes()
            return source if registry.plugin_name(source) == module else None
    return None


def _from_plugin(path: str, source: bytes, beside: Files, attribute: str) -> Any:
    name, file = registry.plugin_name(source), Path(path)
    if name not in sys.modules or neighbours(name) != beside:
        files = {file.name: source, **beside}
        if not all(_holds(file.parent / each, text) for each, text in files.items()):
            file = _scratch().path / hashlib.sha256(repr(files).encode()).hexdigest() / file.name
            for each, text in files.items():
                (file.parent / each).parent.mkdir(parents=True, exist_ok=True)
                (file.parent / each).write_bytes(text)
        load_plugin(file)
    return getattr(sys.modules[name], attribute)


def _holds(file: Path, text: bytes) -> bool:
    return file.is_file() and file.read_bytes() == text


@cache
def _scratch() -> ScratchFolder:
    return ScratchFolder()


@cache
def _is_loose(module: str) -> bool:
    """Whether a module is a script, a notebook or a lone file, and so in no installed package."""
    root = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if module == "__main__":
        return True
    in_package = str(getattr(sys.modules.get(root), "__file__", "")).endswith("__init__.py")
    if in_package or root in sys.stdlib_module_names or not file.endswith(".py"):
        return False
    return not (Path(file).is_relative_to(sys.prefix) and PathFinder.find_spec(root))


def plug_ins() -> dict[tuple[str, str], type]:
    """Every registered component that is not built in."""
    return {
        (kind, name): component
        for kind, (_, home) in registry.KINDS.items()
        if f"gbbench.{home}" in sys.modules  # registering imports it
        for name, component in registry.components(kind).items()
        if not registry.is_built_in(component)
    }


def packed_plug_ins(but: Mapping[tuple[str, str], type] = {}) -> dict[tuple[str, str], bytes]:
    packed = {}
    for key, component in plug_ins().items():
        # One that cannot travel must not stop work that never uses it.
        with suppress(pickle.PicklingError, TypeError, NameError):
            if but.get(key) is not component:
                packed[key] = pack(component)
    return packed


class Luggage:
    """What a worker must unpack before it takes calls: plug-ins and shared values, in order."""

    def __init__(self) -> None:
        self.parcels: list[tuple[str, bytes]] = []
        self._plug_ins: dict[tuple[str, str], type] = {}

    def add(self, value: Any) -> SharedValue:
        shared = SharedValue()
        self.parcels.append((shared.key, pack(value)))
        return shared

    def add_new_plug_ins(self) -> None:
        for (kind, name), packed in packed_plug_ins(but=self._plug_ins).items():
            self.add(_Registration(kind, name, packed))
        self._plug_ins = plug_ins()


@dataclass(frozen=True)
class _Registration:
    kind: str
    name: str
    packed: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _register, (self.kind, self.name, self.packed)


def _register(kind: str, name: str, packed: bytes) -> None:
    try:
        registry.register(kind, name)(pickle.loads(packed))
    except Exception as error:
        print(f"gbbench: a worker cannot load the {kind} {name!r}: {error}", file=sys.stderr)
