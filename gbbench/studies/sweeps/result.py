"""What a sweep returns, and the files that it leaves."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from statistics import pstdev
from typing import Any

import polars as pl

from gbbench.files import replacing
from gbbench.report.sweep_report import SweepSummary, write_sweep_report
from gbbench.report.tables import write_table
from gbbench.studies.config import as_yaml
from gbbench.studies.sweeps.importance import parameter_importance
from gbbench.studies.sweeps.plan import SweepPlan
from gbbench.studies.sweeps.uncertainty import tied_with, tuned_less_default
from gbbench.studies.tuning.sampling import Trial
from gbbench.studies.tuning.search import Search

TRIALS_FILE, MODEL_FILE = "trials.csv", "model.gbb"


@dataclass(frozen=True)
class SweepResult:
    trials: pl.DataFrame
    metric: str
    best_trial: int
    best_params: dict[str, Any]  # the swept parameters
    best_model: dict[str, Any]  # every parameter of the refitted model
    best_score: float  # the mean over folds, which tuning flatters
    test_score: float
    default_score: float | None  # of the untuned defaults on the same test rows
    importance: dict[str, float]
    folder: Path | None


@dataclass(frozen=True)
class Writer:
    plan: SweepPlan
    search: Search
    folder: Path | None

    def write_trials(self) -> pl.DataFrame:
        table = trials_table(self.search.journal.trials, list(self.plan.method.space))
        if self.folder:
            write_table(table, self.folder / TRIALS_FILE)
        return table

    def finish(self) -> SweepResult:
        search, best = self.search, self.search.best()
        assert best and best.outcome.score is not None
        tuned, untuned = search.tested(best), search.tested(None)
        assert tuned and tuned.score is not None and untuned
        trials = self.write_trials()
        # A worker has the kernels loaded already.
        importance = search.executor.submit(parameter_importance, trials, self.plan.method.keys)
        result = SweepResult(
            trials=trials,
            metric=self.plan.metric_name,
            best_trial=best.number,
            best_params=self.plan.method.point(best.params),
            best_model=search.parameters(best),
            best_score=best.outcome.score,
            test_score=tuned.score,
            default_score=untuned.score,
            importance=importance.result(),
            folder=self.folder,
        )
        if self.folder:
            self._write_up(result, best, self.folder, untuned.error)
        return result

    def _write_up(
        self, result: SweepResult, trial: Trial, folder: Path, default_error: str | None
    ) -> None:
        config, splits = self.plan.config, self.plan.problem.splits
        best = {
            "trial": result.best_trial,
            "metric": result.metric,
            "score": result.best_score,
            "test_score": result.test_score,
            "default_test_score": result.default_score,
            "params": deepcopy(result.best_params),  # or `model` would get YAML aliases to it
            "model": result.best_model,
        }
        for name, content in (("best.yaml", best), ("config.yaml", config.plain())):
            with replacing(folder / name) as draft:
                draft.write_text(as_yaml(content), encoding="utf-8")
        summary = SweepSummary(
            name=config.name,
            method=(
                f"{len(result.trials)} trials chosen by {config.sampler}, each scored on "
                f"{config.folds} {splits.kind} fold{'s' * (config.folds > 1)} of "
                f"{len(splits.tuning):,} rows. Another {len(splits.test):,} rows were kept for the "
                "test: tuning and early stopping never saw them."
            ),
            metric=result.metric,
            maximise=self.plan.sampler.maximise,
            trials=result.trials,
            logarithmic={
                key: getattr(dimension, "log", False)
                for key, dimension in self.plan.method.space.items()
            },
            importance=result.importance,
            best=best,
            default_error=default_error,
            difference=tuned_less_default(self.search, trial),
            tied=tied_with(trial, self.search.journal.trials, splits),
        )
        write_sweep_report(summary, folder)


def _cell(trial: Trial, key: str) -> Any:
    """An empty cell means that the trial had no use for the parameter, so None is spelt out."""
    return "null" if trial.params.get(key, "unused") is None else trial.params.get(key)


def trials_table(trials: list[Trial], keys: list[str]) -> pl.DataFrame:
    outcomes = [trial.outcome for trial in trials]
    spreads = [None if o.score is None else pstdev(o.scores) for o in outcomes]
    return pl.DataFrame(
        [
            pl.Series("trial", [trial.number for trial in trials], pl.Int64),
            pl.Series("state", [outcome.state for outcome in outcomes], pl.String),
            pl.Series("score", [outcome.score for outcome in outcomes], pl.Float64),
            *(pl.Series(key, [_cell(t, key) for t in trials], strict=False) for key in keys),
            pl.Series("score_std", spreads, pl.Float64),
            pl.Series("rounds", [outcome.mean_rounds for outcome in outcomes], pl.Int64),
            pl.Series("seconds", [round(outcome.seconds, 4) for outcome in outcomes], pl.Float64),
            pl.Series("error", [outcome.error for outcome in outcomes], pl.String),
        ]
    )
