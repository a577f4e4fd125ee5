"""The two sides of a cross-check: our model and scikit-learn's, each with the steps before it."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from arraywood._columns.schema import Schema
from arraywood._estimator.base import Estimator
from arraywood._estimator.training import drawn_features
from arraywood._interop.to_sklearn import is_tuned_forest
from arraywood._models.logistic import LogisticModel, missing_numbers
from arraywood._utils.arrays import Matrix
from arraywood.parity import _equivalents
from arraywood.parity._data import Data, Fit
from arraywood.parity._equivalents import level_columns
from arraywood.tree import SingleTree

_DEFAULT_SEED = 0


class Side(NamedTuple):
    """One side. `whole` takes the user's rows, and its last step is the model of `given`.

    If ours reads text or dates, `plain` is its equal on their numbers; or else it is `given`.
    """

    whole: Any
    given: Fit
    plain: Fit

    @property
    def steps(self) -> list[Any]:
        """The steps before the model."""
        return [step for _, step in getattr(self.whole, "steps", [])[:-1]]

    def has_numbers_of(self, other: "Side") -> bool:
        """Whether both sides' steps give their models the same numbers."""
        ours, theirs = self.plain.data, other.plain.data
        return ours is theirs or (_same(ours.train, theirs.train) and _same(ours.test, theirs.test))

    def encoding_faults(self) -> list[str]:
        """Check that the model on the table and the one on its numbers are equal."""
        model, X = self.given.model, self.given.data.X_train
        if self.plain is self.given or np.allclose(self.given.outcomes, self.plain.outcomes):
            return []
        # Each fold fills missing numbers in by itself, which the encoded columns cannot show.
        if hasattr(model, "cv") and _fills_cells(model, X):
            return []
        return ["The table and its encoded columns give different models."]


def _same(one: Matrix, other: Matrix) -> bool:
    if sparse.issparse(one) and sparse.issparse(other):
        return one.shape == other.shape and not (one != other).nnz
    return type(one) is type(other) and np.array_equal(one, other, equal_nan=True)


def our_side(estimator: BaseEstimator, raw: Data) -> Side:
    """Fit a clone of our estimator or pipeline."""
    whole = _seeded(estimator)
    model, table = _prepare(whole, raw)
    _equivalents.their_class(model)
    if raw.groups is not None and not hasattr(model, "n_estimators"):
        raise TypeError(f"Only a forest takes groups, and not a {type(model).__name__}.")
    if isinstance(model, SingleTree):
        # The audit repeats a tree's draws from its seed.
        model.random_state = model._seed()
    # A generator among the parameters moves on during a fit.
    on_numbers = clone(model)
    given = table.fit(model)
    schema, parts = model._fitted().schema, (table.X_train, table.X_test)
    if schema.encoded is None and not any(_fills_cells(model, X) for X in parts):
        return Side(whole, given, given)
    on_numbers.set_params(categorical_features=level_columns(model), handle_unknown="ignore")
    if schema.date_parts:
        # Each part of a date is now a column of its own.
        on_numbers.max_features = _among_all_features(model.max_features, schema)
        if model.monotonic_cst is not None:
            on_numbers.monotonic_cst = np.asarray(model.monotonic_cst)[schema.column_of_feature]
    X_train, X_test = (_encoded(model, X) for X in parts)
    return Side(whole, given, replace(table, X_train=X_train, X_test=X_test).fit(on_numbers))


def _among_all_features(max_features: Any, schema: Schema) -> Any:
    """Turn a count of columns, or each in a list, into one that includes the parts of dates."""
    if np.ndim(max_features):
        return [_among_all_features(each, schema) for each in max_features]
    is_count = isinstance(max_features, Integral)
    return drawn_features(max_features, schema) if is_count else max_features


def _fills_cells(estimator: Estimator, X: Any) -> bool:
    """Whether a logistic regression fills in missing numbers, which scikit-learn's would refuse."""
    model = estimator._fitted()
    if not isinstance(model, LogisticModel):
        return False
    return missing_numbers(model.schema, estimator._read(model, X), are_allowed=True) is not None


def their_side(ours: Side, reference: BaseEstimator | None, raw: Data) -> Side:
    """Fit a clone of the reference, or else our model's equivalent."""
    plain = ours.plain.model
    if is_tuned_forest(plain):
        raise _equivalents.NoTwinError("It has no forest that tunes itself.")
    if getattr(plain, "firth", False):
        raise _equivalents.NoTwinError("It does not have Firth's estimates.")
    whole = _equivalents.equivalent_of(plain) if reference is None else _seeded(reference)
    model, data = _prepare(whole, raw) if isinstance(whole, Pipeline) else (whole, ours.plain.data)
    if not isinstance(model, kind := _equivalents.their_class(plain)):
        raise TypeError(f"reference must be scikit-learn's {kind.__name__}, not {model!r}.")
    if whole is model:
        if ours.plain is not ours.given:
            _equivalents.set_level_columns(model, plain)
            encoder = FunctionTransformer(partial(_encoded, ours.given.model))
            whole = Pipeline([("encode", encoder), ("model", model)])
        whole = _with_last_step(ours.whole, whole)
    try:
        fit = data.fit(model)
    except ValueError as error:
        raise _equivalents.NoTwinError(f"It cannot be fitted: {error}") from error
    return Side(whole, fit, fit)


def _seeded(estimator: BaseEstimator) -> Any:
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
