"""From the columns of X to terms, which are what gets a coefficient.

A column of numbers is one term. A column of levels has a term of 0 or 1 for each level, and a
last one for missing cells if the training rows had any.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix, bounds_of, ranges
from arraywood._cart import RARE
from arraywood._inputs.encoding import Encoding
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
    """Which terms the columns have. `sizes` and `has_reference` are (features,).

    `has_reference` flags the columns whose first level has no term. Without a penalty, that level
    would only repeat the intercept. A level without a term would then score as the reference, so
    it gets the (terms,) values `if_unseen`, which are the training rows' means.
    """

    sizes: Array
    has_reference: Array
    if_unseen: Array | None = None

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

        A level that fit never saw has zeros, or `if_unseen`.
        """
        has_levels = model.is_categorical_
        bounds = bounds_of(self.sizes)
        missing_code = [0 if each is None else len(each) for each in model.categories_]
        place = np.where(np.isnan(codes), missing_code, codes * has_levels) - self.has_reference
        row, feature = ((place >= 0) & (place < self.sizes)).nonzero()
        term = bounds.take(feature) + place[row, feature].astype(np.intp)
        value = np.where(has_levels.take(feature), 1.0, codes[row, feature])
        if self.if_unseen is not None:
            unseen_row, unseen_feature = (place >= self.sizes).nonzero()
            sizes = self.sizes.take(unseen_feature)
            unseen_term = ranges(bounds.take(unseen_feature), sizes)
            row, term = np.append(row, unseen_row.repeat(sizes)), np.append(term, unseen_term)
            value = np.append(value, self.if_unseen.take(unseen_term))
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
    for name, levels, size, first in zip(names, model.categories_, *model._terms[:2], strict=True):
        if levels is None:
            terms.append(name)
        else:
            missing = "<missing>" if "missing" in levels.tolist() else "missing"
            terms += [f"{name}[{level}]" for level in [*levels, missing][int(first) :][:size]]
    return terms


def training_codes(model: Any, X: Any, *, is_penalised: bool) -> Matrix:
    """Check X, set the attributes that describe its columns, and return its numbers and codes."""
    names_no_columns = isinstance(model.categorical_features, str)
    if names_no_columns and accept_plain_array(model, X, reset=True, takes_nan=False):
        set_encoding(model, None)
        return X
    codes = training_matrix(model, X, order="sorted" if is_penalised else "declared")
    _refuse_missing_numbers(model, codes)
    return codes


def training_terms(model: Any, codes: Matrix, weight: Array, *, is_penalised: bool) -> Matrix:
    """Learn the terms of (rows, features) codes with (rows,) weights, and return their values."""
    model._terms = None
    if model.is_categorical_ is None:
        return codes
    rows: Any = slice(None)
    if not (is_penalised or weight.all()):
        rows = weight > 0
        _forget_other_levels(model, codes, rows)
    terms = Terms.learn(model, codes[rows], is_penalised=is_penalised)
    if not terms.sizes.any():
        raise ValueError("Every column of X has a single level, so there is nothing to fit.")
    values = terms.of(model, codes)
    model._terms = (
        terms if is_penalised else terms._replace(if_unseen=weight / weight.sum() @ values)
    )
    return values


def _forget_other_levels(model: Any, codes: Array, rows: Array) -> None:
    """Keep only the levels that the flagged rows have. No other could get a coefficient."""
    categories = list(model.categories_)
    for feature in model.is_categorical_.nonzero()[0]:
        column = codes[:, feature]
        kept = np.unique(column[rows & ~np.isnan(column)]).astype(np.intp)
        new_code = np.full(len(categories[feature]), float(RARE))
        new_code[kept] = np.arange(len(kept))
        column[~np.isnan(column)] = new_code.take(column[~np.isnan(column)].astype(np.intp))
        categories[feature] = categories[feature].take(kept)
    set_encoding(model, Encoding(model.feature_kinds_, categories))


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
