"""``n_jobs`` counts for all of a forest's work, and changes no bit of any result."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import sparse
from sklearn.base import is_classifier

from arraywood import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from arraywood._cart import quantiles, tuning
from arraywood._cart.compiled import tuning as compiled_tuning
from arraywood._cart.joining import GrowingForest
from arraywood._cart.trees import Trees
from arraywood._cart.trials import arrays_of
from arraywood._cart.vectorised import tuning as numpy_tuning
from arraywood._utils import threads

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=(400, 3)), rng.integers(0, [3, 30], (400, 2))])
NUMBERS = X[:, 0] * X[:, 1] + X[:, 4] % 3 + rng.normal(size=400)
CLASSES = np.digitize(NUMBERS, [0, 3.5])
LEVELS, KEEPS = {"categorical_features": [3, 4]}, {"keep_targets": True, "bootstrap": True}
CASES = {
    "classes": (RandomForestClassifier, LEVELS | {"tie_break": "first_seen"}, (X, CLASSES)),
    "regrown": (RandomForestClassifier, {}, (X, CLASSES, np.where(CLASSES == 2, 1e3, 1))),
    "numbers": (RandomForestRegressor, LEVELS | KEEPS, (X, NUMBERS)),
    "large leaves": (ExtraTreesRegressor, KEEPS | {"max_depth": 1}, (X, np.c_[NUMBERS, X[:, 0]])),
    "sparse copies": (
        RandomForestRegressor,
        KEEPS,
        (sparse.csr_array(X[CLASSES.cumsum() % 99]), CLASSES),
    ),
}
METHODS = {
    "predict": lambda forest, X, y: forest.predict(X),
    "apply": lambda forest, X, y: forest.apply(X),
    "paths": lambda forest, X, y: forest.predict_contributions(X[:70]),
    "shapley": lambda forest, X, y: forest.predict_contributions(X[:70], "shapley"),
    "importance": lambda forest, X, y: forest.oob_permutation_importance(X, y).to_numpy(),
    "quantiles": lambda forest, X, y: forest.predict_quantiles(X, [0.1, 0.5]),
}


@pytest.fixture(autouse=True)
def started(monkeypatch):
    """Make any work repay a thread, and list the threads that are started."""
    for name in "THREAD_SECONDS", "KERNEL_BATCH_SAMPLES":
        monkeypatch.setattr(tuning, name, 0)
    for name in "THREAD_PAIRS", "KERNEL_THREAD_PAIRS", "THREAD_NODES":
        monkeypatch.setattr(tuning, name, 200)
    monkeypatch.setattr(tuning, "GAIN_NODES", 500)
    monkeypatch.setattr(quantiles, "_CHUNK_ROWS", 50)
    monkeypatch.setattr(tuning, "RANKED_CELLS", 400)
    monkeypatch.setattr(compiled_tuning, "SHAPLEY_NODES", 100)
    monkeypatch.setattr(numpy_tuning, "SHAPLEY_CELLS", 1024)
    found = []

    def listed(**options):
        found.append(threading.Thread(**options))
        return found[-1]

    monkeypatch.setattr(threads, "Thread", listed)
    return found


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("case", CASES)
def test_any_n_jobs_gives_the_same_bits(case):
    kind, settings, data = CASES[case]

    def results(n_jobs):
        forest = kind(7, oob_score=True, n_jobs=n_jobs, random_state=0, **settings).fit(*data)
        methods = list(METHODS.values())[: -1 if is_classifier(forest) else None]
        found = [method(forest, *data[:2]) for method in methods]
        return found, forest.feature_importances_, forest.set_params(n_jobs=1).__getstate__()

    expected = results(1)
    for n_jobs in 2, 5:
        assert_equal(results(n_jobs), expected)


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("method", METHODS)
def test_n_jobs_counts(method, started):
    forest = RandomForestRegressor(7, keep_targets=True, random_state=0).fit(X, NUMBERS)
    METHODS[method](forest, X, NUMBERS)
    assert not started
    METHODS[method](forest.set_params(n_jobs=3), X, NUMBERS)
    assert len(started) >= 2


@pytest.mark.parametrize("seed", range(5))
def test_batches_may_come_in_any_order_and_outgrow_their_room(seed):
    depths = range(1, 13)
    forests = (
        RandomForestRegressor(2, max_depth=each, random_state=0, **LEVELS) for each in depths
    )
    batches = [forest.fit(X, NUMBERS)._model.trees for forest in forests]
    joined = GrowingForest(24)
    with ThreadPoolExecutor(4) as pool:
        order = np.random.default_rng(seed).permutation(12).tolist()
        list(pool.map(lambda index: joined.add(2 * index, batches[index]), order))
    assert_equal(arrays_of(joined.trees(24)), arrays_of(Trees.concatenate(batches)))
    assert_equal(arrays_of(joined.trees(6)), arrays_of(Trees.concatenate(batches[:3])))
