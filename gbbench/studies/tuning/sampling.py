"""Choosing each trial's point, as a function of the seed and of earlier trials alone.

Trial i sees the scores of trials 0 to i - `parallel` and draws from a generator of its own, so
neither the number of workers nor a restart can change it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial

from gbbench.errors import InputError
from gbbench.studies.tuning.fitting import TrialResult
from gbbench.studies.tuning.method import Method, label
from gbbench.studies.tuning.settings import Range, StudyConfig

MAX_GRID = 100_000
TRIALS_BEFORE_PRUNING = 5


@dataclass(frozen=True)
class Trial:
    number: int
    params: dict[str, Any]  # as Optuna holds them: a mapping or a list is its JSON text
    outcome: TrialResult
    elapsed: float  # seconds that the search had run, over all restarts, when this was stored


class Sampler:
    def __init__(
        self, method: Method, config: StudyConfig, maximise: bool, stream: Sequence[int] = ()
    ) -> None:
        self.method, self.config, self.maximise = method, config, maximise
        self.distributions = {key: _distribution(method, key) for key in method.keys}
        self._seed = [config.seed, *stream]
        self._grid = self._grid_points() if config.sampler == "grid" or not method.space else None
        self._study: optuna.Study | None = None
        self._told = 0

    @property
    def size(self) -> float:
        """How many points there are to try."""
        return math.inf if self._grid is None else len(self._grid)

    def ask(self, number: int, stored: Sequence[Trial]) -> dict[str, Any]:
        """The parameters of trial `number`. Call in order, with the trials finished so far."""
        if self._grid is not None:
            return self._grid[number]
        if self._study is None:
            self._study = optuna.create_study(direction="maximize" if self.maximise else "minimize")
            for trial in stored:
                self._study.add_trial(self.frozen(trial, TrialState.RUNNING))
        for seen in self._visible(number, stored)[self._told :]:
            # To the sampler a failure is a bad place; told as FAIL, it would be forgotten.
            state = TrialState.PRUNED if seen.outcome.score is None else TrialState.COMPLETE
            self._study.tell(seen.number, seen.outcome.score, state)
            self._told += 1
        seed = int(np.random.SeedSequence([*self._seed, number]).generate_state(1)[0])
        self._study.sampler = (
            optuna.samplers.TPESampler(seed=seed, constant_liar=False)
            if self.config.sampler == "tpe"
            else optuna.samplers.RandomSampler(seed)
        )
        asked, params = self._study.ask(), dict[str, Any]()
        for key, distribution in self.distributions.items():
            if self.method.uses(key, self.method.point(params)):
                params[key] = _suggest(asked, key, distribution)
        return params

    def bars(self, number: int, stored: Sequence[Trial]) -> list[float]:
        """The median rule, applied between folds: by round it would favour a high learning rate."""
        if not self.config.pruning:
            return []
        seen = [trial.outcome for trial in self._visible(number, stored)]
        scores = [outcome.scores for outcome in seen if outcome.state == "COMPLETE"]
        if len(scores) < TRIALS_BEFORE_PRUNING:
            return []
        running_means = np.cumsum(scores, axis=1) / np.arange(1, self.config.folds + 1)
        return np.median(running_means, axis=0)[:-1].tolist()

    def frozen(self, trial: Trial, state: TrialState | None = None) -> FrozenTrial:
        state = TrialState[trial.outcome.state] if state is None else state
        return create_trial(
            state=state,
            value=trial.outcome.score if state == TrialState.COMPLETE else None,
            params=trial.params,
            distributions={key: self.distributions[key] for key in trial.params},
        )

    def _visible(self, number: int, stored: Sequence[Trial]) -> Sequence[Trial]:
        return stored[: max(0, number - self.config.parallel + 1)]

    def _grid_points(self) -> list[dict[str, Any]]:
        """Shuffled, so that a search which is cut short has still seen every corner."""
        points: list[dict[str, Any]] = [{}]
        for key, distribution in self.distributions.items():
            levels, wider = _levels(key, distribution), list[dict[str, Any]]()
            for point in points:
                used = self.method.uses(key, self.method.point(point))
                wider += [point | {key: level} for level in levels] if used else [point]
                if len(wider) > MAX_GRID:
                    raise InputError(f"In space: the grid has more than {MAX_GRID:,} points.")
            points = wider
        return [points[i] for i in np.random.default_rng(self._seed).permutation(len(points))]


def _distribution(method: Method, key: str) -> BaseDistribution:
    span = method.space[key]
    if not isinstance(span, Range):
        return CategoricalDistribution(list(dict.fromkeys(map(label, span))))
    if method.is_integer(key):
        return IntDistribution(int(span.low), int(span.high), span.log, int(span.step or 1))
    return FloatDistribution(span.low, span.high, span.log, span.step)


def _suggest(trial: optuna.Trial, key: str, among: Any) -> Any:
    if isinstance(among, CategoricalDistribution):
        return trial.suggest_categorical(key, among.choices)
    suggest = trial.suggest_int if isinstance(among, IntDistribution) else trial.suggest_float
    return suggest(key, among.low, among.high, step=among.step, log=among.log)


def _levels(key: str, among: Any) -> list[Any]:
    if isinstance(among, CategoricalDistribution):
        return list(among.choices)
    if among.step is None:
        raise InputError(f"In space.{key}: a grid needs a list of values, or a step.")
    count = min(round((among.high - among.low) / among.step), MAX_GRID) + 1
    return [min(round(among.low + index * among.step, 12), among.high) for index in range(count)]
