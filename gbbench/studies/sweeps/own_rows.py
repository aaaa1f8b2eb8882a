"""A sweep's folds and test rows, where the user brings either."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.data.encoding.matrix import is_instance
from gbbench.data.encoding.schema import Schema
from gbbench.data.readers.later_file import LaterFile
from gbbench.data.readers.spec import DataSpec
from gbbench.data.splits import Positions, Splits, split_rows
from gbbench.errors import InputError, unknown
from gbbench.studies.sweeps.config import SweepConfig

Folds = list[tuple[Positions, Positions]]
MOST_FOLDS = 1000
TEST, NEVER_VALIDATED = "test", ("-1", "", "nan")  # in a fold column


def divide(config: SweepConfig, data: Dataset) -> tuple[Dataset, Splits, Dataset | None]:
    """The data less its fold column, its splits, and the rows of a test file."""
    folds, marked = None, None
    if config.fold_column:
        data, folds, marked = _from_column(data, config.fold_column)
    elif isinstance(config.folds, list):
        folds = [_positions(pair, len(data.y)) for pair in config.folds]
    test = None if config.test is None else _test_like(data, config.test)
    if not config.has_own_folds:
        return data, split_rows(data, config, tested=test is None), test
    if type(config.folds).__name__ == "TimeSeriesSplit" and config.split == "auto":
        config = config.model_copy(update={"split": "time"})  # or the test would precede a fold
    splits = split_rows(data, config, tested=test is None)
    if marked is not None and marked.any():
        if test is not None:
            raise InputError(f"Give either a `test`, or rows whose fold is {TEST!r}, not both.")
        splits = replace(splits, tuning=np.flatnonzero(~marked), test=np.flatnonzero(marked))
    if folds is None:
        folds = _from_splitter(config.folds, data, splits.tuning)
    folds = [(np.setdiff1d(a, splits.test), np.setdiff1d(b, splits.test)) for a, b in folds]
    _check(folds, data)
    return data, replace(splits, folds=folds), test


def data_hash(config: SweepConfig, data: Dataset, splits: Splits, test: Dataset | None) -> str:
    """Of the data, and of whatever else the user gave that the config does not spell out."""
    parts = [test.fingerprint().encode()] if test else []
    if config.has_own_folds:
        rows = [splits.test, *(part for fold in splits.folds for part in fold)]
        parts += [hashlib.sha256(part.astype(np.int64).tobytes()).digest() for part in rows]
    whole = data.fingerprint()
    return hashlib.sha256(b"".join([whole.encode(), *parts])).hexdigest()[:16] if parts else whole


def _from_column(data: Dataset, name: str) -> tuple[Dataset, Folds, np.ndarray]:
    if name not in (columns := list(getattr(data.X, "columns", []))):
        if name in data.left_out:
            raise InputError(f"The fold_column {name!r} was left out: {data.left_out[name]}.")
        raise unknown("fold_column", name, columns)
    words = pl.Series(data.X[name]).cast(pl.String).str.to_lowercase().str.strip_suffix(".0")
    fold = words.fill_null("").to_numpy()
    if len(names := sorted(set(fold) - {TEST, *NEVER_VALIDATED})) > MOST_FOLDS:
        raise InputError(f"The fold_column {name!r} has over {MOST_FOLDS:,} different values.")
    folds = [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in names]
    is_pandas = is_instance(data.X, "pandas", "DataFrame")
    X = data.X.drop(columns=name) if is_pandas else data.X.drop(name)
    return replace(data, X=X), folds, fold == TEST


def _positions(pair: Any, n_rows: int) -> tuple[Positions, Positions]:
    try:
        train, valid = (np.arange(n_rows)[np.asarray(part)] for part in pair)
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"In folds: each is a pair of training and validation rows, by position ({error})."
        ) from None
    return train, valid


def _from_splitter(splitter: Any, data: Dataset, tuning: Positions) -> Folds:
    # Its entries stand for the rows as they were given.
    tuning = np.arange(len(data.y)) if type(splitter).__name__ == "PredefinedSplit" else tuning
    rows = data.take(tuning)
    try:
        return [(tuning[a], tuning[b]) for a, b in splitter.split(rows.X, rows.y, rows.groups)]
    except (TypeError, ValueError) as error:
        lacks_groups = data.groups is None and "'groups'" in str(error)
        hint = " Name their column with the dataset's `group`." * lacks_groups
        raise InputError(f"In folds: {error}{hint}") from None


def _check(folds: Folds, data: Dataset) -> None:
    if not 1 <= len(folds) <= MOST_FOLDS:
        raise InputError(f"A sweep takes 1 to {MOST_FOLDS:,} folds, and these are {len(folds):,}.")
    for number, (train, valid) in enumerate(folds, 1):
        ids = np.arange(len(data.y)) if data.groups is None else data.groups
        if not (len(train) and len(valid)):
            raise InputError(
                f"Fold {number} has no rows to {'validate' if len(train) else 'train'} on."
            )
        if np.isin(ids[valid], ids[train]).any():
            what = "rows" if data.groups is None else "groups"
            raise InputError(f"Fold {number} validates on {what} that it also trains on.")
        if data.has_classes and len(lacking := np.setdiff1d(data.y, data.y[train])):
            raise InputError(f"Fold {number} has no training row of the class {lacking[0]}.")


def _test_like(data: Dataset, source: Any) -> Dataset:
    """A file is read by the types of the training file, as `gbbench predict` would read it."""
    schema = replace(Schema.infer(data.X), layout=data.layout)
    try:
        if not isinstance(test := source, Dataset):
            test = LaterFile(DataSpec.of(source), schema).labelled_like(data)
        if test.has_classes != data.has_classes or (test.queries is None) != (data.queries is None):
            raise InputError(f"its task is {test.task}, and that of the data {data.task}.")
        if test.y.shape[1:] != data.y.shape[1:]:
            raise InputError(
                f"its y has shape {test.y.shape}, and that of the data {data.y.shape}."
            )
        if data.has_classes and (unseen := {*test.y.ravel().tolist()} - {*data.y.ravel().tolist()}):
            raise InputError(f"the class {min(unseen)} is not in the data.")
        for name in sorted(data.columns.keys() - test.columns.keys()):
            raise InputError(f"it lacks the column {name!r}.")
        if (test.base_margin is None) != (data.base_margin is None):
            raise InputError("it must have an offset or base_margin if, and only if, the data has.")
        schema.encode(test.X)
        if test.fingerprint() == data.fingerprint():
            raise InputError("it holds the same rows as the data, which the model is fitted on.")
    except InputError as error:
        raise InputError(f"In test: {error}") from None
    return replace(test, task=data.task)
