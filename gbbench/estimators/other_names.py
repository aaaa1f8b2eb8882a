"""Errors that translate XGBoost's and LightGBM's parameter names. None of them is an alias."""

from collections.abc import Callable, Iterable
from functools import wraps

from gbbench.errors import InputError, unknown
from gbbench.settings import PARAMETER_TYPES

_ADVICE = {
    "objective objective_type application app loss_function": "Use loss, such as loss='poisson'.",
    "tree_method updater": "Use splitter: 'hist', 'approx' or 'exact'.",
    "boosting boosting_type boost": "Use booster, such as 'gbtree', 'dart' or 'random_forest'.",
    "num_parallel_tree": "Use booster='random_forest'.",
    "eta shrinkage_rate": "Use learning_rate.",
    "num_boost_round num_round num_rounds num_iterations num_iteration num_trees num_tree n_iter "
    "nrounds max_iter": "Use n_estimators.",
    "num_leaves num_leaf max_leaf max_leaf_nodes": (
        "Use max_leaves, with grow_policy='lossguide' and max_depth=0."
    ),
    "scale_pos_weight": "Use class_weight={1: weight}, with your positive label.",
    "is_unbalance unbalance unbalanced_sets": "Use class_weight='balanced'.",
    "lambda lambda_l2 l2_regularization": "Use reg_lambda.",
    "alpha": "Use reg_alpha or, for a quantile, loss={'name': 'quantile', 'alpha': ...}.",
    "lambda_l1 l1_regularization": "Use reg_alpha.",
    "min_split_loss min_split_gain min_gain_to_split": "Use gamma, at half the value.",
    "min_child_samples min_data_in_leaf min_data_per_leaf min_data": "Use min_samples_leaf.",
    "min_sum_hessian_in_leaf min_sum_hessian min_hessian": "Use min_child_weight.",
    "max_delta_step max_leaf_output max_tree_output": "Use max_step.",
    "bagging_fraction sub_row bagging": "Use subsample.",
    "bagging_freq subsample_freq": "Use subsample alone: every round draws its rows.",
    "sampling_method data_sample_strategy top_rate other_rate": "Use row_sampler and subsample.",
    "feature_fraction sub_feature": "Use colsample_bytree.",
    "feature_fraction_bynode sub_feature_bynode": "Use colsample_bynode.",
    "feature_contri feature_contrib feature_penalty": "Use gain_weights.",
    "max_bins": "Use max_bin.",
    "monotone_constraint monotonic_cst": "Use monotone_constraints.",
    "extra_trees extra_tree": "Use splitter='random'.",
    "linear_tree linear_trees": "Use leaf_model='linear'.",
    "rate_drop drop_rate": "Use booster={'name': 'dart', 'rate_drop': ...}.",
    "skip_drop one_drop max_drop sample_type normalize_type uniform_drop xgboost_dart_mode": (
        "Use booster={'name': 'dart', ...}; `gbbench list` shows its parameters."
    ),
    "quantile_alpha": "Use loss={'name': 'quantile', 'alpha': ...}.",
    "huber_slope": "Use loss={'name': 'pseudo_huber', 'delta': ...}.",
    "tweedie_variance_power": "Use loss={'name': 'tweedie', 'power': ...}.",
    "seed random_seed bagging_seed feature_fraction_seed": "Use random_state.",
    "nthread nthreads num_threads num_thread": "Use n_jobs.",
    "metric metrics feval custom_metric": "Use eval_metric.",
    "early_stopping early_stopping_round n_iter_no_change": "Use early_stopping_rounds.",
    "categorical_feature cat_feature categorical_column cat_features feature_types": (
        "Use categorical_features."
    ),
    "enable_categorical": (
        "Leave it out: text and categorical columns are categories, and categorical_features "
        "marks others."
    ),
    "base_score init_score boost_from_average": (
        "The start value is fitted; to add to it, use base_margin in fit."
    ),
    "group": "Use qid in GBRanker's fit: the query of each row, not the queries' sizes.",
    "evals valid_sets eval_X eval_y eval_names": "Use eval_set, or X_val and y_val, in fit.",
    "sample_weight_eval_set eval_sample_weight base_margin_eval_set eval_init_score eval_group "
    "eval_qid": "Use a dict in eval_set, with X, y and sample_weight, base_margin or qid.",
    "xgb_model init_model": "Use warm_start=True on the fitted or loaded model.",
    "importance_type": "Use importance(kind) after the fit.",
    "missing use_missing zero_as_missing": "Leave it out: NaN and null are the missing values.",
    "feature_name feature_names": "Leave it out: names come from a frame's columns.",
    "num_class num_classes use_label_encoder": "Leave it out: the classes come from y.",
    "verbose verbosity silent verbose_eval": "Leave it out: a fit is silent, but for callbacks.",
    "device device_type gpu_id predictor": "Leave it out: gbbench runs on the CPU.",
    "deterministic force_col_wise force_row_wise": "Leave it out: a seed always gives one model.",
}
OTHER_NAMES = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


class KeywordError(InputError, TypeError):
    """A keyword that a call does not take, for which Python raises a TypeError."""


def unknown_parameter(name: str, known: Iterable[str] = PARAMETER_TYPES) -> InputError:
    if name in OTHER_NAMES:
        return KeywordError(f"Unknown parameter {name!r}, another library's. {OTHER_NAMES[name]}")
    return KeywordError(*unknown("parameter", name, known).args)


def refuse_in_fit(keywords: Iterable[str], fit: Callable[..., object]) -> None:
    for name in keywords:
        if name in PARAMETER_TYPES:
            raise KeywordError(f"Pass {name} to the estimator's constructor, not to fit.")
        raise unknown_parameter(name, ["sample_weight", *(fit.__kwdefaults__ or ())])


def naming_ours(init: Callable[..., None]) -> Callable[..., None]:
    """The constructor, with the signature that scikit-learn reads, and with our errors."""

    @wraps(init)
    def checked(self: object, *positional: object, **parameters: object) -> None:
        for name in parameters:
            if name not in PARAMETER_TYPES:
                raise unknown_parameter(name)
        init(self, *positional, **parameters)

    return checked
