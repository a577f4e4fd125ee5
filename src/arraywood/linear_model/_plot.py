"""Drawing a cross-validated path: the coefficients and the scores, against the penalty."""

from itertools import cycle
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from arraywood._models.cv_results import (
    best_place,
    place_within_one_error,
    scored_folds,
    standard_errors,
)
from arraywood._models.logistic import LogisticModel
from arraywood._models.penalties import scoring_of
from arraywood._utils.arrays import Array, dense
from arraywood._utils.output import PALETTE, literal_text, printable, require_matplotlib

#: With more coefficients than this, only those that grow largest are drawn.
_MOST_LINES = 200
_LONGEST_NAME = 32


def plot_path(model: Any, *, max_names: int = 8, axes: Any = None) -> Any:
    """Draw the coefficients and the scores of a cross-validation, against the penalty's strength.

    The coefficients are the folds' means under the chosen `l1_ratio_`, and at most the 200 that are
    largest in the final model. After a fit on a data frame or with `standardize`, each is per
    standard deviation of its term, so that they can be compared. The scores are means too, in a
    band of one standard error. Lines mark the chosen penalty, the best one, and the strongest that
    is within one standard error of the best.

    Parameters
    ----------
    model : LogisticRegressionCV
        A fitted one.
    max_names : int, default=8
        How many of the largest coefficients get a colour and a name; at most 10.
    axes : pair of matplotlib.axes.Axes, default=None
        For the coefficients and for the scores. By default a new figure is made.

    Returns
    -------
    pair of matplotlib.axes.Axes

    Raises
    ------
    TypeError
        For another kind of model.
    """
    from arraywood.linear_model import LogisticRegressionCV

    if not isinstance(model, LogisticRegressionCV):
        kind = type(model)
        raise TypeError(
            f"plot_path takes our LogisticRegressionCV, not {kind.__module__}.{kind.__name__}. "
            "Of a Pipeline pass the last step, and convert scikit-learn's with from_sklearn."
        )
    check_is_fitted(model)
    if max_names not in range(len(PALETTE) + 1):
        raise ValueError(f"max_names must be from 0 to {len(PALETTE)}, not {max_names!r}.")
    require_matplotlib()
    from matplotlib import pyplot

    if axes is None:
        axes = pyplot.subplots(2, sharex=True, figsize=(8, 6.5), layout="constrained")[1]
    results = model._results()
    order, ratios = np.argsort(results.alphas), results.l1_ratios
    alphas, scores = results.alphas[order], results.scores[scored_folds(results.scores)]
    coefs = results.coefs[:, np.abs(ratios - results.l1_ratio).argmin()].mean(axis=0)
    _draw_coefficients(axes[0], model._fitted(), alphas, coefs[order], max_names)
    _draw_scores(axes[1], alphas, ratios, scores[..., order], model.scoring)
    best = results.alphas[best_place(scores.sum(axis=0))[1]]
    near = results.alphas[place_within_one_error(scores, results.alphas)[1]]
    marks = [
        ("best", best, "#999999", "-", 0.8),
        ("within one error", near, "#999999", "--", 0.8),
        ("chosen", results.alpha, "black", ":", 1),
    ]
    for ax in axes:
        if alphas[0] > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=min(alphas[alphas > 0], default=1))
        ax.xaxis.set_inverted(True)
        ax.spines[["top", "right"]].set_visible(False)
        for name, alpha, colour, style, width in marks:
            label = f"{name}: alpha {alpha:.3g}"
            ax.axvline(alpha, color=colour, linestyle=style, linewidth=width, label=label)
    axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes[1].set_xlabel("alpha = 1 / C, from the strongest penalty to the weakest")
    return axes


def _draw_coefficients(
    ax: Any, model: LogisticModel, alphas: Array, coefs: Array, max_names: int
) -> None:
    """Draw (strengths, scores, terms) coefficients, which an intercept may follow."""
    terms, n_scores = model.term_names, coefs.shape[1]
    units = 1 if model.term_deviations is None else model.term_deviations
    lines = (coefs[..., : len(terms)] * units).reshape(len(alphas), -1)
    chosen = np.abs(dense(model.coef) * units).ravel()
    largest = np.lexsort((-np.abs(lines).max(axis=0), -chosen))[:_MOST_LINES]
    ax.plot(alphas, lines[:, largest[max_names:]], color="#cccccc", linewidth=0.7)
    handles, names = [], []
    for line, colour in zip(largest[:max_names], PALETTE, strict=False):
        score, term = divmod(line, len(terms))
        name = printable(terms[term] if n_scores == 1 else f"{model.classes[score]}: {terms[term]}")
        names.append(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…")
        handles += ax.plot(alphas, lines[:, line], color=colour, marker=".", markersize=4)
    if names:
        # Names are set afterwards, since a legend would drop one that begins with an underscore.
        legend = ax.legend(
            handles, ["name"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, **literal_text())
    ax.set_ylabel(
        "coefficient" if model.term_deviations is None else "coefficient per standard deviation"
    )


def _draw_scores(ax: Any, alphas: Array, ratios: Array, scores: Array, scoring: Any) -> None:
    """Draw (folds, ratios, strengths) scores."""
    means, errors = scores.mean(axis=0), standard_errors(scores)
    for ratio, mean, error, colour in zip(ratios, means, errors, cycle(PALETTE)):
        ax.plot(alphas, mean, color=colour, marker=".", label=f"l1_ratio {ratio:g}")
        ax.fill_between(alphas, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
    name = scoring_of(scoring, chooses=True)
    ax.set_ylabel(f"held-out {name if isinstance(name, str) else 'score'}")
