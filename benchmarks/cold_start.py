"""What a new process waits for."""

import os
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.measuring import duration

_PROGRAM = """
import time
import numpy as np
from arraywood import RandomForestClassifier, RandomForestRegressor
X = np.random.default_rng(0).random((100, 4))
start = time.perf_counter()
forest = {}(2).fit(X, X[:, 0] > 0.5)
middle = time.perf_counter()
forest.predict(X)
print(middle - start, time.perf_counter() - middle)
"""


def _seconds(kind, folder):
    settings = {"ARRAYWOOD_ENGINE": "numba", "NUMBA_CACHE_DIR": folder}
    command = [sys.executable, "-c", _PROGRAM.format(kind)]
    output = subprocess.check_output(command, env=os.environ | settings, stderr=subprocess.DEVNULL)
    return list(map(float, output.split()))


def cold_start(_, rounds):
    """Seconds for a tiny job on the kernels, with the import of Numba."""
    for kind in ("RandomForestClassifier", "RandomForestRegressor"):
        times = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                times.append(_seconds(kind, folder) + _seconds(kind, folder))
        names = "first fit", "first prediction", "fit in a later process", "its prediction"
        yield {"model": kind} | dict(zip(names, map(duration, np.transpose(times)), strict=True))
