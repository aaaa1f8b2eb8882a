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
    blocks = {key: _columns(scored[key]) for key in keys if scored[key].count()}
    if not blocks:
        return {}
    model = GBRegressor(n_estimators=30, max_depth=3, reg_lambda=1, min_child_weight=1, n_jobs=1)
    model.fit(np.hstack(list(blocks.values())), scored["score"].to_numpy())
    owners = np.repeat(range(len(blocks)), [block.shape[1] for block in blocks.values()])
    shares = np.bincount(owners, model.feature_importances_).tolist()
    return dict(sorted(zip(blocks, shares, strict=True), key=lambda pair: -pair[1]))


def _columns(values: pl.Series) -> np.ndarray:
    """A number's order, or a column for each choice.

    Trials that did not use the parameter borrow the values of those that did. Left missing, it
    would stand in for the choice of booster, and take the credit.
    """
    codes = values.rank("dense").cast(float).to_numpy(writable=True)
    unused = np.isnan(codes)
    codes[unused] = np.resize(codes[~unused], unused.sum())
    if values.dtype.is_numeric():
        return codes[:, None]
    return (codes[:, None] == np.unique(codes)).astype(float)
