import json
import zipfile

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from gbbench import Encoder, GBClassifier, GBRanker, GBRegressor, InputError, load, register
from gbbench.boosters.gbtree import GBTree
from gbbench.estimators.blocks import blocks
from gbbench.registry import _table
from gbbench.studies.checks import check_of

ALL = ["target_statistics", "crosses", "projections"]


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.normal(size=(4, n))
    shop, item = rng.integers([[20], [6]], size=(2, n))
    y = a * b + c + np.sin(shop * item) + 0.3 * rng.normal(size=n)
    d[::9] = np.nan
    return pl.DataFrame(
        {"a": a, "b": b, "c": c, "d": d, "shop": shop.astype(str), "item": item.astype(str)}
    ), y


X, Y = table(1500)
NEW, NEW_Y = table(300, 1)


def regressor(**parameters):
    return GBRegressor(**{"encoders": ALL, "n_estimators": 10} | parameters)


def column(model, X, name):
    return model.model_.encode(X)[:, model.model_.columns.names.index(name)]


class Recorder:
    """Keeps the matrix that the rounds are fitted to."""

    def __init__(self):
        def begin(_, fit):
            self.X, self.names = fit.rows.X, fit.model.schema.names

        self.booster = type("Recording", (GBTree,), {"begin": begin})()

    def __getitem__(self, name):
        return self.X[:, self.names.index(name)]


def test_statistics_are_smoothed_means_and_counts():
    weight = 1 + np.arange(len(Y)) % 3
    model = regressor(encoders={"name": "target_statistics", "smoothing": 4}).fit(X, Y, weight)
    z = Y - np.average(Y, weights=weight)
    z /= np.sqrt(np.average(z**2, weights=weight))
    rows = X.with_columns(w=weight, wz=weight * z)
    for name, keys in {"shop": ["shop"], "shop and item": ["shop", "item"]}.items():
        count, total = rows.select(pl.col("w", "wz").sum().over(keys)).to_numpy().T
        assert_allclose(column(model, X, f"mean by {name}"), total / (count + 4), 1e-5)
        assert_allclose(column(model, X, f"count by {name}"), count)
    unseen = X[:1].with_columns(shop=pl.lit("new"))
    assert column(model, unseen, "mean by shop") == 0 == column(model, unseen, "count by shop")


def test_a_training_mean_is_that_of_the_earlier_rows():
    seen, shops = Recorder(), X.select("shop", "a")
    regressor(encoders="target_statistics", booster=seen.booster).fit(shops, Y)
    order = np.argsort(blocks(seen.X[:, :2], Y, None, 0))
    rows = shops.with_columns(z=(Y - Y.mean()) / Y.std())[order]
    earlier = (pl.col("z").cum_sum() - pl.col("z")) / pl.col("z").cum_count()
    expected = rows.select(earlier.over("shop")).to_series()
    assert_allclose(seen["mean by shop"][order], expected, atol=1e-6)


def test_projections_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(150, 4)) @ rng.normal(size=(4, 4))  # too few rows to clip any
    y = numbers[:, 0] + rng.normal(size=150)
    model = regressor(encoders="projections").fit(numbers, y)
    Z, z = ((v - v.mean(axis=0)) / v.std(axis=0) for v in (numbers, y))
    assert_allclose(column(model, numbers, "ridge 0"), Ridge(3).fit(Z, z).predict(Z), atol=1e-6)
    first = PCA(1).fit_transform(Z)[:, 0]
    assert_allclose(np.abs(column(model, numbers, "component 0")), np.abs(first), atol=1e-6)


@pytest.mark.parametrize("encoder", ALL)
def test_each_lowers_the_error_where_it_should(encoder):
    def target(X):
        a, b, c = X["a", "b", "c"].to_numpy().T
        pair = np.sin(X["shop"].cast(int) * X["item"].cast(int)).to_numpy()
        return dict(zip(ALL, [pair, a * b, a + b - c], strict=True))[encoder]

    plain, encoded = (
        1
        - regressor(encoders=each, n_estimators=40, max_depth=2)
        .fit(X, target(X))
        .score(NEW, target(NEW))
        for each in (None, encoder)
    )
    assert encoded < 0.6 * plain


def noise(n, width=40):
    rng = np.random.default_rng(2)
    ids = {name: "id" + rng.integers(n // 3, size=n).astype(str) for name in ("user", "page")}
    return pl.DataFrame(rng.normal(size=(n, width))).with_columns(**ids), rng.normal(size=n)


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("kind", ["plain", "copies", "warm start", "appended"])
def test_training_columns_do_not_tell_a_target_of_noise(kind, classes):
    X, y = noise(900)
    y, seen = (y > 0).astype(int) if classes else y, Recorder()
    face = GBClassifier if classes else GBRegressor
    model = face(encoders=ALL, booster=seen.booster, n_estimators=1, warm_start=True)
    rows = np.arange(3 * len(y) if kind == "copies" else len(y)) % len(y)
    if kind in ("warm start", "appended"):
        first = slice(700 if kind == "appended" else None)
        model.fit(X[first], y[first]).set_params(n_estimators=2)
    model.fit(X[rows], y[rows])
    for name in ("mean by user", "mean by page", "ridge 0"):
        assert abs(np.corrcoef(seen[name], y[rows])[0, 1]) < 0.11
        assert np.corrcoef(column(model, X, name), y)[0, 1] > 0.14  # what a leak would look like


def test_the_rows_of_a_query_do_not_see_each_other():
    rng, seen = np.random.default_rng(0), Recorder()
    qid = np.arange(1200) // 6
    y = rng.integers(4, size=200)[qid] + (np.arange(1200) % 6 == 0)
    X = pl.DataFrame({"query": "q" + qid.astype(str), "x": rng.normal(size=1200)})
    GBRanker(encoders=ALL, booster=seen.booster, n_estimators=1).fit(X, y, qid=qid)
    assert not seen["mean by query"].any()


def test_equal_rows_of_a_small_table_are_not_copies():
    rng = np.random.default_rng(0)
    cells = rng.integers(300, size=(1500, 1)).astype(float)
    for y in (rng.random(1500) < 0.5, rng.normal(size=1500)):
        assert len(set(blocks(cells, y.astype(float), None, 0))) == 1500
    assert len(set(blocks(np.tile(cells, (2, 1)), np.tile(y, 2), None, 0))) == 1500


def test_held_out_rows_teach_the_encoders_nothing():
    X, y = noise(600, 3)
    model = regressor(early_stopping_rounds=3, validation_fraction=0.3)
    data = model.prepare(X, y)
    before = model.fit_prepared(data).model_.encode(X)
    data = model.prepare(X, y)
    data.evaluations["valid"].y[:] = 99
    assert_array_equal(model.fit_prepared(data).model_.encode(X), before)


def test_monotone_constraints_hold():
    model = regressor(monotone_constraints={"a": 1, "c": -1}, n_estimators=30).fit(X, Y)
    for name, sign in {"a": 1, "c": -1}.items():
        curves = [model.predict(NEW.with_columns(pl.lit(v).alias(name))) for v in range(-3, 4)]
        assert (sign * np.diff(curves, axis=0) >= 0).all()


@pytest.fixture
def plug_in():
    @register("encoder", "mine")
    class Mine(Encoder):
        """Ignores `data.allowed`, and leaves the folds to the base class."""

        def fit(self, data):
            codes = np.nan_to_num(data.X[:, -1]).astype(int)
            return {"sums": np.bincount(codes, data.y[:, 0], data.n_levels[-1])}

        def transform(self, state, X):
            return np.c_[X[:, 0] * X[:, 1], state["sums"][np.nan_to_num(X[:, -1]).astype(int)]]

        def sources(self, state, n_features):
            return np.array([np.arange(n_features) < 2, np.arange(n_features) == n_features - 1])

    yield Mine
    _table.pop(("encoder", "mine"), None)


def test_interaction_constraints_hold_whatever_the_encoder(plug_in):
    sets = [["a", "c", "shop"], ["b", "d"]]
    model = regressor(encoders=[*ALL, "mine"], interaction_constraints=sets).fit(X, Y)
    assert model.nodes()["feature"].str.contains("ridge|mean").any()
    for moved in [*sets, ["item"]]:
        mixed = [
            left.with_columns(right[moved])
            for left in (NEW[:100], NEW[100:200])
            for right in (NEW[:100], NEW[100:200])
        ]
        assert_allclose(np.dot([1, -1, -1, 1], list(map(model.predict, mixed))), 0, atol=1e-9)


@pytest.mark.parametrize("parameter", ["feature_weights", "gain_weights"])
def test_a_feature_of_no_weight_is_not_read(parameter, plug_in):
    model = regressor(encoders=[*ALL, "mine"], **{parameter: {"a": 0, "shop": 0}}).fit(X, Y)
    changed = NEW.with_columns(pl.col("a", "shop").reverse())
    assert_array_equal(model.predict(changed), model.predict(NEW))


CLASSES = np.digitize(Y, [-1, 1])
CASES = {
    **{name: (GBRegressor(booster=name), Y, {}) for name in ("dart", "gblinear", "random_forest")},
    "adaboost": (GBClassifier(booster="adaboost"), Y > 0, {}),
    "classes": (GBClassifier(class_weight="balanced", subsample=0.8), CLASSES, {}),
    "targets": (GBRegressor(), np.c_[Y, X["c"]], {"sample_weight": np.abs(Y)}),
    "linear leaves": (GBRegressor(leaf_model="linear", row_sampler="goss"), Y, {}),
    "one tree": (GBClassifier(multi_strategy="multi_output_tree"), CLASSES, {}),
    "ranking": (GBRanker(), CLASSES, {"qid": np.arange(len(Y)) // 10}),
    "gbrank": (GBRanker(booster="gbrank"), CLASSES, {"qid": np.arange(len(Y)) // 10}),
}


@pytest.mark.parametrize("case", CASES)
def test_threads_saving_warm_starts_and_shap_sums(case, tmp_path):
    model, y, more = CASES[case]
    model = clone(model).set_params(encoders=ALL, n_estimators=4, n_jobs=2).fit(X, y, **more)
    half = clone(model).set_params(n_estimators=2, n_jobs=1, warm_start=True).fit(X, y, **more)
    half.save(tmp_path / "half.gbb")
    resumed = load(tmp_path / "half.gbb").set_params(n_estimators=4).fit(X, y, **more)
    new = NEW.with_columns(pl.col("shop").replace({"1": "unseen", "2": None}))
    raw, shap = model.predict_raw(new), model.predict_contributions(new)
    assert_allclose(resumed.predict_raw(new), raw, atol=1e-9)
    assert_allclose(list(model.staged_predict_raw(new))[-1], raw, atol=1e-9)
    assert shap.shape[-1] == X.width + 1 == len(model.feature_importances_) + 1
    assert_allclose(shap.sum(axis=-1), raw, atol=1e-9)


def test_credit_goes_to_the_columns_that_a_cross_reads():
    model = regressor(encoders="crosses").fit(X, X["a"] * X["b"])
    assert_allclose(model.feature_importances_, [0.5, 0.5, 0, 0, 0, 0], atol=0.01)


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
def test_a_warm_start_takes_new_levels_but_not_other_encoders(booster, plug_in, tmp_path):
    model = regressor(encoders=[*ALL, "mine"], booster=booster, warm_start=True).fit(X, Y)
    new = NEW.with_columns(pl.col("item").replace("1", "new"))
    before = model.predict(new)
    model.set_params(n_estimators=12).fit(new, NEW_Y).save(tmp_path / "m.gbb")
    assert_allclose(list(load(tmp_path / "m.gbb").staged_predict(new))[9], before)
    with pytest.raises(InputError, match="cannot change the encoders"):
        model.set_params(encoders=None).fit(X, Y)


@pytest.mark.filterwarnings("ignore:No tree made a split")
@pytest.mark.parametrize("n", [1, 2, 7, 100])
def test_odd_tables(n):
    odd = X[:n].with_columns(a=np.inf, b=pl.col("b") * 1e300, c=pl.lit(None, pl.Float64), e=1)
    for rows in (X[:n], odd, X[:n].select("a"), X[:n].select("shop")):
        for y in (Y[:n], np.ones(n)):
            model = regressor(n_estimators=1).fit(rows, y)
            assert np.isfinite(model.predict(rows)).all()


def test_sparse_rows_can_be_predicted_but_not_fitted():
    numbers = X["a", "b", "c"].to_numpy()
    model = regressor().fit(numbers, Y)
    assert_array_equal(model.predict(csr_array(numbers)), model.predict(numbers))
    with pytest.raises(InputError, match="cannot take a sparse table"):
        model.fit(csr_array(numbers), Y)


def test_a_parameter_goes_to_the_encoder_that_has_it():
    model = regressor().set_params(encoders__max_crosses=1).fit(X, Y)
    assert model.settings_["encoders"][1] == {"name": "crosses", "max_crosses": 1}
    with pytest.raises(InputError, match="max_crosses"):
        model.set_params(encoders__max_crossings=1)


def test_a_damaged_file_is_refused(plug_in, tmp_path):
    regressor(encoders=[*ALL, "mine"]).fit(X, Y).save(path := tmp_path / "m.gbb")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    stored = json.loads(members["model.json"])["encoding"]
    at = 4 * stored["n_seen"]  # the first feature number
    text, state = members["model.json"], members["encoders"]
    for change in (
        {"encoders": state[:-8]},
        {"encoders": state[:at] + (99).to_bytes(8, "little") + state[at + 8 :]},
        {"model.json": text.replace(b'"<f4"', b'"|O"')},
        {"model.json": text.replace(b'"factors"', b'"other"')},
    ):
        with zipfile.ZipFile(tmp_path / "bad.gbb", "w") as archive:
            for name, content in (members | change).items():
                archive.writestr(name, content)
        with pytest.raises(InputError, match="damaged"):
            load(tmp_path / "bad.gbb")
    del _table["encoder", "mine"]
    with pytest.raises(InputError, match="needs the plug-in encoder 'mine'"):
        load(path)


def failures(name):
    return [result.check for result in check_of(name, {}).results() if result.status != "ok"]


@pytest.mark.parametrize("name", [*ALL, "mine"])
def test_sound_encoders_pass_the_check(name, plug_in):
    assert failures(name) == []


FAULTS = {
    "no_leak": {"training_columns": lambda self, state, data: self.transform(state, data.X)},
    "sources": {"sources": lambda self, state, n: np.eye(n)[[0, -1]]},
    "by_row": {"transform": lambda self, state, X: np.c_[X[:, 0] - X[:, 0].mean(), X[:, -1]]},
    "fits": {"fit": lambda self, data: {"model": object()}},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_check_finds(fault, plug_in):
    register("encoder", "mine")(type("Faulty", (plug_in,), FAULTS[fault]))
    assert failures("mine") == [fault]
