"""One cell's work, and its results as tables and as an MLflow run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.metrics.base import Metric
from gbbench.report.comparison_report import ComparisonSummary
from gbbench.report.comparison_statistics import SELECTS
from gbbench.studies.comparisons.cells import Cell
from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.models import usual_loss
from gbbench.studies.tuning.fitting import TrialResult
from gbbench.studies.tuning.sampling import Trial
from gbbench.studies.tuning.search import Search
from gbbench.tracking import Run
from gbbench.workers.executor import Job

HOPELESS = 20  # trials that all failed. A failure takes no time, so time alone would not end them.


@dataclass(frozen=True)
class Point:
    """The test result of the best trial within a budget; at budget 0, of the defaults."""

    budget: float  # trials, or CPU seconds
    test: TrialResult
    seconds: float | None = None  # CPU seconds of those trials and of the refit
    trials: int = 0  # fewer than the budget if the space ran out
    failed_trials: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)


def refused(reason: str | None, config: ComparisonConfig) -> list[Point]:
    return [Point(budget, TrialResult("FAIL", error=reason)) for budget in config.budgets]


def _within(budget: float, trials: Sequence[Trial], config: ComparisonConfig) -> Sequence[Trial]:
    """A trial that ends beyond the time does not count, or slow methods would get more of it.
    The first always does."""
    if not (config.cpu_seconds and budget):
        return trials[: int(budget)]
    spent = accumulate(trial.outcome.cpu_seconds or 0 for trial in trials[: config.most_trials])
    return trials[: max(1, sum(total <= budget for total in spent))]


def measure(search: Search, config: ComparisonConfig) -> Job[list[Point]]:
    def is_spent(trials: Sequence[Trial]) -> bool:
        if not config.cpu_seconds:
            return False
        spent = sum(trial.outcome.cpu_seconds or 0 for trial in trials)
        return spent >= config.cpu_seconds or (not spent and len(trials) >= HOPELESS)

    is_tuned = search.method.is_tuned  # or else its defaults stand at every budget
    yield from search.run(config.most_trials * is_tuned, is_spent=is_spent)
    points = []
    for budget in config.budgets:
        seen = _within(budget, search.journal.trials, config) if is_tuned else []
        best, failures = search.best(seen), [t.outcome for t in seen if t.outcome.error]
        if budget and is_tuned and best is None:
            cause = (
                failures[0] if failures else TrialResult("FAIL", error="Every trial was pruned.")
            )
            points.append(Point(budget, cause, None, len(seen), len(failures)))
            continue
        if not search.passed(best):
            yield from search.test(best)
        test = search.tested(best)
        assert test is not None
        spent = sum(outcome.cpu_seconds or 0 for outcome in (test, *(t.outcome for t in seen)))
        seconds = None if test.error else spent
        points.append(
            Point(budget, test, seconds, len(seen), len(failures), search.parameters(best))
        )
    return points


def tables(cells: list[Cell], points: dict[str, list[Point]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each metric's scores at the defaults and fully tuned, and the first's errors by budget."""
    rows = [
        {
            "dataset": cell.dataset,
            "method": cell.method,
            "split": cell.split,
            "stage": "tuned" if point.budget else "default",
            "budget": point.budget,
            "metric": name,
            "score": (score := point.test.others.get(name) if place else point.test.score),
            "error": _error(metric, score),
            "seconds": point.seconds and round(point.seconds, 4),
            "threads": point.test.threads,
            "trials": point.trials,
            "failed_trials": point.failed_trials,
            "failure": point.test.error or (f"{name} has no value." if score is None else None),
            "parameters": json.dumps(point.parameters),
        }
        for cell in cells
        for point in points[cell.key]
        for place, (name, metric) in enumerate(cell.metrics.items())
    ]
    numbers = dict.fromkeys(("score", "error", "seconds"), pl.Float64)
    types = {**numbers, "threads": pl.Int64, "failure": pl.String}
    table = pl.DataFrame(rows, schema_overrides=types, infer_schema_length=None)
    ends = table.filter((pl.col("budget") == 0) | (pl.col("budget") == pl.max("budget")))
    return ends.drop("budget"), table.filter(SELECTS).select(
        "dataset", "method", "split", "budget", "error", "seconds"
    )


def _error(metric: Metric, score: float | None) -> float | None:
    """What methods are ranked by. A metric with no direction has none."""
    if score is None or metric.greater_is_better is None:
        return None
    return 1 - score if metric.greater_is_better else score


def child_run(cell: Cell, points: list[Point], parent: str, config: ComparisonConfig) -> Run:
    default, last, by_time = points[0], points[-1], config.cpu_seconds
    # A finished run is left alone, so other results need another.
    edition = "-".join(
        [f"{last.budget:g}", *[f"{last.trials} trials"] * bool(by_time), *cell.problem.test_others]
    )
    metrics = {
        "score": last.test.score,
        "default_score": default.test.score,
        "seconds": last.seconds,
        **last.test.others,
        **{f"default_{name}": score for name, score in default.test.others.items()},
    }
    failure = last.test.error or default.test.error
    return Run(
        cell.name,
        params={"dataset": cell.dataset, "method": cell.method, "split": cell.split}
        | {
            "seed": config.seed,
            "trials": last.trials,
            "threads": last.test.threads,
            **last.parameters,
        },
        metrics=metrics,
        curves={
            "score_by_budget": {
                p.trials if by_time else int(p.budget): p.test.score
                for p in points
                if p.test.score is not None
            }
        },
        tags={"metric": cell.metric.label, "data_hash": cell.data_hash, "error": failure}
        | {"library_version": cell.peer_version or last.test.code_version},
        status="FAILED" if failure else "FINISHED",
        parent=parent,
        key=f"{parent}-{cell.key}-{edition}{'-failed' * bool(failure)}",
        started=default.test.started,
        ended=max(point.test.started + point.test.seconds for point in points),
    )


def summary_of(
    config: ComparisonConfig, cells: list[Cell], points: dict[str, list[Point]]
) -> ComparisonSummary:
    """What was run, for the report."""
    datasets = {cell.dataset: cell for cell in cells}
    methods = {cell.method: cell for cell in cells if cell.sampler}
    versions: dict[str, set[str]] = {name: set() for name in config.methods}
    libraries: dict[str, dict[str, None]] = {name: {} for name in config.methods}
    for cell in cells:
        if not cell.sampler:
            continue
        libraries[cell.method][str(cell.sampler.method.library)] = None
        versions[cell.method] |= {
            cell.peer_version or p.test.code_version for p in points[cell.key]
        }
    folds = f"{config.folds} folds" if config.folds > 1 else "one validation part"
    tuning = (
        f" Tuning gives a method {config.budget_in_words}, chosen by {config.sampler_name}"
        f"{config.pruned_by}, and scored on {folds} of the other rows; the best setting is "
        "refitted on all of those. Neither tuning nor early stopping sees a test row."
        f"{_own_metrics(cells)}{_untuned(cells)}"
    )
    is_tuned = bool(config.most_trials)
    cap = (
        f" Larger datasets are cut to a random {config.max_rows:,} rows." if config.max_rows else ""
    )
    return ComparisonSummary(
        name=config.name,
        method=(
            f"Every method gets the same splits of each dataset ({config.repeats} of them), with "
            f"{config.test_size:.0%} kept for the test.{tuning * is_tuned}{cap}"
        ),
        datasets=[
            {
                "dataset": name,
                "task": _task_in_words(cell.problem.data),
                "rows": f"{len(cell.problem.data.y):,}",
                "features": cell.problem.data.X.shape[1],
                "split": cell.problem.splits.kind,
                "metric": ", ".join(cell.metrics),
                "data hash": cell.data_hash,
            }
            for name, cell in datasets.items()
        ],
        methods=[
            {
                "method": name,
                "library": f"{' or '.join(libraries[name])} {', '.join(sorted(versions[name]))}",
                "always set": _listed(config.methods[name].model),
                "set while tuning": _listed(cell.sampler.method.tuning) * is_tuned,
                "searched": _listed(cell.sampler.method.space) * is_tuned,
            }
            for name, cell in methods.items()
            if cell.sampler
        ],
        by_time=bool(config.cpu_seconds),
    )


def _task_in_words(data: Dataset) -> str:
    words = [data.task, *[f"{data.y.shape[-1]} targets"] * (data.y.ndim == 2)]
    words += [f"with {data.offset}"] * bool(data.offset)
    if loss := usual_loss(data):
        words.append(f"{loss} unless a loss is set")
    return ", ".join(words)


def _own_metrics(cells: list[Cell]) -> str:
    apart = {c.method: c.problem.metric["name"] for c in cells if c.problem.metric != c.metric.spec}
    return "".join(
        f" {method} has several outputs, so it is stopped and chosen by its {metric}."
        for method, metric in apart.items()
    )


def _untuned(cells: list[Cell]) -> str:
    tuned = {c.method for c in cells if c.sampler and c.sampler.method.is_tuned}
    names = dict.fromkeys(c.method for c in cells if c.method not in tuned)
    told = f" These are not tuned, and meet the tuned ones at their defaults: {', '.join(names)}."
    return told * bool(names)


def _listed(settings: dict[str, Any]) -> str:
    return "; ".join(f"{key} {value}" for key, value in settings.items())
