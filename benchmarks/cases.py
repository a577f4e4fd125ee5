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
from sklearn.preprocessing import OneHotEncoder

import arraywood
from benchmarks.core import fits, forests, held_out, trees
from benchmarks.datasets import forest_size, load, synthetic, table
from benchmarks.measuring import (
    alternate,
    compared,
    duration,
    isolated,
    on_both_engines,
    on_engine,
    ratio,
    seconds_of,
)
from benchmarks.options import fit_megabytes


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
        "forest prediction, digits as a sparse matrix": [
            partial(each.fit(*load("digits")).predict_proba, sparse.csr_array(load("digits")[0]))
            for each in forests(100)
        ],
        "float weights, tree": fits(trees(), X, y, weight),
        "float weights, forest": fits(forests(20), X, y, weight),
        "entropy, tree": fits(trees(criterion="entropy"), X, y),
        "entropy, forest": fits(forests(20, criterion="entropy"), X, y),
        "10% missing, tree": fits(trees(), holed, y),
        "10% missing, forest": fits(forests(20), holed, y),
        "random splitter, tree": fits(trees(splitter="random"), X, y),
        "100 classes, 10,000 rows, tree": fits(trees(), *many),
        "100 classes, 10,000 rows, forest": fits(forests(20), *many),
    }
    for name, calls in work.items():
        yield {"work": name, **on_both_engines(*calls, rounds)}


def awkward(_, rounds):
    """Shapes that could take far more time or memory than their size suggests. NumPy alone."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150_000, 10)), rng.integers(0, 1000, 150_000)
    X[0, 0] = np.nan
    constant = np.zeros((3000, 10_000))
    constant[:, :5] = X[1:3001, :5]
    for name, models, data in (
        ("150,000 rows, 1,000 classes, one NaN", trees(max_depth=10), (X, y)),
        (
            "5,000 rows, 1,000 balanced classes",
            trees(max_depth=10, class_weight="balanced"),
            (X[1:5001], y[1:5001]),
        ),
        (
            "10,000 columns, all but 5 constant",
            forests(20),
            (constant, constant[:, 0] > y[:3000] / 999),
        ),
    ):
        with arraywood.config_context(engine="numpy"):
            row = compared(*fits(models, *data), rounds - 1)
        megabytes = (isolated(fit_megabytes, "numpy", each, *data)[0] for each in models)
        yield {"work": name, **row, "peak MB": " / ".join(f"{each:.0f}" for each in megabytes)}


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
            calls = fits(models, X_train, y_train)
            times.append([seconds_of(call) for call in (*calls, on_engine("numpy", calls[0]))])
            scores.append([model.score(X_test, y_test) for model in models])
        (our_times, their_times, numpy_times), scores = np.transpose(times), np.transpose(scores)
        yield {
            "set": name,
            "ratio": ratio(their_times, our_times),
            "NumPy alone": ratio(their_times, numpy_times),
            "ours": duration(our_times),
            "scikit-learn": duration(their_times),
            "test accuracy over seeds": " / ".join(
                f"{min(each):.4f} to {max(each):.4f}" for each in scores
            ),
        }


def _working_memory(engine, model, X, y):
    """Return the memory that a fit takes beyond X and the model, as a multiple of X."""
    peak, size = fit_megabytes(engine, model, X, y)
    return (peak - size) * 1e6 / X.nbytes


def scale_up(_, rounds):
    """From 100,000 rows to a million."""
    for name, make in ("tree", trees), ("forest of 8", partial(forests, 8)):
        small, large = synthetic(100_000), synthetic(1_000_000)
        for engine in ("numba", "numpy"):
            calls = [on_engine(engine, *fits(make()[:1], *data)) for data in (small, large)]
            short, long = alternate(calls, rounds)
            in_x = (
                isolated(_working_memory, engine, make()[0], large[0].astype(dtype), large[1])
                for dtype in (np.float64, np.float32)
            )
            yield {
                "model": name,
                "engine": engine,
                "100,000 rows": duration(short),
                "1,000,000 rows": duration(long),
                "growth": ratio(long, short),
                "memory in X, float64 / float32": " / ".join(f"{each:.1f}" for each in in_x),
            }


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
