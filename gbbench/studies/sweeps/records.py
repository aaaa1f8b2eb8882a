"""A sweep as MLflow runs: a parent, and a child for each trial."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gbbench.data.readers.spec import DataSpec
from gbbench.studies.sweeps.plan import FREE_TO_CHANGE, SweepPlan
from gbbench.studies.sweeps.result import MODEL_FILE, SweepResult
from gbbench.studies.tuning.sampling import Trial
from gbbench.studies.tuning.search import Search
from gbbench.tracking import Run, View, literal
from gbbench.tracking.packing import pack

RECIPE_TAG = "gbbench.recipe"
_ARTIFACTS = ("*.png", "trials.csv", "*.yaml", "index.html", MODEL_FILE)


@dataclass(frozen=True)
class Records:
    plan: SweepPlan
    search: Search
    folder: Path | None

    def child(self, trial: Trial) -> Run:
        outcome, notes = trial.outcome, self.search.journal.notes
        point = self.plan.method.point(trial.params)
        # MLflow sorts parameters as text, so the swept numbers are metrics too.
        numbers = {key: value for key, value in point.items() if type(value) in (int, float)}
        results = {
            "score": outcome.score,
            "rounds": outcome.mean_rounds,
            "seconds": outcome.seconds,
            **outcome.others,
        }
        tags = {
            "trial": trial.number,
            "state": outcome.state,
            "metric": self.plan.metric_name,
            "data_hash": notes["identity"]["data"],
            "code_version": outcome.code_version,
            "replay": self.folder
            and shlex.join(["gbbench", "replay", str(self.folder), str(trial.number)]),
            "error": outcome.error,
            "traceback": outcome.trace,
            RECIPE_TAG: json.dumps(recipe(notes, trial)),
        }
        return Run(
            f"trial {trial.number}",
            params={**self.plan.method.parameters(point), "seed": self.plan.config.seed},
            metrics=numbers | results,
            curves={f"valid_{name}": dict(curve) for name, curve in outcome.curves.items()},
            tags=tags,
            status="FAILED" if outcome.state == "FAIL" else "FINISHED",
            parent=notes["key"],
            key=f"{notes['key']}-{trial.number}",
            started=outcome.started,
            ended=outcome.started + outcome.seconds,
        )

    def parent(self, status: Any, result: SweepResult | None = None) -> Run:
        config, notes = self.plan.config, self.search.journal.notes
        # MLflow lets no parameter change, so these are the keys that a resumed sweep must keep.
        params = config.plain(without=FREE_TO_CHANGE)
        tags = {"dataset": self.plan.problem.data.name, "data_hash": notes["identity"]["data"]}
        numeric = [key for key, span in self.plan.method.space.items() if _is_numeric(span)]
        named = [key for key in self.plan.method.space if key not in numeric]
        curves = {name for trial in self.search.journal.trials for name in trial.outcome.curves}
        view = View(
            list(
                dict.fromkeys(["score", *self.plan.problem.others, *numeric, "rounds", "seconds"])
            ),
            named,
            sort_by="score",
            ascending=not self.plan.sampler.maximise,
            curves=[f"valid_{name}" for name in sorted(curves) or [self.plan.metric_name]],
            against=[*numeric, *named],
        )
        metrics, artifacts, model = {}, [], None
        if result:
            tags |= {
                "best_trial": str(result.best_trial),
                "best_params": json.dumps(result.best_params),
            }
            metrics = {
                "score": result.best_score,  # sorts the parent beside its best trial
                "best_score": result.best_score,
                "test_score": result.test_score,
                "default_test_score": result.default_score,
                "auto_test_score": result.auto_score,
                "constant_test_score": result.constant_score,
                "trials": len(result.trials),
            }
        if result and self.folder:
            artifacts = [file for pattern in _ARTIFACTS for file in self.folder.glob(pattern)]
            data = self.plan.problem.data
            file = DataSpec.of(config.dataset).path if config.dataset else None
            model = pack(self.folder / MODEL_FILE, config.plugins, data, tags["data_hash"], file)
        return Run(
            config.name,
            params=params,
            metrics=metrics,
            tags=tags,
            artifacts=artifacts,
            model=model,
            status=status,
            key=notes["key"],
            started=notes["started"],
            view=view,
            description=self._description(result),
        )

    def _description(self, result: SweepResult | None) -> str:
        plan = self.plan
        subject = (
            f"A sweep of {', '.join(map(literal, plan.method.space))} on "
            f"{literal(plan.problem.data.name or 'a table')}, with a child run for each trial. "
            f"Scores are {literal(plan.metric_name)}, and "
            f"{'higher' if plan.sampler.maximise else 'lower'} is better."
        )
        if not result:
            return f"{subject} It has not finished, so it has no test score or model yet."
        untuned = "failed" if result.default_score is None else f"score {result.default_score:.5g}"
        return (
            f"**Quote `test_score`, {result.test_score:.5g}:** that of trial "
            f"{result.best_trial}, the best of {len(result.trials)}, on rows that tuning never "
            f"saw. There the defaults {untuned} (`default_test_score`). Its `score`, "
            f"{result.best_score:.5g}, is the mean over the folds, which chose the trial and so "
            f"flatters it.\n\n{subject} The report is the artifact `index.html`."
        )


def recipe(notes: dict[str, Any], trial: Trial) -> dict[str, Any]:
    """All that `replay` needs."""
    return {
        "config": notes["config"],
        "identity": {"data": notes["identity"]["data"]},
        "params": trial.params,
        "scores": trial.outcome.scores,
        "pruned_at": None if trial.outcome.scores else next(reversed(trial.outcome.reports), None),
        "code_version": trial.outcome.code_version,
    }


def _is_numeric(span: Any) -> bool:
    return not isinstance(span, list) or all(type(choice) in (int, float) for choice in span)
