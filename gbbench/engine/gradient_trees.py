"""Growing one tree for each output on a round's gradients."""

from collections.abc import Sequence

import numpy as np

from gbbench.engine.growing.tree_grower import TreeTarget
from gbbench.engine.objective.base import Gradients, Leaves, Objective
from gbbench.engine.objective.leaf_rules import LeafRules
from gbbench.engine.tree_setup import TreeSetup
from gbbench.errors import InputError
from gbbench.threads import thread_map
from gbbench.trees.tree import Tree

_LEAST_WORK_FOR_THREADS = 100_000


class GradientTrees:
    def __init__(
        self, setup: TreeSetup, objective: Objective, rules: LeafRules, threads: int
    ) -> None:
        criterion, (n_outputs, n_rows, _) = setup.criterion, objective.pairs.shape
        if criterion.for_classes:
            raise InputError(
                f"The criterion {criterion.label} splits on class labels, not on gradients. "
                "Use it with random_forest or adaboost."
            )
        self.follow(objective, rules)
        self._newton = criterion.leaf_value if criterion.defines("leaf_value") else None
        self._fixed_point = setup.suits_fixed_point(objective.rows.weight)
        self._threads = threads if setup.table.cost * n_outputs > _LEAST_WORK_FOR_THREADS else 1
        # Several outputs grow side by side, each on one thread and with its own room for leaves.
        alone = n_outputs == 1
        self._rooms = [None] if alone else [np.empty(n_rows, np.uint32) for _ in self._pairs]
        self._growers = [
            (setup, setup.growers(1, setup.threads if alone else 1, False))
        ] * n_outputs
        if not alone and objective.loss.task == "regression" and not objective.all_predict_y:
            # Only the first output predicts y; a scale, say, has no order to keep.
            later = setup.unordered()
            self._growers[1:] = [(later, later.growers(1, 1, False))] * (n_outputs - 1)

    def follow(self, objective: Objective, rules: LeafRules) -> None:
        """Grow on this objective's gradients from now on."""
        self._rules, self._pairs = rules, list(objective.pairs)

    def grow(
        self,
        gradients: Gradients,
        sampled: np.ndarray | None,
        key: int,
        outputs: Sequence[int],
        out_of_fold: bool,
    ) -> tuple[Sequence[Tree], Sequence[Leaves]]:
        """Each output's splits, and what its leaves need to be given their values."""
        rules = self._rules

        def grow(k: int) -> tuple[Tree, Leaves]:
            (setup, growers), totals = self._growers[k], gradients.totals[k]
            rule, scale = rules(k, totals, out_of_fold), totals[:2] if self._fixed_point else None
            target = TreeTarget(self._pairs[k], rule[:3], scale, k, None, sampled, self._rooms[k])
            tree, leaf_of_row = growers.grow(target, key + k)
            order = setup.constraints.ordering(tree)
            limits = rule.leaf_lambda, rules.longest[k], rules.trusted[k]
            return tree, Leaves(k, leaf_of_row, len(tree.nodes), order, self._newton, *limits)

        trees, leaves = zip(*thread_map(grow, outputs, self._threads), strict=True)
        return trees, leaves
