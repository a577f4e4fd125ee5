"""What each column of a table holds: numbers, levels, ordered levels, or times."""

from typing import Any

import numpy as np
import pandas as pd

from arraywood._arrays import Array
from arraywood._cart import FEW_LEVELS
from arraywood._inputs import numbers, times
from arraywood._inputs.levels import is_ordered
from arraywood._inputs.tables import distinct_values

CATEGORICAL_KINDS = ("levels", "ordered")
KINDS = ("number", *CATEGORICAL_KINDS, *times.TIME_KINDS)
#: Up to this many dates in a spelling that is not read can serve as levels.
_MOST_DATES_AS_LEVELS = 30


def column_kinds(columns: list[pd.Series], categorical_features: Any) -> list[str]:
    """Return one of `KINDS` for each column."""
    from_dtype = isinstance(categorical_features, str)
    named = named_columns(None if from_dtype else categorical_features, columns)
    kinds = []
    for column, is_named in zip(columns, named, strict=True):
        kind = "levels" if is_named and not is_ordered(column) else _kind_of(column)
        # Unless it is asked for as levels, text has to be numbers.
        kinds.append("number" if kind == "levels" and not (from_dtype or is_named) else kind)
    return kinds


def _kind_of(column: pd.Series) -> str:
    if is_ordered(column):
        levels = column.dtype.categories
        rise = levels.dtype.kind in "fiu" and levels.is_monotonic_increasing
        return "number" if rise else "ordered"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "levels"
    if column.dtype.kind in "fiubcMm":
        return times.kind_of_dtype(column) or "number"

    values = [value for value in distinct_values(column)[1] if not numbers.is_missing_marker(value)]
    if not values:
        # No split can use it, and as levels it takes whatever later rows hold.
        return "levels"
    time_kinds = list(filter(None, map(times.kind_of_value, values)))
    # A few values such as 1:10 and 1:20 are more likely codes than times.
    are_codes = len(values) <= FEW_LEVELS and all(len(str(value)) <= 5 for value in values)
    if len(time_kinds) >= 0.9 * len(values) and not are_codes:
        # Reading the column will name any odd cell.
        return time_kinds[0]
    texts = [value for value in values if isinstance(value, str)]
    n_dates = sum(map(times.has_year_last, texts))
    if n_dates > _MOST_DATES_AS_LEVELS and n_dates >= 0.9 * len(texts):
        raise ValueError(
            f"Column {column.name!r} looks like dates, but {texts[0]!r} does not have the year "
            "first, so day and month could be mixed up. Convert it with pd.to_datetime. If its "
            "values are levels, give it the category dtype or name it in categorical_features."
        )
    if numbers.are_numbers(texts, column.name):
        return "number"
    if len(texts) < len(values):
        text = next(text for text in texts if not numbers.is_number(text))
        other = next(value for value in values if not isinstance(value, str))
        raise ValueError(
            f"Column {column.name!r} mixes text, such as {text!r}, with other values, such as "
            f"{other!r}. Convert it to numbers, or name it in categorical_features."
        )
    return "levels"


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
