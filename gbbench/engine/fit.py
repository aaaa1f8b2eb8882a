"""Everything that a booster can call on during one fit."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gbbench.data.encoding.matrix import Matrix
from gbbench.data.rows import Rows
from gbbench.data.weights import RowUnit
from gbbench.engine.compiled_rounds import CompiledRounds, can_compile
from gbbench.engine.decision_trees import DecisionTrees
from gbbench.engine.gradient_trees import GradientTrees
from gbbench.engine.growing.sampling import sample_rows
from gbbench.engine.linear_leaves import LinearLeaves
from gbbench.engine.multi_output_trees import MultiOutputTrees
from gbbench.engine.objective.base import Objective
from gbbench.engine.objective.choice import after_a_change, objective_for
from gbbench.engine.objective.leaf_rules import AUTOMATIC, LeafRules, leaf_rules
from gbbench.engine.objective.targets import SeparateTargets
from gbbench.engine.row_samples import Sample, as_sample, draw_sample, within
from gbbench.engine.schedule import as_schedule
from gbbench.engine.tables import table_for
from gbbench.engine.tree_setup import TreeSetup
from gbbench.errors import InputError
from gbbench.losses.base import as_seen, read_only
from gbbench.model.ensemble import Members, Model
from gbbench.registry import resolve
from gbbench.row_samplers.base import RowSampler
from gbbench.row_samplers.uniform import Uniform
from gbbench.settings import Settings
from gbbench.threads import thread_count
from gbbench.trees.blocks import Columns, by_column
from gbbench.trees.tree import Tree

Value = TypeVar("Value")
_NO_GROUPS = np.zeros(0, np.int64)


class Shared(Protocol):
    """Rows without any class weights, and what fits on them have made that others can reuse."""

    train: Rows

    def shared(self, key: object, make: Callable[[], Value]) -> Value: ...


@cache
def _keep_temporaries() -> None:
    """Freeing one large block teaches glibc to keep a chunk's temporaries, where it would otherwise
    return them to the system and fault them in again on every call."""
    np.empty(4 << 20, np.uint8)


class Fit:
    def __init__(
        self,
        model: Model,
        rows: Rows,
        settings: Settings,
        data: Shared,
        independent: bool,
        order: int,
    ) -> None:
        _keep_temporaries()
        self._given = settings, data, independent, order
        self.model, self.rows, self.task = model, rows, model.task
        self.shared, self.given_weight = data.shared, data.train.weight
        self.n_rows = len(rows.y)
        self._groups = _NO_GROUPS if rows.groups is None else rows.groups
        self.n_classes = 0 if model.classes is None else len(model.classes)
        self.row_unit = RowUnit.of(rows.weight, self.n_rows)
        self.threads = thread_count(settings.n_jobs)
        self.automatic = {key for key in AUTOMATIC if getattr(settings, key) == "auto"}
        # Boosters read numbers: for "auto", those of a tree on squared error.
        plain = {key: self.row_unit.weight * (key == "reg_lambda") for key in self.automatic}
        self._schedule = as_schedule(settings.learning_rate)
        if self._schedule:
            plain["learning_rate"] = self._schedule(0)
        self.settings = replace(settings, **plain)  # type: ignore[arg-type]
        self._updates = model.loss.defines("update")
        self.changes_by_round = self._updates or bool(self._schedule)
        self.shares_trees = settings.multi_strategy == "multi_output_tree" and model.n_outputs > 1
        self.boosts_targets_apart = model.is_by_target and not self.shares_trees
        self._sampler: RowSampler = resolve("row_sampler", settings.row_sampler)
        self._splits_by_round: list[np.ndarray] = []
        self._order, self._independent = order, independent
        self._cancelled, self._formula = np.zeros(1, np.int64), object()
        self.loss_may_change = self._updates  # a user's code runs between rounds: see `follow_loss`

    def begin_round(self, index: int) -> None:
        """Set the round's rate, and let the loss update itself."""
        if self._schedule:
            self.settings = replace(self.settings, learning_rate=self._schedule(index))
        if self._updates:
            loss, rows = self.model.loss, self.objective.rows
            columns = {"weight": read_only(rows.weight_or_ones), **rows.columns}
            loss.call("update", rows.y, as_seen(self.raw), index, columns=columns)
            self.follow_loss()

    def for_target(self, target: int, model: Model) -> "Fit":
        """The fit of one of several targets, on the same bins."""
        part = Fit(model, self._rows_of(target), *self._given)
        part._cancelled, part.loss_may_change = self._cancelled, self.loss_may_change
        return part

    def _rows_of(self, target: int) -> Rows:
        margin = None if self.rows.margin is None else self.rows.margin[target]
        return replace(self.rows, y=self.rows.y[:, target].copy(), base_margin=margin)

    def gradients(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian at `raw`, and in its shape, as trees would grow on them.

        They include the sample weights. Where Newton steps do not suit, the Hessian is the weight.
        """
        gradient, hessian = np.moveaxis(self.objective.gradients(self.raw).pairs, 2, 0)
        for part in self.objective.parts:
            part.round -= 1  # looking is no round
        return gradient.copy(), hessian.copy()

    def gradient_trees(
        self,
        index: int,
        rate: float | None = None,
        outputs: Sequence[int] | None = None,
        rows: np.ndarray | None = None,
        weight: ArrayLike | None = None,
    ) -> list[Tree]:
        """One tree an output, or one for all, fitted to the loss at `raw` and added to it.

        `outputs` and the mask `rows` restrict which trees are grown, and on what. `weight`, one a
        row, multiplies the sample weights and the row sampler's.
        """
        if outputs is None and rows is None and weight is None:
            return self.gradient_rounds(range(index, index + 1), rate)[0]
        return self._gradient_round(index, rate, outputs, rows, weight)

    def gradient_rounds(self, indices: range, rate: float | None = None) -> list[list[Tree]]:
        """The `gradient_trees` of the first of these rounds, and of more if that is quicker."""
        rate, compiled = self.settings.learning_rate if rate is None else rate, self._compiled
        rounds: list[list[Tree]] = []
        grown = None
        if compiled and compiled.raw is self.raw and compiled.objective is self.objective:
            rounds, grown = compiled.run(self._seeds, indices, rate)
            self.objective.skip(len(rounds))
        if grown or not rounds:
            rounds.append(self._gradient_round(indices[len(rounds)], rate, grown=grown or ()))
        return rounds

    def _seeds(self, index: int) -> tuple[int, int]:
        is_sampled = self.settings.subsample < 1
        return self.key(index, "features"), self.key(index, "rows") if is_sampled else 0

    def _gradient_round(
        self,
        index: int,
        rate: float | None,
        outputs: Sequence[int] | None = None,
        rows: np.ndarray | None = None,
        weight: ArrayLike | None = None,
        grown: Sequence[tuple[Tree, np.ndarray]] = (),
    ) -> list[Tree]:
        raw, objective, settings = self.raw, self.objective, self.settings
        if objective.widens:
            objective.widen(self._splits_so_far() / self.row_unit.n_rows)
        gradients = objective.gradients(raw)
        if (
            objective.tilted and index % 2 == 0
        ):  # the rounds between follow the loss alone, so the fit converges
            objective.tilt(raw, gradients)

        sample: Sample
        if type(self._sampler) is Uniform:
            sample = self.sample(index)
        else:
            given = gradients.pairs, self.rows.groups, settings.subsample, self.rng(index, "rows")
            sample = draw_sample(self._sampler, *given)
        if rows is not None:
            sample = within(sample, rows)
        if weight is not None:
            sample = within(sample, as_sample(weight, self.n_rows, "gradient_trees needs"))
            if not sample.any():
                raise InputError("gradient_trees needs some row with a weight above 0.")

        key, outputs = self.key(index, "features"), outputs or range(len(raw))
        rate = settings.learning_rate if rate is None else rate
        return self._gradient_trees.add(
            raw, gradients, sample, key, outputs, rows is not None, rate, grown
        )

    def _splits_so_far(self) -> np.ndarray:
        """By output, each counted at its round's rate and weight."""
        model, counted = self.model, self._splits_by_round
        for index in range(len(counted), len(model.rounds)):
            rate = self._schedule(index) if self._schedule else self.settings.learning_rate
            counted.append(np.zeros(model.n_outputs))
            for tree in model.rounds[index].trees:
                own = slice(tree.output, tree.output + tree.values.shape[1])
                counted[-1][own] += min(rate, 1.0) * (len(tree.nodes) // 2)
        return np.dot(model.weights, counted) if counted else np.zeros(model.n_outputs)

    def decision_tree(
        self, index: int, weight: np.ndarray, y: np.ndarray | None = None
    ) -> tuple[Tree, np.ndarray]:
        """A CART tree on the rows of positive weight, and every row's leaf.

        Its leaves hold weighted means of `y` (by default the target): P(class 1) for two classes,
        and each class's share for more.
        """
        return self._decision_trees.grow(weight, y, self.key(index, "features"))

    def key(self, index: int, purpose: str) -> int:
        """A seed that depends only on the fit's seed, the round and the purpose."""
        text = f"{self.settings.random_state} {index} {purpose}"
        return int.from_bytes(hashlib.blake2s(text.encode(), digest_size=4).digest()) >> 2

    def rng(self, index: int, purpose: str) -> np.random.Generator:
        return np.random.default_rng(self.key(index, purpose))

    def sample(self, index: int) -> np.ndarray | None:
        """This round's uniform sample of the rows, with queries kept whole. None means all."""
        if self.settings.subsample == 1:
            return None
        sampled = np.empty(self.n_rows, bool)
        sample_rows(sampled, self._groups, self.settings.subsample, self.key(index, "rows"))
        return sampled

    def subsampled(self, index: int, weight: np.ndarray) -> np.ndarray:
        """`weight`, with zeros outside this round's sample unless that would leave nothing."""
        sampled = self.sample(index)
        return weight if sampled is None or not weight[sampled].any() else weight * sampled

    def cancel(self) -> None:
        """From another thread: end the trees that are growing, whose rounds then raise."""
        self._cancelled[0] = 1

    @cached_property
    def raw(self) -> np.ndarray:
        """The training rows' scores, outputs x rows. A booster that uses them updates them."""
        return self.model.raw(self.rows.X, self.rows.margin, self.threads)

    @property
    def columns(self) -> "Columns | Matrix":
        """The training rows, in the form that finished trees are applied to most quickly."""
        return self.shared("columns", lambda: by_column(self.rows.X))

    def contribution(self, indices: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        """What some rounds add to the training rows' scores, at `weights` or else at their own."""
        model, total, chosen = self.model, np.zeros_like(self.raw), np.ravel(indices).tolist()
        rounds = [model.rounds[i] for i in chosen]
        taken = [model.weights[i] for i in chosen] if weights is None else np.ravel(weights)
        Members(rounds, taken, model).add_to(total, self.columns, self.threads)
        return total

    @cached_property
    def objective(self) -> Objective:
        model, how = self.model, (self.n_classes, self._order, self.threads)
        each = map(self._rows_of, range(model.n_targets)) if model.is_by_target else [self.rows]
        parts = [objective_for(model.loss, rows, *how) for rows in each]
        for part in parts:
            part.round = len(model.rounds)
        made = SeparateTargets(parts) if model.is_by_target else parts[0]
        self._formula = made.formula() if self.loss_may_change else None
        return made

    def follow_loss(self) -> None:
        """Call before a round if a user's code has run, which may have changed the loss."""
        if "objective" in vars(self) and self.objective.formula() != self._formula:
            self.objective = after_a_change(self.objective, self._order)
            self._formula = self.objective.formula()
            if "_gradient_trees" in vars(self):
                self._gradient_trees.follow(self.objective, self._leaf_rules())

    def _leaf_rules(self) -> list[LeafRules]:
        given = self.settings, self.automatic
        return [leaf_rules(*given, part, self.row_unit) for part in self.objective.parts]

    @cached_property
    def _gradient_trees(self) -> GradientTrees:
        linear, setup = None, self._setup
        if self.settings.leaf_model == "linear":
            linear = LinearLeaves(setup, self.rows.X)
        kind = MultiOutputTrees if self.shares_trees else GradientTrees
        return kind(setup, self.objective, self._leaf_rules(), linear, self.threads)

    @cached_property
    def _compiled(self) -> CompiledRounds | None:
        is_plain = type(self._sampler) is Uniform and self.settings.leaf_model == "constant"
        if not is_plain or self.shares_trees or not can_compile(self._setup, self.objective):
            return None
        (rules,) = self._leaf_rules()
        return CompiledRounds(self._setup, self.objective, rules, self.raw, self._groups)

    @cached_property
    def _decision_trees(self) -> DecisionTrees:
        return DecisionTrees(self._setup, self.rows.y, self.n_classes)

    @cached_property
    def _setup(self) -> TreeSetup:
        settings, schema = self.settings, self.model.schema
        splitter = resolve("splitter", settings.splitter)
        criterion = resolve("criterion", settings.criterion)
        features = self.rows.X, schema.n_levels, self.given_weight, settings.max_bin, self.threads
        key = type(splitter), repr(splitter), settings.max_bin
        table = self.shared(key, lambda: table_for(splitter, *features))
        copies, threads = self.row_unit.copies, 1 if self._independent else self.threads
        return TreeSetup(table, schema, settings, criterion, copies, self._cancelled, threads)
