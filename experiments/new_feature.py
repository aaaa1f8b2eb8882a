"""A new feature, without retraining.

On {datasets}, the feature with the most gain is withheld from an old model and then arrives. New
trees start from the old model's scores, and see either that feature alone or every feature. All
fits stop early on the same held-out training rows.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from gbbench.report.plots import dots
from gbbench.report.statistics import changes, relative
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import Finding, Tables, answer, question
from gbbench.studies.lab import Lab, Setup, score

RETRAINED = "retrained"


def measure(lab: Lab, s: Setup) -> None:
    for whole, test in lab.splits():
        train, valid = lab.hold_out(whole)
        full = lab.fit(train, [valid])
        lab.record(
            "scores",
            dataset=test.name,
            model=RETRAINED,
            loss=score(full, test),
            trees=full.best_iteration_ + 1,
        )
        new = np.arange(train.X.shape[1]) == full.importance("gain").argmax()
        before = [replace(part, X=part.X[:, ~new]) for part in (train, valid, test)]
        old = lab.fit(before[0], [before[1]])
        lab.record(
            "scores",
            dataset=test.name,
            model="old",
            loss=score(old, before[2]),
            trees=old.best_iteration_ + 1,
        )
        margins = [old.predict_raw(part.X) for part in before]
        for name, seen in (("on top, new feature", new), ("on top, all features", new | ~new)):
            after = [replace(part, X=part.X[:, seen]) for part in (train, valid, test)]
            top = lab.fit(after[0], [after[1]], base_margins=margins[:2])
            loss = score(top, after[2], base_margin=margins[2])
            lab.record(
                "scores", dataset=test.name, model=name, loss=loss, trees=top.best_iteration_ + 1
            )


def plot(t: Tables) -> Figures:
    scored = relative(t["scores"], "loss", "model", RETRAINED).filter(pl.col("model") != RETRAINED)
    axis: Look = {"reference": 0, "percent": True, "xlabel": "test loss against retraining"}
    return {
        "new_feature": figure(dots(scored, "change", "dataset", "model", **axis), size=(5.5, 3.8))
    }


@question(
    "Q26",
    "How close to full retraining does boosting on top of the old model come, when a new feature "
    "arrives?",
)
def distance_from_retraining(t: Tables) -> Finding:
    """Test loss against the retrained model's, averaged over the tables."""
    gaps = changes(t["scores"], "loss", "model", RETRAINED)
    told = "; ".join(f"{name} {gap:+.1%}" for name, gap in gaps.items())
    return answer(f"Test loss against retraining: {told}.")
