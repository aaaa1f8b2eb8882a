"""The frame that a logged model is given, read as `gbbench predict` reads a file."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd
import polars as pl

from gbbench.data.encoding.schema import Schema
from gbbench.data.readers.cells import Cells
from gbbench.data.readers.later_file import LaterFile
from gbbench.data.readers.spec import DataSpec, Layout
from gbbench.data.readers.table import PLACE, Table, position_name
from gbbench.errors import InputError


def read_like_training(X: object, schema: Schema) -> object:
    """Arrays, and frames for a model that was not trained on a table's file, stay as they are."""
    if not (Layout.of(schema.layout).columns and isinstance(X, pd.DataFrame | pl.DataFrame)):
        return X
    (features,) = _LaterFrame(X, schema).batches()
    return features


class _LaterFrame(LaterFile):
    def __init__(self, frame: pd.DataFrame | pl.DataFrame, schema: Schema) -> None:
        self.schema, self.layout, self.unseen = schema, Layout.of(schema.layout), Counter()
        self.names, self.is_named = schema.names or [], self.layout.header
        self.source = table = _Frame(frame, self.layout.separator)
        self.spec = DataSpec(path=table.name)
        self.cells = Cells(table, self.spec, self.layout)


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

    def fault(self, place: int, problem: str) -> InputError:
        return InputError(f"{self.name}, row {place}: {problem}")
