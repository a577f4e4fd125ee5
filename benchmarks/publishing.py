"""Writing results into ``docs/performance.md``, and drawing its chart from the tables there."""

import re
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
CHARTED = {
    "tree": "Tree fit",
    "forest": "Forest fit",
    "jobs": "Forest fit, two jobs",
    "predict": "Forest prediction",
    "logistic": "Logistic fit",
}


def line(cells):
    """Return one row of a Markdown table."""
    return "| " + " | ".join(cells) + " |"


def median_of(cell):
    """Return the first number in a cell."""
    return float(re.search(r"[\d.]+", cell)[0])


def summary(rows):
    """Return the row with the geometric mean of the ratios."""
    means = {
        name: f"{np.exp(np.mean([np.log(median_of(row[name])) for row in rows])):.2f}"
        for name in ("ratio", "NumPy alone")
        if name in rows[0]
    }
    return dict.fromkeys(rows[0], "") | {"set": "geometric mean"} | means


def _marked(name):
    return re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)


def write_table(name, rows):
    """Replace the table between a section's markers."""
    lines = [line(rows[0]), line(["---"] * len(rows[0])), *(line(row.values()) for row in rows)]
    page = _marked(name).sub("\n".join(lines) + "\n", PAGE.read_text(encoding="utf-8"), count=1)
    PAGE.write_text(page, encoding="utf-8")


def write_chart():
    """Draw the ratios in the page's main tables."""
    from matplotlib.figure import Figure

    page, figure = PAGE.read_text(encoding="utf-8"), Figure(figsize=(11, 3), layout="constrained")
    for ax, (name, title) in zip(figure.subplots(1, 5, sharey=True), CHARTED.items(), strict=True):
        rows = [each.split(" | ") for each in _marked(name).search(page)[0].splitlines()[2:-1]]
        ratios = np.array([median_of(row[1]) for row in rows])
        colours = np.where(ratios >= 1, "#0072b2", "#d55e00")
        ax.barh([row[0][2:] for row in rows], ratios - 1, left=1, color=colours)
        for place, (row, value) in enumerate(zip(rows, ratios, strict=True)):
            ax.text(max(value, 1) * 1.1, place, ">" * (">" in row[1]) + f"{value:.1f}", va="center")
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(xscale="log", xlim=(0.2, 70), ylim=(7.6, -0.6), title=title)
        ax.set_xticks([1, 10], ["1", "10"])
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("scikit-learn's time divided by arraywood's", fontsize=10)
    figure.savefig(PAGE.with_name("performance.png"), dpi=110)
