"""What workers do: cross-validate one setting, or fit it once and score it on the test rows."""

import math
import threading
import time
import traceback
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, cast

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.rows import Selection
from gbbench.data.splits import Splits, blocks
from gbbench.environment import code_version
from gbbench.errors import InputError
from gbbench.estimators import used_parameters
from gbbench.studies.models import (
    OURS,
    Library,
    Predictions,
    build_model,
    count_leaves,
    fitted,
    prepared,
)
from gbbench.studies.stopwatch import Stopwatch
from gbbench.studies.tuning.pruning import Referee
from gbbench.threads import thread_count
from gbbench.workers.scratch import ScratchFolder

CURVE_POINTS = 50
WARM_UP_ROWS = 300
LEAVES, SECONDS = "n_leaves", "seconds"  # the objectives that are not metrics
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
    # What else is measured, by name: metrics, and in the folds also LEAVES and SECONDS.
    others: dict[str, Any] = field(default_factory=dict)
    test_others: dict[str, Any] = field(default_factory=dict)
    own_test: Dataset | None = None  # the user's, in place of the rows `splits.test`
    jackknife: bool = False  # also score the test rows less each block
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def test_rows(self) -> Dataset:
        return self.own_test or self.data.take(self.splits.test)


@dataclass(frozen=True)
class TrialResult:
    """Of one setting: over the folds, or on the test rows."""

    state: Literal["COMPLETE", "PRUNED", "FAIL"]
    scores: list[float] = field(default_factory=list)  # one for each fold that was finished
    rounds: list[int] = field(default_factory=list)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    seconds: float = 0.0  # of preparing and fitting, but not of scoring
    cpu_seconds: float | None = None  # of the same work; None for a failure, and in format 1
    threads: int | None = None
    others: dict[str, float | None] = field(default_factory=dict)  # None: undefined on the test
    reports: list[tuple[int, float]] = field(default_factory=list)  # to the pruner: step and value
    left_out: list[float] = field(default_factory=list)  # the test score without each block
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


@dataclass(frozen=True)
class FoldResult:
    score: float | None  # None if the fit was pruned
    rounds: int
    history: dict[str, list[float]]
    others: dict[str, float]
    reports: list[tuple[int, float]]
    was_pruned: bool  # in this fit, or after it
    watch: Stopwatch
    started: float


def cross_validate(
    problem: Problem,
    library: Library,
    parameters: Mapping[str, Any],
    referee: Referee | None = None,
) -> TrialResult:
    """The scores of the folds, as far as `referee` lets the trial go."""
    folds: list[FoldResult] = []
    count = len(problem.splits.folds)
    while len(folds) < count and not (folds and folds[-1].was_pruned):
        if isinstance(
            fold := fit_fold(problem, library, parameters, len(folds), referee), TrialResult
        ):
            return fold
        folds.append(fold)
    return combined(folds, count)


def fit_fold(
    problem: Problem,
    library: Library,
    parameters: Mapping[str, Any],
    index: int,
    referee: Referee | None = None,
) -> FoldResult | TrialResult:
    """A fold's result, or the trial's failure."""
    try:
        return _fold_result(problem, library, parameters, index, referee or Referee())
    except Exception as error:
        return TrialResult.failure(error)


def _fold_result(
    problem: Problem, library: Library, parameters: Mapping[str, Any], index: int, referee: Referee
) -> FoldResult:
    _warm_up(problem, library, parameters, index)
    started, watch = time.time(), _stopwatch(problem, parameters)
    if library == OURS and index == 0 and (callbacks := referee.callbacks(parameters)):
        parameters = {**parameters, "callbacks": callbacks}
    model = _fitted_fold(problem, library, parameters, index, watch)
    history, rounds = model.history_.get("valid", {}), int(model.n_rounds_)
    score, others = None, {}
    if not referee.has_pruned:
        recorded = library == OURS and history and "eval_metric" not in parameters
        if problem.others or not recorded:
            valid = Predictions(model, problem.data.take(problem.splits.folds[index][1]))
            others = _other_objectives(problem, model, valid)
        curve = next(iter(history.values()), ())
        score = _finite(curve[rounds - 1] if recorded else valid.score(problem.metric))
        referee.after_fold(score, is_last=index + 1 == len(problem.splits.folds))
    return FoldResult(
        score, rounds, history, others, referee.reports, referee.has_pruned, watch, started
    )


def combined(folds: Sequence[FoldResult], count: int) -> TrialResult:
    """A trial's result. With fewer than `count` scores, it was pruned."""
    scores = [fold.score for fold in folds if fold.score is not None]
    return TrialResult(
        "COMPLETE" if len(scores) == count else "PRUNED",
        scores,
        [fold.rounds for fold in folds],
        _mean_curves([fold.history for fold in folds]),
        seconds=sum(fold.watch.wall for fold in folds),
        cpu_seconds=sum(fold.watch.cpu for fold in folds),
        threads=folds[0].watch.threads,
        others={name: fmean(fold.others[name] for fold in folds) for name in folds[0].others},
        reports=folds[0].reports,
        started=folds[0].started,
    )


def _other_objectives(problem: Problem, model: Any, valid: Predictions) -> dict[str, float]:
    return {
        name: count_leaves(model) if name == LEAVES else _finite(valid.score(metric))
        for name, metric in problem.others.items()
        if name != SECONDS
    }


def opening(problem: Problem, parameters: Mapping[str, Any], folds: int, step: int) -> TrialResult:
    """The curves of one of our trials as far as round `step`, over its first `folds` folds."""
    cut_short = {**parameters, "callbacks": [lambda progress: progress.round >= step]}
    try:
        models = (_fitted_fold(problem, OURS, cut_short, n, Stopwatch(1)) for n in range(folds))
        histories = [model.history_["valid"] for model in models]
    except Exception as error:
        return TrialResult.failure(error)
    return TrialResult("PRUNED", curves=_mean_curves(histories))


def fit_and_test(
    problem: Problem, library: Library, parameters: Mapping[str, Any], keep_model: bool = False
) -> tuple[TrialResult, bytes]:
    """The outcome on the test rows of a fit on all the others, and the model's file if asked."""
    try:
        _warm_up(problem, library, parameters)
        model, watch = model_for(problem, library, parameters), _stopwatch(problem, parameters)
        rows, started = problem.data.take(problem.splits.tuning), time.time()
        with watch.running():
            fitted(model, rows)
        test = Predictions(model, test_rows := problem.test_rows())
        masks = blocks(test_rows, problem.splits.kind) if problem.jackknife else []
        left_out = [_if_defined(test, problem.test_metric, ~mask) for mask in masks]
        outcome = TrialResult(
            "COMPLETE",
            [_finite(test.score(problem.test_metric))],
            [int(model.n_rounds_)],
            seconds=watch.wall,
            cpu_seconds=watch.cpu,
            threads=watch.threads,
            others={name: _if_defined(test, each) for name, each in problem.test_others.items()},
            left_out=[] if None in left_out else cast(list[float], left_out),
            started=started,
        )
        if not keep_model:
            return outcome, b""
        model.schema_.layout = problem.data.layout
        with ScratchFolder() as scratch:
            model.save(file := scratch.path / "model.gbb")
            return outcome, file.read_bytes()
    except Exception as error:
        return TrialResult.failure(error), b""


def _if_defined(test: Predictions, metric: Any, part: Selection = slice(None)) -> float | None:
    try:
        return _finite(test.score(metric, part))
    except (ValueError, ArithmeticError):
        return None


def _fitted_fold(
    problem: Problem, library: Library, parameters: Mapping[str, Any], index: int, watch: Stopwatch
) -> Any:
    every = math.ceil((parameters.get("n_estimators") or 1) / CURVE_POINTS)
    thinning = {"every": every} if library == OURS else {}
    model = _watching(problem, library, parameters)
    with watch.running():
        return model.fit_prepared(_fold(problem, library, model, index), **thinning)


def model_for(problem: Problem, library: Library, parameters: Mapping[str, Any]) -> Any:
    if problem.threads and (
        library != OURS or "n_jobs" in used_parameters(parameters.get("booster"))
    ):
        parameters = {"n_jobs": problem.threads, **parameters}
    return build_model(library, problem.data.task, parameters)


def _stopwatch(problem: Problem, parameters: Mapping[str, Any]) -> Stopwatch:
    return Stopwatch(thread_count(parameters.get("n_jobs", problem.threads)))


def _warm_up(
    problem: Problem, library: Library, parameters: Mapping[str, Any], fold: int | None = None
) -> None:
    """Keep out of a trial's time what only the first one on a worker has to do."""
    if SECONDS in problem.others and fold is not None:  # binning, or that trial would lose for it
        _fitted_fold(problem, library, {**parameters, "n_estimators": 1}, fold, Stopwatch(1))
    if not problem.warm_up:
        return
    kind = repr([problem.data.name, library, sorted(parameters), parameters.get("booster")])
    if kind not in (warm := vars(_local).setdefault("warm", set())):
        warm.add(kind)
        rows = problem.splits.tuning
        few = problem.data.take(rows[:: 1 + len(rows) // WARM_UP_ROWS])
        with suppress(Exception):  # the real fit will say what is wrong
            short = {"n_estimators": 2} if isinstance(library, str) else {}
            fitted(model_for(problem, library, {**parameters, **short}), few, few)


def _watching(problem: Problem, library: Library, parameters: Mapping[str, Any]) -> Any:
    """A model that records, and stops on, the study's metric, where its library has that metric."""
    if isinstance(library, str):
        with suppress(InputError):
            # In a list it stops several targets together, as the refit will.
            return model_for(problem, library, {"eval_metric": [problem.metric], **parameters})
    return model_for(problem, library, parameters)


def _fold(problem: Problem, library: Library, model: Any, index: int) -> Any:
    recent = vars(_local).setdefault("folds", {})
    key = problem.key, library, repr(getattr(model, "categorical_features", None))
    folds = recent[key] = recent.pop(key, {})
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
    rounds = np.arange(max(map(len, curves)))
    means = np.mean([np.take(curve, rounds, mode="clip") for curve in curves], axis=0)
    measured = np.flatnonzero(~np.isnan(means))
    places = np.linspace(0, len(measured) - 1, min(len(measured), CURVE_POINTS))
    steps = measured[places.round().astype(int)]
    return list(zip(steps.tolist(), means[steps].tolist(), strict=True))
