"""What all three estimators take, and what they refuse."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier

X = pd.DataFrame({"a": [0.0, 1, 2, 8, 9, 10], "b": [1, 0, 1, 0, 1, 0]})
y = np.repeat([0, 1], 3)


@pytest.fixture(params=[DecisionTreeClassifier, RandomForestClassifier, LogisticRegression])
def model(request):
    return request.param(random_state=0)


@pytest.mark.parametrize(
    "classes",
    [
        ["no", "yes"],
        [False, True],
        [-5, 10**12],
        [1.0, 2.0],
        np.array([3, 4], dtype=object),
        np.array([b"a", b"b"]),
        np.array(["2020", "2021"], dtype="datetime64[D]"),
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        pd.array([1, 2], dtype="Int64"),
        pd.array(["a", "b"], dtype="string"),
        pd.Categorical(["a", "b"], categories=["z", "b", "a"]),
    ],
    ids=lambda classes: repr(classes)[:25],
)
def test_labels_of_any_ordinary_type(model, classes):
    labels = [classes[i] for i in y] if isinstance(classes, list) else classes[y]
    assert list(model.fit(X, labels).predict(X)) == list(labels)
    assert list(model.classes_) == list(classes)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.tolist(),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(object),
        sparse.lil_matrix,
    ],
)
def test_containers(model, convert):
    expected = model.fit(X.to_numpy(), y).predict_proba(X.to_numpy())
    data = convert(X.to_numpy())
    np.testing.assert_allclose(model.fit(data, y).predict_proba(data), expected)


def test_not_fitted(model):
    for method in ("predict", "predict_proba", "predict_log_proba"):
        with pytest.raises(NotFittedError):
            getattr(model, method)(X)
    with pytest.raises(NotFittedError):
        model.to_sklearn()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X.replace(8, np.inf), y), "infinity"),
        ((X.replace(8, np.inf).to_numpy(), y), "infinity"),
        ((sparse.csr_array(X.replace(8, np.nan)), y), "NaN"),
        ((X, [0, 0, np.nan, 1, 1, 1]), "row 2 has no label"),
        ((X, ["a", None, "a", "b", "b", "b"]), "row 1 has no label"),
        ((X, ["a", np.nan, "a", "b", "b", "b"]), "row 1 has no label"),
        ((X, pd.Series(["a", 1, "a", 1, 1, 1])), "type int, str"),
        ((X, y + 0.5), "continuous"),
        ((X, y[1:]), "inconsistent numbers of samples"),
        ((X, None), "requires y"),
        ((X["a"].to_numpy(), y), "Expected 2D array"),
        ((X[:0], y[:0]), "0 sample"),
        ((X, y, [1, 1, -1, 1, 1, 1]), "Negative values"),
        ((X, y, [1, 1, np.nan, 1, 1, 1]), "NaN"),
        ((X, y, np.zeros(6)), "zero"),
        ((X, y, np.ones(5)), "shape"),
        ((X, y, np.full(6, 1e308)), "add up to infinity"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_bad_training_data_is_named_and_the_last_fit_survives(model, data, message):
    narrow = X[["b", "a", "a"]].to_numpy()
    before = model.fit(narrow, y).predict_proba(narrow)
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
    assert_array_equal(model.predict_proba(narrow), before)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({0: -1}, "finite and >= 0"),
        ({0: 0, 1: 0}, "zero"),
        ({0: 1, 7: 1}, "not in class_weight"),
        ("even", "class_weight"),
    ],
)
def test_bad_class_weights(model, class_weight, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(class_weight=class_weight).fit(X, y)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X[["b", "a"]], "same order"),
        (X.rename(columns={"a": "c"}), "unseen at fit time"),
        (X[["a"]], "missing"),
        (X.replace(8, np.inf), "infinity"),
    ],
)
def test_bad_prediction_data(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y).predict(data)


@pytest.mark.parametrize("order", ["C", "F", "csr", "csc"])
def test_the_callers_arrays_are_never_changed(model, order):
    if len(order) == 1:
        data = np.array(X, order=order)
        buffers = [data]
    else:
        # Unsorted indices, a duplicate and a stored zero all invite tidying up in place.
        parts = (
            np.array([3.0, 1, 1, 0, 2]),
            np.array([1, 0, 0, 1, 5]),
            np.array([0, 3, 4, 4, 4, 4, 5]),
        )
        data = getattr(sparse, f"{order}_array")(parts, shape=(6, 6))
        buffers = [data.data, data.indices, data.indptr]
    labels, weight = y.copy(), np.arange(6.0)
    buffers += [labels, weight]
    copies = [buffer.copy() for buffer in buffers]
    model.set_params(class_weight="balanced").fit(data, labels, weight).predict_proba(data)
    for buffer, copy in zip(buffers, copies, strict=True):
        assert_array_equal(buffer, copy)


def test_sparse_input_is_never_made_dense(model):
    rng = np.random.default_rng(0)
    data = sparse.random_array((10_000, 50_000), density=1e-3, random_state=rng, format="csr")
    labels = data @ rng.normal(size=50_000) > 0
    small = {"max_depth": 6, "n_estimators": 3}
    model.set_params(**{name: small[name] for name in small if name in model.get_params()})
    tracemalloc.start()
    model.fit(data, labels).predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Even at one byte a cell, the dense matrix would take 500 MB.
    assert peak < 250e6


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_missing_values_do_not_hide_infinity(infinity):
    rows = np.array([[np.nan, 0], [1, 1]])
    tree = DecisionTreeClassifier().fit(rows, [0, 1])
    rows[1, 1] = infinity
    with pytest.raises(ValueError, match="infinity"):
        tree.predict(rows)
    with pytest.raises(ValueError, match="infinity"):
        tree.fit(rows, [0, 1])
