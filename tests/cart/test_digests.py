"""Pinned models: the same data and seed grow the same trees, from one release to the next.

A change that is meant to alter models rewrites the digests with
``python -m tests.cart.test_digests``, and says so in the changelog.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import arraywood
from tests.helpers import real_set

pytestmark = pytest.mark.usefixtures("each_engine")

PINNED = Path(__file__).with_name("digests.json")
TREE, FOREST = "DecisionTreeClassifier", "RandomForestClassifier"
#: The estimator, the data, its form, and the settings.
CASES = [
    *((kind, name, "dense", {}) for kind in (TREE, FOREST) for name in ("digits", "flights")),
    *((kind, "diamonds", form, {}) for kind in (TREE, FOREST) for form in ("missing", "sparse")),
    *((kind, "diamonds", form, {}) for kind in (TREE, FOREST) for form in ("weighted", "outputs")),
    (FOREST, "breast_cancer", "dense", {}),
    (FOREST, "breast_cancer", "dense", {"monotonic_cst": [-1, 1, 0] * 10}),
    (FOREST, "breast_cancer", "dense", {"max_features": 25}),
    (FOREST, "breast_cancer", "dense", {"max_features": None}),
    (FOREST, "digits", "dense", {"max_features": 1}),
    (FOREST, "digits", "dense", {"categorical_features": [9, 10, 20], "categorical_split": "best"}),
    (TREE, "diamonds", "missing", {"splitter": "random"}),
    (TREE, "diamonds", "sparse", {"splitter": "random", "max_features": 3}),
    (FOREST, "digits", "dense", {"categorical_features": [9, 10, 20]}),
    ("ExtraTreesClassifier", "digits", "dense", {"categorical_features": [9, 10, 20]}),
    *(
        (kind, "digits", form, {"criterion": criterion})
        for kind in ("DecisionTreeRegressor", "ExtraTreesRegressor")
        for criterion, form in (
            ("squared_error", "weighted"),
            ("poisson", "missing"),
            ("absolute_error", "dense"),
        )
    ),
    ("RandomForestRegressor", "digits", "dense", {}),
    ("RandomForestRegressor", "digits", "outputs", {"categorical_features": [9, 10, 20]}),
    *(
        (FOREST, "diamonds", "dense", settings)
        for settings in (
            {"criterion": "entropy"},
            {"min_samples_leaf": 4},
            {"min_weight_fraction_leaf": 0.01, "min_samples_split": 30},
            {"min_impurity_decrease": 0.001},
            {"max_leaf_nodes": 25},
            {"max_depth": 6, "ccp_alpha": 0.002},
            {"class_weight": "balanced_subsample"},
            {"feature_sampling": "tree", "tie_break": "first_seen", "max_samples": 0.5},
        )
    ),
]


def digest(kind, name, form, settings):
    X, y = real_set(name)
    pattern = np.arange(X.size).reshape(X.shape) * 7919 % 101
    weight = 0.5 + pattern[:, 0] / 37 if form == "weighted" else None
    if form == "missing":
        X = np.where(pattern < 10, np.nan, X)
    if form == "sparse":
        X = sparse.csr_array((X - X[0]) * (pattern < 50))
    if form == "outputs":
        y = np.column_stack([y, y[::-1]])
    model = getattr(arraywood, kind)(random_state=0, **settings)
    if "n_estimators" in model.get_params():
        model.set_params(n_estimators=4)
    model.fit(X, y, weight)
    parts = [model.apply(X).astype("<i8")]
    for tree in getattr(model, "estimators_", [model]):
        parts += [tree.tree_.feature.astype("<i8"), tree.tree_.missing_go_to_left]
        if "categorical_features" not in settings:
            parts.append(tree.tree_.threshold.astype("<f8"))
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_models_are_as_pinned(case):
    assert digest(*case) == json.loads(PINNED.read_text())[str(case)]


if __name__ == "__main__":
    PINNED.write_text(json.dumps({str(case): digest(*case) for case in CASES}, indent=1) + "\n")
