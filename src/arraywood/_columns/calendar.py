"""The parts of a date that a tree can split on, besides its order.

Each part is a further feature, after all the columns. To the user it belongs to its column.
"""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from arraywood._utils.arrays import Array

TIME_OF_DAY, WEEKDAY, DAY_OF_YEAR, YEAR = "time of day", "weekday", "day of the year", "year"
PART_NAMES = TIME_OF_DAY, WEEKDAY, DAY_OF_YEAR, YEAR
DAY = 86_400.0
_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
#: A zone's changes of the clocks are listed up to the year 2100.
_LAST_CHANGE = 4_102_444_800


class Clock(NamedTuple):
    """A time zone as numbers, so that stored models and ONNX graphs need no database of zones."""

    #: The (n,) moments when the clocks change, in seconds since 1970 in UTC.
    changes: Array = np.zeros(0)
    #: The (n + 1,) seconds by which they are ahead of UTC before each change, and after the last.
    offsets: Array = np.zeros(1)

    @classmethod
    def of(cls, zone: tzinfo | None, earliest: float) -> Self:
        """Return the clock of a zone, from 1970 or an earlier second on."""
        if zone is None:
            return cls()

        def offsets_at(seconds: Array) -> Array:
            moments = pd.DatetimeIndex(seconds.astype("M8[s]"), tz="UTC").tz_convert(zone)
            return (moments.tz_localize(None).to_numpy("M8[s]").view(np.int64) - seconds) * 1.0

        weeks = np.arange(int(min(earliest, 0)), _LAST_CHANGE, 7 * int(DAY))
        offsets = offsets_at(weeks)
        changed = np.diff(offsets).nonzero()[0]
        before, after = weeks[changed], weeks[changed + 1]
        while (after - before > 1).any():
            middle = (before + after) // 2
            is_before = offsets_at(middle) == offsets[changed]
            before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
        return cls(after * 1.0, offsets[np.append(0, changed + 1)])

    def local(self, seconds: Array) -> Array:
        """Return what the clocks show at (n,) seconds in UTC."""
        return seconds + self.offsets[self.changes.searchsorted(seconds, "right")]


class DatePart(NamedTuple):
    """One of `PART_NAMES`, of the dates in a column."""

    column: int
    name: str
    clock: Clock

    def values(self, X: Array) -> Array:
        """Return the (rows,) part of (rows, columns) X."""
        return part_of(self.clock.local(X[:, self.column]), self.name)

    def text(self, value: int) -> str:
        """Return a weekday, a day of the year or a year in the calendar's words."""
        if self.name == DAY_OF_YEAR:
            day = pd.Timestamp("2000-01-01") + pd.Timedelta(days=value % 366)
            return f"{day.day} {day.month_name()}"
        return _WEEKDAYS[value % 7] if self.name == WEEKDAY else str(value)


def part_of(seconds: Any, name: str, floor: Callable[[Any], Any] = np.floor) -> Any:
    """Return a part of dates in seconds since 1970: an array of them, or a value in an ONNX graph.

    The time of day is in seconds, and Monday is 0. The day of the year is counted from 0 as in a
    leap year, so that Christmas Day is 359 in every year.
    """
    days = floor(seconds / DAY)
    if name == TIME_OF_DAY:
        return seconds - days * DAY
    if name == WEEKDAY:
        return days + 3 - floor((days + 3) / 7) * 7
    # In years that begin on 1 March, the leap day comes last, and the calendar repeats every 400.
    # The arithmetic is that of Howard Hinnant's "chrono-Compatible Low-Level Date Algorithms".
    days = days + 719_468
    era = floor(days / 146_097)
    day = days - era * 146_097
    year = floor((day - floor(day / 1460) + floor(day / 36_524) - floor(day / 146_096)) / 365)
    since_march = day - year * 365 - floor(year / 4) + floor(year / 100)
    is_next_year = floor(since_march / 306)
    if name == YEAR:
        return era * 400 + year + is_next_year
    return since_march + 60 - is_next_year * 366
