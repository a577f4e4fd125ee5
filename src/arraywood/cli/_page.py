"""The comparison as one self-contained page, with charts in SVG."""

import io
import warnings
from collections.abc import Callable
from copy import copy
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from arraywood._utils.output import PALETTE, literal_text, printable, require_matplotlib
from arraywood.cli import _terminal
from arraywood.cli._comparison import DESCENT, FOREST, RAW_FOREST, RAW_TREE, TREES, Comparison
from arraywood.parity._scores import scores
from arraywood.tree import plot_tree

_SHOWN_ROWS = 200
_OURS = {"color": PALETTE[0], "label": "arraywood"}
_THEIRS = {"color": PALETTE[1], "label": "scikit-learn"}
_SHOWN_IMPORTANCES, _SHOWN_POINTS = 12, 1000
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def page(comparison: Comparison) -> str:
    """Return the page."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("arraywood.cli", "."),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    score = comparison.headings[_charted(comparison)]
    fifth = {"Loss curve of gradient descent": loss_curve}
    if comparison.table.is_regression:
        fifth = {"The forest's predictions against the truth": predicted_against_true}
    charts = {
        f"Test {score} against depth": score_by_depth,
        "The depth-2 tree": tree,
        "Forest importances": importances,
        f"Test {score} against forest size": score_by_size,
        **fifth,
        "Fit times": fit_times,
    }
    differing = [name for name, result in comparison.results.items() if result.report.causes]
    return environment.get_template("report.html.jinja").render(
        target=comparison.table.target.name,
        ok=comparison.ok,
        conclusion=_terminal.conclusion(comparison),
        reading=_terminal.reading(comparison) + comparison.table.layout_notes,
        depth_rows=_terminal.depth_rows(comparison),
        model_rows=_terminal.model_rows(comparison),
        model_notes=_terminal.model_notes(comparison),
        # Matplotlib has escaped the text in these.
        charts={name: Markup(svg(chart, comparison)) for name, chart in charts.items()},
        differing=[_differing(comparison, name) for name in differing],
    )


def _differing(comparison: Comparison, name: str) -> tuple[str, int, list[list[Any]]]:
    """Return a result's name, its number of differing rows, and some, the unexplained first."""
    found = comparison.differences(comparison.results[name])
    shown = found.iloc[(found["cause"] != "unexplained").argsort(kind="stable")].head(_SHOWN_ROWS)
    rows = [
        [f"{cell:.6g}" if isinstance(cell, float) else cell for cell in row]
        for row in shown.itertuples(index=False)
    ]
    return name, len(found), rows


def svg(chart: Callable[[Any, Comparison], None], comparison: Comparison) -> str:
    """Return one of this module's charts as an ``<svg>`` element."""
    matplotlib = require_matplotlib()
    from matplotlib.figure import Figure

    text = io.StringIO()
    with (
        matplotlib.rc_context(_STYLE | {"svg.hashsalt": chart.__name__}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(5.2, 3.1))
        chart(figure.subplots(), comparison)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", bbox_inches="tight", metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _charted(comparison: Comparison) -> str:
    """Return the key of a score that tells models apart even on a rare class."""
    return "auc" if comparison.baseline.get("auc") else next(iter(comparison.baseline))


def score_by_depth(ax: Any, comparison: Comparison) -> None:
    """Draw the test score against the tree's depth."""
    results, key = comparison.depths.values(), _charted(comparison)
    depths = [str(depth or "unlimited") for depth in comparison.depths]
    ax.plot(depths, [each.test[key] for each in results], "o-", **_OURS)
    ax.plot(depths, [each.reference.get(key) for each in results], "x--", **_THEIRS)
    ax.axhline(comparison.baseline[key], linestyle=":", color="#777", label="baseline")
    ax.set(xlabel="depth", ylabel=comparison.headings[key])
    ax.legend()


def predicted_against_true(ax: Any, comparison: Comparison) -> None:
    """Draw the predictions of the forest on the raw columns for some of the test rows."""
    forest = comparison.results[RAW_FOREST].report.estimator
    X = comparison.split.raw_test.head(_SHOWN_POINTS)
    y = comparison.split.y_test.head(_SHOWN_POINTS)
    ax.plot([y.min(), y.max()], [y.min(), y.max()], ":", color="#777")
    ax.plot(y, forest.predict(X), ".", alpha=0.5, **_OURS)
    ax.set(xlabel="true", ylabel="predicted")


def tree(ax: Any, comparison: Comparison) -> None:
    """Draw the tree of depth 2."""
    ax.figure.set_size_inches(5.8, 4.2)
    ax.set_position((0, 0, 1, 1))
    plot_tree(comparison.results[RAW_TREE].report.estimator, ax=ax)


def loss_curve(ax: Any, comparison: Comparison) -> None:
    """Draw the loss of gradient descent."""
    losses = comparison.results[DESCENT].report.estimator[-1].loss_curve_
    ax.plot(np.arange(1, len(losses) + 1), losses, **_OURS)
    ax.set(xlabel="epoch", ylabel="mean loss", xscale="log", ylim=(0, None))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter("")


def importances(ax: Any, comparison: Comparison) -> None:
    """Draw the forest's largest importances."""
    largest = comparison.importances.head(_SHOWN_IMPORTANCES)[::-1]
    ax.barh(range(len(largest)), largest, **_OURS)
    ax.set_yticks(range(len(largest)), map(printable, largest.index), **literal_text())
    ax.set(xlabel="share of the impurity removed")


def score_by_size(ax: Any, comparison: Comparison) -> None:
    """Draw the test score against the number of trees."""
    report, key = comparison.results[FOREST].report, _charted(comparison)
    X = comparison.split.X_test
    y = comparison.split.y_test
    sizes = [1, 2, 3, 5, 10, 20, 30, 50, 100]
    for forest, style in (report.estimator, _OURS), (report.reference, _THEIRS):
        ax.plot(sizes, [scores(_first_trees(forest, n), X, y)[key] for n in sizes], ".-", **style)
    ax.set(xlabel="trees", ylabel=comparison.headings[key])
    ax.legend()


def _first_trees(forest: Any, n_trees: int) -> Any:
    smaller = copy(forest)
    smaller.estimators_ = forest.estimators_[:n_trees]
    smaller.n_estimators = n_trees
    return smaller


def fit_times(ax: Any, comparison: Comparison) -> None:
    """Draw how long each side took to fit each model."""
    names = [TREES[None], *comparison.models][::-1]
    seconds = np.array([comparison.results[name].report.fit_seconds for name in names])
    ax.plot(1000 * seconds[:, 0], names, "o", **_OURS)
    ax.plot(1000 * seconds[:, 1], names, "x", **_THEIRS)
    ax.set(xlabel="milliseconds, one run", xscale="log", ylim=(-0.5, len(names) - 0.5))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.xaxis.set_minor_formatter("")
    ax.grid(axis="y", color="#e5e5e5")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
