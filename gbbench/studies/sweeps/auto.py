"""What `auto` scores on a sweep's test rows, with no tuning."""

from dataclasses import asdict, replace

from gbbench.environment import code_version
from gbbench.studies.models import OURS
from gbbench.studies.tuning.fitting import TrialResult, fit_and_test
from gbbench.studies.tuning.search import Search
from gbbench.workers.executor import Job, WorkerDied

_NOTE = "test of auto"


def stored_auto(search: Search) -> TrialResult | None:
    stored = search.journal.notes.get(_NOTE)
    return TrialResult(**stored) if stored else None


def score_auto(search: Search) -> Job[None]:
    """With the sweep's loss and constraints. No trial vouches for another version's recipe."""
    stored = stored_auto(search)
    if stored and not stored.error and stored.code_version == code_version():
        return
    shared = {k: v for k, v in search.method.model.items() if k.partition(".")[0] != "booster"}
    parameters = replace(search.method, model=shared | {"booster": "auto"}).defaults
    yield (future := search.executor.submit(fit_and_test, search.problem, OURS, parameters))
    try:
        outcome = future.result()[0]
    except WorkerDied as error:
        outcome = TrialResult.failure(error)
    search.journal.note(_NOTE, asdict(outcome))
