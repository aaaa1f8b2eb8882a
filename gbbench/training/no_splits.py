"""Saying why a fit ended with no split, since its model then predicts one value for all rows."""

import warnings

import numpy as np

from gbbench.data.encoding.matrix import is_sparse
from gbbench.engine.fit import Fit
from gbbench.trees.blocks import in_memory_parts


def warn_if_constant(fit: Fit) -> None:
    rounds = fit.model.rounds
    slopes = (r.coefficients[:, :-1] for r in rounds if r.coefficients is not None)
    if any(len(tree.nodes) > 1 for r in rounds for tree in r.trees) or any(map(np.any, slopes)):
        return
    what = "No tree made a split" if rounds[0].trees else "Every coefficient is 0"
    message = f"{what}, so the model ignores its features: {_likely_cause(fit)}."
    warnings.warn(message, stacklevel=6)  # at the call of `fit`


def _likely_cause(fit: Fit) -> str:
    settings, rows = fit.settings, fit.rows
    root = max((tree.nodes["cover"][0] for tree in fit.model.rounds[0].trees), default=np.inf)
    if np.ptp(rows.y) == 0 and rows.margin is None:
        return "y has only one value"
    if not _has_a_varying_feature(rows.X):
        return "no feature has two values; text that never repeats counts as missing"
    if settings.max_leaves == 1:
        return "max_leaves is 1"
    if 2 * settings.min_samples_leaf > settings.subsample * fit.n_rows:
        return f"min_samples_leaf={settings.min_samples_leaf} is too many for {fit.n_rows:,} rows"
    if 2 * float(settings.min_child_weight) > root:
        return (
            f"min_child_weight={settings.min_child_weight:g} is too much for rows whose weighted "
            f"Hessians sum to {root:.3g}"
        )
    limits = "gamma reg_alpha reg_lambda min_child_weight monotone_constraints gain_weights"
    given = [key for key in limits.split() if getattr(settings, key) and key not in fit.automatic]
    if given:
        return f"no feature gains enough under {' and '.join(given)}"
    return "no single split of any feature lowers the loss by more than chance would"


def _has_a_varying_feature(X: object) -> bool:
    first = None
    for _, part in in_memory_parts(X):
        if is_sparse(part):
            return bool((part.max(axis=0) - part.min(axis=0)).count_nonzero())
        first = part[0].copy() if first is None else first
        if not ((part == first) | (np.isnan(part) & np.isnan(first))).all():
            return True
    return False
