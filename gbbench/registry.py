"""One table of components: (kind, name) -> class."""

import hashlib
import inspect
import os
import pickle
import pkgutil
import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_origin, get_type_hints

from gbbench.errors import InputError, unknown

# Each kind's base class, which `gbbench` exports, and the package of its built-ins. Every module
# there is imported on first use: drop a file in and it is found.
KINDS = {
    "booster": ("boosters.base.Booster", "boosters"),
    "splitter": ("splitters.base.Splitter", "splitters"),
    "loss": ("losses.base.Loss", "losses"),
    "criterion": ("criteria.base.Criterion", "criteria"),
    "row_sampler": ("row_samplers.base.RowSampler", "row_samplers"),
    "encoder": ("encoders.base.Encoder", "encoders"),
    "metric": ("metrics.base.Metric", "metrics"),
    "dataset": ("data.dataset.DatasetSource", "data.tables"),
}
ENTRY_POINT_GROUP = "gbbench.plugins"

Registered = TypeVar("Registered", bound=Callable[..., Any])
PLUGIN_PREFIX = "gbbench_plugin_"
_table: dict[tuple[str, str], type] = {}
_by_plugin: dict[str, dict[tuple[str, str], type]] = {}
# Pickled plug-ins from another process, unpacked only if asked for by a name that is free here.
offered: dict[tuple[str, str], bytes] = {}


class Component:
    """A pluggable part. Its parameters are its annotated class attributes with defaults."""

    name: ClassVar[str] = ""

    def __init__(self, **parameters: Any) -> None:
        declared = parameter_types(type(self))
        for key, value in parameters.items():
            if key not in declared:
                raise unknown(f"parameter of {self.label}", key, declared)
            setattr(self, key, checked(f"{self.label}.{key}", declared[key], value))

    @property
    def label(self) -> str:
        return vars(type(self)).get("name") or type(self).__name__

    @property
    def parameters(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in parameter_types(type(self))}

    @property
    def spec(self) -> dict[str, Any]:
        """The plain form from which `resolve` builds an equal component."""
        return {"name": self.label, **self.parameters}

    def defines(self, method: str) -> bool:
        """Whether it has its own version of one of its base class's optional methods."""
        return getattr(type(self), method) is not getattr(_base_of(self.__class__.__mro__), method)

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self.parameters.items())
        return f"{type(self).__name__}({settings})"


@cache
def _base_of(ancestors: tuple[type, ...]) -> type:
    return next(each for each in ancestors if each.__bases__ == (Component,))


def parameter_types(component: type) -> dict[str, Any]:
    """A component's parameters, with their annotations."""
    return _parameter_types(component)


@cache
def _parameter_types(component: Any) -> dict[str, Any]:
    hints = get_type_hints(component, include_extras=True)
    # `task: str = "binary"` in a subclass restates a fact of the base class; it is no parameter.
    facts = {
        key
        for base in component.__mro__
        if base.__module__.startswith("gbbench.")
        for key, hint in get_type_hints(base).items()
        if get_origin(hint) is ClassVar
    }
    return {
        key: hint
        for key, hint in hints.items()
        if key not in facts
        and get_origin(hint) is not ClassVar
        and not key.startswith("_")
        and hasattr(component, key)
    }


def checked(key: str, annotation: Any, value: Any) -> Any:
    """`value` as the annotated type, or an error that names `key`."""
    from pydantic import ValidationError

    plain = value.tolist() if hasattr(value, "tolist") else value
    try:
        return _validator(annotation).validate_python(plain)
    except ValidationError as error:
        # Of a union's alternatives, the one that got furthest into the value is the one meant.
        cause = max(error.errors(), key=lambda detail: len(detail["loc"]))
        raise InputError(f"Invalid {key}={value!r}: {cause['msg']}.") from None


@cache
def _validator(annotation: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    return TypeAdapter(annotation, config=config)


def register(kind: str, name: str) -> Callable[[Registered], Registered]:
    """Decorate a class, a function that is a metric, or one that proposes a splitter's cuts.

    Registering a name again replaces it, as a notebook cell that is run twice needs.
    """
    if kind not in KINDS:
        raise unknown("kind of component", kind, KINDS)

    def add(given: Registered) -> Registered:
        component: Any = given
        if inspect.isfunction(given) and hasattr(_base(kind), "from_function"):
            component = _base(kind).from_function(given)
        if not is_built_in(component):
            _check_kind(kind, component)
            _find_built_ins(kind)
            if (kind, name) in _table and is_built_in(_table[kind, name]):
                raise InputError(f"The name {name!r} belongs to a built-in {kind}; choose another.")
        component.name = name
        _table[kind, name] = component
        if component.__module__.startswith(PLUGIN_PREFIX):
            _by_plugin.setdefault(component.__module__, {})[kind, name] = component
        return given

    return add


@cache
def _base(kind: str) -> Any:
    return pkgutil.resolve_name(f"gbbench.{KINDS[kind][0]}")


def _check_kind(kind: str, component: Any) -> None:
    if not (inspect.isclass(component) and issubclass(component, _base(kind))):
        base = _base(kind).__name__
        raise InputError(f"A {kind} must subclass gbbench.{base}; {component} does not.")


def is_built_in(component: type) -> bool:
    return component.__module__.startswith("gbbench.")


def components(kind: str) -> dict[str, Any]:
    """Every class of one kind, by name."""
    _find_built_ins(kind)
    _load_entry_points()
    return {name: _table[kind, name] for its_kind, name in sorted(_table) if its_kind == kind}


def lookup(kind: str, name: str) -> Any:
    _find_built_ins(kind)
    if (kind, name) not in _table and name not in (known := components(kind)):
        if (kind, name) in offered:
            return _unpacked(offered[kind, name])
        raise unknown(kind, name, known)
    return _table[kind, name]


_unpacked = cache(pickle.loads)


def resolve(kind: str, spec: Any) -> Any:
    """A component from a name, from `{"name": ..., **parameters}`, or from a class or instance."""
    if isinstance(spec, str):
        return lookup(kind, spec)()
    if isinstance(spec, Mapping) and isinstance(spec.get("name"), str):
        return lookup(kind, spec["name"])(**{k: v for k, v in spec.items() if k != "name"})
    if isinstance(spec, Component) or inspect.isclass(spec):
        _check_kind(kind, spec if inspect.isclass(spec) else type(spec))
        return spec() if inspect.isclass(spec) else spec
    if callable(spec) and hasattr(_base(kind), "from_function"):
        return _base(kind).from_function(spec)()
    raise InputError(f"A {kind} is a name, a mapping with a 'name' or an instance, not {spec!r}.")


def plugin_name(source: bytes) -> str:
    """The module that a plug-in file becomes, which is the same in every process."""
    return f"{PLUGIN_PREFIX}{hashlib.sha256(source).hexdigest()[:12]}"


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Run a Python file that registers components. The same text runs once."""
    file = Path(path)
    if file.suffix != ".py" or not file.is_file():
        raise InputError(f"The plug-in {file} is not a Python file.")
    source = file.read_bytes()
    name = plugin_name(source)
    if name in sys.modules:
        _table.update(_by_plugin.get(name, {}))  # another text may have taken its names since
        return
    spec = util.spec_from_file_location(name, file)
    assert spec is not None
    module = sys.modules[name] = util.module_from_spec(spec)
    try:
        exec(compile(source, file, "exec"), vars(module))
    except Exception as error:
        del sys.modules[name]
        raise InputError(f"The plug-in {file} failed: {type(error).__name__}: {error}") from error


@cache
def _find_built_ins(kind: str) -> None:
    home = import_module(f"gbbench.{KINDS[kind][1]}")
    for module in pkgutil.iter_modules(getattr(home, "__path__", [])):
        import_module(f"{home.__name__}.{module.name}")


@cache
def _load_entry_points() -> None:
    for entry in metadata.entry_points(group=ENTRY_POINT_GROUP):
        entry.load()
