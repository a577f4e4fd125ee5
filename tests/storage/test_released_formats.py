"""What earlier releases stored still opens whole. These files are never made again."""

import json
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arraywood import format_tree, load
from arraywood._base import FORMAT_VERSION
from tests.storage.models import INPUTS, fitted_models, stacked_proba

FOLDERS = [Path(__file__).with_name(f"format-{n}") for n in range(1, FORMAT_VERSION + 1)]


def unpickle(path):
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize(("suffix", "read"), [(".arraywood", load), (".pickle", unpickle)])
@pytest.mark.parametrize("name", INPUTS)
def test_old_models_predict_as_they_did(folder, suffix, read, name):
    expected = json.loads((folder / "expected.json").read_text())[name]
    model = read(folder / (name + suffix))
    assert_array_equal(model.predict(INPUTS[name])[::9], expected["predict"])
    # Matrix products round differently from one processor to another; trees do not.
    exactness = 1e-12 if name.startswith("logistic") else 0
    assert_allclose(stacked_proba(model, name)[::9], expected["proba"], rtol=exactness)
    if name.startswith("tree"):
        assert format_tree(model) == expected["text"]


def test_the_state_has_not_changed_within_a_format():
    for name, model in fitted_models().items():
        old, new = (
            each.__getstate__() for each in (unpickle(FOLDERS[-1] / f"{name}.pickle"), model)
        )
        for part in ("attributes", "packed"):
            assert set(old[part]) == set(new[part])
