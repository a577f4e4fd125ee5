"""From a file as people save it to a frame of stripped text cells."""

import codecs
import csv
import lzma
import tarfile
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from arraywood.cli._errors import InputError, listed

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2_000_000, 5_000, 100_000_000
_SNIFFED_LINES = 200
#: When two fit equally well the earlier wins, since commas may be decimal marks.
_SEPARATORS = "\t;|,"
_UNREADABLE = (
    *(EOFError, ImportError, OSError, ValueError, csv.Error),
    *(lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error),
)


def column_key(name: str) -> str:
    """Return what is left of a column's name without letter case and stray spaces."""
    return " ".join(name.split()).casefold()


def read_cells(path: Path, encoding: str, target: str | None) -> tuple[pd.DataFrame, str]:
    """Return the table's cells, indexed by their row in the file, and its separator."""
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(f"--encoding {encoding} is not a known text encoding.") from None
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError(f"{path} is not a text table. Save it as CSV first.")
    try:
        lines = _read(
            path, encoding, sep="\x1f", quoting=csv.QUOTE_NONE, names=[0], nrows=_SNIFFED_LINES
        )
        separator, rows = _split(lines[0].fillna("").tolist())
        header_at = _find_header(rows, target)
        width = max(map(len, rows))
        if width > MAX_COLUMNS:
            raise InputError(f"The table has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
        most_rows = min(MAX_ROWS, MAX_CELLS // width)
        # Unlike the faster engine, this one tells a short row from one with empty cells.
        cells = _read(
            path,
            encoding,
            sep=separator,
            engine="python",
            names=range(width),
            skipinitialspace=True,
            nrows=header_at + most_rows + 2,
        )
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Name its encoding with --encoding, such as "
            "--encoding cp1252, utf-16 or shift_jis."
        ) from None
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"Cannot read {path}: {reason}") from None
    cells.index += 1
    if len(cells) > header_at + most_rows + 1:
        raise InputError(f"The table has more than {most_rows:,} rows, the limit at its width.")
    return _under_header(cells.iloc[header_at:]), separator


def _read(path: Path, encoding: str, **options: Any) -> pd.DataFrame:
    return pd.read_csv(
        path, encoding=encoding, dtype=str, keep_default_na=False, skip_blank_lines=False, **options
    )


def _split(lines: list[str]) -> tuple[str, list[list[str]]]:
    """Return the separator that gives most lines one same width, and the lines split by it."""

    def split(separator: str) -> list[list[str]]:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))

    def evenness(separator: str) -> int:
        return max(
            Counter(len(row) for row in split(separator) if len(row) > 1).values(), default=0
        )

    if not any(line.strip(_SEPARATORS + ' "') for line in lines):
        raise InputError("The file is empty.")
    separator = max(_SEPARATORS, key=evenness)
    if not evenness(separator):
        raise InputError("Found only one column. Separate columns by commas, semicolons or tabs.")
    return separator, split(separator)


def _find_header(rows: list[list[str]], target: str | None) -> int:
    """Return the index of the header: the first well-filled row, preferably with the target."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = max(sorted(filter(None, filled), reverse=True), key=filled.count)
    well_filled = [index for index, count in enumerate(filled) if 2 * count > usual]
    for index in well_filled:
        if target and column_key(target) in map(column_key, rows[index]):
            return index
    return next(index for index in well_filled if filled[index] >= usual - 1)


def _under_header(cells: pd.DataFrame) -> pd.DataFrame:
    """Name the columns by the first row, and drop empty rows and empty, nameless columns."""
    n_fields = cells.notna().sum(axis=1)
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    is_filled = cells != ""
    header, cells = cells.iloc[0], cells.iloc[1:][is_filled.iloc[1:].any(axis=1)]
    width = int(is_filled.iloc[0].to_numpy().nonzero()[0].max()) + 1
    is_ragged = (n_fields[cells.index] < width) | is_filled.loc[cells.index].iloc[:, width:].any(
        axis=1
    )
    if is_ragged.any():
        row = is_ragged.idxmax()
        raise InputError(
            f"Row {row} has {n_fields[row]} cell(s), but the header in row {header.name} names "
            f"{width} columns. It begins with {cells.loc[row, 0]!r}."
        )
    used = [index for index in range(width) if is_filled[index].any()]
    names = [" ".join(header[index].split()) or f"unnamed {index + 1}" for index in used]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Row {header.name}, taken for the header, repeats: {listed(repeated)}.")
    if cells.empty:
        raise InputError("The table has a header but no rows.")
    return cells[used].set_axis(names, axis=1)
