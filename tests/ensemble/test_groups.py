"""Forests that draw whole groups, and intervals on tables with repeated rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate

from arraywood import (
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    from_sklearn,
    load,
    save,
)
from arraywood.ensemble._groups import copies_as_groups
from arraywood.parity import assert_parity

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]


def patients(n_groups, seed=0):
    """Each has a level of its own, and a column of noise that gives it away."""
    rng = np.random.default_rng(seed)
    group = np.arange(n_groups).repeat(rng.integers(1, 16, n_groups))
    X = np.c_[rng.normal(size=len(group)), rng.normal(size=(n_groups, 2))[group]]
    y = X[:, 0] + 1.5 * rng.normal(size=n_groups)[group] + rng.normal(0, 0.3, len(group))
    return X, y, group


X, y, GROUP = patients(40)
WEIGHT = np.random.default_rng(1).random(len(y)) * (GROUP != 3)


def target(forest):
    return y > 0 if is_classifier(forest) else y


def output(forest):
    return forest.predict_proba(X) if is_classifier(forest) else forest.predict(X)


def coverage(forest, X, y):
    low, high = forest.predict_quantiles(X, [0.05, 0.95]).T
    return ((low <= y) & (y <= high)).mean(), (high - low).mean()


@pytest.mark.parametrize("weight", [None, WEIGHT, np.ceil(3 * WEIGHT)], ids=["no", "real", "whole"])
@pytest.mark.parametrize(("max_samples", "share"), [(None, 1), (0.5, 0.5), (len(y) // 4, 0.25)])
def test_a_tree_is_one_on_whole_groups_with_their_weights(weight, max_samples, share, each_engine):
    forest = RandomForestRegressor(4, max_samples=max_samples, max_depth=2, random_state=0)
    forest.fit(X[:, :1], y, weight, groups=GROUP)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        counts = pd.Series(np.bincount(rows, minlength=len(y)))
        assert (counts.groupby(GROUP).nunique() == 1).all()
        assert counts.groupby(GROUP).first().sum() == round(share * (40 - (weight is not None)))
        expected = DecisionTreeRegressor(max_depth=2)
        expected.fit(X[:, :1], y, counts * (1 if weight is None else weight))
        assert_allclose(tree.predict(X[:, :1]), expected.predict(X[:, :1]))


@pytest.mark.parametrize("kind", FORESTS)
def test_the_forest_depends_on_the_groups_alone(kind, monkeypatch):
    forest = kind(6, bootstrap=True, random_state=0)
    expected = output(clone(forest).fit(X, target(forest), groups=GROUP))
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "numba")
    texts = [f"patient {99 - each}" for each in GROUP]
    for groups in texts, pd.Categorical(texts), pd.DataFrame({"id": GROUP * 0.5}):
        found = clone(forest).set_params(n_jobs=2).fit(X, target(forest), groups=groups)
        assert_array_equal(output(found), expected)
    forest.set_params(warm_start=True, n_estimators=2).fit(X, target(forest), groups=GROUP)
    forest.set_params(n_estimators=6).fit(X, target(forest), groups=texts)
    assert_array_equal(output(forest), expected)
    forest.set_params(bootstrap=False, warm_start=False)
    without = output(forest.fit(X, target(forest)))
    assert_array_equal(output(forest.fit(X, target(forest), groups=GROUP)), without)


def test_out_of_bag_rows_speak_of_new_groups():
    (X, y, group), (new_X, new_y, _) = patients(250), patients(500, seed=1)
    plain = RandomForestRegressor(60, oob_score=True, keep_targets=True, random_state=0)
    grouped, plain = clone(plain).fit(X, y, groups=group), plain.fit(X, y)
    assert plain.oob_score_ > plain.score(new_X, new_y) + 0.3
    assert grouped.oob_score_ == pytest.approx(grouped.score(new_X, new_y), abs=0.1)
    assert 0.86 < coverage(grouped, new_X, new_y)[0] < 0.94
    fooled, importance = (
        each.oob_permutation_importance(X, y)["mean"] for each in (plain, grouped)
    )
    assert fooled.iloc[1:].min() > 0.5 * fooled.iloc[0]
    assert importance.iloc[1:].abs().max() < 0.15 * importance.iloc[0]


@pytest.mark.parametrize("forest", [ExtraTreesRegressor(30), RandomForestRegressor(30)], ids=str)
def test_intervals_on_new_groups_with_weights(forest):
    (X, y, group), (new_X, new_y, _) = patients(250), patients(500, seed=1)
    weight = np.random.default_rng(0).random(len(y)) * (group > 5)
    forest.set_params(keep_targets=True, random_state=0).fit(X, y, weight, groups=group)
    assert 0.86 < coverage(forest, new_X, new_y)[0] < 0.94


def test_a_stored_forest_knows_its_groups(tmp_path):
    forest = RandomForestRegressor(9, keep_targets=True, random_state=0).fit(X, y, groups=GROUP)
    save(forest, tmp_path / "model")
    for stored in load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(*(np.hstack(each.estimators_samples_) for each in (stored, forest)))
        assert stored.oob_permutation_importance(X, y).equals(
            forest.oob_permutation_importance(X, y)
        )
        assert coverage(stored, X, y) == coverage(forest, X, y)
    converted = forest.to_sklearn()
    assert not any(map(len, converted.estimators_samples_))
    assert_allclose(from_sklearn(converted).predict(X), forest.predict(X))


@pytest.mark.parametrize(
    ("forest", "weight"),
    [
        (RandomForestRegressor(3, max_samples=100), None),
        (ExtraTreesRegressor(3, bootstrap=True), WEIGHT),
        (RandomForestClassifier(3, class_weight="balanced", max_samples=0.6), WEIGHT),
        (RandomForestClassifier(3, class_weight="balanced_subsample"), WEIGHT),
    ],
)
def test_the_audit(forest, weight):
    report = assert_parity(forest, X, target(forest), sample_weight=weight, groups=GROUP)
    assert report.estimator._model.sampler.groups is not None


def test_under_routing_a_forest_gets_groups_only_if_it_asks():
    with sklearn.config_context(enable_metadata_routing=True):
        forest = RandomForestRegressor(2)
        search = GridSearchCV(forest, {"max_depth": [1, 2]}, cv=GroupKFold(2))
        assert search.fit(X, y, groups=GROUP).best_estimator_._model.sampler.groups is None
        options = {"cv": GroupKFold(2), "params": {"groups": GROUP}, "return_estimator": True}
        fitted = cross_validate(forest.set_fit_request(groups=True), X, y, **options)["estimator"]
        assert [each._model.sampler.n_draws for each in fitted] == [20, 20]


@pytest.mark.parametrize(
    ("groups", "weight", "message"),
    [
        (GROUP % 2, None, "too few groups: 2"),
        (GROUP, GROUP == 1, "too few groups: 1"),
        (GROUP[1:], None, "one label for each"),
        (np.c_[GROUP, GROUP], None, "several columns"),
        (np.where(GROUP == 0, None, GROUP), None, "missing in .* row 0"),
    ],
)
def test_bad_groups(groups, weight, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(2).fit(X, y, weight, groups=groups)


def test_a_warm_start_keeps_to_its_groups():
    forest = RandomForestRegressor(2, warm_start=True).fit(X, y, groups=GROUP)
    for groups in None, GROUP // 2:
        with pytest.raises(ValueError, match="groups of the last fit"):
            forest.set_params(n_estimators=3).fit(X, y, groups=groups)


@pytest.mark.parametrize(
    ("times", "form"),
    [(2, np.asarray), (5, sparse.csr_array), (1 + np.arange(1000) % 4, np.asarray)],
)
def test_copies_of_rows_leave_the_coverage_as_it_is(times, form, monkeypatch):
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "numba")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = (3 * X[:, 0] + rng.normal(0, 4, len(X))).round()
    rows = rng.permutation(np.arange(1000).repeat(times))
    forest = RandomForestRegressor(keep_targets=True, random_state=0).fit(form(X[rows]), y[rows])
    assert 0.87 < coverage(forest, form(X[1000:]), y[1000:])[0] < 0.95


def test_rows_that_repeat_by_nature_are_no_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (900, 2)).astype(float)
    for y in rng.binomial(3, 0.3 + 0.1 * X[:, 0]), X.sum(axis=1):
        assert_array_equal(copies_as_groups(X, y[None]), np.arange(900))
        thrice = copies_as_groups(np.tile(X, (3, 1)), np.tile(y, 3)[None])
        assert set(np.bincount(thrice)) == {3}


@pytest.mark.parametrize(
    ("n_rows", "times", "level"), [(12, 1, 0.25), (12, 9, 0.25), (60, 1, 0.995), (60, 5, 0.01)]
)
def test_too_few_rows_for_a_level_are_named(n_rows, times, level):
    rows = np.arange(n_rows).repeat(times)
    forest = RandomForestRegressor(30, keep_targets=True, random_state=0).fit(X[rows], y[rows])
    with pytest.warns(UserWarning, match="too few rows to calibrate"):
        pickle.loads(pickle.dumps(forest)).predict_quantiles(X, [0.5, level])
    forest.predict_quantiles(X, level, calibrated=False)
    forest.predict_quantiles(X, [0, 0.05, 0.95, 1] if n_rows > 20 else [0, 1])


def test_too_few_groups_for_a_level_are_named():
    forest = RandomForestRegressor(30, keep_targets=True, random_state=0)
    forest.fit(X, y, groups=GROUP // 4).predict_quantiles(X, [0.1, 0.9])
    with pytest.warns(UserWarning, match="too few groups .* takes 19, .* 10 distinct"):
        forest.predict_quantiles(X, [0.05, 0.95])


def test_copies_in_other_groups_are_held_out_too():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y, rows = X[:, 0] + rng.normal(size=3000), np.arange(600).repeat(3)
    forest = RandomForestRegressor(40, keep_targets=True, random_state=0)
    forest.fit(X[rows], y[rows], groups=rng.integers(0, 30, len(rows)))
    assert 0.87 < coverage(forest, X[600:], y[600:])[0] < 0.95
