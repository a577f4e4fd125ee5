import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes

from arraywood import DecisionTreeRegressor, format_tree, plot_tree, tree_rules
from tests.helpers import awkward_data, penguins

CRITERIA = ["squared_error", "absolute_error", "poisson"]


def fitted(y, x=None, weight=None, **settings):
    x = np.arange(len(y)) if x is None else np.array(x)
    return DecisionTreeRegressor(**settings).fit(x[:, None], y, weight)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("low", "high"), [(1e-9, 3e-9), (1e9, 1e9 + 1), (1e-310, 2e-310), (1e299, 1e300)]
)
def test_targets_of_any_size_are_told_apart(low, high, criterion):
    tree = fitted([low, low, high, high], criterion=criterion)
    assert tree.get_n_leaves() == 2
    assert tree.predict([[0], [3]]).tolist() == [low, high]
    assert tree.feature_importances_.tolist() == [1]


def test_impurity_far_from_zero():
    assert fitted([1e9, 1e9, 1e9 + 1, 1e9 + 1]).tree_.impurity.tolist() == [0.25, 0, 0]


@pytest.mark.parametrize("settings", [{}, {"max_leaf_nodes": 20}, {"splitter": "random"}], ids=str)
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-200), (0, 0.3), (0, 1e200), (1e12, 1)])
def test_neither_offset_nor_unit_changes_a_tree(offset, unit, criterion, settings):
    X, y = load_diabetes(return_X_y=True)
    offset *= criterion != "poisson"
    tree, other = (
        DecisionTreeRegressor(criterion=criterion, random_state=0, **settings).fit(X, each)
        for each in (y, offset + unit * y)
    )
    assert_array_equal(other.tree_.threshold, tree.tree_.threshold)
    assert_allclose(other.feature_importances_, tree.feature_importances_)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_whole_weights_are_repeated_rows_in_any_order(criterion):
    X, y = awkward_data(4, 80, missing=True)
    rng = np.random.default_rng(0)
    y, weight = y + rng.random(80), rng.integers(0, 4, 80)
    rows = rng.permutation(np.arange(80).repeat(weight))
    weighted = DecisionTreeRegressor(criterion=criterion, max_depth=4).fit(X, y, weight).tree_
    repeated = DecisionTreeRegressor(criterion=criterion, max_depth=4).fit(X[rows], y[rows]).tree_
    assert_array_equal(weighted.threshold, repeated.threshold)
    assert_allclose(weighted.value, repeated.value)
    assert_allclose(weighted.impurity, repeated.impurity)


def test_known_answers():
    assert fitted([1, 2, 2, 2, 5, 6, 9], criterion="poisson").tree_.threshold[0] == 3.5
    assert fitted([2, 2, 2, 2, 8], [np.nan, np.nan, 1, 2, 3]).tree_.impurity[1:].tolist() == [0, 0]
    for weight, median in ([1, 1, 1, 1], 3), ([0.1, 0.2, 0.25, 0.05], 3), ([1, 1, 1, 3.5], 9):
        tree = fitted([1, 2, 4, 9], [0] * 4, weight, criterion="absolute_error")
        assert tree.predict([[0]]).tolist() == [median]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("direction", [1, -1])
def test_monotonic_constraints_hold_and_match_scikit_learn(direction, criterion):
    rng = np.random.default_rng(1)
    x = rng.permutation(300)[:, None] / 4
    y = 150 + direction * x[:, 0] + 20 * rng.normal(size=300)
    settings = {"criterion": criterion, "monotonic_cst": [direction], "min_samples_leaf": 8}
    tree = DecisionTreeRegressor(**settings).fit(x, y)
    assert tree.get_n_leaves() > 4
    assert (direction * np.diff(tree.predict(np.sort(x, axis=0))) >= 0).all()
    if criterion != "absolute_error":
        theirs = sklearn.tree.DecisionTreeRegressor(**settings).fit(x, y)
        assert_allclose(tree.predict(x), theirs.predict(x))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_pruning_is_scikit_learns(criterion):
    X, y = load_diabetes(return_X_y=True)
    settings = {"criterion": criterion, "min_samples_leaf": 15, "random_state": 0}
    kinds = DecisionTreeRegressor, sklearn.tree.DecisionTreeRegressor
    ours, theirs = (kind(**settings).cost_complexity_pruning_path(X, y) for kind in kinds)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas)
    assert_allclose(ours.impurities, theirs.impurities)
    alpha = ours.ccp_alphas[5:7].mean()
    for limit in {"ccp_alpha": alpha}, {"min_impurity_decrease": alpha}, {"max_leaf_nodes": 7}:
        assert_allclose(*(kind(**settings, **limit).fit(X, y).apply(X) for kind in kinds))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_the_best_subset_of_levels(criterion):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 6, 90)
    y = rng.poisson(1 + 3 * rng.random(6)[level]) + 1
    subsets = (np.arange(1, 32) >> level[:, None]) & 1
    settings = {"criterion": criterion, "max_depth": 1}
    tree = DecisionTreeRegressor(categorical_features=[0], **settings).fit(level[:, None], y)
    best = DecisionTreeRegressor(**settings).fit(subsets, y)
    assert_allclose(tree.predict(level[:, None]), best.predict(subsets))


@pytest.mark.parametrize(
    ("y", "criterion", "message"),
    [
        ([1, np.nan], "squared_error", "row 1"),
        ([1, np.inf], "squared_error", "infinity.*row 1"),
        ([1, 1e308], "squared_error", "too large"),
        (["a", "b"], "squared_error", "needs numbers"),
        (pd.to_datetime(["2020", "2021"]), "squared_error", "Convert it to numbers"),
        ([1, -1], "poisson", "negative, as in row 1"),
        ([0, 0], "poisson", "every target is zero"),
    ],
)
def test_bad_targets_are_named(y, criterion, message):
    with pytest.raises(ValueError, match=message):
        fitted(y, criterion=criterion)


def test_reading_a_regression_tree():
    assert format_tree(fitted([1e-9, 3e-9])) == (
        "x0 <= 0.5000\n  0.000000001\nx0 > 0.5000\n  0.000000003\n"
    )
    X, _ = penguins()
    X = X.dropna(subset="body_mass_g")
    y = X.pop("body_mass_g")
    tree = DecisionTreeRegressor(max_depth=2).fit(X, y)
    rules = tree_rules(tree)
    assert_array_equal(rules.loc[tree.apply(X), "value"], tree.predict(X))
    assert "value 4201.7544" in plot_tree(tree).texts[0].get_text()
    pyplot.close("all")
    baseline, contributions = tree.predict_contributions(X)
    assert baseline == pytest.approx(y.mean())
    assert_allclose(baseline + contributions.sum(axis=1), tree.predict(X))
