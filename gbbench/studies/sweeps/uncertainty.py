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


def tuned_less_default(tuned: TrialResult, default: TrialResult) -> Interval | None:
    """The difference of two test scores, with its interval if that can be had."""
    if tuned.score is None or default.score is None:
        return None
    difference = tuned.score - default.score
    if not len(tuned.left_out) == len(default.left_out) > 1:
        return Interval(difference, -math.inf, math.inf)
    return jackknife_interval(difference, np.subtract(tuned.left_out, default.left_out))
