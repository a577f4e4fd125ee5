"""What a column holds, and its values as numbers: text that spells numbers, dates or times."""

import datetime
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from arraywood._cart.levels import FEW_LEVELS
from arraywood._columns.tables import distinct_values, is_ordered, named_columns
from arraywood._utils.arrays import Array

CATEGORICAL_KINDS = ("levels", "ordered")
#: Up to this many dates in a spelling that is not read can serve as levels.
_MOST_DATES_AS_LEVELS = 30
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
TIME_KINDS = ("date", "zoned date", "duration", "time of day")
KINDS = ("number", *CATEGORICAL_KINDS, *TIME_KINDS)
_DESCRIBED = {
    "date": "dates without a time zone",
    "zoned date": "dates with a time zone",
    "duration": "durations",
    "time of day": "times of day",
}
_CLOCK = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_MONTH, _DAY = r"(0?[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"
#: The year comes first, which leaves no doubt about the month and the day. Or it is only a month.
_DATE = re.compile(
    rf"\d{{4}}(?P<mark>[-/.]){_MONTH}(?P=mark){_DAY}"
    rf"([T ]{_CLOCK}(?P<zone>Z| UTC| ?[+-]\d\d(:?\d\d)?)?)?"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])"
)
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
#: Such as 01/02/2020, 1.2.20, 1-Feb-20 or February 1, 2020; perhaps with a time.
_DATE_WITH_YEAR_LAST = re.compile(
    rf"({_DAY}(?P<mark>[-/.]){_DAY}(?P=mark)|{_DAY}[- ]{_MONTH_NAME}[- ]|{_MONTH_NAME} {_DAY},? )"
    rf"(19|20)?\d\d(,? {_CLOCK}( ?[ap]m)?)?",
    re.IGNORECASE,
)
_TIME = re.compile(_CLOCK)
_DURATION = re.compile(rf"-?\d+ days?,? \+?{_CLOCK}")
_SECOND = np.timedelta64(1, "s")
_EPOCH = np.datetime64(0, "s")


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
        return kind_of_dtype(column) or "number"

    values = [value for value in distinct_values(column)[1] if not is_missing_marker(value)]
    if not values:
        # No split can use it, and as levels it takes whatever later rows hold.
        return "levels"
    time_kinds = list(filter(None, map(kind_of_value, values)))
    # A few values such as 1:10 and 1:20 are more likely codes than times.
    are_codes = len(values) <= FEW_LEVELS and all(len(str(value)) <= 5 for value in values)
    if len(time_kinds) >= 0.9 * len(values) and not are_codes:
        # Reading the column will name any odd cell.
        return time_kinds[0]
    texts = [value for value in values if isinstance(value, str)]
    n_dates = sum(map(has_year_last, texts))
    if n_dates > _MOST_DATES_AS_LEVELS and n_dates >= 0.9 * len(texts):
        raise ValueError(
            f"Column {column.name!r} looks like dates, but {texts[0]!r} does not have the year "
            "first, so day and month could be mixed up. Convert it with pd.to_datetime. If its "
            "values are levels, give it the category dtype or name it in categorical_features."
        )
    if are_numbers(texts, column.name):
        return "number"
    if len(texts) < len(values):
        text = next(text for text in texts if not is_number(text))
        other = next(value for value in values if not isinstance(value, str))
        raise ValueError(
            f"Column {column.name!r} mixes text, such as {text!r}, with other values, such as "
            f"{other!r}. Convert it to numbers, or name it in categorical_features."
        )
    return "levels"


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


def kind_of_value(value: Any) -> str | None:
    """Return which of `TIME_KINDS` a value is, perhaps as text; else None."""
    if isinstance(value, str):
        if match := _DATE.fullmatch(value.strip()):
            return "zoned date" if match["zone"] else "date"
        if _DURATION.fullmatch(value.strip()):
            return "duration"
        return "time of day" if _TIME.fullmatch(value.strip()) else None
    if isinstance(value, datetime.date | np.datetime64 | pd.Period):
        return "zoned date" if getattr(value, "tzinfo", None) else "date"
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "duration"
    return "time of day" if isinstance(value, datetime.time) and not value.tzinfo else None


def has_year_last(text: str) -> bool:
    """Whether a text is a date in a spelling that, taken alone, may be ambiguous."""
    return _DATE_WITH_YEAR_LAST.fullmatch(text.strip()) is not None


def seconds_of(values: list[Any], kind: str) -> Array:
    """Return the (n,) seconds of n values of one kind; NaN for a date that does not exist."""
    if kind == "duration":
        return _seconds(pd.to_timedelta(values).to_numpy())
    if kind == "time of day":
        clocks = (str(value).strip() for value in values)
        return seconds_of([clock + ":00" * (clock.count(":") == 1) for clock in clocks], "duration")
    dates = list(map(_iso_date, values))
    moments = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
    seconds = _seconds(moments.tz_convert(None).to_numpy())
    # Before version 3, pandas reads a date as far off as 9999-12-31 only on its own.
    for index in np.isnan(seconds).nonzero()[0]:
        with suppress(ValueError):
            seconds[index] = pd.Timestamp(dates[index]).timestamp()
    return seconds


def _iso_date(value: Any) -> Any:
    if isinstance(value, str):
        # Nanoseconds would confine the dates to a few centuries.
        return re.sub(r"(?<=\.\d{6})\d+", "", value.strip().replace(" UTC", "Z"))
    return value.start_time if isinstance(value, pd.Period) else value


def kind_of_dtype(column: pd.Series) -> str | None:
    """Return the kind of a column whose dtype is one of dates or durations; else None."""
    if column.dtype.kind == "M":
        return "zoned date" if column.dt.tz else "date"
    return "duration" if column.dtype.kind == "m" else None


def read_seconds(column: pd.Series, kind: str) -> Array:
    """Return a column of the given kind as (rows,) seconds, with NaN for missing cells.

    Dates count from the start of 1970, in UTC if they have a time zone.
    """
    if kind_of_dtype(column) == kind:
        column = column.dt.tz_convert(None) if kind == "zoned date" else column
        return _seconds(column.to_numpy())
    place, values = distinct_values(column)
    fitting = [index for index, value in enumerate(values) if kind_of_value(value) == kind]
    seconds = np.full(len(values) + 1, np.nan)
    seconds[fitting] = seconds_of([values[index] for index in fitting], kind)
    for index in np.isnan(seconds[:-1]).nonzero()[0]:
        if not is_missing_marker(values[index]):
            raise ValueError(
                f"Column {column.name!r} must hold {_DESCRIBED[kind]}, but holds {values[index]!r}."
            )
    return seconds[place]


def plain_seconds(value: Any, kind: str) -> float | None:
    """Return the seconds of one value; None unless it is plainly of that kind."""
    if value is pd.NaT or kind_of_value(value) != kind:
        return None
    seconds = float(seconds_of([value], kind)[0])
    return None if np.isnan(seconds) else seconds


def _seconds(times: Any) -> Array:
    """Convert datetime64 or timedelta64 values, so that the unit cannot change the result."""
    spans = times - _EPOCH if times.dtype.kind == "M" else times
    with np.errstate(invalid="ignore"):
        # Dividing all at once would round a large count of nanoseconds first.
        return spans // _SECOND + spans % _SECOND / _SECOND


def time_text(seconds: float, kind: str, margin: float) -> str:
    """Print seconds as a date or time, in the coarsest unit that stays within `margin`."""
    for unit, size in ("D", 86_400), ("m", 60), ("s", 1), ("ms", 1e-3), ("us", 1e-6):  # noqa: B007
        count = round(seconds / size)
        if abs(count * size - seconds) < margin or count * size == seconds:
            break
    if kind == "duration":
        return str(pd.Timedelta(count, unit.replace("m", "min") if unit == "m" else unit))
    date, _, time = str(np.datetime64(count, unit)).partition("T")  # type: ignore[call-overload]
    if kind == "time of day":
        return time or "00:00"
    return f"{date} {time}".strip() + " UTC" * (kind == "zoned date")
