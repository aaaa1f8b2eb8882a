"""`gbbench.log_model`: what is logged predicts as the estimator does, however it is asked."""

import datetime as dt
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit

import gbbench
from gbbench import GBClassifier, GBRanker, GBRegressor, InputError, Loss, registry
from gbbench.data.readers.spec import DataSpec
from gbbench.studies.train import train
from gbbench.tracking.link_code import stand_in

PROBABILITIES = {"predict_method": "predict_proba"}
RNG = np.random.default_rng(0)
ROWS = 200
FRAME = pd.DataFrame(
    {
        "size": RNG.normal(size=ROWS).round(4),
        "rooms": pd.array(RNG.choice([1, 2, 3, None], ROWS), "Int64"),
        "floor": RNG.integers(0, 9, ROWS),
        "town": RNG.choice(["Oslo", "NA", "Łódź", None], ROWS),
        "zip": pd.Categorical(RNG.choice([10, 20, 30], ROWS)),
        "grade": pd.Categorical(RNG.choice(["low", "high"], ROWS), ["low", "high"], ordered=True),
        "sold": pd.Timestamp("2020-01-01", tz="Asia/Tokyo")
        + pd.to_timedelta(RNG.choice([0, 40, 300, None], ROWS), "D"),
        "wait": pd.to_timedelta(RNG.choice([-0.5, 2, 30], ROWS), "h"),
        "lift": pd.array(RNG.choice([True, False, None], ROWS), "boolean"),
        "id": [f"house {number}" for number in range(ROWS)],
    }
)
Y = sum(pd.factorize(FRAME[name])[0] for name in FRAME.columns[1:-1]) + FRAME["size"].to_numpy()
LABELS = np.array(["cheap", "fair", "dear"])[np.digitize(Y, np.quantile(Y, [0.3, 0.6]))]
ARRAY = RNG.normal(size=(ROWS, 3)).round(4) * (RNG.random((ROWS, 3)) < 0.7)


@pytest.fixture
def logged(client, monkeypatch):
    """Logs a model in a run of the user's own, and loads it again."""
    import mlflow

    monkeypatch.setattr(sys, "path", sys.path.copy())

    def logged(model, **options):
        with mlflow.start_run():
            return mlflow.pyfunc.load_model(gbbench.log_model(model, **options).model_uri)

    return logged


def ask(served, request):
    from mlflow.pyfunc.scoring_server import invocations

    schema = served.metadata.get_input_schema()
    answer = invocations(json.dumps(request), "application/json", served, schema)
    return json.loads(answer.response)["predictions"]


def assert_serves(served, requests, expected, **params):
    for request in requests:
        np.testing.assert_array_equal(ask(served, request | {"params": params}), expected)


def test_a_model_is_listed_with_its_run_settings_and_dataset(client):
    import mlflow

    model = GBClassifier(n_estimators=4).fit(FRAME, LABELS)
    data = gbbench.Dataset(FRAME, LABELS, "multiclass", name="houses")
    with mlflow.start_run() as run:
        info = gbbench.log_model(model, data=data, registered_model_name="price", tags={"a": "b"})
    (listed,) = client.search_logged_models([run.info.experiment_id])
    assert (listed.model_id, listed.source_run_id) == (info.model_id, run.info.run_id)
    assert (listed.params["n_estimators"], listed.tags["a"]) == ("4", "b")
    (used,) = client.get_run(run.info.run_id).inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("houses", data.fingerprint())
    assert info.signature.inputs.required_input_names() == list(FRAME.columns[:-1])
    assert info.metadata["classes"] == ["cheap", "dear", "fair"]

    served = mlflow.pyfunc.load_model(f"models:/price/{info.registered_model_version}")
    chances = served.predict(served.input_example, params=PROBABILITIES)
    np.testing.assert_array_equal(chances, model.predict_proba(FRAME[:5]))
    assert "gbbench" not in Path(mlflow.pyfunc.get_model_dependencies(info.model_uri)).read_text()


@pytest.mark.parametrize("example", [None, FRAME, pl.from_pandas(FRAME.astype({"zip": int}))])
def test_a_frame_is_taken_with_any_types_and_in_every_format(logged, as_requests, example):
    model = GBClassifier(n_estimators=30).fit(FRAME, LABELS)
    assert model.feature_importances_[:-1].all()
    served = logged(model, input_example=example)
    assert len(served.predict(served.input_example)) == (1 if example is None else 5)
    gaps = FRAME[FRAME["town"].isna() & FRAME["rooms"].isna()]
    retyped = gaps.assign(town=np.nan, rooms=np.nan, floor=gaps["floor"] / 1)
    for X in (FRAME, FRAME.astype(object), FRAME.convert_dtypes(), FRAME.iloc[:, -2::-1], retyped):
        np.testing.assert_array_equal(served.predict(X), model.predict(X))
    for X in (FRAME, gaps[:1]):
        assert_serves(served, as_requests(X), model.predict_proba(X), **PROBABILITIES)


@pytest.mark.parametrize(
    "X",
    [
        FRAME[["grade"]],
        FRAME[["grade", "town"]].fillna({"town": "Rome"}),
        pd.DataFrame(ARRAY),
        pl.DataFrame({"day": [dt.date(2020, 1, 1 + n % 9) for n in range(ROWS)], "x": Y}),
    ],
)
def test_frames_that_mlflow_reads_in_ways_of_its_own(logged, as_requests, X):
    model = GBRegressor(n_estimators=4).fit(X, Y)
    served, frame = logged(model, input_example=X), X.to_pandas() if hasattr(X, "schema") else X
    np.testing.assert_array_equal(served.predict(frame), model.predict(X))
    assert_serves(served, as_requests(frame), model.predict(X))


@pytest.mark.parametrize(
    "X", [ARRAY, ARRAY.astype("f4"), (9 * ARRAY).astype(int), sparse.csr_matrix(ARRAY)]
)
def test_a_ranker_of_arrays_is_served(logged, X):
    model = GBRanker(n_estimators=4).fit(X, ARRAY[:, 0] > 0, qid=np.arange(ROWS) // 10)
    served = logged(model, input_example=X)
    np.testing.assert_array_equal(served.predict(X), model.predict(X))
    rows = (X.toarray() if sparse.issparse(X) else X).tolist()
    requests = [{form: rows} for form in ("inputs", "instances", "dataframe_records")]
    assert_serves(served, [*requests, {"dataframe_split": {"data": rows}}], model.predict(X))


def test_a_very_wide_model_has_no_example(logged):
    X = sparse.hstack([ARRAY, sparse.csr_matrix((ROWS, 60_000))], "csr")
    model = GBRegressor(n_estimators=2).fit(X, ARRAY[:, 0])
    served = logged(model, input_example=X)
    assert served.input_example is None
    np.testing.assert_array_equal(served.predict(X), model.predict(X))


def test_a_margin_is_read_from_further_columns(logged, as_requests):
    model = GBRegressor(n_estimators=4).fit(FRAME, Y, base_margin=ARRAY[:, 0])
    served, X = logged(model, input_example=FRAME), FRAME.assign(base_margin=ARRAY[:, 1])
    assert_serves(served, as_requests(X), model.predict(FRAME, base_margin=ARRAY[:, 1]))
    with pytest.raises(Exception, match=r"missing inputs \['base_margin'\]"):
        served.predict(FRAME)

    model = GBClassifier(n_estimators=4).fit(ARRAY[:, :2], LABELS, base_margin=ARRAY)
    chances = logged(model).predict(np.hstack([ARRAY[:, :2], -ARRAY]), params=PROBABILITIES)
    np.testing.assert_array_equal(chances, model.predict_proba(ARRAY[:, :2], base_margin=-ARRAY))


def test_bad_input_is_named(logged):
    from mlflow.exceptions import MlflowException

    model = GBRegressor(n_estimators=2).fit(FRAME, Y)
    served = logged(model)
    row = served.input_example.to_dict("records")[0]
    for request, cause in [
        ({"inputs": row | {"floor": "top"}}, "'floor'.*holds 'top'"),
        ({"inputs": row | {"wait": "long"}}, "'wait'.*holds 'long'"),
        ({"inputs": row, "params": PROBABILITIES}, "predict_method 'predict_proba'"),
        ({"inputs": row, "params": {"predict_method": "save"}}, "predict_method 'save'"),
    ]:
        with pytest.raises(MlflowException, match=cause) as refusal:
            ask(served, request)
        assert refusal.value.get_http_status_code() == 400
    for options, cause in [
        ({"input_example": FRAME[["size"]]}, "lacks columns"),
        ({"input_example": FRAME[:0]}, "no rows"),
        ({"data": FRAME}, "gbbench.Dataset"),
        ({"registered_name": "a"}, "registered_model_name"),
    ]:
        with pytest.raises(InputError, match=cause):
            gbbench.log_model(model, **options)


SCALE = np.array([2.0])


def softplus(raw):
    return np.logaddexp(0, raw * SCALE)


class Bounded(Loss):
    top: float = 20.0

    def value(self, y, raw):
        return (y - raw) ** 2

    @np.errstate(over="ignore")
    def inverse_link(self, raw: np.ndarray) -> np.ndarray:
        return self._capped(softplus(raw))

    def _capped(self, values):
        return self.top * expit(values / self.top)


class Counts(Loss):
    link_name = "log"

    def value(self, y, raw):
        return np.exp(raw) - y * raw


@pytest.mark.parametrize("loss", [Bounded(top=7.0), Counts()])
def test_a_loss_from_a_script_is_served_where_the_script_is_not(logged, loss):
    model = GBRegressor(n_estimators=4, loss=loss).fit(ARRAY, abs(Y))
    served = logged(model)
    np.testing.assert_array_equal(served.predict(ARRAY), model.predict(ARRAY))
    assert not isinstance(served.get_raw_model().model_.loss, type(loss))
    assert __name__ not in stand_in(loss, np.zeros(1))[1]
    assert model.model_.loss.label not in registry.components("loss")


def test_a_link_that_cannot_be_copied_is_refused(logged):
    class Fitted(Counts):
        curve = np.poly1d([1.0, 2.0])

        def inverse_link(self, raw):
            return self.curve(raw)

    with pytest.raises(InputError, match="name that among the plugins"):
        logged(GBRegressor(n_estimators=2, loss=Fitted()).fit(ARRAY, abs(Y)))


def test_the_scikit_learn_flavour_stores_an_estimator_without_pickle(client):
    import mlflow
    import skops.io
    from sklearn.pipeline import make_pipeline

    model = make_pipeline("passthrough", GBClassifier(n_estimators=4)).fit(FRAME, LABELS)
    types = skops.io.get_untrusted_types(data=skops.io.dumps(model))
    info = mlflow.sklearn.log_model(model, name="m", skops_trusted_types=types, pip_requirements=[])
    again = mlflow.sklearn.load_model(info.model_uri)
    np.testing.assert_array_equal(again.predict_proba(FRAME), model.predict_proba(FRAME))


@pytest.mark.parametrize("from_a_file", [False, True])
def test_a_model_takes_its_exposure_by_name(logged, from_a_file):
    frame = FRAME[["size"]].assign(years=FRAME["floor"] + 0.5)
    counts = np.c_[FRAME["floor"], FRAME["size"] > 0]
    model = GBRegressor(loss="poisson", n_estimators=3).fit(frame, counts, exposure="years")
    if from_a_file:
        frame.assign(a=counts[:, 0], b=counts[:, 1]).to_csv("t.csv", index=False, sep=";")
        spec = DataSpec.of("t.csv", target=["a", "b"], exposure="years")
        model = train(spec, Path("t.gbb"), {"n_estimators": 3}).model
    served = logged(model)
    assert served.metadata.signature.inputs.input_names() == ["size", "years"]
    np.testing.assert_allclose(served.predict(frame), model.predict(frame))


def test_a_scripts_loss_is_served_with_what_it_learnt(logged):
    class Shifted(Loss):
        shift = 0.0

        def update(self, y, raw, index):
            self.shift = float(np.mean(y - raw)) + index

        def value(self, y, raw, event):
            return event * (raw - y) ** 2

        def inverse_link(self, raw):
            return raw + self.shift

    model = GBRegressor(loss=Shifted(), n_estimators=3).fit(ARRAY, Y, columns={"event": Y > 0})
    np.testing.assert_allclose(logged(model).predict(ARRAY), model.predict(ARRAY))
