"""Which swept parameters explain the differences between the trials' scores.

Optuna's default, PED-ANOVA, asks only where the best tenth lie. In a sweep of usual size that is a
handful of points, and it has ranked first a parameter with no visible effect.
"""

import numpy as np
import polars as pl

from gbbench.estimators import GBRegressor

FEWEST_TRIALS = 4


def parameter_importance(trials: pl.DataFrame, keys: list[str]) -> dict[str, float]:
    """Each parameter's share of the gain of trees that predict a trial's score, largest first."""
    scored = trials.drop_nulls("score")
    if not keys or scored["score"].n_unique() < FEWEST_TRIALS:
        return {}
    levels = [
        scored[key].cast(str) if scored[key].dtype == pl.Null else scored[key] for key in keys
    ]
    X = np.column_stack([level.rank("dense").cast(float).to_numpy() for level in levels])
    model = GBRegressor(n_estimators=30, max_depth=3, n_jobs=1)
    shares = model.fit(X, scored["score"].to_numpy()).feature_importances_
    return dict(sorted(zip(keys, shares.tolist(), strict=True), key=lambda pair: -pair[1]))
