"""Exact greedy split finding."""

from gbbench.data.matrix import is_sparse
from gbbench.registry import register
from gbbench.splitters.base import Features, Splitter
from gbbench.splitters.sorted_table import SortedTable, check_size
from gbbench.splitters.sparse_keys import SparseKeys
from gbbench.trees.table import Table


@register("splitter", "exact")
class Exact(Splitter):
    """Tries every cut between two neighbouring values. Each feature is sorted once."""

    def prepare(self, features: Features) -> Table:
        if (type(self).cuts, type(self).thresholds) != (Splitter.cuts, Splitter.thresholds):
            return super().prepare(features)  # a subclass that proposes its own
        X = features.X
        self.need_rows(X)
        check_size(X)
        if is_sparse(X):
            return SortedTable.of_sparse(X, SparseKeys(X, None, None), binned=False)
        return SortedTable.of_dense(X, features.n_levels, features.threads)
