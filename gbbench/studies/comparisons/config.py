"""A comparison's YAML file."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gbbench.studies.config import Config
from gbbench.studies.tuning.settings import DataSource, Dimensions, Name, Parameters, StudyConfig


class MethodConfig(Config):
    library: Literal["gbbench", "xgboost", "lightgbm", "catboost", "sklearn"] = "gbbench"
    model: Parameters = {}  # set at the defaults and while tuning
    tuning: Parameters = {}  # set only while tuning
    space: Dimensions | None = None  # None: that of the booster's shipped sweep


class ComparisonConfig(StudyConfig):
    shipped = "comparisons"

    name: Name = "comparison"
    datasets: list[DataSource] = []
    methods: Annotated[
        dict[Name, Annotated[MethodConfig, BeforeValidator(lambda given: given or {})]],
        Field(min_length=1),
    ]
    repeats: Annotated[int, Field(ge=1, le=1000)] = 3
    trials: Annotated[int, Field(ge=0)] = 20  # 0 compares the defaults alone
    max_rows: Annotated[int, Field(ge=10)] | None = None
    folds: Annotated[int, Field(ge=1, le=1000)] = 3
    parallel: Annotated[int, Field(ge=1, le=10_000)] = 1  # whole searches run side by side

    @model_validator(mode="after")
    def _check_repeats(self) -> Self:
        if self.split == "time" and self.repeats > 1:
            raise ValueError("every split by time is the same split, so it needs `repeats: 1`")
        return self
