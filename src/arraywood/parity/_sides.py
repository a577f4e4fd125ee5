"""The two sides of a cross-check: our model and scikit-learn's, each with the steps before it."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from arraywood._columns.schema import Schema
from arraywood._estimator.base import Estimator
from arraywood._estimator.training import drawn_features
from arraywood._interop.to_sklearn import is_tuned_forest
from arraywood._models.logistic import LogisticModel, missing_numbers
from arraywood.parity import _equivalents
from arraywood.parity._data import Data
from arraywood.parity._equivalents import level_columns

_DEFAULT_SEED = 0


@dataclass(frozen=True, eq=False)
class Fitted:
    """One side. `whole` takes the user's rows, and `model` the numbers in `data`.

    If our model reads text or dates, `model` is its equal on what the `encoder` gives.
    """

    whole: Any
    model: Any
    data: Data
    seconds: float
    encoder: Any = None
    faults: tuple[str, ...] = ()

    @property
    def steps(self) -> list[Any]:
        """The steps before the model."""
        return (
            [step for _, step in self.whole.steps[:-1]] if isinstance(self.whole, Pipeline) else []
        )

    def has_numbers_of(self, other: "Fitted") -> bool:
        """Whether both sides' steps give their models the same numbers."""
        if other.data is self.data:
            return True
        for ours, theirs in (self.data.train, other.data.train), (self.data.test, other.data.test):
            if ours.shape != theirs.shape or sparse.issparse(ours) != sparse.issparse(theirs):
                return False
            if sparse.issparse(ours):
                if (ours != theirs).nnz:
                    return False
            elif not np.array_equal(ours, theirs, equal_nan=True):
                return False
        return True


def our_side(estimator: Any, raw: Data) -> Fitted:
    """Fit a clone of our estimator or pipeline."""
    whole = _seeded(estimator)
    model, table = _prepare(whole, raw)
    _equivalents.their_class(model)
    if raw.groups is not None and not hasattr(model, "n_estimators"):
        raise TypeError(f"Only a forest takes groups, and not a {type(model).__name__}.")
    # A generator among the parameters moves on during a fit.
    on_numbers = clone(model)
    seconds = _timed_fit(model, table)
    if model._model.schema.encoded is None and not _fills_cells(model, table):
        return Fitted(whole, model, table, seconds)
    encoder = FunctionTransformer(partial(_encoded, model))
    data = replace(
        table, X_train=encoder.transform(table.X_train), X_test=encoder.transform(table.X_test)
    )
    on_numbers.set_params(categorical_features=level_columns(model), handle_unknown="ignore")
    if (schema := model._model.schema).date_parts:
        # Each part of a date is now a column of its own.
        on_numbers.max_features = _among_all_features(model.max_features, schema)
        if model.monotonic_cst is not None:
            on_numbers.monotonic_cst = np.asarray(model.monotonic_cst)[schema.column_of_feature]
    data.fit(on_numbers)
    is_equal = np.allclose(np.hstack(table.outcomes(model)), np.hstack(data.outcomes(on_numbers)))
    # Each fold fills missing numbers in by itself, which the encoded columns cannot show.
    is_equal |= hasattr(model, "cv") and _has_missing_numbers(model, table.X_train)
    faults = () if is_equal else ("The table and its encoded columns give different models.",)
    return Fitted(whole, on_numbers, data, seconds, encoder, faults)


def _among_all_features(max_features: Any, schema: Schema) -> Any:
    """Turn a count of columns, or each in a list, into one that includes the parts of dates."""
    if np.ndim(max_features):
        return [_among_all_features(each, schema) for each in max_features]
    is_count = isinstance(max_features, Integral)
    return drawn_features(max_features, schema) if is_count else max_features


def _fills_cells(estimator: Any, table: Data) -> bool:
    """Whether a logistic regression fills in missing numbers, which scikit-learn's would refuse."""
    model = estimator._model
    if not isinstance(model, LogisticModel):
        return False
    return model.terms is not None or _has_missing_numbers(estimator, table.X_test)


def _has_missing_numbers(estimator: Any, X: Any) -> bool:
    model = estimator._model
    return missing_numbers(model.schema, estimator._read(model, X), are_allowed=True) is not None


def their_side(ours: Fitted, reference: Any, raw: Data) -> Fitted:
    """Fit a clone of the reference, or else our model's equivalent."""
    if is_tuned_forest(ours.model):
        raise _equivalents.NoTwinError("It has no forest that tunes itself.")
    if getattr(ours.model, "firth", False):
        raise _equivalents.NoTwinError("It does not have Firth's estimates.")
    whole = _equivalents.equivalent_of(ours.model) if reference is None else _seeded(reference)
    model, data = _prepare(whole, raw) if isinstance(whole, Pipeline) else (whole, ours.data)
    if not isinstance(model, kind := _equivalents.their_class(ours.model)):
        raise TypeError(f"reference must be scikit-learn's {kind.__name__}, not {model!r}.")
    if whole is model:
        if ours.encoder is not None:
            _equivalents.set_level_columns(model, ours.model)
            whole = Pipeline([("encode", ours.encoder), ("model", model)])
        whole = _with_last_step(ours.whole, whole)
    try:
        return Fitted(whole, model, data, _timed_fit(model, data))
    except ValueError as error:
        raise _equivalents.NoTwinError(f"It cannot be fitted: {error}") from error


def _seeded(estimator: Any) -> Any:
    """Return a clone in which every `random_state`, however deep, that was None is set."""
    estimator = clone(estimator)
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            estimator.set_params(**{name: _DEFAULT_SEED})
        if name.rpartition("__")[2] == "cv" and _draws_anew(value):
            value.random_state = _DEFAULT_SEED
    return estimator


def _draws_anew(splitter: Any) -> bool:
    """Whether a splitter gives other folds each time."""
    is_random = getattr(splitter, "shuffle", True) and hasattr(splitter, "random_state")
    return is_random and not isinstance(splitter.random_state, Integral)


def _prepare(model: Any, data: Data) -> tuple[Any, Data]:
    """Fit the steps before a pipeline's last; return that, and the data that it gets."""
    while isinstance(model, Pipeline):
        if len(model) > 1:
            head = model[:-1]
            X_train = head.fit_transform(data.X_train, data.y)
            data = replace(data, X_train=X_train, X_test=head.transform(data.X_test))
            model.steps[:-1] = head.steps
        model = model[-1]
    return model, replace(data, is_regression=is_regressor(model))


def _with_last_step(model: Any, last: Any) -> Any:
    """Return a model that shares the steps of `model`, but ends in `last`."""
    if not isinstance(model, Pipeline):
        return last
    name, inner = model.steps[-1]
    return Pipeline([*model.steps[:-1], (name, _with_last_step(inner, last))])


def _timed_fit(estimator: Any, data: Data) -> float:
    start = perf_counter()
    data.fit(estimator)
    return perf_counter() - start


def _encoded(estimator: Estimator, X: Any) -> Any:
    """Return what a fitted model works on: its terms, or codes and seconds."""
    model = estimator._fitted()
    codes = estimator._read(model, X)
    if isinstance(model, LogisticModel):
        return model.term_values(codes)
    if sparse.issparse(codes):
        return codes
    names = model.schema.names_with_parts(model.schema.feature_names)
    return pd.DataFrame(model.schema.open_to_splits(codes), columns=names)
