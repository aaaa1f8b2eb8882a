from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from gbbench.data.dataset import Dataset, task_of
from gbbench.data.encoding.matrix import Batches, Stream
from gbbench.data.encoding.schema import Schema
from gbbench.data.loading import load_dataset
from gbbench.data.rows import take_rows
from gbbench.data.tables import REAL_TABLES
from gbbench.errors import InputError

VALUES = np.arange(8.0).reshape(4, 2)


@pytest.mark.parametrize("rows", [[1, 3], slice(1, None, 2), np.array([False, True] * 2)])
@pytest.mark.parametrize(
    "X",
    [
        VALUES,
        VALUES.tolist(),
        pl.DataFrame(VALUES),
        pd.DataFrame(VALUES, index=[3, 2, 1, 0]),
        sparse.coo_matrix(VALUES),
        Batches((4, 2), lambda: pl.DataFrame(VALUES).iter_slices(3)),
    ],
)
def test_rows_are_taken_by_position(X, rows):
    taken = take_rows(X, rows)
    dense = taken.toarray() if sparse.issparse(taken) else taken
    dense = pl.concat(dense.frames()) if isinstance(dense, Batches) else dense
    assert np.asarray(dense).tolist() == [[2, 3], [6, 7]]


def test_a_stream_gives_its_rows_only_in_order():
    X = Stream((4, 2), lambda: iter(np.split(VALUES, 4)))
    assert [part.tolist() for part in take_rows(X, [1, 3]).blocks()] == [[[2, 3]], [[6, 7]]]
    with pytest.raises(InputError, match="only in the file's order"):
        take_rows(X, [3, 1])


def test_take_keeps_the_parts_together():
    part = Dataset(VALUES, np.arange(4), "ranking", np.arange(4) + 10, np.arange(4) + 20).take([2])
    assert [part.X[0, 0], *part.y, *part.weight, *part.groups] == [4, 2, 12, 22]


def test_a_series_is_taken_by_position():
    y = pd.Series([10, 11, 12, 13], index=[3, 2, 1, 0])
    assert Dataset(VALUES, y, "regression").take([0]).y.tolist() == [10]


@pytest.mark.parametrize(
    ("y", "task", "message"),
    [([1, 2], "regression", r"4 rows, but y has shape \(2,\)"), ([1] * 4, "rank", "'ranking'")],
)
def test_parts_that_do_not_fit_are_refused(y, task, message):
    with pytest.raises(InputError, match=message):
        Dataset(VALUES, y, task)


def test_the_fingerprint_covers_all_content_and_nothing_else():
    n = 20_000
    X = pl.DataFrame({"x": np.arange(n), "c": ["a", "b"] * (n // 2)})
    data = Dataset(X, np.zeros(n), "regression")
    is_last = pl.col("x") == n - 1
    changed = [
        replace(data, X=X.with_columns(x=pl.when(~is_last).then("x"))),
        replace(data, X=X.with_columns(c=pl.when(is_last).then(pl.lit("a")).otherwise("c"))),
        replace(data, X=X.rename({"x": "z"})),
        replace(data, X=sparse.eye_array(n)),
        replace(data, X=2 * sparse.eye_array(n)),
        replace(data, y=np.eye(1, n, n - 1)[0]),
        replace(data, weight=np.ones(n)),
        replace(data, groups=np.ones(n)),
        replace(data, task="binary"),
    ]
    assert len({other.fingerprint() for other in [data, *changed]}) == len(changed) + 1
    for same in (X.to_pandas(), Batches(X.shape, lambda: X.iter_slices(999))):
        assert replace(data, X=same, name="copy").fingerprint() == data.fingerprint()


@pytest.mark.parametrize(
    ("y", "task"),
    [
        ([-1, 1], "binary"),
        (["a", "b", "c"], "multiclass"),
        ([0, 1, 2] * 2, "multiclass"),
        ([3, 4, 5] * 2, "regression"),
        ([0.5, 1, 2] * 2, "regression"),
        ([*range(30)] * 2, "regression"),
    ],
)
def test_the_task_follows_the_target(y, task):
    assert task_of(np.array(y)) == task


def test_the_built_in_tables():
    found = {}
    for name in REAL_TABLES:
        data = load_dataset(name)
        categories = np.count_nonzero(Schema.infer(data.X).n_levels)
        classes = 0 if data.task == "regression" else len(set(data.y))
        assert data.task == {0: "regression", 2: "binary"}.get(classes, "multiclass")
        found[data.name] = (*data.X.shape, categories, classes)
    assert found == {
        "ames": (2930, 73, 40, 0),
        "breast_cancer": (569, 30, 0, 2),
        "cells": (2019, 56, 0, 2),
        "concrete": (1030, 8, 0, 0),
        "credit": (4454, 13, 4, 2),
        "diabetes": (442, 10, 0, 0),
        "diamonds": (53940, 9, 3, 0),
        "digits": (1797, 64, 0, 10),
        "flights": (327346, 10, 4, 2),
        "hpc_jobs": (4331, 7, 2, 4),
        "leaves": (1907, 50, 0, 32),
        "loans": (9857, 22, 5, 2),
    }
