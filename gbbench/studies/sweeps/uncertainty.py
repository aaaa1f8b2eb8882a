"""Which of a sweep's differences chance could explain."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from gbbench.data.splits import Splits, units
from gbbench.report.statistics import Interval, jackknife_interval, resampled_interval
from gbbench.studies.models import OURS, fit_arguments, score
from gbbench.studies.tuning.fitting import Problem, model_for
from gbbench.studies.tuning.sampling import Trial
from gbbench.studies.tuning.search import Search

BLOCKS = 20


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


def tuned_less_default(search: Search, best: Trial) -> Interval | None:
    """The difference of the two test scores, with its interval if that can be had."""
    tuned, default = (each.score if each else None for each in map(search.tested, (best, None)))
    if tuned is None or default is None:
        return None
    key = f"trial {best.number} less the defaults"
    if key not in search.journal.notes:
        settings = [search.parameters(best), search.parameters(None)]
        try:
            found = search.executor.submit(_test_scores, search.problem, settings).result()
        except Exception:  # the metric may be undefined without some block
            found = np.full((2, 1), np.nan)
        # Other scores than the stored ones would mean that the code has changed since.
        if not np.isfinite(found).all() or not np.allclose(found[:, 0], [tuned, default], atol=0):
            return Interval(tuned - default, -math.inf, math.inf)
        interval = jackknife_interval(tuned - default, found[0, 1:] - found[1, 1:])
        search.journal.note(key, astuple(interval))
    return Interval(*search.journal.notes[key])


def _test_scores(problem: Problem, settings: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """For each setting, its score on the test rows, and then on those less each block."""
    data, splits = problem.data, problem.splits
    tuning, test = fit_arguments(data.take(splits.tuning)), data.take(splits.test)
    unit = units(test)
    # Rows of a group, or close in time, are not independent, so they leave together.
    block = unit * BLOCKS // (unit.max() + 1) if splits.kind == "time" else unit % BLOCKS
    models = [model_for(problem, OURS, each).fit(**tuning) for each in settings]
    parts = (test.take(np.flatnonzero(block != left)) for left in [-1, *np.unique(block)])
    return np.array([[score(m, part, problem.test_metric) for m in models] for part in parts]).T
