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

    labels = sorted_labels(y) if has_classes else ()
    if groups is None:
        held = np.zeros(len(y), bool)
        for stratum in (y == label for label in labels) if has_classes else [~held]:
            held[some(np.flatnonzero(stratum))] = True
        return held
    held = np.isin(groups, some(np.unique(groups)))
    for label in labels:
        if held[y == label].all():
            held &= ~np.isin(groups, groups[y == label])
    return held
