"""No block size or choice of method changes a model or a prediction."""

import numpy as np
import pytest
from scipy import sparse

from arraywood import RandomForestClassifier
from arraywood._cart import tuning
from tests.helpers import assert_same_forest, awkward_data

CHANGES = {
    "tiny blocks": {"BLOCK_ENTRIES": 50},
    "one tree a batch": {"BATCH_SAMPLES": 1},
    "tiny routing blocks": {
        "ROUTE_PAIRS": 64,
        "ROUTE_ROWS": 16,
        "ROUTE_CELLS": 64,
        "CHUNK_ROWS": 50,
    },
    "always drop finished pairs": {"drops_finished": lambda *_: True},
    "always skip the minimum": {"skips_minimum": lambda _: True},
    "never skip the minimum": {"skips_minimum": lambda _: False},
    "always sort by class": {"sorts_by_class": lambda *_: True},
    "sort by class, skipping the minimum": {
        "sorts_by_class": lambda *_: True,
        "skips_minimum": lambda _: True,
    },
    "never sum class by class": {"sums_class_by_class": lambda _: False},
    "never tabulate levels": {"tabulates_levels": lambda *_: False},
    "never rank by counting": {"ranks_by_counting": lambda *_: False},
}
SETTINGS = [
    {},
    {"max_features": None, "min_samples_leaf": 2},
    {"class_weight": "balanced_subsample", "criterion": "entropy"},
    {"categorical_features": [1, 2]},
    {"max_leaf_nodes": 9, "feature_sampling": "tree"},
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("missing", [False, True])
def test_tuning_is_invisible(change, settings, missing, monkeypatch):
    X, y = awkward_data(5, n_rows=150, missing=missing)
    X = (3 * X).round()
    expected = RandomForestClassifier(6, random_state=0, **settings).fit(X, y)
    proba = expected.predict_proba(X)
    for name, value in CHANGES[change].items():
        monkeypatch.setattr(tuning, name, value)
    forest = RandomForestClassifier(6, random_state=0, **settings).fit(X, y)
    assert_same_forest(forest, expected, X)
    assert np.array_equal(forest.predict_proba(X), proba)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("block_entries", [40, 10_000])
def test_sparse_and_dense_give_the_same_forest(seed, block_entries, monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_ENTRIES", block_entries)
    monkeypatch.setattr(tuning, "ROUTE_CELLS", block_entries)
    monkeypatch.setattr(tuning, "sorts_by_class", lambda *_: block_entries == 40)
    rng = np.random.default_rng(seed)
    X = rng.integers(-2 * (seed % 2), 4, (80, 30)) * (rng.random((80, 30)) < 0.15)
    y = rng.integers(0, 3, 80)
    forest = RandomForestClassifier(5, random_state=0, min_samples_leaf=1 + seed // 4)
    dense = RandomForestClassifier(**forest.get_params()).fit(X, y)
    assert_same_forest(forest.fit(sparse.csr_array(X), y), dense, sparse.coo_matrix(X))
    assert np.array_equal(forest.apply(sparse.csr_array(X)), dense.apply(X))
