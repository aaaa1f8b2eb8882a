"""The one round loop: evaluation, early stopping and callbacks. It knows no booster by name."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from gbbench.boosters.base import Booster
from gbbench.data.encoding.matrix import is_sparse
from gbbench.data.rows import Rows
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.losses.base import as_seen
from gbbench.metrics.base import Metric, default_metric
from gbbench.metrics.loss import MeanLoss
from gbbench.model.ensemble import Model, Round, Scores
from gbbench.registry import is_built_in, resolve
from gbbench.threads import interruptibly, thread_map
from gbbench.training.checks import Witness, check_finished, check_round, check_start
from gbbench.training.no_splits import warn_if_constant
from gbbench.trees.blocks import by_column, in_memory_parts

_ROUNDS_A_THREAD = 4
# From either size on, one deep tree can take longer than Ctrl-C should wait.
_ROWS_OF_A_SLOW_TREE, _CELLS_OF_ONE = 200_000, 10_000_000


@dataclass(frozen=True)
class Progress:
    """What a callback is given after each round. It returns True to stop."""

    round: int  # from 0
    n_rounds: int
    scores: dict[str, dict[str, float]]  # by set, then by metric


Callback = Callable[[Progress], bool | None]


@dataclass
class Outcome:
    history: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    best_score: float | None = None
    extras: dict[str, Any] = field(default_factory=dict)


class _Yardstick:
    """A metric, or the loss's own mean value."""

    def __init__(self, metric: Metric, model: Model) -> None:
        self._metric, self._model = metric, model
        self.name, self.sign = metric.label, -1 if metric.greater_is_better else 1
        if model.task not in metric.tasks:
            raise InputError(f"The metric {self.name} does not apply to a {model.task} task.")

    def __call__(self, rows: Rows, raw: np.ndarray) -> float:
        # y may be the user's own array, and raw is a running total: a plug-in must change neither.
        y, raw = rows.y.view(), raw.view()
        y.flags.writeable = raw.flags.writeable = False
        if isinstance(self._metric, MeanLoss):
            return self._model.link.mean_value(y, as_seen(raw), rows.weight)
        score = self._metric(y, self._model.response(raw), rows.weight, rows.groups)
        try:
            return float(score)
        except TypeError:
            raise InputError(f"The metric {self.name} must give one number.") from None


def _yardsticks(fit: Fit, has_loss: bool) -> dict[str, _Yardstick]:
    specs = fit.settings.eval_metric
    if not specs:
        by_loss = has_loss and fit.task != "ranking"
        specs = fit.model.link.default_metric if by_loss else default_metric(fit.task)
    yardsticks: dict[str, _Yardstick] = {}
    for spec in specs if isinstance(specs, list | tuple) else [specs]:
        metric = resolve("metric", spec or "loss")
        name = (yardstick := _Yardstick(metric, fit.model)).name
        if name in yardsticks:  # the same metric with other parameters
            name = "_".join(map(str, metric.spec.values()))
        yardsticks[name] = yardstick
    return yardsticks


def _rounds(booster: Booster, fit: Fit) -> Iterator[Round]:
    size = _ROUNDS_A_THREAD * fit.threads if booster.independent and fit.threads > 1 else 1
    is_slow = fit.n_rows >= _ROWS_OF_A_SLOW_TREE or math.prod(fit.rows.X.shape) >= _CELLS_OF_ONE
    indices, make = (
        range(len(fit.model.rounds), fit.settings.n_estimators),
        partial(booster.round, fit),
    )

    def batch(first: int) -> list[Round | None]:
        call = partial(thread_map, make, indices[first : first + size], fit.threads)
        return interruptibly(call, fit.cancel) if is_slow else call()

    rounds = (made for first in range(0, len(indices), size) for made in batch(first))
    for made in rounds:
        if made is None:
            return
        check_round(booster, fit.model, made)
        yield made
        if made.last:
            return


def _watched_set(evaluations: dict[str, Rows], training: Rows) -> str:
    """The last set that is not the training rows, on which a fit would never stop."""

    def is_training(rows: Rows) -> bool:
        if rows.X.shape != training.X.shape or not np.array_equal(rows.y, training.y):
            return False
        ours, theirs = (next(in_memory_parts(each.X))[1][:256] for each in (rows, training))
        ours, theirs = (X.data if is_sparse(X) else X for X in (ours, theirs))
        return np.array_equal(ours, theirs, equal_nan=True)

    others = [
        name for name, rows in evaluations.items() if name != "train" and not is_training(rows)
    ]
    return (others or list(evaluations) or [""])[-1]


def train(
    booster: Booster,
    fit: Fit,
    evaluations: dict[str, Rows],
    callbacks: Sequence[Callback],
    earlier: Outcome,
    every: int = 1,
) -> Outcome:
    """Add rounds to `fit.model`. Early stopping watches the first metric of one set.

    Where nothing watches the scores, only every so many rounds and the last may be measured.
    """
    model, patience = fit.model, fit.settings.early_stopping_rounds
    yardsticks = _yardsticks(fit, "loss" in booster.defaults)
    model.check_margin(fit.rows.margin)
    if not model.rounds:
        model.start = np.atleast_1d(np.asarray(booster.start(fit), np.float64))
    check_start(booster, model)
    scores, history = {}, {}
    for name, rows in evaluations.items():
        model.link.check_target(rows.y)
        columns = fit.shared(("columns", name), partial(by_column, rows.X))
        scores[name] = Scores(model, columns, rows.margin, fit.threads)
        history[name] = {
            key: earlier.history.get(name, {}).get(key, []).copy() for key in yardsticks
        }
    watched, watched_set = next(iter(yardsticks)), _watched_set(evaluations, fit.rows)

    def measure() -> tuple[dict[str, dict[str, float]], float]:
        """Record the model's scores as it stands. Rounds that were not measured hold NaN."""
        latest, index = {}, len(model.rounds) - 1
        for name, rows in evaluations.items():
            raw = scores[name].raw()
            latest[name] = {key: yardstick(rows, raw) for key, yardstick in yardsticks.items()}
            for key, curve in history[name].items():
                curve[index:] = [*[math.nan] * (index - len(curve)), latest[name][key]]
        return latest, latest[watched_set][watched] if latest else math.nan

    sign, best_size = yardsticks[watched].sign, len(model.rounds)
    best = measure()[1] if model.rounds else math.nan
    booster.begin(fit)
    witness = None if is_built_in(type(booster)) else Witness(booster, fit)
    for round_ in _rounds(booster, fit):
        model.append(round_)
        size = len(model.rounds)
        if witness:
            witness.scores.raw()
            fit.follow_loss()
        if not (patience or callbacks) and size % every:
            continue
        latest, score = measure()
        if math.isnan(best) or sign * score < sign * best:
            best_size, best = size, score
        stops = [call(Progress(size - 1, fit.settings.n_estimators, latest)) for call in callbacks]
        if any(stops) or (patience and size - best_size >= patience):
            break
        if callbacks:
            fit.follow_loss()
    check_finished(booster, model)
    warn_if_constant(fit)
    if patience and math.isnan(best):
        raise InputError(f"Early stopping cannot watch {watched}: it was NaN in every round.")
    if patience:
        fit.model = model.first(best_size)
    else:
        best = measure()[1]
    extras = booster.finish(fit) or {}
    if witness:
        witness.check()
    return Outcome(history, None if math.isnan(best) else best, extras)
