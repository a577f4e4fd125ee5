import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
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


@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cov_type", ["nonrobust", "robust", "cluster"])
def test_each_kind_of_errors_matches_statsmodels(cov_type, n_classes, container, monkeypatch):
    monkeypatch.setattr("arraywood._logistic.inference._SAMPLE_CELLS", 100)
    X, y = data(n_classes)
    groups = np.arange(300) % 23 if cov_type == "cluster" else None
    model = LogisticRegression(C=np.inf).fit(container(X), y)
    table = model.summary(container(X), y, cov_type=cov_type, groups=groups)
    theirs = (sm.Logit if n_classes == 2 else sm.MNLogit)(y, sm.add_constant(X).to_numpy())
    options = {} if groups is None else {"cov_kwds": {"groups": groups}}
    fit = theirs.fit(disp=0, cov_type="HC0" if cov_type == "robust" else cov_type, **options)
    assert_allclose(table["std_err"], fit.bse.T.ravel(), rtol=1e-5)
    expected = {
        "log_likelihood": fit.llf,
        "null_log_likelihood": fit.llnull,
        "aic": fit.aic,
        "bic": fit.bic,
    }
    assert table.attrs == pytest.approx({"cov_type": cov_type, "n_observations": 300, **expected})
    assert f"{cov_type} errors" in str(table)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_survey_weights_get_the_sandwich_in_any_unit(unit):
    X, y = data(2)
    weight = np.random.default_rng(0).lognormal(size=300) * (np.arange(300) > 9)
    table = LogisticRegression(C=np.inf).fit(X, y, weight * unit).summary(X, y, weight * unit)
    theirs = sm.GLM(
        y[10:], sm.add_constant(X)[10:], sm.families.Binomial(), var_weights=weight[10:]
    )
    assert table.attrs["cov_type"] == "robust"
    assert_allclose(table["std_err"], theirs.fit(cov_type="HC0").bse, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC3"}, "cov_type must be one of"),
        ({"cov_type": "cluster"}, "needs groups"),
        ({"cov_type": "robust", "groups": np.arange(300)}, "no other cov_type"),
        ({"groups": np.arange(5)}, "must have the shape"),
        ({"groups": ["a"] * 300}, "at least two groups"),
        ({"groups": ["a", "b", None] * 100}, "no missing values"),
    ],
)
def test_bad_kinds_of_errors(options, message):
    X, y = data(2)
    with pytest.raises(ValueError, match=message):
        LogisticRegression(C=np.inf).fit(X, y).summary(X, y, **options)
