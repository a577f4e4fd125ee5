"""The cross-check, from its arguments to its report."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from arraywood._cart.node_values import ClassCounts
from arraywood._cart.predict import leaves
from arraywood._columns.tables import as_table
from arraywood._estimator.trees import TreeEstimator
from arraywood._utils.arrays import Array
from arraywood.linear_model import LogisticRegression, LogisticRegressionCV
from arraywood.parity import _equivalents, _logistic, _paths, _sampling, _trees
from arraywood.parity._audit import audit
from arraywood.parity._data import Data, Fit
from arraywood.parity._report import Evidence, ParityReport, Verdict
from arraywood.parity._sides import Side, our_side, their_side


def cross_check(
    estimator: BaseEstimator,
    X_train: Any,
    y_train: Any,
    X_test: Any = None,
    *,
    reference: BaseEstimator | None = None,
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
        settings: dict[str, tuple[Any, Any]] = {}
        try:
            theirs, no_twin = their_side(ours, reference, raw), None
        except _equivalents.NoTwinError as error:
            if reference is not None:
                raise
            # Beside itself, ours differs in no row.
            theirs, no_twin = ours, f"scikit-learn has no such model. {error}"
            evidence = Evidence()
        else:
            settings, evidence = _compare(ours, theirs)
        mine, other = ours.plain, theirs.plain
        rows = mine.differs_from(other).nonzero()[0]
        _add_own_checks(evidence, ours, rows)
        gap = float(np.abs(mine.outcomes - other.outcomes).max())

    records = [
        (row, _label(mine, row), _label(other, row), *evidence.verdict_on(row))
        for row in rows.tolist()
    ]
    return ParityReport(
        differences=pd.DataFrame(records, columns=["row", "ours", "reference", "cause", "detail"]),
        settings=settings,
        faults=evidence.faults,
        n_rows=len(mine.predicted),
        largest_gap=np.nan if no_twin else gap,
        checks=evidence.checks,
        no_twin=no_twin,
        estimator=ours.whole,
        reference=None if no_twin else theirs.whole,
        fit_seconds=(ours.given.seconds, np.nan if no_twin else other.seconds),
    )


def assert_parity(
    estimator: BaseEstimator, X_train: Any, y_train: Any, X_test: Any = None, **options: Any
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
    report = cross_check(estimator, X_train, y_train, X_test, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _label(fit: Fit, row: int) -> Any:
    outputs = fit.predicted[row]
    return outputs[0] if len(outputs) == 1 else tuple(outputs.tolist())


def _compare(ours: Side, theirs: Side) -> tuple[dict[str, tuple[Any, Any]], Evidence]:
    """Return the settings that differ, and the evidence on the differing rows."""
    mine, other = ours.plain, theirs.plain
    settings = _equivalents.differing_settings(mine.model, other.model)
    if not ours.has_numbers_of(theirs):
        settings["steps"] = (ours.steps, theirs.steps)
    asked = _equivalents.model_settings(mine.model, other.model, settings)
    evidence = _explain_settings(mine, other, asked) if asked else _explain(mine, other)
    if not other.predicts_its_best():
        evidence.overrule(["The reference predicts a class that is not its own most probable."])
    return settings, evidence


def _explain(ours: Fit, theirs: Fit) -> Evidence:
    """Find the causes for two fitted estimators that were asked for the same model."""
    model = ours.model
    if isinstance(model, LogisticRegressionCV):
        return _paths.explain(model, theirs.model, ours.data)
    if isinstance(model, LogisticRegression):
        return _logistic.explain(model, theirs.model, ours.data)
    is_exhaustive = (
        getattr(model, "splitter", None) == "best" and model.max_features_ >= model.n_features_in_
    )
    return (_trees if is_exhaustive else _sampling).explain(ours, theirs)


def _explain_settings(ours: Fit, theirs: Fit, asked: dict[str, tuple[Any, Any]]) -> Evidence:
    """Find the causes for two fitted estimators that were `asked` for different models.

    Both sides are fitted again with the same settings. A row is put down to the settings only
    if that changes a prediction, and leaves nothing unexplained.
    """
    # Where scikit-learn lacks a setting, ours has to give way.
    changes = {name: value for name, value in _equivalents.MATCHING.items() if name in asked}
    if "scoring" in asked and ours.model.scoring == "warn":
        # Once it is named, a scorer weighs the classes as the installed scikit-learn does.
        changes["scoring"] = "neg_log_loss"
    matched = ours.data.fit(clone(ours.model).set_params(**changes)) if changes else ours
    equivalent = ours.data.fit(_equivalents.equivalent_of(matched.model, theirs.model))
    evidence = _explain(matched, equivalent)
    named = ", ".join(
        f"{name} ({mine!r} against {other!r})" for name, (mine, other) in asked.items()
    )
    changed = ours.differs_from(matched) | equivalent.differs_from(theirs)
    still_differs = matched.differs_from(equivalent)
    for row in [] if evidence.faults else changed.nonzero()[0].tolist():
        cause = evidence.verdict_on(row).cause
        if not (still_differs[row] and cause == "unexplained"):
            outcome = f"differ only by {cause}" if still_differs[row] else "agree"
            detail = f"The models differ in {named}; with the same settings they {outcome} here."
            evidence.verdicts[row] = Verdict("settings", detail)
    return evidence


def _add_own_checks(evidence: Evidence, side: Side, rows: Array) -> None:
    """Check our model by itself. A fault in it leaves none of the (n,) differing rows explained."""
    ours, faults = side.plain, side.encoding_faults()
    model, data = ours.model, ours.data
    if isinstance(model, LogisticRegression):
        # The tolerance is for coefficients and rows in float32.
        expected = _logistic.probabilities(model, data.test)
        faults += _prediction_faults(ours, expected, "its coefficients", 1e-3)
        if getattr(model, "firth", False):
            faults += _logistic.firth_faults(model, data)
            evidence.checks.append("Firth's equations, at our coefficients")
    else:
        audited = audit(model, data, rows)
        faults += audited.faults or _prediction_faults(
            ours, _mean_of_leaves(model, data), "its leaves", 1e-9
        )
        evidence.checks = [*audited.checks, "the predictions, against the leaves", *evidence.checks]
    evidence.overrule(faults)


def _prediction_faults(ours: Fit, expected: Array, source: str, tolerance: float) -> list[str]:
    """Describe how our outcomes depart from the `expected` ones, or our classes from those."""
    faults = []
    if not (gap := ours.gaps(expected).max()) <= tolerance:
        method = "predict" if ours.data.is_regression else "predict_proba"
        size = f"{gap:.3g}" + " of the target's range" * ours.data.is_regression
        faults.append(f"Our {method} is up to {size} from what {source} give.")
    if not ours.predicts_its_best():
        faults.append("Our model predicts a class that is not its own most probable.")
    return faults


def _mean_of_leaves(estimator: TreeEstimator, data: Data) -> Array:
    """Return the `Fit.outcomes` that follow from what the leaves hold, or from their votes."""
    model = estimator._fitted()
    total = np.zeros((sum(data.widths), data.test.shape[0]))
    for index in range(model.trees.n_trees):
        tree = model.trees.select(index, index + 1)
        leaf = leaves(tree, data.test)[0]
        if estimator._counts_votes and isinstance(tree.values, ClassCounts):
            votes = zip(data.widths, tree.values.choices(leaf), strict=True)
            total += np.vstack([np.arange(width)[:, None] == choice for width, choice in votes])
        else:
            total += tree.values.predictions(leaf)
    return model.calibrated(total.T / model.trees.n_trees)
