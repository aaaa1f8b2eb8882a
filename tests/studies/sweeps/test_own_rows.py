"""The user's own folds and test rows."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_val_score,
)

from gbbench import Dataset, GBRegressor, InputError, load_dataset, replay, sweep
from gbbench.studies.sweeps import result as result_module
from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.sweeps.plan import plan_sweep

WHOLE = load_dataset("diabetes")
DATA, TEST = WHOLE.take(slice(300)), WHOLE.take(slice(300, None))
CONFIG = {"name": "s", "model": {"n_estimators": 5}, "space": {"max_depth": [2]}, "trials": 1}
CONFIG |= {"auto": False}
FOLD = np.arange(300) % 4 - 1


def run(data=DATA, out=None, **changes):
    return sweep(CONFIG, data=data, out=out, workers=1, track=False, progress=False, **changes)


def with_column(data, fold):
    return replace(data, X=data.X.with_columns(fold=pl.Series(fold)))


@pytest.mark.parametrize(
    "changes",
    [
        {"folds": PredefinedSplit(FOLD), "test": TEST},
        {"folds": list(PredefinedSplit(FOLD).split()), "test": TEST},
        {"data": with_column(DATA, FOLD), "fold_column": "fold", "test": TEST},
        {"data": with_column(WHOLE, [*map(str, FOLD), *["Test"] * 142]), "fold_column": "fold"},
    ],
    ids=["splitter", "positions", "column", "column with the test"],
)
def test_the_scores_are_scikit_learns_on_the_same_rows(changes):
    result, model = run(**changes), GBRegressor(n_estimators=5, max_depth=2)
    scoring = {"cv": PredefinedSplit(FOLD), "scoring": "neg_root_mean_squared_error"}
    assert result.best_score == pytest.approx(
        -cross_val_score(model, DATA.X, DATA.y, **scoring).mean()
    )
    predicted = model.fit(DATA.X, DATA.y).predict(TEST.X)
    assert result.test_score == pytest.approx(root_mean_squared_error(TEST.y, predicted))
    np.testing.assert_array_equal(result.model.predict(TEST.X), predicted)


@pytest.mark.parametrize("folds", [KFold(3), list(KFold(3).split(DATA.y)), TimeSeriesSplit(3)])
def test_without_test_rows_some_are_kept_out_of_every_fold(folds):
    splits = plan_sweep(SweepConfig(**CONFIG, folds=folds), DATA).problem.splits
    used = np.concatenate([part for fold in splits.folds for part in fold])
    assert len(splits.test) == 60
    assert not np.isin(splits.test, used).any()
    assert (splits.test.min() > used.max()) == isinstance(folds, TimeSeriesSplit)


def test_a_test_file_is_read_like_the_data_and_belongs_to_the_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(result_module, "write_sweep_report", lambda *_: None)
    table = WHOLE.X.with_columns(y=np.where(WHOLE.y > 150, "high", "low"))
    table[:300].write_csv(tmp_path / "train.csv")
    table[300:, ::-1].write_csv(tmp_path / "test.csv", separator=";")
    files = {
        "dataset": {"path": tmp_path / "train.csv", "target": "y"},
        "test": tmp_path / "test.csv",
    }
    result = run(None, tmp_path, **files)
    expected = log_loss(table["y"][300:], result.model.predict_proba(TEST.X))
    assert result.test_score == pytest.approx(expected)
    assert run(None, tmp_path, **files).model.n_rounds_ == 5
    assert replay(tmp_path / "s", 0).matches
    table[310:].write_csv(tmp_path / "test.csv")
    with pytest.raises(InputError, match="changed: data"):
        run(None, tmp_path, **files)


RARE = Dataset(DATA.X, (np.arange(300) < 4).astype(int), "binary")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"folds": [(range(200), range(150, 300))]}, "Fold 1 validates on rows that it also"),
        ({"folds": [(range(200), range(200, 301))]}, "out of bounds"),
        ({"folds": "fold"}, "fold_column"),
        ({"fold_column": "agee"}, "Did you mean 'age'"),
        ({"test": DATA}, "In test: it holds the same rows"),
        ({"folds": GroupKFold(2)}, "the dataset's `group`"),
        ({"test": replace(TEST, X=TEST.X.drop("age"))}, "In test: .*lacks.*'age'"),
        ({"data": RARE, "test": replace(RARE, y=RARE.y * 2)}, "the class 2 is not in the data"),
        ({"data": RARE, "metric": "auc"}, "Cannot score fold .*class 1 has only 4 of"),
    ],
)
def test_rows_that_cannot_serve_are_refused_before_any_work(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(out=tmp_path, **changes)
    assert not list(tmp_path.iterdir())
