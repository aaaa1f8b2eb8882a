"""Stopping a trial early. A worker decides from what the driver knew when it sent the trial.

Optuna's pruners watch the first fold, round by round. That is the same rows for every trial, and
one that is pruned there never starts the other folds.
"""

import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import optuna

    from gbbench.training.loop import Progress

SPACING = 1.2  # of the rounds that are reported: pruners set their rungs on a log scale too


def checkpoints(rounds: int) -> list[int]:
    powers = range(math.ceil(math.log(rounds, SPACING)))
    return sorted({rounds, *(round(SPACING**power) for power in powers)})


@dataclass
class Referee:
    """Lets every trial finish."""

    reports: list[tuple[int, float]] = field(default_factory=list, init=False)
    has_pruned: bool = field(default=False, init=False)
    _scores: list[float] = field(default_factory=list, init=False)

    def callbacks(self, parameters: Mapping[str, Any]) -> list[Callable[["Progress"], bool]]:
        """For the fit of the first fold."""
        return []

    def after_fold(self, score: float, is_last: bool) -> None:
        self._scores.append(score)
        self.has_pruned = self._prunes(self._scores, is_last)

    def _prunes(self, scores: Sequence[float], is_last: bool) -> bool:
        return False


@dataclass
class MedianOfFolds(Referee):
    """Stops after fold k if the mean score so far is worse than `bars[k]`."""

    bars: Sequence[float]
    sign: int  # -1 if higher is better

    def _prunes(self, scores: Sequence[float], is_last: bool) -> bool:
        return not is_last and self.sign * fmean(scores) > self.sign * self.bars[len(scores) - 1]


@dataclass
class _AsksOptuna(Referee):
    snapshot: bytes | None  # of a study and its running trial's id; None only keeps the reports

    @cached_property
    def _trial(self) -> "optuna.Trial | None":
        import optuna

        return optuna.Trial(*pickle.loads(self.snapshot)) if self.snapshot else None

    def _report(self, step: int, value: float) -> bool:
        self.reports.append((step, value))
        if self._trial is None:
            return False
        self._trial.report(value, step)
        return bool(self._trial.should_prune())


@dataclass
class ByFold(_AsksOptuna):
    """For Wilcoxon's pruner, whose steps are the cases of a paired test."""

    def _prunes(self, scores: Sequence[float], is_last: bool) -> bool:
        return self._report(len(scores), scores[-1]) and not is_last


@dataclass
class ByRound(_AsksOptuna):
    """Step r has the first fold's score had the fit been given r rounds."""

    steps: Sequence[int]
    sign: int

    def callbacks(self, parameters: Mapping[str, Any]) -> list[Callable[["Progress"], bool]]:
        best, keeps_best = math.inf, parameters.get("early_stopping_rounds")
        steps = set(self.steps)

        def watch(progress: "Progress") -> bool:
            nonlocal best
            latest = self.sign * next(iter(progress.scores["valid"].values()))
            best = min(best, latest) if keeps_best else latest
            done = progress.round + 1
            if done in steps and done < progress.n_rounds and math.isfinite(best):
                self.has_pruned = self._report(done, self.sign * best)
            return self.has_pruned

        return [watch]

    def _prunes(self, scores: Sequence[float], is_last: bool) -> bool:
        """A fit that has ended keeps its score, and so meets the later rungs too."""
        reported = self.reports[-1][0] if self.reports else 0
        later = (step for step in self.steps if step > reported)
        return any(self._report(step, scores[0]) and not is_last for step in later)
