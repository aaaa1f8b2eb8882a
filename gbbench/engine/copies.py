"""Telling copies of a row from rows that are equal by chance."""

from collections.abc import Sequence

import numpy as np

from gbbench.data.encoding.matrix import Matrix
from gbbench.data.encoding.schema import Schema
from gbbench.data.rows import Rows
from gbbench.trees.blocks import in_memory_parts

# A larger set of equal rows is a cell of a table with few values.
MOST_COPIES, LARGEST_SHARE = 10, 1 / 200


def originals(rows: Rows) -> np.ndarray:
    """For each row, the first of its copies.

    Rows with the same features are copies if they are few and all have the same target.
    """
    y, own = rows.y.reshape(len(rows.y), -1), np.arange(len(rows.y))
    if _targets_differ(rows):
        return own
    _, firsts, group, sizes = np.unique(_hashes(rows.X), True, True, True)
    differing = np.bincount(group, (y != y[firsts[group]]).any(axis=1))
    are_copies = (differing == 0) & (sizes <= max(MOST_COPIES, LARGEST_SHARE * len(y)))
    return np.where(are_copies[group], firsts[group], own)


def without_copies(rows: Rows, categorical: Sequence[int | str]) -> tuple[np.ndarray, np.ndarray]:
    """Of a table as it was given: the rows that are no copies, and each row's original among them.

    Groups hold their own copies.
    """
    if rows.groups is not None or _targets_differ(rows):
        return (own := np.arange(len(rows.y))), own
    encoded = Rows(Schema.learn(rows.X, None, 1, categorical)[1], rows.y)
    return np.unique(originals(encoded), return_inverse=True)


def _targets_differ(rows: Rows) -> bool:
    """Then no row is a copy, and the features need no look."""
    first = rows.y.reshape(len(rows.y), -1)[:, 0]
    return first.dtype.kind == "f" and bool(np.diff(np.sort(first)).all())


def _hashes(X: Matrix) -> np.ndarray:
    hashes = np.zeros(X.shape[0], np.uint64)
    for start, part in in_memory_parts(X):
        mine = hashes[start : start + part.shape[0]]
        if not isinstance(part, np.ndarray):
            cells = part.tocoo()
            np.add.at(mine, cells.row, _mixed(cells.data, cells.col))
        else:
            for position, values in enumerate(part.T):
                mine += _mixed(values, np.array([position]))
    return hashes


def _mixed(values: np.ndarray, column: np.ndarray) -> np.ndarray:
    """0 for a zero, so that sparse and dense tables agree."""
    words = (values.astype(float) + 0.0).view(np.uint64)
    for factor in (2 * column.astype(np.uint64) + 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        words = (words ^ (words >> 32)) * factor
    return words ^ (words >> 29)
