"""A fit's settings, as the record that the grower reads."""

import numpy as np

from gbbench.criteria.base import Criterion
from gbbench.engine.growing.constraints import Constraints
from gbbench.engine.growing.state import BEST_FIRST, BREADTH_FIRST, DEPTH_FIRST, RULES
from gbbench.settings import Settings


def rules_for(
    settings: Settings, constraints: Constraints, n_rows: int, criterion: Criterion
) -> np.ndarray:
    rules = np.zeros(1, RULES)
    depth = min(settings.max_depth or n_rows, n_rows)
    possible = min(n_rows, 2 ** min(depth, 31))
    limited = 0 < settings.max_leaves < possible
    order = BEST_FIRST if settings.grow_policy == "lossguide" else BREADTH_FIRST
    n_features = len(constraints.features)
    node_share = settings.colsample_bynode
    for field, value in {
        "reg_lambda": settings.reg_lambda,
        "reg_alpha": settings.reg_alpha,
        "gamma": settings.gamma,
        "max_depth": depth,
        "max_leaves": settings.max_leaves if limited else possible,
        "order": order if limited else DEPTH_FIRST,  # unlimited, the order changes nothing
        "post_prune": settings.prune == "post",
        "bounded": settings.reg_alpha > 0 or constraints.monotone,
        "weighted_features": settings.feature_weights is not None,
        "level_share": settings.colsample_bylevel,
        "node_share": n_features**-0.5 if node_share == "sqrt" else node_share,
        "criterion": criterion.code,
    }.items():
        rules[field] = value
    return rules
