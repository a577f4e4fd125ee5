"""Writing results into ``docs/benchmarks.md``, and drawing its chart from the tables there."""

import re
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
CHARTED = {"peers": "Forest fit", "peers-predict": "Forest prediction"}
_COLOURS = {"arraywood": "#0072b2", "intelex, binned": "#e69f00", "YDF": "#999999"}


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


def read_table(name):
    """Return the rows between a section's markers, as `write_table` took them."""
    lines = _marked(name).search(PAGE.read_text(encoding="utf-8"))[0].splitlines()
    head, _, *rows = (each[2:-2].split(" | ") for each in lines)
    return [dict(zip(head, row, strict=True)) for row in rows]


def write_chart():
    """Draw the ratios of the fast forests, from the page's tables."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.4), layout="constrained")
    for ax, (name, title) in zip(figure.subplots(1, 2, sharey=True), CHARTED.items(), strict=True):
        rows = read_table(name)
        for turn, (label, colour) in enumerate(_COLOURS.items()):
            ratios = np.array([median_of(row[label]) for row in rows])
            places = np.arange(len(rows)) + 0.27 * (turn - 1)
            ax.barh(places, ratios - 1, 0.25, left=1, color=colour, label=label)
            for place, value in zip(places, ratios, strict=True):
                ax.text(max(value, 1) * 1.05, place, f"{value:.1f}", va="center", fontsize=8)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(xscale="log", ylim=(len(rows) - 0.4, -0.6), title=title, xmargin=0.1)
        ax.set_yticks(range(len(rows)), [row["set"] for row in rows])
        ax.set_xticks([1, 3, 10], ["1", "3", "10"])
        ax.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    figure.supxlabel("times as fast as scikit-learn, on one thread", fontsize=10)
    figure.savefig(PAGE.with_name("performance.png"), dpi=110)
