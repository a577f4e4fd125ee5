"""No block size or choice of method changes a model or a prediction."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.inspection import partial_dependence

from arraywood import (
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arraywood._cart import tuning as shared_tuning
from arraywood._cart.compiled import tuning as compiled_tuning
from arraywood._cart.vectorised import tuning
from tests.helpers import assert_same_forest, awkward_data

LEVELS = {"categorical_features": [1, 2]}
MODELS = {
    "plain": (RandomForestClassifier, {}),
    "all features": (RandomForestClassifier, {"max_features": None, "min_samples_leaf": 2}),
    "entropy": (RandomForestClassifier, {"criterion": "entropy"}),
    "fractions": (RandomForestClassifier, {"class_weight": "balanced_subsample"}),
    "levels": (RandomForestClassifier, LEVELS),
    "leaves": (RandomForestClassifier, {"max_leaf_nodes": 9, "feature_sampling": "tree"}),
    "levels among all": (RandomForestClassifier, LEVELS | {"max_features": None}),
    "random": (ExtraTreesClassifier, LEVELS),
    "numbers": (RandomForestRegressor, LEVELS),
    "medians": (RandomForestRegressor, {"criterion": "absolute_error", "max_features": 2}),
}
CLASSIFIERS = [name for name, (kind, _) in MODELS.items() if kind is not RandomForestRegressor]
SIZES = {
    "all values sorted": [(tuning, "SKIPPED_SHARE", 1)],
    "lowest values skipped": [(tuning, "SKIPPED_SHARE", -1)],
    "constants sorted": [(tuning, "VARYING_SHARE", 0)],
    "constants picked out": [(tuning, "VARYING_SHARE", 1)],
    "tiny blocks": [(tuning, "BLOCK_ENTRIES", 50)],
    "one tree a batch": [
        (shared_tuning, "BATCH_SAMPLES", 1),
        (shared_tuning, "KERNEL_BATCH_SAMPLES", 1),
    ],
    "small tables": [
        (shared_tuning, "TABLE_CELLS", 7),
        (shared_tuning, "LEVEL_CELLS_PER_ROW", 0),
        (shared_tuning, "LEVEL_CELLS", 0),
    ],
    "wide keys": [(tuning, "MAX_PACKED_BITS", 0), (tuning, "BLOCK_CELLS", 0)],
    "a column at a time": [(shared_tuning, "RANKED_CELLS", 1), (tuning, "ROUTE_STEPS", 1)],
    "threads for everything": [
        (shared_tuning, "THREAD_SECONDS", 0),
        (shared_tuning, "THREAD_PAIRS", 1),
        (shared_tuning, "KERNEL_THREAD_PAIRS", 1),
        (shared_tuning, "THREAD_NODES", 1),
    ],
    "tiny routing blocks": [
        (tuning, "ROUTE_PAIRS", 64),
        (tuning, "ROUTE_CELLS", 64),
        (shared_tuning, "CHUNK_ROWS", 50),
    ],
}


def fitted(name, missing):
    kind, settings = MODELS[name]
    X, y = awkward_data(5, n_rows=150, missing=missing)
    X = np.column_stack([(3 * X).round(), np.ones(150)])
    return kind(6, random_state=0, n_jobs=2, **settings).fit(X, y), X


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_sorting_by_class_is_invisible(name, missing, monkeypatch):
    forests, asked = [], []
    for answer in (False, True):
        monkeypatch.setattr(
            tuning, "sorts_by_class", lambda *_, answer=answer: asked.append(answer) or answer
        )
        forest, X = fitted(name, missing)
        forests.append((forest, forest.apply(X)))
    assert set(asked) == {False, True}
    assert np.array_equal(forests[0][1], forests[1][1])
    assert_same_forest(forests[0][0], forests[1][0], X)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("sizes", SIZES)
def test_sizes_are_invisible(sizes, name, missing, monkeypatch):
    expected, X = fitted(name, missing)
    predicted = getattr(expected, "predict_proba", expected.predict)(X)
    for change in SIZES[sizes]:
        monkeypatch.setattr(*change)
    forest, _ = fitted(name, missing)
    assert_same_forest(forest, expected, X)
    assert np.array_equal(getattr(forest, "predict_proba", forest.predict)(X), predicted)


@pytest.mark.parametrize("name", ["plain", "all features", "entropy", "random", "medians"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("block_entries", [40, 10_000])
def test_sparse_and_dense_give_the_same_forest(name, seed, block_entries, monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_ENTRIES", block_entries)
    monkeypatch.setattr(tuning, "ROUTE_CELLS", block_entries)
    monkeypatch.setattr(tuning, "sorts_by_class", lambda *_: block_entries == 40)
    rng = np.random.default_rng(seed)
    X = rng.integers(-2 * (seed % 2), 4, (60, 20)) * (rng.random((60, 20)) < 0.15 + seed // 3 * 0.8)
    y = rng.integers(0, 3, 60)
    kind, settings = MODELS[name]
    dense, forest = (
        kind(3, random_state=0, **settings | {"categorical_features": None}) for _ in "ab"
    )
    assert_same_forest(forest.fit(sparse.csr_array(X), y), dense.fit(X, y), sparse.coo_matrix(X))
    assert np.array_equal(forest.apply(sparse.csr_array(X)), dense.apply(X))


@pytest.mark.usefixtures("each_engine")
def test_block_sizes_do_not_change_explanations(monkeypatch):
    forest, X = fitted("numbers", True)

    def explanations():
        shapley = forest.predict_contributions(X, "shapley").contributions
        return shapley, partial_dependence(forest, X, [0])["average"]

    expected = explanations()
    monkeypatch.setattr(shared_tuning, "BLOCK_PAIRS", 1)
    for module in tuning, compiled_tuning:
        monkeypatch.setattr(module, "SHAPLEY_NODES", 1)
        monkeypatch.setattr(module, "SHAPLEY_CELLS", 64)
    monkeypatch.setattr(compiled_tuning, "SHAPLEY_ROWS", 8)
    for found, wanted in zip(explanations(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12)
