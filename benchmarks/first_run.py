"""Whole scripts as users run them: a new process, default settings, import and scoring included."""

import fcntl
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from benchmarks.datasets import DATA
from benchmarks.measuring import duration, ratio

ROWS = (2_000, 10_000, 50_000)
#: Each script's target, and its model.
SCRIPTS = {
    "regressor": ("price", "RandomForestRegressor(random_state=0)"),
    "classifier": ("cut", "RandomForestClassifier(random_state=0)"),
    "search": (
        "cut",
        "GridSearchCV(RandomForestClassifier(random_state=0), "
        "{'min_samples_leaf': [1, 5]}, cv=3, n_jobs=2)",
    ),
}
_SCRIPT = """
import pandas as pd
from {package}.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV, train_test_split
table = pd.read_csv({path!r})
X, y = pd.get_dummies(table.drop(columns={target!r})), table[{target!r}]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
print({model}.fit(X_train, y_train).score(X_test, y_test))
"""
_COMPILE = """
import time
import numpy as np
from arraywood import {0}
X = np.random.default_rng(0).random((100, 4))
start = time.perf_counter()
forest = {0}(2).fit(X, X[:, 0] > 0.5)
middle = time.perf_counter()
forest.predict(X)
print(middle - start, time.perf_counter() - middle)
"""


def _run(script, **variables):
    """Return a script's seconds, and what it prints."""
    environment = os.environ | {"ARRAYWOOD_ENGINE": ""} | variables
    start = perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=environment, stderr=subprocess.DEVNULL
    )
    return perf_counter() - start, output


def _with_empty_cache(script):
    with tempfile.TemporaryDirectory() as folder:
        result = _run(script, NUMBA_CACHE_DIR=folder)
        # The next contender must not run beside the compiler.
        for path in Path(folder).rglob("compiler.lock"):
            with path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
    return result


def first_run(_, rounds):
    """Whole scripts on diamonds."""
    diamonds = pd.read_csv(DATA / "diamonds.csv.xz")
    for name, (target, model) in SCRIPTS.items():
        for n_rows in ROWS:
            with tempfile.TemporaryDirectory() as folder:
                path = os.path.join(folder, "diamonds.csv")
                diamonds.sample(n_rows, random_state=0).to_csv(path, index=False)
                script = partial(_SCRIPT.format, path=path, target=target, model=model)
                ours = script(package="arraywood")
                calls = [
                    partial(_run, script(package="sklearn")),
                    partial(_run, ours),
                    partial(_with_empty_cache, ours),
                    partial(_run, ours, ARRAYWOOD_ENGINE="numpy"),
                ]
                n_rounds = rounds if n_rows > 10_000 else rounds + 2
                theirs, warm, empty, alone = np.transpose(
                    [[call()[0] for call in calls] for _ in range(n_rounds)]
                )
            yield {
                "script": f"{name}, {n_rows:,} rows",
                "ratio": ratio(theirs, warm),
                "empty cache": ratio(theirs, empty),
                "empty cache over NumPy alone": ratio(empty, alone),
                "ours": duration(warm),
                "scikit-learn": duration(theirs),
            }


def compiling(_, rounds):
    """Seconds for a tiny job under engine="numba", which waits for the compiler."""
    for kind in ("RandomForestClassifier", "RandomForestRegressor"):
        times = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                run = partial(_run, ARRAYWOOD_ENGINE="numba", NUMBA_CACHE_DIR=folder)
                outputs = run(_COMPILE.format(kind))[1] + run(_COMPILE.format(kind))[1]
                times.append(list(map(float, outputs.split())))
        names = "first fit", "first prediction", "fit in a later process", "its prediction"
        yield {"model": kind} | dict(zip(names, map(duration, np.transpose(times)), strict=True))
