"""The kernels for coordinate descent reach NumPy's optimum."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    check_sample_weight_equivalence_on_sparse_data,
)

from arraywood import LogisticRegression, LogisticRegressionCV, config_context
from arraywood._jit import engines
from arraywood._logistic import newton, tuning
from arraywood._logistic.jobs import DESCENDING
from tests.linear_model.hard_problems import KINDS, hard_problem
from tests.linear_model.test_frames import loans

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


def objective(W, X, y, weight, alpha, l1_ratio):
    """Return the objective at (scores, features + 1) weights."""
    coef, scores = W[:, :-1], X @ W[:, :-1].T + W[:, -1]
    scores = np.hstack([0 * scores, scores]) if len(W) == 1 else scores
    loss = -weight @ special.log_softmax(scores, axis=1)[np.arange(len(y)), y]
    return loss + alpha * (l1_ratio * abs(coef) + (1 - l1_ratio) / 2 * coef**2).sum()


def path_of(X, y, weight, alphas, l1_ratio, **settings):
    """Return the objectives of a fold's fits, and last that of a single fit at the weakest."""
    rows = np.arange(len(y))
    search = LogisticRegressionCV(
        alphas=alphas, l1_ratios=[l1_ratio], cv=[(rows, rows)], refit=False, **settings
    )
    search.set_params(use_legacy_attributes=False).fit(X, y, weight)
    model = LogisticRegression(alpha=alphas[-1], l1_ratio=l1_ratio, **settings).fit(X, y, weight)
    fits = [*search.coefs_paths_[0, 0], np.column_stack([model.coef_, model.intercept_])]
    pairs = zip(fits, [*alphas, alphas[-1]], strict=True)
    return np.array([objective(W, X, y, weight, alpha, l1_ratio) for W, alpha in pairs])


@pytest.fixture
def kernels_alone(monkeypatch):
    """Return a function after which kernels do all fits, and NumPy may not finish any."""

    def switch():
        assert engines.uses_kernels(DESCENDING, 0, "numba")
        monkeypatch.setenv("ARRAYWOOD_ENGINE", "numba")
        monkeypatch.setattr(tuning, "SMALL_CELLS", np.inf)
        monkeypatch.delattr(newton, "minimise")

    return switch


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("n_classes", "shape"), [(2, (400, 15)), (2, (60, 250)), (4, (300, 12))])
def test_the_kernels_prove_numpys_optimum(n_classes, shape, l1_ratio, container, kernels_alone):
    X, y = make_classification(*shape, n_informative=6, n_classes=n_classes, random_state=0)
    rng = np.random.default_rng(0)
    X, weight = X * (rng.random(shape) < 0.7), rng.integers(0, 4, len(y))
    task = container(X), y, weight, np.geomspace(100, 0.3, 6), l1_ratio
    optimum = path_of(*task, tol=1e-6)
    kernels_alone()
    assert_allclose(path_of(*task), optimum, rtol=1e-8)


def test_a_damped_first_step_does_not_end_a_fold(kernels_alone):
    X, y = make_classification(400, 10, random_state=0)
    holding = np.abs(X.T @ (y - y.mean())).max()
    tasks = [(X, y, np.ones(400), [share * holding, 1], 1) for share in np.linspace(0.96, 1, 20)]
    optima = [path_of(*each, tol=1e-6) for each in tasks]
    kernels_alone()
    assert_allclose([path_of(*each) for each in tasks], optima, rtol=5e-9)


def test_a_fine_grid_on_a_wide_table(kernels_alone):
    X, y = make_classification(150, 600, n_informative=20, random_state=0)
    task = X, y, np.ones(150), np.geomspace(10, 0.3, 60), 1
    optimum = path_of(*task, tol=1e-6)
    kernels_alone()
    assert_allclose(path_of(*task), optimum, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_problems_and_the_estimate_that_ends_a_fold(kind):
    for seed in range(12):
        X, y, weight, settings = hard_problem(kind, seed)
        alphas = np.geomspace(30, 1, 4) / min(settings["C"], 1e4)
        task = X, y, weight, alphas, (0, 0.5, 1, 1)[seed % 4]
        with config_context(engine="numba"):
            found = path_of(*task)
        excess = found / path_of(*task) - 1
        assert excess[-1] < 2e-8
        assert excess.max() < (1e-6 if task[-1] == 1 else 2e-8)


@pytest.mark.parametrize("sentinel", [999999999, 1e15, 3.4e38])
def test_an_extreme_row_cannot_end_a_fold(sentinel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = (X[:, 0] + rng.normal(size=200) > 0).astype(int)
    optimum = path_of(X, y, np.ones(200), [10, 3, 1], 1)
    X, y = np.vstack([X, [sentinel, 0, 0]]), np.append(y, 1)
    with config_context(engine="numba"):
        assert_allclose(path_of(X, y, np.ones(201), [10, 3, 1], 1), optimum, rtol=2e-8)


def test_numpy_finishes_what_the_kernels_leave(monkeypatch):
    X, y = make_classification(200, 8, random_state=0)
    task = X, y, np.ones(200), [10, 1, 0.1], 1
    optimum = path_of(*task)
    monkeypatch.setattr(tuning, "MOST_PROXIMAL_STEPS", 1)
    with config_context(engine="numba"):
        assert_allclose(path_of(*task), optimum, rtol=1e-8)


@pytest.mark.parametrize("seed", range(0, 60, 2))
def test_finite_input_gives_finite_weights(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 3)) * 10.0 ** rng.choice([0, 0, 0, -300, -30, 30, 300], (20, 3))
    weight = 10.0 ** rng.choice([0, 0, -200, -20, 20, 200], 20)
    model = LogisticRegression(C=rng.choice([1e-300, 1, 1e300]), l1_ratio=rng.choice([0, 0.5, 1]))
    with config_context(engine="numba"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(sparse.csr_array(X) if seed % 4 else X, np.arange(20) % (2 + seed % 3), weight)
    assert np.isfinite(np.append(model.coef_, model.intercept_)).all()
    assert not any(each.category is RuntimeWarning for each in caught)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{"max_iter": 2}, {"verbose": 1}, {"C": np.inf}], ids=str)
def test_some_fits_are_numpys_on_either_engine(settings):
    X, y = make_classification(100, 5, random_state=0)
    expected = LogisticRegression(**settings).fit(X, y).coef_
    with config_context(engine="numba"):
        assert_array_equal(LogisticRegression(**settings).fit(X, y).coef_, expected)


@pytest.mark.usefixtures("each_engine")
def test_tied_columns_share_a_lassos_weight():
    X, y = make_classification(200, 4, n_redundant=0, random_state=0)
    model = LogisticRegression(l1_ratio=1, tol=1e-6)
    single = model.fit(X, y).predict_proba(X), model.coef_[0]
    repeated = np.column_stack([X, 1 - X, X[:, 0] / 2])
    model.fit(repeated, y)
    assert_allclose(model.predict_proba(repeated), single[0], atol=1e-6)
    assert_allclose(model.coef_[0], [*single[1] / 2, *-single[1] / 2, 0], atol=1e-6)


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize(("n_classes", "columns"), [(2, ["home", "town"]), (4, ["income"])])
def test_a_lasso_is_the_limit_of_the_elastic_net(n_classes, columns):
    X, y = loans(n_classes, n_towns=6)
    X = X.assign(home=X.home.mask(X.index % 9 == 0), income=X.income / 1e4)[columns]
    lasso, nearly = (
        LogisticRegression(C=3, l1_ratio=ratio, tol=1e-7).fit(X, y) for ratio in (1, 1 - 1e-4)
    )
    assert_allclose(lasso.coef_, nearly.coef_, atol=1e-4)


@pytest.mark.usefixtures("each_engine")
def test_columns_that_share_a_vast_cell_are_not_tied():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X @ [2, 0.5] + rng.logistic(size=200) > 0
    model = LogisticRegression(l1_ratio=1)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit([*X, [1e15, 1e15]], [*y, True]).coef_, expected, atol=1e-3)


@pytest.mark.parametrize(
    "check",
    [check_sample_weight_equivalence_on_dense_data, check_sample_weight_equivalence_on_sparse_data],
)
def test_a_small_fit_has_the_digits_that_scikit_learn_checks(check):
    with config_context(engine="numba"):
        for model in LogisticRegression(), LogisticRegression(l1_ratio=0.5, tol=1e-6):
            check("LogisticRegression", model)
