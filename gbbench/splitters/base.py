"""What a split strategy provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gbbench.data.matrix import Stream
from gbbench.errors import InputError
from gbbench.registry import Component
from gbbench.splitters.binned_table import ProposedEachTree, binned_table
from gbbench.splitters.plain import PlainTable
from gbbench.splitters.proposals import Proposer
from gbbench.trees.table import Table


@dataclass(frozen=True)
class Features:
    """The training table that a splitter prepares."""

    X: Any  # dense, CSR or streamed, as gbbench.data.matrix describes
    n_levels: np.ndarray
    weight: np.ndarray | None
    max_bin: int
    threads: int


class Splitter(Component):
    """Says where numeric features may be cut. Define `cuts` or `thresholds`.

    The engine picks the best of the proposed cuts, and takes care of missing values, categories,
    constraints and stopping rules.
    """

    every_tree: ClassVar[bool] = False  # call `cuts` for each tree, with Hessians as the weights
    keeps_few_values: ClassVar[bool] = False  # promises a bin each for up to max_bin values

    def cuts(self, values: np.ndarray, weights: np.ndarray, max_bin: int) -> np.ndarray:
        """One feature's thresholds for the whole fit, which then runs at full speed.

        `values` are its distinct values in increasing order, and `weights` their total weights.
        """
        raise InputError(f"The splitter {self.label} must define cuts or thresholds.")

    def thresholds(
        self, x: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """One feature's thresholds at one node, given the node's rows. Runs in plain Python."""
        raise NotImplementedError

    def prepare(self, features: Features) -> Table:
        X, n_levels, max_bin = features.X, features.n_levels, features.max_bin
        if type(self).thresholds is not Splitter.thresholds:
            self.need_rows(X)
            return PlainTable(X, n_levels, lambda *node: self._tidy(self.thresholds(*node)))

        def propose(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
            values.flags.writeable = False  # later trees, or the keys, are made from them
            return self._tidy(self.cuts(values, weights, max_bin) if len(values) > 1 else ())

        # A subclass has its own cuts, so it does not inherit its parent's promise.
        proposer = Proposer(propose, max_bin, vars(type(self)).get("keeps_few_values", False))
        if self.every_tree:
            self.need_rows(X)
            return ProposedEachTree(X, n_levels, proposer, features.threads)
        return binned_table(X, n_levels, features.weight, proposer, features.threads)

    def need_rows(self, X: Any) -> None:
        if isinstance(X, Stream):
            raise InputError(
                f"The {self.label} splitter needs all rows in memory; hist can train on a stream."
            )

    def _tidy(self, thresholds: Any) -> np.ndarray:
        cuts = np.asarray(thresholds, np.float64).ravel()
        if not (cuts[:-1] < cuts[1:]).all():
            cuts = np.unique(cuts)
        if len(cuts) >= 65_000 or (len(cuts) and np.isnan(cuts[-1])):
            raise InputError(f"The splitter {self.label} proposed NaN, or 65,000 cuts or more.")
        return cuts

    @classmethod
    def from_function(cls, cuts: Callable[..., np.ndarray]) -> type["Splitter"]:
        members = {"cuts": staticmethod(cuts), "__doc__": cuts.__doc__}
        return type(cuts.__name__, (cls,), {**members, "__module__": cuts.__module__})
