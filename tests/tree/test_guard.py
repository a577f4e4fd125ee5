"""The guard keeps real signal, and a model that knows some groups still predicts new ones."""

import io
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import mean_poisson_deviance

import arraywood
from arraywood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arraywood.parity import assert_parity
from tests.tree.test_many_levels import named


def panel(seed=0, n_groups=80):
    """Groups differ mostly by two numbers, and a little by themselves."""
    rng = np.random.default_rng(seed)
    group = np.arange(n_groups).repeat(15)
    x = rng.normal(size=(n_groups, 2))[group] + rng.normal(size=(len(group), 2)) / 4
    y = 3 * x[:, 0] + x[:, 1] + rng.normal(size=n_groups)[group] / 2
    return pd.DataFrame({"group": named(group), "a": x[:, 0], "b": x[:, 1]}), y, group


@pytest.mark.parametrize(
    "kind", [RandomForestRegressor, ExtraTreesRegressor, DecisionTreeRegressor]
)
def test_new_groups_are_predicted_about_as_well_as_without_their_column(kind):
    gaps = []
    for seed in range(3):
        X, y, group = panel(seed)
        old, new = group < 60, group >= 60
        model = kind(random_state=0)
        with_column = model.fit(X[old], y[old]).score(X[new], y[new])
        X = X.drop(columns="group")
        gaps.append(model.fit(X[old], y[old]).score(X[new], y[new]) - with_column)
    assert np.mean(gaps) < 0.05


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize(
    "kind", [RandomForestRegressor, ExtraTreesRegressor, DecisionTreeRegressor]
)
def test_hidden_rows_pass_the_audit(kind):
    X, y, _ = panel()
    X.loc[::17, "group"] = None
    model = kind(random_state=0)
    assert_parity(
        model.set_params(**{"n_estimators": 5} if "Decision" not in kind.__name__ else {}), X, y
    )


def test_a_stored_forest_knows_which_rows_it_hid():
    X, y, _ = panel()
    forest = RandomForestRegressor(20, keep_targets=True, random_state=0).fit(X, y)
    arraywood.save(forest, file := io.BytesIO())
    back = arraywood.load(io.BytesIO(file.getvalue()))
    assert back.oob_permutation_importance(X, y).equals(forest.oob_permutation_importance(X, y))
    # Every leaf that a new group can reach holds training rows.
    low, high = back.predict_quantiles(X.assign(group="new"), [0, 1], calibrated=False).T
    predicted = back.predict(X.assign(group="new"))
    assert ((low <= predicted) & (predicted <= high)).all()


@pytest.mark.parametrize("n_rows", [120, 3000])
def test_a_lookup_is_learnt_by_heart(n_rows):
    rng = np.random.default_rng(0)
    level = np.arange(n_rows) % 12
    X = pd.DataFrame({"level": named(level), "noise": rng.normal(size=n_rows)})
    y = rng.normal(size=12)[level]
    assert_allclose(DecisionTreeRegressor().fit(X, y).predict(X), y, atol=1e-12)
    assert RandomForestRegressor(random_state=0).fit(X[["level"]], y).score(X[["level"]], y) > 0.99
    assert RandomForestClassifier(random_state=0).fit(X, y > 0).score(X, y > 0) == 1


def counts():
    level, y = np.divmod(np.arange(40), 2)
    weight = np.where(level % 2 == y, 900, 100)
    weight[-1] = 0
    return pd.DataFrame({"level": named(level)}), y, weight


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), RandomForestClassifier(10, random_state=0)], ids=str
)
def test_a_table_of_counts_gives_the_model_of_its_repeated_rows(model):
    X, y, weight = counts()
    repeated = clone(model).fit(X.loc[X.index.repeat(weight)], y.repeat(weight))
    assert_array_equal(model.fit(X, y, weight).predict_proba(X), repeated.predict_proba(X))
    assert model.score(X, y, weight) == pytest.approx(0.9, abs=0.005)
    assert model.fit(X, y, weight * 10**7).score(X, y, weight) == pytest.approx(0.9, abs=0.005)
    assert_parity(model, X, y, sample_weight=weight)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_a_forest_on_counts_reports_by_the_given_rows():
    X, y, weight = counts()
    forest = RandomForestClassifier(10, oob_score=True, random_state=0).fit(X, y, weight)
    assert forest.oob_score_ == pytest.approx(0.9, abs=0.005)
    assert_allclose(forest.oob_decision_function_[:-1], forest.predict_proba(X)[:-1], atol=0.03)
    assert_allclose(np.bincount(forest.estimators_samples_[0]), weight[:-1], rtol=0.4)
    assert forest.oob_permutation_importance(X, y)["mean"].item() > 0.1


@pytest.mark.parametrize("has_classes", [True, False])
def test_whole_survey_weights_lend_nothing_to_noise(has_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": named(rng.integers(0, 20, 1000)), "x": rng.integers(0, 2, 1000)})
    y = X["x"] + rng.normal(size=1000)
    tree = DecisionTreeClassifier() if has_classes else DecisionTreeRegressor()
    tree.fit(X, y > 0 if has_classes else y, rng.integers(100, 2000, 1000))
    assert tree.tree_.n_node_samples[0] == 1000
    assert tree.get_n_leaves() < 10


@pytest.mark.parametrize("seed", range(20))
def test_a_pure_interaction_of_two_columns_of_many_levels(seed):
    a, b = np.random.default_rng(seed).integers(0, 10, (2, 4000))
    X, y = pd.DataFrame({"a": named(a), "b": named(b)}), (a + b) % 2
    for model in DecisionTreeClassifier(), RandomForestClassifier(10, random_state=0):
        assert model.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) == 1


def test_a_category_of_numbers_is_read_as_numbers_where_their_order_matters():
    rng = np.random.default_rng(0)
    x, other = np.arange(1000), rng.normal(size=1000)
    X = pd.DataFrame({"x": pd.Categorical(x), "other": other})
    for y in x * 1.0, np.sin(x / 10), (x > 500) ^ (other > 0), x / 1000 + other:
        tree = DecisionTreeRegressor().fit(X[::2], y[::2])
        as_numbers = DecisionTreeRegressor().fit(X[::2].astype(float), y[::2])
        assert_array_equal(tree.predict(X), as_numbers.predict(X.astype(float)))
    X = pd.DataFrame({"x": pd.Categorical(range(100))})
    assert DecisionTreeRegressor().fit(X, range(100)).score(X, range(100)) == 1
    named_tree = DecisionTreeRegressor(categorical_features=["x"]).fit(X, range(100))
    assert named_tree.feature_kinds_ == ["levels"]
    with pytest.raises(ValueError, match="never saw"):
        DecisionTreeRegressor(handle_unknown="error").fit(X, range(100)).predict({"x": 999})


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("unevenness", [0, 2])
@pytest.mark.parametrize("effect", [0, 1])
def test_a_category_of_arbitrary_numbers_stays_levels(effect, unevenness, seed):
    rng = np.random.default_rng(seed)
    shares = np.exp(unevenness * rng.normal(size=100))
    code = rng.choice(100, 2000, p=shares / shares.sum())
    y = effect * rng.normal(size=100)[code] + rng.normal(size=2000)
    X = pd.DataFrame({"code": pd.Categorical(code), "other": rng.normal(size=2000)})
    assert DecisionTreeRegressor().fit(X, y).feature_kinds_ == ["levels", "number"]


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("seed", range(40))
def test_poisson_takes_the_best_subset_that_has_no_side_of_zeros(seed):
    rng = np.random.default_rng(seed)
    level = np.append(np.arange(5), rng.integers(0, 5, 12))
    y = rng.integers(1, 4, len(level)) * (level > seed % 3)
    if not seed:
        level, y = np.array([0, 0, 0, 0, 1, 1, 2]), np.array([0, 0, 0, 0, 2, 2, 2])
    sides = [np.array(flags)[level] for flags in product([False, True], repeat=5)]
    best = min(
        mean_poisson_deviance(y, np.where(left, y[left].mean(), y[~left].mean()))
        for left in sides
        if y[left].any() and y[~left].any()
    )
    X = pd.DataFrame({"level": named(level)})
    tree = DecisionTreeRegressor(criterion="poisson", max_depth=1).fit(X, y)
    assert mean_poisson_deviance(y, tree.predict(X)) == pytest.approx(best)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda labels: labels,
        lambda labels: pa.chunked_array([labels]),
        lambda labels: pa.table({"y": labels}),
        lambda labels: pd.Series(pd.arrays.ArrowExtensionArray(labels)),
    ],
)
def test_nulls_in_an_arrow_target_are_refused(wrap):
    labels = pa.array(["a", None, "b", "a"]).dictionary_encode()
    for model in DecisionTreeClassifier(), arraywood.LogisticRegression():
        with pytest.raises(ValueError, match="row 1 has no label"):
            model.fit(np.eye(4), wrap(labels))
