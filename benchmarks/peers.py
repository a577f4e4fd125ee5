"""Other fast forests, with one thread each. Needs the ``peers`` dependency group."""

from functools import partial

import numpy as np

from benchmarks.core import fits, forests, held_out, predictions
from benchmarks.datasets import forest_size, load
from benchmarks.measuring import alternate


class Yggdrasil:
    """YDF's forest at full depth, with one row a leaf and soft voting."""

    def __init__(self, n_trees):
        self._n_trees = n_trees

    def fit(self, X, y):
        """Train, without the out-of-bag evaluation that the others skip too."""
        import ydf

        ydf.verbose(0)
        learner = ydf.RandomForestLearner(
            label="y",
            num_trees=self._n_trees,
            max_depth=-1,
            min_examples=1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=1,
        )
        self._model = learner.train({"x": X.astype(np.float32), "y": y})

    def predict_proba(self, X):
        """Return the probabilities."""
        return self._model.predict({"x": X.astype(np.float32)}, num_threads=1)

    def score(self, X, y):
        """Return the accuracy."""
        return np.mean(self._model.predict_class({"x": X.astype(np.float32)}).astype(int) == y)


def _contenders(n_trees, n_rows):
    from sklearnex.ensemble import RandomForestClassifier as Intelex

    ours, theirs = forests(n_trees)
    intelex = partial(Intelex, n_trees, n_jobs=1, random_state=0)
    return {
        "arraywood": ours,
        "intelex, binned": intelex(),
        "intelex, all bins": intelex(max_bins=n_rows),
        "YDF": Yggdrasil(n_trees),
        "scikit-learn": theirs,
    }


def peers(sets, rounds):
    """Forest fit: scikit-learn's time over each one's, and test accuracy."""
    for name in sets:
        X_train, X_test, y_train, y_test = held_out(*load(name))
        models = _contenders(forest_size(len(y_train) + len(y_test)), len(y_train))
        times = alternate(fits(models.values(), X_train, y_train), rounds)
        yield {"set": name} | {
            label: f"{np.median(times[-1] / own):.2f} ({model.score(X_test, y_test):.3f})"
            for (label, model), own in zip(models.items(), times, strict=True)
        }


def peers_predict(sets, rounds):
    """Forest predict_proba: scikit-learn's time over each one's."""
    for name in sets:
        X, y = load(name)
        models = _contenders(forest_size(len(y)), len(y))
        del models["intelex, all bins"]
        for model in models.values():
            model.fit(X, y)
        *times, theirs = alternate(predictions(models.values(), X), rounds + 2)
        ratios = (f"{np.median(theirs / own):.2f}" for own in times)
        yield {"set": name} | dict(zip(models, ratios, strict=False))
