"""Where runs go: `MLFLOW_TRACKING_URI`, or else an SQLite file in the working folder."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from filelock import FileLock

from gbbench.errors import InputError
from gbbench.files import replacing

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SQLITE = "sqlite:///"
_ARTIFACTS = "mlartifacts"

# Each gives way to the user's own setting.
MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow's own retries take twelve minutes to give up, and can create a run twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


@dataclass(frozen=True)
class Store:
    uri: str

    @classmethod
    def current(cls) -> "Store":
        named = cls(os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db")
        return cls(sqlite_uri(named.file)) if named.file else named

    @property
    def file(self) -> Path | None:
        """The database, if the store is an SQLite file."""
        if not self.uri.startswith(_SQLITE) or "?" in self.uri:
            return None
        return Path(unquote(self.uri.removeprefix(_SQLITE))).absolute()

    @property
    def artifacts(self) -> str | None:
        """Beside the database. A server chooses for itself."""
        return self.file.with_name(_ARTIFACTS).as_uri() if self.file else None

    def connect(self) -> "MlflowClient":
        configure_mlflow()
        from mlflow import MlflowClient

        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.file}.lock"):
                if not self.file.exists():
                    self._create(self.file)
        client = MlflowClient(self.uri)
        if self.file:
            self._follow_move(self.file)
        return client

    @contextmanager
    def reading(self) -> Iterator["MlflowClient"]:
        """A client whose errors are put as the user's to mend."""
        try:
            yield self.connect()
        except Exception as error:  # HTTP and SQL each have errors of their own
            raise InputError(f"Cannot read from MLflow: {first_line(error)}") from error

    def _create(self, file: Path) -> None:
        """Build the schema under another name: MLflow cannot open one that was left half made."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with replacing(file) as draft:
            SqlAlchemyStore(sqlite_uri(draft), self.artifacts).engine.dispose()

    def _follow_move(self, file: Path) -> None:
        """MLflow stores absolute artifact paths. Mend them after the folder is moved or copied."""
        with closing(sqlite3.connect(file, timeout=20)) as database, database:
            for (old,) in database.execute("SELECT artifact_location FROM experiments").fetchall():
                _, found, folder = old.rpartition(f"/{_ARTIFACTS}/")
                new = f"{self.artifacts}/{folder}"
                if found and new != old and (file.with_name(_ARTIFACTS) / folder).is_dir():
                    for table, column in (
                        ("experiments", "artifact_location"),
                        ("runs", "artifact_uri"),
                    ):
                        update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                        database.execute(update, (old, new))


def configure_mlflow() -> None:
    """Call before importing it."""
    for key, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(key, value)


def sqlite_uri(file: Path) -> str:
    """Quoted, because a `?` or `%` in the path would open some other database."""
    return _SQLITE + quote(file.as_posix(), safe="/:")


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]
