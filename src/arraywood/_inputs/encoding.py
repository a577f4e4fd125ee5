"""How a fitted model turns the columns of a table into numbers."""

from math import isnan
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from arraywood._arrays import Array
from arraywood._inputs.kinds import column_kinds
from arraywood._inputs.levels import Levels, is_ordered, learn_levels, ordered_levels
from arraywood._inputs.numbers import read_numbers
from arraywood._inputs.times import plain_seconds, read_seconds

#: An ordered category is "cut" in its order, or else is plain levels. Those of another category
#: are sorted, or stay as they are "declared".
Order = Literal["cut", "sorted", "declared"]


class Encoding:
    """Each column's kind, and its levels if it is categorical."""

    def __init__(self, kinds: list[str], categories: list[Array | None] | None) -> None:
        self.kinds = kinds
        self.categories = categories or [None] * len(kinds)
        self._levels: dict[int, Levels] = {}

    @classmethod
    def learn(cls, columns: list[pd.Series], categorical_features: Any, *, order: Order) -> Self:
        """Return the encoding of training columns."""
        seen_as = [c.cat.as_unordered() if is_ordered(c) and order != "cut" else c for c in columns]
        kinds = column_kinds(seen_as, categorical_features)
        return cls(kinds, [_categories(*each, order) for each in zip(columns, kinds, strict=True)])

    def extended(self, columns: list[pd.Series]) -> Self:
        """Return the encoding with the new levels of more training columns. Codes are kept."""
        categories = [
            learn_levels(column, known) if kind == "levels" else known
            for column, kind, known in zip(columns, self.kinds, self.categories, strict=True)
        ]
        return type(self)(self.kinds, categories)

    def encode(self, columns: list[pd.Series], *, refuses_unseen: bool = False) -> Array:
        """Return a (rows, features) float64 matrix of numbers, codes and seconds."""
        X = np.empty((len(columns[0]) if columns else 0, len(columns)), order="F")
        for index, column in enumerate(columns):
            if refuses_unseen and self.categories[index] is not None:
                self._levels_at(index, column.name).refuse_unseen(column)
            X[:, index] = self.encode_column(index, column)
        return X

    def encode_column(self, index: int, column: pd.Series) -> Array:
        """Return the (rows,) numbers of the column at `index`."""
        kind = self.kinds[index]
        if self.categories[index] is None:
            return read_numbers(column) if kind == "number" else read_seconds(column, kind)
        levels = self._levels_at(index, column.name)
        return levels.codes(column) if kind == "levels" else levels.positions(column)

    def encode_plain(
        self, rows: list[list[Any]], names: list[str], *, refuses_unseen: bool
    ) -> Array | None:
        """Do as `encode` for a few rows of values; None unless each is plainly of its kind."""
        numbers: list[float | None] = []
        for row in rows:
            for index, (kind, value) in enumerate(zip(self.kinds, row, strict=True)):
                if value is None or value is pd.NA or (isinstance(value, float) and isnan(value)):
                    numbers.append(np.nan)
                elif kind == "number":
                    is_plain = isinstance(value, float | int) and abs(value) < 1e300
                    numbers.append(float(value) if is_plain else None)
                elif self.categories[index] is not None:
                    takes_unseen = kind == "levels" and not refuses_unseen
                    numbers.append(
                        self._levels_at(index, names[index]).plain_code(value, takes_unseen)
                    )
                else:
                    numbers.append(plain_seconds(value, kind))
        return None if None in numbers else np.array(numbers).reshape(len(rows), -1)

    def _levels_at(self, index: int, name: Any) -> Levels:
        if index not in self._levels:
            self._levels[index] = Levels(self.categories[index], name)  # type: ignore[arg-type]
        return self._levels[index]


def _categories(column: pd.Series, kind: str, order: Order) -> Array | None:
    is_declared = order == "declared" and isinstance(column.dtype, pd.CategoricalDtype)
    if kind == "levels" and (is_ordered(column) or is_declared):
        return ordered_levels(column.cat.remove_unused_categories())
    if kind == "levels":
        return learn_levels(column)
    return ordered_levels(column) if kind == "ordered" else None
