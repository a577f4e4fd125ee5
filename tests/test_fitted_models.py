"""A fit installs one immutable model, which is all that predicting reads."""

import dataclasses
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import arraywood
from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier

MODELS = [DecisionTreeClassifier(), RandomForestClassifier(3, random_state=0), LogisticRegression()]
X = pd.DataFrame({"c": list("abcd") * 10, "x": np.arange(40.0)})
Y = X.c.map({"a": "no", "b": "yes", "c": "no", "d": "yes"})


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_predicting_during_a_refit_gives_the_old_answer_or_the_new(model):
    other = X.assign(c=list("cdef") * 10), np.where(Y == "no", "up", "down")
    answers = [clone(model).fit(*data).predict(X).tolist() for data in ((X, Y), other)]
    assert answers[0] != answers[1]
    model, interval = clone(model).fit(X, Y), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            refits = pool.submit(lambda: [model.fit(*data) for data in [other, (X, Y)] * 20])
            seen = [model.predict(X).tolist()]
            while not refits.done():
                seen.append(model.predict(X).tolist())
    finally:
        sys.setswitchinterval(interval)
    assert refits.result()
    assert all(each in answers for each in seen)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_model_is_immutable_and_follows_edited_attributes(model):
    model = clone(model).fit(X[["x"]], Y)
    before, predicted = model._model, model.predict(X[["x"]])
    with pytest.raises(dataclasses.FrozenInstanceError):
        before.schema = None
    model.classes_ = np.array([0, 1])
    del model.feature_names_in_
    for each in model, pickle.loads(pickle.dumps(model)):
        assert_array_equal(each.predict(X[["x"]].to_numpy()), predicted == "yes")
    assert before.schema.feature_names == ["x"]


def test_coefficients_can_be_set_by_hand_or_edited_in_place():
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = np.array([[2.0]]), np.ones(1), np.arange(2)
    assert_allclose(pickle.loads(pickle.dumps(model)).decision_function([[3]]), 7)
    model.fit([[0], [1]], [0, 1]).intercept_ = np.array([5.0])
    model.coef_[0, 0] = -1
    assert_allclose(model.decision_function([[3]]), 2)


def test_a_deep_copy_shares_nothing_that_can_be_changed():
    X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    forest = arraywood.RandomForestClassifier(3, bootstrap=False, class_weight={"a": 2}).fit(X, y)
    copied = deepcopy(forest)
    forest.classes_[0], forest.class_weight["a"] = "c", 5
    forest.feature_importances_[:] = 0
    del forest.estimators_[1:]
    assert forest.predict(X).tolist() == ["c", "c", "b", "b"]
    assert copied.predict(X).tolist() == y
    assert copied.class_weight == {"a": 2}
    assert len(copied.estimators_) == 3
    assert forest.feature_importances_.tolist() == copied.feature_importances_.tolist() == [1]
