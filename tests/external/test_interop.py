"""shap: right through ``to_sklearn``, and otherwise right or refusing."""

import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose
from sklearn.preprocessing import scale

from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier
from tests.helpers import real_set


@pytest.fixture(params=["breast_cancer", "wine"])
def data(request):
    X, y = real_set(request.param)
    return scale(X).astype(np.float32), y


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(20)], ids=str)
def test_tree_explainer(model, data):
    X, y = data
    explainer = shap.TreeExplainer(model.fit(X[::2], y[::2]).to_sklearn())
    total = explainer.expected_value + explainer.shap_values(X).sum(axis=1)
    assert_allclose(total, model.predict_proba(X), atol=1e-9)
    with pytest.raises((TypeError, ValueError)):
        shap.TreeExplainer(model)


def test_linear_explainer(data):
    X, y = data
    model = LogisticRegression().fit(X, y)
    for each in model, model.to_sklearn():
        explainer = shap.LinearExplainer(each, X)
        total = explainer.expected_value + explainer.shap_values(X).sum(axis=1)
        assert_allclose(total, model.decision_function(X), atol=1e-4)
