"""The comparison as plain text."""

from collections.abc import Container

from rich.cells import cell_len

from arraywood._names import printable
from arraywood.cli import _wording
from arraywood.cli._comparison import Comparison
from arraywood.tree import format_tree

_SHOWN_IMPORTANCES = 30


def text(comparison: Comparison) -> str:
    """Return what the command prints."""
    importances = comparison.importances
    shown = [[name, f"{value:.3f}"] for name, value in importances.head(_SHOWN_IMPORTANCES).items()]
    rest = importances.iloc[_SHOWN_IMPORTANCES:]
    shown += [[f"({len(rest)} more)", f"{rest.sum():.3f}"]] * bool(len(rest))
    verdict, *meanings = _wording.conclusion(comparison)
    sections = {
        "Data": _wording.reading(comparison),
        "Decision tree accuracy by depth": _aligned(_wording.depth_rows(comparison), range(1, 5)),
        "The depth-2 tree": format_tree(comparison.tree).splitlines(),
        "Models": [*_aligned(_wording.model_rows(comparison), range(1, 5)), _wording.DESCENT_NOTE],
        "Forest importances": _aligned(shown, [1]),
        verdict: meanings,
    }
    return "\n\n".join(
        "\n  ".join([title, *map(printable, lines)]) for title, lines in sections.items()
    )


def _aligned(rows: list[list[str]], numeric: Container[int]) -> list[str]:
    """Pad cells by their width on a terminal, where some letters take two places."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return padding + cell if index in numeric else cell + padding

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows]
