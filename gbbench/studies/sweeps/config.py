"""A sweep's YAML file."""

import math
from typing import Annotated, Any

from pydantic import Field, model_validator

from gbbench.studies.tuning.settings import (
    DataSource,
    Dimensions,
    Name,
    Parameters,
    StudyConfig,
    dataset_name,
)

DEFAULT_TRIALS = 100


class SweepConfig(StudyConfig):
    shipped = "sweeps"

    name: Name = "sweep"
    dataset: DataSource | None = None
    model: Parameters = {}
    space: Dimensions | None = None  # None: that of the booster's shipped sweep
    trials: Annotated[int, Field(ge=1)] | None = None
    timeout: Annotated[float, Field(gt=0)] | None = None  # seconds, summed over restarts

    @model_validator(mode="before")
    @classmethod
    def _name_after_data(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and settings.get("dataset"):
            return {"name": dataset_name(settings["dataset"]), **settings}
        return settings

    @property
    def most_trials(self) -> float:
        return self.trials or (
            math.inf if self.timeout or self.sampler == "grid" else DEFAULT_TRIALS
        )
