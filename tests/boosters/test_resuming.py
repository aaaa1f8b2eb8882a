import numpy as np

from gbbench import GBClassifier, GBRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = X[:, 0] + RNG.normal(size=len(X))


def test_adaboost_stays_stopped_until_the_data_gives_it_something_to_learn():
    model = GBClassifier(booster="adaboost", n_estimators=5, warm_start=True)
    assert model.fit(X, X[:, 0] > 0).n_rounds_ == 1
    assert model.fit(X, X[:, 0] > 0).n_rounds_ == 1
    assert model.fit(X, Y > 0).n_rounds_ == 5


def test_a_forest_has_an_out_of_bag_score_only_while_its_bags_are_known():
    def resumed(rows=slice(None), **changes):
        model = GBRegressor(booster="random_forest", n_estimators=3, warm_start=True).fit(X, Y)
        return model.set_params(n_estimators=6, **changes).fit(X[rows], Y[rows])

    whole = GBRegressor(booster="random_forest", n_estimators=6).fit(X, Y)
    assert resumed().oob_score_ == whole.oob_score_
    assert not hasattr(resumed(random_state=1), "oob_score_")
    assert not hasattr(resumed(slice(None, None, -1)), "oob_score_")
