"""The table to learn from, with an account of how it was read."""

import argparse
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from arraywood.cli._cells import TextColumn, time_kind, usual_mark
from arraywood.cli._errors import InputError, listed
from arraywood.cli._files import read_sheet
from arraywood.cli._layout import column_key, find_table

MAX_CLASSES = 100
MIN_ROWS = 4
#: A target of more distinct whole numbers than this is a quantity.
_MOST_NUMBERED_CLASSES = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])id$|^(index|row|unnamed.*|no\.?|#)$)|[a-z]I[dD]$")


@dataclass
class Table:
    """Numeric and text features, and the target, indexed by each row's place among the data rows.

    `notes` concern the data. `layout_notes` concern only how the file spelled it.
    """

    features: pd.DataFrame
    target: pd.Series
    n_unlabelled: int = 0
    dropped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    layout_notes: list[str] = field(default_factory=list)

    @property
    def is_regression(self) -> bool:
        """Whether the target is a quantity."""
        return bool(self.target.dtype.kind == "f")

    @property
    def text_columns(self) -> list[str]:
        """The features that hold text."""
        return [name for name, dtype in self.features.dtypes.items() if dtype.kind == "O"]

    @property
    def numeric_columns(self) -> list[str]:
        """The features that hold numbers."""
        return [name for name, dtype in self.features.dtypes.items() if dtype.kind != "O"]


def load_table(options: argparse.Namespace) -> Table:
    """Read the table that the command's options describe."""
    target = options.target
    layout_notes: list[str] = []
    if options.file is None:
        iris = load_iris(as_frame=True)
        cells = iris.data.assign(species=iris.target_names[iris.target]).astype(str)
        separator, target = ",", target or "species"
    else:
        rows, separator, layout_notes = read_sheet(options)
        cells, skipped = find_table(rows, target)
        layout_notes += skipped
    names = list(cells.columns)
    if target is None:
        raise InputError(f"Name the column to predict with --target: {listed(names)}.")
    target = _find(target, names, "--target")
    dropped = _find_all(options.drop, names, "--drop")
    as_text = _find_all(options.text, names, "--text")
    if target in dropped:
        raise InputError(f"--drop names the target, {target}.")

    columns = [
        TextColumn(cells[name], options.missing, literal=name in as_text)
        for name in names
        if name not in dropped
    ]
    # Labels such as 1, 2 and "3+" are simply text.
    numeric = [
        column
        for column in columns
        if column.name not in as_text
        and column.looks_numeric
        and (column.name != target or column.is_all_numeric)
    ]
    mark = usual_mark(numeric, separator)
    typed = {}
    notes = []
    for column in columns:
        if column in numeric:
            typed[column.name], remarks = column.as_numbers(options.decimal, mark)
        else:
            typed[column.name], remarks = column.as_text()
        notes += remarks
    if markers := sum((column.missing_markers for column in columns), Counter[str]()):
        counted = [f"{text!r} ({count:,})" for text, count in markers.most_common()]
        layout_notes.append(f"Cells read as missing: {listed(counted)}.")
    frame = pd.DataFrame(typed).set_axis(range(1, len(cells) + 1))
    has_label = frame[target].notna()
    values = _checked_target(frame.pop(target)[has_label], notes)
    table = Table(frame[has_label], values, int((~has_label).sum()), dropped, notes, layout_notes)
    _leave_out_useless(table)
    return table


def _find(wanted: str, names: list[str], option: str) -> str:
    if wanted in names:
        return wanted
    matches = [name for name in names if column_key(name) == column_key(wanted)]
    if len(matches) > 1:
        raise InputError(f"{option} {wanted} could be any of {listed(matches)}.")
    if not matches:
        raise InputError(
            f"{option}: there is no column {wanted}. The columns are {listed(names, 200)}."
        )
    return matches[0]


def _find_all(wanted: list[str], names: list[str], option: str) -> list[str]:
    """Return, in table order, the columns named one by one or in lists with commas."""
    keys = set(map(column_key, names))
    parts = [
        part
        for each in wanted
        for part in ([each] if column_key(each) in keys else each.split(","))
    ]
    found = {_find(part, names, option) for part in parts}
    return [name for name in names if name in found]


def _checked_target(labels: pd.Series, notes: list[str]) -> pd.Series:
    """Return floats for a quantity, and text or integers for classes; or say why it is neither."""
    name = labels.name
    n_rows = len(labels)
    n_classes = labels.nunique()
    if n_rows < MIN_ROWS:
        raise InputError(f"Only {n_rows} rows have a label in {name}; at least {MIN_ROWS} must.")
    is_crowded = n_classes > MAX_CLASSES or (n_classes > 10 and 2 * n_classes > n_rows)
    is_unique = n_classes == n_rows
    if labels.dtype.kind == "f" and n_classes > 1:
        is_whole = bool((labels == np.rint(labels)).all() and labels.abs().max() < 2**53)
        if (
            is_whole
            and is_unique
            and (_ID_NAME.search(str(name)) or (labels.diff()[1:] == 1).all())
        ):
            raise InputError(f"The target {name} is ID-like: it numbers the rows.")
        if labels.abs().max() > 1e100:
            raise InputError(
                f"The target {name} holds {labels.abs().max():g}, too large to square and sum."
            )
        if not is_whole or is_crowded or is_unique or n_classes > _MOST_NUMBERED_CLASSES:
            hint = f"{name} is read as a quantity. If its numbers name classes, add --text {name}"
            if not is_crowded:
                notes.append(hint)
            return labels
        labels = labels.astype(np.int64)
    if n_classes == 1:
        raise InputError(f"The target {name} has only one class, {labels.iloc[0]}.")
    if is_unique:
        raise InputError(f"The target {name} is ID-like: no two rows share a value.")
    if is_crowded:
        raise InputError(
            f"The target {name} is ID-like: {n_classes:,} classes in {n_rows:,} rows. The limit is "
            f"{MAX_CLASSES} classes, with two rows for each on average."
        )
    if lone := [str(label) for label, count in labels.value_counts().items() if count == 1]:
        notes.append(f"These classes have only one row each: {listed(lone)}.")
    return labels


def _leave_out_useless(table: Table) -> None:
    """Drop empty columns and identifiers, which in a sorted file would give the label away."""
    for name, column in list(table.features.items()):
        values = column.dropna()
        is_text = column.dtype.kind == "O"
        is_distinct = len(values) >= 10 and values.nunique() > 0.95 * len(values)
        is_counter = not is_text and is_distinct and (values.diff().dropna() == 1).mean() > 0.9
        if values.empty:
            table.notes.append(f"{name} is empty, and is left out.")
        elif is_distinct and (not time_kind(column) if is_text else _ID_NAME.search(name)):
            table.notes.append(
                f"{name} is ID-like (nearly every row has its own value), and is left out."
            )
        else:
            if is_counter:
                table.notes.append(f"{name} is ID-like (it counts the rows). --drop leaves it out.")
            continue
        table.features = table.features.drop(columns=name)
    if table.features.columns.empty:
        raise InputError(" ".join(["No column is left to predict from.", *table.notes]))
