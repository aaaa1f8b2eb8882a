"""What a metric is."""

from typing import ClassVar

import numpy as np

from gbbench.data.dataset import CLASSIFICATION
from gbbench.errors import InputError
from gbbench.registry import Component

Array = np.ndarray


class Metric(Component):
    """A score. Define `per_row` to have its weighted mean taken, or else `__call__`.

    `y` holds numbers, or class codes from 0. `prediction` is on the response scale: P(class 1) for
    two classes, rows x classes for more. `groups` holds query ids, in any order.
    """

    greater_is_better: ClassVar[bool] = False
    tasks: ClassVar[tuple[str, ...]] = ("regression", *CLASSIFICATION, "ranking")

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        return weighted_mean(self.per_row(y, prediction), weight)

    def per_row(self, y: Array, prediction: Array) -> Array:
        raise InputError(f"The metric {self.label} must define per_row or __call__.")


def default_metric(task: str) -> str:
    return {"regression": "rmse", "ranking": "ndcg"}.get(task, "log_loss")


def weighted_mean(values: Array, weight: Array | None) -> float:
    if weight is None:
        return float(values.sum() / len(values))
    return float(np.einsum("i,i", values, weight) / weight.sum())


def run_starts(values: Array) -> Array:
    """True where a run of equal values starts."""
    return np.concatenate(([True], values[1:] != values[:-1]))
