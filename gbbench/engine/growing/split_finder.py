"""What the grower asks of the training features: a table, and a finder of splits in it."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from gbbench.engine.growing.state import GrowerState
from gbbench.trees.blocks import Routable


class Task(NamedTuple):
    """One part of a job that threads share."""

    job: int  # one of the finder's own codes
    node: int
    part: int
    parts: int
    worker: int  # who does it


class SplitFinder(Protocol):
    """A named tuple of arrays, for which the grower is compiled. `index` names a node."""

    @property
    def n_slots(self) -> int:
        """For how many histograms each scratch has room."""

    def start_tree(self, state: GrowerState) -> None:
        """Get ready for a tree on `tree.rows` and `tree.features`."""

    def sum_node(self, state: GrowerState, index: int) -> None:
        """Make the sums that all features' cuts share, such as the node's histogram."""

    def find_cuts(self, state: GrowerState, index: int) -> None:
        """Fill in the candidate of each chosen feature that may win, and `offer` it."""

    def set_threshold(self, state: GrowerState, index: int) -> None:
        """Turn the keys of a node's winning cut into a threshold."""

    def partition(self, state: GrowerState, index: int) -> int:
        """Reorder a node's rows, left child first, and return where they part."""

    def assign_leaves(self, state: GrowerState) -> bool:
        """Fill in `finished.leaf_of_row`, or return False to have the rows routed."""

    def perform(self, state: GrowerState, task: Task) -> None:
        """Do one part of a job that the finder gave to `run_job`."""

    def for_worker(self, worker: int) -> Self:
        """The same finder, with scratch for one thread alone."""


class LayerFinder(SplitFinder, Protocol):
    def split_layer(self, state: GrowerState, first: int, last: int) -> bool:
        """Give some summed nodes the one split that is best for them all, if there is any."""


class TrainingTable:
    """Training features as one splitter prepared them. Fits and threads share it, read-only."""

    routing: Routable  # the same rows, as `find_leaves` takes them
    columns: np.ndarray | None = None  # which of the model's features it has, if not all
    filled: np.ndarray  # by column: it holds more than zeros, and so takes part in sampling
    most_groups: int  # the most distinct keys that one feature has
    cost = 0  # of one pass over it, in histogram steps
    scratch_bytes = 0  # the least that a thread needs to grow a subtree alone
    compiled = True
    is_fixed = True  # `for_tree` gives the table itself
    at_random = False  # see Splitter
    has_histograms = False  # so its finder is a LayerFinder

    def finder(self, state: GrowerState, most_slots: int) -> SplitFinder:
        """A finder with scratch of its own."""
        raise NotImplementedError

    def for_tree(self, statistics: np.ndarray) -> "TrainingTable":
        """The table for a tree whose rows have these (gradient, Hessian) pairs."""
        return self
