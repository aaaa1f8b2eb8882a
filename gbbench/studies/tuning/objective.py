"""The metric that a study stops on, chooses by and reports."""

from collections.abc import Sequence
from typing import Any

from gbbench.errors import InputError
from gbbench.losses.base import Loss
from gbbench.metrics.base import Metric, default_metric
from gbbench.metrics.loss import MeanLoss
from gbbench.registry import resolve
from gbbench.studies.tuning.method import Method


def chosen_metric(spec: Any, task: str) -> Metric:
    metric = resolve("metric", spec or default_metric(task))
    if task not in metric.tasks:
        raise InputError(f"In metric: {metric.label} does not apply, as the task is {task}.")
    return metric


def metric_of_outputs(method: Method) -> Any:
    """The metric for a loss with several outputs, or else None. RMSE would see only the first."""
    losses = method.losses()
    several = next((loss for loss in losses if loss and loss.n_outputs > 1), None)
    if several is None:
        return None
    if len(set(map(repr, losses))) > 1:
        raise InputError(
            f"The loss {several.label} has several outputs and is chosen by its own value, but "
            "the space changes the loss. Fix the loss in `model`, or name a `metric`."
        )
    return several.default_metric or "loss"


def check_metric(metric: Metric, methods: Sequence[Method]) -> None:
    if fault := unfairness(metric, methods):
        raise InputError(f"In metric: {fault} Name a metric of the predictions.")


def unfairness(metric: Metric, methods: Sequence[Method]) -> str | None:
    """Why the metric cannot rank these methods' trials and defaults, if it cannot."""
    if not isinstance(metric, MeanLoss):
        return None
    found = [loss for each in methods for loss in (*each.losses(), each.loss(each.defaults))]
    losses = [loss for loss in found if loss]
    if len(losses) < len(found):
        return "loss cannot score a peer, or a booster that takes no loss."
    if len(names := sorted(set(map(_scale, losses)))) > 1:
        return f"loss cannot compare {names[0]} with {names[1]}, as each has a scale of its own."
    return None


def _scale(loss: Loss) -> str:
    """A likelihood keeps its scale whatever its parameters. Huber's loss shrinks with its δ."""
    own = ", ".join(f"{key}={value}" for key, value in loss.parameters.items())
    return f"{loss.label} ({own})" if own and loss.n_outputs == 1 else loss.label
