"""What workers do: cross-validate one setting, or fit it once and score it on the test rows."""

import math
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.errors import InputError
from gbbench.metrics import default_metric
from gbbench.registry import resolve
from gbbench.studies.models import OURS, build_model, fit_arguments, score
from gbbench.studies.tuning.splits import Splits
from gbbench.tracking import code_version

CURVE_POINTS = 50
WARM_UP_ROWS = 300
PROBLEMS_KEPT = 3  # prepared folds are copies of the data, so a worker keeps few

_local = threading.local()


@dataclass(frozen=True)
class Problem:
    data: Dataset
    splits: Splits
    metric: Any
    warm_up: bool = False  # keep the loading of a library out of the times
    key: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class Outcome:
    state: Literal["COMPLETE", "PRUNED", "FAIL"]
    scores: list[float] = field(default_factory=list)  # one a fold
    rounds: list[int] = field(default_factory=list)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    seconds: float = 0.0  # of preparing and fitting, but not of scoring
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
    def failure(cls, error: BaseException) -> "Outcome":
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        trace = "".join(traceback.format_exception(error))
        return cls("FAIL", error=kind + " ".join(str(error).split())[:500], trace=trace[-4000:])


def chosen_metric(spec: Any, task: str) -> Any:
    metric = resolve("metric", spec or default_metric(task))
    if task not in metric.tasks:
        raise InputError(f"In metric: {metric.label} does not apply, as the task is {task}.")
    return metric


def cross_validate(
    problem: Problem, library: str, parameters: Mapping[str, Any], bars: Sequence[float] = ()
) -> Outcome:
    """Stop after fold k if the mean score so far is worse than `bars[k]`."""
    started, seconds = time.time(), 0.0
    scores: list[float] = []
    rounds, histories = [], []
    try:
        metric = resolve("metric", problem.metric)
        _warm_up(problem, library, parameters)
        every = math.ceil((parameters.get("n_estimators") or 1) / CURVE_POINTS)
        thinning = {"every": every} if library == OURS else {}
        sign = -1 if metric.greater_is_better else 1
        for index, (_, valid) in enumerate(problem.splits.folds):
            model = _watching(problem, library, parameters)
            clock = time.perf_counter()
            model.fit_prepared(_prepared(problem, library, model, index), **thinning)
            seconds += time.perf_counter() - clock
            history = model.history_.get("valid", {})
            recorded = library == OURS and history and "eval_metric" not in parameters
            if recorded:
                scores.append(_finite(next(iter(history.values()))[model.n_rounds_ - 1]))
            else:
                scores.append(_finite(score(model, problem.data.take(valid), metric)))
            rounds.append(int(model.n_rounds_))
            histories.append(history)
            if index < len(bars) and sign * fmean(scores) > sign * bars[index]:
                break
    except Exception as error:
        return Outcome.failure(error)
    state: Any = "COMPLETE" if len(scores) == len(problem.splits.folds) else "PRUNED"
    curves = {name: _mean_curve([each[name] for each in histories]) for name in histories[0]}
    return Outcome(state, scores, rounds, curves, seconds, started=started)


def fit_and_test(
    problem: Problem, library: str, parameters: Mapping[str, Any], keep_model: bool = False
) -> tuple[Outcome, bytes]:
    """The outcome on the test rows of a fit on all the others, and the model's file if asked."""
    try:
        _warm_up(problem, library, parameters)
        model = build_model(library, problem.data.task, parameters)
        rows, started = fit_arguments(problem.data.take(problem.splits.tuning)), time.time()
        clock = time.perf_counter()
        model.fit(**rows)
        seconds = time.perf_counter() - clock
        found = _finite(score(model, problem.data.take(problem.splits.test), problem.metric))
        outcome = Outcome("COMPLETE", [found], [int(model.n_rounds_)], {}, seconds, started=started)
        if not keep_model:
            return outcome, b""
        model.schema_.layout = problem.data.layout
        with tempfile.TemporaryDirectory() as folder:
            model.save(file := Path(folder, "model.gbb"))
            return outcome, file.read_bytes()
    except Exception as error:
        return Outcome.failure(error), b""


def _warm_up(problem: Problem, library: str, parameters: Mapping[str, Any]) -> None:
    """Two rounds on a few rows, the first time that a worker meets a kind of model."""
    kind = repr([problem.data.name, library, sorted(parameters), parameters.get("booster")])
    if problem.warm_up and kind not in (warm := vars(_local).setdefault("warm", set())):
        warm.add(kind)
        rows = problem.splits.tuning
        few = fit_arguments(problem.data.take(rows[:: 1 + len(rows) // WARM_UP_ROWS]))
        with suppress(Exception):  # the real fit will say what is wrong
            model = build_model(library, problem.data.task, {**parameters, "n_estimators": 2})
            model.fit(**few, eval_set=[few])


def _watching(problem: Problem, library: str, parameters: Mapping[str, Any]) -> Any:
    """A model that records, and stops on, the study's metric, where its library has that metric."""
    with suppress(InputError):
        watching = {"eval_metric": problem.metric, **parameters}
        return build_model(library, problem.data.task, watching)
    return build_model(library, problem.data.task, parameters)


def _prepared(problem: Problem, library: str, model: Any, index: int) -> Any:
    recent = vars(_local).setdefault("folds", {})
    folds = recent[problem.key, library] = recent.pop((problem.key, library), {})
    if len(recent) > PROBLEMS_KEPT:
        del recent[next(iter(recent))]
    if index not in folds:
        train, valid = map(fit_arguments, map(problem.data.take, problem.splits.folds[index]))
        folds[index] = model.prepare(**train, eval_set=[valid])
    return folds[index]


def forget_folds() -> None:
    vars(_local).clear()


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise InputError(f"The score is {value}.")
    return float(value)


def _mean_curve(curves: list[Sequence[float]]) -> list[tuple[int, float]]:
    """The mean over folds at evenly spaced rounds. A fold that stopped keeps its last value."""
    measured = np.flatnonzero(~np.isnan(max(curves, key=len)))
    places = np.linspace(0, len(measured) - 1, min(len(measured), CURVE_POINTS))
    steps = measured[places.round().astype(int)]
    means = np.mean([np.take(curve, steps, mode="clip") for curve in curves], axis=0)
    return list(zip(steps.tolist(), means.tolist(), strict=True))
