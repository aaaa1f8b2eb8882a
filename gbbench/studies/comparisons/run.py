"""A comparison from start to end."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.errors import InputError
from gbbench.report.comparison_report import SCORES_FILE, write_comparison_report
from gbbench.report.comparison_statistics import Standing, against_first, standings
from gbbench.studies.comparisons.cells import Cell, plan_cells
from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.comparisons.measure import Point, child_run, measure, setup_of, tables
from gbbench.studies.executor import Executor, Job
from gbbench.studies.progress import Meter
from gbbench.studies.tuning.fitting import forget_folds
from gbbench.studies.tuning.journal import Journal, claimed
from gbbench.studies.tuning.mirror import Mirror
from gbbench.tracking import Run, View

_ARTIFACTS = ("*.png", "*.csv", "*.tex", "index.html")


@dataclass(frozen=True)
class ComparisonResult:
    name: str
    scores: pl.DataFrame  # a row for each dataset, method, split and stage
    standings: dict[str, Standing]  # by stage: "default" and "tuned"
    per_dataset: pl.DataFrame  # each method's change in error from the first
    folder: Path | None


def run_comparison(
    config: ComparisonConfig,
    data: Sequence[Dataset],
    folder: Path | None,
    executor: Executor,
    mirror: Mirror,
    shown: bool,
) -> ComparisonResult:
    cells = plan_cells(config, data)
    meter = Meter(config.name, len(cells), shown=shown)
    points: dict[str, list[Point]] = {}
    shared: dict[str, Any] = {}  # each dataset and each split travels to a worker once

    def job(cell: Cell, storage: Any, parent: Run) -> Job[None]:
        problem = cell.problem
        if cell.dataset not in shared:
            shared[cell.dataset] = executor.share(problem.data)
        if problem.key not in shared:
            shared[problem.key] = executor.share(replace(problem, data=shared[cell.dataset]))
        found = yield from measure(cell, config.trials, storage, executor, shared[problem.key])
        points[cell.key] = found
        mirror.send(child_run(cell, found, parent.key, config.seed))
        _announce(meter, cell, found)

    with claimed(folder, SCORES_FILE) as storage:
        parent = _parent_run(config, Journal(storage, "comparison"))
        mirror.send(parent)
        try:
            with meter:
                executor.drive(job(cell, storage, parent) for cell in cells)
            scores, budget = tables(cells, points)
            if not scores["score"].count():
                raise InputError(f"Every fit failed. The first: {scores['failure'][0]}")
            paired = against_first(scores, config.test_size)
            result = ComparisonResult(config.name, scores, standings(scores), paired, folder)
            if folder:
                setup = setup_of(config, cells)
                write_comparison_report(setup, scores, budget, result.standings, paired, folder)
        except BaseException as error:
            mirror.send(parent.stopped_by(error))
            raise
        finally:
            forget_folds()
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


def _parent_run(config: ComparisonConfig, journal: Journal) -> Run:
    if "key" not in journal.notes:
        journal.note("started", time.time())
        journal.note("key", uuid.uuid4().hex)
    return Run(
        config.name,
        tags={"config": json.dumps(config.plain())},  # not a parameter, which could never change
        status="RUNNING",
        key=journal.notes["key"],
        started=journal.notes["started"],
        view=View(["default_score", "score", "seconds"], ["dataset", "method", "split"]),
    )
