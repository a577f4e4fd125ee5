"""The outcome of a cross-check."""

from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

import pandas as pd
from sklearn.base import is_regressor

from arraywood._utils.output import printable

#: Every cause that a differing row can have.
CAUSES = ("tie", "float32", "settings", "not converged", "sampling", "unexplained")
_SHOWN_ROWS = 10


class Verdict(NamedTuple):
    """A cause, and the evidence for it in words."""

    cause: str
    detail: str


@dataclass
class Evidence:
    """The verdicts on the differing rows, and faults that belong to a whole model."""

    #: For all rows but those in `verdicts`, which has them by position.
    verdict: Verdict = field(default=Verdict("unexplained", "No cause was found."))
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    #: What was looked at, in words.
    checks: list[str] = field(default_factory=list)

    def verdict_on(self, row: int) -> Verdict:
        """Return a row's own verdict; or else the common one, which any fault overrules."""
        common = Verdict("unexplained", self.faults[0]) if self.faults else self.verdict
        return self.verdicts.get(row, common)

    def overrule(self, faults: list[str]) -> None:
        """Add faults that leave no row explained, whatever its own verdict."""
        self.faults += faults
        if faults:
            verdicts = self.verdicts.items()
            self.verdicts = {row: each for row, each in verdicts if each.cause == "unexplained"}


@dataclass(frozen=True, repr=False, eq=False)
class ParityReport:
    """Where and why one of our models disagrees with scikit-learn's.

    Attributes
    ----------
    differences : DataFrame
        One line for each row that is predicted differently: its position ``row``, the
        predictions ``ours`` and ``reference``, the ``cause``, and a ``detail`` with the evidence.
    settings : dict
        ``{parameter: (ours, reference's)}`` for the parameters that differ.
    faults : list of str
        Unexplained differences between the models, whether or not they changed a row.
    n_rows : int
        Rows compared.
    largest_gap : float
        The largest difference in a probability, or in a predicted number; NaN without a reference.
    checks : list of str
        What was checked.
    no_twin : str or None
        Why scikit-learn has no such model, if it has none. `reference` is then None.
    estimator, reference : estimator
        The two fitted models, with any pipeline steps before them.
    fit_seconds : tuple of float
        The time that each took to fit, measured once.
    """

    differences: pd.DataFrame
    settings: dict[str, tuple[Any, Any]]
    faults: list[str]
    n_rows: int
    largest_gap: float
    checks: list[str]
    no_twin: str | None
    estimator: Any
    reference: Any
    fit_seconds: tuple[float, float]

    @property
    def causes(self) -> dict[str, int]:
        """The number of differing rows for each cause that occurs."""
        counts = self.differences["cause"].value_counts()
        return {cause: int(counts[cause]) for cause in CAUSES if cause in counts}

    @property
    def ok(self) -> bool:
        """Whether nothing is unexplained."""
        return not self.faults and "unexplained" not in self.causes

    def _summary(self) -> list[str]:
        headline = f"{len(self.differences):,} of {self.n_rows:,} predictions differ"
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.causes.items())
        lines = [f"{'OK' if self.ok else 'NOT OK'}: {headline}{f' ({causes})' * bool(causes)}."]
        if self.no_twin:
            lines = [f"{'OK' if self.ok else 'NOT OK'}: checked alone. {self.no_twin}"]
        else:
            what = "a predicted number" if is_regressor(self.estimator) else "a probability"
            lines.append(f"The largest gap in {what} is {self.largest_gap:.3g}.")
        if self.checks:
            lines.append(f"Checked: {'; '.join(self.checks)}.")
        for name, (ours, theirs) in self.settings.items():
            lines.append(f"Setting {name}: ours {ours!r}, reference {theirs!r}.")
        return lines + [f"Unexplained: {fault}" for fault in self.faults[:_SHOWN_ROWS]]

    def _shown(self) -> tuple[pd.DataFrame, list[str]]:
        """Return a few unlike differences, unexplained ones first, and a line about any others."""
        is_explained = self.differences["cause"] != "unexplained"
        shown = self.differences.iloc[is_explained.argsort(kind="stable")]
        shown = shown.drop_duplicates(["ours", "reference", "detail"]).head(_SHOWN_ROWS)
        n_hidden = len(self.differences) - len(shown)
        return shown, [f"... and {n_hidden:,} more in report.differences."] if n_hidden else []

    def __repr__(self) -> str:
        shown, rest = self._shown()
        rows = [
            f"  row {row}: ours {ours}, reference {theirs}. {cause}: {detail}"
            for row, ours, theirs, cause, detail in shown.itertuples(index=False)
        ]
        return "\n".join(map(printable, self._summary() + rows + rest))

    def _repr_html_(self) -> str:
        shown, rest = self._shown()
        before, after = (
            "".join(f"<p>{escape(line)}</p>" for line in lines) for lines in (self._summary(), rest)
        )
        table = shown.to_html(index=False) if len(shown) else ""
        # The classes keep a notebook from typesetting text between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{before}{table}{after}</div>'
