"""One tree for each output: its splits from a round's gradients, and then its leaves."""

from collections.abc import Callable, Sequence

import numpy as np

from gbbench.engine.growing.tree_grower import TreeTarget
from gbbench.engine.linear_leaves import LinearLeaves
from gbbench.engine.objective.base import Gradients, Leaves, Objective
from gbbench.engine.objective.leaf_rules import LeafRule, LeafRules
from gbbench.engine.objective.leaf_values import take_steps
from gbbench.engine.row_samples import Sample, weigh_pairs
from gbbench.engine.tree_setup import TreeSetup
from gbbench.errors import InputError
from gbbench.threads import thread_map
from gbbench.trees.tree import Tree

_LEAST_WORK_FOR_THREADS = 100_000


class GradientTrees:
    def __init__(
        self,
        setup: TreeSetup,
        objective: Objective,
        rules: Sequence[LeafRules],
        linear: LinearLeaves | None,
        threads: int,
    ) -> None:
        """`rules` are those of each of the objective's parts."""
        self._setup, self._linear, criterion = setup, linear, setup.criterion
        if criterion.for_classes:
            raise InputError(
                f"The criterion {criterion.label} splits on class labels, not on gradients. "
                "Use it with random_forest or adaboost."
            )
        self.follow(objective, rules)
        self._newton = criterion.leaf_value if criterion.defines("leaf_value") else None
        self._fixed_point = setup.suits_fixed_point(objective.rows.weight)
        work = setup.table.cost * objective.n_outputs
        self._threads = threads if work > _LEAST_WORK_FOR_THREADS else 1
        self._make_growers(objective)

    def _make_growers(self, objective: Objective) -> None:
        # Several outputs grow side by side, each on one thread and with its own room for leaves.
        (n_outputs, n_rows, _), setup = objective.pairs.shape, self._setup
        alone = n_outputs == 1
        self._rooms = [None] if alone else [np.empty(n_rows, np.uint32) for _ in self._pairs]
        self._weighed: dict[int, np.ndarray] = {}  # by output: its pairs, times a sample's weights
        self._growers = [
            (setup, setup.growers(1, setup.threads if alone else 1, False))
        ] * n_outputs
        if not objective.is_ordered(n_outputs - 1):
            later = setup.unordered()
            self._growers[1:] = [(later, later.growers(1, 1, False))] * (n_outputs - 1)

    def follow(self, objective: Objective, rules: Sequence[LeafRules]) -> None:
        """Grow on this objective's gradients from now on."""
        self._objective, self._rules, self._pairs = objective, rules, list(objective.pairs)

    def add(
        self,
        raw: np.ndarray,
        gradients: Gradients,
        sample: Sample,
        key: int,
        outputs: Sequence[int],
        out_of_fold: bool,
        rate: float,
        grown: Sequence[tuple[Tree, np.ndarray]] = (),
    ) -> list[Tree]:
        """Grow the trees, unless they are `grown` already, and add their values to `raw`."""
        rules, mask = self._rules[0], sample
        if sample is not None and sample.dtype != bool:
            mask = sample > 0

        def grow(k: int) -> tuple[Tree, Leaves]:
            (setup, growers), totals = self._growers[k], gradients.totals[k]
            rule, pairs, sums = rules.for_tree(k, totals, out_of_fold), self._pairs[k], totals[:2]
            if sample is not None and mask is not sample:
                pairs = self._weighed.setdefault(k, np.empty_like(pairs))
                sums = weigh_pairs(self._pairs[k], sample, pairs)
            scale = sums if self._fixed_point else None
            target = TreeTarget(pairs, rule[:3], scale, k, None, mask, self._rooms[k])
            tree, leaf_of_row = grown[k] if grown else growers.grow(target, key + k)
            order = setup.constraints.ordering(tree)
            return tree, Leaves(
                k, leaf_of_row, len(tree.nodes), order, *self._limits(rules, rule, k)
            )

        trees, leaves = zip(*thread_map(grow, outputs, self._threads), strict=True)
        steps, terms = self._steps(self._objective, raw, trees, leaves, rate, sample)
        for at, tree in enumerate(trees):
            tree.values = steps[at][:, None]
            if terms and terms[at].size:
                tree.terms = terms[at][:, None]
        return list(trees)

    def _limits(
        self, rules: LeafRules, rule: LeafRule, output: int
    ) -> tuple[Callable[[np.ndarray, np.ndarray], np.ndarray] | None, float, float, float]:
        """The last fields of `Leaves`."""
        return self._newton, rule.leaf_lambda, rules.longest[output], rules.trusted[output]

    def _steps(
        self,
        objective: Objective,
        raw: np.ndarray,
        trees: Sequence[Tree],
        leaves: Sequence[Leaves],
        rate: float,
        sample: Sample,
    ) -> tuple[list[np.ndarray], Sequence[np.ndarray]]:
        """Each tree's values, and its terms if leaves are linear."""
        if self._linear:
            return self._linear.take_steps(objective, raw, trees, leaves, rate, sample)
        return take_steps(objective, raw, leaves, rate, sample, self._setup.settings.reg_alpha), ()
