"""Write `Run` records to MLflow, each exactly once however often it is sent."""

import hashlib
import math
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from gbbench.environment import code_version
from gbbench.tracking import links, logged_model
from gbbench.tracking.experiments import DESCRIPTION_TAG, open_experiment
from gbbench.tracking.run import Run
from gbbench.tracking.store import Store, first_line, mlflow_defaults
from gbbench.tracking.values import MAX_VALUE, as_text, fitted, legal_key, milliseconds
from gbbench.tracking.views import FAMILY_TAG, VIEW_NAME, VIEW_TAG, family_filter, saved_view

if TYPE_CHECKING:
    from mlflow.entities import Metric
    from mlflow.entities import Run as LoggedRun


LAYOUT_VERSION = 2
_KEY, _PARENT, _DESCRIBED = "gbbench.key", "mlflow.parentRunId", "gbbench.described"


class TrackingError(OSError):
    """MLflow could not be reached, or refused a run."""


class Tracker:
    """One study's runs in one store. Nothing is contacted before the first `log`."""

    def __init__(self, study: str, store: Store | None = None) -> None:
        self.study = study
        self.store = store or Store.current()
        self.page = ""  # of the interface, with these runs
        self._experiment = study  # its name, unless the user chose one
        self._parents: dict[str, Run] = {}  # to log again, should one be deleted meanwhile

    @cached_property
    def _session(self) -> "_Session":
        return _Session(self.store, self._experiment)

    @mlflow_defaults()
    def log(self, run: Run) -> str:
        """Create the run, or complete the one with its key. A finished child is left alone."""
        try:
            session = self._session
            if run.parent and run.parent not in session.family(run.parent):
                session.write(self._parents[run.parent])
            run_id = session.write(run)
        except Exception as error:  # HTTP, SQL and cloud storage each have errors of their own
            vars(self).pop("_session", None)  # a request that failed here may have succeeded there
            if _is_denied(error) and not self.store.experiment and self._experiment == self.study:
                self._experiment = f"{self.study} ({self.store.account})"  # another's has the name
                return self.log(run)
            raise TrackingError(_refusal(run, error)) from error
        if not run.parent:
            self._parents[run.key] = run
        if run.view:
            self.page = links.runs_page(session.experiment_id, session.view_name)
            links.offer(self.study, self.page)
        return run_id


class _Session:
    """A connection, and what it has learnt of the experiment's runs."""

    def __init__(self, store: Store, study: str) -> None:
        self.client, self._account = store.connect(), store.account
        self.experiment_id = open_experiment(self.client, store, study)
        # In an experiment of the user's choice, each study has a view of its own.
        self.view_name = legal_key(f"{VIEW_NAME} {study}") if store.experiment else VIEW_NAME
        self._families: dict[str, dict[str, LoggedRun]] = {}

    def family(self, key: str) -> dict[str, "LoggedRun"]:
        """What MLflow already has of a parent and its children, by key."""
        if key not in self._families:
            members: dict[str, LoggedRun] = {}
            query, token = family_filter(key), None
            while True:
                page = self.client.search_runs([self.experiment_id], query, page_token=token)
                for found in sorted(page, key=lambda found: not found.data.params):
                    if members.setdefault(found.data.tags[_KEY], found) is not found:
                        self.client.delete_run(found.info.run_id)  # made by a timed-out request
                if not (token := page.token):
                    break
            self._families[key] = members
        return self._families[key]

    def write(self, run: Run) -> str:
        if not run.parent:
            self._families.pop(run.key, None)  # the user may have deleted or edited it since
        family = self.family(run.parent or run.key)
        known = family.get(run.key)
        if known and run.parent and known.info.status != "RUNNING":
            return known.info.run_id
        model = run.model
        if known and model:
            earlier = logged_model.RunModels(self.client, known.info)
            if not earlier.holds(model) and earlier.is_registered():
                self._set_aside(known)
                known = None
        logged = family[run.key] = known or self._create(run)
        run_id, ended = logged.info.run_id, milliseconds(run.ended or time.time())
        self._log_values(run, logged, ended)
        if not run.parent:
            self._adopt(family, logged)
        if run.view:
            view = saved_view(self.view_name, run.view)
            self.client.set_experiment_tag(self.experiment_id, VIEW_TAG + self.view_name, view)
        for path in run.artifacts:
            self.client.log_artifact(run_id, str(path))
        if model:
            logged_model.RunModels(self.client, logged.info).log(model, _scores(run, ended))
        if run.status == "RUNNING":
            self.client.update_run(run_id, run.status)
        else:
            self.client.set_terminated(run_id, run.status, ended)
        return run_id

    def _create(self, run: Run) -> "LoggedRun":
        tags = {_KEY: run.key, FAMILY_TAG: run.parent or run.key}
        tags |= {"gbbench.layout": str(LAYOUT_VERSION), "mlflow.source.name": "gbbench"}
        tags["mlflow.user"] = self._account
        if run.parent:
            tags[_PARENT] = self.family(run.parent)[run.parent].info.run_id
        return self.client.create_run(self.experiment_id, milliseconds(run.started), tags, run.name)

    def _log_values(self, run: Run, logged: "LoggedRun", ended: int) -> None:
        from mlflow.entities import Param, RunTag

        run_id, had = logged.info.run_id, logged.data
        # MLflow lets no parameter change.
        params = {key: text for key, text in as_text(run.params).items() if key not in had.params}
        tags = as_text({key: value for key, value in run.tags.items() if value is not None})
        tags = {"code_version": code_version(), **tags, **_description(run, run_id, had.tags)}
        self.client.log_batch(
            run_id,
            [*_scores(run, ended), *_points(run)],
            [Param(*pair) for pair in fitted(self.client, run_id, "params", params).items()],
            [RunTag(*pair) for pair in fitted(self.client, run_id, "tags", tags).items()],
        )

    def _adopt(self, family: Mapping[str, "LoggedRun"], parent: "LoggedRun") -> None:
        """Take over the children of a parent that was deleted or set aside."""
        for member in family.values():
            if member is not parent and member.data.tags.get(_PARENT) != parent.info.run_id:
                self.client.set_tag(member.info.run_id, _PARENT, parent.info.run_id)

    def _set_aside(self, run: "LoggedRun") -> None:
        """A registered version may be only a path into its run, so that must keep its model."""
        self.client.update_run(run.info.run_id, "FINISHED", f"{run.info.run_name} (registered)")
        self.client.delete_tag(run.info.run_id, FAMILY_TAG)


def _description(run: Run, run_id: str, had: Mapping[str, str]) -> dict[str, str]:
    """Its tags. Only a finished run replaces a description, and never one that the user edited."""
    earlier = had.get(DESCRIPTION_TAG)
    is_free = not earlier or (run.status == "FINISHED" and had.get(_DESCRIBED) == _digest(earlier))
    if not (run.description and is_free):
        return {}
    text = run.description + (f"\n\n{logged_model.how_to_load(run_id)}" if run.model else "")
    return {DESCRIPTION_TAG: text, _DESCRIBED: _digest(text)}


def _digest(text: str) -> str:
    return hashlib.sha256(text[:MAX_VALUE].encode()).hexdigest()[:8]


def _scores(run: Run, ended: int) -> Iterator["Metric"]:
    """MLflow would store infinity as 1.8e308, so values that are not finite are left out."""
    from mlflow.entities import Metric

    for key, value in run.metrics.items():
        if value is not None and math.isfinite(value):
            yield Metric(legal_key(key), float(value), ended, 0)


def _points(run: Run) -> Iterator["Metric"]:
    from mlflow.entities import Metric

    for key, curve in run.curves.items():
        name = legal_key(key)
        for step, value in curve.items() if isinstance(curve, Mapping) else enumerate(curve):
            if math.isfinite(value):  # a fixed time lets MLflow drop a point that it already has
                yield Metric(name, float(value), milliseconds(run.started), int(step))


def _is_denied(error: Exception) -> bool:
    return getattr(error, "error_code", None) == "PERMISSION_DENIED"


def _refusal(run: Run, error: Exception) -> str:
    message = f"MLflow did not take the run {run.name!r}: {first_line(error)}"
    if _is_denied(error):
        message += "\nSet MLFLOW_EXPERIMENT_NAME to an experiment that you may write to."
    return message
