"""A sweep's config, checked against its data and made ready to run."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from gbbench.data.dataset import Dataset
from gbbench.data.loading import load_dataset
from gbbench.errors import InputError, unknown
from gbbench.metrics.base import Metric
from gbbench.registry import components, resolve
from gbbench.settings import OF_THE_PROBLEM
from gbbench.studies.config import validated
from gbbench.studies.models import OURS, load_for_loss, refuse_unread_columns, usual_metric
from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.sweeps.own_rows import data_hash, divide
from gbbench.studies.tuning.fitting import LEAVES, SECONDS, Problem
from gbbench.studies.tuning.method import Method
from gbbench.studies.tuning.objective import (
    Objectives,
    by_name,
    check_metric,
    check_scorable,
    chosen_metric,
    metric_of_outputs,
)
from gbbench.studies.tuning.sampling import Sampler

# Changing one of these changes no trial.
FREE_TO_CHANGE = {"name", "trials", "timeout", "dataset", "test", "plugins", "auto"}
_SHIPPED_ROUNDS = ("n_estimators", "early_stopping_rounds")  # they come with a shipped space


@dataclass(frozen=True)
class SweepPlan:
    config: SweepConfig  # with its metric and its space spelt out
    problem: Problem
    sampler: Sampler
    metric_name: str
    identity: dict[str, Any]  # the settings and the data that a trial's result depends on
    outdated_metric: bool = False  # it is an earlier gbbench's default, and not ours

    @property
    def method(self) -> Method:
        return self.sampler.method


def plan_sweep(
    config: SweepConfig, data: Dataset | None = None, earlier: Mapping[str, Any] | None = None
) -> SweepPlan:
    """What `config` leaves open is taken from `earlier`, as another gbbench spelt it out."""
    if data is None and config.dataset is None:
        raise InputError("The sweep has no dataset. Add the key `dataset`, or give --data.")
    source = config.dataset if data is None else None
    data = load_for_loss(source, config.model.get("loss")) if data is None else load_dataset(data)
    config = config.model_copy(update={"dataset": source})
    then = None
    if earlier:
        with suppress(InputError):  # the config has changed too
            then = _plan(_filled_in(config, earlier), data)
    if then is None:
        return _plan(config, data)
    try:
        return replace(
            then, outdated_metric=_plan(config, data).config.metric != then.config.metric
        )
    except InputError:  # losses that are too unlike to get a metric by default
        return replace(then, outdated_metric=True)


def _filled_in(config: SweepConfig, earlier: Mapping[str, Any]) -> SweepConfig:
    filled = {"metric": config.metric or earlier["metric"]}
    if config.space is None:
        rounds = {key: value for key, value in earlier["model"].items() if key in _SHIPPED_ROUNDS}
        filled |= {"space": earlier["space"], "model": rounds | config.model}
    return validated(dict(config) | filled, SweepConfig)


def _plan(config: SweepConfig, data: Dataset) -> SweepPlan:
    # The baseline takes no more: a rate chosen for 2,000 rounds would make a straw man of 100.
    shared = {k: v for k, v in config.model.items() if k.partition(".")[0] in OF_THE_PROBLEM}
    tuning = {key: value for key, value in config.model.items() if key not in shared}
    method = Method(OURS, data.task, shared, tuning, config.space or {}, config.seed)
    method = method.with_usual_loss(data)
    method.check()
    method.check_rows(data)
    if config.space is None:
        method = method.with_shipped_space()
    wanted = by_name(config.objectives or ())
    metrics = {name: spec for name, spec in wanted.items() if name not in (LEAVES, SECONDS)}
    known = [*components("metric"), LEAVES, SECONDS]
    for spec in metrics.values():
        if isinstance(spec, str) and spec not in known:
            raise unknown("objective", spec, known)
    if wanted and not metrics:
        raise InputError("In objectives: one of them must be a metric, such as rmse or log_loss.")
    spec = config.metric or next(iter(metrics.values()), None)
    spec = spec or metric_of_outputs(method) or _metric_of_loss(method, data)
    check_metric(metric := chosen_metric(spec, data.task), [method])
    spelt_out = {
        "metric": metric.spec if metric.parameters else metric.label,
        "model": method.model | method.tuning,
        "space": method.space,
    }
    config = config.model_copy(update=spelt_out)
    objectives = _objectives(wanted, metric, method) if wanted else Objectives.of(metric)
    others = {name: metrics.get(name) for name in wanted if name != objectives.main}
    data, splits, test = divide(config, data)
    digest = data_hash(config, data, splits, test)
    identity = config.plain(without=FREE_TO_CHANGE) | {"data": digest}
    problem = Problem(
        data, splits, config.metric, config.metric, others=others, own_test=test, jackknife=True
    )
    check_scorable(problem)
    readers = [resolve("metric", spec) for spec in (config.metric, *metrics.values())]
    refuse_unread_columns(data, [*method.losses(), *readers, *method.own_metrics()])
    return SweepPlan(config, problem, Sampler(method, config, objectives), metric.label, identity)


def _objectives(wanted: dict[str, Any], main: Metric, method: Method) -> Objectives:
    metrics = {
        name: chosen_metric(spec, method.task)
        for name, spec in wanted.items()
        if name not in (LEAVES, SECONDS)
    }
    for metric in metrics.values():
        check_metric(metric, [method])
    if not (names := [name for name, metric in metrics.items() if metric.spec == main.spec]):
        raise InputError(f"In objectives: the sweep's metric, {main.label}, must be one of them.")
    up = {name: name in metrics and metrics[name].sign < 0 for name in wanted}
    return Objectives(up, names[0])


def _metric_of_loss(method: Method, data: Dataset) -> Any:
    """What a fixed loss aims at. Tuned by RMSE, a 0.9 quantile would be pulled to the mean."""
    loss = method.loss(method.defaults) if method.defaults.get("loss") else None
    swept = any(key.partition(".")[0] == "loss" for key in method.space)
    if loss is None or swept or method.task == "ranking":
        return usual_metric(data)
    own = loss.tuning_metric()
    if own is None and loss.soft_labels and data.task == "regression":
        return "loss"
    return usual_metric(data) if own in (None, "rmse") else own


def differences(identity: dict[str, Any], earlier: dict[str, Any]) -> str:
    """The keys in which two identities differ, or nothing."""
    keys = (key for key in identity | earlier if key != "plug-ins")  # format 1 hashed their code
    return ", ".join(key for key in keys if identity.get(key) != earlier.get(key))
