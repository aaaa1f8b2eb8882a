"""The one reader of YAML configs: text in, a validated pydantic model out."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from gbbench.errors import InputError, unknown

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000

Model = TypeVar("Model", bound=BaseModel)


class Config(BaseModel):
    """A block of settings that refuses keys it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, settings: Any) -> Any:
        for key in settings if isinstance(settings, Mapping) else ():
            if key not in cls.model_fields:
                raise unknown("key", str(key), cls.model_fields)
        return settings


def read_config(path: str | os.PathLike[str], model: type[Model]) -> Model:
    return validated(read_yaml(path), model, str(path))


def validated(settings: Mapping[str, Any], model: type[Model], source: str = "the config") -> Model:
    """`settings` as a `model`, or an error that names the key at fault."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        # Of the branches of a union, the one that got furthest is the one the user meant.
        first = error.errors()[0]
        rivals = [found for found in error.errors() if found["loc"][:1] == first["loc"][:1]]
        fault = max(rivals, key=lambda found: (len(found["loc"]), found["type"] == "value_error"))
        key = _written_key(settings, fault["loc"], fault["type"] == "missing")
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] not in ("missing", "value_error", "extra_forbidden"):
            message += f", not {fault['input']!r:.80}"
        place = f"{source}, at {key}" if key else source
        raise InputError(f"In {place}: {message}{'' if message[-1] == '?' else '.'}") from None


def _written_key(settings: Any, location: tuple[int | str, ...], missing: bool) -> str:
    """The dotted path to a fault, without the names that pydantic gives to branches of a union."""
    steps = []
    for position, step in enumerate(location, 1):
        listed = isinstance(settings, list) and isinstance(step, int)
        if listed or (isinstance(settings, Mapping) and step in settings):
            settings = settings[step]
        elif not (missing and position == len(location)):
            continue
        steps.append(str(step))
    return ".".join(steps)


def read_yaml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The mapping in a YAML file."""
    file = Path(path)
    if not file.is_file():
        raise InputError(f"The config {file} is not a file.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"The config {file} is larger than {MAX_BYTES:,} bytes.")
    settings = parse_yaml(file.read_bytes(), str(file))
    if not isinstance(settings, dict):
        raise InputError(f"The config {file} must hold lines of the form `key: value`.")
    return settings


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        value = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"In {source}, line {line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {source} as YAML in UTF-8: {cause}.") from None
    except RecursionError:
        raise InputError(f"{source} is nested more than {MAX_DEPTH} deep.") from None
    _check_size(value, source)
    return value


def _check_size(value: Any, source: str) -> None:
    """Aliases let a few lines stand for a huge or endless structure."""
    level, total = [value], 0
    for _ in range(MAX_DEPTH + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        if (total := total + sum(map(len, nested))) > MAX_VALUES:
            raise InputError(f"{source} holds more than {MAX_VALUES:,} values.")
        level = [x for item in nested for x in (item.values() if isinstance(item, dict) else item)]
    raise InputError(f"{source} is nested more than {MAX_DEPTH} deep.")


class _Loader(yaml.SafeLoader):
    """Safe YAML in which `1e-2` is a number, `no` and dates are text, and no key repeats."""

    yaml_implicit_resolvers = {
        first: [
            (tag, pattern)
            for tag, pattern in resolvers
            if not tag.endswith(":timestamp")
            and (not tag.endswith(":bool") or first in tuple("tTfF"))
        ]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
)
