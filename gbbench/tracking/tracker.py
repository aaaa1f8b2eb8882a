"""Write `Run` records to MLflow, each exactly once however often it is sent."""

import json
import math
import re
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from gbbench.tracking.run import Run, View, code_version
from gbbench.tracking.store import Store, first_line

LAYOUT_VERSION = 1
VIEW_NAME = "gbbench"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_NAME}"
_KEY, _FAMILY = "gbbench.key", "gbbench.family"
_MAX_KEY, _MAX_VALUE = 250, 6000


class TrackingError(OSError):
    """MLflow could not be reached, or refused a run."""


class Tracker:
    """One experiment in one store. Nothing is contacted before the first `log`."""

    def __init__(self, experiment: str, store: Store | None = None) -> None:
        self.experiment = experiment
        self.store = store or Store.current()
        self._client: Any = None
        self._experiment_id = ""
        self._families: dict[str, dict[str, Any]] = {}

    def log(self, run: Run) -> str:
        """Create the run, or complete the one with its key. A finished child is left alone."""
        try:
            if self._client is None:
                self._client = self.store.connect()
                self._experiment_id = self._open_experiment(self._client)
            return self._write(run)
        except Exception as error:  # HTTP, SQL and cloud storage each have errors of their own
            self._client = None
            self._families.clear()  # a request that failed here may have succeeded there
            cause = first_line(error)
            raise TrackingError(f"MLflow did not take the run {run.name!r}: {cause}") from error

    def _open_experiment(self, client: Any) -> str:
        from mlflow.exceptions import MlflowException

        # A deleted experiment keeps its name, so its successor takes a number.
        names = (self.experiment if n == 1 else f"{self.experiment} ({n})" for n in count(1))
        name = next(names)
        while (found := client.get_experiment_by_name(name)) and found.lifecycle_stage != "active":
            name = next(names)
        if found:
            return found.experiment_id
        location = self.store.artifacts and f"{self.store.artifacts}/{uuid.uuid4().hex[:12]}"
        tags = {"mlflow.experimentKind": "custom_model_development"}  # or the UI shows traces
        try:
            return client.create_experiment(name, location, tags)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return client.get_experiment_by_name(name).experiment_id

    def _family(self, key: str) -> dict[str, Any]:
        """What MLflow already has of a parent and its children, by key."""
        if key not in self._families:
            members: dict[str, Any] = {}
            query, token = f"tags.`{_FAMILY}` = '{key}'", None
            while True:
                page = self._client.search_runs([self._experiment_id], query, page_token=token)
                for found in sorted(page, key=lambda found: not found.data.params):
                    if members.setdefault(found.data.tags[_KEY], found.info) is not found.info:
                        self._client.delete_run(found.info.run_id)  # made by a timed-out request
                if not (token := page.token):
                    break
            self._families[key] = members
        return self._families[key]

    def _write(self, run: Run) -> str:
        from mlflow.entities import Param, RunTag

        family = self._family(run.parent or run.key)
        known = family.get(run.key)
        if known and run.parent and known.status != "RUNNING":
            return known.run_id
        tags = {"code_version": code_version(), **_as_text(run.tags)}
        if run.description:
            tags["mlflow.note.content"] = run.description
        if known is None:
            tags |= {_KEY: run.key, _FAMILY: run.parent or run.key}
            tags |= {"gbbench.layout": str(LAYOUT_VERSION), "mlflow.source.name": "gbbench"}
            if run.parent:
                tags["mlflow.parentRunId"] = family[run.parent].run_id
            created = self._client.create_run(self._experiment_id, _ms(run.started), tags, run.name)
            known, tags = family.setdefault(run.key, created.info), {}
        ended = _ms(run.ended or time.time())
        self._client.log_batch(
            known.run_id,
            list(_points(run, ended)),
            [Param(*pair) for pair in _as_text(run.params).items()],
            [RunTag(*pair) for pair in tags.items()],
        )
        if run.view:
            self._client.set_experiment_tag(self._experiment_id, VIEW_TAG, _saved_view(run.view))
        for path in run.artifacts:
            self._client.log_artifact(known.run_id, str(path))
        if run.model:
            from gbbench.tracking.pyfunc import save_pyfunc

            with tempfile.TemporaryDirectory() as scratch:
                save_pyfunc(run.model, folder := Path(scratch, "model"), plugins=run.plugins)
                self._client.log_artifacts(known.run_id, str(folder), folder.name)
        if run.status == "RUNNING":
            self._client.update_run(known.run_id, run.status)
        else:
            self._client.set_terminated(known.run_id, run.status, ended)
        return known.run_id


def _points(run: Run, ended: int) -> Iterator[Any]:
    """MLflow would store infinity as 1.8e308, so values that are not finite are left out."""
    from mlflow.entities import Metric

    for key, value in run.metrics.items():
        if value is not None and math.isfinite(value):
            yield Metric(legal_key(key), float(value), ended, 0)
    for key, curve in run.curves.items():
        name = legal_key(key)
        for step, value in curve.items() if isinstance(curve, Mapping) else enumerate(curve):
            if math.isfinite(value):  # a fixed time lets MLflow drop a point that it already has
                yield Metric(name, float(value), _ms(run.started), int(step))


def _saved_view(view: View) -> str:
    """In the form in which MLflow's interface saves a view. By itself it shows no metric."""
    columns = [f"metrics.`{legal_key(key)}`" for key in view.metrics]
    columns += [f"params.`{legal_key(key)}`" for key in view.params]
    state = {
        "selectedColumns": columns,
        "columnOrder": columns,
        # Runs in order of date are folded under their parent; in any other order they all show.
        "orderByKey": f"metrics.`{view.sort_by}`" if view.sort_by else columns[-1],
        "orderByAsc": view.ascending,
    }
    return json.dumps(
        {"name": VIEW_NAME, "createdAt": _ms(time.time()), "state": json.dumps(state)}
    )


def legal_key(key: str) -> str:
    """One key with a character that MLflow forbids, as in `ndcg@10`, would lose its whole batch."""
    parts = (re.sub(r"[^\w.\- ]", "_", part).strip(". ") or "_" for part in key.split("/"))
    return "/".join(parts)[:_MAX_KEY]


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        legal_key(key): (
            json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
        )[:_MAX_VALUE]
        for key, value in values.items()
        if value is not None
    }


def _ms(seconds: float) -> int:
    return int(seconds * 1000)
