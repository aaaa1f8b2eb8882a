"""The one way in: a built-in name, a file or openml:ID becomes a Dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset, DatasetSource
from gbbench.data.encoding.columns import is_frame
from gbbench.data.encoding.matrix import is_sparse
from gbbench.data.readers.cells import has_value
from gbbench.data.readers.outcomes import labelled_libsvm, with_task
from gbbench.data.readers.sources import open_source
from gbbench.data.readers.spec import SINGLE_ROLES, DataSpec, Layout, targets_of
from gbbench.data.readers.table import Expected, FrameTable, is_position, position_name
from gbbench.data.readers.text import TextFile
from gbbench.data.readers.training_file import read_table
from gbbench.errors import InputError

__all__ = ["DataSpec", "load_dataset"]

_COLUMN_OPTIONS = ("target", *SINGLE_ROLES, "columns", "drop", "categorical")


def load_dataset(
    source: object,
    target: str | int | Sequence[str | int] | None = None,
    *,
    stream: bool | None = False,
    **options: object,
) -> Dataset:
    """Load a name, a path, openml:ID or a `DataSpec`. The options are the fields of `DataSpec`.

    With `stream=True` the features of a table's file stay on disk, as `Batches`. With
    `stream=None` they do so if the file is large.
    """
    if isinstance(source, Dataset):
        return source
    if isinstance(source, DatasetSource):
        return source.load()
    spec = DataSpec.of(source, target=target, **options)
    is_amount = spec.exposure is not None or "event" in spec.columns  # a count, or a time
    if is_amount and spec.task is None and spec.query is None:
        spec = DataSpec.of(spec, task="regression")
    named = [*spec.roles.values(), *spec.drop, *spec.categorical]
    names = [str(column) for column in named if not is_position(column)]
    opened = open_source(spec, Expected(names))
    if isinstance(opened, Dataset):
        return _adapt(opened, spec)
    if isinstance(opened, TextFile):
        _refuse_column_options(spec, f"the LibSVM file {opened.path}")
        dataset = replace(labelled_libsvm(opened), layout=Layout(libsvm=True).model_dump())
        target_name = "label"
    else:
        dataset = read_table(opened, spec, stream)
        target_name = dataset.layout["roles"]["target"]
        if (
            spec.task is None
            and (dataset.groups is None or spec.group)
            and target_name in opened.categorical
            and dataset.y.ndim == 1
        ):
            spec = spec.model_copy(update={"task": "classification"})
    has_queries = dataset.groups is not None and spec.group is None
    dataset = with_task(dataset, spec, target_name, has_queries)
    return replace(dataset, name=Path(str(spec.path)).name.partition(".")[0] or "data")


def _adapt(dataset: Dataset, spec: DataSpec) -> Dataset:
    """A finished dataset, changed as the options ask."""
    if is_sparse(dataset.X):
        _refuse_column_options(spec, f"the sparse dataset {dataset.name}")
    elif _column_options(spec):
        dataset = _reread(dataset, spec)
    elif spec.task is None:
        return dataset
    keeps_task = spec.task is None and spec.target in (None, "target") and spec.query is None
    spec = spec.model_copy(update={"task": dataset.task}) if keeps_task else spec
    return with_task(dataset, spec, str(spec.target or "target"), spec.query is not None)


def _reread(dataset: Dataset, spec: DataSpec) -> Dataset:
    X = dataset.X
    names = None if is_frame(X) else list(map(position_name, range(X.shape[1])))
    frame = pl.DataFrame(X, schema=names, orient=None if is_frame(X) else "row")
    if dataset.y.ndim == 1:
        frame = frame.with_columns(target=pl.Series(dataset.y.tolist()))
    else:
        several = {f"target_{k}": y for k, y in enumerate(dataset.y.T)}
        frame = frame.with_columns(**several)
        spec = DataSpec.of(spec, target=[*several] if spec.target is None else None)
    table = FrameTable(dataset.name, frame, "target")
    read = read_table(table, spec, stream=False)
    if len(read.y) < len(dataset.y):  # another column is the target, and has gaps
        targets = frame[targets_of(read.layout["roles"])]
        present = [has_value(target, False, read.y.dtype == object) for target in targets]
        dataset = dataset.take(np.all(present, axis=0))
    with_margin = read if read.offset else dataset
    return replace(
        read,
        task=dataset.task,
        weight=dataset.weight if read.weight is None else read.weight,
        groups=dataset.groups if read.groups is None else read.groups,
        columns={**dataset.columns, **read.columns},
        base_margin=with_margin.base_margin,
        offset=with_margin.offset,
    )


def _column_options(spec: DataSpec) -> list[str]:
    return [option for option in _COLUMN_OPTIONS if getattr(spec, option) not in (None, (), {})]


def _refuse_column_options(spec: DataSpec, what: str) -> None:
    for option in _column_options(spec):
        if option != "target" or str(spec.target) not in ("0", "label", "target"):
            raise InputError(
                f"The option {option} names a column, but {what} has no named columns."
            )
