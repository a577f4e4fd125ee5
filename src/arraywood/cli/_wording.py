"""The sentences and tables that the terminal and the page both show."""

from arraywood.cli._comparison import Comparison, Result
from arraywood.cli._errors import listed

MEANINGS = {
    "tie": "equally good splits, or tied classes",
    "float32": "scikit-learn's rounding merged values or moved a row across a threshold",
    "settings": "the two were asked for different models",
    "not converged": "one side stopped short of the optimum",
    "sampling": "within what scikit-learn shows against itself over seeds",
    "unexplained": "none of the known causes",
}
SCORE_HEADINGS = ["train", "test", "sklearn test", "differ", "causes"]
DESCENT_NOTE = "Gradient descent has no penalty, and neither has its reference."


def reading(comparison: Comparison) -> list[str]:
    """Say how the table was read and split."""
    table, split = comparison.table, comparison.split
    classes = [str(label) for label in sorted(table.labels.unique())]
    lines = [
        f"Rows: {len(table.labels):,} ({len(split.y_train):,} train, {len(split.y_test):,} test; "
        f"seed {comparison.seed})",
        f"Target: {table.labels.name}, {len(classes)} classes: {listed(classes, 12)}",
    ]
    for kind, names in ("Numeric", table.numeric_columns), ("Text", table.text_columns):
        lines.append(f"{kind} columns: {len(names)}" + f" ({listed(names)})" * bool(names))
    lines += [
        f"Missing cells: {table.features.isna().sum().sum():,}",
        f"Rows left out for having no label: {table.n_unlabelled:,}",
    ]
    lines += [f"Dropped: {listed(table.dropped)}"] * bool(table.dropped)
    return lines + [f"Note: {note}" for note in table.notes + split.notes]


def _scores(result: Result) -> list[str]:
    accuracies = result.train_accuracy, result.test_accuracy, result.reference_accuracy
    causes = ", ".join(f"{count:,} {cause}" for cause, count in result.report.causes.items())
    return [*(f"{each:.3f}" for each in accuracies), f"{len(result.report.differences):,}", causes]


def depth_rows(comparison: Comparison) -> list[list[str]]:
    """Return the table of trees by depth, headings first."""
    rows = [
        [str(depth or "unlimited"), *_scores(each)] for depth, each in comparison.depths.items()
    ]
    return [["depth", *SCORE_HEADINGS], *rows]


def model_rows(comparison: Comparison) -> list[list[str]]:
    """Return the table of models, headings first."""
    rows = [[name, *_scores(result)] for name, result in comparison.models.items()]
    return [["model", *SCORE_HEADINGS], *rows]


def conclusion(comparison: Comparison) -> list[str]:
    """Say whether all differences are explained, and what their causes mean."""
    reports = {result.name: result.report for result in comparison.results}
    causes = {cause for report in reports.values() for cause in report.causes}
    lines = [f"{cause}: {meaning}" for cause, meaning in MEANINGS.items() if cause in causes]
    if comparison.ok:
        return ["Every difference is explained." if causes else "No prediction differs.", *lines]
    for name, report in reports.items():
        details = report.differences.query("cause == 'unexplained'")["detail"].tolist()
        lines += [
            f"{name}: {detail}" for detail in list(dict.fromkeys(report.faults + details))[:3]
        ]
    return ["Some differences are UNEXPLAINED.", *lines]
