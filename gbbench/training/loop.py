"""The one round loop: evaluation, early stopping and callbacks. It knows no booster by name."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from gbbench.boosters.base import Booster
from gbbench.data.rows import Rows
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.model.ensemble import Round, Scores
from gbbench.registry import is_built_in
from gbbench.threads import interruptibly, thread_map
from gbbench.training.checks import Witness, check_finished, check_resumed, check_round, check_start
from gbbench.training.no_splits import warn_if_constant
from gbbench.training.scoring import scorers_for, watched_set
from gbbench.training.stopping import EarlyStopping
from gbbench.training.targets import EachTarget
from gbbench.trees.blocks import by_column

_ROUNDS_A_THREAD = 4
_SLOW_SECONDS = 0.25  # longer than Ctrl-C should wait
# Until a round has been timed: from either size on, one deep tree can be that slow.
_ROWS_OF_A_SLOW_TREE, _CELLS_OF_ONE = 200_000, 10_000_000


@dataclass(frozen=True)
class Progress:
    """What a callback is given after each round. It returns True to stop."""

    round: int  # from 0
    n_rounds: int
    scores: dict[str, dict[str, float]]  # by set, then by metric


@dataclass
class TrainingRecord:
    history: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    best_score: float | None = None
    extras: dict[str, Any] = field(default_factory=dict)


def _rounds(booster: Booster, fit: Fit, ahead: int) -> Iterator[Round | None]:
    """A booster may make up to `ahead` rounds before the first of them is looked at."""

    def make(indices: range) -> Sequence[Round | None]:
        if fit.changes_by_round:
            fit.begin_round(indices[0])
        elif booster.independent and fit.threads > 1:
            batch = indices[: _ROUNDS_A_THREAD * fit.threads]
            return thread_map(partial(booster.round, fit), batch, fit.threads)
        elif ahead > 1:
            return booster.rounds(fit, indices[:ahead])
        return [booster.round(fit, indices[0])]

    is_slow = fit.n_rows >= _ROWS_OF_A_SLOW_TREE or math.prod(fit.rows.X.shape) >= _CELLS_OF_ONE
    indices = range(len(fit.model.rounds), fit.settings.n_estimators)
    while indices:
        started = perf_counter()
        made = interruptibly(partial(make, indices), fit.cancel) if is_slow else make(indices)
        # Handing a quick round to another thread would cost a quarter of its time.
        is_slow, indices = perf_counter() - started > _SLOW_SECONDS, indices[len(made) :]
        yield from made


def train(
    booster: Booster,
    fit: Fit,
    evaluations: dict[str, Rows],
    earlier: TrainingRecord,
    every: int = 1,
) -> TrainingRecord:
    """Add rounds to `fit.model`. Early stopping watches the first metric of one set.

    Where nothing watches the scores, only every so many rounds and the last may be measured.
    """
    model, patience = fit.model, fit.settings.early_stopping_rounds
    callbacks = fit.settings.callbacks or ()
    is_trusted = is_built_in(type(booster))
    adds_trees = is_trusted and booster.stops_early
    fit.loss_may_change |= bool(callbacks) or not is_trusted
    scorers = scorers_for(fit, "loss" in booster.defaults)
    for rows in evaluations.values():
        model.check_rows(rows)
        for scorer in scorers.values():
            scorer.metric.require_columns(rows.columns)
    check_resumed(booster, fit)
    if fit.boosts_targets_apart:
        booster = EachTarget(booster, fit)
    if not model.rounds:
        model.start = np.atleast_1d(np.asarray(booster.start(fit), np.float64))
    check_start(booster, model)
    scores, history = {}, {}
    for name, rows in evaluations.items():
        columns = fit.shared(("columns", name), partial(by_column, rows.X))
        scores[name] = Scores(model, columns, rows.margin, fit.threads)
        history[name] = {key: earlier.history.get(name, {}).get(key, []).copy() for key in scorers}
    watched, on = next(iter(scorers)), watched_set(evaluations, fit.rows)

    # Only rounds that are plain sums of trees can be taken from one target and left to another.
    by_target = (
        fit.boosts_targets_apart and adds_trees and isinstance(fit.settings.eval_metric, str | None)
    )

    def measure() -> dict[str, dict[str, float]]:
        """Record the model's scores as it stands. Rounds that were not measured hold NaN."""
        latest, index = {}, len(model.rounds) - 1
        for name, rows in evaluations.items():
            raw = scores[name].raw()
            latest[name] = {key: scorer(rows, raw) for key, scorer in scorers.items()}
            for key, curve in history[name].items():
                curve[index:] = [*[math.nan] * (index - len(curve)), latest[name][key]]
        return latest

    def is_out_of_patience(latest: dict[str, dict[str, float]]) -> bool:
        if stopping and by_target:
            return stopping.is_over(scorers[watched].by_target(evaluations[on], scores[on].raw()))
        return stopping is not None and stopping.is_over([latest[on][watched]])

    n_scores = model.n_targets if by_target else 1
    stopping = (
        EarlyStopping(model, patience, scorers[watched].metric.sign, n_scores) if patience else None
    )
    if model.rounds:
        is_out_of_patience(measure())
    booster.begin(fit)
    witness = None if is_trusted else Witness(booster, fit)
    ahead = 1 if fit.loss_may_change else patience // 4 if patience else fit.settings.n_estimators
    for round_ in _rounds(booster, fit, ahead):
        if round_ is None:
            break
        if witness:
            check_round(booster, model, round_)
        model.append(round_)
        size = len(model.rounds)
        if witness:
            witness.scores.raw()
            fit.follow_loss()
        if callbacks or (evaluations and (patience or size % every == 0)):
            progress = Progress(size - 1, fit.settings.n_estimators, measure())
            stops = [is_out_of_patience(progress.scores), *(call(progress) for call in callbacks)]
            if any(stops):
                break
        if round_.last:
            break
        if callbacks:
            fit.follow_loss()
    check_finished(booster, model)
    warn_if_constant(fit)
    if stopping:
        fit.model, best = stopping.best_model(), stopping.best_score
        if math.isnan(best):
            raise InputError(f"Early stopping cannot watch {watched}: it was NaN in every round.")
    else:
        best = measure()[on][watched] if evaluations else math.nan
    extras = booster.finish(fit) or {}
    if witness:
        witness.check()
    return TrainingRecord(history, None if math.isnan(best) else best, extras)
