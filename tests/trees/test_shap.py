from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gbbench.trees.predict import Forest
from gbbench.trees.shap import contributions
from gbbench.trees.tree import NODE, Tree

LEVELS = 5  # of feature 0, the categorical one


def random_tree(rng, n_features, depth, outputs=1, output=0, chain=False):
    """With `chain`, one child of every split is a leaf."""
    nodes, words = np.zeros(2 * depth + 1 if chain else 2 ** (depth + 1), NODE), []
    nodes["cover"][0], depths = 100, [0]
    for index, level in enumerate(depths):
        if level == depth or (index and (index % 2 if chain else rng.random() < 0.2)):
            continue
        node, left = nodes[index], len(depths)
        node.left, node.feature = left, rng.integers(n_features)
        node.threshold, node.missing_left = rng.normal() - 2 * chain, rng.random() < 0.5
        if node.feature == 0:
            node.set_start, node.set_size = len(words), 1
            words.append(rng.integers(1, 2**LEVELS))
        share = rng.uniform(0.01, 0.2 if chain else 0.99)
        nodes["cover"][left : left + 2] = node.cover * share, node.cover * (1 - share)
        depths += [level + 1] * 2
    values = rng.normal(size=(len(depths), outputs))
    return Tree(nodes[: len(depths)], np.array(words, np.uint32), values, output)


def random_rows(rng, n_rows, n_features):
    X = rng.normal(size=(n_rows, n_features))
    X[:, 0] = rng.integers(LEVELS, size=n_rows)
    X[rng.random(X.shape) < 0.2] = 0
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


def expectation(tree, row, known, index=0):
    node = tree.nodes[index]
    if not node.left:
        return tree.values[index]
    if node.feature not in known:
        return sum(
            tree.nodes[child].cover / node.cover * expectation(tree, row, known, child)
            for child in (node.left, node.left + 1)
        )
    x = row[node.feature]
    if node.set_size:
        left = node.missing_left != (x in tree.levels_in_set(index))
    else:
        left = node.missing_left if np.isnan(x) else x <= node.threshold
    return expectation(tree, row, known, node.left + (not left))


def shapley_by_definition(tree, row):
    n = len(row)
    values = [
        sum(
            (expectation(tree, row, {feature, *known}) - expectation(tree, row, known))
            / (n * comb(n - 1, size))
            for size in range(n)
            for known in combinations(set(range(n)) - {feature}, size)
        )
        for feature in range(n)
    ]
    return np.array([*values, expectation(tree, row, ())]).T


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(0, 5), st.integers(1, 3))
def test_values_are_shapleys(seed, n_features, depth, outputs):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, n_features, depth, outputs) for _ in range(2)]
    X = random_rows(rng, 3, n_features)
    expected = [
        0.5 * shapley_by_definition(trees[0], row) + 2 * shapley_by_definition(trees[1], row)
        for row in X
    ]
    assert contributions(trees, [0.5, 2.0], X) == pytest.approx(np.array(expected), abs=1e-12)


@pytest.mark.parametrize(("depth", "chain"), [(7, False), (300, True)])
def test_values_sum_to_the_prediction_of_each_output(depth, chain):
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, 150, depth, output=t % 3, chain=chain) for t in range(6)]
    X, weights, raw = random_rows(rng, 300, 150), rng.random(6), np.zeros((3, 300))
    Forest(trees, weights).add_to(raw, X)
    assert contributions(trees, weights, X).sum(axis=2) == pytest.approx(raw.T, abs=1e-11)


def test_threads_and_sparse_rows_change_nothing():
    rng = np.random.default_rng(1)
    trees, X = [random_tree(rng, 6, 4) for _ in range(3)], random_rows(rng, 2500, 6)
    expected = contributions(trees, np.ones(3), X)
    assert np.array_equal(contributions(trees, np.ones(3), sparse.csr_array(X), 2), expected)
    assert np.array_equal(contributions(trees, np.ones(3), X[-1:]), expected[-1:])


def test_a_branch_with_no_cover_gives_finite_values():
    rng = np.random.default_rng(2)
    tree, X = random_tree(rng, 3, 6, chain=True), random_rows(rng, 50, 3)
    tree.nodes["cover"][1], tree.nodes["cover"][2:] = 100, 0
    raw = np.zeros((1, 50))
    Forest([tree], [1.0]).add_to(raw, X)
    assert contributions([tree], [1.0], X).sum(axis=2) == pytest.approx(raw.T)
