import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from arraywood import LogisticRegression
from tests import reference
from tests.helpers import real_set
from tests.reference import logistic_objective


def overlapping(n_classes=2, n_rows=200):
    return make_classification(
        n_rows, 6, n_informative=4, n_redundant=0, n_classes=n_classes, flip_y=0.2, random_state=0
    )


def tight(**settings):
    settings = {
        "solver": "newton-cholesky",
        "tol": 1e-12,
        "max_iter": 100_000,
        "random_state": 0,
    } | settings
    return sklearn.linear_model.LogisticRegression(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"C": 0.01},
        {"C": np.inf},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 4}},
        {"solver": "saga", "l1_ratio": 1, "C": 0.1},
        {"solver": "saga", "l1_ratio": 0.6, "C": 0.05},
        {"solver": "saga", "l1_ratio": 1, "C": 0.1, "fit_intercept": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_same_model_as_a_tight_reference(settings, n_classes, container):
    X, y = overlapping(n_classes)
    weight = np.arange(len(y)) % 3 * 0.7
    ours = LogisticRegression(tol=1e-8, **settings).fit(container(X), y, weight)
    theirs = tight(**settings).fit(X, y, weight)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    for method in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        assert_allclose(getattr(ours, method)(container(X)), getattr(theirs, method)(X), atol=1e-5)


@pytest.mark.parametrize("solver", ["lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"])
def test_every_solver_name_gives_the_optimum(solver):
    X, y = real_set("wine")
    ours = LogisticRegression(solver=solver).fit(X, y)
    assert logistic_objective(ours, X, y) == pytest.approx(
        logistic_objective(tight().fit(X, y), X, y), rel=1e-8
    )


@pytest.mark.parametrize(
    "settings", [{}, {"intercept_scaling": 0.1}, {"l1_ratio": 1}, {"dual": True}], ids=str
)
def test_liblinear_penalises_the_intercept(settings):
    X, y = overlapping()
    settings |= {"solver": "liblinear", "C": 0.1}
    ours, theirs = (
        LogisticRegression(**settings).fit(X + 2, y),
        tight(tol=1e-9, **settings).fit(X + 2, y),
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l2", "n_jobs": 2}, {}),
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
    ],
)
def test_penalty_names(old, new):
    X, y = overlapping()
    assert_array_equal(
        LogisticRegression(**old).fit(X, y).coef_, LogisticRegression(**new).fit(X, y).coef_
    )


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(60, 2000), (4000, 450)], ids=["wide", "tall"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_many_weights_meet_the_optimality_conditions(l1_ratio, shape, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.1)
    y = (X @ rng.normal(size=(shape[1], 3))).argmax(axis=1)
    model = LogisticRegression(C=3, l1_ratio=l1_ratio, tol=1e-7).fit(container(X), y)
    error = model.predict_proba(X) - np.eye(3)[y]
    slope = 3 * error.T @ X + (1 - l1_ratio) * model.coef_
    used = model.coef_ != 0
    assert model.solver_ == "newton"
    assert_allclose(slope[used], -l1_ratio * np.sign(model.coef_[used]), atol=1e-5)
    assert (abs(slope[~used]) <= l1_ratio + 1e-5).all()
    assert_allclose(error.sum(axis=0), 0, atol=1e-5)


@pytest.mark.parametrize("C", [1, np.inf])
def test_tall_data_with_a_rare_column_and_outliers(C):
    X, y = overlapping(3, 30_000)
    rare = np.isin(
        np.arange(len(y)), [np.flatnonzero(y == k)[i] for k in range(3) for i in range(1 + k)]
    )
    X = np.column_stack([X * [1, 100, 0.1, 1, 1, 1] + 5, rare])
    X[7, 0] = 3000
    best = logistic_objective(tight(C=C).fit(X, y), X, y, C)
    assert logistic_objective(LogisticRegression(C=C).fit(X, y), X, y, C) <= best * (1 + 1e-8)


@pytest.mark.parametrize("name", ["iris", "breast_cancer", "digits"])
def test_separable_data_ends_finite_with_a_reason(name):
    X, y = real_set(name)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit(X[:1300], y[:1300])
    assert np.isfinite(model.coef_).all()
    assert model.score(X[:1300], y[:1300]) > 0.98


def test_confident_but_overlapping_data_is_not_called_separable():
    x = np.append(np.linspace(-50, 50, 101), [0.5, -0.5])[:, None]
    model = LogisticRegression(C=np.inf).fit(x, np.append(x[:101, 0] > 0, [False, True]))
    assert not model.separable_


def test_warm_start_and_max_iter():
    X, y = real_set("wine")
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = LogisticRegression(max_iter=2, warm_start=True).fit(X, y)
    assert model.n_iter_.tolist() == [2]
    model.set_params(max_iter=100).fit(X, y)
    assert model.sparsify().fit(X, y).n_iter_ == 1
    with pytest.raises(ValueError, match="warm_start needs"):
        model.fit(X[:, :3], y)


def test_sparsify_keeps_predictions():
    X, y = overlapping(3)
    model = LogisticRegression(l1_ratio=1, C=0.05).fit(X, y)
    proba, coef = model.predict_proba(X), model.coef_
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < coef.size
    assert_allclose(model.predict_proba(sparse.csr_array(X)), proba)
    assert_array_equal(model.densify().coef_, coef)


def test_float32_stays_float32_unless_that_spoils_the_scores():
    X, y = overlapping()
    assert LogisticRegression().fit(X.astype(np.float32), y).coef_.dtype == np.float32
    x = np.repeat(np.float32([1e6, 1e6 + 1]), 4)[:, None]
    model = LogisticRegression(C=np.inf).fit(x, [0, 0, 0, 1, 0, 1, 1, 1])
    assert_allclose(model.predict_proba(x[3:5])[:, 1], [0.25, 0.75], atol=1e-6)


@pytest.mark.parametrize("name", ["iris", "breast_cancer"])
def test_gradient_descent_is_the_textbook_loop(name):
    X, y = real_set(name)
    X = scale(X[:, :4]) + 0.1
    model = LogisticRegression(solver="gd", learning_rate=1.0, max_iter=5000, tol=0, C=np.inf).fit(
        X, y
    )
    coef, intercept, losses = reference.gradient_descent(X, y, 1.0, 5000)
    assert len(model.loss_curve_) == model.n_iter_[0] == 5000
    assert_allclose(model.loss_curve_, losses, rtol=1e-10)
    assert_allclose(model.coef_, coef, rtol=1e-9)
    assert_allclose(model.intercept_, intercept, rtol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"C": np.inf}, {"l1_ratio": 1, "C": 0.1}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_safe_step_only_descends_and_reaches_the_optimum(settings, n_classes):
    X, y = overlapping(n_classes)
    X = X * [1, 1e4, 1e-2, 1, 1, 1] + 500
    model = LogisticRegression(solver="gd", max_iter=5000, **settings).fit(X, y)
    assert (np.diff(model.loss_curve_) <= 1e-15).all()
    assert_allclose(
        model.predict_proba(X), LogisticRegression(**settings).fit(X, y).predict_proba(X), atol=1e-3
    )


def test_divergence_is_reported():
    X, y = real_set("wine")
    with pytest.warns(ConvergenceWarning, match="diverged"):
        LogisticRegression(solver="gd", learning_rate=1.0, C=np.inf, tol=0).fit(X, y)
    with pytest.raises(ValueError, match="diverged"):
        LogisticRegression(solver="gd", learning_rate=1e9).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"solver": "lbfgs", "l1_ratio": 1}, "supports only 'l2'"),
        ({"dual": True}, "dual=False"),
        ({"solver": "liblinear", "C": np.inf}, "needs an l1 or an l2"),
        ({"solver": "liblinear"}, "multiclass"),
        ({"learning_rate": 0.1}, "solver='gd'"),
        ({"penalty": "elasticnet", "l1_ratio": None}, "l1_ratio must be"),
    ],
)
def test_contradictory_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**settings).fit(*overlapping(3))


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1}, {"C": np.inf}], ids=str)
@pytest.mark.parametrize("sentinel", [1e6, 999999999, 1e15, 1e30, 3.4e38])
def test_a_huge_cell_on_its_own_classs_side_changes_nothing(settings, sentinel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = X[:, 0] + rng.normal(size=300) > 0
    model = LogisticRegression(**settings).fit(np.vstack([X, [sentinel, 0, 0, 0]]), [*y, True])
    assert_allclose(model.coef_, LogisticRegression(**settings).fit(X, y).coef_, atol=1e-5)
    assert (
        not LogisticRegression(**settings)
        .fit(np.vstack([X, [1e9, 0, 0, 0]]), [*y, False])
        .separable_
    )


def test_coefficients_set_by_hand():
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = np.ones((1, 2)), np.zeros(1), np.array([3, 4])
    assert model.predict(np.array([[1.0, 2], [-1, 0]])).tolist() == [4, 3]
