"""The comparison, and its progress, on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from arraywood._names import printable
from arraywood.cli import _wording
from arraywood.cli._comparison import Comparison
from arraywood.tree import format_tree

_SHOWN_IMPORTANCES = 30
#: A file or a pipe has no width to wrap at.
_UNLIMITED_WIDTH = 10_000


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that shows a step's name, the steps done and their total, on a terminal."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("")
        yield lambda name, done, total: bar.update(
            task, description=name, completed=done, total=total
        )


def text(comparison: Comparison) -> str:
    """Return what the command prints."""
    importances = comparison.importances
    shown = [[name, f"{value:.3f}"] for name, value in importances.head(_SHOWN_IMPORTANCES).items()]
    rest = importances.iloc[_SHOWN_IMPORTANCES:]
    if len(rest):
        shown.append([f"({len(rest)} more)", f"{rest.sum():.3f}"])
    verdict, *meanings = _wording.conclusion(comparison)
    sections: dict[str, list[str | Table]] = {
        "Data": [*_wording.reading(comparison)],
        "Decision tree by depth": [_table(_wording.depth_rows(comparison))],
        "The depth-2 tree": [*format_tree(comparison.tree).splitlines()],
        "Models": [_table(_wording.model_rows(comparison)), *_wording.model_notes(comparison)],
        "Forest importances": [_table([["column", "share"], *shown])],
        verdict: [*meanings],
    }
    # Without markup and emoji codes, a column named [red] or :cat: stays what it is.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    with console.capture() as captured:
        for title, parts in sections.items():
            console.print(title, style="bold")
            for part in parts:
                console.print(Padding.indent(printable(part) if isinstance(part, str) else part, 2))
            console.print()
    return "\n".join(map(str.rstrip, captured.get().rstrip().split("\n")))


def _table(rows: list[list[str]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(rows[0]):
        is_text = index == 0 or heading == "causes"
        table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    return table
