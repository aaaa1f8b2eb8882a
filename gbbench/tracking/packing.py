"""A model with all that MLflow shows of it, as plain data.

It is made where the model's parts are registered, and can be logged by any process.
"""

import copy
import hashlib
import os
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from modulefinder import ModuleFinder
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

import gbbench
from gbbench.data.encoding.matrix import AnyTable
from gbbench.data.encoding.schema import Schema
from gbbench.errors import InputError
from gbbench.registry import components, is_built_in
from gbbench.tracking import inputs
from gbbench.tracking.values import as_text

if TYPE_CHECKING:
    from gbbench.data.dataset import Dataset
    from gbbench.estimators.base import GBEstimator

MODEL_FILE = "model.gbb"
DATA, CODE = "data/gbbench", "code"
_MLFLOW_TYPES = {"number": "double", "boolean": "boolean", "date": "datetime"}


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # in MLflow's words
    required: bool = True


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class TrainingData:
    name: str
    digest: str
    file: Path | None
    rows: int
    columns: list[Column]


@dataclass(frozen=True)
class PackedModel:
    files: dict[str, bytes]  # by their paths in MLflow's folder
    digest: str  # of the model's own file
    task: str
    settings: dict[str, str]
    classes: list[inputs.Cell] | None
    takes: list[Column] | Tensor | None  # None where only the model can match the columns
    gives: Tensor
    example: list[list[inputs.Cell]]
    example_columns: list[str] | None
    data: TrainingData | None


def pack(
    model: "GBEstimator | Path",
    plugins: Iterable[str | os.PathLike[str]] = (),
    data: "Dataset | None" = None,
    data_hash: str | None = None,
    data_file: str | None = None,
    example: object = None,
) -> PackedModel:
    """The example is the first rows of `example`, or else of `data`. `data_hash` spares hashing."""
    estimator = gbbench.load(model) if isinstance(model, Path) else model
    content = model.read_bytes() if isinstance(model, Path) else _saved(model)
    fitted, plugins = estimator.model_, [Path(plugin).resolve() for plugin in plugins]
    files = {f"{DATA}/{MODEL_FILE}": content} | _plugin_files(plugins)
    files |= _link_files(estimator, plugins)
    for encoder, _ in fitted.encoding.encoders if fitted.encoding else ():
        home = getattr(sys.modules.get(type(encoder).__module__), "__file__", None)
        if not (is_built_in(type(encoder)) or (home and Path(home).resolve() in plugins)):
            warnings.warn(
                f"The logged model loads only where the encoder {encoder.label} is registered. "
                "Register it in a file of its own, and name that among the plugins.",
                stacklevel=3,
            )

    example = data.X if example is None and data is not None else example
    X, margin = None, None
    if example is not None:
        X, margin = inputs.split_margin(fitted, inputs.first_rows(example))
    schema, margins = fitted.schema, inputs.margin_columns(fitted)
    if schema.names is None and schema.n_features > inputs.EXAMPLE_CELLS:
        from scipy.sparse import csr_array

        rows, cells = csr_array((1, schema.n_features)) if X is None else X, []
    else:
        rows = inputs.typed_rows(schema, X)[: max(1, inputs.EXAMPLE_CELLS // schema.n_features)]
        neutral = float(bool(fitted.offset and fitted.offset.is_exposure))
        margin = (
            np.full((len(rows), len(margins)), neutral) if margin is None else margin.astype(float)
        )
        whole = np.hstack([rows, margin[: len(rows)]])
        cells = [list(map(inputs.in_json, row)) for row in whole]

    takes: list[Column] | Tensor | None
    if schema.names is None:
        width = schema.n_features + len(margins)
        takes, names = Tensor(_array_type(schema, None if margins else X), (-1, width)), None
    else:
        columns = _columns(schema, cells) + [Column(name, "any") for name in margins]
        names = [column.name for column in columns if column.required]
        cells = [
            [cell for cell, c in zip(row, columns, strict=True) if c.required] for row in cells
        ]
        takes = columns if _is_matched_by_name(schema) else None
    return PackedModel(
        files,
        digest_of(content),
        fitted.task,
        as_text(estimator.settings_),
        None if fitted.classes is None else fitted.classes.tolist(),
        takes,
        _output(estimator, rows),
        cells,
        names,
        None if data is None else _training_data(data, data_hash, data_file, schema),
    )


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _saved(estimator: "GBEstimator") -> bytes:
    with TemporaryDirectory() as scratch:
        estimator.save(file := Path(scratch, MODEL_FILE))
        return file.read_bytes()


def _plugin_files(plugins: list[Path]) -> dict[str, bytes]:
    """Each plug-in, and the files beside it that it imports."""
    files = {}
    for number, plugin in enumerate(plugins):
        files[f"{DATA}/{number:03}_{plugin.name}"] = plugin.read_bytes()
        finder = ModuleFinder([str(plugin.parent)], excludes=["gbbench"])
        finder.run_script(str(plugin))
        found = {Path(file) for m in finder.modules.values() if (file := vars(m)["__file__"])}
        for file in found - {plugin}:
            files[f"{CODE}/{file.relative_to(plugin.parent).as_posix()}"] = file.read_bytes()
    return files


def _link_files(estimator: "GBEstimator", plugins: list[Path]) -> dict[str, bytes]:
    """For a user's loss that no plug-in registers: its link, and the model with that instead."""
    from gbbench.tracking.link_code import stand_in

    model, kind = estimator.model_, type(estimator.model_.loss)
    if is_built_in(kind):
        return {}
    is_registered = components("loss").get(model.loss.label) is kind
    home = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if is_registered and home and Path(home).resolve() in plugins:
        return {}
    if found := stand_in(model.loss, model.start):
        (portable := copy.copy(estimator)).model_ = replace(model, loss=found[0])
        return {f"{DATA}/{MODEL_FILE}": _saved(portable), f"{DATA}/link.py": found[1].encode()}
    problem = f"The inverse_link of the loss {model.loss.label} cannot be copied from its source"
    remedy = "Register the loss in a file of its own, and name that among the plugins."
    if not is_registered:
        raise InputError(f"{problem}. {remedy}")
    message = f"{problem}, so the logged model loads only where it is registered. {remedy}"
    warnings.warn(message, stacklevel=4)
    return {}


def _columns(schema: Schema, rows: list[list[inputs.Cell]]) -> list[Column]:
    """Most are `any`, which leaves the check to the model.

    MLflow would refuse a gap in a `long`, integers for a `double` and categories for a `string`,
    and would read 03/04 in a `datetime` month first. It is much quicker over a `double`, though,
    so that is declared for fractions, unless a text file may spell them in its own way.
    """
    columns = []
    for at, name in enumerate(schema.names or ()):
        has_fractions = any(isinstance(cell := row[at], float) and cell % 1 for row in rows)
        kind = "double" if has_fractions and not schema.layout.get("separator") else "any"
        columns.append(Column(name, kind, schema.feature(at).kind != "unused"))
    return columns


def _is_matched_by_name(schema: Schema) -> bool:
    """Not a file without a header, nor a frame whose labels may be numbers rather than text."""
    if schema.layout.get("columns"):
        return schema.layout.get("header", True)
    return not any(name.isdecimal() for name in schema.names or ())


def _array_type(schema: Schema, X: "AnyTable | None") -> str:
    """MLflow takes arrays of this one type."""
    if any(feature.kind != "boolean" for feature in schema.typed.values()):
        return "object"
    dtype = np.dtype(getattr(X, "dtype", float))
    return dtype.name if dtype.kind in "biuf" else "object"


def _output(estimator: "GBEstimator", rows: AnyTable) -> Tensor:
    """Predicted without the rounds, which change no type or shape and would load the kernels."""
    (bare := copy.copy(estimator)).model_ = estimator.model_.first(0)
    output = bare.predict(rows, base_margin=0 if bare.model_.needs_margin else None)
    return Tensor(
        "str" if output.dtype.kind in "OUT" else output.dtype.name, (-1, *output.shape[1:])
    )


def _training_data(
    data: "Dataset", digest: str | None, path: str | None, schema: Schema
) -> TrainingData:
    columns = [
        Column(name, _MLFLOW_TYPES.get(schema.feature(at).kind, "string"))
        for at, name in enumerate(schema.names or ())
    ]
    file = Path(path).resolve() if path and Path(path).is_file() else None
    name = data.name or "dataset"
    return TrainingData(name, digest or data.fingerprint(), file, len(data.y), columns)
