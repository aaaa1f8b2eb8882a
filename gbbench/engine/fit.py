"""Everything that a booster can call on during one fit."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gbbench.criteria.base import SQUARES, Criterion
from gbbench.data.rows import Rows
from gbbench.data.weights import RowUnit
from gbbench.engine.growing.constraints import Constraints
from gbbench.engine.growing.sampling import sample_rows
from gbbench.engine.growing.table import Table
from gbbench.engine.growing.tree_grower import TreeGrower, TreeGrowers, TreeTarget
from gbbench.engine.objective.descent import Descent, Leaves
from gbbench.engine.objective.leaf_rules import AUTOMATIC, LeafRules
from gbbench.engine.tables import table_for
from gbbench.errors import InputError
from gbbench.model.ensemble import Members, Model
from gbbench.registry import resolve
from gbbench.settings import Settings
from gbbench.threads import thread_count, thread_map
from gbbench.trees.blocks import by_column
from gbbench.trees.tree import Tree

# Past this ratio between weights, fixed-point sums would round the light rows away.
_WIDEST_WEIGHTS = 1e5
_LEAST_WORK_FOR_THREADS = 100_000
_NO_GROUPS = np.zeros(0, np.int64)


def _are_close(weights: np.ndarray) -> bool:
    return bool(weights.max() <= _WIDEST_WEIGHTS * weights.min())


class _Output(NamedTuple):
    """What stays the same from one of an output's trees to the next."""

    pairs: np.ndarray
    leaves: np.ndarray | None
    growers: TreeGrowers
    constraints: Constraints
    newton: Callable[[np.ndarray, np.ndarray], np.ndarray] | None


class Fit:
    def __init__(
        self,
        model: Model,
        rows: Rows,
        given: Rows,
        settings: Settings,
        shared: Callable[[Any, Callable[[], Any]], Any],
        independent: bool,
        order: int,
    ) -> None:
        """`shared(key, make)` keeps what other fits on the same rows can reuse."""
        self.model, self.rows, self.given, self.shared = model, rows, given, shared
        self.row_unit = RowUnit.of(rows.weight, len(rows.y))
        self.automatic = {key for key in AUTOMATIC if getattr(settings, key) == "auto"}
        # Boosters read numbers: for "auto", those of a tree on squared error.
        plain: dict[str, Any] = {
            key: self.row_unit.weight * (key == "reg_lambda") for key in self.automatic
        }
        self.settings = replace(settings, **plain)
        self._cancelled, self._formula = np.zeros(1, np.int64), ("", b"")
        self.task, self.threads = model.task, thread_count(settings.n_jobs)
        self.n_rows, self.n_classes = (
            len(rows.y),
            0 if model.classes is None else len(model.classes),
        )
        self._order = order
        self._tree_threads = 1 if independent else self.threads
        self._classic: dict[int, TreeGrowers] = {}  # by the number of outputs

    def key(self, index: int, purpose: str) -> int:
        """A seed that depends only on the fit's seed, the round and the purpose."""
        text = f"{self.settings.random_state} {index} {purpose}"
        return int.from_bytes(hashlib.blake2s(text.encode(), digest_size=4).digest()) >> 2

    def rng(self, index: int, purpose: str) -> np.random.Generator:
        return np.random.default_rng(self.key(index, purpose))

    def sample(self, index: int) -> np.ndarray | None:
        """This round's rows under `subsample`, with queries kept whole. None means all."""
        if self.settings.subsample == 1:
            return None
        sampled = np.empty(self.n_rows, bool)
        groups = _NO_GROUPS if self.rows.groups is None else self.rows.groups
        sample_rows(
            sampled.view(np.uint8), groups, self.settings.subsample, self.key(index, "rows")
        )
        return sampled

    def subsampled(self, index: int, weight: np.ndarray) -> np.ndarray:
        """`weight`, with zeros outside this round's sample unless that would leave nothing."""
        sampled = self.sample(index)
        return weight if sampled is None or not weight[sampled].any() else weight * sampled

    @cached_property
    def descent(self) -> Descent:
        rows = self.rows
        descent = Descent(
            self.model.link,
            rows.y,
            rows.weight,
            rows.groups,
            n_classes=self.n_classes,
            margin=rows.margin,
            order=self._order,
            threads=self.threads,
        )
        descent.round, self._formula = len(self.model.rounds), descent.formula()
        return descent

    def follow_loss(self) -> None:
        """Call before a round if a user's code has run, which may have changed the loss."""
        if "descent" in vars(self) and self.descent.formula() != self._formula:
            for name in ("descent", "_outputs", "_leaf_rules"):
                vars(self).pop(name, None)

    def cancel(self) -> None:
        """From another thread: end the trees that are growing, whose rounds then raise."""
        self._cancelled[0] = 1

    @cached_property
    def raw(self) -> np.ndarray:
        """The training rows' scores, outputs x rows. A booster that uses them updates them."""
        return self.model.raw(self.rows.X, self.rows.margin, self.threads)

    @property
    def columns(self) -> Any:
        """The training rows, in the form that finished trees are applied to most quickly."""
        return self.shared("columns", lambda: by_column(self.rows.X))

    def contribution(self, indices: np.ndarray) -> np.ndarray:
        """What some rounds, at their present weights, add to the training rows' scores."""
        model, total, chosen = self.model, np.zeros_like(self.raw), indices.tolist()
        rounds, weights = [model.rounds[i] for i in chosen], [model.weights[i] for i in chosen]
        Members(rounds, weights, model).add_to(total, self.columns, self.threads)
        return total

    def gradient_trees(
        self,
        index: int,
        rate: float | None = None,
        outputs: Sequence[int] | None = None,
        rows: np.ndarray | None = None,
    ) -> list[Tree]:
        """One tree an output, fitted to the loss at `raw`. Their values are added to `raw`.

        `outputs` and the mask `rows` restrict which trees are grown, and on what.
        """
        settings, raw, descent, sampled = self.settings, self.raw, self.descent, self.sample(index)
        if rows is not None:
            sampled = rows if sampled is None or not rows[sampled].any() else rows & sampled
        statistics, key = descent.statistics(raw), self.key(index, "features")
        if index % 2 == 0:  # the rounds between follow the loss alone, so the fit converges
            descent.tilt(raw, statistics)
        parts, rules = self._outputs, self._leaf_rules

        def grow(output: int) -> tuple[Tree, Leaves]:
            pairs, room, growers, constraints, newton = parts[output]
            scale = statistics.scale[output] if self._weights_are_close else None
            rule = rules(output, rows is not None)
            target = TreeTarget(
                pairs, rule[:3], scale, statistics.unit_curvature, None, sampled, room
            )
            tree, leaves = growers.grow(target, key + output)
            tree.output = output
            limits = rule.leaf_lambda, rules.longest[output], rules.trusted[output]
            order = constraints.ordering(tree)
            return tree, Leaves(output, leaves, len(tree.nodes), order, newton, *limits)

        worthwhile = self._table.cost * len(raw) > _LEAST_WORK_FOR_THREADS
        grown = thread_map(grow, outputs or range(len(raw)), self.threads if worthwhile else 1)
        rate = settings.learning_rate if rate is None else rate
        trees, leaves = zip(*grown, strict=True)
        for tree, values in zip(
            trees, descent.step(raw, leaves, rate, sampled, settings.reg_alpha), strict=True
        ):
            tree.values = values[:, None]
        return list(trees)

    def decision_tree(
        self, index: int, weight: np.ndarray, y: np.ndarray | None = None
    ) -> tuple[Tree, np.ndarray]:
        """A classic tree on the rows of positive weight, and every row's leaf.

        Its leaves hold weighted means of `y` (by default the target): P(class 1) for two classes,
        and each class's share for more.
        """
        if np.shape(weight) != (self.n_rows,) or not (weight.min() >= 0 and weight.any()):
            raise InputError("A tree needs one weight a row: none negative, and not all zero.")
        several = y is None and self.n_classes > 2
        if self._criterion.for_classes and not (y is None and self.n_classes):
            raise InputError(f"The criterion {self._criterion.label} needs class labels.")
        if several and self._constraints.monotone:
            raise InputError("monotone_constraints has no meaning for shares of several classes.")
        width, outputs = (self.n_classes, self._labels) if several else (1, None)
        sums = weight if several else weight * (self.rows.y if y is None else y)
        statistics, scale, sampled = np.empty((self.n_rows, 2)), None, weight > 0
        statistics[:, 0], statistics[:, 1] = -sums, weight
        # Histograms pay off when every node looks at every feature.
        every_feature = self.settings.colsample_bynode == 1 and self._criterion.code == SQUARES
        if every_feature and not several and _are_close(weight[sampled]):
            statistics[:, 0] += weight * (sums.sum() / weight.sum())  # a shift changes no gain
            scale = np.abs(statistics[:, 0]).sum(), weight.sum()
        room = np.empty(self.n_rows, np.uint32)
        penalties, rows = (
            (float(self.settings.reg_lambda), 0.0, 0.0),
            None if sampled.all() else sampled,
        )
        target = TreeTarget(statistics, penalties, scale, False, outputs, rows, room)
        if width not in self._classic:
            self._classic[width] = self._growers(self._constraints, width, self._tree_threads, True)
        tree, leaves = self._classic[width].grow(target, self.key(index, "features"))
        leaves = leaves.astype(np.intp)
        size, cells = len(tree.nodes), leaves if outputs is None else leaves * width + outputs
        totals = np.bincount(cells, sums, size * width).reshape(size, width)
        covers = np.bincount(leaves, weight, size)[:, None]
        tree.values = np.divide(totals, covers, out=np.zeros_like(totals), where=covers > 0)
        if self._criterion.sets_leaves:
            used = covers[:, 0] > 0
            tree.values[used] = self._criterion.leaf_value(-totals[used], covers[used])
        if restore_order := self._constraints.ordering(tree):
            tree.values = restore_order(tree.values[:, 0])[:, None]
        return tree, leaves

    def _growers(
        self, constraints: Constraints, n_outputs: int, threads: int, classic: bool
    ) -> TreeGrowers:
        parts = self._table, self.settings, constraints, self._criterion
        arrays = self.row_unit.copies, self._cancelled
        return TreeGrowers(partial(TreeGrower, *parts, *arrays, n_outputs, threads, classic))

    @cached_property
    def _leaf_rules(self) -> LeafRules:
        return LeafRules(self.settings, self.automatic, self.descent, self.row_unit)

    @cached_property
    def _outputs(self) -> list[_Output]:
        criterion, buffers = self._criterion, self.descent.grown_on
        if criterion.for_classes:
            raise InputError(
                f"The criterion {criterion.label} splits on class labels, not on gradients. "
                "Use it with random_forest or adaboost."
            )
        newton = criterion.leaf_value if criterion.sets_leaves else None
        constraints, alone = self._constraints, len(buffers) == 1
        growers = self._growers(constraints, 1, self._tree_threads if alone else 1, False)
        outputs: list[_Output] = []
        for pairs in buffers:
            # Only the first output of a regression predicts y; a scale, say, has no order to keep.
            if len(outputs) == 1 and self.task == "regression":
                constraints = self._constrained(replace(self.settings, monotone_constraints=None))
                growers = self._growers(constraints, 1, 1, False)
            room = None if alone else np.empty(self.n_rows, np.uint32)
            outputs.append(_Output(pairs, room, growers, constraints, newton))
        return outputs

    @cached_property
    def _table(self) -> Table:
        splitter, max_bin = resolve("splitter", self.settings.splitter), self.settings.max_bin
        n_levels = self.model.schema.n_levels
        features = self.rows.X, n_levels, self.given.weight, max_bin, self.threads
        key = type(splitter), repr(splitter), max_bin
        return self.shared(key, lambda: table_for(splitter, *features))

    @cached_property
    def _constraints(self) -> Constraints:
        return self._constrained(self.settings)

    def _constrained(self, settings: Settings) -> Constraints:
        return Constraints(settings, self.model.schema.names, self.model.schema.n_levels)

    @cached_property
    def _criterion(self) -> Criterion:
        return resolve("criterion", self.settings.criterion)

    @cached_property
    def _weights_are_close(self) -> bool:
        return self.rows.weight is None or _are_close(self.rows.weight)

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.rows.y.astype(np.uint16)
