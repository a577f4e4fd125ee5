"""From text cells to numbers, levels and missing values."""

import re

import numpy as np
import pandas as pd

from arraywood.cli._errors import InputError

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"}
_UNIT = re.compile(r"^([+-]?)[$€£¥]\s*|\s*[%$€£¥]$")
_GROUP_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class Column:
    """The cells of one column, worked on through its distinct values.

    With `literal`, only an empty cell is missing, so that NA can stand for North America.
    """

    def __init__(self, cells: pd.Series, *, literal: bool) -> None:
        self.name, self._rows = str(cells.name), cells.index
        self._position, distinct = pd.factorize(cells)
        self._texts: list[str] = distinct.tolist()
        self._counts = np.bincount(self._position)
        missing = {""} if literal else _MISSING
        self._is_present = np.array([text.casefold() not in missing for text in self._texts])
        self._digits = [_bare_number(text) for text in self._texts]
        self._fits = {
            mark: np.array([pattern.fullmatch(text) is not None for text in self._digits])
            for mark, pattern in _NUMBER.items()
        }

    @property
    def looks_numeric(self) -> bool:
        """Whether the column holds numbers, perhaps with some odd cells."""
        is_number = self._fits["."] | self._fits[","]
        others = self._is_present & ~is_number
        # One placeholder, such as "?", may fill most of a column of numbers.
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

    def as_numbers(self, mark: str | None, usual_mark: str | None) -> pd.Series:
        """Return floats, reading decimals by `mark`, the column's own evidence, or `usual_mark`."""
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
                "Correct or empty the cell, or name the column in --text or --drop."
            )
        return pd.Series(values.take(self._position), self._rows, name=self.name)

    def as_text(self) -> tuple[pd.Series, list[str]]:
        """Return text with None for missing, and notes on spellings that were taken for one."""
        usual: dict[str, str] = {}
        for index in np.argsort(-self._counts, kind="stable"):
            usual.setdefault(self._texts[index].casefold(), self._texts[index])
        # Single letters, such as m and M, are often distinct codes.
        levels = [usual[text.casefold()] if len(text) > 1 else text for text in self._texts]
        changed = [
            pair
            for pair in zip(self._texts, levels, self._is_present, strict=True)
            if pair[2] and pair[0] != pair[1]
        ]
        notes = [
            f"In {self.name}, letter case is ignored: {a!r} is read as {b!r}."
            for a, b, _ in changed[:1]
        ]
        values = np.where(self._is_present, np.array(levels, dtype=object), None)  # type: ignore[call-overload]
        return pd.Series(
            values.take(self._position), self._rows, dtype=object, name=self.name
        ), notes

    def _cell(self, index: int) -> str:
        row = self._rows[(self._position == index).argmax()]
        return f"In column {self.name}, row {row}, {self._texts[index]!r}"


def _bare_number(text: str) -> str:
    """Strip a currency or percent sign, and spaces or apostrophes between thousands."""
    return _GROUP_SPACE.sub("", _UNIT.sub(r"\1", text.replace("\N{MINUS SIGN}", "-")))


def usual_mark(columns: list[Column], separator: str) -> str | None:
    """Return the decimal mark that the numeric columns agree on, if they show one."""
    marks = {column.proven_mark for column in columns} - {None}
    # Where commas part the columns, a point is a decimal point unless some column disagrees.
    marks |= {"."} if separator == "," else set()
    return marks.pop() if len(marks) == 1 else None
