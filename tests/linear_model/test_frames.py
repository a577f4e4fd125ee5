"""Text and categorical columns give the fit of a one-hot pipeline."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from arraywood import LogisticRegression, load, save
from arraywood.parity import assert_parity
from arraywood.parity._check import cross_check


def loans(n_classes=2, n_towns=4):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "home": rng.choice(["RENT", "OWN", "MORTGAGE"], 600),
            "town": pd.Categorical(rng.integers(0, n_towns, 600)),
            "income": rng.lognormal(10, 1, 600),
        }
    )
    score = (X.home == "RENT") - X.income / 4e4 + rng.logistic(size=600)
    return X, pd.qcut(score, n_classes, labels=False).to_numpy()


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize(("n_classes", "n_towns"), [(2, 4), (3, 80)])
def test_equals_a_one_hot_pipeline(settings, n_classes, n_towns):
    X, y = loans(n_classes, n_towns)
    X.loc[::9, "home"] = np.nan
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["home", "town"]), remainder="passthrough")
    ours = LogisticRegression(tol=1e-7, **settings).fit(X, y)
    piped = make_pipeline(columns, LogisticRegression(tol=1e-7, **settings)).fit(X, y)
    new = X.assign(home=X.home.replace("OWN", "BOAT"))
    assert_allclose(ours.predict_proba(new), piped.predict_proba(new), atol=1e-6)
    assert_allclose(ours.coef_, piped[-1].coef_, atol=1e-5)
    assert ours.terms_[:5].tolist() == [
        *("home[MORTGAGE]", "home[OWN]", "home[RENT]", "home[missing]", "town[0]")
    ]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_unpenalised_fit_has_reference_levels(fit_intercept):
    X, y = loans()
    table = LogisticRegression(C=np.inf, fit_intercept=fit_intercept).fit(X, y).summary(X, y)
    formula = "y ~ home + town + income" + " - 1" * (not fit_intercept)
    fit = smf.logit(formula, X.assign(y=y, home=X.home.astype(object))).fit(disp=0)
    names = [name.replace("T.", "").replace("Intercept", "intercept") for name in fit.params.index]
    assert table.index.tolist() == names
    assert_allclose(table[["coef", "std_err"]], np.column_stack([fit.params, fit.bse]), rtol=1e-5)
    assert_allclose(table[["odds_ratio_lower", "odds_ratio_upper"]], np.exp(fit.conf_int()), 1e-5)


def test_an_ordered_category_is_measured_from_its_first_level():
    X, y = loans()
    X["home"] = pd.Categorical(X.home, ["NONE", "RENT", "MORTGAGE", "OWN"], ordered=True)
    terms = LogisticRegression(C=np.inf).fit(X[["home"]], y).terms_
    assert terms.tolist() == ["home[MORTGAGE]", "home[OWN]"]


def test_polars_dates_and_digit_text():
    X, y = loans()
    X = X.drop(columns="town").assign(day=pd.date_range("2020-01-01", periods=600))
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    other = pl.from_pandas(X.assign(income=X.income.map(repr)))
    assert_allclose(LogisticRegression().fit(other, y).predict_proba(other), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_add_up_to_the_scores(n_classes):
    X, y = loans(n_classes, 40)
    model = LogisticRegression().fit(X, y)
    baseline, parts = model.predict_contributions(X)
    assert parts.shape == (600, 3) + (3,) * (n_classes == 3)
    assert_allclose(baseline + parts.sum(axis=1), model.decision_function(X), atol=1e-12)
    assert_allclose(parts.mean(axis=0), 0, atol=1e-12)
    income = np.outer(X.income - X.income.mean(), model.coef_[:, -1])
    assert_allclose(parts[:, 2], income.squeeze(), atol=1e-12)


def with_holes(X):
    return X.assign(income=X.income.where(X.index % 7 != 5))


@pytest.mark.parametrize("columns", [["income"], ["income", "home"]])
@pytest.mark.parametrize("C", [1, np.inf])
def test_a_missing_number_takes_the_mean_and_a_term(C, columns, tmp_path):
    X, y = loans()
    X, weight = with_holes(X)[columns], np.arange(len(y)) % 3
    known = X.income.notna()
    filled = X.fillna({"income": np.average(X.income[known], weights=weight[known])})
    filled["income[missing]"] = ~known * 1.0
    ours, plain = (LogisticRegression(C=C, tol=1e-7).fit(each, y, weight) for each in (X, filled))
    assert ours.terms_.tolist() == plain.terms_.tolist()
    expected = plain.predict_proba(filled)
    save(ours, tmp_path / "model")
    for model in ours, load(tmp_path / "model"):
        assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    assert_allclose(ours.predict_proba(X.iloc[5].to_dict() | {"income": None}), expected[5:6])
    baseline, parts = ours.predict_contributions(X)
    assert_allclose(baseline + parts.sum(axis=1), ours.decision_function(X), atol=1e-12)
    if np.isinf(C):
        assert_allclose(ours.summary(X, y, weight), plain.summary(filled, y, weight), rtol=1e-6)
    with pytest.raises(ValueError, match=r"missing numbers|categorical"):
        ours.to_sklearn()


@pytest.mark.parametrize("columns", [["income"], ["home", "income"]])
def test_a_column_that_was_complete_takes_the_mean_alone(columns):
    X, y = loans()
    model, holed = LogisticRegression().fit(X[columns], y), with_holes(X)[columns]
    expected = model.predict_proba(holed.fillna({"income": X.income.mean()}))
    assert_allclose(model.predict_proba(holed), expected)
    assert cross_check(LogisticRegression(), X[columns], y, holed).ok
    assert cross_check(LogisticRegression(), holed, y).ok


def test_a_plain_array_refuses_missing_numbers():
    X, y = loans()
    whole, holed = X[["income"]].to_numpy(), with_holes(X)[["income"]].to_numpy()
    with pytest.raises(ValueError, match=r"NaN, in the columns \[0\]"):
        LogisticRegression().fit(holed, y)
    with pytest.raises(ValueError, match=r"NaN, in the columns \[0\]"):
        LogisticRegression().fit(whole, y).predict(holed)


def test_summary_needs_the_weights_of_the_fit():
    X, y = loans()
    model = LogisticRegression(C=np.inf).fit(X, y, np.full(600, 100))
    with pytest.raises(ValueError, match="sample_weight of the fit"):
        model.summary(X, y)


def test_storing_and_cross_checking(tmp_path):
    X, y = loans()
    model = LogisticRegression(C=np.inf).fit(X, y)
    save(model, tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(copy.summary(X, y), model.summary(X, y))
        assert_allclose(copy.predict_contributions(X)[1], model.predict_contributions(X)[1])
    assert assert_parity(model, X, y).reference.predict(X).shape == (600,)
    with pytest.raises(ValueError, match=r"cannot represent.*\['home', 'town'\]"):
        model.to_sklearn()


def belts():
    rng = np.random.default_rng(0)
    level = rng.choice(["none", "belted", "airbag"], 900, p=[0.05, 0.5, 0.45])
    X = pd.DataFrame({"belt": level, "speed": rng.normal(size=900)})
    return X, rng.random(900) < np.where(level == "airbag", 0.9, 0.1)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("unseen", ["rope", None])
def test_without_a_penalty_an_unseen_level_scores_as_the_mean_row(unseen, fit_intercept):
    X, y = belts()
    model = LogisticRegression(C=np.inf, fit_intercept=fit_intercept).fit(X, y)
    row = {"belt": unseen, "speed": X["speed"].mean()}
    assert model.decision_function(row) == pytest.approx(model.decision_function(X).mean())
    assert model.predict_contributions(row).contributions == pytest.approx(0, abs=1e-12)


def test_the_reference_is_the_first_declared_level_that_has_weight():
    X, y = belts()
    X["belt"] = pd.Categorical(X["belt"], ["unused", "none", "belted", "airbag"])
    model = LogisticRegression(C=np.inf)
    assert model.fit(X, y).terms_.tolist() == ["belt[belted]", "belt[airbag]", "speed"]
    weight = (X["belt"] != "none").to_numpy() * 1.0
    expected = model.fit(X[weight > 0], y[weight > 0]).summary(X[weight > 0], y[weight > 0])
    pd.testing.assert_frame_equal(model.fit(X, y, weight).summary(X, y, weight), expected)


def test_c_of_one_beside_alpha_is_refused_and_the_default_is_not():
    X, y = belts()
    both = LogisticRegression(C=1.0, alpha=5)
    for same in both, clone(both), pickle.loads(pickle.dumps(both)):
        with pytest.raises(ValueError, match="either alpha or C"):
            same.fit(X, y)
    expected = LogisticRegression(C=0.2).fit(X, y).coef_
    model = LogisticRegression(alpha=5)
    for same in clone(model), pickle.loads(pickle.dumps(model)), type(model)(**model.get_params()):
        assert_allclose(same.fit(X, y).coef_, expected)


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_importances_are_the_spread_of_the_contributions(n_classes, C):
    X, y = loans(n_classes)
    X = with_holes(X).assign(home=X.home.where(X.index % 9 > 0))
    model = LogisticRegression(C=C).fit(X, y)
    variance = model.predict_contributions(X).contributions.var(axis=0).reshape(3, -1).sum(axis=1)
    assert_allclose(model.column_importances_, np.sqrt(variance))
    selector = SelectFromModel(
        model, threshold="median", importance_getter="column_importances_"
    ).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["home", "income"]
    kept = selector.set_output(transform="pandas").transform(X.dropna())
    pd.testing.assert_frame_equal(kept, X.dropna()[["home", "income"]])
    assert not hasattr(LogisticRegression().fit(X[["town"]].to_numpy(), y), "column_importances_")


def test_columns_of_numbers_stand_beside_their_coefficients():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("abc"))
    y = X @ [1, -2, 3] + rng.logistic(size=2000) > 0
    model = LogisticRegression().fit(X.assign(a=X.a.where(X.index % 50 > 0)), y)
    assert model.terms_.tolist() == ["a", "b", "c", "a[missing]"]
    assert dict(zip(X.columns, model.coef_[0].round(), strict=False)) == {"a": 1, "b": -2, "c": 3}
