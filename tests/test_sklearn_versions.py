"""Programs written for scikit-learn 1.9 or 1.10 run, whichever of the two is installed."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.linear_model
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import ScoringMonitor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import arraywood
from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier
from arraywood.parity import cross_check
from tests.helpers import real_set

IS_1_9 = sklearn.__version__.startswith("1.9.")
from_1_10 = pytest.mark.skipif(IS_1_9, reason="needs what scikit-learn added in 1.10")
X, y = real_set("wine")


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ({"alpha": 4}, {"C": 0.25}),
        ({"alpha": 0}, {"C": np.inf}),
        ({"alpha": 1.0, "C": 3}, {"C": 3}),
        ({"alpha": 2, "C": "deprecated", "dual": "deprecated"}, {"C": 0.5}),
        ({"solver": "newton-cd", "l1_ratio": 1}, {"solver": "saga", "l1_ratio": 1}),
        ({"solver": "newton-cd-gram", "l1_ratio": 0.5}, {"l1_ratio": 0.5}),
    ],
    ids=str,
)
def test_new_parameters(new, old):
    one, other = (LogisticRegression(**each).fit(X[:, :2], y) for each in (new, old))
    assert_array_equal(one.coef_, other.coef_)
    assert_allclose(one.to_sklearn().predict_proba(X[:, :2]), one.predict_proba(X[:, :2]))
    assert cross_check(one, X[:, :2], y).ok


def test_alpha_and_c_together():
    with pytest.raises(ValueError, match="either alpha or C"):
        LogisticRegression(alpha=2, C=3).fit(X, y)


def test_their_parameters_can_be_handed_over():
    theirs = sklearn.linear_model.LogisticRegression().get_params()
    assert_array_equal(
        LogisticRegression(**theirs).fit(X, y).coef_, LogisticRegression().fit(X, y).coef_
    )


@pytest.mark.parametrize("model", [LogisticRegression(), RandomForestClassifier(5, random_state=0)])
def test_weights_are_routed(model):
    weight = np.arange(len(y)) % 3
    expected = sklearn.clone(model).fit(X, y, weight).predict_proba(X)
    with sklearn.config_context(enable_metadata_routing=True):
        model = sklearn.clone(model).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        scaler = StandardScaler(with_mean=False, with_std=False).set_fit_request(
            sample_weight=False
        )
        for outer in make_pipeline(scaler, model), GridSearchCV(model, {"verbose": [0]}):
            assert_allclose(outer.fit(X, y, sample_weight=weight).predict_proba(X), expected)


@from_1_10
@pytest.mark.parametrize("model", [LogisticRegression(), RandomForestClassifier(5, random_state=0)])
def test_callbacks_get_routed_metadata(model):
    with sklearn.config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="accuracy")
        model = sklearn.clone(model).set_callbacks(monitor)
        model.fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    assert model.score(X[1::2], y[1::2]) in [
        each["accuracy"] for each in monitor.get_logs().val_scores
    ]


def test_unknown_arguments_of_fit_are_refused():
    with pytest.raises((TypeError, ValueError), match="sample_weights"):
        LogisticRegression().fit(X, y, sample_weights=y)


def table(n_levels):
    rng = np.random.default_rng(0)
    level = rng.integers(0, n_levels, 900)
    size = pd.Categorical(rng.choice(["S", "M", "L"], 900), ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame(
        {"x": rng.integers(0, 50, 900), "town": [f"t{each}" for each in level], "size": size}
    )
    frame.loc[::17, "town"] = None
    return frame, level % 3 + size.codes + frame.x / 25 + rng.normal(size=900)


@from_1_10
@pytest.mark.parametrize(
    "name", ["DecisionTreeClassifier", "RandomForestClassifier", "ExtraTreesRegressor"]
)
@pytest.mark.parametrize("n_levels", [5, 40, 200])
def test_models_with_levels_convert(name, n_levels):
    frame, target = table(n_levels)
    model = getattr(arraywood, name)(random_state=0).fit(frame[:600], target[:600].round())
    frame.loc[::5, "town"] = "unseen"
    method = "predict" if "Regressor" in name else "predict_proba"
    with_none = frame.assign(town=frame.town.astype(object).where(frame.town.notna(), None))
    for rows in frame, with_none:
        for converted in model.to_sklearn(), arraywood.from_sklearn(model.to_sklearn()):
            assert_allclose(getattr(converted, method)(rows), getattr(model, method)(rows))


@from_1_10
def test_a_model_that_tells_none_from_nan_is_not_brought_over():
    frame = pd.DataFrame({"c": pd.Series(["a", None, np.nan] * 5, dtype=object)})
    theirs = sklearn.tree.DecisionTreeClassifier(categorical_features=["c"])
    with pytest.raises(ValueError, match=r"Column 'c' .* None as a level"):
        arraywood.from_sklearn(theirs.fit(frame, [0, 1, 0] * 5))


def test_levels_that_scikit_learn_cannot_hold_are_refused():
    frame = pd.DataFrame({"town": [f"t{each}" for each in range(2 if IS_1_9 else 255)]})
    with pytest.raises(ValueError, match=r"cannot represent the categorical.*town"):
        DecisionTreeClassifier().fit(frame, frame.index % 2).to_sklearn()


@from_1_10
@pytest.mark.parametrize("cells", [["a", "b", "c", None], [3, 10, 20, np.nan]])
def test_a_converted_model_tells_missing_cells_from_unseen_levels(cells):
    frame = pd.DataFrame({"x": pd.Series(cells * 5, dtype="category"), "z": 1.0})
    model = arraywood.DecisionTreeClassifier(handle_unknown="error").fit(frame, [0, 0, 1, 2] * 5)
    rows = frame.assign(x=pd.Series(cells * 5, dtype=object))
    assert model.to_sklearn().predict(rows).tolist() == [0, 0, 1, 2] * 5


@from_1_10
@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(30)])
@pytest.mark.parametrize("n_levels", [5, 40])
def test_models_with_levels_have_a_twin(model, n_levels):
    frame, target = table(n_levels)
    report = cross_check(model, frame[:600], target[:600] > 3, frame[600:])
    assert report.ok, report
    assert ("categorical_split" in report.settings) == (n_levels > 8)
    assert report.reference.predict(frame).shape == (900,)


WITHOUT = """
import sklearn.linear_model, sklearn.tree._tree, sklearn.ensemble
del sklearn.tree._tree.NODE_DTYPE
Theirs = sklearn.linear_model.LogisticRegression
names_of, gone = Theirs._get_param_names.__func__, ("dual", "intercept_scaling")
Theirs._get_param_names = classmethod(lambda cls: [n for n in names_of(cls) if n not in gone])

import arraywood, arraywood.parity
from sklearn.datasets import load_iris
X, y = load_iris(return_X_y=True)
assert arraywood.parity.cross_check(arraywood.LogisticRegression(), X, y).ok
tree = arraywood.DecisionTreeClassifier().fit(X, y)
try:
    tree.to_sklearn()
except ImportError:
    print("only to_sklearn")
"""


def test_a_release_without_some_names():
    output = subprocess.check_output([sys.executable, "-c", WITHOUT], text=True)
    assert output.strip() == "only to_sklearn"


@from_1_10
@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), RandomForestClassifier(3, random_state=0), LogisticRegression()],
    ids=lambda model: type(model).__name__,
)
def test_under_routing_weights_arrive_without_a_request(model):
    weight = 1.0 * (y != 0)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), model).fit(X, y, sample_weight=weight)
    assert 0 not in pipeline.predict(X)
