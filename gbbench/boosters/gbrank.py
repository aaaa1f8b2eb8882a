"""GBRank (Zheng et al. 2007)."""

from typing import Annotated, Any

import numpy as np
from annotated_types import Gt

from gbbench.boosters.base import TREES, Booster
from gbbench.data.dataset import Task
from gbbench.engine.fit import Fit
from gbbench.jit import kernel
from gbbench.model.ensemble import Round, Scores
from gbbench.registry import register


@register("booster", "gbrank")
class GBRank(Booster):
    """Regresses each pair that is not yet `tau` apart to swapped scores, and averages the trees."""

    tau: Annotated[float, Gt(0)] = 1.0

    defaults = TREES | {"learning_rate": 1.0, "max_depth": 6, "criterion": "variance"}
    tasks = ("ranking",)
    combine = "running_mean"

    def default_loss(self, task: Task) -> str:
        return "pairwise"

    def start(self, fit: Fit) -> np.ndarray:
        return np.zeros(1)

    def begin(self, fit: Fit) -> None:
        self._scores = Scores(fit.model, fit.columns, fit.rows.margin, fit.threads)
        self._groups = np.asarray(fit.rows.groups)
        self._order = np.lexsort((-fit.rows.y, self._groups))

    def round(self, fit: Fit, index: int) -> Round | None:
        rows, order, (pairs, targets) = fit.rows, self._order, np.zeros((2, fit.n_rows))
        ordered = rows.y[order], self._groups[order], self._scores.raw()[0, order]
        _swap_scores(*ordered, order, self.tau, pairs, targets)
        targets /= np.maximum(pairs, 1)
        if rows.margin is not None:
            targets -= rows.margin[0]
        weight = pairs * rows.weight_or_ones
        if not weight.any():  # every pair is far enough apart
            if index > 0:
                return None
            weight, targets = rows.weight_or_ones, 0 * targets
        tree, _ = fit.decision_tree(index, fit.subsampled(index, weight), targets)
        tree.values *= fit.settings.learning_rate
        return Round([tree])


@kernel
def _swap_scores(
    grades: Any, groups: Any, scores: Any, rows: Any, tau: float, pairs: Any, targets: Any
) -> None:
    """Count each row's violated pairs and sum their targets. Grades fall within each query."""
    for better in range(len(rows)):
        worse = better + 1
        while worse < len(rows) and groups[worse] == groups[better]:
            if grades[better] > grades[worse] and scores[better] < scores[worse] + tau:
                targets[rows[better]] += scores[worse] + tau
                targets[rows[worse]] += scores[better] - tau
                pairs[rows[better]] += 1
                pairs[rows[worse]] += 1
            worse += 1
