"""No heuristic of the solvers moves the optimum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_classification

from arraywood import LogisticRegression, LogisticRegressionCV
from arraywood._logistic import tuning

TUNINGS = {
    "products only": {"ALWAYS_STORED": 0, "MAX_STORED": 0, "MAX_PRODUCTS": 30, "WIDE": 1},
    "products first": {"ALWAYS_STORED": 0, "HESSIANS_PER_RUN": 50, "EXPECTED_PRODUCTS": 0},
    "few rounds": {"STORED_ROUNDS": 3, "CONJUGATE_ROUNDS": 3, "ROUND_ACCURACY": 0.3},
    "small working sets": {"ADMITTED_SHARE": 1.0, "MIN_ADMITTED": 1, "LASSO_DAMPING": 0},
    "small samples": {
        **{"SAMPLED_ROWS": 50, "SAMPLED_ROWS_PER_COLUMN": 3, "SMALL_HESSIAN": 0},
        **{"MIN_SAMPLE_STRIDE": 2, "SAMPLE_STEPS": 2, "SHORT_STEP": 0.9},
        **{"PATH_SAMPLE_STRIDE": 5, "RESAMPLED_SHARE": 0},
    },
    "old Hessians": {"MAX_HESSIAN_AGE": 20, "OUTDATED_SHARE": 0.5},
    "exact steps": {"ROUGHEST_SOLVE": 0.01, "FINEST_SOLVE": 1e-4, "EASY_STEPS": 0},
    "no square roots": {"EASY_STEPS": 0, "CHEAP_SQUARE_ROOT": 0},
    "much damping": {"OVERSHOT_STEP": 1.0, "FIRST_DAMPING": 1.0},
    "screened": {
        "SCREENED_FROM": 1,
        "MIN_ADMITTED": 1,
        "GRADIENT_CHANGE": 0,
    },
    "always near": {"NEAR_SHARE": 1, "NEAR_FACTORS": 1, "SIGN_GUESSES": 1, "HISTORY": 1},
    "wild warm starts": {"LONGEST_EXTRAPOLATION": -3},
    "small blocks": {"BLOCK_CELLS": 1, "HESSIAN_BLOCK_CELLS": 1, "DENSE_SHARE": 2},
}
KERNEL_TUNINGS = {
    "no Hessians": {"STEPS_PER_HESSIAN": 0, "MOST_PASSES": 5, "FAR_ROUGHNESS": 1, "FOLD_GAP": 0},
    "old Hessians": {
        "STEPS_PER_HESSIAN": 1e3,
        "STALE_SHARE": 1,
        "CLOSE_SHARE": 0,
        "MOST_GROWTH": 9,
    },
    "giving up": {"MOST_PROXIMAL_STEPS": 2},
    "few fits": {"SMALL_CELLS": 0, "MOST_UNPENALISED": 1, "MOST_ELIMINATED": 13},
}
CASES = [
    *(pytest.param("numpy", each, id=name) for name, each in TUNINGS.items()),
    *(pytest.param("numba", each, id=f"kernels, {name}") for name, each in KERNEL_TUNINGS.items()),
]


@pytest.mark.filterwarnings("ignore:The best penalty")  # the grid is short, to be quick
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("engine", "changes"), CASES)
def test_heuristics_do_not_move_the_optimum(
    engine, changes, n_classes, l1_ratio, container, monkeypatch
):
    X, y = make_classification(
        700, 12, n_informative=6, n_redundant=0, n_classes=n_classes, random_state=0
    )
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio, tol=1e-6, max_iter=300)
    expected = model.fit(container(X), y).predict_proba(X)
    folds = [(np.arange(600), np.arange(600, 700))]
    search = LogisticRegressionCV(
        alphas=[100, 30, 10, 3],
        l1_ratios=[l1_ratio],
        cv=folds,
        tol=1e-6,
        max_iter=300,
        use_legacy_attributes=False,
    )
    expected_paths = search.fit(container(X), y).coefs_paths_
    monkeypatch.setenv("ARRAYWOOD_ENGINE", engine)
    for setting, value in changes.items():
        monkeypatch.setattr(tuning, setting, value)
    assert_allclose(search.fit(container(X), y).coefs_paths_, expected_paths, atol=1e-4)
    assert_allclose(model.fit(container(X), y).predict_proba(X), expected, atol=1e-5)


def test_dense_and_sparse_terms_give_the_same_model(monkeypatch):
    X = pd.DataFrame({"c": list("abcde") * 20, "x": np.arange(100.0)})
    y = np.arange(100) % 3 == 0
    expected = LogisticRegression(tol=1e-8).fit(X, y).coef_
    monkeypatch.setattr(tuning, "DENSE_TERMS", 0)
    assert_allclose(LogisticRegression(tol=1e-8).fit(X, y).coef_, expected, atol=1e-7)
