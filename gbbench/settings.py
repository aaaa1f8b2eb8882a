"""Every parameter of the estimators, declared once: its type, its range and its neutral value.

The estimators, the boosters' defaults, sweeps and the command line all read them from here.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

from annotated_types import Ge, Gt, Le


@dataclass(frozen=True)
class Part:
    """Marks a parameter that holds a component."""

    kind: str
    default: str | None = None  # where that does not depend on the booster or the task
    many: bool = False  # it may also hold a list of them


# Marks a parameter that says what is modelled and not how hard, so an untuned baseline shares it.
PROBLEM = object()

Share = Annotated[float, Gt(0), Le(1)]
Penalty = Annotated[float, Ge(0)]
Auto = Literal["auto"]  # follows the data: see engine/objective/leaf_rules.py
Direction = Literal[-1, 0, 1]
Directions = list[Direction] | dict[int | str, Direction]
ByFeature = list[Penalty] | dict[int | str, Penalty]
ByClass = Literal["balanced"] | dict[Any, Annotated[float, Gt(0)]]
ScheduledRate = Annotated[float, Ge(0), Le(1_000_000)]
if TYPE_CHECKING:
    Rate = float  # as a booster reads it: that of the present round
else:
    Rate = Annotated[float, Gt(0), Le(1_000_000)] | list[ScheduledRate] | Callable[[int], float]
Threads = Annotated[int, Le(-1)] | Annotated[int, Ge(1)]


@dataclass(frozen=True)
class EstimatorSettings:
    """The estimator acts on these itself, whatever the booster."""

    booster: Annotated[Any, Part("booster", "gbtree"), PROBLEM] = "gbtree"
    encoders: Annotated[Any, Part("encoder", many=True)] = None
    categorical_features: Annotated[list[bool | int | str] | None, PROBLEM] = None
    class_weight: Annotated[ByClass | None, PROBLEM] = None
    callbacks: list[Callable[..., object]] | None = None
    warm_start: bool = False


@dataclass(frozen=True)
class RoundSettings:
    """Every booster uses these."""

    n_estimators: Annotated[int, Ge(1), Le(1_000_000)] = 100
    early_stopping_rounds: Annotated[int, Ge(1)] | None = None
    validation_fraction: Annotated[float, Gt(0), Le(0.9)] = 0.1
    eval_metric: Annotated[Any, Part("metric", many=True)] = None
    random_state: Annotated[int, Ge(0), Le(2**63 - 1), PROBLEM] = 0
    n_jobs: Annotated[Threads | None, PROBLEM] = None


@dataclass(frozen=True)
class TreeSettings:
    """Every booster of trees uses these."""

    splitter: Annotated[Any, Part("splitter", "hist"), PROBLEM] = "hist"
    criterion: Annotated[Any, Part("criterion"), PROBLEM] = "newton"
    max_bin: Annotated[int, Ge(2), Le(65_000)] = 255
    max_depth: Annotated[int, Ge(0)] = 0  # 0: no limit
    max_leaves: Annotated[int, Ge(0), Le(131_072)] = 0  # 0: no limit
    grow_policy: Literal["depthwise", "lossguide", "symmetric"] = "depthwise"
    prune: Literal["pre", "post"] = "pre"
    gamma: Penalty = 0.0
    min_child_weight: Penalty | Auto = 0.0
    min_samples_leaf: Annotated[int, Ge(1), Le(2**30)] = 1
    subsample: Share = 1.0
    colsample_bytree: Share = 1.0
    colsample_bylevel: Share = 1.0
    colsample_bynode: Share | Literal["sqrt"] = 1.0
    monotone_constraints: Annotated[Directions | None, PROBLEM] = None
    interaction_constraints: Annotated[list[list[int | str]] | None, PROBLEM] = None
    feature_weights: Annotated[ByFeature | None, PROBLEM] = None
    gain_weights: Annotated[ByFeature | None, PROBLEM] = None


@dataclass(frozen=True)
class Settings(EstimatorSettings, RoundSettings, TreeSettings):
    """One fit's parameters. A booster names those below that it uses."""

    loss: Annotated[Any, Part("loss"), PROBLEM] = None
    learning_rate: Rate = 1.0
    reg_lambda: Penalty | Auto = 0.0
    reg_alpha: Penalty = 0.0
    max_step: Penalty | Auto = 0.0  # 0: no limit
    row_sampler: Annotated[Any, Part("row_sampler", "uniform")] = "uniform"
    leaf_model: Literal["constant", "linear"] = "constant"
    linear_lambda: Penalty = 1.0  # the ridge on a linear leaf's slopes, in multiples of λ
    multi_strategy: Literal["one_output_per_tree", "multi_output_tree"] = "one_output_per_tree"


def neutral(group: type) -> dict[str, Any]:
    """A group's parameters, at the values that change nothing."""
    return {field.name: field.default for field in fields(group)}


PARAMETER_TYPES: dict[str, Any] = get_type_hints(Settings, include_extras=True)
_MARKS = {key: getattr(hint, "__metadata__", ()) for key, hint in PARAMETER_TYPES.items()}
PARTS = {key: mark for key, marks in _MARKS.items() for mark in marks if isinstance(mark, Part)}
OF_THE_PROBLEM = {key for key, marks in _MARKS.items() if PROBLEM in marks}
