"""Rules that a batch, a block or the order of rows once could have bent."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arraywood import DecisionTreeClassifier, RandomForestRegressor
from arraywood._cart import criteria
from arraywood._cart.criteria import log1p
from arraywood._cart.vectorised import tuning
from tests.helpers import assert_same_tree, awkward_data


def test_the_logarithm_is_accurate():
    x = np.concatenate(
        [np.logspace(-300, 300, 4001), -np.logspace(-300, -1e-9, 2001), np.linspace(-0.9, 3, 999)]
    )
    assert_allclose(log1p(x), list(map(math.log1p, x)), rtol=1e-15)


def test_entropy_keeps_a_light_class_beside_a_heavy_one():
    expected = (2.0**60 * math.log1p(100 / 2**60) + 100 * math.log1p(2**60 / 100)) / math.log(2)
    assert criteria.entropy(np.array([[2.0**60], [100]])) == pytest.approx(expected, 1e-14)


@pytest.mark.parametrize("name", criteria.CLASS_CRITERIA)
def test_a_cost_has_the_same_bits_alone_and_in_a_batch(name):
    cost, counts = criteria.CLASS_CRITERIA[name], np.random.default_rng(0).random((40, 90))
    assert_array_equal([cost(column[:, None].copy())[0] for column in counts.T], cost(counts))


@pytest.mark.parametrize("block_entries", [4, 1000])
def test_the_first_near_tie_wins_however_the_features_are_divided(block_entries, monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_ENTRIES", block_entries)
    # Each column misplaces one row, and each such row is a little lighter than the last.
    X = np.vstack([np.zeros(3), np.ones(3), np.eye(3)])
    weight = [1e3, 1e3, 1 + 1.6e-12, 1 + 0.8e-12, 1]
    tree = DecisionTreeClassifier(max_depth=1).fit(X, [0, 1, 0, 0, 0], weight)
    assert tree.tree_.feature[0] == 1


def test_one_row_of_one_output_is_summed_in_tree_order():
    X, y = awkward_data(0, 60)
    forest = RandomForestRegressor(50, random_state=0).fit(X, y / 7)
    assert_array_equal([forest.predict(row[None])[0] for row in X], forest.predict(X))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("form", ["missing", "weights", "outputs", "levels", "leaves"])
def test_many_classes_give_the_same_tree_by_sorting_and_by_counting(form, criterion, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = awkward_data(3, 200, missing=form == "missing", n_classes=40)
    y = np.column_stack([y, y[::-1] % 9]) if form == "outputs" else y
    weight = 10 ** rng.uniform(-9, 9, 200) if form == "weights" else None
    settings = {"levels": {"categorical_features": [0, 1]}, "leaves": {"min_samples_leaf": 3}}
    trees = []
    for answer in (False, True):
        monkeypatch.setattr(tuning, "sorts_by_class", lambda *_, answer=answer: answer)
        tree = DecisionTreeClassifier(criterion=criterion, **settings.get(form, {}))
        trees.append(tree.fit((3 * X).round(), y, weight))
    assert_array_equal(*(tree.apply((3 * X).round()) for tree in trees))
    if form != "levels":
        assert_same_tree(*trees)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"class_weight": "balanced"},
        {"criterion": "entropy", "min_samples_leaf": 3},
        {"categorical_features": [0], "tie_break": "first_seen"},
        {"splitter": "random"},
    ],
    ids=str,
)
def test_memory_does_not_grow_as_rows_times_classes(settings):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30_000, 3)), rng.integers(0, 1000, 30_000)
    X[:, 0], X[0, 1] = rng.integers(0, 10_000, 30_000), np.nan
    tracemalloc.start()
    DecisionTreeClassifier(max_depth=3, **settings).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # One int32 for each row and class would take 120 MB.
    assert peak < 40e6
