"""A sweep from start to end: search, score on the test rows, write up."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zlib import crc32

from gbbench.data.dataset import Dataset
from gbbench.data.readers.summary import describe
from gbbench.errors import InputError
from gbbench.files import replacing
from gbbench.studies.progress import Meter
from gbbench.studies.sweeps.auto import score_auto
from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.sweeps.plan import SweepPlan, plan_sweep
from gbbench.studies.sweeps.records import Records
from gbbench.studies.sweeps.result import MODEL_FILE, TRIALS_FILE, SweepResult, Writer
from gbbench.studies.sweeps.resuming import config_of_another_version, open_journal, vouch_for
from gbbench.studies.tuning.fitting import keeping_folds
from gbbench.studies.tuning.journal import claimed
from gbbench.studies.tuning.mirror import Mirror
from gbbench.studies.tuning.sampling import Trial
from gbbench.studies.tuning.search import Search
from gbbench.workers.executor import Executor


def run_sweep(
    config: SweepConfig,
    data: Dataset | None,
    folder: Path | None,
    executor: Executor,
    mirror: Mirror,
    shown: bool,
    threads: int | None,
) -> SweepResult:
    plan = plan_sweep(config, data, config_of_another_version(folder))
    mirror.connect()
    with claimed(folder, TRIALS_FILE) as storage, keeping_folds():
        journal = open_journal(plan, storage, folder)
        problem = executor.share(replace(plan.problem, threads=threads))
        search = Search(plan.sampler, journal, executor, problem, len(plan.problem.splits.folds))
        records, writer = Records(plan, search, folder), Writer(plan, search, folder)
        is_current = vouch_for(writer)
        journal.note("config", plan.config.plain())
        mirror.send(parent := records.parent("RUNNING"))
        for trial in journal.trials:
            mirror.send(records.child(trial))
        try:
            fresh = None
            if is_current:
                _search(plan, search, records, mirror, shown)
                fresh = _test(search, folder, with_auto=plan.config.auto and folder is not None)
            result = writer.finish(fresh)
        except BaseException as error:
            mirror.send(parent.stopped_by(error))
            with suppress(OSError):  # a full disk must not hide the first error
                writer.write_trials()
            raise
        if mirror.is_enabled:  # packing the model takes time
            mirror.send(records.parent("FINISHED", result))
        return result


def _search(plan: SweepPlan, search: Search, records: Records, mirror: Mirror, shown: bool) -> None:
    config, trials = plan.config, search.journal.trials
    total = min(config.most_trials, plan.sampler.size)
    meter = Meter(config.name, total if math.isfinite(total) else None, len(trials), shown)

    best = search.best()

    def report(trial: Trial) -> None:
        mirror.send(records.child(trial))
        nonlocal best
        best = search.best([best, trial] if best else [trial])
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
    with meter:
        search.executor.drive([search.run(total, config.timeout or math.inf, report)])


def _test(search: Search, folder: Path | None, with_auto: bool) -> bytes | None:
    """Score the best trial, the defaults and `auto` on the test rows, unless that has been done.

    Returns the model's file, if it was fitted now.
    """
    best, journal = search.best(), search.journal
    if best is None:
        if not (errors := [t.outcome.error for t in journal.trials if t.outcome.error]):
            raise InputError("Every trial was pruned. Give the pruner milder settings.")
        ended = "failed" if len(errors) == len(journal.trials) else "failed or was pruned"
        raise InputError(f"Every trial {ended}. The first: {errors[0]}")
    kept = []

    def keep(model: bytes) -> None:
        kept.append(model)
        if folder:
            with replacing(folder / MODEL_FILE) as draft:
                draft.write_bytes(model)
            journal.note("model", crc32(model))

    jobs = []
    if not search.passed(best) or (folder and not (folder / MODEL_FILE).exists()):
        jobs.append(search.test(best, keep))
    elif folder and journal.notes.get("model") not in (
        None,
        crc32((folder / MODEL_FILE).read_bytes()),
    ):
        raise InputError(f"{folder / MODEL_FILE} is not this sweep's model. Move it elsewhere.")
    if not search.passed(None):
        jobs.append(search.test(None))
    if with_auto:
        jobs.append(score_auto(search))
    search.executor.drive(jobs)
    if (refit := search.tested(best)) and refit.error:
        raise InputError(f"The refit of the best trial, {best.number}, failed: {refit.error}")
    return kept[0] if kept else None
