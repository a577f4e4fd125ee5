"""The comparison as one self-contained page."""

from typing import Any

import jinja2
from markupsafe import Markup

from arraywood._names import printable
from arraywood.cli import _charts, _wording
from arraywood.cli._comparison import Comparison, Result

_SHOWN_ROWS = 200


def page(comparison: Comparison) -> str:
    """Return the page."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("arraywood.cli", "."),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    charts = _charts.charts_of(comparison)
    return environment.get_template("report.html.jinja").render(
        target=comparison.table.target.name,
        ok=comparison.ok,
        conclusion=_wording.conclusion(comparison),
        reading=_wording.reading(comparison) + comparison.table.layout_notes,
        depth_rows=_wording.depth_rows(comparison),
        model_rows=_wording.model_rows(comparison),
        model_notes=_wording.model_notes(comparison),
        # Matplotlib has escaped the text in these.
        charts={name: Markup(_charts.svg(chart, comparison)) for name, chart in charts.items()},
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
