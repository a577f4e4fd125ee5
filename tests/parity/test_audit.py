"""The audit catches a forest that was not grown on the given rows, and no true one."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import arraywood
from arraywood import RandomForestClassifier, RandomForestRegressor
from arraywood.parity import cross_check
from arraywood.parity._search import NodeRows, number_keys
from tests.cart import scalar_grower
from tests.helpers import awkward_data, penguins, real_set
from tests.serving.models import mixed_table, with_unseen

NAMES = [name for name in arraywood.__all__ if name.endswith(("Classifier", "Regressor"))]
FORESTS = [name for name in NAMES if "Forest" in name or "Trees" in name]


def split(name):
    X, y = load_diabetes(return_X_y=True) if "Regressor" in name else real_set("breast_cancer")
    X_train, X_test, y_train, _ = train_test_split(X, y, random_state=0)
    return X_train, y_train, X_test


def small(kind, **settings):
    return kind(**settings | ({"n_estimators": 8} if "n_estimators" in kind().get_params() else {}))


def drops_rows(X, y):
    return X[: len(y) * 4 // 5], y[: len(y) * 4 // 5]


def zeroes_the_best_column(X, y):
    best = np.abs(np.corrcoef(X.T, y)[-1, :-1]).argmax()
    return X * (np.arange(X.shape[1]) != best), y


def flips_labels(X, y):
    return X, np.where(np.arange(len(y)) % 50 == 0, y.max() + y.min() - y, y)


@pytest.mark.parametrize("spoil", [drops_rows, zeroes_the_best_column, flips_labels])
@pytest.mark.parametrize("name", FORESTS)
def test_planted_faults_are_caught(name, spoil):
    class Faulty(getattr(arraywood, name)):
        def fit(self, X, y):
            return super().fit(*spoil(X, y))

    report = cross_check(small(Faulty), *split(name))
    assert any(fault.startswith("Node ") for fault in report.faults), report
    assert set(report.causes) <= {"unexplained"}


@pytest.mark.parametrize(
    "secret",
    [{"max_features": 2}, {"max_features": None}, {"max_depth": 3}, {"criterion": "entropy"}],
    ids=str,
)
def test_secret_settings_are_caught(secret):
    class Faulty(RandomForestClassifier):
        def fit(self, X, y):
            stated = self.get_params()
            return super(Faulty, self.set_params(**secret)).fit(X, y).set_params(**stated)

    assert any(
        each.startswith("Node ") for each in cross_check(Faulty(8), *split("Classifier")).faults
    )


def test_a_fault_is_caught_without_a_twin():
    class Faulty(RandomForestClassifier):
        def fit(self, X, y):
            return super().fit(X, np.where(np.arange(len(y)) % 50 == 0, "Gentoo", y))

    report = cross_check(RandomForestClassifier(8), *penguins())
    assert (report.ok, report.reference, len(report.differences)) == (True, None, 0)
    assert "checked alone" in str(report)
    assert "by routing the training rows" in str(report)
    assert not cross_check(Faulty(8), *penguins()).ok


def test_wrong_probabilities_with_the_right_labels_are_caught():
    class Faulty(RandomForestClassifier):
        def predict_proba(self, X):
            return super().predict_proba(X) * 0.9999 + 0.00005

    assert "predict_proba" in cross_check(Faulty(8), *split("Classifier")).faults[0]


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_the_largest_gap_is_reported(kind):
    *_, X_test = data = split(kind.__name__)
    report = cross_check(kind(8), *data)
    ours, theirs = (
        getattr(each, "predict_proba", each.predict)(X_test)
        for each in (report.estimator, report.reference)
    )
    assert report.largest_gap == np.abs(ours - theirs).max() > 0
    assert f"is {report.largest_gap:.3g}." in str(report)


def random_settings(name, rng):
    criteria = (
        ["squared_error", "absolute_error", "poisson"]
        if "Regressor" in name
        else ["gini", "entropy"]
    )
    options = [
        *({}, {"min_samples_leaf": 3}, {"max_leaf_nodes": 6}, {"ccp_alpha": 0.005}),
        *({"min_weight_fraction_leaf": 0.06}, {"min_impurity_decrease": 0.01}, {"max_features": 2}),
    ]
    if name in FORESTS:
        options += [
            {"bootstrap": True, "max_samples": 0.7},
            {"feature_sampling": "tree", "max_features": 2},
        ]
    if "Classifier" in name:
        options += [{"class_weight": "balanced_subsample" if name in FORESTS else "balanced"}]
    return {"criterion": str(rng.choice(criteria))} | rng.choice(options)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", NAMES)
def test_no_false_alarm_on_awkward_numbers(name, seed):
    rng = np.random.default_rng([seed, NAMES.index(name)])
    X, y = awkward_data(seed, 120, missing=seed % 4 == 1)
    X = sparse.csr_array(X) if seed % 4 == 0 else X
    y = y * rng.lognormal(size=120) if "Regressor" in name else y
    weight = np.arange(80) % 4 * 0.7 if seed % 3 == 0 else None
    model = small(getattr(arraywood, name), **random_settings(name, rng))
    report = cross_check(model, X[:80], y[:80], X[80:], sample_weight=weight)
    assert report.ok, report


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", NAMES)
def test_no_false_alarm_on_every_kind_of_column(name, seed):
    rng = np.random.default_rng([seed, NAMES.index(name)])
    X, score = mixed_table(300, 5 if seed % 2 else 40)
    y = np.abs(score) if "Regressor" in name else score.astype(int) % (2 + seed // 2 % 2)
    model = small(getattr(arraywood, name), **random_settings(name, rng))
    report = cross_check(model, X[:200], y[:200], with_unseen(X)[200:])
    assert report.ok, report


@pytest.mark.parametrize("y", [[1e-9, 1e-9, 3e-9, 3e-9], [1e9, 1e9, 1e9 + 1, 1e9 + 1]])
def test_scikit_learns_rounding_of_targets_is_no_fault_of_ours(y):
    report = cross_check(arraywood.DecisionTreeRegressor(), np.c_[:4], y)
    assert report.causes == {"tie": 4}


@pytest.mark.parametrize(
    "criterion", ["gini", "entropy", "squared_error", "poisson", "absolute_error"]
)
@pytest.mark.parametrize("seed", range(5))
def test_the_search_against_trying_every_cut(criterion, seed):
    X, y = awkward_data(seed, 11, missing=True)
    weight = 1 + np.arange(11) % 3
    costs = []
    for x in X.T:
        for threshold, missing_left in scalar_grower.cuts(x, None):
            left = (x <= threshold) | (np.isnan(x) & missing_left)
            sides = [
                scalar_grower.cost(criterion, y[side], weight[side].tolist())
                for side in (left, ~left)
            ]
            costs += [] if None in sides else [float(sum(sides))]
    rows = NodeRows(
        criterion, y[None] * (1 if criterion in ("gini", "entropy") else 1.0), weight * 1.0
    )
    unit = np.log(2) if criterion == "entropy" else 1
    assert rows.best_cost(number_keys(X)) * unit == pytest.approx(
        min(costs, default=np.inf), abs=1e-12
    )
