"""A table with its outcome, as users and studies hand it around."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gbbench.registry import Component

Task = Literal["regression", "binary", "multiclass", "ranking"]


@dataclass(frozen=True)
class Dataset:
    X: Any  # a NumPy array, a Polars frame or a SciPy sparse matrix
    y: np.ndarray  # numbers, or the original labels
    task: Task
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None  # query or group ids, in any order
    name: str = ""


class DatasetSource(Component):
    """Registered as a "dataset": a built-in table, a generator or a plug-in."""

    def load(self) -> Dataset:
        raise NotImplementedError
