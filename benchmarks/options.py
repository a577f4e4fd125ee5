"""Forests under the options that change what a node adds up, and the memory of a fit."""

from functools import partial

import numpy as np

import arraywood
from benchmarks.core import fits, pair, warm_up
from benchmarks.datasets import load, load_numbers, synthetic
from benchmarks.measuring import compared, isolated, peak_megabytes

_NUMBERS = "diabetes", "friedman-20k", "diamond prices", "flight delays"


def _at_most(n_rows, X, y):
    step = max(1, len(y) // n_rows)
    return X[::step][:n_rows].copy(), y[::step][:n_rows]


def _with_outputs(name, n_outputs):
    """Return 10,000 rows of a set, with targets that are noisy, smooth functions of them."""
    X, rng = _at_most(10_000, *load_numbers(name))[0], np.random.default_rng(0)
    scores = (
        (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9) @ rng.normal(size=(X.shape[1], n_outputs))
    )
    return X, np.tanh(scores / 3) + 0.2 * rng.normal(size=scores.shape)


def outputs(_, rounds):
    """Forest fit with several outputs, or labels."""
    for name in ("friedman-20k", "diamond prices"):
        for n_outputs in (2, 5, 18, 100):
            X, y = _with_outputs(name, n_outputs)
            for what, models, target in (
                ("outputs", pair("RandomForestRegressor", 3), y),
                ("labels", pair("RandomForestClassifier", 10), (y > 0.4).astype(int)),
            ):
                row = compared(*fits(models, X, target), rounds)
                yield {"set": f"{name}, {n_outputs} {what}", **row}


def _regression_rows(criterion, rounds):
    for name in _NUMBERS:
        X, y = _at_most(20_000, *load_numbers(name))
        models = pair("RandomForestRegressor", 30 if len(y) < 1000 else 3, criterion=criterion)
        y = np.maximum(y, 0) if criterion == "poisson" else y
        yield {"set": name, **compared(*fits(models, X, y), rounds)}


def poisson(_, rounds):
    """Forest fit under Poisson."""
    return _regression_rows("poisson", rounds)


def absolute_error(_, rounds):
    """Forest fit under absolute error."""
    return _regression_rows("absolute_error", rounds)


def monotonic(_, rounds):
    """Forest fit with the three columns that correlate most with the target constrained, or all."""
    for name in (*_NUMBERS, "cancer", "synthetic-100k", "flights"):
        X, y = _at_most(20_000, *(load_numbers if name in _NUMBERS else load)(name))
        kind = "RandomForestRegressor" if name in _NUMBERS else "RandomForestClassifier"
        n_trees = 3 if name in _NUMBERS and len(y) > 1000 else 20
        correlation = np.nan_to_num(np.corrcoef(y, X.T)[0, 1:])
        is_strongest = np.abs(correlation) >= np.sort(np.abs(correlation))[-3]
        for which, is_constrained in ("3", is_strongest), ("all", True):
            directions = np.sign(correlation).astype(int) * is_constrained
            models = pair(kind, n_trees, monotonic_cst=directions)
            yield {"set": f"{name}, {which}", **compared(*fits(models, X, y), rounds)}


def model_megabytes(model):
    """Return the size of the arrays of one of our fitted trees or forests."""
    trees = model._model.trees
    arrays = [each for part in (trees, trees.values, trees.table) for each in vars(part).values()]
    distinct = {each.ctypes.data: each.nbytes for each in arrays if isinstance(each, np.ndarray)}
    return sum(distinct.values()) / 1e6


def fit_megabytes(engine, model, X, y):
    """Return how far a fit raises the resident memory; and the size of the model, if it is ours."""
    with arraywood.config_context(engine=engine):
        warm_up(model, X, y)
        peak = peak_megabytes(partial(model.fit, X, y))
    return peak, model_megabytes(model) if hasattr(model, "_model") else None


def memory(*_):
    """Peak megabytes of a forest's fit."""
    wide = np.random.default_rng(0).normal(size=(500_000, 50)).astype(np.float32)
    for name, kind, n_trees, (X, y) in (
        ("friedman-100k", "RandomForestRegressor", 20, load_numbers("friedman-100k")),
        ("flight delays", "RandomForestRegressor", 20, load_numbers("flight delays")),
        ("diamond prices", "ExtraTreesRegressor", 50, load_numbers("diamond prices")),
        ("18 outputs", "RandomForestRegressor", 50, _with_outputs("friedman-20k", 18)),
        ("diamonds", "RandomForestClassifier", 100, load("diamonds")),
        ("flights", "RandomForestClassifier", 50, load("flights")),
        ("synthetic, a million rows", "RandomForestClassifier", 4, synthetic(1_000_000)),
        (
            "500,000 by 50, float32",
            "RandomForestClassifier",
            4,
            (wide, wide[:, :3].sum(axis=1) > 0),
        ),
    ):
        ours, theirs = pair(kind, n_trees)
        peak, size = isolated(fit_megabytes, "numba", ours, X, y)
        columns = {
            "X": X.nbytes / 1e6,
            "model": size,
            "1.3 model + 1.5 X": 1.3 * size + 1.5 * X.nbytes / 1e6,
            "ours": peak,
            "NumPy alone": isolated(fit_megabytes, "numpy", ours, X, y)[0],
            "scikit-learn": isolated(fit_megabytes, "numpy", theirs, X, y)[0],
        }
        yield {"work": f"{name}, {kind}({n_trees})"} | {k: f"{v:,.0f}" for k, v in columns.items()}
