from dataclasses import replace

import numpy as np
import pytest

from gbbench import Booster, GBClassifier, GBRegressor, InputError, Round
from gbbench.boosters.gbtree import GBTree

X = np.random.default_rng(0).normal(size=(60, 2))
LABELS = np.digitize(X[:, 0], [-0.5, 0.5])


def booster(**members):
    return type("Faulty", (GBTree,), members)()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda tree, index: [tree], "return a Round"),
        (lambda tree, index: Round(tree), "list of trees"),
        (lambda tree, index: None, "at least one round"),
        (lambda tree, index: Round(), "put trees"),
        (lambda tree, index: Round([tree], weight=np.nan), "finite weight"),
        (lambda tree, index: Round([tree], dropped=[index]), "earlier rounds"),
        (lambda tree, index: Round([replace(tree, output=3)]), "within the model's outputs"),
        (lambda tree, index: Round([replace(tree, values=tree.values[:, 0])]), "nodes x outputs"),
        (lambda tree, index: Round([replace(tree, values=tree.values[1:])]), "nodes x outputs"),
        (
            lambda tree, index: Round([replace(tree, values=np.tile(tree.values, 1 + index))]),
            "equally wide",
        ),
        (lambda tree, index: Round([replace(tree, values=tree.values * np.nan)]), "NaN"),
        (lambda tree, index: Round(coefficients=np.ones((3, 2))), r"shape \(3, 3\)"),
    ],
)
def test_a_faulty_round_is_refused(make, message):
    faulty = booster(round=lambda self, fit, index: make(fit.gradient_trees(index)[0], index))
    with pytest.raises(InputError, match=f"Faulty.*{message}"):
        GBClassifier(booster=faulty, n_estimators=2).fit(X, LABELS)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"start": lambda self, fit: 0.0}, "start from 3 finite"),
        ({"start": lambda self, fit: np.zeros(9)}, "start from 3 finite"),
        ({"start": lambda self, fit: np.full(3, np.inf)}, "start from 3 finite"),
        ({"combine": "average"}, "Unknown combine"),
        ({"combine": "median"}, "one output"),
        ({"round": Booster.round}, "must define round"),
    ],
)
def test_a_faulty_declaration_is_refused(members, message):
    with pytest.raises(InputError, match=message):
        GBClassifier(booster=booster(**members)).fit(X, LABELS)


def test_a_warm_start_cannot_change_the_number_of_outputs():
    model = GBRegressor(n_estimators=1, warm_start=True).fit(X, X[:, 0])
    with pytest.raises(InputError, match="warm_start cannot change"):
        model.set_params(loss="gaussian", n_estimators=2).fit(X, X[:, 0])
