"""Preparing the training features in the form that a splitter's cuts need."""

import numpy as np
from numpy.typing import ArrayLike

from gbbench.data.encoding.matrix import Matrix, Stream, is_sparse
from gbbench.engine.binning.dense import Proposer
from gbbench.engine.binning.sparse import SparseKeys, with_columns
from gbbench.engine.growing.split_finder import TrainingTable
from gbbench.engine.histograms.table import ProposedEachTree, binned_table
from gbbench.engine.per_node import PlainTable
from gbbench.engine.presorted.table import SortedTable, check_size
from gbbench.errors import InputError
from gbbench.splitters.base import Splitter
from gbbench.trees.blocks import in_memory_parts


def table_for(
    splitter: Splitter,
    X: Matrix,
    n_levels: np.ndarray,
    weight: np.ndarray | None,
    max_bin: int,
    threads: int,
) -> TrainingTable:
    """A sparse table loses its empty columns, so that its cost follows its entries."""
    filled, columns = _filled_columns(X), None
    if is_sparse(X) and not filled.all():
        columns = np.flatnonzero(filled)
        X, n_levels, filled = with_columns(X, columns), n_levels[columns], filled[columns]
    table = _table_for(splitter, X, n_levels, weight, max_bin, threads)
    table.columns, table.filled, table.at_random = columns, filled, splitter.at_random
    return table


def _filled_columns(X: Matrix) -> np.ndarray:
    """Which have anything but zeros; or the first, if none has."""
    filled = np.zeros(X.shape[1], bool)
    for _, part in in_memory_parts(X):
        if isinstance(part, np.ndarray):
            filled |= part[:256].any(axis=0)
            filled[~filled] = part[:, ~filled].any(axis=0)
        else:
            filled[part.indices if part.data.all() else part.indices[part.data != 0]] = True
        if filled.all():
            break
    filled[0] |= not filled.any()
    return filled


def _table_for(
    splitter: Splitter,
    X: Matrix,
    n_levels: np.ndarray,
    weight: np.ndarray | None,
    max_bin: int,
    threads: int,
) -> TrainingTable:
    if isinstance(X, Stream) and not splitter.can_stream:
        raise InputError(
            f"The {splitter.label} splitter needs all rows in memory; hist can train on a stream."
        )
    if splitter.defines("thresholds"):
        return PlainTable(X, lambda *node: _tidy(splitter, splitter.thresholds(*node)))
    if splitter.every_gap and not splitter.defines("cuts"):
        check_size(X)
        if is_sparse(X):
            return SortedTable.of_sparse(X, SparseKeys(X, None, None), binned=False)
        return SortedTable.of_dense(np.asarray(X), n_levels, threads)

    def propose(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        values.flags.writeable = False  # later trees, or the keys, are made from them
        return _tidy(splitter, splitter.cuts(values, weights, max_bin) if len(values) > 1 else ())

    # A subclass has its own cuts, so it does not inherit its parent's promise.
    proposer = Proposer(propose, max_bin, vars(type(splitter)).get("keeps_few_values", False))
    if splitter.every_tree:
        return ProposedEachTree(X, n_levels, proposer, threads)
    return binned_table(X, n_levels, weight, proposer, threads)


def _tidy(splitter: Splitter, thresholds: ArrayLike) -> np.ndarray:
    cuts = np.asarray(thresholds, np.float64).ravel()
    if not (cuts[:-1] < cuts[1:]).all():
        cuts = np.unique(cuts)
    if len(cuts) >= 65_000 or (len(cuts) and np.isnan(cuts[-1])):
        raise InputError(f"The splitter {splitter.label} proposed NaN, or 65,000 cuts or more.")
    return cuts
