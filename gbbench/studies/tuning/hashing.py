"""Hashes that tell a resumed study whether its settings or a plug-in's code have changed."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from typing import Any

from gbbench import registry


def code_hash(component: type) -> str:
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
