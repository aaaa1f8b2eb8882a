"""The columns that are not features: the target, the weights, and the queries or groups."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_

import numpy as np
import polars as pl

from gbbench.data.dataset import CLASSIFICATION, Dataset, Task, task_of
from gbbench.data.encoding.matrix import Batches
from gbbench.data.encoding.values import Kind, sorted_labels
from gbbench.data.encoding.words import MAX_ONE_OFFS
from gbbench.data.readers.cells import Cells, has_value, read_words
from gbbench.data.readers.libsvm import query_ids, read_libsvm
from gbbench.data.readers.spec import DataSpec, Roles, offset_of, targets_of
from gbbench.data.readers.table import Table
from gbbench.data.readers.text import TextFile
from gbbench.errors import InputError

MAX_CLASSES = 1_000
WORDS = (pl.Categorical, pl.Enum)


def find_roles(table: Table, spec: DataSpec) -> Roles:
    if spec.target is None and table.usual_target not in table.columns:
        shown = ", ".join(table.columns[:12]) + (", ..." if len(table.columns) > 12 else "")
        choice = f"one of {shown}" if table.has_header else "0 for the first, -1 for the last"
        raise InputError(f"Name the column of {table.name} to predict with --target: {choice}.")
    given = {"target": str(table.usual_target), **spec.roles}
    for one, other in (("query", "group"), ("offset", "exposure")):
        if one in given and other in given:
            raise InputError(f"Give a column as the {one} or as the {other}, not both.")
    roles = {role: table.find(column) for role, column in given.items()}
    taken: Roles = {}
    for role, name in roles.items():  # but a loss may also read the exposure, say, or the group
        if (first := taken.setdefault(name, role)) != role and not role.startswith("column "):
            raise InputError(f"The {first} and the {role} must be different columns.")
    return roles


class RoleColumns:
    """Gathers these columns a batch at a time.

    `as_words` are the roles, beside queries and groups, that hold no numbers. `labels` are known
    spellings of a text target.
    """

    def __init__(
        self, cells: Cells, roles: Roles, as_words: Collection[str], labels: Sequence[str] = ()
    ) -> None:
        self.cells, self.roles, self.labels = cells, roles, labels
        self._as_words = {"query", "group", *as_words}
        self.kinds: dict[str, Kind | None] = dict.fromkeys(roles.values())
        self.kinds |= {name: "number" for role, name in roles.items() if role not in self._as_words}
        self.feature_kinds: dict[str, Kind | None] = {}  # they help to settle the conventions
        self._parts: list[pl.DataFrame] = []
        self._kept: list[pl.Series] = []

    def has_target(self, batch: pl.DataFrame) -> pl.Series:
        """Where a row has every one of its targets."""
        is_text, is_words = bool(self.cells.table.separator), "target" in self._as_words
        return reduce(
            and_, (has_value(batch[y], is_text, is_words) for y in targets_of(self.roles))
        )

    def add(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Take the batch's rows that have a target, and return them."""
        self._kept.append(kept := self.has_target(batch))
        batch = batch if kept.all() else batch.filter(kept)
        self.cells.settle(batch, self.feature_kinds | self.kinds)
        self._parts.append(pl.DataFrame({role: self._read(batch, role) for role in self.roles}))
        return batch

    def _read(self, batch: pl.DataFrame, role: str) -> pl.Series:
        table, name = self.cells.table, self.roles[role]
        if role not in self._as_words:
            return read_numbers(self.cells, batch, name, role, len(targets_of(self.roles)) > 1)
        if batch[name].dtype.is_nested():
            raise InputError(f"{table.name}: the {role} {name!r} holds {batch[name].dtype} values.")
        column = batch[name].cast(pl.String)
        if table.separator:
            column = read_words(column, self.labels if role == "target" else ())
        table.refuse_first(batch, name, column.is_null(), _needed(role))
        return column.cast(pl.Categorical)

    def dataset(self, X: pl.DataFrame | Batches, task: Task = "regression") -> Dataset:
        """`X` with all that was gathered of its rows from the batches, which are let go."""
        table, parts, self._parts = self.cells.table, self._parts, []
        kept = pl.concat(self._kept).to_numpy()
        left_out = count_unlabelled(table.name, kept)
        whole = {part.name: part for part in pl.concat(parts, how="vertical_relaxed")}
        ids = whole.pop("query") if "query" in whole else whole.pop("group", None)
        groups = None if ids is None else ids.cast(pl.String).rank("dense").to_numpy().astype(int)
        if groups is None and (queries := query_ids(table.path, len(kept))) is not None:
            groups = queries[kept]
        found = {role: _as_array(part) for role, part in whole.items()}
        targets = [values for role, values in found.items() if role.startswith("target")]
        offset, margin = offset_of(self.roles), None
        if offset:
            margin = offset.margin(found["exposure" if offset.is_exposure else "offset"])
        return Dataset(
            X,
            targets[0] if len(targets) == 1 else np.column_stack(targets),
            task,
            found.get("weight"),
            groups,
            table.name,
            form=table.form,
            left_out=left_out,
            columns={role[7:]: part for role, part in found.items() if role.startswith("column ")},
            offset=offset,
            base_margin=margin,
        )


def read_numbers(
    cells: Cells, batch: pl.DataFrame, name: str, role: str, among_targets: bool = False
) -> pl.Series:
    """A column that must hold a number in every row, within what its role allows."""
    table, advice = cells.table, ""
    if role.startswith("target"):
        advice = " If these are classes, pass --task classification."
        advice = " Several targets are numbers, or labels of 0 and 1." if among_targets else advice
    text = batch[name].cast(pl.String) if batch[name].dtype in WORDS else batch[name]
    column = cells.read(batch.with_columns(text), name, "number", advice)
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise InputError(f"{table.name}: the {role} {name!r} holds {column.dtype} values.")
    if column.dtype == pl.Decimal or not role.startswith("target"):
        column = column.cast(pl.Float64)
    is_good = column.is_not_null()
    if column.dtype.is_float():  # infinity is the upper bound of a time that was censored
        is_good = column.is_not_nan() if role.startswith("column ") else column.is_finite()
    table.refuse_first(batch, name, ~is_good.fill_null(False), _needed(role))
    if role == "weight":
        table.refuse_first(batch, name, column < 0, ", but a weight cannot be negative.")
    if role == "exposure":
        table.refuse_first(batch, name, column <= 0, ", but an exposure must be above 0.")
    return column


def _needed(role: str) -> str:
    noun = role.removeprefix("column ") if role.startswith("column ") else role.split()[0]
    return f", but every row needs {'an' if noun[0] in 'aeio' else 'a'} {noun}."


def _as_array(column: pl.Series) -> np.ndarray:
    if column.dtype != pl.Categorical:
        return column.to_numpy()
    # Rows share one Python string a label, where `to_numpy` would make one a row.
    names = column.unique().cast(pl.String)
    return np.array(names.to_list(), object)[column.cast(pl.Enum(names)).to_physical().to_numpy()]


def count_unlabelled(name: str, has_target: np.ndarray) -> dict[str, str]:
    """An entry for `Dataset.left_out`, and a warning, if some rows have no target."""
    if not has_target.any():
        raise InputError(f"{name} has no rows with a target.")
    if not (count := int((~has_target).sum())):
        return {}
    rows = f"{count:,} row{'s' * (count > 1)}"
    warnings.warn(f"{name}: left out {rows} with no target.", stacklevel=2)
    return {rows: "no target"}


def labelled_libsvm(file: TextFile) -> Dataset:
    dataset = read_libsvm(file)
    for row in np.flatnonzero(np.isinf(dataset.y))[:1]:
        raise InputError(f"{file.path}, row {row + 1}: the label is {dataset.y[row]}.")
    left_out = count_unlabelled(dataset.name, kept := ~np.isnan(dataset.y))
    return replace(dataset.take(kept), left_out=left_out) if left_out else dataset


def with_task(dataset: Dataset, spec: DataSpec, target: str, has_queries: bool) -> Dataset:
    """The dataset with the task that was asked for or that its target suggests, if it suits."""
    y, where = dataset.y, f"{dataset.name}: the target {target!r}"
    task = spec.task or ("ranking" if has_queries else _likely_task(dataset))
    if dataset.weight is not None and not dataset.weight.any():
        raise InputError(f"{dataset.name}: every weight is zero.")
    if task == "ranking" and dataset.groups is None:
        raise InputError(f"Ranking needs queries, and {dataset.name} has none. Pass --query.")
    if task != "classification" and task not in CLASSIFICATION:
        if y.dtype.kind not in "biuf":
            raise InputError(f"{where} holds text such as {y[0]!r}, but {task} needs numbers.")
        return replace(dataset, y=y.astype(np.float64), task=task)
    y = _whole_as_integers(y)
    if y.ndim == 2:
        if task == "multiclass" or not np.isin(y, (0, 1)).all():
            raise InputError(f"{dataset.name}: several targets are classes only if each is 0 or 1.")
        return replace(dataset, y=y.astype(np.int64), task="binary")
    classes = sorted_labels(y).tolist()
    if len(classes) == 1:
        raise InputError(
            f"{where} has only one value, {classes[0]!r}, so there is nothing to learn."
        )
    if len(classes) > MAX_CLASSES or (task == "binary" and len(classes) > 2):
        most = 2 if task == "binary" else MAX_CLASSES
        raise InputError(f"{where} has {len(classes):,} different values; the limit is {most:,}.")
    if spec.task is None and len(classes) > max(MAX_ONE_OFFS, len(y) / 2):
        raise InputError(
            f"{where} holds text that seldom repeats, such as {classes[0]!r:.60}. If that is "
            "several cells, set --separator. If these are classes, pass --task classification."
        )
    if y.dtype.kind == "f":
        y = y.astype(str).astype(object)  # scikit-learn takes fractions for a regression target
    elif spec.task is None:
        _refuse_respellings(classes, where)
    return replace(dataset, y=y, task="binary" if len(classes) == 2 else "multiclass")


def _likely_task(dataset: Dataset) -> Task:
    """Beside one offset a row, a few whole numbers are counts, not classes."""
    task = task_of(dataset.y)
    return "regression" if dataset.offset and task == "multiclass" else task


def _whole_as_integers(y: np.ndarray) -> np.ndarray:
    """So that the label 1 is not predicted as 1.0."""
    is_whole = y.dtype.kind == "f" and np.all((y == np.round(y)) & (np.abs(y) < 2**53))
    return y.astype(np.int64) if is_whole else y


def _refuse_respellings(classes: Iterable[object], where: str) -> None:
    seen: dict[str, object] = {}
    for label in classes:
        if (other := seen.setdefault(str(label).casefold().removesuffix("."), label)) != label:
            raise InputError(
                f"{where} has the labels {other!r} and {label!r}. Spell them alike or, if they "
                "really differ, pass --task classification."
            )
