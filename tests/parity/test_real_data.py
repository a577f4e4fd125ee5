"""Parity with scikit-learn, row by row, on seven real data sets."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier
from arraywood._cart.vectorised.classes import ClassScores
from arraywood.parity import assert_parity, cross_check
from tests import reference
from tests.helpers import REAL_SETS, real_set


@pytest.fixture(params=REAL_SETS)
def split(request, each_engine):
    return train_test_split(*real_set(request.param), test_size=0.3, random_state=0)


def assert_every_node_is_optimal(model, X, y):
    tree, passes = model.tree_, model.decision_path(X).toarray().astype(bool)
    for node in range(tree.node_count):
        rows = passes[:, node]
        best = reference.lowest_gini_cost(X[rows], y[rows]) if len(set(y[rows])) > 1 else np.inf
        if tree.feature[node] < 0:
            assert best == np.inf, f"leaf {node} could be split"
            continue
        left = X[rows, tree.feature[node]] <= tree.threshold[node]
        assert reference.lowest_gini_cost(left[:, None], y[rows]) == pytest.approx(
            best, abs=1e-9
        ), node


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_depth": 3},
        {"criterion": "entropy"},
        {"min_samples_leaf": 4},
        {"max_leaf_nodes": 25},
        {"ccp_alpha": 0.003},
    ],
    ids=str,
)
def test_trees_part_only_at_ties_or_rounding(split, settings):
    X_train, X_test, y_train, _ = split
    report = assert_parity(DecisionTreeClassifier(**settings), X_train, y_train, X_test)
    assert set(report.causes) <= {"tie", "float32"}


def test_every_node_against_brute_force(split):
    X_train, _, y_train, _ = split
    assert_every_node_is_optimal(DecisionTreeClassifier().fit(X_train, y_train), X_train, y_train)


def test_both_checks_fail_on_a_planted_wrong_split(monkeypatch):
    costs = ClassScores.costs

    def second_best_at_one_depth(self, cuts):
        cost = costs(self, cuts)
        if len(self.block) == 2:
            cost[cost == np.nanmin(cost)] = np.inf
        return cost

    monkeypatch.setattr(ClassScores, "costs", second_best_at_one_depth)
    X, y = real_set("wine")
    with pytest.raises(AssertionError, match="Unexplained: At node"):
        assert_parity(DecisionTreeClassifier(), X, y)
    with pytest.raises(AssertionError):
        assert_every_node_is_optimal(DecisionTreeClassifier().fit(X, y), X, y)


def test_logistic_on_unscaled_data(split):
    X_train, X_test, y_train, _ = split
    theirs = sklearn.linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    theirs.fit(X_train, y_train)
    tight = LogisticRegression(tol=1e-12).fit(X_train, y_train)
    assert_allclose(tight.predict_proba(X_test), theirs.predict_proba(X_test), rtol=0, atol=1e-6)
    ours, best = (
        reference.logistic_objective(each, X_train, y_train)
        for each in (LogisticRegression().fit(X_train, y_train), theirs)
    )
    assert ours <= best * (1 + 1e-8)


def test_gradient_descent_differs_from_the_default_by_the_penalty_alone():
    X, y = real_set("iris")
    X, y = scale(X[y > 0]), y[y > 0]
    descent = LogisticRegression(solver="gd", learning_rate=10.0, max_iter=5000, tol=0, C=np.inf)
    unpenalised = sklearn.linear_model.LogisticRegression(
        C=np.inf, solver="newton-cholesky", tol=1e-12
    )
    assert_allclose(
        descent.fit(X, y).predict_proba(X), unpenalised.fit(X, y).predict_proba(X), atol=1e-6
    )
    report = cross_check(descent, X, y, reference=sklearn.linear_model.LogisticRegression())
    assert list(report.causes) == ["settings"]
    assert (
        report.differences["detail"]
        .str.startswith("The models differ in C (inf against 1.0)")
        .all()
    )


def test_forests_lie_within_scikit_learns_spread_over_seeds(split):
    X_train, X_test, y_train, y_test = split
    ours, theirs = (
        [kind(10, random_state=seed).fit(X_train, y_train) for seed in range(30)]
        for kind in (RandomForestClassifier, sklearn.ensemble.RandomForestClassifier)
    )
    assert_array_equal(ours[3].estimators_samples_, theirs[3].estimators_samples_)
    for measure in (
        lambda forest: forest.score(X_test, y_test),
        lambda forest: np.mean([tree.get_n_leaves() for tree in forest]),
        lambda forest: np.mean([tree.get_depth() for tree in forest]),
        lambda forest: forest.feature_importances_,
    ):
        mine, other = np.array(list(map(measure, ours))), np.array(list(map(measure, theirs)))
        assert (mine.mean(axis=0) >= other.min(axis=0) - 1e-12).all()
        assert (mine.mean(axis=0) <= other.max(axis=0) + 1e-12).all()
    report = assert_parity(RandomForestClassifier(15), X_train, y_train, X_test)
    assert set(report.causes) <= {"sampling", "tie"}
