"""The cells of a comparison: one method on one split of one dataset."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from typing import Any

from gbbench.data.dataset import Dataset, Task
from gbbench.data.loading import load_dataset
from gbbench.data.splits import capped, split_rows
from gbbench.errors import InputError
from gbbench.metrics.base import Metric
from gbbench.studies.comparisons.config import ComparisonConfig, MethodConfig
from gbbench.studies.models import OURS
from gbbench.studies.tuning.fitting import Problem
from gbbench.studies.tuning.method import Method
from gbbench.studies.tuning.objective import (
    check_metric,
    chosen_metric,
    metric_of_outputs,
    unfairness,
)
from gbbench.studies.tuning.sampling import Sampler

# Changing one of these changes no cell that stays.
_FREE_TO_CHANGE = {"name", "datasets", "methods", "repeats", "trials", "max_rows", "plugins"}


@dataclass(frozen=True)
class Cell:
    dataset: str
    method: str
    split: int
    problem: Problem
    metric: Metric  # of the test
    data_hash: str
    peer_version: str | None
    key: str  # a hash of the settings and the data. Code is checked by what it computes.
    sampler: Sampler | None
    refusal: str | None  # why this method cannot take this task

    @property
    def name(self) -> str:
        return f"{self.method} on {self.dataset}, split {self.split}"


def plan_cells(config: ComparisonConfig, data: Sequence[Dataset], threads: int = 1) -> list[Cell]:
    datasets = _datasets(config, data)
    tasks = dict.fromkeys(dataset.task for dataset in datasets)
    methods: dict[tuple[str, Task], Method | str] = {}
    for name, entry in config.methods.items():
        methods |= {(name, task): _method(entry, task, config.seed) for task in tasks}
        if all(isinstance(methods[name, task], str) for task in tasks):
            raise InputError(f"Method {name!r}: {methods[name, datasets[0].task]}")
    return [cell for dataset in datasets for cell in _cells(config, dataset, methods, threads)]


def _cells(
    config: ComparisonConfig,
    data: Dataset,
    methods: dict[tuple[str, Task], Method | str],
    threads: int,
) -> Iterator[Cell]:
    own = {name: methods[name, data.task] for name in config.methods}
    try:
        able = {name: method for name, method in own.items() if isinstance(method, Method)}
        metric, tuned_by = _metrics(config.metric, data.task, able)
        splits = [split_rows(data, config, repeat) for repeat in range(config.repeats)]
    except InputError as error:
        raise InputError(f"Dataset {data.name!r}: {error}") from None
    data_hash = data.fingerprint()
    plan = [config.plain(without=_FREE_TO_CHANGE), threads, metric.spec, data_hash, data.name]
    for repeat, split in enumerate(splits):
        common = Problem(data, split, metric.spec, metric.spec, threads, warm_up=True)
        for name, method in own.items():
            version = _peer_version(config.methods[name].library)
            problem, sampler, refusal = common, None, None
            if isinstance(method, str):
                identity: Any = (refusal := method)
            else:
                method = replace(method, seed=config.seed + repeat)
                problem = replace(common, metric=tuned_by[name].spec)
                # Methods draw from the same stream, so that luck favours none of them.
                stream = (repeat, int(_digest(data.name), 16))
                sampler = Sampler(method, config, tuned_by[name].greater_is_better, stream)
                identity = [asdict(method), problem.metric]
            key = _digest([identity, plan, repeat, version, name])
            yield Cell(
                data.name, name, repeat, problem, metric, data_hash, version, key, sampler, refusal
            )


def _metrics(
    named: Any, task: Task, methods: dict[str, Method]
) -> tuple[Metric, dict[str, Metric]]:
    """The metric of the test, and that by which each method is tuned.

    A loss with several outputs is tuned by its own value. The test needs one that suits them all.
    """
    specs = {name: named or metric_of_outputs(method) for name, method in methods.items()}
    own = {name: chosen_metric(spec, task) for name, spec in specs.items()}
    everyone = list(methods.values())
    if len(set(map(repr, own.values()))) == 1:
        shared = next(iter(own.values()))
        if not unfairness(shared, everyone):
            return shared, own
    check_metric(metric := chosen_metric(named, task), everyone)
    return metric, own


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def _method(entry: MethodConfig, task: Task, seed: int) -> Method | str:
    method = Method(entry.library, task, entry.model, entry.tuning, entry.space or {}, seed)
    try:
        method.check()
    except InputError as error:
        return str(error)
    return method.with_shipped_space() if entry.space is None else method


def _peer_version(library: str) -> str | None:
    if library == OURS:
        return None
    # XGBoost is also published as xgboost-cpu, and asking the module would mean importing it.
    names = {"sklearn": ["scikit-learn"], "xgboost": ["xgboost", "xgboost-cpu"]}
    found = (metadata.distributions(name=name) for name in names.get(library, [library]))
    return next(package.version for packages in found for package in packages)


def _datasets(config: ComparisonConfig, given: Sequence[Dataset]) -> list[Dataset]:
    datasets: dict[str, Dataset] = {}
    for data in map(load_dataset, [*config.datasets, *given]):
        name = base = data.name or "data"
        for number in range(2, len(datasets) + 2):
            name = f"{base} {number}" if name in datasets else name
        datasets[name] = replace(capped(data, config.max_rows, config.seed), name=name)
    if not datasets:
        raise InputError("The comparison has no data. List some under `datasets`, or give --data.")
    return list(datasets.values())
