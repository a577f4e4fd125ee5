"""shap's own explainers on our models: right, or refused with the way out."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.preprocessing import scale

from arraywood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    LogisticRegression,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.helpers import penguins, real_set

MODELS = [
    DecisionTreeClassifier(class_weight="balanced"),
    DecisionTreeRegressor(criterion="absolute_error"),
    ExtraTreeClassifier(),
    ExtraTreeRegressor(max_leaf_nodes=9),
    RandomForestClassifier(8, tie_break="first_seen"),
    RandomForestRegressor(8, monotonic_cst=[1, 0, 0, 0]),
    ExtraTreesClassifier(8, feature_sampling="tree"),
    ExtraTreesRegressor(8, criterion="poisson"),
]
RNG = np.random.default_rng(0)
# With one decimal, many new rows lie exactly on a midpoint.
X = RNG.normal(size=(400, 4)).round(1)
y = (X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=400)).clip(0, 2).round()
HOLED = np.where(RNG.random(X.shape) < 0.1, np.nan, X)


def fitted(model, X):
    return clone(model).set_params(random_state=0).fit(X[:150], y[:150])


def output(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("X", [X, pd.DataFrame(HOLED, columns=list("abcd"))], ids=["full", "holed"])
@pytest.mark.parametrize("model", MODELS, ids=lambda each: type(each).__name__)
def test_the_values_are_our_own(model, X):
    model = fitted(model, X)
    baseline, expected = model.predict_contributions(X, "shapley")
    for explainer in shap.TreeExplainer(model), shap.Explainer(model):
        found = explainer(X)
        assert_allclose(found.values, expected, atol=1e-12)
        assert_allclose(found.base_values[0], baseline, atol=1e-12)
    interactions = shap.TreeExplainer(model).shap_interaction_values(X[:20])
    assert_allclose(interactions.sum(axis=2), expected[:20], atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", MODELS, ids=lambda each: type(each).__name__)
def test_with_background_data(model, dtype):
    model, background = fitted(model, X), X[150:250].astype(dtype)
    found = shap.TreeExplainer(model, background)(X[250:])
    assert_allclose(found.base_values[0], output(model, background).mean(axis=0), atol=1e-12)
    assert_allclose(found.base_values + found.values.sum(axis=1), output(model, X[250:]), atol=1e-6)


def test_a_regressor_with_several_outputs():
    model = RandomForestRegressor(4).fit(X[:, :2], X[:, 2:])
    expected = model.predict_contributions(X[:, :2], "shapley").contributions
    assert_allclose(shap.TreeExplainer(model).shap_values(X[:, :2]), expected, atol=1e-12)


def frame(**columns):
    return pd.DataFrame({"x": X[:, 0], **columns})


MISREAD = {
    "levels": (frame(a=np.where(X[:, 1] > 0, "p", "q")), y),
    "ordered": (frame(a=pd.Categorical(y * 10, [20, 0, 10], ordered=True)), y),
    "dates": (frame(a=pd.date_range("2020-01-01", periods=400)), y),
    "text": (frame(a=[f"${each}" for each in range(400)]), y),
    "seconds": (1.7e9 + np.arange(400.0)[:, None], y),
    "huge": (X * 1e60, y),
    "outputs": (X, np.c_[y, y > 0]),
}


def assert_refused(model):
    with pytest.warns(UserWarning, match="predict_contributions"):  # noqa: SIM117
        with pytest.raises(TypeError, match="predict_contributions"):
            shap.TreeExplainer(model)
    with pytest.warns(UserWarning, match="predict_contributions"), pytest.raises(TypeError):
        shap.Explainer(model)


@pytest.mark.parametrize("case", MISREAD)
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
def test_what_shap_would_misread_is_refused(kind, case):
    assert_refused(kind(max_depth=6, random_state=0).fit(*MISREAD[case]))


def test_hard_votes_are_refused_for_as_long_as_they_are_set():
    forest = RandomForestClassifier(4).fit(X, y)
    shap.TreeExplainer(forest)
    assert_refused(forest.set_params(voting="hard"))
    assert_refused(pickle.loads(pickle.dumps(forest)))
    with pytest.raises(ValueError, match="counts votes"):
        _ = forest.estimators_[0].tree_.missing_go_to_left
    expected = forest.set_params(voting="soft").predict_contributions(X, "shapley").contributions
    assert_allclose(shap.TreeExplainer(forest).shap_values(X), expected, atol=1e-12)


def test_one_split_that_float32_cannot_make_does_not_shut_a_large_forest_out():
    x = np.arange(4000.0)
    x[2000] = x[1999] + 5e-5
    assert np.float32(x[2000]) == np.float32(x[1999])
    forest = RandomForestRegressor(3, bootstrap=False).fit(x[:, None], x > x[1999])
    values = shap.TreeExplainer(forest).shap_values(x[:, None])
    expected = forest.predict_contributions(x[:, None], "shapley").contributions
    assert np.count_nonzero(~np.isclose(values, expected)) == 1


def test_the_view_of_the_nodes_can_still_be_copied():
    view = DecisionTreeClassifier().fit(X, y).tree_
    for copied in copy.copy(view), copy.deepcopy(view), pickle.loads(pickle.dumps(view)):
        assert type(copied) is type(view)
        assert_array_equal(copied.apply(X), view.apply(X))


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_the_linear_explainer(name):
    X, y = real_set(name)
    model = LogisticRegression().fit(X := scale(X), y)
    found = shap.Explainer(model, shap.maskers.Independent(X, len(X)))(X)
    assert_allclose(found.values, model.predict_contributions(X).contributions, atol=1e-9)


@pytest.mark.parametrize("handle_unknown", ["ignore", "error"])
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, LogisticRegression])
def test_the_row_of_zeros_with_which_tools_ask_whether_a_model_is_fitted(kind, handle_unknown):
    X, y = penguins()
    X = X.assign(seen=pd.date_range("2020-01-01", periods=len(X)))
    model = kind(handle_unknown=handle_unknown).fit(X, y)
    assert model.predict(np.zeros((1, X.shape[1])))[0] in model.classes_
    with pytest.warns(UserWarning, match="names"), pytest.raises(ValueError, match="levels like"):
        model.predict(np.ones((1, X.shape[1])))
