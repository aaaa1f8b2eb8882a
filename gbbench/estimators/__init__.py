"""The scikit-learn face."""

from gbbench.estimators.faces import GBClassifier, GBRanker, GBRegressor, estimator_for, load
from gbbench.estimators.parameters import parts_of, used_parameters
from gbbench.estimators.prepared import Prepared

__all__ = [
    "GBClassifier",
    "GBRanker",
    "GBRegressor",
    "Prepared",
    "estimator_for",
    "load",
    "parts_of",
    "used_parameters",
]
