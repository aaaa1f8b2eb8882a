"""One deep tree against many shallow ones.

On {train_rows} moons, one tree of depth {tree.max_depth} meets {ensemble.n_estimators} boosted
trees of depth {model.max_depth}. Jaggedness is the length of the decision boundary, traced on a
grid. The boundaries shown are those of the first seed.
"""

from dataclasses import replace

import numpy as np

from gbbench.report.diagrams import boundary
from gbbench.report.plots import dots
from gbbench.report.statistics import gap, over_seeds
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, above, below, claim, compound
from gbbench.studies.lab import Lab, Parameters, Setup


class Settings(Setup):
    tree: Parameters
    ensemble: Parameters
    grid_step: float


def measure(lab: Lab, s: Settings) -> None:
    train, test = lab.split(s.datasets[0])
    x1, x2 = np.meshgrid(np.arange(-2, 3, s.grid_step), np.arange(-1.5, 2, s.grid_step))
    plane = np.column_stack([x1.ravel(), x2.ravel()])
    tree = lab.fit(replace(train, task="regression"), **s.tree)
    ensemble = lab.fit(train, **s.ensemble)
    chances = {"tree": tree.predict, "ensemble": lambda X: ensemble.predict_proba(X)[:, 1]}
    for name, chance in chances.items():
        side = chance(plane).reshape(x1.shape) > 0.5
        crossings = np.diff(side, axis=0).sum() + np.diff(side, axis=1).sum()
        lab.record(
            "scores",
            model=name,
            training_error=np.mean((chance(train.X) > 0.5) != train.y),
            test_error=np.mean((chance(test.X) > 0.5) != test.y),
            boundary_length=crossings * s.grid_step,
        )
    if lab.seed == 0:
        on_grid = {name: chance(plane).round(3) for name, chance in chances.items()}
        lab.record("grid", x1=plane[:, 0].round(6), x2=plane[:, 1].round(6), **on_grid)
        lab.record("points", x1=train.X[:, 0], x2=train.X[:, 1], label=train.y)


def plot(t: Tables) -> Figures:
    errors = t["scores"].unpivot(
        ["training_error", "test_error"], index="model", variable_name="on", value_name="error_rate"
    )
    errors = errors.with_columns(errors["on"].str.strip_suffix("_error"))
    return {
        "boundaries": figure(
            boundary(t["grid"], "tree", t["points"], title="One deep tree"),
            boundary(t["grid"], "ensemble", t["points"], title="Boosted shallow trees"),
            dots(errors, "error_rate", "model", "on", percent=True, title="Over all seeds"),
        )
    }


@claim(
    "C01",
    "On moons, one tree of depth 10 fits the training set (nearly) perfectly with a jagged "
    "boundary; 60 boosted trees of depth 3 are smoother and generalise better.",
)
def ensemble_is_smoother_and_better(t: Tables) -> Finding:
    """The tree's training error is under 2%, and both its boundary length and its test error
    exceed the ensemble's."""
    fit = over_seeds(t["scores"].filter(model="tree"), "training_error")
    longer = gap(t["scores"], "boundary_length", "model", "tree", "ensemble")
    worse = gap(t["scores"], "test_error", "model", "tree", "ensemble")
    return compound(
        {
            "the tree fits nearly perfectly": below(0.02, fit),
            "the ensemble is smoother": above(0, longer),
            "it generalises better": above(0, worse),
        },
        f"The tree's training error is {fit:.2%}. Against the ensemble, its boundary length is "
        f"{longer:+.1f} and its test error {worse:+.2%}.",
    )
