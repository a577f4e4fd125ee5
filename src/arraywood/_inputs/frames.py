"""Tables whose columns differ in type: which are categorical, and their codes."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from arraywood._arrays import Array
from arraywood._cart.categories import MAX_LEVELS


def _is_polars(X: Any) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(X, polars.DataFrame)


def has_mixed_columns(X: Any) -> bool:
    """Whether X is a data frame that has to be read one column at a time."""
    if isinstance(X, pd.DataFrame):
        return any(dtype.kind not in "fiub" for dtype in X.dtypes)
    return _is_polars(X)


def split_columns(X: Any) -> list[pd.Series]:
    """Return the named columns of a pandas or Polars frame, or of a 2-D array."""
    if _is_polars(X):
        return [_from_polars(column) for column in X.get_columns()]
    if not isinstance(X, pd.DataFrame):
        X = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
        if X.ndim != 2:
            raise ValueError(f"Expected 2D array, got {X.ndim}D array instead. Reshape your data.")
        X = pd.DataFrame(X)
    return [column for _, column in X.items()]


def _from_polars(column: Any) -> pd.Series:
    polars = sys.modules["polars"]
    if column.dtype.is_integer() and column.null_count():
        # As floats, large whole numbers would merge.
        return pd.Series(column.to_list(), name=column.name, dtype=object)
    is_category = column.dtype in (polars.Categorical, polars.Enum)
    return pd.Series(column.to_numpy(), name=column.name, dtype="category" if is_category else None)


def holds_levels(column: pd.Series) -> bool:
    """Whether a column's type makes it categorical."""
    if column.dtype != object:
        # Arrow's dictionary columns share this scalar type with pandas' categories.
        is_category = column.dtype.type is pd.CategoricalDtype.type
        return is_category or pd.api.types.is_string_dtype(column)
    kind = pd.api.types.infer_dtype(column)
    if kind in ("mixed", "mixed-integer"):
        values = column.dropna()
        is_text = values.map(lambda value: isinstance(value, str))
        if is_text.any() and not is_text.all():
            raise ValueError(
                f"Column {column.name!r} mixes text, such as {values[is_text].iloc[0]!r}, with "
                f"other values, such as {values[~is_text].iloc[0]!r}. Convert it to numbers, or "
                "name it in categorical_features."
            )
        return bool(is_text.all())
    return bool(kind == "string")


def categorical_mask(setting: Any, columns: list[pd.Series]) -> Array:
    """Turn ``categorical_features`` into a (features,) mask."""
    if isinstance(setting, str):
        return np.array([holds_levels(column) for column in columns], dtype=bool)
    mask = np.zeros(len(columns), dtype=bool)
    chosen = np.asarray([] if setting is None else setting)
    if chosen.size == 0:
        return mask
    if chosen.ndim == 1 and chosen.dtype.kind == "b":
        if len(chosen) != len(columns):
            raise ValueError(
                f"categorical_features is a mask of {len(chosen)} values, "
                f"but X has {len(columns)} features."
            )
        return chosen.copy()
    if chosen.ndim == 1 and chosen.dtype.kind in "iu":
        if chosen.min() < 0 or chosen.max() >= len(columns):
            raise ValueError(f"categorical_features must be indices in [0, {len(columns) - 1}].")
        mask[chosen] = True
        return mask
    if chosen.ndim != 1 or not all(isinstance(name, str) for name in chosen):
        raise ValueError("categorical_features must hold column names, indices or booleans.")
    names = [column.name for column in columns]
    if unknown := [name for name in chosen.tolist() if name not in names]:
        raise ValueError(f"categorical_features names {unknown}, but X has the columns {names}.")
    return np.array([name in chosen.tolist() for name in names], dtype=bool)


def learn_levels(column: pd.Series, known: Array | None) -> Array:
    """Return the `known` levels followed by the column's other values, sorted."""
    levels = [] if known is None else known.tolist()
    found = set(_distinct(column.dropna().unique())) - set(levels)
    if len(levels) + len(found) > MAX_LEVELS:
        raise ValueError(
            f"Column {column.name!r} has {len(levels) + len(found):,} levels, above the limit of "
            f"{MAX_LEVELS:,}. If it identifies rows, drop it; otherwise group its rare levels."
        )
    try:
        levels += sorted(found, key=lambda level: (isinstance(level, str), level))
    except TypeError:
        levels += sorted(found, key=repr)
    return np.fromiter(levels, dtype=object, count=len(levels))


def _distinct(uniques: Any) -> list[Any]:
    """Return a column's distinct values as Python objects, whatever dtype held them."""
    values = pd.Index(uniques, tupleize_cols=False).tolist()
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def encode_columns(columns: list[pd.Series], categories: list[Array | None]) -> Array:
    """Return a (rows, features) float64 matrix of numbers and level codes.

    Missing cells and unknown levels become NaN.
    """
    X = np.empty((len(columns[0]) if columns else 0, len(columns)), order="F")
    for index, (column, levels) in enumerate(zip(columns, categories, strict=True)):
        X[:, index] = _numbers(column) if levels is None else _codes(column, levels)
    return X


def _numbers(column: pd.Series) -> Array:
    if column.dtype.kind in "Mmc":
        raise ValueError(f"Column {column.name!r} has type {column.dtype}; convert it to numbers.")
    if column.dtype.kind == "O":
        column = column.astype(object)
    try:
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Column {column.name!r} must hold numbers: {error}") from None


def _codes(column: pd.Series, levels: Array) -> Array:
    position, uniques = pd.factorize(column)
    values = _distinct(uniques)
    is_text = {isinstance(level, str) for level in levels}
    if values and is_text and is_text.isdisjoint(isinstance(value, str) for value in values):
        raise ValueError(
            f"Column {column.name!r} holds values like {values[0]!r}, "
            f"but the model was fitted on levels like {levels[0]!r}."
        )
    if column.dtype == np.float32 and is_text == {False}:
        levels = levels.astype(np.float32).astype(object)
    code_of = {level: code for code, level in enumerate(levels)}
    # A missing cell has position -1, which reads the NaN at the end.
    return np.array([*(code_of.get(value, np.nan) for value in values), np.nan]).take(position)
