import numpy as np
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, log_loss

from gbbench.studies.lab import Lab, Setup, ran_out, score


def lab(seed=0, **settings):
    return Lab(Setup(**settings), seed)


def test_training_and_test_rows_are_apart_and_follow_the_seed():
    def rows(seed):
        parts = lab(seed, train_rows=300, test_rows=200).split("cells")
        return [set(part.X.iter_rows()) for part in parts]

    train, test = rows(0)
    assert (len(train), len(test)) == (300, 200) and not train & test
    assert rows(0) == [train, test] != rows(1)


def test_a_small_table_keeps_most_of_its_rows_for_training():
    train, test = lab().split("diabetes")
    assert (len(train.y), len(test.y)) == (309, 133)
    assert np.hstack([train.y, test.y]).std() == pytest.approx(1)


def test_a_source_sets_its_own_label_and_size():
    source = {"name": "moons", "label": "mine", "train_rows": 480, "test_rows": 320}
    train, test = lab().split(source)
    assert (train.name, len(train.y), len(test.y)) == ("mine", 480, 320)
    assert source["label"] == "mine"


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (200, {"loans": 200, "diabetes": 200, "moons": 50}),
        (1000, {"loans": 1000}),
        (10000, {"loans": 7857}),
        (50000, {}),
    ],
)
def test_a_table_takes_part_at_the_sizes_that_it_nearly_fills(size, expected):
    datasets = ["loans", "diabetes", {"name": "moons", "train_rows": 50}]
    splits = Lab(Setup(datasets=datasets, train_rows=200), 0, size).splits()
    assert {train.name: len(train.y) for train, _ in splits} == expected


def test_a_fit_ran_out_unless_early_stopping_ended_it():
    bench = lab(model={"early_stopping_rounds": 3})
    train, _ = bench.split("diabetes")
    stopped = bench.fit(train, n_estimators=500)
    needed = len(stopped.history_["valid"]["rmse"])
    outcomes = [ran_out(bench.fit(train, n_estimators=n)) for n in (needed - 1, needed, 500)]
    assert outcomes == [True, False, False]


def test_a_users_table_with_text_labels(tmp_path):
    x = np.random.default_rng(0).normal(size=200)
    pl.DataFrame({"x": x, "y": np.where(x > 0, "yes", "no")}).write_csv(tmp_path / "my.csv")
    train, test = lab().split({"path": str(tmp_path / "my.csv"), "target": "y"})
    assert score(lab().fit(train), test, "error") < 0.05


def test_queries_stay_whole():
    train, test = lab(train_rows=400, test_rows=200).split("synthetic_ranking")
    assert len(test.y) >= 200 and not set(train.groups) & set(test.groups)


def test_scores_and_curves_agree_with_scikit_learn():
    bench = lab(train_rows=200, test_rows=100, model={"n_estimators": 8})
    train, test = bench.split("credit")
    model = bench.fit(train)
    chance = model.predict_proba(test.X)[:, 1]
    assert score(model, test) == pytest.approx(log_loss(test.y, chance))
    assert score(model, test, "rmse") ** 2 == pytest.approx(brier_score_loss(test.y, chance))
    ends = [curve[-1] for curve in bench.curves(train, [train, test])]
    assert ends == pytest.approx([score(model, train), score(model, test)])


@pytest.mark.parametrize("source", ["friedman", "synthetic_ranking"])
def test_the_best_candidate_wins_whichever_way_the_metric_points(source):
    train, _ = lab().split(source)
    candidates = [{"n_estimators": 1, "max_depth": 1}, {"n_estimators": 30}]
    assert lab().fit_best(train, candidates).n_rounds_ == 30
