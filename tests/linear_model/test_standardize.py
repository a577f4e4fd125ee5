import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.preprocessing import StandardScaler

from arraywood import LogisticRegression
from arraywood.parity._check import cross_check


def data(n_classes):
    X, y = make_classification(300, 6, n_informative=4, n_classes=n_classes, random_state=0)
    X[:, 0], X[:, 1], X[:, 2] = X[:, 0] > 1, 7, X[:, 2] + 50
    return X, y


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_equals_a_fit_on_scaled_columns(n_classes, l1_ratio, container):
    X, y = data(n_classes)
    weight, settings = np.arange(300) % 4 / 2, {"C": 0.1, "l1_ratio": l1_ratio, "tol": 1e-7}
    scaler = StandardScaler().fit(X, sample_weight=weight)
    scaled = LogisticRegression(**settings).fit(scaler.transform(X), y, weight)
    ours = LogisticRegression(standardize=True, **settings).fit(container(X), y, weight)
    assert_allclose(ours.coef_ * scaler.scale_, scaled.coef_, atol=1e-5)
    assert_allclose(ours.predict_proba(X), scaled.predict_proba(scaler.transform(X)), atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "settings",
    [{}, {"l1_ratio": 1}, {"fit_intercept": False}, {"solver": "liblinear"}, {"C": 1e-12}],
    ids=str,
)
def test_units_have_no_bearing(settings, container):
    X, y = data(2)
    model = LogisticRegression(standardize=True, tol=1e-7, **settings)
    expected = model.fit(X, y).predict_proba(X)
    X = container(X * [1e6, 1e-9, -1e-100, 1e100, 1, 3])
    assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-6)


def test_cross_check_puts_differences_down_to_the_setting():
    X, y = data(2)
    report = cross_check(
        LogisticRegression(C=0.01, standardize=True), X * [1, 1, 1, 0.01, 0.01, 1], y
    )
    assert report.ok
    assert "settings" in report.causes


@pytest.mark.parametrize("n_levels", [3, 200])
def test_levels_and_missing_cells_are_not_scaled(n_levels):
    X, y = data(2)
    level = [f"level {each % n_levels:03}x" for each in range(300)]
    number = pd.Series(X[:, 3] * 1000).mask(np.arange(300) % 50 == 0)
    frame = pd.DataFrame({"level": pd.Categorical(level), "number": number})
    filled = number.fillna(number.mean())
    encoded = np.column_stack([pd.get_dummies(level), filled / filled.std(ddof=0), number.isna()])
    ours = LogisticRegression(standardize=True, tol=1e-7).fit(frame, y)
    expected = LogisticRegression(tol=1e-7).fit(encoded, y)
    assert_allclose(ours.predict_proba(frame), expected.predict_proba(encoded), atol=1e-6)
