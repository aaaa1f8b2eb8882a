"""What workers do: cross-validate one setting, or fit it once and score it on the test rows."""

import math
import threading
import time
import traceback
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean
from typing import Any, Literal

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.splits import Splits
from gbbench.environment import code_version
from gbbench.errors import InputError
from gbbench.estimators import used_parameters
from gbbench.registry import resolve
from gbbench.studies.models import OURS, build_model, fit_arguments, fitted, prepared, score
from gbbench.studies.stopwatch import Stopwatch
from gbbench.threads import thread_count
from gbbench.workers.scratch import ScratchFolder

CURVE_POINTS = 50
WARM_UP_ROWS = 300
PROBLEMS_KEPT = 3  # prepared folds are copies of the data, so a worker keeps few

_local = threading.local()


@dataclass(frozen=True)
class Problem:
    data: Dataset
    splits: Splits
    metric: Any  # of the folds, which stops the fits and chooses among them
    test_metric: Any
    threads: int | None = None  # for a fit that sets no `n_jobs`; None is the worker's share
    warm_up: bool = False  # keep the loading of a library out of the times
    key: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class TrialResult:
    """Of one setting: over the folds, or on the test rows."""

    state: Literal["COMPLETE", "PRUNED", "FAIL"]
    scores: list[float] = field(default_factory=list)  # one a fold
    rounds: list[int] = field(default_factory=list)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    seconds: float = 0.0  # of preparing and fitting, but not of scoring
    cpu_seconds: float | None = None  # of the same work; None for a failure, and in format 1
    threads: int | None = None
    error: str | None = None
    trace: str | None = None
    started: float = field(default_factory=time.time)
    code_version: str = field(default_factory=code_version)

    @property
    def score(self) -> float | None:
        return fmean(self.scores) if self.state == "COMPLETE" else None

    @property
    def mean_rounds(self) -> int | None:
        return max(1, round(fmean(self.rounds))) if self.rounds else None

    @classmethod
    def failure(cls, error: BaseException) -> "TrialResult":
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        trace = "".join(traceback.format_exception(error))
        return cls("FAIL", error=kind + " ".join(str(error).split())[:500], trace=trace[-4000:])


def cross_validate(
    problem: Problem, library: str, parameters: Mapping[str, Any], bars: Sequence[float] = ()
) -> TrialResult:
    """Stop after fold k if the mean score so far is worse than `bars[k]`."""
    started, watch = time.time(), _stopwatch(problem, parameters)
    scores: list[float] = []
    rounds, histories = [], []
    try:
        metric = resolve("metric", problem.metric)
        _warm_up(problem, library, parameters)
        sign = -1 if metric.greater_is_better else 1
        for index, model in enumerate(_fitted_folds(problem, library, parameters, watch)):
            history = model.history_.get("valid", {})
            recorded = library == OURS and history and "eval_metric" not in parameters
            if recorded:
                scores.append(_finite(next(iter(history.values()))[model.n_rounds_ - 1]))
            else:
                valid = problem.data.take(problem.splits.folds[index][1])
                scores.append(_finite(score(model, valid, metric)))
            rounds.append(int(model.n_rounds_))
            histories.append(history)
            if index < len(bars) and sign * fmean(scores) > sign * bars[index]:
                break
    except Exception as error:
        return TrialResult.failure(error)
    state: Any = "COMPLETE" if len(scores) == len(problem.splits.folds) else "PRUNED"
    spent = watch.wall, watch.cpu, watch.threads
    return TrialResult(state, scores, rounds, _mean_curves(histories), *spent, started=started)


def opening(problem: Problem, parameters: Mapping[str, Any], folds: int, step: int) -> TrialResult:
    """The curves of one of our trials as far as round `step`, over its first `folds` folds."""
    cut_short = {**parameters, "callbacks": [lambda progress: progress.round >= step]}
    models = _fitted_folds(problem, OURS, cut_short, _stopwatch(problem, parameters))
    try:
        histories = [model.history_["valid"] for model in islice(models, folds)]
    except Exception as error:
        return TrialResult.failure(error)
    return TrialResult("PRUNED", curves=_mean_curves(histories))


def fit_and_test(
    problem: Problem, library: str, parameters: Mapping[str, Any], keep_model: bool = False
) -> tuple[TrialResult, bytes]:
    """The outcome on the test rows of a fit on all the others, and the model's file if asked."""
    try:
        _warm_up(problem, library, parameters)
        model, watch = model_for(problem, library, parameters), _stopwatch(problem, parameters)
        rows, started = fit_arguments(problem.data.take(problem.splits.tuning)), time.time()
        with watch.running():
            model.fit(**rows)
        found = _finite(score(model, problem.data.take(problem.splits.test), problem.test_metric))
        spent = watch.wall, watch.cpu, watch.threads
        outcome = TrialResult(
            "COMPLETE", [found], [int(model.n_rounds_)], {}, *spent, started=started
        )
        if not keep_model:
            return outcome, b""
        model.schema_.layout = problem.data.layout
        with ScratchFolder() as scratch:
            model.save(file := scratch.path / "model.gbb")
            return outcome, file.read_bytes()
    except Exception as error:
        return TrialResult.failure(error), b""


def _fitted_folds(
    problem: Problem, library: str, parameters: Mapping[str, Any], watch: Stopwatch
) -> Iterator[Any]:
    every = math.ceil((parameters.get("n_estimators") or 1) / CURVE_POINTS)
    thinning = {"every": every} if library == OURS else {}
    for index in range(len(problem.splits.folds)):
        model = _watching(problem, library, parameters)
        with watch.running():
            model.fit_prepared(_fold(problem, library, model, index), **thinning)
        yield model


def model_for(problem: Problem, library: str, parameters: Mapping[str, Any]) -> Any:
    if problem.threads and (
        library != OURS or "n_jobs" in used_parameters(parameters.get("booster"))
    ):
        parameters = {"n_jobs": problem.threads, **parameters}
    return build_model(library, problem.data.task, parameters)


def _stopwatch(problem: Problem, parameters: Mapping[str, Any]) -> Stopwatch:
    return Stopwatch(thread_count(parameters.get("n_jobs", problem.threads)))


def _warm_up(problem: Problem, library: str, parameters: Mapping[str, Any]) -> None:
    """Two rounds on a few rows, the first time that a worker meets a kind of model."""
    kind = repr([problem.data.name, library, sorted(parameters), parameters.get("booster")])
    if problem.warm_up and kind not in (warm := vars(_local).setdefault("warm", set())):
        warm.add(kind)
        rows = problem.splits.tuning
        few = problem.data.take(rows[:: 1 + len(rows) // WARM_UP_ROWS])
        with suppress(Exception):  # the real fit will say what is wrong
            fitted(model_for(problem, library, {**parameters, "n_estimators": 2}), few, few)


def _watching(problem: Problem, library: str, parameters: Mapping[str, Any]) -> Any:
    """A model that records, and stops on, the study's metric, where its library has that metric."""
    with suppress(InputError):
        return model_for(problem, library, {"eval_metric": problem.metric, **parameters})
    return model_for(problem, library, parameters)


def _fold(problem: Problem, library: str, model: Any, index: int) -> Any:
    recent = vars(_local).setdefault("folds", {})
    folds = recent[problem.key, library] = recent.pop((problem.key, library), {})
    if len(recent) > PROBLEMS_KEPT:
        del recent[next(iter(recent))]
    if index not in folds:
        folds[index] = prepared(model, *map(problem.data.take, problem.splits.folds[index]))
    return folds[index]


@contextmanager
def keeping_folds() -> Iterator[None]:
    try:
        yield
    finally:
        vars(_local).clear()


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise InputError(f"The score is {value}.")
    return float(value)


def _mean_curves(histories: list[dict[str, Any]]) -> dict[str, list[tuple[int, float]]]:
    return {name: _mean_curve([each[name] for each in histories]) for name in histories[0]}


def _mean_curve(curves: list[Sequence[float]]) -> list[tuple[int, float]]:
    """The mean over folds at evenly spaced rounds. A fold that stopped keeps its last value."""
    measured = np.flatnonzero(~np.isnan(max(curves, key=len)))
    places = np.linspace(0, len(measured) - 1, min(len(measured), CURVE_POINTS))
    steps = measured[places.round().astype(int)]
    means = np.mean([np.take(curve, steps, mode="clip") for curve in curves], axis=0)
    return list(zip(steps.tolist(), means.tolist(), strict=True))
