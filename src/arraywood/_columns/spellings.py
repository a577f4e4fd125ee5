"""The spellings of numbers, dates and times that we know, and reading text by one of them.

Cells are judged by their *shape*, in which digits are 9s, apart from a leading zero. "$1,250" and
"$3,175" both have the shape "$9,999", so a million cells need only a few hundred looks.
"""

import datetime
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache, partial
from itertools import compress
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from arraywood._utils.arrays import Array

#: What ``str`` makes of a missing value. Unless one of these is a level, it is missing.
MISSING_TEXTS = ("", "nan", "None", "<NA>", "NaT")
#: What stands for a missing cell among numbers or dates, in lower case. So does punctuation.
MISSING_MARKERS = {*map(str.lower, MISSING_TEXTS), "?", "na", "n/a", "#n/a", "null", "\\n"}
TIME_KINDS = ("date", "zoned date", "duration", "time of day")
DATE_ORDERS = ("dmy", "mdy", "ymd")
#: A longer text is no number.
_LONGEST = 100
#: A power, a footnote or a fraction after a number. Made plain, it would pass for more digits.
_SMALL_DIGITS = "(?<![a-zA-Z])[\u00b2\u00b3\u00b9\u00bc-\u00be\u2070-\u2089\u2150-\u215f]"

_CURRENCY, _LETTER = r"[$\u00a2-\u00a5\u20a0-\u20c0]", r"[^\W\d_]"
#: The money of countries whose decimal mark is the point, which Brazil's R$ is not; and all money.
POINT_MONEY = r"(?<!r)[$\u00a3\u00a5\u20b9]|\b(usd|gbp|jpy|cny|inr|rs|aud|cad)\b"
MONEY = rf"{_CURRENCY}|{POINT_MONEY}|\b(eur|chf|brl|sek|nok|dkk|pln|kr|rp)\b"
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_SIGNS = r"[\s(+\-\u2212<>=~\u2264\u2265]*"
_AMOUNT = re.compile(
    rf"{_SIGNS}(?P<before>{_LETTER}{{0,3}}{_CURRENCY}{_LETTER}{{0,3}}|{_LETTER}{{1,4}}(?![-(])\.?|)"
    rf"{_SIGNS}(?P<number>[.,]?\d([.,'\u2019 ]?\d)*[.,]?(e[+-]?\d+)?|inf(inity)?$)"
    rf"(?!(st|nd|rd|th|\s?{MONTH})\b)[\s+)]*"
    rf"(?P<after>({_LETTER}|{_CURRENCY}|[%\u00b0\u2030/\"'])\D{{0,20}}?((?<=[mt])\d)?|)[\s)]*"
    rf"(?P<stray>[-\u2013*?!\u2020]+\s*{_CURRENCY}?|\[\w+\]|)",
    re.IGNORECASE,
)
#: For each decimal mark, the numbers that it allows. In India, 1,23,456 is grouped so.
_NUMBERS = {
    mark: rf"(?i)(\d*|9\d{{0,2}}(?P<gap>[{group}'\u2019 ])\d{{3}}((?P=gap)\d{{3}})*"
    rf"|9\d?([{group}]\d\d)+[{group}]\d{{3}})([{mark}]\d*)?(e[+-]?\d+)?|inf(inity)?"
    for mark, group in (".,", ",.")
}
#: Units whose capitals count, since mW is not MW, and Mb is not MB.
_CASED_UNIT = r"M(?i:[wvajmglsb]|wh|pa|hz|)|(?i:[kmgt])B"
#: IDs: a leading zero, too many digits for a float, or capitals that are no usual unit.
_CODE = r"0\d+|0\d\.\d{4}|\d{16,}|\d+(?![KM]$|[KMGT]B$)[A-Z]+"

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
_CENTURY = 36_525 * 86_400


class Spelling(NamedTuple):
    """What a fit has learnt of a column of text. Later rows are read by it."""

    #: Such as "r$#" or "#kg", where # stands for the number.
    unit: str = "#"
    #: "." or ",", and one of `DATE_ORDERS`. If one is empty, a later cell must show it by itself.
    decimal: str = "."
    date_order: str = "ymd"
    #: Whether the cells might as well be codes, so that a later one need not be like them.
    may_be_codes: bool = False
    #: The further words, in lower case, that stood for missing cells, such as "unknown".
    markers: tuple[str, ...] = ()
    #: Whether "MW" is in the unit "#mw".
    ignores_case: bool = False
    #: A year of two digits lies in the hundred from this one on. With None, it cannot be read.
    first_year: int | None = None


class Amount(NamedTuple):
    """A shape that is a number with perhaps a unit, such as "($9,999.09)".

    `span` is where the `number` stands. `marks` has the decimal marks that it fits, which is none
    if it is damaged, as "5*" is. `bound` is -1 for "<5", and 1 for ">5". Other text has no number.
    """

    number: str = ""
    span: tuple[int, int | None] = (0, None)
    unit: str = "#"
    marks: str = ""
    sign: int = 1
    bound: int = 0
    is_code: bool = False

    def is_other_unit(self, spelling: Spelling) -> bool:
        """Whether this is a number without a spelling's unit. A currency may be left out."""
        own, unit = self.unit.lower() if spelling.ignores_case else self.unit, spelling.unit
        is_left_out = own == "#" and re.search(rf"{_CURRENCY}\w*#|#{_CURRENCY}$", unit)
        return bool(self.marks) and own != unit and not is_left_out


class Texts:
    """Some distinct cells as `texts`, with their distinct `shapes`."""

    def __init__(self, values: Sequence[Any]) -> None:
        texts = (v if type(v) is str and v.isascii() else _as_text(v) for v in values)
        self.texts = list(map(str.strip, texts))
        # The byte 255, which UTF-8 never has, parts the texts.
        joined = b"\xff".join([text.encode(errors="replace") for text in self.texts])
        characters = np.frombuffer(joined, np.uint8).copy()
        is_digit = (characters >= ord("0")) & (characters <= ord("9"))
        is_leading_zero = (characters == ord("0")) & ~np.append(False, is_digit[:-1])
        characters[is_digit & ~is_leading_zero] = ord("9")
        shapes = characters.tobytes().split(b"\xff")[: len(self.texts)]
        self._place, distinct = pd.factorize(np.array(shapes, dtype=object))
        self.shapes: list[str] = [shape.decode() for shape in distinct]

    def each(self, of_shape: Callable[[str], Any]) -> Array:
        """Return the (texts,) results of a function of their shapes."""
        return np.array(list(map(of_shape, self.shapes))).take(self._place)

    def match(self, pattern: str) -> Array:
        """Flag the (texts,) whose shape has a pattern in it."""
        return self.each(lambda shape: bool(re.search(pattern, shape))).astype(bool)

    def amounts(self, get: Callable[[Amount], Any]) -> Array:
        """Return the (texts,) results of a function of their amounts."""
        return self.each(lambda shape: get(amount_of(shape)))

    def read(self, kind: str, spelling: Spelling) -> Array:
        """Return the (texts,) numbers or seconds; NaN unless the `readings` agree on one."""
        readings = [*self.readings(kind, spelling).values()]
        lowest = np.fmin.reduce(readings)
        return np.where(lowest == np.fmax.reduce(readings), lowest, np.nan)

    def readings(self, kind: str, spelling: Spelling) -> dict[str, Array]:
        """Return the (texts,) values under each mark or order that a spelling leaves open."""
        if kind == "number":
            marks = spelling.decimal or (".," if re.search("[.,]", "".join(self.shapes)) else ".")
            return {mark: self._numbers(spelling, mark) for mark in marks}
        orders = [spelling.date_order] if spelling.date_order else DATE_ORDERS
        formats = {order: tuple(time_format(s, order) for s in self.shapes) for order in orders}
        parse = cache(partial(self._times, kind, spelling.first_year))
        return {order: parse(each) for order, each in formats.items()}

    def _numbers(self, spelling: Spelling, mark: str) -> Array:
        spans = [each.span if mark in each.marks else None for each in map(amount_of, self.shapes)]
        digits = np.full(len(self.texts), "nan", dtype=object)
        for start, end in set(filter(None, spans)):
            rows = np.array([each == (start, end) for each in spans]).take(self._place)
            joined = "\0".join([text[start:end] for text in compress(self.texts, rows.tolist())])
            for group_mark in set(".,'\u2019 ") - {mark}:
                joined = joined.replace(group_mark, "")
            digits[rows] = joined.replace(mark, ".").split("\0")
        # Unlike pd.to_numeric, this gives the nearest float64. A zero is in any unit.
        values = digits.astype(np.float64) * self.amounts(lambda each: each.sign)
        is_other_unit = self.amounts(lambda each: each.is_other_unit(spelling))
        values[np.logical_and(is_other_unit, values != 0)] = np.nan
        # "<5" is the nearest number below 5, and a spreadsheet's "$ -" is 0.
        if (bound := self.amounts(lambda each: each.bound)).any():
            values = np.nextafter(values, values + bound * (1 + np.abs(values)))
        if re.search(_CURRENCY, dash := spelling.unit.replace("#", "-")):
            is_dash = self.each(lambda shape: shape.replace(" ", "").lower() == dash)
            values[is_dash] = np.nan if dash in spelling.markers else 0
        return values

    def _times(
        self, kind: str, first_year: int | None, formats: Sequence[tuple[str, str]]
    ) -> Array:
        seconds, texts = np.full(len(self.texts), np.nan), np.array(self.texts, dtype=object)
        for pattern in {pattern for own_kind, pattern in formats if kind and own_kind == kind}:
            rows = np.array([each == (kind, pattern) for each in formats]).take(self._place)
            seconds[rows] = _parsed_times(texts[rows], pattern)
            if "%y" in pattern:
                start = as_seconds(np.datetime64(str(first_year or "NaT"), "s"))
                seconds[rows] -= _CENTURY * np.floor((seconds[rows] - start) / _CENTURY)
        return seconds + _SECONDS_SINCE_1900 * (kind == "time of day")


def is_marker(text: str) -> bool:
    """Whether a text among numbers or dates stands for a missing cell."""
    # A plus or a comparison says something about the value.
    return text.strip().lower() in MISSING_MARKERS or not re.search(r"[^\W_]|[+<>]", text)


@lru_cache(4096)
def amount_of(shape: str) -> Amount:
    """Return the amount that a shape spells."""
    if len(shape) > _LONGEST or not (match := _AMOUNT.fullmatch(shape)):
        return Amount()
    number, signs = match["number"], shape[: match.start("number")]
    if not (marks := "".join(mark for mark in ".," if re.fullmatch(_NUMBERS[mark], number))):
        return Amount()
    # Accountants write a negative amount in brackets.
    n_minuses = len(re.findall("[-\u2212(]", signs))
    if match["stray"] or n_minuses > 1 or shape.count("(") != shape.count(")"):
        marks = ""
    before = match["before"].lower().rstrip(".")
    after = re.sub(r"(?i)(?<=\w\w)s$|\s", "", match["after"].rstrip("."))
    unit = f"{before}#{after if re.fullmatch(_CASED_UNIT, after) else after.lower()}"
    # Letters before a number make a code, as in C1042, unless they are like USD 5 or pH 7.2.
    is_code = before.isalpha() and (number.isdigit() or len(before) == 1)
    is_code = bool(re.fullmatch(_CODE, shape)) or (is_code and not re.search(MONEY, unit))
    span = match.start("number"), match.end("number") - len(shape) or None
    bound = 0 if "=" in signs else (">" in signs) - ("<" in signs)
    return Amount(number, span, unit, marks, (-1) ** n_minuses, bound, is_code)


@lru_cache(4096)
def time_format(shape: str, order: str = "dmy") -> tuple[str, str]:
    """Return which of `TIME_KINDS` a shape is, and its ``strptime`` format; or two empty texts.

    With the order "dmy", "99 May 9999, 9:09 pm" is a date of the format "%d %b %Y, %I:%M %p".
    """
    if _DURATION.fullmatch(shape):
        return "duration", ""
    if re.fullmatch(r"\d{8}T\d{6}", shape):
        return "date", "%Y%m%dT%H%M%S"
    if re.fullmatch(r"9999\W?Q9|Q9\W9999", shape):
        return "date", shape.replace("9999", "%Y").replace("9", "%m")
    date, clock, rest, kind = shape, "", "", "date"
    if match := _CLOCK.search(shape):
        date, rest = shape[: match.start()], shape[match.end() :]
        clock = "%I:%M" if match["half"] else "%H:%M"
        clock += ":%S" * bool(match["seconds"]) + ".%f" * bool(match["fraction"])
        clock += re.sub(r"\S+", "%p", match["half"] or "")
        clock += re.sub(r"[z+-].*", "%z", match["zone"] or "", flags=re.IGNORECASE)
        kind = "zoned date" if match["zone"] else kind
        if not date and not rest:
            return ("", "") if match["zone"] else ("time of day", clock)
    parts = [_date_format(part, order) if part else "" for part in (date, rest)]
    return ("", "") if None in parts or all(parts) else (kind, clock.join(map(str, parts)))


def _date_format(shape: str, order: str) -> str | None:
    words = [_WORDS.get(word.lower()) for word in re.findall("[a-zA-Z]+", shape)]
    widths = [len(number) for number in re.findall(r"\d+", shape)]
    n_months, n_weekdays = (words.count(code) + words.count(code.upper()) for code in ("%b", "%a"))
    if 4 in widths:
        # Four digits show where the year is. A month alone, such as 2020-01, has no day.
        order = "ymd" if widths[0] == 4 else order.replace("ymd", "dmy" * n_months)
        order = order.replace("d", "") if len(widths) + n_months == 2 else order
    fields = order.replace("m", "") if n_months else order
    pairs = list(zip(fields, widths, strict=False))
    is_date = all(width in ((2, 4) if field == "y" else (1, 2)) for field, width in pairs)
    is_date &= len(fields) == len(widths) and None not in words and max(n_months, n_weekdays) < 2
    # Such as the version 3.1.10, or the label 2_11-20.
    is_code = ("." in shape and 1 in widths) or {"_", "-"} <= set(shape.strip("_"))
    if not is_date or "%" in shape or (is_code and 4 not in widths):
        return None
    codes = iter("%Y" if width == 4 else f"%{field}" for field, width in pairs)
    return re.sub(
        r"\d+|[a-zA-Z]{3,}", lambda part: _WORDS.get(part[0].lower()) or next(codes), shape
    )


def _parsed_times(texts: Array, pattern: str) -> Array:
    """Return the (n,) seconds of texts in one format, which for durations is empty."""
    if not pattern:
        return as_seconds(pd.to_timedelta(texts).to_numpy())
    if "Q" in pattern:
        # A quarter stands for its first month.
        texts = np.array([re.sub(r"Q(\d)", lambda q: f"Q{3 * int(q[1]) - 2}", t) for t in texts])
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
    return seconds


def _as_text(value: Any) -> str:
    """Return text with plain digits and spaces. A number or a time reads alike in any spelling."""
    if isinstance(value, Real | Decimal) and isfinite(value):
        is_negative, digits, power = Decimal(str(value + 0)).as_tuple()
        return "-" * is_negative + "".join(map(str, digits)) + f"e{power}" * bool(power)
    if isinstance(value, datetime.timedelta):
        return str(pd.Timedelta(value))
    text = str(value.start_time if isinstance(value, pd.Period) else value)
    return normalize("NFKC", re.sub(_SMALL_DIGITS, "*", text))


def as_seconds(times: Any) -> Array:
    """Convert datetime64 or timedelta64 values, so that the unit cannot change the result."""
    spans = times - _EPOCH if times.dtype.kind == "M" else times
    with np.errstate(invalid="ignore"):
        # Dividing all at once would round a large count of nanoseconds first.
        return spans // _SECOND + spans % _SECOND / _SECOND


def kind_of_value(value: Any) -> str:
    """Return which of `TIME_KINDS` a value is, perhaps as text with the year first; else ""."""
    kind, pattern = time_format(Texts([value]).shapes[0], "ymd")
    return "" if "%y" in pattern else kind
