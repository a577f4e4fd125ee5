"""X for trees and forests: a float matrix at the input's own precision."""

from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from arraywood._arrays import Array, Matrix
from arraywood._inputs import tables
from arraywood._inputs.encoding import Encoding, Order
from arraywood._inputs.kinds import named_columns
from arraywood._inputs.levels import is_ordered
from arraywood._inputs.records import as_fitted_table, as_table, few_plain_rows


def training_matrix(
    estimator: Any, X: Any, *, extend: bool = False, order: Order = "cut"
) -> Matrix:
    """Check X, and set the attributes of `estimator` that describe its columns.

    With `extend`, X must have the columns of the last fit, and known levels keep their codes.
    """
    X = as_fitted_table(estimator, X) if extend else as_table(X)
    setting = estimator.categorical_features
    names_columns = setting is not None and not isinstance(setting, str) and len(setting) > 0
    known = estimator._encoding if extend else None
    if sparse.issparse(X):
        if known or (names_columns and np.asarray(setting).tolist() != [False] * X.shape[1]):
            raise ValueError("Categorical columns need a dense X, but X is sparse.")
    elif known or names_columns or tables.needs_reading_by_column(X):
        columns = tables.split_columns(X)
        validate_data(estimator, X, reset=not extend, skip_check_array=True)
        if extend:
            encoding = (known or Encoding(["number"] * len(columns), None)).extended(columns)
            named = named_columns(setting if names_columns else None, columns)
            kinds = zip(columns, encoding.kinds, named, strict=True)
            if any(
                name and kind != "levels" and not is_ordered(each) for each, kind, name in kinds
            ):
                raise ValueError("warm_start needs the same categorical columns as the last fit.")
        else:
            encoding = Encoding.learn(columns, setting, order=order)
        set_encoding(estimator, encoding)
        return _checked_encoding(estimator, columns, encoding)
    if extend or not accept_plain_array(estimator, X, reset=True):
        X = _checked_numbers(estimator, X, "csc", reset=not extend)
    set_encoding(estimator, None)
    return X


def set_encoding(estimator: Any, encoding: Encoding | None) -> None:
    """Set the attributes that describe the columns; all are None if those are just numbers."""
    estimator._encoding = estimator.feature_kinds_ = None
    estimator.categories_ = estimator.is_categorical_ = None
    if encoding is None or set(encoding.kinds) <= {"number"}:
        return
    estimator._encoding, estimator.feature_kinds_ = encoding, encoding.kinds
    is_categorical = np.array([levels is not None for levels in encoding.categories])
    if is_categorical.any():
        estimator.categories_, estimator.is_categorical_ = encoding.categories, is_categorical


def prediction_matrix(estimator: Any, X: Any) -> Matrix:
    """Check X against the columns that `estimator` was fitted on, and encode it."""
    encoding = estimator._encoding
    if encoding is None and accept_plain_array(estimator, X, reset=False):
        return X
    if (rows := few_plain_rows(estimator, X)) is not None:
        return rows
    X = as_fitted_table(estimator, X)
    if encoding is None:
        if isinstance(X, np.ndarray) or not tables.needs_reading_by_column(X):
            return _checked_numbers(estimator, X, "csr", reset=False)
    elif sparse.issparse(X):
        raise ValueError("This model has categorical or date columns, so X cannot be sparse.")
    columns = tables.split_columns(X)
    validate_data(estimator, X, reset=False, skip_check_array=True)
    encoding = encoding or Encoding(["number"] * len(columns), None)
    return _checked_encoding(estimator, columns, encoding)


def accept_plain_array(estimator: Any, X: Any, *, reset: bool, takes_nan: bool = True) -> bool:
    """Accept X, as ``validate_data`` would, if it is an array without infinity to use as it is.

    The full checks take longer than predicting a row. For a fit, X must hold floats.
    """
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size:
        return False
    if "feature_names_in_" in vars(estimator):
        return False
    if X.dtype in (np.float64, np.float32):
        with np.errstate(over="ignore", invalid="ignore"):
            is_finite = np.isfinite(X.sum())
        if not (is_finite or (takes_nan and _has_no_infinity(X))):
            return False
    elif reset or X.dtype.kind not in "iub":
        return False
    if reset:
        estimator.n_features_in_ = X.shape[1]
    return bool(X.shape[1] == getattr(estimator, "n_features_in_", None))


def _has_no_infinity(X: Array) -> bool:
    return bool(-np.inf < np.fmin.reduce(X, axis=None) <= np.fmax.reduce(X, axis=None) < np.inf)


def _checked_numbers(estimator: Any, X: Any, sparse_format: str, *, reset: bool) -> Matrix:
    if sparse.issparse(X):
        # The formats for building a matrix have no check of their own.
        X = X.tocsr() if X.format in ("lil", "dok", "dia") and X.ndim == 2 else X
        _check_structure(X)
    # scikit-learn looks for infinity by adding X up, which finite values can overflow.
    with np.errstate(over="ignore", invalid="ignore"):
        X = validate_data(
            estimator,
            X,
            reset=reset,
            dtype=[np.float64, np.float32],
            accept_sparse=sparse_format,
            ensure_all_finite="allow-nan",
        )
    if sparse.issparse(X) and np.isnan(X.data).any():
        raise ValueError("Input X contains NaN, which is accepted only when X is dense.")
    return X


def _check_structure(X: Matrix) -> None:
    """Refuse a sparse matrix whose indices point outside it. Compiled code would follow them."""
    if X.ndim != 2 or X.format not in ("csr", "csc", "bsr", "coo"):
        return
    try:
        # SciPy's checks may replace the arrays, so they get a matrix of their own.
        if X.format == "coo":
            sparse.coo_array((X.data, X.coords), shape=X.shape)
        else:
            copy(X).check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}") from None


def _checked_encoding(estimator: Any, columns: list[Any], encoding: Encoding) -> Array:
    X = encoding.encode(columns, refuses_unseen=estimator.handle_unknown == "error")
    with np.errstate(over="ignore", invalid="ignore"):
        return check_array(X, ensure_all_finite="allow-nan", input_name="X", estimator=estimator)
