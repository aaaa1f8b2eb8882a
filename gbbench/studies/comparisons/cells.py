"""The cells of a comparison: one method on one split of one dataset."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from gbbench.data.dataset import Dataset
from gbbench.data.folders import tables_in
from gbbench.data.loading import DataSpec, load_dataset
from gbbench.data.splits import capped, split_rows
from gbbench.errors import InputError
from gbbench.metrics.base import Metric
from gbbench.registry import resolve
from gbbench.studies.comparisons.config import ComparisonConfig, MethodConfig
from gbbench.studies.models import OURS, Library, refuse_unread_columns, usual_metric
from gbbench.studies.tuning.fitting import Problem
from gbbench.studies.tuning.method import Method
from gbbench.studies.tuning.objective import (
    Objectives,
    by_name,
    check_metric,
    check_scorable,
    chosen_metric,
    metric_of_outputs,
    unfairness,
)
from gbbench.studies.tuning.sampling import Sampler

# Changing one of these changes no cell that stays.
_FREE_TO_CHANGE = {"name", "datasets", "methods", "repeats", "trials", "max_rows", "plugins"}
_FREE_TO_CHANGE |= {"cpu_seconds", "metric"}  # a cell's key has the one metric that selects


@dataclass(frozen=True)
class Cell:
    dataset: str
    method: str
    split: int
    problem: Problem
    metrics: dict[str, Metric]  # of the test, by name. The first selects.
    data_hash: str
    peer_version: str | None
    key: str  # a hash of the settings and the data. Code is checked by what it computes.
    sampler: Sampler | None
    refusal: str | None  # why this method cannot take this task

    @property
    def metric(self) -> Metric:
        return next(iter(self.metrics.values()))

    @property
    def name(self) -> str:
        return f"{self.method} on {self.dataset}, split {self.split}"


def plan_cells(config: ComparisonConfig, data: Sequence[Dataset], threads: int = 1) -> list[Cell]:
    datasets = _datasets(config, data)
    tasks = dict.fromkeys(dataset.task for dataset in datasets)
    methods: dict[tuple[str, str], Method | str] = {}  # by their names and those of the datasets
    for name, entry in config.methods.items():
        try:
            methods |= {(name, each.name): _method(entry, each, config.seed) for each in datasets}
        except InputError as error:
            raise InputError(f"Method {name!r}: {error}") from None
        if all(isinstance(methods[name, each.name], str) for each in datasets):
            raise InputError(f"Method {name!r}: {methods[name, datasets[0].name]}")
    cells = [cell for dataset in datasets for cell in _cells(config, dataset, methods, threads)]
    for name, spec in by_name(config.metric or ()).items():
        if not tasks.keys() & resolve("metric", spec).tasks:
            raise InputError(f"In metric: {name} applies to none of the datasets.")
    return cells


def _cells(
    config: ComparisonConfig,
    data: Dataset,
    methods: dict[tuple[str, str], Method | str],
    threads: int,
) -> Iterator[Cell]:
    own = {name: methods[name, data.name] for name in config.methods}
    try:
        able = {name: method for name, method in own.items() if isinstance(method, Method)}
        asked = by_name(config.metric or ())
        # Of a list, each dataset takes those that suit its task.
        apt = {k: spec for k, spec in asked.items() if data.task in resolve("metric", spec).tasks}
        first, *others = apt or asked or [""]
        metric, tuned_by = _metrics(asked.get(first), data, able)
        metrics = {first if len(asked) > 1 else metric.label: metric}
        for name in others:
            metrics[name] = chosen_metric(asked[name], data.task)
            check_metric(metrics[name], list(able.values()))
        readers = [part for each in able.values() for part in each.losses() + each.own_metrics()]
        refuse_unread_columns(data, [*readers, *metrics.values()])
        common = Problem(data, split_rows(data, config), metric.spec, metric.spec, threads)
        common = replace(common, warm_up=True, test_others={name: asked[name] for name in others})
        problems = [common] + [
            replace(common, splits=split_rows(data, config, repeat), key=f"{common.key} {repeat}")
            for repeat in range(1, config.repeats)
        ]
        for problem in problems:
            check_scorable(problem, in_folds=bool(config.most_trials))
    except InputError as error:
        raise InputError(f"Dataset {data.name!r}: {error}") from None
    data_hash = data.fingerprint()
    plan = [config.plain(without=_FREE_TO_CHANGE), threads, metric.spec, data_hash, data.name]
    for repeat, common in enumerate(problems):
        for name, method in own.items():
            version = None if isinstance(method, str) else _peer_version(method.library)
            problem, sampler, refusal = common, None, None
            if isinstance(method, str):
                identity: Any = (refusal := method)
            else:
                method = replace(method, seed=config.seed + repeat)
                problem = replace(common, metric=tuned_by[name].spec)
                # Methods draw from the same stream, so that luck favours none of them.
                stream = (repeat, int(_digest(data.name), 16))
                sampler = Sampler(method, config, Objectives.of(tuned_by[name]), stream)
                identity = [asdict(method), problem.metric]
            key = _digest([identity, plan, repeat, version, name])
            yield Cell(
                data.name, name, repeat, problem, metrics, data_hash, version, key, sampler, refusal
            )


def _metrics(
    named: Any, data: Dataset, methods: dict[str, Method]
) -> tuple[Metric, dict[str, Metric]]:
    """The metric of the test, and that by which each method is tuned.

    A loss with several outputs is tuned by its own value. The test needs one that suits them all.
    """
    everyone = list(methods.values())
    named = named or _at_quantiles(everyone)
    specs = {name: named or metric_of_outputs(method) for name, method in methods.items()}
    own = {
        name: chosen_metric(spec or usual_metric(data), data.task) for name, spec in specs.items()
    }
    if len(set(map(repr, own.values()))) == 1:
        shared = next(iter(own.values()))
        if not unfairness(shared, everyone):
            check_metric(shared, everyone)
            return shared, own
    check_metric(metric := chosen_metric(named or usual_metric(data), data.task), everyone)
    return metric, own


def _at_quantiles(methods: Sequence[Method]) -> dict[str, Any] | None:
    """Where a method predicts a list of quantiles, the pinball loss at their shared levels."""
    losses = [loss for method in methods for loss in method.losses() if loss]
    lists = [{*levels} for loss in losses if len(levels := loss.quantile_levels or ()) > 1]
    shared = sorted(set.intersection(*lists)) if lists else []
    return {"name": "quantile_loss", "alpha": shared} if shared else None


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def _method(entry: MethodConfig, data: Dataset, seed: int) -> Method | str:
    """The method, or why it cannot take these rows."""
    task = data.task
    library: Library | None = entry.library
    if entry.estimator is not None:
        from gbbench.studies.comparisons.estimators import prototype  # it loads much of sklearn

        library = prototype(entry.estimator, task, entry.model)
    if library is None:
        return f"It has no estimator for a {task} task."
    method = Method(library, task, entry.model, entry.tuning, entry.space or {}, seed)
    try:
        method = method.with_usual_loss(data)
        method.check()
        method.check_rows(data)
    except InputError as error:
        return str(error)
    return method.with_shipped_space() if entry.space is None else method


def _peer_version(library: Library) -> str | None:
    if not isinstance(library, str):
        return library.versions
    if library == OURS:
        return None
    # XGBoost is also published as xgboost-cpu, and asking the module would mean importing it.
    names = {"sklearn": ["scikit-learn"], "xgboost": ["xgboost", "xgboost-cpu"]}
    found = (metadata.distributions(name=name) for name in names.get(library, [library]))
    return next(package.version for packages in found for package in packages)


def _datasets(config: ComparisonConfig, given: Sequence[Dataset]) -> list[Dataset]:
    datasets: dict[str, Dataset] = {}
    sources = [table for source in config.datasets for table in _tables(source)]
    for data in map(load_dataset, [*sources, *given]):
        name = base = data.name or "data"
        for number in range(2, len(datasets) + 2):
            name = f"{base} {number}" if name in datasets else name
        datasets[name] = replace(capped(data, config.max_rows, config.seed), name=name)
    if not datasets:
        raise InputError("The comparison has no data. List some under `datasets`, or give --data.")
    return list(datasets.values())


def _tables(source: Any) -> list[DataSpec]:
    """A folder stands for its tables, each with the folder's options."""
    spec = DataSpec.of(source)
    if not spec.path or not (folder := Path(spec.path).expanduser()).is_dir():
        return [spec]
    return [spec.model_copy(update={"path": str(each)}) for each in tables_in(folder)]
