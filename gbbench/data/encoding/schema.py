"""The features that a model was trained on, and the one door from users' tables to the engine."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gbbench.data.encoding.columns import (
    Column,
    Labels,
    Named,
    as_table,
    is_frame,
    named_columns,
    read_column,
    read_labels,
)
from gbbench.data.encoding.features import Feature, Tally
from gbbench.data.encoding.matrix import AnyTable, Batches, Matrix, Stream, is_sparse
from gbbench.data.encoding.sparse_frames import is_mostly_sparse, sparse_matrix
from gbbench.data.weights import RowUnit
from gbbench.errors import InputError, unknown
from gbbench.threads import row_parts, thread_map

if TYPE_CHECKING:
    from scipy.sparse import sparray

Given = TypeVar("Given")
Result = TypeVar("Result")

MAX_FEATURES = 2**25
_NUMBER = Feature()
# The column that an unnamed pandas index becomes on its way through Arrow or Parquet.
_STORED_INDEX = "__index_level_"
# Columns are interleaved this many rows at a time, so that the rows being written stay in cache.
_TILE_ROWS = 4096


@dataclass
class Schema:
    n_features: int
    names: list[str] | None = None  # None for arrays, which are matched by position
    typed: dict[int, Feature] = field(default_factory=dict)  # all but the plain numbers
    layout: dict[str, Any] = field(default_factory=dict)  # of the training file, if there was one

    @classmethod
    def infer(
        cls, X: object, weight: np.ndarray | None = None, categorical: Sequence[int | str] = ()
    ) -> Schema:
        """A level whose one row has a weight that counts repeats is no one-off."""
        return cls._inferred(as_table(X), weight, categorical)[0]

    @classmethod
    def learn(
        cls,
        X: object,
        weight: np.ndarray | None = None,
        threads: int = 1,
        categorical: Sequence[int | str] = (),
    ) -> tuple[Schema, Matrix]:
        """`infer` and then `encode`, reading each column once.

        `categorical` marks columns as categories whatever they hold: by name, position or mask.
        """
        schema, columns = cls._inferred(table := as_table(X), weight, categorical)
        matrix = (
            schema._interleaved(columns, len(table), threads) if columns else schema.encode(table)
        )
        return schema, matrix

    @classmethod
    def _inferred(
        cls, table: AnyTable, weight: np.ndarray | None, categorical: Sequence[int | str] = ()
    ) -> tuple[Schema, list[Named]]:
        """The schema, and the columns that were read for it, if they are in memory."""
        check_size(table)
        if is_sparse(table) and categorical:
            raise InputError("A sparse X cannot hold categorical_features. Pass a dense one.")
        if is_sparse(table) or (_is_numeric_array(table) and not categorical):
            return cls(table.shape[1]), []
        tallies: dict[str, Tally] = defaultdict(Tally)
        columns: list[Named] = []
        for frame, copies in _with_copies(table, weight):
            columns = named_columns(frame)
            _refuse_repeats(name for name, _ in columns)
            names = [name for name, _ in columns]
            marked = _positions(categorical, names)
            if not marked and is_mostly_sparse(columns):
                stored = [at for at, name in enumerate(names) if name.startswith(_STORED_INDEX)]
                return cls(len(names), names, dict.fromkeys(stored, Feature("unused"))), []
            for at, (name, given) in enumerate(columns):
                read = _read_category if at in marked else read_column
                tallies[name].add(column := _in_column(name, read, given), copies)
                columns[at] = name, column
            if all(tally.kind for tally in tallies.values()):
                break  # only categories need the remaining batches
        features = [
            Feature("unused")
            if name.startswith(_STORED_INDEX)
            else _in_column(name, Tally.feature, tally)
            for name, tally in tallies.items()
        ]
        typed = {at: feature for at, feature in enumerate(features) if feature != _NUMBER}
        schema = cls(len(features), None if isinstance(table, np.ndarray) else list(tallies), typed)
        return schema, [] if isinstance(table, Batches) else columns

    def extended(self, X: object, weight: np.ndarray | None = None) -> Schema:
        """A schema that also has the new levels of `X`: this very one, if there are none.

        A level's code is its position in `Feature.levels`, from 0. New levels are appended, so old
        codes keep their meaning and only `n_levels` grows. Missing values have no code that could
        move: they are NaN, as are levels that the schema lacks. An ordinal, which is a number to
        the engine, can gain levels only above its highest; any other new level is an error.
        """
        table = as_table(X)
        tallies = {at: Tally() for at, feature in self.typed.items() if feature.levels}
        if not tallies or is_sparse(table):
            return self
        for frame, copies in _with_copies(table, weight):
            columns = self._matched(frame)
            for at, tally in tallies.items():
                tally.add(_in_column(columns[at][0], read_labels, columns[at][1]), copies)
        typed = self.typed | {
            at: _in_column(
                self.names[at] if self.names else str(at), self.typed[at].extended, tally
            )
            for at, tally in tallies.items()
        }
        return self if typed == self.typed else replace(self, typed=typed)

    def feature(self, position: int) -> Feature:
        return self.typed.get(position, _NUMBER)

    @cached_property
    def n_levels(self) -> np.ndarray:
        """How many categories each feature has: 0 for a number or an ordinal."""
        counts = np.zeros(self.n_features, np.int64)
        for position, feature in self.typed.items():
            counts[position] = len(feature.levels) if feature.kind == "category" else 0
        return counts

    def encode(self, X: object, threads: int = 1) -> Matrix:
        table = as_table(X)
        if _is_numeric_array(table) and self._is_numeric:
            self._check_width(table)
            floats = np.ascontiguousarray(table, _lossless_float(table.dtype))
            return floats if floats.flags.aligned else floats.copy()
        if isinstance(table, Batches):
            shape = table.shape[0], self.n_features
            return Stream(shape, lambda: map(self._from_columns, table.frames()))
        if is_sparse(table):
            return self._from_sparse(table)
        columns, n_rows = self._matched(table), table.shape[0]
        if self._is_numeric and is_mostly_sparse(columns):
            return self._from_sparse(sparse_matrix(columns, n_rows))
        return self._interleaved(columns, n_rows, threads)

    @cached_property
    def _is_numeric(self) -> bool:
        return all(feature.kind == "boolean" for feature in self.typed.values())

    def _check_width(self, table: AnyTable) -> None:
        if table.shape[1] != self.n_features:
            raise InputError(
                f"X has {table.shape[1]} features, but gbbench is expecting {self.n_features} "
                "features as input."
            )

    def _from_sparse(self, table: sparray) -> Matrix:
        from scipy.sparse import csr_array

        self._check_width(table)
        if not self._is_numeric:
            raise InputError("The model has categories or dates, which a sparse X cannot hold.")
        matrix = csr_array(table if table.dtype == np.float64 else table.copy().astype(np.float64))
        try:
            matrix.check_format()  # the kernels index with these arrays unchecked
        except ValueError as error:
            raise InputError(f"X is not a valid sparse matrix: {error}.") from None
        parts = (matrix.data, matrix.indices, matrix.indptr)
        if not (matrix.has_canonical_format and all(part.flags.c_contiguous for part in parts)):
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    def _from_columns(self, table: AnyTable) -> np.ndarray:
        return self._interleaved(self._matched(table), table.shape[0], 1)

    def _interleaved(self, columns: list[Named], n_rows: int, threads: int) -> np.ndarray:
        encoded = []
        for position, (name, column) in enumerate(columns):
            feature = self.feature(position)
            if feature.kind == "unused":
                encoded.append(np.broadcast_to(np.float32("nan"), n_rows))
            else:
                encoded.append(_in_column(name, feature.encode, column))
        dtype = np.result_type(*map(_lossless_float, {values.dtype for values in encoded}))
        matrix = np.empty((n_rows, self.n_features), dtype)

        def write(part: slice) -> None:
            for start in range(part.start, part.stop, _TILE_ROWS):
                rows = slice(start, start + _TILE_ROWS)
                matrix[rows] = np.array([values[rows] for values in encoded], dtype).T

        thread_map(write, row_parts(n_rows, threads), threads)
        return matrix

    def _matched(self, table: AnyTable) -> list[Named]:
        """The table's columns in the order of the features."""
        columns = named_columns(table)
        if self.names is None or not is_frame(table):
            self._check_width(table)
            return columns
        by_name = dict(columns)
        if len(by_name) < len(columns):
            _refuse_repeats(name for name, _ in columns if name in self.names)
        missing = [
            name
            for position, name in enumerate(self.names)
            if name not in by_name and self.feature(position).kind != "unused"
        ]
        if missing:
            raise missing_columns(missing)
        return [(name, by_name.get(name)) for name in self.names]


def missing_columns(names: list[str]) -> InputError:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    listed = ", ".join(map(repr, names[:5]))
    return InputError(f"The data lacks columns that the model needs: {listed}{more}.")


def check_size(table: AnyTable) -> None:
    for size, what in zip(table.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise InputError(
                f"X has 0 {what} (shape={table.shape}) while a minimum of 1 is required."
            )
    if table.shape[1] > MAX_FEATURES:
        raise InputError(f"X has {table.shape[1]:,} features; the limit is {MAX_FEATURES:,}.")


def _positions(categorical: Sequence[int | str], names: list[str]) -> set[int]:
    if categorical and all(isinstance(each, bool) for each in categorical):
        if len(categorical) != len(names):
            sizes = f"{len(categorical)} values, but X has {len(names)} features"
            raise InputError(f"categorical_features is a mask of {sizes}.")
        return {at for at, is_marked in enumerate(categorical) if is_marked}
    for each in categorical:
        if isinstance(each, str) and each not in names:
            raise unknown("column in categorical_features", each, names)
        if not isinstance(each, str) and not 0 <= each < len(names):
            raise InputError(f"categorical_features holds {each}, but X has {len(names)} features.")
    return {names.index(each) if isinstance(each, str) else each for each in categorical}


def _read_category(column: Column) -> Labels:
    return read_labels(column)._replace(declared=True, order=())


def _with_copies(
    table: AnyTable, weight: np.ndarray | None
) -> Iterator[tuple[AnyTable, np.ndarray | None]]:
    """Each batch, with how many rows each of its rows stands for, if the weights count repeats."""
    copies = np.zeros(0) if weight is None else RowUnit.of(weight, len(weight)).copies
    for frame in table.frames() if isinstance(table, Batches) else [table]:
        yield frame, copies[: frame.shape[0]] if len(copies) else None
        copies = copies[frame.shape[0] :]


def _in_column(name: str, step: Callable[[Given], Result], column: Given) -> Result:
    """`step(column)`, with the column's name in any error."""
    try:
        return step(column)
    except InputError as error:
        raise type(error)(f"Cannot use column {name!r}. {error}") from None


def _refuse_repeats(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}. Give each its own name.")


def _is_numeric_array(X: object) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"


def _lossless_float(dtype: np.dtype) -> type[np.floating]:
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64
