"""`gbbench train`: validate a model on a table, fit it on every row and save it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.holdout import held_out
from gbbench.data.matching import LaterFile
from gbbench.data.schema import Schema
from gbbench.data.spec import DataSpec
from gbbench.data.summary import describe
from gbbench.errors import InputError
from gbbench.estimators import estimator_for
from gbbench.files import replacing
from gbbench.metrics import CLASSIFICATION
from gbbench.registry import resolve
from gbbench.studies.models import fit_arguments, load_for_loss, refit_parameters
from gbbench.studies.predict import refuse_overwriting
from gbbench.studies.progress import Meter
from gbbench.training import Progress

# Unless told how many rounds to run, gbtree stops early, if it has enough rows or queries to judge.
EARLY_STOPPING = {"n_estimators": 1000, "early_stopping_rounds": 50}
FEWEST_TO_STOP_ON = 200
FEWEST_TO_SPLIT = 20
MOST_HELD_OUT = 100_000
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
    started: float
    seconds: float


def train(
    data: DataSpec,
    out: Path,
    settings: Mapping[str, Any],
    valid: str | None = None,
    holdout: float = 0.2,
    stream: bool | None = None,
) -> Trained:
    """Score on `valid` if it is given, and otherwise on a `holdout` share of the rows."""
    started = time.time()
    refuse_overwriting(out, data.path, valid)
    if out.suffix != ".gbb" and out.is_file() and out.stat().st_size and not _is_model(out):
        raise InputError(f"{out} exists and is not a model. Choose another name for --out.")
    with replacing(out) as draft:
        if _name(settings, "splitter") not in (None, "hist"):
            stream = bool(stream)  # only the bins of hist can stay on disk
        dataset = load_for_loss(data, settings.get("loss"), stream)
        estimator_for(dataset.task, **settings).check_parameters()
        schema = replace(Schema.infer(dataset.X), layout=dataset.layout)
        print(*describe(dataset, schema), sep="\n", flush=True)
        if valid is None:
            share = settings.get("validation_fraction", holdout)
            fitting, validation = _hold_out(dataset, share, settings.get("random_state") or 0)
        else:
            file = LaterFile(DataSpec.of(valid, **data.format_options), schema)
            fitting, validation = dataset, file.labelled_like(dataset)

        parameters = _with_default_stopping(settings, validation)
        model = _fit(fitting, validation, parameters, "Training")
        history = model.history_.get("valid", {}) if validation else {}
        scores = {metric: curve[model.n_rounds_ - 1] for metric, curve in history.items()}
        if validation:
            rows = f"{len(validation.y):,} rows"
            print(f"Validation: {_in_words(scores)} on {rows}, after {model.n_rounds_} rounds")
        if valid is None and validation and len(validation.y) > REFIT_SHARE * len(dataset.y):
            parameters = refit_parameters(parameters, model.n_rounds_)
            fitting, model = dataset, _fit(dataset, None, parameters, "Refitting")
        model.schema_.layout = dataset.layout
        model.save(draft)
    seconds = time.time() - started
    return Trained(model, dataset, len(fitting.y), parameters, history, scores, started, seconds)


def _is_model(path: Path) -> bool:
    if not is_zipfile(path):
        return False
    with ZipFile(path) as archive:
        return "model.json" in archive.namelist()


def _name(settings: Mapping[str, Any], kind: str) -> str | None:
    return None if settings.get(kind) is None else resolve(kind, settings[kind]).label


def _hold_out(dataset: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """Rows to fit and rows to validate on, if there are enough for both."""
    if dataset.weight is not None and not dataset.weight.all():
        dataset = dataset.take(dataset.weight > 0)
    if not share or len(dataset.y) < FEWEST_TO_SPLIT:
        return dataset, None
    share = min(share, MOST_HELD_OUT / len(dataset.y))
    held = held_out(dataset.y, dataset.task in CLASSIFICATION, dataset.groups, share, seed)
    return (dataset.take(~held), dataset.take(held)) if held.any() else (dataset, None)


def _with_default_stopping(
    settings: Mapping[str, Any], validation: Dataset | None
) -> dict[str, Any]:
    if (
        validation is None
        or "n_estimators" in settings
        or _name(settings, "booster") not in (None, "gbtree")
    ):
        return dict(settings)
    queries = validation.groups if validation.task == "ranking" else None
    units = len(validation.y if queries is None else np.unique(queries))
    is_asked = settings.get("early_stopping_rounds") is not None
    is_default = units >= FEWEST_TO_STOP_ON and "early_stopping_rounds" not in settings
    return {**EARLY_STOPPING, **settings} if is_asked or is_default else dict(settings)


def _fit(
    dataset: Dataset, validation: Dataset | None, parameters: Mapping[str, Any], title: str
) -> Any:
    def show(progress: Progress) -> None:
        meter.advance(status=_in_words(progress.scores.get("valid", {})), total=progress.n_rounds)

    model = estimator_for(dataset.task, **parameters).set_params(callbacks=[show])
    with Meter(title) as meter:
        model.fit(**fit_arguments(dataset), eval_set=validation and [fit_arguments(validation)])
    return model.set_params(callbacks=None)


def _in_words(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{metric} {score:.5g}" for metric, score in scores.items())
