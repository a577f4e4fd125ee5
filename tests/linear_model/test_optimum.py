"""A fit is at the optimum, or says why not."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_info, threadpool_limits

from arraywood import LogisticRegression
from arraywood._logistic.curvature import Curvature
from arraywood._logistic.design import DesignMatrix
from arraywood._logistic.duality import prove
from arraywood._logistic.newton import Run, minimise
from arraywood._logistic.objective import Objective
from tests.helpers import real_set
from tests.linear_model.hard_problems import KINDS, exact_objectives, hard_problem
from tests.reference import logistic_objective


@pytest.mark.filterwarnings("ignore:The classes are separable")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_hard_problems_end_at_the_optimum(kind, seed):
    X, y, weight, settings = hard_problem(kind, seed)
    model = LogisticRegression(**settings).fit(X, y, weight)
    if model.separable_:
        assert settings["C"] == np.inf
    else:
        value, best = exact_objectives(X, y, weight, model)
        assert value <= best * (1 + 2e-8)


@pytest.mark.parametrize("seed", range(30))
def test_no_step_can_fake_a_small_gap(seed):
    rng = np.random.default_rng(seed)
    n_scores, (ridge, lasso) = rng.choice([1, 3]), rng.choice([0, 0.01], 2)
    Z = DesignMatrix(np.vstack([rng.standard_cauchy((3, 80)), np.ones(80)]))
    target, is_penalised = rng.integers(0, max(2, n_scores), 80), np.array([1, 1, 1, 0])
    penalties = ridge * is_penalised, lasso * is_penalised
    objective = Objective(Z, target, rng.dirichlet(np.ones(80)), n_scores, *penalties, True)
    optimum = minimise(objective, np.zeros((n_scores, 4)), Run(1e-7, 100)).W
    for distance in (1e-4, 1e-2, 1):
        point = objective.at(optimum + distance * rng.normal(size=optimum.shape))
        true_gap = point.value - objective.at(optimum).value
        for step in (optimum - point.W, 0 * optimum, distance * rng.normal(size=optimum.shape)):
            for n_sampled in (None, 20):
                curvature = Curvature.at(objective, point, n_sampled)
                assert prove(objective, point, curvature, step, None).gap >= true_gap


def test_two_sentinels_in_iris():
    X, y = real_set("iris")
    X = X.copy()
    X[141, 2] = X[93, 3] = 999999999
    assert logistic_objective(LogisticRegression().fit(X, y), X, y) <= 32.76


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_sentinel_among_many_weights(container, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3500)) * (rng.random((300, 3500)) < 0.02)
    X[:, 0] = rng.normal(size=300)
    y = X[:, 0] + rng.normal(size=300) > 0
    model = LogisticRegression(l1_ratio=l1_ratio)
    clean = model.fit(container(X), y).coef_
    model.fit(container(np.vstack([X, np.eye(1, 3500) * 999999999])), [*y, True])
    assert_allclose(model.coef_, clean, atol=1e-3)


def powers_of_years(degree):
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2025, 2000) * 1.0
    y = rng.logistic(size=2000) < 2 * np.sin((year - 2007) / 3)
    powers = np.arange(1, degree + 1)
    names = [f"year^{each}" for each in powers]
    return pd.DataFrame(year[:, None] ** powers, columns=names), (year[:, None] - 2007) ** powers, y


@pytest.mark.parametrize("degree", range(2, 9))
def test_powers_of_a_year_fit_as_if_centred_or_are_named(degree):
    X, centred, y = powers_of_years(degree)
    best = log_loss(y, LogisticRegression(C=np.inf).fit(centred, y).predict_proba(centred))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = LogisticRegression(C=np.inf).fit(X, y)
    if caught:
        assert degree > 4
        assert "collinear" in str(caught[0].message)
        assert "year^3" in str(caught[0].message)
    else:
        assert log_loss(y, model.predict_proba(X)) == pytest.approx(best, rel=1e-5)


def test_values_that_float64_cannot_hold_together_are_named():
    X, y = real_set("iris")
    X = pd.DataFrame(X.copy(), columns=list("abcd"))
    X.loc[141, "c"] = 1e250
    with pytest.warns(ConvergenceWarning, match=r"A few values in \['c'\]"):
        assert np.isfinite(LogisticRegression().fit(X, y).coef_).all()


def test_a_warm_start_from_other_units():
    X, y = real_set("wine")
    model = LogisticRegression(warm_start=True).fit(scale(X), y).fit(X, y)
    assert logistic_objective(model, X, y) == pytest.approx(11.08, abs=0.005)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(60))
def test_finite_input_never_raises(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 3)) * 10.0 ** rng.choice([0, 0, 0, -300, -30, 30, 300], (20, 3))
    weight = 10.0 ** rng.choice([0, 0, -200, -20, 20, 200], 20)
    settings = {"C": rng.choice([1e-300, 1, 1e300, np.inf]), "l1_ratio": rng.choice([0, 0.5, 1])}
    model = LogisticRegression(**settings, fit_intercept=bool(seed % 3))
    model.fit(sparse.csr_array(X) if seed % 4 == 0 else X, np.arange(20) % (2 + seed % 2), weight)
    assert np.isfinite(model.coef_).all()
    assert np.isfinite(model.intercept_).all()


def test_gradient_descent_says_when_it_only_crawls():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X[:, 0] + rng.normal(size=300) > 0
    X[0, 0], y[0] = 1e9, True
    with pytest.warns(ConvergenceWarning, match="too short"):
        LogisticRegression(solver="gd", max_iter=10_000, tol=1e-3).fit(X, y)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_lasso_meets_the_optimality_conditions(l1_ratio, n_classes):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((1500, 2500)) * (rng.random((1500, 2500)) < 0.004))
    y = (X @ rng.normal(size=(2500, n_classes)) + rng.gumbel(size=(1500, n_classes))).argmax(axis=1)
    model = LogisticRegression(C=10, l1_ratio=l1_ratio, tol=1e-6).fit(X, y)
    error = (model.predict_proba(X) - np.eye(n_classes)[y])[:, -len(model.coef_) :]
    slope, used = 10 * error.T @ X + (1 - l1_ratio) * model.coef_, model.coef_ != 0
    assert_allclose(slope[used], -l1_ratio * np.sign(model.coef_[used]), atol=1e-4)
    assert (abs(slope[~used]) <= l1_ratio + 1e-4).all()


def test_thread_settings_are_left_alone():
    X, y = real_set("wine")
    with threadpool_limits(2):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            models = list(pool.map(lambda _: LogisticRegression().fit(X, y), range(16)))
        assert threadpool_info() == before
    assert_allclose([model.coef_ for model in models], [models[0].coef_] * 16)
