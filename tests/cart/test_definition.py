"""The engine grows the scalar grower's trees: the same features, thresholds and rows."""

import numpy as np
import pytest
from scipy import sparse

from arraywood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arraywood._cart.criteria import CLASS_CRITERIA, NUMBER_CRITERIA
from tests.cart import scalar_grower
from tests.helpers import awkward_data

pytestmark = pytest.mark.usefixtures("each_engine")


@pytest.mark.parametrize("criterion", [*CLASS_CRITERIA, *NUMBER_CRITERIA])
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("form", ["dense", "missing", "sparse"])
@pytest.mark.parametrize("seed", range(4))
def test_single_trees(seed, form, splitter, criterion):
    X, y = awkward_data(seed, 36, missing=form == "missing")
    rng = np.random.default_rng(seed)
    weight = [np.ones(36), rng.integers(0, 4, 36), rng.random(36), np.ones(36)][seed]
    n_drawn, least = [None, 1, 2, None][seed], 1 + seed // 3
    kind = DecisionTreeClassifier
    if criterion not in CLASS_CRITERIA:
        kind, y = DecisionTreeRegressor, y * rng.choice([0.3, 1], 36)
    tree = kind(
        criterion=criterion,
        splitter=splitter,
        max_features=n_drawn,
        min_samples_leaf=least,
        random_state=seed,
    ).fit(sparse.csr_array(X) if form == "sparse" else X, y, weight)
    rules = {"n_drawn": n_drawn, "is_random": splitter == "random", "min_samples_leaf": least}
    expected = scalar_grower.grow(X, y, weight, seed, criterion=criterion, **rules)
    assert scalar_grower.nodes_of(tree.tree_) == expected


@pytest.mark.parametrize(("n_copies", "n_drawn"), [(1, 2), (1, 5), (4, 19), (4, 20)])
@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_forests(kind, n_copies, n_drawn):
    X, y = awkward_data(7, 30)
    X = np.tile(X, n_copies)
    forest = kind(3, max_features=n_drawn, random_state=0).fit(X, y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        weight = np.bincount(rows, minlength=len(y))
        expected = scalar_grower.grow(
            X, y, weight, tree.random_state, criterion=forest.criterion, n_drawn=n_drawn
        )
        assert scalar_grower.nodes_of(tree.tree_) == expected
