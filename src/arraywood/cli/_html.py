"""The comparison as one self-contained page."""

from collections.abc import Iterable
from html import escape
from typing import Any

from arraywood._names import printable
from arraywood.cli import _charts, _wording
from arraywood.cli._comparison import Comparison, Result

_SHOWN_ROWS = 200
_CHARTS = {
    "Accuracy against depth": _charts.accuracy_by_depth,
    "The depth-2 tree": _charts.tree,
    "Loss curve of gradient descent": _charts.loss_curve,
    "Forest importances": _charts.importances,
    "Accuracy against forest size": _charts.accuracy_by_size,
    "Fit times": _charts.fit_times,
}
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.1rem; margin: 1.4rem 0 .4rem }
ul { list-style: none; padding: 0; margin: .3rem 0 }
.verdict { padding: .5rem .9rem; border-left: 5px solid #009e73; background: #eef8f4 }
.verdict.failed { border-color: #d55e00; background: #fdf0e7 }
.grid { display: grid; gap: 0 2rem;
        grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)) }
section, details { min-width: 0; overflow-x: auto }
svg { max-width: 100%; height: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .2rem 1rem .2rem 0;
         border-bottom: 1px solid #ddd }
section table { white-space: nowrap; font-size: 13px }
section th, section td { padding-right: .7rem }
summary { cursor: pointer; margin: .4rem 0 }
"""


def page(comparison: Comparison) -> str:
    """Return the page."""
    title = f"arraywood and scikit-learn on {_text(comparison.table.labels.name)}"
    verdict, *meanings = _wording.conclusion(comparison)
    sections = {
        "Decision tree by depth": _table(_wording.depth_rows(comparison)),
        "Models": _table(_wording.model_rows(comparison)) + _list([_wording.DESCENT_NOTE]),
    } | {heading: _charts.svg(chart, comparison) for heading, chart in _CHARTS.items()}
    grid = "\n".join(f"<section><h2>{name}</h2>{body}</section>" for name, body in sections.items())
    differing = "\n".join(
        _differing_rows(comparison, each) for each in comparison.results if each.report.causes
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<div class="verdict{" failed" * (not comparison.ok)}">
<strong>{verdict}</strong>{_list(meanings)}
</div>
<h2>Data</h2>
{_list(_wording.reading(comparison))}
<div class="grid">
{grid}
</div>
<h2>Differing rows</h2>
{differing or "<p>None.</p>"}
</body>
</html>
"""


def _text(value: Any) -> str:
    return escape(printable(value))


def _list(lines: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{_text(line)}</li>" for line in lines) + "</ul>"


def _table(rows: list[list[Any]]) -> str:
    def line(row: list[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row) + "</tr>\n"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"


def _differing_rows(comparison: Comparison, result: Result) -> str:
    found = comparison.differences(result)
    shown = found.iloc[(found["cause"] != "unexplained").argsort(kind="stable")].head(_SHOWN_ROWS)
    rows = [
        ["data row", "arraywood", "scikit-learn", "cause", "detail"],
        *shown.to_numpy().tolist(),
    ]
    count = f"{len(found):,}" + f" (the first {len(shown)}; --json has all)" * (
        len(found) > len(shown)
    )
    opened = " open" * (len(found) <= 10)
    return (
        f"<details{opened}><summary>{_text(result.name)}: {count}</summary>{_table(rows)}</details>"
    )
