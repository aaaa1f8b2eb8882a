"""Keys and values within MLflow's limits."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run as LoggedRun

MAX_KEY, MAX_VALUE = 250, 6000


def legal_key(key: str) -> str:
    """One key with a character that MLflow forbids, as in `ndcg@10`, would lose its whole batch."""
    parts = (re.sub(r"[^\w.\- ]", "_", part).strip(". ") or "_" for part in key.split("/"))
    return "/".join(parts)[:MAX_KEY]


def as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {
        legal_key(key): (
            json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
        )
        for key, value in values.items()
    }


def fitted(
    client: "MlflowClient", run_id: str, kind: str, texts: Mapping[str, str]
) -> dict[str, str]:
    """A run's tags or params, cut to size. The whole of a long one becomes an artifact."""
    for key, text in texts.items():
        if len(text) > MAX_VALUE:
            client.log_text(run_id, text, _whole(kind, key))
    return {key: text[:MAX_VALUE] for key, text in texts.items()}


def whole_tag(client: "MlflowClient", run: "LoggedRun", key: str) -> str:
    """The tag before it was cut, if that was kept."""
    run_id, text, path = run.info.run_id, run.data.tags.get(key, ""), _whole("tags", key)
    if len(text) < MAX_VALUE or path not in [f.path for f in client.list_artifacts(run_id, "tags")]:
        return text
    return artifact_bytes(client, run_id, path).decode()


def artifact_bytes(client: "MlflowClient", run_id: str, path: str) -> bytes:
    with TemporaryDirectory() as scratch:
        return Path(client.download_artifacts(run_id, path, scratch)).read_bytes()


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def _whole(kind: str, key: str) -> str:
    return f"{kind}/{key}.txt"
