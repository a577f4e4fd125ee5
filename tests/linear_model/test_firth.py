"""Firth's estimates, against closed forms and a slow maximisation of their definition."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from scipy.special import expit, log_expit
from sklearn.exceptions import ConvergenceWarning

import arraywood
from arraywood import LogisticRegression
from arraywood._logistic import firth
from arraywood.parity import assert_parity, cross_check
from tests.helpers import penguins


def separated(seed, n_rows=40, n_columns=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 0] = np.arange(n_rows) < 7
    y = rng.random(n_rows) < expit(X[:, 1] * (1 + 9 * (seed % 2)) - 1)
    return X, y | (X[:, 0] > 0)


def penalised_likelihood(coef, X, y):
    X = np.column_stack([np.ones(len(X)), X])
    scores = X @ coef
    information = X.T * expit(scores) * expit(-scores) @ X
    return log_expit(np.where(y, scores, -scores)).sum() + np.linalg.slogdet(information)[1] / 2


def highest(X, y, start, place=None, value=None):
    def loss(free):
        return -penalised_likelihood(free if place is None else np.insert(free, place, value), X, y)

    found = optimize.minimize(loss, start if place is None else np.delete(start, place), tol=1e-9)
    return -found.fun, found.x


@pytest.mark.parametrize("counts", [(14, 6, 20, 0), (5, 0, 0, 5), (900, 3, 80, 1)])
def test_a_two_by_two_table_gains_half_a_count_in_each_cell(counts):
    X, y = np.array([[0], [0], [1], [1]]), np.array([0, 1, 0, 1])
    a, b, c, d = np.add(counts, 0.5)
    for data in (X, y, counts), (X.repeat(counts, axis=0), y.repeat(counts)):
        model = LogisticRegression(firth=True).fit(*data)
        assert model.coef_[0, 0] == pytest.approx(np.log(a * d / b / c), abs=1e-6)
        assert model.intercept_[0] == pytest.approx(np.log(b / a), abs=1e-6)
        assert (model.solver_, model.separable_) == ("firth", False)


@pytest.mark.parametrize("seed", range(6))
def test_the_estimates_limits_and_tests_follow_the_definition(seed):
    X, y = separated(seed)
    table = LogisticRegression(firth=True).fit(X, y).summary(X, y, alpha=0.1)
    best, coef = highest(X, y, np.zeros(4))
    assert_allclose(table["coef"], coef, atol=1e-4)
    for place, row in enumerate(table.itertuples()):
        lost = [
            2 * (best - highest(X, y, coef, place, at)[0]) for at in (row.ci_lower, row.ci_upper, 0)
        ]
        assert_allclose(lost[:2], stats.chi2.ppf(0.9, 1), atol=1e-4)
        assert row.p_value == pytest.approx(stats.chi2.sf(lost[2], 1), rel=1e-3)
        assert row.ci_lower < row.coef < row.ci_upper
    terms = np.column_stack([np.ones(len(X)), X])
    information = terms.T * expit(terms @ coef) * expit(-terms @ coef) @ terms
    assert_allclose(table["std_err"], np.linalg.inv(information).diagonal() ** 0.5, rtol=1e-3)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("shape", [(30, 20), (300, 5), (12, 30)])
def test_it_converges_whatever_the_units_and_the_container(shape, seed):
    X, y = separated(seed, *shape)
    scale = 10.0 ** np.random.default_rng(seed).integers(-8, 8, shape[1])
    expected = LogisticRegression(firth=True).fit(X, y).decision_function(X)
    for other in (X + 1000) * scale, sparse.csr_array(X):
        found = LogisticRegression(firth=True).fit(other, y).decision_function(other)
        assert_allclose(found, expected, atol=1e-3)


def test_a_frame_with_a_level_of_one_class_and_missing_cells():
    X, y = separated(0, 80)
    frame = pd.DataFrame({"site": np.where(X[:, 0], "b", "a"), "u": X[:, 1], "v": X[:, 2]})
    frame.loc[[30, 31], ["u", "v"]] = np.nan
    with pytest.warns(ConvergenceWarning, match="firth=True"):
        plain = LogisticRegression(C=np.inf).fit(frame, y)
    with pytest.raises(ValueError, match="firth=True"):
        plain.summary(frame, y)
    model, file = LogisticRegression(firth=True).fit(frame, y), io.BytesIO()
    table = model.summary(frame, y)
    assert 0 < table.loc["site[b]", "ci_lower"] < table.loc["site[b]", "ci_upper"] < 20
    assert table["coef"].isna().tolist() == [False] * 4 + [True] * 2
    arraywood.save(model, file)
    assert_array_equal(arraywood.load(io.BytesIO(file.getvalue())).summary(frame, y), table)
    assert assert_parity(model, frame, y).no_twin


def test_the_cross_check_notices_other_estimates(monkeypatch):
    maximise = firth.Firth.maximise

    def too_large(*arguments):
        solution = maximise(*arguments)
        return solution._replace(W=1.1 * solution.W)

    monkeypatch.setattr(firth.Firth, "maximise", too_large)
    assert "from Firth's" in cross_check(LogisticRegression(firth=True), *separated(0)).faults[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({name: 0.5}, "place of a penalty") for name in ("C", "alpha", "l1_ratio")),
        ({"penalty": "l2"}, "place of a penalty"),
        ({"solver": "gd"}, "solver of its own"),
    ],
)
def test_other_penalties_and_solvers_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(firth=True, **settings).fit(*separated(0))


def test_what_it_cannot_do_is_named(monkeypatch):
    X, y = separated(0)
    model = LogisticRegression(firth=True, C=np.inf).fit(X, y)
    with pytest.raises(ValueError, match="no groups"):
        model.summary(X, y, groups=np.arange(40) % 8)
    with pytest.raises(ValueError, match="not the optimum"):
        model.summary(X, y[::-1])
    with pytest.raises(ValueError, match="3 classes"):
        model.fit(X, np.arange(40) % 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model.set_params(max_iter=2).fit(X, y)
    monkeypatch.setattr(firth, "MAX_TERMS", 3)
    with pytest.raises(ValueError, match="limited to 3 terms"):
        model.fit(X, y)


@pytest.mark.parametrize("species", ["Gentoo", "Chinstrap"])
def test_wholly_separated_classes_converge_and_have_every_limit(species):
    X, y = penguins()
    X, y = X[complete := X["bill_depth_mm"].notna()], y[complete] == species
    model = LogisticRegression(firth=True).fit(X, y)
    assert model.n_iter_[0] < 60
    table = model.summary(X, y)
    assert ((table["ci_lower"] < table["coef"]) & (table["coef"] < table["ci_upper"])).all()
