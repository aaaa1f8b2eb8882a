"""A loss as plain data, with what its `update` has learnt."""

from dataclasses import replace
from typing import Any

import numpy as np

from gbbench.errors import InputError
from gbbench.losses.base import Loss
from gbbench.model.ensemble import Model

Learnt = tuple[bool, Any]  # whether it is an array, and its value in JSON's types


def describe_loss(model: Model) -> tuple[dict[str, Any], dict[str, Learnt]]:
    """The loss's name and parameters, and apart from them the attributes of one that updates."""
    loss = model.loss
    if not loss.defines("update"):
        return loss.spec, {}
    learnt = {
        name: (isinstance(value, np.ndarray), _plain(value))
        for name, value in vars(loss).items()
        if not name.startswith("_") and not hasattr(Loss, name) and _is_data(_plain(value))
    }
    # A learnt value may have left the range that its parameter allows a user to start from.
    link = {name: value for name, value in loss.spec.items() if name not in learnt}
    _check_twin(model, with_learnt(type(loss)(), learnt))
    return link, learnt


def with_learnt(loss: Loss, learnt: dict[str, Learnt]) -> Loss:
    for name, (is_array, value) in learnt.items():
        if name.startswith("_") or hasattr(Loss, name) or callable(getattr(loss, name, None)):
            raise ValueError(f"invalid learnt parameter {name!r}")
        setattr(loss, name, np.array(value) if is_array else value)
    return loss


def _check_twin(model: Model, twin: Loss) -> None:
    probe = model.start[:, None] + np.array([-0.5, 0.5])
    try:
        is_same = np.array_equal(model.response(probe), replace(model, loss=twin).response(probe))
    except (AttributeError, TypeError):
        is_same = False
    if not is_same:
        raise InputError(
            f"The loss {model.loss.label} predicts with something that cannot be saved. Keep what "
            "`update` learns in numbers, lists or arrays, under names with no leading underscore."
        )


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _is_data(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_data, value))
    return value is None or isinstance(value, int | float | str)
