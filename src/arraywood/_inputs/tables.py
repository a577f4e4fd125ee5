"""A table from any library, as a list of pandas columns."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd


def needs_reading_by_column(X: Any) -> bool:
    """Whether X is a table that may hold more than plain numbers."""
    if isinstance(X, pd.DataFrame):
        return any(dtype.kind not in "fiub" for dtype in X.dtypes)
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "Mm"
    return bool(nw.dependencies.is_into_dataframe(X))


def split_columns(X: Any) -> list[pd.Series]:
    """Return the named columns of a data frame, or of a 2-D array."""
    if not isinstance(X, pd.DataFrame):
        if nw.dependencies.is_into_dataframe(X):
            return list(map(_as_pandas, nw.from_native(X, eager_only=True).iter_columns()))
        X = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
        if X.ndim != 2:
            raise ValueError(f"Expected 2D array, got {X.ndim}D array instead. Reshape your data.")
        X = pd.DataFrame(X)
    return [
        _as_pandas(nw.from_native(column, series_only=True)).rename(name)
        if isinstance(column.dtype, pd.ArrowDtype)
        else column
        for name, column in X.items()
    ]


def _as_pandas(column: nw.Series[Any]) -> pd.Series:
    """Convert a column by its values, since ``to_pandas`` would make Polars users need pyarrow."""
    dtype, values = column.dtype, None
    if dtype.is_nested():
        raise TypeError(f"Column {column.name!r} must hold single values, not {dtype}.")
    if isinstance(dtype, nw.Enum):
        values = pd.Categorical(column.to_list(), list(dtype.categories), ordered=True)
    elif dtype == nw.Categorical and column.implementation.is_polars():
        values = pd.Categorical(column.to_list())
    elif dtype == nw.Categorical:
        # Only Arrow itself keeps a dictionary's order, unused levels and nulls.
        try:
            values = column.to_arrow().to_pandas().array
        except TypeError as error:
            raise TypeError(f"Column {column.name!r} must hold single values: {error}.") from None
        if not values.ordered:
            values = values.reorder_categories(values.categories.sort_values())
    elif isinstance(dtype, nw.Datetime):
        moments = column.dt.convert_time_zone("UTC") if dtype.time_zone else column
        values = pd.DatetimeIndex(moments.dt.replace_time_zone(None).to_numpy())
        values = values.tz_localize("UTC") if dtype.time_zone else values
    elif column.null_count() and column.implementation.is_pandas():
        values = column.to_native().to_numpy(dtype=object, na_value=None)
    elif column.null_count() and dtype.is_integer():
        # As floats, large whole numbers would merge.
        values = np.array(column.to_list(), dtype=object)
    return pd.Series(column.to_numpy() if values is None else values, name=column.name)


def distinct_values(column: pd.Series) -> tuple[Any, list[Any]]:
    """Return each row's (rows,) place among a column's distinct values, and those as a list.

    A missing cell has the place -1. The values are Python objects, whatever dtype held them.
    """
    try:
        place, uniques = pd.factorize(column)
    except TypeError as error:
        raise TypeError(f"Column {column.name!r} must hold single values: {error}.") from None
    return place, python_values(uniques)


def python_values(values: Any) -> list[Any]:
    """Return the elements of an array or index as Python objects."""
    listed = pd.Index(values, tupleize_cols=False).tolist()
    return [value.item() if isinstance(value, np.generic) else value for value in listed]
