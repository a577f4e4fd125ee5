"""Small models that between them use every part of the format."""

import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from arraywood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    LogisticRegression,
    LogisticRegressionCV,
    RandomForestClassifier,
    RandomForestClassifierCV,
    RandomForestRegressor,
    RandomForestRegressorCV,
)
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
#: The models that format 1 could not hold.
INPUTS_SINCE_2 = {
    "tree-regressor": NUMBERS,
    "forest-regressor": FRAME.assign(
        island=pd.Categorical(FRAME["island"], ordered=True),
        year=pd.to_datetime(FRAME["year"].astype(str)),
        nest=[f"n{row // 4 if row % 5 else row + 100}" for row in range(len(FRAME))],
    ),
    "extra-trees": FRAME,
    "logistic-levels": FRAME[["sex", "year"]].astype("category"),
}
#: The models that format 2 could not hold.
INPUTS_SINCE_3 = {
    "tree-spellings": pd.DataFrame(
        {
            "mass": [f"{each / 1000} kg".replace(".", ",") for each in NUMBERS["body_mass_g"]],
            "bill": FRAME["bill_length_mm"].astype(object).fillna("unknown").astype(str),
            "seen": [f"{1 + row % 28}/{1 + row // 30}/2009" for row in range(len(FRAME))],
        }
    ),
    "forest-counts": pd.DataFrame(
        {"nest": [f"n{row // 2 % 43}" for row in range(len(FRAME))], "week": FRAME.index // 86}
    ),
    "logistic-missing": FRAME,
    "logistic-cv": FRAME,
}
INPUTS_OF_FORMAT = {1: dict(INPUTS), 2: INPUTS | INPUTS_SINCE_2}
INPUTS |= INPUTS_SINCE_2 | INPUTS_SINCE_3
INPUTS_OF_FORMAT[3] = dict(INPUTS)
#: The models that format 3 could not hold.
INPUTS |= {
    "forest-regressor-groups": NUMBERS.assign(
        seen=pd.date_range("2007", periods=len(FRAME), freq="29h", tz="Europe/Oslo")
    ),
    "forest-tuned": FRAME,
    "forest-regressor-tuned": NUMBERS.drop(columns="body_mass_g"),
    "tree-short-years": pd.DataFrame(
        {
            "born": [
                f"{1 + row % 28}/{1 + row % 12}/{(70 + row // 8) % 100:02}" for row in FRAME.index
            ]
        }
    ),
    "logistic-firth": FRAME,
    "logistic-cv-factors": FRAME,
}
INPUTS_OF_FORMAT[4] = dict(INPUTS)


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
        "tree-regressor": (
            DecisionTreeRegressor(criterion="absolute_error", max_depth=3),
            outputs,
            weight,
        ),
        "forest-regressor": (
            RandomForestRegressor(
                30, max_depth=3, max_features=2, keep_targets=True, oob_score=True, random_state=0
            ),
            outputs[:, 0],
            None,
        ),
        "extra-trees": (ExtraTreesClassifier(3, max_depth=4, random_state=0), SPECIES, None),
        "logistic": (LogisticRegression(C=np.inf, solver="gd", tol=0, max_iter=5), SPECIES, None),
        "logistic-levels": (
            LogisticRegression(C=np.inf, handle_unknown="error"),
            SPECIES == "Adelie",
            None,
        ),
        "logistic-sparse": (LogisticRegression(l1_ratio=1, C=0.01), SPECIES == "Gentoo", None),
        "tree-spellings": (DecisionTreeClassifier(max_depth=4), SPECIES, None),
        "forest-counts": (
            RandomForestClassifier(3, max_depth=4, random_state=0),
            FRAME.index % 2,
            1 + FRAME.index % 2 * (FRAME.index % 86 // 20) * 2,
        ),
        "logistic-missing": (LogisticRegression(standardize=True), SPECIES, weight),
        "logistic-cv": (
            LogisticRegressionCV(
                alphas=[10, 1],
                l1_ratios=[0, 1],
                cv=KFold(2, shuffle=True, random_state=0),
                scoring="neg_log_loss",
                standardize=True,
                use_legacy_attributes=True,
            ),
            FRAME["sex"] == "male",
            None,
        ),
        "forest-tuned": (
            RandomForestClassifierCV(30, max_depth=3, random_state=0),
            SPECIES,
            None,
        ),
        "forest-regressor-tuned": (
            RandomForestRegressorCV(30, max_depth=3, keep_targets=True, random_state=0),
            NUMBERS["body_mass_g"],
            None,
        ),
        "tree-short-years": (DecisionTreeClassifier(max_depth=3), SPECIES, None),
        "logistic-firth": (LogisticRegression(firth=True), SPECIES == "Gentoo", None),
        "logistic-cv-factors": (
            LogisticRegressionCV(
                alphas=[30, 3],
                l1_ratios=[1],
                rule="1se",
                cv=2,
                penalty_factor={"year": 0},
                use_legacy_attributes=False,
            ),
            SPECIES == "Adelie",
            None,
        ),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "In column 'bill', words")
        models = {name: model.fit(INPUTS[name], *data) for name, (model, *data) in plans.items()}
    grouped = RandomForestRegressor(9, max_depth=3, date_parts="all", keep_targets=True)
    rows = INPUTS["forest-regressor-groups"], FRAME.index % 7
    grouped.set_params(random_state=0).fit(*rows, groups=FRAME.index // 9)
    models["forest-regressor-groups"] = grouped
    models["logistic-sparse"].sparsify()
    models["extra-trees"].threshold = 0.3
    return models


def stacked_proba(model, name):
    """A classifier's probabilities side by side, or a regressor's predictions and quantiles."""
    if getattr(model, "keep_targets", False):
        return np.c_[model.predict(INPUTS[name]), model.predict_quantiles(INPUTS[name], [0.1, 0.9])]
    proba = getattr(model, "predict_proba", model.predict)(INPUTS[name])
    return np.hstack(proba) if isinstance(proba, list) else proba


def odd_spellings():
    """Text that format 3 read in ways of its own."""
    row = range(90)
    X = pd.DataFrame(
        {
            "money": [f" ${each * 130:,}.00 " if each % 4 else " $-   " for each in row],
            "power": [f"{each * 7 % 90} {'MW' if each % 2 else 'mW'}" for each in row],
            "dose": [f"{'<' * (each % 9 == 0)}{each * 11 % 90}" for each in row],
            "grams": [f"{1 + each * 13 % 90}.{each % 9}00" for each in row],
            "day": [f"{15 + each % 9}-{1 + each % 12:02}-01" for each in row],
        }
    )
    return X, X.index * 37 % 90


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
