"""Run one trial again, from a sweep's folder or from its run in MLflow."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna

from gbbench.data.dataset import Dataset
from gbbench.errors import InputError
from gbbench.studies.sweeps import SWEEPS_FOLDER
from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.sweeps.plan import plan_sweep
from gbbench.studies.sweeps.records import RECIPE_TAG, recipe
from gbbench.studies.tuning.fitting import Outcome, cross_validate, forget_folds
from gbbench.studies.tuning.journal import STUDY_FILE, Journal, opened, quiet_optuna
from gbbench.studies.tuning.settings import read_study
from gbbench.tracking.store import Store


@dataclass(frozen=True)
class Replay:
    metric: str
    parameters: dict[str, Any]
    outcome: Outcome
    recorded_scores: list[float]  # one a fold; fewer if the trial was pruned, none if it failed
    recorded_version: str

    @property
    def matches(self) -> bool:
        recorded = self.recorded_scores
        return bool(recorded) and self.outcome.scores[: len(recorded)] == recorded


def replay(
    source: str | os.PathLike[str],
    trial: int | None = None,
    *,
    data: Dataset | None = None,
    **changes: Any,
) -> Replay:
    """`source` is a sweep's name or folder, with a `trial`, or else a trial's MLflow run id.

    `data`, or the keywords `dataset` and `plugins`, stand in for files that have moved.
    """
    found = _from_mlflow(str(source)) if trial is None else _from_folder(Path(source), trial)
    plan = plan_sweep(read_study(found["config"] | changes, SweepConfig, {}), data)
    if plan.problem.data.fingerprint() != found["identity"]["data"]:
        raise InputError("The trial cannot be replayed (changed since it ran: data).")
    parameters = plan.method.parameters(plan.method.point(found["params"]))
    outcome = cross_validate(plan.problem, plan.method.library, parameters)
    forget_folds()
    return Replay(plan.metric_name, parameters, outcome, found["scores"], found["code_version"])


def _from_folder(source: Path, number: int) -> dict[str, Any]:
    folder = source if (source / STUDY_FILE).is_file() else SWEEPS_FOLDER / source
    if not (folder / STUDY_FILE).is_file():
        raise InputError(f"There is no sweep in {source} or in {folder}.")
    with quiet_optuna(), opened(folder) as storage:
        journals = [Journal(storage, name) for name in optuna.get_all_study_names(storage)[:1]]
    if not journals or "config" not in journals[0].notes:
        raise InputError(f"{folder} does not hold a sweep.")
    if not 0 <= number < len(trials := journals[0].trials):
        raise InputError(f"The sweep in {folder} has {len(trials)} trials, numbered from 0.")
    return recipe(journals[0].notes, trials[number])


def _from_mlflow(run_id: str) -> dict[str, Any]:
    if not re.fullmatch("[0-9a-f]{32}", run_id):
        raise InputError("Give a sweep and a trial's number, or the id of a trial's MLflow run.")
    with Store.current().reading() as client:
        tags = client.get_run(run_id).data.tags
    try:
        return json.loads(tags[RECIPE_TAG])
    except (KeyError, json.JSONDecodeError):
        raise InputError(f"The run {run_id} holds no trial. Use the sweep's folder.") from None
