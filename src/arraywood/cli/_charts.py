"""The charts of the report, as SVG whose text the browser sets in its own fonts."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._drawing import PALETTE, literal_text, require_matplotlib
from arraywood._names import printable
from arraywood.cli._comparison import DESCENT, FOREST, Comparison
from arraywood.tree._named import NamedTree
from arraywood.tree._plot import Style, fill_figure

_OURS, _THEIRS = {"color": PALETTE[0]}, {"color": PALETTE[1]}
_SHOWN_IMPORTANCES = 12
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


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


def accuracy_by_depth(figure: Any, comparison: Comparison) -> None:
    """Draw train and test accuracy against the tree's depth."""
    ax, results = figure.subplots(), comparison.depths.values()
    depths = [str(depth or "unlimited") for depth in comparison.depths]
    ax.plot(depths, [each.train_accuracy for each in results], ":", color="#777", label="train")
    ax.plot(depths, [each.test_accuracy for each in results], "o-", label="test", **_OURS)
    theirs = [each.reference_accuracy for each in results]
    ax.plot(depths, theirs, "x--", label="scikit-learn test", **_THEIRS)
    ax.set(xlabel="depth", ylabel="accuracy")
    ax.legend()


def tree(figure: Any, comparison: Comparison) -> None:
    """Draw the tree of depth 2."""
    fill_figure(figure, NamedTree(comparison.tree, None, None), 2, Style())


def loss_curve(figure: Any, comparison: Comparison) -> None:
    """Draw the loss of gradient descent."""
    ax, losses = figure.subplots(), comparison.models[DESCENT].report.estimator[-1].loss_curve_
    ax.plot(np.arange(1, len(losses) + 1), losses, **_OURS)
    ax.set(xlabel="epoch", ylabel="mean loss", xscale="log", ylim=(0, None))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter("")


def importances(figure: Any, comparison: Comparison) -> None:
    """Draw the forest's largest importances."""
    ax, largest = figure.subplots(), comparison.importances.head(_SHOWN_IMPORTANCES)[::-1]
    ax.barh(range(len(largest)), largest, **_OURS)
    ax.set_yticks(range(len(largest)), map(printable, largest.index), **literal_text())
    ax.set(xlabel="share of the impurity removed")


def accuracy_by_size(figure: Any, comparison: Comparison) -> None:
    """Draw test accuracy against the number of trees."""
    ax, report = figure.subplots(), comparison.models[FOREST].report
    X, y = comparison.split.X_test.to_numpy(), comparison.split.y_test.to_numpy()
    for forest, label, style in (
        (report.estimator, "arraywood", _OURS),
        (report.reference, "scikit-learn", _THEIRS),
    ):
        accuracies = _staged_accuracies(forest, X, y)
        ax.plot(np.arange(1, len(accuracies) + 1), accuracies, label=label, **style)
    ax.set(xlabel="trees", ylabel="test accuracy")
    ax.legend()


def _staged_accuracies(forest: Any, X: Array, y: Array) -> list[float]:
    total, accuracies = np.zeros((len(X), len(forest.classes_))), []
    for member in forest.estimators_:
        total += member.predict_proba(X)
        accuracies.append(np.mean(forest.classes_[total.argmax(axis=1)] == y))
    return accuracies


def fit_times(figure: Any, comparison: Comparison) -> None:
    """Draw how long each side took to fit each model."""
    ax, results = figure.subplots(), [comparison.depths[None], *comparison.models.values()][::-1]
    place, seconds = (
        np.arange(len(results)),
        np.array([each.report.fit_seconds for each in results]),
    )
    ax.plot(1000 * seconds[:, 0], place, "o", label="arraywood", **_OURS)
    ax.plot(1000 * seconds[:, 1], place, "x", label="scikit-learn", **_THEIRS)
    ax.set_yticks(place, [each.name for each in results])
    ax.set(xlabel="milliseconds, one run", xscale="log", ylim=(-0.5, len(results) - 0.5))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.xaxis.set_minor_formatter("")
    ax.grid(axis="y", color="#e5e5e5")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
