"""A grid sweep as an expert would script it: lightgbm_sweep.py CONFIG THREADS

Datasets are built once, trials run side by side on one thread each, gradients are quantised where
LightGBM can, the study lives in memory, and a trial is one MLflow batch. It draws no figures.
"""

import os
import sys
import threading
import time
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import lightgbm
import numpy as np
import optuna
import polars as pl
import yaml
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split

config, threads = yaml.safe_load(Path(sys.argv[1]).read_text()), int(sys.argv[2])
rounds = config["model"]["n_estimators"]
FIXED = {
    "objective": "binary",
    "verbosity": -1,
    "num_threads": 1,
    "num_grad_quant_bins": 16,
    "feature_pre_filter": False,
    "bagging_freq": 1,
    "reg_lambda": 1,
    "min_child_weight": 1,
    "min_data_in_leaf": 4,  # which min_child_weight implies, as no Hessian exceeds ¼
}

table = pl.read_parquet("data.parquet")
X, y = table.drop("target").to_numpy(order="c"), table["target"].to_numpy()
X, X_test, y, y_test = train_test_split(
    X, y, test_size=config["test_size"], stratify=y, random_state=0
)
client = MlflowClient("sqlite:///mlflow.db")
experiment = client.create_experiment(config["name"])
parent = client.create_run(experiment).info.run_id
this_thread = threading.local()


def folds() -> list[tuple[lightgbm.Dataset, lightgbm.Dataset]]:
    """Training writes to a Dataset's parameters, so each thread has its own."""
    if not hasattr(this_thread, "folds"):
        this_thread.folds = []
        splits = StratifiedKFold(config["folds"], shuffle=True, random_state=0).split(X, y)
        for training, validation in splits:
            train = lightgbm.Dataset(X[training], y[training], params=FIXED)
            this_thread.folds.append((train, train.create_valid(X[validation], y[validation])))
    return this_thread.folds


def options(setting: dict[str, float]) -> dict[str, object]:
    # LightGBM 4.7's quantised gradients fail on some samples of rows, and on samples of columns
    # unless its histograms go by column.
    return (
        FIXED
        | setting
        | {
            "num_leaves": 2 ** setting["max_depth"],
            "use_quantized_grad": setting["subsample"] == 1,
            "force_col_wise" if setting["colsample_bytree"] < 1 else "force_row_wise": True,
        }
    )


def objective(trial: optuna.Trial) -> float:
    setting = {key: trial.suggest_categorical(key, each) for key, each in config["space"].items()}
    curves = []
    for train, valid in folds():
        history: dict[str, dict[str, list[float]]] = {}
        record = [lightgbm.record_evaluation(history)]
        lightgbm.train(
            options(setting), train, rounds, [valid], callbacks=record, keep_training_booster=True
        )
        curves.append(history["valid_0"]["binary_logloss"])
    curve, now = np.mean(curves, axis=0).tolist(), int(1000 * time.time())
    metrics = [Metric("valid", curve[step], now, step) for step in range(0, rounds, 4)]
    run = client.create_run(experiment, tags={"mlflow.parentRunId": parent}).info.run_id
    parameters = [Param(key, str(value)) for key, value in setting.items()]
    client.log_batch(run, [*metrics, Metric("score", curve[-1], now, 0)], parameters)
    client.set_terminated(run)
    return curve[-1]


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=optuna.samplers.GridSampler(config["space"], seed=0))
study.optimize(objective, config["trials"], n_jobs=threads)
trials = [{**each.params, "score": each.value} for each in study.trials]
pl.DataFrame(trials).write_csv("trials.csv")

final = options(study.best_params) | {"num_threads": threads}
best = lightgbm.train(final, lightgbm.Dataset(X, y), rounds)
best.save_model("model.txt")
client.log_metric(parent, "test_score", log_loss(y_test, best.predict(X_test)))
client.set_terminated(parent)
