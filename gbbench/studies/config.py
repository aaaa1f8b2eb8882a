"""YAML configs: text in, a validated pydantic model out."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, MappingNode, SafeConstructor, YAMLError
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLWarning

from gbbench.errors import InputError, unknown

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
_BOOLEANS = {"true": True, "false": False}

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
    reader = YAML(typ="safe", pure=True)
    reader.Composer, reader.Constructor = _Composer, _Constructor
    reader.version = (1, 1)  # in 1.2, `seed: 042` and `timeout: 1:30` would change their meaning
    try:
        with warnings.catch_warnings(action="ignore", category=YAMLWarning):  # as about `1e-2`
            value = reader.load(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"In {source}, line {line}: {error.problem}.") from None
    except (YAMLError, ValueError, TypeError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {source} as YAML in UTF-8: {cause}.") from None
    except RecursionError:
        raise InputError(f"{source} is nested more than {MAX_DEPTH} deep.") from None
    _check_size(value, source)
    return value


def as_yaml(value: Any, flow: bool | None = False) -> str:
    """By PyYAML: ruamel writes `1e-05`, which users' PyYAML would read back as text."""
    import yaml

    return yaml.safe_dump(value, sort_keys=False, default_flow_style=flow, allow_unicode=True)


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


class _Composer(Composer):
    def compose_mapping_node(self, anchor: str | None) -> MappingNode:
        """No key may repeat. ruamel does not check a mapping that has a `<<`."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} appears twice"
                raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


class _Constructor(SafeConstructor):
    """Dates, and words such as `no` and `y`, stay text."""

    yaml_constructors = SafeConstructor.yaml_constructors | {
        "tag:yaml.org,2002:timestamp": SafeConstructor.construct_yaml_str,
        "tag:yaml.org,2002:bool": lambda _, node: _BOOLEANS.get(node.value.lower(), node.value),
    }
