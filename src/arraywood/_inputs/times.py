"""Dates, durations and times of day, all counted in seconds."""

import datetime
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from arraywood._arrays import Array
from arraywood._inputs.numbers import is_missing_marker
from arraywood._inputs.tables import distinct_values

TIME_KINDS = ("date", "zoned date", "duration", "time of day")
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
