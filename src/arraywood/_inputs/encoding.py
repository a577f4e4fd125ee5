"""How a fitted model turns the columns of a table into numbers."""

from typing import Any, Self

import numpy as np
import pandas as pd

from arraywood._arrays import Array
from arraywood._inputs.kinds import column_kinds
from arraywood._inputs.levels import Levels, is_ordered, learn_levels, ordered_levels
from arraywood._inputs.numbers import read_numbers
from arraywood._inputs.times import read_seconds


class Encoding:
    """Each column's kind, and its levels if it is categorical."""

    def __init__(self, kinds: list[str], categories: list[Array | None] | None) -> None:
        self.kinds = kinds
        self.categories = categories or [None] * len(kinds)
        self._levels: dict[int, Levels] = {}

    @classmethod
    def learn(
        cls, columns: list[pd.Series], categorical_features: Any, *, keeps_order: bool
    ) -> Self:
        """Return the encoding of training columns."""
        seen_as = [
            c.cat.as_unordered() if is_ordered(c) and not keeps_order else c for c in columns
        ]
        kinds = column_kinds(seen_as, categorical_features)
        return cls(kinds, list(map(_categories, columns, kinds)))

    def extended(self, columns: list[pd.Series]) -> Self:
        """Return the encoding with the new levels of more training columns. Codes are kept."""
        categories = [
            learn_levels(column, known) if kind == "levels" else known
            for column, kind, known in zip(columns, self.kinds, self.categories, strict=True)
        ]
        return type(self)(self.kinds, categories)

    def encode(self, columns: list[pd.Series]) -> Array:
        """Return a (rows, features) float64 matrix of numbers, codes and seconds."""
        X = np.empty((len(columns[0]) if columns else 0, len(columns)), order="F")
        for index, column in enumerate(columns):
            X[:, index] = self.encode_column(index, column)
        return X

    def encode_column(self, index: int, column: pd.Series) -> Array:
        """Return the (rows,) numbers of the column at `index`."""
        kind, categories = self.kinds[index], self.categories[index]
        if categories is None:
            return read_numbers(column) if kind == "number" else read_seconds(column, kind)
        if index not in self._levels:
            self._levels[index] = Levels(categories, column.name)
        levels = self._levels[index]
        return levels.codes(column) if kind == "levels" else levels.positions(column)


def _categories(column: pd.Series, kind: str) -> Array | None:
    if kind == "levels" and is_ordered(column):
        return ordered_levels(column.cat.remove_unused_categories())
    if kind == "levels":
        return learn_levels(column)
    return ordered_levels(column) if kind == "ordered" else None
