"""The one reader of columns: what a column holds, and its cells as numbers.

``docs/columns.md`` states the rules. The estimators, dicts and the command all come through here.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from arraywood._columns.spellings import (
    CURRENCY,
    TIME_KINDS,
    Amount,
    Spelling,
    Texts,
    amount_of,
    are_like_codes,
    as_seconds,
    has_other_unit,
    is_marker,
    possible_orders,
    time_format,
)
from arraywood._columns.tables import distinct_values, is_ordered
from arraywood._utils.arrays import Array
from arraywood._utils.output import warn

CATEGORICAL_KINDS = ("levels", "ordered")
KINDS = ("number", *CATEGORICAL_KINDS, *TIME_KINDS)
#: Up to this many distinct values may be codes, such as 1, 2 and 3+. More are measurements.
MAX_CODES = 30
#: A column holds numbers or dates if all but this share of its distinct values do.
_ODD_SHARE = 0.1
#: Two words that each fill so many cells among numbers may well mean different things.
_COMMON_WORD = 10
#: So many distinct values are enough to see that a column is plain text, or a date's order.
_SAMPLE = 500
_IF_LEVELS = "If it holds levels, give it the category dtype, or name it in categorical_features."
_DESCRIBED = {
    "number": "numbers",
    "date": "dates without a time zone",
    "zoned date": "dates with a time zone",
    "duration": "durations",
    "time of day": "times of day",
}


class AmbiguousColumnsError(ValueError):
    """Some columns could be read in more than one way. `problems` has a sentence for each."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        remedy = "Correct those cells, or convert the column with pd.to_numeric or pd.to_datetime."
        return "\n".join([*self.problems, f"{remedy} {_IF_LEVELS}"])


class Reading(NamedTuple):
    """A column's kind, its spelling if it was text, and its (rows,) values if it has no levels."""

    kind: str
    spelling: Spelling | None = None
    values: Array | None = None


def read_table(
    table: Sequence[pd.Series], usual_mark: str | None = ".", mark: str = "", date_order: str = ""
) -> list[Reading]:
    """Decide what each column holds, or raise one error that names all ambiguous ones.

    Unless the decimal `mark` is given, a column that does not show its own takes the one that the
    other columns and `usual_mark` agree on.
    """
    columns = [_reading_by_dtype(cells) or _TextColumn(cells) for cells in table]
    shown = {each.mark for each in columns if isinstance(each, _TextColumn)}
    readings, problems = [], []
    for each in columns:
        try:
            if isinstance(each, _TextColumn):
                marks = (shown if each.is_money_with_points else shown | {usual_mark}) - {None}
                agreed = marks.pop() if len(marks) == 1 else None
                each = each.learn(mark or each.mark or agreed, date_order)
            readings.append(each)
        except AmbiguousColumnsError as error:
            problems += error.problems
    if problems:
        raise AmbiguousColumnsError(problems)
    return readings


def read_cells(
    cells: pd.Series, kind: str, spelling: Spelling | None, handle_unknown: str = "ignore"
) -> Array:
    """Return the (rows,) numbers or seconds of a column of a known kind; NaN for missing cells.

    Dates count from the start of 1970, in UTC if they have a time zone.
    """
    if cells.dtype.kind not in "fiubcMm":
        return _TextColumn(cells).read(kind, spelling, handle_unknown)
    found = _reading_by_dtype(cells)
    if found and found.kind == kind and found.values is not None:
        return found.values
    if cells.isna().all():
        return np.full(len(cells), np.nan)
    raise ValueError(f"Column {cells.name!r} must hold {_DESCRIBED[kind]}, not {cells.dtype}.")


def _reading_by_dtype(cells: pd.Series) -> Reading | None:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = cells.dtype.categories
        if is_ordered(cells) and levels.dtype.kind in "fiu" and levels.is_monotonic_increasing:
            return _reading_by_dtype(cells.astype(np.float64))
        return Reading("ordered" if is_ordered(cells) else "levels")
    if cells.dtype.kind == "c":
        raise ValueError(f"Column {cells.name!r} must hold numbers, not {cells.dtype}.")
    if cells.dtype.kind in "fiub":
        return Reading("number", None, _finite(cells.to_numpy(np.float64, na_value=np.nan), cells))
    if cells.dtype.kind == "M" and cells.dt.tz:
        return Reading("zoned date", None, as_seconds(cells.dt.tz_convert(None).to_numpy()))
    kind = {"M": "date", "m": "duration"}.get(cells.dtype.kind)
    return Reading(kind, None, as_seconds(cells.to_numpy())) if kind else None


def _finite(numbers: Array, cells: pd.Series) -> Array:
    if np.isinf(numbers).any():
        row = cells.index[np.isinf(numbers).argmax()]
        raise ValueError(f"Column {cells.name!r} contains infinity, in row {row}.")
    return numbers


class _TextColumn:
    """A column of text or of other objects, worked on through its distinct values and shapes."""

    def __init__(self, cells: pd.Series) -> None:
        self._cells = cells
        self._rows, self._values = distinct_values(cells)
        self._texts = Texts.of(self._values)
        self._sample = Texts.of(self._values[:: 1 + len(self._values) // _SAMPLE])
        self._is_few = len(self._values) <= MAX_CODES

    def _holds(self, read_shape: Callable[[str], Any]) -> bool:
        """Whether the values are of a kind, but for markers and, among many, some odd ones."""
        for texts, odd_share in (self._sample, 0.5), (self._texts, _ODD_SHARE):
            is_marked, fits = (list(map(test, texts.shapes)) for test in (is_marker, read_shape))
            n_fitting = texts.counts @ list(map(bool, fits))
            n_odd = len(texts.place) - n_fitting - texts.counts @ is_marked
            if not n_fitting or n_odd > (n_fitting > MAX_CODES) * max(
                2, odd_share * len(texts.place)
            ):
                return False
        return True

    @cached_property
    def _amounts(self) -> dict[str, Amount]:
        """The amount that each shape spells; none at all unless the column holds amounts."""
        if not self._holds(amount_of):
            return {}
        found = {shape: each for shape in self._texts.shapes if (each := amount_of(shape))}
        whole = [each.number for each in found.values() if not each.has_unit_after_or_sign]
        if any(re.fullmatch(r"0\d+|\d{16,}", number) for number in whole):
            return {}
        # Letters, as in C1042 or seat 12B, belong to a code, unless the numbers show otherwise.
        has_marks = any(
            len(each.number) > len(re.sub(r"\W", "", each.number)) for each in found.values()
        )
        letters = {
            each.unit for each in found.values() if re.fullmatch(r"[a-z]#|#[a-z]", each.unit)
        }
        codes = (
            letters if len(letters) > 1 and (not has_marks or "#" not in min(letters)[0]) else set()
        )
        for shape, each in found.items():
            is_like_money = 2 <= len(each.before) <= 3 and (" " in shape or not self._is_few)
            is_uneven = len(set(map(len, whole))) > 1
            if re.fullmatch(r"\w+#.*", each.unit) and not (
                has_marks or (is_like_money and is_uneven)
            ):
                codes.add(each.unit)
        found = {shape: each for shape, each in found.items() if each.unit not in codes}
        return found if self._holds(found.get) else {}

    def _counted(self, key: Callable[[Amount], str]) -> Counter[str]:
        """Count the distinct amounts other than zero by some property."""
        counts = Counter[str]()
        for shape, count in zip(self._texts.shapes, self._texts.counts.tolist(), strict=True):
            if (amount := self._amounts.get(shape)) and amount.number.strip("0.,"):
                counts[key(amount)] += count
        return counts

    @property
    def mark(self) -> str | None:
        """The decimal mark that more of the column's numbers need than the other."""
        counts = self._counted(lambda amount: amount.marks)
        return None if counts["."] == counts[","] else max(".,", key=counts.__getitem__)

    @property
    def is_money_with_points(self) -> bool:
        """Whether a point may part thousands in spite of the usual mark, as in 1.200 euros."""
        return any(
            "." in each.number and each.unit != "$#" and re.search(CURRENCY, each.unit)
            for each in self._amounts.values()
        )

    def learn(self, mark: str | None, date_order: str) -> Reading:
        """Return what the column holds, or raise AmbiguousColumnsError."""
        texts = [each for each in self._values if isinstance(each, str)]
        if self._values and all(isinstance(each, Real | Decimal) for each in self._values):
            return Reading("number", None, self.read("number", None))
        kind, spelling = self._as_numbers(mark) or self._as_times(date_order) or ("levels", None)
        if spelling is None:
            return Reading(kind)
        values = self._texts.read(kind, spelling)
        if kind == "number" and self._is_few:
            # Reading them must not merge two codes, such as 3.1 and 3.10.
            numbers = pd.Series(values, self._texts.texts)[
                [isinstance(v, str) for v in self._values]
            ]
            if numbers.nunique() < numbers.dropna().index.nunique():
                return Reading("levels")
        spelling = spelling._replace(markers=self._markers(values, kind))
        return Reading(kind, spelling if texts else None, self._by_row(values))

    def _markers(self, values: Array, kind: str) -> tuple[str, ...]:
        """Return the words among (distinct,) values that could not be read, or refuse the cells."""
        sizes = np.bincount(self._rows + 1)[1:]
        words, place = Counter[str](), {}
        for index in np.isnan(values).nonzero()[0].tolist():
            if re.search(r"\d", text := self._texts.texts[index].lower()):
                self._refuse(index, f"cannot be read like the other {_DESCRIBED[kind]}")
            if not is_marker(text):
                words[text] += sizes[index]
                place[text] = index
        common = [place[word] for word, size in words.items() if size >= _COMMON_WORD]
        if len(common) > 1:
            merged = f"and {self._values[common[0]]!r} would both become missing cells"
            self._refuse(common[1], f"{merged}, among the {_DESCRIBED[kind]}")
        return tuple(sorted(words))

    def _as_numbers(self, mark: str | None) -> tuple[str, Spelling] | None:
        amounts, units = self._amounts, self._counted(lambda amount: amount.unit)
        is_bound = {bool(re.search(r"[<>~\u2264\u2265]|\d\+", shape)) for shape in amounts}
        if not amounts or (self._is_few and len(is_bound) > 1):
            return None
        signed = [unit for unit in units if re.search(f"%|{CURRENCY}", unit)]
        unit = max(signed or units or ["#"], key=units.__getitem__)
        may_be_codes = self._is_few and 2 * len(self._values) <= len(self._cells) and not signed
        if others := [shape for shape, each in amounts.items() if not each.is_in(unit)]:
            if may_be_codes or max(units.values()) < units.total() / 3:
                return None
            own = next(shape for shape, each in amounts.items() if each.unit == unit)
            usual, odd = sorted([own, others[0]], key=lambda shape: -units[amounts[shape].unit])
            example = self._values[self._texts.first_of(usual)]
            self._refuse(self._texts.first_of(odd), f"has another unit than {example!r}")
        for shape, each in amounts.items():
            if mark is None and re.search("[.,]", each.number):
                self._refuse(self._texts.first_of(shape), "could have decimals or thousands")
        return "number", Spelling(unit, mark or ".", may_be_codes=may_be_codes)

    def _as_times(self, date_order: str) -> tuple[str, Spelling] | None:
        if not self._holds(time_format) or are_like_codes(self._sample.texts):
            return None
        kinds = Counter(found[0] for found in map(time_format, self._sample.shapes) if found)
        kind = max(kinds, key=kinds.__getitem__)
        orders = [date_order] if date_order else possible_orders(self._sample.texts)
        for texts in self._sample, self._texts:
            read = {order: texts.read(kind, Spelling(date_order=order)) for order in orders}
            n_unread = {order: np.isnan(each).sum() for order, each in read.items()}
            orders = [order for order in orders if n_unread[order] == min(n_unread.values())]
            if n_unread[orders[0]] > len(texts.place) / 2:
                return None
            if len(orders) == 1:
                return kind, Spelling(date_order=orders[0])
        if (differs := np.abs(read[orders[0]] - read[orders[-1]]) > 0).any():
            self._refuse(differs.argmax(), "does not show which of its numbers is the day")
        return kind, Spelling(date_order=orders[0])

    def read(self, kind: str, spelling: Spelling | None, handle_unknown: str = "ignore") -> Array:
        """Return the (rows,) values, by what a fit has learnt."""
        values, odd = self._texts.read(kind, spelling or Spelling()), None
        markers = set(spelling.markers if spelling else ())
        for index in np.isnan(values).nonzero()[0].tolist():
            value, text = self._values[index], self._texts.texts[index]
            said = f"Column {self._cells.name!r} must hold {_DESCRIBED[kind]}, but holds {value!r}"
            if kind == "number" and isinstance(value, Real | Decimal):
                values[index] = float(text)
            elif is_marker(text) or text.lower() in markers:
                continue
            elif spelling is None or not isinstance(value, str):
                raise ValueError(f"{said}. {_IF_LEVELS}" if kind == "number" else f"{said}.")
            elif kind == "number" and has_other_unit(text, spelling):
                raise ValueError(
                    f"{said}, in another unit than {spelling.unit.replace('#', '12')}."
                )
            else:
                odd = f"{said}, which is not spelled as in training."
        if odd and handle_unknown == "error":
            raise ValueError(odd)
        # Other rows of the same table could have made the column levels, so a fold must not fail.
        if odd:
            warn(f"{odd} It is taken for a missing cell.")
        return self._by_row(values)

    def _by_row(self, values: Array) -> Array:
        return _finite(np.append(values, np.nan).take(self._rows), self._cells)

    def _refuse(self, index: Any, cause: str) -> NoReturn:
        row = self._cells.index[(self._rows == index).argmax()]
        cell = f"Column {self._cells.name!r}, row {row}: {self._values[index]!r}"
        raise AmbiguousColumnsError([f"{cell} {cause}."])
