import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification

from arraywood import LogisticRegression
from tests.helpers import real_set


def data(n_classes):
    X, y = make_classification(
        300, 4, n_informative=3, n_redundant=0, n_classes=n_classes, flip_y=0.3, random_state=1
    )
    return pd.DataFrame(X * [1, 100, 0.01, 1] + [0, 0, 0, 20], columns=list("abcd")), y


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_matches_statsmodels(n_classes, fit_intercept):
    X, y = data(n_classes)
    table = (
        LogisticRegression(C=np.inf, fit_intercept=fit_intercept).fit(X, y).summary(X, y, alpha=0.1)
    )
    design = (sm.add_constant(X) if fit_intercept else X).to_numpy()
    fit = (sm.Logit if n_classes == 2 else sm.MNLogit)(y, design).fit(disp=0)
    expected = {"coef": fit.params, "std_err": fit.bse, "z": fit.tvalues, "p_value": fit.pvalues}
    for name, values in expected.items():
        assert_allclose(table[name], values.T.ravel(), rtol=1e-4, atol=1e-12)
    assert_allclose(table[["ci_lower", "ci_upper"]], fit.conf_int(0.1).reshape(-1, 2), rtol=1e-4)
    assert_allclose(table["odds_ratio"], np.exp(table["coef"]))
    terms = ["intercept"] * fit_intercept + list("abcd")
    assert table.index.get_level_values("term").tolist() == terms * (n_classes - 1)


def test_weights_count_as_rows():
    X, y = data(2)
    weight = np.arange(300) % 3
    repeated = X.iloc[np.arange(300).repeat(weight)], y.repeat(weight)
    pd.testing.assert_frame_equal(
        LogisticRegression(C=np.inf).fit(X, y, weight).summary(X, y, weight),
        LogisticRegression(C=np.inf).fit(*repeated).summary(*repeated),
    )


@pytest.mark.filterwarnings("ignore:The classes are separable")
def test_refusals():
    X, y = data(2)
    for settings, fitted_on, message in [
        ({"C": 1}, (X, y), "penalised"),
        ({"class_weight": "balanced"}, (X, y), "Class weights"),
        ({}, (X.assign(e=X.a - 2 * X.c), y), r"rank-deficient: \['a', 'c', 'e'\]"),
        ({}, (X.assign(e=3.0), y), r"rank-deficient: \['e'\]"),
        ({}, (X, X.a > 0), "separable"),
        ({}, (X.assign(e=(y == 1) & (X.a > 1)), y), "separable"),
        ({}, real_set("iris"), "separable"),
    ]:
        with pytest.raises(ValueError, match=message):
            LogisticRegression(**{"C": np.inf} | settings).fit(*fitted_on).summary(*fitted_on)
    with pytest.raises(ValueError, match="not the optimum for this data"):
        LogisticRegression(C=np.inf).fit(X, y).summary(X[:150], y[:150])
