"""From an estimator's parameters, most of them None, to a checked plan for one fit."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbbench.boosters.base import Booster
from gbbench.data.dataset import CLASSIFICATION, Task
from gbbench.data.encoding.matrix import is_instance
from gbbench.data.offsets import Offset
from gbbench.errors import InputError, unknown
from gbbench.losses.base import Loss, own_copy
from gbbench.model.ensemble import Model
from gbbench.registry import Component, checked, is_built_in, resolve
from gbbench.settings import PARAMETER_TYPES, PARTS, EstimatorSettings, Settings, neutral

_OWN = neutral(EstimatorSettings).keys()
_LOSS_TASKS = {
    "regression": ("regression",),
    "binary": ("binary", "multiclass"),
    "multiclass": ("multiclass",),
    "ranking": ("ranking", "regression"),
}


def used_parameters(booster: Any) -> set[str]:
    return {*resolve("booster", booster or Settings.booster).defaults, *_OWN}


def usual_loss(columns: Mapping[str, object], offset: Offset | None) -> str | None:
    """For a regression, where squared error would take censored times for real ones, or add a
    logarithm to a count."""
    if "event" in columns:
        return "cox"
    return "poisson" if offset and offset.is_exposure else None


def checked_parameters(parameters: Mapping[str, Any]) -> tuple[Booster, dict[str, Any]]:
    """A copy of the booster, and the parameters that are set, in their proper types."""
    booster = copy.copy(resolve("booster", parameters["booster"] or Settings.booster))
    given = {key: value for key, value in parameters.items() if value is not None}
    for key, value in given.items():
        if key not in booster.defaults and key not in _OWN:
            raise InputError(f"The booster {booster.label} does not use {key}; leave it unset.")
        if key in PARTS:
            parts_of(key, value)
        else:
            given[key] = checked(key, PARAMETER_TYPES[key], _by_label(value))
    return booster, given


def parts_of(key: str, value: Any) -> list[Any]:
    """The components that a parameter holds."""
    is_list = PARTS[key].many and isinstance(value, list | tuple)
    return [resolve(PARTS[key].kind, spec) for spec in (value if is_list else [value])]


def draw_seed(random_state: Any) -> Any:
    """A seed from one of NumPy's generators. Anything else is returned as it is."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return random_state


def _by_label(value: Any) -> Any:
    """A pandas Series says which feature or class each entry is for, whatever its order."""
    return value.to_dict() if is_instance(value, "pandas", "Series") else value


@dataclass(frozen=True)
class FitPlan:
    settings: Settings
    task: Task
    loss: Loss


def plan(booster: Booster, given: dict[str, Any], task: Task) -> FitPlan:
    if task not in booster.tasks:
        raise InputError(
            f"The booster {booster.label} is for {' or '.join(booster.tasks)}, not for {task}."
        )
    defaults = booster.defaults | booster.task_defaults.get(task, {})
    loss = resolve("loss", (defaults | given).get("loss") or booster.default_loss(task))
    settings = Settings(**defaults | loss_defaults(loss, booster) | given)
    if "row_sampler" in given and "subsample" not in given:
        share = resolve("row_sampler", settings.row_sampler).default_share
        settings = replace(settings, subsample=min(settings.subsample, share))
    if isinstance(rates := given.get("learning_rate"), list):
        settings = replace(settings, n_estimators=given.get("n_estimators", len(rates) or 1))
        if len(rates) < settings.n_estimators:
            raise InputError(
                f"learning_rate lists {len(rates)} rates, but n_estimators is "
                f"{settings.n_estimators}."
            )
    if settings.loss:
        is_soft = task == "regression" and loss.soft_labels
        is_ordinal = task in CLASSIFICATION and loss.defines("class_probabilities")
        suits = is_soft or is_ordinal or loss.task in _LOSS_TASKS[task]
        if not suits or (task == "ranking" and loss.n_outputs > 1):
            raise InputError(f"The loss {loss.label} is for {loss.task} tasks, not for {task}.")
        if task != "multiclass" and loss.task == "multiclass" and settings.monotone_constraints:
            raise InputError(
                f"The loss {loss.label} has a score for each class, so monotone_constraints "
                "cannot order its probability. Use a binary loss, such as logistic."
            )
        task = "multiclass" if is_ordinal or (loss.task == "multiclass" and not is_soft) else task
    return FitPlan(settings, task, own_copy(loss))


def check_targets(model: Model, label_order: list[Any] | None) -> None:
    """Refuse a y whose width or labels do not suit the loss."""
    loss, width, classes = model.loss, model.n_targets, model.classes
    if width == 1 and classes is None and loss.task == "multiclass":
        raise InputError(
            f"In GBRegressor, the loss {loss.label} is for soft labels, with a column of y for "
            "each class. For labels, use GBClassifier."
        )
    reasons = {
        "has several outputs for it": loss.n_outputs > 1 and is_built_in(type(loss)),
        "learns parameters from its target": model.is_by_target and loss.defines("update"),
        "chooses one class among several": model.task == "multiclass",
        "ranks by one grade": model.task == "ranking",
    }
    for reason in [reason for reason, applies in reasons.items() if applies and width > 1]:
        raise InputError(
            f"The loss {loss.label} takes one target here, since it {reason}, but y has {width} "
            "columns. Fit a model for each column."
        )
    if classes is not None and loss.defines("class_probabilities"):
        loss.order_labels(classes.tolist(), label_order)


def check_exposure(model: Model, offset: Offset | None) -> None:
    """Without a link, its logarithm would be added to the count itself."""
    if offset and offset.is_exposure and model.combine == "sum" and model.loss.in_target_units():
        raise InputError(
            f"The loss {model.loss.label} has no log link, so {offset} cannot scale its "
            "predictions. Use a loss such as poisson or tweedie, or fit the rate with the exposure "
            "as its weight."
        )


def loss_defaults(spec: Any, booster: Booster) -> dict[str, Any]:
    """The defaults that a loss brings, of the parameters that this booster uses."""
    if not spec or not (loss := resolve("loss", spec)).defaults:
        return {}
    for key in loss.defaults.keys() - (PARAMETER_TYPES.keys() - _OWN - {"loss"}):
        raise unknown(f"default of the loss {loss.label}:", key, booster.defaults.keys() - {"loss"})
    return {
        key: checked(f"{loss.label}'s default {key}", PARAMETER_TYPES[key], value)
        for key, value in loss.defaults.items()
        if key in booster.defaults
    }


def with_parameter(key: str, spec: Any, parameter: str, value: Any) -> Any:
    """The component `spec` with one of its own parameters changed, as in `loss.delta`."""
    if key not in PARTS:
        raise InputError(f"Cannot set {key}.{parameter}: {key} is not a component.")
    if (spec := spec or PARTS[key].default) is None:
        raise InputError(f"Cannot set {key}.{parameter} without naming the {key}.")
    if isinstance(spec, list | tuple):  # in each one that has it
        parts = parts_of(key, spec)
        if parameter not in (known := {name for part in parts for name in part.parameters}):
            raise unknown(f"parameter of {key}", parameter, known)
        return [
            with_parameter(key, each, parameter, value) if parameter in part.parameters else each
            for each, part in zip(spec, parts, strict=True)
        ]
    if isinstance(spec, str | Mapping):
        return {**({"name": spec} if isinstance(spec, str) else spec), parameter: value}
    component = resolve(PARTS[key].kind, spec)
    return type(component)(**{**component.parameters, parameter: value})


def storable(value: Any) -> Any:
    """A parameter in JSON's types. A mapping is stored as pairs, since its keys may be numbers."""
    value = _by_label(value)
    if isinstance(value, type):
        value = value()
    if isinstance(value, Component):
        value = value.spec
    if isinstance(value, Mapping):
        return {"pairs": [[storable(key), storable(item)] for key, item in value.items()]}
    value = value.tolist() if hasattr(value, "tolist") else value
    value = sorted(value, key=str) if isinstance(value, set | frozenset) else value
    if isinstance(value, list | tuple | range):
        return [storable(item) for item in value]
    return value if value is None or isinstance(value, int | float | str) else repr(value)


def restored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: restored(item) for key, item in value["pairs"]}
    return [restored(item) for item in value] if isinstance(value, list) else value


def stored(parameters: dict[str, Any], n_rounds: int) -> dict[str, Any]:
    """An estimator's parameters as its model file holds them."""
    if callable(rate := parameters["learning_rate"]):
        rounds = range(parameters["n_estimators"] or n_rounds)
        parameters = parameters | {"learning_rate": [float(rate(index)) for index in rounds]}
    # A function cannot be stored, and a loaded model must not ask for it by its description.
    metrics = parameters["eval_metric"]
    if isinstance(metrics, list | tuple):
        parameters = parameters | {"eval_metric": list(filter(_is_component, metrics)) or None}
    elif not _is_component(metrics):
        parameters = parameters | {"eval_metric": None}
    return {
        key: storable(value)
        for key, value in parameters.items()
        if value is not None and key not in ("callbacks", "n_jobs")
    }


def _is_component(spec: object) -> bool:
    return isinstance(spec, str | Mapping | Component | type)
