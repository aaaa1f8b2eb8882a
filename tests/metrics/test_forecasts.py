from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn.metrics import mean_pinball_loss

from gbbench import Loss
from gbbench.data.rows import Rows
from gbbench.errors import InputError
from gbbench.registry import resolve

rng = np.random.default_rng(0)
CRPS, CONCORDANCE = resolve("metric", "crps"), resolve("metric", "concordance")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3, st.booleans()), min_size=1, max_size=20))
def test_concordance_counts_every_pair(rows):
    time, said, weight, event = np.array(rows, float).T
    outlives = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = outlives * (event * weight)[:, None] * weight
    if not pairs.any():
        with pytest.raises(InputError, match="an event that another row outlives"):
            CONCORDANCE(time, said, weight, event=event)
        return
    expected = np.average((1 + np.sign(said - said[:, None])) / 2, weights=pairs)
    assert CONCORDANCE(time, said, weight, event=event) == pytest.approx(expected)
    by_hazard = resolve("metric", {"name": "concordance", "hazard": True})
    assert by_hazard(time, -said, weight, event=event > 0) == pytest.approx(expected)


class ConstantHazard(Loss):
    def value(self, y, raw, event):
        return y * np.exp(raw) - event * raw


class MeanLifetime(ConstantHazard):
    def inverse_link(self, raw):
        return np.exp(-raw)


@pytest.mark.parametrize(
    ("loss", "is_hazard"),
    [("cox", True), (ConstantHazard, True), (MeanLifetime, False)]
    + [(name, False) for name in ("aft", "absolute", "gaussian", "poisson")],
)
def test_concordance_knows_a_hazard_from_a_time(loss, is_hazard):
    rows = Rows(None, np.arange(1.0, 5), columns={"event": np.ones(4)})
    assert CONCORDANCE.score(rows, rows.y, resolve("loss", loss)) == 1 - is_hazard


def test_concordance_refuses_other_codes_of_events():
    with pytest.raises(InputError, match="event of 0 or 1"):
        CONCORDANCE(np.arange(3.0), np.arange(3.0), event=np.array([1, 2, 2]))


@pytest.mark.parametrize(
    "distribution",
    [
        stats.norm(2, scale=3),
        stats.t(4, 1, 2),
        stats.t(df=1, loc=1),
        stats.lognorm(0.5, scale=2),
        stats.gamma(3),
    ],
    ids=lambda d: d.dist.name,
)
def test_crps_is_the_integral_that_defines_it(distribution):
    for y in (0.3, 6.0):
        below = integrate.quad(lambda x: distribution.cdf(x) ** 2, distribution.support()[0], y)
        above = integrate.quad(lambda x: distribution.sf(x) ** 2, y, np.inf)
        assert CRPS(np.array([y]), distribution) == pytest.approx(below[0] + above[0], rel=1e-3)


@pytest.mark.parametrize("mean", [0.01, 4, 900])
@pytest.mark.parametrize("size", [0.2, 5, 1e7, None])
def test_crps_of_counts_is_the_sum_that_defines_it(mean, size):
    distribution = stats.nbinom(size, size / (size + mean)) if size else stats.poisson(mean)
    y, counts = np.array([0, 1, 7, 930.0]), np.arange(distribution.isf(1e-6) + 1000)
    expected = ((distribution.cdf(counts) - (y[:, None] <= counts)) ** 2).sum(axis=1)
    np.testing.assert_allclose(CRPS.per_row(y, distribution), expected, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("distribution", [stats.t(5, 8, 2), stats.nbinom(3, 0.3)], ids=["t", "nb"])
def test_coverage_of_a_distribution(distribution):
    y = np.arange(30.0)
    for level, spec in ((0.9, "coverage"), (0.5, {"name": "coverage", "level": 0.5})):
        low, high = distribution.interval(level)
        assert resolve("metric", spec)(y, distribution) == np.mean((low <= y) & (y <= high))
    with pytest.raises(InputError, match="cannot choose a model"):
        _ = resolve("metric", "coverage").sign


def test_a_list_of_quantiles():
    y, levels = rng.normal(size=200), (0.1, 0.25, 0.75, 0.9)
    said = np.sort(rng.normal(size=(200, 4)), axis=1)
    pinballs = [mean_pinball_loss(y, q, alpha=a) for a, q in zip(levels, said.T, strict=True)]

    def score(name, **parameters):
        metric = resolve("metric", {"name": name, **parameters})
        return metric.score(Rows(None, y), said, SimpleNamespace(quantile_levels=levels))

    assert score("quantile_loss") == pytest.approx(np.mean(pinballs))
    assert score("quantile_loss", alpha=0.75) == pytest.approx(pinballs[2])
    assert score("crps") == pytest.approx(2 * np.mean(pinballs))
    assert score("mae") == pytest.approx(np.abs(y - said[:, 1:3].mean(axis=1)).mean())
    assert score("coverage") == np.mean((said[:, 0] <= y) & (y <= said[:, 3]))
    assert score("coverage", level=0.5) == np.mean((said[:, 1] <= y) & (y <= said[:, 2]))
    with pytest.raises(InputError, match=r"quantiles 0.025, 0.975, but the model has 0.1, 0.25"):
        score("coverage", level=0.95)


def test_outputs_that_say_no_distribution_are_refused():
    for name in ("crps", "coverage"):
        with pytest.raises(InputError, match="quantiles or a distribution"):
            resolve("metric", name)(np.zeros(3), np.ones((3, 2)))
