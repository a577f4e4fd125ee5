"""Categorical columns: their levels, and which of them a value is."""

import re
import unicodedata
from collections import Counter, defaultdict
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from arraywood._cart.trees import MAX_LEVELS, RARE
from arraywood._columns.spellings import MISSING_TEXTS, Spelling, Texts, is_marker, kind_of_value
from arraywood._columns.tables import distinct_values, is_ordered, python_values
from arraywood._utils.arrays import Array
from arraywood._utils.output import warn

#: If most of at least so many cells are unseen, in a column of at most so many levels, the
#: column has probably changed its spelling.
MIN_BATCH, _MAX_FIXED_LEVELS = 10, 12
_PLAIN_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?\s*", re.IGNORECASE)


def level_key(text: str) -> str:
    """Return what is left of a text without letter case, letter width and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def learn_levels(column: pd.Series, known: Array | None = None) -> Array:
    """Return the `known` levels followed by the column's other values, sorted."""
    found = distinct_values(column)[1]
    # From a large file, read_csv gives 0 in some rows and "0" in others.
    texts = Levels(np.array([each for each in found if isinstance(each, str)], object), column.name)
    found = [each for each in found if isinstance(each, str) or not texts.spells(each)]
    if known is not None:
        codes = Levels(known, column.name).codes_of(found)
        found = [value for value, code in zip(found, codes, strict=True) if code == RARE]
    try:
        found.sort(key=lambda level: (isinstance(level, str), level))
    except TypeError:
        found.sort(key=repr)
    return _checked(([] if known is None else known.tolist()) + found, column.name)


def ordered_levels(column: pd.Series) -> Array:
    """Return all the levels of an ordered category, also those that no row has."""
    return _checked(python_values(column.dtype.categories), column.name)


def _checked(levels: list[Any], name: Any) -> Array:
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(levels):,} levels, above the limit of {MAX_LEVELS:,}. "
            "If it identifies rows, drop it; otherwise group its rare levels."
        )
    return np.fromiter(levels, dtype=object, count=len(levels))


class Levels:
    """The levels of one fitted column. A level's code is its place among them."""

    def __init__(self, levels: Array, name: Any, *, ignores_case: bool = False) -> None:
        self._levels, self._name, self._ignores_case = levels, name, ignores_case

    def codes(self, column: pd.Series, handle_unknown: str) -> Array:
        """Return (rows,) codes: NaN for a missing cell, and `RARE` for an unseen level."""
        place, values = distinct_values(column)
        if column.dtype.kind == "f":
            self._refuse_rounded(values, column.dtype)
        codes = self.codes_of(values)
        self._report_unseen(codes == RARE, place, values, handle_unknown)
        return np.append(codes, np.nan)[place]

    def positions(self, column: pd.Series, handle_unknown: str) -> Array:
        """Return (rows,) places in the order of the levels.

        An unseen level lies between its neighbours, if its value or its own ordered dtype
        shows where; otherwise it is missing. Fitted on low < high, the "mid" of low < mid < high
        is at 0.5.
        """
        if is_ordered(column):
            place = column.cat.codes.to_numpy()
            values = python_values(column.dtype.categories)
        else:
            place, values = distinct_values(column)
        position = self.codes_of(values)
        unseen = position == RARE
        position[unseen] = np.nan
        if handle_unknown != "ignore":
            self._report_unseen(unseen, place, values, handle_unknown)
        if unseen.any():
            known = (~np.isnan(position)).nonzero()[0]
            amounts = _amounts([*values, *self._levels])
            if amounts is not None:
                new, old = np.split(amounts, [len(values)])
                position[unseen] = np.interp(new[unseen], np.sort(old), old.argsort())
            elif is_ordered(column) and len(known):
                position[unseen] = np.interp(unseen.nonzero()[0], known, position[known])
        if handle_unknown == "ignore":
            self._report_unseen(unseen & np.isnan(position), place, values, handle_unknown)
        return np.append(position, np.nan)[place]

    def plain_code(self, value: Any, takes_unseen: bool) -> float | None:
        """Return the code for a known text or small number or unseen text; else None."""
        if isinstance(value, str):
            if value in self._code_of:
                return float(self._code_of[value])
            is_plain = takes_unseen and type(value) is str and self._types == {str}
            return float(self._by_meaning(value)) if is_plain else None
        is_exact = isinstance(value, int) or (isinstance(value, float) and abs(value) < 2**11)
        return float(self._code_of[value]) if is_exact and value in self._code_of else None

    def _report_unseen(
        self, is_unseen: Array, place: Array, values: list[Any], action: str
    ) -> None:
        """Do what ``handle_unknown`` says, for the flagged (distinct,) values at (rows,) places."""
        if not is_unseen.any():
            return
        counts = np.bincount(place + 1, minlength=len(values) + 1)[1:]
        n_unseen, n_cells = counts[is_unseen].sum(), counts.sum()
        commonest = values[(counts * is_unseen).argmax()]
        said = f"Column {self._name!r} holds {commonest!r}, a level that fit never saw"
        if n_unseen and action == "error":
            raise ValueError(f"{said}, and handle_unknown='error'.")
        is_most = n_cells >= MIN_BATCH and 2 * n_unseen > n_cells
        if (n_unseen and action == "warn") or (
            is_most and 0 < len(self._levels) <= _MAX_FIXED_LEVELS
        ):
            seen = self._levels[:_MAX_FIXED_LEVELS].tolist()
            warn(f"{said}; {n_unseen:,} of its {n_cells:,} cells are unseen. The fit saw {seen}.")

    def spells(self, value: Any) -> bool:
        """Whether exactly one level means the same as a value."""
        if not len(self._levels):
            return False
        family, meaning = _meaning(value)
        return (
            family != "text" and len(self._codes_by_meaning.get(family, {}).get(meaning, [])) == 1
        )

    def codes_of(self, values: list[Any]) -> Array:
        """Return the (n,) codes of n distinct values."""
        code_of = self._code_of
        codes = [code_of[each] if each in code_of else self._by_meaning(each) for each in values]
        return np.array(codes, dtype=np.float64)

    @cached_property
    def _code_of(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self._levels)}

    @cached_property
    def _types(self) -> set[type]:
        return set(map(type, self._levels))

    @cached_property
    def _codes_by_meaning(self) -> dict[str, dict[Any, list[int]]]:
        codes: dict[str, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
        for code, level in enumerate(self._levels):
            family, meaning = _meaning(level)
            codes[family][meaning].append(code)
        return codes

    @cached_property
    def code_of_key(self) -> dict[str, int]:
        """The code for each `level_key` that exactly one level has."""
        texts = [each for each in self._levels if self._ignores_case and isinstance(each, str)]
        counts = Counter(keys := list(map(level_key, texts)))
        pairs = zip(keys, texts, strict=True)
        return {key: self._code_of[text] for key, text in pairs if counts[key] == 1}

    def _by_meaning(self, value: Any) -> float:
        """Return the code of a value that equals no level, but may be one in another dtype."""
        if isinstance(value, str) and value in MISSING_TEXTS:
            return np.nan
        if isinstance(value, str) and (key := level_key(value)) in self.code_of_key:
            return self.code_of_key[key]
        if not self._types or (self._types == {type(value)} and isinstance(value, str | int)):
            return RARE
        family, meaning = _meaning(value)
        alike = self._codes_by_meaning.get(family)
        if alike is None and isinstance(value, str) and is_marker(value):
            return np.nan
        if alike is None and not (isinstance(value, str) and str in self._types):
            raise ValueError(
                f"Column {self._name!r} holds values like {value!r}, "
                f"but the model was fitted on levels like {self._levels[0]!r}."
            )
        codes = (alike or {}).get(meaning, [])
        if isinstance(meaning, float) and family == "number":
            codes = [code for code in codes if _is_same_float(value, self._levels[code])]
        if len(codes) > 1:
            raise ValueError(
                f"In column {self._name!r}, {value!r} could be any of the levels "
                f"{self._levels[codes].tolist()}. Give the column the dtype that fit saw."
            )
        return codes[0] if codes else RARE

    def _refuse_rounded(self, values: list[float], dtype: Any) -> None:
        """Refuse floats too large to tell neighbouring whole numbers apart, for such levels."""
        largest_exact = 2 ** (np.finfo(getattr(dtype, "numpy_dtype", dtype)).nmant + 1)
        if float not in self._types and max(map(abs, values), default=0) >= largest_exact:
            raise ValueError(
                f"Column {self._name!r} is {dtype}, which cannot hold levels as large as "
                f"{max(values, key=abs):.0f} exactly. Give it the dtype that fit saw."
            )


def _meaning(value: Any) -> tuple[str, Any]:
    """Return a value's family, and a key that it keeps in any dtype.

    So 1, "1" and "1.0" are alike; and 0.1 in either precision; and a date and its ISO text.
    """
    if isinstance(value, pd.Period):
        value = str(value)
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str) and value.lower() in ("true", "false"):
        value = value.lower() == "true"
    if isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value):
        value = Decimal(value)
    if isinstance(value, Real | Decimal):
        number = float(value)
        if number.is_integer():
            return "number", int(value)  # type: ignore[arg-type]
        return "number", float(np.float32(number)) if abs(number) < 1e38 else number
    if kind := kind_of_value(value):
        return kind, Texts([value]).read(kind, Spelling())[0]
    return "text", str(value)


def _is_same_float(one: Any, other: Any) -> bool:
    """Whether two numbers that round to one float32 are equal, or one has been such a float32."""
    numbers = {float(one), float(other)}
    # Widening shows as a long tail of digits, as in 0.10000000149011612.
    is_widened = (float(np.float32(x)) == x and len(repr(x)) > 14 for x in numbers)
    return len(numbers) == 1 or any(is_widened)


def _amounts(values: list[Any]) -> Array | None:
    """Return the (n,) sizes of values that are all numbers, intervals or times; else None."""
    values = [value.mid if isinstance(value, pd.Interval) else value for value in values]
    if all(isinstance(value, Real) for value in values):
        return np.array(values, dtype=np.float64)
    kind, *others = set(map(kind_of_value, values))
    return Texts(values).read(kind, Spelling()) if kind and not others else None
