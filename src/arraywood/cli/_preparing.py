"""Splitting a table, and turning it into numbers by what the training rows alone show."""

from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from arraywood._inputs.times import read_seconds
from arraywood.cli._dates import time_kind
from arraywood.cli._errors import InputError
from arraywood.cli._table import Table

TEST_SHARE = 0.3
#: A text column gets a 0/1 column for each of its commonest levels, up to this many.
MAX_ENCODED_LEVELS = 15


@dataclass(frozen=True, eq=False)
class Split:
    """Training and test rows: as complete numbers, which scikit-learn needs, and raw."""

    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series
    raw_train: pd.DataFrame
    raw_test: pd.DataFrame
    notes: list[str]


def split_table(table: Table, seed: int) -> Split:
    """Split 70/30, keeping each class's share where the classes are large enough for that."""
    counts = table.target.value_counts()
    can_stratify = counts.min() >= 2 and ceil(TEST_SHARE * len(table.target)) >= len(counts)
    train, test = train_test_split(
        table.target.index.to_numpy(),
        test_size=TEST_SHARE,
        random_state=seed,
        stratify=table.target if can_stratify and not table.is_regression else None,
    )
    y_train = table.target.loc[train]
    if y_train.nunique() < 2:
        raise InputError(
            "The training rows hold only one value of the target. Add rows, or try another --seed."
        )

    encoded, notes = [], []
    raw_columns = []
    for name, cells in table.features.items():
        raw_column, column = _raw_and_plain(cells)
        raw_columns.append(raw_column)
        seen = column.loc[train].dropna()
        if column.dtype.kind != "O":
            _refuse_huge(column)
            encoded.append(column.fillna(seen.median() if len(seen) else 0))
            continue
        # Levels of equal frequency keep the order in which they first appear.
        codes, levels = pd.factorize(seen)
        common = levels[np.argsort(-np.bincount(codes), kind="stable")[:MAX_ENCODED_LEVELS]]
        encoded += [(column == level).rename(f"{name}={level}") for level in sorted(common)]
        if len(levels) > len(common):
            notes.append(
                f"Of the {len(levels):,} levels of {name}, the {len(common)} commonest are encoded."
            )
    names = pd.Index([column.name for column in encoded])
    if names.empty:
        raise InputError("The training rows have no values to predict from.")
    if names.has_duplicates:
        raise InputError(f"Encoding text gives a second column {names[names.duplicated()][0]}.")
    X = pd.concat(encoded, axis=1).astype(np.float64)
    raw = pd.concat(raw_columns, axis=1)
    y_test = table.target.loc[test]
    return Split(X.loc[train], y_train, X.loc[test], y_test, raw.loc[train], raw.loc[test], notes)


def _raw_and_plain(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return a column with other text than times as levels; and with times as seconds."""
    if column.dtype.kind != "O":
        return column, column
    if kind := time_kind(column):
        return column, pd.Series(read_seconds(column, kind), column.index, name=column.name)
    return column.astype("category"), column


def _refuse_huge(column: pd.Series) -> None:
    if column.abs().max() > np.finfo(np.float32).max:
        raise InputError(
            f"Column {column.name} holds {column.abs().max():g}, more than scikit-learn's trees "
            "can take. Rescale it, or leave it out with --drop."
        )
