"""The cross-check, from its arguments to its report."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from arraywood._cart.criteria import output_slices
from arraywood._cart.predict import leaves
from arraywood._columns.tables import as_table
from arraywood._utils.arrays import Array
from arraywood.linear_model import LogisticRegression, LogisticRegressionCV
from arraywood.parity import _equivalents, _logistic, _paths, _sampling, _trees
from arraywood.parity._audit import audit
from arraywood.parity._data import Data
from arraywood.parity._report import Evidence, ParityReport, Verdict
from arraywood.parity._sides import Fitted, our_side, their_side

#: Our own settings, which scikit-learn has to match by ours giving way.
_ONLY_OURS = {
    "categorical_split",
    "feature_sampling",
    "penalty_factor",
    "rule",
    "standardize",
    "voting",
}


def cross_check(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any = None,
    *,
    reference: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> ParityReport:
    """Fit one of our models beside scikit-learn's, and explain every row on which they differ.

    A tree or forest is also audited: its nodes must match the training rows, and a sample of its
    splits must be the best that the rules allow.

    Clones are fitted, so nothing passed in is changed. A `random_state` of None is taken as 0,
    which makes the report repeatable.

    Parameters
    ----------
    estimator : estimator
        Any of ours, or a ``Pipeline`` that ends in one.
    X_train, y_train : array-like
    X_test : array-like, optional
        The rows to compare; by default the training rows.
    reference : estimator, optional
        The scikit-learn estimator to compare with; by default the one with the same settings.
        Unless it is a ``Pipeline`` itself, it gets the output of the steps before ours.
    sample_weight : array-like of shape (n_samples,), optional
        Passed to the two models.
    groups : array-like of shape (n_samples,), optional
        Passed to our forest. scikit-learn's draws no groups, so the audit is then all the evidence.

    Returns
    -------
    ParityReport

    Raises
    ------
    NoTwinError
        If scikit-learn cannot fit the given `reference`. If it cannot fit the equivalent, ours is
        checked alone, and the report says so.
    """
    X_train = as_table(X_train)
    X_test = X_train if X_test is None else as_table(X_test, getattr(X_train, "columns", None))
    raw = Data(X_train, y_train, sample_weight, X_test, groups=groups)
    # What the fits would warn of, such as stopping short, is what the report is for. A filter alone
    # would not do, since scikit-learn's threads empty the filters in a race.
    with warnings.catch_warnings(record=True, action="ignore"):
        ours = our_side(estimator, raw)
        evidence = Evidence()
        no_twin = None
        try:
            theirs = their_side(ours, reference, raw)
        except _equivalents.NoTwinError as error:
            if reference is not None:
                raise
            theirs = None
            no_twin = f"scikit-learn has no such model. {error}"
        our_rows = their_rows = ours.data.predict(ours.model)
        settings: dict[str, Any] = {}
        rows, gap = np.empty(0, dtype=np.intp), np.nan
        if theirs is not None:
            their_rows = theirs.data.predict(theirs.model)
            rows = ours.data.differ(our_rows, their_rows).nonzero()[0]
            settings, evidence = _compare(ours, theirs, rows)
            gap = _largest_gap(ours, theirs)
        _add_own_checks(evidence, ours, rows)

    records = [
        (row, _label(our_rows[row]), _label(their_rows[row]), *evidence.verdicts[row])
        for row in rows.tolist()
    ]
    return ParityReport(
        differences=pd.DataFrame(records, columns=["row", "ours", "reference", "cause", "detail"]),
        settings=settings,
        faults=evidence.faults,
        n_rows=len(our_rows),
        largest_gap=gap,
        checks=evidence.checks,
        no_twin=no_twin,
        estimator=ours.whole,
        reference=None if theirs is None else theirs.whole,
        fit_seconds=(ours.seconds, np.nan if theirs is None else theirs.seconds),
    )


def assert_parity(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any = None,
    *,
    reference: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> ParityReport:
    """Run `cross_check`, which has the same parameters, and fail if anything is unexplained.

    Returns
    -------
    ParityReport

    Raises
    ------
    AssertionError
        With the report as its message.
    """
    __tracebackhide__ = True
    report = cross_check(
        estimator,
        X_train,
        y_train,
        X_test,
        reference=reference,
        sample_weight=sample_weight,
        groups=groups,
    )
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _compare(ours: Fitted, theirs: Fitted, rows: Array) -> tuple[dict[str, Any], Evidence]:
    """Return the settings that differ, and the evidence on the (n,) differing rows."""
    settings = _equivalents.differing_settings(ours.model, theirs.model)
    asked = _equivalents.model_settings(ours.model, theirs.model)
    if not ours.has_numbers_of(theirs):
        settings["steps"] = (ours.steps, theirs.steps)
        asked.append("steps")
    if not asked:
        return settings, _explain(ours.model, theirs.model, ours.data)
    named = ", ".join(
        f"{name} ({settings[name][0]!r} against {settings[name][1]!r})" for name in asked
    )
    return settings, _explain_settings(
        ours.model, theirs.model, ours.data, theirs.data, rows, named
    )


def _largest_gap(ours: Fitted, theirs: Fitted) -> float:
    one, other = (
        side.data.predict(side.model)
        if side.data.is_regression
        else np.hstack(side.data.outcomes(side.model))
        for side in (ours, theirs)
    )
    return float(np.abs(one - other).max())


def _add_own_checks(evidence: Evidence, ours: Fitted, rows: Array) -> None:
    """Check our model by itself. A fault in it leaves none of the (n,) differing rows explained."""
    faults = list(ours.faults)
    if not isinstance(ours.model, LogisticRegression):
        audited = audit(ours.model, ours.data, rows)
        faults += audited.faults or _prediction_faults(ours.model, ours.data)
        evidence.checks = [*audited.checks, "the predictions, against the leaves", *evidence.checks]
    elif getattr(ours.model, "firth", False):
        faults += _logistic.firth_faults(ours.model, ours.data)
        evidence.checks.append("Firth's equations, at our coefficients")
    evidence.faults += faults
    for row in rows.tolist():
        if row not in evidence.verdicts or (
            faults and evidence.verdicts[row].cause != "unexplained"
        ):
            evidence.verdicts[row] = Verdict("unexplained", [*faults, "No cause was found."][0])


def _label(outputs: Any) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs.tolist())


def _explain(ours: Any, theirs: Any, data: Data) -> Evidence:
    """Find the causes for two fitted estimators that were asked for the same model."""
    if isinstance(ours, LogisticRegressionCV):
        return _paths.explain(ours, theirs, data)
    if isinstance(ours, LogisticRegression):
        return _logistic.explain(ours, theirs, data)
    is_exhaustive = (
        getattr(ours, "splitter", None) == "best" and ours.max_features_ >= ours.n_features_in_
    )
    return (_trees if is_exhaustive else _sampling).explain(ours, theirs, data)


def _explain_settings(
    ours: Any, theirs: Any, data: Data, their_data: Data, rows: Array, named: str
) -> Evidence:
    """Find the causes for the (n,) differing rows of estimators with different settings.

    Both sides are fitted again with the same settings. A row is put down to the settings only
    if that changes a prediction, and leaves nothing unexplained.
    """
    differing = _equivalents.model_settings(ours, theirs)
    changes = {name: _equivalents.MATCHING[name] for name in _ONLY_OURS.intersection(differing)}
    if "scoring" in differing and ours.scoring == "warn":
        # Once it is named, a scorer weighs the classes as the installed scikit-learn does.
        changes["scoring"] = "neg_log_loss"
    matched = data.fit(clone(ours).set_params(**changes)) if changes else ours
    equivalent = data.fit(_equivalents.equivalent_of(matched, searching_like=theirs))
    evidence = _explain(matched, equivalent, data)
    changed = data.differ(data.predict(ours), data.predict(matched))
    changed |= data.differ(data.predict(equivalent), their_data.predict(theirs))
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


def _prediction_faults(model: Any, data: Data) -> list[str]:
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
    expected = [data.on_unit_scale(model._model.calibrated(total.T / trees.n_trees))]
    faults = data.outcome_faults(model, expected, "its leaves", 1e-9)
    if not data.predicts_its_best(model).all():
        faults.append(_sampling.CONTRADICTION)
    return faults
