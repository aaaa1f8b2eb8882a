"""The MLflow run of a `gbbench train`: scores, curves, importance and the model."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from gbbench.data.readers.table import position_name
from gbbench.report import plots
from gbbench.report.style import figure, save_figure
from gbbench.report.tables import write_table
from gbbench.studies.train import Trained
from gbbench.tracking import Run, Tracker, View, literal
from gbbench.tracking.packing import pack

EXPERIMENT = "train"
_FEATURES_DRAWN = 15
_LABEL_LENGTH = 30


def log_training(
    trained: Trained, model_file: Path, plugins: Sequence[Path], data_file: str | None = None
) -> str:
    dataset, data_hash = trained.dataset, trained.dataset.fingerprint()
    metric = next(iter(trained.scores), None)  # the one that early stopping watches
    metrics = {
        "score": trained.scores[metric] if metric else None,
        "constant_score": trained.constant_scores.get(metric) if metric else None,
        "rounds": trained.model.n_rounds_,
        "seconds": trained.seconds,
    }
    curves = {f"valid/{name}": curve for name, curve in trained.history.items()}
    with TemporaryDirectory() as scratch:
        run = Run(
            dataset.name,
            params=trained.model.settings_,
            metrics=metrics,
            curves=curves,
            tags={
                "metric": metric,
                "task": dataset.task,
                "rows": trained.rows,
                "data_hash": data_hash,
            },
            artifacts=_artifacts(trained, Path(scratch)),
            model=pack(model_file, plugins, dataset, data_hash, data_file),
            started=trained.started,
            view=View(list(metrics), ["booster", "loss"], tags=["metric"], curves=list(curves)),
            description=_description(trained),
        )
        return Tracker(EXPERIMENT).log(run)


def _description(trained: Trained) -> str:
    fit = (
        f"{trained.model.n_rounds_:,} rounds on {trained.rows:,} rows of "
        f"{literal(trained.dataset.name)}."
    )
    if not trained.scores:
        return f"{fit} No rows were kept for validation, so there is no score."
    scores, constant = (
        ", ".join(f"{literal(name)} {score:.5g}" for name, score in each.items())
        for each in (trained.scores, trained.constant_scores)
    )
    if not trained.history:
        return (
            f"**Quote `score`**, that of the recipe's quick trials on held-out rows: {scores}. A "
            f"constant gets {constant}. The model is fitted with more care, and is usually a "
            f"little better.\n\n{fit}"
        )
    return (
        f"**Quote `score`**, on validation rows: {scores}. A constant gets {constant}. Where early "
        f"stopping chose the rounds on those rows, the score is slightly optimistic.\n\n{fit} The "
        "metrics `valid/…` are curves, of which MLflow lists the last round, not the one kept."
    )


def _artifacts(trained: Trained, folder: Path) -> list[Path]:
    importance = _importance(trained)
    drawn = importance.head(_FEATURES_DRAWN).with_row_index("rank", 1)
    label = pl.format("{}. {}", "rank", pl.col("feature").str.head(_LABEL_LENGTH))
    panels = [
        plots.dots(drawn.with_columns(feature=label), "importance", "feature", xlim=(0, None))
    ]
    for metric, curve in trained.history.items():
        table = pl.DataFrame({"round": range(1, len(curve) + 1), f"validation {metric}": curve})
        marks = {"rounds kept": trained.model.n_rounds_}
        panels.append(plots.lines(table, *table.columns, marks=marks))
    return [
        write_table(importance, folder / "importance.csv"),
        save_figure(figure(*panels, size=(4.5, 3.6)), folder / "training"),
    ]


def _importance(trained: Trained) -> pl.DataFrame:
    shares, names = trained.model.feature_importances_, trained.model.schema_.names
    # Unnamed features can number millions, nearly all of them unused.
    order = (-shares).argsort(kind="stable")[: None if names else max(1, (shares > 0).sum())]
    features = [names[at] if names else position_name(at) for at in order]
    return pl.DataFrame({"feature": features, "importance": shares[order]})
