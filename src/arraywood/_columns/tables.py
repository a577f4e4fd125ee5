"""X in any form that users bring: arrays, sparse matrices, any library's frames, and dicts."""

import datetime
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from arraywood._utils.arrays import Array, Matrix

#: Up to this many cells, Python encodes them one by one faster than pandas sets up their columns.
FEW_CELLS = 2000
_COLUMN_TYPES = (list, tuple, np.ndarray, pd.Series)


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
        X = pd.DataFrame(X if X.dtype.isnative else X.astype(X.dtype.newbyteorder("=")))
    return [
        _as_pandas(nw.from_native(column.array.__arrow_array__(), series_only=True).alias(name))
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
        # This gives UTC. To convert a zone, Arrow needs a database that Windows may lack.
        values = pd.DatetimeIndex(column.to_numpy())
        if dtype.time_zone:
            values = values.tz_localize("UTC").tz_convert(dtype.time_zone)
    elif dtype in (nw.Int128, nw.UInt128) or (column.null_count() and dtype.is_integer()):
        # NumPy has no such type; and as floats, large whole numbers would merge.
        values = np.array(column.to_list(), dtype=object)
    try:
        return pd.Series(column.to_numpy() if values is None else values, name=column.name)
    except NotImplementedError as error:
        raise TypeError(f"Column {column.name!r} has a type that cannot be read: {error}") from None


def distinct_values(column: pd.Series) -> tuple[Any, list[Any]]:
    """Return each row's (rows,) place among a column's distinct values, and those as a list.

    A missing cell has the place -1. The values are Python objects, whatever dtype held them.
    """
    try:
        place, uniques = pd.factorize(column)
        if column.dtype == object and len(uniques) and getattr(uniques[-1], "tzinfo", None):
            # In the hour that repeats, two moments of one zone compare as equal.
            place, uniques = pd.factorize(column.map(_in_utc, na_action="ignore").astype(object))
    except TypeError as error:
        raise TypeError(f"Column {column.name!r} must hold single values: {error}.") from None
    return place, python_values(uniques)


def _in_utc(value: Any) -> Any:
    is_zoned = isinstance(value, datetime.datetime) and value.tzinfo
    return value.astimezone(datetime.UTC) if is_zoned else value


def python_values(values: Any) -> list[Any]:
    """Return the elements of an array or index as Python objects."""
    listed = pd.Index(values, tupleize_cols=False).tolist()
    if pd.api.types.infer_dtype(listed) == "string":
        return listed
    return [value.item() if isinstance(value, np.generic) else value for value in listed]


def as_table(X: Any, names: Sequence[str] | None = None) -> Any:
    """Return a dict, a list of dicts or a dict of columns as a data frame; anything else as it is.

    With `names`, those are its columns, and other keys are ignored.
    """
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a LazyFrame, which holds no rows yet. Pass X.collect().")
    if type(X).__name__ == "RecordBatch":
        return sys.modules["pyarrow"].table(X)
    if _is_dict_of_columns(X):
        cells = _rows([X], list(X if names is None else names))[0]
        columns = dict(zip(X if names is None else names, cells, strict=True))
    elif (records := _records(X)) is not None:
        names = (
            list(dict.fromkeys(key for each in records for key in each)) if names is None else names
        )
        columns = dict(zip(names, zip(*_rows(records, names), strict=True), strict=True))
    else:
        return X
    # As objects, large whole numbers beside a None are not rounded to floats.
    typed = {
        name: pd.Series(cells, dtype=object).infer_objects()
        if isinstance(cells, list | tuple)
        else cells
        for name, cells in columns.items()
    }
    return pd.DataFrame(typed)


def as_fitted_table(X: Any, names: Array | None) -> Any:
    """Return dicts as a data frame with the (features,) names that a model was fitted on."""
    if isinstance(X, pd.Series) and names is not None and X.index.isin(names).all():
        raise ValueError("X is one row, as a Series. Pass X.to_dict(), or take it with iloc[[i]].")
    if names is None and _records(X) is not None:
        raise ValueError(
            "A dict is matched to the columns by its keys, but this model was fitted without "
            "column names. Pass an array, or fit on a data frame."
        )
    return as_table(X, None if names is None else names.tolist())


def few_rows(X: Any, names: list[str]) -> list[list[Any]] | None:
    """Return the cells of a few dicts, or of a small data frame with these columns; else None."""
    if type(X) is pd.DataFrame:
        is_small = 0 < X.size <= FEW_CELLS and X.columns.tolist() == names
        # pandas cannot convert every Arrow type, and `split_columns` then does.
        with suppress(NotImplementedError):
            return X.to_numpy(dtype=object).tolist() if is_small else None
    records = _records(X)
    is_small = records is not None and len(records) * len(names) <= FEW_CELLS
    return _rows(records, names) if records and is_small else None


def _records(X: Any) -> Sequence[Mapping[Any, Any]] | None:
    # SciPy's DOK matrix is a dict too.
    if isinstance(X, Mapping) and not hasattr(X, "shape"):
        return [X]
    return X if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping) else None


def _is_dict_of_columns(X: Any) -> bool:
    is_dict = isinstance(X, Mapping) and not hasattr(X, "shape") and len(X) > 0
    return is_dict and all(isinstance(each, _COLUMN_TYPES) for each in X.values())


def _rows(records: Sequence[Mapping[Any, Any]], names: Sequence[str]) -> list[list[Any]]:
    wanted = set(names)
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(f"Record {number} is {type(record).__name__}, but the first is a dict.")
        if not record.keys() >= wanted:
            absent = [name for name in names if name not in record]
            raise ValueError(
                f"Record {number} lacks the keys {absent}. Give None for a missing value."
            )
    return [[record[name] for name in names] for record in records]


def is_plain_array(X: Any, dtype_kinds: str) -> bool:
    """Whether X can be used as it is: a 2-D array of these kinds, without infinity.

    scikit-learn's own checks take longer than predicting a row.
    """
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size or X.dtype.kind not in dtype_kinds:
        return False
    if X.dtype.kind != "f":
        return True
    if X.dtype not in (np.float64, np.float32):
        return False
    if len(X) == 1:
        return not np.count_nonzero(np.isinf(X))
    return bool(-np.inf < np.fmin.reduce(X, axis=None) <= np.fmax.reduce(X, axis=None) < np.inf)


def checked_sparse(X: Matrix) -> Matrix:
    """Return a sparse matrix, unless its indices point outside it. Kernels would follow them."""
    # The formats for building a matrix have no check of their own.
    X = X.tocsr() if X.format in ("lil", "dok", "dia") and X.ndim == 2 else X
    try:
        # SciPy's checks may replace the arrays, so they get a matrix of their own.
        if X.ndim == 2 and X.format == "coo":
            sparse.coo_array((X.data, X.coords), shape=X.shape)
        elif X.ndim == 2:
            copy(X).check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}") from None
    return X


def is_ordered(column: pd.Series) -> bool:
    """Whether a column is an ordered category."""
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def named_columns(setting: Any, columns: list[pd.Series]) -> Array:
    """Turn column names, indices, a mask or None into a (features,) mask."""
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
