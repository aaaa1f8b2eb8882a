"""The record that a study resumes from: an Optuna storage, which `optuna.load_study` opens."""

import json
import shutil
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.distributions import distribution_to_json
from optuna.trial import FrozenTrial

from gbbench.environment import code_version
from gbbench.errors import InputError
from gbbench.files import remove_drafts, replacing
from gbbench.studies.tuning.fitting import TrialResult
from gbbench.studies.tuning.objective import Objectives
from gbbench.studies.tuning.sampling import Trial
from gbbench.tracking.store import sqlite_uri

FORMAT_VERSION = 2  # 1 lacks CPU seconds, threads and the note `version`
STUDY_FILE = "study.db"
LEAST_ROOM = 1_000_000  # bytes, for a small record and its report


@contextmanager
def claimed(folder: Path | None, own_table: str) -> Iterator[Any]:
    """A folder's storage, for this driver alone. With no folder, one in memory."""
    with _quiet_optuna():
        if folder is None:
            yield optuna.storages.InMemoryStorage()
            return
        present = {path.name for path in folder.glob("[!.]*")}
        if present and not present & {STUDY_FILE, own_table}:
            raise InputError(f"The folder {folder} holds other files. Choose another name.")
        folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(folder).free < LEAST_ROOM:
            raise InputError(f"No space left for {folder}: a study needs {LEAST_ROOM:,} bytes.")
        try:
            lock = FileLock(folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another process is already running {folder}.") from None
        with lock, _naming_failures(folder / STUDY_FILE):
            remove_drafts(folder)
            if not (folder / STUDY_FILE).exists():
                with replacing(folder / STUDY_FILE) as draft:
                    optuna.storages.RDBStorage(sqlite_uri(draft.absolute())).engine.dispose()
            with opened(folder) as storage:
                yield storage


@contextmanager
def _naming_failures(file: Path) -> Iterator[None]:
    """SQLite's own words, such as "database or disk is full", in place of Optuna's traceback."""
    from sqlalchemy.exc import DatabaseError

    try:
        yield
    except (DatabaseError, optuna.exceptions.StorageInternalError) as error:
        failure = error if isinstance(error, DatabaseError) else error.__cause__
        raise OSError(
            f"Cannot write {file}: {getattr(failure, 'orig', failure)}. What it holds is safe: "
            "see that the disk has space left, and run the same command again."
        ) from error


@contextmanager
def opened(folder: Path) -> Iterator[Any]:
    from sqlalchemy.exc import DatabaseError

    file = folder / STUDY_FILE
    try:
        storage = optuna.storages.RDBStorage(sqlite_uri(file.absolute()), skip_table_creation=True)
    except (DatabaseError, RuntimeError, optuna.exceptions.StorageInternalError) as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"Cannot read {file}: {cause}") from error
    try:
        with _quiet_optuna():
            yield storage
    finally:
        storage.engine.dispose()


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class Journal:
    """One search's finished trials, in order, and notes about it."""

    def __init__(self, storage: Any, name: str, objectives: Objectives | None = None) -> None:
        self._storage = storage
        directions = objectives.directions if objectives else None
        self._study = optuna.create_study(
            storage=storage, study_name=name, directions=directions, load_if_exists=True
        )
        self._study_id = storage.get_study_id_from_name(name)
        self.notes: dict[str, Any] = self._study.user_attrs
        if "format" not in self.notes:
            if objectives and len(objectives.directions) > 1:
                with warnings.catch_warnings(action="ignore"):  # that it is experimental
                    self._study.set_metric_names(list(objectives.greater_is_better))
            self.confirm()
        if self.notes["format"] > FORMAT_VERSION:
            raise InputError(f"The study {name!r} was written by a later release of gbbench.")
        self.name, self.directions = name, [each.name.lower() for each in self._study.directions]
        self.trials = [_read(trial) for trial in self._study.get_trials(deepcopy=False)]

    @property
    def is_of_this_version(self) -> bool:
        """Whether this very source of gbbench made the results, or has since reproduced them."""
        return self.notes.get("version") == code_version()

    def confirm(self) -> None:
        if not self.is_of_this_version:
            self.note("format", FORMAT_VERSION)
            self.note("version", code_version())

    def begin_run(self) -> None:
        """From now on the study is another run in MLflow."""
        self.note("key", uuid.uuid4().hex)
        self.note("started", time.time())

    def note(self, key: str, value: Any) -> None:
        self._study.set_user_attr(key, value)
        self.notes[key] = value

    def add(self, trial: Trial, frozen: FrozenTrial) -> None:
        if isinstance(self._storage, optuna.storages.RDBStorage):
            with self._storage.engine.begin() as connection:
                _insert(connection, self._study_id, trial, frozen)
        self.trials.append(trial)


def _insert(connection: Any, study_id: int, trial: Trial, frozen: FrozenTrial) -> None:
    """The rows that `Study.add_trial` writes. It makes queries for each, at a millisecond a row."""

    def insert(table: str, columns: str, rows: list[tuple[Any, ...]]) -> Any:
        marks = ", ".join("?" for _ in columns.split())
        statement = f"INSERT INTO {table} ({columns}) VALUES ({marks})"
        return rows and connection.exec_driver_sql(statement, rows)

    outcome = trial.outcome
    moments = (outcome.started, outcome.started + outcome.seconds)
    start, end = (f"{datetime.fromtimestamp(each, UTC):%Y-%m-%d %H:%M:%S.%f}" for each in moments)
    key = insert(
        "trials",
        "study_id, number, state, datetime_start, datetime_complete",
        [(study_id, trial.number, outcome.state, start, end)],
    ).lastrowid
    insert(
        "trial_params",
        "trial_id, param_name, param_value, distribution_json",
        [
            (key, name, among.to_internal_repr(frozen.params[name]), distribution_to_json(among))
            for name, among in frozen.distributions.items()
        ],
    )
    insert(
        "trial_values",
        "trial_id, objective, value, value_type",
        [(key, *pair, "FINITE") for pair in enumerate(frozen.values or ())],
    )
    insert(
        "trial_intermediate_values",
        "trial_id, step, intermediate_value, intermediate_value_type",
        [(key, *pair, "FINITE") for pair in frozen.intermediate_values.items()],
    )
    stored = json.dumps({**vars(outcome), "elapsed": trial.elapsed})
    insert("trial_user_attributes", "trial_id, key, value_json", [(key, "gbbench", stored)])


def _read(frozen: FrozenTrial) -> Trial:
    if "gbbench" not in frozen.user_attrs:
        raise InputError(f"Trial {frozen.number} of this study was added by another program.")
    stored = dict(frozen.user_attrs["gbbench"])
    elapsed = stored.pop("elapsed")
    return Trial(frozen.number, frozen.params, TrialResult(**stored), elapsed)
