"""The search: keep trials in flight, and store each in order as it comes back."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from gbbench.studies.tuning.fitting import TrialResult, cross_validate, fit_and_test
from gbbench.studies.tuning.flight import Flight, InStages
from gbbench.studies.tuning.journal import Journal
from gbbench.studies.tuning.method import Method
from gbbench.studies.tuning.pruning import ByRound
from gbbench.studies.tuning.sampling import Sampler, Trial
from gbbench.workers.executor import Executor, Job, WorkerDied, any_of


@dataclass(frozen=True)
class Search:
    sampler: Sampler
    journal: Journal
    executor: Executor
    problem: Any  # as shared with the executor
    folds: int
    test_others: Collection[str] = ()  # the further metrics that a test must have

    @property
    def method(self) -> Method:
        return self.sampler.method

    def run(
        self,
        trials: float,
        timeout: float = math.inf,
        report: Callable[[Trial], None] | None = None,
        is_spent: Callable[[Sequence[Trial]], bool] = lambda _: False,
    ) -> Job[None]:
        """Go on until the journal has `trials` trials, has taken `timeout` seconds in all, or
        holds trials by which some other budget `is_spent`."""
        stored, sampler = self.journal.trials, self.sampler
        began = time.monotonic() - (stored[-1].elapsed if stored else 0)
        flying: deque[Flight] = deque()
        while True:
            number = len(stored) + len(flying)
            in_time = number == 0 or time.monotonic() - began < timeout
            while not in_time and len(stored) + len(flying) > 1 and flying and flying[-1].cancel():
                flying.pop()
            is_wanted = in_time and number < min(trials, sampler.size) and not is_spent(stored)
            unjudged = [
                (n, each) for n, each in enumerate(flying, len(stored)) if each.awaits_verdict
            ]
            if flying and flying[0].has_landed:
                flight = flying.popleft()
                trial = Trial(len(stored), flight.params, flight.result(), time.monotonic() - began)
                self.journal.add(trial, sampler.frozen(trial))
                if report:
                    report(trial)
            elif (
                unjudged
                and isinstance(oldest := unjudged[0][1], InStages)
                and oldest.calls[0].done()
            ):
                oldest.judge(partial(sampler.lets_go_on, unjudged[0][0], stored=stored))
            elif is_wanted and len(flying) < sampler.config.parallel:
                if (params := sampler.ask(number, stored)) is not None:
                    flying.append(self._launched(number, params))
            elif flying:
                unfinished = [call for call in flying[0].calls if not call.done()] or flying[
                    0
                ].calls
                yield any_of([unfinished[0], *(each.calls[0] for _, each in unjudged[:1])])
            else:
                return

    def _launched(self, number: int, params: dict[str, Any]) -> Flight:
        referee = self.sampler.referee(number, self.journal.trials)
        fit = self.problem, self.method.library, self.method.parameters_of(params)
        if isinstance(referee, ByRound):
            return InStages(params, self.executor, fit, self.folds, referee)
        return Flight(params, self.executor.submit(cross_validate, *fit, referee))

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
        return self.method.refit(trial.params, trial.outcome.mean_rounds)

    def tested(self, trial: Trial | None) -> TrialResult | None:
        """The stored outcome on the test rows of a trial, or for None of the defaults."""
        stored = self.journal.notes.get(_test_key(trial))
        return TrialResult(**stored) if stored else None

    def passed(self, trial: Trial | None) -> bool:
        outcome = self.tested(trial)
        return bool(outcome and not outcome.error and outcome.others.keys() >= {*self.test_others})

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


def _test_key(trial: Trial | None) -> str:
    return "test of defaults" if trial is None else f"test of trial {trial.number}"
