"""What `mlflow.pyfunc.load_model` runs. Logged models name this module, so it cannot move."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

from gbbench.errors import InputError, unknown
from gbbench.estimators import load
from gbbench.estimators.base import GBEstimator
from gbbench.registry import load_plugin
from gbbench.tracking.flavor import METHOD
from gbbench.tracking.frames import read_like_training, requested_table
from gbbench.tracking.inputs import split_margin
from gbbench.tracking.packing import MODEL_FILE

_METHODS = ("predict", "predict_proba", "predict_raw", "decision_function", "predict_contributions")


class RefusedInputError(MlflowException, InputError):
    """MLflow's server tells its client the cause of no other kind of error."""


class _Served:
    def __init__(self, estimator: GBEstimator) -> None:
        self._estimator = estimator
        self._methods = [name for name in _METHODS if hasattr(estimator, name)]

    def predict(self, model_input: object, params: Mapping[str, str] | None = None) -> np.ndarray:
        method, model = (params or {}).get(METHOD, "predict"), self._estimator.model_
        try:
            if method not in self._methods:
                raise unknown(METHOD, method, self._methods)
            X, margin = requested_table(model_input, model.schema), None
            if not model.offset:  # whose column the estimator reads itself
                X, margin = split_margin(model, X)
            X = read_like_training(X, model.schema, model.offset)
            return getattr(self._estimator, method)(X, base_margin=margin)
        except InputError as error:
            raise RefusedInputError(str(error), INVALID_PARAMETER_VALUE) from None

    def get_raw_model(self) -> GBEstimator:
        return self._estimator


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this by name, with the folder that holds the model and its plug-ins."""
    for plugin in sorted(Path(path).glob("*.py")):
        load_plugin(plugin)
    return _Served(load(Path(path) / MODEL_FILE))
