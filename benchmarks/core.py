"""Trees and forests on the eight sets. Each function yields the rows of one table."""

from functools import partial

import sklearn.ensemble
import sklearn.tree
from sklearn.model_selection import train_test_split

import arraywood
from benchmarks.datasets import forest_size, load
from benchmarks.measuring import alternate, compared, duration, isolated, peak_megabytes, ratio


def trees(**settings):
    """Return our tree and scikit-learn's."""
    kinds = arraywood.DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier
    return [kind(random_state=0, **settings) for kind in kinds]


def forests(n_trees, **settings):
    """Return our forest and scikit-learn's."""
    kinds = arraywood.RandomForestClassifier, sklearn.ensemble.RandomForestClassifier
    return [kind(n_trees, **{"random_state": 0} | settings) for kind in kinds]


def fits(models, *data):
    """Return a call that fits each model."""
    return [partial(model.fit, *data) for model in models]


def held_out(X, y):
    """Return the 80/20 split on which quality is measured."""
    return train_test_split(X, y, test_size=0.2, random_state=0)


def accuracy_and_memory(model, X_train, X_test, y_train, y_test):
    """Return a model's test accuracy, and the megabytes that fitting it takes."""
    megabytes = peak_megabytes(partial(model.fit, X_train, y_train))
    return model.score(X_test, y_test), megabytes


def _fit_row(name, models, rounds):
    X, y = load(name)
    ours, theirs = (isolated(accuracy_and_memory, model, *held_out(X, y)) for model in models)
    return {
        "set": name,
        **compared(*fits(models, X, y), rounds),
        "test accuracy": f"{ours[0]:.3f} / {theirs[0]:.3f}",
        "peak MB": f"{ours[1]:.0f} / {theirs[1]:.0f}",
    }


def tree(sets, rounds):
    """Tree fit."""
    for name in sets:
        yield _fit_row(name, trees(), rounds)


def forest(sets, rounds):
    """Forest fit on one thread."""
    for name in sets:
        yield _fit_row(name, forests(forest_size(len(load(name)[1]))), rounds)


def jobs(sets, rounds):
    """Forest fit with n_jobs=2."""
    for name in sets:
        X, y = load(name)
        models = [*forests(forest_size(len(y)), n_jobs=2), forests(forest_size(len(y)))[0]]
        models[0].fit(X, y)  # Starts the worker processes, which later fits reuse.
        ours, theirs, alone = alternate(fits(models, X, y), rounds)
        yield {
            "set": name,
            "ratio": ratio(theirs, ours),
            "ours": duration(ours),
            "scikit-learn": duration(theirs),
            "against our one job": ratio(alone, ours),
        }


def predict(sets, rounds):
    """Forest predict_proba on the whole set."""
    for name in sets:
        X, y = load(name)
        models = [
            each.fit(X, y).set_params(n_jobs=1) for each in forests(forest_size(len(y)), n_jobs=2)
        ]
        yield {
            "set": name,
            **compared(*(partial(each.predict_proba, X) for each in models), rounds + 2),
        }


def one_row(sets, rounds):
    """Forest predict_proba on one row at a time, with 100 trees."""
    for name in sets:
        X, y = load(name)
        models = [each.fit(X, y).set_params(n_jobs=1) for each in forests(100, n_jobs=2)]
        rows = X[:: len(X) // 20][:20, None]
        ours, theirs = alternate([partial(_each_row, each, rows) for each in models], rounds) / len(
            rows
        )
        yield {
            "set": name,
            "ratio": ratio(theirs, ours),
            "ours": duration(ours),
            "scikit-learn": duration(theirs),
        }


def _each_row(model, rows):
    for row in rows:
        model.predict_proba(row)
