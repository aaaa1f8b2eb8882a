"""The grower against a naive one that tries every split from the textbook formula."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from gbbench import GBClassifier, GBRegressor, InputError
from gbbench.engine.histograms import table as binned_table


def naive_tree(X, g, h, rules, depth):
    """Each row's leaf value, and whether the node was split."""

    def shrunk(rows):
        return np.sign(g[rows].sum()) * max(abs(g[rows].sum()) - rules["reg_alpha"], 0)

    def score(rows):
        return shrunk(rows) ** 2 / (h[rows].sum() + rules["reg_lambda"]) / 2

    def large_enough(rows):
        return (
            rows.sum() >= rules["min_samples_leaf"] and h[rows].sum() >= rules["min_child_weight"]
        )

    every = np.ones(len(g), bool)
    leaf = np.full(len(g), -shrunk(every) / (h.sum() + rules["reg_lambda"]))
    lefts = [
        (x <= value) | (np.isnan(x) & missing_left)
        for x in (X.T if depth else ())
        for missing_left in (False, True)
        for value in np.unique(x[~np.isnan(x)])
    ]
    options = [left for left in lefts if large_enough(left) and large_enough(~left)]
    gains = [score(left) + score(~left) - score(every) for left in options]
    if not gains or max(gains) <= (rules["gamma"] if rules["prune"] == "pre" else 1e-12):
        return leaf, False
    left, values, deeper = options[int(np.argmax(gains))], np.empty(len(g)), False
    for side in left, ~left:
        values[side], split = naive_tree(X[side], g[side], h[side], rules, depth - 1)
        deeper |= split
    return (values, True) if deeper or max(gains) > rules["gamma"] else (leaf, False)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    rules=st.fixed_dictionaries(
        {
            "reg_lambda": st.sampled_from([0, 2.0]),
            "reg_alpha": st.sampled_from([0, 0.7]),
            "gamma": st.sampled_from([0, 0.8]),
            "min_child_weight": st.sampled_from([0, 4]),
            "min_samples_leaf": st.sampled_from([1, 5]),
            "prune": st.sampled_from(["pre", "post"]),
        }
    ),
    missing=st.sampled_from([0, 0.2]),
    weighted=st.booleans(),
)
def test_every_path_grows_the_naive_tree(seed, rules, missing, weighted):
    rng = np.random.default_rng(seed)
    X = rng.integers(-3, 5, (70, 4)).astype(float)
    y = np.sin(X[:, 0]) * X[:, 1] + rng.normal(size=len(X))
    X[rng.random(X.shape) < missing] = np.nan
    weight = rng.uniform(0.2, 2, len(X)) if weighted else np.ones(len(X))
    start = np.average(y, weights=weight)
    expected = start + naive_tree(X, (start - y) * weight, weight, rules, 3)[0]
    for splitter in "hist", "exact":
        for form in np.asarray, csr_array:
            model = GBRegressor(n_estimators=1, learning_rate=1, max_depth=3, splitter=splitter)
            model.set_params(**rules).fit(form(X), y, weight if weighted else None)
            assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(3000, 6)).round(1)
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + rng.normal(size=len(X)) / 3


@pytest.mark.parametrize("n_features", [1, 17, 150, 300])
@pytest.mark.parametrize("sampling", [{}, {"colsample_bytree": 0.6, "min_samples_leaf": 9}])
def test_hist_agrees_with_exact_at_any_width(n_features, sampling):
    rng = np.random.default_rng(n_features)
    X = rng.integers(0, rng.integers(2, 200, n_features), (2500, n_features)).astype(np.float32)
    y = (X / X.max(axis=0)) @ rng.normal(size=n_features) + rng.normal(size=len(X))
    hist, exact = (
        GBClassifier(n_estimators=3, max_depth=3, splitter=name, **sampling).fit(X, y > y.mean())
        for name in ("hist", "exact")
    )
    assert_allclose(hist.predict_raw(X), exact.predict_raw(X), atol=1e-9)


@pytest.mark.parametrize("most_cells", [1 << 21, 0])  # in histograms, and summed directly
def test_more_bins_than_a_byte_holds(table, most_cells, monkeypatch):
    monkeypatch.setattr(binned_table, "_MOST_WIDE_CELLS", most_cells)
    X, y = table[0] + np.random.default_rng(0).normal(size=table[0].shape).round(2), table[1]
    X[:, 1] = X[:, 1].round()
    wide, exact = (
        GBRegressor(n_estimators=3, max_depth=3, **how).fit(X, y).predict(X)
        for how in ({"max_bin": 4000}, {"splitter": "exact"})
    )
    assert_allclose(wide, exact, atol=1e-9)


def test_best_first_growth_takes_the_largest_gains(table):
    def gains(**limits):
        model = GBRegressor(n_estimators=1, max_depth=0, **limits).fit(*table)
        return model.nodes().drop_nulls("gain")

    best, level = (gains(max_leaves=12, grow_policy=p) for p in ("lossguide", "depthwise"))
    assert len(best) == len(level) == 11
    assert level["depth"].to_list() == [0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3]
    assert best["gain"].sum() > level["gain"].sum()
    one_more = gains(max_leaves=13, grow_policy="lossguide")
    assert set(best["gain"]) < set(one_more["gain"])


def test_running_out_of_histograms_changes_nothing(table, monkeypatch):
    model = GBRegressor(n_estimators=2, max_depth=0, max_leaves=60, grow_policy="lossguide")
    roomy = model.fit(*table).predict(table[0])
    monkeypatch.setattr(binned_table, "_HISTOGRAM_BYTES", 0)
    assert_array_equal(model.fit(*table).predict(table[0]), roomy)


@pytest.mark.parametrize("splitter", ["hist", "exact"])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"loss": "absolute"},
        {"booster": "dart"},
        {"booster": "random_forest"},
        {"booster": "adaboost"},
    ],
)
def test_monotone_constraints_hold_everywhere(table, splitter, how):
    X, y = table
    model = GBRegressor(
        n_estimators=15, monotone_constraints={2: 1, 0: -1}, splitter=splitter, **how
    )
    model.fit(X, y)
    for feature, direction in (2, 1), (0, -1):
        grid = np.repeat(X[:40], 30, axis=0)
        grid[:, feature] = np.tile(np.linspace(-4, 4, 30), 40)
        steps = direction * np.diff(model.predict(grid).reshape(40, 30))
        assert steps.min() > -1e-12 and steps.max() > 0


def test_a_position_may_be_text_as_json_stores_it(table):
    X, y = pl.DataFrame(table[0]), table[1]
    models = (GBRegressor(n_estimators=3, monotone_constraints={key: -1}) for key in (3, "3"))
    assert_array_equal(*(model.fit(X, y).predict(X) for model in models))


def test_a_monotone_mean_leaves_the_scale_free():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    model = GBRegressor(loss="gaussian", max_depth=2, monotone_constraints=[1])
    mean, sigma = model.fit(x[:, None], x + noise * np.exp(-x)).predict([[-1.5], [1.5]]).T
    assert mean[0] < mean[1] and sigma[0] > 5 * sigma[1]


@pytest.mark.parametrize("booster", ["gbtree", "random_forest"])
def test_a_category_of_small_levels_is_still_learned(booster):
    level = np.arange(240) % 60
    X, y = pl.DataFrame({"k": [f"level{k}" for k in level]}), np.sin(level)
    assert GBRegressor(booster=booster).fit(X, y).score(X, y) > 0.8


def paths(model):
    """The features on the way to each split."""
    above = {}
    for node in model.nodes().drop_nulls("feature").iter_rows(named=True):
        features = above.get((node["tree"], node["node"]), set()) | {node["feature"]}
        above[node["tree"], node["left"]] = above[node["tree"], node["right"]] = features
        yield features


def test_interaction_constraints_hold_on_every_path(table):
    model = GBRegressor(interaction_constraints=[[0, 1], [1, 2]]).fit(*table)
    allowed = [{"x0", "x1"}, {"x1", "x2"}, {"x3"}, {"x4"}, {"x5"}]
    found = list(paths(model))
    assert all(any(path <= group for group in allowed) for path in found)
    assert {"x0", "x1"} in found and {"x3"} in found


def test_column_sampling_by_tree_level_and_node(table):
    def most_features(by, **share):
        nodes = GBRegressor(n_estimators=10, **share).fit(*table).nodes().drop_nulls("feature")
        assert nodes["feature"].n_unique() == 6
        return nodes.group_by(by).agg(pl.col("feature").n_unique())["feature"].max()

    assert most_features("tree", colsample_bytree=0.5) == 3
    assert most_features(["tree", "depth"], colsample_bylevel=0.34) == 2
    assert most_features(["tree", "depth"], colsample_bynode=0.34) > 2


def test_feature_weights_steer_sampling_and_gain(table):
    def counts(**how):
        return GBRegressor(n_estimators=30, **how).fit(*table).importance("count")

    sampled = counts(colsample_bynode=0.1, feature_weights=[1, 1, 0, 1, 1, 20])
    assert sampled[2] == 0 and sampled[5] > 4 * sampled[4] > 0
    steered = counts(gain_weights={3: 0, 4: 10})
    assert steered[3] == 0 and steered[4] > 2 * counts()[4]


def test_row_sampling_draws_the_share_asked_for(table):
    roots = GBRegressor(n_estimators=30, subsample=0.3).fit(*table).nodes().filter(node=0)["cover"]
    assert roots.mean() == pytest.approx(900, rel=0.03) and roots.n_unique() > 15


@pytest.mark.parametrize("splitter", ["hist", "exact"])
@pytest.mark.parametrize("n_levels", [6, 60, 3000])
@pytest.mark.parametrize("booster", ["gbtree", "random_forest"])
def test_one_split_separates_any_set_of_levels(splitter, n_levels, booster):
    rng = np.random.default_rng(0)
    level, high = np.arange(20 * n_levels) % n_levels, rng.permutation(n_levels) % 3 == 0
    X, y = pl.DataFrame({"k": [f"level{k}" for k in level]}), 9.0 * high[level]
    how = (
        {"learning_rate": 1, "reg_lambda": 0}
        if booster == "gbtree"
        else {"booster.bootstrap": False}
    )
    model = GBRegressor(booster=booster, n_estimators=1, max_depth=1, splitter=splitter)
    assert_allclose(model.set_params(**how).fit(X, y).predict(X), y, atol=1e-9)
    left = set(model.nodes()["categories"][0])
    assert left in ({f"level{k}" for k in np.flatnonzero(side)} for side in (high, ~high))


def test_deep_trees_on_many_levels_route_rows_as_they_were_grown():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"k": rng.integers(0, 2500, 30_000).astype(str), "x": rng.random(30_000)})
    y = rng.normal(size=len(X)) + X["k"].cast(int).to_numpy() % 7
    model = GBRegressor(booster={"name": "random_forest", "bootstrap": False}, n_estimators=1)
    tree = model.set_params(min_samples_leaf=2).fit(X, y).model_.rounds[0].trees[0]
    assert tree.nodes["set_size"].min() < 0 < tree.nodes["set_size"].max()
    counts = np.unique(model.predict(X), return_counts=True)[1]
    assert_array_equal(np.sort(counts), np.sort(tree.nodes["cover"][tree.nodes["left"] == 0]))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"monotone_constraints": [1]}, "1 entries for 2 features"),
        ({"monotone_constraints": {"k": 1}}, "'k' is a category"),
        ({"interaction_constraints": [["sise"]]}, "Did you mean 'size'"),
        ({"feature_weights": [0, 0]}, "every weight is 0"),
        ({"gain_weights": {5: 1}}, "no feature 5"),
    ],
)
def test_bad_constraints_are_named(setting, message):
    with pytest.raises(InputError, match=message):
        GBRegressor(**setting).fit(
            pl.DataFrame({"size": [1, 2] * 9, "k": ["a", "b"] * 9}), [0, 1] * 9
        )
