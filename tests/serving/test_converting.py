"""`to_sklearn` and `from_sklearn` on whatever holds a model."""

import pickle
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, scale
from sklearn.svm import SVC

import arraywood
from arraywood import from_sklearn, to_sklearn
from tests.helpers import real_set

X, y = real_set("breast_cancer")
X = scale(X[:, :8])
THEIRS = SimpleNamespace(**vars(tree) | vars(ensemble) | vars(linear_model))


def holders(library):
    forest = partial(library.RandomForestClassifier, 5, random_state=0)
    stump, logistic = (
        partial(library.DecisionTreeClassifier, max_depth=2),
        library.LogisticRegression,
    )
    pipeline = make_pipeline(StandardScaler(), SelectFromModel(forest()), logistic())
    return {
        "bare": forest(),
        "pipeline": pipeline,
        "search": GridSearchCV(pipeline, {"logisticregression": [logistic(), stump()]}, cv=2),
        "calibrated": CalibratedClassifierCV(forest(), cv=2),
        "frozen": CalibratedClassifierCV(FrozenEstimator(forest().fit(X, y))),
        "stacked": ensemble.StackingClassifier([("a", forest()), ("b", stump())], logistic(), cv=2),
        "voting": ensemble.VotingClassifier([("a", forest()), ("b", logistic())], voting="soft"),
        "bagging": ensemble.BaggingClassifier(stump(), 3, max_features=0.5),
        "boosting": ensemble.AdaBoostClassifier(stump(), n_estimators=3),
        "one against the rest": OneVsRestClassifier(logistic()),
        "elimination": RFE(stump(), step=2),
        "threshold": TunedThresholdClassifierCV(forest(), cv=2),
        "target": TransformedTargetRegressor(
            library.ExtraTreesRegressor(3), transformer=StandardScaler()
        ),
    }


def output(model):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("name", holders(arraywood))
def test_to_sklearn(name):
    model = holders(arraywood)[name].fit(X[::2], y[::2])
    before = pickle.dumps(model)
    converted = to_sklearn(model)
    assert b"arraywood" not in pickle.dumps(converted)
    assert_allclose(output(converted), output(model), atol=1e-12)
    converted.fit(X[:99], y[:99])
    assert_array_equal(output(model), output(pickle.loads(before)))
    assert repr(model) == repr(pickle.loads(before))


@pytest.mark.parametrize("name", holders(THEIRS))
def test_from_sklearn(name):
    model = holders(THEIRS)[name].fit(X[::2], y[::2])
    converted = from_sklearn(model)
    for module in b"sklearn.tree", b"sklearn.ensemble._forest", b"sklearn.linear_model":
        assert module not in pickle.dumps(converted)
    assert b"arraywood" not in pickle.dumps(model)
    assert_allclose(output(converted), output(model), atol=1e-12)
    converted.fit(X[:99], y[:99])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_pickle_opens_without_arraywood():
    models = [holders(arraywood)["search"].fit(X, y), arraywood.LogisticRegressionCV().fit(X, y)]
    code = (
        "import pickle, sys; sys.modules['arraywood'] = None; "
        "models, X = pickle.load(sys.stdin.buffer); "
        "print([int(m.predict(X).sum()) for m in models])"
    )
    given = pickle.dumps((to_sklearn(models), X))
    said = subprocess.check_output([sys.executable, "-c", code], input=given)
    assert said.decode().strip() == str([int(each.predict(X).sum()) for each in models])


def test_a_holder_of_ones_own_keeps_its_lambdas_and_what_it_shares():
    model = arraywood.DecisionTreeClassifier().fit(X, y)
    step = FunctionTransformer(lambda X: X)
    holder = SimpleNamespace(by_name={"a": model}, pipeline=make_pipeline(step, model))
    converted = to_sklearn(holder)
    assert type(converted.by_name["a"]) is tree.DecisionTreeClassifier
    assert converted.by_name["a"] is converted.pipeline[-1]
    assert converted.pipeline[0] is not step
    assert converted.pipeline[0].func is step.func
    assert holder.by_name["a"] is model


def test_selecting_by_the_importances_of_columns():
    selector = SelectFromModel(
        arraywood.LogisticRegression(), importance_getter="column_importances_"
    )
    selector.fit(pd.DataFrame(X, columns=list("abcdefgh")), y)
    assert_array_equal(to_sklearn(selector).get_support(), selector.get_support())


def test_unfitted_models_keep_their_settings_or_are_refused():
    converted = to_sklearn(make_pipeline(arraywood.RandomForestRegressor(7, max_depth=3)))[0]
    assert (type(converted), converted.n_estimators) == (ensemble.RandomForestRegressor, 7)
    back = from_sklearn(converted)
    assert (type(back), back.max_depth) == (arraywood.RandomForestRegressor, 3)
    search = GridSearchCV(arraywood.LogisticRegression(standardize=True), {"tol": [1e-4]})
    with pytest.raises(ValueError, match="standardize=True"):
        to_sklearn(search)
    assert_allclose(output(to_sklearn(search.fit(X, y))), output(search), atol=1e-12)


def test_ensembles_that_make_their_own_trees_keep_them():
    embedding, boosting = ensemble.RandomTreesEmbedding(3), ensemble.GradientBoostingClassifier()
    members = [("a", make_pipeline(embedding, THEIRS.LogisticRegression())), ("b", boosting)]
    model = ensemble.VotingClassifier(members, voting="soft").fit(X, y)
    converted = from_sklearn(model)
    assert type(converted.estimators_[0][-1]) is arraywood.LogisticRegression
    assert type(converted.estimators_[1].estimators_[0, 0]) is tree.DecisionTreeRegressor
    assert converted.estimators_[1] is not model.estimators_[1]
    assert_allclose(output(converted), output(model), atol=1e-12)


class Flipped(arraywood.DecisionTreeClassifier):
    def predict(self, X):
        return 1 - super().predict(X)


def test_refusals():
    with pytest.raises(TypeError, match="Flipped"):
        to_sklearn(make_pipeline(Flipped()).fit(X, y))
    with pytest.raises(TypeError, match="found no model in this str"):
        to_sklearn("model.pkl")
    with pytest.raises(ValueError, match="voting='hard'"):
        to_sklearn(make_pipeline(arraywood.RandomForestClassifier(2, voting="hard")).fit(X, y))
    for model in SVC(), ensemble.IsolationForest(n_estimators=2).fit(X):
        with pytest.raises(TypeError, match=type(model).__name__):
            from_sklearn(model)


def test_a_model_that_needs_float64_is_converted_with_a_warning():
    model = arraywood.RandomForestClassifier(3).fit(1.7e9 + np.arange(len(y))[:, None], y)
    with pytest.warns(UserWarning, match="float32") as said:
        to_sklearn(model)
    assert len(said) == 1
