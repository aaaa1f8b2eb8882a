"""Taking up a sweep's folder, without mixing its trials with those of other settings or code."""

import math
import sys
from pathlib import Path
from typing import Any

import optuna

from gbbench.data.encoding.schema import Schema
from gbbench.environment import code_version
from gbbench.errors import InputError
from gbbench.model.file import load_model
from gbbench.studies.sweeps.plan import SweepPlan, differences
from gbbench.studies.sweeps.result import MODEL_FILE, Writer
from gbbench.studies.tuning.journal import STUDY_FILE, Journal, opened
from gbbench.studies.tuning.recheck import Check, checks, first_difference
from gbbench.studies.tuning.search import Search
from gbbench.workers.executor import Job


def config_of_another_version(folder: Path | None) -> dict[str, Any] | None:
    """The config of the results in `folder`, if another gbbench spelt out its defaults."""
    if folder is None or not (folder / STUDY_FILE).is_file():
        return None
    with opened(folder) as storage:
        for study in optuna.get_all_study_summaries(storage):
            has_results = study.best_trial or len(study.directions) > 1
            if has_results and study.user_attrs.get("version") != code_version():
                return study.user_attrs.get("config")
    return None


def open_journal(plan: SweepPlan, storage: Any, folder: Path | None) -> Journal:
    # Read from the folder, so that a sweep whose folder was renamed still resumes.
    name, *others = optuna.get_all_study_names(storage) or [plan.config.name]
    if others:
        raise InputError(f"The folder {folder} holds another kind of study. Choose another name.")
    journal = Journal(storage, name, plan.sampler.objectives)
    if any(trial.outcome.state == "COMPLETE" for trial in journal.trials):
        changed = differences(plan.identity, journal.notes["identity"])
        if changed and not (changed == "data" and _was_read_otherwise(plan, journal, folder)):
            raise InputError(
                f"The sweep in {folder} was started with other settings or data (changed: "
                f"{changed}). Give this one another name, or delete that folder."
            )
        return journal
    if "identity" in journal.notes:  # only failures, so there is nothing to lose
        optuna.delete_study(study_name=name, storage=storage)
        journal = Journal(storage, name, plan.sampler.objectives)
    journal.begin_run()
    journal.note("identity", plan.identity)
    return journal


def _was_read_otherwise(plan: SweepPlan, journal: Journal, folder: Path | None) -> bool:
    """Whether another gbbench found other features in the file, as the sweep's model shows."""
    if journal.is_of_this_version or folder is None or not (folder / MODEL_FILE).is_file():
        return False
    schemas = load_model(folder / MODEL_FILE)[0].schema, Schema.infer(plan.problem.data.X)
    then, now = ((s.names, {at: f.kind for at, f in s.typed.items()}) for s in schemas)
    return then != now


def vouch_for(writer: Writer) -> bool:
    """Whether the stored results belong to this code. If not, they may only be reported."""
    plan, journal = writer.plan, writer.search.journal
    if plan.identity["data"] != journal.notes["identity"]["data"]:
        cause: str | None = "other features are now read from its data"
    elif plan.outdated_metric:
        cause = "by default it would now get another metric"
    elif not (cause := _recheck(writer.search)):
        journal.confirm()
        return True
    has_plug_ins = plan.method.has_plug_ins(plan.metric_name)
    # The old scores are no answer to someone who has edited a loss and asks for its sweep.
    edited = has_plug_ins and journal.is_of_this_version
    changed = "plug-ins" if edited else "gbbench or plug-ins" if has_plug_ins else "gbbench"
    news = f"The sweep in {writer.folder} was made by other code (changed: {changed}): {cause}."
    if edited or not _is_finished(writer):
        writer.write_trials()
        raise InputError(
            f"{news} Its results are kept, but it takes no new trials or fits. "
            "Give this one another name."
        )
    print(f"gbbench: {news} These are its stored results.", file=sys.stderr)
    return False


def _recheck(search: Search) -> str | None:
    everything, lanes, found = checks(search), search.executor.capacity, {}

    def lane(number: int, among: list[Check]) -> Job[None]:
        if difference := (yield from first_difference(search, among)):
            found[number] = difference

    search.executor.drive(lane(number, everything[number::lanes]) for number in range(lanes))
    return found[min(found)] if found else None


def _is_finished(writer: Writer) -> bool:
    config, search, trials = writer.plan.config, writer.search, writer.search.journal.trials
    wanted = min(config.most_trials, search.sampler.size)
    searched = len(trials) >= wanted or trials[-1].elapsed >= (config.timeout or math.inf)
    tested = search.passed(search.best()) and search.tested(None) is not None
    return searched and tested and bool(writer.folder and (writer.folder / MODEL_FILE).exists())
