"""Regression trees beside scikit-learn's, node by node, on real data."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from sklearn.datasets import load_diabetes

from arraywood import DecisionTreeRegressor, RandomForestRegressor
from arraywood.parity import cross_check
from tests.cart import scalar_grower
from tests.helpers import DATA

pytestmark = pytest.mark.usefixtures("each_engine")


def real_numbers(name):
    if name == "diabetes":
        X, y = load_diabetes(return_X_y=True, scaled=False)
    else:
        X = pd.get_dummies(pd.read_csv(DATA / "diamonds.csv.xz").sample(1000, random_state=0))
        y = X.pop("price").to_numpy(dtype=float)
    return np.asarray(X, dtype=np.float32), y


def cost_of_sides(goes_left, y, weight, criterion):
    # scikit-learn may decline a split that gains nothing, which leaves one side empty.
    masks = [side for side in (goes_left, ~goes_left) if side.any()]
    sides = ((y[side], list(map(Fraction, weight[side]))) for side in masks)
    if criterion != "absolute_error":
        return float(sum(scalar_grower.cost(criterion, *side) for side in sides))
    return sum((abs(y[side] - y[side, None]) @ weight[side]).min() for side in masks)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("name", ["diabetes", "diamonds"])
def test_every_node_is_scikit_learns_or_tied_with_it(name, criterion, is_weighted):
    X, y = real_numbers(name)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y)) if is_weighted else np.ones(len(y))
    model = DecisionTreeRegressor(criterion=criterion, min_samples_leaf=2).fit(X, y, weight)
    ours, passes = model.tree_, model.decision_path(X).toarray().astype(bool)
    stump = sklearn.tree.DecisionTreeRegressor(criterion=criterion, min_samples_leaf=2, max_depth=1)
    for node, rows in enumerate(passes.T):
        # Centred, scikit-learn's squared error keeps its digits.
        centre = y[rows].mean() * (criterion == "squared_error")
        theirs = stump.fit(X[rows], y[rows] - centre, weight[rows]).tree_
        assert ours.value[node, 0, 0] == pytest.approx(theirs.value[0, 0, 0] + centre)
        assert ours.impurity[node] == pytest.approx(theirs.impurity[0], rel=1e-9, abs=1e-9)
        if ours.children_left[node] >= 0:
            lefts = passes[rows, ours.children_left[node]], stump.apply(X[rows]) == 1
            if (lefts[0] != lefts[1]).any():
                mine, other = (
                    cost_of_sides(each, y[rows], weight[rows], criterion) for each in lefts
                )
                assert mine == pytest.approx(other, rel=1e-9)
        else:
            assert theirs.node_count == 1 or np.ptp(y[rows]) == 0


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("name", ["diabetes", "diamonds"])
def test_large_leaves_hold_the_same_rows(name, criterion):
    X, y = real_numbers(name)
    ours, theirs = (
        kind(criterion=criterion, min_samples_leaf=25).fit(X, y).predict(X)
        for kind in (DecisionTreeRegressor, sklearn.tree.DecisionTreeRegressor)
    )
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("scale", [1, 1e-3, 1e7])
def test_a_split_that_gains_nothing_is_no_fault(scale):
    y = np.array([32, 34, 30, 33, 33, 30]) * scale
    assert cross_check(DecisionTreeRegressor(), np.repeat([[0], [1]], 3, axis=0), y).ok


@pytest.mark.parametrize("huge", [1e3, 1e15])
def test_columns_that_isolate_one_target_equally_well_are_ties(huge):
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(20, 5)), rng.normal(size=20)
    X[0], y[0] = [10, -10, 10, -10, -10], huge
    forest = RandomForestRegressor(max_depth=1, bootstrap=False)
    report = cross_check(forest, X, y, 4 * rng.normal(size=(100, 5)))
    assert report.ok
    assert list(report.causes) == ["tie"]
