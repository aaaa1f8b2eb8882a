"""A sweep's config, checked against its data and made ready to run."""

from dataclasses import dataclass
from typing import Any

from gbbench.data.dataset import Dataset
from gbbench.data.loading import load_dataset
from gbbench.errors import InputError
from gbbench.registry import resolve
from gbbench.studies.models import OURS, build_model, load_for_loss
from gbbench.studies.sweeps.config import SweepConfig
from gbbench.studies.tuning.fitting import Problem, chosen_metric
from gbbench.studies.tuning.method import Method
from gbbench.studies.tuning.sampling import Sampler
from gbbench.studies.tuning.splits import split_rows

# These say what is being modelled, so the untuned baseline shares them. It takes nothing else from
# `model`: a rate chosen for 2,000 rounds would make a straw man of the default 100.
_SHARED_WITH_DEFAULTS = (
    "booster",
    "splitter",
    "loss",
    "criterion",
    "class_weight",
    "monotone_constraints",
    "interaction_constraints",
    "feature_weights",
    "gain_weights",
    "n_jobs",
    "random_state",
)
# Changing one of these changes no trial.
_FREE_TO_CHANGE = {"name", "trials", "timeout", "dataset", "plugins"}


@dataclass(frozen=True)
class Plan:
    config: SweepConfig  # with its metric and its space spelt out
    problem: Problem
    sampler: Sampler
    metric_name: str
    identity: dict[str, Any]  # all that a trial's result depends on

    @property
    def method(self) -> Method:
        return self.sampler.method


def plan_sweep(config: SweepConfig, data: Dataset | None = None) -> Plan:
    if data is None and config.dataset is None:
        raise InputError("The sweep has no dataset. Add the key `dataset`, or give --data.")
    source = config.dataset if data is None else None
    data = load_for_loss(source, config.model.get("loss")) if data is None else load_dataset(data)
    shared = {k: v for k, v in config.model.items() if k.partition(".")[0] in _SHARED_WITH_DEFAULTS}
    tuning = {key: value for key, value in config.model.items() if key not in shared}
    method = Method(OURS, data.task, shared, tuning, config.space or {}, config.seed)
    method.check()
    if config.space is None:
        method = method.with_shipped_space()
    metric = chosen_metric(config.metric or _metric_of_loss(method), data.task)
    spelt_out = {
        "dataset": source,
        "metric": metric.spec if metric.parameters else metric.label,
        "model": method.model | method.tuning,
        "space": method.space,
    }
    config = config.model_copy(update=spelt_out)
    identity = config.plain(without=_FREE_TO_CHANGE)
    identity |= {"data": data.fingerprint(), "plug-ins": method.plug_ins(metric.label)}
    problem = Problem(data, split_rows(data, config), config.metric)
    sampler = Sampler(method, config, metric.greater_is_better)
    return Plan(config, problem, sampler, metric.label, identity)


def _metric_of_loss(method: Method) -> Any:
    """What a fixed loss aims at. Tuned by RMSE, a 0.9 quantile would be pulled to the mean."""
    spec = build_model(OURS, method.task, method.defaults).loss
    swept = any(key.partition(".")[0] == "loss" for key in method.space)
    if spec is None or swept or method.task == "ranking":
        return None
    loss = resolve("loss", spec)
    if loss.label == "quantile":
        return {"name": "quantile_loss", "alpha": loss.alpha}
    return loss.default_metric


def differences(identity: dict[str, Any], earlier: dict[str, Any]) -> str:
    """The keys in which two identities differ, or nothing."""
    return ", ".join(key for key in identity | earlier if identity.get(key) != earlier.get(key))
