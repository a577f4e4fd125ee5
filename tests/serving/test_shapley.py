import tracemalloc
from itertools import combinations
from math import comb

import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose
from scipy import sparse

import arraywood
from arraywood import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from tests.helpers import real_set
from tests.serving.models import mixed_table, with_unseen

pytestmark = pytest.mark.usefixtures("each_engine")
NAMES = [
    "DecisionTreeClassifier",
    "RandomForestClassifier",
    "ExtraTreeRegressor",
    "RandomForestRegressor",
]


def small(name, **settings):
    settings |= {"n_estimators": 4} if "Forest" in name else {}
    return getattr(arraywood, name)(random_state=0, **settings)


def predictions(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def by_subsets(trees, row):
    """The definition: each feature's mean gain, over all sets of the others that may be known."""

    def expected(node, known):
        if not trees.is_split[node]:
            return trees.values.predictions(np.array([node]))[:, 0]
        left, feature = trees.left[node], trees.feature[node]
        if feature in known:
            return expected(left + trees.sends_right(np.array([node]), row[[feature]])[0], known)
        return sum(weight[each] / weight[node] * expected(each, known) for each in (left, left + 1))

    weight, n = trees.values.weight, len(row)
    sets = [frozenset(each) for size in range(n + 1) for each in combinations(range(n), size)]
    worth = {
        each: np.mean([expected(root, each) for root in trees.offsets[:-1]], axis=0)
        for each in sets
    }
    return [
        sum(
            (worth[each | {i}] - worth[each]) / (n * comb(n - 1, len(each)))
            for each in sets
            if i not in each
        )
        for i in range(n)
    ]


@pytest.mark.parametrize("name", NAMES)
def test_equals_the_definition_with_levels_and_missing_values(name):
    X, score = mixed_table()
    model = small(name, max_depth=6).fit(X, score // 2, np.arange(len(X)) % 4 / 3)
    rows = with_unseen(X)[:12]
    baseline, values = model.predict_contributions(rows, method="shapley")
    assert values.shape == model.predict_contributions(rows).contributions.shape
    for found, row in zip(values, model._read(model._model, rows), strict=True):
        assert_allclose(found, np.squeeze(by_subsets(model._model.trees, row)), atol=1e-12)
    assert_allclose(baseline + values.sum(axis=1), predictions(model, rows), atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("data", ["breast_cancer", "digits"])
def test_equals_shap(name, data):
    X, y = real_set(data)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.03, np.nan, X).astype(np.float32)
    model = small(name).fit(X[100:], y[100:])
    explainer = shap.TreeExplainer(model.to_sklearn())
    baseline, values = model.predict_contributions(X[:70], method="shapley")
    assert_allclose(values, explainer.shap_values(X[:70]), atol=1e-9, rtol=0)
    assert_allclose(baseline, explainer.expected_value, atol=1e-9, rtol=0)


def test_adds_up_at_any_depth():
    X, y = sparse.eye_array(600, format="csr"), np.arange(600) % 2
    tree = DecisionTreeClassifier().fit(X, y)
    baseline, values = tree.predict_contributions(X[::40], method="shapley")
    assert tree.get_depth() == 300
    assert_allclose(baseline + values.sum(axis=1), tree.predict_proba(X[::40]), atol=1e-11)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(criterion="absolute_error", max_depth=4),
        DecisionTreeRegressor(monotonic_cst=[1, -1, 0, 0]),
        DecisionTreeRegressor(min_samples_split=1000),
    ],
    ids=str,
)
def test_adds_up_where_a_node_is_not_the_mean_of_its_children(model):
    X, y = real_set("iris")
    baseline, values = model.fit(X, y + 1e9).predict_contributions(X, method="shapley")
    assert_allclose(baseline + values.sum(axis=1), model.predict(X), atol=1e-5, rtol=0)


def test_several_outputs_and_one_class():
    X, y = real_set("iris")
    forest = RandomForestClassifier(3, random_state=0).fit(X, np.column_stack([y, 0 * y, y == 1]))
    for baseline, values, proba in zip(
        *forest.predict_contributions(X, "shapley"), forest.predict_proba(X), strict=True
    ):
        assert_allclose(baseline + values.sum(axis=1), proba, atol=1e-12)
    assert not DecisionTreeClassifier().fit(X, 0 * y).predict_contributions(X, "shapley")[1].any()


def test_memory_does_not_grow_with_the_rows():
    X, y = real_set("breast_cancer")
    forest, beyond_output = RandomForestClassifier(3, random_state=0).fit(X, y), []
    forest.predict_contributions(X, "shapley")
    for rows in np.tile(X, (2, 1)), np.tile(X, (40, 1)):
        tracemalloc.start()
        values = forest.predict_contributions(rows, "shapley").contributions
        beyond_output.append(tracemalloc.get_traced_memory()[1] - values.nbytes)
        tracemalloc.stop()
    assert beyond_output[1] < beyond_output[0] + 200_000


def test_refusals():
    X, y = real_set("iris")
    with pytest.raises(ValueError, match="voting='soft'"):
        RandomForestClassifier(3, voting="hard").fit(X, y).predict_contributions(X, "shapley")
    with pytest.raises(ValueError, match="'path' or 'shapley'"):
        DecisionTreeClassifier().fit(X, y).predict_contributions(X, "shap")


@pytest.mark.parametrize("method", ["path", "shapley"])
def test_one_row_needs_no_table_of_nodes_and_classes(method):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 4)), rng.integers(0, 100, 1000)
    forest = RandomForestClassifier(40, random_state=0).fit(X, y)
    forest.predict_contributions(X[:1], method)[0][:] = 0
    tracemalloc.start()
    baseline, parts = forest.predict_contributions(X[1:2], method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < forest._model.trees.n_nodes * 100 * 8 / 3
    assert_allclose(baseline + parts.sum(axis=1), forest.predict_proba(X[1:2]), atol=1e-12)
