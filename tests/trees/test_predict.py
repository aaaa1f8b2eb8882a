import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gbbench import GBRegressor


def walk_the_table(model, X):
    """Predictions from `nodes()` alone, one row and one node at a time."""
    trees = [tree.to_dicts() for tree in model.nodes().partition_by("tree")]
    for row in X.iter_rows(named=True):
        total = model.model_.start[0]
        for tree in trees:
            node = tree[0]
            while node["feature"]:
                x = row[node["feature"]]
                if x is None:
                    left = node["missing_left"]
                else:
                    left = x in node["categories"] if node["categories"] else x <= node["threshold"]
                node = tree[node["left" if left else "right"]]
            total += node["value"]
        yield total


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize(("splitter", "depth"), [("hist", 4), ("hist", 11), ("exact", 7)])
def test_every_batch_size_agrees_with_a_walk(dtype, splitter, depth):
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random((6000, 3)) < 0.1, np.nan, rng.normal(size=(6000, 3)))
    X = pl.DataFrame(numbers, ["a", "b", "c"]).fill_nan(None).cast(dtype)
    X = X.with_columns(k=rng.choice(list("uvwxyz"), len(X)))
    y = np.nan_to_num(numbers[:, 0] * numbers[:, 1], nan=2) + (X["k"] > "w").to_numpy()
    model = GBRegressor(n_estimators=60, max_depth=depth, splitter=splitter).fit(X, y)
    together = model.predict(X)
    assert_allclose(together[:150], list(walk_the_table(model, X[:150])), atol=1e-12)
    for size in 1, 31, 1025:
        assert_array_equal(model.predict(X[:size]), together[:size])
    assert_array_equal(list(model.staged_predict(X))[-1], together)


@pytest.mark.parametrize("n_levels", [40, 900])
def test_binned_batches_with_many_levels_unseen_ones_and_infinity(n_levels):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(n_levels + 9, size=9000), rng.choice([-np.inf, 0, 1, 2, np.inf], 9000)
    X = pl.DataFrame({"k": pl.Series(codes).replace(0, None).cast(pl.String), "x": x})
    y = np.sin(codes) + 9 * (codes == 5) + np.tanh(x) * (codes % 2)
    seen = codes < n_levels
    model = GBRegressor(n_estimators=20, max_depth=9).fit(X.filter(seen), y[seen])
    together = model.predict(X)
    assert_array_equal(together[:300], [model.predict(X[i : i + 1])[0] for i in range(300)])
    assert_array_equal(list(model.staged_predict(X))[-1], together)
