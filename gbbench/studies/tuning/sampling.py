"""Choosing each trial's point, as a function of the seed and of earlier trials alone.

Trial i sees the scores of trials 0 to i - `parallel`, so the number of workers cannot change it.
Nor can a restart: the stored trials are asked for and told again, in the same order, which brings
any seeded sampler back to its state with none of that state stored.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BruteForceSampler, GridSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from gbbench.errors import InputError
from gbbench.studies.tuning.fitting import TrialResult
from gbbench.studies.tuning.method import Method, label
from gbbench.studies.tuning.objective import Objectives
from gbbench.studies.tuning.optuna_parts import build_pruner, build_sampler
from gbbench.studies.tuning.pruning import ByFold, ByRound, MedianOfFolds, Referee, checkpoints
from gbbench.studies.tuning.settings import Range, StudyConfig

MAX_GRID = 100_000
TRIALS_BEFORE_PRUNING = 5
Reports = Sequence[tuple[int, float]]


@dataclass(frozen=True)
class Trial:
    number: int
    params: dict[str, Any]  # as Optuna holds them: a mapping or a list is its JSON text
    outcome: TrialResult
    elapsed: float  # seconds that the search had run, over all restarts, when this was stored


class Sampler:
    def __init__(
        self,
        method: Method,
        config: StudyConfig,
        objectives: Objectives,
        stream: Sequence[int] = (),
    ) -> None:
        self.method, self.config, self.objectives = method, config, objectives
        self.distributions = {key: _distribution(method, key) for key in method.keys}
        self._seed = [config.seed, *stream]
        self._grid = self._grid_points() if config.sampler == "grid" or not method.space else None
        # These three keep no state: each trial draws from a generator of its own.
        is_ours = config.sampler in ("tpe", "random", "grid")
        self._own = None if is_ours else build_sampler(config.sampler, self._seed_of())
        self._pruner, self._steps = None, list[int]()
        self._judged: list[optuna.Trial] = []
        if config.pruner is not None:
            if "eval_metric" in method.model | method.tuning | method.space:
                raise InputError("A pruner watches the study's metric, so leave out eval_metric.")
            self._steps = checkpoints(rounds := method.most_rounds())
            self._pruner = build_pruner(config.pruner, rounds)
        self._storage = optuna.storages.InMemoryStorage()
        self._asked: list[optuna.Trial] = []
        self._told = 0
        self.size = math.inf if self._grid is None else len(self._grid)  # as far as is known

    @property
    def maximise(self) -> bool:
        return self.objectives.maximise

    def ask(self, number: int, stored: Sequence[Trial]) -> dict[str, Any] | None:
        """The parameters of trial `number`, or None if the sampler has run out of points.

        Call in order, with the trials finished so far.
        """
        if self._grid is not None and self._pruner is None:
            return self._grid[number]
        try:
            for trial in stored[len(self._asked) :]:
                self._ask_again(trial, stored)
            params = self._draw(self._begin(stored))
        except (ValueError, NotImplementedError, ImportError) as error:
            raise InputError(f"The sampler or the pruner failed: {error}") from error
        is_finite = isinstance(self._own, GridSampler | BruteForceSampler)
        if is_finite and any(params == earlier.params for earlier in self._asked[:-1]):
            self.size = number
        return params if number < self.size else None

    def referee(self, number: int, stored: Sequence[Trial]) -> Referee | None:
        """What may stop the trial that was asked for last."""
        sign = -1 if self.maximise else 1
        if self._pruner is not None:
            # A copy, since nothing but the order of telling may change the study or the pruner.
            study = optuna.Study(
                self._study.study_name, self._storage, RandomSampler(), self._pruner
            )
            snapshot = cloudpickle.dumps((study, self._id(number)))
            if isinstance(self._pruner, optuna.pruners.WilcoxonPruner):
                return ByFold(snapshot)
            return ByRound(snapshot, self._steps, sign)
        seen = self._visible(number, stored) if self.config.pruning else ()
        scores = [trial.outcome.scores for trial in seen if trial.outcome.state == "COMPLETE"]
        if len(scores) < TRIALS_BEFORE_PRUNING:
            return None
        running_means = np.cumsum(scores, axis=1) / np.arange(1, len(scores[0]) + 1)
        return MedianOfFolds(np.median(running_means, axis=0).tolist(), sign)

    def lets_go_on(self, number: int, reports: Reports, stored: Sequence[Trial]) -> bool:
        """Whether a trial may start its other folds, given the reports of its first. Call in order.

        Its worker knew only of trials `parallel` back. Here the pruner has every earlier one's
        first fold, without which most trials of an improving search would look like the best.
        """
        for earlier in stored[len(self._judged) : number]:
            self.lets_go_on(earlier.number, earlier.outcome.reports, stored)
        if (seen := number - self.config.parallel) >= 0:
            self._tell(self._judged[seen], stored[seen].outcome)
        self._judged.append(trial := self._judge.ask())
        return not _is_pruned(trial, reports)

    def frozen(self, trial: Trial) -> FrozenTrial:
        return create_trial(
            state=TrialState[trial.outcome.state],
            values=self.objectives.values(trial.outcome),
            params=trial.params,
            distributions={key: self.distributions[key] for key in trial.params},
            intermediate_values=dict(trial.outcome.reports),
        )

    @cached_property
    def _study(self) -> optuna.Study:
        study = optuna.create_study(
            storage=self._storage,
            sampler=self._own or RandomSampler(),
            pruner=self._pruner,
            study_name=str(self._seed),  # Hyperband deals out its brackets by this name
            directions=self.objectives.directions,
        )
        # Optuna allows this call only inside its own loop.
        study.stop = self._stop  # type: ignore[method-assign]
        return study

    @cached_property
    def _judge(self) -> optuna.Study:
        return optuna.create_study(
            sampler=RandomSampler(),
            pruner=build_pruner(self.config.pruner, self._steps[-1]),
            study_name=self._study.study_name,
            directions=self.objectives.directions,
        )

    def _tell(self, asked: optuna.Trial, outcome: TrialResult) -> None:
        # To the sampler a failure is a bad place; told as FAIL, it would be forgotten.
        values = self.objectives.values(outcome)
        asked.study.tell(asked, values, None if values else TrialState.PRUNED)

    def _stop(self) -> None:
        self.size = len(self._asked)

    def _begin(self, stored: Sequence[Trial]) -> optuna.Trial:
        """Tell what the next trial may see, and start it."""
        for seen in self._visible(len(self._asked), stored)[self._told :]:
            asked, outcome = self._asked[seen.number], seen.outcome
            for step, value in () if outcome.error else outcome.reports:
                asked.report(value, step)
                asked.should_prune()  # decided already, but this is when a pruner notes its rungs
            self._tell(asked, outcome)
            self._told += 1
        self._asked.append(self._study.ask())
        return self._asked[-1]

    def _draw(self, asked: optuna.Trial) -> dict[str, Any]:
        if self._grid is not None:
            return self._grid[asked.number]
        if self.config.sampler == "random":
            self._study.sampler = RandomSampler(self._seed_of(asked.number))
        elif self.config.sampler == "tpe":
            fresh: Any = TPESampler(seed=self._seed_of(asked.number), constant_liar=False)
            fresh.infer_relative_search_space = self._first_tpe.infer_relative_search_space
            self._study.sampler = fresh
        params = dict[str, Any]()
        for key, distribution in self.distributions.items():
            if self.method.uses(key, self.method.point(params)):
                params[key] = _suggest(asked, key, distribution)
        return params

    @cached_property
    def _first_tpe(self) -> TPESampler:
        """It remembers which parameters all trials share. A new one would read every trial."""
        return TPESampler(constant_liar=False)

    def _ask_again(self, trial: Trial, stored: Sequence[Trial]) -> None:
        """An unseeded sampler now draws another point, so the stored one is written over it."""
        asked = self._begin(stored)
        for key, value in trial.params.items():
            among = self.distributions[key]
            if self._own and self._grid is None:
                _suggest(asked, key, among)
            place = self._id(trial.number)
            self._storage.set_trial_param(place, key, among.to_internal_repr(value), among)

    def _id(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(0, number)

    def _seed_of(self, *number: int) -> int:
        return int(np.random.SeedSequence([*self._seed, *number]).generate_state(1)[0])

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


def _is_pruned(trial: optuna.Trial, reports: Reports) -> bool:
    for step, value in reports:
        trial.report(value, step)
        if trial.should_prune():
            return True
    return False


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
