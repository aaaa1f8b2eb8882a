"""Missing and sparse values.

On {datasets}, a share of {missing} of every column is removed: at random, or mostly from its high
values. Categories count as numbers here. For sparsity, {flags} common flags (half the rows) and
{flags} rare ones (a share of {rare_share}) each add 1 to a noisy target.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.impute import SimpleImputer

from gbbench.data.dataset import Dataset
from gbbench.report.plots import change_dots, dots, facets
from gbbench.report.statistics import against, over_seeds, per_level, relative, with_mean
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import Finding, Tables, answer, below, claim, compound, listed, question
from gbbench.studies.lab import Lab, Parameters, Setup, score, transformed

LEARNED = "learned direction"
SPLIT = ("dataset", "mechanism")


class Settings(Setup):
    stopping: Parameters
    missing: float
    flags: int
    rare_share: float
    flag_model: Parameters
    helps: dict[str, Parameters]
    rare_weight: float


def with_holes(lab: Lab, data: Dataset, share: float, by_value: bool) -> Dataset:
    rank = rankdata(data.X, axis=0, nan_policy="omit")
    chance = 2 * share * rank / len(data.y) if by_value else share
    return replace(data, X=np.where(lab.rng.random(data.X.shape) < chance, np.nan, data.X))


def effect(model: Any, X: np.ndarray, flag: np.ndarray) -> float:
    return np.mean(model.predict(np.where(flag, 1, X)) - model.predict(np.where(flag, 0, X)))


def measure(lab: Lab, s: Settings) -> None:
    remove_values(lab, s)
    recover_rare_flags(lab, s)


def remove_values(lab: Lab, s: Settings) -> None:
    for split in lab.splits():
        for mechanism, by_value in (("at random", False), ("high values", True)):
            train, test = (with_holes(lab, part, s.missing, by_value) for part in split)
            treatments = {
                LEARNED: (train, test),
                "mean": transformed(SimpleImputer(), train, test),
                "mean and a flag": transformed(SimpleImputer(add_indicator=True), train, test),
            }
            losses = [score(lab.fit(fit, **s.stopping), held) for fit, held in treatments.values()]
            case = {"dataset": test.name, "mechanism": mechanism}
            lab.record("missing", **case, treatment=list(treatments), loss=losses)


def recover_rare_flags(lab: Lab, s: Settings) -> None:
    rare = np.arange(2 * s.flags) >= s.flags
    X = 1.0 * (lab.rng.random((s.train_rows, len(rare))) < np.where(rare, s.rare_share, 0.5))
    data = lab.note(Dataset(X, X.sum(axis=1) + lab.rng.normal(size=len(X)), "regression"))
    weighted = {"gain weights": {"gain_weights": np.where(rare, s.rare_weight, 1).tolist()}}
    for name, settings in (s.helps | weighted).items():
        model = lab.fit(data, **s.flag_model | settings)
        effects = np.array([effect(model, X, flag) for flag in np.eye(len(rare), dtype=bool)])
        splits = model.importance("count") / model.importance("count").sum()
        for kind, columns in (("common", ~rare), ("rare", rare)):
            found = {"effect": effects[columns].mean(), "splits": splits[columns].sum()}
            lab.record("flags", help=name, flags=kind, **found)


def plot(t: Tables) -> Figures:
    scored = with_mean(against(t["missing"], "loss", "treatment", "mean", within=SPLIT))
    axis = "test loss against filling in the mean"
    missing = facets(scored, "mechanism", change_dots, "dataset", "treatment", xlabel=axis)
    look: Look = {"title": "sparse flags", "xlabel": "effect found (the truth is 1)"}
    flags = dots(t["flags"], "effect", "help", "flags", reference=1, **look)
    return {"missing_values": figure(*missing, flags, size=(3.9, 3.3))}


@claim(
    "C29",
    "For missing values, a learned default direction does at least as well as imputing first.",
)
def learning_is_no_worse(t: Tables) -> Finding:
    """Under both mechanisms, its test loss is at most 1% above that of filling in the mean."""
    scored = relative(t["missing"], "loss", "treatment", "mean", within=SPLIT)
    learned = per_level(scored.filter(treatment=LEARNED), "change", "mechanism")
    return compound(
        {f"missing {how}": below(0.01, change) for how, change in learned.items()},
        f"Test loss against filling in the mean, by what is missing: {listed(learned, '+.1%')}.",
    )


@question("Q18", "Do sparse features lose out when splits are chosen, and what helps?")
def sparse_features(t: Tables) -> Finding:
    """How far the prediction moves when a flag is switched on; the truth is 1."""
    rare, common = (t["flags"].filter(flags=kind) for kind in ("rare", "common"))
    return answer(
        f"Half the flags are rare; they get {over_seeds(rare.filter(help='none'), 'splits'):.0%} "
        f"of the splits. A common flag's effect is found as "
        f"{over_seeds(common.filter(help='none'), 'effect'):.2f}; a rare flag's, by help: "
        f"{listed(per_level(rare, 'effect', 'help'), '.2f')}."
    )
