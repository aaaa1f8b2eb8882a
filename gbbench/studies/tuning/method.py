"""A method: a library, the settings that stay fixed, and the space that is searched."""

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from gbbench import registry
from gbbench.data.dataset import Task
from gbbench.errors import InputError, unknown
from gbbench.estimators import PARAMETER_TYPES, estimator_for, used_parameters
from gbbench.files import bundled
from gbbench.studies.config import read_yaml
from gbbench.studies.tuning.settings import COMPONENT_KINDS, Range

OURS = "gbbench"
_PARTS = ("booster", "splitter", "loss", "criterion")
_DEFAULT_PARTS = {"booster": "gbtree", "splitter": "hist"}


def build_model(library: str, task: Task, parameters: Mapping[str, Any]) -> Any:
    if library == OURS:
        return estimator_for(task, **parameters)
    from gbbench.peers import make_peer

    return make_peer(library, task, **parameters)


@dataclass(frozen=True)
class Method:
    library: str
    task: Task
    model: dict[str, Any]  # always set, tuned or not
    tuning: dict[str, Any]  # set only while tuning, such as many rounds with early stopping
    space: dict[str, Range | list[Any]]
    seed: int

    @property
    def defaults(self) -> dict[str, Any]:
        return self._usable({"random_state": self.seed, **self.model})

    def parameters(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """Everything that is set for one point of the space."""
        return self._usable({"random_state": self.seed, **self.model, **self.tuning, **point})

    def uses(self, key: str, point: Mapping[str, Any]) -> bool:
        """Whether `key` means anything under the components that `point` has chosen."""
        return key in self.parameters({key: None, **point})

    @property
    def keys(self) -> list[str]:
        """The space's keys in the order of drawing: components before their parameters."""
        parts = [key for key in _PARTS if key in self.space]
        return parts + sorted(self.space.keys() - parts)

    def is_integer(self, key: str) -> bool:
        bounds = self.space[key]
        assert isinstance(bounds, Range)
        if key.startswith("native."):
            return isinstance(bounds.low, int) and isinstance(bounds.high, int)
        point = next(point for point in self._components() if self.uses(key, point))
        kind, _, own = key.partition(".")
        annotation = self._types(kind, self.parameters(point))[own] if own else PARAMETER_TYPES[key]
        return isinstance(registry.checked(key, annotation, float(bounds.low)), int)

    def check(self) -> None:
        """Try every choice and both ends of every range, and name the key that is refused."""
        for key in _PARTS:
            if isinstance(self.space.get(key), Range):
                raise InputError(f"In space.{key}: give a list of choices, not a range.")
        points = list(self._components())
        for block, keys in (("model", {**self.model, **self.tuning}), ("space", self.space)):
            for key in keys:
                if not any(self.uses(key, point) for point in points):
                    raise InputError(f"In {block}.{key}: {self._why_unused(key, points[0])}")
        for point in points:
            self._try("model", self.parameters(point))
            for key in self.space.keys() - _PARTS:
                for value in _samples(self.space[key]) if self.uses(key, point) else ():
                    self._try(f"space.{key}", self.parameters({**point, key: value}))
        self._try("model", self.defaults)

    def with_shipped_space(self) -> "Method":
        """Search what the booster's shipped sweep does, less whatever is fixed or cannot be set."""
        booster = _name(self.model.get("booster") or "gbtree")
        shipped = {file.stem: file for file in (bundled("configs") / "sweeps").glob("*.yaml")}
        config = read_yaml(shipped.get(booster, shipped["gbtree"]))
        config["model"].pop("booster")
        spec = self.model.get("booster")
        fixed = {*self.model, *self.tuning}
        fixed |= {f"booster.{key}" for key in spec} if isinstance(spec, Mapping) else set()
        method = self
        for block, entries in (("tuning", config["model"]), ("space", config["space"])):
            for key in (key for key in entries if key not in fixed):
                value = Range(**entries[key]) if isinstance(entries[key], dict) else entries[key]
                added: Any = {block: {**getattr(method, block), key: value}}
                wider = replace(method, **added)
                try:
                    wider.check()
                except InputError:
                    continue
                method = wider
        return method

    def plug_ins(self, *metrics: Any) -> dict[str, str]:
        """A hash of the code of each plug-in that this method may use."""
        named = {("metric", _name(metric)) for metric in metrics}
        for key, kind in COMPONENT_KINDS.items():
            for value in (self.model.get(key), self.tuning.get(key), self.space.get(key)):
                specs = value if isinstance(value, list) else [value]
                named |= {(kind, _name(spec)) for spec in specs if isinstance(spec, str | dict)}
        classes = {f"{kind} {name}": registry.lookup(kind, name) for kind, name in sorted(named)}
        return {
            label: _code_hash(component)
            for label, component in classes.items()
            if not registry.is_built_in(component)
        }

    def _components(self) -> Iterator[dict[str, Any]]:
        keys = [key for key in _PARTS if key in self.space]
        for choices in product(*(_samples(self.space[key]) for key in keys)):
            yield dict(zip(keys, choices, strict=True))

    def _usable(self, parameters: dict[str, Any]) -> dict[str, Any]:
        if self.library != OURS:
            return parameters
        used = used_parameters(parameters.get("booster") or "gbtree") | {"booster"}
        return {
            key: value
            for key, value in parameters.items()
            for kind, _, own in [key.partition(".")]
            if kind in used and (not own or own in self._types(kind, parameters))
        }

    def _types(self, kind: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        spec = parameters.get(kind) or _DEFAULT_PARTS.get(kind)
        if spec is None or kind not in _PARTS:
            return {}
        return registry.parameter_types(registry.lookup(kind, _name(spec)))

    def _why_unused(self, key: str, point: Mapping[str, Any]) -> str:
        kind, _, own = key.partition(".")
        if kind not in PARAMETER_TYPES:
            return str(unknown("parameter", kind, PARAMETER_TYPES))
        if own and kind not in {**_DEFAULT_PARTS, **self.model, **self.tuning, **self.space}:
            return f"say which {kind} it belongs to."
        if own and self.uses(kind, point):
            return str(unknown(f"{kind} parameter", own, self._types(kind, self.parameters(point))))
        return "the booster does not use it."

    def _try(self, place: str, parameters: Mapping[str, Any]) -> None:
        try:
            build_model(self.library, self.task, parameters).check_parameters()
        except InputError as error:
            raise InputError(f"In {place}: {error}") from None


def _samples(dimension: Range | list[Any]) -> list[Any]:
    if not isinstance(dimension, Range):
        return dimension
    after_one_step = [min(dimension.low + dimension.step, dimension.high)] if dimension.step else []
    return [dimension.low, dimension.high, *after_one_step]


def _name(spec: Any) -> str:
    return str(spec.get("name") if isinstance(spec, Mapping) else spec)


def _code_hash(component: type) -> str:
    """Of a plug-in's whole file or, where it is in a script or a notebook, of its own code."""
    parts: list[Any] = []
    for base in component.__mro__[:-1]:
        if base.__module__.startswith("gbbench_plugin_"):
            parts.append(base.__module__)  # named after a hash of its text
        elif not registry.is_built_in(base):
            own = {key: value for key, value in vars(base).items() if key[:2] != "__"}
            own["call"] = vars(base).get("__call__")
            parts.append(_described(own, {"__name__": base.__module__}, set()))
    return digest(parts)


def _described(value: Any, scope: Mapping[str, Any], seen: set[Any]) -> Any:
    """Code as plain data, with the helpers and constants that it reads from its own module."""
    value = getattr(value, "__func__", value)
    if inspect.isfunction(value) and value.__module__ == scope.get("__name__"):
        cells = {} if id(value.__code__) in seen else inspect.getclosurevars(value).nonlocals
        seen.add(id(value.__code__))
        return _described([value.__code__, value.__defaults__, cells], value.__globals__, seen)
    if inspect.iscode(value):
        names = sorted(set(value.co_names) & scope.keys() - seen)
        seen.update(names)
        inner = [*value.co_consts, *value.co_names, *(scope[name] for name in names)]
        return [value.co_code.hex(), _described(inner, scope, seen)]
    if isinstance(value, dict):
        return {str(key): _described(item, scope, seen) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_described(item, scope, seen) for item in value]
    return value if isinstance(value, str | int | float) else None


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]
