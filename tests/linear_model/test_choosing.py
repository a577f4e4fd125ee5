"""A grid from the data, the rule of one standard error, and a grid that ends too soon."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import make_classification

import arraywood
from arraywood import LogisticRegression, LogisticRegressionCV, plot_path
from arraywood.parity import assert_parity

X, y = make_classification(200, 12, n_informative=4, n_redundant=0, flip_y=0.2, random_state=0)
PLAIN = {"use_legacy_attributes": False, "cv": 3}


@pytest.mark.parametrize("form", ["plain", "standardised", "sparse", "classes", "no intercept"])
def test_the_first_strength_just_holds_every_weight_at_zero(form):
    data = sparse.csr_array(X * (X > 0)) if form == "sparse" else X * np.logspace(-1, 1, 12)
    labels, weight = y + (X[:, 0] > 1) * (form == "classes"), 1 + np.arange(200) % 3
    settings = {"standardize": form == "standardised", "fit_intercept": form != "no intercept"}
    model = LogisticRegressionCV(alphas="auto", l1_ratios=[1], **PLAIN, **settings)
    alphas = model.fit(data, labels, weight).alphas_
    assert_allclose(alphas, np.geomspace(alphas[0], alphas[-1], 100))
    # Only columns of unlike sizes take it further down.
    is_alike = form in ("standardised", "sparse")
    assert (
        alphas[-1] == pytest.approx(alphas[0] * 1e-4) if is_alike else alphas[-1] < 1e-4 * alphas[0]
    )
    for factor, has_weights in (1.001, False), (0.99, True):
        single = LogisticRegression(alpha=factor * alphas[0], l1_ratio=1, **settings)
        assert single.fit(data, labels, weight).coef_.any() == has_weights


def test_the_grid_follows_the_units_and_each_new_table():
    model = LogisticRegressionCV(alphas="auto", l1_ratios=[1], **PLAIN)
    alpha, proba = model.fit(X, y).alpha_, model.predict_proba(X)
    assert model.fit(X * 1e6, y).alpha_ == pytest.approx(alpha * 1e6)
    assert_allclose(model.predict_proba(X * 1e6), proba, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_grid_reaches_the_columns_beside_a_date(l1_ratio):
    plain = pd.DataFrame(X).add_prefix("x")
    dated = plain.assign(day=pd.date_range("2020", periods=200))
    model = LogisticRegressionCV(alphas="auto", l1_ratios=[l1_ratio], **PLAIN)
    without, beside = (model.fit(each, y).alphas_[-1] for each in (plain, dated))
    assert beside == pytest.approx(without, rel=0.5)
    assert np.count_nonzero(model.coef_) > 1


def test_a_grid_from_the_data_is_stored_and_converted():
    model, file = LogisticRegressionCV(alphas="auto", **PLAIN), io.BytesIO()
    with pytest.raises(ValueError, match="Fit the model first"):
        arraywood.to_sklearn(model)
    arraywood.save(model.fit(pd.DataFrame(X), y), file)
    assert model.alphas_[-1] < model.alpha_ < model.alphas_[0]
    assert_array_equal(arraywood.load(io.BytesIO(file.getvalue())).alphas_, model.alphas_)
    assert_allclose(model.to_sklearn().predict_proba(X), model.predict_proba(X))


def test_one_standard_error_takes_the_strongest_penalty_near_the_best():
    alphas = np.random.default_rng(0).permutation(np.geomspace(50, 0.1, 25))
    best, simple = (
        LogisticRegressionCV(alphas=alphas, l1_ratios=[0.9, 1], rule=rule, **PLAIN).fit(X, y)
        for rule in ("best", "1se")
    )
    scores = best.scores_[:, [0.9, 1].index(best.l1_ratio_)]
    at_best = scores[:, alphas == best.alpha_].ravel()
    assert simple.alpha_ == alphas[scores.mean(axis=0) >= at_best.mean() - stats.sem(at_best)].max()
    assert np.count_nonzero(simple.coef_) < np.count_nonzero(best.coef_)
    labels = [each.get_text() for each in plot_path(simple)[1].get_legend().get_texts()]
    pyplot.close("all")
    assert f"best: alpha {best.alpha_:.3g}" in labels
    assert f"within one error: alpha {simple.alpha_:.3g}" in labels
    with pytest.raises(ValueError, match="refit=True"):
        simple.set_params(refit=False).fit(X, y)


def test_the_cross_check_names_the_rule_and_takes_the_grid(monkeypatch):
    monkeypatch.setattr("arraywood.linear_model._cross_validation._AUTOMATIC_STRENGTHS", 12)
    report = assert_parity(LogisticRegressionCV(alphas="auto", rule="1se", **PLAIN), X, y)
    assert report.settings["rule"] == ("1se", "best")
    assert "alphas" not in report.settings


@pytest.mark.parametrize(
    ("alphas", "end"),
    [
        ([1e4, 1e3, 100], "weakest"),
        (np.geomspace(300, 100, 60), "weakest"),
        ([0.01, 0.1, 1], "strongest"),
    ],
)
def test_a_grid_that_ends_while_the_score_rises_is_reported(alphas, end):
    data = np.hstack([X, np.random.default_rng(0).normal(size=(200, 60 * (end == "strongest")))])
    with pytest.warns(UserWarning, match=f"is the {end} that was tried"):
        LogisticRegressionCV(alphas=alphas, **PLAIN).fit(data, y)


def test_a_score_that_has_levelled_off_is_not_reported():
    model = LogisticRegressionCV(alphas=[1e-6, 1e-5, 1e-4], **PLAIN).fit(X, y)
    assert model.alpha_ in (1e-6, 1e-4)
