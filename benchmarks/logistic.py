"""Logistic regression against scikit-learn's fastest way to the same optimum.

Unlike the other tables, these leave BLAS its default threads.
"""

from functools import partial

import numpy as np
import sklearn.linear_model
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import arraywood
from arraywood._interop.to_sklearn import unfitted_equivalent
from arraywood.parity._data import Data
from arraywood.parity._logistic import objective_value
from benchmarks.core import fits
from benchmarks.datasets import SKEWED, TEXTS, load, load_text
from benchmarks.measuring import (
    alternate,
    duration,
    isolated,
    on_both_engines,
    on_engine,
    peak_megabytes,
    seconds_of,
)

GAP = 1e-8
#: The longest that one of scikit-learn's fits is given, in seconds.
PATIENCE = 30


def _gap(model, X, y, optimum):
    return objective_value(model, Data(X, y, None, X)) / optimum - 1


def _trial(model, X, y, optimum):
    """Return the seconds and the gap of one fit."""
    seconds = [seconds_of(partial(model.fit, X, y))]
    if seconds[0] < 0.1:
        seconds += [seconds_of(partial(model.fit, X, y)) for _ in range(2)]
    return min(seconds), _gap(model, X, y, optimum)


def _fastest_rival(ours, X, y, solvers):
    """Return the quickest solver at its loosest tolerance within `GAP`, or None.

    liblinear penalises the intercept, so it is held to the optimum of its own objective.
    """
    best, best_seconds, optima = None, PATIENCE, {}
    for solver in solvers:
        objective = "liblinear" if solver == "liblinear" else "auto"
        if objective not in optima:
            tight = clone(ours).set_params(tol=1e-5, solver=objective).fit(X, y)
            optima[objective] = objective_value(tight, Data(X, y, None, X))
        optimum = optima[objective]
        for tol in 10.0 ** -np.arange(4, 14):
            model = unfitted_equivalent(ours).set_params(solver=solver, tol=tol, max_iter=100_000)
            limit = min(PATIENCE, 0.5 + 2 * best_seconds)
            trial = isolated(_trial, model, X, y, optimum, timeout=limit, threads=None)
            if trial is None or trial[0] > best_seconds:
                break
            if trial[1] <= GAP:
                best, best_seconds = model, trial[0]
                break
    return best


def _row(X, y, rounds, solvers, **settings):
    """Return the columns that compare our default fit with scikit-learn's fastest."""
    ours = arraywood.LogisticRegression(random_state=0, **settings)
    rival = _fastest_rival(ours, X, y, solvers)
    (fit,) = fits([ours], X, y)
    if rival is None:
        times = alternate([fit, on_engine("numpy", fit)], rounds)
        least = [f"> {PATIENCE / np.median(each):.1f}" for each in times]
        row = {"ratio": least[0], "NumPy alone": least[1], "ours": duration(times[0])}
        return row | {"scikit-learn": f"> {PATIENCE} s", "their solver": "none in time"}
    row = on_both_engines(fit, *fits([rival], X, y), rounds)
    return row | {"their solver": f"{rival.solver}, tol {rival.tol:.0e}"}


def _against_one_thread(X, y, rounds, **settings):
    (fit,) = fits([arraywood.LogisticRegression(**settings)], X, y)
    limit = partial(threadpool_limits, 1)
    default, single = [], []
    while len(default) < rounds and sum(default) < 5:
        default.append(np.median(alternate([fit], 1, least_seconds=0.2)))
        with limit():
            single.append(np.median(alternate([fit], 1, least_seconds=0.2)))
    return {"our time over one thread's": f"{np.median(np.divide(default, single)):.2f}"}


def wide(n_rows, n_features):
    """Return standardised synthetic columns, 50 of them informative."""
    X, y = make_classification(n_rows, n_features, n_informative=50, n_redundant=0, random_state=0)
    return scale(X), y


def standardised_set(name):
    """Return a set with columns of mean 0 and variance 1."""
    X, y = load(name)
    return scale(X), y


def raw(sets, rounds):
    """Ridge on raw columns."""
    for name in (*sets, *SKEWED):
        row = _row(*load(name), rounds, ("newton-cholesky", "newton-cg", "lbfgs"))
        yield {"set": name, **row, **_against_one_thread(*load(name), rounds)}


def _memory(X, y):
    arraywood.LogisticRegression().fit([[0], [1]], [0, 1])  # Loads the kernels.
    return peak_megabytes(partial(arraywood.LogisticRegression().fit, X, y))


def standardised(sets, rounds):
    """Ridge on standardised columns, and on wide tables."""
    data = {name: partial(standardised_set, name) for name in sets}
    data |= {f"{n:,} × {d:,}": partial(wide, n, d) for n, d in ((5000, 1100), (500, 5000))}  # noqa: RUF001
    for name, make in data.items():
        X, y = make()
        ours, default = arraywood.LogisticRegression(), sklearn.linear_model.LogisticRegression()
        (times,) = alternate(fits([default], X, y), rounds, least_seconds=0.3)
        optimum = objective_value(ours.fit(X, y), Data(X, y, None, X))
        yield {
            "set": name,
            **_row(X, y, rounds, ("lbfgs", "newton-cg", "newton-cholesky")),
            "their default, and its gap": f"{duration(times)}, {_gap(default, X, y, optimum):.0e}",
            **_against_one_thread(X, y, rounds),
            "our peak MB": f"{isolated(_memory, X, y):.0f}",
        }


def lasso(_, rounds):
    """Lasso and elastic net with C=0.1 on standardised columns. Needs scikit-learn 1.10."""
    data = {
        name: standardised_set(name) for name in ("cancer", "digits", "synthetic-100k", "flights")
    }
    data |= {f"{n:,} × {d:,}": wide(n, d) for n, d in ((5000, 300), (500, 5000))}  # noqa: RUF001
    for name, (X, y) in data.items():
        for l1_ratio in (1, 0.5):
            row = _row(X, y, rounds, ["auto"], C=0.1, l1_ratio=l1_ratio)
            yield {"set": f"{name}, l1_ratio {l1_ratio}", **row}


def text(_, rounds):
    """Sparse text, with the commonest class against the rest."""
    for name in TEXTS:
        X, y = load_text(name)
        y = y == np.bincount(y).argmax()
        for l1_ratio, solvers in (0, ["liblinear", "lbfgs"]), (1, ["liblinear"]):
            for C in (0.1, 1, 10, 100):
                row = _row(X, y, rounds, solvers, C=C, l1_ratio=l1_ratio)
                penalty = "lasso" if l1_ratio else "ridge"
                yield {"set": f"{name}, {penalty}, C {C}", **row}
