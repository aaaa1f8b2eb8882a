"""XGBoost, through its native interface, which lets a fold's matrices be built once."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from gbbench.data.rows import Rows
from gbbench.estimators import Prepared
from gbbench.peers.base import Peer
from gbbench.peers.settings import PeerSettings, Unsupported

LOSSES = {
    "squared": {"objective": "reg:squarederror"},
    "absolute": {"objective": "reg:absoluteerror"},
    "pseudo_huber": {"objective": "reg:pseudohubererror", "huber_slope": "{delta}"},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": "{alpha}"},
    "poisson": {"objective": "count:poisson"},
    "gamma": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": "{power}"},
    "cox": {"objective": "survival:cox"},
    "aft": {"objective": "survival:aft", "aft_loss_distribution_scale": "{scale}"},
    "logistic": {"objective": "binary:logistic"},
    "softmax": {"objective": "multi:softprob"},
    "pairwise": {"objective": "rank:pairwise"},
    "lambdamart": {"objective": "rank:ndcg"},
}
METRICS = {
    "rmse": "rmse",
    "mse": "rmse",
    "mae": "mae",
    "log_loss": "logloss",
    "multiclass log_loss": "mlogloss",
    "error": "error",
    "multiclass error": "merror",
    "accuracy": "error",
    "multiclass accuracy": "merror",
    "auc": "auc",
    "ndcg": "ndcg@{k}",
    "map": "map@{k}",
}
COMMON = ("n_estimators", "early_stopping_rounds", "learning_rate", "reg_lambda", "reg_alpha")
TREES = (
    *("max_depth", "max_leaves", "min_child_weight", "max_bin"),
    *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
)
DART = ("rate_drop", "skip_drop", "one_drop", "sample_type", "normalize_type")
Labels = Callable[[Rows], dict[str, Any]]


def _plain_labels(rows: Rows) -> dict[str, Any]:
    return {"label": rows.y}


def _signed_ranks(rows: Rows) -> dict[str, Any]:
    """A censored time is negative, so none may be 0."""
    ranks = np.unique(rows.y, return_inverse=True)[1] + 1
    return {"label": np.where(rows.columns["event"], ranks, -ranks)}


def _intervals(rows: Rows) -> dict[str, Any]:
    upper = np.where(rows.columns["event"], rows.y, np.inf)
    return {"label_lower_bound": rows.y, "label_upper_bound": upper}


_LABELS: dict[str, Labels] = {"cox": _signed_ranks, "aft": _intervals}


class XGBoost(Peer):
    module, title = "xgboost", "XGBoost"

    def translate(self, settings: PeerSettings) -> dict[str, Any]:
        booster = settings.choice("booster", "gbtree", ("gbtree", "dart", "gblinear"))
        settings.choice("booster.order", 2, [2])
        options = {
            "booster": booster,
            "nthread": settings.threads(),
            "seed": settings.take("random_state"),
            "eval_metric": settings.metric(METRICS),
            **settings.loss(LOSSES),
            **{key: settings.take(key) for key in COMMON},
        }
        if booster == "gblinear":
            return options
        splitter = settings.choice("splitter", "hist", ("hist", "exact", "approx"))
        pruning = "post" if splitter == "exact" else "pre"
        settings.choice("prune", pruning, [pruning])
        signs, groups = settings.monotone(), settings.interactions()
        return options | {
            "tree_method": splitter,
            "grow_policy": settings.choice("grow_policy", None, (None, "depthwise", "lossguide")),
            "multi_strategy": settings.take("multi_strategy"),
            "gamma": settings.doubled_gamma(),
            "monotone_constraints": signs and tuple(signs),
            "interaction_constraints": groups and json.dumps(groups),
            **{key: settings.take(key) for key in TREES},
            **{key: settings.take(f"booster.{key}") for key in DART if booster == "dart"},
        }

    def train(self, fold: Prepared, options: dict[str, Any]) -> None:
        self._is_linear = options["booster"] == "gblinear"
        method = options.get("tree_method")
        if self.categorical and method not in ("hist", "approx"):
            raise Unsupported("XGBoost takes categories only with the hist and approx splitters.")
        if self.task == "ranking" and fold.train.weight is not None:
            raise Unsupported("XGBoost weighs whole queries, not rows.")
        if options["objective"] == "multi:softprob":
            options["num_class"] = int(fold.train.y.max()) + 1
        if self.loss_.column_names:  # XGBoost would take any number for an event
            self.loss_.call("check_target", fold.train.y, columns=self.loss_.columns_of(fold.train))
        bins = options.get("max_bin", 256) if method == "hist" else None
        labels = _LABELS.get(self.loss_.label, _plain_labels)
        train, *valid = self.built(fold, self._matrices, bins, options["nthread"], labels)
        rounds = options.pop("n_estimators", 100)
        patience = options.pop("early_stopping_rounds", None)
        if patience and options["booster"] != "gbtree":
            raise Unsupported(f"XGBoost cannot go back to the best round of {options['booster']}.")
        self.model_ = self.library.train(
            options,
            train,
            rounds,
            evals=[(matrix, "valid") for matrix in valid],
            early_stopping_rounds=patience,
            evals_result=self.history_,
            verbose_eval=False,
        )
        if patience:
            self.model_ = self.model_[: self.model_.best_iteration + 1]
        self.n_rounds_ = self.model_.num_boosted_rounds()
        self._threads = options["nthread"]

    def respond(self, X: Any) -> np.ndarray:
        if self._is_linear:
            return self.model_.predict(self._matrix(X, self._threads))
        return self.model_.inplace_predict(X, validate_features=False)

    def explain(self, X: Any) -> np.ndarray:
        return self.model_.predict(self._matrix(X, self._threads), pred_contribs=True)

    def _matrices(
        self, fold: Prepared, bins: int | None, threads: int, labels: Labels
    ) -> list[Any]:
        matrices: list[Any] = []
        for rows in (fold.train, *fold.evaluations.values()):
            # XGBoost predicts faster from plain values than from bins, so only training is binned.
            binning = {"max_bin": bins} if bins and not matrices else {}
            given = labels(rows) | {"weight": rows.weight, "qid": rows.groups}
            matrices.append(self._matrix(rows.X, threads, **given, **binning))
        return matrices

    def _matrix(self, X: Any, threads: int, **options: Any) -> Any:
        if self.schema_.n_levels.any():
            kinds = ["c" if levels else "q" for levels in self.schema_.n_levels]
            options |= {"feature_types": kinds, "enable_categorical": True}
        build = self.library.QuantileDMatrix if "max_bin" in options else self.library.DMatrix
        return build(X, nthread=threads, **options)
