"""Columns of numbers, also when the numbers are written as text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from arraywood._arrays import Array
from arraywood._inputs.tables import distinct_values

#: What stands for a missing cell among numbers or dates, in lower case.
MISSING_MARKERS = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "\\n"}

_NUMBER = re.compile(r"\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)\s*", re.IGNORECASE)
_DIGITS = r"(\d+|\d{1,3}([,.'\s]\d{2,3})*[,.'\s]\d{3})([.,]\d+)?"
CURRENCY = r"[$\u00a2-\u00a5\u20a0-\u20c0]"
#: A number as it is shown to people, such as $1,200.50, (300), 12%, 3,5 or 51 kg.
_AMOUNT = re.compile(
    rf"[\s(+\u2212-]*({CURRENCY}|[A-Z]{{3}}\s(?=\S*[.,]))?[\s+-]*{_DIGITS}"
    rf"(\s*({CURRENCY}|%)|\s[^\s\d]{{1,4}})?[\s)]*"
)
#: Codes such as 1, 2 and 3+ are few. More distinct numbers than this are measurements.
_MOST_CODES = 30


def is_number(text: str) -> bool:
    """Whether `text` is a plain number, such as -1.5e3."""
    return _NUMBER.fullmatch(text) is not None


def is_amount(text: str) -> bool:
    """Whether `text` is a number as it is shown to people, perhaps with a unit."""
    return _AMOUNT.fullmatch(text) is not None


def is_missing_marker(value: Any) -> bool:
    """Whether `value` is text that stands for a missing cell."""
    return isinstance(value, str) and value.strip().lower() in MISSING_MARKERS


def are_numbers(texts: list[str], name: Any) -> bool:
    """Whether a column's distinct texts, missing markers aside, are all numbers.

    Measurements with a few odd cells are refused: as levels they would lose their order, and
    a model would learn next to nothing from them.
    """
    odd = [text for text in texts if not is_number(text)]
    if not odd:
        return True
    amounts = [text for text in texts if is_amount(text) or is_number(text)]
    if len(amounts) > _MOST_CODES and len(texts) - len(amounts) <= max(2, len(texts) // 10):
        raise ValueError(
            f"Column {name!r} looks like numbers, but {odd[0]!r} is not a plain one. Convert the "
            "column to numbers, with NaN for missing cells. If its values are levels, give it "
            "the category dtype or name it in categorical_features."
        )
    return False


def read_numbers(column: pd.Series) -> Array:
    """Return a column as (rows,) float64 numbers, with NaN for missing cells."""
    if column.dtype.kind in "Mmc":
        raise ValueError(f"Column {column.name!r} must hold numbers, not {column.dtype}.")
    if column.dtype.kind in "fiub":
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        place, values = distinct_values(column)
        numbers = np.array([*(_number(value, column.name) for value in values), np.nan])[place]
    if np.isinf(numbers).any():
        row = np.isinf(numbers).argmax()
        raise ValueError(f"Column {column.name!r} contains infinity, in row {row}.")
    return numbers


def _number(value: Any, name: Any) -> float:
    if is_missing_marker(value):
        return np.nan
    try:
        return float(value)
    except OverflowError:
        return np.inf
    except (TypeError, ValueError):
        raise ValueError(
            f"Column {name!r} must hold numbers, but holds {value!r}. If its values are levels, "
            "give it the category dtype, or name it in categorical_features, before fitting."
        ) from None
