"""A new feature, without retraining.

On {datasets}, the feature with the most gain is withheld from an old model and then arrives. New
trees start from the old model's scores, and see either that feature alone or every feature. All
fits stop early on the same held-out training rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.report.plots import change_dots
from gbbench.report.statistics import against, changes, with_mean
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, answer, question
from gbbench.studies.lab import Lab, Setup, score

RETRAINED = "retrained"


def measure(lab: Lab, s: Setup) -> None:
    for whole, test in lab.splits():
        parts = (*lab.hold_out(whole), test)
        full = boost(lab, RETRAINED, parts, slice(None))
        new = np.arange(whole.X.shape[1]) == full.importance("gain").argmax()
        old = boost(lab, "old", parts, ~new)
        old_scores = [old.predict_raw(part.X[:, ~new]) for part in parts]
        boost(lab, "on top, new feature", parts, new, old_scores)
        boost(lab, "on top, all features", parts, slice(None), old_scores)


def boost(
    lab: Lab, name: str, parts: Sequence[Dataset], columns: Any, start: Sequence[np.ndarray] = ()
) -> Any:
    """Fit on some columns, from the `start` scores, and record the test loss."""
    train, valid, test = (replace(part, X=part.X[:, columns]) for part in parts)
    model = lab.fit(train, [valid], base_margins=start[:2])
    loss = score(model, test, base_margin=start[2] if start else None)
    lab.record("scores", dataset=test.name, model=name, loss=loss, trees=model.best_iteration_ + 1)
    return model


def plot(t: Tables) -> Figures:
    scored = with_mean(against(t["scores"], "loss", "model", RETRAINED))
    panel = change_dots(scored, "dataset", "model", xlabel="test loss against retraining")
    return {"new_feature": figure(panel, size=(5.5, 3.8))}


@question(
    "Q26",
    "How close to full retraining does boosting on top of the old model come, when a new feature "
    "arrives?",
)
def distance_from_retraining(t: Tables) -> Finding:
    """Test loss against the retrained model's, averaged over the tables."""
    gaps = changes(t["scores"], "loss", "model", RETRAINED)
    told = "; ".join(f"{name} {gap:+.1%}" for name, gap in gaps.items())
    return answer(f"Mean test loss against retraining: {told}.")
