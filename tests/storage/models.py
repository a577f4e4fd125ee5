"""Small models that between them use every part of the format."""

import numpy as np
import pandas as pd

from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier
from tests.helpers import penguins

FRAME, SPECIES = penguins()
NUMBERS = FRAME.select_dtypes("number").fillna(0)
INPUTS = {
    "tree": FRAME,
    "tree-monotonic": NUMBERS,
    "tree-two-outputs": NUMBERS.to_numpy(),
    "forest": FRAME,
    "forest-textbook": NUMBERS,
    "logistic": NUMBERS,
    "logistic-sparse": NUMBERS.to_numpy(),
}


def fitted_models():
    weight = np.arange(len(FRAME)) % 5 / 3
    outputs = np.column_stack([pd.factorize(SPECIES)[0], FRAME["year"]])
    state = np.random.RandomState(0)
    plans = {
        "tree": (DecisionTreeClassifier(tie_break="first_seen", max_leaf_nodes=9), SPECIES, weight),
        "tree-monotonic": (
            DecisionTreeClassifier(monotonic_cst=(1, -1, 0, 0, 0)),
            FRAME["sex"] == "male",
            None,
        ),
        "tree-two-outputs": (
            DecisionTreeClassifier(criterion="entropy", max_depth=4),
            outputs,
            None,
        ),
        "forest": (
            RandomForestClassifier(30, max_depth=3, oob_score=True, random_state=0),
            SPECIES,
            None,
        ),
        "forest-textbook": (
            RandomForestClassifier(
                4,
                feature_sampling="tree",
                voting="hard",
                class_weight={2007: 2},
                random_state=state,
            ),
            FRAME["year"],
            weight,
        ),
        "logistic": (LogisticRegression(C=np.inf, solver="gd", tol=0, max_iter=5), SPECIES, None),
        "logistic-sparse": (LogisticRegression(l1_ratio=1, C=0.01), SPECIES == "Gentoo", None),
    }
    models = {name: model.fit(INPUTS[name], *data) for name, (model, *data) in plans.items()}
    models["logistic-sparse"].sparsify()
    return models


def stacked_proba(model, name):
    proba = model.predict_proba(INPUTS[name])
    return np.hstack(proba) if isinstance(proba, list) else proba


def odd_columns():
    """Training data and new rows with columns that format 1 took for unordered levels."""
    row = np.arange(160)
    sizes = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
    X = pd.DataFrame(
        {
            "digits": (row * 7 % 13 + row // 150 * 20).astype(str),
            "size": pd.Categorical.from_codes(row % 3 + row // 140, dtype=sizes),
            "tens": pd.Categorical(row * 3 % 10 * 10 + row // 145 * 5, ordered=True),
            "day": [f"2020-01-{1 + each % 11:02}" for each in row],
            "id": [f"r{each // 2 if each < 60 else each}" for each in row],
        }
    )
    y = (row * 7 % 13 % 2 + row % 3 % 2 + (row % 17 == 0)) % 3
    return X[:120], y[:120], X[100:]
