"""Run one trial again, from a sweep's folder or from its run in MLflow."""

import json
import math
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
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
from gbbench.studies.tuning.fitting import TrialResult, cross_validate, keeping_folds
from gbbench.studies.tuning.journal import STUDY_FILE, Journal, opened
from gbbench.studies.tuning.pruning import ByRound
from gbbench.studies.tuning.settings import read_study
from gbbench.tracking.store import Store
from gbbench.tracking.values import whole_tag
from gbbench.tracking.views import FAMILY_TAG

ROUNDING = 1e-9  # relative: a processor with other vectors adds in another order
_WITH_PATHS = {"dataset", "test", "plugins"}


@dataclass(frozen=True)
class Replay:
    metric: str
    parameters: dict[str, Any]
    outcome: TrialResult
    recorded_scores: list[float]  # one a fold; fewer if the trial was pruned, none if it failed
    recorded_version: str
    # Of a trial that was pruned within its first fold: the score at that round, then and now.
    when_pruned: tuple[float, float] | None = None

    @property
    def matches(self) -> bool:
        recorded, scores = self.recorded_scores, self.outcome.scores
        if self.when_pruned:
            return math.isclose(*self.when_pruned, rel_tol=ROUNDING)
        return 0 < len(recorded) <= len(scores) and all(
            math.isclose(*pair, rel_tol=ROUNDING) for pair in zip(recorded, scores, strict=False)
        )


def replay(
    source: str | os.PathLike[str],
    trial: int | None = None,
    *,
    data: Dataset | None = None,
    **changes: Any,
) -> Replay:
    """`source` is a sweep's name or folder, with a `trial`, or else a trial's MLflow run id.

    `data`, or the keywords `dataset`, `test` and `plugins`, stand in for files that cannot be
    found. Folds or test rows that the sweep was given in Python must be given again.
    """
    if trial is None:
        store = Store.current()
        home = store.file.parent if store.file else Path()
        found = _from_mlflow(store, str(source))
    else:
        folder = _sweep_folder(Path(source))
        home = Path(str(folder.absolute().parent).removesuffix(str(SWEEPS_FOLDER)))
        found = _from_folder(folder, trial)
    config = found["config"] | {"sampler": "random", "pruner": None}  # the point is known
    moved = {key: _followed(config[key], [home, Path()]) for key in config.keys() & _WITH_PATHS}
    plan = plan_sweep(read_study(config | moved | changes, SweepConfig, {}), data)
    if plan.identity["data"] != found["identity"]["data"]:
        raise InputError("The trial cannot be replayed (changed since it ran: data).")
    parameters = plan.method.parameters_of(found["params"])
    step, then = found.get("pruned_at") or (None, None)
    referee = ByRound(None, [step], -1 if plan.sampler.maximise else 1) if step else None
    with keeping_folds():
        outcome = cross_validate(plan.problem, plan.method.library, parameters, referee)
    when_pruned = (then, outcome.reports[0][1]) if then is not None and outcome.reports else None
    recorded = found["scores"], found["code_version"]
    return Replay(plan.metric_name, parameters, outcome, *recorded, when_pruned)


def _followed(value: Any, homes: Sequence[Path]) -> Any:
    """A config's files. One that is gone is sought in `homes`, by the longest end of its path."""
    if isinstance(value, list):
        return [_followed(item, homes) for item in value]
    if isinstance(value, dict):
        return value | {"path": _followed(value["path"], homes)} if "path" in value else value
    if not (old := Path(value)).is_absolute() or old.exists():
        return value
    places = (home.joinpath(*old.parts[n:]) for n in range(1, len(old.parts)) for home in homes)
    return next((str(place.absolute()) for place in places if place.is_file()), value)


def _sweep_folder(source: Path) -> Path:
    folder = source if (source / STUDY_FILE).is_file() else SWEEPS_FOLDER / source
    if not (folder / STUDY_FILE).is_file():
        raise InputError(f"There is no sweep in {source} or in {folder}.")
    return folder


def _from_folder(folder: Path, number: int, key: str | None = None) -> dict[str, Any]:
    with opened(folder) as storage:
        journals = [Journal(storage, name) for name in optuna.get_all_study_names(storage)[:1]]
    if not journals or "config" not in journals[0].notes:
        raise InputError(f"{folder} does not hold a sweep.")
    if key and key != journals[0].notes["key"]:
        raise InputError(f"{folder} now holds another sweep than the one of that run.")
    if not 0 <= number < len(trials := journals[0].trials):
        raise InputError(f"The sweep in {folder} has {len(trials)} trials, numbered from 0.")
    return recipe(journals[0].notes, trials[number])


def _from_mlflow(store: Store, run_id: str) -> dict[str, Any]:
    if not re.fullmatch("[0-9a-f]{32}", run_id):
        raise InputError("Give a sweep and a trial's number, or the id of a trial's MLflow run.")
    with store.reading() as client:
        text = whole_tag(client, run := client.get_run(run_id), RECIPE_TAG)
    with suppress(json.JSONDecodeError):
        return json.loads(text)
    if text and (command := run.data.tags.get("replay")):
        # Older stores hold only the start of a long recipe. The sweep's folder has the rest.
        *_, folder, number = shlex.split(command)
        return _from_folder(_sweep_folder(Path(folder)), int(number), run.data.tags[FAMILY_TAG])
    raise InputError(f"The run {run_id} holds no trial. Use the sweep's folder.")
