"""Which rows are for testing, and how the others are folded.

Rows are dealt out in units that are never divided: a query or group, a moment in time, or a row.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gbbench.data.dataset import CLASSIFICATION, Dataset
from gbbench.errors import InputError, unknown
from gbbench.studies.tuning.settings import StudyConfig

Rows = np.ndarray
VALIDATION_SHARE = 0.2  # of the tuning rows, when there is a single fold


@dataclass(frozen=True)
class Splits:
    kind: str
    tuning: Rows
    test: Rows
    folds: list[tuple[Rows, Rows]]  # training and validation rows, all of them tuning rows


def split_rows(data: Dataset, config: StudyConfig, repeat: int = 0) -> Splits:
    kind = _kind(data, config.split)
    labels = np.unique(data.y, return_inverse=True)[1] if data.task in CLASSIFICATION else None
    unit = _units(data, kind, config.time_column)
    order = np.arange(unit.max() + 1)
    if kind != "time":
        order = np.random.default_rng([config.seed, repeat]).permutation(order)
    if kind in ("stratified", "grouped") and labels is not None:
        order = order[np.argsort(_rarest_label(unit, labels)[order], kind="stable")]

    def divide(kept: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if labels is not None and kind != "time":
            kept, held = _keep_every_class(kept, held, unit, labels)
        if not len(kept) or not len(held):
            what = "rows" if len(order) == len(unit) else "groups or moments"
            plan = f"test_size {config.test_size} and {config.folds} folds"
            raise InputError(f"{len(order)} {what} are too few for {plan}.")
        return kept, held

    def rows(units: np.ndarray) -> Rows:
        return np.flatnonzero(np.isin(unit, units)).astype(np.min_scalar_type(-len(unit)))

    tuning, test = divide(*_hold_out(order, config.test_size, kind))
    folds = [tuple(map(rows, divide(*fold))) for fold in _folds(tuning, config.folds, kind)]
    if labels is not None and len(lacking := np.setdiff1d(labels, labels[folds[0][0]])):
        label = data.y[labels == lacking[0]][0]
        raise InputError(f"The class {label} is not in the earliest fold's rows. Use fewer folds.")
    return Splits(kind, rows(tuning), rows(test), [(train, valid) for train, valid in folds])


def _kind(data: Dataset, asked: str) -> str:
    grouped, has_classes = data.groups is not None, data.task in CLASSIFICATION
    if asked == "auto":
        return "grouped" if grouped else "stratified" if has_classes else "random"
    if asked == "grouped" and not grouped:
        raise InputError("`split: grouped` needs a dataset with a group column.")
    if asked == "stratified" and not has_classes:
        raise InputError(f"`split: stratified` needs classes, and the task is {data.task}.")
    if grouped and asked != "grouped" and (asked, data.task) != ("time", "ranking"):
        raise InputError(f"`split: {asked}` would put rows of one group on both sides.")
    return asked


def _units(data: Dataset, kind: str, time_column: str | None) -> np.ndarray:
    """Each row's unit, numbered from 0, and in order of time for a split by time."""
    moment = _moments(data, time_column) if time_column else np.arange(len(data.y))
    if data.groups is None:
        return moment
    group = np.unique(data.groups, return_inverse=True)[1]
    if kind != "time":
        return group
    last = np.zeros(group.max() + 1, dtype=int)
    np.maximum.at(last, group, moment)
    return np.unique(last, return_inverse=True)[1][group]


def _moments(data: Dataset, name: str) -> np.ndarray:
    if name not in (columns := list(getattr(data.X, "columns", []))):
        raise unknown("time_column", name, columns)
    column = pl.Series(data.X[name])
    if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        raise InputError(f"The time_column {name!r} must hold numbers or dates.")
    if column.null_count() or (column.dtype.is_float() and column.is_nan().any()):
        raise InputError(f"The time_column {name!r} has missing values.")
    return column.rank("dense").to_numpy().astype(int) - 1


def _rarest_label(unit: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit's stratum: the rarest class in it, which is the one most in need of spreading."""
    rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    stratum = np.zeros(unit.max() + 1, dtype=int)
    np.maximum.at(stratum, unit, rarity[labels])
    return stratum


def _hold_out(order: np.ndarray, share: float, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The latest units, or units at even steps, which takes the same share of every stratum."""
    count, place = round(share * len(order)), np.arange(len(order))
    held = place >= len(order) - count if kind == "time" else place * count % len(order) < count
    return order[~held], order[held]


def _folds(order: np.ndarray, count: int, kind: str) -> list[tuple[np.ndarray, np.ndarray]]:
    if count == 1:
        return [_hold_out(order, VALIDATION_SHARE, kind)]
    if kind == "time":
        spans = np.array_split(order, count + 1)
        return [(np.concatenate(spans[:k]), spans[k]) for k in range(1, count + 1)]
    return [(np.delete(order, np.s_[k::count]), order[k::count]) for k in range(count)]


def _keep_every_class(
    kept: np.ndarray, held: np.ndarray, unit: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A model cannot be scored on a class that it never saw, so such rows stay in training."""
    unseen = ~np.isin(labels, labels[np.isin(unit, kept)])
    returned = np.isin(held, unit[unseen])
    return np.concatenate([kept, held[returned]]), held[~returned]
