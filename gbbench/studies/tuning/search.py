"""The search: keep trials in flight, and store each in order as it comes back."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from typing import Any

from gbbench.studies.models import refit_parameters
from gbbench.studies.tuning.fitting import TrialResult, cross_validate, fit_and_test
from gbbench.studies.tuning.journal import Journal
from gbbench.studies.tuning.method import Method
from gbbench.studies.tuning.sampling import Sampler, Trial
from gbbench.workers.executor import Executor, Job, WorkerDied


@dataclass(frozen=True)
class Search:
    sampler: Sampler
    journal: Journal
    executor: Executor
    problem: Any  # as shared with the executor

    @property
    def method(self) -> Method:
        return self.sampler.method

    def run(
        self,
        trials: float,
        timeout: float = math.inf,
        report: Callable[[Trial], None] | None = None,
    ) -> Job[None]:
        """Go on until the journal has `trials` trials, or has taken `timeout` seconds in all."""
        stored, method = self.journal.trials, self.method
        trials = min(trials, self.sampler.size)
        began = time.monotonic() - (stored[-1].elapsed if stored else 0)
        flying: deque[tuple[dict[str, Any], Future[TrialResult]]] = deque()
        while True:
            number = len(stored) + len(flying)
            in_time = number == 0 or time.monotonic() - began < timeout
            while (
                not in_time and len(stored) + len(flying) > 1 and flying and flying[-1][1].cancel()
            ):
                flying.pop()
            has_room = in_time and number < trials and len(flying) < self.sampler.config.parallel
            if has_room and not (flying and flying[0][1].done()):
                params = self.sampler.ask(number, stored)
                parameters = method.parameters_of(params)
                call = (self.problem, method.library, parameters, self.sampler.bars(number, stored))
                flying.append((params, self.executor.submit(cross_validate, *call)))
            elif flying:
                params, future = flying.popleft()
                yield future
                trial = Trial(len(stored), params, result_of(future), time.monotonic() - began)
                self.journal.add(trial, self.sampler.frozen(trial))
                if report:
                    report(trial)
            else:
                return

    def best(self, trials: Sequence[Trial] | None = None) -> Trial | None:
        """The best complete trial; among equals, the earliest."""
        sign = -1 if self.sampler.maximise else 1
        among = self.journal.trials if trials is None else trials
        scored = [(sign * s, t.number, t) for t in among if (s := t.outcome.score) is not None]
        return min(scored)[-1] if scored else None

    def parameters(self, trial: Trial | None) -> dict[str, Any]:
        """The settings for a fit on all tuning rows: a trial's, or for None the defaults."""
        if trial is None:
            return self.method.defaults
        return refit_parameters(self.method.parameters_of(trial.params), trial.outcome.mean_rounds)

    def tested(self, trial: Trial | None) -> TrialResult | None:
        """The stored outcome on the test rows of a trial, or for None of the defaults."""
        stored = self.journal.notes.get(_test_key(trial))
        return TrialResult(**stored) if stored else None

    def passed(self, trial: Trial | None) -> bool:
        return (outcome := self.tested(trial)) is not None and outcome.error is None

    def test(self, trial: Trial | None, keep: Callable[[bytes], None] | None = None) -> Job[None]:
        """Fit on all tuning rows, hand the model's file to `keep`, and store the test score."""
        call = (self.problem, self.method.library, self.parameters(trial), bool(keep))
        yield (future := self.executor.submit(fit_and_test, *call))
        try:
            outcome, model = future.result()
        except WorkerDied as error:
            outcome, model = TrialResult.failure(error), b""
        if keep and model:
            keep(model)
        self.journal.note(_test_key(trial), asdict(outcome))


def result_of(future: Future[TrialResult]) -> TrialResult:
    """A trial that kills its workers has failed, like one that raises."""
    try:
        return future.result()
    except WorkerDied as error:
        return TrialResult.failure(error)


def _test_key(trial: Trial | None) -> str:
    return "test of defaults" if trial is None else f"test of trial {trial.number}"
