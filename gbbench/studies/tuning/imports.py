"""Other libraries' objects in a config: from an import path, and back to text."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from gbbench.errors import InputError


def imported(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {path}: {error}.") from None


def spec_of(given: Any) -> Any:
    """What a config stores of a sampler or a pruner. Of an instance, that is its class and those
    numbers and words among its arguments that it keeps and that are not the defaults."""
    if given is None or isinstance(given, str | int | float):
        return given
    if isinstance(given, Mapping):
        return {key: spec_of(value) for key, value in given.items()}
    if isinstance(given, list | tuple):
        return list(map(spec_of, given))
    if inspect.isroutine(given) or inspect.isclass(given):
        return given.__name__
    spec = {"name": type(given).__name__}
    for key, parameter in inspect.signature(type(given)).parameters.items():
        value = getattr(given, f"_{key}", getattr(given, key, None))
        # An unseeded sampler may have drawn itself a seed.
        if key != "seed" and isinstance(value, str | int | float) and value != parameter.default:
            spec[key] = value  # type: ignore[assignment]
    return spec
