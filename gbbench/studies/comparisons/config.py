"""A comparison's YAML file."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, model_validator

from gbbench.studies.config import Config
from gbbench.studies.tuning.settings import (
    DataSource,
    Dimensions,
    FoldCount,
    MetricSpec,
    Name,
    Parameters,
    StudyConfig,
)

DEFAULT_TRIALS = 20
MOST_TRIALS_IN_TIME = 1000  # where only CPU seconds are given: choosing a trial takes time too


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple | None) else [given]


def _entry(given: Any) -> Any:
    """A method may be nothing but its estimator."""
    if given is None or isinstance(given, Mapping | MethodConfig):
        return given or {}
    return {"estimator": given}


class MethodConfig(Config):
    library: Literal["gbbench", "xgboost", "lightgbm", "catboost", "sklearn", "chimeraboost"] = (
        "gbbench"
    )
    estimator: Any = None  # see estimators.py
    model: Parameters = {}  # set at the defaults and while tuning
    tuning: Parameters = {}  # set only while tuning
    space: Dimensions | None = None  # None: that of the booster's shipped sweep. {}: not tuned

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        if self.estimator is not None and self.library not in ("gbbench", "sklearn"):
            raise ValueError("give either a `library` or an `estimator`, not both")
        return self

    @field_serializer("estimator")
    def _as_text(self, estimator: Any) -> str | None:
        return None if estimator is None else " ".join(str(estimator).split())


class ComparisonConfig(StudyConfig):
    shipped = "comparisons"

    name: Name = "comparison"
    datasets: Annotated[list[DataSource], BeforeValidator(_listed)] = []
    methods: Annotated[
        dict[Name, Annotated[MethodConfig, BeforeValidator(_entry)]], Field(min_length=1)
    ]
    metric: Annotated[list[MetricSpec] | None, BeforeValidator(_listed)] = None
    repeats: Annotated[int, Field(ge=1, le=1000)] = 3
    trials: Annotated[int, Field(ge=0)] | None = None  # 0 compares the defaults alone
    cpu_seconds: Annotated[float, Field(gt=0)] | None = None  # of each search's trials
    max_rows: Annotated[int, Field(ge=10)] | None = None
    folds: FoldCount = 3
    parallel: Annotated[int, Field(ge=1, le=10_000)] = 1  # whole searches run side by side

    @model_validator(mode="after")
    def _check_repeats(self) -> Self:
        if self.split == "time" and self.repeats > 1:
            raise ValueError("every split by time is the same split, so it needs `repeats: 1`")
        return self

    @property
    def most_trials(self) -> int:
        if self.trials is not None:
            return self.trials
        return MOST_TRIALS_IN_TIME if self.cpu_seconds else DEFAULT_TRIALS

    @property
    def budgets(self) -> list[float]:
        """0, some steps, and the whole: in CPU seconds if those are given, and else in trials."""
        if self.cpu_seconds and self.most_trials:
            return [0, *(self.cpu_seconds * share for share in (0.1, 0.3, 1))]
        trials = self.most_trials
        steps = [step * 10**power for power in range(len(str(trials))) for step in (1, 3)]
        return sorted({0, trials, *(step for step in steps if 1.5 * step <= trials)})

    @property
    def budget_in_words(self) -> str:
        if not self.cpu_seconds:
            return f"{self.most_trials} trials"
        return f"the trials that fit in {self.cpu_seconds:g} CPU seconds (1 to {self.most_trials})"
