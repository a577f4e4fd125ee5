"""Which engine runs, and how the user says so."""

import asyncio
import multiprocessing
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import arraywood
from arraywood import RandomForestClassifier, config_context, get_config, set_config
from arraywood._cart import tuning as shared_tuning
from arraywood._cart.grow import grow_batch
from arraywood._cart.jobs import Growing
from arraywood._cart.rules import Cuts
from arraywood._jit import background, engines
from arraywood._jit.kernel import Kernel
from tests.engines.scripts import run, started
from tests.helpers import assert_same_forest, forbid_numpy

WITHOUT_NUMBA = "import sys; sys.modules['numba'] = None\n"
X = np.random.default_rng(0).normal(size=(200, 4))
y = X[:, 0] * X[:, 1] > 0


def test_a_small_job_touches_neither_llvm_nor_the_cache(tmp_path):
    code = "fit(100, 20).predict(X[:100]); print('llvmlite' in sys.modules)"
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == ("False", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("work", ["fit(2000, 100)", "while not engines.loaded: fit(300, 5)"])
def test_a_larger_job_or_many_small_ones_load_kernels_without_numba(work):
    with config_context(engine="numba"):
        RandomForestClassifier(1).fit(X, y).predict(X)
    out, error = run(f"{work}\nprint('numba' in sys.modules)\narraywood.show_versions()")
    assert out.startswith("False")
    assert "kernels: in use for" in out
    assert "gini trees with best cuts" in out
    assert not error


def test_without_numba_auto_works_and_asking_for_it_is_an_error():
    code = """
        predict()
        arraywood.show_versions()
        try:
            arraywood.set_config(engine="numba")
        except ImportError as error:
            print(error)
    """
    out, error = run(code, WITHOUT_NUMBA)
    assert out.startswith("numpy")
    assert "not in use, since Numba is not installed" in out
    assert ".[fast]" in out
    assert not error
    process = started("fit(50, 1)", WITHOUT_NUMBA, ARRAYWOOD_ENGINE="numba")
    assert "ImportError: The engine 'numba' needs Numba" in process.communicate()[1]


def test_settings(monkeypatch):
    monkeypatch.setenv("ARRAYWOOD_ENGINE", " NumPy ")
    assert get_config() == {"engine": "numpy"}
    with pytest.raises(ZeroDivisionError), config_context(engine="numba"):
        _ = 1 / (get_config() != {"engine": "numba"})
    assert get_config() == {"engine": "numpy"}
    with config_context():
        set_config(engine="auto")
        assert get_config() == {"engine": "auto"}
    assert get_config() == {"engine": "numpy"}
    set_config(engine="auto")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_config).result() == {"engine": "auto"}
    with pytest.raises(ValueError, match="one of auto, numpy, numba, not 'fast'"):
        set_config(engine="fast")
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "gpu")
    with pytest.raises(ValueError, match="ARRAYWOOD_ENGINE must be"):
        RandomForestClassifier(1).fit([[0], [1]], [0, 1])


def test_blocks_that_overlap_in_threads_or_tasks_keep_their_own_engine():
    both_inside = threading.Barrier(2, timeout=60)

    def in_thread(engine):
        with config_context(engine=engine):
            both_inside.wait()
            seen = get_config()["engine"]
            both_inside.wait()
        return seen

    async def in_task(engine):
        with config_context(engine=engine):
            await asyncio.sleep(0)
            return get_config()["engine"]

    async def in_tasks():
        return await asyncio.gather(in_task("auto"), in_task("numba"))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(in_thread, ["auto", "numba"])) == ["auto", "numba"]
    assert asyncio.run(in_tasks()) == ["auto", "numba"]
    assert get_config() == {"engine": "numpy"}


def _engine_in_worker(training, seeds):
    assert multiprocessing.current_process().name.startswith("LokyProcess")
    engines.seconds_spent.clear()
    trees = grow_batch(training, seeds)
    assert bool(engines.seconds_spent) == (training.engine == "numpy")
    return trees


def test_the_choice_reaches_workers_that_are_already_running(monkeypatch):
    monkeypatch.setattr("arraywood.ensemble._parallel.grow_batch", _engine_in_worker)
    probabilities = []
    for engine in ("numpy", "numba", "numpy"):
        with config_context(engine=engine), joblib.parallel_config(backend="loky"):
            forest = RandomForestClassifier(4, n_jobs=2, random_state=0).fit(X, y)
            probabilities.append(forest.predict_proba(X))
    assert_array_equal(probabilities[0], probabilities[1])
    assert_array_equal(probabilities[0], probabilities[2])


@pytest.mark.parametrize("settings", [{}, {"n_jobs": 2}, {"prefer": "processes"}])
def test_without_a_chosen_backend_a_small_fit_stays_in_this_process(settings, monkeypatch):
    monkeypatch.setattr("arraywood.ensemble._parallel._through_joblib", None)
    with joblib.parallel_config(**settings):
        assert len(RandomForestClassifier(4, n_jobs=2).fit(X, y)) == 4


def test_the_choice_reaches_the_threads_that_predict(monkeypatch):
    forest = RandomForestClassifier(4, n_jobs=2).fit(X, y)
    expected = forest.predict(X)
    monkeypatch.setattr(shared_tuning, "KERNEL_THREAD_PAIRS", 1)
    forbid_numpy(monkeypatch)
    with config_context(engine="numba"):
        assert_array_equal(forest.predict(X), expected)


@pytest.fixture
def new_process(monkeypatch):
    """Make `engines` forget all that it has done, and take the default engine."""
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "auto")
    for name in ("seconds_spent", "_last_look"):
        monkeypatch.setattr(engines, name, defaultdict(float))
    for name in ("loaded", "requested"):
        monkeypatch.setattr(engines, name, set())
    monkeypatch.setattr(engines, "failure", None)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_a_fit_changes_over_between_batches(name, new_process, monkeypatch):
    forest = getattr(arraywood, name)(6, random_state=0)
    with config_context(engine="numba"):
        expected = clone(forest).fit(X, y)
    engines.loaded.clear()
    used, grow, load = [], Growing.grow, Kernel.load
    for batch in ("BATCH_SAMPLES", "KERNEL_BATCH_SAMPLES"):
        monkeypatch.setattr(shared_tuning, batch, 2 * len(X))
    monkeypatch.setattr(engines, "LOAD_SECONDS", 0)
    monkeypatch.setattr(background, "request", lambda *_: True)
    monkeypatch.setattr(Kernel, "load", lambda kernel: bool(used) and load(kernel))
    monkeypatch.setattr(Growing, "grow", lambda *given: used.append(given[2]) or grow(*given))
    forest.fit(X, y)
    assert used == [False, True, True]
    with config_context(engine="numpy"):
        assert_same_forest(forest, expected, X)


@pytest.mark.parametrize(
    ("has_child", "spent", "in_hand", "waits"),
    [
        (False, 0, 10, False),
        (False, 0, 30, True),
        (False, 30, 1, False),
        (False, 60, 1, True),
        (True, 0, 1000, False),
        (True, 25, 1, False),
        (True, 25, 30, True),
    ],
)
def test_auto_waits_only_where_that_pays(
    has_child, spent, in_hand, waits, new_process, monkeypatch
):
    job = Growing("gini", False, Cuts.BEST)
    monkeypatch.setattr(background, "request", lambda *_: has_child)
    monkeypatch.setattr(Kernel, "load", lambda _: False)
    monkeypatch.setattr(engines, "_wait_for", engines.loaded.add)
    engines.seconds_spent[job] = spent
    assert engines.uses_kernels(job, in_hand) == waits


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork.")
def test_a_fork_while_another_thread_compiles_gets_the_kernels(tmp_path):
    code = """
        import os, signal, threading, warnings
        from arraywood._jit.kernel import Kernel
        has_begun, compile = threading.Event(), Kernel.compile
        Kernel.compile = lambda *given: has_begun.set() or compile(*given)
        threading.Thread(target=engines.uses_kernels, args=[jobs.DENSE_ROUTING, 1]).start()
        has_begun.wait()
        warnings.simplefilter("ignore", DeprecationWarning)
        if not os.fork():
            signal.alarm(100)
            predict()
            sys.stdout.flush()
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run(code, NUMBA_CACHE_DIR=tmp_path, ARRAYWOOD_ENGINE="numba")[0] == "kernels"
