"""What users of scikit-learn, XGBoost and LightGBM reach for."""

import inspect
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gbbench import GBClassifier, GBRanker, GBRegressor, InputError, load
from gbbench.estimators.other_names import OTHER_NAMES
from gbbench.settings import PARAMETER_TYPES

rng = np.random.default_rng(0)
X = np.c_[rng.normal(50, 9, size=(300, 2)), rng.integers(12, size=300)]
Y = X[:, 0] / 9 + 3 * (X[:, 2] % 2) + rng.normal(size=len(X))
GRADES, QID = np.digitize(Y, [6, 8]), np.arange(len(X)) // 10


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_leaves_of_apply_add_up_to_the_raw_score(form):
    model = GBClassifier(n_estimators=4).fit(X, GRADES)
    leaves, nodes = model.apply(form(X)), model.nodes()
    raw = np.tile(model.model_.start, (len(X), 1))
    assert leaves.shape == (len(X), 12)
    for tree, own in enumerate(leaves.T):
        reached = nodes.filter(tree=tree)[own]
        raw[:, reached["output"][0]] += reached["value"].to_numpy()
    assert_allclose(raw, model.predict_raw(X))
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize("marked", [[2], np.array([False, False, True]), ("c",)])
def test_categorical_features_are_as_a_categorical_column(marked, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    typed = frame.astype({"c": "category"})
    expected = GBRegressor(n_estimators=5).fit(typed, Y).predict(typed)
    table = frame if marked[0] == "c" else X
    GBRegressor(n_estimators=5, categorical_features=marked).fit(table, Y).save(tmp_path / "m")
    assert_array_equal((model := load(tmp_path / "m")).predict(table), expected)
    assert np.ptp(model.predict(np.array([[50, 50, 99], [50, 50, np.nan]]))) == 0
    assert_array_equal(model.fit(table, Y).predict(table), expected)


@pytest.mark.parametrize(
    ("marked", "table", "message"),
    [
        ([3], X, "holds 3, but X has 3"),
        ([True], X, "mask of 1"),
        (["colour"], pd.DataFrame(X, columns=["a", "b", "color"]), "Did you mean 'color'"),
        ([2], sparse.csr_array(X), "sparse"),
    ],
)
def test_bad_categorical_features(marked, table, message):
    with pytest.raises(InputError, match=message):
        GBRegressor(categorical_features=marked).fit(table, Y)


def test_categorical_features_are_not_ignored_after_the_data_was_read():
    model = GBRegressor(n_estimators=1, warm_start=True).fit(X, Y)
    with pytest.raises(InputError, match="cannot change categorical_features"):
        model.set_params(categorical_features=[2]).fit(X, Y)
    with pytest.raises(InputError, match="other categorical_features"):
        clone(model).fit_prepared(GBRegressor().prepare(X, Y))


def test_a_pipeline_transforms_the_validation_rows():
    model, scaled = GBRegressor(early_stopping_rounds=3), StandardScaler().fit(X[:200]).transform(X)
    expected = clone(model).fit(scaled[:200], Y[:200], eval_set=[(scaled[200:], Y[200:])])
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), model, transform_input=["X_val"])
        pipeline.fit(X[:200], Y[:200], X_val=X[200:], y_val=Y[200:])
    assert model.history_ == expected.history_
    with pytest.raises(InputError, match="X_val needs y_val"):
        model.fit(X, Y, X_val=X)


def test_a_ranker_scores_in_a_pipeline_or_says_what_it_needs():
    pipeline = make_pipeline(StandardScaler(), ranker := GBRanker(n_estimators=5))
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline.fit(X, GRADES, qid=QID)
        assert pipeline.score(X, GRADES, qid=QID) == ranker.score(
            pipeline[0].transform(X), GRADES, QID
        )
    with pytest.raises(InputError, match=r"needs qid.*enable_metadata_routing"):
        pipeline.score(X, GRADES)


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_each_fit_a_seed_that_repeats_it(generator, tmp_path):
    model = GBRegressor(random_state=generator(1), subsample=0.5, early_stopping_rounds=2)
    twin, first = clone(model), model.fit(X, Y).predict(X)
    assert_array_equal(twin.fit(X, Y).predict(X), first)
    assert not np.array_equal(twin.fit(X, Y).predict(X), first)
    model.save(tmp_path / "m")
    seed = load(tmp_path / "m").settings_["random_state"]
    assert_array_equal(twin.set_params(random_state=seed).fit(X, Y).predict(X), first)


def test_a_sparse_frame_stays_sparse_and_is_matched_by_name():
    frame = pd.get_dummies(pd.DataFrame(X, columns=list("abc")), columns=["c"], sparse=True)
    frame.loc[:20, "a"] = np.nan
    model, dense = GBRegressor(n_estimators=5), frame.astype(pd.SparseDtype(float, 0)).to_numpy()
    assert sparse.issparse(model.prepare(frame, Y).train.X)
    expected = clone(model).fit(sparse.csr_array(dense), Y).predict(dense)
    assert sparse.issparse(model.fit(frame, Y).schema_.encode(frame))
    assert_array_equal(model.predict(frame[frame.columns[::-1]]), expected)
    assert list(model.feature_names_in_) == list(frame.columns)


def test_a_sparse_frame_that_leaves_out_nan_keeps_it_missing():
    frame = pd.DataFrame(np.where(X > 50, X, np.nan)).astype(pd.SparseDtype(float))
    assert_array_equal(GBRegressor().prepare(frame, Y).train.X, frame.to_numpy())


@pytest.mark.parametrize(
    "call",
    [
        lambda **given: GBClassifier(**given),
        lambda **given: GBRegressor().set_params(**given),
        lambda **given: GBRegressor().fit(X, Y, **given),
        lambda **given: GBRanker().fit(X, GRADES, **given),
    ],
)
def test_other_libraries_names_get_ours(call):
    for theirs, ours in {"num_leaves": "max_leaves", "objective": "loss", "group": "qid"}.items():
        with pytest.raises(InputError, match=f"{theirs}.*Use {ours}"):
            call(**{theirs: 1})


def test_our_own_names_in_the_wrong_place_or_misspelt():
    with pytest.raises(TypeError, match="early_stopping_rounds to the estimator's constructor"):
        GBRegressor().fit(X, Y, early_stopping_rounds=5)
    with pytest.raises(TypeError, match="Did you mean 'max_depth'") as error:
        GBRegressor(max_dept=3)
    assert pickle.loads(pickle.dumps(error.value)).args == error.value.args


def test_the_advice_names_only_what_exists():
    ours = {*PARAMETER_TYPES, *inspect.signature(GBRanker.fit).parameters}
    assert not ours & OTHER_NAMES.keys()
    advised = set(re.findall(r"Use (\w+)", " ".join(OTHER_NAMES.values())))
    assert advised - ours == {"a", "importance"}
