"""The estimators' numeric parameters, with their ranges and the values that change nothing."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le

Share = Annotated[float, Gt(0), Le(1)]
Penalty = Annotated[float, Ge(0)]
Auto = Literal["auto"]  # follows the data: see losses/leaf_rules.py
Direction = Literal[-1, 0, 1]


@dataclass(frozen=True)
class Settings:
    """One fit's parameters: the user's, over the booster's defaults, over these."""

    n_estimators: Annotated[int, Ge(1), Le(1_000_000)] = 100
    learning_rate: Annotated[float, Gt(0), Le(1_000_000)] = 1.0
    max_depth: Annotated[int, Ge(0)] = 0  # 0: no limit
    max_leaves: Annotated[int, Ge(0), Le(131_072)] = 0  # 0: no limit
    grow_policy: Literal["depthwise", "lossguide"] = "depthwise"
    prune: Literal["pre", "post"] = "pre"
    subsample: Share = 1.0
    colsample_bytree: Share = 1.0
    colsample_bylevel: Share = 1.0
    colsample_bynode: Share | Literal["sqrt"] = 1.0
    reg_lambda: Penalty | Auto = 0.0
    reg_alpha: Penalty = 0.0
    gamma: Penalty = 0.0
    min_child_weight: Penalty | Auto = 0.0
    max_step: Penalty | Auto = 0.0  # 0: no limit
    min_samples_leaf: Annotated[int, Ge(1), Le(2**30)] = 1
    max_bin: Annotated[int, Ge(2), Le(65_000)] = 255
    monotone_constraints: list[Direction] | dict[int | str, Direction] | None = None
    interaction_constraints: list[list[int | str]] | None = None
    feature_weights: list[Penalty] | dict[int | str, Penalty] | None = None
    gain_weights: list[Penalty] | dict[int | str, Penalty] | None = None
    early_stopping_rounds: Annotated[int, Ge(1)] | None = None
    validation_fraction: Annotated[float, Gt(0), Le(0.9)] = 0.1
    random_state: Annotated[int, Ge(0), Le(2**63 - 1)] = 0
    n_jobs: Annotated[int, Le(-1)] | Annotated[int, Ge(1)] | None = None
    loss: Any = None
    splitter: Any = "hist"
    criterion: Any = "newton"
    eval_metric: Any = None
