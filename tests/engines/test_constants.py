"""Each tuning constant of the trees changes which code runs, and changes no result.

The kernels run as plain Python, so that the calls inside them are counted too.
"""

import sys
from collections import Counter, defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from arraywood import (
    DecisionTreeClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    config_context,
)
from arraywood._cart import tuning as shared
from arraywood._cart.compiled import tuning as compiled
from arraywood._cart.vectorised import tuning as vectorised
from arraywood._jit import engines

X = np.random.default_rng(0).normal(size=(30, 2))
CLASSES = (X[:, 0] + X[:, 1] > 0).astype(int)
TWO_OUTPUTS = np.column_stack([CLASSES, X[:, 0] > 0])
with config_context(engine="numpy"):
    FITTED = RandomForestRegressor(2, max_depth=3, random_state=0).fit(X, X[:, 0])
    DEEP = RandomForestRegressor(1, random_state=0).fit(X, np.exp(9 * X[:, 0]))


def forest():
    model = RandomForestClassifier(2, max_depth=2, n_jobs=2, random_state=0).fit(X, CLASSES)
    return np.r_[model.predict_proba(X)[:, 0], model.apply(X)[:, 0], model.feature_importances_]


def stump(X=X, y=CLASSES, **settings):
    tree = DecisionTreeClassifier(max_depth=1, random_state=0, **settings).fit(X, y).tree_
    return np.r_[tree.feature, tree.n_node_samples]


def entropy():
    return stump(criterion="entropy")


def outputs():
    return stump(y=TWO_OUTPUTS, criterion="entropy")


def levels():
    return stump(X > 0, categorical_features=[0])


def beside_constants():
    return stump(np.column_stack([X, np.zeros((30, 6))]), max_features=7)


def quantiles():
    model = RandomForestRegressor(2, max_depth=2, keep_targets=True, random_state=0)
    return model.fit(X, X[:, 0]).predict_quantiles(X, [0.3, 0.5])


def predict():
    return np.r_[FITTED.predict(X), DEEP.predict(X)]


def predict_sparse():
    return FITTED.predict(sparse.csr_array(X))


def explain():
    return FITTED.predict_contributions(X[:9], "shapley").contributions


#: For each constant: another value, and the engine and the work that read it.
SHARED = {
    "BATCH_SAMPLES": (1, "numpy", forest),
    "KERNEL_BATCH_SAMPLES": (1, "numba", forest),
    "TABLE_CELLS": (3, "numpy", forest),
    "LEVEL_CELLS": (0, "numba", levels),
    "LEVEL_CELLS_PER_ROW": (0, "numba", levels),
    "WORKER_SECONDS": (0, "numpy", forest),
    "THREAD_SECONDS": (0, "numba", forest),
    "CHUNK_ROWS": (7, "numpy", predict),
    "KERNEL_THREAD_PAIRS": (1, "numba", forest),
    "THREAD_PAIRS": (1, "numpy", forest),
    "THREAD_NODES": (1, "numpy", forest),
    "GAIN_NODES": (1, "numpy", forest),
    "RANKED_CELLS": (1, "numpy", stump),
    "BLOCK_PAIRS": (50, "numpy", quantiles),
    "BISECTION_LEAF_ROWS": (0, "numpy", quantiles),
    "SCAN_SECONDS": (1, "auto", stump),
    "ROUTE_SECONDS": (1, "auto", predict),
    "SHAPLEY_SECONDS": (1, "auto", explain),
}
VECTORISED = {
    "BLOCK_ENTRIES": (20, "numpy", forest),
    "BLOCK_CELLS": (0, "numpy", lambda: stump(y=np.arange(30) % 14)),
    "ROUTE_PAIRS": (9, "numpy", predict),
    "ROUTE_CELLS": (9, "numpy", predict),
    "ROUTE_STEPS": (1, "numpy", predict),
    "MAX_PACKED_BITS": (0, "numpy", stump),
    "SHAPLEY_NODES": (1, "numpy", explain),
    "SHAPLEY_CELLS": (1, "numpy", explain),
    "SKIPPED_SHARE": (0, "numpy", stump),
    "VARYING_SHARE": (0, "numpy", beside_constants),
}
COMPILED = {
    "PAIRS_UP_TO": (0, "numba", stump),
    "HISTOGRAM_FROM": (99, "numba", entropy),
    "FEW_KEYS": (0, "numba", levels),
    "BINS_PER_ROOT": (0.5, "numba", entropy),
    "MAX_BINS": (4, "numba", entropy),
    "MAX_HISTOGRAM_CLASSES": (1, "numba", entropy),
    "MAX_HISTOGRAM_OUTPUTS": (1, "numba", outputs),
    "FEW_CLASSES": (0, "numba", stump),
    "MAX_LOGARITHMS": (5, "numba", entropy),
    "KEPT_RANKS": (0, "numba", entropy),
    "CELLS_PER_CALL": (1, "numba", stump),
    "LARGE_NODE": (0, "numba", stump),
    "FIRST_NODES": (0, "numba", forest),
    "ROUTE_PAIRS": (5, "numba", predict),
    "ROUTE_STEPS": (1, "numba", predict),
    "CHUNK_CELLS_PER_NODE": (0, "numba", predict),
    "MIN_CHUNK_ROWS": (3, "numba", predict),
    "CHAINS_FROM": (0, "numba", predict_sparse),
    "CHUNK_NODES": (0, "numba", predict_sparse),
    "ROUTE_CELLS": (9, "numba", predict),
    "SHAPLEY_ROWS": (8, "numba", explain),
    "SHAPLEY_CELLS": (1, "numba", explain),
    "SHAPLEY_NODES": (1, "numba", explain),
}
CASES = {shared: SHARED, vectorised: VECTORISED, compiled: COMPILED}
#: These constants have a say only once another is out of the way.
SET_FIRST = {
    "LEVEL_CELLS": ("LEVEL_CELLS_PER_ROW", 0),
    "LEVEL_CELLS_PER_ROW": ("LEVEL_CELLS", 0),
    "MAX_HISTOGRAM_OUTPUTS": ("MAX_HISTOGRAM_CLASSES", 2),
    "CHUNK_CELLS_PER_NODE": ("MIN_CHUNK_ROWS", 3),
    "MIN_CHUNK_ROWS": ("CHUNK_CELLS_PER_NODE", 0),
    "CHUNK_NODES": ("CHAINS_FROM", 0),
}


def with_calls(work):
    """Return the result of some work, and how often this thread has run each line's calls."""
    calls = Counter()

    def count(frame, event, _):
        if event.endswith("call") and frame.f_globals.get("__name__", "").startswith("arraywood"):
            calls[frame.f_code, frame.f_lineno] += 1

    before = sys.getprofile()
    sys.setprofile(count)
    try:
        return work(), calls
    finally:
        sys.setprofile(before)


@pytest.mark.parametrize("module", CASES)
def test_every_constant_is_listed(module):
    assert set(filter(str.isupper, vars(module))) == CASES[module].keys()


@pytest.mark.filterwarnings("ignore::UserWarning")  # so few rows give no calibration
@pytest.mark.parametrize(("module", "name"), [(each, n) for each in CASES for n in CASES[each]])
def test_a_constant_changes_the_calls_and_not_the_result(module, name, switch_off_jit, monkeypatch):
    value, engine, work = CASES[module][name]
    switch_off_jit()
    # Under "auto", the time that NumPy has taken would also change the calls.
    monkeypatch.setattr(engines, "perf_counter", float)
    for times in "seconds_spent", "_last_look":
        monkeypatch.setattr(engines, times, defaultdict(float))
    if name in SET_FIRST:
        monkeypatch.setattr(module, *SET_FIRST[name])
    with config_context(engine=engine):
        work()
        expected, usual_calls = with_calls(work)
        assert with_calls(work)[1] == usual_calls
        monkeypatch.setattr(module, name, value)
        found, calls = with_calls(work)
    assert calls != usual_calls
    assert_allclose(found, expected, rtol=0, atol=1e-14)
