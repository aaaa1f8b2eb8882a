"""How `gbbench train` scores a model and a constant, and chooses the number of rounds."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.splits import folds, held_out, strata_of
from gbbench.engine.copies import without_copies
from gbbench.estimators import estimator_for
from gbbench.metrics.base import Metric
from gbbench.registry import resolve
from gbbench.settings import Settings
from gbbench.studies.models import fitted, is_recipe, prepared, without_features
from gbbench.studies.progress import Meter
from gbbench.training.loop import Progress

Parameters = Mapping[str, Any]
Curves = dict[str, list[float]]  # validation scores, by metric and round

MOST_ROUNDS, PATIENCE = 1000, 50
HOLDOUT, FOLDS = 0.2, 5
FEWEST_TO_SPLIT = 20
MOST_HELD_OUT = 100_000
# Up to this many rows, one fifth is too noisy to stop on and five fits are cheap.
MOST_FOR_FOLDS = 5_000
# The folds share a small table's accidents, so a narrow win over the constant is usually one.
ODDS = 20
# NDCG on fewer queries is too noisy to stop on.
FEWEST_QUERIES = 200


class Split(NamedTuple):
    fitting: Dataset
    validation: Dataset


@dataclass(frozen=True)
class Validated:
    history: Curves
    rounds: int  # that were kept
    constant_scores: dict[str, float]
    beats_constant: bool
    rows: int  # that were scored
    model: Any  # fitted on the only split; None if there were several
    by_target: Sequence[int] = ()  # the rounds that each target kept, if they stopped apart
    of_trials: Mapping[str, float] | None = None  # a recipe's scores, which have no curves

    @property
    def scores(self) -> dict[str, float]:
        kept = {metric: curve[self.rounds - 1] for metric, curve in self.history.items()}
        return dict(self.of_trials or kept)


def leaves_rounds_open(settings: Parameters) -> bool:
    """Whether it is for `train` to choose how many rounds to run."""
    booster = resolve("booster", settings.get("booster") or Settings.booster)
    return booster.stops_early and not {"n_estimators", "early_stopping_rounds"} & {*settings}


def splits_of(dataset: Dataset, settings: Parameters, holdout: float | None) -> list[Split]:
    """Folds of a small table, or else one hold-out. Empty if none is possible, or needed.

    Copies of a row stay together.
    """
    if dataset.weight is not None and not dataset.weight.all():
        dataset = dataset.take(dataset.weight > 0)
    share, n_rows = settings.get("validation_fraction", holdout), len(dataset.y)
    if share == 0 or n_rows < FEWEST_TO_SPLIT:
        return []
    strata = strata_of(dataset)
    seed, masks = settings.get("random_state") or 0, []
    is_small = n_rows <= MOST_FOR_FOLDS and dataset.queries is None
    has_trials = is_recipe(settings.get("booster"))
    if share is None and has_trials and not is_small:
        return []  # its trials hold rows out anyway, and their score will do
    kept, places = without_copies(dataset, settings.get("categorical_features") or ())
    rows = (dataset.y if strata is None else strata)[kept], strata is not None, dataset.groups
    if share is None and is_small and (has_trials or leaves_rounds_open(settings)):
        masks = folds(*rows, _fold_count(strata if strata is None else strata[kept]), seed)
    masks = masks or [held_out(*rows, min(share or HOLDOUT, MOST_HELD_OUT / n_rows), seed)]
    masks = [held[places] for held in masks if held.any()]
    return [Split(dataset.take(~held), dataset.take(held)) for held in masks]


def _fold_count(strata: np.ndarray | None) -> int:
    """Fewer than usual if some would hold a single class, on which AUC has no value."""
    if strata is None or not strata.any():
        return FOLDS
    counts = sorted(np.bincount(strata).tolist())
    return min(FOLDS, max(2, sum(counts[:-1])))


def with_stopping(settings: Parameters, splits: Sequence[Split]) -> dict[str, Any]:
    """The settings, with early stopping unless they say how many rounds to run."""
    patience = settings.get("early_stopping_rounds")
    others = {key: value for key, value in settings.items() if key != "early_stopping_rounds"}
    if not splits or not leaves_rounds_open(others):
        return dict(settings)
    queries = splits[0].validation.queries
    has_enough = queries is None or len(np.unique(queries)) >= FEWEST_QUERIES
    if patience or (has_enough and leaves_rounds_open(settings)):
        return {"n_estimators": MOST_ROUNDS, "early_stopping_rounds": PATIENCE, **settings}
    return dict(settings)


def validate(splits: Sequence[Split], parameters: Parameters) -> Validated:
    if len(splits) == 1:
        model = fit(*splits[0], parameters, "Training")
        history, rounds = model.history_["valid"], model.n_rounds_
    elif is_recipe(parameters.get("booster")):
        titles = (f"Fold {number} of {len(splits)}" for number in range(1, len(splits) + 1))
        models = [
            fit(*split, parameters, title) for split, title in zip(splits, titles, strict=True)
        ]
        model, history, rounds = None, _pooled(models, splits), max(m.n_rounds_ for m in models)
    else:
        model, (history, rounds) = None, _stopped_together(splits, parameters)
    # With no loss to go by, the metric is the booster's choice.
    alike = parameters if "loss" in parameters else {"eval_metric": list(history), **parameters}
    constant = _pooled([_constant_fit(split, alike) for split in splits], splits)
    scores = {metric: curve[0] for metric, curve in constant.items()}
    sign = -1 if (better := _watched(parameters, history).greater_is_better) else 1
    watched = next(iter(history))
    score, to_beat = history[watched][rounds - 1], scores.get(watched, math.nan)
    rows = sum(len(split.validation.y) for split in splits)
    if model is None:
        to_beat = _less_chance(watched, to_beat, rows)
    # A constant whose score is undefined is no rival.
    is_beaten = better is not None and sign * score >= sign * to_beat
    return Validated(history, rounds, scores, not is_beaten, rows, model)


def validated_by_trials(model: Any) -> Validated | None:
    """A recipe's model, which is fitted on all rows, as judged by the rows that its trials held."""
    if not (held := model.held_out_):
        return None
    scores, constant = held["scores"], held["constant_scores"]
    name, metric = next(iter(scores)), _watched({"eval_metric": model.eval_metric}, scores)
    is_judged = metric.greater_is_better is not None
    is_beaten = is_judged and metric.sign * scores[name] >= metric.sign * constant[name]
    return Validated({}, model.n_rounds_, constant, not is_beaten, held["rows"], model, (), scores)


def validate_each_target(splits: Sequence[Split], parameters: Parameters) -> Validated:
    """A noisy target stops early, and a clean one goes on. The scores are means over them."""
    found = [
        validate([Split(*(replace(r, y=r.y[:, k]) for r in split)) for split in splits], parameters)
        for k in range(splits[0].fitting.y.shape[1])
    ]
    kept = [each.rounds * each.beats_constant for each in found]
    rounds = np.arange(1, max(1, *kept) + 1)

    def curve(each: Validated, size: int, metric: str) -> np.ndarray:
        from_0 = [each.constant_scores.get(metric, math.nan), *each.history[metric]]
        return np.take(from_0, np.minimum(rounds, size))

    history, constant = {}, {}
    for metric in found[0].history:
        curves = [curve(each, size, metric) for each, size in zip(found, kept, strict=True)]
        history[metric] = np.mean(curves, axis=0).tolist()
        constant[metric] = float(np.mean([curve(each, 0, metric)[0] for each in found]))
    return Validated(history, len(rounds), constant, any(kept), found[0].rows, None, kept)


def fit(dataset: Dataset, validation: Dataset | None, parameters: Parameters, title: str) -> Any:
    model = estimator_for(dataset.task, **parameters)
    with Meter(title) as meter:
        fitted(model.set_params(callbacks=[_Shown(meter, title)]), dataset, validation)
    return model.set_params(callbacks=None)


@dataclass(frozen=True)
class _Shown:
    meter: Meter
    title: str

    def __call__(self, progress: Progress) -> None:
        status = in_words(progress.scores.get("valid", {}))
        self.meter.move_to(self.title, progress.round + 1, progress.n_rounds, status)

    def on_members(self, doing: str, done: int, total: int) -> None:
        self.meter.move_to(f"{self.title}: {doing.lower()}", done, total)


def constant_parameters(parameters: Parameters) -> dict[str, Any]:
    """Those of a model that is its loss's start value: one round, whose tree cannot split."""
    kept = ("loss", "eval_metric", "class_weight", "n_jobs")
    shared = {key: value for key, value in parameters.items() if key.partition(".")[0] in kept}
    return shared | {"n_estimators": 1, "min_samples_leaf": 2**30, "learning_rate": 1e-12}


def fit_constant(dataset: Dataset, validation: Dataset | None, parameters: Parameters) -> Any:
    model = estimator_for(dataset.task, **constant_parameters(parameters))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that no tree splits
        return fitted(model, dataset, validation)


def in_words(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{metric} {score:.5g}" for metric, score in scores.items())


def _less_chance(metric: str, score: float, rows: int) -> float:
    """The score that makes these rows ODDS times likelier, if the metric is a likelihood's."""
    margin = math.log(ODDS) / rows
    return {"log_loss": score - margin, "rmse": score * math.exp(-margin)}.get(metric, score)


def _constant_fit(split: Split, parameters: Parameters) -> Any:
    """Fitted to a blank column, so that the features need not be read."""
    return fit_constant(
        without_features(split.fitting), without_features(split.validation), parameters
    )


def _stopped_together(splits: Sequence[Split], parameters: Parameters) -> tuple[Curves, int]:
    """The folds' mean curves and their best round. All go on until that is PATIENCE behind."""
    parameters = {**parameters, "early_stopping_rounds": None, "warm_start": True}
    models = [estimator_for(split.fitting.task, **parameters) for split in splits]
    ready = [prepared(model, *split) for model, split in zip(models, splits, strict=True)]
    done = best = 0
    with Meter("Training", MOST_ROUNDS) as meter:
        while done < min(best + PATIENCE, MOST_ROUNDS):
            total = min(best + PATIENCE + max(10, done // 4), MOST_ROUNDS)
            for model, data in zip(models, ready, strict=True):
                model.set_params(n_estimators=total).fit_prepared(data)
            history = _pooled(models, splits)
            watched = _watched(parameters, history).sign * np.array(next(iter(history.values())))
            best = int(np.nan_to_num(watched, nan=np.inf).argmin()) + 1
            meter.advance(total - done, in_words({key: history[key][-1] for key in history}))
            done = total
    return history, best


def _pooled(models: Sequence[Any], splits: Sequence[Split]) -> Curves:
    """The mean of the models' curves, by the weight of the rows that each was scored on. One
    that has ended keeps its last score."""
    sizes = [len(rows.y) if rows.weight is None else rows.weight.sum() for _, rows in splits]
    histories = [model.history_["valid"] for model in models]
    rounds = np.arange(max(len(curve) for each in histories for curve in each.values()))

    def mean(metric: str) -> list[float]:
        curves = [np.take(history[metric], rounds, mode="clip") for history in histories]
        return np.average(curves, 0, sizes).tolist()

    return {metric: mean(metric) for metric in histories[0]}


def _watched(parameters: Parameters, history: Mapping[str, object]) -> Metric:
    asked = parameters.get("eval_metric") or list(history)
    return resolve("metric", asked[0] if isinstance(asked, list | tuple) else asked)
