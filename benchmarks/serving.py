"""Explaining a fitted forest, and serving it one record at a time."""

from functools import partial
from itertools import cycle, islice

import numpy as np
import pandas as pd
import sklearn.ensemble
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import arraywood
from benchmarks.datasets import DATA, load, load_numbers, table
from benchmarks.measuring import alternate, duration, on_both_engines, on_engine, ratio

_EXPLAINED_ROWS, _SERVED_ROWS = 128, 20


def shapley(_, rounds):
    """Shapley values of 128 rows, against shap's TreeExplainer on the same forest."""
    import shap

    for name in (
        "cancer",
        "digits",
        "mnist-5k",
        "synthetic-20k",
        "flights",
        "diabetes",
        "diamond prices",
    ):
        is_numeric = name in ("diabetes", "diamond prices")
        X, y = load_numbers(name) if is_numeric else load(name)
        X = X.astype(np.float32)
        kind = arraywood.RandomForestRegressor if is_numeric else arraywood.RandomForestClassifier
        forest = kind(100 if len(y) < 2000 else 10 if len(y) < 10_000 else 2, random_state=0).fit(
            X, y
        )
        rows, explainer = X[:_EXPLAINED_ROWS], shap.TreeExplainer(forest.to_sklearn())
        ours = partial(forest.predict_contributions, rows, "shapley")
        theirs = partial(explainer.shap_values, rows, check_additivity=False)
        row = on_both_engines(ours, theirs, rounds)
        row["shap"] = row.pop("scikit-learn")
        yield {"set": name, **row}


def _serve(predict, rows):
    for row in islice(rows, _SERVED_ROWS):
        predict(row)


def records(_, rounds):
    """One record with text columns, against OneHotEncoder and scikit-learn's forest of 100."""
    penguins = pd.read_csv(DATA / "penguins.csv")
    tables = {"penguins": (penguins, penguins.pop("species").to_numpy())}
    for name, (X, y) in (tables | {name: table(name) for name in ("diamonds", "flights")}).items():
        step = max(1, len(y) // 20_000)
        X, y = X[::step], y[::step]
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        text = list(X.select_dtypes(exclude="number"))
        theirs = make_pipeline(
            make_column_transformer((encoder, text), remainder="passthrough"),
            sklearn.ensemble.RandomForestClassifier(random_state=0),
        ).fit(X, y)
        ours = arraywood.RandomForestClassifier(random_state=0).fit(X, y)
        frames = [X[row : row + 1] for row in range(0, len(X), len(X) // 100)]
        dicts = [frame.to_dict("records")[0] for frame in frames]
        for form, rows in ("dict", dicts), ("one-row frame", frames):
            call = partial(_serve, ours.predict_proba, cycle(rows))
            calls = [
                call,
                partial(_serve, theirs.predict_proba, cycle(frames)),
                on_engine("numpy", call),
            ]
            times = alternate(calls, rounds) / _SERVED_ROWS
            yield {
                "work": f"{name}, {form}",
                "ratio": ratio(times[1], times[0]),
                "NumPy alone": ratio(times[1], times[2]),
                "ours": duration(times[0]),
                "scikit-learn": duration(times[1]),
            }
