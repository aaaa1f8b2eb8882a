"""Gradient-boosted trees (Friedman 2001; Chen and Guestrin 2016)."""

from typing import Literal

from gbbench.boosters.base import TREES, Booster, uses
from gbbench.boosters.fit import Fit
from gbbench.model.ensemble import Round
from gbbench.registry import register


@register("booster", "gbtree")
class GBTree(Booster):
    """Each round adds a tree that steps down the loss.

    Order 2 chooses splits by gradient and Hessian. Order 1 fits the negative gradient by squared
    error, and only then sets each leaf by the loss.
    """

    order: Literal[1, 2] = 2

    defaults = TREES | uses(
        "loss reg_alpha", learning_rate=0.1, max_depth=6, reg_lambda=1.0, min_child_weight=1.0
    )

    def derivative_order(self) -> int:
        return self.order

    def round(self, fit: Fit, index: int) -> Round:
        return Round(fit.gradient_trees(index))
