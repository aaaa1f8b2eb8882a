"""`gbbench train`: validate a model on a table, fit it on every row and save it."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.encoding.schema import Schema
from gbbench.data.readers.later_file import LaterFile
from gbbench.data.readers.sources import files_of
from gbbench.data.readers.spec import DataSpec
from gbbench.data.readers.summary import describe
from gbbench.estimators import estimator_for
from gbbench.estimators.recipes.trials import TooFewRows
from gbbench.losses.base import Loss
from gbbench.metrics.base import default_metric
from gbbench.model.ensemble import Model
from gbbench.registry import is_built_in, resolve
from gbbench.settings import Settings
from gbbench.studies.default_booster import blend_in_words, default_booster
from gbbench.studies.models import (
    OURS,
    is_recipe,
    load_for_loss,
    refit_parameters,
    refuse_unread_columns,
    usual_metric,
)
from gbbench.studies.outputs import check_output
from gbbench.studies.tuning.method import Method
from gbbench.studies.validation import (
    FEWEST_TO_SPLIT,
    Split,
    Validated,
    constant_parameters,
    fit,
    fit_constant,
    in_words,
    leaves_rounds_open,
    splits_of,
    validate,
    validate_each_target,
    validated_by_trials,
    with_stopping,
)

# A second fit is not worth its time for a smaller share of the rows than this.
REFIT_SHARE = 0.05


@dataclass(frozen=True)
class Trained:
    model: Any
    dataset: Dataset
    rows: int  # that the saved model was fitted on
    parameters: dict[str, Any]
    history: dict[str, list[float]]  # validation scores, by metric and round
    scores: dict[str, float]  # those of the round that was kept
    constant_scores: dict[str, float]  # those of the loss's best constant, on the same rows
    started: float = 0.0
    seconds: float = 0.0


def train(
    data: DataSpec,
    out: Path,
    settings: Mapping[str, Any],
    valid: DataSpec | None = None,
    holdout: float | None = None,
    stream: bool | None = None,
    force: bool = False,
) -> Trained:
    """Score on `valid` if it is given, and otherwise on held-out rows: a `holdout` share."""
    started = time.time()
    check_output(
        out,
        [*files_of(data.path), *files_of(valid.path if valid else None)],
        "a model",
        _is_model,
        force,
    )
    if not resolve("splitter", settings.get("splitter") or Settings.splitter).can_stream:
        stream = bool(stream)
    dataset = load_for_loss(data, settings.get("loss"), stream)
    asked, chosen = settings, []
    if "booster" not in asked:
        booster, reason = default_booster(asked, dataset)
        settings = asked if reason else {"booster": booster, **asked}
        chosen.append(f"Booster: {booster}{reason}")
    settings = _suited(settings, dataset)
    chosen += [f"Loss: {settings[key]}" for key in {"loss"} & settings.keys() - asked.keys()]
    marked = settings.get("categorical_features") or ()
    schema = replace(Schema.infer(dataset.X, dataset.weight, marked), layout=dataset.layout)
    print(*describe(dataset, schema), *chosen, sep="\n", flush=True)
    given = Split(dataset, LaterFile(valid, schema).labelled_like(dataset)) if valid else None
    try:
        trained = _trained(dataset, settings, given, holdout)
    except TooFewRows:
        if any(key.partition(".")[0] == "booster" for key in asked):
            raise
        print("Booster: gbtree, as too few rows or groups differ for auto's trials", flush=True)
        trained = _trained(dataset, _suited(asked, dataset), given, holdout)
    if is_recipe(trained.model.booster):
        print(*blend_in_words(trained.model), sep="\n")
    trained.model.schema_.layout = dataset.layout
    trained.model.save(out)
    return replace(trained, started=started, seconds=time.time() - started)


def _trained(
    dataset: Dataset, settings: Mapping[str, Any], given: Split | None, holdout: float | None
) -> Trained:
    splits = [given] if given else splits_of(dataset, settings, holdout)
    parameters, fitting = with_stopping(settings, splits), dataset
    has_trials = is_recipe(settings.get("booster"))
    chooses_rounds = leaves_rounds_open(settings) and "early_stopping_rounds" in parameters
    is_apart = chooses_rounds and _may_stop_apart(settings, dataset)
    model, found = None, None
    if splits:
        found = (validate_each_target if is_apart else validate)(splits, parameters)
    else:
        model = fit(dataset, None, parameters, "Training")
        found = validated_by_trials(model) if has_trials and holdout != 0 else None
    if found is None:
        scores = {}
    elif not found.beats_constant and (chooses_rounds or (has_trials and dataset.queries is None)):
        scores, parameters = found.constant_scores, constant_parameters(parameters)
        _report(found, scores, "with the start value alone", len(splits))
        warnings.warn(
            "No number of rounds clearly beat a constant, so the model is one.", stacklevel=3
        )
        model = fit_constant(dataset, None, parameters)
    else:
        model, scores = found.model, found.scores
        when = f"after {', '.join(map(str, found.by_target or [found.rounds]))} rounds"
        if has_trials:
            when = "by the whole blend" if splits else "by the blend's quick trials"
        _report(found, scores, when, len(splits))
        if not found.beats_constant:
            warnings.warn("With these settings the model does not beat a constant.", stacklevel=3)
        wastes_rows = splits and not given and found.rows > REFIT_SHARE * len(dataset.y)
        if model is None or wastes_rows:
            parameters = refit_parameters(parameters, found.rounds)
            model = fit(dataset, None, parameters, "Refitting")
            if found.by_target:
                model.model_ = _cut_by_target(model.model_, found.by_target)
        elif splits:
            fitting = splits[0].fitting
    history, constant = (found.history, found.constant_scores) if found else ({}, {})
    return Trained(model, dataset, len(fitting.y), parameters, history, scores, constant)


def _suited(settings: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    """With the loss and the metrics that the rows call for, and checked against the rows."""
    method = Method(OURS, dataset.task, dict(settings), {}, {}, 0).with_usual_loss(dataset)
    estimator_for(dataset.task, **method.model).check_parameters()
    method.check_rows(dataset)
    loss, asked = method.loss(method.model), method.own_metrics()
    usual = loss.default_metric if loss else default_metric(dataset.task)
    metrics = asked or [resolve("metric", usual or "loss")]
    for metric in metrics:
        metric.require_columns(dataset.columns)
    refuse_unread_columns(dataset, [loss, *metrics])
    telling = None if asked or loss is None else _telling_metrics(loss, dataset)
    return method.model | ({"eval_metric": telling} if telling else {})


def _telling_metrics(loss: Loss, dataset: Dataset) -> list[str] | None:
    """Where the loss's own metric would say little to a reader."""
    usual = usual_metric(dataset)
    if (loss.label, usual) in (("squared", "r2"), ("poisson", "tweedie_deviance")):
        return [usual]
    if usual == "concordance" and not loss.default_metric:
        has_pairs = np.count_nonzero(dataset.columns["event"] == 1) >= FEWEST_TO_SPLIT
        own = ["loss"] if loss.defines("value") else []
        return [*own, usual] if has_pairs else None
    return None


def _may_stop_apart(settings: Mapping[str, Any], dataset: Dataset) -> bool:
    """Whether there are several targets, and neither the loss nor a metric sees them together."""
    method = Method(OURS, dataset.task, dict(settings), {}, {}, 0)
    loss = method.loss(method.model)
    if dataset.y.ndim == 1 or loss is None or loss.n_outputs > 1 or loss.task == "multiclass":
        return False
    has_one_margin = dataset.base_margin is None or dataset.base_margin.ndim == 1
    return has_one_margin and all(is_built_in(type(each)) for each in method.own_metrics())


def _cut_by_target(model: Model, sizes: Sequence[int]) -> Model:
    cut = model.first(0)
    for index, made in enumerate(model.rounds):
        cut.append(replace(made, trees=[tree for tree in made.trees if index < sizes[tree.output]]))
    return cut


def _report(found: Validated, scores: Mapping[str, float], when: str, n_splits: int) -> None:
    rows = f"{found.rows:,} rows" + (f" in {n_splits} folds" if n_splits > 1 else "")
    constant = f"; a constant scores {in_words(found.constant_scores)}"
    print(f"Validation: {in_words(scores)} on {rows}, {when}{constant}", flush=True)


def _is_model(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return {"model.json", "threshold"} <= set(archive.namelist())
    except BadZipFile:
        return False
