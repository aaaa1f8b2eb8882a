"""A comparison from start to end."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.errors import InputError
from gbbench.report.comparison_report import SCORES_FILE, write_comparison_report
from gbbench.report.comparison_statistics import Standing, standings
from gbbench.studies.comparisons.cells import Cell, plan_cells
from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.comparisons.measure import Point, child_run, measure, setup_of, tables
from gbbench.studies.executor import Executor, Job
from gbbench.studies.tuning.fitting import forget_folds
from gbbench.studies.tuning.journal import Journal, claimed
from gbbench.studies.tuning.mirror import Mirror
from gbbench.studies.tuning.progress import Meter
from gbbench.tracking import Run, View

_ARTIFACTS = ("*.png", "*.csv", "*.tex", "index.html")


@dataclass(frozen=True)
class ComparisonResult:
    name: str
    scores: pl.DataFrame  # a row for each dataset, method, split and stage
    standings: dict[str, Standing]  # by stage: "default" and "tuned"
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
    with claimed(folder, SCORES_FILE) as storage:
        parent = _parent_run(config, Journal(storage, "comparison"))
        mirror.send(parent)
        try:
            with Meter(config.name, len(cells), 0, shown) as meter:
                finish = partial(_announce, config, parent.key, mirror, meter)
                points = _measure_all(cells, config.trials, storage, executor, finish)
            scores, budget = tables(cells, points)
            if not scores["score"].count():
                raise InputError(f"Every fit failed. The first: {scores['failure'][0]}")
            result = ComparisonResult(config.name, scores, standings(scores), folder)
            if folder:
                write_comparison_report(
                    setup_of(config, cells), scores, budget, result.standings, folder
                )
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


def _measure_all(
    cells: list[Cell], trials: int, storage: Any, executor: Executor, finish: Any
) -> dict[str, list[Point]]:
    points: dict[str, list[Point]] = {}
    shared: dict[str, Any] = {}

    def job(cell: Cell) -> Job[None]:
        if cell.dataset not in shared:
            shared[cell.dataset] = executor.share(cell.problem.data)
        if cell.problem.key not in shared:
            shared[cell.problem.key] = executor.share(
                replace(cell.problem, data=shared[cell.dataset])
            )
        points[cell.key] = yield from measure(
            cell, trials, storage, executor, shared[cell.problem.key]
        )
        finish(cell, points[cell.key])

    executor.drive(map(job, cells))
    return points


def _announce(
    config: ComparisonConfig,
    parent: str,
    mirror: Mirror,
    meter: Meter,
    cell: Cell,
    points: list[Point],
) -> None:
    mirror.send(child_run(cell, points, parent, config.seed))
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
