"""What earlier releases stored still opens whole. These files are never made again."""

import json
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arraywood import DecisionTreeClassifier, format_tree, load, save
from tests.storage.models import (
    INPUTS,
    INPUTS_OF_FORMAT,
    fitted_models,
    odd_columns,
    odd_spellings,
    stacked_proba,
)

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
STORED = [(folder, name) for folder in FOLDERS for name in INPUTS_OF_FORMAT[int(folder.name[7:])]]


def unpickle(path):
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize(("suffix", "read"), [(".arraywood", load), (".pickle", unpickle)])
@pytest.mark.parametrize(("folder", "name"), STORED, ids=lambda each: getattr(each, "name", each))
def test_old_models_predict_as_they_did(folder, suffix, read, name):
    expected = json.loads((folder / "expected.json").read_text())[name]
    model = read(folder / (name + suffix))
    assert_array_equal(model.predict(INPUTS[name])[::9], expected["predict"])
    # Matrix products and logarithms round differently from one processor to another; trees do not.
    exactness = 1e-12 if name.startswith("logistic") or name == "forest-tuned" else 0
    assert_allclose(stacked_proba(model, name)[::9], expected["proba"], rtol=exactness)
    if name.startswith("tree"):
        assert format_tree(model) == expected["text"]


@pytest.mark.parametrize(("suffix", "read"), [(".arraywood", load), (".pickle", unpickle)])
@pytest.mark.parametrize("name", ["tree-odd-columns", "forest-odd-columns"])
def test_format_1_keeps_its_reading_of_columns(suffix, read, name, tmp_path):
    expected = json.loads((FOLDERS[0] / "odd-columns.json").read_text())[name]
    model, (*_, new) = read(FOLDERS[0] / (name + suffix)), odd_columns()
    assert_array_equal(model.predict_proba(new), expected)
    save(model, tmp_path / "again")
    assert_array_equal(load(tmp_path / "again").predict_proba(new), expected)


@pytest.mark.parametrize(("suffix", "read"), [(".arraywood", load), (".pickle", unpickle)])
def test_format_3_keeps_its_spellings(suffix, read, tmp_path):
    expected = json.loads((FOLDERS[2] / "odd-spellings.json").read_text())
    model, (X, _) = read(FOLDERS[2] / f"forest-odd-spellings{suffix}"), odd_spellings()
    save(model, tmp_path / "again")
    for each in model, load(tmp_path / "again"):
        assert_array_equal(each.predict(X), expected)
        assert_array_equal([each.predict(row)[0] for row in X.to_dict("records")], expected)


def test_a_forest_of_format_1_grows_on():
    forest, (X, y, new) = load(FOLDERS[0] / "forest-odd-columns.arraywood"), odd_columns()
    first = forest[0].predict_proba(new)
    forest.set_params(warm_start=True, n_estimators=8).fit(X, y)
    assert len(forest) == 8
    assert_array_equal(forest[0].predict_proba(new), first)


def test_an_unfitted_pickle_gets_the_new_parameters():
    attributes = {"max_depth": 3}
    tree = object.__new__(DecisionTreeClassifier)
    tree.__setstate__({"format": 1, "attributes": attributes, "packed": {}})
    assert (tree.max_depth, tree.categorical_split) == (3, "guarded")


def test_migrated_states_are_whole():
    models = fitted_models()
    for folder, name in STORED:
        model = models[name]
        old, new = (each.__getstate__() for each in (unpickle(folder / f"{name}.pickle"), model))
        for part in ("attributes", "packed"):
            assert set(old[part]) == set(new[part])
