"""Checking a target's shape, and reading one of numbers."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from arraywood._arrays import Array

#: Larger targets could overflow when the trees of a forest are added up.
MAX_TARGET = 1e300


def target_array(y: Any, estimator: Any) -> Array:
    """Return `y` as an array of shape (rows,) or (rows, outputs)."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(
            f"This {name} estimator requires y to be passed, but the target y is None."
        )
    if sparse.issparse(y):
        raise TypeError(
            "Sparse data was passed for y, but dense data is required: use y.toarray()."
        )
    target = np.asarray(y)
    for column in getattr(y, "columns", [y]) if type(y).__module__.startswith("pyarrow") else []:
        # NumPy would read a null in a dictionary column as one of its values.
        _refuse_missing(np.where(np.asarray(column.is_null()), np.nan, 0))
    if target.dtype.kind == "U" and isinstance(y, list | tuple):
        # NumPy would have turned a NaN among strings into the label "nan".
        _refuse_missing(np.asarray(y, dtype=object))
    if target.ndim not in (1, 2) or 0 in target.shape[1:]:
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {target.shape}.")
    return target


def check_rows(y: Array, n_rows: int) -> None:
    """Refuse a target that has another length than X, or missing cells."""
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(y)}]. "
            f"Number of labels={len(y)} does not match number of samples={n_rows}."
        )
    _refuse_missing(y)


def _refuse_missing(y: Array) -> None:
    missing = pd.isna(y)
    if missing.any():
        raise ValueError(f"Input y contains NaN: row {missing.nonzero()[0][0]} has no label.")


def numeric_targets(y: Array, n_rows: int, *, are_counts: bool) -> Array:
    """Return a (rows,) or (rows, outputs) target as (outputs, rows) finite float64 numbers."""
    check_rows(y, n_rows)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold real numbers.")
    if y.dtype.kind in "Mm":
        raise ValueError(
            f"y has the type {y.dtype}. Convert it to numbers, in a unit of your choice."
        )
    try:
        numbers = np.array(y.reshape(n_rows, -1).T, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs numbers in y: {error}. For classes, use a classifier."
        ) from None
    if not (is_usable := np.abs(numbers) <= MAX_TARGET).all():
        row = (~is_usable.all(axis=0)).argmax()
        raise ValueError(
            f"Input y contains infinity or a value too large (above {MAX_TARGET}), in row {row}."
        )
    if are_counts and numbers.min() < 0:
        row = numbers.min(axis=0).argmin()
        raise ValueError(
            f"Some value(s) of y are negative, as in row {row}, which Poisson cannot take."
        )
    if are_counts and not numbers.any(axis=1).all():
        raise ValueError("Sum of y is not positive, which Poisson needs: every target is zero.")
    return numbers
