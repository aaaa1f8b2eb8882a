"""What a fit asks of a loss on its training rows. Raw scores are outputs x rows throughout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gbbench.engine.objective.curvature import Curvature
from gbbench.engine.objective.evaluation import LossOnRows, chunks, not_finite, part
from gbbench.engine.objective.passes import add_steps, leaf_sums, store
from gbbench.errors import InputError
from gbbench.losses.base import Array
from gbbench.threads import CHUNK_ROWS, row_chunks, thread_map

# A leaf of one class has its least loss at infinity. This much takes even odds to 2e-9.
LARGEST_LOGIT_STEP = 20.0


class Totals(NamedTuple):
    """One output's weighted sums over the rows, in the order of `passes.store`."""

    gradient: float  # of absolute values
    curvature: float  # what the tree grows on: the Hessian or else the weight
    squares: float  # of the gradient
    hessian: float


class Gradients(NamedTuple):
    """What a round's trees grow on."""

    pairs: Array  # outputs x rows x weighted (gradient, curvature); the next round overwrites them
    totals: list[Totals]


class Leaves(NamedTuple):
    """A grown tree, as the loss sees it."""

    output: int
    leaf_of_row: Array  # uint16 or uint32: the node of every row
    n_nodes: int
    constrain: Callable[[Array], Array] | None = None  # restores monotone order
    newton: Callable[[Array, Array], Array] | None = None  # a criterion's value from (G, H)
    reg_lambda: float = 0.0
    longest: float = math.inf  # step, before the rate
    trusted: float = math.inf  # a longer Newton step gives way to a search


class Objective(ABC):
    all_predict_y = False  # every output does, so monotone constraints order them all
    widens = False  # it wants `widen` before each round
    tilted: Sequence[int] = ()  # the outputs that `tilt` changes
    is_plain_newton = False  # Newton steps on a compiled loss's own derivatives, and no more
    exact_minimisers = False  # `minimisers` needs no check that the loss falls

    def __init__(self, target: LossOnRows, curvature: Curvature, order: int) -> None:
        """Trees grow on unit curvature at order 1, and wherever Newton steps do not suit."""
        self.target, self.curvature, self.newton = target, curvature, curvature.describes
        self.loss, self.rows, self.n_outputs, self.threads = target
        self.has_leaf_rule = self.loss.defines("leaf_value")
        self.round = 0  # for messages; a resumed fit sets it
        # K class scores have K - 1 degrees of freedom, so their diagonal Newton steps overlap.
        self.damping = 1 - 1 / self.n_outputs if self.loss.task == "multiclass" else 1.0
        # By output: what its derivatives are multiplied by, and its least Hessian.
        self._factor, self._floor = np.ones(self.n_outputs), np.zeros(self.n_outputs)
        self._unit = ~self.newton | (order == 1)
        # Outputs that move together can add up: a softmax's Hessian is at most twice its diagonal.
        self.overlap = 2 if self.loss.task == "multiclass" else self.n_outputs
        self.longest_step = math.inf if self.loss.task == "regression" else LARGEST_LOGIT_STEP
        self.by_newton: list[bool] = (self.newton & (not self.has_leaf_rule)).tolist()
        self._updated_at: Array | None = None  # scores whose gradients were taken ahead
        self._chunks = target.chunks()
        self._totals = np.zeros((len(self._chunks), self.n_outputs, len(Totals._fields)))
        # What trees grow on, and the same with the true Hessians, where those are needed too.
        self.pairs = self._true_pairs = np.empty((self.n_outputs, len(self.rows.y), 2))
        if self._unit.any() and not self.exact_minimisers:
            self._true_pairs = np.empty_like(self.pairs)

    @abstractmethod
    def derivatives(self, raw: Array, chunk: slice) -> tuple[Array, Array]:
        """The gradient and the Hessian of a run of rows."""

    @abstractmethod
    def best_start(self) -> Array:
        """The constant raw scores that, on top of any margin, have the least weighted loss."""

    @abstractmethod
    def minimisers(
        self,
        raw: Array,
        tree: Leaves,
        sampled: Array | None,
        reg_alpha: float,
        wanted: Array | None,
    ) -> Array:
        """The step to the least loss of each leaf, or at least of those that are `wanted`."""

    def restrain(
        self,
        raw: Array,
        trees: Sequence[Leaves],
        steps: list[Array],
        slopes: list[Array],
        sampled: Array | None,
    ) -> list[Array]:
        """The steps, shortened where they would raise the loss."""
        return steps

    def multiple_along(
        self, raw: Array, direction: Array, rate: float, penalty: Callable[[float], float]
    ) -> float:
        """How much of a linear model's `direction`, which already includes `rate`, to take.

        `penalty` gives the regulariser after a multiple, in the units of the summed loss.
        """
        return 1.0

    def tilt(self, raw: Array, gradients: Gradients) -> None:  # noqa: B027
        """Let gradients that do not say how far off a row is say so."""

    def widen(self, splits: Array) -> None:  # noqa: B027
        """Take in how many splits each output has made so far, as a share of the rows."""

    @property
    def parts(self) -> Sequence["Objective"]:
        """Those that take the steps of its outputs, in order."""
        return (self,)

    def keep_pairs_in(self, room: Array) -> None:
        self._true_pairs = room if self._true_pairs is self.pairs else self._true_pairs
        self.pairs, self._updated_at = room, None

    def is_ordered(self, output: int) -> bool:
        """Whether monotone constraints apply to it. A scale, say, has no order to keep."""
        return output == 0 or self.loss.task != "regression" or self.all_predict_y

    def leaf_pairs(self, output: int) -> Array:
        """Rows x (gradient, Hessian), or with the weight where Newton steps do not suit."""
        return (self._true_pairs if self.newton[output] else self.pairs)[output]

    def formula(self) -> object:
        """Something that changes when the loss does."""
        return repr(self.loss)

    def start(self) -> Array:
        if self.rows.margin is not None or not self.loss.defines("start_value"):
            return self.best_start()
        given = self.rows.y, self.rows.weight_or_ones
        start = np.ravel(self.loss.call("start_value", *given, columns=self.rows.columns)).astype(
            float
        )
        if len(start) != self.n_outputs or not np.isfinite(start).all():
            raise InputError(
                f"The loss {self.loss.label} must start from {self.n_outputs} finite "
                f"number(s), but start_value gave {start}."
            )
        return start

    def gradients(self, raw: Array) -> Gradients:
        if self._updated_at is None or not np.array_equal(raw, self._updated_at):
            self._update(raw)
        self._updated_at = None
        sums = (self._totals[0] if len(self._totals) == 1 else self._totals.sum(axis=0)).tolist()
        if not math.isfinite(sum(map(sum, sums))):
            gradient, hessian = self.derivatives(raw, slice(None))
            y = self.rows.y
            raise not_finite(self.loss, self.round, y, raw, gradient=gradient, Hessian=hessian)
        self.round += 1
        return Gradients(self.pairs, list(map(Totals._make, sums)))

    def skip(self, n_rounds: int) -> None:
        """After rounds that took their gradients elsewhere, and left them in `pairs`."""
        if n_rounds:
            self.round, self._updated_at = self.round + n_rounds, None

    def _update(self, raw: Array) -> None:
        if len(self._chunks) == 1:
            self._fill(raw, 0)
        else:
            thread_map(partial(self._fill, raw), range(len(self._chunks)), self.threads)

    def _fill(self, raw: Array, index: int) -> None:
        chunk, totals = self._chunks[index], self._totals[index]
        gradient, hessian = self.derivatives(raw, chunk)
        terms = gradient, hessian, part(self.rows.weight, chunk), self._factor, self._floor
        rows = chunk.start, gradient.shape[1]
        if self._true_pairs is not self.pairs:
            store(*terms, np.zeros_like(self._unit), *rows, self._true_pairs, totals)
        store(*terms, self._unit, *rows, self.pairs, totals)

    def leaf_sums(self, tree: Leaves, sampled: Array | None) -> Array:
        """Each node's (G, H), at the scores that were last evaluated."""
        pairs, leaves = self._true_pairs[tree.output], tree.leaf_of_row
        if len(leaves) <= CHUNK_ROWS:
            return leaf_sums(pairs, leaves, sampled, tree.n_nodes)

        def total(chunk: slice) -> Array:
            return leaf_sums(pairs[chunk], leaves[chunk], part(sampled, chunk), tree.n_nodes)

        first, *rest = thread_map(total, chunks(len(leaves), 1, tree.n_nodes), self.threads)
        return sum(rest, first)

    def add(self, raw: Array, trees: Sequence[Leaves], steps: list[Array], out: Array) -> None:
        for at, tree in enumerate(trees):
            terms = raw[tree.output], tree.leaf_of_row, steps[at], out[tree.output]
            if self.threads == 1:
                add_steps(*terms)
            else:
                thread_map(partial(_add_part, *terms), row_chunks(raw.shape[1]), self.threads)


def _add_part(raw: Array, leaf_of_row: Array, steps: Array, out: Array, rows: slice) -> None:
    add_steps(raw[rows], leaf_of_row[rows], steps, out[rows])
