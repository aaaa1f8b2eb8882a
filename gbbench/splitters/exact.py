"""Exact greedy split finding."""

from gbbench.registry import register
from gbbench.splitters.base import Features, Splitter
from gbbench.splitters.tables import PresortedTable
from gbbench.trees.workshop import Table


@register("splitter", "exact")
class Exact(Splitter):
    """Tries every cut between two neighbouring values. Each feature is sorted once."""

    def prepare(self, features: Features) -> Table:
        self.need_rows(features.X)
        return PresortedTable(features.X, features.n_levels, features.threads)
