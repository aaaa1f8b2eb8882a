"""A table with its outcome, as users and studies hand it around."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from gbbench.data.encoding.columns import Numbers, as_table, named_columns, read_column
from gbbench.data.encoding.matrix import Batches, is_sparse
from gbbench.data.encoding.values import level_name
from gbbench.data.offsets import Offset
from gbbench.data.rows import BY_ROW, Rows
from gbbench.errors import InputError, unknown
from gbbench.registry import Component

Task = Literal["regression", "binary", "multiclass", "ranking"]
CLASSIFICATION = ("binary", "multiclass")
# More consecutive whole numbers than this are taken for counts, not for the codes of classes.
MAX_CODES = 10
_MAY_BE_WIDE = ("y", "base_margin")


@dataclass(frozen=True)
class _Leading:
    """Puts `task` third among a Dataset's arguments."""

    X: Any
    y: np.ndarray
    task: Task


@dataclass(frozen=True)
class Dataset(Rows, _Leading):
    name: str = ""
    layout: dict[str, Any] = field(default_factory=dict)  # of its file, for `Schema.layout`
    form: str = ""  # how that file is stored, in words
    left_out: dict[str, str] = field(default_factory=dict)  # the file's other columns, and why
    offset: Offset | None = None  # the file's column that `base_margin` was read from

    def __post_init__(self) -> None:
        if self.task not in get_args(Task):
            raise unknown("task", self.task, get_args(Task))
        object.__setattr__(self, "X", as_table(self.X))
        for part in BY_ROW:
            if (given := getattr(self, part)) is not None:
                object.__setattr__(self, part, self._by_row(part, given, part in _MAY_BE_WIDE))
        columns = {
            name: self._by_row(f"the column {name!r}", values, True)
            for name, values in (self.columns or {}).items()
        }
        object.__setattr__(self, "columns", columns)

    def _by_row(self, part: str, given: Any, may_be_wide: bool) -> np.ndarray:
        # A pandas Series would be indexed by its labels, not by position.
        values, rows = np.asarray(given), self.X.shape[0]
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if values.shape[:1] != (rows,) or values.ndim > 1 + may_be_wide:
            raise InputError(f"X has {rows:,} rows, but {part} has shape {values.shape}.")
        return values

    @property
    def has_classes(self) -> bool:
        return self.task in CLASSIFICATION

    @property
    def queries(self) -> np.ndarray | None:
        """The groups, if rows are ranked within them."""
        return self.groups if self.task == "ranking" else None

    def fingerprint(self) -> str:
        """A hash of every value, name and order of levels. Its source does not count."""
        parts = [self.task, *_table_digests(self.X)]
        for vector in (self.y, self.weight, self.groups):
            parts += [] if vector is None else _table_digests(np.column_stack([vector]))
            parts.append("")
        for name, values in [("", self.base_margin), *sorted(self.columns.items())]:
            parts += [] if values is None else [name, *_table_digests(np.column_stack([values]))]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class DatasetSource(Component):
    """Registered as a "dataset": a built-in table, a generator or a plug-in."""

    def load(self) -> Dataset:
        raise NotImplementedError


def task_of(y: np.ndarray) -> Task:
    """Classes for text, two values, or codes that count from -1, 0 or 1 or centre on 0.

    Several targets are labels if all are 0 or 1.
    """
    if y.ndim == 2 and y.shape[1] > 1:
        return "binary" if np.isin(y, (0, 1)).all() else "regression"
    is_numeric = y.dtype.kind in "iuf"
    values = np.unique(y) if is_numeric else set(y.tolist())
    if len(values) <= 2:
        return "binary"
    if not is_numeric:
        return "multiclass"
    codes = np.arange(len(values))
    firsts = (-1, 0, 1, -((len(values) - 1) // 2))
    are_codes = any(np.array_equal(np.array(values), codes + first) for first in firsts)
    is_few = len(values) <= min(MAX_CODES, len(y) / 2)
    return "multiclass" if are_codes and is_few else "regression"


def _table_digests(X: Any) -> list[str]:
    """One digest a column, so that it does not matter how the rows are cut into batches."""
    if is_sparse(X):
        matrix = X.tocsr().sorted_indices()
        parts = (matrix.shape, matrix.indptr, matrix.indices, matrix.data)
        return [hashlib.sha256(np.array(part, float).data).hexdigest() for part in parts]
    digests: dict[str, Any] = {}
    for table in X.frames() if isinstance(X, Batches) else [X]:
        for name, values in named_columns(table):
            column = read_column(values)
            if isinstance(column, Numbers):
                content = np.where(np.isnan(column.values), np.nan, column.values.astype(float))
            else:
                names = [level_name(value).encode() for value in column.values]
                keys = [hashlib.sha256(name).digest()[:8] for name in names]
                content = np.array([*keys, b""], "S8")[column.codes]
            order = "".join(f"<{level_name(level)}" for level in getattr(column, "order", ()))
            digests.setdefault(name, hashlib.sha256((name + order).encode())).update(content.data)
    return [digest.hexdigest() for digest in digests.values()]
