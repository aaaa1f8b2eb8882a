"""The columns that are not features: the target, the weights, and the queries or groups."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl

from gbbench.data.dataset import CLASSIFICATION, Dataset, Task, task_of
from gbbench.data.encoding.matrix import Batches
from gbbench.data.encoding.values import Kind, sorted_labels
from gbbench.data.encoding.words import MAX_ONE_OFFS
from gbbench.data.readers.cells import Cells, has_value, read_words
from gbbench.data.readers.libsvm import query_ids, read_libsvm
from gbbench.data.readers.spec import DataSpec, Role
from gbbench.data.readers.table import Table
from gbbench.data.readers.text import TextFile
from gbbench.errors import InputError

MAX_CLASSES = 1_000


def find_roles(table: Table, spec: DataSpec) -> dict[Role, str]:
    target = spec.target
    if target is None and (target := table.usual_target) not in table.columns:
        shown = ", ".join(table.columns[:12]) + (", ..." if len(table.columns) > 12 else "")
        choice = f"one of {shown}" if table.has_header else "0 for the first, -1 for the last"
        raise InputError(f"Name the column of {table.name} to predict with --target: {choice}.")
    if spec.query is not None and spec.group is not None:
        raise InputError("Give a query column or a group column, not both.")
    given = {role: target if role == "target" else getattr(spec, role) for role in get_args(Role)}
    roles = {role: table.find(column) for role, column in given.items() if column is not None}
    if len(set(roles.values())) < len(roles):
        raise InputError(f"The {' and the '.join(roles)} must be different columns.")
    return roles


class RoleColumns:
    """Gathers these columns a batch at a time. `labels` are known spellings of a text target."""

    def __init__(
        self, cells: Cells, roles: Mapping[Role, str], has_labels: bool, labels: Sequence[str] = ()
    ) -> None:
        self.cells, self.roles, self.labels = cells, roles, labels
        numeric = ("weight",) if has_labels else ("weight", "target")
        self.kinds: dict[str, Kind | None] = {
            name: "number" if role in numeric else None for role, name in roles.items()
        }
        self.feature_kinds: dict[str, Kind | None] = {}  # they help to settle the conventions
        self._parts: list[pl.DataFrame] = []
        self._kept: list[pl.Series] = []

    def has_target(self, batch: pl.DataFrame) -> pl.Series:
        name = self.roles["target"]
        return has_value(batch[name], bool(self.cells.table.separator), not self.kinds[name])

    def add(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Take the batch's rows that have a target, and return them."""
        self._kept.append(kept := self.has_target(batch))
        batch = batch if kept.all() else batch.filter(kept)
        self.cells.settle(batch, self.feature_kinds | self.kinds)
        self._parts.append(pl.DataFrame({role: self._read(batch, role) for role in self.roles}))
        return batch

    def _read(self, batch: pl.DataFrame, role: Role) -> pl.Series:
        table, name = self.cells.table, self.roles[role]
        if self.kinds[name]:
            advice = " If these are classes, pass --task classification." * (role == "target")
            column = self.cells.read(batch, name, "number", advice)
            if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
                raise InputError(f"{table.name}: the {role} {name!r} holds {column.dtype} values.")
            column = column.cast(pl.Float64) if column.dtype == pl.Decimal else column
        elif batch[name].dtype.is_nested():
            raise InputError(f"{table.name}: the {role} {name!r} holds {batch[name].dtype} values.")
        else:
            column = batch[name].cast(pl.String)
            if table.separator:
                column = read_words(column, self.labels if role == "target" else ())
        is_bad = ~(column.is_finite() if column.dtype.is_float() else column.is_not_null())
        table.refuse_first(batch, name, is_bad.fill_null(True), f", but every row needs a {role}.")
        if role == "weight":
            column = column.cast(pl.Float64)
            table.refuse_first(batch, name, column < 0, ", but a weight cannot be negative.")
        return column.cast(pl.Categorical) if column.dtype == pl.String else column

    def dataset(self, X: pl.DataFrame | Batches, task: Task = "regression") -> Dataset:
        """`X` with the target, weights and group codes of all the batches, which are let go."""
        table, parts, self._parts = self.cells.table, self._parts, []
        kept = pl.concat(self._kept).to_numpy()
        left_out = count_unlabelled(table.name, kept)
        whole = {part.name: part for part in pl.concat(parts, how="vertical_relaxed")}
        if (target := whole["target"]).dtype == pl.Categorical:
            # Rows share one Python string a label, where `to_numpy` would make one a row.
            names = target.unique().cast(pl.String)
            codes = target.cast(pl.Enum(names)).to_physical().to_numpy()
            y = np.array(names.to_list(), object)[codes]
        else:
            y = target.to_numpy()
        weight = whole["weight"].to_numpy() if "weight" in whole else None
        ids = whole.get("query", whole.get("group"))
        groups = None if ids is None else ids.cast(pl.String).rank("dense").to_numpy().astype(int)
        if groups is None and (queries := query_ids(table.path, len(kept))) is not None:
            groups = queries[kept]
        return Dataset(X, y, task, weight, groups, table.name, form=table.form, left_out=left_out)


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
    task = spec.task or ("ranking" if has_queries else task_of(y))
    if dataset.weight is not None and not dataset.weight.any():
        raise InputError(f"{dataset.name}: every weight is zero.")
    if task == "ranking" and dataset.groups is None:
        raise InputError(f"Ranking needs queries, and {dataset.name} has none. Pass --query.")
    if task != "classification" and task not in CLASSIFICATION:
        if y.dtype.kind not in "biuf":
            raise InputError(f"{where} holds text such as {y[0]!r}, but {task} needs numbers.")
        return replace(dataset, y=y.astype(np.float64), task=task)
    y = _whole_as_integers(y)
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
