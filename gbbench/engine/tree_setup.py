"""What all the trees of one fit share."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gbbench.criteria.base import PLUG_IN, Criterion
from gbbench.data.encoding.schema import Schema
from gbbench.engine.growing.constraints import Constraints
from gbbench.engine.growing.plug_in_gain import CompiledGain, compiled_gain
from gbbench.engine.growing.split_finder import TrainingTable
from gbbench.engine.growing.tree_grower import TreeGrower, TreeGrowers
from gbbench.settings import Settings

# Past this ratio between weights, fixed-point sums would round the light rows away.
_WIDEST_WEIGHTS = 1e5


def are_close(weights: np.ndarray) -> bool:
    return bool(weights.max() <= _WIDEST_WEIGHTS * weights.min())


@dataclass(frozen=True)
class TreeSetup:
    table: TrainingTable
    schema: Schema
    settings: Settings
    criterion: Criterion
    copies: np.ndarray  # see RowUnit
    cancelled: np.ndarray  # see Fit.cancel
    threads: int  # that one tree may use

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(
            self.settings,
            self.schema.names,
            self.schema.n_levels,
            self.table.columns,
            self.table.filled,
        )

    @cached_property
    def gain(self) -> CompiledGain | None:
        return compiled_gain(self.criterion) if self.criterion.code == PLUG_IN else None

    def suits_fixed_point(self, weights: np.ndarray | None) -> bool:
        """A symmetric tree has no other way to sum, so there very light rows count for more."""
        if weights is None or self.settings.grow_policy == "symmetric":
            return True
        return are_close(weights)

    def unordered(self) -> "TreeSetup":
        return replace(self, settings=replace(self.settings, monotone_constraints=None))

    def grower(self, n_outputs: int, threads: int, cart: bool) -> TreeGrower:
        parts = self.table, self.settings, self.constraints, self.criterion, self.gain
        return TreeGrower(*parts, self.copies, self.cancelled, n_outputs, threads, cart)

    def growers(self, n_outputs: int, threads: int, cart: bool) -> TreeGrowers:
        return TreeGrowers(partial(self.grower, n_outputs, threads, cart))
