"""From an estimator's parameters, most of them None, to a checked plan for one fit."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

from annotated_types import Gt

from gbbench.boosters.base import Booster
from gbbench.data.dataset import Task
from gbbench.data.encoding.matrix import is_instance
from gbbench.errors import InputError, unknown
from gbbench.losses.base import Loss
from gbbench.registry import Component, checked, resolve
from gbbench.settings import Settings

_ESTIMATOR_TYPES: dict[str, Any] = {
    "booster": Any,
    "class_weight": Literal["balanced"] | dict[Any, Annotated[float, Gt(0)]],
    "callbacks": list[Callable[..., Any]],
    "warm_start": bool,
}
PARAMETER_TYPES: dict[str, Any] = get_type_hints(Settings, include_extras=True) | _ESTIMATOR_TYPES
# The parameters that hold components, with the kind of each and the one meant by None.
COMPONENTS = {
    "booster": ("booster", "gbtree"),
    "splitter": ("splitter", "hist"),
    "criterion": ("criterion", None),
    "loss": ("loss", None),
    "eval_metric": ("metric", None),
}
_LOSS_TASKS = {
    "regression": ("regression",),
    "binary": ("binary", "multiclass"),
    "multiclass": ("multiclass",),
    "ranking": ("ranking", "regression"),
}


def used_parameters(booster: Any) -> set[str]:
    return {*resolve("booster", booster or "gbtree").defaults, *_ESTIMATOR_TYPES}


def checked_parameters(parameters: Mapping[str, Any]) -> tuple[Booster, dict[str, Any]]:
    """A copy of the booster, and the parameters that are set, in their proper types."""
    booster = copy.copy(resolve("booster", parameters["booster"] or "gbtree"))
    given = {key: value for key, value in parameters.items() if value is not None}
    for key, value in given.items():
        if key not in booster.defaults and key not in _ESTIMATOR_TYPES:
            raise InputError(f"The booster {booster.label} does not use {key}; leave it unset.")
        if key in COMPONENTS:
            is_list = key == "eval_metric" and isinstance(value, list | tuple)
            for spec in value if is_list else [value]:
                resolve(COMPONENTS[key][0], spec)
        else:
            given[key] = checked(key, PARAMETER_TYPES[key], _by_label(value))
    return booster, given


def _by_label(value: Any) -> Any:
    """A pandas Series says which feature or class each entry is for, whatever its order."""
    return value.to_dict() if is_instance(value, "pandas", "Series") else value


@dataclass(frozen=True)
class Plan:
    settings: Settings
    task: Task
    link: Loss


def plan(booster: Booster, given: Mapping[str, Any], task: Task) -> Plan:
    if task not in booster.tasks:
        raise InputError(
            f"The booster {booster.label} is for {' or '.join(booster.tasks)}, not for {task}."
        )
    chosen = {key: value for key, value in given.items() if key not in _ESTIMATOR_TYPES}
    defaults = booster.defaults | booster.task_defaults.get(task, {})
    link = resolve("loss", (defaults | chosen).get("loss") or booster.link(task))
    settings = Settings(**defaults | loss_defaults(link, booster) | chosen)
    if settings.loss:
        if link.task not in _LOSS_TASKS[task] or (task == "ranking" and link.n_outputs > 1):
            raise InputError(f"The loss {link.label} is for {link.task} tasks, not for {task}.")
        if task == "binary" and link.task == "multiclass" and settings.monotone_constraints:
            raise InputError(
                f"The loss {link.label} has a score for each class, so monotone_constraints "
                "cannot order its probability. Use a binary loss, such as logistic."
            )
        task = "multiclass" if link.task == "multiclass" else task
    return Plan(settings, task, link)


def loss_defaults(spec: Any, booster: Booster) -> dict[str, Any]:
    """The defaults that a loss brings, of the parameters that this booster uses."""
    loss = resolve("loss", spec or Loss)
    for key in loss.defaults.keys() - (PARAMETER_TYPES.keys() - _ESTIMATOR_TYPES.keys() - {"loss"}):
        raise unknown(f"default of the loss {loss.label}:", key, booster.defaults.keys() - {"loss"})
    return {
        key: checked(f"{loss.label}'s default {key}", PARAMETER_TYPES[key], value)
        for key, value in loss.defaults.items()
        if key in booster.defaults
    }


def with_parameter(key: str, spec: Any, parameter: str, value: Any) -> Any:
    """The component `spec` with one of its own parameters changed, as in `loss.delta`."""
    if key not in COMPONENTS:
        raise InputError(f"Cannot set {key}.{parameter}: {key} is not a component.")
    if (spec := spec or COMPONENTS[key][1]) is None:
        raise InputError(f"Cannot set {key}.{parameter} without naming the {key}.")
    if isinstance(spec, str | Mapping):
        return {**({"name": spec} if isinstance(spec, str) else spec), parameter: value}
    component = resolve(COMPONENTS[key][0], spec)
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
