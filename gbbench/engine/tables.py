"""Preparing the training features in the form that a splitter's cuts need."""

import numpy as np
from numpy.typing import ArrayLike

from gbbench.data.encoding.matrix import Matrix, Stream, is_sparse
from gbbench.engine.binning.dense import Proposer
from gbbench.engine.binning.sparse import SparseKeys
from gbbench.engine.growing.split_finder import TrainingTable
from gbbench.engine.histograms.table import ProposedEachTree, binned_table
from gbbench.engine.per_node import PlainTable
from gbbench.engine.presorted.table import SortedTable, check_size
from gbbench.errors import InputError
from gbbench.splitters.base import Splitter


def table_for(
    splitter: Splitter,
    X: Matrix,
    n_levels: np.ndarray,
    weight: np.ndarray | None,
    max_bin: int,
    threads: int,
) -> TrainingTable:
    per_node = splitter.defines("thresholds")
    exact = splitter.every_gap and not splitter.defines("cuts")
    if isinstance(X, Stream) and (per_node or exact or splitter.every_tree):
        raise InputError(
            f"The {splitter.label} splitter needs all rows in memory; hist can train on a stream."
        )
    if per_node:
        return PlainTable(X, lambda *node: _tidy(splitter, splitter.thresholds(*node)))
    if exact:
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
