import numpy as np
import polars as pl
import pytest

from gbbench import GBClassifier, GBRegressor, InputError, draw_tree

ONE_TREE = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}


def boxes(drawing):
    """The nodes' labels, without the cover, by depth and then from left to right."""
    texts = [text for text in drawing.axes[0].texts if "cover" in text.get_text()]
    texts.sort(key=lambda text: text.get_position()[::-1])
    return [text.get_text().rpartition("\ncover")[0] for text in texts]


def test_a_stump_shows_its_test_and_leaves_and_names_stay_text(tmp_path):
    X = pl.DataFrame({r"$\frac$": [1, 2, 3, 4]})
    drawing = draw_tree(GBRegressor(max_depth=1, **ONE_TREE).fit(X, [0, 0, 10, 10]))
    assert boxes(drawing) == ["$\\frac$\n≤ 2.5\ngain 50", "-5", "5"]
    drawing.savefig(tmp_path / "tree.png")


def test_the_levels_listed_are_those_that_go_left():
    X = pl.DataFrame({"colour": ["red", "green", "blue"] * 40})
    model = GBRegressor(max_depth=1, **ONE_TREE).fit(X, [0, 0, 9] * 40)
    root, left, _ = boxes(draw_tree(model))
    assert ("blue" in root) == (float(left) > 0) != ("red" in root)


def test_a_deep_tree_is_cut_off_or_refused():
    rng = np.random.default_rng(0)
    forest = GBClassifier(booster="random_forest", n_estimators=2)
    forest.fit(rng.normal(size=(1500, 3)), rng.integers(3, size=1500))
    assert "more splits" in "".join(boxes(draw_tree(forest, tree=1, max_depth=1))[1:])
    with pytest.raises(InputError, match="lower max_depth"):
        draw_tree(forest, max_depth=100)
    with pytest.raises(InputError, match="no tree 2"):
        draw_tree(forest, tree=2)
