"""One cell's work, and its results as tables and as an MLflow run."""

import json
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from gbbench.report.comparison_report import ComparisonSummary
from gbbench.studies.comparisons.cells import Cell
from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.tuning.fitting import TrialResult
from gbbench.studies.tuning.search import Search
from gbbench.tracking import Run
from gbbench.workers.executor import Job


@dataclass(frozen=True)
class Point:
    """The test result of the best of the first `budget` trials; at budget 0, of the defaults."""

    budget: int
    test: TrialResult
    seconds: float | None = None  # CPU seconds of those trials and of the refit
    trials: int = 0  # fewer than the budget if the space ran out
    failed_trials: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)


def budgets(trials: int) -> list[int]:
    """0, 1, 3, 10, 30... and the whole."""
    steps = [step * 10**power for power in range(len(str(trials))) for step in (1, 3)]
    return sorted({0, trials, *(step for step in steps if 1.5 * step <= trials)})


def refused(reason: str | None, trials: int) -> list[Point]:
    return [Point(budget, TrialResult("FAIL", error=reason)) for budget in budgets(trials)]


def measure(search: Search, trials: int) -> Job[list[Point]]:
    yield from search.run(trials)
    points = []
    for budget in budgets(trials):
        seen = search.journal.trials[:budget]
        best, failures = search.best(seen), [t.outcome for t in seen if t.outcome.error]
        if budget and best is None:
            points.append(Point(budget, failures[0], None, len(seen), len(failures)))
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
    """The scores at the defaults and fully tuned, and the errors at every budget."""
    rows = [
        {
            "dataset": cell.dataset,
            "method": cell.method,
            "split": cell.split,
            "stage": "tuned" if point.budget else "default",
            "budget": point.budget,
            "metric": cell.metric.label,
            "score": (score := point.test.score),
            "error": 1 - score if score is not None and cell.metric.greater_is_better else score,
            "seconds": point.seconds and round(point.seconds, 4),
            "threads": point.test.threads,
            "trials": point.trials,
            "failed_trials": point.failed_trials,
            "failure": point.test.error,
            "parameters": json.dumps(point.parameters),
        }
        for cell in cells
        for point in points[cell.key]
    ]
    numbers = dict.fromkeys(("score", "error", "seconds"), pl.Float64)
    table = pl.DataFrame(
        rows, schema_overrides={**numbers, "threads": pl.Int64, "failure": pl.String}
    )
    ends = table.filter((pl.col("budget") == 0) | (pl.col("budget") == pl.max("budget")))
    return ends.drop("budget"), table.select(
        "dataset", "method", "split", "budget", "error", "seconds"
    )


def child_run(cell: Cell, points: list[Point], parent: str, seed: int) -> Run:
    default, last = points[0], points[-1]
    metrics = {
        "score": last.test.score,
        "default_score": default.test.score,
        "seconds": last.seconds,
    }
    failure = last.test.error or default.test.error
    return Run(
        cell.name,
        params={"dataset": cell.dataset, "method": cell.method, "split": cell.split}
        | {"seed": seed, "trials": last.trials, "threads": last.test.threads, **last.parameters},
        metrics=metrics,
        curves={
            "score_by_budget": {p.budget: p.test.score for p in points if p.test.score is not None}
        },
        tags={"metric": cell.metric.label, "data_hash": cell.data_hash, "error": failure}
        | {"library_version": cell.peer_version or last.test.code_version},
        status="FAILED" if failure else "FINISHED",
        parent=parent,
        key=f"{parent}-{cell.key}-{last.budget}{'-failed' * bool(failure)}",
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
    for cell in cells:
        versions[cell.method] |= {
            cell.peer_version or p.test.code_version for p in points[cell.key]
        }
    folds = f"{config.folds} folds" if config.folds > 1 else "one validation part"
    tuning = (
        f" Tuning gives every method {config.trials} trials chosen by {config.sampler} and scored "
        f"on {folds} of the other rows; the best setting is refitted on all of those. Neither "
        f"tuning nor early stopping sees a test row.{_own_metrics(cells)}"
    )
    cap = (
        f" Larger datasets are cut to a random {config.max_rows:,} rows." if config.max_rows else ""
    )
    return ComparisonSummary(
        name=config.name,
        method=(
            f"Every method gets the same splits of each dataset ({config.repeats} of them), with "
            f"{config.test_size:.0%} kept for the test.{tuning * bool(config.trials)}{cap}"
        ),
        datasets=[
            {
                "dataset": name,
                "task": cell.problem.data.task,
                "rows": f"{len(cell.problem.data.y):,}",
                "features": cell.problem.data.X.shape[1],
                "split": cell.problem.splits.kind,
                "metric": cell.metric.label,
                "data hash": cell.data_hash,
            }
            for name, cell in datasets.items()
        ],
        methods=[
            {
                "method": name,
                "library": f"{cell.sampler.method.library} {', '.join(sorted(versions[name]))}",
                "always set": _listed(cell.sampler.method.model),
                "set while tuning": _listed(cell.sampler.method.tuning) * bool(config.trials),
                "searched": _listed(cell.sampler.method.space) * bool(config.trials),
            }
            for name, cell in methods.items()
            if cell.sampler
        ],
    )


def _own_metrics(cells: list[Cell]) -> str:
    apart = {c.method: c.problem.metric["name"] for c in cells if c.problem.metric != c.metric.spec}
    return "".join(
        f" {method} has several outputs, so it is stopped and chosen by its {metric}."
        for method, metric in apart.items()
    )


def _listed(settings: dict[str, Any]) -> str:
    return "; ".join(f"{key} {value}" for key, value in settings.items())
