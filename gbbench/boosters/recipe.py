"""What a recipe is: a booster that tries several gbtree models, and blends some of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from gbbench.boosters.base import Booster, uses
from gbbench.errors import InputError
from gbbench.model.ensemble import Model


@dataclass(frozen=True)
class Member:
    """A gbtree model in a blend."""

    name: str
    parameters: Mapping[str, Any]  # gbtree's. In a blend, `n_estimators` is its rounds
    encoders: tuple[str, ...] = ()  # those of the recipe's whose columns it reads
    weight: float = 1.0  # multiplies all that it adds to the start value


@dataclass(frozen=True)
class Trial:
    """How a member did on rows that it was not fitted to."""

    member: Member
    rounds: float  # the best number, as a mean over the folds
    moves: np.ndarray  # what it adds to those rows' start values, outputs x rows
    error: float


class Trials(Protocol):
    """Fits members on some folds of the training rows, which are the same for all."""

    n_rows: int  # in all the folds: fewer than the table has, if it was sampled

    def run(self, members: Sequence[Member]) -> list[Trial]:
        """Side by side. Each stops by its `early_stopping_rounds`."""

    def error(self, moves: np.ndarray) -> float:
        """Of any sum of trials' moves, by the loss's own metric. Less is better."""


@runtime_checkable
class MemberWatcher(Protocol):
    """A callback that also follows the trials and members, which come before the first round."""

    def on_members(self, doing: str, done: int, total: int) -> None:
        """In rounds, of the fits that run side by side. Any thread may call it."""


class Recipe(Booster):
    """The members that `blend` returns are fitted on all rows, and become one model.

    `model` has no rounds yet. It tells the task, the loss and the features.
    """

    verbose: bool = False  # a line on standard error after each fit

    defaults = uses(
        "loss eval_metric random_state n_jobs monotone_constraints interaction_constraints "
        "feature_weights gain_weights",
        n_estimators=3000,  # the most that any member gets
    )

    def encoders(self, model: Model, n_rows: int) -> list[Any]:
        """Those that members may read. They are learnt once."""
        return []

    def trial_rows(self, n_rows: int) -> int:
        """Trials see a sample of about so many rows."""
        return n_rows

    def folds(self, n_rows: int) -> tuple[int, int]:
        """Into how many folds those rows are cut, and how many of those the trials hold out."""
        return 5, 1

    def blend(self, model: Model, n_rows: int, trials: Trials) -> list[Member]:
        raise InputError(
            f"The booster {self.label} must define blend(self, model, n_rows, trials)."
        )
