"""The intervals that a finding quotes are the ones that its experiment draws."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gbbench.studies.experiment import Experiment

RESULTS = Path(__file__).parents[2] / "results"
# The other findings also quote quantities that are not drawn, such as differences of two dots.
DRAWN = {
    "boosters": ["C17", "C18", "Q04"],
    "depth": ["C22", "C23"],
    "early_stopping": ["C11"],
    "imbalance": ["Q22", "Q23"],
    "importance": ["Q19"],
    "learning_rate": ["C08"],
    "missing_values": ["C29"],
    "new_feature": ["Q26"],
    "parts": ["Q27", "Q28", "Q29"],
    "regularisation": ["C21", "Q06", "Q07", "Q08"],
    "robust_losses": ["C28"],
    "sampling": ["C24", "C25", "Q09"],
    "second_order": ["C19", "C20"],
    "split_finding": ["Q13"],
    "training_curve": ["C05"],
    "tuning": ["Q10"],
}


def drawn_intervals(figures):
    """The ends of each dot's line, and of each band at each of its points."""
    for shapes in (each for f in figures for axes in f.axes for each in axes.collections):
        for x, y in (path.vertices.T for path in shapes.get_paths()):
            yield from [x] if len(x) == 2 else ((y[x == at].min(), y[x == at].max()) for at in x)


@pytest.mark.parametrize("name", DRAWN)
def test_a_quoted_interval_is_in_the_figure(name):
    files = (RESULTS / name).glob("*.csv")
    tables = {file.stem: pl.read_csv(file, infer_schema_length=None) for file in files}
    experiment = Experiment.load(name)
    drawn = np.array(list(drawn_intervals(experiment.module.plot(tables).values())))
    for claim in (claim for claim in experiment.claims if claim.id in DRAWN[name]):
        quoted = re.findall(r"\[(\S+?)%?, (\S+?)(%?)\]", claim.judge(tables).evidence)
        assert quoted
        for low, high, percent in quoted:
            apart = np.abs(drawn * (100 if percent else 1) - [float(low), float(high)]).max(axis=1)
            assert apart.min() <= 0.501 * 10 ** -len(high.partition(".")[2]), (claim.id, low, high)
