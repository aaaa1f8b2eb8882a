import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbbench import InputError
from gbbench.data.dataset import Dataset
from gbbench.data.splits import held_out, split_rows
from gbbench.studies.tuning.settings import StudyConfig


def split(y, task, groups=None, X=None, repeat=0, **plan):
    X = np.zeros((len(y), 1)) if X is None else X
    return split_rows(Dataset(X, np.asarray(y), task, groups=groups), StudyConfig(**plan), repeat)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    rows=st.integers(80, 200),
    folds=st.integers(1, 5),
    task=st.sampled_from(["regression", "multiclass", "ranking"]),
    grouped=st.booleans(),
    seed=st.integers(0, 99),
)
def test_no_row_or_group_is_ever_on_two_sides(rows, folds, task, grouped, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 30, rows).astype(str) if grouped or task == "ranking" else None
    splits = split(rng.integers(0, 3, rows), task, groups, folds=folds, seed=seed)
    ids = np.arange(rows) if groups is None else groups
    assert sorted([*splits.tuning, *splits.test]) == list(range(rows))
    assert not set(ids[splits.tuning]) & set(ids[splits.test])
    assert len(splits.folds) == folds
    for train, valid in splits.folds:
        assert sorted([*train, *valid]) == list(splits.tuning)
        assert not set(ids[train]) & set(ids[valid])
    if folds > 1:
        assert sorted(np.concatenate([valid for _, valid in splits.folds])) == list(splits.tuning)


def test_a_rare_class_is_spread_evenly():
    y = np.array(["rare"] * 50 + ["common"] * 950)
    splits = split(y, "binary")
    assert (len(splits.test), (y[splits.test] == "rare").sum()) == (200, 10)
    assert [(y[valid] == "rare").sum() for _, valid in splits.folds] == [8] * 5


def test_every_fold_trains_on_every_class():
    y = np.array([0] * 40 + [1] * 40 + [2, 3, 3])
    for seed in range(10):
        assert all(
            set(y[train]) == {0, 1, 2, 3} for train, _ in split(y, "multiclass", seed=seed).folds
        )


@pytest.mark.parametrize("folds", [1, 3])
def test_a_split_by_time_trains_only_on_the_past(folds):
    days = np.random.default_rng(0).integers(0, 40, 300)
    X = pl.DataFrame({"day": [dt.date(2020, 1, 1) + dt.timedelta(int(day)) for day in days]})
    splits = split(days, "regression", X=X, split="time", time_column="day", folds=folds)
    for earlier, later in [*splits.folds, (splits.tuning, splits.test)]:
        assert days[earlier].max() < days[later].min()


def test_a_split_by_time_keeps_queries_whole():
    groups = np.repeat(np.arange(20)[::-1], 5)
    splits = split(np.zeros(100), "ranking", groups, split="time", folds=2)
    assert list(splits.test) == list(range(80, 100))


def test_repeats_differ():
    first, second = (split(np.zeros(99), "regression", repeat=repeat).test for repeat in (0, 1))
    assert set(first) != set(second)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1.0, 2, 3], "task": "regression"}, "too few"),
        ({"y": range(50), "task": "regression", "split": "stratified"}, "needs classes"),
        ({"y": range(50), "task": "regression", "split": "grouped"}, "group column"),
        (
            {"y": range(50), "task": "ranking", "groups": np.arange(50), "split": "random"},
            "both sides",
        ),
        ({"y": [0] * 40 + [1] * 10, "task": "binary", "split": "time"}, "class 1"),
        ({"y": range(50), "task": "regression", "split": "time", "time_column": "t"}, "'t'"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        split(**arguments)


def test_each_class_gives_its_share_and_keeps_a_row():
    y = np.repeat([0, 1, 2], [100, 20, 1])
    assert np.bincount(y[held_out(y, True, None, 0.2, 0)], minlength=3).tolist() == [20, 4, 0]


@pytest.mark.parametrize("seed", range(10))
def test_groups_stay_whole_and_every_class_trains(seed):
    groups = np.arange(100) % 10
    y = groups == 3
    held = held_out(y, True, groups, 0.5, seed)
    assert held.sum() in (40, 50)
    assert not set(groups[held]) & set(groups[~held])
    assert y[~held].any()
