"""Where runs go: `MLFLOW_TRACKING_URI`, or else an SQLite file in the working folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from gbbench.environment import environment_defaults
from gbbench.errors import InputError
from gbbench.files import replacing
from gbbench.tracking.moves import ARTIFACTS, follow_move

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SQLITE = "sqlite:///"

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
# Wraps each import and use of MLflow, which takes these settings from the environment alone.
mlflow_defaults = partial(environment_defaults, MLFLOW_DEFAULTS)


@dataclass(frozen=True)
class Store:
    uri: str
    experiment: str | None = None  # the user's choice, which takes every run

    @classmethod
    def current(cls) -> "Store":
        named = cls(os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db")
        uri = sqlite_uri(named.file) if named.file else named.uri
        return cls(uri, os.environ.get("MLFLOW_EXPERIMENT_NAME") or None)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def file(self) -> Path | None:
        """The database, if the store is an SQLite file."""
        if not self.uri.startswith(_SQLITE) or "?" in self.uri:
            return None
        return Path(unquote(self.uri.removeprefix(_SQLITE))).absolute()

    @property
    def artifacts(self) -> str | None:
        """Beside the database. A server chooses for itself."""
        return self.file.with_name(ARTIFACTS).as_uri() if self.file else None

    @property
    def account(self) -> str:
        """The user's name on the server, or else on this machine."""
        from mlflow.tracking.context.default_context import DefaultRunContext
        from mlflow.utils.credentials import read_mlflow_creds

        named = unquote(urlsplit(self.uri).username or "") if self.is_server else ""
        return named or read_mlflow_creds().username or DefaultRunContext().tags()["mlflow.user"]

    @mlflow_defaults()
    def connect(self) -> "MlflowClient":
        from filelock import FileLock
        from mlflow import MlflowClient

        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.file}.lock"):
                if not self.file.exists():
                    self._create(self.file)
        client = MlflowClient(self.uri)
        if self.file:
            follow_move(self.file)
        return client

    @contextmanager
    def reading(self) -> Iterator["MlflowClient"]:
        """A client whose errors are put as the user's to mend."""
        try:
            with mlflow_defaults():
                yield self.connect()
        except Exception as error:  # HTTP and SQL each have errors of their own
            raise InputError(f"Cannot read from MLflow: {first_line(error)}") from error

    def _create(self, file: Path) -> None:
        """Build the schema under another name: MLflow cannot open one that was left half made."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with replacing(file) as draft:
            SqlAlchemyStore(sqlite_uri(draft), self.artifacts).engine.dispose()


def sqlite_uri(file: Path) -> str:
    """Quoted, because a `?` or `%` in the path would open some other database."""
    return _SQLITE + quote(file.as_posix(), safe="/:")


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]
