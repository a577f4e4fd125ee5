"""The ``arraywood`` command: its arguments, output and exit status."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from arraywood import __version__
from arraywood._utils.output import printable, require_matplotlib, write_atomically
from arraywood.cli._errors import InputError, print_result


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments; by default those of the process.

    Returns
    -------
    int
        0 if all differences are explained, 1 if one is not, 2 for bad input.
    """
    options = _parser().parse_args(argv)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a file or a pipe in a code page that lacks most scripts.
            is_chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if is_chosen else "utf-8", errors="backslashreplace")
    try:
        if options.command == "compare":
            return _compare(options)
        from arraywood.cli._compile import compile_all

        compile_all(portable=options.portable)
        return 0
    except BrokenPipeError:
        # The reader, such as head, has seen enough. Keep the final flush from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError, MemoryError) as error:
        print(f"arraywood: error: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("arraywood: interrupted", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="arraywood", description="Trees, forests and logistic regression in NumPy."
    )
    parser.add_argument("--version", action="version", version=f"arraywood {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    about = "compile all of Numba's kernels and wait for them, for images and CI"
    commands.add_parser("compile", help=about, description=about).add_argument(
        "--portable",
        action="store_true",
        help="also for the generations of x86-64 that are older than this machine's",
    )
    compare = commands.add_parser(
        "compare",
        help="fit our models beside scikit-learn's, and explain every differing prediction",
        description="Split a table 70/30, fit our models beside scikit-learn's, and explain "
        "every test prediction that differs.",
        epilog="Exit status: 0 all differences explained, 1 one is not, 2 bad input.",
    )
    add = compare.add_argument
    add(
        "file",
        nargs="?",
        type=Path,
        help="a text table, maybe compressed; a workbook; a Parquet file; or - for standard input "
        "(default: iris)",
    )
    add("--target", metavar="COLUMN", help="the column to predict")
    add_list = partial(add, nargs="+", action="extend", default=[], metavar="COLUMN")
    add_list("--drop", help="columns to leave out")
    add_list("--text", help="columns to read as text although they hold numbers")
    add_list("--missing", metavar="MARKER", help="further texts for a missing cell, such as -999")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the first with the target)")
    add("--encoding", default="utf-8", help="the file's text encoding (default: utf-8)")
    add(
        "--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', if the file is ambiguous"
    )
    add("--dates", choices=["dmy", "mdy", "ymd"], help="the order in dates, if they are ambiguous")
    add("--seed", type=_seed, default=0, help="seeds the split and the forests (default: 0)")
    add("--json", action="store_true", help="print the results as JSON")
    add("--report", type=Path, metavar="OUT.html", help="also write a page with charts")
    return parser


def _seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 to {2**32 - 1}")
    return int(text)


def _compare(options: argparse.Namespace) -> int:
    # Imported here, so that --help need not wait for scikit-learn.
    from arraywood.cli import _comparison, _page, _table, _terminal

    if options.report:
        _check_report(options.report, options.file)
    table = _table.load_table(options)
    for note in table.layout_notes:
        print(f"arraywood: note: {printable(note)}", file=sys.stderr)
    comparison = _comparison.compare(table, options.seed)
    if options.report:
        write_atomically(options.report, [_page.page(comparison).encode()])
    if options.json:
        print_result(json.dumps(_comparison.as_json(comparison), indent=2))
    else:
        print_result(_terminal.text(comparison))
    if options.report:
        print(f"Wrote {printable(options.report)}", file=sys.stderr)
    return 0 if comparison.ok else 1


def _check_report(report: Path, table: Path | None) -> None:
    """Refuse, before any long work, a report that could not or should not be written."""
    try:
        require_matplotlib()
    except ImportError as error:
        raise InputError(f"--report: {error}") from None
    if not report.parent.is_dir() or report.is_dir():
        raise InputError(f"--report: {report} is not a file in an existing folder.")
    is_page = report.suffix.lower() in (".html", ".htm")
    if report.exists() and (not is_page or (table and table.exists() and report.samefile(table))):
        raise InputError(f"--report would overwrite {report}. Give it a name that ends in .html.")
