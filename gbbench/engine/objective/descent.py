"""How far each leaf steps, for any loss.

A leaf takes the Newton step where curvature describes the loss, and otherwise goes to its least
loss. A step that would raise the loss is halved.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbbench.derivatives.differences import typical_size
from gbbench.engine.objective.evaluation import LeafRows, chunks, part, total_loss
from gbbench.engine.objective.line_search import minimise_leaves
from gbbench.engine.objective.objective import Objective, Statistics
from gbbench.engine.objective.passes import add_steps, leaf_sums, newton_steps, sum_terms
from gbbench.engine.objective.safeguard import (
    best_multiple,
    proven_safe,
    safe_fraction,
    shorten_leaves,
)
from gbbench.errors import InputError
from gbbench.losses.base import Array, as_seen
from gbbench.threads import CHUNK_ROWS, row_parts, thread_map

__all__ = ["Descent", "Leaves", "Statistics"]

# A leaf of one class has its least loss at infinity. This much takes even odds to 2e-9.
LARGEST_LOGIT_STEP = 20.0


class Leaves(NamedTuple):
    """A grown tree, as the loss sees it."""

    output: int
    of_row: Array  # uint16 or uint32: the node id of every row
    n_nodes: int
    constrain: Callable[[Array], Array] | None = None  # restores monotone order
    newton: Callable[[Array, Array], Array] | None = None  # a criterion's value from (G, H)
    reg_lambda: float = 0.0
    longest: float = math.inf  # step, before the rate
    trusted: float = math.inf  # a longer Newton step gives way to a search


class Descent(Objective):
    @cached_property
    def _has_leaf_rule(self) -> bool:
        return self.loss.defines("leaf_value")

    @cached_property
    def damping(self) -> float:
        """K class scores have K - 1 degrees of freedom, so their diagonal Newton steps overlap."""
        return 1 - 1 / self.n_outputs if self.loss.task == "multiclass" else 1.0

    def step(
        self,
        raw: Array,
        leaves: Sequence[Leaves],
        rate: float,
        sampled: Array | None = None,
        reg_alpha: float = 0.0,
    ) -> list[Array]:
        """Add each tree's leaf values to `raw`, and return them by node, times the rate.

        Call it after `statistics(raw)`. Only the sampled rows decide the values.
        """
        rate, steps, slopes, safe = rate * self.damping, [], [], True
        for tree in leaves:
            values, slope, is_safe = self._propose(raw, tree, rate, sampled, float(reg_alpha))
            steps.append(values)
            slopes.append(slope)
            safe = safe and is_safe
        if not safe and not self._queries:
            steps = self._restrain(raw, leaves, steps, slopes, sampled)
        for k, tree in enumerate(leaves):
            if tree.constrain:
                steps[k] = np.ascontiguousarray(tree.constrain(steps[k]), dtype=float)
        self._add(raw, leaves, steps, raw)
        return steps

    def _propose(
        self, raw: Array, tree: Leaves, rate: float, sampled: Array | None, reg_alpha: float
    ) -> tuple[Array, Array, bool]:
        """One tree's steps, each leaf's gradient, and whether the steps are known to descend."""
        k, longest = tree.output, rate * tree.longest
        if self.loss.task != "regression":
            longest = min(longest, LARGEST_LOGIT_STEP)
        if self._has_leaf_rule or not self.newton[k]:
            steps = self._minimisers(raw, tree, sampled, reg_alpha)
            if tree.newton:  # as sums whose Newton step is the one that was found
                H = leaf_sums(self.grown_on[k], tree.of_row, sampled, tree.n_nodes)[:, 1]
                steps[H > 0] = tree.newton(-(steps * H)[H > 0], H[H > 0])
            exact = bool(self._has_leaf_rule or self._pinball) and not tree.newton
            return (rate * steps).clip(-longest, longest), -steps, exact and rate <= 1

        sums, steps = self._leaf_sums(tree, sampled), np.empty(tree.n_nodes)
        largest = newton_steps(sums, tree.reg_lambda, reg_alpha, rate, longest, steps)
        if tree.newton:
            used, largest = sums.any(axis=1), math.inf
            steps[used] = rate * np.asarray(tree.newton(sums[used, 0], sums[used, 1]))
            steps = steps.clip(-longest, longest)
        trusted = math.inf if tree.newton else rate * tree.trusted
        if not largest < trusted and (far := ~(np.abs(steps) < trusted)).any():
            found = self._minimisers(raw, tree, sampled, reg_alpha, far)
            steps[far] = (rate * found[far]).clip(-longest, longest)
            largest = math.inf
        # Outputs that move together can add up: a softmax's Hessian is at most twice its diagonal.
        overlap = 2 if self.loss.task == "multiclass" else self.n_outputs
        return steps, sums[:, 0], proven_safe(self.loss, rate * overlap, largest)

    def _minimisers(
        self,
        raw: Array,
        tree: Leaves,
        sampled: Array | None,
        reg_alpha: float,
        wanted: Array | None = None,
    ) -> Array:
        """The step to the least loss of each leaf, or at least of those that are `wanted`."""
        k, rows = tree.output, self._rows(raw, tree, sampled)
        if self._has_leaf_rule:
            return _authors_leaves(rows, tree.n_nodes, self.round - 1)
        if self._pinball:
            return self._pinball.leaf_values(raw, tree.of_row, tree.n_nodes, sampled, reg_alpha)
        if self._queries:
            return np.zeros(tree.n_nodes)
        at_zero = np.zeros((tree.n_nodes, 3))
        sum_terms(*self._true[k].T, None, tree.of_row, sampled, at_zero)
        if wanted is not None:
            rows, at_zero = rows.only(wanted), at_zero * wanted[:, None]
        reg_lambda = 0.0 if self.loss.task == "regression" and self.newton[k] else tree.reg_lambda
        return minimise_leaves(rows, at_zero / self._factor[k], reg_lambda, reg_alpha)

    def _restrain(
        self,
        raw: Array,
        leaves: Sequence[Leaves],
        steps: list[Array],
        slopes: list[Array],
        sampled: Array | None,
    ) -> list[Array]:
        """Halve the steps that raise the loss.

        A convex loss that is still falling at the end of a leaf's step needs no closer look.
        Those gradients are the next round's too, so the test is nearly free.
        """
        if len(leaves) < len(raw):
            self._ahead[:] = raw
        self._add(raw, leaves, steps, self._ahead)
        self._evaluate(self._ahead)
        self._evaluated_at = self._ahead
        all_falling = 0.0
        for k, tree in enumerate(leaves):
            with np.errstate(all="ignore"):
                at_end = self._leaf_sums(tree, sampled)[:, 0] * steps[k]
                suspect = (slopes[k] * steps[k] < 0) & ~((at_end < 0) & self.curvature.convex)
                all_falling += at_end.sum()
            if suspect.any():
                steps[k] = shorten_leaves(self._rows(raw, tree, sampled), steps[k], suspect)
        if len(leaves) == 1 or (all_falling < 0 and self.curvature.convex):
            return steps

        direction = np.zeros_like(raw)
        self._add(direction, leaves, steps, direction)
        if sampled is not None:
            direction *= sampled
        fraction = safe_fraction(lambda multiple: self._total(raw + multiple * direction))
        return [fraction * values for values in steps]

    def step_along(
        self,
        raw: Array,
        direction: Array,
        rate: float = 1.0,
        penalty: Callable[[float], float] = lambda multiple: 0.0,
    ) -> float:
        """Add a multiple of `direction` to `raw`, and return the multiple.

        `direction` comes from the round's statistics and already includes `rate`. `penalty` gives
        the model's regulariser after a multiple, in the units of the summed, weighted loss.
        """

        def total_after(multiple: float) -> Array:
            return self._total(raw + multiple * direction) + penalty(multiple)

        if self._queries:
            multiple = 1.0
        elif not self.newton.all():
            # On unit curvature the direction has the gradient's units, so its length means nothing.
            length = typical_size(self.y - raw[0]) if self.loss.in_target_units() else 1.0
            guess = length / typical_size(direction.ravel())
            multiple = min(rate, 1.0) * best_multiple(total_after, guess)
        else:
            largest = max(direction.max(), -direction.min())
            small = self.loss.curvature_growth * float(largest) < 0.5
            trusted = small and rate <= 1 and self.n_outputs == 1
            multiple = 1.0 if trusted else safe_fraction(total_after)
        raw += direction if multiple == 1 else multiple * direction
        return multiple

    @cached_property
    def _ahead(self) -> Array:
        return np.empty((self.n_outputs, len(self.y)))

    def _total(self, raw: Array) -> Array:
        return total_loss(self.loss, self.y, self.weight, raw, self.threads)

    def _rows(self, raw: Array, tree: Leaves, sampled: Array | None) -> LeafRows:
        data = self.loss, self.y, self.weight, raw
        return LeafRows(*data, tree.output, tree.of_row, sampled, self.threads)

    def _leaf_sums(self, tree: Leaves, sampled: Array | None) -> Array:
        true = self._true[tree.output]
        if len(self.y) <= CHUNK_ROWS:
            return leaf_sums(true, tree.of_row, sampled, tree.n_nodes)

        def total(rows: slice) -> Array:
            pairs, of_row = true[rows], tree.of_row[rows]
            return leaf_sums(pairs, of_row, part(sampled, rows), tree.n_nodes)

        first, *rest = thread_map(total, chunks(len(self.y), 1, tree.n_nodes), self.threads)
        return sum(rest, first)

    def _add(self, raw: Array, leaves: Sequence[Leaves], steps: list[Array], out: Array) -> None:
        def add(rows: slice) -> None:
            for (k, of_row, *_), values in zip(leaves, steps, strict=True):
                add_steps(raw[k, rows], of_row[rows], values, out[k, rows])

        thread_map(add, row_parts(len(self.y), self.threads), self.threads)


def _authors_leaves(rows: LeafRows, n_nodes: int, round_: int) -> Array:
    rows = rows.only(np.ones(n_nodes, bool))
    weight = np.ones(len(rows.y)) if rows.weight is None else rows.weight
    order = np.argsort(rows.of_row, kind="stable")
    steps = np.zeros(n_nodes)
    for mine in np.split(order, np.flatnonzero(np.diff(rows.of_row[order])) + 1):
        if len(mine):
            value = rows.loss.leaf_value(rows.y[mine], as_seen(rows.raw[:, mine]), weight[mine])
            steps[rows.of_row[mine[0]]] = np.ravel(value)[rows.output]
    if not np.isfinite(steps).all():
        raise InputError(f"The loss {rows.loss.label} gave a non-finite leaf in round {round_}.")
    return steps
