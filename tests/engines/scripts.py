"""Running small programs in processes of their own, with the default engine."""

import os
import subprocess
import sys
import textwrap
import time

PRELUDE = """
import os, subprocess, sys
import numpy as np
import arraywood
from arraywood._cart import jobs
from arraywood._jit import engines

# Other tests keep the cores busy, so a child of the lowest priority would give up waiting.
os.setpriority, subprocess.IDLE_PRIORITY_CLASS = lambda *_: None, 0
X = np.random.default_rng(0).normal(size=(20_000, 9))
y = X[:, 0] * X[:, 1] > 0

def fit(n_rows, n_trees):
    return arraywood.RandomForestClassifier(n_trees, random_state=0).fit(X[:n_rows], y[:n_rows])

def predict():
    # This wants only the kernel that compiles fastest.
    with arraywood.config_context(engine="numpy"):
        forest = fit(100, 60)
        expected = forest.predict_proba(X)
    assert (forest.predict_proba(X) == expected).all()
    assert (forest.predict_proba(X[:1]) == expected[:1]).all()
    print("kernels" if engines.loaded else "numpy")
"""


def environment(**variables):
    return os.environ | {"ARRAYWOOD_ENGINE": ""} | {k: str(v) for k, v in variables.items()}


def started(code, before="", **variables):
    program = textwrap.dedent(before) + PRELUDE + textwrap.dedent(code)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-c", program], env=environment(**variables), text=True, **pipes
    )


def output_of(process):
    out, error = process.communicate(timeout=300)
    assert process.returncode == 0, error
    return out.strip(), error


def run(code, before="", **variables):
    return output_of(started(code, before, **variables))


def files_in(cache):
    return sorted(path.suffix for path in cache.rglob("*.*") if path.suffix != ".lock")


def wait_for_child(cache):
    """Wait until no compiler holds the lock of a cache."""
    from arraywood._jit.background import _lock

    for path in cache.rglob("compiler.lock"):
        for _ in range(3000):
            if lock := _lock(path):
                lock.close()
                break
            time.sleep(0.1)
        else:
            raise TimeoutError
