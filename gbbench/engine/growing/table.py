"""What a splitter makes of the training features."""

from typing import Any

import numpy as np


class Table:
    """Training features as one splitter prepared them. Fits and threads share it, read-only."""

    routing: Any  # the same rows, as `find_leaves` takes them
    most_groups: int  # the most distinct keys that one feature has
    cost = 0  # of one pass over it, in histogram steps
    scratch_bytes = 0  # the least that a thread needs to grow a subtree alone
    compiled = True

    def state(self, rules: Any, slots: int) -> tuple[Any, int]:
        """A splitter for the grower, with scratch of its own, and how many slots it has."""
        raise NotImplementedError

    def for_tree(self, statistics: np.ndarray) -> "Table":
        """The table for a tree whose rows have these (gradient, Hessian) pairs."""
        return self
