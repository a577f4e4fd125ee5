"""A multiple of the penalty for each column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning

import arraywood
from arraywood import LogisticRegression, LogisticRegressionCV
from arraywood.parity import assert_parity
from tests.linear_model.hard_problems import hard_problem
from tests.linear_model.test_frames import loans


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("n_classes", "n_features"), [(2, 6), (3, 6), (2, 220)])
def test_the_optimality_conditions_hold(n_classes, n_features, l1_ratio, container):
    X, y = make_classification(
        300, n_features, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0
    )
    factor = np.append([0, 0, 5, 0.1], np.ones(n_features - 4))
    model = LogisticRegression(alpha=10, l1_ratio=l1_ratio, penalty_factor=factor, tol=1e-6)
    coef = model.fit(container(X), y).coef_
    error = (model.predict_proba(X) - np.eye(n_classes)[y])[:, -len(coef) :]
    slope, lasso = error.T @ X / 10 + (1 - l1_ratio) * factor * coef, l1_ratio * factor
    assert_allclose(slope * (coef != 0), -lasso * np.sign(coef), atol=1e-4)
    assert (abs(slope) <= lasso + 1e-4).all()
    assert coef[:, :2].all()


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_strong_penalty_leaves_the_plain_fit_of_the_kept_columns(n_classes):
    X, y = loans(n_classes)
    X.loc[::7, "income"] = np.nan
    kept = ["home", "income"]
    model = LogisticRegression(
        alpha=1e4, l1_ratio=1, penalty_factor=dict.fromkeys(kept, 0), tol=1e-6
    )
    plain = LogisticRegression(C=np.inf).fit(X[kept], y)
    is_used = model.fit(X, y).coef_.any(axis=0)
    assert model.terms_[is_used].tolist() == plain.terms_.tolist()
    new = X.assign(home=X.home.replace("OWN", "BOAT"))
    assert_allclose(model.predict_proba(new), plain.predict_proba(new[kept]), atol=1e-5)


@pytest.mark.parametrize(
    "given", [{"town": 3}, {1: 3}, pd.Series({"town": 3, "home": 1}), pd.Series([1, 3, 1])]
)
def test_names_and_positions_mean_the_same(given):
    X, y = loans()
    expected = LogisticRegression(penalty_factor=[1, 3, 1]).fit(X, y).coef_
    assert_array_equal(LogisticRegression(penalty_factor=given).fit(X, y).coef_, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"penalty_factor": {"Town": 0}}, r"names \['Town'\], but X has \['home', 'town'"),
        ({"penalty_factor": {3: 0}}, r"names \[3\]"),
        ({"penalty_factor": [1, 0]}, "has 2 numbers, but X has 3 columns"),
        ({"penalty_factor": [1, -1, 1]}, "finite numbers of 0 or more"),
        ({"penalty_factor": {"town": np.inf}}, "drop it from X"),
        ({"penalty_factor": ["town"]}, "must be an array-like of numbers"),
        ({"penalty_factor": [1, 0, 1], "firth": True}, "takes the place of a penalty"),
    ],
)
def test_bad_factors(settings, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**settings).fit(*loans())


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_kept_column_that_separates_is_named(l1_ratio):
    X, y = loans()
    X["defaulted"] = y * (X.index < 30)
    model = LogisticRegression(l1_ratio=l1_ratio, penalty_factor={"defaulted": 0, "income": 0})
    with pytest.warns(ConvergenceWarning, match=r"by \['defaulted'\]. With a penalty_factor of 0"):
        assert model.fit(X, y).separable_


@pytest.mark.parametrize("seed", [63, 129])
def test_a_sentinel_in_a_kept_column_of_three_classes(seed):
    X, y, weight, _ = hard_problem("sentinel", seed)
    model = LogisticRegression(l1_ratio=1, penalty_factor={1: 0})
    expected = model.fit(X, y, weight).predict_proba(X)
    with arraywood.config_context(engine="numba"):
        assert_allclose(model.fit(X, y, weight).predict_proba(X), expected, atol=1e-4)


def test_the_automatic_grid_begins_where_the_first_penalised_column_enters():
    X, y = make_classification(300, 5, n_informative=3, n_redundant=1, random_state=0)
    factor = [0, 2, 1, 0, 0.5]
    search = LogisticRegressionCV(alphas="auto", l1_ratios=[1], cv=2, penalty_factor=factor)
    strongest = search.fit(X, y).alphas_[0]
    for share, n_used in (1.001, 2), (0.99, 3):
        model = LogisticRegression(alpha=share * strongest, l1_ratio=1, penalty_factor=factor)
        assert np.count_nonzero(model.fit(X, y).coef_) == n_used


@pytest.mark.parametrize(
    "given", [{"home": 0}, {0: 0}, np.array([0, 1, 1]), pd.Series({"home": 0})]
)
def test_a_model_file_keeps_the_factors(given, tmp_path):
    X, y = loans()
    model = LogisticRegression(penalty_factor=given).fit(X, y)
    arraywood.save(model, tmp_path / "model")
    loaded = arraywood.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.fit(X, y).coef_, model.coef_)


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize(
    "model", [LogisticRegression(C=0.01), LogisticRegressionCV(alphas=[100, 10])]
)
def test_scikit_learn_has_no_factors(model):
    X, y = make_classification(200, 4, random_state=0)
    model.set_params(penalty_factor=np.array([0, 9, 9, 9]))
    with pytest.raises(ValueError, match="cannot be fitted with penalty_factor"):
        arraywood.to_sklearn(model)
    assert "penalty_factor" in assert_parity(model, X, y).settings


def test_the_reference_is_the_first_declared_level():
    X, y = loans()
    X["home"] = pd.Categorical(X.home, ["RENT", "OWN", "MORTGAGE"])
    model = LogisticRegression(penalty_factor={"home": 0}).fit(X, y)
    assert model.terms_[:2].tolist() == ["home[OWN]", "home[MORTGAGE]"]


def test_the_automatic_grid_reaches_the_columns_beside_a_tiny_factor():
    X, y = make_classification(200, 4, n_redundant=0, random_state=0)
    model = LogisticRegressionCV(alphas="auto", l1_ratios=[1], cv=2, penalty_factor={0: 1e-7})
    assert model.fit(X, y).score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.03


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_vast_cells_in_two_classes_do_not_hide_the_third():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    X = rng.normal(size=(300, 2)) - 2 * (y == 2)[:, None] * [1, 0]
    X[:2, 0] = 1e15
    model = LogisticRegression(penalty_factor=[0, 1])
    expected = model.fit(X, y).predict_proba(X[2:])
    with arraywood.config_context(engine="numba"):
        assert_allclose(model.fit(X, y).predict_proba(X[2:]), expected, atol=1e-3)
