"""The record that a study resumes from: an Optuna storage, which `optuna.load_study` opens."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from gbbench.environment import code_version
from gbbench.errors import InputError
from gbbench.files import remove_drafts, replacing
from gbbench.studies.tuning.fitting import TrialResult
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

    def __init__(self, storage: Any, name: str, maximise: bool = False) -> None:
        direction: Any = "maximize" if maximise else "minimize"
        self._study = optuna.create_study(
            storage=storage, study_name=name, direction=direction, load_if_exists=True
        )
        self.notes: dict[str, Any] = self._study.user_attrs
        if "format" not in self.notes:
            self.confirm()
        if self.notes["format"] > FORMAT_VERSION:
            raise InputError(f"The study {name!r} was written by a later release of gbbench.")
        self.name, self.maximise = name, self._study.direction == StudyDirection.MAXIMIZE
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
        outcome = trial.outcome
        frozen.user_attrs = {"gbbench": {**asdict(outcome), "elapsed": trial.elapsed}}
        frozen.datetime_start = datetime.fromtimestamp(outcome.started)
        frozen.datetime_complete = datetime.fromtimestamp(outcome.started + outcome.seconds)
        self._study.add_trial(frozen)
        self.trials.append(trial)


def _read(frozen: FrozenTrial) -> Trial:
    if "gbbench" not in frozen.user_attrs:
        raise InputError(f"Trial {frozen.number} of this study was added by another program.")
    stored = dict(frozen.user_attrs["gbbench"])
    elapsed = stored.pop("elapsed")
    return Trial(frozen.number, frozen.params, TrialResult(**stored), elapsed)
