"""Fast, pluggable gradient boosting for research."""

from importlib import import_module
from typing import Any

from gbbench.registry import KINDS

__version__ = "0.1.0"

# Imported on first use, so that the command line starts without Numba or scikit-learn.
_HOMES = {
    "GBClassifier": "estimators",
    "GBRanker": "estimators",
    "GBRegressor": "estimators",
    "load": "estimators",
    "InputError": "errors",
    "draw_tree": "report.tree_drawing",
    "RankingLoss": "losses.base",
    "Round": "model.ensemble",
    "Recipe": "boosters.recipe",
    "Member": "boosters.recipe",
    "register": "registry",
    "sweep": "studies.sweeps",
    "replay": "studies.sweeps.replay",
    "compare": "studies.comparisons",
    "log_model": "tracking.own_run",
    "Dataset": "data.dataset",
    "load_dataset": "data.loading",
} | {name: home for base, _ in KINDS.values() for home, _, name in [base.rpartition(".")]}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gbbench' has no attribute {name!r}")
    return getattr(import_module(f"gbbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
