"""X for trees and forests: a float matrix at the input's own precision."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from arraywood._arrays import Array, Matrix
from arraywood._inputs import frames


def training_matrix(estimator: Any, X: Any, *, extend: bool = False) -> Matrix:
    """Check X, and set the attributes of `estimator` that describe its columns.

    With `extend`, X must have the columns of the last fit, and known levels keep their codes.
    """
    setting = estimator.categorical_features
    names_columns = setting is not None and not isinstance(setting, str) and len(setting) > 0
    if (
        sparse.issparse(X)
        and names_columns
        and np.asarray(setting).tolist() != [False] * X.shape[1]
    ):
        raise ValueError("categorical_features needs a dense X, but X is sparse.")
    known = estimator.categories_ if extend else None
    categories = None
    if not sparse.issparse(X) and (names_columns or frames.has_mixed_columns(X)):
        columns = frames.split_columns(X)
        validate_data(estimator, X, reset=not extend, skip_check_array=True)
        mask = frames.categorical_mask(setting, columns)
        levels = [
            frames.learn_levels(column, known[index] if known else None) if mask[index] else None
            for index, column in enumerate(columns)
        ]
        X = _checked_encoding(estimator, columns, levels)
        categories = levels if mask.any() else None
    elif extend or not accept_plain_array(estimator, X, reset=True):
        X = _checked_numbers(estimator, X, "csc", reset=not extend)
    if extend and not np.array_equal(_mask(categories), _mask(known)):
        raise ValueError("warm_start needs the same categorical columns as the last fit.")
    estimator.categories_, estimator.is_categorical_ = categories, _mask(categories)
    return X


def prediction_matrix(estimator: Any, X: Any) -> Matrix:
    """Check X against the columns that `estimator` was fitted on, and encode it."""
    if estimator.categories_ is None:
        if accept_plain_array(estimator, X, reset=False):
            return X
        if not frames.has_mixed_columns(X):
            return _checked_numbers(estimator, X, "csr", reset=False)
    elif sparse.issparse(X):
        raise ValueError("This model has categorical columns, so X cannot be sparse.")
    columns = frames.split_columns(X)
    validate_data(estimator, X, reset=False, skip_check_array=True)
    return _checked_encoding(estimator, columns, estimator.categories_ or [None] * len(columns))


def accept_plain_array(estimator: Any, X: Any, *, reset: bool) -> bool:
    """Accept X, as ``validate_data`` would, if it is a finite array that needs no conversion.

    The full checks take longer than predicting a row. For a fit, X must hold floats.
    """
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size:
        return False
    if "feature_names_in_" in vars(estimator):
        return False
    if X.dtype in (np.float64, np.float32):
        with np.errstate(over="ignore", invalid="ignore"):
            if not np.isfinite(X.sum()):
                return False
    elif reset or X.dtype.kind not in "iub":
        return False
    if reset:
        estimator.n_features_in_ = X.shape[1]
    return bool(X.shape[1] == getattr(estimator, "n_features_in_", None))


def _mask(categories: list[Array | None] | None) -> Any:
    return None if categories is None else np.array([each is not None for each in categories])


def _checked_numbers(estimator: Any, X: Any, sparse_format: str, *, reset: bool) -> Matrix:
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


def _checked_encoding(estimator: Any, columns: list[Any], levels: list[Array | None]) -> Array:
    X = frames.encode_columns(columns, levels)
    with np.errstate(over="ignore", invalid="ignore"):
        return check_array(X, ensure_all_finite="allow-nan", input_name="X", estimator=estimator)
