import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.datasets import make_classification

from arraywood import LogisticRegression
from benchmarks import p_values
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
    monkeypatch.setattr("arraywood._logistic.errors._GRADIENT_CELLS", 100)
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
        ({"groups": np.arange(5)}, "one label for each"),
        ({"groups": ["a"] * 300}, "at least two groups"),
        ({"groups": ["a", "b", None] * 100}, "groups is missing in 100 rows"),
    ],
)
def test_bad_kinds_of_errors(options, message):
    X, y = data(2)
    with pytest.raises(ValueError, match=message):
        LogisticRegression(C=np.inf).fit(X, y).summary(X, y, **options)


def summary(X, y, weight=None, **options):
    model = LogisticRegression(C=np.inf, tol=1e-6).fit(X, y, weight)
    return model.summary(X, y, weight, **options)


def test_the_printed_table_says_whose_odds_it_has():
    X, y = data(3)
    assert "odds of good;" in str(summary(X, np.where(y > 0, "good", "bad")))
    assert "odds against a;" in str(summary(X, np.array(list("abc"))[y]))


@pytest.mark.parametrize(("step", "unit"), [("30D", "year"), ("h", "day"), ("min", "hour")])
def test_a_date_has_a_unit_that_can_be_read(step, unit):
    X, y = data(2)
    seen = pd.Series(pd.date_range("2020", periods=300, freq=step))
    length = pd.Timedelta({"year": "365.25D", "day": "1D", "hour": "1h"}[unit])
    dated, plain = (summary(X.assign(t=t), y) for t in (seen, (seen - pd.Timestamp(0)) / length))
    assert dated.index[-1] == f"t[per {unit}]"
    assert_allclose(dated, plain, rtol=1e-5)


@pytest.mark.parametrize("cov_type", ["nonrobust", "robust"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_columns_that_are_missing_in_the_same_rows(n_classes, cov_type):
    X, y = data(n_classes)
    is_missing = X.index % 4 == 0
    X.loc[is_missing, ["a", "c"]] = np.nan
    table = summary(X, y, cov_type=cov_type)
    plain = summary(X.fillna(X.mean()).assign(gap=is_missing * 1.0), y, cov_type=cov_type)
    terms, plain_terms = (each.index.get_level_values("term") for each in (table, plain))
    is_open = terms.str.endswith("[missing]")
    assert table[is_open].isna().all(axis=None)
    assert_allclose(table[~is_open], plain[plain_terms != "gap"], rtol=1e-4)
    assert table.attrs == pytest.approx(plain.attrs)


@pytest.mark.filterwarnings("ignore:The classes are separable")
@pytest.mark.parametrize("column", ["a", "kind"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_missing_cell(n_classes, column):
    X, y = data(n_classes)
    X["kind"] = np.resize(["p", "q"], 300)
    complete = summary(X[1:], y[1:])
    X.loc[0, column] = None
    table = summary(X, y)
    assert_allclose(table.dropna(), complete, rtol=1e-3, atol=1e-5)
    assert set(table.drop(complete.index).index.get_level_values("term")) == {f"{column}[missing]"}
    with pytest.raises(ValueError, match=r"separable.*\['e'\]"):
        summary(X.assign(e=(y == 1) & (X.b > 100)), y)


def test_even_groups_have_students_t():
    X, y = data(2)
    groups = np.arange(300) % 10
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}, "use_t": True}
    fit = sm.Logit(y, sm.add_constant(X)).fit(disp=0, **options)
    table = summary(X, y, groups=groups)
    assert (table["df"] == 9).all()
    assert_allclose(table["p_value"], 2 * stats.t.sf(abs(fit.tvalues), 9), rtol=1e-4)
    assert_allclose(table["ci_upper"], fit.params + stats.t.isf(0.025, 9) * fit.bse, rtol=1e-4)


def test_groups_that_are_a_column_give_no_error_for_it():
    X, y = data(2)
    site = np.resize(list("pqrs"), 300)
    with pytest.raises(ValueError, match="No error can be estimated"):
        summary(pd.DataFrame({"site": site}), y, groups=site)
    with pytest.warns(UserWarning, match=r"No error can be estimated for \['site\[q\]'"):
        table = summary(X[["a"]].assign(site=site), y, groups=site)
    assert table["p_value"].dropna().index.tolist() == ["a"]


@pytest.mark.parametrize(
    "case",
    [
        ("nonrobust", "40 rows"),
        ("robust", "100 rows, very unequal weights"),
        ("cluster", "2 groups"),
        ("cluster", "5 groups of very unequal sizes"),
        ("cluster", "4 groups, half of them treated"),
        ("cluster", "50 groups"),
    ],
    ids=str,
)
def test_noise_is_called_significant_about_once_in_twenty(case):
    found = p_values.p_values(case[0], p_values.CASES[case], 300)
    assert np.isnan(found).mean() < 0.03
    # The upper limit is three standard errors above 5%. Fewer means a cautious test.
    assert 0 < (found < 0.05).mean() < 0.088
