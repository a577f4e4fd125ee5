"""What a split asks of a column, in words."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

from arraywood import _names

#: What would make a level look like several, like none, or like part of the sentence.
_MISLEADING = re.compile(r"""^$|^\s|\s$|^['"]|[,{}]|\.\.\.|\b(and|or|missing)\b""")
_LONGEST_LEVEL = 40


@dataclass(frozen=True)
class Condition:
    """What one or more splits on a path ask of a column.

    Attributes
    ----------
    above, at_most : str or None
        Thresholds, as printed.
    levels : tuple of str or None
        The levels that pass, as printed; with `excludes`, the only ones that do not.
    takes_values, takes_missing : bool
        Whether any value can pass, and whether a missing one does.
    saw_missing : bool
        Whether training rows had missing values here; otherwise they go unmentioned.
    """

    column: str
    takes_missing: bool
    saw_missing: bool
    takes_values: bool = True
    above: str | None = None
    at_most: str | None = None
    levels: tuple[str, ...] | None = None
    excludes: bool = False

    def narrowed(self, deeper: Self) -> Self:
        """Merge with a condition further down the path, whose limits lie inside these."""
        levels = deeper.levels
        if deeper.excludes and self.levels is not None:
            ruled_out = set(deeper.levels or ())
            kept = tuple(level for level in self.levels if level not in ruled_out)
            levels = kept + (deeper.levels or ()) if self.excludes else kept
        return replace(
            deeper,
            levels=levels,
            excludes=self.excludes and deeper.excludes,
            takes_missing=self.takes_missing and deeper.takes_missing,
            saw_missing=self.saw_missing or deeper.saw_missing,
            above=deeper.above or self.above,
            at_most=deeper.at_most or self.at_most,
        )

    def shortened(self, n_listed: int) -> Self:
        """Return the condition with a long set of levels, and long levels, cut short."""
        if self.levels is None:
            return self
        n_hidden = len(self.levels) - n_listed
        listed = self.levels if n_hidden <= 1 else self.levels[:n_listed]
        cut = [s if len(s) <= _LONGEST_LEVEL else s[: _LONGEST_LEVEL - 3] + "..." for s in listed]
        if n_hidden > 1:
            cut.append(f"... {n_hidden:,} more")
        return replace(self, levels=tuple(cut))

    @property
    def has_alternative(self) -> bool:
        """Whether the text ends in "or missing"."""
        return self.takes_values and self.takes_missing and self.saw_missing

    def __str__(self) -> str:
        if not self.takes_values:
            return f"{self.column} is missing"
        if self.levels:
            text = (
                f"{self.column} {'not in' if self.excludes else 'in'} {{{', '.join(self.levels)}}}"
            )
        elif self.above and self.at_most:
            text = f"{self.above} < {self.column} <= {self.at_most}"
        elif self.above:
            text = f"{self.column} > {self.above}"
        elif self.at_most:
            text = f"{self.column} <= {self.at_most}"
        else:
            text = f"{self.column} is not missing"
        return text + " or missing" * self.has_alternative


def level_text(level: Any, *, among_others: bool) -> str:
    """Print a level, in quotes if it could be misread or is text `among_others` that are not."""
    text = str(level)
    is_plain = _names.printable(text) == text and not _MISLEADING.search(text)
    return text if is_plain and not (among_others and isinstance(level, str)) else repr(text)


def threshold_text(threshold: float, margin: float, decimals: int) -> str:
    """Print a threshold with `decimals`, or as many more as keep it within `margin` of itself."""
    is_ordinary = threshold == 0 or 1e-12 <= abs(threshold) < 1e15
    for digits in range(decimals, decimals + 30):
        text = f"{threshold:z.{digits}{'f' if is_ordinary else 'e'}}"
        if float(text) == threshold or abs(float(text) - threshold) < margin:
            break
    return text
