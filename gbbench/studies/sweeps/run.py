"""A sweep from start to end: search, score on the test rows, write up."""

import math
import time
import uuid
from pathlib import Path
from typing import Any

import optuna

from gbbench.data.dataset import Dataset
from gbbench.data.summary import describe
from gbbench.errors import InputError
from gbbench.files import replacing
from gbbench.studies.executor import Executor
from gbbench.studies.progress import Meter
from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.sweeps.plan import Plan, differences, plan_sweep
from gbbench.studies.sweeps.records import Records
from gbbench.studies.sweeps.result import MODEL_FILE, TRIALS_FILE, SweepResult, Writer
from gbbench.studies.tuning.fitting import forget_folds
from gbbench.studies.tuning.journal import Journal, claimed
from gbbench.studies.tuning.mirror import Mirror
from gbbench.studies.tuning.sampling import Trial
from gbbench.studies.tuning.search import Search


def run_sweep(
    config: SweepConfig,
    data: Dataset | None,
    folder: Path | None,
    executor: Executor,
    mirror: Mirror,
    shown: bool,
) -> SweepResult:
    plan = plan_sweep(config, data)
    with claimed(folder, TRIALS_FILE) as storage:
        journal = _open_journal(plan, storage, folder)
        search = Search(plan.sampler, journal, executor, executor.share(plan.problem))
        records, writer = Records(plan, search, folder), Writer(plan, search, folder)
        mirror.send(parent := records.parent("RUNNING"))
        for trial in journal.trials:
            mirror.send(records.child(trial))
        try:
            _search(plan, search, records, mirror, shown)
            _test(search, folder)
            result = writer.finish()
        except BaseException as error:
            writer.write_trials()
            mirror.send(parent.stopped_by(error))
            raise
        mirror.send(records.parent("FINISHED", result))
        return result


def _open_journal(plan: Plan, storage: Any, folder: Path | None) -> Journal:
    # Read from the folder, so that a sweep whose folder was renamed still resumes.
    (name,) = optuna.get_all_study_names(storage) or [plan.config.name]
    journal = Journal(storage, name, plan.sampler.maximise)
    changed = differences(plan.identity, journal.notes.get("identity", plan.identity))
    if any(trial.outcome.state == "COMPLETE" for trial in journal.trials):
        if changed:
            raise InputError(
                f"The sweep in {folder} was started with other settings or data (changed: "
                f"{changed}). Give this one another name, or delete that folder."
            )
    elif changed or journal.trials:  # only failures, so there is nothing to lose
        optuna.delete_study(study_name=name, storage=storage)
        journal = Journal(storage, name, plan.sampler.maximise)
    if "identity" not in journal.notes:
        journal.note("key", uuid.uuid4().hex)
        journal.note("started", time.time())
        journal.note("identity", plan.identity)
    journal.note("config", plan.config.plain())
    return journal


def _search(plan: Plan, search: Search, records: Records, mirror: Mirror, shown: bool) -> None:
    config, trials = plan.config, search.journal.trials
    total = min(config.most_trials, plan.sampler.size)
    meter = Meter(config.name, total if math.isfinite(total) else None, len(trials), shown)

    def report(trial: Trial) -> None:
        mirror.send(records.child(trial))
        best = search.best()
        status = f"best {plan.metric_name} {best.outcome.score:.5g}" if best else ""
        if trial.outcome.error:
            meter.say(f"Trial {trial.number} failed: {trial.outcome.error}")
        elif trial is best:
            meter.say(f"Trial {trial.number}: {status}")
        meter.advance(status=status)

    for line in describe(plan.problem.data):
        meter.say(line)
    if trials:
        meter.say(f"Resuming after {len(trials)} trials.")
    try:
        with meter:
            search.executor.drive([search.run(total, config.timeout or math.inf, report)])
    finally:
        forget_folds()


def _test(search: Search, folder: Path | None) -> None:
    """Score the best trial and the defaults on the test rows, unless that has been done."""
    best, journal = search.best(), search.journal
    if best is None:
        raise InputError(f"Every trial failed. The first: {journal.trials[0].outcome.error}")

    def keep(model: bytes) -> None:
        assert folder is not None
        with replacing(folder / MODEL_FILE) as draft:
            draft.write_bytes(model)

    jobs = []
    if not search.passed(best) or (folder and not (folder / MODEL_FILE).exists()):
        jobs.append(search.test(best, keep if folder else None))
    if not search.passed(None):
        jobs.append(search.test(None))
    search.executor.drive(jobs)
    if (refit := search.tested(best)) and refit.error:
        raise InputError(f"The refit of the best trial, {best.number}, failed: {refit.error}")
