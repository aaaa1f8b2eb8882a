"""A random part of the rows to validate on."""

import numpy as np

from gbbench.data.values import sorted_labels


def held_out(
    y: np.ndarray, has_classes: bool, groups: np.ndarray | None, share: float, seed: int
) -> np.ndarray:
    """A mask of whole groups, or else of the same share of each class. Every class still trains."""
    rng = np.random.default_rng(seed)

    def some(units: np.ndarray) -> np.ndarray:
        count = min(max(1, round(share * len(units))), len(units) - 1)
        return rng.choice(units, count, replace=False)

    strata = _rows_by_label(y) if has_classes else [np.arange(len(y))]
    if groups is None:
        held = np.zeros(len(y), bool)
        for rows in strata:
            held[some(rows)] = True
        return held
    held = np.isin(groups, some(np.unique(groups)))
    for rows in strata:
        if held[rows].all():
            held &= ~np.isin(groups, groups[rows])
    return held


def _rows_by_label(y: np.ndarray) -> list[np.ndarray]:
    codes = np.searchsorted(sorted_labels(y), y)
    # NumPy sorts integers of one or two bytes by radix, in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes))[:-1])
