"""A sweep's YAML file."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, field_serializer, field_validator, model_validator

from gbbench.studies.tuning.settings import (
    DataSource,
    Dimensions,
    FoldCount,
    MetricSpec,
    Name,
    Parameters,
    StudyConfig,
    dataset_name,
)

DEFAULT_TRIALS = 100
GIVEN = "given in Python"  # what a stored config says in place of the user's folds or test rows


class SweepConfig(StudyConfig):
    shipped = "sweeps"

    name: Name = "sweep"
    dataset: DataSource | None = None
    test: Any = None  # a file or a Dataset, in place of a share of the rows
    folds: Any = 5  # or a scikit-learn splitter, or pairs of training and validation positions
    fold_column: str | None = None
    metric: MetricSpec | None = None
    objectives: Annotated[list[MetricSpec], Field(min_length=1)] | None = None
    model: Parameters = {}
    space: Dimensions | None = None  # None: that of the booster's shipped sweep
    trials: Annotated[int, Field(ge=1)] | None = None
    timeout: Annotated[float, Field(gt=0)] | None = None  # seconds, summed over restarts
    auto: bool = True  # the report has the booster `auto` too, on the same test rows

    @model_validator(mode="before")
    @classmethod
    def _name_after_data(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and settings.get("dataset"):
            return {"name": dataset_name(settings["dataset"]), **settings}
        return settings

    @field_validator("folds")
    @classmethod
    def _check_folds(cls, folds: Any) -> Any:
        if isinstance(folds, str) and folds == GIVEN:
            raise ValueError(f"they were {GIVEN}, so pass them again")
        if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
            try:
                return TypeAdapter(FoldCount).validate_python(folds)
            except ValueError:
                raise ValueError("give a number from 1 to 1000, or name a `fold_column`") from None
        return folds if hasattr(folds, "split") else list(folds)

    @field_validator("test")
    @classmethod
    def _check_test(cls, test: Any) -> Any:
        if isinstance(test, str) and test == GIVEN:
            raise ValueError(f"it was {GIVEN}, so pass it again")
        is_loaded = test is None or hasattr(test, "fingerprint")
        return test if is_loaded else TypeAdapter(DataSource).validate_python(test)

    @field_serializer("folds", "test")
    def _as_text(self, value: Any) -> Any:
        return value if isinstance(value, int | str | dict | None) else GIVEN

    @model_validator(mode="after")
    def _check_sweep(self) -> Self:
        if len(self.objectives or ()) > 1 and (self.pruning or self.pruner is not None):
            raise ValueError(
                "a trial cannot be pruned by several objectives; leave out one of them"
            )
        if self.fold_column and not isinstance(self.folds, int):
            raise ValueError("give either `folds` or a `fold_column`, not both")
        return self

    @property
    def has_own_folds(self) -> bool:
        return bool(self.fold_column) or not isinstance(self.folds, int)

    @property
    def n_folds(self) -> int:
        """That gbbench is to make."""
        return 1 if self.has_own_folds else self.folds

    @property
    def most_trials(self) -> float:
        return self.trials or (
            math.inf if self.timeout or self.sampler == "grid" else DEFAULT_TRIALS
        )
