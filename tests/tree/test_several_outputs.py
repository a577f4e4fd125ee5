"""A leaf holds each output's own mean or median, whatever the sizes of the other targets."""

import io
import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arraywood import DecisionTreeRegressor, RandomForestRegressor, load, save

pytestmark = pytest.mark.usefixtures("each_engine")
CRITERIA = ["squared_error", "poisson", "absolute_error"]


def test_a_rate_beside_a_large_amount():
    tree = DecisionTreeRegressor().fit([[0], [0]], [[0, 0.001], [1e14, 0.003]])
    assert_allclose(tree.predict([[0]]), [[5e13, 0.002]], rtol=1e-15)


def test_a_median_beside_an_outlier():
    tree = DecisionTreeRegressor(criterion="absolute_error").fit([[0]] * 3, [-1e14, 0.001, 0.003])
    assert tree.predict([[0]]) == 0.001


def exact_centre(y, weight, criterion):
    if criterion != "absolute_error":
        weight = list(map(Fraction, weight))
        return float(sum(Fraction(a) * b for a, b in zip(y, weight, strict=True)) / sum(weight))
    order = y.argsort()
    running = weight[order].cumsum()
    return y[order][
        [running.searchsorted(running[-1] / 2, side) for side in ("left", "right")]
    ].mean()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("seed", range(6))
def test_every_leaf_of_every_output(seed, splitter, criterion):
    rng = np.random.default_rng(seed)
    sizes = [[1e12, 1e-3], [1, 1e16], [1e-300, 1e299, 1], 10.0 ** rng.integers(-30, 30, 11)][
        seed % 4
    ]
    X, Y = rng.normal(size=(120, 3)), rng.random((120, len(sizes))) * sizes
    Y[rng.random(Y.shape) < 0.1] = 0
    weight = rng.random(120) if seed % 2 else np.ones(120)
    tree = DecisionTreeRegressor(criterion=criterion, splitter=splitter, min_samples_leaf=7)
    leaf = tree.set_params(random_state=seed).fit(X, Y, weight).apply(X)
    assert tree.get_n_leaves() > 1
    for rows in (leaf == each for each in np.unique(leaf)):
        expected = [exact_centre(y, weight[rows], criterion) for y in Y[rows].T]
        assert_allclose(tree.predict(X[rows])[0], expected, rtol=1e-13)
    save(tree, file := io.BytesIO())
    for stored in load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(tree)):
        assert_array_equal(stored.predict(X), tree.predict(X))


def test_poisson_takes_no_small_count_for_zero():
    tree = DecisionTreeRegressor(criterion="poisson").fit([[0], [1], [2]], [0, 1e-3, 1e18])
    assert tree.get_n_leaves() == 2


def test_save_refuses_what_load_would(tmp_path):
    forest = RandomForestRegressor(2).fit([[0], [1]], [0, 1])
    forest._model.trees.values.deviation[0] = np.nan
    with pytest.raises(ValueError, match=r"would not load: .* not finite"):
        save(forest, tmp_path / "model")
    assert not list(tmp_path.iterdir())
