import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError

import arraywood
from arraywood import DecisionTreeClassifier, format_tree, tree_rules
from tests import reference
from tests.helpers import assert_same_tree, awkward_data, real_set


def column(*values, dtype=float):
    return np.array(values, dtype=dtype)[:, None]


def tie_free_data(n_classes=3, missing=False):
    """Continuous values and weights, so that no two splits of a large node are equally good."""
    X, y = make_classification(
        600, 6, n_informative=4, n_classes=n_classes, flip_y=0.3, random_state=0
    )
    rng = np.random.default_rng(0)
    if missing:
        X[:, :3][rng.random((600, 3)) < 0.2] = np.nan
    return (X * 1024).round() / 1024, y, rng.uniform(0.5, 2, 600)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"criterion": "entropy"},
        {"criterion": "log_loss"},
        {"max_depth": 3},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 0.051},
        {"min_weight_fraction_leaf": 0.07},
        {"min_impurity_decrease": 0.004},
        {"max_leaf_nodes": 11},
        {"max_leaf_nodes": 20, "max_depth": 4},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3, 2: 0.5}},
        {"ccp_alpha": 0.006},
        {"monotonic_cst": [1, -1, 0, 1, 0, -1]},
    ],
    ids=str,
)
@pytest.mark.parametrize("missing", [False, True])
def test_every_attribute_and_method_matches_scikit_learn(settings, missing):
    X, y, weight = tie_free_data(2 if "monotonic_cst" in settings else 3, missing)
    settings = {"min_samples_leaf": 20, "random_state": 0} | settings
    ours = DecisionTreeClassifier(**settings).fit(X, y, weight)
    theirs = sklearn.tree.DecisionTreeClassifier(**settings).fit(X, y, weight)
    assert_same_tree(ours, theirs)
    for name in ("classes_", "n_classes_", "n_outputs_", "n_features_in_", "max_features_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("node_count", "n_leaves", "max_depth", "n_classes", "n_outputs", "n_features"):
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name))
    split = ours.tree_.feature >= 0
    assert_array_equal(ours.tree_.missing_go_to_left[split], theirs.tree_.missing_go_to_left[split])
    assert_allclose(ours.tree_.impurity, theirs.tree_.impurity, atol=1e-12)
    assert_array_equal(ours.tree_.compute_node_depths(), theirs.tree_.compute_node_depths())
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    X[::7, 4] = np.nan
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_allclose(np.exp(ours.predict_log_proba(X)), theirs.predict_proba(X), atol=1e-12)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    assert type(ours.decision_path(X)) is type(theirs.decision_path(X))


def test_several_outputs_match_scikit_learn():
    X, y, weight = tie_free_data()
    Y = np.column_stack([y, X[:, 0] + X[:, 1] > 0]) * 10
    settings = {"min_samples_leaf": 15, "class_weight": [{0: 2}, {10: 3}]}
    ours = DecisionTreeClassifier(**settings).fit(X, Y, weight)
    theirs = sklearn.tree.DecisionTreeClassifier(**settings).fit(X, Y, weight)
    assert_same_tree(ours, theirs)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for mine, other in zip(ours.predict_proba(X), theirs.predict_proba(X), strict=True):
        assert_allclose(mine, other)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_pruning_path_matches_scikit_learn(criterion):
    X, y, weight = tie_free_data()
    settings = {"min_samples_leaf": 12, "criterion": criterion}
    ours = DecisionTreeClassifier(**settings).cost_complexity_pruning_path(X, y, weight)
    theirs = sklearn.tree.DecisionTreeClassifier(**settings).cost_complexity_pruning_path(
        X, y, weight
    )
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-14)
    assert_allclose(ours.impurities, theirs.impurities)
    for alpha, impurity in zip(ours.ccp_alphas, ours.impurities, strict=True):
        tree = DecisionTreeClassifier(ccp_alpha=alpha, **settings).fit(X, y, weight).tree_
        leaf = tree.feature < 0
        assert tree.impurity[leaf] @ tree.weighted_n_node_samples[leaf] == pytest.approx(
            impurity * weight.sum()
        )


@pytest.mark.parametrize("max_features", ["sqrt", "log2", 0.01, 0.5, 3, 1.0, None])
def test_max_features_counts_as_scikit_learn(max_features):
    X, y = real_set("digits")
    ours, theirs = (
        kind(max_features=max_features, max_depth=1).fit(X, y)
        for kind in (DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier)
    )
    assert ours.max_features_ == theirs.max_features_


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_drawing_goes_on_until_a_feature_varies(container):
    X = np.zeros((20, 40))
    X[10:, 17] = X[:10, 33] = 1
    X[:, 5] = 4
    roots = [
        DecisionTreeClassifier(max_features=1, random_state=seed)
        .fit(container(X), X[:, 17])
        .tree_.feature[0]
        for seed in range(60)
    ]
    assert set(roots) == {17, 33}
    assert 18 < roots.count(17) < 42


@pytest.mark.parametrize("form", ["dense", "missing", "sparse"])
def test_random_splitter_grows_trees_like_scikit_learns(form):
    X, y, _ = tie_free_data(missing=form == "missing")
    X, y = np.where(abs(X) < 1, 0, X)[:150], y[:150]
    data = sparse.csr_array(X.astype(np.float32)).tocsc() if form == "sparse" else X
    ours, theirs = (
        [kind(splitter="random", random_state=seed).fit(data, y) for seed in range(30)]
        for kind in (DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier)
    )
    sizes = [[tree.get_n_leaves() for tree in trees] for trees in (ours, theirs)]
    assert stats.ttest_ind(*sizes).pvalue > 0.001
    for tree in ours[:5]:
        assert_array_equal(
            np.asarray(tree.decision_path(X).sum(axis=0)).ravel(), tree.tree_.n_node_samples
        )


def test_random_thresholds_are_uniform():
    X, y = column(2, 3, 12), [0, 1, 0]
    trees = (
        DecisionTreeClassifier(splitter="random", max_depth=1, random_state=s) for s in range(300)
    )
    thresholds = [tree.fit(X, y).tree_.threshold[0] for tree in trees]
    assert stats.kstest(thresholds, stats.uniform(2, 10).cdf).pvalue > 0.01


def test_ties_go_to_the_first_column_and_lowest_threshold_whatever_the_seed():
    X, y = np.tile(column(0, 1, 2, 3), 3), [0, 1, 1, 0]
    for seed in range(5):
        tree = DecisionTreeClassifier(max_depth=1, random_state=seed).fit(X, y).tree_
        assert (tree.feature[0], tree.threshold[0]) == (0, 0.5)


def test_xor_is_fitted():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("tie_break", "expected"), [("lowest", "aa"), ("first_seen", "ba")])
def test_tied_leaves(tie_break, expected):
    X, y = column(0, 1, 0, 0, 1, 0, 0), list("cabacab")
    tree = DecisionTreeClassifier(tie_break=tie_break).fit(X, y, [1, 1, 0.1, 0.3, 1, 1, 1.2])
    assert "".join(tree.predict([[0], [1]])) == expected
    assert "".join(tree.to_sklearn().predict([[0], [1]])) == expected
    assert f"class: {expected[0]}" in sklearn.tree.export_text(tree).splitlines()[1]


@pytest.mark.parametrize("seed", range(20))
def test_monotonic_constraints_hold_also_with_missing_values(seed):
    X, y = awkward_data(seed + 20, 80, missing=seed % 2, n_classes=2)
    tree = DecisionTreeClassifier(monotonic_cst=[1, -1, 0, 0, 1]).fit(X, y)
    assert_array_equal(
        np.asarray(tree.decision_path(X).sum(axis=0)).ravel(), tree.tree_.n_node_samples
    )
    for step in (0.3, 1, 4):
        moved = X + step * np.array([1, -1, 0, 0, 1])
        assert (tree.predict_proba(moved)[:, 1] >= tree.predict_proba(X)[:, 1] - 1e-12).all()


def test_a_deep_tree_works_with_every_method(tmp_path):
    X, y = column(*range(1200)), np.arange(1200) % 2
    tree = DecisionTreeClassifier().fit(X, y)
    assert tree.get_depth() == 1199
    assert tree.score(X, y) == 1
    assert tree.decision_path(X).sum(axis=1).max() == 1200
    assert format_tree(tree).count("\n") == 3 * 1200 - 2
    assert len(tree_rules(tree)) == 1200
    assert tree.cost_complexity_pruning_path(X, y).impurities[-1] == pytest.approx(0.5)
    assert_allclose(tree.predict_contributions(X).contributions[:, 0, 1], y - 0.5)
    arraywood.save(tree, tmp_path / "tree")
    for twin in (
        arraywood.load(tmp_path / "tree"),
        pickle.loads(pickle.dumps(tree)),
        tree.to_sklearn(),
    ):
        assert_array_equal(twin.predict(X), y)


def test_edge_cases_that_other_libraries_get_wrong():
    huge = column(2e38, 3e38, dtype=np.float32)
    assert DecisionTreeClassifier().fit(huge, [0, 1]).predict(huge).tolist() == [0, 1]
    X = column(5, 5, np.nan, np.nan)
    assert DecisionTreeClassifier().fit(X, [0, 0, 1, 1]).predict(X).tolist() == [0, 0, 1, 1]
    for y, expected in ([0, 0, 1], 0), ([0, 1, 1], 1), ([0, 1], 1):
        tree = DecisionTreeClassifier().fit(column(*range(len(y))), y)
        assert tree.predict([[np.nan]]) == expected
    assert DecisionTreeClassifier().fit(X, ["a"] * 4).predict_proba(X).tolist() == [[1.0]] * 4
    assert (
        DecisionTreeClassifier().fit(X, [0, 1, 2, 3], [0, 0, 7, 0]).predict(X).tolist() == [2] * 4
    )
    assert DecisionTreeClassifier().fit(X, list("zzza")).classes_.tolist() == ["a", "z"]


def test_contributions_are_the_changes_along_the_path():
    X, y = awkward_data(3, 60, missing=True)
    tree = DecisionTreeClassifier(max_depth=4).fit(X, y)
    baseline, contributions = tree.predict_contributions(X)
    value = tree.tree_.value[:, 0]
    for row, found in zip(X, contributions, strict=True):
        expected, path = np.zeros_like(found), reference.walk(tree.tree_, row)
        for parent, child in zip(path, path[1:], strict=False):  # noqa: RUF007
            expected[tree.tree_.feature[parent]] += value[child] - value[parent]
        assert_allclose(found, expected, atol=1e-15)
    assert_allclose(baseline + contributions.sum(axis=1), tree.predict_proba(X), atol=1e-15)


def test_tree_view_cannot_be_edited_in_vain():
    tree = DecisionTreeClassifier()
    with pytest.raises(NotFittedError):
        _ = tree.tree_
    tree.fit(pd.DataFrame({"x": [0, 1]}), [0, 1])
    with pytest.raises(ValueError, match="read-only"):
        tree.tree_.children_left[0] = -1
