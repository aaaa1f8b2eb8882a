"""The keys that the configs of sweeps and comparisons have in common."""

import inspect
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar
from unicodedata import normalize

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainSerializer,
    Tag,
    model_validator,
)

from gbbench import registry
from gbbench.errors import unknown
from gbbench.files import bundled
from gbbench.settings import PARAMETER_TYPES, PARTS, Settings
from gbbench.studies.config import Config, read_yaml, validated
from gbbench.studies.tuning.imports import spec_of
from gbbench.workers.plugins import load_plugin


def _plain(value: Any, kind: str | None = None) -> Any:
    """A value as YAML would give it. A class or an instance becomes a registered name."""
    if kind and inspect.isclass(value) and issubclass(value, registry.Component):
        value = value()
    if kind == "metric" and callable(value) and not isinstance(value, registry.Component):
        value = registry.resolve(kind, value)
        type(value).name = _free_name(value)
    if kind and isinstance(value, registry.Component):
        if registry.components(kind).get(value.label) is not type(value):
            registry.register(kind, value.label)(type(value))
        return value.spec
    if isinstance(value, Mapping):
        return {
            key: _plain(item, PARTS[key].kind if key in PARTS else None)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [_plain(item, kind) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or isinstance(value, str | int | float | Range):
        return value
    raise ValueError(f"{value!r} cannot be stored; use numbers, text, lists or components")


def _with_listed_rates(parameters: Any) -> Any:
    """A function of the round as its values, which can be stored and compared."""
    if not (isinstance(parameters, Mapping) and callable(rate := parameters.get("learning_rate"))):
        return parameters
    rounds = parameters.get("n_estimators") or Settings.n_estimators
    rounds = registry.checked("n_estimators", PARAMETER_TYPES["n_estimators"], rounds)
    return {**parameters, "learning_rate": [float(rate(index)) for index in range(rounds)]}


def _free_name(metric: Any) -> str:
    """A function's name with any options that were fixed, and never that of a built-in."""
    name = "_".join(map(str, [metric.label, *getattr(metric.function, "keywords", {}).values()]))
    owner = registry.components("metric").get(name)
    return f"{name}_function" if owner and registry.is_built_in(owner) else name


def _folder_name(name: str) -> str:
    name = normalize("NFC", name)
    if not re.fullmatch(r"\w[\w.\- ]{0,99}", name):
        raise ValueError("a name is up to 100 letters, digits, spaces, dots, dashes or underscores")
    return name


def name_from(text: str) -> str:
    """A legal name for a study, from the name of a file."""
    stem = normalize("NFC", Path(text).name.partition(".")[0])
    return re.sub(r"[^\w\-]+", "-", stem).strip("-")[:100] or "study"


def dataset_name(source: Any) -> str:
    if isinstance(source, Mapping):
        source = source.get("path") or source.get("name")
    return name_from(str(source))


class Range(Config):
    low: int | float
    high: int | float
    log: bool = False
    step: Annotated[int | float, Field(gt=0)] | None = None

    def __str__(self) -> str:
        return (
            f"{self.low} to {self.high}{' (log)' * self.log}{f' by {self.step}' * bool(self.step)}"
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high})")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range needs low above 0, and takes no step")
        return self


Dimension = Annotated[
    Annotated[Range, Tag("a range")] | Annotated[list[Any], Field(min_length=1), Tag("a choice")],
    Discriminator(
        lambda value: {dict: "a range", Range: "a range", list: "a choice"}.get(type(value)),
        custom_error_type="dimension",
        custom_error_message="Give {low: ..., high: ...} or a list of choices",
    ),
]
Parameters = Annotated[
    dict[str, Any], BeforeValidator(lambda value: _plain(_with_listed_rates(value)))
]
Dimensions = Annotated[dict[str, Dimension], BeforeValidator(lambda value: _plain(value))]
MetricSpec = Annotated[str | dict[str, Any], BeforeValidator(lambda value: _plain(value, "metric"))]
DataSource = Annotated[str | dict[str, Any], BeforeValidator(lambda value: _plain(value))]
Name = Annotated[str, AfterValidator(_folder_name)]
OptunaPart = Annotated[Any, PlainSerializer(spec_of)]  # see optuna_parts.py
FoldCount = Annotated[int, Field(ge=1, le=1000)]  # 1 is a single validation part


class StudyConfig(Config):
    shipped: ClassVar[str]  # the folder of the configs of this kind that come with gbbench

    metric: Any = None
    folds: Any = 5
    test_size: Annotated[float, Field(gt=0, lt=1)] = 0.2
    split: Literal["auto", "random", "stratified", "grouped", "time"] = "auto"
    time_column: str | None = None
    sampler: OptunaPart = "tpe"
    pruner: OptunaPart = None
    parallel: Annotated[int, Field(ge=1, le=10_000)] = 8
    pruning: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    plugins: list[Path] = []

    @model_validator(mode="after")
    def _check_plan(self) -> Self:
        if self.time_column and self.split != "time":
            raise ValueError("time_column needs `split: time`")
        if self.pruning and self.folds == 1:
            raise ValueError("pruning stops a trial between folds, so it needs at least 2")
        if self.pruning and self.pruner is not None:
            raise ValueError("give either `pruning` or a `pruner`, not both")
        return self

    @property
    def n_folds(self) -> int:
        return self.folds

    @property
    def sampler_name(self) -> str:
        return _name_of(self.sampler)

    @property
    def pruned_by(self) -> str:
        return "" if self.pruner is None else f" and pruned by {_name_of(self.pruner)}"

    def plain(self, without: set[str] | None = None) -> dict[str, Any]:
        return json.loads(self.model_dump_json(exclude=without, exclude_none=True))


def _name_of(part: Any) -> str:
    spec = spec_of(part)
    return spec["name"] if isinstance(spec, dict) else spec


Study = TypeVar("Study", bound=StudyConfig)
Source = str | os.PathLike[str] | Mapping[str, Any]


def read_study(source: Source, model: type[Study], changes: Mapping[str, Any]) -> Study:
    """A config from a file or a mapping, with `changes` applied and its plug-ins loaded."""
    if isinstance(source, Mapping):
        settings, label = dict(source), "the config"
    else:
        file = _config_file(Path(source), bundled("configs") / model.shipped)
        settings, label = {"name": name_from(file.name), **read_yaml(file)}, str(file)
        settings = _anchored(settings, file.parent)
    if isinstance(own := settings.get("plugins"), list) and "plugins" in changes:
        changes = {**changes, "plugins": [*own, *changes["plugins"]]}
    config = validated(_anchored({**settings, **changes}, Path()), model, label)
    for plugin in config.plugins:
        load_plugin(plugin)
    return config


def _config_file(given: Path, shipped: Path) -> Path:
    """A bare word that is no file names one of the shipped configs."""
    if given.is_file() or given.stem != str(given):
        return given
    known = {file.stem: file for file in shipped.glob("*.yaml")}
    if given.stem not in known:
        raise unknown("config", given.stem, known)
    return known[given.stem]


def _anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make absolute the paths of the plug-ins and data that are found in `folder`."""

    def anchor(value: Any, is_path: bool = False) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        if isinstance(value, Mapping) and "path" in value:
            return {**value, "path": anchor(value["path"], is_path=True)}
        # A bare word may be a built-in table, whatever lies beside the config.
        if isinstance(value, str | Path) and (is_path or not str(value).isidentifier()):
            return str((folder / value).resolve()) if (folder / value).exists() else value
        return value

    with_paths = ("plugins", "dataset", "datasets", "test")
    return {key: anchor(value) if key in with_paths else value for key, value in settings.items()}
