"""From a file as people save it to a frame of stripped text cells."""

import csv
import lzma
import tarfile
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from arraywood.cli._errors import InputError, listed

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2_000_000, 5_000, 50_000_000
_SNIFFED_LINES = 200
#: When two fit equally well the earlier wins, since commas may be decimal marks.
_SEPARATORS = "\t;|,"
_UNREADABLE = (
    *(EOFError, ImportError, OSError, ValueError, csv.Error),
    *(lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error),
)
_END = "\x1fend"


def column_key(name: str) -> str:
    """Return what is left of a column's name without letter case and stray spaces."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def read_cells(path: Path, encoding: str, target: str | None) -> tuple[pd.DataFrame, str]:
    """Return the table's cells, indexed by their row in the file, and its separator."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError(f"{path} is not a text table. Save it as CSV first.")
    try:
        head = list(islice(_lines(path, encoding), _SNIFFED_LINES))
        separator = _find_separator(head, target)
        header_at = _find_header(list(_rows(iter(head), separator)), target)
        rows = enumerate(_rows(_lines(path, encoding), separator), start=1)
        return _under_header(islice(rows, header_at, None)), separator
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Name its encoding with --encoding, such as "
            "--encoding cp1252, utf-16 or shift_jis."
        ) from None
    except LookupError:
        raise InputError(f"--encoding {encoding} is not a known text encoding.") from None
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"Cannot read {path}: {reason}") from None


def _lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield whole lines, which pandas decompresses and decodes, and then an end mark."""
    whole_lines = {"sep": "\x1f", "quoting": csv.QUOTE_NONE, "skip_blank_lines": False}
    as_text = {"names": ["line"], "dtype": object, "na_filter": False, "encoding": encoding}
    with pd.read_csv(path, chunksize=10_000, **whole_lines, **as_text) as chunks:
        for chunk in chunks:
            yield from (
                unicodedata.normalize("NFC", line) + "\n" for line in chunk["line"].tolist()
            )
    yield _END


def _rows(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    """Yield the stripped cells of each row. Unlike pandas, this keeps a short row short."""
    for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
        if row != [_END]:
            yield [cell if cell.endswith(_END) else cell.strip() for cell in row]


def _find_separator(lines: list[str], target: str | None) -> str:
    """Return the separator that makes the target a cell, and most rows of one same width."""

    def fit(separator: str) -> tuple[bool, float]:
        rows = [row for row in _rows(iter(lines), separator) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        evenness = max(widths.values(), default=0) / max(len(rows), 1)
        return any(len(row) > 1 and _names(row, target) for row in rows), evenness

    if not any(line.strip(_SEPARATORS + ' "\n') for line in lines if line != _END):
        raise InputError("The file is empty.")
    separator = max(_SEPARATORS, key=fit)
    if not fit(separator)[1]:
        raise InputError("Found only one column. Separate columns by commas, semicolons or tabs.")
    return separator


def _names(row: list[str], target: str | None) -> bool:
    return bool(target and column_key(target) in map(column_key, row))


def _find_header(rows: list[list[str]], target: str | None) -> int:
    """Return the index of the header: the first well-filled row, preferably with the target."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = max(sorted(filter(None, filled), reverse=True), key=filled.count)
    well_filled = [index for index, count in enumerate(filled) if 2 * count > usual]
    for index in well_filled:
        if _names(rows[index], target):
            return index
    return next(index for index in well_filled if filled[index] >= usual - 1)


def _under_header(rows: Iterator[tuple[int, list[str]]]) -> pd.DataFrame:
    """Name columns by the first numbered row; skip empty rows, and the header if it comes again."""
    header_row, header = next(rows)
    width = max(index for index, name in enumerate(header) if name) + 1
    if width > MAX_COLUMNS:
        raise InputError(f"The table has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    most_rows = min(MAX_ROWS, MAX_CELLS // width)
    kept: dict[int, list[str]] = {}
    for number, row in rows:
        if not any(row) or row == header:
            continue
        if row[-1].endswith(_END):
            raise InputError(f"Row {number} opens a quotation mark that is never closed.")
        if len(row) < width or any(row[width:]):
            raise InputError(
                f"Row {number} has {len(row)} cell(s), but the header in row {header_row} names "
                f"{width} columns. It begins with {row[0][:60]!r}."
            )
        if len(kept) == most_rows:
            raise InputError(f"The table has more than {most_rows:,} rows, the limit at its width.")
        kept[number] = row[:width]
    if not kept:
        raise InputError("The table has a header but no rows.")
    cells = pd.DataFrame(list(kept.values()), index=list(kept), dtype=object)
    used = [index for index in range(width) if header[index] or cells[index].any()]
    names = [" ".join(header[index].split()) or f"unnamed {index + 1}" for index in used]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Row {header_row}, taken for the header, repeats: {listed(repeated)}.")
    return cells[used].set_axis(names, axis=1)
