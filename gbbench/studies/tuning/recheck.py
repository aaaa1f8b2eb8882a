"""Whether stored results belong to the code as it is now, found by computing some of them again.

No hash sees all that a fit depends on, and fits on toy data miss the branches that only the real
rows or settings reach. So the checks are parts of the study itself:

- the first rounds of every trial, which cover every setting and every tuning row;
- the whole of the best trial of each choice of components, which covers late rounds;
- the defaults on the test rows, which cover what the trials set and the rows that they never see;
- the trials that raised an error, which an edit may have mended.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gbbench.settings import PARTS
from gbbench.studies.models import OURS, Library
from gbbench.studies.tuning.fitting import (
    Problem,
    TrialResult,
    cross_validate,
    fit_and_test,
    opening,
)
from gbbench.studies.tuning.flight import result_of
from gbbench.studies.tuning.sampling import Trial
from gbbench.studies.tuning.search import Search
from gbbench.workers.executor import Job

TOLERANCE = 1e-6  # relative: above the rounding of another processor or of a rearranged formula
_ACCIDENTS = ("WorkerDied", "MemoryError", "OSError")  # failures that say nothing of the code


@dataclass(frozen=True)
class Check:
    subject: str
    stored: TrialResult
    call: tuple[Any, ...]  # a function that gives the outcome again, and its arguments


def checks(search: Search) -> list[Check]:
    """The quickest come first."""
    return [*_openings(search), *_whole_trials(search), *_defaults(search)]


def first_difference(search: Search, among: Sequence[Check]) -> Job[str | None]:
    """In words, the first stored result that no longer comes out."""
    if search.journal.directions != search.sampler.objectives.directions:
        return "the metric has changed its direction"
    for check in among:
        yield (future := search.executor.submit(*check.call))
        if difference := _difference(check.stored, result_of(future)):
            return f"{check.subject} {difference}"
    return None


def _openings(search: Search) -> Iterator[Check]:
    for trial in search.journal.trials if search.method.library == OURS else ():
        outcome = trial.outcome
        if steps := [step for step, _ in next(iter(outcome.curves.values()), [])]:
            step = next(filter(None, steps), 0)  # round 0 sees only the start value
            curves = {name: [(step, dict(curve)[step])] for name, curve in outcome.curves.items()}
            parameters = search.method.parameters_of(trial.params)
            call = opening, search.problem, parameters, len(outcome.rounds), step
            yield Check(f"trial {trial.number}", TrialResult("PRUNED", curves=curves), call)


def _whole_trials(search: Search) -> Iterator[Check]:
    alike: dict[Any, list[Trial]] = defaultdict(list)
    for trial in search.journal.trials:
        alike[tuple(trial.params.get(key) for key in PARTS)].append(trial)
    failed = [
        trial
        for trial in search.journal.trials
        if trial.outcome.error and not trial.outcome.error.startswith(_ACCIDENTS)
    ]
    library = search.method.library
    for trial in [*filter(None, map(search.best, alike.values())), *failed]:
        call = cross_validate, search.problem, library, search.method.parameters_of(trial.params)
        yield Check(f"trial {trial.number}", trial.outcome, call)


def _defaults(search: Search) -> Iterator[Check]:
    if (stored := search.tested(None)) and not stored.error:
        call = _tested, search.problem, search.method.library, search.parameters(None)
        yield Check("the untuned model", stored, call)


def _tested(problem: Problem, library: Library, parameters: Mapping[str, Any]) -> TrialResult:
    return fit_and_test(problem, library, parameters)[0]


def _difference(stored: TrialResult, fresh: TrialResult) -> str | None:
    if stored.error:
        return None if fresh.error else "failed, and now does not"
    if fresh.error:
        return f"now fails ({fresh.error})"
    now = _numbers(fresh)
    for place, then in _numbers(stored).items():
        if place not in now and place in (f"in {name}" for name in stored.others):
            continue  # a metric that is no longer asked for
        if place not in now:
            return f"no longer has a score {place}"
        if not math.isclose(then, now[place], rel_tol=TOLERANCE):
            return f"scored {then:.7g} {place}, and now {now[place]:.7g}"
    return None


def _numbers(outcome: TrialResult) -> dict[str, float]:
    numbers = {} if outcome.score is None else {"in the end": outcome.score}
    others = outcome.others.items() if numbers else ()
    numbers |= {f"in {name}": x for name, x in others if x is not None}
    for name, curve in outcome.curves.items():
        numbers |= {f"in round {step + 1} ({name})": value for step, value in curve}
    return {place: value for place, value in numbers.items() if not math.isnan(value)}
