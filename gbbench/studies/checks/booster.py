"""Test a booster."""

import copy
from typing import Any

import numpy as np

from gbbench.boosters.base import Booster
from gbbench.boosters.recipe import Recipe
from gbbench.data.dataset import Task
from gbbench.engine.fit import Fit
from gbbench.studies.checks.base import Doubtful, Test
from gbbench.studies.checks.training import TrainingCheck


class BoosterCheck(TrainingCheck):
    part: Booster
    parameter = "booster"

    def tasks(self) -> tuple[Task, ...]:
        return self.part.tasks

    def own_tests(self) -> tuple[list[Test], list[Test]]:
        return [], [] if isinstance(self.part, Recipe) else [self.scores]

    def scores(self) -> str:
        def compare(fit: Fit) -> dict[str, Any]:
            if "raw" in vars(fit):  # it has used them
                predicted = fit.model.raw(fit.rows.X, fit.rows.margin)
                if (gap := np.abs(fit.raw - predicted).max()) > 1e-7 * np.abs(predicted).max():
                    raise Doubtful(
                        f"fit.raw ends up to {gap:.3g} from what the model predicts: a Round's "
                        "weight and factors must also be applied to fit.raw"
                    )
            return {}

        watched = copy.copy(self.part)
        vars(watched)["finish"] = compare
        for rows in self.tables:
            self.trained(rows, booster=watched)
        return "fit.raw follows the model"


CHECK = BoosterCheck
