"""A CSR matrix's entries as bins or ranks."""

from typing import TYPE_CHECKING

import numpy as np

from gbbench.engine.binning.dense import Proposer
from gbbench.jit import kernel
from gbbench.jit.arrays import Array, int64
from gbbench.jit.intrinsics import flat
from gbbench.trees.bins import Ragged, midpoints
from gbbench.trees.sorting import sortable

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def with_columns(X: "csr_array", columns: np.ndarray) -> "csr_array":
    """Only some columns, which hold all but explicit zeros. SciPy's indexing follows the width."""
    if not X.data.all():
        (X := X.copy()).eliminate_zeros()
    places = np.zeros(X.shape[1], np.int32)
    places[columns] = np.arange(len(columns))
    return type(X)((X.data, places[X.indices], X.indptr), (X.shape[0], len(columns)))


class SparseKeys:
    """Each entry's bin or, with no proposer, its rank in its column. Key 0 is for missing values.

    Entries whose key is that of their feature's zeros are left out. All columns are sorted at
    once, since there may be far too many for a loop.
    """

    def __init__(
        self, X: "csr_array", weight: np.ndarray | None, proposer: Proposer | None
    ) -> None:
        n_rows, n_features = self.shape = X.shape
        features = X.indices.astype(np.int32, copy=False)
        # One more entry stands for all the zeros of each column that has any.
        n_zeros = n_rows - np.bincount(features, minlength=n_features)
        with_zeros = np.flatnonzero(n_zeros).astype(np.int32)
        values = np.concatenate([X.data, np.zeros(len(with_zeros))])
        owners = np.concatenate([features, with_zeros])
        keys, n_values = np.zeros(len(values), np.int32), np.zeros(n_features, np.int64)
        _rank(values, owners, _ascending(values), keys, n_values, np.full(n_features, np.nan))

        starts = np.concatenate([[0], np.cumsum(n_values)])
        distinct = np.empty(starts[-1])
        _list_distinct(values, owners, keys, starts, distinct)
        self.tables = Ragged(distinct, n_values)
        if proposer is not None:
            sizes, most = (
                np.maximum(n_values - 1, 0),
                proposer.max_bin if proposer.keeps_few_values else 1,
            )
            between = np.delete(midpoints(np.append(distinct, 0)), starts[1:][n_values > 0] - 1)
            ends, done = np.cumsum(sizes), 0
            pieces: list[np.ndarray] = []
            if len(crowded := np.flatnonzero(n_values > most)):
                # Each entry's distinct value, counted from 1; 0 if it is missing.
                places = np.where(keys, starts[owners] + keys, 0)
                masses = np.bincount(places, _entry_weights(X, weight, with_zeros))[1:]
                bins = np.arange(len(distinct) + 1) - np.repeat([0, *starts[:-1]], [1, *n_values])
                for f in crowded.tolist():
                    own = slice(starts[f], starts[f + 1])
                    cuts = proposer.cuts(distinct[own], masses[own])
                    bins[1:][own] = np.searchsorted(cuts, distinct[own]) + 1
                    pieces += between[done : ends[f] - sizes[f]], cuts
                    done, sizes[f] = ends[f], len(cuts)
                keys = bins[places].astype(np.int32)
            self.tables = Ragged(np.concatenate([*pieces, between[done:]]), sizes)

        self.zero_keys = np.ones(n_features, np.int64)  # with no zeros, any key can be left out
        self.zero_keys[with_zeros] = keys[len(features) :]
        self.row_starts = X.indptr.astype(np.int64)
        n_kept = _drop_zeros(self.row_starts, owners, keys, self.zero_keys)
        self.features, self.keys = owners[:n_kept], keys[:n_kept]


def _entry_weights(X: "csr_array", weight: np.ndarray | None, with_zeros: np.ndarray) -> np.ndarray:
    """The weight of each entry's row, and then that of all the zeros of each column with any."""
    weight = np.ones(X.shape[0]) if weight is None else weight
    weights = np.repeat(weight, np.diff(X.indptr))
    rest = weight.sum() - np.bincount(X.indices, weights, X.shape[1])[with_zeros]
    return np.concatenate([weights, np.maximum(rest, 0)])


def _ascending(values: np.ndarray) -> np.ndarray:
    """`argsort`, which is slow on repeats. Small counts get a radix sort, and float32s have room
    to carry their places."""
    with np.errstate(invalid="ignore"):
        if ((counts := values.astype(np.uint16)) == values).all():
            return np.argsort(counts, kind="stable")
    words, room = values.view(np.int64), (1 << len(values).bit_length()) - 1
    if (words & room).any():
        return np.argsort(values)
    words = sortable(words, np.arange(len(words)), room)
    words.sort()
    return words & room


@kernel
def _rank(
    values: Array[float],
    owners: Array[int],
    order: Array[int],
    keys: Array[int],
    n_values: Array[int],
    latest: Array[float],
) -> None:
    """Number each feature's distinct values from 1, meeting the entries in increasing order."""
    for entry in order:
        f, value = owners[entry], values[entry]
        if value == value:
            n_values[f] += value != latest[f]
            keys[entry], latest[f] = n_values[f], value


@kernel
def _list_distinct(
    values: Array[float],
    owners: Array[int],
    keys: Array[int],
    starts: Array[int],
    out: Array[float],
) -> None:
    for entry in range(len(keys)):
        if keys[entry]:
            out[starts[owners[entry]] + keys[entry] - 1] = values[entry]


@kernel
def _drop_zeros(
    row_starts: Array[int], features: Array[int], keys: Array[int], zero_keys: Array[int]
) -> int:
    """Close up the entries outside their feature's zero bin, in place, and count them."""
    owner_at, key_at, n_kept, start = flat(features, 0), flat(keys, 0), 0, 0
    for row in range(1, len(row_starts)):
        for entry in range(start, row_starts[row]):
            f, key = owner_at[entry], key_at[entry]
            owner_at[n_kept], key_at[n_kept] = f, key
            n_kept += key != zero_keys[int64(f)]
        start, row_starts[row] = row_starts[row], n_kept
    return n_kept
