"""Fitting both sides, and giving each differing row its cause."""

import warnings
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from arraywood._inputs.records import as_table
from arraywood.linear_model import LogisticRegression
from arraywood.parity import _encoding, _logistic, _sampling, _trees, _twins
from arraywood.parity._data import Data
from arraywood.parity._report import Evidence, ParityReport, Verdict
from arraywood.tree import DecisionTreeClassifier

_DEFAULT_SEED = 0


def cross_check(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any = None,
    *,
    reference: Any = None,
    sample_weight: Any = None,
) -> ParityReport:
    """Fit one of our models beside scikit-learn's, and explain every row on which they differ.

    Clones are fitted, so nothing passed in is changed. A `random_state` of None is taken as 0,
    which makes the report repeatable.

    Parameters
    ----------
    estimator : estimator
        One of our three, or a ``Pipeline`` that ends in one.
    X_train, y_train : array-like
    X_test : array-like, optional
        The rows to compare; by default the training rows.
    reference : estimator, optional
        The scikit-learn estimator to compare with; by default its twin with the same settings.
        Unless it is a ``Pipeline`` itself, it gets the output of the steps before ours.
    sample_weight : array-like of shape (n_samples,), optional
        Passed to the classifiers.

    Returns
    -------
    ParityReport

    Raises
    ------
    NoTwinError
        If scikit-learn cannot fit such a model, as with categorical columns before 1.10.
    """
    X_train = as_table(X_train)
    X_test = X_train if X_test is None else as_table(X_test, getattr(X_train, "columns", None))
    raw = Data(X_train, y_train, sample_weight, X_test)
    with warnings.catch_warnings():
        # What the fits would warn of, such as stopping short, is what the report is for.
        warnings.simplefilter("ignore")
        estimator = _seeded(estimator)
        ours, data = _prepare(estimator, raw)
        kind = _twins.their_class(ours)
        if isinstance(reference, Pipeline):
            reference = _seeded(reference)
            theirs, their_data = _prepare(reference, raw)
        else:
            theirs = _twins.twin_of(ours) if reference is None else _seeded(reference)
            reference, their_data = _with_classifier(estimator, theirs), data
        if not isinstance(theirs, kind):
            raise TypeError(f"reference must be scikit-learn's {kind.__name__}, not {theirs!r}.")

        seconds = _timed_fit(ours, data)
        faults = []
        if ours.feature_kinds_ is not None:
            encoder, on_table, table = _encoding.encoder_of(ours), ours, data
            ours, data = _fit_on_numbers(ours, encoder, data)
            if not np.array_equal(table.predict(on_table), data.predict(ours)):
                faults.append("The table and its encoded columns give different models.")
            if their_data is table:
                _twins.set_level_columns(theirs, ours)
                steps = Pipeline([("encode", encoder), ("model", theirs)])
                reference, their_data = _with_classifier(estimator, steps), data
        try:
            their_seconds = _timed_fit(theirs, their_data)
        except ValueError as error:
            message = f"This model has no twin: scikit-learn cannot fit it. It says: {error}"
            raise _twins.NoTwinError(message) from error

        settings = _twins.differing_settings(ours, theirs)
        asked = _twins.model_settings(ours, theirs)
        if their_data is not data and not _same_numbers(data, their_data):
            settings["steps"] = (_steps(estimator), _steps(reference))
            asked.append("steps")
        our_rows, their_rows = data.predict(ours), their_data.predict(theirs)
        rows = (our_rows != their_rows).any(axis=1).nonzero()[0]
        if asked:
            named = ", ".join(
                f"{name} ({settings[name][0]!r} against {settings[name][1]!r})" for name in asked
            )
            evidence = _explain_settings(ours, theirs, data, their_data, rows, named)
        else:
            evidence = _explain(ours, theirs, data)

    records = [
        (row, _label(our_rows[row]), _label(their_rows[row]), *evidence.verdicts[row])
        for row in rows.tolist()
    ]
    return ParityReport(
        differences=pd.DataFrame(records, columns=["row", "ours", "reference", "cause", "detail"]),
        settings=settings,
        faults=faults + evidence.faults,
        n_rows=len(our_rows),
        estimator=estimator,
        reference=reference,
        fit_seconds=(seconds, their_seconds),
    )


def assert_parity(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any = None,
    *,
    reference: Any = None,
    sample_weight: Any = None,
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
        estimator, X_train, y_train, X_test, reference=reference, sample_weight=sample_weight
    )
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _seeded(estimator: Any) -> Any:
    """Return a clone in which every `random_state`, however deep, that was None is set."""
    estimator = clone(estimator)
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            estimator.set_params(**{name: _DEFAULT_SEED})
    return estimator


def _prepare(model: Any, raw: Data) -> tuple[Any, Data]:
    """Fit the steps before a model's classifier; return that, and the data that it gets."""
    data = raw
    while isinstance(model, Pipeline):
        if len(model) > 1:
            head = model[:-1]
            X_train = head.fit_transform(data.X_train, data.y)
            data = Data(X_train, data.y, data.sample_weight, head.transform(data.X_test))
            model.steps[:-1] = head.steps
        model = model[-1]
    return model, data


def _with_classifier(model: Any, classifier: Any) -> Any:
    """Return a model that shares the steps of `model`, but ends in `classifier`."""
    if not isinstance(model, Pipeline):
        return classifier
    name, last = model.steps[-1]
    return Pipeline([*model.steps[:-1], (name, _with_classifier(last, classifier))])


def _steps(model: Any) -> list[Any]:
    return [step for _, step in model.steps[:-1]] if isinstance(model, Pipeline) else []


def _timed_fit(estimator: Any, data: Data) -> float:
    start = perf_counter()
    data.fit(estimator)
    return perf_counter() - start


def _fit_on_numbers(ours: Any, encoder: Any, table: Data) -> tuple[Any, Data]:
    """Return a fitted model's equal on its encoded columns, and those."""
    train, test = encoder.transform(table.X_train), encoder.transform(table.X_test)
    data = Data(train, table.y, table.sample_weight, test)
    return data.fit(
        clone(ours).set_params(categorical_features=_encoding.level_columns(ours))
    ), data


def _same_numbers(one: Data, other: Data) -> bool:
    for ours, theirs in (one.train, other.train), (one.test, other.test):
        if ours.shape != theirs.shape or sparse.issparse(ours) != sparse.issparse(theirs):
            return False
        if (
            (ours != theirs).nnz
            if sparse.issparse(ours)
            else not np.array_equal(ours, theirs, True)
        ):
            return False
    return True


def _label(outputs: Any) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs.tolist())


def _explain(ours: Any, theirs: Any, data: Data) -> Evidence:
    """Find the causes for two fitted estimators that were asked for the same model."""
    if isinstance(ours, LogisticRegression):
        return _logistic.explain(ours, theirs, data)
    is_exhaustive = isinstance(ours, DecisionTreeClassifier) and (
        ours.splitter == "best" and ours.max_features_ >= ours.n_features_in_
    )
    return (_trees if is_exhaustive else _sampling).explain(ours, theirs, data)


def _explain_settings(
    ours: Any, theirs: Any, data: Data, their_data: Data, rows: Any, named: str
) -> Evidence:
    """Find the causes for the (n,) differing rows of estimators with different settings.

    Both sides are fitted again with the same settings. A row is put down to the settings only
    if that changes a prediction, and leaves nothing unexplained.
    """
    only_ours = {"categorical_split", "feature_sampling", "voting"}
    only_ours &= set(_twins.model_settings(ours, theirs))
    matched = ours
    if only_ours:
        matched = data.fit(clone(ours).set_params(**{n: _twins.MATCHING[n] for n in only_ours}))
    twin = data.fit(_twins.twin_of(matched, searching_like=theirs))
    evidence = _explain(matched, twin, data)
    if only_ours - {"categorical_split"}:
        evidence.faults += _sampling.voting_faults(ours, data)
    changed = (data.predict(ours) != data.predict(matched)).any(axis=1)
    changed |= (data.predict(twin) != their_data.predict(theirs)).any(axis=1)
    is_consistent = data.predicts_its_best(ours) & their_data.predicts_its_best(theirs)
    for row in rows.tolist():
        remaining = evidence.verdicts.get(row)
        if evidence.faults and remaining is None:
            evidence.verdicts[row] = Verdict("unexplained", evidence.faults[0])
        elif not is_consistent[row]:
            evidence.verdicts[row] = Verdict("unexplained", _sampling.CONTRADICTION)
        elif changed[row] and (remaining is None or remaining.cause != "unexplained"):
            outcome = "agree" if remaining is None else f"differ only by {remaining.cause}"
            detail = f"The models differ in {named}; with the same settings they {outcome} here."
            evidence.verdicts[row] = Verdict("settings", detail)
    return evidence
