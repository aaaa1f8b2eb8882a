"""Imbalanced classes.

The rarer class of {datasets} is thinned to a share of {rare_share} at most. Every remedy aims to
treat the two classes as equally important. Relabelling turns a random share of {relabelled} of the
common rows into rare ones. Only the training rows are ever edited.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score

from gbbench.data.dataset import Dataset
from gbbench.report.plots import change_dots, dots
from gbbench.report.statistics import changes, per_level, relative, with_mean
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import Finding, Tables, answer, listed, question, ranked
from gbbench.studies.lab import Lab, Setup


class Settings(Setup):
    rare_share: float
    relabelled: float


def thinned(data: Dataset, rare_class: int, share: float) -> Dataset:
    data = replace(data, y=(data.y == rare_class).astype(int))
    most = (data.y == 0).sum() * share / (1 - share)
    return data.take(np.flatnonzero((data.y == 0) | (data.y.cumsum() <= most)))


def measure(lab: Lab, s: Settings) -> None:
    for split in lab.splits():
        rare_class = int(np.bincount(split[0].y).argmin())
        train, test = (thinned(part, rare_class, s.rare_share) for part in split)
        common, rare = np.flatnonzero(train.y == 0), np.flatnonzero(train.y == 1)
        flipped = lab.rng.random(len(train.y)) < s.relabelled
        plain = lab.fit(train)
        remedies = {
            "none": plain,
            "moved threshold": plain,
            "class weights": lab.fit(train, class_weight="balanced"),
            "over-sampling": lab.fit(train.take(np.r_[common, lab.rng.choice(rare, len(common))])),
            "under-sampling": lab.fit(train.take(np.r_[common[: len(rare)], rare])),
            "relabelling": lab.fit(replace(train, y=train.y | flipped)),
        }
        for name, model in remedies.items():
            chance = model.predict_proba(test.X)[:, 1]
            threshold = train.y.mean() if name == "moved threshold" else 0.5
            lab.record(
                "scores",
                dataset=test.name,
                remedy=name,
                balanced_accuracy=balanced_accuracy_score(test.y, chance > threshold),
                auc=roc_auc_score(test.y, chance),
                log_loss=log_loss(test.y, chance),
                predicted_over_actual_rate=chance.mean() / test.y.mean(),
            )


def plot(t: Tables) -> Figures:
    scores = with_mean(t["scores"])
    rate: Look = {"reference": 1, "xscale": "log", "title": "Calibration"}
    loss: Look = {"xlabel": "log loss against no remedy", "title": "Probabilities"}
    losses = with_mean(relative(t["scores"], "log_loss", "remedy", "none"))
    panels = [
        dots(scores, "balanced_accuracy", "remedy", "dataset", title="Decisions"),
        dots(scores, "auc", "remedy", "dataset", xlabel="AUC", title="Ranking"),
        dots(scores, "predicted_over_actual_rate", "remedy", "dataset", **rate),
        change_dots(losses, "remedy", "dataset", **loss),
    ]
    return {"imbalance": figure(*panels, columns=2, size=(4.6, 3.8))}


@question("Q22", "For imbalanced classes: class weights, re-sampling or a moved threshold?")
def best_remedy(t: Tables) -> Finding:
    """Balanced accuracy on the test rows. The moved threshold is the rare class's share."""
    scores = ranked(per_level(t["scores"], "balanced_accuracy", "remedy"), descending=True)
    return answer(f"Mean balanced accuracy, highest first: {listed(scores, '.3f')}.")


@question("Q23", "What does editing rows or labels to favour a rare class cost?")
def cost_in_calibration(t: Tables) -> Finding:
    """Mean predicted probability over the true rate, and log loss against the unedited model."""
    scores = t["scores"].filter(pl.col("remedy") != "moved threshold")
    rates = per_level(scores, "predicted_over_actual_rate", "remedy")
    losses = changes(scores, "log_loss", "remedy", "none")
    return answer(
        f"Predicted over actual rate: {listed(rates, '.1f')}. "
        f"Log loss against no remedy: {listed(losses, '+.0%')}."
    )
