"""Losses and outliers.

On {datasets}, a share of the training targets is moved up or down by {outlier_size} standard
deviations, and the test rows stay clean. Huber's δ is one standard deviation. On {classified}, a
regressor fitted to the 0/1 labels meets a classifier, both with early stopping.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from sklearn.metrics import brier_score_loss, log_loss

from gbbench.report.plots import change_dots, facets, lines
from gbbench.report.statistics import against, changes, gap, per_level, relative, with_mean
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    above,
    answer,
    below,
    claim,
    compound,
    listed,
    question,
)
from gbbench.studies.lab import Lab, Parameters, Setup, Source, score

JUDGED_SHARE = 0.1


class Settings(Setup):
    losses: list[str]
    shares: list[float]
    outlier_size: float
    classified: list[Source]
    stopping: Parameters
    clip: float


def measure(lab: Lab, s: Settings) -> None:
    add_outliers(lab, s)
    regress_on_labels(lab, s)


def add_outliers(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits():
        chance = lab.rng.random(len(train.y))
        shift = s.outlier_size * lab.rng.choice([-1, 1], len(train.y))
        for share in s.shares:
            dirty = replace(train, y=train.y + shift * (chance < share))
            errors = [score(lab.fit(dirty, loss=loss), test) for loss in s.losses]
            lab.record("outliers", dataset=test.name, outliers=share, loss=s.losses, rmse=errors)


def regress_on_labels(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits(s.classified):
        chances = {
            "log loss": lab.fit(train, **s.stopping).predict_proba(test.X)[:, 1],
            "squared": lab.fit(replace(train, task="regression"), **s.stopping).predict(test.X),
        }
        for name, chance in chances.items():
            clipped = chance.clip(s.clip, 1 - s.clip)
            lab.record(
                "classification",
                dataset=test.name,
                loss=name,
                error=np.mean((chance > 0.5) != test.y),
                brier=brier_score_loss(test.y, clipped),
                log_loss=log_loss(test.y, clipped),
                impossible=np.mean((chance < 0) | (chance > 1)),
            )


def rises(t: Tables) -> pl.DataFrame:
    scored = relative(t["outliers"], "rmse", "outliers", 0, within=["dataset", "loss"])
    return scored.filter(outliers=JUDGED_SHARE)


def plot(t: Tables) -> Figures:
    axes = {"xlabel": "share of outliers", "ylabel": "test RMSE"}
    outliers = facets(t["outliers"], "dataset", lines, "outliers", "rmse", "loss", **axes)
    squared = against(t["classification"], "log_loss", "loss", "log loss")
    look = {"title": "Squared loss on labels", "xlabel": "test log loss against a classifier's"}
    labels = change_dots(with_mean(squared), "dataset", **look)
    look = {"title": f"With {JUDGED_SHARE:.0%} outliers", "xlabel": "test RMSE against none"}
    judged = change_dots(with_mean(rises(t)), "dataset", "loss", **look)
    return {"robust_losses": figure(*outliers, judged, labels, size=(3.9, 3.0))}


@claim("C28", "Squared loss is sensitive to outliers; absolute and Huber loss are not.")
def only_squared_loss_suffers(t: Tables) -> Finding:
    """With 10% outliers, test RMSE rises by more than 25% under squared loss, and by less than
    that under the other two."""
    rise = per_level(rises(t), "change", "loss")
    return compound(
        {
            "squared loss is sensitive": above(0.25, rise["squared"]),
            "absolute loss is insensitive": below(0.25, rise["absolute"]),
            "Huber loss is insensitive": below(0.25, rise["huber"]),
        },
        f"With 10% outliers, test RMSE changes by: {listed(rise, '+.0%')}.",
    )


@question("Q17", "Squared loss or log loss for classification?")
def squared_loss_on_labels(t: Tables) -> Finding:
    """Test scores averaged over the tables, with both models' probabilities clipped alike."""
    scores = t["classification"]
    brier, log = (
        changes(scores, name, "loss", "log loss")["squared"] for name in ("brier", "log_loss")
    )
    return answer(
        f"Training on squared loss changes the error rate by "
        f"{gap(scores, 'error', 'loss', 'squared', 'log loss'):+.2%}, the Brier score by "
        f"{brier:+.1%} and log loss by {log:+.1%}; "
        f"{per_level(scores, 'impossible', 'loss')['squared']:.0%} of its outputs leave 0 to 1."
    )
