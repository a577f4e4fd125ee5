"""``as_explanation=True`` gives what shap's own explainer would, and its plots take it."""

import sys

import numpy as np
import pandas as pd
import pytest
import shap
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from arraywood import (
    DecisionTreeClassifier,
    LogisticRegression,
    LogisticRegressionCV,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.helpers import penguins

X, SPECIES = penguins()
X = X.assign(seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.index % 9, "D"))
NUMBERS = X.select_dtypes("number").fillna(0).astype(np.float32)
IS_MALE = X["sex"] == "male"


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(10, random_state=0).fit(X, SPECIES)


@pytest.mark.parametrize(
    ("kind", "y"), [(RandomForestClassifier, SPECIES), (RandomForestRegressor, IS_MALE * 1.0)]
)
def test_it_equals_the_explainers(kind, y):
    model = kind(5, random_state=0).fit(NUMBERS, y)
    ours = model.predict_contributions(NUMBERS, as_explanation=True)
    theirs = shap.TreeExplainer(model.to_sklearn())(NUMBERS)
    assert ours.feature_names == theirs.feature_names
    for field in ("values", "base_values", "data"):
        assert getattr(ours, field).shape == getattr(theirs, field).shape
        assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-12)


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (DecisionTreeClassifier(), SPECIES, "predict_proba"),
        (RandomForestRegressor(3), NUMBERS.iloc[:, :2], "predict"),
        (LogisticRegression(standardize=True), SPECIES, "decision_function"),
        (LogisticRegressionCV(alphas=[10, 1], standardize=True), IS_MALE, "decision_function"),
    ],
)
@pytest.mark.parametrize("n_rows", [1, 3, X.shape[1], 50])
def test_the_parts_add_up(model, y, method, n_rows):
    rows = X[:n_rows]
    found = model.fit(X, y).predict_contributions(rows, as_explanation=True)
    total = found.base_values + found.values.sum(axis=1)
    assert_allclose(total, getattr(model, method)(rows), atol=1e-12)
    assert found[0].feature_names == list(X.columns)


def test_classes_and_columns_are_taken_by_name(forest):
    found = forest.predict_contributions(X, as_explanation=True)
    values = forest.predict_contributions(X, "shapley").contributions
    assert_array_equal(found[:, :, "Gentoo"].values, values[:, :, 2])
    assert_array_equal(found[:, :, "Gentoo"][:, "island"].values, values[:, 0, 2])


def test_the_path_method_can_be_asked_for(forest):
    found = forest.predict_contributions(X, "path", as_explanation=True)
    assert_array_equal(found.values, forest.predict_contributions(X).contributions)


def test_a_dict_shows_its_own_cells(forest):
    row = X.iloc[0].to_dict() | {"island": "Atlantis", "sex": None, "seen": "2020-01-03"}
    found = forest.predict_contributions(row, as_explanation=True)
    shown, data = (dict(zip(X, each[0], strict=True)) for each in (found.display_data, found.data))
    assert (shown["island"], shown["sex"]) == ("Atlantis", "missing")
    assert str(shown["seen"]) == "2020-01-03"
    assert shown["seen"] == data["seen"] == pytest.approx(2020 + 2 / 365, abs=1 / 365)
    assert shown["body_mass_g"] == data["body_mass_g"] == row["body_mass_g"]
    assert np.isnan(data["island"])


def test_several_outputs_of_a_classifier_give_a_list():
    given = sparse.csr_array(NUMBERS.to_numpy())
    tree = DecisionTreeClassifier().fit(given, np.column_stack([SPECIES, X["island"]]))
    found = tree.predict_contributions(given, as_explanation=True)
    assert [each.output_names for each in found] == [list(each) for each in tree.classes_]
    assert_array_equal(found[1].data, NUMBERS)


def test_the_data_is_a_copy():
    given = NUMBERS.to_numpy(float)
    tree = DecisionTreeClassifier().fit(given, SPECIES)
    assert not np.shares_memory(tree.predict_contributions(given, as_explanation=True).data, given)


@pytest.mark.filterwarnings("ignore:::shap")
@pytest.mark.parametrize(
    ("plot", "part", "label"),
    [
        ("waterfall", 200, "Biscoe"),
        ("waterfall", 200, "2020-01-03"),
        ("bar", 200, "Biscoe"),
        ("scatter", (slice(None), "seen"), "seen"),
        ("bar", slice(None), "flipper_length_mm"),
        ("beeswarm", slice(None), "island"),
        ("scatter", (slice(None), "island"), "Torgersen"),
        ("scatter", (slice(None), "body_mass_g"), "body_mass_g"),
    ],
)
def test_plots_show_real_names(forest, plot, part, label):
    gentoo = forest.predict_contributions(X, as_explanation=True)[:, :, "Gentoo"]
    getattr(shap.plots, plot)(gentoo[part], show=False)
    texts = [each.get_text() for each in pyplot.gcf().findobj(pyplot.Text)]
    pyplot.close("all")
    assert any(label in text for text in texts)


def test_without_shap_the_error_says_how_to_get_it(forest, monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match="pip install shap"):
        forest.predict_contributions(X, as_explanation=True)
