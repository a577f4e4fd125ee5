from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from arraywood import DecisionTreeClassifier, RandomForestClassifier, format_tree
from tests import reference
from tests.helpers import DATA, penguins


def levels_data(seed, n_classes):
    rng = np.random.default_rng(seed)
    level = rng.integers(0, 7, 70)
    chances = rng.dirichlet(np.ones(n_classes), 7)
    y = np.array([rng.choice(n_classes, p=chances[each]) for each in level])
    weight = rng.random(70) + 0.1 if seed % 2 else np.ones(70)
    names = np.array([*"abcdef", None if seed % 3 == 0 else "g"], dtype=object)
    return pd.DataFrame({"level": names[level]}), level, y, weight


def split_cost(left, y, weight, criterion):
    return float(
        sum(reference.cost(y[side, None], weight[side], criterion) for side in (left, ~left))
    )


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("seed", range(8))
def test_two_classes_get_the_optimal_subset(seed, criterion):
    X, level, y, weight = levels_data(seed, 2)
    tree = DecisionTreeClassifier(max_depth=1, criterion=criterion).fit(X, y, weight)
    subsets = (subset for size in (1, 2, 3) for subset in combinations(range(7), size))
    best = min(split_cost(np.isin(level, subset), y, weight, criterion) for subset in subsets)
    assert split_cost(tree.apply(X) == 1, y, weight, criterion) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(20))
def test_more_classes_are_never_worse_than_one_level_against_the_rest(seed):
    X, level, y, weight = levels_data(seed, 5)
    tree = DecisionTreeClassifier(max_depth=1).fit(X, y, weight)
    best = min(split_cost(level == each, y, weight, "gini") for each in range(7))
    assert split_cost(tree.apply(X) == 1, y, weight, "gini") <= best + 1e-9


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"splitter": "random"},
        {"min_samples_leaf": 4},
        {"max_leaf_nodes": 5},
        {"ccp_alpha": 0.01},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_prediction_sends_training_rows_where_the_fit_did(settings, n_classes):
    X, _, y, weight = levels_data(3, n_classes)
    X["other"], X["x"] = levels_data(6, 2)[0], np.where(weight > 1, np.nan, weight)
    tree = DecisionTreeClassifier(random_state=0, **settings).fit(X, y, weight)
    assert "in {" in format_tree(tree)
    assert_allclose(tree.decision_path(X).T @ weight, tree.tree_.weighted_n_node_samples)


def test_penguins_as_they_are_in_pandas_and_polars():
    X, y = penguins()
    forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ > 0.97
    assert forest.is_categorical_.tolist() == [True, False, False, False, False, True, False]
    frame = pl.read_csv(DATA / "penguins.csv", null_values="NA")
    as_categories = frame.with_columns(pl.col("island").cast(pl.Categorical))
    for each in (frame, as_categories):
        other = RandomForestClassifier(random_state=0).fit(each.drop("species"), each["species"])
        assert_array_equal(other.predict_proba(each.drop("species")), forest.predict_proba(X))
        assert_array_equal(other.predict_proba(X), forest.predict_proba(each.drop("species")))


def test_levels_are_matched_by_value():
    X, y = penguins()
    tree = DecisionTreeClassifier().fit(X[["island", "sex"]], y)
    recoded = X[["island", "sex"]].astype(
        {"island": pd.CategoricalDtype(["Torgersen", "Anvers", "Dream", "Biscoe"]), "sex": object}
    )
    assert_array_equal(tree.predict_proba(recoded), tree.predict_proba(X[["island", "sex"]]))
    assert format_tree(DecisionTreeClassifier().fit(recoded, y)) == format_tree(tree)


def test_a_level_that_a_node_has_not_seen_goes_with_missing_values():
    X = pd.DataFrame({"x": [0] * 5 + [1] * 6, "level": list("aabbbcccccc")})
    tree = DecisionTreeClassifier(categorical_features=["level"]).fit(X, list("ppqqqrrrrrr"))
    new = pd.DataFrame({"x": 0, "level": ["a", "b", "c", "never", None]})
    assert "".join(tree.predict(new)) == "pqqqq"
    X.loc[0, "level"] = None
    assert "".join(tree.fit(X, list("ppqqqrrrrrr")).predict(new)) == "pqppp"


def test_out_of_bag_rows_teach_nothing():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"id": pd.Categorical(rng.integers(0, 300, 600))}), rng.integers(0, 2, 600)
    forest = RandomForestClassifier(1, categorical_split="best", random_state=0).fit(X, y)
    flipped = np.where(np.isin(np.arange(600), forest.estimators_samples_[0]), y, 1 - y)
    assert_array_equal(forest.predict_proba(X), forest.fit(X, flipped).predict_proba(X))


@pytest.mark.parametrize("setting", [["code"], [1], [False, True], pd.Index(["code"])], ids=str)
def test_columns_can_be_named_in_three_ways(setting):
    X, y = pd.DataFrame({"x": 0.5, "code": [1, 2, 3, 4]}), [0, 1, 0, 1]
    tree = DecisionTreeClassifier(categorical_features=setting).fit(X, y)
    assert format_tree(tree) == "code in {1, 3}\n  0\ncode in {2, 4}\n  1\n"
    assert tree.predict(X.astype(float)).tolist() == y


def test_nullable_and_boolean_columns_are_numbers():
    columns = {
        "a": [1, None, 3, 4],
        "b": [True, False, None, True],
        "c": [True, False, True, False],
    }
    expected = format_tree(
        DecisionTreeClassifier().fit(pd.DataFrame(columns, dtype=float), [0, 1, 2, 1])
    )
    for X in (pd.DataFrame(columns).convert_dtypes(), pd.DataFrame(columns), pl.DataFrame(columns)):
        assert format_tree(DecisionTreeClassifier().fit(X, [0, 1, 2, 1])) == expected


def test_warm_start_keeps_old_levels_and_learns_new_ones():
    first, second = pd.DataFrame({"c": list("mmzz") * 5}), pd.DataFrame({"c": list("aazz") * 5})
    forest = RandomForestClassifier(3, warm_start=True, random_state=0).fit(first, [0, 0, 1, 1] * 5)
    forest.set_params(n_estimators=6).fit(second, [0, 0, 1, 1] * 5)
    assert format_tree(forest[0]).startswith("c in {m}")
    assert format_tree(forest[5]).startswith("c in {a}")


@pytest.mark.parametrize(
    "tool",
    [
        sklearn.tree.export_text,
        sklearn.tree.export_graphviz,
        sklearn.tree.plot_tree,
    ],
)
def test_tools_that_need_thresholds_refuse(tool):
    X, y = penguins()
    with pytest.raises(ValueError, match="categorical"):
        tool(DecisionTreeClassifier().fit(X[["island"]], y))


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        (pd.DataFrame({"a": ["$1", "5%"]}), {}, "'a', row 1: '5%' has another unit"),
        (pd.DataFrame({"a": ["x", "y"]}), {"categorical_features": None}, "'a' must hold numbers"),
        (pd.DataFrame({"a": ["x", "y"]}), {"categorical_features": ["b"]}, r"names \['b'\]"),
        (pd.DataFrame({"a": ["x", "y"]}), {"categorical_features": [1]}, "indices in"),
        (pd.DataFrame({"a": ["x", "y"]}), {"categorical_features": [True] * 2}, "mask of 2"),
        (pd.DataFrame({"a": ["x", "y"]}), {"monotonic_cst": [1]}, "no order"),
        (pd.DataFrame({"a": ["x", "y"], "b": [1, np.inf]}), {}, "infinity"),
        (sparse.eye_array(2), {"categorical_features": [0]}, "sparse"),
    ],
)
def test_bad_columns_are_named(X, settings, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(**settings).fit(X, [0, 1])


def test_codes_in_place_of_text_are_refused():
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"a": ["x", "y"]}), [0, 1])
    with pytest.raises(ValueError, match="fitted on levels like 'x'"):
        tree.predict(pd.DataFrame({"a": [0, 1]}))
