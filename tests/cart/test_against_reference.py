"""The engine grows, node for node, the tree of a search that tries every cut."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from arraywood import DecisionTreeClassifier
from tests import reference
from tests.helpers import awkward_data

SETTINGS = [
    {},
    {"criterion": "entropy"},
    {"max_depth": 2},
    {"min_samples_leaf": 3},
    {"min_samples_split": 7},
    {"min_weight_fraction_leaf": 0.11},
    {"min_impurity_decrease": 0.013},
    {"max_leaf_nodes": 6},
]


def assert_matches_reference(X, y, weight, settings, container=np.asarray):
    tree = DecisionTreeClassifier(**settings).fit(container(X), y, weight).tree_
    nodes = reference.grow_tree(X, y, weight, **settings)
    assert_array_equal(tree.feature, [node.feature for node in nodes])
    expected = [reference.moved(node.threshold) for node in nodes]
    assert_array_equal(reference.held_thresholds(tree), expected)
    assert_array_equal(tree.missing_go_to_left, [node.missing_left for node in nodes])
    assert_array_equal(tree.n_node_samples, [len(node.rows) for node in nodes])
    children = [nodes.index(node.children[1]) if node.children else -1 for node in nodes]
    assert_array_equal(tree.children_right, children)
    weight = np.ones(len(y)) if weight is None else weight
    Y, criterion = y.reshape(len(y), -1), settings.get("criterion", "gini")
    costs = [float(reference.cost(Y[n.rows], weight[n.rows], criterion)) for n in nodes]
    assert_allclose(tree.impurity * tree.weighted_n_node_samples, costs, atol=1e-12)
    assert_array_equal(tree.apply(container(X)), [reference.walk(tree, row)[-1] for row in X])


def weights_of(kind, seed, n_rows):
    rng = np.random.default_rng(seed)
    if kind == "whole":
        return rng.integers(0, 4, n_rows).astype(float)
    return rng.random(n_rows) * (rng.random(n_rows) < 0.9) if kind == "float" else None


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("weights", ["none", "whole", "float"])
@pytest.mark.parametrize("form", ["dense", "missing", "sparse", "sparse positive", "two outputs"])
def test_same_tree_as_brute_force(form, weights, settings):
    for seed in range(4):
        seed += 4 * SETTINGS.index(settings)
        X, y = awkward_data(seed, n_rows=30, missing=form == "missing")
        if form == "sparse positive":
            X = np.abs(X)
        if form == "two outputs":
            y = np.column_stack([y, np.roll(y, 1) % 2])
        container = sparse.csr_array if form.startswith("sparse") else np.asarray
        assert_matches_reference(X, y, weights_of(weights, seed, len(y)), settings, container)


def test_large_whole_weights_do_not_overflow():
    X, y = awkward_data(0, n_rows=400)
    assert_matches_reference(X.round(), y, np.full(400, 255.0), {"max_depth": 2})
    assert_matches_reference(X.round(), y, np.arange(400.0) * 1e9, {"max_depth": 2})


def test_weights_of_very_different_sizes():
    X, y = awkward_data(1)
    weight = np.where(X[:, 1] > 0.5, 1.0, 1e-200)
    assert_array_equal(
        DecisionTreeClassifier().fit(X, y, weight).predict(X[weight < 1]),
        DecisionTreeClassifier().fit(X[weight < 1], y[weight < 1]).predict(X[weight < 1]),
    )


def test_row_counts_of_several_outputs_do_not_overflow():
    X, y = awkward_data(2, n_rows=600)
    settings = {"min_samples_leaf": 280}
    assert_matches_reference(X.round(), np.column_stack([y, y % 2]), None, settings)
