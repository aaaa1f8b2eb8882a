"""What a study stops on, chooses by and reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.errors import InputError
from gbbench.losses.base import Loss
from gbbench.metrics.base import Metric
from gbbench.metrics.distributions import CRPS, Coverage
from gbbench.metrics.loss import MeanLoss
from gbbench.metrics.regression import QuantileLoss
from gbbench.registry import is_built_in, resolve
from gbbench.studies.models import as_scored, without_features
from gbbench.studies.tuning.fitting import SECONDS, Problem, TrialResult
from gbbench.studies.tuning.method import Method


@dataclass(frozen=True)
class Objectives:
    greater_is_better: dict[str, bool]  # by name, in the config's order
    main: str  # the metric that gives a trial its score

    @classmethod
    def of(cls, metric: Metric) -> "Objectives":
        return cls({metric.label: metric.sign < 0}, metric.label)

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
    """Refuse, before any fit, rows on which a metric has no value whatever is predicted."""
    data = without_features(problem.data)
    classes = np.unique(data.y) if data.has_classes else None
    folds = [data.take(valid) for _, valid in problem.splits.folds if in_folds]
    metrics = [problem.metric, *filter(None, problem.others.values())]
    for spec in [*metrics, problem.test_metric, *problem.test_others.values()]:
        resolve("metric", spec).require_columns(data.columns)
    parts = [(f"fold {n}", rows, metrics) for n, rows in enumerate(folds, 1)]
    test = problem.own_test or data.take(problem.splits.test)
    for place, rows, specs in [*parts, ("the test part", test, [problem.test_metric])]:
        for metric in (resolve("metric", spec) for spec in specs):
            if fault := _fault(metric, as_scored(rows, classes), classes):
                raise InputError(f"Cannot score {place}. {fault}{_rarest_class(data)}")


def _rarest_class(data: Dataset) -> str:
    if not data.has_classes or data.y.ndim == 2:
        return ""
    labels, counts = np.unique(data.y, return_counts=True)
    return (
        f" The class {labels[counts.argmin()]} has only {counts.min():,} of the {len(data.y):,} "
        "rows: use fewer folds, or a metric such as log_loss."
    )


def _fault(metric: Metric, rows: Dataset, classes: np.ndarray | None) -> str | None:
    needs_a_model = isinstance(metric, MeanLoss | Coverage | QuantileLoss)
    if needs_a_model or not is_built_in(type(metric)) or rows.task == "ranking":
        return None
    width = len(classes) if classes is not None and rows.task == "multiclass" else 0
    even = np.full((len(rows.y), width), 1 / width) if width else np.full(rows.y.shape, 0.5)
    try:
        metric.score(rows, even)
    except InputError as error:
        return str(error)
    return None


def chosen_metric(spec: Any, task: str) -> Metric:
    metric = resolve("metric", spec)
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
    return several.tuning_metric() or "loss"


def check_metric(metric: Metric, methods: Sequence[Method]) -> None:
    if fault := unfairness(metric, methods):
        raise InputError(f"In metric: {fault}")
    for library in (method.library for method in methods):
        if not isinstance(library, str):
            library.check_metric(metric.label)


def unfairness(metric: Metric, methods: Sequence[Method]) -> str | None:
    """Why the metric cannot rank these methods' trials and defaults, if it cannot."""
    takes_any_levels = isinstance(metric, QuantileLoss) and metric.alpha is None
    if not (isinstance(metric, MeanLoss | CRPS) or takes_any_levels):
        return None
    found = [loss for each in methods for loss in (*each.losses(), each.loss(each.defaults))]
    losses = [loss for loss in found if loss]
    if not isinstance(metric, MeanLoss):
        levels = {loss.quantile_levels or () for loss in losses}
        if len(levels) > 1 and max(map(len, levels)) > takes_any_levels:
            return (
                f"{metric.label} would score each loss at its own quantiles. Name those that all "
                "can give, as in {name: quantile_loss, alpha: [0.1, 0.5, 0.9]}."
            )
        return None
    advice = "Name a metric of the predictions."
    if len(losses) < len(found):
        return f"loss cannot score a peer, or a booster that takes no loss. {advice}"
    if len(names := sorted(set(map(_scale, losses)))) > 1:
        pair = f"{names[0]} with {names[1]}"
        return f"loss cannot compare {pair}, as each has a scale of its own. {advice}"
    return None


def _scale(loss: Loss) -> str:
    """A likelihood keeps its scale whatever its parameters. Huber's loss shrinks with its δ."""
    own = ", ".join(f"{key}={value}" for key, value in loss.parameters.items())
    is_likelihood = loss.n_outputs > 1 and not loss.quantile_levels
    return f"{loss.label} ({own})" if own and not is_likelihood else loss.label
