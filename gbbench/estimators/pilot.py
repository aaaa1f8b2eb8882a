"""The few quick trees by which encoders tell which columns matter."""

from dataclasses import replace

import numpy as np

from gbbench.data.encoding.features import Feature
from gbbench.data.encoding.schema import Schema
from gbbench.data.rows import Rows
from gbbench.encoders.base import EncoderData
from gbbench.engine.fit import Fit
from gbbench.estimators.prepared import Prepared
from gbbench.model.ensemble import Model, Round
from gbbench.model.insight import importance
from gbbench.registry import resolve
from gbbench.settings import Settings

_TREES = 24
_SETTINGS = Settings(
    max_depth=4, max_bin=32, learning_rate=0.3, reg_lambda=5.0, colsample_bytree=0.7
)


def pilot_gains(
    n_jobs: int | None, data: EncoderData, X: np.ndarray, n_levels: np.ndarray
) -> np.ndarray:
    """Each column's gain in squared error, over all targets."""
    typed = {
        at: Feature("category", tuple(map(str, range(n_levels[at]))))
        for at in np.flatnonzero(n_levels).tolist()
    }
    schema, gains = Schema(len(n_levels), None, typed), np.zeros(len(n_levels))
    weight = None if (data.weight == 1).all() else data.weight.copy()
    rows = Rows(np.ascontiguousarray(X), data.y, weight)
    shared = Prepared("regression", schema, None, rows, {}, False)
    settings, loss = replace(_SETTINGS, n_jobs=n_jobs), resolve("loss", "squared")
    n_rounds = max(_TREES // 4, _TREES // data.y.shape[1])
    for target, y in enumerate(data.y.T):
        model = Model(schema, "regression", None, loss, "sum", np.zeros(1), np.zeros(len(gains)))
        fit = Fit(model, replace(rows, y=y.copy()), settings, shared, False, 2)
        for index in range(n_rounds):
            model.append(Round(fit.gradient_trees(target * n_rounds + index)))
        gains += importance(model, "gain")
    return gains
