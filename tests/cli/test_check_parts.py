import numpy as np
import pytest

from gbbench import (
    Booster,
    Criterion,
    Dataset,
    DatasetSource,
    Metric,
    Round,
    RowSampler,
    Splitter,
    register,
    registry,
)
from gbbench.boosters.gbtree import GBTree
from gbbench.registry import components, is_built_in
from gbbench.studies.checks import check_of

BUILT_IN = [
    f"{kind}.{name}"
    for kind in ("booster", "splitter", "criterion", "row_sampler", "metric")
    for name, found in components(kind).items()
    if is_built_in(found)
]
BASES = {
    "booster": Booster,
    "splitter": Splitter,
    "criterion": Criterion,
    "row_sampler": RowSampler,
    "metric": Metric,
    "dataset": DatasetSource,
}


def problems(name, data=None):
    return {f.check: f.detail for f in check_of(name, {}, data).results() if f.status != "ok"}


@pytest.mark.parametrize("name", [*BUILT_IN, "dataset.concrete"])
def test_built_in_parts_pass(name):
    assert problems(name) == {}


def test_a_part_is_tried_on_the_users_table():
    assert problems("goss", "credit") == {}


def counting(self, fit, index):
    self.calls = getattr(self, "calls", 0) + 1
    return Round(fit.gradient_trees(index, 1 / self.calls))


FAULTS = [
    ("booster", "round", counting, "resuming"),
    ("booster", "round", lambda _, fit, i: Round(fit.gradient_trees(i), weight=2), "scores"),
    ("booster", "round", lambda _, fit, i: fit.gradient_trees(i), "fit"),
    ("row_sampler", "weights", lambda _, g, h, share, rng: g, "weights"),
    ("row_sampler", "weights", lambda _, g, *__: np.random.random(len(g)) < 0.5, "repeating"),
    ("row_sampler", "weights", lambda _, g, *__: abs(g) >= np.median(abs(g)), "balance"),
    ("row_sampler", "weights", lambda _, g, *__: np.ones(len(g)), "share"),
    ("criterion", "score", lambda _, G, H: -(G**2) / H, "scores"),
    ("criterion", "score", lambda _, G, H: G**2 / H.mean(), "scores"),
    ("splitter", "cuts", lambda _, values, *__: values * np.nan, "cuts"),
    ("splitter", "cuts", lambda _, values, *__: values[-1:], "cuts"),
    ("metric", "per_row", lambda _, y, prediction: -abs(y - prediction), "direction"),
    ("metric", "per_row", lambda _, y, prediction: np.log(y - prediction), "number"),
    ("dataset", "load", lambda _: np.eye(3), "loading"),
    (
        "dataset",
        "load",
        lambda _: Dataset(np.eye(9), np.random.random(9), "regression"),
        "repeating",
    ),
]


@pytest.mark.filterwarnings("ignore:No tree made a split")
@pytest.mark.parametrize(("kind", "method", "body", "failed"), FAULTS)
def test_a_faulty_part_fails_the_test_that_names_its_fault(kind, method, body, failed, monkeypatch):
    for each in registry.KINDS:
        components(each)
    monkeypatch.setattr(registry, "_table", dict(registry._table))
    members = {method: body, "defaults": GBTree.defaults, "tasks": ("regression",)}
    register(kind, "faulty")(type("Faulty", (BASES[kind],), members))
    assert failed in problems("faulty")
