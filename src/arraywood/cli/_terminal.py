"""The comparison in words and tables, which the page shows too, and on a terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table as Grid

from arraywood._utils.output import printable
from arraywood.cli._comparison import Comparison, Result, Scores
from arraywood.cli._errors import listed
from arraywood.cli._table import Table

MEANINGS = {
    "tie": "equally good splits, or tied classes",
    "float32": "scikit-learn's rounding merged values or moved a row across a threshold",
    "settings": "the two were asked for different models",
    "not converged": "one side stopped short of the optimum",
    "sampling": "other random draws; our trees passed the audit of their own nodes",
    "unexplained": "none of the known causes",
}
_SHOWN_IMPORTANCES = 30
#: A file or a pipe has no width to wrap at.
_UNLIMITED_WIDTH = 10_000


def reading(comparison: Comparison) -> list[str]:
    """Say how the table was read and split."""
    table, split = comparison.table, comparison.split
    lines = [
        f"Rows: {len(table.target):,} ({len(split.y_train):,} train, {len(split.y_test):,} test; "
        f"seed {comparison.seed})",
        f"Target: {table.target.name}, {_target(table)}",
    ]
    kinds = {"Numeric": table.numeric_columns, "Text": table.level_columns}
    if times := [name for name in table.text_columns if name in table.seconds]:
        kinds["Date and time"] = times
    for kind, names in kinds.items():
        lines.append(f"{kind} columns: {len(names)}" + f" ({listed(names)})" * bool(names))
    lines += [
        f"Missing cells: {table.features.isna().sum().sum():,}",
        f"Rows left out for having no label: {table.n_unlabelled:,}",
    ]
    if table.dropped:
        lines.append(f"Dropped: {listed(table.dropped)}")
    return lines + [f"Note: {note}" for note in table.notes + split.notes]


def _target(table: Table) -> str:
    if table.is_regression:
        return f"a quantity from {table.target.min():g} to {table.target.max():g}"
    shares = table.target.value_counts(normalize=True).sort_index()
    classes = [f"{label} ({share:.1%})" for label, share in shares.items()]
    return f"{len(classes)} classes: {listed(classes, 12)}"


def _number(value: float | None) -> str:
    """Show about three or four digits."""
    if value is None:
        return "-"
    if value and not 0.001 <= value < 1e9:
        return f"{value:.1e}"
    return f"{value:,.{3 if value < 10 else 1 if value < 1000 else 0}f}"


def _headings(comparison: Comparison) -> list[str]:
    _, *others = comparison.headings.values()
    return ["train", "test", "sklearn", *others, "differ", "gap", "causes"]


def _test_scores(test: Scores, reference: Scores) -> list[str]:
    (key, main), *others = test.items()
    theirs = f"{reference[key]:.3f}" if reference else "-"
    return [f"{main:.3f}", theirs, *(_number(value) for _, value in others)]


def _scores(result: Result) -> list[str]:
    report = result.report
    cells = [f"{result.train_score:.3f}", *_test_scores(result.test, result.reference)]
    if report.no_twin:
        return [*cells, "-", "-", "no twin; audited"]
    causes = ", ".join(f"{count:,} {cause}" for cause, count in report.causes.items())
    gap = report.largest_gap
    is_rounding = gap < 1e-9 * (result.test.get("rmse") or 1)
    return [*cells, f"{len(report.differences):,}", _number(0 if is_rounding else gap), causes]


def depth_rows(comparison: Comparison) -> list[list[str]]:
    """Return the table of trees by depth, headings first."""
    rows = [
        [str(depth or "unlimited"), *_scores(each)] for depth, each in comparison.depths.items()
    ]
    return [["depth", *_headings(comparison)], *rows]


def model_rows(comparison: Comparison) -> list[list[str]]:
    """Return the table of models, headings first."""
    name = "baseline: the mean" if comparison.table.is_regression else "baseline: the majority"
    baseline = [name, "-", *_test_scores(comparison.baseline, {}), "-", "-", ""]
    rows = [[name, *_scores(result)] for name, result in comparison.models.items()]
    return [["model", *_headings(comparison)], baseline, *rows]


def model_notes(comparison: Comparison) -> list[str]:
    """Say what the columns of the tables mean."""
    main, *others = comparison.headings.values()
    what = "a prediction" if comparison.table.is_regression else "a probability"
    notes = [
        f"train, test and sklearn (on the test rows) are {main}; "
        f"{' and '.join(others)} are ours on the test rows.",
        "differ counts the test rows predicted differently; "
        f"gap is the largest difference in {what}.",
    ]
    if not comparison.table.is_regression:
        notes.append("Gradient descent has no penalty, and neither has its reference.")
    return notes


def conclusion(comparison: Comparison) -> list[str]:
    """Say whether all differences are explained, and what their causes mean."""
    reports = {name: result.report for name, result in comparison.results.items()}
    causes = {cause for report in reports.values() for cause in report.causes}
    lines = [f"{cause}: {meaning}" for cause, meaning in MEANINGS.items() if cause in causes]
    if comparison.ok:
        if causes:
            return ["Every difference is explained.", *lines]
        return ["No prediction differs, and every check passed."]
    for name, report in reports.items():
        details = report.differences.query("cause == 'unexplained'")["detail"].tolist()
        lines += [
            f"{name}: {detail}" for detail in list(dict.fromkeys(report.faults + details))[:3]
        ]
    return ["Some differences are UNEXPLAINED.", *lines]


def text(comparison: Comparison) -> str:
    """Return what the command prints."""
    importances = comparison.importances
    shown = [[name, f"{value:.3f}"] for name, value in importances.head(_SHOWN_IMPORTANCES).items()]
    rest = importances.iloc[_SHOWN_IMPORTANCES:]
    if len(rest):
        shown.append([f"({len(rest)} more)", f"{rest.sum():.3f}"])
    verdict, *meanings = conclusion(comparison)
    sections: dict[str, list[str | Grid]] = {
        "Data": [*reading(comparison)],
        "Decision tree by depth": [_table(depth_rows(comparison))],
        "The depth-2 tree": [*comparison.tree_text.splitlines()],
        "Models": [_table(model_rows(comparison)), *model_notes(comparison)],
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


def _table(rows: list[list[str]]) -> Grid:
    table = Grid(box=None, pad_edge=False)
    for index, heading in enumerate(rows[0]):
        is_text = index == 0 or heading == "causes"
        table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    return table
