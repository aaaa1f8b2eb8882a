"""Test a splitter."""

from typing import Any

import numpy as np

from gbbench.splitters.base import Splitter
from gbbench.studies.checks.base import Doubtful, Test, Wrong
from gbbench.studies.checks.training import TrainingCheck

MAX_BIN = 255


class SplitterCheck(TrainingCheck):
    part: Splitter
    parameter = "splitter"

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"max_depth": 2}

    def own_tests(self) -> tuple[list[Test], list[Test]]:
        is_exact = self.part.every_gap and not self.part.defines("cuts")
        return ([], []) if is_exact and not self.part.defines("thresholds") else ([self.cuts], [])

    def _proposed(self, x: np.ndarray) -> np.ndarray:
        ones, rng = np.ones(len(x)), np.random.default_rng(0)
        if self.part.defines("thresholds"):
            return np.ravel(self.part.thresholds(x, np.sin(x), ones, rng))
        return np.ravel(self.part.cuts(x, ones, MAX_BIN))

    def cuts(self) -> str:
        for x in (np.array([0.0, 1.0]), np.arange(9.0), np.geomspace(1e-3, 1e9, 2000)):
            if np.isnan(cuts := self._proposed(x).astype(float)).any():
                raise Wrong(f"it proposes NaN for a feature of {len(x)} values")
        if not ((cuts >= x[0]) & (cuts < x[-1])).any():
            raise Wrong(f"none of its cuts parts values from {x[0]:g} to {x[-1]:g}")
        if not self.part.defines("thresholds") and (count := len(np.unique(cuts))) >= MAX_BIN:
            raise Doubtful(f"it proposes {count} cuts at max_bin={MAX_BIN}")
        return "proposes cuts for few values and for many"


CHECK = SplitterCheck
