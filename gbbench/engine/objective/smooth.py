"""A loss with derivatives. Each output takes Newton steps, or else searches its leaves."""

import numpy as np

from gbbench.derivatives.compiled import is_compiled
from gbbench.engine.objective.base import Leaves
from gbbench.engine.objective.curvature import central_hessian, judge_curvature
from gbbench.engine.objective.evaluation import LeafLosses, LossOnRows
from gbbench.engine.objective.line_search import minimise_leaves
from gbbench.engine.objective.passes import sum_terms
from gbbench.engine.objective.rowwise import RowwiseObjective
from gbbench.engine.objective.start import best_start
from gbbench.losses.base import Array
from gbbench.registry import is_built_in


class SmoothObjective(RowwiseObjective):
    def __init__(
        self, target: LossOnRows, sample: LossOnRows, order: int, judged_at: Array | None = None
    ) -> None:
        """`judged_at` spares the search for a start, when a loss has changed during a fit."""
        loss, is_regression = target.loss, target.loss.task == "regression"
        check_sign = loss.defines("gradient_hessian") and not is_built_in(type(loss))
        self.judged_at = best_start(sample, check_sign) if judged_at is None else judged_at
        super().__init__(target, judge_curvature(sample, self.judged_at), order)
        is_whole = self.rows.margin is None if target.is_by_class else sample.rows is self.rows
        self._knows_start = is_whole and judged_at is None
        if is_regression and self.n_outputs > 1:
            # One λ must serve outputs of different units, such as a mean and a log scale.
            self._factor[self.newton] = 1 / self.curvature.typical[self.newton]
            # A scale's Hessian shrinks with the residuals, so Newton steps would chase them to 0.
            self._floor = self.newton / self._factor
            self._floor[self.curvature.location] = 0.0
        is_newton = order == 2 and all(self.by_newton) and self.rows.y.ndim == 1
        self.is_plain_newton = is_newton and is_compiled(loss.gradient_hessian)

    def derivatives(self, raw: Array, chunk: slice) -> tuple[Array, Array]:
        raw = raw[:, chunk]
        gradient, hessian = self.target.derivatives(raw, chunk)
        if share := self.curvature.scoring:
            at, hessian = self.curvature.location, hessian.copy()
            hessian[at] = share * central_hessian(self.target, raw, at, chunk)
        return gradient, hessian

    def best_start(self) -> Array:
        return self.judged_at.copy() if self._knows_start else best_start(self.target)

    def minimisers(
        self,
        raw: Array,
        tree: Leaves,
        sampled: Array | None,
        reg_alpha: float,
        wanted: Array | None,
    ) -> Array:
        k, at_zero = tree.output, np.zeros((tree.n_nodes, 3))
        leaves = LeafLosses(self.target, raw, k, tree.leaf_of_row, sampled)
        gradient, hessian = self._true_pairs[k].T
        sum_terms(gradient, hessian, None, tree.leaf_of_row, sampled, at_zero)
        if wanted is not None:
            leaves, at_zero = leaves.only(wanted), at_zero * wanted[:, None]
        reg_lambda = 0.0 if self.loss.task == "regression" and self.newton[k] else tree.reg_lambda
        return minimise_leaves(leaves, at_zero / self._factor[k], reg_lambda, reg_alpha)
