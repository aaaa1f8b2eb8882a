"""A column of the table that is added to the raw score, and is no feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbbench.data.encoding.columns import Numbers, as_table, named_columns, read_column
from gbbench.data.encoding.matrix import is_instance
from gbbench.errors import InputError


@dataclass(frozen=True)
class Offset:
    column: str
    is_exposure: bool = False  # the offset is the column's logarithm

    def __str__(self) -> str:
        return f"the {'exposure' if self.is_exposure else 'offset'} column {self.column!r}"

    def margin(self, values: np.ndarray) -> np.ndarray:
        """The column's values as a `base_margin`."""
        allowed = np.isfinite(values) & (values > 0 if self.is_exposure else True)
        if not allowed.all():
            row, kind = allowed.argmin(), "positive" if self.is_exposure else "finite"
            raise InputError(f"Row {row} of {self} holds {values[row]:g}, but it must be {kind}.")
        return np.log(values) if self.is_exposure else values

    def split(self, X: Any) -> tuple[Any, np.ndarray | None]:
        """A table without the column, and the margin that it gives if the table has it."""
        table = as_table(X)
        is_pandas = is_instance(table, "pandas", "DataFrame")
        if not (is_pandas or is_instance(table, "polars", "DataFrame")):
            return table, None
        for label, (name, values) in zip(table.columns, named_columns(table), strict=True):
            if name == self.column:
                if not isinstance(column := read_column(values), Numbers):
                    raise InputError(f"There is text in {self}, which must hold numbers.")
                rest = table.drop(columns=label) if is_pandas else table.drop(label)
                return rest, self.margin(column.values.astype(float))
        return table, None
