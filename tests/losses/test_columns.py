"""Per-row columns, offsets, losses of the whole table, `update` and schedules."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import log_ndtr

from gbbench import Dataset, GBClassifier, GBRanker, GBRegressor, Loss, RankingLoss, load, register
from gbbench.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
Y = X[:, 0] + 0.3 * RNG.normal(size=600)
TRUST = RNG.integers(1, 4, 600).astype(float)
FEW = {"n_estimators": 8, "max_depth": 3}
PLAIN = FEW | {"reg_lambda": 1.0, "min_child_weight": 0.0, "max_step": 0.0}


class Shifted(Loss):
    def value(self, y, raw, shift):
        return (raw - y - shift) ** 2 / 2


class ShiftedByDifferences(Loss):
    def value(self, y, raw, shift):
        return np.asarray(raw - y - shift) ** 2 / 2


class ShiftedTable(Loss):
    rowwise = False

    def gradient_hessian(self, y, raw, shift):
        return raw - y - shift, np.ones(len(y))


@pytest.mark.parametrize("loss", [Shifted, ShiftedByDifferences, ShiftedTable])
@pytest.mark.parametrize(
    "more", [{"subsample": 0.6}, {"booster": "dart"}, {"early_stopping_rounds": 9}]
)
def test_a_column_follows_its_rows(loss, more):
    weight, shift = TRUST - 1, 1e4 * X[:, 1]  # some rows weigh nothing
    if loss is ShiftedTable:
        more = {key: value for key, value in more.items() if key != "early_stopping_rounds"}
    ours = GBRegressor(loss=loss, **PLAIN, **more).fit(X, Y, weight, columns={"shift": shift})
    plain = GBRegressor(**PLAIN, **more).fit(X, Y + shift, weight)
    np.testing.assert_allclose(ours.predict(X), plain.predict(X), atol=0.1)


def test_a_column_follows_its_rows_through_chunks_and_threads():
    many = np.tile(X, (60, 1))
    y, shift = many[:, 0], many[:, 1]
    ours = GBRegressor(loss=Shifted, **PLAIN).fit(many, y, columns=pl.DataFrame({"shift": shift}))
    np.testing.assert_allclose(
        ours.predict(X), GBRegressor(**PLAIN).fit(many, y + shift).predict(X)
    )


def test_a_column_weighs_classes_and_queries():
    class Costly(Loss):
        task = "binary"

        def value(self, y, raw, cost):
            return cost * np.logaddexp(0, (1 - 2 * y) * raw)

    class Pointwise(RankingLoss):
        def gradient_hessian(self, y, raw, queries, cost):
            return cost * (raw - y), cost

    few = X.round(1)  # so that weights do not move the bins
    ours = GBClassifier(loss=Costly, **PLAIN).fit(few, Y > 0, columns={"cost": TRUST})
    weighted = GBClassifier(**PLAIN).fit(few, Y > 0, TRUST)
    np.testing.assert_allclose(ours.predict_proba(X), weighted.predict_proba(X))
    qid, ranker = RNG.integers(0, 9, 600), GBRanker(loss=Pointwise, **PLAIN)
    by_column = ranker.fit(few, Y, qid=qid, columns={"cost": TRUST}).predict(X)
    by_weight = ranker.fit(few, Y, TRUST, qid=qid, columns={"cost": np.ones(600)}).predict(X)
    np.testing.assert_allclose(by_column, by_weight)


def test_a_censored_loss_from_its_value_is_the_built_in():
    class Censored(Loss):
        def value(self, y, raw, event):
            z = np.log(y) - raw
            return np.where(event, z**2 / 2, -log_ndtr(-z))

    data = Dataset(X, np.exp(Y), "regression", columns={"event": TRUST > 1})
    train, valid = data.take(slice(400)), data.take(slice(400, None))
    watched = [{"X": valid.X, "y": valid.y, "columns": valid.columns}]
    ours, built_in = (
        GBRegressor(loss=loss, **PLAIN).fit(
            train.X, train.y, columns=train.columns, eval_set=watched
        )
        for loss in (Censored, "aft")
    )
    np.testing.assert_allclose(np.exp(ours.predict(X)), built_in.predict(X), rtol=1e-6)
    expected = Censored().value(valid.y, ours.predict(valid.X), valid.columns["event"]).mean()
    assert ours.history_["valid"]["loss"][-1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "column 'shift', but these rows have none"),
        ({"columns": {"shfit": Y}}, "column 'shift', but these rows have only 'shfit'"),
        ({"columns": {"shift": Y}, "eval_set": [(X[:9], Y[:9])]}, "column 'shift'"),
        ({"columns": {"shift": Y[:9]}}, "'shift' should be .* 600 rows"),
        ({"columns": {"shift": np.r_[np.nan, Y[1:]]}}, "'shift' contains NaN"),
        ({"columns": Y}, "columns is a dict"),
        ({"exposure": "years"}, "exposure column 'years'"),
        ({"exposure": TRUST}, "name a column"),
    ],
)
def test_a_bad_column_is_named(given, words):
    with pytest.raises(InputError, match=words):
        GBRegressor(loss=Shifted, **FEW).fit(X, Y, **given)


def test_a_misnamed_optional_column_is_not_ignored():
    class Optional(Loss):
        def value(self, y, raw, shift=0.0):
            return (raw - y - shift) ** 2

    GBRegressor(loss=Optional, **FEW).fit(X, Y, columns={"other": Y})
    with pytest.raises(InputError, match="only 'Shift'"):
        GBRegressor(loss=Optional, **FEW).fit(X, Y, columns={"Shift": Y})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("loss", ["poisson", "negative_binomial"])
def test_a_model_remembers_its_exposure(frame, loss, tmp_path):
    claims = np.random.default_rng(1).poisson(TRUST * np.exp(X[:, 0]))
    table, alone = frame({"x": X[:, 0], "years": TRUST}), frame({"x": X[:, 0]})
    GBRegressor(loss=loss, **FEW).fit(table, claims, exposure="years").save(tmp_path / "m.gbb")
    model = load(tmp_path / "m.gbb")
    by_margin = GBRegressor(loss=loss, **FEW).fit(alone, claims, base_margin=np.log(TRUST))
    predicted, a_year = model.predict(table), model.predict(alone, base_margin=0)
    np.testing.assert_array_equal(predicted, by_margin.predict(alone, base_margin=np.log(TRUST)))
    ratio = (predicted / a_year).reshape(600, -1)
    np.testing.assert_allclose(ratio[:, 0], TRUST)
    np.testing.assert_allclose(ratio[:, 1:], 1)
    with pytest.raises(InputError, match="exposure column 'years'"):
        model.predict(alone)
    with pytest.raises(InputError, match=r"Row 0 .* must be positive"):
        model.predict(frame({"x": [0.0], "years": [0.0]}))


def test_a_loss_of_the_whole_table_sees_every_row_in_order():
    y = np.arange(40_000.0)

    class Whole(Loss):
        rowwise = False

        def gradient_hessian(self, seen, raw):
            np.testing.assert_array_equal(seen, y)
            return raw - seen, 1.0

    ours = GBRegressor(loss=Whole, subsample=0.5, **FEW).fit(
        y[:, None], y, eval_set=[(X[:, :1], Y)]
    )
    plain = GBRegressor(subsample=0.5, **FEW).fit(y[:, None], y)
    np.testing.assert_allclose(ours.predict(y[::99, None]), plain.predict(y[::99, None]))
    assert list(ours.history_["valid"]) == ["rmse"]


@register("loss", "counting")
class Counting(Loss):
    """Its link shows what it has learnt."""

    rounds: int = 0

    def value(self, y, raw):
        return (raw - y) ** 2

    def update(self, y, raw, index):
        assert index == self.rounds
        self.rounds, self.spread = index + 1, np.array([np.std(y - raw)])

    def inverse_link(self, raw):
        return raw + self.rounds * getattr(self, "spread", [0.0])[0]


def test_what_update_learns_is_the_models_own_and_is_saved(tmp_path):
    given = Counting()
    model = GBRegressor(loss=given, learning_rate=1.0, early_stopping_rounds=3, warm_start=True)
    model.fit(X, Y).save(tmp_path / "m.gbb")
    loaded = load(tmp_path / "m.gbb")
    assert given.rounds == 0
    assert loaded.model_.loss.rounds == model.n_rounds_ < len(model.history_["valid"]["loss"])
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    loaded.set_params(early_stopping_rounds=None, n_estimators=20).fit(X, Y)
    assert loaded.settings_["loss.rounds"] == 20


@pytest.mark.parametrize("growth", [0.5, 2.0])
def test_a_loss_that_only_rescales_itself_stops_where_the_plain_one_does(growth):
    class Plain(Loss):
        size: float = 1.0

        def value(self, y, raw):
            return self.size * (raw - y) ** 2

    class Rescaling(Plain):
        def update(self, y, raw, index):
            self.size = growth**index

    settings = {"learning_rate": 0.5, "early_stopping_rounds": 3, "max_depth": 4}
    plain, ours = (GBRegressor(loss=loss, **settings).fit(X, Y) for loss in (Plain, Rescaling))
    assert 1 < ours.n_rounds_ == plain.n_rounds_ < 50
    assert ours.history_["valid"]["loss"] == pytest.approx(plain.history_["valid"]["loss"])


def test_what_cannot_be_saved_is_refused(tmp_path):
    class Hidden(Counting):
        def update(self, y, raw, index):
            self._shift = 1.0

        def inverse_link(self, raw):
            return raw + getattr(self, "_shift", 0.0)

    with pytest.raises(InputError, match="no leading underscore"):
        GBRegressor(loss=Hidden, **FEW).fit(X, Y).save(tmp_path / "m.gbb")


def test_a_fit_follows_a_loss_that_changes_its_kind():
    class Switching(Loss):
        power: float = 2.0

        def value(self, y, raw):
            return np.abs(raw - y) ** self.power

        def update(self, y, raw, index):
            self.power = 2.0 if index < 3 else 1.0

    first = GBRegressor(n_estimators=3, warm_start=True).fit(X, Y)
    then = first.set_params(loss="absolute", n_estimators=6).fit(X, Y)
    ours = GBRegressor(loss=Switching, n_estimators=6).fit(X, Y)
    np.testing.assert_allclose(ours.predict(X), then.predict(X))


@pytest.mark.parametrize("booster", ["gbtree", "dart", "gblinear"])
def test_a_schedule_is_a_warm_start_at_each_rate(booster, tmp_path):
    rates, by_hand = [0.5, 0.2, 0.9], GBRegressor(booster=booster, warm_start=True)
    for index, rate in enumerate(rates):
        by_hand.set_params(learning_rate=rate, n_estimators=index + 1).fit(X, Y)
    for schedule in (
        {"learning_rate": rates},
        {"learning_rate": lambda i: rates[i], "n_estimators": 3},
    ):
        GBRegressor(booster=booster, **schedule).fit(X, Y).save(tmp_path / "m.gbb")
        model = load(tmp_path / "m.gbb")
        np.testing.assert_allclose(model.predict(X), by_hand.predict(X))
        assert model.settings_["learning_rate"] == rates


def test_a_schedule_may_reach_zero_but_not_pass_it_or_run_out():
    stages = GBRegressor(learning_rate=[0.5, 0.0]).fit(X, Y).staged_predict(X)
    np.testing.assert_array_equal(*stages)
    with pytest.raises(InputError, match=r"learning_rate\(2\)"):
        GBRegressor(learning_rate=lambda index: 1 - index).fit(X, Y)
    with pytest.raises(InputError, match="lists 2 rates"):
        GBRegressor(learning_rate=[0.1, 0.1], n_estimators=3).fit(X, Y)
