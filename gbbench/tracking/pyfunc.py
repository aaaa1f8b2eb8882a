"""What `mlflow.pyfunc.load_model` runs. Logged models name this module, so it cannot move."""

from pathlib import Path
from typing import Any

import numpy as np

import gbbench
from gbbench.registry import load_plugin
from gbbench.tracking.frames import read_like_training
from gbbench.tracking.logged_model import MODEL_FILE


class _Served:
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def predict(self, model_input: object, params: object = None) -> np.ndarray:
        return self._estimator.predict(read_like_training(model_input, self._estimator.schema_))

    def get_raw_model(self) -> Any:
        return self._estimator


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this by name, with the folder that holds the model and its plug-ins."""
    for plugin in sorted(Path(path).glob("*.py")):
        load_plugin(plugin)
    return _Served(gbbench.load(Path(path) / MODEL_FILE))
