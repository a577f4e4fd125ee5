"""Which engine runs, and how the user says so."""

import os
import subprocess
import sys
import textwrap

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arraywood
from arraywood import RandomForestClassifier, config_context, get_config, set_config
from arraywood._cart import engines, growing

PRELUDE = """
import sys
import numpy as np
import arraywood
X = np.random.default_rng(0).normal(size=(20_000, 9))
y = X[:, 0] * X[:, 1] > 0
def fit(n_rows, n_trees):
    return arraywood.RandomForestClassifier(n_trees, random_state=0).fit(X[:n_rows], y[:n_rows])
"""
WITHOUT_NUMBA = "import sys; sys.modules['numba'] = None\n"


def started(code, before="", **variables):
    environment = os.environ | {"ARRAYWOOD_ENGINE": ""} | variables
    command = [sys.executable, "-c", before + PRELUDE + textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, text=True, **pipes)


def output_of(process):
    out, error = process.communicate(timeout=300)
    assert process.returncode == 0, error
    return out.strip(), error


def test_a_small_job_never_imports_numba():
    code = "fit(500, 100).predict(X[:500]); print('numba' in sys.modules)"
    assert output_of(started(code)) == ("False", "")


@pytest.mark.parametrize(
    "work", ["fit(20_000, 100)", "while 'numba' not in sys.modules: fit(2000, 20)"]
)
def test_a_large_job_or_many_small_ones_switch(work):
    assert "now on numba" in output_of(started(f"{work}\narraywood.show_versions()"))[0]


def test_without_numba_auto_works_and_asking_for_it_is_an_error():
    code = """
        arraywood._cart.engines.REPAYING_SECONDS = 0
        fit(500, 5).predict(X)
        arraywood.show_versions()
        try:
            arraywood.set_config(engine="numba")
        except ImportError as error:
            print(error)
    """
    out, _ = output_of(started(textwrap.dedent(code), WITHOUT_NUMBA + "import arraywood._cart"))
    assert "auto, which is numpy" in out
    assert ".[fast]" in out
    process = started("fit(50, 1)", WITHOUT_NUMBA, ARRAYWOOD_ENGINE="numba")
    assert "ImportError: The engine 'numba' needs Numba" in process.communicate()[1]


def test_settings(monkeypatch):
    monkeypatch.setenv("ARRAYWOOD_ENGINE", " NumPy ")
    assert get_config() == {"engine": "numpy"}
    with pytest.raises(ZeroDivisionError), config_context(engine="numba"):
        _ = 1 / (get_config() != {"engine": "numba"})
    assert get_config() == {"engine": "numpy"}
    with pytest.raises(ValueError, match="one of auto, numpy, numba, not 'fast'"):
        set_config(engine="fast")
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "gpu")
    with pytest.raises(ValueError, match="ARRAYWOOD_ENGINE must be"):
        RandomForestClassifier(1).fit([[0], [1]], [0, 1])


def _engine_in_worker(training, seeds):
    engines.seconds_spent.clear()
    trees = growing.grow_batch(training, seeds)
    assert bool(engines.seconds_spent) == (training.engine == "numpy")
    return trees


def test_the_choice_reaches_workers_that_are_already_running(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200, 4))
    monkeypatch.setattr("arraywood.ensemble._workers.grow_batch", _engine_in_worker)
    probabilities = []
    for engine in ("numpy", "numba", "numpy"):
        with config_context(engine=engine), joblib.parallel_config(backend="loky"):
            monkeypatch.setattr(arraywood._cart.scheduling, "WORKER_SECONDS", 0)
            forest = RandomForestClassifier(4, n_jobs=2, random_state=0).fit(X, X[:, 0] > 0)
            probabilities.append(forest.predict_proba(X))
    assert_array_equal(probabilities[0], probabilities[1])


PREDICT = """
    forest = fit(100, 3)
    expected = forest.predict_proba(X)
    arraywood.set_config(engine="numba")
    print((forest.predict_proba(X) == expected).all())
"""
NOTICE = "arraywood: compiling its kernels; later runs will reuse them.\n"


def test_two_processes_compile_at_once_and_a_third_loads(tmp_path):
    both = [started(PREDICT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    outputs = list(map(output_of, both))
    assert [out for out, _ in outputs] == ["True", "True"]
    assert NOTICE in [error for _, error in outputs]
    assert output_of(started(PREDICT, NUMBA_CACHE_DIR=str(tmp_path))) == ("True", "")


def test_kernels_work_where_no_folder_is_writable():
    read_only = textwrap.dedent("""
        import tempfile
        def refuse(*_, **__):
            raise PermissionError
        tempfile.TemporaryFile = refuse  # This is how Numba tries a folder.
    """)
    assert output_of(started(PREDICT, read_only)) == ("True", NOTICE)
