"""The deliberate differences from scikit-learn: each example, and its whole kind."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier
from tests.helpers import assert_same_tree, awkward_data

pytestmark = pytest.mark.usefixtures("each_engine")

SETTINGS = [
    {},
    {"criterion": "entropy"},
    {"max_depth": 3},
    {"max_leaf_nodes": 7},
    {"ccp_alpha": 0.01},
    {"min_weight_fraction_leaf": 0.1},
    {"min_impurity_decrease": 0.01},
    {"max_features": 2, "splitter": "random"},
]


def column(values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("seed", range(12))
def test_order_scale_and_repeats_never_change_a_tree(settings, seed):
    X, y = awkward_data(seed, 60)
    rng = np.random.default_rng(seed)
    weight, order = rng.integers(1, 5, 60), rng.permutation(60)

    def fit(*data):
        return DecisionTreeClassifier(random_state=0, **settings).fit(*data)

    tree = fit(X, y, weight)
    others = [fit(X.repeat(weight, axis=0), y.repeat(weight))]
    others += [
        fit(X[order], y[order], weight[order] * factor) for factor in (1, 0.1, 1 / 3, 1e-300, 7e290)
    ]
    for other in others:
        assert_same_tree(other, tree, weights=False)
        assert_array_equal(other.predict(X), tree.predict(X))
    weight = rng.random(60)
    assert_array_equal(
        fit(X[order], y[order], weight[order]).tree_.value, fit(X, y, weight).tree_.value
    )


def test_equal_fractional_weights_add_no_leaves():
    tree = DecisionTreeClassifier().fit(column(range(14)), [0] * 7 + [1] * 7, np.full(14, 0.1))
    assert tree.get_n_leaves() == 2


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_any_two_distinct_floats_can_be_split(container, splitter):
    values = np.random.default_rng(0).integers(0, 2**64, 150, dtype=np.uint64).view(np.float64)
    largest = np.finfo(np.float64).max
    values = np.append(values[np.isfinite(values)], [0, 5e-324, 1.5e-323, -largest, 2e-9, 20250103])
    pairs = [(a, np.nextafter(a, np.inf)) for a in values] + [
        (-largest, largest),
        (20250103, 20250104),
    ]
    for pair in pairs:
        X = container(column(pair))
        tree = DecisionTreeClassifier(splitter=splitter, random_state=0).fit(X, [0, 1])
        assert tree.predict(X).tolist() == [0, 1]
        assert pair[0] <= tree.tree_.threshold[0] < pair[1]


def test_tiny_values_get_one_split():
    assert (
        DecisionTreeClassifier().fit(column([1e-9, 2e-9, 8e-9, 9e-9]), [0, 0, 1, 1]).get_n_leaves()
        == 2
    )


def test_routing_agrees_with_the_threshold():
    tree = DecisionTreeClassifier().fit(column([0.1, 0.2]), [0, 1])
    threshold = tree.tree_.threshold[0]
    assert tree.predict(column([0.15, threshold, np.nextafter(threshold, 1)])).tolist() == [0, 0, 1]


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("seed", range(15))
def test_nothing_is_negative(criterion, seed):
    X, y = awkward_data(seed, 80, missing=seed % 2)
    weight = np.random.default_rng(seed).choice([0.1, 0.3, 1e-9, 1e9][: 2 + seed % 3], 80)
    tree = DecisionTreeClassifier(criterion=criterion).fit(X, y, weight)
    path = tree.cost_complexity_pruning_path(X, y, weight)
    for values in (
        tree.tree_.impurity,
        tree.feature_importances_,
        path.impurities,
        np.diff(path.ccp_alphas),
    ):
        assert (values >= 0).all()
    assert path.ccp_alphas[0] == 0


def test_years_as_a_column():
    x = column([2024] * 4 + [2025] * 4)
    model = LogisticRegression(C=np.inf).fit(x, [0, 0, 0, 1, 0, 1, 1, 1])
    assert model.coef_[0, 0] == pytest.approx(np.log(9))
    assert_allclose(model.predict_proba(x[3:5])[:, 1], [0.25, 0.75])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(10))
def test_offset_and_units_do_not_change_an_unpenalised_fit(container, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-9, 9, (120, 4)).astype(float), rng.integers(0, 2 + seed % 3, 120)
    units = 10.0 ** rng.integers(-100, 100, 4)
    moved = container((X + rng.choice([0, 2024, -1e7], 4)) * units)
    plain, other = (LogisticRegression(C=np.inf).fit(data, y) for data in (X, moved))
    assert_allclose(other.predict_proba(moved), plain.predict_proba(X), atol=1e-7)
    assert_allclose(other.coef_ * units, plain.coef_, atol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(criterion="entropy", class_weight="balanced"),
        RandomForestClassifier(5, class_weight="balanced"),
        RandomForestClassifier(5, class_weight="balanced_subsample"),
        RandomForestClassifier(5, class_weight="balanced", bootstrap=False),
        LogisticRegression(),
        LogisticRegression(class_weight="balanced"),
        LogisticRegression(l1_ratio=1),
    ],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_zero_weight_gives_no_nan(model, n_classes, seed):
    X, y = awkward_data(seed, 60, n_classes=n_classes)
    proba = model.fit(X, y, (y != 1) * (np.arange(60) % 4)).predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)
    assert proba[:, 1].max() < 1e-9
    assert np.isfinite(model.coef_ if hasattr(model, "coef_") else model.feature_importances_).all()


@pytest.mark.parametrize(
    "kind", [DecisionTreeClassifier, RandomForestClassifier, LogisticRegression]
)
@pytest.mark.parametrize("class_weight", ["balanced", {"10": 1, "20": 3}, {10: 1, 20: 3}], ids=str)
def test_class_weights_on_labels_that_look_like_numbers(kind, class_weight):
    X = column([0, 1, 2, 3])
    ours = kind(class_weight=class_weight, random_state=0).fit(X, ["10", "10", "10", "20"])
    plain = kind(class_weight="balanced" if class_weight == "balanced" else {1: 3}, random_state=0)
    assert_array_equal(ours.predict_proba(X), plain.fit(X, [0, 0, 0, 1]).predict_proba(X))


def test_rows_never_out_of_bag_are_not_scored():
    y = np.repeat([0, 1], 10)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = RandomForestClassifier(2, oob_score=True, random_state=0).fit(column(y), y)
    always_drawn = np.isin(np.arange(20), np.intersect1d(*forest.estimators_samples_))
    assert_array_equal(np.isnan(forest.oob_decision_function_[:, 0]), always_drawn)
    assert forest.oob_score_ == 1


@pytest.mark.parametrize("y", [[0, 0, 1, 1, 2, 2], [0, 0, 0, 1, 1, 1]])
def test_extreme_scores_stay_finite(y):
    log_proba = LogisticRegression().fit(column(range(6)), y).predict_log_proba(column([1e4, -1e4]))
    assert np.isfinite(log_proba).all()
    assert_allclose(np.exp(log_proba).sum(axis=1), 1)
