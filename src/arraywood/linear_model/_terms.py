"""From the columns of X to terms, which are what gets a coefficient.

A column of numbers is one term. A column of levels has a term of 0 or 1 for each level, and a
last one for missing cells if the training rows had any.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix, bounds_of
from arraywood._inputs.features import (
    accept_plain_array,
    prediction_matrix,
    set_encoding,
    training_matrix,
)
from arraywood._names import feature_names

#: With more terms than this for each column, they are stored as a sparse matrix.
_DENSE_TERMS = 8


class Terms(NamedTuple):
    """Which terms the columns have. Both arrays are (features,).

    `has_reference` flags the columns whose first level has no term. Without a penalty, that level
    would only repeat the intercept.
    """

    sizes: Array
    has_reference: Array

    @classmethod
    def learn(cls, model: Any, codes: Array, *, is_penalised: bool) -> Self:
        """Return the terms of (rows, features) training numbers and codes."""
        has_levels = model.is_categorical_
        n_levels = np.array([1 if each is None else len(each) for each in model.categories_])
        has_reference = has_levels & (not is_penalised)
        # Without an intercept, the first column of levels stands in for it.
        has_reference[has_levels.argmax()] &= bool(model.fit_intercept)
        return cls(n_levels + np.isnan(codes).any(axis=0) - has_reference, has_reference)

    def of(self, model: Any, codes: Array) -> Matrix:
        """Return the (rows, terms) values for (rows, features) numbers and codes.

        A level without a term, such as one that fit never saw, has zeros.
        """
        has_levels = model.is_categorical_
        bounds = bounds_of(self.sizes)
        missing_code = [0 if each is None else len(each) for each in model.categories_]
        place = np.where(np.isnan(codes), missing_code, codes * has_levels) - self.has_reference
        row, feature = ((place >= 0) & (place < self.sizes)).nonzero()
        term = bounds.take(feature) + place[row, feature].astype(np.intp)
        value = np.where(has_levels.take(feature), 1.0, codes[row, feature])
        if bounds[-1] > _DENSE_TERMS * len(self.sizes):
            return sparse.csr_array((value, (row, term)), shape=(len(codes), bounds[-1]))
        values = np.zeros((len(codes), bounds[-1]))
        values[row, term] = value
        return values


def term_names(model: Any) -> list[str]:
    """Return a fitted model's terms, such as ``age`` and ``home[RENT]``."""
    names = feature_names(model)
    if model._terms is None:
        return names
    terms = []
    for name, levels, size, first in zip(names, model.categories_, *model._terms, strict=True):
        if levels is None:
            terms.append(name)
        else:
            missing = "<missing>" if "missing" in levels.tolist() else "missing"
            terms += [f"{name}[{level}]" for level in [*levels, missing][int(first) :][:size]]
    return terms


def training_terms(model: Any, X: Any, *, is_penalised: bool) -> Matrix:
    """Check X, set the attributes that describe its columns, and return (rows, terms) values."""
    model._terms = None
    names_no_columns = isinstance(model.categorical_features, str)
    if names_no_columns and accept_plain_array(model, X, reset=True, takes_nan=False):
        set_encoding(model, None)
        return X
    codes = training_matrix(model, X, keeps_order=False)
    _refuse_missing_numbers(model, codes)
    if model.is_categorical_ is None:
        return codes
    model._terms = Terms.learn(model, codes, is_penalised=is_penalised)
    if not model._terms.sizes.any():
        raise ValueError("Every column of X has a single level, so there is nothing to fit.")
    return model._terms.of(model, codes)


def prediction_terms(model: Any, X: Any) -> Matrix:
    """Check X against the columns of the fit, and return its (rows, terms) values."""
    if model._encoding is None and accept_plain_array(model, X, reset=False, takes_nan=False):
        return X
    codes = prediction_matrix(model, X)
    _refuse_missing_numbers(model, codes)
    return codes if model._terms is None else model._terms.of(model, codes)


def _refuse_missing_numbers(model: Any, codes: Matrix) -> None:
    if sparse.issparse(codes):
        return
    is_missing = np.isnan(codes).any(axis=0)
    if model._encoding is not None and model.is_categorical_ is not None:
        is_missing &= ~model.is_categorical_
    if is_missing.any():
        names = getattr(model, "feature_names_in_", np.arange(codes.shape[1]))
        raise ValueError(
            f"Input X contains NaN, in the columns {names[is_missing][:10].tolist()}. Logistic "
            "regression needs every number: fill them in, for example with SimpleImputer, or "
            "drop those rows."
        )
