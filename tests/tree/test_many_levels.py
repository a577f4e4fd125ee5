"""A column of many levels earns nothing by chance, and keeps its real signal."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score

from arraywood import (
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    format_tree,
    tree_rules,
)
from tests.helpers import real_set


def named(codes):
    return [f"k{code}" for code in codes]


def test_extra_trees_find_the_levels_that_settle_the_class():
    rng = np.random.default_rng(0)
    school = rng.integers(0, 150, 1500)
    X = pd.DataFrame(rng.normal(size=(1500, 2))).add_prefix("x").assign(school=named(school))
    y = rng.integers(0, 2, 150)[school]
    forest = ExtraTreesClassifier(30, random_state=0).fit(X[:1200], y[:1200])
    assert forest.score(X[1200:], y[1200:]) > 0.9


def table(name, rng):
    if name == "coarse":
        # With so few distinct rows, nothing else is left to split on in most nodes.
        X = rng.integers(0, 3, (1500, 2))
        return X, rng.random(1500) < 0.15 + 0.17 * X.sum(axis=1)
    if name == "rare class":
        return make_classification(3000, 6, n_informative=3, weights=[0.93], random_state=0)
    return real_set(name)


@cache
def outcome(is_forest, name, column):
    """Mean AUC, accuracy and bias of the probabilities, and the added column's importance."""
    results = []
    # A single tree varies far more from seed to seed.
    for seed in range(5 if is_forest else 40):
        rng = np.random.default_rng(seed)
        X, y = table(name, rng)
        X, n_rows = pd.DataFrame(X).add_prefix("x"), len(y)
        test = rng.random(n_rows) < 0.35
        if column == "continuous":
            X["added"] = rng.normal(size=n_rows)
        elif column is not None:
            X["added"] = named(range(n_rows) if column == "id" else rng.integers(0, column, n_rows))
        model = RandomForestClassifier(60) if is_forest else DecisionTreeClassifier()
        proba = model.set_params(random_state=seed).fit(X[~test], y[~test]).predict_proba(X[test])
        truth = y[test, None] == model.classes_
        bias = abs(proba.mean(axis=0) - truth.mean(axis=0)).max()
        accuracy, importance = model.score(X[test], y[test]), model.feature_importances_[-1]
        results.append((roc_auc_score(truth, proba), accuracy, bias, importance))
    return pd.Series(np.mean(results, axis=0), ["auc", "accuracy", "bias", "importance"])


@pytest.mark.parametrize("column", ["id", 30, 1000])
@pytest.mark.parametrize("name", ["breast_cancer", "diamonds", "coarse", "rare class"])
@pytest.mark.parametrize("is_forest", [True, False])
def test_noise_is_harmless(is_forest, name, column):
    added, without = outcome(is_forest, name, column), outcome(is_forest, name, None)
    score, allowed = ("auc", 0.01) if is_forest else ("accuracy", 0.03)
    assert added[score] >= without[score] - allowed
    assert added["bias"] <= without["bias"] + 0.01
    assert added["importance"] <= outcome(is_forest, name, "continuous")["importance"]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_signal_in_hundreds_of_levels_is_found(n_classes):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 300, 4500)
    y = (2 * rng.normal(size=(300, n_classes))[level] + rng.gumbel(size=(4500, n_classes))).argmax(
        1
    )
    X = pd.DataFrame(rng.normal(size=(4500, 3))).add_prefix("x")
    as_levels, as_codes = (
        RandomForestClassifier(30, random_state=0)
        .fit(data[:3000], y[:3000])
        .score(data[3000:], y[3000:])
        for data in (X.assign(level=named(level)), X.assign(level=level))
    )
    assert as_levels > as_codes + 0.08


@pytest.mark.parametrize("n_classes", [2, 3, 26])
@pytest.mark.parametrize(("n_levels", "n_rows"), [(8, 1), (9, 2), (26, 2), (200, 3)])
def test_clean_tables_are_fitted_exactly(n_levels, n_rows, n_classes):
    level = np.arange(n_levels).repeat(n_rows)
    X, y = pd.DataFrame({"c": named(level)}), level * 7 % n_classes
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == 1


def test_columns_that_matter_only_together_are_fitted_exactly():
    a, b = np.divmod(np.arange(36), 6)
    X = pd.DataFrame({"a": named(a), "b": named(b)})
    assert DecisionTreeClassifier().fit(X, (a + b) % 3).score(X, (a + b) % 3) == 1


def mixed_table(seed):
    rng = np.random.default_rng(seed)
    level = rng.zipf(1.3, 600) % 150
    X = pd.DataFrame({"c": named(level), "d": named(rng.integers(0, 12, 600))})
    X.loc[rng.random(600) < 0.05, "c"] = None
    y = np.where(rng.random(600) < 0.7, level % 3, rng.integers(0, 2 + seed % 2, 600))
    return X.assign(x=rng.integers(0, 5, 600)), y, rng.uniform(0.1, 3, 600)


@pytest.mark.parametrize("seed", range(4))
def test_row_order_and_the_unit_of_weights_change_no_tree(seed):
    X, y, weight = mixed_table(seed)
    order = np.random.default_rng(seed).permutation(len(y))
    tree = DecisionTreeClassifier().fit(X, y, weight)
    other = DecisionTreeClassifier().fit(X.iloc[order], y[order], 64 * weight[order])
    assert tree_rules(tree)["conditions"].equals(tree_rules(other)["conditions"])


@pytest.mark.parametrize("settings", [{}, {"splitter": "random"}, {"max_features": 1}], ids=str)
@pytest.mark.parametrize("n_rows", [499, 600])
def test_prediction_sends_training_rows_where_the_fit_did(n_rows, settings):
    X, y, weight = (each[:n_rows] for each in mixed_table(0))
    tree = DecisionTreeClassifier(random_state=0, **settings).fit(X, y, weight)
    back = pickle.loads(pickle.dumps(tree))
    assert "not in {" in format_tree(back)
    assert (tree._model.hiding is None) == (n_rows < 500)
    if tree._model.hiding is not None:
        hidden = tree._model.hiding.fixed_rows[:, None] & X[["c", "d"]].notna()
        X = X.assign(**X[["c", "d"]].mask(hidden, "unseen"))
    assert_allclose(back.decision_path(X).T @ weight, tree.tree_.weighted_n_node_samples)
    assert_array_equal(back.feature_importances_, tree.feature_importances_)


def test_rules_with_rare_levels_select_their_leafs_rows():
    X, y, _ = mixed_table(1)
    X = X.fillna("k0")
    tree = DecisionTreeClassifier().fit(X, y)
    for leaf, conditions in tree_rules(tree)["conditions"].items():
        query = conditions.replace("{", "['").replace("}", "']").replace(", ", "', '")
        assert_array_equal(X.eval(query), tree.apply(X) == leaf)


def test_unseen_levels_go_with_the_rare_ones_and_not_with_missing_values():
    X = pd.DataFrame({"cabin": [*named(range(20)), *[None] * 30]})
    tree = DecisionTreeClassifier().fit(X, [1] * 20 + [0] * 30)
    assert tree.predict(pd.DataFrame({"cabin": ["new", "k3", None]})).tolist() == [1, 1, 0]
    assert format_tree(tree) == "cabin is missing\n  0\ncabin is not missing\n  1\n"


def test_drawing_an_id_does_not_end_a_branch():
    X = pd.DataFrame({"id": named(range(64)), "x": np.arange(64), "other": named(range(64))})
    y = np.arange(64) // 4 % 2
    forest = RandomForestClassifier(5, max_features=1, bootstrap=False, random_state=0).fit(X, y)
    assert_array_equal(forest.predict_proba(X)[:, 1], y)


def test_the_pruning_path_reports_true_impurities():
    X, y, _ = mixed_table(2)
    path = DecisionTreeClassifier().cost_complexity_pruning_path(X, y)
    alpha = path.ccp_alphas[-3:-1].mean()
    tree = DecisionTreeClassifier(ccp_alpha=alpha).fit(X, y).tree_
    cost = tree.impurity * tree.n_node_samples / len(y)
    assert cost[tree.children_left < 0].sum() == pytest.approx(path.impurities[-3])
    assert cost[0] == pytest.approx(path.impurities[-1])


def test_any_number_of_ids_is_harmless_or_refused_by_name(monkeypatch):
    X, y = pd.DataFrame({"id": named(range(70_000))}), np.arange(70_000) % 2
    assert DecisionTreeClassifier().fit(X, y).get_n_leaves() == 1
    assert DecisionTreeClassifier(categorical_split="best").fit(X, y).score(X, y) == 1
    monkeypatch.setattr("arraywood._columns.levels.MAX_LEVELS", 69_999)
    with pytest.raises(ValueError, match="'id' has 70,000 levels, above the limit of 69,999"):
        DecisionTreeClassifier().fit(X, y)


def test_class_weights_hide_no_signal_and_lend_none_to_noise():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 500, 16_000)
    y = rng.random(16_000) < np.where(level < 50, 0.2, 0.002)
    X = pd.DataFrame({"c": named(level), "x": rng.normal(size=16_000) + y})
    forest = RandomForestClassifier(
        30, min_samples_leaf=10, class_weight="balanced", random_state=0
    )

    def auc(data):
        proba = forest.fit(data[:8000], y[:8000]).predict_proba(data[8000:])
        return roc_auc_score(y[8000:], proba[:, 1])

    assert auc(X.assign(c=rng.permutation(X["c"]))) > auc(X[["x"]]) - 0.01
    assert auc(X) > 0.88
    assert forest.oob_permutation_importance(X[:8000], y[:8000])["mean"].idxmax() == "c"


def test_the_id_of_repeated_rows_is_harmless():
    X, y = real_set("breast_cancer")
    X, rows = pd.DataFrame(X).add_prefix("x"), np.arange(0, len(y), 2).repeat(5)
    with_id, without = (
        DecisionTreeClassifier().fit(each.iloc[rows], y[rows]).predict(each[1::2])
        for each in (X.assign(id=named(range(len(y)))), X)
    )
    assert_array_equal(with_id, without)
