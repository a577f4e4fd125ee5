"""Trees and forests with their defaults. Each function yields the rows of one table."""

from functools import partial
from itertools import cycle, islice

import numpy as np
import sklearn.ensemble
import sklearn.tree
from sklearn.base import clone
from sklearn.model_selection import train_test_split

import arraywood
from benchmarks.datasets import (
    NUMBER_SETS,
    TEXTS,
    UNSEEN,
    forest_size,
    load,
    load_numbers,
    load_text,
)
from benchmarks.measuring import (
    alternate,
    duration,
    isolated,
    on_both_engines,
    on_engine,
    peak_megabytes,
    ratio,
)

#: Rows that are predicted one by one in each round.
_SINGLE_ROWS = 20


def pair(kind, *arguments, **settings):
    """Return our estimator of some kind, and scikit-learn's."""
    theirs = getattr(sklearn.tree, kind, None) or getattr(sklearn.ensemble, kind)
    settings = {"random_state": 0} | settings
    return [each(*arguments, **settings) for each in (getattr(arraywood, kind), theirs)]


trees, forests = partial(pair, "DecisionTreeClassifier"), partial(pair, "RandomForestClassifier")


def fits(models, *data):
    """Return a call that fits each model."""
    return [partial(model.fit, *data) for model in models]


def held_out(X, y):
    """Return the 80/20 split on which quality is measured."""
    return train_test_split(X, y, test_size=0.2, random_state=0)


def warm_up(model, X, y):
    """Load the kernels that a model needs, so that they do not count as its memory."""
    clone(model).fit(X[:50], y[:50]).predict(X[:1])


def score_and_memory(model, X_train, X_test, y_train, y_test):
    """Return a model's test score, and the megabytes that fitting it takes."""
    warm_up(model, X_train, y_train)
    megabytes = peak_megabytes(partial(model.fit, X_train, y_train))
    return model.score(X_test, y_test), megabytes


def _fit_rows(kind, sets, rounds):
    for name in sets:
        X, y = load_numbers(name) if "Regressor" in kind else load(name)
        models = pair(kind, *[forest_size(len(y))] * ("Decision" not in kind))
        ours, theirs = (isolated(score_and_memory, model, *held_out(X, y)) for model in models)
        yield {
            "set": name,
            **on_both_engines(*fits(models, X, y), rounds),
            "test score": f"{ours[0]:.3f} / {theirs[0]:.3f}",
            "peak MB": f"{ours[1]:.0f} / {theirs[1]:.0f}",
        }


def tree(sets, rounds):
    """Tree fit."""
    return _fit_rows("DecisionTreeClassifier", sets, rounds)


def forest(sets, rounds):
    """Forest fit on one thread."""
    return _fit_rows("RandomForestClassifier", sets, rounds)


def extra_trees(sets, rounds):
    """Extra trees fit."""
    return _fit_rows("ExtraTreesClassifier", sets, rounds)


def regression_tree(_, rounds):
    """Regression tree fit."""
    return _fit_rows("DecisionTreeRegressor", NUMBER_SETS, rounds)


def regression_forest(_, rounds):
    """Regression forest fit."""
    return _fit_rows("RandomForestRegressor", NUMBER_SETS, rounds)


def regression_extra_trees(_, rounds):
    """Extra trees fit, for regression."""
    return _fit_rows("ExtraTreesRegressor", NUMBER_SETS, rounds)


def jobs(sets, rounds):
    """Forest fit of 100 trees with n_jobs=2."""
    for name in sets:
        X, y = load(name)
        if len(y) < 5000:
            continue
        calls = fits([*forests(100, n_jobs=2), forests(100)[0]], X, y)
        calls.append(on_engine("numpy", calls[0]))
        calls[-1]()  # Starts NumPy's worker processes, which later fits reuse.
        ours, theirs, alone, on_numpy = alternate(calls, rounds)
        yield {
            "set": name,
            "ratio": ratio(theirs, ours),
            "NumPy alone": ratio(theirs, on_numpy),
            "ours": duration(ours),
            "scikit-learn": duration(theirs),
            "against our one job": ratio(alone, ours),
        }


def fitted_forests(n_trees, X, y):
    """Return our forest and scikit-learn's, fitted, and set to predict on one thread."""
    return [each.fit(X, y).set_params(n_jobs=1) for each in forests(n_trees, n_jobs=2)]


def predictions(models, X):
    """Return a call that predicts with each model."""
    return [partial(each.predict_proba, X) for each in models]


def single_predictions(models, X):
    """Return a call for each model that predicts one row, a different one each time."""
    rows = [X[row : row + 1] for row in range(0, X.shape[0], X.shape[0] // 100)]
    return [partial(_next_rows, model, cycle(rows)) for model in models]


def _next_rows(model, rows):
    for row in islice(rows, _SINGLE_ROWS):
        model.predict_proba(row)


def one_row_columns(models, X, rounds):
    """Return the usual columns for predicting single rows."""
    return on_both_engines(*single_predictions(models, X), rounds, n_calls=_SINGLE_ROWS)


def predict(sets, rounds):
    """Forest predict_proba on the whole set."""
    for name in sets:
        X, y = load(name)
        models = fitted_forests(forest_size(len(y)), X, y)
        yield {"set": name, **on_both_engines(*predictions(models, X), rounds + 2)}


def one_row(sets, rounds):
    """Forest predict_proba on one row at a time, with 100 trees."""
    for name in sets:
        X, y = load(name)
        yield {"set": name, **one_row_columns(fitted_forests(100, X, y), X, rounds)}


def _fit_and_predict_rows(name, X, y, rounds):
    models = forests(forest_size(len(y)) if isinstance(X, np.ndarray) else 20)
    yield {"work": f"{name}, tree", **on_both_engines(*fits(trees(), X, y), rounds)}
    yield {"work": f"{name}, forest", **on_both_engines(*fits(models, X, y), rounds)}
    yield {"work": f"{name}, prediction", **on_both_engines(*predictions(models, X), rounds)}
    yield {"work": f"{name}, one row", **one_row_columns(fitted_forests(100, X, y), X, rounds)}


def unseen(_, rounds):
    """Real tables of other kinds."""
    for name in UNSEEN:
        yield from _fit_and_predict_rows(name, *load(name), rounds)


def text(_, rounds):
    """Sparse text, which makes deep trees."""
    for name in TEXTS:
        yield from _fit_and_predict_rows(name, *load_text(name), rounds)
