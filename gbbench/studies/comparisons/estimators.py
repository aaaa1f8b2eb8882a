"""A method's `estimator`, from any of the ways to give one."""

import inspect
from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import make_pipeline

from gbbench.data.dataset import Task
from gbbench.errors import InputError, unknown
from gbbench.estimators.prepared import family_of
from gbbench.peers.estimator import Prototype
from gbbench.studies.tuning.imports import imported

_FAMILIES = ("regression", "classification", "ranking")


def prototype(given: Any, task: Task, fixed: Mapping[str, Any]) -> Prototype | None:
    """With the `fixed` parameters set. None if there is one by task, and none for this one."""
    if isinstance(given, Mapping):
        for key in given.keys() - _FAMILIES:
            raise unknown("key of estimator", key, _FAMILIES)
        if (given := given.get(family_of(task))) is None:
            return None
    estimator = Prototype(_instance(given)).estimator
    for key in fixed.keys() - (known := estimator.get_params().keys()):
        raise InputError(f"In model.{key}: {unknown('parameter', key, known)}")
    return Prototype(estimator.set_params(**fixed))


def _instance(given: Any) -> Any:
    if isinstance(given, list | tuple) and given:
        return make_pipeline(*map(_instance, given))
    found = imported(given) if isinstance(given, str) else given
    if not (inspect.isclass(found) and hasattr(found, "fit")):
        return found
    try:
        return found()
    except TypeError as error:
        raise InputError(f"{error}. Give an instance of it.") from None
