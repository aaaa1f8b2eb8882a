"""Blocks of rows that must not learn each other's targets: copies of a row, and queries."""

import numpy as np

from gbbench.engine.copies import LARGEST_SHARE, MOST_COPIES

_MOST_MIXED = 0.2  # of the sets of equal rows; if more have several targets, rows agree by nature
_BY_CHANCE = 0.05
_CELLS_IN_CACHE = 8192


def row_hashes(X: np.ndarray) -> np.ndarray:
    """Model files hold these, so they must not change."""
    hashes, step = np.empty(len(X), np.uint64), 1 + _CELLS_IN_CACHE // X.shape[1]
    salts = np.arange(1, X.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for start in range(0, len(X), step):
        values = X[start : start + step] + 0.0
        values[np.isnan(values)] = np.nan  # one pattern of bits
        words = values.view(np.uint64) + salts
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            words ^= words >> 32
            words *= np.uint64(factor)
        hashes[start : start + step] = (words ^ (words >> 29)).sum(axis=1)
    return hashes


def blocks(X: np.ndarray, y: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Each row's block. They are numbered from 0, in random order."""
    first = _first_copies(row_hashes(X), row_hashes(y.reshape(len(y), -1)))
    if groups is not None:
        first = _first_of(groups)[0]
        # A query that was copied whole has the sum of its original.
        sums = np.zeros(len(X), np.uint64)
        np.add.at(sums, first, row_hashes(np.column_stack([X, y])))
        first = _first_of(sums[first])[0]
    number = np.cumsum(first == np.arange(len(X))) - 1
    return np.random.default_rng(seed).permutation(number[-1] + 1)[number[first]]


def _first_of(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the first with its key, and how many have it."""
    _, firsts, which, sizes = np.unique(keys, True, True, True)
    return firsts[which], sizes[which]


def _first_copies(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    own = np.arange(len(features))
    if np.diff(np.sort(features)).all():
        return own
    first, size = _first_of(features)
    is_small = (size > 1) & (size <= max(MOST_COPIES, LARGEST_SHARE * len(own)))
    is_mixed = np.bincount(first, targets != targets[first], len(own)) > 0
    is_head = is_small & (first == own)
    if is_mixed[is_head].sum() > _MOST_MIXED * is_head.sum():
        is_small[:] = False
    # Among rows that agree by nature, only a rare target marks a copy.
    twin, n_twins = _first_of(features + 3 * targets)
    elsewhere = _first_of(targets)[1] - n_twins
    is_rare = (elsewhere * size < _BY_CHANCE * len(own)) & (n_twins <= MOST_COPIES)
    is_rare &= _BY_CHANCE * len(np.unique(targets)) > 1  # a rare class is no mark
    return np.where(is_small, first, np.where(is_rare, twin, own))
