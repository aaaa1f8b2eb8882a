"""chimeraboost. Without an evaluation set it stops early by itself, and refits on all rows."""

from typing import Any

import numpy as np
from scipy import sparse

from gbbench.estimators import Prepared
from gbbench.peers.base import Peer
from gbbench.peers.settings import PeerSettings

LOSSES: dict[str, dict[str, str]] = {
    "squared": {"loss": "RMSE"},
    "absolute": {"loss": "MAE"},
    "huber": {"loss": "Huber", "delta": "{delta}"},
    "quantile": {"loss": "Quantile", "alpha": "{alpha}"},
    "poisson": {"loss": "Poisson"},
    "tweedie": {"loss": "Tweedie", "tweedie_variance_power": "{power}"},
    "logistic": {},
    "softmax": {},
}
NAMES = {
    "n_estimators": "n_estimators",
    "early_stopping_rounds": "early_stopping_rounds",
    "learning_rate": "learning_rate",
    "max_depth": "depth",
    "max_bin": "max_bins",
    "colsample_bytree": "colsample",
    "reg_lambda": "l2_leaf_reg",
    "min_child_weight": "min_child_weight",
    "random_state": "random_state",
}
# It watches its loss, and these have the same best round.
METRICS = {"rmse": "squared", "mse": "squared", "log_loss": "logistic softmax", "mae": "absolute"}


class ChimeraBoost(Peer):
    module, title = "chimeraboost", "chimeraboost"

    def translate(self, settings: PeerSettings) -> dict[str, Any]:
        if self.task == "ranking":
            raise settings.cannot("ranking")
        settings.choice("booster", "gbtree", ["gbtree"])
        settings.choice("splitter", "hist", ["hist"])
        settings.choice("grow_policy", "symmetric", ["symmetric"])
        options = {"thread_count": settings.threads()}
        options |= settings.loss(LOSSES) | settings.renamed(NAMES)
        settings.metric({k: k for k in METRICS if settings.our_loss.label in METRICS[k].split()})
        if options["depth"] == 0:
            raise settings.cannot("max_depth=0")
        if options["n_estimators"] and not options["early_stopping_rounds"]:
            options["early_stopping"] = False
        return options

    def train(self, fold: Prepared, options: dict[str, Any]) -> None:
        kind = "ChimeraBoostRegressor" if fold.classes is None else "ChimeraBoostClassifier"
        rows, given = fold.train, {"cat_features": self.categorical or None}
        # It would stop on any evaluation set, so it gets one only if it is meant to.
        valid = fold.evaluations["valid"] if "early_stopping_rounds" in options else None
        self.model_ = getattr(self.library, kind)(**options).fit(
            _dense(rows.X),
            rows.y,
            sample_weight=rows.weight,
            eval_set=valid and (_dense(valid.X), valid.y),
            **given,
        )
        self.n_rounds_ = self.model_.best_iteration_
        if valid:
            self.history_["valid"] = {"loss": list(self.model_.validation_history_)}

    def respond(self, X: Any) -> np.ndarray:
        if self.classes_ is None:
            return self.model_.predict(_dense(X))
        return self.model_.predict_proba(_dense(X))


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X
