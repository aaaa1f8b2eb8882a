"""Studies by the metric `loss`, and of losses with several outputs."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import log_loss, root_mean_squared_error

from gbbench import GBRegressor, InputError, Loss, compare, load, load_dataset, sweep
from gbbench.data.splits import split_rows
from gbbench.studies.comparisons import run
from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.models import build_model, score
from gbbench.studies.sweeps import result as sweep_result
from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.sweeps.plan import plan_sweep

DATA = load_dataset("diabetes")
QUIET = {"workers": 1, "track": False, "progress": False}
ROUNDS = {"n_estimators": 200, "early_stopping_rounds": 10}
DEPTHS = {"max_depth": [1, 4]}
GAUSSIAN = {"model": {"loss": "gaussian"}, "tuning": ROUNDS, "space": DEPTHS}
SMALL = {"repeats": 1, "trials": 2, "folds": 1, "sampler": "grid"}


class Laplace(Loss):
    n_outputs = 2
    floor: float = 1.0

    def value(self, y, raw):
        return raw[:, 1] + np.sqrt((y - raw[:, 0]) ** 2 + self.floor) * np.exp(-raw[:, 1])


def gaussian_loss(model, data):
    """SciPy's negative log-likelihood, on the scale of our loss, which may leave out a constant."""
    constant = model.model_.loss.value(np.zeros(1), np.zeros((1, 2)))[0] + stats.norm.logpdf(0)
    log_density = stats.norm.logpdf(data.y, *model.predict(data.X).T)
    return constant - np.average(log_density, weights=data.weight)


def test_a_saved_gaussian_model_is_stopped_and_chosen_by_its_likelihood(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep_result.Writer, "_write_up", lambda *_: None)
    config = {"model": {"loss": "gaussian", **ROUNDS}, "space": DEPTHS, "sampler": "grid"}
    result = sweep(config, data=DATA, out=tmp_path, folds=2, auto=False, **QUIET)
    splits = split_rows(DATA, SweepConfig(folds=2))
    for depth, found in result.trials.select("max_depth", "score").rows():
        expected = []
        for train, valid in (map(DATA.take, fold) for fold in splits.folds):
            model = GBRegressor(**config["model"], max_depth=depth)
            model.fit(train.X, train.y, eval_set=[(valid.X, valid.y)])
            expected.append(gaussian_loss(model, valid))
        assert found == pytest.approx(np.mean(expected))
    assert (result.metric, result.best_score) == ("loss", result.trials["score"].min())
    saved, test = load(result.folder / "model.gbb"), DATA.take(splits.test)
    assert result.test_score == pytest.approx(gaussian_loss(saved, test))
    low, high = stats.norm.interval(0.9, *saved.predict(test.X).T)
    assert np.mean((low < test.y) & (test.y < high)) > 0.75


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    name=st.sampled_from(["friedman", "synthetic_binary", "synthetic_multiclass"]),
    seed=st.integers(0, 99),
    weighted=st.booleans(),
)
def test_the_loss_as_a_score_is_the_negative_log_likelihood(name, seed, weighted):
    data = load_dataset({"name": name, "rows": 150})
    weight = np.random.default_rng(seed).uniform(0.1, 3, 150) if weighted else None
    data = replace(data, weight=weight)
    loss = {"loss": "gaussian"} if data.task == "regression" else {}
    model = build_model("gbbench", data.task, {"n_estimators": 3, **loss}).fit(data.X, data.y)
    if loss:
        expected = gaussian_loss(model, data)
    else:
        expected = log_loss(data.y, model.predict_proba(data.X), sample_weight=weight)
    assert score(model, data, "loss") == pytest.approx(expected)


def test_a_users_loss_with_several_outputs_is_chosen_by_its_value():
    assert plan_sweep(SweepConfig(model={"loss": Laplace}), DATA).metric_name == "loss"
    vouched = SweepConfig(model={"loss": Laplace}, space={"loss.floor": [1, 2]}, metric="loss")
    assert plan_sweep(vouched, DATA).metric_name == "loss"


def test_a_comparison_tunes_by_the_likelihood_and_tests_by_what_all_methods_share(
    tmp_path, monkeypatch
):
    told = []
    monkeypatch.setattr(run, "write_comparison_report", lambda setup, *_: told.append(setup.method))

    def tuned(**methods):
        scores = compare(SMALL, methods=methods, data=[DATA], out=tmp_path, **QUIET).scores
        return scores.filter(stage="tuned").row(0, named=True)

    alone = tuned(gaussian=GAUSSIAN)
    mixed = tuned(gaussian=GAUSSIAN, squared={"space": DEPTHS, "tuning": {"n_estimators": 5}})
    assert (alone["metric"], mixed["metric"]) == ("loss", "rmse")
    assert (
        told[1]
        == f"{told[0]} gaussian has several outputs, so it is stopped and chosen by its loss."
    )
    assert alone["parameters"] == mixed["parameters"]
    splits = split_rows(DATA, ComparisonConfig(methods={"any": {}}, **SMALL))
    train, test = DATA.take(splits.tuning), DATA.take(splits.test)
    model = GBRegressor(**json.loads(alone["parameters"])).fit(train.X, train.y)
    assert alone["score"] == pytest.approx(gaussian_loss(model, test))
    means = model.predict(test.X)[:, 0]
    assert mixed["score"] == pytest.approx(root_mean_squared_error(test.y, means))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"space": {"loss": ["squared", "gaussian"]}}, "several outputs"),
        ({"space": {"loss": ["gaussian"]}}, "cannot compare gaussian with squared"),
        ({"model": {"loss": Laplace}, "space": {"loss.floor": [1, 2]}}, "several outputs"),
        ({"space": {"loss": ["squared", "absolute"]}, "metric": "loss"}, "absolute with squared"),
        ({"model": {"loss": "huber"}, "space": {"loss.delta": [2]}, "metric": "loss"}, "delta=2"),
        ({"model": {"booster": "random_forest"}, "metric": "loss"}, "takes no loss"),
    ],
)
def test_a_sweep_does_not_rank_values_of_different_losses(config, message):
    with pytest.raises(InputError, match=message):
        plan_sweep(SweepConfig(**config), DATA)


@pytest.mark.parametrize(
    ("rival", "message"), [({}, "gaussian with squared"), ({"library": "sklearn"}, "a peer")]
)
def test_a_comparison_does_not_rank_values_of_different_losses(rival, message):
    methods = {"gaussian": GAUSSIAN, "rival": rival}
    with pytest.raises(InputError, match=message):
        compare(SMALL, methods=methods, metric="loss", data=[DATA], out=None, **QUIET)
