"""The score that a model must beat before its features have bought anything."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gbbench.studies.models import score, without_features
from gbbench.studies.tuning.fitting import Problem
from gbbench.studies.validation import fit_constant


def constant_score(problem: Problem, parameters: Mapping[str, Any]) -> float | None:
    """On the test rows, of what the loss would predict with no features."""
    tuning = without_features(problem.data).take(problem.splits.tuning)
    try:
        model = fit_constant(tuning, None, parameters)
        found = score(model, without_features(problem.test_rows()), problem.test_metric)
    except Exception:  # a plug-in's metric, such as a correlation, may have no value for one
        return None
    return found if np.isfinite(found) else None
