"""Drawing what a tuned forest has tried, and what it has taken."""

from itertools import cycle
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from arraywood._estimator.training import drawn_features, row_count
from arraywood._utils.output import PALETTE, require_matplotlib
from arraywood.ensemble._tuned import TunedForest


def plot_tuning(model: TunedForest, *, ax: Any = None) -> Any:
    """Draw the estimated error of each candidate that a forest has tried, against its node size.

    There is a line for each kind of cut and number of features drawn. A ring marks each candidate
    that got trees, and its area shows how many.

    Parameters
    ----------
    model : RandomForestClassifierCV or RandomForestRegressorCV
        A fitted one.
    ax : matplotlib.axes.Axes, default=None
        By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    TypeError
        For another kind of model.
    ValueError
        If the table was too small for any candidate to be scored.
    """
    if not isinstance(model, TunedForest):
        raise TypeError(
            "plot_tuning takes a RandomForestClassifierCV or a RandomForestRegressorCV, not "
            f"{type(model).__name__}. Of a Pipeline, pass the last step."
        )
    fitted, table = model._fitted(), pd.DataFrame(vars(model)["cv_results_"])
    if table["error"].isna().all():
        raise ValueError("No candidate was scored: there were too few rows, or a constant target.")
    require_matplotlib()
    from matplotlib import pyplot

    if ax is None:
        ax = pyplot.subplots(figsize=(8, 4.5), layout="constrained")[1]
    table["drawn"] = [drawn_features(each, fitted.schema) for each in table["max_features"]]
    table["size"] = [row_count(each, fitted.sampler.n_rows) for each in table["min_samples_split"]]
    colours = dict(zip(sorted(set(table["drawn"])), cycle(PALETTE)))
    for (splitter, drawn), line in table.groupby(["splitter", "drawn"]):
        style = {"color": colours[drawn], "linestyle": "-" if splitter == "best" else "--"}
        label = f"{splitter} cuts, {drawn} feature{'s' * (drawn != 1)}"
        ax.plot(line["size"], line["error"], marker=".", label=label, **style)
    taken = table[table["n_trees"] > 0]
    area = 500 * taken["n_trees"] / taken["n_trees"].sum()
    rings = {"facecolors": "none", "edgecolors": "black", "zorder": 3, "label": "taken"}
    ax.scatter(taken["size"], taken["error"], area, **rings)
    # Very large nodes can be so bad that they would flatten all the rest.
    lowest, highest = table["error"].min(), table["error"].max()
    if (top := max(1.6 * lowest, 1.1 * taken["error"].max())) < highest and lowest > 0:
        ax.set_ylim(lowest - 0.05 * (top - lowest), top)
    name = "Brier score" if is_classifier(model) else "mean squared error"
    ax.set(xscale="log", xlabel="min_samples_split", ylabel=f"estimated {name}")
    sizes = sorted(set(table["size"]))
    ax.set_xticks(sizes, list(map(str, sizes)))
    ax.set_xticks([], minor=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
