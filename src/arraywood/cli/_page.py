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
from arraywood.cli._comparison import DESCENT, FOREST, RAW_FOREST, Comparison, Result
from arraywood.parity._scores import scores
from arraywood.tree._labels import Options, TreeLabels
from arraywood.tree._plot import Style, fill_figure

_SHOWN_ROWS = 200
_OURS, _THEIRS = {"color": PALETTE[0]}, {"color": PALETTE[1]}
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
    charts = charts_of(comparison)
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
        differing=[
            _differing(comparison, each) for each in comparison.results if each.report.causes
        ],
    )


def _differing(comparison: Comparison, result: Result) -> tuple[str, int, list[list[Any]]]:
    """Return a result's name, its number of differing rows, and some, the unexplained first."""
    found = comparison.differences(result)
    shown = found.iloc[(found["cause"] != "unexplained").argsort(kind="stable")].head(_SHOWN_ROWS)
    rows = [
        [f"{cell:.6g}" if isinstance(cell, float) else cell for cell in row]
        for row in shown.itertuples(index=False)
    ]
    return result.name, len(found), rows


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
        chart(figure, comparison)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", bbox_inches="tight", metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]


def charts_of(comparison: Comparison) -> dict[str, Callable[[Any, Comparison], None]]:
    """Return the headings and the charts that suit the target."""
    score = _charted(comparison)[1]
    fifth = {"Loss curve of gradient descent": loss_curve}
    if comparison.table.is_regression:
        fifth = {"The forest's predictions against the truth": predicted_against_true}
    return {
        f"Test {score} against depth": score_by_depth,
        "The depth-2 tree": tree,
        "Forest importances": importances,
        f"Test {score} against forest size": score_by_size,
        **fifth,
        "Fit times": fit_times,
    }


def _charted(comparison: Comparison) -> tuple[str, str]:
    """Return the key and heading of a score that tells models apart even on a rare class."""
    if comparison.table.is_regression:
        return "r2", comparison.headings["r2"]
    key = "accuracy" if comparison.baseline["auc"] is None else "auc"
    return key, comparison.headings[key]


def score_by_depth(figure: Any, comparison: Comparison) -> None:
    """Draw the test score against the tree's depth."""
    ax = figure.subplots()
    results = comparison.depths.values()
    key, heading = _charted(comparison)
    depths = [str(depth or "unlimited") for depth in comparison.depths]
    ax.plot(depths, [each.test[key] for each in results], "o-", label="arraywood", **_OURS)
    theirs = [(each.reference or {}).get(key) for each in results]
    ax.plot(depths, theirs, "x--", label="scikit-learn", **_THEIRS)
    ax.axhline(comparison.baseline[key], linestyle=":", color="#777", label="baseline")
    ax.set(xlabel="depth", ylabel=heading)
    ax.legend()


def predicted_against_true(figure: Any, comparison: Comparison) -> None:
    """Draw the predictions of the forest on the raw columns for some of the test rows."""
    ax = figure.subplots()
    forest = comparison.models[RAW_FOREST].report.estimator
    X = comparison.split.raw_test.head(_SHOWN_POINTS)
    y = comparison.split.y_test.head(_SHOWN_POINTS)
    ax.plot([y.min(), y.max()], [y.min(), y.max()], ":", color="#777")
    ax.plot(y, forest.predict(X), ".", alpha=0.5, **_OURS)
    ax.set(xlabel="true", ylabel="predicted")


def tree(figure: Any, comparison: Comparison) -> None:
    """Draw the tree of depth 2."""
    fill_figure(figure, TreeLabels.of(comparison.tree, Options()), 2, Style())


def loss_curve(figure: Any, comparison: Comparison) -> None:
    """Draw the loss of gradient descent."""
    ax = figure.subplots()
    losses = comparison.models[DESCENT].report.estimator[-1].loss_curve_
    ax.plot(np.arange(1, len(losses) + 1), losses, **_OURS)
    ax.set(xlabel="epoch", ylabel="mean loss", xscale="log", ylim=(0, None))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter("")


def importances(figure: Any, comparison: Comparison) -> None:
    """Draw the forest's largest importances."""
    ax = figure.subplots()
    largest = comparison.importances.head(_SHOWN_IMPORTANCES)[::-1]
    ax.barh(range(len(largest)), largest, **_OURS)
    ax.set_yticks(range(len(largest)), map(printable, largest.index), **literal_text())
    ax.set(xlabel="share of the impurity removed")


def score_by_size(figure: Any, comparison: Comparison) -> None:
    """Draw the test score against the number of trees."""
    ax = figure.subplots()
    report = comparison.models[FOREST].report
    key, heading = _charted(comparison)
    X = comparison.split.X_test
    y = comparison.split.y_test
    sizes = [1, 2, 3, 5, 10, 20, 30, 50, 100]
    for forest, label, style in (
        (report.estimator, "arraywood", _OURS),
        (report.reference, "scikit-learn", _THEIRS),
    ):
        ax.plot(
            sizes,
            [scores(_first_trees(forest, n), X, y)[key] for n in sizes],
            ".-",
            label=label,
            **style,
        )
    ax.set(xlabel="trees", ylabel=heading)
    ax.legend()


def _first_trees(forest: Any, n_trees: int) -> Any:
    smaller = copy(forest)
    smaller.estimators_ = forest.estimators_[:n_trees]
    smaller.n_estimators = n_trees
    return smaller


def fit_times(figure: Any, comparison: Comparison) -> None:
    """Draw how long each side took to fit each model."""
    ax = figure.subplots()
    results = [comparison.depths[None], *comparison.models.values()][::-1]
    place = np.arange(len(results))
    seconds = np.array([each.report.fit_seconds for each in results])
    ax.plot(1000 * seconds[:, 0], place, "o", label="arraywood", **_OURS)
    ax.plot(1000 * seconds[:, 1], place, "x", label="scikit-learn", **_THEIRS)
    ax.set_yticks(place, [each.name for each in results])
    ax.set(xlabel="milliseconds, one run", xscale="log", ylim=(-0.5, len(results) - 0.5))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.xaxis.set_minor_formatter("")
    ax.grid(axis="y", color="#e5e5e5")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
