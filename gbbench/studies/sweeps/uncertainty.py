"""Which of a sweep's differences chance could explain."""

import math
from collections.abc import Sequence

import numpy as np

from gbbench.data.splits import Splits
from gbbench.report.statistics import Interval, jackknife_interval, resampled_interval
from gbbench.studies.tuning.fitting import TrialResult
from gbbench.studies.tuning.sampling import Trial


def tied_with(best: Trial, trials: Sequence[Trial], splits: Splits) -> list[int] | None:
    """The other trials that the folds, taken in pairs, cannot tell from the best. One cannot."""
    if len(splits.folds) < 2:
        return None
    shares = [len(valid) / (len(train) + len(valid)) for train, valid in splits.folds]
    held_out, scores = float(np.mean(shares)), np.array(best.outcome.scores)
    rivals = [t for t in trials if t.number != best.number and t.outcome.score is not None]
    return [
        t.number for t in rivals if 0 in resampled_interval(t.outcome.scores - scores, held_out)
    ]


def difference(tuned: TrialResult, other: TrialResult) -> Interval | None:
    """The tuned model's test score less another's, with its interval if that can be had."""
    if tuned.score is None or other.score is None:
        return None
    gap = tuned.score - other.score
    if not len(tuned.left_out) == len(other.left_out) > 1:
        return Interval(gap, -math.inf, math.inf)
    return jackknife_interval(gap, np.subtract(tuned.left_out, other.left_out))
