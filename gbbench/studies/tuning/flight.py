"""A trial between being asked for and being stored."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from gbbench.studies.tuning.fitting import FoldResult, TrialResult, combined, fit_fold
from gbbench.studies.tuning.pruning import Referee
from gbbench.workers.executor import Executor, WorkerDied


class Flight:
    """One call, which cross-validates."""

    awaits_verdict = False

    def __init__(self, params: dict[str, Any], call: Future[Any]) -> None:
        self.params, self.calls = params, [call]

    @property
    def has_landed(self) -> bool:
        return not self.awaits_verdict and all(call.done() for call in self.calls)

    def cancel(self) -> bool:
        return self.calls[0].cancel()

    def result(self) -> TrialResult:
        return result_of(self.calls[0])


class InStages(Flight):
    """The first fold, a verdict, and then the other folds side by side: few trials get so far,
    and the next ones wait for them."""

    awaits_verdict = True

    def __init__(
        self,
        params: dict[str, Any],
        executor: Executor,
        fit: tuple[Any, ...],
        folds: int,
        referee: Referee,
    ) -> None:
        super().__init__(params, executor.submit(fit_fold, *fit, 0, referee))
        self._executor, self._fit, self._folds = executor, fit, folds

    def judge(self, lets_go_on: Callable[[list[tuple[int, float]]], bool]) -> None:
        first = self._first()
        if lets_go_on(first.reports if first else []) and first and not first.was_pruned:
            others = range(1, self._folds)
            self.calls += [self._executor.submit(fit_fold, *self._fit, fold) for fold in others]
        self.awaits_verdict = False

    def result(self) -> TrialResult:
        folds = list(map(result_of, self.calls))
        if failures := [fold for fold in folds if isinstance(fold, TrialResult)]:
            first = self._first()
            return replace(failures[0], reports=first.reports if first else [])
        return combined(folds, self._folds)

    def _first(self) -> FoldResult | None:
        return first if isinstance(first := result_of(self.calls[0]), FoldResult) else None


def result_of(future: Future[Any]) -> Any:
    """A trial that kills its workers has failed, like one that raises."""
    try:
        return future.result()
    except WorkerDied as error:
        return TrialResult.failure(error)
