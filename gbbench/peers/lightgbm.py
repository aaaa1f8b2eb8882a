"""LightGBM, through its native interface, which lets a fold's datasets be built once."""

from typing import Any

import numpy as np
from scipy import sparse

from gbbench.estimators import Prepared
from gbbench.peers.base import Peer
from gbbench.peers.settings import PeerSettings, Unsupported
from gbbench.row_samplers.goss import Goss

LOSSES = {
    "squared": {"objective": "regression"},
    "absolute": {"objective": "regression_l1"},
    "huber": {"objective": "huber", "alpha": "{delta}"},
    "quantile": {"objective": "quantile", "alpha": "{alpha}"},
    "poisson": {"objective": "poisson"},
    "gamma": {"objective": "gamma"},
    "tweedie": {"objective": "tweedie", "tweedie_variance_power": "{power}"},
    "logistic": {"objective": "binary"},
    "softmax": {"objective": "multiclass"},
    "lambdamart": {"objective": "lambdarank"},
}
METRICS = {
    "rmse": "rmse",
    "mse": "l2",
    "mae": "l1",
    "log_loss": "binary_logloss",
    "multiclass log_loss": "multi_logloss",
    "error": "binary_error",
    "multiclass error": "multi_error",
    "accuracy": "binary_error",
    "multiclass accuracy": "multi_error",
    "binary auc": "auc",
    "ndcg": "ndcg@{k}",
    "map": "map@{k}",
}
NAMES = {
    "n_estimators": "num_iterations",
    "early_stopping_rounds": "early_stopping_round",
    "learning_rate": "learning_rate",
    "subsample": "bagging_fraction",
    "colsample_bytree": "feature_fraction",
    "colsample_bynode": "feature_fraction_bynode",
    "reg_lambda": "lambda_l2",
    "reg_alpha": "lambda_l1",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_samples_leaf": "min_data_in_leaf",
    "max_bin": "max_bin",
    "random_state": "seed",
}
MOST_LEAVES = 131_072
# The options that shape a Dataset. LightGBM refuses to change them once it is built.
BINNING = ("max_bin", "min_data_in_bin", "bin_construct_sample_cnt", "seed", "linear_tree")


class LightGBM(Peer):
    module, title = "lightgbm", "LightGBM"

    def translate(self, settings: PeerSettings) -> dict[str, Any]:
        settings.choice("booster.order", 2, [2])
        settings.choice("splitter", "hist", ["hist"])
        settings.choice("prune", "pre", ["pre"])
        metric, _, cut_off = (settings.metric(METRICS) or "").partition("@")
        options = {
            "verbosity": -1,
            "num_threads": settings.threads(),
            "metric": metric or None,
            "eval_at": [int(cut_off)] if cut_off else None,
            "min_gain_to_split": settings.doubled_gamma(),
            "monotone_constraints": settings.monotone(),
            "interaction_constraints": settings.interactions(),
            **settings.loss(LOSSES),
            **settings.renamed(NAMES),
            **_tree_size(settings),
        }
        if settings.choice("leaf_model", "constant", ("constant", "linear")) == "linear":
            options["linear_tree"] = True
        if settings.choice("row_sampler", "uniform", ("uniform", "goss")) == "goss":
            share = options.pop("bagging_fraction") or Goss.default_share
            top = share * settings.take("row_sampler.top", Goss.top)
            options |= {"data_sample_strategy": "goss", "top_rate": top, "other_rate": share - top}
        elif (options["bagging_fraction"] or 1) < 1:
            options["bagging_freq"] = 1  # without it, LightGBM ignores the fraction
        if settings.choice("booster", "gbtree", ("gbtree", "dart")) == "dart":
            if options["early_stopping_round"]:
                raise settings.cannot("early stopping under dart")
            options |= _dart(settings)
        return options

    def train(self, fold: Prepared, options: dict[str, Any]) -> None:
        if options["objective"] == "multiclass":
            options["num_class"] = int(fold.train.y.max()) + 1
        if options.get("use_quantized_grad") and options.get("feature_fraction", 1) < 1:
            options["force_col_wise"] = True  # LightGBM 4.7 fails on this pair when it goes by row
        self._threads = options["num_threads"]
        binning = {key: options[key] for key in BINNING if key in options}
        train, *valid = self.built(fold, self._datasets, binning)
        self.model_ = self.library.train(
            # The filter would tie a fold's datasets to one value of min_samples_leaf.
            options | {"feature_pre_filter": False, "first_metric_only": True},
            train,
            valid_sets=valid,
            valid_names=["valid"],
            callbacks=[self.library.record_evaluation(self.history_)],
            keep_training_booster=True,  # or the model makes a round trip through text
        )
        self.model_.free_dataset()
        self.n_rounds_ = self.model_.best_iteration or self.model_.current_iteration()

    def respond(self, X: Any) -> np.ndarray:
        return self.model_.predict(X, num_threads=self._threads)

    def explain(self, X: Any) -> np.ndarray:
        if sparse.issparse(X) and self.task == "multiclass":
            raise Unsupported("LightGBM gives no single array for several classes and sparse rows.")
        values = self.model_.predict(X, pred_contrib=True, num_threads=self._threads)
        return values.toarray() if sparse.issparse(values) else values

    def _datasets(self, fold: Prepared, binning: dict[str, Any]) -> list[Any]:
        datasets: list[Any] = []
        for rows in (fold.train, *fold.evaluations.values()):
            dataset = self.library.Dataset(
                rows.X,
                rows.y,
                reference=datasets[0] if datasets else None,
                weight=rows.weight,
                group=None if rows.groups is None else np.bincount(rows.groups),
                categorical_feature=self.categorical or "auto",
                params=binning | {"feature_pre_filter": False, "verbosity": -1},
                free_raw_data=False,
            )
            datasets.append(dataset)
        return datasets


def _tree_size(settings: PeerSettings) -> dict[str, Any]:
    """LightGBM grows best first. With room for every leaf of a depth, the order cannot matter."""
    depth, leaves = settings.best_first_size()
    if not leaves and depth is not None:
        leaves = min(2**depth, MOST_LEAVES) if depth else MOST_LEAVES
    return {"max_depth": depth, "num_leaves": leaves or None}


def _dart(settings: PeerSettings) -> dict[str, Any]:
    settings.choice("booster.one_drop", False, [False])
    settings.choice("booster.normalize_type", "tree", ["tree"])
    sampling = settings.choice("booster.sample_type", "uniform", ("uniform", "weighted"))
    return {
        "boosting": "dart",
        "xgboost_dart_mode": True,
        "max_drop": -1,
        "uniform_drop": sampling == "uniform",
        "drop_rate": settings.take("booster.rate_drop"),
        "skip_drop": settings.take("booster.skip_drop", 0),
    }
