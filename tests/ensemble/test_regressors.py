import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.inspection import partial_dependence
from sklearn.metrics import r2_score

from arraywood import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestRegressor
from tests.helpers import assert_same_forest, real_set

X, y = load_diabetes(return_X_y=True)
KINDS = [RandomForestRegressor, ExtraTreesRegressor]


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_on_one_column_the_forest_is_scikit_learns(criterion):
    rng = np.random.default_rng(0)
    x = rng.permutation(400)[:, None] / 4
    target = rng.gamma(1 + x[:, 0])
    settings = {"criterion": criterion, "min_samples_leaf": 3, "oob_score": True, "random_state": 0}
    ours = RandomForestRegressor(25, **settings).fit(x, target)
    theirs = sklearn.ensemble.RandomForestRegressor(25, **settings).fit(x, target)
    assert_allclose(ours.predict(x), theirs.predict(x))
    assert_allclose(ours.oob_prediction_, theirs.oob_prediction_)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_)


@pytest.mark.parametrize("kind", [*KINDS, ExtraTreesClassifier])
def test_held_out_score_is_level_with_scikit_learns(kind):
    data, target = real_set("digits") if kind is ExtraTreesClassifier else (X, y)
    ours, theirs = (
        np.mean(
            [
                each(50, random_state=seed)
                .fit(data[::2], target[::2])
                .score(data[1::2], target[1::2])
                for seed in range(4)
            ]
        )
        for each in (kind, getattr(sklearn.ensemble, kind.__name__))
    )
    assert ours == pytest.approx(theirs, abs=0.02)


def test_a_row_in_every_bag_is_left_out_of_the_score():
    weight = np.append(400, np.ones(len(y) - 1))
    with pytest.warns(UserWarning, match="1 rows were drawn by every tree"):
        forest = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y, weight)
    assert np.isnan(forest.oob_prediction_[0])
    assert forest.oob_score_ == r2_score(y[1:], forest.oob_prediction_[1:])


@pytest.mark.parametrize("kind", KINDS)
def test_members_warm_start_and_conversion(kind):
    data, Y = X.astype(np.float32), np.column_stack([y, y[::-1]])
    forest = kind(3, warm_start=True, random_state=0).fit(data, Y)
    forest.set_params(n_estimators=6).fit(data, Y)
    assert_same_forest(forest, kind(6, random_state=0).fit(data, Y), data)
    assert_allclose(forest.predict(data), np.mean([tree.predict(data) for tree in forest], axis=0))
    twin = forest.to_sklearn()
    assert type(twin) is getattr(sklearn.ensemble, kind.__name__)
    assert_allclose(twin.predict(data), forest.predict(data))
    assert_allclose(twin.feature_importances_, forest.feature_importances_)
    baseline, contributions = forest.predict_contributions(data)
    assert_allclose(baseline + contributions.sum(axis=1), forest.predict(data))


@pytest.mark.parametrize("method", ["auto", "recursion", "brute"])
def test_partial_dependence_is_scikit_learns(method):
    forest = RandomForestRegressor(5, random_state=0).fit(X, y)
    grid = {2: np.float32([-0.0501, 0.0302]), 8: np.float32([-0.0203, 0.0404])}
    ours, theirs = (
        partial_dependence(each, X.astype(np.float32), [2, 8], method=method, custom_values=grid)
        for each in (forest, forest.to_sklearn())
    )
    assert_allclose(ours["average"], theirs["average"])


def test_partial_dependence_on_levels():
    frame = pd.DataFrame({"c": list("abc") * 20, "x": np.arange(60.0)})
    forest = RandomForestRegressor(5, random_state=0).fit(frame, [1, 9, 4] * 20)
    result = partial_dependence(forest, frame, ["c"], categorical_features=["c"])
    assert_allclose(result["average"], [[1, 9, 4]])


@pytest.mark.parametrize("scoring", [None, "r2", "neg_mean_absolute_error"])
def test_permutation_importance(scoring):
    forest = RandomForestRegressor(20, random_state=0).fit(X, y)
    importance = forest.oob_permutation_importance(X, y, scoring=scoring)["mean"]
    assert set(importance.nlargest(2).index) == {"x2", "x8"}
    with pytest.raises(ValueError, match="training data"):
        forest.oob_permutation_importance(X, y[::-1])


def slow_quantiles(forest, X_train, y_train, weight, X_new, quantiles):
    """Meinshausen's definition, row by row."""
    train_leaves, order, rows = forest.apply(X_train), y_train.argsort(), []
    for leaves in forest.apply(X_new):
        shared = (train_leaves == leaves) * weight[:, None]
        share = (shared / shared.sum(axis=0)).mean(axis=1)[order]
        rows.append(
            [y_train[order][(share.cumsum() >= q - 1e-12) & (share > 0)][0] for q in quantiles]
        )
    return rows


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "weight", [np.ones(300), np.arange(300) % 4 / 3], ids=["plain", "weighted"]
)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bisection_from", [0, 1, 10**6])
def test_plain_quantiles_follow_the_definition(
    bisection_from, kind, weight, container, monkeypatch
):
    monkeypatch.setattr("arraywood._cart.tuning.BLOCK_PAIRS", 2000)
    monkeypatch.setattr("arraywood._cart.tuning.BISECTION_LEAF_ROWS", bisection_from)
    quantiles = [0.5, 0, 0.05, 0.25, 1]
    forest = kind(10, min_samples_leaf=4, keep_targets=True, random_state=0)
    forest.fit(container(X[:300]), y[:300], weight)
    expected = slow_quantiles(forest, X[:300], y[:300], weight, X[300:], quantiles)
    found = forest.predict_quantiles(container(X[300:]), quantiles, calibrated=False)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_samples_leaf", [1, 10])
def test_intervals_cover_noise_that_varies(min_samples_leaf, kind):
    rng = np.random.default_rng(0)
    data = rng.random((8000, 5))
    target = 3 * data[:, 1] + (0.2 + 2 * data[:, 0]) * rng.normal(size=8000)
    forest = kind(min_samples_leaf=min_samples_leaf, keep_targets=True, random_state=0)
    low, high = (
        forest.fit(data[:3000], target[:3000]).predict_quantiles(data[3000:], [0.05, 0.95]).T
    )
    is_inside, is_noisy = (low <= target[3000:]) & (target[3000:] <= high), data[3000:, 0] > 0.5
    assert is_inside.mean() == pytest.approx(0.9, abs=0.02)
    # An interval of one width for all rows would cover 81% of the noisy half.
    assert is_inside[is_noisy].mean() > (0.85 if min_samples_leaf == 1 else 0.83)
    assert (high - low)[is_noisy].mean() > 1.5 * (high - low)[~is_noisy].mean()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_level_holds_where_leaves_have_few_distinct_rows(kind, is_weighted):
    rng = np.random.default_rng(0)
    data = rng.integers(0, 12, (9000, 3))
    target = np.exp(data[:, 0] / 10 + rng.normal(size=9000) / 2)
    weight = rng.uniform(0.5, 2, 4000) if is_weighted else None
    forest = kind(40, keep_targets=True, random_state=0).fit(data[:4000], target[:4000], weight)
    levels = np.array([0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1])
    found = forest.predict_quantiles(data[4000:], levels)
    assert_allclose((target[4000:, None] <= found).mean(axis=0), levels, atol=0.025)
    plain = forest.predict_quantiles(data[4000:], [0.05, 0.95], calibrated=False)
    assert ((plain[:, 0] <= target[4000:]) & (target[4000:] <= plain[:, 1])).mean() < 0.8

    fine = forest.predict_quantiles(data[4000:4200], np.linspace(0, 1, 401))
    assert (np.diff(fine) >= 0).all()
    assert target[:4000].min() <= fine.min() <= fine.max() <= target[:4000].max()
    assert_array_equal(forest.predict_quantiles(data[4000:], 0.25)[:, 0], found[:, 3])
    back = pickle.loads(pickle.dumps(forest))
    assert_array_equal(back.predict_quantiles(data[4000:], levels), found)


@pytest.mark.filterwarnings("ignore:There are too few rows")
@pytest.mark.parametrize("n_rows", [1, 2, 9, 11, 30])
@pytest.mark.parametrize("kind", KINDS)
def test_quantiles_of_tiny_tables_are_in_order(kind, n_rows):
    forest = kind(3, keep_targets=True, random_state=0).fit(X[:n_rows], y[:n_rows])
    assert (np.diff(forest.predict_quantiles(X, [0.1, 0.5, 0.9])) >= 0).all()


def test_quantiles_of_several_outputs_and_refusals():
    forest = RandomForestRegressor(4, random_state=0).fit(X, np.column_stack([y, -y]))
    with pytest.raises(ValueError, match="keep_targets=True"):
        forest.predict_quantiles(X, [0.5])
    forest.set_params(keep_targets=True).fit(X, np.column_stack([y, -y]))
    extremes = forest.predict_quantiles(X, [0, 1], calibrated=False)
    assert_array_equal(extremes[:, 0], -extremes[:, 1, ::-1])
    with pytest.raises(ValueError, match="from 0 to 1"):
        forest.predict_quantiles(X, [5, 95])
    del forest.estimators_[0]
    with pytest.raises(ValueError, match="edited"):
        forest.predict_quantiles(X, [0.5])
