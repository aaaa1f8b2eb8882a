"""The frame that a logged model is given, read as `gbbench predict` reads a file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

from gbbench.data.encoding.schema import Schema
from gbbench.data.offsets import Offset
from gbbench.data.readers.later_file import LaterFile
from gbbench.data.readers.spec import DataSpec, Layout
from gbbench.data.readers.table import PLACE, Table, position_name
from gbbench.errors import InputError


def requested_table(X: object, schema: Schema) -> object:
    """What MLflow makes of a request, as a table. JSON has no durations, so they come as text."""
    if isinstance(X, pd.DataFrame) and len(X) == 1 and all(type(c) is list for c in X.iloc[0]):
        X = X.iloc[0].to_dict()  # MLflow takes columns that are all lists of text for one row
    if isinstance(X, dict):
        X = pd.DataFrame(
            {name: np.atleast_1d(np.array(cells, object)) for name, cells in X.items()}
        )
    elif isinstance(X, list) and X and isinstance(X[0], dict):
        X = pd.DataFrame(X).map(lambda cell: np.asarray(cell).item())
    if not isinstance(X, pd.DataFrame):
        return X
    # A file's reader knows the other spellings.
    read = partial(_duration, "-?P" if schema.layout.get("columns") else r".*\D")
    names = [n for at, n in enumerate(schema.names or ()) if schema.feature(at).kind == "duration"]
    return X.assign(**{name: X[name].map(read) for name in names if name in X})


def _duration(pattern: str, cell: object) -> object:
    """Text that is no duration stays, for the model to name."""
    with suppress(ValueError):
        return pd.Timedelta(cell) if isinstance(cell, str) and re.match(pattern, cell) else cell
    return cell


def read_like_training(X: object, schema: Schema, offset: Offset | None = None) -> object:
    """Arrays, and frames for a model that was not trained on a table's file, stay as they are."""
    layout = Layout.of(schema.layout)
    if not (layout.columns and isinstance(X, pd.DataFrame | pl.DataFrame)):
        return X
    table = _Frame(X, layout.separator)
    (features,) = LaterFile(DataSpec(path=table.name), schema, table).batches(offset)
    return features


class _Frame(Table):
    """It takes the training file's separator, so that its text follows that file's conventions."""

    name = "The frame"

    def __init__(self, frame: pd.DataFrame | pl.DataFrame, separator: str | None) -> None:
        self.frame, self.separator = frame, separator
        positions = range(frame.shape[1])
        self.has_header = list(frame.columns) != list(positions)
        names = map(str, frame.columns) if self.has_header else map(position_name, positions)
        self.columns = list(names)

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        labels = dict(zip(self.columns, self.frame.columns, strict=True))
        if repeated := {name for name, n in Counter(self.columns).items() if n > 1} & set(columns):
            raise InputError(f"Several columns are named {min(repeated)!r}. Rename them.")
        cells = [self._cells(self.frame[labels[name]]).alias(name) for name in columns]
        yield pl.DataFrame([*cells, pl.int_range(1, len(self.frame) + 1, eager=True).alias(PLACE)])

    def _cells(self, column: pd.Series | pl.Series) -> pl.Series:
        if isinstance(column, pd.Series):
            is_text = pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer", "categorical")
            column = pl.Series(column.astype("string") if is_text else column)
        if self.separator and column.dtype == pl.String:
            return column.str.strip_chars().replace("", None)
        return column
