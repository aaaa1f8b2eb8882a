"""A comparison from start to end."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.errors import InputError
from gbbench.report.comparison_report import SCORES_FILE, write_comparison_report
from gbbench.report.comparison_statistics import (
    SELECTS,
    Standing,
    against_first,
    by_metric,
    standings,
)
from gbbench.studies.comparisons.cells import Cell, plan_cells
from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.comparisons.measure import (
    Point,
    child_run,
    measure,
    refused,
    summary_of,
    tables,
)
from gbbench.studies.comparisons.resuming import Searches, open_edition
from gbbench.studies.progress import Meter
from gbbench.studies.tuning.fitting import keeping_folds
from gbbench.studies.tuning.journal import Journal, claimed
from gbbench.studies.tuning.mirror import Mirror
from gbbench.tracking import Run, View, literal
from gbbench.workers.executor import Executor, Job

_ARTIFACTS = ("*.png", "*.csv", "*.tex", "index.html")


@dataclass(frozen=True)
class ComparisonResult:
    name: str
    scores: pl.DataFrame  # a row for each dataset, method, split, stage and metric
    standings: dict[str, Standing]  # by stage, "default" and "tuned", in the metric that selects
    by_metric: dict[str, dict[str, Standing]]  # the same in each metric
    per_dataset: pl.DataFrame  # each method's change in error from the first
    folder: Path | None


def run_comparison(
    config: ComparisonConfig,
    data: Sequence[Dataset],
    folder: Path | None,
    executor: Executor,
    mirror: Mirror,
    shown: bool,
    threads: int,
) -> ComparisonResult:
    cells = plan_cells(config, data, threads)
    meter = Meter(config.name, len(cells), shown=shown)
    points: dict[str, list[Point]] = {}

    def job(cell: Cell) -> Job[None]:
        if cell.sampler:
            points[cell.key] = yield from measure(searches.of(cell), config)
        else:
            points[cell.key] = refused(cell.refusal, config)
        mirror.send(child_run(cell, points[cell.key], parent.key, config))
        _announce(meter, cell, points[cell.key])

    with claimed(folder, SCORES_FILE) as storage, keeping_folds():
        searches = Searches(storage, executor)
        for cell, cause in searches.retire_stale(cells):
            meter.say(f"{cell.name} is computed again, as its code has changed: {cause}.")
        journal = Journal(storage, "comparison")
        if earlier := open_edition(journal, searches.names(cells), folder):
            meter.say(f"The earlier report is kept in {earlier}.")
        mirror.send(parent := _parent_run(config, cells, journal))
        try:
            with meter:
                executor.drive(map(job, cells))
            scores, budget = tables(cells, points)
            if not scores["score"].count():
                raise InputError(f"Every fit failed. The first: {scores['failure'][0]}")
            parts = by_metric(scores)
            paired = [against_first(part, config.test_size) for part in parts.values()]
            result = ComparisonResult(
                config.name,
                scores,
                standings(scores.filter(SELECTS)),
                {metric: standings(part) for metric, part in parts.items()},
                pl.concat(paired, how="vertical_relaxed"),
                folder,
            )
            if folder:
                summary = summary_of(config, cells, points)
                rankings = result.standings, result.by_metric
                write_comparison_report(
                    summary, scores, budget, *rankings, result.per_dataset, folder
                )
        except BaseException as error:
            mirror.send(parent.stopped_by(error))
            raise
    ranks = {
        f"{stage} rank/{row['method']}": row["rank"]
        for stage, standing in result.standings.items()
        for row in standing.leaderboard.to_dicts()
    }
    artifacts = [file for pattern in _ARTIFACTS for file in folder.glob(pattern)] if folder else []
    mirror.send(replace(parent, status="FINISHED", metrics=ranks, artifacts=artifacts))
    return result


def _announce(meter: Meter, cell: Cell, points: list[Point]) -> None:
    if failure := points[0].test.error or points[-1].test.error:
        meter.say(f"{cell.name} failed: {failure}")
    elif not meter.is_live:
        meter.say(f"{cell.name}: {cell.metric.label} {points[-1].test.score:.5g}")
    meter.advance(status=cell.name)


def _parent_run(config: ComparisonConfig, cells: list[Cell], journal: Journal) -> Run:
    return Run(
        config.name,
        tags={"config": json.dumps(config.plain())},  # not a parameter, which could never change
        status="RUNNING",
        key=journal.notes["key"],
        started=journal.notes["started"],
        view=View(["default_score", "score", "seconds"], ["dataset", "method", "split"]),
        description=_description(config, cells),
    )


def _description(config: ComparisonConfig, cells: list[Cell]) -> str:
    metrics = {cell.dataset: cell.metric for cell in cells}
    datasets = (
        f"{literal(name)} (by {literal(metric.label)}, "
        f"{'higher' if metric.greater_is_better else 'lower'} is better)"
        for name, metric in metrics.items()
    )
    scores = "that of the defaults, as nothing was tuned"
    if config.most_trials:
        scores = f"that of the best of {config.budget_in_words}, and `default_score` untuned"
    return (
        "**Quote a method's mean `score` over a dataset's splits,** not that of one split. The "
        "artifact `index.html` has those means, and says which differences are significant.\n\n"
        f"A comparison of {', '.join(map(literal, config.methods))} on {', '.join(datasets)}. "
        f"Each child run is one method on one of a dataset's {config.repeats} splits. Its `score` "
        f"is {scores}, on test rows that tuning never saw. `seconds` are CPU seconds. This run's "
        "own metrics are mean ranks, where 1 is best."
    )
