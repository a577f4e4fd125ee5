"""What decides the speed on many cores: the share of a call that threads cannot do side by side."""

import os
import pickle
import re
import signal
import subprocess
from functools import partial
from multiprocessing.pool import ThreadPool
from tempfile import NamedTemporaryFile
from threading import Lock, Thread
from time import perf_counter, process_time, thread_time
from unittest import mock

import numpy as np

from arraywood._jit.kernel import Kernel
from benchmarks.core import forests, pair
from benchmarks.datasets import load, load_numbers
from benchmarks.measuring import alternate, duration, ratio, seconds_of

_TREES, _CORES = 20, 16
#: Looks at the interpreter lock in each second, and the least seconds of looking.
_SAMPLING_RATE, _SAMPLED_SECONDS = 1000, 4
_CLASS_SETS = ("synthetic-20k", "synthetic-100k", "diamonds", "flights")


class _OneAtATime(Thread):
    turn = Lock()

    def run(self):
        with self.turn:
            super().run()


def _pool_of_one(_):
    return ThreadPool(1)


# The work is cut up for two threads, but one does it all. With no core to itself, py-spy would
# mostly get its turn when a thread waits for the lock.
@mock.patch("arraywood._utils.threads.Thread", _OneAtATime)
@mock.patch("joblib._parallel_backends.ThreadPool", _pool_of_one)
def _locked_share(call):
    """Return the share of a call's processor time in which a worker holds the interpreter lock."""
    options = f"--gil --threads --nonblocking --rate {_SAMPLING_RATE} --format raw"
    with NamedTemporaryFile("r") as stacks:
        command = f"py-spy record {options} --pid {os.getpid()} --output {stacks.name}"
        with subprocess.Popen(command.split(), stdout=subprocess.PIPE, text=True) as spy:
            spy.stdout.readline()  # It has begun.
            start = process_time()
            while (seconds := process_time() - start) < _SAMPLED_SECONDS:
                call()
            spy.send_signal(signal.SIGINT)
            # An error is a stack that changed while it was read, so Python was running.
            n_samples = int(re.search(r"Errors: (\d+)", spy.stdout.read())[1])
        n_samples += sum(int(line.split()[-1]) for line in stacks if "MainThread" not in line)
    return n_samples / _SAMPLING_RATE / seconds


def _serial_or_locked(model, call):
    """Return the share of a call's processor time that more threads cannot shorten."""
    model.n_jobs, own, whole = 2, thread_time(), process_time()
    locked = _locked_share(call)
    return min(1, locked + (thread_time() - own) / (process_time() - whole))


def _shares(model, call, rounds):
    """Return the seconds of `call` on one thread and on two, and its serial or locked share."""

    def with_jobs(n_jobs):
        model.n_jobs = n_jobs
        call()

    one, two = alternate([partial(with_jobs, 1), partial(with_jobs, 2)], rounds)
    return one, two, _serial_or_locked(model, call)


def _outside_kernels(model, X, y):
    """Return the share of a fit's time, on one thread, that no kernel takes."""
    inside, run, call = [], Kernel.__call__, partial(model.set_params(n_jobs=1).fit, X, y)

    def timed(kernel, state):
        start = perf_counter()
        run(kernel, state)
        inside.append(perf_counter() - start)

    with mock.patch.object(Kernel, "__call__", timed):
        seconds = sum(seconds_of(call) for _ in range(3))
    return 1 - sum(inside) / seconds


def _on_many_cores(seconds, share):
    """Apply Amdahl's law."""
    return np.median(seconds) * (share + (1 - share) / _CORES)


def fits(_, rounds):
    """The serial or locked share of a fit, and what follows for 16 cores."""
    cases = [(name, *load(name), forests) for name in _CLASS_SETS]
    regressors = partial(pair, "RandomForestRegressor")
    cases.append(("diamond prices", *load_numbers("diamond prices"), regressors))
    for name, X, y, make in cases:
        for oob_score in False, True:
            models = make(_TREES, oob_score=oob_score)
            ours, theirs = (_shares(each, partial(each.fit, X, y), rounds) for each in models)
            projected = _on_many_cores(*theirs[::2]) / _on_many_cores(*ours[::2])
            full = make(100, oob_score=oob_score)[0]
            yield {
                "work": name + ", out of bag" * oob_score,
                "serial or locked": f"{ours[2]:.1%} / {theirs[2]:.1%}",
                "ours, 100 trees": f"{_serial_or_locked(full, partial(full.fit, X, y)):.1%}",
                "outside the kernels": f"{_outside_kernels(models[0], X, y):.1%}",
                "two threads over one": " / ".join(
                    f"{np.median(one / two):.2f}" for one, two, _ in (ours, theirs)
                ),
                "ratio, one thread": f"{np.median(theirs[0]) / np.median(ours[0]):.1f}",
                "two threads": f"{np.median(theirs[1]) / np.median(ours[1]):.1f}",
                "16 cores, projected": f"{projected:.1f}",
            }


def calls(_, rounds):
    """The serial or locked share of a regression forest's other work."""
    X, y = load_numbers("diamond prices")
    forest = pair("RandomForestRegressor", _TREES)[0].set_params(keep_targets=True)
    works = {
        "a fit with `keep_targets`": partial(forest.fit, X, y),
        "`predict`": partial(forest.predict, X),
        "`apply`": partial(forest.apply, X),
        "`predict_quantiles`": partial(forest.predict_quantiles, X, [0.05, 0.5, 0.95]),
        "Shapley values of 128 rows": partial(forest.predict_contributions, X[:128], "shapley"),
        "`oob_permutation_importance`": partial(forest.oob_permutation_importance, X, y),
    }
    for name, call in works.items():
        one, two, share = _shares(forest, call, rounds)
        yield {
            "work": name,
            "one thread": duration(one),
            "serial or locked": f"{share:.1%}",
            "two threads over one": f"{np.median(one / two):.2f}",
            "16 cores over one, projected": f"{1 / _on_many_cores(1, share):.1f}",
        }


def first_importances(_, rounds):
    """The first feature_importances_ of a forest."""
    cases = [(name, *load(name), forests) for name in ("synthetic-100k", "diamonds", "flights")]
    regressors = partial(pair, "RandomForestRegressor")
    cases.append(("diamond prices", *load_numbers("diamond prices"), regressors))
    for name, X, y, make in cases:
        stored = [pickle.dumps(each.fit(X[:45_000], y[:45_000])) for each in make(_TREES)]
        ours, theirs = np.array(
            [
                [
                    seconds_of(partial(getattr, pickle.loads(each), "feature_importances_"))
                    for each in stored
                ]
                for _ in range(3 * rounds)
            ]
        ).T
        yield {
            "set": name,
            "ratio": ratio(theirs, ours),
            "ours": duration(ours),
            "scikit-learn": duration(theirs),
        }
