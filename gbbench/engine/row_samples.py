"""A round's sample: a weight for each row, as booleans where all are 0 or 1. None is every row."""

import copy

import numpy as np
from numpy.typing import ArrayLike

from gbbench.errors import InputError
from gbbench.jit import kernel
from gbbench.jit.intrinsics import add_unordered, flat
from gbbench.losses.base import read_only
from gbbench.row_samplers.base import RowSampler

Sample = np.ndarray | None
_HEAVIEST = 1e100
_ROWS_TO_DRAW_AGAIN = 10_000  # in all: a tiny table's sample can be empty by chance


def draw_sample(
    sampler: RowSampler,
    pairs: np.ndarray,
    queries: np.ndarray | None,
    share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Ask a sampler about each row, or each query, given outputs x rows x (gradient, Hessian)."""
    gradient, hessian = pairs[0].T
    if len(pairs) > 1:
        gradient = np.sqrt(np.einsum("kr,kr->r", pairs[..., 0], pairs[..., 0]))
        hessian = pairs[..., 1].sum(axis=0)
    if queries is not None:
        present = np.bincount(queries) > 0
        queries = (present.cumsum() - 1)[queries]
        gradient = np.sqrt(np.bincount(queries, gradient**2))
        hessian = np.bincount(queries, hessian)
    source, n = f"The row sampler {sampler.label} must give", len(gradient)
    for _ in range(1 + _ROWS_TO_DRAW_AGAIN // n):
        # A copy, since what it kept from round to round would be lost in a warm start.
        given = copy.copy(sampler).weights(read_only(gradient), read_only(hessian), share, rng)
        if (sample := as_sample(given, n, source)).any():
            return sample if queries is None else sample[queries]
    raise InputError(f"{source} some row a weight above 0.")


def as_sample(weights: ArrayLike, n_rows: int, source: str) -> np.ndarray:
    """Checked weights. `source` begins the message, as in "X must give"."""
    sample = np.asarray(weights)
    if sample.shape != (n_rows,) or sample.dtype.kind not in "biuf":
        found = f"{sample.dtype} of shape {sample.shape}"
        raise InputError(f"{source} one weight a row, shape {(n_rows,)}, not {found}.")
    if sample.dtype == bool:
        return np.require(sample, requirements=["C", "W"])
    sample = np.require(sample, float, ["C", "W"])
    least, most = sample.min(), sample.max()
    if not 0 <= least <= most < _HEAVIEST:
        wrong = most if least >= 0 else least
        raise InputError(f"{source} weights that are finite and not negative, not {wrong:g}.")
    return mask if most == 1 and np.array_equal(mask := sample > 0, sample) else sample


def within(sample: Sample, chosen: np.ndarray) -> np.ndarray:
    """Both samples at once, or `chosen` alone if they have no row in common."""
    return chosen if sample is None or not (both := sample * chosen).any() else both


@kernel
def weigh_pairs(pairs: np.ndarray, weights: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """Multiply each row's (gradient, curvature) by its weight, and total their sizes."""
    given, weighed, slopes, bends = flat(pairs, 0), flat(out, 0), 0.0, 0.0
    for row in range(len(weights)):
        slope, bend = weights[row] * given[2 * row], weights[row] * given[2 * row + 1]
        weighed[2 * row], weighed[2 * row + 1] = slope, bend
        slopes, bends = add_unordered(slopes, abs(slope)), add_unordered(bends, bend)
    return slopes, bends
