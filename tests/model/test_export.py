"""Exports, run by the libraries that read them."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
import shap
import treelite
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from gbbench import GBClassifier, GBRanker, GBRegressor, InputError, Loss, load_dataset
from gbbench.cli import build_app
from gbbench.encoders.crosses import Crosses
from gbbench.estimators import estimator_for

rng = np.random.default_rng(0)
N = 400
A, B, KIND = rng.normal(size=N), rng.integers(30, size=N) / 10, rng.integers(40, size=N)
X = pl.DataFrame(
    {
        "a": np.where(rng.random(N) < 0.1, np.nan, A),
        "prediction": B,
        "kind": [f'é"{k}' if k else None for k in KIND],
        "side": rng.choice(["left", "right", "none"], N),
        "size": pl.Series(rng.choice(["S", "M", "L"], N), dtype=pl.Enum(["S", "M", "L"])),
        "id": [f"row {i}" for i in range(N)],
    }
)
Y = A * B + KIND % 3 + (X["size"] == "M").to_numpy() + rng.normal(size=N) / 3
GRADES, COUNTS = np.digitize(Y, [0.5, 2]), rng.poisson(np.exp(Y / 4))
LABELS, EVENT = np.array(["low", "mid", "top"])[GRADES], {"columns": {"event": A < 1}}
ENCODERS = ["target_statistics", "crosses", "projections"]

IN_BOTH = {
    "squared": (GBRegressor(), Y, {}),
    "one leaf": (GBRegressor(gamma=20, max_depth=2, learning_rate=1), Y, {}),
    "quantile": (GBRegressor(loss="quantile"), Y, {}),
    "poisson": (GBRegressor(loss="poisson"), COUNTS, {}),
    "negative binomial": (GBRegressor(loss="negative_binomial"), COUNTS, {}),
    "cox": (GBRegressor(loss="cox"), np.exp(Y / 3), EVENT),
    "aft": (GBRegressor(loss="aft"), np.exp(Y / 3), EVENT),
    "targets": (GBRegressor(multi_strategy="multi_output_tree"), np.c_[Y, A], {}),
    "dart": (GBRegressor(booster={"name": "dart", "rate_drop": 0.5}), Y, {}),
    "symmetric": (GBRegressor(grow_policy="symmetric", max_depth=7), Y, {}),
    "logistic": (GBClassifier(splitter="exact"), Y > 1, {}),
    "exponential": (GBClassifier(loss="exponential"), Y > 1, {}),
    "softmax": (GBClassifier(), LABELS, {}),
    "labels": (GBClassifier(), np.c_[Y > 1, A > 0].astype(int), {}),
    "forest": (GBClassifier(booster="random_forest"), LABELS, {}),
    "adaboost": (GBClassifier(booster="adaboost"), GRADES, {}),
    "gbrank": (GBRanker(booster="gbrank"), GRADES, {"qid": np.arange(N) // 20}),
}
# With the setting that XGBoost's refusal names.
IN_ONNX = {
    "encoders": (GBClassifier(encoders=ENCODERS), LABELS, "no encoders"),
    "linear leaves": (GBClassifier(leaf_model="linear"), LABELS, "leaf_model='constant'"),
    "both": (GBRegressor(encoders=ENCODERS, leaf_model="linear", booster="dart"), Y, "encoders"),
    "auto": (GBClassifier(booster="auto"), Y > 1, "booster='gbtree'"),
    "auto, many classes": (GBClassifier(booster="auto"), LABELS, "booster='gbtree'"),
    "gblinear": (GBClassifier(booster="gblinear"), LABELS, "booster='gbtree'"),
    "gaussian": (GBRegressor(loss="gaussian"), Y, "link_name"),
    "student_t": (GBRegressor(loss="student_t"), Y, "link_name"),
    "quantiles": (GBRegressor(loss={"name": "quantile", "alpha": [0.6, 0.4, 0.5]}), Y, "one alpha"),
    "mean grade": (GBRegressor(loss="ordinal"), GRADES, "link_name"),
    "grades": (GBClassifier(loss="ordinal"), GRADES, "link_name"),
}


def hard_rows(model, table):
    """The rows, with many values on a threshold, missing, or of an unseen level."""
    rng, columns = np.random.default_rng(1), []
    nodes = model.nodes() if model.model_.members.trees else None
    for column in table:
        draw = pl.Series(rng.random(len(table)))
        if column.dtype.is_numeric():
            cuts = [] if nodes is None else nodes.filter(feature=column.name)["threshold"]
            others = rng.choice([cut for cut in cuts if np.isfinite(cut)] or [0.0], len(table))
            column = column.cast(float).zip_with(draw < 0.5, pl.Series(others))
        else:
            column = column.cast(str).zip_with(draw < 0.9, pl.Series(["unseen"] * len(table)))
        columns.append(column.set(draw < 0.1, None))
    return pl.DataFrame(columns)


def run_onnx(proto, table, **more):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    for each in session.get_inputs():
        if each.name == "X":
            more["X"] = table.cast(float).to_numpy()
        elif each.name not in more:
            column = table[each.name]
            is_text = each.type == "tensor(string)"
            column = column.cast(str).fill_null("") if is_text else column.cast(float)
            more[each.name] = column.to_numpy()[:, None]
    return session.run(None, more)


def check_onnx(model, table):
    prediction, *rest = run_onnx(model.to_onnx(), table)
    if isinstance(model, GBClassifier):
        expected = model.predict_proba(table)
        assert_allclose(rest[0], expected, atol=1e-12, strict=True)
        best = np.sort(expected, axis=1)
        is_clear = best[:, -1] - best[:, -2] > 1e-12
        assert_array_equal(prediction[is_clear], model.predict(table)[is_clear])
    else:
        assert_allclose(prediction, model.predict(table), 1e-12, 1e-12, strict=True)


def check_xgboost(model, table):
    booster, matrix = model.to_xgboost(), model.schema_.encode(table)
    booster.set_param("nthread", 1)
    expected = model.model_.response(model._raw(table, None))
    assert_allclose(booster.inplace_predict(matrix), expected, 1e-5, 1e-5)
    portable = treelite.frontend.from_xgboost(booster)
    found = treelite.gtil.predict(portable, matrix.astype(np.float32), nthread=1)
    assert_allclose(found.reshape(expected.shape), expected, 1e-5, 1e-5)

    ours = model.predict_contributions(table[:20]) * (2 if model.loss == "exponential" else 1)
    explainer, atol = shap.TreeExplainer(booster), 1e-5 * np.abs(ours).max()
    assert_allclose(np.moveaxis(explainer.shap_values(matrix[:20]), 1, -1), ours[..., :-1], 0, atol)
    assert_allclose(explainer.expected_value, ours[0, ..., -1], 0, atol)


@pytest.mark.parametrize("name", IN_BOTH)
def test_both_formats_predict_as_we_do(name):
    model, y, more = IN_BOTH[name]
    table = hard_rows(model.set_params(n_estimators=6).fit(X, y, **more), X)
    check_onnx(model, table)
    check_xgboost(model, table)


@pytest.mark.parametrize("name", IN_ONNX)
def test_onnx_holds_what_xgboost_refuses(name):
    model, y, setting = IN_ONNX[name]
    check_onnx(model.set_params(n_estimators=12).fit(X, y), hard_rows(model, X))
    with pytest.raises(InputError, match=f"Export to ONNX, or fit with .*{setting}"):
        model.to_xgboost()


@pytest.mark.parametrize("name", ["ames", "breast_cancer", "flights", "hpc_jobs"])
def test_real_tables(name):
    data = load_dataset(name)
    data = data.take(slice(None, None, 1 + len(data.y) // 3000))
    model = estimator_for(data.task, n_estimators=8).fit(data.X, data.y)
    check_onnx(model, table := hard_rows(model, data.X[:300]))
    check_xgboost(model, table)


def test_margins_and_offsets():
    model = GBRegressor(loss="negative_binomial", n_estimators=4).fit(X, COUNTS, base_margin=A)
    expected, margin = model.predict(X, base_margin=A), np.c_[A, 0 * A]
    assert_allclose(run_onnx(model.to_onnx(), X, base_margin=margin)[0], expected)
    found = model.to_xgboost().inplace_predict(model.schema_.encode(X), base_margin=margin)
    assert_allclose(found, expected, 1e-5)
    table = X.with_columns(years=B + 1)
    check_onnx(model.fit(table, COUNTS, exposure="years"), table)
    with pytest.raises(InputError, match="cannot hold the exposure column 'years'"):
        model.to_xgboost()


def test_levels_that_a_warm_start_added_are_missing_to_the_encoders():
    model = GBRegressor(encoders=ENCODERS, n_estimators=3, warm_start=True)
    model.fit(X.filter(KIND < 30), Y[KIND < 30]).set_params(n_estimators=6).fit(X, Y)
    check_onnx(model, X)


def test_xgboost_takes_a_frame_with_the_levels_that_the_export_lists():
    table = X.drop("id")
    model = GBRegressor(n_estimators=5).fit(table, Y)
    booster, frame = model.to_xgboost(), table.to_pandas()
    for name, levels in json.loads(booster.attr("levels")).items():
        frame[name] = frame[name].astype("category").cat.set_categories(levels)
    found = booster.predict(xgboost.DMatrix(frame, enable_categorical=True))
    assert_allclose(found, model.predict(table), atol=1e-5)


class OwnLink(Loss):
    def value(self, y, raw):
        return (2 * raw - y) ** 2

    def inverse_link(self, raw):
        return 2 * raw


class OwnCrosses(Crosses):
    def transform(self, state, X):
        return -super().transform(state, X)


@pytest.mark.parametrize("export", ["to_onnx", "to_xgboost"])
@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"booster": "adaboost"}, "median.*booster='gbtree'"),
        ({"loss": OwnLink()}, "OwnLink.*link_name"),
        ({"encoders": [OwnCrosses()]}, "encoders"),
    ],
)
def test_what_no_format_holds_is_refused(export, parameters, message):
    with pytest.raises(InputError, match=message):
        getattr(GBRegressor(n_estimators=2, **parameters).fit(X, Y), export)()


def test_what_float32_cannot_hold_is_refused():
    times = pl.DataFrame({"time": 1.7e9 + np.arange(N)})
    check_onnx(model := GBRegressor(n_estimators=2).fit(times, Y), times)
    with pytest.raises(InputError, match="thresholds of 'time'"):
        model.to_xgboost()
    with pytest.raises(InputError, match="rescale y"):
        model.fit(X, 1e50 * Y).to_xgboost()


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(InputError, match=r"gbbench\[xgboost\]"):
        GBRegressor(n_estimators=1).fit(X, Y).to_xgboost()


def test_the_command_replaces_only_its_own_exports(tmp_path, monkeypatch):
    def export(out, *more):
        return CliRunner().invoke(build_app(), ["export", "m.gbb", "--out", out, *more]).exception

    monkeypatch.chdir(tmp_path)
    (model := GBRegressor(n_estimators=3).fit(X, Y)).save("m.gbb")
    (tmp_path / "mine.json").write_text("{}")
    assert "--force" in str(export("mine.json"))
    assert ".onnx" in str(export("m.txt"))
    assert not any([export("mine.json", "--force"), *map(export, ["mine.json", *["m.ONNX"] * 2])])
    found = xgboost.Booster(model_file="mine.json").inplace_predict(model.schema_.encode(X))
    assert_allclose(found, model.predict(X), atol=1e-5)
    assert_allclose(run_onnx(onnx.load("m.ONNX"), X)[0], model.predict(X))
