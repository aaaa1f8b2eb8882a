"""The experiments' own calculations, and one quick seed of each from data to evidence."""

import re
from itertools import product

import numpy as np
import polars as pl
import pytest

from gbbench.data.dataset import Dataset
from gbbench.studies.experiment import Experiment, joined, select

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def module(name):
    return Experiment.load(name).module


# `tuning` starts a process to log its sweep, which costs more than all the others together.
@pytest.mark.parametrize("name", [name for name in select() if name != "tuning"])
def test_a_quick_seed_gives_figures_and_evidence(name):
    experiment = Experiment.load(name, quick=True)
    steps = experiment.timing_steps + experiment.measuring_steps
    tables = joined([experiment.run(step) for step in steps if step.seed == 0])
    assert all(len(figure.axes) for figure in experiment.module.plot(tables).values())
    for claim in experiment.claims:
        finding = claim.judge(tables)
        assert (finding.verdict == "answered") == claim.id.startswith("Q")
        assert re.search(r"\d", finding.evidence)
        assert not re.search(r"\b(nan|inf|None)\b", finding.evidence)


@pytest.mark.parametrize("name", select())
def test_the_method_names_only_settings_that_exist(name):
    title, *method = Experiment.load(name).description
    assert method and "{" not in " ".join([title, *method])


def test_the_optimal_tree_solves_what_no_greedy_cut_can():
    X = np.array(list(product([0, 1], repeat=2)), float)
    xor = Dataset(X, np.array([0.0, 1, 1, 0]), "regression")
    optimal = module("split_finding").optimal
    # A leaf or one of two cuts; then each side of a cut is a leaf or has the other cut.
    assert [optimal(xor, depth) for depth in (1, 2)] == [(1, 3), (0, 1 + 2 * 2 * 2)]


def test_variance_divides_between_parameters_and_their_pairs():
    grid = pl.DataFrame(
        list(product([-1, 1], repeat=4)), ["depth", "η", "subsample", "colsample"], orient="row"
    )
    loss = (2 * pl.col("depth") + pl.col("η") * pl.col("subsample")).exp()
    tables = {"trials": grid.with_columns(seed=0, size=1000, dataset=pl.lit("d"), loss=loss)}
    shares = dict(module("tuning").effects(tables).select("effect", "share").iter_rows())
    expected = dict.fromkeys(shares, 0) | {"depth": 0.8, "η × subsample": 0.2}
    assert shares == pytest.approx(expected)
    assert "depth 80%" in module("tuning").what_matters.judge(tables).evidence


def test_concordance_counts_only_pairs_within_a_query():
    X = np.array([[3.0], [1], [2], [0], [9]])
    data = Dataset(X, np.array([2, 1, 0, 5, 5]), "ranking", groups=np.array([0, 0, 0, 1, 1]))
    assert module("ranking").concordance(data).tolist() == [2]
