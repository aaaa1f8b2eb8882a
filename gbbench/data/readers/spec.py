"""Where a dataset comes from and what its columns are for, as written in a config."""

import os
from collections.abc import Mapping
from numbers import Number
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from gbbench.data.dataset import Task
from gbbench.data.offsets import Offset
from gbbench.errors import InputError, unknown
from gbbench.registry import components

OPENML = "openml:"
SINGLE_ROLES = ("weight", "query", "group", "offset", "exposure")
# The file's column for each of those, for "target", "target 2" and so on, and for "column NAME".
Roles = dict[str, str]
DecimalMark = Literal[".", ","]
# A column's name, or its position: 0 is the first and -1 the last.
ColumnKey = str | int
ColumnKeys = Annotated[
    tuple[ColumnKey, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, ColumnKey) else given),
]
Separator = Annotated[
    str,
    BeforeValidator(lambda given: "\t" if given in ("tab", r"\t") else given),
    Field(pattern=r'^[^"\r\n]$'),
]


def _one_or_several(given: object) -> object:
    if not isinstance(given, list | tuple):
        return given
    return tuple(given) if len(given) > 1 else next(iter(given), None)


def _by_name(given: object) -> object:
    """`event=status`, or `event` where the file has that name too, as a mapping."""
    if isinstance(given, str) or (isinstance(given, list | tuple) and {*map(type, given)} <= {str}):
        items = [given] if isinstance(given, str) else given
        pairs = [(item.partition("=")[0].strip(), item.split("=", 1)[-1].strip()) for item in items]
        if len(given := dict(pairs)) < len(pairs):
            raise ValueError("a name is given twice")
    for name in given if isinstance(given, Mapping) else ():
        if not str(name).isidentifier():
            raise ValueError(f"{name!r} cannot name an argument of a loss. Write NAME=COLUMN")
    return given


class DataSpec(BaseModel):
    """`credit`, `my.csv`, `openml:31`, `{name: moons, rows: 500}` or `{path: a.csv, target: y}`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str | None = None  # a registered dataset...
    parameters: dict[str, Any] = {}  # ...and its parameters, which may also stand beside the name
    path: str | None = None  # a file, a folder of Parquet files, or openml:ID
    sheet: ColumnKey | None = None  # of a workbook

    target: Annotated[ColumnKey | ColumnKeys | None, BeforeValidator(_one_or_several)] = None
    weight: ColumnKey | None = None
    query: ColumnKey | None = None  # rows ranked together
    group: ColumnKey | None = None  # rows that validation keeps together
    offset: ColumnKey | None = None  # added to the raw score
    exposure: ColumnKey | None = None  # its logarithm is the offset
    columns: Annotated[dict[str, ColumnKey], BeforeValidator(_by_name)] = {}  # for losses, metrics
    drop: ColumnKeys = ()
    categorical: ColumnKeys = ()
    task: Task | Literal["classification"] | None = None

    # How a text file is written. Each is worked out from the file when it is not given.
    header: bool | None = None
    separator: Separator | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    encoding: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_short_forms(cls, given: object) -> object:
        if isinstance(given, str | os.PathLike):
            given = _locate(given)
        if not isinstance(given, Mapping):
            return given
        fields = {key: value for key, value in given.items() if key in cls.model_fields}
        others = {key: value for key, value in given.items() if key not in cls.model_fields}
        if fields.get("name") is not None and isinstance(fields.get("columns"), Number):
            others["columns"] = fields.pop("columns")  # how many a generator makes
        if "column" in others:  # as on the command line
            fields["columns"] = others.pop("column")
        if (fields.get("name") is None) == (fields.get("path") is None):
            raise InputError("A dataset needs either a name or a path.")
        if fields.get("name") is not None:
            return {**fields, "parameters": {**fields.get("parameters", {}), **others}}
        if others:
            raise unknown("data option", next(iter(others)), cls.model_fields)
        path = fields["path"]
        return {**fields, "path": os.fspath(path) if isinstance(path, os.PathLike) else path}

    @property
    def roles(self) -> dict[str, ColumnKey]:
        """The columns that were named for each of the `Roles`."""
        first, *more = self.target if isinstance(self.target, tuple) else (self.target,)
        given = {"target": first} | {f"target {n}": key for n, key in enumerate(more, 2)}
        given |= {role: getattr(self, role) for role in SINGLE_ROLES}
        given |= {f"column {name}": key for name, key in self.columns.items()}
        return {role: key for role, key in given.items() if key is not None}

    @property
    def format_options(self) -> dict[str, Any]:
        return self.model_dump(include={"header", "separator", "decimal", "day_first", "encoding"})

    @classmethod
    def of(cls, source: object, **options: object) -> "DataSpec":
        """The spec of any source, with those of `options` that are not None laid over it."""
        if isinstance(source, cls):
            source = source.model_dump(exclude_defaults=True)
        elif isinstance(source, str | os.PathLike):
            source = _locate(source)
        if not isinstance(source, Mapping):
            raise InputError(f"A dataset is a name, a path or a mapping, not {source!r}.")
        given = {key: value for key, value in options.items() if value is not None}
        try:
            return cls.model_validate({**source, **given})
        except ValidationError as error:
            fault = error.errors()[0]
            if not fault["loc"]:
                raise InputError(str(fault["ctx"]["error"])) from None
            cause = fault["msg"].removeprefix("Value error, ")
            raise InputError(f"Invalid data option {fault['loc'][0]}: {cause}.") from None


class Layout(BaseModel):
    """How the training file was written. The model keeps it, to read later files the same way."""

    model_config = ConfigDict(frozen=True)

    libsvm: bool = False
    header: bool = True
    columns: list[str] = []
    roles: Roles = {}
    separator: str | None = None
    code_page: str | None = None  # the encoding, if it was not Unicode
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    percent: list[str] = []  # columns whose numbers end in %

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Layout":
        try:
            return cls.model_validate(stored)
        except ValidationError:
            raise InputError("The model's record of its training file is damaged.") from None


def targets_of(roles: Roles) -> list[str]:
    return [name for role, name in roles.items() if role.startswith("target")]


def offset_of(roles: Roles) -> Offset | None:
    name = roles.get("offset", roles.get("exposure"))
    return None if name is None else Offset(name, "exposure" in roles)


def _locate(source: str | os.PathLike[str]) -> dict[str, str]:
    text = os.fspath(source)
    if not isinstance(source, str) or text.startswith(OPENML) or Path(text).is_file():
        return {"path": text}
    is_name = (text.isidentifier() and not Path(text).is_dir()) or text in components("dataset")
    return {"name" if is_name else "path": text}
