import datetime
import os
import pickle
import pickletools
import stat
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from arraywood import DecisionTreeClassifier, RandomForestClassifier, format_tree, load, save
from tests.helpers import real_set
from tests.storage.models import FRAME, INPUTS, SPECIES, fitted_models, stacked_proba

MODELS = fitted_models()


def through_file(model, path):
    save(model, path)
    return load(path)


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def public_state(model):
    def comparable(value):
        if isinstance(value, np.random.RandomState):
            return value.get_state()
        if hasattr(value, "get_n_splits"):
            return type(value), vars(value)
        if sparse.issparse(value):
            return "sparse", value.toarray()
        return value.dtype if isinstance(value, np.ndarray) else type(value), value

    return {name: comparable(value) for name, value in vars(model).items() if name[0] != "_"}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "trip", [through_file, through_joblib, lambda model, _: pickle.loads(pickle.dumps(model))]
)
def test_everything_comes_back_bit_for_bit(name, trip, tmp_path):
    model = MODELS[name]
    back = trip(model, tmp_path / "model")
    assert type(back) is type(model)
    assert_equal(public_state(back), public_state(model))
    assert_array_equal(stacked_proba(back, name), stacked_proba(model, name))
    assert_array_equal(back.predict(INPUTS[name]), model.predict(INPUTS[name]))
    for attribute in ("feature_importances_", "estimators_samples_", "estimators_features_"):
        assert_equal(getattr(back, attribute, None), getattr(model, attribute, None))
    if name.startswith("tree"):
        assert format_tree(back) == format_tree(model)
        assert_array_equal(back.apply(INPUTS[name]), model.apply(INPUTS[name]))


@pytest.mark.parametrize(
    "values",
    [
        [True, False],
        [1.0, 2.0],
        [b"a", b"b"],
        ["日本", ""],
        [Decimal(1), Decimal(2)],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        pd.to_datetime(["2020", "2021"]),
        pd.to_datetime(["2020", "2021"]).tz_localize("Asia/Tokyo"),
        pd.to_timedelta([1, 2], "s"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.cut([1, 9], 2),
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_labels_and_levels_keep_their_types(values, tmp_path):
    X = pd.DataFrame({"c": pd.Categorical(values)})
    tree = DecisionTreeClassifier().fit(X, values)
    back = through_file(tree, tmp_path / "model")
    assert repr((back.classes_, back.categories_)) == repr((tree.classes_, tree.categories_))
    assert back.predict_proba(X).tolist() == tree.predict_proba(X).tolist() != [[0.5, 0.5]] * 2


def test_a_loaded_forest_grows_on(tmp_path):
    forest = RandomForestClassifier(3, warm_start=True, random_state=0).fit(FRAME, SPECIES)
    back = through_file(forest, tmp_path / "model")
    for each in forest, back:
        each.set_params(n_estimators=6).fit(FRAME, SPECIES)
    assert_array_equal(back.predict_proba(FRAME), forest.predict_proba(FRAME))


@pytest.mark.parametrize("name", ["iris", "breast_cancer", "flights"])
def test_a_forests_file_is_an_eighth_of_scikit_learns_pickle(name, tmp_path):
    X, y = real_set(name)
    save(RandomForestClassifier(random_state=0).fit(X, y), tmp_path / "model")
    theirs = sklearn.ensemble.RandomForestClassifier(random_state=0).fit(X, y)
    assert (tmp_path / "model").stat().st_size <= len(pickle.dumps(theirs)) / 8


@pytest.mark.parametrize("name", MODELS)
def test_pickles_name_only_public_classes(name):
    model = MODELS[name]
    _ = getattr(model, "tree_", None), getattr(model, "estimators_", None)
    operations = pickletools.genops(pickle.dumps(make_pipeline(model), protocol=2))
    named = {argument for code, argument, _ in operations if code.name == "GLOBAL"}
    assert {each for each in named if "arraywood" in each or "scipy" in each} == {
        f"{type(model).__module__} {type(model).__name__}"
    }
    assert "._" not in type(model).__module__


def test_what_cannot_be_stored_is_refused_before_writing(tmp_path):
    forest = RandomForestClassifier(30, oob_score=lambda *_: 0, random_state=0)
    with pytest.raises(NotFittedError):
        save(forest, tmp_path / "model")
    with pytest.raises(
        ValueError, match="Cannot save oob_score: it holds a value of type function"
    ):
        save(forest.fit(FRAME, SPECIES), tmp_path / "model")
    with pytest.raises(TypeError, match="Pipeline"):
        save(make_pipeline(MODELS["tree"]), tmp_path / "model")
    forest.set_params(oob_score=False, random_state=np.random.RandomState(np.random.PCG64(1)))
    with pytest.raises(ValueError, match="Cannot save random_state"):
        save(forest, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_save_leaves_the_old_file(failure, step, tmp_path, monkeypatch):
    def fail(*_):
        raise failure

    save(MODELS["tree"], tmp_path / "model")
    before = (tmp_path / "model").read_bytes()
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(failure):
        save(MODELS["forest"], tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_saving_again_keeps_the_files_permissions(tmp_path):
    (tmp_path / "model").touch(0o600)
    before = stat.S_IMODE((tmp_path / "model").stat().st_mode)
    save(MODELS["tree"], tmp_path / "model")
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == before


def test_a_pickle_of_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="newer"):
        DecisionTreeClassifier().__setstate__(MODELS["tree"].__getstate__() | {"format": 5})
