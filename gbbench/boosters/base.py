"""What a booster is."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from gbbench.data.dataset import Task
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.model.ensemble import Combine, Round
from gbbench.registry import Component
from gbbench.settings import RoundSettings, Settings, TreeSettings, neutral

_DEFAULT_LOSS = {
    "regression": "squared",
    "binary": "logistic",
    "multiclass": "softmax",
    "ranking": "lambdamart",
}


def uses(names: str = "", **defaults: Any) -> dict[str, Any]:
    """Parameters for `Booster.defaults`: those named keep the value that changes nothing."""
    return {**{name: getattr(Settings, name) for name in names.split()}, **defaults}


EVERY_BOOSTER = neutral(RoundSettings)
TREES = EVERY_BOOSTER | neutral(TreeSettings)


class Booster(Component):
    """Says how a model starts, what one round adds, and how rounds combine.

    Each fit works on its own copy, so a booster may keep state in its attributes.
    """

    # The estimator parameters that it uses. Setting any other is an error.
    defaults: ClassVar[dict[str, Any]] = EVERY_BOOSTER
    task_defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    tasks: ClassVar[tuple[Task, ...]] = ("regression", "binary", "multiclass", "ranking")
    combine: ClassVar[Combine] = "sum"
    independent: ClassVar[bool] = False  # rounds ignore each other, so they can run side by side
    stops_early: ClassVar[bool] = False  # `gbbench train` may choose its rounds by validation

    def default_loss(self, task: Task) -> Any:
        """The loss, when the user names none. Its inverse link makes the predictions."""
        return _DEFAULT_LOSS[task]

    def combination(self, task: Task) -> Combine:
        return self.combine

    def derivative_order(self) -> int:
        """2 to step by gradient and Hessian, 1 by the gradient alone."""
        return 2

    def start(self, fit: Fit) -> np.ndarray:
        """The raw scores before the first round, one an output."""
        return fit.objective.start()

    def begin(self, fit: Fit) -> None:
        """Set up. After a warm start, `fit.model` already has rounds."""

    def round(self, fit: Fit, index: int) -> Round | None:
        """The next round, or None if no more can help."""
        raise InputError(f"The booster {self.label} must define round(self, fit, index).")

    def rounds(self, fit: Fit, indices: range) -> Sequence[Round | None]:
        """The first of these rounds, and more if that is quicker. Only built-ins are asked."""
        return [self.round(fit, indices[0])]

    def finish(self, fit: Fit) -> dict[str, Any]:
        """Extra results: the estimator shows `{"oob_score": 0.9}` as `oob_score_`."""
        return {}
