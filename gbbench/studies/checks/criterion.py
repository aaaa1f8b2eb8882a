"""Test a split criterion."""

import warnings
from typing import Any

import numpy as np

from gbbench.criteria.base import PLUG_IN, Criterion
from gbbench.data.dataset import Task
from gbbench.engine.growing.plug_in_gain import compiled_gain
from gbbench.studies.checks.base import Doubtful, Test, Wrong
from gbbench.studies.checks.training import TrainingCheck

_H = np.geomspace(1, 1000, 40)
_G = _H * np.resize([-2.0, 0.5, 1.0, -0.3], len(_H))


class CriterionCheck(TrainingCheck):
    part: Criterion
    parameter = "criterion"

    def tasks(self) -> tuple[Task, ...]:
        return ("binary", "multiclass") if self.part.for_classes else super().tasks()

    def settings(self) -> dict[str, Any]:
        booster = "random_forest" if self.part.for_classes else "gbtree"
        return super().settings() | {"booster": booster, "max_depth": 3}

    def own_tests(self) -> tuple[list[Test], list[Test]]:
        if self.part.code != PLUG_IN:
            return [], []
        leaves: list[Test] = [self.leaves] * self.part.defines("leaf_value")
        return [self.scores, *leaves], [self.compiling]

    def scores(self) -> str:
        score = self.part.score
        if np.shape(whole := score(_G, _H)) != _G.shape or not np.isfinite(whole).all():
            raise Wrong("score must give one finite number for each entry of G and H")
        if not np.allclose(score(_G[:7], _H[:7]), whole[:7], 1e-9, 0):
            raise Wrong("an entry's score depends on the other entries, which are unrelated nodes")
        halves = score(_G / 2 + _H, _H / 2) + score(_G / 2 - _H, _H / 2)
        if not (halves > whole).any():
            raise Wrong("parting high gradients from low ones never gains: is its sign reversed?")
        return "finite, entry by entry, and a clear split gains"

    def leaves(self) -> str:
        values = self.part.leaf_value(_G, _H)
        if np.shape(values) != _G.shape or not np.isfinite(values).all():
            raise Wrong("leaf_value must give one finite number for each entry of G and H")
        if (values * _G > 0).any():
            raise Wrong("leaf_value has the sign of G, so it steps up the loss")
        return "they step against the gradient"

    def compiling(self) -> str:
        with warnings.catch_warnings(record=True, action="always") as caught:
            compiled_gain(self.part)
        if caught:
            raise Doubtful(str(caught[0].message))
        return "it is compiled into the scan"


CHECK = CriterionCheck
