"""Finding the header and the data among rows of text cells."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import pandas as pd

from arraywood._columns.levels import level_key
from arraywood._columns.spellings import is_marker
from arraywood.cli._errors import InputError, listed

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2_000_000, 5_000, 50_000_000
SNIFFED_ROWS = 200
#: Follows a text's last line. It ends up inside a cell if a quotation mark is never closed.
END = "\x1fend"
_TOTALS = {"total", "totals", "grand total", "sum"}


def names_column(row: list[str], target: str | None) -> bool:
    """Whether a row has the target's name as a cell."""
    return bool(target and level_key(target) in map(level_key, row))


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse a table past the limits."""
    if n_columns > MAX_COLUMNS:
        raise InputError(f"The table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if n_rows > (most_rows := min(MAX_ROWS, MAX_CELLS // max(n_columns, 1))):
        raise InputError(f"The table has more than {most_rows:,} rows, the limit at its width.")


def find_table(rows: Iterator[list[str]], target: str | None) -> tuple[pd.DataFrame, list[str]]:
    """Return the table's cells, indexed by their row in the file, and notes on the skipped rows."""
    head = list(islice(rows, SNIFFED_ROWS))
    if not any(map(any, head)):
        raise InputError("The file is empty.")
    header_at = _find_header(head, target)
    numbered = islice(enumerate(chain(head, rows), start=1), header_at, None)
    cells, notes = _under_header(numbered, target)
    above = [row for row in head[:header_at] if any(row)]
    least_filled = max(2, 0.75 * cells.shape[1])
    like_data = [row for row in above if sum(map(bool, row)) >= least_filled and _has_number(row)]
    if len(like_data) > 1:
        raise InputError(
            f"The header is in row {header_at + 1}, but {len(like_data)} rows above it look like "
            "data. Move the header to the top, or remove them."
        )
    if above:
        first = next(filter(None, above[0]))[:40]
        notes.append(f"Skipped {len(above)} row(s) above the header, beginning with {first!r}.")
    return cells, notes


def _has_number(row: list[str]) -> bool:
    return any(cell.lstrip("+-")[:1].isdigit() for cell in row)


def _find_header(rows: list[list[str]], target: str | None) -> int:
    """Return the index of the header: the first well-filled row, preferably with the target."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = max(sorted(filter(None, filled), reverse=True), key=filled.count)
    well_filled = [index for index, count in enumerate(filled) if 2 * count > usual]
    for index in well_filled:
        if names_column(rows[index], target):
            return index
    return next(index for index in well_filled if filled[index] >= usual - 1)


def _under_header(
    rows: Iterator[tuple[int, list[str]]], target: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Name columns by the first numbered row; skip empty rows, and the header if it comes again."""
    header_row, header = next(rows)
    n_named, width = max(index for index, name in enumerate(header) if name) + 1, len(header)
    kept: dict[int, list[str]] = {}
    n_repeats, short = 0, {}
    for number, row in rows:
        n_repeats += row == header
        if not any(row) or row == header:
            continue
        if row[-1].endswith(END):
            raise InputError(f"Row {number} opens a quotation mark that is never closed.")
        if len(row) < min(2, n_named - 1) or any(row[width:]):
            raise _wrong_length(number, row, header_row, n_named)
        if len(row) < n_named:
            short[number] = row
        check_size(len(kept) + 1, width)
        kept[number] = row[:width] + [""] * (width - len(row))
    notes = [f"Skipped {n_repeats} row(s) that repeat the header."] if n_repeats else []
    if kept and _ends_in_total(list(kept.values())):
        notes.append(f"Skipped row {kept.popitem()[0]}, which holds totals.")
    if not kept:
        raise InputError("The table has a header but no rows.")
    cells = pd.DataFrame(list(kept.values()), index=list(kept), dtype=object)
    if short := {number: row for number, row in short.items() if number in kept}:
        if shifted := _shifted_row(cells, list(short)):
            raise _wrong_length(shifted, short[shifted], header_row, n_named)
        notes.append(f"{len(short):,} row(s), such as row {min(short)}, lack their last cells.")
    used = [index for index in range(width) if header[index] or cells[index].any()]
    names = [" ".join(header[index].split()) or f"unnamed {index + 1}" for index in used]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        if names_column(repeated, target):
            raise InputError(
                f"Row {header_row}, taken for the header, repeats: {listed(repeated)}."
            )
        notes.append(f"The header repeats {listed(repeated)}; a number tells the columns apart.")
    return cells[used].set_axis(_told_apart(names), axis=1), notes


def _wrong_length(number: int, row: list[str], header_row: int, n_named: int) -> InputError:
    return InputError(
        f"Row {number} has {len(row)} cell(s), but the header in row {header_row} names "
        f"{n_named} columns. It begins with {row[0][:60]!r}."
    )


def _shifted_row(cells: pd.DataFrame, short: list[int]) -> int | None:
    """Return a short row that has lost a cell in its middle, and not empty ones at its end.

    It shows by text in a column of numbers, or by a number in a column of text.
    """
    for _, column in cells.items():
        has_digits = {text: _has_number([text]) for text in column.unique() if not is_marker(text)}
        kinds = column.map(has_digits).dropna()
        is_short = kinds.index.isin(short)
        if len(usual := kinds[~is_short].unique()) == 1 and (kinds != usual[0]).any():
            return int((kinds != usual[0]).idxmax())
    return None


def _told_apart(names: list[str]) -> list[str]:
    """Number the names that come again: Why?, Why? (2), and so on."""
    taken, seen, distinct = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        distinct.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
    return distinct


def _ends_in_total(rows: list[list[str]]) -> bool:
    """Whether the last row begins with a word for a total, which no row above it has there."""
    place, text = next((place, text) for place, text in enumerate(rows[-1]) if text)
    is_total = level_key(text).rstrip(":") in _TOTALS
    return is_total and not any(row[place] == text for row in rows[:-1])
