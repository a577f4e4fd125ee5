"""Other kinds of work, each on data of its own."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, scale

import arraywood
from benchmarks.core import fits, forests, held_out, trees
from benchmarks.datasets import forest_size, load, synthetic, table
from benchmarks.logistic import logistic_row
from benchmarks.measuring import compared, duration, isolated, peak_megabytes, ratio, seconds_of


def _sparse_case():
    rng = np.random.default_rng(0)
    X = sparse.random_array((10_000, 50_000), density=1e-3, random_state=rng, format="csc")
    return X, X @ rng.normal(size=50_000) > 0


def other(_, rounds):
    """Options and kinds of data beyond the defaults."""
    X, y = load("synthetic-20k")
    rng = np.random.default_rng(0)
    weight, holed = rng.uniform(0.5, 2, len(y)), np.where(rng.random(X.shape) < 0.1, np.nan, X)
    many = make_classification(10_000, 20, n_informative=12, n_classes=100, random_state=0)
    grid = {"max_depth": [5, None], "min_samples_leaf": [1, 5]}
    work = {
        "5-fold search over 4 forests of 50, digits": fits(
            [GridSearchCV(each, grid) for each in forests(50)], *load("digits")
        ),
        "tree prediction": [partial(each.fit(X, y).predict_proba, X) for each in trees()],
        "float weights, tree": fits(trees(), X, y, weight),
        "float weights, forest": fits(forests(20), X, y, weight),
        "entropy, tree": fits(trees(criterion="entropy"), X, y),
        "entropy, forest": fits(forests(20, criterion="entropy"), X, y),
        "10% missing, tree": fits(trees(), holed, y),
        "10% missing, forest": fits(forests(20), holed, y),
        "random splitter, tree": fits(trees(splitter="random"), X, y),
        "100 classes, 10,000 rows, tree": fits(trees(), *many),
        "100 classes, 10,000 rows, forest": fits(forests(20), *many),
        "sparse, tree": fits(trees(), *_sparse_case()),
        "sparse, forest": fits(forests(20), *_sparse_case()),
    }
    for name, calls in work.items():
        yield {"work": name, **compared(*calls, rounds)}
    for name, data, settings in (
        ("sparse, logistic", _sparse_case(), {"solvers": ["lbfgs", "newton-cg"]}),
        ("L1 against saga, scaled", (scale(X), y), {"solvers": ["saga"], "l1_ratio": 1, "C": 0.01}),
    ):
        row = logistic_row(*data, rounds, **settings)
        yield {"work": name} | {key: row[key] for key in ("ratio", "ours", "scikit-learn")}


def categories(_, rounds):
    """Text columns as they are, against OneHotEncoder and scikit-learn's forest."""
    for name in ("diamonds", "flights"):
        X_train, X_test, y_train, y_test = held_out(*table(name))
        text = list(X_train.select_dtypes(exclude="number"))
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
        columns = make_column_transformer((encoder, text), remainder="passthrough")
        times, scores = [], []
        for seed in range(rounds):
            ours, theirs = forests(20, random_state=seed)
            models = ours, make_pipeline(columns, theirs)
            times.append([seconds_of(call) for call in fits(models, X_train, y_train)])
            scores.append([model.score(X_test, y_test) for model in models])
        (our_times, their_times), scores = np.transpose(times), np.transpose(scores)
        yield {
            "set": name,
            "ratio": ratio(their_times, our_times),
            "ours": duration(our_times),
            "scikit-learn": duration(their_times),
            "test accuracy over seeds": " / ".join(
                f"{min(each):.4f} to {max(each):.4f}" for each in scores
            ),
        }


def _working_memory(model, X, y):
    """Return the megabytes that a fit takes beyond X and the model."""
    fitting = peak_megabytes(partial(model.fit, X, y))
    fitted = model._model
    arrays = [*vars(fitted.trees).values(), *vars(fitted.trees.values).values(), *fitted.table]
    return fitting - sum(each.nbytes for each in arrays if isinstance(each, np.ndarray)) / 1e6


def _prediction_memory(model, X):
    return peak_megabytes(partial(model.predict_proba, X)) - len(X) * len(model.classes_) * 8 / 1e6


def scale_up(_, __):
    """From 100,000 rows to a million, in float32. One round each."""
    for name, make in ("tree", trees), ("forest of 4", partial(forests, 4)):
        for n_rows in (100_000, 1_000_000):
            X, y = synthetic(n_rows)
            X, models = X.astype(np.float32), make()
            row = compared(*fits(models, X, y), 1)
            megabytes = isolated(_working_memory, make()[0], X, y)
            yield {
                "model": name,
                "rows": f"{n_rows:,}",
                **row,
                "fit memory, in X": f"{megabytes * 1e6 / X.nbytes:.1f}",
                "predict MB": f"{max(0, isolated(_prediction_memory, models[0], X)):.0f}",
            }


def memory(_, __):
    """Peak memory of a fit beyond X and the model, where it is promised."""
    X, y = synthetic(1_000_000)
    for name, model, data in (
        ("1,000,000 x 20, forest of 24", forests(24)[0], (X.astype(np.float32), y)),
        ("sparse 10,000 x 50,000, tree", trees()[0], _sparse_case()),
        ("sparse 10,000 x 50,000, forest of 100", forests(100)[0], _sparse_case()),
    ):
        yield {"fit": name, "peak MB": f"{isolated(_working_memory, model, *data):.0f}"}


def files(sets, rounds):
    """Our model file against scikit-learn's pickle."""
    for name in sets:
        X, y = load(name)
        ours, theirs = (each.fit(X, y) for each in forests(forest_size(len(y)), n_jobs=2))
        with tempfile.TemporaryDirectory() as folder:
            our_file, their_file = Path(folder, "ours"), Path(folder, "theirs")
            arraywood.save(ours, our_file)
            their_file.write_bytes(pickle.dumps(theirs))
            sizes = our_file.stat().st_size, their_file.stat().st_size
            loads = compared(
                partial(arraywood.load, our_file), partial(_unpickle, their_file), rounds
            )
        yield {
            "set": name,
            "size ratio": f"{sizes[1] / sizes[0]:.1f}",
            "kB": f"{sizes[0] / 1e3:,.0f} / {sizes[1] / 1e3:,.0f}",
            "load ratio": loads["ratio"],
            "load time": f"{loads['ours']} / {loads['scikit-learn']}",
        }


def _unpickle(path):
    return pickle.loads(path.read_bytes())
