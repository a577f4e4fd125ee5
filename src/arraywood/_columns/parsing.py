"""The one reader of columns, for the estimators, dicts and the command: what each holds.

Text is read as numbers or dates only if every cell fits one spelling, and all spellings that fit
agree. Otherwise it is refused, with the cell and the cause. Codes and other text are levels.
"""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from arraywood._cart.levels import FEW_LEVELS
from arraywood._columns import spellings
from arraywood._columns.calendar import YEAR, part_of
from arraywood._columns.spellings import Spelling, Texts, is_marker, time_format
from arraywood._columns.tables import distinct_values, is_ordered
from arraywood._utils.arrays import Array
from arraywood._utils.output import warn

CATEGORICAL_KINDS = ("levels", "ordered")
KINDS = ("number", *CATEGORICAL_KINDS, *spellings.TIME_KINDS)
#: Up to this many distinct values may be codes, such as 1, 2 and 3+. More are measurements.
MAX_CODES = 30
#: Two words that each fill so many cells among numbers may well mean different things.
_COMMON_WORD = 10
#: So many distinct values are enough to see that a column is plain text, or a date's order.
_SAMPLE = 1000
#: Years of two digits are taken to begin here. The last ten of those hundred are as likely to be
#: births as to be plans.
_FIRST_YEAR, _FIRST_DOUBTFUL_YEAR = 1940, 2030
_SPAN = 27.5 * 365 * 86_400
_PARTIAL = rf"(?i)^(\d\d?\W{spellings.MONTH}|{spellings.MONTH}\W\d\d?)$"
_STOPWATCH = r"^\d+(:\d\d){1,2}(\.\d+)?$"
#: What to do about a column {x}, in one line of pandas.
_IF_LEVELS = "If it holds levels, give it the category dtype: {x} = {x}.astype('category')"
_IF_ODD = "Correct such cells, or empty them: {x} = {x}.replace({{{cell!r}: None}})"
_IF_UNITS = (
    "Convert such cells, or part the numbers from their units: X['unit'], {x} = "
    r"{x}.str.replace(r'[-\d.,]', '', regex=True), {x}.str.replace(r'[^-\d.,]', '', regex=True)"
)
_IF_OPEN = (
    r"For thousands, drop the mark: {x} = {x}.str.replace(r'[.,](\d\d\d)', r'\1', regex=True)"
    "\n    For decimals, add a fourth: "
    r"{x} = {x}.str.replace(r'([.,]\d\d\d)', r'\g<1>0', regex=True)"
)
_IF_DATES = "Give its format, such as: {x} = pd.to_datetime({x}, format=%r)"
_IF_DURATIONS = (
    "For durations, count in their last unit: {x} = {x}.str.split(':').map(lambda parts: "
    "sum(float(n) * 60**i for i, n in enumerate(parts[::-1])), na_action='ignore')"
)
_IF_SHORT_YEARS = (
    "For years up to this one: {x} = (d := pd.to_datetime({x}, format=%(format)r))"
    ".mask(d.dt.year > pd.Timestamp.now().year, d - pd.DateOffset(years=100))"
    "\n    For years from 1969 to 2068: {x} = pd.to_datetime({x}, format=%(format)r)"
)
_DESCRIBED = {
    "number": "numbers",
    "date": "dates without a time zone",
    "zoned date": "dates with a time zone",
    "duration": "durations",
    "time of day": "times of day",
}


class AmbiguousColumnsError(ValueError):
    """Some columns cannot be read for certain. Each argument is a problem and its remedy."""

    def __str__(self) -> str:
        lines = [f"{problem}\n    {remedy}" for problem, remedy in self.args]
        return "\n".join([*lines, _IF_LEVELS.format(x="X[name]")])


class Reading(NamedTuple):
    """A column's kind, its spelling if it was text, and its (rows,) values if it has no levels."""

    kind: str
    spelling: Spelling | None = None
    values: Array | None = None


def read_table(
    table: Sequence[pd.Series], usual_mark: str = "", mark: str = "", date_order: str = ""
) -> list[Reading]:
    """Decide what each column holds, or raise one error that names all ambiguous ones.

    `mark` and `date_order` are the user's. `usual_mark` is what the kind of file suggests.
    """
    columns = [_reading_by_dtype(cells) or _TextColumn(cells) for cells in table]
    shown = {usual_mark, *(each.mark for each in columns if isinstance(each, _TextColumn))} - {""}
    has_floats = any(each.dtype.kind == "f" for each in table)
    given = Spelling("#", mark, date_order, first_year=_FIRST_YEAR)
    readings, problems = [], list[tuple[str, str]]()
    for each in columns:
        try:
            if isinstance(each, _TextColumn):
                each = each.learn(given, shown, has_floats)
            readings.append(each)
        except AmbiguousColumnsError as error:
            problems += error.args
    if problems:
        raise AmbiguousColumnsError(*problems)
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
    kind = {"M": "date", "m": "duration"}.get(cells.dtype.kind)
    if kind == "date" and cells.dt.tz:
        kind, cells = "zoned date", cells.dt.tz_convert(None)
    return Reading(kind, None, spellings.as_seconds(cells.to_numpy())) if kind else None


def _finite(numbers: Array, cells: pd.Series) -> Array:
    if np.isinf(numbers).any():
        row = cells.index[np.isinf(numbers).argmax()]
        raise ValueError(f"Column {cells.name!r} contains infinity, in row {row}.")
    return numbers


class _TextColumn:
    """A column of text or of other objects, worked on through its distinct values and shapes."""

    def __init__(self, cells: pd.Series) -> None:
        self._cells, self._code = cells, f"X[{cells.name!r}]"
        self._rows, self._values = distinct_values(cells)
        sample = self._values[:: 1 + len(self._values) // _SAMPLE]
        self._sample = Texts([each for each in sample if not is_marker(str(each))] or [""])
        self._is_few = len(self._values) <= MAX_CODES
        self._may_be_codes = self._is_few and 2 * len(self._values) <= len(cells)

    @cached_property
    def _texts(self) -> Texts:
        return Texts(self._values)

    @property
    def mark(self) -> str:
        """The decimal mark, if most of the numbers that have marks fit that one alone."""
        marks = self._sample.amounts(lambda each: each.marks)[self._sample.match("[.,]")]
        shown = (mark for mark in ".," if 2 * np.count_nonzero(marks == mark) > len(marks))
        return next(shown, "") if self._sample.match(r"^\W*\d").mean() > 0.5 else ""

    def learn(self, given: Spelling, shown: set[str], has_floats: bool) -> Reading:
        """Return what the column holds, given the decimal marks that its table has `shown`."""
        if self._values and all(isinstance(each, Real | Decimal) for each in self._values):
            return Reading("number", None, self.read("number", None))
        if self._holds_numbers():
            kind, (spelling, values) = "number", self._numbers(given, shown, has_floats)
        elif kind := self._kind_of_times(given):
            order = given.date_order or self._date_order(self._sample.readings(kind, given))
            spelling = given._replace(date_order=order, may_be_codes=self._may_be_codes)
            values = self._texts.read(kind, spelling)
            spelling = spelling._replace(first_year=self._first_year(values, order))
        else:
            return Reading("levels")
        is_unread = np.isnan(values) & ~self._texts.each(is_marker)
        is_odd = (is_unread & self._texts.match(r"\d")) | self._texts.match(r"^0\d+$")
        if is_odd.any() and not spelling.may_be_codes:
            others = "dates" if kind == "date" else _DESCRIBED[kind]
            more = f", and nor can {is_odd.sum() - 1:,} more values" if is_odd.sum() > 1 else ""
            self._refuse(is_odd, f"cannot be read like the other {others}{more}")
        if self._is_few and (is_unread.any() or (kind == "number" and self._would_merge(values))):
            return Reading("levels")
        spelling = spelling._replace(markers=self._missing_words(is_unread, kind))
        has_text = any(isinstance(each, str) for each in self._values)
        return Reading(kind, spelling if has_text else None, self._by_row(values))

    def _would_merge(self, values: Array) -> bool:
        """Whether (distinct,) numbers lose what tells codes apart: 3.1 and 3.10, or 2 and 2+."""
        is_text = [isinstance(each, str) and not is_marker(each) for each in self._values]
        numbers = pd.Series(values, self._texts.texts)[is_text]
        has_bounds = self._texts.match(r"[<>~\u2264\u2265]|\d\+").any()
        return bool(has_bounds or numbers.nunique() < numbers.index.nunique())

    def _missing_words(self, is_word: Array, kind: str) -> tuple[str, ...]:
        """Return the flagged (distinct,) words, unless two common ones would become the same."""
        cells = self._rows[np.append(is_word, False)[self._rows]].tolist()
        words = Counter(self._texts.texts[index].lower() for index in cells)
        if len(common := [word for word, count in words.items() if count >= _COMMON_WORD]) > 1:
            cause = f"and {common[0]!r} would both become missing, among the {_DESCRIBED[kind]}"
            self._refuse(np.char.lower(self._texts.texts) == common[1], cause)
        return tuple(sorted(words))

    @cached_property
    def _units(self) -> Counter[str]:
        return Counter(filter(None, self._sample.amounts(lambda a: a.number and a.unit).tolist()))

    def _holds_numbers(self) -> bool:
        """Whether the cells are meant as numbers, however well they are spelled."""
        share = self._sample.amounts(lambda each: each.number != "").mean()
        if share <= 0.5 or 3 * max(self._units.values()) < self._units.total():
            return False
        is_code = self._texts.amounts(lambda each: each.is_code)
        # The same capitals after every number, as in 220V, are a unit.
        if re.fullmatch(r"#\w+", " ".join({unit.lower() for unit in self._units})):
            is_code[:] = False
        # Bare whole numbers could be IDs. Decimals or a unit show a measurement.
        is_measured = self._texts.amounts(lambda a: a.unit != "#" or bool(a.number.strip("09")))
        is_measured &= ~is_code
        are_most_numbers = share >= 0.9 or is_measured.mean() > 0.5
        return bool(are_most_numbers and is_code.sum() <= is_measured.sum())

    def _numbers(self, given: Spelling, shown: set[str], floats: bool) -> tuple[Spelling, Array]:
        """Find the commonest unit and the decimal mark, and read by those. Refuse other units."""
        signed = [unit for unit in self._units if re.search(f"%|{spellings.MONEY}", unit)]
        unit = max(signed or self._units, key=self._units.__getitem__)
        differ_in_case = len({each.lower() for each in self._units}) < len(self._units)
        may_be_codes = self._may_be_codes and not (signed or differ_in_case)
        spelling = given._replace(unit=unit, may_be_codes=may_be_codes)
        readings = self._texts.readings("number", spelling)
        is_other = self._texts.amounts(lambda each: each.is_other_unit(spelling))
        is_other &= np.isnan([*readings.values()]).all(axis=0) & (not may_be_codes)
        is_own = self._texts.amounts(lambda each: bool(each.number) and each.unit == unit)
        self._refuse_rarer(is_own, is_other, "has another unit than", _IF_UNITS)
        # Had the table's floats been read with a decimal comma, bare numbers would have been too.
        if re.search(spellings.POINT_MONEY, unit) or (floats and unit == "#"):
            shown = shown | {"."}
        usual_mark = "".join(shown) if len(shown) == 1 else ""
        mark = self._decimal_mark(readings, usual_mark, unit) if len(readings) > 1 else usual_mark
        mark = given.decimal or mark
        return spelling._replace(decimal=mark), readings[mark if mark in readings else "."]

    def _decimal_mark(self, readings: dict[str, Array], usual_mark: str, unit: str) -> str:
        """Return the mark that most cells fit. An *open* cell, such as 1.200, fits both."""
        n_read = {mark: np.isfinite(values).sum() for mark, values in readings.items()}
        only_mark = "" if n_read["."] == n_read[","] else max(n_read, key=n_read.__getitem__)
        smaller, larger = np.sort(np.abs([*readings.values()]), axis=0)
        is_open = smaller < larger
        is_padded = np.where(is_open, larger, 1) % 10 == 0
        is_sure = ~is_open & self._texts.match(r"\d")
        # A point beside a unit is often for thousands, and so is a comma in bare, round numbers.
        is_suspect = {".": unit != "#", ",": unit == "#" and is_padded[is_open].all()}

        def is_doubtful(mark: str) -> bool:
            # Whoever writes 1.2 as 1.200 also writes 850.000 and 1.500, and not 850 or 1.5.
            has_three = self._texts.match(rf"[{mark}]\d\d\d")
            needs_proof = is_sure.any() or is_suspect[mark]
            return needs_proof and has_three[is_padded].any() and not has_three[is_sure].any()

        if only_mark and only_mark != usual_mark and is_doubtful(only_mark):
            self._refuse_rarer(is_open, is_sure & self._texts.match("[.,]"), "is not spelled like")
        # In 950 beside 1,200, the comma is for thousands. A point is never taken for those.
        mark = only_mark or usual_mark or ("." if is_doubtful(",") else "")
        if is_open.any() and not only_mark and (not mark or is_doubtful(mark)):
            self._refuse(is_open, "could have decimals or thousands", _IF_OPEN)
        return mark

    def _kind_of_times(self, given: Spelling) -> str:
        """Return the kind of dates or times that most cells are meant as, or ""."""
        if self._sample.match(_PARTIAL).mean() > 0.5 and not self._may_be_codes:
            self._refuse(self._texts.match(_PARTIAL), "lacks a day or a year", _IF_DATES % "%b-%y")
        kinds = Counter(kind for kind, _ in map(time_format, self._sample.shapes) if kind)
        kind = max(kinds, key=kinds.__getitem__, default="")
        fits = np.isfinite([*self._sample.readings(kind, given).values()]).any(axis=0)
        if _are_codes(self._sample.texts):
            return ""
        is_timed = self._sample.match(_STOPWATCH)
        if is_timed.mean() > 0.5 and (is_timed & ~fits).sum() > 1 and not self._may_be_codes:
            cell = self._sample.texts[(is_timed & ~fits).argmax()]
            self._refuse(np.equal(self._texts.texts, cell), "is no time of day", _IF_DURATIONS)
        return kind if fits.mean() > 0.5 else ""

    def _date_order(self, readings: dict[str, Array]) -> str:
        """Return the order that the sample's readings show for certain; "" if they all agree."""
        # Days run from 1 to 31. Taken for years, they would span a long time.
        is_short = {o: np.fmax.reduce(s) - np.fmin.reduce(s) < _SPAN for o, s in readings.items()}
        order = max(readings, key=lambda o: (np.isfinite(readings[o]).sum(), is_short[o]))
        differences = {rival: np.abs(readings[order] - readings[rival]) > 0 for rival in readings}
        for rival, differs in differences.items():
            # One slip of the pen among many cells must not turn all the others round.
            n_against = (np.isnan(readings[rival]) & np.isfinite(readings[order])).sum()
            if differs.sum() > MAX_CODES * n_against and is_short[rival] >= is_short[order]:
                cell = self._sample.texts[differs.argmax()]
                remedy = _IF_DATES % time_format(Texts([cell]).shapes[0], order)[1]
                cause = "does not show which of its numbers is the day"
                self._refuse(np.equal(self._texts.texts, cell), cause, remedy)
        if not np.any([*differences.values()]):
            # No cell has two readings. Still, 13/02/2020 shows the order to later cells.
            fits = np.isfinite([*readings.values()])
            reads_all = (fits == fits.any(axis=0)).all(axis=1)
            return order if reads_all.sum() == 1 else ""
        # Dates that look different may come from another source, with another order.
        layouts = self._texts.each(_layout)
        is_usual = layouts == Counter(filter(None, layouts)).most_common()[0][0]
        self._refuse_rarer(is_usual, ~is_usual & (layouts != ""), "may have another order than")
        return order

    def _first_year(self, seconds: Array, order: str) -> int | None:
        """Return the start of the century around the (distinct,) dates with years of two digits."""
        formats = self._texts.each(lambda shape: time_format(shape, order or "dmy")[1])
        is_short = (np.char.find(formats, "%y") >= 0) & np.isfinite(seconds)
        if not is_short.any():
            return None
        year = np.where(is_short, part_of(seconds, YEAR), np.nan)
        years = np.unique(year[is_short]).astype(int)
        # The longest run of years that no cell has is where the column most likely begins and ends.
        gaps = np.diff(years, append=years[0] + 100)
        if years[-1] >= _FIRST_DOUBTFUL_YEAR or gaps[-1] < gaps.max():
            doubtful = years[-1] if years[-1] >= 2000 else years[0]
            cause = f"could be in 19{doubtful % 100:02} or 20{doubtful % 100:02}"
            remedy = _IF_SHORT_YEARS % {"format": str(formats[year == doubtful][0])}
            self._refuse(year == doubtful, cause, remedy)
        return max(int(years[0] + years[-1]) // 2 - 49, 1901)

    def read(self, kind: str, spelling: Spelling | None, handle_unknown: str = "ignore") -> Array:
        """Return the (rows,) values, by what a fit has learnt."""
        if not self._values:
            return np.full(len(self._rows), np.nan)
        known, odd = spelling or Spelling(), None
        values = self._texts.read(kind, known)
        is_other_unit = self._texts.amounts(lambda a: a.is_other_unit(known) and not a.is_code)
        for index in np.isnan(values).nonzero()[0].tolist():
            value, text = self._values[index], self._texts.texts[index]
            said = f"Column {self._cells.name!r} must hold {_DESCRIBED[kind]}, but holds {value!r}"
            if kind == "number" and isinstance(value, Real | Decimal):
                values[index] = float(text)
            elif is_marker(text) or text.lower() in known.markers:
                continue
            elif spelling is None or not isinstance(value, str):
                advice = f" {_IF_LEVELS.format(x=self._code)}, before the fit." * (kind == "number")
                raise ValueError(f"{said}.{advice}")
            elif kind == "number" and is_other_unit[index] and not spelling.may_be_codes:
                raise ValueError(f"{said}, in another unit than {spelling.unit.replace('#', '1')}.")
            elif handle_unknown == "error":
                raise ValueError(f"{said}, which is not spelled as in training.")
            else:
                odd = said
        # Other rows of the same table could have made the column levels, so a fold must not fail.
        if odd:
            warn(f"{odd}, which is not spelled as in training. It is taken for a missing cell.")
        return self._by_row(values)

    def _by_row(self, values: Array) -> Array:
        return _finite(np.append(values, np.nan).take(self._rows), self._cells)

    def _refuse_rarer(self, some: Array, others: Array, cause: str, remedy: str = _IF_ODD) -> None:
        """If two kinds of (distinct,) values both occur, refuse the column for the rarer."""
        rare, usual = sorted([others, some], key=np.count_nonzero)
        if rare.any():
            self._refuse(rare, f"{cause} {self._values[usual.argmax()]!r}", remedy)

    def _refuse(self, flags: Array, cause: str, remedy: str = _IF_ODD) -> NoReturn:
        """Refuse the column for the first of its flagged (distinct,) values."""
        row = self._cells.index[(self._rows == flags.argmax()).argmax()]
        cell = self._values[flags.argmax()]
        problem = f"Column {self._cells.name!r}, row {row}: {cell!r} {cause}."
        raise AmbiguousColumnsError((problem, remedy.format(x=self._code, cell=cell)))


def _layout(shape: str) -> str:
    """Return a date's format without its time, if that depends on the order; else ""."""
    formats = {time_format(shape, order)[1] for order in spellings.DATE_ORDERS} - {""}
    return re.sub(r"\W*T?%[HI].*", "", min(formats)) if len(formats) > 1 else ""


def _are_codes(texts: list[str]) -> bool:
    """Whether texts that could be times are seasons, such as 2008-09, or a few ratios like 1:10."""
    seasons = [re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", text) for text in texts]
    are_seasons = all(each and (int(each[1]) + 1) % 100 == int(each[2]) for each in seasons)
    return are_seasons or (len(texts) <= FEW_LEVELS and max(map(len, texts)) <= 5)
