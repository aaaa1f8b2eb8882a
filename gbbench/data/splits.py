"""Every way in which rows are held out.

`held_out` and `folds` serve early stopping and `gbbench train`; `split_rows`, sweeps and
comparisons; `divided`, experiments; and `rotated_folds`, the benchmark.
Models, stored studies and published results depend on exactly which rows each one takes. So they
stay apart, and scikit-learn's splitters, which draw other rows, serve only `divided`.

Rows are dealt out in units that are never divided: a query or group, a moment in time, or a row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.encoding.values import sorted_labels
from gbbench.errors import InputError, unknown

Positions = np.ndarray
VALIDATION_SHARE = 0.2  # of the tuning rows, when there is a single fold
BLOCKS = 20  # of a jackknife


class Scheme(Protocol):
    """What a study's config says of its splits."""

    split: Literal["auto", "random", "stratified", "grouped", "time"]
    time_column: str | None
    test_size: float
    seed: int

    @property
    def n_folds(self) -> int: ...


@dataclass(frozen=True)
class Splits:
    kind: str
    tuning: Positions
    test: Positions
    # Training and validation rows, all of them tuning rows.
    folds: list[tuple[Positions, Positions]]


def strata_of(data: Dataset) -> np.ndarray | None:
    """What every part should have in the same shares: classes, rarest labels, or events."""
    if data.has_classes and data.y.ndim == 2:
        rarity = 1 + np.argsort(np.argsort(-data.y.sum(axis=0), kind="stable"))
        return _numbered((data.y * rarity).max(axis=1))
    if data.has_classes:
        return _numbered(data.y)
    event = data.columns.get("event")
    return _numbered(event) if event is not None and event.ndim == 1 and _is_flag(event) else None


def held_out(
    y: np.ndarray, has_classes: bool, groups: np.ndarray | None, share: float, seed: int
) -> np.ndarray:
    """A mask of whole groups, or else of the same share of each class. Every class still trains."""
    rng = np.random.default_rng(seed)

    def some(units: np.ndarray) -> np.ndarray:
        count = min(max(1, round(share * len(units))), len(units) - 1)
        return rng.choice(units, count, replace=False)

    strata = _strata(y, has_classes)
    if groups is None:
        held = np.zeros(len(y), bool)
        for rows in strata:
            held[some(rows)] = True
        return held
    return _sparing(strata, np.isin(groups, some(np.unique(groups))), groups)


def folds(
    y: np.ndarray, has_classes: bool, groups: np.ndarray | None, count: int, seed: int
) -> list[np.ndarray]:
    """Up to `count` masks like that of `held_out`, which share no row."""
    rng, strata = np.random.default_rng(seed), _strata(y, has_classes)
    if groups is None:
        groups, turn = np.arange(len(y)), np.empty(len(y), np.intp)
        turn[np.concatenate([rng.permutation(rows) for rows in strata])] = groups
    else:
        distinct, codes = np.unique(groups, return_inverse=True)
        turn = rng.permutation(len(distinct))[codes]
    masks = (_sparing(strata, turn % count == fold, groups) for fold in range(count))
    return [held for held in masks if held.any()]


def split_rows(data: Dataset, config: Scheme, repeat: int = 0, tested: bool = True) -> Splits:
    """Unless `tested`, the test rows are elsewhere, and all of these are for tuning."""
    kind = _kind(data, config.split)
    labels = strata_of(data)
    unit = _units_in_time(data, config.time_column) if kind == "time" else units(data)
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
            plan = f"test_size {config.test_size} and {config.n_folds} folds"
            raise InputError(f"{len(order)} {what} are too few for {plan}.")
        return kept, held

    def rows(chosen: np.ndarray) -> Positions:
        return np.flatnonzero(np.isin(unit, chosen)).astype(np.min_scalar_type(-len(unit)))

    tuning, test = (
        divide(*_hold_out(order, config.test_size, kind)) if tested else (order, order[:0])
    )
    folds = [tuple(map(rows, divide(*fold))) for fold in _folds(tuning, config.n_folds, kind)]
    for label in np.setdiff1d(data.y, data.y[folds[0][0]]) if data.has_classes else ():
        raise InputError(f"The class {label} is not in the earliest fold's rows. Use fewer folds.")
    return Splits(kind, rows(tuning), rows(test), [(train, valid) for train, valid in folds])


def divided(data: Dataset, first: int, second: int, seed: int) -> tuple[Dataset, Dataset]:
    """Two samples of so many rows: of whole groups, or else with the same share of each class."""
    from sklearn.model_selection import GroupShuffleSplit, train_test_split

    rows = np.arange(len(data.y))
    if data.groups is None:
        sizes = {"train_size": first, "test_size": second}
        strata = strata_of(data)
        one, other = train_test_split(rows, **sizes, stratify=strata, random_state=seed)
    else:
        shares = {"train_size": first / len(rows), "test_size": second / len(rows)}
        by_group = GroupShuffleSplit(1, **shares, random_state=seed)
        one, other = next(by_group.split(rows, groups=data.groups))
    return data.take(one), data.take(other)


def rotated_folds(data: Dataset, count: int, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
    """Training and held-out rows. The held-out parts share no row, and are all of one size."""
    order, size = np.random.default_rng(seed).permutation(len(data.y)), len(data.y) // count
    for fold in range(count):
        rows = np.roll(order, -fold * size)
        yield data.take(rows[size:]), data.take(rows[:size])


def capped(data: Dataset, most: int | None, seed: int) -> Dataset:
    """A random sample of whole groups, or else of rows, in their old order."""
    if most is None or len(data.y) <= most:
        return data
    sizes = np.bincount(unit := units(data))
    order = np.random.default_rng(seed).permutation(len(sizes))
    kept = order[: max(1, np.searchsorted(np.cumsum(sizes[order]), most, side="right"))]
    return data.take(np.flatnonzero(np.isin(unit, kept)))


def blocks(data: Dataset, kind: str) -> list[np.ndarray]:
    """Masks for a jackknife. Rows of a group, or close in time, are not independent: they stay
    together."""
    unit = units(data)
    block = unit * BLOCKS // (unit.max() + 1) if kind == "time" else unit % BLOCKS
    return [block == each for each in np.unique(block)]


def units(data: Dataset) -> np.ndarray:
    """Each row's group, numbered from 0. Without groups, each row is one."""
    return np.arange(len(data.y)) if data.groups is None else _numbered(data.groups)


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _is_flag(values: np.ndarray) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def _sparing(strata: list[np.ndarray], held: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`held` without the groups of any class that it would take whole."""
    for rows in strata:
        if held[rows].all():
            held &= ~np.isin(groups, groups[rows])
    return held


def _strata(y: np.ndarray, has_classes: bool) -> list[np.ndarray]:
    if not has_classes:
        return [np.arange(len(y))]
    codes = np.searchsorted(sorted_labels(y), y)
    # NumPy sorts integers of one or two bytes by radix, in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes))[:-1])


def _kind(data: Dataset, asked: str) -> str:
    grouped, has_classes = data.groups is not None, strata_of(data) is not None
    if asked == "auto":
        return "grouped" if grouped else "stratified" if has_classes else "random"
    if asked == "grouped" and not grouped:
        raise InputError("`split: grouped` needs a dataset with a group column.")
    if asked == "stratified" and not has_classes:
        raise InputError(f"`split: stratified` needs classes, and the task is {data.task}.")
    if grouped and asked != "grouped" and (asked, data.task) != ("time", "ranking"):
        raise InputError(f"`split: {asked}` would put rows of one group on both sides.")
    return asked


def _units_in_time(data: Dataset, time_column: str | None) -> np.ndarray:
    """Each row's unit, numbered from 0 in order of time. A group's time is that of its last row."""
    moment = _moments(data, time_column) if time_column else np.arange(len(data.y))
    if data.groups is None:
        return moment
    group = _numbered(data.groups)
    last = np.zeros(group.max() + 1, dtype=int)
    np.maximum.at(last, group, moment)
    return _numbered(last)[group]


def _moments(data: Dataset, name: str) -> np.ndarray:
    import polars as pl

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
