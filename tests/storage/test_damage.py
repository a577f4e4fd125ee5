import json
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

from arraywood import load, save
from arraywood._interop import container
from tests.helpers import ROOT
from tests.storage.fuzz import parts, signed
from tests.storage.models import fitted_models

FOREST = fitted_models()["forest"]


@pytest.fixture
def path(tmp_path):
    save(FOREST, tmp_path / "model")
    return tmp_path / "model"


def assert_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_each_kind_of_damage_is_named(path):
    whole = path.read_bytes()
    for length in (0, 5, 20, 100, len(whole) - 1):
        assert_refused(path, whole[:length], "truncated")
    assert_refused(path, whole + b"\n", "altered")
    assert_refused(path, pickle.dumps(FOREST), "not an arraywood model file")
    assert_refused(path, whole[:12] + b"\x05" + whole[13:], "format 5, which is newer")
    assert_refused(path, signed(b"[" * 100_000, b""), "altered or invalid")
    rng = random.Random(0)
    for place in [*range(32), *rng.sample(range(len(whole)), 200)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.randrange(8)
        assert_refused(path, damaged, "altered|truncated|not an arraywood|newer|limit")


@pytest.mark.parametrize(
    ("shape", "message"), [([2**20, 2**20], "limit"), ([2**27], "declared size")]
)
def test_declared_sizes_are_checked_first(path, shape, message):
    header, blobs = parts(path)
    content = json.loads(header)
    content["arrays"][0]["shape"] = shape
    assert_refused(path, signed(json.dumps(content).encode(), blobs), message)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("is_split", lambda array: np.roll(array, 1), "do not form trees"),
        ("tree_sizes", lambda array: array + 2, "do not add up"),
        ("feature", lambda array: array + 7, "feature that does not exist"),
        ("feature", lambda array: array.astype(float), "wrong dtype"),
        ("threshold", lambda array: array[1:], "wrong shape"),
        ("threshold", np.nan_to_num, "does not suit its column"),
        ("leaf_counts", np.zeros_like, "no weight"),
        ("level", lambda array: array + 3, "level that does not exist"),
    ],
)
def test_impossible_trees_are_named(path, name, change, message):
    content, arrays = container.decode(*parts(path))
    index = dict(dict(content["packed"]["dict"])["trees"]["dict"])[name]["array"]
    arrays[index] = change(arrays[index])
    assert_refused(path, b"".join(container.encode(content, arrays)), message)


@pytest.mark.usefixtures("each_engine")
def test_fuzzing_under_limits_on_memory_and_time(tmp_path):
    settings = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "NUMBA_BOUNDSCHECK": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "tests.storage.fuzz", str(tmp_path), "300"],
        cwd=ROOT,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    outcomes = json.loads(result.stdout)
    assert outcomes["refused"] > 1000
    assert outcomes["loaded"] > 0


def test_a_tail_of_gigabytes_is_not_read(path):
    save(FOREST, path)
    with path.open("r+b") as file:
        file.truncate(6 << 30)
    with pytest.raises(ValueError, match="altered"):
        load(path)
