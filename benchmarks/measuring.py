"""Timing contenders in turn, and measuring memory in a fresh process."""

import multiprocessing
import re
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits

from arraywood import config_context

#: Quick calls are repeated until they have taken this long, so that their median is steady.
_LEAST_SECONDS = 1.5
_MOST_ROUNDS = 200


def seconds_of(call):
    """Return how long one call takes."""
    start = perf_counter()
    call()
    return perf_counter() - start


def alternate(calls, rounds, least_seconds=_LEAST_SECONDS):
    """Return (calls, rounds) seconds, running the calls in turn so that drift hits all alike."""
    times = []
    while len(times) < rounds or (np.sum(times) < least_seconds and len(times) < _MOST_ROUNDS):
        step = -1 if len(times) % 2 else 1
        times.append([seconds_of(call) for call in calls[::step]][::step])
    return np.array(times).T


def ratio(theirs, ours):
    """Format the median of round-by-round ratios, and their quartiles."""
    low, median, high = np.quantile(theirs / ours, [0.25, 0.5, 0.75])
    digits = 2 if median < 10 else 1
    spread = f" ({low:.{digits}f} to {high:.{digits}f})" * (len(ours) > 1)
    return f"{median:.{digits}f}{spread}"


def duration(seconds):
    """Format the median of some times."""
    median = float(f"{np.median(seconds):.3g}")  # rounded first, so that 999.6 ms is 1 s
    return f"{median:.3g} s" if median >= 1 else f"{1000 * median:.3g} ms"


def compared(ours, theirs, rounds):
    """Return the usual columns for two calls."""
    our_times, their_times = alternate([ours, theirs], rounds)
    return {
        "ratio": ratio(their_times, our_times),
        "ours": duration(our_times),
        "scikit-learn": duration(their_times),
    }


def on_engine(engine, call):
    """Return a call that runs on one engine."""
    return config_context(engine=engine)(call)


def on_both_engines(ours, theirs, rounds, n_calls=1):
    """Do as `compared`, with a second ratio for NumPy alone. A round is `n_calls` calls."""
    times = alternate([ours, theirs, on_engine("numpy", ours)], rounds) / n_calls
    return {
        "ratio": ratio(times[1], times[0]),
        "NumPy alone": ratio(times[1], times[2]),
        "ours": duration(times[0]),
        "scikit-learn": duration(times[1]),
    }


def isolated(function, *arguments, timeout=None, threads=1):
    """Call a function in a fresh process; return None if it runs out of time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["arraywood.parity", "benchmarks.measuring"])
    with context.Pool(1) as pool:
        try:
            return pool.apply_async(_on_threads, (threads, function, *arguments)).get(timeout)
        except multiprocessing.TimeoutError:
            return None


def _on_threads(threads, function, *arguments):
    warnings.simplefilter("ignore")
    with threadpool_limits(threads):
        return function(*arguments)


def peak_megabytes(call):
    """Return how far a call raises the resident memory of this process. Needs Linux."""

    def kilobytes(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS")
    call()
    return (kilobytes("VmHWM") - before) / 1000
