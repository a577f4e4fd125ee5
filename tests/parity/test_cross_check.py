import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble, linear_model, tree
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection

from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier
from arraywood.parity import NoTwinError, assert_parity, cross_check
from tests.helpers import awkward_data, penguins, real_set

X_train, X_test, y_train, _ = train_test_split(*real_set("breast_cancer"), random_state=0)
CANCER = X_train, y_train, X_test


def only_detail(report, cause):
    assert list(report.causes) == [cause]
    assert report.ok == (cause != "unexplained")
    return report.differences["detail"].iloc[0]


def test_tie_names_both_splits():
    X = pd.DataFrame({"a": [0, 1], "b": [0, 1]})
    new = pd.DataFrame({"a": [0, 0], "b": [0, 1]})
    reports = [
        cross_check(DecisionTreeClassifier(random_state=s), X, ["p", "q"], new) for s in range(6)
    ]
    report = next(each for each in reports if each.causes)
    assert "ours chose a <= 0.5 and scikit-learn b <= 0.5" in only_detail(report, "tie")
    assert report.differences.iloc[0, :3].to_dict() == {"row": 1, "ours": "p", "reference": "q"}


def test_tied_classes():
    report = cross_check(DecisionTreeClassifier(tie_break="first_seen"), [[0], [0]], ["b", "a"])
    assert "classes tied" in only_detail(report, "tie")
    assert report.settings == {"tie_break": ("first_seen", "lowest")}


@pytest.mark.parametrize(
    ("x", "new", "words"),
    [
        ([20250103, 20250104], None, "for one value"),
        ([1e-9, 2e-9], None, "for one value"),
        ([0.1, 0.2], [[0.15]], "across"),
    ],
)
def test_float32(x, new, words):
    assert words in only_detail(
        cross_check(DecisionTreeClassifier(), np.c_[x], [0, 1], new), "float32"
    )


def test_float32_in_a_forest():
    x = np.arange(40)[:, None] * 1e-9
    assert "ranks" in only_detail(
        cross_check(RandomForestClassifier(10), x, x[:, 0] > 2e-8), "float32"
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [
        (DecisionTreeClassifier(), tree.DecisionTreeClassifier(max_depth=1), "max_depth"),
        (
            LogisticRegression(C=1e-6),
            linear_model.LogisticRegression(solver="newton-cholesky"),
            "C",
        ),
        (
            RandomForestClassifier(20, feature_sampling="tree", max_features=1),
            None,
            "feature_sampling",
        ),
        (
            make_pipeline(StandardScaler(), LogisticRegression()),
            make_pipeline(linear_model.LogisticRegression()),
            "steps",
        ),
    ],
)
def test_settings_are_named(ours, theirs, name):
    report = assert_parity(ours, *CANCER, reference=theirs)
    assert name in report.settings
    details = report.differences.query("cause == 'settings'")["detail"]
    assert len(details)
    assert details.str.startswith(f"The models differ in {name} (").all()


def test_not_converged_says_which_side():
    report = cross_check(LogisticRegression(), X_train, y_train)
    assert only_detail(report, "not converged").startswith("scikit-learn stopped")
    tight = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)
    report = cross_check(LogisticRegression(max_iter=1), X_train, y_train, reference=tight)
    assert only_detail(report, "not converged").startswith("arraywood stopped")


def test_sampling():
    assert "seeds" in only_detail(cross_check(RandomForestClassifier(5), *CANCER), "sampling")


class WorseSplit(DecisionTreeClassifier):
    def fit(self, X, y):
        return super().fit(np.where(np.isin(np.arange(30), [7, 20, 22, 23, 27]), 0, X), y)


class ShiftedCoefficient(LogisticRegression):
    def fit(self, X, y):
        super().fit(X, y).coef_[0, 0] += 0.1
        return self


class BiasedForest(RandomForestClassifier):
    def fit(self, X, y):
        return super().fit(X, y, np.where(y == 0, 8.0, 1.0))


def flipped(kind):
    class Flipped(kind):
        def predict(self, X):
            predicted = super().predict(X)
            predicted[:2] = 1 - predicted[:2]
            return predicted

    return Flipped()


@pytest.mark.parametrize(
    "faulty",
    [
        WorseSplit(),
        ShiftedCoefficient(),
        BiasedForest(30),
        *map(flipped, [DecisionTreeClassifier, RandomForestClassifier, LogisticRegression]),
    ],
    ids=["worse split", "shifted", "biased", "flipped tree", "flipped forest", "flipped logistic"],
)
def test_planted_faults_are_unexplained(faulty):
    report = cross_check(faulty, *CANCER)
    assert not report.ok
    assert "unexplained" in report.causes


def test_a_fault_hides_neither_behind_settings_nor_below_a_tie():
    assert not cross_check(
        WorseSplit(), *CANCER, reference=tree.DecisionTreeClassifier(max_depth=1)
    ).ok

    class WrongBelowTheRoot(DecisionTreeClassifier):
        def fit(self, X, y):
            return super().fit(X * [1, 1, 0, 1], y)

    # The roots tie between the first two columns; below them the third is best.
    a, b, c = np.indices((2, 2, 8)).reshape(3, -1)
    y = np.where(a == b, a, 2 + (c > 3))
    X = np.column_stack([a, b, c, c * 3 % 8])
    reports = [cross_check(WrongBelowTheRoot(max_depth=3, random_state=s), X, y) for s in range(6)]
    assert not any(report.ok for report in reports)
    assert any(report.reference.tree_.feature[0] == 1 for report in reports)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_leaf_nodes": 9},
        {"ccp_alpha": 0.005},
        {"class_weight": "balanced", "min_weight_fraction_leaf": 0.05},
        {"monotonic_cst": [1, -1, 0, 0, 1]},
    ],
    ids=str,
)
def test_no_false_alarm_on_awkward_data(seed, settings):
    X, y = awkward_data(seed, 120, missing=seed % 2, n_classes=2)
    X = sparse.csr_array(X) if seed % 4 == 0 else X
    weight = np.arange(80) % 4 * 0.1 if seed % 3 == 0 else None
    report = cross_check(
        DecisionTreeClassifier(**settings), X[:80], y[:80], X[80:], sample_weight=weight
    )
    assert report.ok, report


def test_a_constrained_split_that_ties_with_a_free_one():
    X, y = awkward_data(0, 140, n_classes=2)
    model = DecisionTreeClassifier(monotonic_cst=[1, -1, 0, 0, 1])
    X, weight = sparse.csr_array(X), np.arange(80) % 4 * 0.1
    assert_parity(model, X[:80], y[:80], X[80:], sample_weight=weight)


def test_several_outputs():
    X, y = awkward_data(0, 200)
    report = assert_parity(DecisionTreeClassifier(), X[:100], np.c_[y, y[::-1]][:100], X[100:])
    assert all(len(labels) == 2 for labels in report.differences["ours"])


def test_what_cannot_be_compared():
    with pytest.raises(NoTwinError, match=r"levels only from 1.10|cannot be fitted"):
        cross_check(DecisionTreeClassifier(), *penguins(), reference=tree.DecisionTreeClassifier())
    with pytest.raises(TypeError, match="arraywood estimator"):
        cross_check(tree.DecisionTreeClassifier(), *CANCER)
    with pytest.raises(TypeError, match="reference must be"):
        cross_check(DecisionTreeClassifier(), *CANCER, reference=ensemble.RandomForestClassifier())


def test_text_and_notebook_forms():
    estimator = DecisionTreeClassifier(tie_break="first_seen")
    report = cross_check(estimator, [[0], [0]], ["<b>\x1b", "<a>"])
    assert not hasattr(estimator, "classes_")
    assert str(report).startswith("OK: 2 of 2 predictions differ (2 tie).")
    assert "\x1b" not in str(report)
    assert "&lt;b&gt;" in report._repr_html_()
    assert "<b>" not in report._repr_html_()


def fitted_with(kind, **secret):
    class Secretive(kind):
        def fit(self, X, y):
            stated = self.get_params()
            self.set_params(**secret)
            return super().fit(X, y).set_params(**stated)

    return Secretive


def test_a_tree_that_stops_early_is_unexplained():
    xor = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (5, 1))
    for seed in range(4):
        stump = fitted_with(DecisionTreeClassifier, max_depth=1)(random_state=seed)
        assert not cross_check(stump, xor, xor.sum(axis=1) % 2).ok
    half = fitted_with(DecisionTreeClassifier, max_leaf_nodes=20)(max_leaf_nodes=40)
    assert not cross_check(half, *real_set("diamonds")).ok


@pytest.mark.parametrize("settings", [{"solver": "gd"}, {"max_iter": 2}], ids=str)
def test_stopping_short_excuses_no_wrong_coefficients(settings, monkeypatch):
    assert cross_check(LogisticRegression(**settings), *CANCER).ok
    fit = LogisticRegression.fit

    def fit_and_spoil(self, X, y):
        fit(self, X, y).coef_ *= -1
        return self

    monkeypatch.setattr(LogisticRegression, "fit", fit_and_spoil)
    assert not cross_check(LogisticRegression(**settings), *CANCER).ok


def test_a_solver_that_stalls_under_the_defaults_is_not_excused(monkeypatch):
    fit = LogisticRegression.fit

    def stall(self, X, y):
        stated = self.max_iter
        fit(self.set_params(max_iter=2), X, y).n_iter_[:] = stated
        return self.set_params(max_iter=stated)

    monkeypatch.setattr(LogisticRegression, "fit", stall)
    report = cross_check(LogisticRegression(), *CANCER)
    assert "worse than scikit-learn's" in only_detail(report, "unexplained")


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), LogisticRegression(), RandomForestClassifier(9, voting="hard")],
    ids=str,
)
def test_wrong_probabilities_are_unexplained(model, monkeypatch):
    proba = type(model).predict_proba

    def reversed_proba(self, X):
        return proba(self, X)[:, :: -1 if getattr(self, "voting", "hard") == "hard" else 1]

    monkeypatch.setattr(type(model), "predict_proba", reversed_proba)
    assert "predict_proba" in cross_check(model, *CANCER).faults[0]


def test_a_setting_that_changes_nothing_is_not_blamed():
    reference = tree.DecisionTreeClassifier(max_depth=100, random_state=3)
    assert list(cross_check(DecisionTreeClassifier(), *CANCER, reference=reference).causes) == [
        "tie"
    ]


def test_nested_pipelines_with_a_random_step():
    def pipeline(last):
        inner = make_pipeline(StandardScaler(), GaussianRandomProjection(5), last)
        return make_pipeline(StandardScaler(), inner)

    report = assert_parity(
        pipeline(LogisticRegression()),
        *CANCER,
        reference=pipeline(linear_model.LogisticRegression()),
    )
    assert not report.settings
    assert len(report.estimator.predict(X_test)) == len(report.reference.predict(X_test))
