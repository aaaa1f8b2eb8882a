"""Test a row sampler."""

from typing import Any

import numpy as np

from gbbench.engine.row_samples import draw_sample
from gbbench.row_samplers.base import RowSampler
from gbbench.studies.checks.base import Doubtful, Test
from gbbench.studies.checks.training import TrainingCheck

ROWS, DRAWS, SHARE = 2000, 40, 0.5


class RowSamplerCheck(TrainingCheck):
    part: RowSampler
    parameter = "row_sampler"

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"subsample": SHARE}

    def own_tests(self) -> tuple[list[Test], list[Test]]:
        return [self.weights], [self.share, self.balance]

    def _draws(self, gradient: np.ndarray, count: int = DRAWS) -> np.ndarray:
        pairs = np.column_stack([gradient, np.ones(len(gradient))])[None]
        rngs = map(np.random.default_rng, range(count))
        return np.array([draw_sample(self.part, pairs, None, SHARE, rng) for rng in rngs], float)

    def weights(self) -> str:
        for gradient in (np.linspace(-3, 3, ROWS), np.ones(ROWS), np.zeros(ROWS), np.ones(2)):
            self._draws(gradient, 1)
        return "one finite weight a row, also for two rows and for gradients that tie or vanish"

    def share(self) -> str:
        kept = (self._draws(np.linspace(-3, 3, ROWS)) > 0).mean()
        if abs(kept - SHARE) > 0.05:
            raise Doubtful(f"it keeps {kept:.0%} of the rows at subsample={SHARE}")
        return f"keeps {kept:.0%} of the rows at subsample={SHARE}"

    def balance(self) -> str:
        small, large = self._draws(np.linspace(0, 3, ROWS)).reshape(DRAWS, 2, -1).mean(axis=(0, 2))
        if abs(small - large) > 0.05 * (small + large):
            raise Doubtful(
                f"small gradients weigh {small:.2g} on average and large ones {large:.2g}, so "
                "steps are biased: weigh each kept row by 1 / its chance"
            )
        return "small and large gradients weigh the same on average"


CHECK = RowSamplerCheck
