"""Random parts of the rows to validate on."""

import numpy as np

from gbbench.data.encoding.values import sorted_labels


def held_out(
    y: np.ndarray, has_classes: bool, groups: np.ndarray | None, share: float, seed: int
) -> np.ndarray:
    """A mask of whole groups, or else of the same share of each class. Every class still trains."""
    rng = np.random.default_rng(seed)

    def some(units: np.ndarray) -> np.ndarray:
        count = min(max(1, round(share * len(units))), len(units) - 1)
        return rng.choice(units, count, replace=False)

    strata = _strata(y, has_classes)
    if groups is None:
        held = np.zeros(len(y), bool)
        for rows in strata:
            held[some(rows)] = True
        return held
    return _sparing(strata, np.isin(groups, some(np.unique(groups))), groups)


def folds(
    y: np.ndarray, has_classes: bool, groups: np.ndarray | None, count: int, seed: int
) -> list[np.ndarray]:
    """Up to `count` masks like that of `held_out`, which share no row."""
    rng, strata = np.random.default_rng(seed), _strata(y, has_classes)
    if groups is None:
        groups, turn = np.arange(len(y)), np.empty(len(y), np.intp)
        turn[np.concatenate([rng.permutation(rows) for rows in strata])] = groups
    else:
        distinct, codes = np.unique(groups, return_inverse=True)
        turn = rng.permutation(len(distinct))[codes]
    masks = (_sparing(strata, turn % count == fold, groups) for fold in range(count))
    return [held for held in masks if held.any()]


def _sparing(strata: list[np.ndarray], held: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`held` without the groups of any class that it would take whole."""
    for rows in strata:
        if held[rows].all():
            held &= ~np.isin(groups, groups[rows])
    return held


def _strata(y: np.ndarray, has_classes: bool) -> list[np.ndarray]:
    if not has_classes:
        return [np.arange(len(y))]
    codes = np.searchsorted(sorted_labels(y), y)
    # NumPy sorts integers of one or two bytes by radix, in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes))[:-1])
