"""Other fast forests, with two threads each. Needs the ``peers`` dependency group."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.core import fits, forests, held_out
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
            num_threads=2,
        )
        self._model = learner.train({"x": X.astype(np.float32), "y": y})

    def score(self, X, y):
        """Return the accuracy."""
        return np.mean(self._model.predict_class({"x": X.astype(np.float32)}).astype(int) == y)


def peers(sets, rounds):
    """Forest fit: scikit-learn's time over each one's, and test accuracy."""
    from sklearnex.ensemble import RandomForestClassifier as Intelex

    for name in sets:
        X_train, X_test, y_train, y_test = held_out(*load(name))
        n_trees = forest_size(len(y_train) + len(y_test))
        ours, theirs = forests(n_trees, n_jobs=2)
        intelex = partial(Intelex, n_trees, n_jobs=2, random_state=0)
        models = {
            "arraywood": ours,
            "intelex, binned": intelex(),
            "intelex, all bins": intelex(max_bins=len(y_train)),
            "YDF": Yggdrasil(n_trees),
            "scikit-learn": theirs,
        }
        with threadpool_limits(2):
            ours.fit(X_train, y_train)
            times = alternate(fits(models.values(), X_train, y_train), rounds)
        yield {"set": name} | {
            label: f"{np.median(times[-1] / own):.2f} ({model.score(X_test, y_test):.3f})"
            for (label, model), own in zip(models.items(), times, strict=True)
        }
