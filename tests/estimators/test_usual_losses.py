import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from gbbench import GBRegressor, InputError, Loss

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=600), "years": RNG.uniform(0.5, 3, 600)})
DAYS = 3000 * RNG.exponential(np.exp(-X["x"]))
EVENT = pd.DataFrame({"event": RNG.random(600) < 0.7})


def test_an_exposure_scales_the_prediction_with_no_loss_named():
    model = GBRegressor(n_estimators=5).fit(X, RNG.poisson(X["years"]), exposure="years")
    assert_allclose(model.predict(X.assign(years=2 * X["years"])), 2 * model.predict(X))


@pytest.mark.parametrize("loss", ["squared", "gaussian", {"name": "quantile", "alpha": [0.1, 0.9]}])
def test_an_exposure_is_refused_without_a_link(loss):
    with pytest.raises(InputError, match="no log link, so the exposure column 'years'"):
        GBRegressor(loss=loss).fit(X, DAYS, exposure="years")


@pytest.mark.parametrize("loss", [None, "aft"])
def test_a_survival_model_is_scored_by_concordance(loss):
    model = GBRegressor(loss=loss, n_estimators=20, max_depth=2).fit(X, DAYS, columns=EVENT)
    assert model.settings_["loss"] == (loss or "cox")
    assert 0.7 < model.score(X, DAYS, columns=EVENT) < 0.8
    with pytest.raises(InputError, match="event"):
        model.score(X, DAYS)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(columns=True).set_score_request(columns=True)
        assert cross_val_score(model, X, DAYS, params={"columns": EVENT}, cv=2).min() > 0.65


class PlainCox(Loss):
    rowwise = False

    def gradient_hessian(self, y, raw, event):
        order, risk = np.argsort(y), np.exp(raw)
        expected = np.empty(len(y))
        expected[order] = np.cumsum(event[order] / np.cumsum(risk[order][::-1])[::-1])
        return risk * expected - event, risk * expected


def test_a_loss_of_differences_alone_starts_at_zero_and_stops_by_concordance():
    model = GBRegressor(loss=PlainCox(), early_stopping_rounds=3).fit(X, DAYS, columns=EVENT)
    assert abs(model.predict_raw(X).mean()) < 1
    assert list(model.history_["valid"]) == ["concordance"]
