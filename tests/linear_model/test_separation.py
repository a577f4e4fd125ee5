"""Whether classes are separable is a fact about the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from arraywood import LogisticRegression
from arraywood._logistic import newton
from tests.helpers import real_set


def is_separable(X, y):
    """Maximise the sum of all margins, each held between 0 and 1."""
    Z, classes = np.column_stack([X, np.ones(len(X))]), np.eye(y.max() + 1)
    pairs = [(z, own, other) for z, own in zip(Z, y, strict=True) for other in range(len(classes))]
    A = np.array([np.kron(classes[own] - classes[other], z) for z, own, other in pairs])
    limits = np.repeat([0, 1], len(A))
    return -linprog(-A.sum(axis=0), np.vstack([-A, A]), limits, bounds=(None, None)).fun > 0.5


@pytest.mark.filterwarnings("ignore:The classes are separable")
@pytest.mark.parametrize(
    ("seed", "n_classes"),
    [
        *((seed, 2 + seed % 3) for seed in range(60)),
        *((seed, 4) for seed in (80, 172, 264, 704)),
        # Separable in one class only, or with an optimum at probabilities far below rounding.
        *[(373, 3), (376, 3), (433, 3), (567, 2), (1032, 2)],
    ],
)
def test_against_a_plain_linear_program(seed, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 3))
    X[:, 0] = X[:, 0] > 1
    y = (X @ rng.normal(size=(3, 4)) * 3 + rng.gumbel(size=(30, 4))).argmax(1)
    y = np.unique(y % n_classes, return_inverse=True)[1]
    expected = is_separable(X, y)
    for data, weight in (X, None), (sparse.csr_array(X), 10.0 ** rng.uniform(-3, 3, 30)):
        assert LogisticRegression(C=np.inf).fit(data, y, weight).separable_ == expected


def test_one_row_can_separate_and_its_column_is_named():
    y = np.repeat([0, 1, 2, 0], [1, 100, 100, 1])
    X = pd.DataFrame({"noise": np.arange(202) % 7, "rare": np.arange(202) == 201})
    X.loc[0, "noise"] = 3
    with pytest.warns(ConvergenceWarning, match=r"separable.* by \['rare'\]"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    with pytest.raises(ValueError, match=r"separable.* by \['rare'\]"):
        model.summary(X, y)


def test_columns_that_separate_only_together_are_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 5, (400, 4)), columns=list("abcd"))
    y = np.where(X.a == X.c, rng.random(400) < 0.5, X.a > X.c)
    with pytest.warns(ConvergenceWarning, match=r"by \['a', 'c'\]"):
        LogisticRegression(C=np.inf).fit(X, y)


def test_weights_do_not_separate():
    X = [
        (0.1, 1, -0.5),
        (0.2, 0, -0.9),
        (-1.1, 0, 0.8),
        (-0.9, 0, 1),
        (-1.5, 1, 1.1),
        (-0.6, 0, 0.4),
    ]
    model = LogisticRegression(C=np.inf).fit(X, [0, 0, 0, 0, 1, 1], [1, 100, 1, 100, 2000, 2000])
    assert not model.separable_
    assert not model.fit([[0], [1], [2], [3]], [0, 1, 0, 1], [1, 1, 1e-12, 1]).separable_


def test_ordinary_fits_do_not_look_for_it(monkeypatch):
    monkeypatch.setattr(newton, "separating_columns", pytest.fail)
    X, y = real_set("breast_cancer")

    assert not LogisticRegression(C=np.inf).fit(X[:, :8], y).separable_
    assert not LogisticRegression().fit(X, y).separable_


@pytest.mark.parametrize("seed", [0, 4])
def test_a_level_that_one_class_lacks_needs_no_linear_program_and_no_square_root(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    y = rng.zipf(1.5, 500) % 8
    X = np.hstack([np.eye(15)[rng.zipf(1.6, 500) % 15] for _ in range(4)])
    monkeypatch.setattr("arraywood._logistic.separation.linprog", None)
    monkeypatch.setattr("arraywood._logistic.stored.SingularValues", None)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf, tol=1e-8, max_iter=500).fit(X, y)
    nearly_free = LogisticRegression(C=1e7, tol=1e-6, max_iter=500).fit(X, y)
    assert np.abs(model.predict_proba(X) - nearly_free.predict_proba(X)).max() < 0.01
