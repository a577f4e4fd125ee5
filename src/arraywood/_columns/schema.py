"""What a fit learns of its columns, and how later rows are read in the same way."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cache, cached_property, partial
from itertools import chain, repeat, zip_longest
from math import isfinite, isnan
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from arraywood._cart.trees import RARE
from arraywood._columns.calendar import YEAR, DatePart
from arraywood._columns.levels import MIN_BATCH, Levels, learn_levels, ordered_levels
from arraywood._columns.parsing import CATEGORICAL_KINDS, Reading, read_cells, read_table
from arraywood._columns.spellings import Spelling, Texts
from arraywood._columns.tables import (
    as_fitted_table,
    as_table,
    checked_sparse,
    few_rows,
    is_ordered,
    is_plain_array,
    named_columns,
    needs_reading_by_column,
    split_columns,
)
from arraywood._utils.arrays import Array, Matrix
from arraywood._utils.output import warn

#: An ordered category is "cut" in its order, or else is plain levels. Those of another category
#: are "sorted", or stay as they are "declared".
Order = Literal["cut", "sorted", "declared"]


@dataclass(frozen=True, eq=False)
class Column:
    """One column: its name for messages, one of `parsing.KINDS`, and its levels if it has any.

    A column of numbers or times has a `spelling` if it was text. A categorical one has the default
    spelling if its levels are matched in any letter case, which those of old models are not. Dates
    have their `zone` only during the fit that learnt them.
    """

    name: Any
    kind: str = "number"
    levels: Array | None = None
    spelling: Spelling | None = None
    zone: tzinfo | None = None

    @classmethod
    def learn(cls, cells: pd.Series, reading: Reading, order: Order) -> Self:
        """Return the column that training cells make."""
        if reading.kind not in CATEGORICAL_KINDS:
            dtype = cells.dropna().infer_objects().dtype if reading.kind == "zoned date" else None
            zone = getattr(dtype, "tz", None)
            return cls(cells.name, reading.kind, None, reading.spelling, zone)
        is_declared = order == "declared" and isinstance(cells.dtype, pd.CategoricalDtype)
        if reading.kind == "ordered":
            levels = ordered_levels(cells)
        elif is_ordered(cells) or is_declared:
            levels = ordered_levels(cells.cat.remove_unused_categories())
        else:
            levels = learn_levels(cells)
        return cls(cells.name, reading.kind, levels, Spelling())

    @cached_property
    def lookup(self) -> Levels:
        """What finds the codes of a categorical column."""
        assert self.levels is not None
        return Levels(self.levels, self.name, ignores_case=self.spelling is not None)

    def encode(self, cells: pd.Series, handle_unknown: str = "ignore") -> Array:
        """Return the (rows,) numbers, codes or seconds of some cells."""
        if self.levels is None:
            return read_cells(cells, self.kind, self.spelling, handle_unknown)
        read = self.lookup.codes if self.kind == "levels" else self.lookup.positions
        return read(cells, handle_unknown)

    def encode_one(self, value: Any, handle_unknown: str) -> float | None:
        """Encode one cell quickly. None means that it needs `encode`, which also words errors."""
        if value is None or value is pd.NA or (isinstance(value, float) and isnan(value)):
            return np.nan
        if self.kind == "number" and isinstance(value, float | int):
            return float(value) if abs(value) < 1e300 else None
        if self.levels is None:
            number = float(Texts([value]).read(self.kind, self.spelling or Spelling())[0])
            return number if isfinite(number) else None
        return self.lookup.plain_code(value, self.kind == "levels" and handle_unknown == "ignore")


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of a fit."""

    n_columns: int
    #: The (columns,) names, if X had names that were all strings.
    names: Array | None = None
    #: Every column, unless all of them were plain numbers, and none was text.
    encoded: tuple[Column, ...] | None = None
    #: The features that trees get after the columns.
    date_parts: tuple[DatePart, ...] = ()

    @classmethod
    def learn(
        cls, X: Any, owner: str, categorical_features: Any, order: Order = "cut"
    ) -> tuple["Schema", Matrix]:
        """Return the schema of training rows, and those as a (rows, columns) float matrix.

        `owner` is the estimator's name, for messages.
        """
        X = as_table(X)
        if not _is_read_by_column(X, categorical_features):
            if is_plain_array(X, "f"):
                return cls(X.shape[1]), X
            return _checked_numbers(X, owner, None, "csc")
        schema, table = _checked_table(X, owner, None)
        readings = _readings(table, categorical_features, order)
        schema = schema.with_columns(map(partial(Column.learn, order=order), table, readings))
        for column in schema.encoded or ():
            if column.spelling and (words := list(column.spelling.markers[:5])):
                warn(f"In column {column.name!r}, words such as {words} are read as missing cells.")
        return schema, schema._encode(table, "ignore", [each.values for each in readings])

    def extend(self, X: Any, owner: str, categorical_features: Any) -> tuple["Schema", Matrix]:
        """Learn the new levels of further training rows. Known levels keep their codes."""
        X = as_fitted_table(X, self.names)
        if self.has_only_numbers and not _is_read_by_column(X, categorical_features):
            return self, _checked_numbers(X, owner, self, "csc")[1]
        table = _checked_table(X, owner, self)[1]
        setting = None if isinstance(categorical_features, str) else categorical_features
        columns = list(self.columns)
        for index, is_named in enumerate(named_columns(setting, table)):
            if columns[index].kind == "levels":
                levels = learn_levels(table[index], columns[index].levels)
                columns[index] = replace(columns[index], levels=levels)
            elif is_named and not is_ordered(table[index]):
                raise ValueError("warm_start needs the same categorical columns as the last fit.")
        schema = self.with_columns(columns)
        return schema, schema._encode(table, "ignore")

    def read(self, X: Any, owner: str, handle_unknown: str) -> Matrix:
        """Check X against these columns, and return it as a (rows, features) matrix."""
        return self.with_date_parts(self._read_columns(X, owner, handle_unknown))

    def with_date_parts(self, X: Matrix) -> Matrix:
        """Return (rows, columns) X, followed by the parts of its dates."""
        if not self.date_parts:
            return X
        features = np.empty((len(X), len(self.column_of_feature)), order="F")
        features[:, : self.n_columns] = X
        features[:, self.n_columns :].T[:] = [part.values(X) for part in self.date_parts]
        return features

    def open_to_splits(self, X: Matrix) -> Matrix:
        """Return (rows, features) X, with a date made constant where its year stands in for it."""
        if closed := [part.column for part in self.date_parts if part.name == YEAR]:
            X = X.copy(order="K")
            X[:, closed] = 0
        return X

    @cached_property
    def column_of_feature(self) -> Array:
        """The (features,) column that each comes from: itself, or for a part its date."""
        of_parts = np.array([part.column for part in self.date_parts], np.intp)
        return np.append(np.arange(self.n_columns), of_parts)

    def columns_of(self, features: Array) -> Array:
        """Return the columns of (n,) features. Without parts, that needs no table of them all."""
        return self.column_of_feature[features] if self.date_parts else features

    def level_features(self) -> Array | None:
        """Flag the (features,) that hold unordered levels, if any does."""
        has_levels = self.has_kind("levels")
        return None if has_levels is None else has_levels[self.column_of_feature]

    def names_with_parts(self, names: list[str]) -> list[str]:
        """Return names of the columns, followed by such as "sold's weekday" for parts of dates."""
        parts = []
        for part in self.date_parts:
            is_utc = self.columns[part.column].kind == "zoned date" and not part.clock.offsets.any()
            parts.append(f"{names[part.column]}'s {part.name}" + " in UTC" * is_utc)
        return names + parts

    def _read_columns(self, X: Any, owner: str, handle_unknown: str) -> Matrix:
        if self.names is None:
            if not self.encoded and is_plain_array(X, "fiub") and X.shape[1] == self.n_columns:
                return X
        elif rows := few_rows(X, self.feature_names):
            pairs = (zip(self.columns, row, strict=True) for row in rows)
            cells = [column.encode_one(cell, handle_unknown) for column, cell in chain(*pairs)]
            # A batch of unseen levels may call for a warning.
            if None not in cells and (len(rows) < MIN_BATCH or RARE not in cells):
                return np.array(cells).reshape(len(rows), -1)
        if self.encoded and self._is_probe(X):
            return X
        X = as_fitted_table(X, self.names)
        is_array = isinstance(X, np.ndarray)
        has_text = (
            self.encoded and X.dtype.kind in "OUT" if is_array else needs_reading_by_column(X)
        )
        if self.has_only_numbers and not has_text:
            return _checked_numbers(X, owner, self, "csr")[1]
        return self._encode(_checked_table(X, owner, self)[1], handle_unknown)

    def _is_probe(self, X: Any) -> bool:
        """Whether X is a row of zeros that these columns would refuse.

        Tools such as MAPIE predict that row to learn whether a model is fitted.
        """
        if not (is_plain_array(X, "f") and X.shape == (1, self.n_columns)) or X.any():
            return False
        try:
            self._encode(split_columns(X), "ignore")
        except ValueError:
            return True
        return False

    def _encode(
        self, table: list[pd.Series], handle_unknown: str, known: Sequence[Array | None] = ()
    ) -> Array:
        """Return the columns as a matrix. `known` has the (rows,) values of those already read."""
        X = np.empty((len(table[0]) if table else 0, len(table)), order="F")
        for index, (column, cells, values) in enumerate(zip_longest(self.columns, table, known)):
            X[:, index] = column.encode(cells, handle_unknown) if values is None else values
        # Each column has been checked, so this refuses only a table without rows or columns.
        return check_array(X, ensure_all_finite=False, input_name="X")

    def named(self, names: Any) -> Self:
        """Return a schema with these names for its columns, or with none."""
        return replace(self, names=None if names is None else np.asarray(names, dtype=object))

    def with_columns(self, columns: Iterable[Column]) -> Self:
        """Return a schema with the same names and these columns."""
        encoded = tuple(columns)
        is_plain = all(column.kind == "number" and not column.spelling for column in encoded)
        return replace(self, encoded=None if is_plain else encoded)

    @cached_property
    def has_only_numbers(self) -> bool:
        """Whether an array of numbers can hold the columns."""
        return all(column.kind == "number" for column in self.encoded or ())

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """Every column."""
        return self.encoded or tuple(map(Column, self.feature_names))

    @cached_property
    def feature_names(self) -> list[str]:
        """The names of the columns, or x0, x1, ... if they have none."""
        if self.names is None:
            return [f"x{index}" for index in range(self.n_columns)]
        return list(self.names)

    @cached_property
    def n_levels(self) -> Array:
        """The (columns,) number of unordered levels; -1 for a column of another kind."""
        if self.encoded is None:
            return np.broadcast_to(-1, self.n_columns)
        return np.array([len(c.levels) if c.kind == "levels" else -1 for c in self.encoded])  # type: ignore[arg-type]

    def has_kind(self, *kinds: str) -> Array | None:
        """Flag the (columns,) of these kinds other than numbers; None if there is none."""
        flags = [column.kind in kinds for column in self.encoded or ()]
        return np.array(flags) if any(flags) else None

    def attributes(self) -> dict[str, Any]:
        """Return the public attributes that describe the columns."""
        columns, is_categorical = self.encoded or (), self.has_kind(*CATEGORICAL_KINDS)
        return {
            "n_features_in_": self.n_columns,
            **({} if self.names is None else {"feature_names_in_": self.names}),
            "feature_kinds_": None if self.has_only_numbers else [each.kind for each in columns],
            "categories_": None if is_categorical is None else [each.levels for each in columns],
            "is_categorical_": is_categorical,
        }

    @classmethod
    def of_attributes(cls, attributes: Mapping[str, Any], spellings: Sequence[Any] = ()) -> Self:
        """Return the schema that public attributes describe, with each column's spelling."""
        schema = cls(attributes["n_features_in_"]).named(attributes.get("feature_names_in_"))
        kinds = attributes.get("feature_kinds_") or ["number"] * len(spellings)
        names = range(len(kinds)) if schema.names is None else schema.names
        levels = attributes.get("categories_") or [None] * len(kinds)
        return schema.with_columns(map(Column, names, kinds, levels, spellings or repeat(None)))


def _readings(table: list[pd.Series], setting: Any, order: Order) -> list[Reading]:
    """Read a table under ``categorical_features``."""
    from_dtype = isinstance(setting, str)
    named = named_columns(None if from_dtype else setting, table)
    table = [c.cat.as_unordered() if is_ordered(c) and order != "cut" else c for c in table]
    are_levels = [is_named and not is_ordered(c) for c, is_named in zip(table, named, strict=True)]
    found = iter(
        read_table([c for c, skipped in zip(table, are_levels, strict=True) if not skipped])
    )
    readings = [Reading("levels") if skipped else next(found) for skipped in are_levels]
    # Unless it is asked for as levels, text has to be numbers.
    return [
        Reading("number") if each.kind == "levels" and not (from_dtype or is_named) else each
        for each, is_named in zip(readings, named, strict=True)
    ]


def _is_read_by_column(X: Any, setting: Any) -> bool:
    """Whether training rows may hold more than plain numbers, given ``categorical_features``."""
    if setting is None or isinstance(setting, str) or not len(setting):
        return needs_reading_by_column(X)
    return not sparse.issparse(X) or np.asarray(setting).tolist() != [False] * X.shape[1]


@cache
def _stand_in_class(owner: str) -> type:
    return type(owner, (BaseEstimator,), {})


def _validated(X: Any, owner: str, known: Schema | None, **options: Any) -> tuple[Schema, Any]:
    """Call ``validate_data``, which keeps a schema on an estimator, without touching ours."""
    stand_in = _stand_in_class(owner)()
    vars(stand_in).update(known.attributes() if known else {})
    # It looks for infinity by adding X up, which finite values can overflow.
    with np.errstate(over="ignore", invalid="ignore"):
        X = validate_data(stand_in, X, reset=known is None, **options)
    return known or Schema.of_attributes(vars(stand_in)), X


def _checked_table(X: Any, owner: str, known: Schema | None) -> tuple[Schema, list[pd.Series]]:
    if sparse.issparse(X):
        raise ValueError("Categorical or date columns need a dense X: it cannot be sparse.")
    table = split_columns(X)
    return _validated(X, owner, known, skip_check_array=True)[0], table


def _checked_numbers(
    X: Any, owner: str, known: Schema | None, sparse_format: str
) -> tuple[Schema, Matrix]:
    options = {"accept_sparse": sparse_format, "ensure_all_finite": "allow-nan"}
    X = checked_sparse(X) if sparse.issparse(X) else X
    try:
        schema, X = _validated(X, owner, known, dtype=[np.float64, np.float32], **options)
    except ValueError as error:
        if "could not convert string" in str(error):
            error.add_note("For text columns, fit on the data frame itself, and not on its array.")
        raise
    if sparse.issparse(X) and np.isnan(X.data).any():
        raise ValueError("Input X contains NaN, which is accepted only when X is dense.")
    return schema, X
