"""Nothing unchecked reaches the kernels, and a fit in them can be stopped."""

import _thread
import gc
import pickle
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse

from arraywood import DecisionTreeClassifier, ExtraTreesRegressor, RandomForestClassifier
from arraywood._cart.compiled import grow
from arraywood._cart.compiled.grower import Grower
from arraywood._cart.criteria import CLASS_CRITERIA
from arraywood._cart.jobs import KERNEL_CRITERIA
from arraywood._cart.predict import add_predictions
from arraywood._columns.schema import Schema
from arraywood._jit.kernel import Kernel
from arraywood.ensemble import _parallel

X = np.random.default_rng(0).normal(size=(300, 6)).round()
y = (X[:, 0] * X[:, 5] > 0).astype(int)


@pytest.fixture(autouse=True)
def on_kernels(monkeypatch):
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "numba")


def damaged(form, part, place, value):
    matrix = sparse.csr_array(X).asformat(form)
    getattr(matrix, part)[place] = value
    return matrix


@pytest.mark.parametrize(
    "damage",
    [
        ("csr", "indices", 5, 10**6),
        ("csr", "indices", 5, -1),
        ("csr", "indptr", 5, 10**6),
        ("csc", "indices", 5, 300),
        ("csc", "indptr", -1, 10**6),
        ("coo", "col", 5, 6),
        ("lil", "rows", 0, [10**6] * np.count_nonzero(X[0])),
    ],
)
def test_malformed_sparse_matrices_are_refused(damage):
    forest = RandomForestClassifier(2).fit(X, y)
    for method in forest.predict, forest.apply, lambda matrix: forest.fit(matrix, y):
        with pytest.raises(ValueError, match="malformed sparse matrix"):
            method(damaged(*damage))


def test_unsorted_and_repeated_sparse_cells_add_up():
    whole = sparse.csr_array(X)
    halves = sparse.csr_array(
        (whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr), X.shape
    )
    forest = RandomForestClassifier(3, random_state=0)
    expected = forest.fit(X, y).predict_proba(X)
    assert_array_equal(forest.fit(halves.copy(), y).predict_proba(halves), expected)


@pytest.mark.parametrize("data", [(np.hstack([X, X])[:, ::-1], y), (X, np.arange(300) % 7)])
def test_a_member_that_does_not_fit_is_refused(data):
    forest = RandomForestClassifier(2).fit(X, y)
    forest.estimators_.append(DecisionTreeClassifier().fit(*data))
    with pytest.raises(ValueError, match="same columns"):
        forest.predict(X)


def test_a_false_number_of_features_is_refused():
    forest = RandomForestClassifier(5).fit(X, y)
    forest._model = replace(forest._model, schema=Schema(2))
    with pytest.raises(ValueError, match="read 6 features; X has 2"):
        forest.predict(X[:, :2])


def test_totals_of_another_shape_are_refused():
    trees = RandomForestClassifier(2).fit(X, y)._model.trees
    with pytest.raises(ValueError, match="totals do not suit"):
        add_predictions(trees, trees.table, X, np.zeros((len(X), 1)))


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesRegressor])
def test_any_layout_in_memory_gives_the_same_forest(kind):
    read_only, unaligned = X.copy(), np.zeros(X.nbytes + 1, np.uint8)[1:].view(float)
    read_only.flags.writeable, unaligned[:] = False, X.ravel()
    forest = kind(3, random_state=0)
    expected = forest.fit(X, y).predict(X)
    for same in (
        *(read_only, unaligned.reshape(X.shape), np.asfortranarray(X)),
        *(X.astype(">f8"), X.repeat(2, axis=1)[:, ::2], X.astype(np.int8)),
    ):
        assert_array_equal(forest.fit(same, y).predict(same), expected)


def over_a_network(value):
    """Return a copy whose arrays lie at odd addresses, as Dask can leave them in a message."""
    buffers = []
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    shifted = [memoryview(bytearray(1) + each.raw())[1:] for each in buffers]
    return pickle.loads(pickled, buffers=shifted)


@pytest.mark.parametrize("stored_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesRegressor])
def test_work_and_models_that_arrive_unaligned(kind, stored_as, monkeypatch):
    rows, grow_batch = stored_as(X), _parallel.grow_batch
    forest = kind(3, random_state=0)
    expected = forest.fit(rows, y).predict(rows)
    monkeypatch.setattr(
        _parallel, "grow_batch", lambda *task: grow_batch(*over_a_network(task[:2]))
    )
    received = over_a_network(forest.fit(rows, y))
    assert_array_equal(received.predict(over_a_network(rows)), expected)
    explained = (each.predict_contributions(X[:9], "shapley") for each in (received, forest))
    assert_array_equal(*(each.contributions for each in explained))


@pytest.fixture
def interruptible():
    # A job that a shell starts in the background ignores Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_the_fit_and_keeps_the_last_model(n_jobs, monkeypatch):
    forest = RandomForestClassifier(3, n_jobs=n_jobs).fit(X, y)
    expected, threads = forest.predict_proba(X), set(threading.enumerate())
    calls, run = [], Kernel.__call__

    def run_and_interrupt(kernel, state):
        if isinstance(state, Grower):
            calls.append(None)
            if len(calls) == 1:
                _thread.interrupt_main()
        run(kernel, state)

    monkeypatch.setattr(Kernel, "__call__", run_and_interrupt)
    # Python drops an interrupt that lands in a finaliser, such as those of the compiler's garbage.
    gc.collect()
    rng = np.random.default_rng(0)
    with pytest.raises(KeyboardInterrupt):
        forest.set_params(n_estimators=2000).fit(rng.random((50_000, 4)), rng.random(50_000) > 0.5)
    # Nothing waits for a thread that was being started when the interrupt came.
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)
    assert set(threading.enumerate()) <= threads
    assert len(calls) < 30  # Of the hundreds that the whole fit takes.
    assert_array_equal(forest.predict_proba(X), expected)


def test_threads_that_predict_single_rows_share_no_buffers():
    forest = RandomForestClassifier(random_state=0).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(forest.predict_proba, np.split(np.tile(X, (5, 1)), 1500)))
    assert_array_equal(np.vstack(rows), np.tile(forest.predict_proba(X), (5, 1)))


def test_a_model_that_has_predicted_is_freed():
    forest = RandomForestClassifier(3).fit(X, y)
    forest.predict_proba(X[:1]), forest.predict_contributions(X[:1], "shapley")
    thresholds = weakref.ref(forest._model.trees.threshold)
    del forest
    gc.collect()
    assert thresholds() is None


def test_a_criterion_without_a_kernel_runs_on_numpy(monkeypatch):
    monkeypatch.setitem(CLASS_CRITERIA, "copy", CLASS_CRITERIA["gini"])
    with sklearn.config_context(skip_parameter_validation=True):
        tree = DecisionTreeClassifier(criterion="copy").fit(X, y)
    assert_array_equal(tree.apply(X), DecisionTreeClassifier().fit(X, y).apply(X))


def test_the_criteria_that_are_sent_to_kernels_are_those_that_have_them():
    assert set(grow._CRITERIA) == set(KERNEL_CRITERIA)
