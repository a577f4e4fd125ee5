import io

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.linear_model
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.preprocessing import scale

import arraywood
from arraywood import from_sklearn, load, save
from arraywood._cart.thresholds import unrounded_thresholds
from tests.helpers import awkward_data, real_set
from tests.serving.models import mixed_table, with_unseen

NAMES = [name for name in arraywood.__all__ if name.endswith(("Classifier", "Regressor"))]


def theirs(name, **settings):
    if kind := getattr(sklearn.ensemble, name, None):
        return kind(6, random_state=0, **settings)
    return getattr(sklearn.tree, name)(random_state=0, **settings)


def converted(model):
    save(from_sklearn(model), file := io.BytesIO())
    return load(io.BytesIO(file.getvalue()))


def test_thresholds_stand_for_rounding():
    rng = np.random.default_rng(0)
    threshold = rng.normal(size=3000) * 10.0 ** rng.integers(-46, 37, 3000)
    threshold = np.concatenate([threshold, threshold.astype(np.float32), [0, 1, -1]])
    limit = unrounded_thresholds(threshold)
    assert (limit.astype(np.float32) <= threshold).all()
    assert (np.nextafter(limit, np.inf).astype(np.float32) > threshold).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_predicts_the_same_on_any_input(name, missing, each_engine):
    rng = np.random.default_rng(0)
    X, y = real_set("wine")
    X = np.where(rng.random(X.shape) < missing, np.nan, X)
    model = theirs(name).fit(X, y)
    ours = converted(model)
    members = [each.tree_ for each in getattr(model, "estimators_", [model])]
    new = np.tile(X, (20, 1))
    for feature in range(X.shape[1]):
        cuts = np.concatenate(
            [each.threshold[each.feature == feature] for each in members] + [[np.nan]]
        )
        new[::2, feature] = rng.choice(cuts[~np.isinf(cuts)], len(new) // 2)
    new *= 1 + rng.integers(-4, 5, new.shape) * 2.0**-25
    assert type(ours).__name__ == name
    for method in ("predict", "predict_proba", "apply"):
        if hasattr(model, method):
            assert_array_equal(getattr(ours, method)(new), getattr(model, method)(new))
    assert_allclose(ours.feature_importances_, model.feature_importances_, atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "name", ["DecisionTreeClassifier", "ExtraTreesClassifier", "RandomForestRegressor"]
)
@pytest.mark.parametrize(
    "settings",
    [{"max_depth": 3}, {"max_leaf_nodes": 7}, {"monotonic_cst": [1, -1, 0, 0, 1]}],
    ids=str,
)
def test_weights_and_options(seed, name, settings):
    X, y = awkward_data(seed, 80, n_classes=2)
    model = theirs(name, **settings).fit(X, y, (1 + np.arange(80) % 3) * 0.1)
    ours, method = converted(model), "predict" if "Regressor" in name else "predict_proba"
    assert_allclose(getattr(ours, method)(X), getattr(model, method)(X), atol=1e-12)
    assert_array_equal(ours.predict(X), model.predict(X))


def test_several_outputs():
    X, y = real_set("iris")
    model = theirs("RandomForestClassifier").fit(X, np.column_stack([y, y == 1]))
    assert_equal(converted(model).predict_proba(X), model.predict_proba(X))


def test_what_the_training_run_left_and_what_it_did_not():
    X, y = real_set("wine")
    model = sklearn.ensemble.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    ours = converted(model)
    assert ours.oob_score_ == model.oob_score_
    assert_equal(ours.estimators_samples_, model.estimators_samples_)
    assert ours.oob_permutation_importance(X, y)["mean"].max() > 0
    assert len(ours.set_params(warm_start=True, n_estimators=32).fit(X, y)) == 32
    with pytest.raises(ValueError, match="keep_targets"):
        ours.predict_quantiles(X, 0.5)


@pytest.mark.skipif(sklearn.__version__.startswith("1.9."), reason="1.9 has no splits on levels")
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # In their own fit.
@pytest.mark.parametrize("name", NAMES)
def test_levels(name):
    X, score = mixed_table()
    X = X.drop(columns="day")
    model = theirs(name, categorical_features=["town", "size", "shop"]).fit(X, score > 4)
    new = with_unseen(X.assign(day=0)).drop(columns="day")
    assert_array_equal(converted(model).apply(new), model.apply(new))


@pytest.mark.parametrize(
    "settings", [{}, {"fit_intercept": False}, {"solver": "liblinear", "C": 0.1}], ids=str
)
def test_logistic_regression(settings):
    X, y = real_set("wine")
    X, y = scale(X), y % 2 if "solver" in settings else y
    model = sklearn.linear_model.LogisticRegression(**settings).fit(X, y)
    ours = converted(model)
    assert_allclose(ours.predict_proba(X), model.predict_proba(X), atol=1e-14)
    assert settings.get("C", 1) == ours.C
    with pytest.raises(ValueError, match="means of the training rows"):
        ours.predict_contributions(X, "shapley")
