"""From text cells to numbers, levels and missing values."""

import re
from collections import Counter
from decimal import Decimal
from itertools import compress
from unicodedata import normalize

import numpy as np
import pandas as pd

from arraywood._columns.parsing import CURRENCY, has_year_last, is_amount, kind_of_value, seconds_of
from arraywood._utils.arrays import Array
from arraywood.cli._errors import InputError, listed
from arraywood.cli._layout import column_key

_MISSING = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"}
_UNIT = re.compile(rf"^([+-]?){CURRENCY}\s*|\s*(%|{CURRENCY})$")
_UNIT_SIGN = re.compile(rf"%|{CURRENCY}")
_GROUP_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
#: Accountants write a negative amount in brackets.
_BRACKETED = re.compile(r"\((.+)\)")


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    # In India, only the last group has three digits: 1,23,456.
    grouped = (
        rf"[1-9]\d{{0,2}}([{grouping}]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}(?<=[{grouping}]\d{{3}})"
    )
    return re.compile(rf"[+-]?((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class StoredNumber(str):
    """The text of a cell that its file holds as a number, so that its point is a decimal point."""


class TextColumn:
    """The cells of one column, worked on through its distinct values.

    With `literal`, only an empty cell and the user's own `markers` are missing, so that NA can
    stand for North America.
    """

    def __init__(self, cells: pd.Series, markers: list[str], *, literal: bool) -> None:
        self.name = str(cells.name)
        self._rows = cells.index
        self._is_literal = literal
        self._position, distinct = pd.factorize(cells.to_numpy(dtype=object))
        self._texts: list[str] = distinct.tolist()
        self._counts = np.bincount(self._position)
        missing = ({""} if literal else _MISSING) | {each.strip().casefold() for each in markers}
        self._is_present = np.array([text.casefold() not in missing for text in self._texts])
        self._digits = [_bare_number(text) for text in self._texts]
        self._fits = {
            mark: self._is_present & [pattern.fullmatch(text) is not None for text in self._digits]
            for mark, pattern in _NUMBER.items()
        }

    @property
    def missing_markers(self) -> Counter[str]:
        """The number of cells for each text that was taken for a missing value."""
        found = zip(self._texts, self._counts.tolist(), self._is_present, strict=True)
        return Counter(
            {text: count for text, count, is_present in found if text and not is_present}
        )

    @property
    def looks_numeric(self) -> bool:
        """Whether the column holds numbers, perhaps with some odd cells."""
        is_number = self._fits["."] | self._fits[","]
        others = self._is_present & ~is_number
        # One placeholder, such as "-", may fill most of a column of numbers.
        has_placeholder = others.sum() == 1 and is_number.sum() > 2
        return bool(has_placeholder or self._counts[is_number].sum() > self._counts[others].sum())

    @property
    def is_all_numeric(self) -> bool:
        """Whether every cell that is not missing holds a number, and none is a code like 007."""
        if any(re.fullmatch(r"0\d+", text) for text in self._texts):
            return False
        return any((fits == self._is_present).all() for fits in self._fits.values())

    @property
    def proven_mark(self) -> str | None:
        """The decimal mark under which more cells are numbers than under the other."""
        point, comma = (self._counts[fits].sum() for fits in self._fits.values())
        return None if point == comma else "." if point > comma else ","

    def as_numbers(self, mark: str | None, usual_mark: str | None) -> tuple[pd.Series, list[str]]:
        """Return floats and notes. The decimal mark is `mark`, a proven one, or `usual_mark`."""
        mark = mark or self.proven_mark or usual_mark
        marked = [index for index, text in enumerate(self._digits) if re.search(r"\d[.,]", text)]
        if mark is None and marked:
            raise InputError(
                f"{self._cell(marked[0])} could have decimals or thousands. "
                "Name the decimal mark with --decimal . or --decimal ,"
            )
        mark = mark or "."
        grouping = "," if mark == "." else "."
        values = np.array(
            [
                float(text.replace(grouping, "").replace(",", ".")) if fits else np.nan
                for text, fits in zip(self._digits, self._fits[mark], strict=True)
            ]
        )
        if (odd := self._is_present & ~np.isfinite(values)).any():
            raise InputError(
                f"{self._cell(int(odd.argmax()))} is not a finite number like most of the column. "
                "Correct or empty the cell, name it in --missing, or name the column in --text or "
                "--drop."
            )
        self._refuse_mixed_units(values)
        codes = [text for text in self._texts if re.fullmatch(r"0\d+", text)]
        notes = [
            f"{self.name} is read as numbers, although {code!r} looks like a code. --text keeps it."
            for code in codes[:1]
        ]
        return pd.Series(values.take(self._position), self._rows, name=self.name), notes

    def _refuse_mixed_units(self, values: Array) -> None:
        """Refuse two currencies, or percentages beside plain numbers, given the (texts,) values."""
        units: dict[str, int] = {}
        for index in (np.nan_to_num(values) != 0).nonzero()[0].tolist():
            sign = _UNIT_SIGN.search(self._texts[index])
            units.setdefault(sign[0] if sign else "", index)
        if "%" not in units:
            units.pop("", None)
        if len(units) > 1:
            first, second, *_ = units.values()
            raise InputError(
                f"{self._cell(second)} has another unit than {self._texts[first]!r}. Write the "
                "whole column in one unit."
            )

    def as_text(self) -> tuple[pd.Series, list[str]]:
        """Return text with None for missing, and notes on spellings that were taken for one."""
        usual: dict[str, str] = {}
        # Single letters, such as m and M, are often distinct codes.
        keys = [
            column_key(each) if len(each) > 1 else normalize("NFKC", each) for each in self._texts
        ]
        for index in np.argsort(-self._counts, kind="stable"):
            usual.setdefault(keys[index], self._texts[index])
        levels = [usual[key] for key in keys]
        pairs = zip(self._texts, levels, self._is_present, strict=True)
        merged = [
            f"{text!r} as {level!r}"
            for text, level, is_present in pairs
            if is_present and text != level
        ]
        notes = []
        if merged:
            ignored = listed(merged, 3)
            notes.append(f"In {self.name}, case, width and spacing are ignored: {ignored}.")
        present = list(compress(self._texts, self._is_present))
        amounts = list(filter(is_amount, present))
        if not self._is_literal and len(amounts) > max(2, 0.8 * len(present)):
            notes.append(
                f"{self.name} is read as text, although it holds amounts such as {amounts[0]!r}."
            )
        values = np.where(self._is_present, np.array(levels, dtype=object), None)  # type: ignore[call-overload]
        column = pd.Series(values.take(self._position), self._rows, dtype=object, name=self.name)
        if self._is_literal:
            return column, notes
        column, remarks = with_year_first(column)
        return column, notes + remarks

    def _cell(self, index: int) -> str:
        row = self._rows[(self._position == index).argmax()]
        return f"In column {self.name}, row {row}, {self._texts[index]!r}"


def _bare_number(text: str) -> str:
    """Strip a currency or percent sign, and spaces or apostrophes between thousands."""
    if isinstance(text, StoredNumber) and "." in text:
        # 1.125 becomes 1125e-3, which reads the same under either decimal mark.
        is_negative, digits, exponent = Decimal(text).as_tuple()
        return f"{'-' if is_negative else ''}{''.join(map(str, digits))}e{exponent}"
    if bracketed := _BRACKETED.fullmatch(_UNIT.sub(r"\1", text)):
        text = "-" + bracketed[1].strip()
    return _GROUP_SPACE.sub("", _UNIT.sub(r"\1", text.replace("\N{MINUS SIGN}", "-")))


def usual_mark(columns: list[TextColumn], separator: str) -> str | None:
    """Return the decimal mark that the numeric columns agree on, if they show one."""
    marks = {column.proven_mark for column in columns} - {None}
    # Where commas part the columns, a point is a decimal point unless some column disagrees.
    marks |= {"."} if separator == "," else set()
    return marks.pop() if len(marks) == 1 else None


def time_kind(column: pd.Series) -> str | None:
    """Return the kind of date or time that every cell of a text column holds, if there is one."""
    values = column.dropna().unique().tolist()
    kinds = set(map(kind_of_value, values))
    kind = kinds.pop() if len(kinds) == 1 else None
    return kind if kind and not np.isnan(seconds_of(values, kind)).any() else None


def with_year_first(column: pd.Series) -> tuple[pd.Series, list[str]]:
    """Respell a text column of dates with the year last; or return it with a note on why not.

    One day above 12, as in 25/03/2020, shows the order of day and month for the whole column.
    """
    texts = column.dropna().unique().tolist()
    if not texts or not all(map(has_year_last, texts)):
        return column, []
    in_digits = [match for text in texts if (match := re.match(r"(\d+)[-/.](\d+)", text))]
    is_day_first = any(int(match[1]) > 12 for match in in_digits)
    is_month_first = any(int(match[2]) > 12 for match in in_digits)
    dates = pd.to_datetime(texts, format="mixed", dayfirst=is_day_first, errors="coerce")
    has_centuries = all(re.search(r"\d{4}", text) for text in texts)
    if has_centuries and (not in_digits or is_day_first != is_month_first) and not dates.hasnans:
        spelled = dict(zip(texts, dates.astype(str), strict=True))
        return column.map(spelled).astype(object), []
    return column, [
        f"{column.name} is read as text: dates such as {texts[0]!r} are ambiguous or impossible. "
        "Write them with the year first."
    ]
