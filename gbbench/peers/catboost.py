"""CatBoost. Its trees are symmetric unless `grow_policy` or a rule on leaves asks otherwise."""

from typing import Any

import numpy as np

from gbbench.estimators import Prepared
from gbbench.peers.base import Peer
from gbbench.peers.settings import PeerSettings
from gbbench.row_samplers.mvs import Mvs

LOSSES = {
    "squared": {"loss_function": "RMSE"},
    "absolute": {"loss_function": "MAE"},
    "huber": {"loss_function": "Huber:delta={delta}"},
    "quantile": {"loss_function": "Quantile:alpha={alpha}"},
    "poisson": {"loss_function": "Poisson"},
    "tweedie": {"loss_function": "Tweedie:variance_power={power}"},
    "logistic": {"loss_function": "Logloss"},
    "softmax": {"loss_function": "MultiClass"},
    "pairwise": {"loss_function": "PairLogit"},
    "lambdamart": {"loss_function": "LambdaMart"},
}
METRICS = {
    "rmse": "RMSE",
    "mse": "RMSE",
    "mae": "MAE",
    "log_loss": "Logloss",
    "multiclass log_loss": "MultiClass",
    "error": "Accuracy",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "ndcg": "NDCG:top={k};type=Exp",
    "map": "MAP:top={k}",
}
NAMES = {
    "n_estimators": "iterations",
    "early_stopping_rounds": "early_stopping_rounds",
    "learning_rate": "learning_rate",
    "max_depth": "depth",
    "colsample_bylevel": "rsm",
    "reg_lambda": "l2_leaf_reg",
    "random_state": "random_seed",
}
RESPONSES = {
    "Logloss": "Probability",
    "MultiClass": "Probability",
    "Poisson": "Exponent",
    "Tweedie": "Exponent",
}
DEEPEST = 16


class CatBoost(Peer):
    module, title = "catboost", "CatBoost"

    def translate(self, settings: PeerSettings) -> dict[str, Any]:
        settings.choice("booster", "gbtree", ["gbtree"])
        settings.choice("booster.order", 2, [2])
        settings.choice("splitter", "hist", ["hist"])
        bins = settings.take("max_bin")
        options = {
            "logging_level": "Silent",
            "allow_writing_files": False,
            "thread_count": settings.threads(),
            "eval_metric": settings.metric(METRICS),
            "border_count": bins and bins - 1,
            "monotone_constraints": settings.monotone(),
            **settings.loss(LOSSES),
            **settings.renamed(NAMES),
            **_bootstrap(settings),
        }
        settings.choice("multi_strategy", "multi_output_tree", ["multi_output_tree"])
        if (policy := settings.take("grow_policy")) not in (None, "symmetric"):
            options["grow_policy"] = policy.capitalize()
            options["min_data_in_leaf"] = settings.take("min_samples_leaf")
        if policy == "lossguide":
            options["max_leaves"] = settings.take("max_leaves") or None
            options["depth"] = DEEPEST if options["depth"] == 0 else options["depth"]
        if options["depth"] is not None and not 1 <= options["depth"] <= DEEPEST:
            raise settings.cannot(f"max_depth={options['depth']}")
        return options

    def train(self, fold: Prepared, options: dict[str, Any]) -> None:
        self._threads = options["thread_count"]
        self._response = RESPONSES.get(options["loss_function"].split(":")[0], "RawFormulaVal")
        train, *valid = self.built(fold, self._pools)
        options["use_best_model"] = "early_stopping_rounds" in options
        if not valid:
            options.setdefault("metric_period", 1000)  # or it scores the training rows each round
        self.model_ = self.library.CatBoost(options).fit(train, eval_set=valid or None)
        self.n_rounds_ = self.model_.tree_count_
        if valid:
            self.history_["valid"] = self.model_.get_evals_result()["validation"]

    def respond(self, X: Any) -> np.ndarray:
        return self.model_.predict(self._pool(X), self._response, thread_count=self._threads)

    def explain(self, X: Any) -> np.ndarray:
        return self.model_.get_feature_importance(
            self._pool(X), type="ShapValues", thread_count=self._threads
        )

    def _pools(self, fold: Prepared) -> list[Any]:
        return [
            self._pool(rows.X, label=rows.y, weight=rows.weight, group_id=rows.groups)
            for rows in (fold.train, *fold.evaluations.values())
        ]

    def _pool(self, X: Any, **labels: Any) -> Any:
        categorical = self.categorical
        if categorical:
            import pandas as pd  # a dependency of CatBoost, and its way to mix column types

            X = pd.DataFrame(X)
            for column in categorical:
                X[column] = X[column].fillna(-1).astype("int32").astype("category")
        return self.library.Pool(
            X, cat_features=categorical or None, thread_count=self._threads, **labels
        )


def _bootstrap(settings: PeerSettings) -> dict[str, Any]:
    sampler = settings.choice("row_sampler", None, (None, "uniform", "mvs", "bayesian"))
    if sampler == "bayesian":  # it takes no share, so any `subsample` is left to be refused
        temperature = settings.take("row_sampler.temperature")
        return {"bootstrap_type": "Bayesian", "bagging_temperature": temperature}
    share = settings.take("subsample", {"uniform": 1, "mvs": Mvs.default_share}.get(sampler))
    if share is None or share == 1:
        return {"bootstrap_type": share and "No"}
    return {"bootstrap_type": "MVS" if sampler == "mvs" else "Bernoulli", "subsample": share}
