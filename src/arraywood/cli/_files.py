"""From a text file, a workbook or a Parquet file to rows of text cells."""

import argparse
import csv
import io
import sys
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import pandas as pd

from arraywood._columns.levels import level_key
from arraywood.cli._errors import InputError, listed
from arraywood.cli._layout import END, SNIFFED_ROWS, check_size, names_column

MAX_BYTES = 1 << 30
#: When two fit equally well the earlier wins, since commas may be decimal marks.
_SEPARATORS = "\t;|,"
#: The kinds of file other than text: how their content begins, and how their names end.
_KINDS = {
    "workbook": ((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")),
    "Parquet file": ((b"PAR1\x15",), (".parquet", ".pq")),
}
_COMPRESSED = b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ"


class StoredNumber(str):
    """The text of a cell that its file holds as a number, so that its point is a decimal point."""


class Sheet(NamedTuple):
    """Rows of stripped cells, the separator that they had, and remarks on what was left out."""

    rows: Iterator[list[str]]
    separator: str
    notes: list[str]


def read_sheet(options: argparse.Namespace) -> Sheet:
    """Read the file that the command's options name."""
    path: Path = options.file
    try:
        content = _content(path)
        kind = _kind(content, path)
        if kind == "workbook":
            return _workbook(content, options)
        return _parquet(content) if kind else _text(content, options)
    except (InputError, MemoryError, KeyboardInterrupt):
        raise
    # Each library has errors of its own for a damaged file, and calamine's is not an Exception.
    except BaseException as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"Cannot read {path}: {reason}") from None


def _content(path: Path) -> bytes:
    if str(path) == "-":
        content = sys.stdin.buffer.read(MAX_BYTES + 1)
    else:
        compression = fsspec.utils.infer_compression(path.name.lower())
        if compression == "zip":
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
            if len(names) > 1:
                raise InputError(f"{path} holds {listed(names)}. Unpack it, and name one table.")
        with open(path, "rb") as file:
            content = fsspec.compression.compr[compression](file, mode="r").read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_BYTES:,} bytes, which is the limit.")
    return content


def _kind(content: bytes, path: Path) -> str | None:
    """Return one of `_KINDS`, or None for text. Refuse a name whose ending says otherwise."""
    if content.startswith(_COMPRESSED):
        raise InputError(f"{path} is a compressed file. End its name in .gz, .bz2 or .xz.")
    for kind, (starts, endings) in _KINDS.items():
        if content.startswith(starts):
            if path.suffix.lower() in ("", *endings):
                return kind
            archive = " (or .zip, if it is an archive)" * (kind == "workbook")
            raise InputError(
                f"{path} is a {kind}, not a text table. End its name in {endings[0]}{archive}."
            )
        if path.suffix.lower() in endings:
            raise InputError(
                f"{path} is named like a {kind}, but is not one. If it is text, name it .csv."
            )
    return None


def _workbook(content: bytes, options: argparse.Namespace) -> Sheet:
    """Read the sheet that is named, or else the first that has the target."""
    as_typed = {"header": None, "dtype": object, "na_filter": False}
    # What pandas and calamine say of each other's versions is nothing that a user can act on.
    with warnings.catch_warnings(action="ignore"):
        book = pd.ExcelFile(io.BytesIO(content), engine="calamine")
        sheets = book.parse(None, **as_typed)
    hidden = {each.name for each in book.book.sheets_metadata if "Hidden" in str(each.visible)}
    # Hidden sheets come last, so that one is read only if it is named or alone has the target.
    names = sorted((name for name in sheets if not sheets[name].empty), key=hidden.__contains__)
    if options.sheet:
        fitting = [name for name in names if level_key(name) == level_key(options.sheet)]
    else:
        heads = {name: _cells(sheets[name].head(SNIFFED_ROWS)) for name in names}
        fitting = [
            name for name in names if any(names_column(row, options.target) for row in heads[name])
        ] or names
    if not fitting:
        raise InputError(
            f"--sheet: the sheets are {listed(names)}." if names else "The file is empty."
        )
    others = [name for name in names if name != fitting[0]]
    note = f"Read the sheet {fitting[0]}, and not {listed(others)}; --sheet chooses."
    return Sheet(_cells(sheets[fitting[0]]), ",", [note] if others else [])


def _parquet(content: bytes) -> Sheet:
    try:
        from pyarrow import parquet
    except ImportError:
        raise InputError('Parquet files need pyarrow: python -m pip install ".[parquet]"') from None
    file = parquet.ParquetFile(io.BytesIO(content))
    check_size(file.metadata.num_rows, file.metadata.num_columns)
    frame = file.read().to_pandas(integer_object_nulls=True)
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame])
    return Sheet(chain([[_cell(name) for name in frame]], _cells(frame)), ",", [])


def _cells(frame: pd.DataFrame) -> Iterator[list[str]]:
    cells = frame.astype(object).where(frame.notna(), "")
    return (list(map(_cell, row)) for row in cells.itertuples(index=False, name=None))


def _cell(value: Any) -> str:
    if isinstance(value, float | Decimal):
        return StoredNumber(value)
    return unicodedata.normalize("NFC", str(value)).strip()


def _text(content: bytes, options: argparse.Namespace) -> Sheet:
    try:
        text = unicodedata.normalize("NFC", content.decode(options.encoding).removeprefix("\ufeff"))
    except LookupError:
        raise InputError(f"--encoding {options.encoding} is not a known text encoding.") from None
    except UnicodeError:
        raise InputError(
            f"{options.file} is not {options.encoding} text. Name its encoding with --encoding, "
            "such as --encoding cp1252, utf-16 or shift_jis."
        ) from None
    lines = io.StringIO(text, newline=None)
    head = list(islice(lines, SNIFFED_ROWS))
    separator = _find_separator(head, options.target)
    return Sheet(_rows(chain(head, lines, [END]), separator), separator, [])


def _rows(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    """Yield the stripped cells of each row. Unlike pandas, this keeps a short row short."""
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            if row != [END]:
                yield [cell if cell.endswith(END) else cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(
            f"Cannot read the table: {error}. Is a quotation mark never closed?"
        ) from None


def _find_separator(lines: list[str], target: str | None) -> str:
    """Return the separator that makes the target a cell, and most rows of one same width."""

    def fit(separator: str) -> tuple[bool, float]:
        rows = [row for row in _rows(iter(lines), separator) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        evenness = max(widths.values(), default=0) / max(len(rows), 1)
        return any(len(row) > 1 and names_column(row, target) for row in rows), evenness

    if not any(line.strip(_SEPARATORS + ' "\n') for line in lines):
        raise InputError("The file is empty.")
    separator = max(_SEPARATORS, key=fit)
    if not fit(separator)[1]:
        raise InputError("Found only one column. Separate columns by commas, semicolons or tabs.")
    return separator
