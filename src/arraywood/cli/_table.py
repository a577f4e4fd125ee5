"""The table to learn from, with an account of how it was read."""

import argparse
import re
from collections import Counter
from dataclasses import dataclass, field
from unicodedata import normalize

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from arraywood._cart.thresholds import Printable
from arraywood._columns.levels import level_key
from arraywood._columns.parsing import AmbiguousColumnsError, read_table
from arraywood._columns.spellings import MISSING_MARKERS, TIME_KINDS
from arraywood.cli._errors import InputError, listed
from arraywood.cli._files import StoredNumber, read_sheet
from arraywood.cli._layout import find_table
from arraywood.tree._labels import time_text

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
    #: The numbers behind the text columns of dates or times, which are respelled year first.
    seconds: dict[str, pd.Series] = field(default_factory=dict)

    @property
    def is_regression(self) -> bool:
        """Whether the target is a quantity."""
        return bool(self.target.dtype.kind == "f")

    @property
    def text_columns(self) -> list[str]:
        """The features that hold text."""
        return [name for name, dtype in self.features.dtypes.items() if dtype.kind == "O"]

    @property
    def level_columns(self) -> list[str]:
        """The features that hold other text than dates or times."""
        return [name for name in self.text_columns if name not in self.seconds]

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
        cells = iris.data.assign(species=iris.target_names[iris.target]).astype(str).astype(object)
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

    table = Table(pd.DataFrame(), pd.Series(), 0, dropped, [], layout_notes)
    frame = _typed(cells.drop(columns=dropped), as_text, separator, options, table)
    has_label = frame[target].notna()
    table.target = _checked_target(frame.pop(target)[has_label], table.notes)
    table.features, table.n_unlabelled = frame[has_label], int((~has_label).sum())
    _leave_out_useless(table)
    return table


def _typed(
    cells: pd.DataFrame,
    as_text: list[str],
    separator: str,
    options: argparse.Namespace,
    table: Table,
) -> pd.DataFrame:
    """Return floats for numbers and text for the rest, and add to the table's notes."""
    own_markers = {"", *(each.strip().lower() for each in options.missing)}
    marked = Counter[str]()
    columns = {}
    for name, column in cells.items():
        # None is too often a level, and among numbers the reader takes it for missing anyway.
        markers = own_markers if name in as_text else own_markers | MISSING_MARKERS - {"none"}
        is_missing = column.isin([text for text in column.unique() if text.lower() in markers])
        marked.update(column[is_missing & (column != "")].tolist())
        columns[name] = column.mask(is_missing)
    read = {
        name: _with_stored_numbers(each) for name, each in columns.items() if name not in as_text
    }
    # Where commas part the columns, a point is a decimal point unless some column disagrees.
    usual_mark = "." if separator == "," else ""
    try:
        given = options.decimal or "", options.dates or ""
        readings = read_table(list(read.values()), usual_mark, *given)
    except AmbiguousColumnsError as error:
        problems = " ".join(problem for problem, _ in error.args)
        raise InputError(
            f"{problems} Correct such cells or name them in --missing; say how to "
            "read them with --decimal or --dates; or name the column in --text or --drop."
        ) from None
    except ValueError as error:
        raise InputError(str(error)) from None
    # Errors have named rows by their place in the file. From here on only data rows count.
    rows = pd.RangeIndex(1, len(cells) + 1)
    for name, (kind, _, values) in zip(read, readings, strict=True):
        if values is not None:
            marked.update(columns[name][np.isnan(values)].dropna().tolist())
            columns[name] = pd.Series(values, cells.index, name=name)
        if kind in TIME_KINDS:
            table.seconds[name] = columns[name].set_axis(rows)
            moments = columns[name].dropna().unique()
            spelled = {each: time_text(Printable.within(each, 1e-6), kind) for each in moments}
            columns[name] = columns[name].map(spelled).astype(object)
    for name, column in columns.items():
        if column.dtype == object and name not in table.seconds:
            columns[name] = _in_usual_spellings(column, table.notes)
    if marked:
        counted = [f"{text!r} ({count:,})" for text, count in marked.most_common()]
        table.layout_notes.append(f"Cells read as missing: {listed(counted)}.")
    return pd.DataFrame(columns).set_axis(rows)


def _with_stored_numbers(cells: pd.Series) -> pd.Series:
    """Return the cells that their file holds as numbers as such, whatever the decimal mark."""
    stored = {each: float(each) for each in cells.unique() if isinstance(each, StoredNumber)}
    return cells.map(lambda each: stored.get(each, each)).astype(object) if stored else cells


def _in_usual_spellings(cells: pd.Series, notes: list[str]) -> pd.Series:
    """Give texts that differ only in case or spacing their commonest spelling, and note it."""
    usual: dict[str, str] = {}
    # Single letters, such as m and M, are often distinct codes.
    levels = {
        text: usual.setdefault(level_key(text) if len(text) > 1 else normalize("NFKC", text), text)
        for text, _ in Counter(cells.dropna()).most_common()
    }
    if merged := [f"{text!r} as {level!r}" for text, level in levels.items() if text != level]:
        notes.append(f"In {cells.name}, case, width and spacing are ignored: {listed(merged, 3)}.")
    return cells.map(levels).astype(object)


def _find(wanted: str, names: list[str], option: str) -> str:
    if wanted in names:
        return wanted
    matches = [name for name in names if level_key(name) == level_key(wanted)]
    if len(matches) > 1:
        raise InputError(f"{option} {wanted} could be any of {listed(matches)}.")
    if not matches:
        raise InputError(
            f"{option}: there is no column {wanted}. The columns are {listed(names, 200)}."
        )
    return matches[0]


def _find_all(wanted: list[str], names: list[str], option: str) -> list[str]:
    """Return, in table order, the columns named one by one or in lists with commas."""
    keys = set(map(level_key, names))
    parts = [
        part for each in wanted for part in ([each] if level_key(each) in keys else each.split(","))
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
        elif is_distinct and (name not in table.seconds if is_text else _ID_NAME.search(name)):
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
