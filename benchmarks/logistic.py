"""Logistic regression against scikit-learn's fastest way to the same optimum."""

from functools import partial

import numpy as np
import sklearn.linear_model

import arraywood
from arraywood.parity._data import Data
from arraywood.parity._logistic import objective_value
from benchmarks.core import fits
from benchmarks.datasets import load
from benchmarks.measuring import alternate, compared, duration, isolated, peak_megabytes, seconds_of

GAP = 1e-8
#: The longest that one of scikit-learn's fits is given, in seconds.
PATIENCE = 45
SMOOTH_SOLVERS = ("newton-cholesky", "lbfgs", "newton-cg")


def _trial(model, X, y):
    """Return the seconds, objective and megabytes of one fit."""
    seconds = []
    megabytes = peak_megabytes(lambda: seconds.append(seconds_of(partial(model.fit, X, y))))
    if seconds[0] < 0.3:
        seconds += [seconds_of(partial(model.fit, X, y)) for _ in range(2)]
    return min(seconds), objective_value(model, Data(X, y, None, X)), megabytes


def _fastest_rival(X, y, optimum, solvers, settings):
    """Return the trial and model of the quickest solver and tolerance within `GAP`, or None."""
    best = None
    for solver in solvers:
        for tol in 10.0 ** -np.arange(4, 13):
            model = sklearn.linear_model.LogisticRegression(
                solver=solver, tol=tol, max_iter=100_000, random_state=0, **settings
            )
            limit = PATIENCE if best is None else min(PATIENCE, 1 + 2 * best[0][0])
            trial = isolated(_trial, model, X, y, timeout=limit)
            if trial is None or (best and trial[0] > best[0][0]):
                break
            if trial[1] <= optimum * (1 + GAP):
                best = trial, model
                break
    return best


def logistic_row(X, y, rounds, solvers=SMOOTH_SOLVERS, **settings):
    """Return the columns that compare our default fit with scikit-learn's fastest."""
    ours = arraywood.LogisticRegression(**settings)
    _, value, megabytes = isolated(_trial, ours, X, y)
    optimum = min(
        value, isolated(_trial, arraywood.LogisticRegression(tol=1e-7, **settings), X, y)[1]
    )
    rival = _fastest_rival(X, y, optimum, solvers, settings)
    if rival is None:
        (times,) = alternate(fits([ours], X, y), rounds)
        return {
            "ratio": f"> {PATIENCE / np.median(times):.1f}",
            "ours": duration(times),
            "scikit-learn": f"> {PATIENCE} s",
            "their solver": "none in time",
            "objective gap": f"{value / optimum - 1:.0e} / -",
            "peak MB": f"{megabytes:.0f} / -",
        }
    (_, their_value, their_megabytes), theirs = rival
    optimum = min(optimum, their_value)
    return compared(*fits([ours, theirs], X, y), rounds) | {
        "their solver": f"{theirs.solver}, tol {theirs.tol:.0e}",
        "objective gap": f"{value / optimum - 1:.0e} / {their_value / optimum - 1:.0e}",
        "peak MB": f"{megabytes:.0f} / {their_megabytes:.0f}",
    }


def logistic(sets, rounds):
    """Logistic fit."""
    for name in sets:
        yield {"set": name, **logistic_row(*load(name), rounds)}
