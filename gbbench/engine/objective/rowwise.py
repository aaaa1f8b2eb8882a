"""Objectives with a value for each row, against which every step can be checked."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from gbbench.derivatives.differences import typical_size
from gbbench.engine.objective.base import Gradients, Leaves, Objective
from gbbench.engine.objective.curvature import Curvature
from gbbench.engine.objective.evaluation import LeafLosses, LossOnRows
from gbbench.engine.objective.passes import tilt
from gbbench.engine.objective.safeguard import best_multiple, safe_fraction, shorten_leaves
from gbbench.losses.base import Array


class RowwiseObjective(Objective):
    def __init__(self, target: LossOnRows, curvature: Curvature, order: int) -> None:
        super().__init__(target, curvature, order)
        blind = ~self.newton & np.isinf(curvature.length) & (self.loss.task == "regression")
        self.tilted = np.flatnonzero(blind & (order == 2)).tolist()

    def tilt(self, raw: Array, gradients: Gradients) -> None:
        """A slope that is the same at any distance gives no split among rows that all lie on one
        side, as nearly all do at the start of a fit to a high quantile."""
        for k in self.tilted:
            size = tilt(self.target.y_of(k), raw[k], gradients.pairs[k])
            gradients.totals[k] = gradients.totals[k]._replace(gradient=size)

    def formula(self) -> object:
        probe, raw = self._probe
        return super().formula(), probe.values(raw).tobytes()

    @cached_property
    def _probe(self) -> tuple[LossOnRows, Array]:
        some = np.arange(0, len(self.rows.y), len(self.rows.y) // 4 + 1)
        probe = self.target._replace(rows=self.rows.take(some.repeat(2)))
        y, raw = probe.y_of(0), np.tile([-1.0, 1.0], (self.n_outputs, len(some)))
        if self.loss.in_target_units():
            raw[0] = y + raw[0] * typical_size(y - y[0])
        return probe, raw

    @cached_property
    def _ahead(self) -> Array:
        return np.empty((self.n_outputs, len(self.rows.y)))

    def restrain(
        self,
        raw: Array,
        trees: Sequence[Leaves],
        steps: list[Array],
        slopes: list[Array],
        sampled: Array | None,
    ) -> list[Array]:
        """A convex loss that is still falling at the end of a leaf's step needs no closer look.

        Those gradients are the next round's too, so the test is nearly free.
        """
        if len(trees) < len(raw):
            self._ahead[:] = raw
        self.add(raw, trees, steps, self._ahead)
        self._update(self._ahead)
        self._updated_at, convex, all_falling = self._ahead, self.curvature.convex, 0.0
        for k, tree in enumerate(trees):
            with np.errstate(all="ignore"):
                at_end = self.leaf_sums(tree, sampled)[:, 0] * steps[k]
                suspect = (slopes[k] * steps[k] < 0) & ~((at_end < 0) & convex)
                all_falling += at_end.sum()
            if suspect.any():
                leaves = LeafLosses(self.target, raw, tree.output, tree.leaf_of_row, sampled)
                steps[k] = shorten_leaves(leaves, steps[k], suspect)
        if len(trees) == 1 or (all_falling < 0 and convex):
            return steps

        direction = np.zeros_like(raw)
        self.add(direction, trees, steps, direction)
        if sampled is not None:
            direction *= sampled != 0
        target = self.target.weighted_by(sampled)
        fraction = safe_fraction(lambda multiple: target.total(raw + multiple * direction))
        return [fraction * each for each in steps]

    def multiple_along(
        self, raw: Array, direction: Array, rate: float, penalty: Callable[[float], float]
    ) -> float:
        def total_after(multiple: float) -> Array:
            return self.target.total(raw + multiple * direction) + penalty(multiple)

        if not self.newton.all():
            # On unit curvature the direction has the gradient's units, so its length means nothing.
            length = (
                typical_size(self.target.y_of(0) - raw[0]) if self.loss.in_target_units() else 1.0
            )
            guess = length / typical_size(direction.ravel())
            return min(rate, 1.0) * best_multiple(total_after, guess)
        small = self.loss.curvature_growth * float(max(direction.max(), -direction.min())) < 0.5
        return 1.0 if small and rate <= 1 and self.n_outputs == 1 else safe_fraction(total_after)
