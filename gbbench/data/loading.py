"""The one way in: a built-in name, a file or openml:ID becomes a Dataset."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset, DatasetSource
from gbbench.data.encoding.columns import is_frame
from gbbench.data.encoding.matrix import is_sparse
from gbbench.data.readers.libsvm import query_ids, read_libsvm
from gbbench.data.readers.outcomes import with_task
from gbbench.data.readers.sources import open_source
from gbbench.data.readers.spec import DataSpec, Layout
from gbbench.data.readers.table import Expected, FrameTable, is_position, position_name
from gbbench.data.readers.text import TextFile
from gbbench.data.readers.training_file import read_table
from gbbench.errors import InputError

__all__ = ["DataSpec", "load_dataset"]

_COLUMN_OPTIONS = ("target", "weight", "query", "group", "drop", "categorical")


def load_dataset(
    source: object,
    target: str | int | None = None,
    *,
    stream: bool | None = False,
    **options: object,
) -> Dataset:
    """Load a name, a path, openml:ID or a `DataSpec`. The options are the fields of `DataSpec`.

    With `stream=True` the features of a CSV or Parquet file stay on disk, as `Batches`. With
    `stream=None` they do so if the file is large.
    """
    if isinstance(source, Dataset):
        return source
    if isinstance(source, DatasetSource):
        return source.load()
    spec = DataSpec.of(source, target=target, **options)
    named = [spec.target, spec.weight, spec.query, spec.group, *spec.drop, *spec.categorical]
    names = [str(column) for column in named if column is not None and not is_position(column)]
    opened = open_source(spec, Expected(names))
    if isinstance(opened, Dataset):
        return _adapt(opened, spec)
    if isinstance(opened, TextFile):
        dataset, target_name = _load_libsvm(opened, spec), "label"
        has_queries = dataset.groups is not None
    else:
        dataset = read_table(opened, spec, stream)
        target_name, has_queries = dataset.layout["roles"]["target"], spec.query is not None
    if dataset.groups is None:
        ids = query_ids(Path(dataset.name), len(dataset.y))
        dataset, has_queries = replace(dataset, groups=ids), ids is not None
    dataset = with_task(dataset, spec, target_name, has_queries)
    return replace(dataset, name=Path(dataset.name).name.partition(".")[0] or "data")


def _load_libsvm(file: TextFile, spec: DataSpec) -> Dataset:
    _refuse_column_options(spec, f"the LibSVM file {file.path}")
    dataset = read_libsvm(file)
    for row in np.flatnonzero(~np.isfinite(dataset.y))[:1]:
        raise InputError(f"{file.path}, row {row + 1}: the label is {dataset.y[row]}.")
    return replace(dataset, layout=Layout(libsvm=True).model_dump())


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
    frame = frame.with_columns(target=pl.Series(dataset.y.tolist()))
    read = read_table(FrameTable(dataset.name, frame, "target"), spec, stream=False)
    return replace(
        read,
        task=dataset.task,
        weight=dataset.weight if read.weight is None else read.weight,
        groups=dataset.groups if read.groups is None else read.groups,
    )


def _column_options(spec: DataSpec) -> list[str]:
    return [option for option in _COLUMN_OPTIONS if getattr(spec, option) not in (None, ())]


def _refuse_column_options(spec: DataSpec, what: str) -> None:
    for option in _column_options(spec):
        if option != "target" or str(spec.target) not in ("0", "label", "target"):
            raise InputError(
                f"The option {option} names a column, but {what} has no named columns."
            )
