"""`gbbench.log_model`: a model in a run that the user keeps with MLflow's own functions."""

import inspect
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gbbench.data.dataset import Dataset
from gbbench.errors import InputError, unknown
from gbbench.estimators.base import GBEstimator
from gbbench.tracking import logged_model
from gbbench.tracking.packing import pack
from gbbench.workers.plugins import load_plugin

if TYPE_CHECKING:
    from mlflow.models import ModelSignature
    from mlflow.models.model import ModelInfo


def log_model(
    model: GBEstimator,
    name: str = logged_model.NAME,
    *,
    data: Dataset | None = None,
    input_example: object = None,
    signature: "ModelSignature | None" = None,
    plugins: Sequence[str | os.PathLike[str]] = (),
    pip_requirements: Sequence[str] | None = None,
    extra_pip_requirements: Sequence[str] = (),
    **options: Any,
) -> "ModelInfo":
    """Log a fitted estimator in MLflow's active run. See docs/tracking.md.

    `data` is recorded as the run's training dataset. The example is the first rows of
    `input_example`, or else of `data`. The options are those of MLflow's `Model.log`, such as
    `registered_model_name`, `tags` and `metadata`.
    """
    from mlflow import MlflowClient
    from mlflow.models import Model

    from gbbench.tracking import flavor

    if not isinstance(model, GBEstimator):
        raise InputError(
            f"log_model takes an estimator of gbbench, not a {type(model).__name__}. For a "
            "pipeline, use mlflow.sklearn.log_model; for a search, pass its best_estimator_."
        )
    if not isinstance(name, str):
        raise InputError("The second argument is the model's name. Pass rows as input_example=X.")
    if not isinstance(data, Dataset | None):
        raise InputError("data is a gbbench.Dataset(X, y, task). Pass X alone as input_example.")
    known = inspect.signature(Model.log).parameters.keys() - {"flavor", "kwargs"}
    for key in options.keys() - known:
        raise unknown("option of log_model", key, known)
    files = list(map(Path, _listed(plugins)))
    for file in files:
        load_plugin(file)
    packed = pack(model, files, data, example=input_example)
    requirements = flavor.pinned_requirements() if pip_requirements is None else pip_requirements
    params = logged_model.parameters(packed) | (options.pop("params", None) or {})
    info = Model.log(
        None,
        flavor,
        name=options.pop("artifact_path", name),  # its name before MLflow 3
        packed=packed,
        signature=signature,
        requirements=[*_listed(requirements), *_listed(extra_pip_requirements)],
        **{"model_type": packed.task, "params": params, **options},
    )
    if packed.data and info.run_id:
        logged_model.log_dataset(MlflowClient(), info.run_id, packed.data)
    return info


def _listed(given: Sequence[Any]) -> Sequence[Any]:
    return [given] if isinstance(given, str | os.PathLike) else given
