"""Dicts as rows, and the quick way to encode the few rows of a request."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from arraywood._arrays import Array
from arraywood._inputs.encoding import Encoding

#: Up to this many cells, Python encodes them one by one faster than pandas sets up their columns.
_FEW_CELLS = 2000
_COLUMN_TYPES = (list, tuple, np.ndarray, pd.Series)


def as_table(X: Any, names: Sequence[str] | None = None) -> Any:
    """Return a dict, a list of dicts or a dict of columns as a data frame; anything else as it is.

    With `names`, those are its columns, and other keys are ignored.
    """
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


def as_fitted_table(estimator: Any, X: Any) -> Any:
    """Do as `as_table`, with the columns that an estimator was fitted on."""
    names = vars(estimator).get("feature_names_in_")
    if names is None and _records(X) is not None:
        raise ValueError(
            "A dict is matched to the columns by its keys, but this model was fitted without "
            "column names. Pass an array, or fit on a data frame."
        )
    return as_table(X, None if names is None else names.tolist())


def few_plain_rows(estimator: Any, X: Any) -> Array | None:
    """Return the (rows, features) numbers of a few records or rows of a data frame.

    None means that there are many, or that some cell needs the full rules, which also word errors.
    """
    if (names := vars(estimator).get("feature_names_in_")) is None:
        return None
    if type(X) is pd.DataFrame:
        if not 0 < X.size <= _FEW_CELLS or X.columns.tolist() != names.tolist():
            return None
        rows = X.to_numpy(dtype=object).tolist()
    elif (records := _records(X)) is None or len(records) * len(names) > _FEW_CELLS:
        return None
    else:
        rows = _rows(records, names.tolist())
    encoding = estimator._encoding or Encoding(["number"] * len(names), None)
    return encoding.encode_plain(rows, names, refuses_unseen=estimator.handle_unknown == "error")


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
