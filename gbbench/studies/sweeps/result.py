"""What a sweep returns, and the files that it leaves."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import pstdev
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from gbbench.estimators import load
from gbbench.files import replacing
from gbbench.report.sweep_report import Rival, SweepSummary, write_sweep_report
from gbbench.report.tables import write_table
from gbbench.studies.config import as_yaml
from gbbench.studies.sweeps.auto import stored_auto
from gbbench.studies.sweeps.constant import constant_score
from gbbench.studies.sweeps.importance import parameter_importance
from gbbench.studies.sweeps.plan import SweepPlan
from gbbench.studies.sweeps.uncertainty import difference, tied_with
from gbbench.studies.tuning.fitting import SECONDS, TrialResult
from gbbench.studies.tuning.objective import Objectives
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
    auto_score: float | None  # of the booster `auto` on those rows, where a report was written
    constant_score: float | None  # of the best constant prediction, on those rows too
    importance: dict[str, float]
    folder: Path | None
    _model_file: bytes = field(repr=False)

    @cached_property
    def model(self) -> Any:
        """The best trial's estimator, fitted on all tuning rows."""
        with TemporaryDirectory(prefix="gbbench-") as scratch:
            (file := Path(scratch, MODEL_FILE)).write_bytes(self._model_file)
            return load(file)

    @property
    def pareto(self) -> pl.DataFrame:
        """The trials that no other matches in every objective and beats in one."""
        has_several = "pareto" in self.trials.columns
        return self.trials.filter("pareto" if has_several else pl.col("score") == self.best_score)


@dataclass(frozen=True)
class Writer:
    plan: SweepPlan
    search: Search
    folder: Path | None

    def write_trials(self) -> pl.DataFrame:
        table = trials_table(
            self.search.journal.trials, list(self.plan.method.space), self.plan.sampler.objectives
        )
        if self.folder:
            write_table(table, self.folder / TRIALS_FILE)
        return table

    def finish(self, model_file: bytes | None) -> SweepResult:
        """Without `model_file`, the model is the one that an earlier run left in the folder."""
        search, best = self.search, self.search.best()
        assert best and best.outcome.score is not None
        tuned, untuned = search.tested(best), search.tested(None)
        assert tuned and tuned.score is not None and untuned
        trials, auto = self.write_trials(), stored_auto(search)
        # A worker has the kernels loaded already.
        importance = search.executor.submit(parameter_importance, trials, self.plan.method.keys)
        constant = search.executor.submit(constant_score, search.problem, search.parameters(None))
        if model_file is None:
            assert self.folder
            model_file = (self.folder / MODEL_FILE).read_bytes()
        result = SweepResult(
            trials=trials,
            metric=self.plan.metric_name,
            best_trial=best.number,
            best_params=self.plan.method.point(best.params),
            best_model=search.parameters(best),
            best_score=best.outcome.score,
            test_score=tuned.score,
            default_score=untuned.score,
            auto_score=auto.score if auto else None,
            constant_score=constant.result(),
            importance=importance.result(),
            folder=self.folder,
            _model_file=model_file,
        )
        if self.folder:
            self._write_up(result, best, self.folder, tuned, untuned)
        return result

    def _write_up(
        self,
        result: SweepResult,
        trial: Trial,
        folder: Path,
        tuned: TrialResult,
        untuned: TrialResult,
    ) -> None:
        config, splits = self.plan.config, self.plan.problem.splits
        objectives, auto = self.plan.sampler.objectives, stored_auto(self.search)
        best = {
            "trial": result.best_trial,
            "metric": result.metric,
            "score": result.best_score,
            "test_score": result.test_score,
            "default_test_score": result.default_score,
            "auto_test_score": result.auto_score,
            "constant_test_score": result.constant_score,
            "params": deepcopy(result.best_params),  # or `model` would get YAML aliases to it
            "model": result.best_model,
        }
        for name, content in (("best.yaml", best), ("config.yaml", config.plain())):
            with replacing(folder / name) as draft:
                draft.write_text(as_yaml(content), encoding="utf-8")

        def rival(other: TrialResult) -> Rival:
            return Rival(difference(tuned, other), other.error, other.seconds)

        summary = SweepSummary(
            name=config.name,
            method=_in_words(self.plan, result.trials),
            metric=result.metric,
            maximise=self.plan.sampler.maximise,
            trials=result.trials,
            logarithmic={
                key: getattr(dimension, "log", False)
                for key, dimension in self.plan.method.space.items()
            },
            importance=result.importance,
            best=best,
            defaults=rival(untuned),
            auto=rival(auto) if auto else None,
            tied=tied_with(trial, self.search.journal.trials, splits),
            objectives={
                "score" if name == objectives.main else name: greater_is_better
                for name, greater_is_better in objectives.greater_is_better.items()
            },
        )
        write_sweep_report(summary, folder, self.search.executor)


def _in_words(plan: SweepPlan, trials: pl.DataFrame) -> str:
    config, splits, test = plan.config, plan.problem.splits, plan.problem.own_test
    count, pruned = len(splits.folds), len(trials.filter(state="PRUNED"))
    return (
        f"{len(trials)} trials chosen by {config.sampler_name}{config.pruned_by}, each scored on "
        f"{count} {'given' if config.has_own_folds else splits.kind} fold{'s' * (count > 1)} of "
        f"{len(splits.tuning):,} rows{f' unless it was pruned, as {pruned} were' * bool(pruned)}. "
        f"Another {len(test.y if test else splits.test):,} rows were {'given' if test else 'kept'} "
        "for the test: tuning and early stopping never saw them."
    )


def _on_the_front(outcomes: list[TrialResult], objectives: Objectives) -> np.ndarray:
    signs = [-1 if up else 1 for up in objectives.greater_is_better.values()]
    costs = np.array([objectives.values(o) or [np.nan] * len(signs) for o in outcomes])
    costs = costs.reshape(-1, len(signs)) * signs
    beaten = [((costs <= own).all(axis=1) & (costs < own).any(axis=1)).any() for own in costs]
    return ~np.isnan(costs[:, 0]) & ~np.array(beaten, bool)


def _cell(trial: Trial, key: str) -> Any:
    """An empty cell means that the trial had no use for the parameter, so None is spelt out."""
    return "null" if trial.params.get(key, "unused") is None else trial.params.get(key)


def trials_table(trials: list[Trial], keys: list[str], objectives: Objectives) -> pl.DataFrame:
    outcomes = [trial.outcome for trial in trials]
    spreads = [None if o.score is None else pstdev(o.scores) for o in outcomes]
    others = [
        pl.Series(name, [outcome.others.get(name) for outcome in outcomes], pl.Float64)
        for name in objectives.greater_is_better
        if name not in (objectives.main, SECONDS)
    ]
    if len(objectives.directions) > 1:
        others.append(pl.Series("pareto", _on_the_front(outcomes, objectives), pl.Boolean))
    return pl.DataFrame(
        [
            pl.Series("trial", [trial.number for trial in trials], pl.Int64),
            pl.Series("state", [outcome.state for outcome in outcomes], pl.String),
            pl.Series("score", [outcome.score for outcome in outcomes], pl.Float64),
            *others,
            *(pl.Series(key, [_cell(t, key) for t in trials], strict=False) for key in keys),
            pl.Series("score_std", spreads, pl.Float64),
            pl.Series("rounds", [outcome.mean_rounds for outcome in outcomes], pl.Int64),
            pl.Series("seconds", [round(outcome.seconds, 4) for outcome in outcomes], pl.Float64),
            pl.Series("error", [outcome.error for outcome in outcomes], pl.String),
        ]
    )
