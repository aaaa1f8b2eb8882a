"""The cells of a comparison: one method on one split of one dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from typing import Any

import numpy as np

from gbbench.data.dataset import Dataset, Task
from gbbench.data.loading import load_dataset
from gbbench.errors import InputError
from gbbench.studies.comparisons.config import ComparisonConfig, MethodConfig
from gbbench.studies.models import OURS
from gbbench.studies.tuning.fitting import Problem, chosen_metric
from gbbench.studies.tuning.hashing import digest
from gbbench.studies.tuning.method import Method
from gbbench.studies.tuning.sampling import Sampler
from gbbench.studies.tuning.splits import split_rows
from gbbench.tracking import code_version

# Changing one of these changes no cell that stays.
_FREE_TO_CHANGE = {"name", "datasets", "methods", "repeats", "trials", "max_rows", "plugins"}


@dataclass(frozen=True)
class Cell:
    dataset: str
    method: str
    split: int
    problem: Problem
    metric: Any
    data_hash: str
    version: str  # of the method's library
    key: str  # a hash of all that the result depends on, so that nothing stale is reused
    sampler: Sampler | None
    refusal: str | None  # why this method cannot take this task

    @property
    def name(self) -> str:
        return f"{self.method} on {self.dataset}, split {self.split}"


def plan_cells(config: ComparisonConfig, data: Sequence[Dataset]) -> list[Cell]:
    datasets = _datasets(config, data)
    tasks = dict.fromkeys(dataset.task for dataset in datasets)
    methods: dict[tuple[str, Task], Method | str] = {}
    for name, entry in config.methods.items():
        methods |= {(name, task): _method(entry, task, config.seed) for task in tasks}
        if all(isinstance(methods[name, task], str) for task in tasks):
            raise InputError(f"Method {name!r}: {methods[name, datasets[0].task]}")
    return [cell for dataset in datasets for cell in _cells(config, dataset, methods)]


def _cells(
    config: ComparisonConfig, data: Dataset, methods: dict[tuple[str, Task], Method | str]
) -> Iterator[Cell]:
    try:
        metric = chosen_metric(config.metric, data.task)
        splits = [split_rows(data, config, repeat) for repeat in range(config.repeats)]
    except InputError as error:
        raise InputError(f"Dataset {data.name!r}: {error}") from None
    data_hash = data.fingerprint()
    plan = config.plain(without=_FREE_TO_CHANGE)
    for repeat, split in enumerate(splits):
        problem = Problem(data, split, metric.spec, warm_up=True)
        for name, entry in config.methods.items():
            method, version = methods[name, data.task], _version(entry.library)
            sampler, refusal = None, None
            if isinstance(method, str):
                identity: Any = (refusal := method)
            else:
                method = replace(method, seed=config.seed + repeat)
                # Methods draw from the same stream, so that luck favours none of them.
                stream = (repeat, int(digest(data.name), 16))
                sampler = Sampler(method, config, metric.greater_is_better, stream)
                identity = [asdict(method), method.plug_ins(metric.label)]
            key = digest([identity, plan, data_hash, repeat, version, name, data.name])
            yield Cell(
                data.name, name, repeat, problem, metric, data_hash, version, key, sampler, refusal
            )


def _method(entry: MethodConfig, task: Task, seed: int) -> Method | str:
    method = Method(entry.library, task, entry.model, entry.tuning, entry.space or {}, seed)
    try:
        method.check()
    except InputError as error:
        return str(error)
    return method.with_shipped_space() if entry.space is None else method


def _version(library: str) -> str:
    if library == OURS:
        return code_version()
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
        datasets[name] = replace(_capped(data, config.max_rows, config.seed), name=name)
    if not datasets:
        raise InputError("The comparison has no data. List some under `datasets`, or give --data.")
    return list(datasets.values())


def _capped(data: Dataset, most: int | None, seed: int) -> Dataset:
    """A random sample of whole groups, or else of rows, in their old order."""
    if most is None or len(data.y) <= most:
        return data
    ids = np.arange(len(data.y)) if data.groups is None else data.groups
    _, unit, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    kept = order[: max(1, np.searchsorted(np.cumsum(sizes[order]), most, side="right"))]
    return data.take(np.flatnonzero(np.isin(unit, kept)))
