"""Data and comparisons that several test files use."""

from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets

ROOT = Path(__file__).parents[1]
DATA = ROOT / "data"
REAL_SETS = ("iris", "wine", "breast_cancer", "digits", "penguins", "diamonds", "flights")


def penguins():
    frame = pd.read_csv(DATA / "penguins.csv")
    return frame.drop(columns="species"), frame["species"]


@cache
def real_set(name):
    """A numeric matrix without missing cells, and its labels."""
    if name == "penguins":
        X, y = penguins()
        X = X.fillna(X.median(numeric_only=True))
    elif name in ("diamonds", "flights"):
        X = pd.read_csv(DATA / f"{name}.csv.xz").sample(1500, random_state=0)
        y = X.pop("cut" if name == "diamonds" else "late")
        X = X.drop(columns=["dest"], errors="ignore")
    else:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    X, y = pd.get_dummies(X).to_numpy(dtype=float), np.array(y.tolist())
    X.flags.writeable = y.flags.writeable = False
    return X, y


def awkward_data(seed, n_rows=40, missing=False, n_classes=None):
    """Small data full of ties: repeated, binary, constant, mostly zero and duplicate columns."""
    rng = np.random.default_rng(seed)
    makers = [
        lambda: rng.normal(size=n_rows),
        lambda: rng.integers(-2, 3, n_rows),
        lambda: rng.integers(0, 2, n_rows),
        lambda: rng.normal(size=n_rows).round(1) * (rng.random(n_rows) < 0.3),
        lambda: rng.integers(1, 9, n_rows) * (rng.random(n_rows) < 0.3),
        lambda: np.full(n_rows, 3),
    ]
    X = np.column_stack([makers[i]() for i in rng.integers(0, 6, 4)]).astype(float)
    X = np.column_stack([X, X[:, 0]])
    y = rng.integers(0, n_classes or rng.integers(2, 5), n_rows)
    y[X[:, 1] > 0.5] = 0
    y[:2] = 0, 1
    if missing:
        X[rng.random(X.shape) < 0.15] = np.nan
    return X, y


def assert_same_tree(ours, theirs, weights=True):
    ours, theirs = ours.tree_, theirs.tree_
    for name in ("children_left", "children_right", "feature"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)
    # Ours has moved to the highest number with the same float32, which scikit-learn's has not.
    precision = np.float64 if type(ours) is type(theirs) else np.float32
    assert_array_equal(precision(ours.threshold), precision(theirs.threshold))
    assert_allclose(ours.value, theirs.value, rtol=1e-12, atol=1e-15)
    if weights:
        assert_array_equal(ours.n_node_samples, theirs.n_node_samples)
        assert_allclose(ours.weighted_n_node_samples, theirs.weighted_n_node_samples, rtol=1e-12)


def assert_same_forest(ours, theirs, X):
    assert len(ours) == len(theirs)
    assert_array_equal(
        *(getattr(each, "predict_proba", each.predict)(X) for each in (ours, theirs))
    )
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_array_equal(ours.feature_importances_, theirs.feature_importances_)


def forbid_numpy(monkeypatch):
    """Make a test fail if the NumPy engine does any job."""

    def working_on(job, on_kernels):
        assert on_kernels, job
        return nullcontext()

    monkeypatch.setattr("arraywood._jit.engines.working_on", working_on)
