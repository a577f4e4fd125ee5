"""Giving each row that two fitted models predict differently its cause."""

from typing import Any

import numpy as np
from sklearn.base import clone

from arraywood._arrays import Array
from arraywood._cart import leaves, output_slices
from arraywood.linear_model import LogisticRegression
from arraywood.parity import _logistic, _sampling, _trees, _twins
from arraywood.parity._data import Data
from arraywood.parity._report import Evidence, Verdict

#: Our own settings, which scikit-learn has to match by ours giving way.
_ONLY_OURS = {"categorical_split", "feature_sampling", "voting"}


def explain(ours: Any, theirs: Any, data: Data) -> Evidence:
    """Find the causes for two fitted estimators that were asked for the same model."""
    if isinstance(ours, LogisticRegression):
        return _logistic.explain(ours, theirs, data)
    is_exhaustive = (
        getattr(ours, "splitter", None) == "best" and ours.max_features_ >= ours.n_features_in_
    )
    return (_trees if is_exhaustive else _sampling).explain(ours, theirs, data)


def explain_settings(
    ours: Any, theirs: Any, data: Data, their_data: Data, rows: Array, named: str
) -> Evidence:
    """Find the causes for the (n,) differing rows of estimators with different settings.

    Both sides are fitted again with the same settings. A row is put down to the settings only
    if that changes a prediction, and leaves nothing unexplained.
    """
    matched = ours
    if only_ours := _ONLY_OURS & set(_twins.model_settings(ours, theirs)):
        matched = data.fit(clone(ours).set_params(**{n: _twins.MATCHING[n] for n in only_ours}))
    twin = data.fit(_twins.twin_of(matched, searching_like=theirs))
    evidence = explain(matched, twin, data)
    changed = data.differ(data.predict(ours), data.predict(matched))
    changed |= data.differ(data.predict(twin), their_data.predict(theirs))
    is_consistent = data.predicts_its_best(ours) & their_data.predicts_its_best(theirs)
    for row in rows.tolist():
        remaining = evidence.verdicts.get(row)
        if evidence.faults and remaining is None:
            evidence.verdicts[row] = Verdict("unexplained", evidence.faults[0])
        elif not is_consistent[row]:
            evidence.verdicts[row] = Verdict("unexplained", _sampling.CONTRADICTION)
        elif remaining is None or (changed[row] and remaining.cause != "unexplained"):
            outcome = "agree" if remaining is None else f"differ only by {remaining.cause}"
            detail = f"The models differ in {named}; with the same settings they {outcome} here."
            evidence.verdicts[row] = Verdict("settings", detail)
    return evidence


def prediction_faults(model: Any, data: Data) -> list[str]:
    """Check that a tree or forest predicts the mean of what its leaves hold, or of their votes."""
    trees = model._model.trees
    total = np.zeros((sum(data.widths), data.test.shape[0]))
    for index in range(trees.n_trees):
        tree = trees.select(index, index + 1)
        leaf = leaves(tree, data.test)[0]
        if getattr(model, "voting", "soft") == "soft":
            total += tree.values.predictions(leaf)
            continue
        for classes, choice in zip(
            output_slices(data.widths), tree.values.choices(leaf), strict=True
        ):
            total[classes.start + choice, np.arange(len(leaf))] += 1
    expected = [data.on_unit_scale(total.T / trees.n_trees)]
    faults = data.outcome_faults(model, expected, "its leaves", 1e-9)
    if not data.predicts_its_best(model).all():
        faults.append(_sampling.CONTRADICTION)
    return faults
