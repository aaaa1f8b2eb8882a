"""Columns, offsets and several targets, from a file to a study's scores."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as sk
from sklearn.dummy import DummyRegressor

from gbbench import Dataset, Loss, compare, load, load_dataset, registry, sweep
from gbbench.data.readers.spec import DataSpec
from gbbench.data.splits import split_rows
from gbbench.errors import InputError
from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.predict import predict_file
from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.train import train

rng = np.random.default_rng(0)
N = 400
X, YEARS = rng.normal(size=N), rng.uniform(0.2, 5, N)
TABLE = pl.DataFrame(
    {
        "x": X,
        "years": YEARS,
        "claims": rng.poisson(YEARS * np.exp(X / 2)),
        "days": np.exp(X + rng.normal(size=N) / 2),
        "died": rng.random(N) < 0.6,
        "large": 1e6 * (X + rng.normal(size=N)),
        "up": X + rng.normal(size=N) > 0,
        "far": np.abs(X) > 1,
    }
)
KINDS = {
    "survival": {"target": "days", "columns": {"event": "died"}},
    "exposure": {"target": "claims", "exposure": "years"},
    "targets": {"target": ["days", "large"]},
    "labels": {"target": ["up", "far"]},
    "plain": {"target": "days"},
}
FEW = {"n_estimators": 10, "max_depth": 2}
ALIKE = FEW | {"learning_rate": 0.3}
QUICK = {"space": {"learning_rate": [0.1, 0.3]}, "trials": 2, "folds": 2}
HERE = {"workers": 1, "out": None, "track": False, "progress": False}
QUANTILES = {"loss": {"name": "quantile", "alpha": [0.1, 0.5, 0.9]}}


@pytest.fixture
def source(tmp_path, monkeypatch):
    """The options that read a file of x and the columns of one kind of problem."""

    def written(kind):
        options = {"path": str(tmp_path / f"{kind}.csv"), **KINDS[kind]}
        TABLE["x", *DataSpec.of(options).roles.values()].write_csv(options["path"])
        return options

    for kind in registry.KINDS:  # found once only, so they must be in the table that is restored
        registry.components(kind)
    monkeypatch.setattr(registry, "_table", {**registry._table})
    return written


def harrell(rows, hazard):
    pairs = (rows.y[:, None] < rows.y) * rows.columns["event"][:, None]
    return np.average((1 + np.sign(hazard[:, None] - hazard)) / 2, weights=pairs)


def pinball(rows, said):
    pairs = zip((0.1, 0.5, 0.9), said.T, strict=True)
    return np.mean([sk.mean_pinball_loss(rows.y, q, alpha=alpha) for alpha, q in pairs])


@pytest.mark.parametrize(
    ("kind", "model", "metric", "oracle"),
    [
        ("survival", {}, "concordance", harrell),
        ("survival", {"loss": "aft"}, "concordance", lambda rows, p: harrell(rows, -p)),
        ("exposure", {}, "tweedie_deviance", lambda rows, p: sk.mean_poisson_deviance(rows.y, p)),
        ("targets", {}, "r2", lambda rows, p: sk.r2_score(rows.y, p)),
        ("labels", {}, "log_loss", lambda rows, p: sk.log_loss(rows.y.ravel(), p.ravel())),
        ("plain", QUANTILES, "quantile_loss", pinball),
    ],
)
def test_a_sweep_scores_its_test_rows_by_the_usual_metric(source, kind, model, metric, oracle):
    result = sweep(dataset=source(kind), model=FEW | model, **QUICK, **HERE)
    data = load_dataset(source(kind))
    test = data.take(split_rows(data, SweepConfig(folds=2)).test)
    predict = result.model.predict_proba if data.has_classes else result.model.predict
    said = predict(test.X, base_margin=test.base_margin)
    assert (result.metric, result.test_score) == (metric, pytest.approx(oracle(test, said)))
    sign = registry.resolve("metric", metric).sign
    assert sign * result.test_score < sign * result.constant_score
    assert result.model.model_.offset == data.offset


def test_columns_reach_a_function_on_the_workers(source):
    def checked_error(y, prediction, twin):
        return np.abs(y - prediction).mean() if np.array_equal(twin, -y) else np.nan

    checked_error.greater_is_better = False
    data = Dataset(X[:, None], YEARS, "regression", columns={"twin": -YEARS})
    found = sweep(data=data, metric=checked_error, model=FEW, **QUICK, **HERE | {"workers": 2})
    usual = sweep(data=data, metric="mae", model=FEW, **QUICK, **HERE)
    assert_allclose(found.trials["score"], usual.trials["score"])
    assert found.test_score == pytest.approx(usual.test_score)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("plain", {"model": {"loss": "cox"}}, "takes the column 'event'"),
        ("plain", {"metric": "concordance"}, "needs the column 'event'"),
        ("plain", {"model": QUANTILES, "metric": "coverage"}, "cannot choose a model"),
        ("survival", {"model": {"booster": "random_forest"}}, "cannot use the column event"),
        ("survival", {"model": {"loss": "squared"}}, "No loss or metric here takes a column"),
    ],
)
def test_a_sweep_refuses_before_any_trial(source, kind, changes, message):
    changes = {"metric": "rmse"} | changes
    with pytest.raises(InputError, match=message):
        sweep(dataset=source(kind), **changes, **HERE)


def test_peers_meet_the_same_rows(source):
    methods = {
        "ours": {"model": ALIKE},
        "xgboost": {"library": "xgboost", "model": ALIKE},
        "mean": DummyRegressor(),
    }
    datasets = [source(kind) for kind in ("survival", "exposure", "targets")]
    result = compare(datasets=datasets, methods=methods, trials=0, repeats=1, **HERE)
    scores = result.scores.pivot("method", index=["dataset", "metric"], values="score")
    assert scores["metric"].to_list() == ["concordance", "tweedie_deviance", "r2"]
    assert_allclose(scores["ours"], scores["xgboost"], rtol=0.1)
    assert "cannot use the column event" in result.scores["failure"].drop_nulls().item()
    data = load_dataset(datasets[1])
    splits = split_rows(data, ComparisonConfig(methods=methods))
    rate = data.y[splits.tuning].sum() / YEARS[splits.tuning].sum()
    deviance = sk.mean_poisson_deviance(data.y[splits.test], rate * YEARS[splits.test])
    assert scores["mean"][1] == pytest.approx(deviance)


def test_quantiles_and_a_distribution_are_compared_at_the_same_levels(source):
    methods = {"list": {"model": FEW | QUANTILES}, "normal": {"model": FEW | {"loss": "gaussian"}}}
    config = {"datasets": source("plain"), "methods": methods, "trials": 0, "repeats": 1, **HERE}
    assert compare(**config).scores["metric"].to_list() == ["quantile_loss"] * 2
    result = compare(**config, metric=[sk.mean_absolute_error, {"name": "coverage", "level": 0.8}])
    assert list(result.by_metric) == ["mean_absolute_error"]
    assert result.scores.filter(metric="coverage_0.8")["score"].is_between(0.6, 1).sum() == 2
    with pytest.raises(InputError, match="at its own quantiles"):
        compare(**config, metric="crps")


@pytest.mark.parametrize(
    ("kind", "settings", "names"),
    [
        ("survival", {}, "prediction"),
        ("exposure", {}, "prediction"),
        ("exposure", {"loss": "negative_binomial"}, "prediction dispersion"),
        ("targets", {}, "prediction_days prediction_large"),
        ("labels", {}, "prediction_up prediction_far probability_up probability_far"),
        ("plain", QUANTILES, "quantile_0.1 quantile_0.5 quantile_0.9"),
    ],
)
def test_train_and_predict_name_each_output(source, tmp_path, kind, settings, names):
    spec, model, out = DataSpec.of(source(kind)), tmp_path / "m.gbb", tmp_path / "p.csv"
    train(spec, model, FEW | settings, stream=True)
    for _ in range(2):  # its own output may be replaced
        predict_file(model, DataSpec.of(spec.path), out)
    data, written = load_dataset(spec), pl.read_csv(out)
    assert written.columns == names.split()
    expected = load(model).predict(data.X, base_margin=data.base_margin).reshape(N, -1)
    assert_allclose(written.to_numpy()[:, : expected.shape[1]], expected)


def test_predictions_follow_the_exposure_in_the_file(source, tmp_path):
    train(DataSpec.of(source("exposure")), model := tmp_path / "m.gbb", FEW)
    (new := tmp_path / "new.csv").write_text("YEARS;x\n0,5;1\n2;1\n")
    predict_file(model, DataSpec.of(new), out := tmp_path / "p.csv")
    half, double = pl.read_csv(out)["prediction"]
    assert double == pytest.approx(4 * half)
    new.write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match="lacks the exposure column 'years'"):
        predict_file(model, DataSpec.of(new), out)


def test_train_gives_each_target_the_rounds_that_it_would_get_alone(source, tmp_path):
    spec, out = DataSpec.of(source("targets")), tmp_path / "m.gbb"
    together = train(spec, out, {"learning_rate": 0.3}, holdout=0.3)
    said, scores = load(out).predict(TABLE[["x"]]), []
    for k, (target, other) in enumerate([spec.target, spec.target[::-1]]):
        own = DataSpec.of(spec, target=target, drop=other)
        alone = train(own, out, {"learning_rate": 0.3, "eval_metric": "r2"}, holdout=0.3)
        assert_allclose(said[:, k], alone.model.predict(TABLE[["x"]]))
        scores.append((alone.model.n_rounds_, alone.scores["r2"]))
    assert scores[0][0] != scores[1][0]
    assert together.scores["r2"] == pytest.approx(np.mean(scores, axis=0)[1])


def test_train_scores_a_survival_loss_without_a_value_by_concordance(source, tmp_path):
    options = source("survival")

    @registry.register("loss", "own_cox")
    class OwnCox(Loss):
        rowwise = False

        def gradient_hessian(self, y, raw, event):
            return registry.resolve("loss", "cox").gradient_hessian(y, raw, event)

    settings = {"loss": "own_cox", "max_depth": 2, "learning_rate": 0.5}
    trained = train(DataSpec.of(options), tmp_path / "model.gbb", settings)
    rows = load_dataset(options)
    assert list(trained.scores) == ["concordance"]
    assert harrell(rows, trained.model.predict(rows.X)) > 0.8


def test_a_sweep_takes_a_function_of_the_round(source):
    options, model = source("plain"), FEW | {"learning_rate": lambda index: 0.5 * 0.8**index}
    result = sweep(dataset=options, model=model, space={"reg_lambda": [1]}, trials=1, **HERE)
    assert_allclose(result.model.settings_["learning_rate"], 0.5 * 0.8 ** np.arange(10))
