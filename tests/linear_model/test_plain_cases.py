"""Ordinary data under every penalty: no solver raises, and only separation is warned of."""

import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from arraywood import LogisticRegression
from tests.helpers import REAL_SETS, real_set

PENALTIES = [{}, {"l1_ratio": 1}, {"l1_ratio": 0.5}]
PENALTIES += [each | {"solver": "liblinear"} for each in PENALTIES[:2]]


def messages_of(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert np.isfinite(model.fit(X, y).predict_proba(X)).all()
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("name", REAL_SETS)
def test_every_penalty_over_a_wide_grid(name, penalty, fit_intercept):
    for seed, C in enumerate(np.logspace(-9, 5, 8)):
        X, _, y, _ = train_test_split(*real_set(name), train_size=100 + 5 * seed, random_state=seed)
        y = y == y[0] if "solver" in penalty else y
        model = LogisticRegression(C=C, fit_intercept=fit_intercept, **penalty)
        assert messages_of(model, X, y) == [], C


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "penguins"])
def test_many_splits_without_a_penalty(name, fit_intercept):
    for seed in range(100 if name == "wine" else 15):
        X, _, y, _ = train_test_split(*real_set(name), random_state=seed)
        model = LogisticRegression(C=np.inf, fit_intercept=fit_intercept)
        messages = messages_of(model, X, y)
        assert len(messages) == model.separable_, seed
        assert all("separable" in each for each in messages)
        assert model.separable_ or name != "wine"


@pytest.mark.parametrize("seed", range(10))
def test_separation_by_a_tiny_difference_of_two_columns(seed):
    a, e = np.random.default_rng(seed).normal(size=(2, 100))
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegression(C=np.inf).fit(np.c_[a, a + 1e-9 * e], e > 0)


@pytest.mark.parametrize("settings", [{"solver": "liblinear"}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("n_features", [3, 150, 400])
def test_a_lasso_that_holds_every_weight_at_zero(n_features, settings):
    X = np.random.default_rng(0).normal(size=(200, n_features))
    model = LogisticRegression(l1_ratio=1, C=0.01, **settings).fit(X, np.arange(200) % 2)
    assert not model.coef_.any()
