"""How text spells a number, a date or a time.

Cells are judged by their *shape*, in which digits are 9s, apart from leading zeros. "$1,250" and
"$3,175" both have the shape "$9,999", so a million cells need only a few hundred looks.
"""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache, reduce
from itertools import compress
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple, Self
from unicodedata import normalize

import numpy as np
import pandas as pd

from arraywood._cart.levels import FEW_LEVELS
from arraywood._utils.arrays import Array

#: What ``str`` makes of a missing value. Unless one of these is a level, it is missing.
MISSING_TEXTS = ("", "nan", "None", "<NA>", "NaT")
#: What stands for a missing cell among numbers or dates, in lower case. So does punctuation.
MISSING_MARKERS = {*map(str.lower, MISSING_TEXTS), "?", "na", "n/a", "#n/a", "null", "\\n"}
TIME_KINDS = ("date", "zoned date", "duration", "time of day")
DATE_ORDERS = ("dmy", "mdy", "ymd")

_TO_SHAPE = bytes.maketrans(b"12345678", b"99999999")
CURRENCY = r"[$\u00a2-\u00a5\u20a0-\u20c0]"
_GROUP_MARKS = set(".,'\u2019 ")
_LETTER, _SIGNS = r"[^\W\d_]", r"[\s(+\-\u2212<>=~\u2264\u2265]*"
_AMOUNT = re.compile(
    rf"{_SIGNS}(?P<before>{_LETTER}{{0,3}}{CURRENCY}{_LETTER}{{0,3}}|{_LETTER}{{1,4}}(?:\.|(?!-))|)"
    rf"{_SIGNS}(?P<digits>(?:[.,]?\d(?:[.,'\u2019 ]?\d)*\.?)(?:e[+-]?\d+)?|inf(?:inity)?$)"
    r"(?!(?:st|nd|rd|th)\b)[\s+)]*"
    rf"(?P<after>(?:{_LETTER}|{CURRENCY}|[%\u00b0\u2030/\"'])\D{{0,20}}?(?:(?<=[mt])\d)?|)[\s)]*",
    re.IGNORECASE,
)
#: For each decimal mark, the numbers that it allows. In India, 1,23,456 is grouped so.
_NUMBERS = {
    mark: re.compile(
        rf"(\d*|9\d{{0,2}}([{group}'\u2019\s]\d{{3}})+|9\d?([{group}]\d\d)+[{group}]\d{{3}})"
        rf"([{mark}]\d*)?(e[+-]?\d+)?|inf(inity)?",
        re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}
_CLOCK = re.compile(
    r"(?<!\d)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?(?P<half>\s*[ap]m)?"
    r"(?P<zone>\s*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d){0,2}))?",
    re.IGNORECASE,
)
_NAMES = {
    "%B": "january february march april may june july august september october november december",
    "%A": "monday tuesday wednesday thursday friday saturday sunday",
}
_WORDS = {word: code for code, words in _NAMES.items() for word in words.split()}
_WORDS |= {word[:3]: code.lower() for word, code in _WORDS.items()}
_WORDS |= {word: word for word in ("t", "at", "of", "st", "nd", "rd", "th")}
_DURATION = re.compile(r"-?\d+ days?,? \+?\d\d?:\d\d:\d\d(\.\d+)?")
_SECOND, _EPOCH = np.timedelta64(1, "s"), np.datetime64(0, "s")
#: ``strptime`` puts a time without a date on the first day of 1900.
_SECONDS_SINCE_1900 = 2_208_988_800
#: A year of two digits is taken to lie from 1940 to 2039. Both are in seconds.
_YEAR_2040, _CENTURY = 2_208_988_800, 36_525 * 86_400


class Spelling(NamedTuple):
    """What a fit has learnt of a column of text. Later rows are read by it.

    Attributes
    ----------
    unit : str
        Such as "r$#" or "#kg", where # stands for the number.
    decimal : {".", ","}
    date_order : str
        One of `DATE_ORDERS`, for dates that do not show it themselves.
    may_be_codes : bool
        Whether the cells might as well be codes, so that a later one need not be like them.
    markers : tuple of str
        The further words, in lower case, that stood for missing cells, such as "unknown".
    """

    unit: str = "#"
    decimal: str = "."
    date_order: str = "ymd"
    may_be_codes: bool = False
    markers: tuple[str, ...] = ()


class Amount(NamedTuple):
    """A shape that is a number with perhaps a unit, such as "($9,999.00)".

    `span` is where the `number` stands, and `marks` has the decimal marks that it could have.
    """

    before: str
    number: str
    unit: str
    span: slice
    marks: str
    is_negative: bool

    @property
    def has_unit_after_or_sign(self) -> bool:
        """Whether this is plainly a measurement, whatever its digits."""
        return not re.fullmatch(r"\w*#", self.unit)

    def is_in(self, unit: str) -> bool:
        """Whether this is in a unit. A zero is in any, and a currency may be left out."""
        is_money = self.unit == "#" and re.fullmatch(rf"\w*{CURRENCY}\w*#|#{CURRENCY}", unit)
        return self.unit == unit or bool(is_money) or not self.number.strip("0.,")


@dataclass(frozen=True, eq=False)
class Texts:
    """Some distinct cells as text."""

    texts: list[str]

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        """Return the texts of any values, with plain digits and spaces for wide or special ones."""
        texts = (each if type(each) is str else _as_text(each) for each in values)
        return cls([normalize("NFKC", text).strip() for text in texts])

    @cached_property
    def _factorized(self) -> tuple[Array, list[str]]:
        joined = "\0".join(self.texts).encode(errors="replace")
        if joined.count(0) >= len(self.texts):
            joined = "\0".join(text.replace("\0", "?") for text in self.texts).encode(
                errors="replace"
            )
        shapes = (
            joined.translate(_TO_SHAPE).replace(b"90", b"99").replace(b"90", b"99").split(b"\0")
        )
        place, distinct = pd.factorize(np.array(shapes[: len(self.texts)], dtype=object))
        return place, [shape.decode() for shape in distinct]

    @property
    def place(self) -> Array:
        """The (texts,) index of each one's shape."""
        return self._factorized[0]

    @property
    def shapes(self) -> list[str]:
        """The distinct shapes."""
        return self._factorized[1]

    @property
    def counts(self) -> Array:
        """The (shapes,) numbers of texts."""
        return np.bincount(self.place)

    def first_of(self, shape: str) -> int:
        """Return the index of the first text that has a shape."""
        return int((self.place == self.shapes.index(shape)).argmax())

    def read(self, kind: str, spelling: Spelling) -> Array:
        """Return the (texts,) numbers or seconds; NaN for those of another kind or spelling."""
        return (
            self._numbers(spelling) if kind == "number" else self._times(kind, spelling.date_order)
        )

    def _numbers(self, spelling: Spelling) -> Array:
        unit, mark = spelling[:2]
        amounts = [
            a if a and mark in a.marks and a.is_in(unit) else None
            for a in map(amount_of, self.shapes)
        ]
        digits = np.full(len(self.texts), "nan", dtype=object)
        spans = [each and (each.span.start, each.span.stop) for each in amounts]
        for start, stop in set(filter(None, spans)):
            rows = np.array([each == (start, stop) for each in spans]).take(self.place)
            texts = list(compress(self.texts, rows.tolist()))
            texts = [text[start:stop] for text in texts] if start or stop else texts
            joined = reduce(
                lambda text, each: text.replace(each, ""), _GROUP_MARKS - {mark}, "\0".join(texts)
            )
            digits[rows] = joined.replace(mark, ".").split("\0")
        signs = np.array([-1 if each and each.is_negative else 1 for each in amounts])
        # Unlike pd.to_numeric, this gives the nearest float64.
        return digits.astype(np.float64) * signs.take(self.place)

    def _times(self, kind: str, order: str) -> Array:
        found = [time_format(shape.replace("0", "9"), order) for shape in self.shapes]
        seconds, texts = np.full(len(self.texts), np.nan), np.array(self.texts, dtype=object)
        for pattern in {each[1] for each in found if each and each[0] == kind}:
            rows = np.array([each == (kind, pattern) for each in found]).take(self.place)
            seconds[rows] = _parsed_times(texts[rows], pattern)
        return seconds + _SECONDS_SINCE_1900 * (kind == "time of day")


def _parsed_times(texts: Array, pattern: str) -> Array:
    """Return the (n,) seconds of texts in one format, which for durations is empty."""
    if not pattern:
        return as_seconds(pd.to_timedelta(texts).to_numpy())
    seconds = np.full(len(texts), np.nan)
    if len(texts) > 1:
        moments = pd.to_datetime(texts, format=pattern, utc=True, errors="coerce")
        seconds = as_seconds(moments.tz_convert(None).as_unit("us").to_numpy())
    # Python is quicker for one cell, and reads dates as far off as 9999-12-31.
    for row in np.isnan(seconds).nonzero()[0].tolist():
        text = re.sub(r"(?<=\.\d{6})\d+", "", re.sub(r"(?<=:\d\d[+-]\d\d)$", "00", texts[row]))
        with suppress(ValueError):
            moment = datetime.datetime.strptime(text, pattern)
            offset = np.timedelta64(moment.utcoffset() or datetime.timedelta())
            seconds[row] = as_seconds(np.datetime64(moment.replace(tzinfo=None)) - offset)
    return seconds - _CENTURY * (("%y" in pattern) & (seconds >= _YEAR_2040))


def is_marker(text: str) -> bool:
    """Whether a text among numbers or dates stands for a missing cell."""
    # A plus or a comparison says something about the value.
    return text.strip().lower() in MISSING_MARKERS or not re.search(r"[^\W_]|[+<>]", text)


@lru_cache(4096)
def amount_of(shape: str) -> Amount | None:
    """Return the amount that a shape spells, if any."""
    if not (match := _AMOUNT.fullmatch(shape)):
        return None
    marks = "".join(mark for mark, number in _NUMBERS.items() if number.fullmatch(match["digits"]))
    # Accountants write a negative amount in brackets.
    is_negative = re.search("[-\u2212(]", shape[: match.start("digits")]) is not None
    after = re.sub(r"(?<=\w\w)s$|\s", "", match["after"].lower().rstrip("."))
    unit = f"{match['before'].lower().rstrip('.')}#{after}"
    span = slice(match.start("digits"), match.end("digits") - len(shape) or None)
    return (
        Amount(match["before"], match["digits"], unit, span, marks, is_negative) if marks else None
    )


def has_other_unit(text: str, spelling: Spelling) -> bool:
    """Whether a text is an amount that a fit would have refused beside those of a spelling."""
    amount = amount_of(Texts([text]).shapes[0])
    is_amount = amount and not spelling.may_be_codes and not re.fullmatch(r"[a-z]#", amount.unit)
    return bool(is_amount and amount and not amount.is_in(spelling.unit))


@lru_cache(4096)
def time_format(shape: str, order: str = "dmy") -> tuple[str, str] | None:
    """Return which of `TIME_KINDS` a shape is, and its ``strptime`` format; or None.

    With the order "dmy", "99 May 9090, 9:90 pm" is a date of the format "%d %b %Y, %I:%M %p".
    """
    if _DURATION.fullmatch(shape):
        return "duration", ""
    if re.fullmatch(r"\d{8}T\d{6}", shape):
        return "date", "%Y%m%dT%H%M%S"
    date, clock, rest, kind = shape, "", "", "date"
    if match := _CLOCK.search(shape):
        date, rest = shape[: match.start()], shape[match.end() :]
        clock = "%I:%M" if match["half"] else "%H:%M"
        clock += ":%S" * bool(match["seconds"]) + ".%f" * bool(match["fraction"])
        clock += re.sub(r"\S+", "%p", match["half"] or "")
        clock += re.sub(r"[z+-].*", "%z", match["zone"] or "", flags=re.IGNORECASE)
        kind = "zoned date" if match["zone"] else kind
        if not date and not rest:
            return None if match["zone"] else ("time of day", clock)
    parts = [_date_format(part, order) if part else "" for part in (date, rest)]
    return None if None in parts or all(parts) else (kind, clock.join(map(str, parts)))


def _date_format(shape: str, order: str) -> str | None:
    words = [_WORDS.get(word.lower()) for word in re.findall("[a-zA-Z]+", shape)]
    widths = [len(number) for number in re.findall(r"\d+", shape)]
    is_named = bool({"%b", "%B"} & set(words))
    if 4 in widths:
        # Four digits show where the year is. A month alone, such as 2020-01, has no day.
        order = "ymd" if widths[0] == 4 else order.replace("ymd", "dmy" * is_named)
        order = order.replace("d", "") if len(widths) + is_named == 2 else order
    fields = order.replace("m", "") if is_named else order
    pairs = list(zip(fields, widths, strict=False))
    is_date = all(width in ((2, 4) if field == "y" else (1, 2)) for field, width in pairs)
    is_version = "." in shape and 1 in widths and 4 not in widths
    if not is_date or len(fields) != len(widths) or None in words or "%" in shape or is_version:
        return None
    codes = iter("%Y" if width == 4 else f"%{field}" for field, width in pairs)
    return re.sub(
        r"\d+|[a-zA-Z]{3,}", lambda part: _WORDS.get(part[0].lower()) or next(codes), shape
    )


def _as_text(value: Any) -> str:
    """Spell a number or a time so that it reads the same under any decimal mark or date order."""
    if isinstance(value, Real | Decimal) and isfinite(value):
        is_negative, digits, power = Decimal(str(value + 0)).as_tuple()
        return "-" * is_negative + "".join(map(str, digits)) + f"e{power}" * bool(power)
    if isinstance(value, datetime.timedelta):
        return str(pd.Timedelta(value))
    return str(value.start_time if isinstance(value, pd.Period) else value).strip()


def as_seconds(times: Any) -> Array:
    """Convert datetime64 or timedelta64 values, so that the unit cannot change the result."""
    spans = times - _EPOCH if times.dtype.kind == "M" else times
    with np.errstate(invalid="ignore"):
        # Dividing all at once would round a large count of nanoseconds first.
        return spans // _SECOND + spans % _SECOND / _SECOND


def are_like_codes(texts: list[str]) -> bool:
    """Whether texts that could be times are seasons, such as 2008-09, or a few ratios like 1:10."""
    seasons = [re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", text) for text in texts if not is_marker(text)]
    are_seasons = all(each and (int(each[1]) + 1) % 100 == int(each[2]) for each in seasons)
    return are_seasons or (len(texts) <= FEW_LEVELS and max(map(len, texts)) <= 5)


def possible_orders(texts: list[str]) -> list[str]:
    """Return the orders that dates could have. A year of two digits is last if that varies less."""
    dates = (re.match(r"\D*(\d\d?)[^\d:]+(?:\d\d?\D+)?(\d+)", text) for text in texts)
    first, last = pd.DataFrame([each.groups() for each in dates if each], columns=[0, 1]).nunique()
    return list(DATE_ORDERS[: 2 + (last > first)]) if first else ["ymd"]


def kind_of_value(value: Any) -> str | None:
    """Return which of `TIME_KINDS` a value is, perhaps as text with the year first; else None."""
    found = time_format(Texts.of([value]).shapes[0], "ymd")
    return found[0] if found and "%y" not in found[1] else None
