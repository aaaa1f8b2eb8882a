"""scikit-learn's ensembles: histogram and exact boosting, the forest and AdaBoost.

Only histogram boosting has native categories, of up to `max_bins` levels. Elsewhere a category's
codes are split as numbers.
"""

from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from gbbench.estimators import Prepared
from gbbench.peers.base import Peer
from gbbench.peers.settings import PeerSettings, Unsupported

SHARED_LOSSES = {
    "squared": {"loss": "squared_error"},
    "absolute": {"loss": "absolute_error"},
    "logistic": {"loss": "log_loss"},
    "softmax": {"loss": "log_loss"},
}
HISTOGRAM_LOSSES = SHARED_LOSSES | {
    "quantile": {"loss": "quantile", "quantile": "{alpha}"},
    "poisson": {"loss": "poisson"},
    "gamma": {"loss": "gamma"},
}
EXACT_LOSSES = SHARED_LOSSES | {
    "quantile": {"loss": "quantile", "alpha": "{alpha}"},
    "exponential": {"loss": "exponential"},
}
SCORERS = {
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "log_loss": "neg_log_loss",
    "error": "accuracy",
    "accuracy": "accuracy",
    "binary auc": "roc_auc",
}
# Scoring by the loss itself is far quicker there than through a scorer, and orders rounds alike.
SAME_AS_LOSS = {
    "squared_error": (SCORERS["rmse"], SCORERS["mse"]),
    "absolute_error": (SCORERS["mae"],),
    "log_loss": (SCORERS["log_loss"],),
}
MOST_BINS = 255
NO_LIMIT = 2**31 - 1


class ScikitLearn(Peer):
    module, title = "sklearn", "scikit-learn"

    def translate(self, settings: PeerSettings) -> dict[str, Any]:
        if self.task == "ranking":
            raise settings.cannot("ranking")
        booster = settings.choice("booster", "gbtree", ("gbtree", "random_forest", "adaboost"))
        splitter = settings.choice("splitter", "hist", ("hist", "exact"))
        family = FAMILIES[splitter if booster == "gbtree" else booster]
        return family(settings) | {
            "n_jobs": settings.threads(),
            "random_state": settings.take("random_state", 0),
        }

    def train(self, fold: Prepared, options: dict[str, Any]) -> None:
        from sklearn import ensemble, tree

        family, self._threads = options.pop("family"), options["n_jobs"]
        kind = "Regressor" if self.task == "regression" else "Classifier"
        train, fitting = fold.train, {}
        if family != "RandomForest":
            del options["n_jobs"]
        if family == "AdaBoost" and (member := options.pop("member")):
            options["estimator"] = getattr(tree, f"DecisionTree{kind}")(**member)
        if family == "HistGradientBoosting":
            if sparse.issparse(train.X):
                raise Unsupported("scikit-learn's histogram boosting takes no sparse input.")
            levels = fold.schema.n_levels
            fits_bins = (levels > 0) & (levels <= options.get("max_bins", MOST_BINS))
            options["categorical_features"] = fits_bins if fits_bins.any() else None
            if isinstance(groups := options.get("interaction_cst"), list):
                # It moves the categories to the front, and reads these as places in that order.
                place = np.argsort(np.argsort(~fits_bins, kind="stable"))
                options["interaction_cst"] = [place[list(group)].tolist() for group in groups]
            if "n_iter_no_change" in options and (valid := fold.evaluations.get("valid")):
                fitting = {"X_val": valid.X, "y_val": valid.y, "sample_weight_val": valid.weight}
        self.model_ = getattr(ensemble, family + kind)(**options)
        with _openmp().limit(limits=self._threads):
            self.model_.fit(train.X, train.y, sample_weight=train.weight, **fitting)
        self._goes_back = bool(fitting)
        if fitting:
            scores = self.model_.validation_score_[1:]
            self.n_rounds_ = int(scores.argmax()) + 1
            self.history_["valid"] = {"negated score": (-scores).tolist()}
        else:
            self.n_rounds_ = getattr(self.model_, "n_iter_", None) or len(self.model_)

    def respond(self, X: Any) -> np.ndarray:
        method = "predict" if self.task == "regression" else "predict_proba"
        with _openmp().limit(limits=self._threads):
            if not self._goes_back:
                return getattr(self.model_, method)(X)
            # scikit-learn keeps the rounds that it ran past the best one.
            stages = getattr(self.model_, f"staged_{method}")(X)
            return next(islice(stages, self.n_rounds_ - 1, None))


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def _histogram_boosting(settings: PeerSettings) -> dict[str, Any]:
    settings.choice("booster.order", 2, [2])
    depth, leaves = settings.best_first_size()
    bins, scorer = settings.take("max_bin"), settings.metric(SCORERS)
    if bins and bins > MOST_BINS + 1:  # it keeps one more bin for missing values
        raise settings.cannot(f"max_bin={bins}")
    options = {
        "family": "HistGradientBoosting",
        "max_iter": settings.take("n_estimators"),
        "learning_rate": settings.take("learning_rate"),
        "max_depth": depth or None,
        "max_leaf_nodes": leaves or (None if depth is None else NO_LIMIT),
        "min_samples_leaf": settings.take("min_samples_leaf"),
        "l2_regularization": settings.take("reg_lambda"),
        "max_features": (share := settings.take("colsample_bynode")) and float(share),
        "max_bins": bins and min(bins, MOST_BINS),
        "monotonic_cst": settings.monotone(),
        "interaction_cst": settings.interactions(),
        **settings.loss(HISTOGRAM_LOSSES),
    }
    if patience := settings.take("early_stopping_rounds"):
        scoring = None if scorer in SAME_AS_LOSS.get(options["loss"], ()) else scorer
        stopping = {"n_iter_no_change": patience, "tol": 0, "scoring": scoring}
        return options | {"early_stopping": True, **stopping}
    # Left alone, it stops early on large tables and would not run the rounds that were asked for.
    return options | {"early_stopping": False if options["max_iter"] else None}


def _exact_boosting(settings: PeerSettings) -> dict[str, Any]:
    settings.choice("booster.order", 1, [1])
    settings.choice("reg_lambda", 0, [0])
    return {
        "family": "GradientBoosting",
        **{key: settings.take(key) for key in ("n_estimators", "learning_rate", "subsample")},
        **settings.loss(EXACT_LOSSES),
        **_tree(settings),
    }


def _forest(settings: PeerSettings) -> dict[str, Any]:
    return {
        "family": "RandomForest",
        "n_estimators": settings.take("n_estimators"),
        "bootstrap": settings.take("booster.bootstrap"),
        "oob_score": settings.take("booster.oob_score"),
        "max_samples": (share := settings.take("subsample")) and float(share),
        "criterion": _criterion(settings),
        **_tree(settings),
    }


def _adaboost(settings: PeerSettings) -> dict[str, Any]:
    resamples = settings.task == "regression"
    settings.choice("booster.resample", resamples, [resamples])
    member = {"criterion": _criterion(settings), **_tree(settings)}
    member = {key: value for key, value in member.items() if value is not None}
    return {
        "family": "AdaBoost",
        "n_estimators": settings.take("n_estimators"),
        "learning_rate": settings.take("learning_rate"),
        "member": member and {"max_depth": 3 if resamples else 1, **member},
    }


def _tree(settings: PeerSettings) -> dict[str, Any]:
    depth = settings.take("max_depth")
    return {
        "max_depth": NO_LIMIT if depth == 0 else depth,
        "max_leaf_nodes": settings.take("max_leaves") or None,
        "min_samples_leaf": settings.take("min_samples_leaf"),
        "max_features": (share := settings.take("colsample_bynode")) and float(share),
    }


def _criterion(settings: PeerSettings) -> str | None:
    offered = ["variance"] if settings.task == "regression" else ["gini", "entropy"]
    criterion = settings.choice("criterion", None, [None, *offered])
    return "squared_error" if criterion == "variance" else criterion


FAMILIES: dict[str, Callable[[PeerSettings], dict[str, Any]]] = {
    "hist": _histogram_boosting,
    "exact": _exact_boosting,
    "random_forest": _forest,
    "adaboost": _adaboost,
}
