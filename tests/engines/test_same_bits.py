"""Both engines give the same models and predictions, to the bit, under random options."""

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1

import arraywood
from arraywood import config_context
from arraywood._cart.compiled import tuning
from tests.helpers import forbid_numpy

ESTIMATORS = [name for name in arraywood.__all__ if name.endswith(("Classifier", "Regressor"))]
OPTIONS = {
    "splitter": ["best", "random"],
    "max_depth": [1, 5],
    "min_samples_split": [5, 0.1],
    "min_samples_leaf": [2, 7, 0.2],
    "min_weight_fraction_leaf": [0.003, 0.1],
    "max_features": [1, 3, 0.95, None],
    "max_leaf_nodes": [2, 9, 40],
    "min_impurity_decrease": [1e-4, 0.005],
    "ccp_alpha": [0.002],
    "class_weight": ["balanced"],
    "categorical_split": ["best"],
    "bootstrap": [True, False],
    "feature_sampling": ["tree"],
    "voting": ["hard"],
    "tie_break": ["first_seen"],
}


def random_column(rng, n_rows):
    return [
        lambda: rng.normal(size=n_rows),
        lambda: rng.normal(size=n_rows).round(1),
        lambda: rng.integers(0, 2, n_rows),
        lambda: rng.integers(-3, 4, n_rows),
        lambda: rng.zipf(1.4, n_rows) % 300,
        lambda: rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.2),
        lambda: rng.integers(0, 20, n_rows) * 1e6,
        lambda: np.full(n_rows, 2),
    ][rng.integers(8)]()


def random_case(seed, sizes=(5, 40, 300, 1500)):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    n_rows, n_features = pick(*sizes), pick(1, 4, 7, 22)
    X = np.column_stack([random_column(rng, n_rows) for _ in range(n_features)]).astype(
        pick("f4", "f8")
    )
    X[:, -1] = X[:, 0] if rng.random() < 0.3 else X[:, -1]
    signal = np.sin(X[:, 0]) + (X[:, -1] > 0) + pick(0, 0.1, 2) * rng.normal(size=n_rows)
    model = getattr(arraywood, pick(*ESTIMATORS))(random_state=seed)
    if is_classifier(model):
        y = (
            (signal * 3).astype(int) % pick(2, 3, 6)
            if rng.random() < 0.9
            else rng.integers(0, 50, n_rows)
        )
        model.set_params(criterion=pick("gini", "gini", "entropy"))
    else:
        y = pick(signal, signal.round(), signal + 1e9, signal * 1e-200, np.exp(5 * signal))
        if rng.random() < 0.3:
            y = np.abs(y) + (np.arange(n_rows) == 0)
            model.set_params(criterion="poisson")
        elif rng.random() < 0.4:
            model.set_params(criterion="absolute_error")
    n_outputs = pick(1, 1, 1, 1, 2, 3, 9)
    if n_outputs > 1:
        others = (
            pick(rng.permutation(y), y[X[:, 0].argsort()], np.full_like(y, y[0]))
            for _ in range(1, n_outputs)
        )
        y = np.column_stack([y, *others])
    weight = pick(
        *(None, None, rng.integers(1, 4, n_rows), rng.random(n_rows)),
        *(10 ** rng.uniform(-25, 5, n_rows), rng.integers(1, 100_000, n_rows)),
    )
    known = model.get_params()
    settings = {
        name: pick(*OPTIONS[name]) for name in OPTIONS if name in known and rng.random() < 0.2
    }
    if "n_estimators" in known:
        settings |= {"n_estimators": 3, "oob_score": settings.get("bootstrap", known["bootstrap"])}
        settings["oob_score"] &= n_outputs == 1
        if is_classifier(model) and rng.random() < 0.2:
            settings["class_weight"] = "balanced_subsample"
    form = pick("dense", "missing", "levels", "missing levels", "sparse")
    if "missing" in form:
        X[rng.random(X.shape) < pick(0.02, 0.3)] = np.nan
    if "levels" in form:
        settings["categorical_features"] = rng.random(n_features) < 0.6
    if n_outputs == 1 and rng.random() < 0.3:
        is_free = settings.get("categorical_features", np.zeros(n_features, bool))
        settings["monotonic_cst"] = rng.integers(-1, 2, n_features) * ~is_free
        y = y % 2 if is_classifier(model) else y
    X_new = np.vstack([X, rng.permuted(X, axis=0) + rng.integers(0, 2, X.shape)])
    container = sparse.csr_array if form == "sparse" else np.asarray
    return model.set_params(**settings), (container(X), y, weight), container(X_new)


def outcome(engine, model, data, X_new):
    with config_context(engine=engine):
        model = clone(model).fit(*data)
        predict = getattr(model, "predict_proba", model.predict)
        state = model.__getstate__()
        return state, predict(X_new), predict(X_new[:1]), model.predict(X_new), model.apply(X_new)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning:sklearn")
@pytest.mark.parametrize("seed", range(900))
def test_random_options(seed, monkeypatch):
    case = random_case(seed)
    expected = outcome("numpy", *case)
    forbid_numpy(monkeypatch)
    monkeypatch.setattr("arraywood._cart.tuning.LEVEL_CELLS_PER_ROW", 10**6)
    assert_equal(outcome("numba", *case), expected)


TUNINGS = {
    "sorting only": {"PAIRS_UP_TO": 0, "HISTOGRAM_FROM": 10**6, "FEW_KEYS": 2, "FEW_CLASSES": 0},
    "few bins everywhere": {
        **{"PAIRS_UP_TO": 0, "HISTOGRAM_FROM": 3, "BINS_PER_ROOT": 1.0, "MAX_BINS": 9},
        **{"MAX_HISTOGRAM_CLASSES": 3, "MAX_HISTOGRAM_OUTPUTS": 2, "MAX_LOGARITHMS": 5},
    },
    "little memory": {
        **{"KEPT_RANKS": 100, "ROUTE_CELLS": 500, "FIRST_NODES": 0},
        **{"CELLS_PER_CALL": 1000, "LARGE_NODE": 99, "CHAINS_FROM": 0},
    },
    "small chunks": {
        **{"CHUNK_CELLS_PER_NODE": 0, "MIN_CHUNK_ROWS": 3, "CHUNK_NODES": 0},
        **{"ROUTE_PAIRS": 5, "ROUTE_STEPS": 1, "CHAINS_FROM": 0},
    },
}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning:sklearn")
@pytest.mark.parametrize("seed", range(1000, 1060))
@pytest.mark.parametrize("name", TUNINGS)
def test_tuning_is_invisible(name, seed, monkeypatch):
    for setting, value in TUNINGS[name].items():
        monkeypatch.setattr(tuning, setting, value)
    case = random_case(seed)
    assert_equal(outcome("numba", *case), outcome("numpy", *case))


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "ExtraTreeRegressor"])
def test_more_ranks_than_sixteen_bits_hold(name):
    X = np.random.default_rng(0).normal(size=(70_000, 2))
    case = getattr(arraywood, name)(max_depth=4, random_state=0), (X, X.sum(axis=1) > 0), X[:99]
    assert_equal(outcome("numba", *case), outcome("numpy", *case))


@pytest.mark.parametrize("n_jobs", [2, 5])
def test_threads_grow_the_same_forest(n_jobs):
    X = np.random.default_rng(0).normal(size=(3000, 5))
    forest, data = arraywood.RandomForestRegressor(11, random_state=0), (X, X[:, 0] * X[:, 1])
    expected = outcome("numpy", forest, data, X)[1:]
    assert_equal(outcome("numba", forest.set_params(n_jobs=n_jobs), data, X)[1:], expected)


@pytest.mark.parametrize("missing_share", [0, 0.1])
@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_large_noisy_nodes(name, missing_share):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6000, 3)), rng.integers(0, 2, 6000)
    X[rng.random(X.shape) < missing_share] = np.nan
    trees = []
    for engine in ("numba", "numpy"):
        with arraywood.config_context(engine=engine):
            trees.append(getattr(arraywood, name)(random_state=0).fit(X, y).tree_)
    assert_equal(trees[0].feature, trees[1].feature)
    assert_equal(trees[0].threshold, trees[1].threshold)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("seed", range(6))
def test_weights_that_fade_to_nothing(seed, criterion):
    X, y = make_friedman1(2000, noise=1, random_state=seed)
    tree = arraywood.DecisionTreeRegressor(criterion=criterion)
    case = tree, (X, np.abs(y), 0.95 ** np.arange(2000)), X[:99]
    assert_equal(outcome("numba", *case), outcome("numpy", *case))


@pytest.mark.parametrize("seed", range(20))
def test_poisson_on_levels_that_have_only_zeros(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [6, 40], (300, 2))
    y = rng.poisson(rng.exponential(size=40)[X[:, 1]] ** 3 * (X[:, 0] > 1) / 3)
    settings = {"criterion": "poisson", "min_samples_leaf": 1 + seed % 3, "random_state": 0}
    case = arraywood.RandomForestRegressor(3, categorical_features=[0, 1], **settings), (X, y), X
    assert_equal(outcome("numba", *case), outcome("numpy", *case))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("n_outputs", [2, 20, 140])
def test_many_outputs(n_outputs, criterion):
    rng = np.random.default_rng(n_outputs)
    X = np.column_stack([random_column(rng, 900) for _ in range(6)])
    y = np.sin(X @ rng.normal(size=(6, n_outputs))) + rng.normal(size=(900, n_outputs))
    X[rng.random(X.shape) < 0.05] = np.nan
    kind = arraywood.RandomForestRegressor
    if criterion == "gini":
        kind, y = arraywood.RandomForestClassifier, y > 1
    case = kind(2, random_state=0), (X, y), X
    assert_equal(outcome("numba", *case), outcome("numpy", *case))


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "ExtraTreeRegressor"])
@pytest.mark.parametrize("seed", range(20))
def test_thresholds_between_awkward_floats(seed, name):
    rng = np.random.default_rng(seed)
    centres = [0, 5e-324, 1e-45, 1e-38, 0.1, 0.35, 1, 2**24, 3.4028234e38, 1e39, 1.7e308, np.nan]
    x = rng.choice(rng.choice(centres, 1 + seed), 60) * rng.choice([-1, 1], 60)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.where(rng.random(60) < 0.5, np.spacing(x), np.spacing(np.float32(x)) / 2)
        x = x + np.nan_to_num(steps, posinf=0, neginf=0) * rng.integers(-2, 3, 60)
    case = getattr(arraywood, name)(random_state=0), (x[:, None], rng.random(60)), x[:, None]
    assert_equal(outcome("numba", *case), outcome("numpy", *case))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "view",
    [
        *(lambda X: X[:, :-1], lambda X: X[::2, 1::2], lambda X: X[::-1], np.asfortranarray),
        lambda X: np.broadcast_to(X[:, :1], X.shape),
    ],
)
def test_views_of_a_larger_table(view, dtype):
    X = view(np.random.default_rng(0).normal(size=(200, 5)).astype(dtype))
    case = arraywood.RandomForestRegressor(2, random_state=0), (X, X.sum(axis=1)), X
    assert_equal(outcome("numba", *case), outcome("numpy", *case))
