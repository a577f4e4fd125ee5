"""A row goes the same way in either precision, here and in other tools."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine

from arraywood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestRegressor,
    format_tree,
)
from arraywood.tree import export_graphviz, export_text
from tests.helpers import DATA, real_set

pytestmark = pytest.mark.usefixtures("each_engine")


def stump(low, high, **settings):
    return DecisionTreeClassifier(**settings).fit([[low], [high]], [0, 1])


def table(name):
    X = load_wine().data if name == "wine" else real_set(name)[0]
    return X[::2, 1:], X[::2, 0], X[1::2, 1:]


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("name", ["wine", "penguins", "diamonds", "breast_cancer"])
def test_real_rows_are_predicted_alike_in_every_form(name, kind):
    X, y, new = table(name)
    forest = kind(10, random_state=0).fit(X, y)
    leaves, narrow = forest.apply(new), new.astype(np.float32)
    assert_array_equal(forest.apply(narrow), leaves)
    assert_array_equal(forest.apply(sparse.csr_array(narrow)), leaves)
    assert_array_equal(forest.to_sklearn().apply(new), leaves)
    session = onnxruntime.InferenceSession(forest.to_onnx().SerializeToString())
    for rows in new, narrow.astype(np.float64):
        assert_array_equal(session.run(None, {"X": rows})[0], forest.predict(new))


@pytest.mark.parametrize("name", ["wine", "penguins", "diamonds"])
def test_a_table_of_decimals_gives_one_model_in_either_precision_and_any_unit(name):
    X, y, new = table(name)
    leaves = RandomForestRegressor(10, random_state=0).fit(X, y).apply(new)
    for convert in (np.float32, lambda x: x * 2.54, lambda x: x / 3 + 7):
        forest = RandomForestRegressor(10, random_state=0).fit(convert(X), y)
        assert_array_equal(forest.apply(convert(new)), leaves)


def steps(values, n_steps):
    """The floats up to so many steps on either side of some values, in their own precision."""
    near = [values]
    for _ in range(n_steps):
        near = [np.nextafter(near[0], -np.inf), *near, np.nextafter(near[-1], np.inf)]
    return np.ravel(near).astype(np.float64)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("seed", range(4))
def test_any_value_goes_as_its_float32_does(seed, splitter):
    rng = np.random.default_rng(seed)
    lows = rng.normal(size=40) * 10.0 ** rng.integers(-44, 36, 40)
    for low in [*lows, -1e-46, 0, -1, 0.5, 20250102, 20250105]:
        high = low + abs(np.spacing(np.float32(low))) * rng.choice([1, 1.4, 3, 1e3, 2e7])
        if np.float32(low) == np.float32(high):
            continue
        tree = stump(low, high, splitter=splitter, random_state=seed)
        near = steps(np.float32([low, tree.tree_.threshold[0], high]), 2)
        x = np.append(steps((near[:, None] + near).ravel() / 2, 1), [low, high])[:, None]
        assert tree.predict(x)[-2:].tolist() == [0, 1]
        assert_array_equal(tree.predict(x.astype(np.float32)), tree.predict(x))
        assert_array_equal(tree.to_sklearn().predict(x), tree.predict(x))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [10, 100, 1000])
def test_a_midpoint_goes_left(scale, dtype):
    whole = np.arange(-3000, 3000)[:, None]
    tree = DecisionTreeRegressor().fit((whole[::2] / scale).astype(dtype), whole[::2, 0])
    assert_array_equal(tree.predict((whole[1::2] / scale).astype(dtype)), whole[::2, 0])


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (0.1, 0.2, "0.1500"),
        (3500, 3501, "3500.5000"),
        (3500.1, 3500.2, "3500.1500"),
        (12345.67, 12345.68, "12345.6750"),
        (1234567, 1234570, "1234568.5000"),
        (-1000.1, 1000.3, "0.1000"),
        (20250102, 20250103, "20250102.5000"),
        (20250103, 20250104, "20250103.5000"),
    ],
)
def test_thresholds_print_as_midpoints(low, high, text):
    tree = stump(low, high)
    assert format_tree(tree).startswith(f"x0 <= {text}\n")
    assert f"<= {text}\n" in export_text(tree, decimals=4)
    assert f"<= {float(text)}\\n" in export_graphviz(tree)


def test_whole_numbers_have_scikit_learns_thresholds():
    X = pd.read_csv(DATA / "penguins.csv").dropna()
    tree = DecisionTreeRegressor().fit(X[["body_mass_g", "year"]], X["bill_length_mm"])
    assert not (tree.tree_.threshold % 0.5).any()
    assert_array_equal(tree.to_sklearn().tree_.threshold, tree.tree_.threshold)


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        ("2020-01-01", "2020-01-02", "2020-01-01 12:00"),
        ("2020-01-01 09:00", "2020-01-01 10:00", "2020-01-01 09:30"),
        ("2020-01-01", "2020-01-05", "2020-01-03"),
    ],
)
def test_dates_print_as_midpoints(low, high, text):
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"t": pd.to_datetime([low, high])}), [0, 1])
    assert format_tree(tree).startswith(f"t <= {text}\n")
