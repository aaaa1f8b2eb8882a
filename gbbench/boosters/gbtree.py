"""Gradient-boosted trees (Friedman 2001; Chen and Guestrin 2016)."""

from typing import Annotated, Literal

from annotated_types import Interval

from gbbench.boosters.base import TREES, Booster, uses
from gbbench.engine.cross_fit import CrossFit
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.model.ensemble import Round
from gbbench.registry import register

_ROWS_A_FOLD = 3  # a smaller table cannot spare any


class GradientBooster(Booster):
    """Order 2 chooses splits by gradient and Hessian. Order 1 fits the negative gradient by squared
    error, and only then sets each leaf by the loss.
    """

    order: Literal[1, 2] = 2

    defaults = TREES | uses(
        "loss reg_alpha row_sampler leaf_model multi_strategy",
        learning_rate=0.1,
        max_depth=6,
        reg_lambda="auto",
        min_child_weight="auto",
        max_step="auto",
        linear_lambda=20.0,
    )

    def derivative_order(self) -> int:
        return self.order


@register("booster", "gbtree")
class GBTree(GradientBooster):
    """Each round adds a tree that steps down the loss."""

    # For a loss with a scale, which then learns from out-of-fold errors. 1: from training errors.
    scale_folds: Annotated[int, Interval(ge=1, le=100)] = 5

    stops_early = True
    _cross_fit: CrossFit | None = None

    def begin(self, fit: Fit) -> None:
        can_split = self.scale_folds > 1 and fit.n_rows >= _ROWS_A_FOLD * self.scale_folds
        if can_split and fit.objective.curvature.has_scale:
            if fit.shares_trees:
                raise InputError(
                    f"The loss {fit.model.loss.label} has a scale, which learns from the errors of "
                    "other trees, so it cannot share one. Leave multi_strategy unset, or give "
                    "booster.scale_folds=1 for a scale that is too small on new rows."
                )
            self._cross_fit = CrossFit(fit, self.scale_folds)

    def round(self, fit: Fit, index: int) -> Round:
        return self.rounds(fit, range(index, index + 1))[0]

    def rounds(self, fit: Fit, indices: range) -> list[Round]:
        if self._cross_fit:
            return [self._cross_fit.round(indices[0])]
        return [Round(trees) for trees in fit.gradient_rounds(indices)]
