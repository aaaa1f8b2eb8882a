"""Linear members. Categories are one-hot, and a missing number counts as its feature's mean."""

from typing import Any

import numpy as np

from gbbench.errors import InputError
from gbbench.trees.blocks import in_memory_parts


def owners(n_levels: np.ndarray) -> np.ndarray:
    """The feature that each coefficient belongs to."""
    return np.repeat(np.arange(len(n_levels)), np.maximum(n_levels, 1))


def widened(coefficients: np.ndarray, n_levels: np.ndarray, more_levels: np.ndarray) -> np.ndarray:
    """The coefficients, with zeros for the levels that have been appended."""
    ends = np.cumsum(np.maximum(n_levels, 1))
    return np.insert(coefficients, np.repeat(ends, more_levels - n_levels), 0.0, axis=1)


def design(X: Any, n_levels: np.ndarray, means: np.ndarray) -> Any:
    """A dense or CSR matrix with one column a coefficient."""
    dense = isinstance(X, np.ndarray)
    values = X if dense else X.data
    if not n_levels.any() and np.isfinite(values).all():
        return X
    if np.isinf(values).any():
        raise InputError("X holds an infinite value, which a linear model cannot use.")
    known = ~np.isnan(values)
    values = np.where(known, values, (means if dense else means[X.indices]).astype(values.dtype))
    if dense and not n_levels.any():
        return values
    from scipy.sparse import csr_array

    if not dense:
        return csr_array((values, X.indices, X.indptr), X.shape)
    widths, is_category = np.maximum(n_levels, 1), n_levels > 0
    columns = np.cumsum(widths) - widths + np.where(is_category, values, 0).astype(np.int64)
    entries = np.where(is_category, known, values).astype(np.float64)
    starts = np.arange(0, X.size + 1, X.shape[1])
    return csr_array((entries.ravel(), columns.ravel(), starts), (len(X), widths.sum()))


def add_linear(
    raw: np.ndarray, X: Any, n_levels: np.ndarray, means: np.ndarray, coefficients: np.ndarray
) -> None:
    """`coefficients` are outputs x (columns of the design + 1), with the bias last."""
    for start, part in in_memory_parts(X):
        scores = design(part, n_levels, means) @ coefficients[:, :-1].T + coefficients[:, -1]
        raw[:, start : start + len(scores)] += scores.T


def linear_contributions(
    X: Any, n_levels: np.ndarray, means: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Rows x outputs x (features + 1): Shapley values against a row whose values are missing."""
    from scipy.sparse import csr_array

    terms = np.zeros((X.shape[0], len(coefficients), len(n_levels) + 1))
    features = owners(n_levels)
    for start, part in in_memory_parts(X):
        matrix = csr_array(design(part, n_levels, means))
        for output, row in enumerate(coefficients):
            by_feature = csr_array((row[:-1], (np.arange(len(features)), features)))
            terms[start : start + part.shape[0], output, :-1] = (matrix @ by_feature).toarray()
    usual = np.array([np.bincount(features, row[:-1] * means[features]) for row in coefficients])
    terms[:, :, :-1] -= usual
    terms[:, :, -1] = coefficients[:, -1] + usual.sum(axis=1)
    return terms
