"""What a study stops on, chooses by and reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.errors import InputError
from gbbench.losses.base import Loss
from gbbench.metrics.base import Metric, default_metric
from gbbench.metrics.loss import MeanLoss
from gbbench.registry import is_built_in, resolve
from gbbench.studies.models import without_features
from gbbench.studies.tuning.fitting import SECONDS, Problem, TrialResult
from gbbench.studies.tuning.method import Method


@dataclass(frozen=True)
class Objectives:
    greater_is_better: dict[str, bool]  # by name, in the config's order
    main: str  # the metric that gives a trial its score

    @classmethod
    def of(cls, metric: Metric) -> "Objectives":
        return cls({metric.label: metric.greater_is_better}, metric.label)

    @property
    def maximise(self) -> bool:
        return self.greater_is_better[self.main]

    @property
    def directions(self) -> list[Any]:
        return ["maximize" if up else "minimize" for up in self.greater_is_better.values()]

    def values(self, outcome: TrialResult) -> list[Any] | None:
        found = outcome.others | {SECONDS: outcome.seconds, self.main: outcome.score}
        return None if outcome.score is None else [found[name] for name in self.greater_is_better]


def by_name(specs: Sequence[Any]) -> dict[str, Any]:
    """Several metrics. Those with parameters carry them in their names, as in ndcg_5."""
    named = {}
    for spec in specs:
        words = (
            [spec.get("name"), *(v for k, v in spec.items() if k != "name")]
            if isinstance(spec, Mapping)
            else [spec]
        )
        if (name := "_".join(map(str, words))) in named:
            raise InputError(f"{name} is listed twice.")
        named[name] = spec
    return named


def check_scorable(problem: Problem, in_folds: bool = True) -> None:
    """Refuse, before any fit, rows that lack a class without which a metric has no value."""
    if not problem.data.has_classes:
        return
    labels, classes = without_features(problem.data), np.unique(problem.data.y)
    folds = [labels.take(valid) for _, valid in problem.splits.folds if in_folds]
    metrics = [problem.metric, *filter(None, problem.others.values())]
    parts = [(f"fold {n}", rows, metrics) for n, rows in enumerate(folds, 1)]
    test = problem.own_test or labels.take(problem.splits.test)
    for place, rows, specs in [*parts, ("the test part", test, [problem.test_metric])]:
        for metric in (resolve("metric", spec) for spec in specs):
            if fault := _fault(metric, rows, classes):
                label, count = min(
                    zip(*np.unique(labels.y, return_counts=True), strict=True),
                    key=lambda pair: pair[1],
                )
                raise InputError(
                    f"Cannot score {place}. {fault} The class {label} has only {count:,} of the "
                    f"{len(labels.y):,} rows: use fewer folds, or a metric such as log_loss."
                )


def _fault(metric: Metric, rows: Dataset, classes: np.ndarray) -> str | None:
    has_every_class = len(np.unique(rows.y)) == len(classes)
    if has_every_class or isinstance(metric, MeanLoss) or not is_built_in(type(metric)):
        return None
    even = np.full((len(rows.y), len(classes)), 1 / len(classes))
    try:
        y = np.searchsorted(classes, rows.y)
        metric(y, even[:, 1] if rows.task == "binary" else even, rows.weight)
    except InputError as error:
        return str(error)
    return None


def chosen_metric(spec: Any, task: str) -> Metric:
    metric = resolve("metric", spec or default_metric(task))
    if task not in metric.tasks:
        raise InputError(f"In metric: {metric.label} does not apply, as the task is {task}.")
    if metric.greater_is_better is None:
        raise InputError(
            f"In metric: a study cannot rank by {metric.label}, which has no direction."
        )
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
    for library in (method.library for method in methods):
        if not isinstance(library, str):
            library.check_metric(metric.label)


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
