"""Each heuristic of the solvers changes the route to the optimum, and none moves it."""

from functools import cache
from itertools import product
from pkgutil import resolve_name
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_classification

from arraywood import LogisticRegression, LogisticRegressionCV, config_context
from arraywood._logistic import tuning
from arraywood._logistic.curvature import Curvature

# Some constants bear only on large tables. These settings make a small one count as large.
PRODUCTS = {"ALWAYS_STORED": 0, "MAX_STORED": 0}
UNDECIDED = {"ALWAYS_STORED": 0}
SAMPLES = {"SAMPLED_ROWS": 50, "SAMPLED_ROWS_PER_COLUMN": 3, "SMALL_HESSIAN": 0}
SCREENED = {"SCREENED_FROM": 1}
#: For each constant: another value, and the settings under which that matters.
ON_NUMPY = {
    "ALWAYS_STORED": (0, {"HESSIANS_PER_RUN": 1e3}),
    "MAX_STORED": (0, {}),
    "HESSIANS_PER_RUN": (1e3, UNDECIDED),
    "EXPECTED_PRODUCTS": (0, UNDECIDED),
    "NEAR_FACTORS": (1e4, UNDECIDED),
    "NEAR_SHARE": (1, {}),
    "STORED_ROUNDS": (3, {"SIGN_GUESSES": 0}),
    "CONJUGATE_ROUNDS": (1, PRODUCTS),
    "SIGN_GUESSES": (0, {}),
    "SCREENED_FROM": (1, {}),
    "FRESH_HESSIAN_SECONDS": (0, {}),
    "HISTORY": (1, {}),
    "LONGEST_EXTRAPOLATION": (-3, {}),
    "ADMITTED_SHARE": (1.0, {}),
    "MIN_ADMITTED": (1, SCREENED),
    "ROUND_ACCURACY": (0.3, PRODUCTS),
    "MAX_PRODUCTS": (4, PRODUCTS),
    "SAMPLED_ROWS": (100, SAMPLES),
    "SAMPLED_ROWS_PER_COLUMN": (8, SAMPLES),
    "PATH_SAMPLE_STRIDE": (2, SAMPLES),
    "SMALL_HESSIAN": (1e9, SAMPLES),
    "MAX_HESSIAN_AGE": (2, {}),
    "SHORT_STEP": (1.5, {}),
    "OUTDATED_SHARE": (0.1, {}),
    "MIN_SAMPLE_STRIDE": (100, SAMPLES),
    "SAMPLE_STEPS": (1, SAMPLES),
    "ROUGHEST_SOLVE": (0.01, PRODUCTS),
    "FINEST_SOLVE": (0.2, PRODUCTS),
    "OVERSHOT_STEP": (1.5, {}),
    "FIRST_DAMPING": (0.01, {"OVERSHOT_STEP": 1.5}),
    "LASSO_DAMPING": (0, {}),
    "EASY_STEPS": (0, {}),
    "DENSE_SHARE": (2, {}),
    "BLOCK_CELLS": (1, PRODUCTS),
    "HESSIAN_BLOCK_CELLS": (1, {}),
    "WIDE": (1, {}),
}
ON_KERNELS = {
    "SMALL_CELLS": (0, {}),
    "MOST_UNPENALISED": (0, {}),
    "MOST_ELIMINATED": (0, {}),
    "MOST_PROXIMAL_STEPS": (2, {}),
    "MOST_PASSES": (2, {}),
    "FAR_ROUGHNESS": (0, {"STEPS_PER_HESSIAN": 0}),
    "FOLD_GAP": (0, {}),
    "STEPS_PER_HESSIAN": (1e3, {}),
    "STALE_SHARE": (0, {"STEPS_PER_HESSIAN": 1e3}),
    "CLOSE_SHARE": (2, {"STEPS_PER_HESSIAN": 1e3}),
    "MOST_GROWTH": (-9, {"STEPS_PER_HESSIAN": 1e3}),
}
#: These do not choose a solver's route on a fit that has an optimum. They are tested below.
OTHERS = {"CHEAP_SQUARE_ROOT", "DENSE_TERMS", "SCORED_CELLS", "WORKER_CELLS"}
PROBLEMS = list(product([1, 0], [3, 2], [np.asarray, sparse.csr_array]))


def solved(l1_ratio, n_classes, container):
    """Return the coefficients of a single fit and of a path, all in one array."""
    X, y = make_classification(
        700, 12, n_informative=6, n_redundant=0, n_classes=n_classes, random_state=0
    )
    exact = {"tol": 1e-6, "max_iter": 500}
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio, **exact)
    search = LogisticRegressionCV(
        alphas=[100, 30, 10, 3],
        l1_ratios=[l1_ratio],
        cv=[(np.arange(600), np.arange(600, 700))],
        refit=False,
        use_legacy_attributes=False,
        **exact,
    )
    return np.append(model.fit(container(X), y).coef_, search.fit(container(X), y).coefs_paths_)


optimum = cache(solved)


def test_every_constant_is_listed():
    assert set(filter(str.isupper, vars(tuning))) == {*ON_NUMPY, *ON_KERNELS, *OTHERS}


@pytest.mark.filterwarnings("ignore:The best penalty")  # the grid is short, to be quick
@pytest.mark.parametrize("name", [*ON_NUMPY, *ON_KERNELS])
def test_a_heuristic_changes_the_route_and_not_the_optimum(name, monkeypatch):
    expected = [optimum(*each) for each in PROBLEMS]
    value, settings = (ON_NUMPY | ON_KERNELS)[name]
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "numpy" if name in ON_NUMPY else "numba")
    for setting, each in settings.items():
        monkeypatch.setattr(tuning, setting, each)
    usual = getattr(tuning, name)
    has_changed_route = False
    for problem, best in zip(PROBLEMS, expected, strict=True):
        monkeypatch.setattr(tuning, name, value)
        found = solved(*problem)
        assert_allclose(found, best, atol=1e-4)
        if not has_changed_route:
            # Another route shows in the last digits.
            monkeypatch.setattr(tuning, name, usual)
            has_changed_route = not np.array_equal(solved(*problem), found)
    assert has_changed_route


@pytest.mark.filterwarnings("ignore:The classes are separable")
def test_a_large_fit_without_an_optimum_takes_no_square_root(monkeypatch):
    X, y = make_classification(200, 6, n_redundant=0, random_state=0)
    X[:, 0], X[:, 1] = y * (np.arange(200) < 40), X[:, 2]
    monkeypatch.setattr(tuning, "EASY_STEPS", -10)
    expected = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    monkeypatch.setattr(tuning, "CHEAP_SQUARE_ROOT", 0)
    found = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    assert_allclose(found, expected, atol=1e-4)
    assert not np.array_equal(found, expected)


@pytest.mark.filterwarnings("ignore:The best penalty")  # the classes are noise
@pytest.mark.parametrize("seed", [0, 2, 3])
def test_a_lasso_that_is_slow_to_find_its_zeros_takes_no_square_root(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    levels = [np.minimum(rng.geometric(0.35, 400), 12) - 1 for _ in range(3)]
    X, y = np.hstack([np.eye(12)[each] for each in levels]), rng.integers(0, 4, 400)
    # So few rounds are to this table what the default is to one of 800 weights.
    monkeypatch.setattr(tuning, "STORED_ROUNDS", 8)
    folds = [(np.arange(350), np.arange(350, 400))]
    model = LogisticRegressionCV(l1_ratios=[1], Cs=np.logspace(0, 6, 7), cv=folds, refit=False)
    root = mock.patch.object(Curvature, "root", autospec=True, side_effect=Curvature.root)
    with config_context(engine="numpy"), root as taken:
        model.fit(X, y)
    assert not taken.called


@pytest.mark.parametrize(
    ("name", "callee"),
    [("SCORED_CELLS", "_scoring.slices"), ("WORKER_CELLS", "_cross_validation.Parallel")],
)
def test_a_size_changes_how_the_folds_are_shared_out(name, callee, monkeypatch):
    X, y = make_classification(60, 4, random_state=0)
    search = LogisticRegressionCV(alphas=[10, 1], cv=2, n_jobs=2, use_legacy_attributes=False)
    calls, scores, path = [], [], f"arraywood.linear_model.{callee}"
    for value in getattr(tuning, name), 0:
        monkeypatch.setattr(tuning, name, value)
        with mock.patch(path, wraps=resolve_name(path)) as spy, joblib.parallel_config("threading"):
            scores.append(search.fit(X, y).scores_)
        calls.append(spy.call_args)
    assert calls[0] != calls[1]
    assert_allclose(*scores, rtol=1e-12)


def test_dense_and_sparse_terms_give_the_same_model(monkeypatch):
    X = pd.DataFrame({"c": list("abcde") * 20, "x": np.arange(100.0)})
    y = np.arange(100) % 3 == 0
    expected = LogisticRegression(tol=1e-8).fit(X, y).coef_
    monkeypatch.setattr(tuning, "DENSE_TERMS", 0)
    found = LogisticRegression(tol=1e-8).fit(X, y).coef_
    assert_allclose(found, expected, atol=1e-7)
    assert not np.array_equal(found, expected)
