"""Columns of text that hold dates or times."""

import re

import numpy as np
import pandas as pd

from arraywood._inputs.times import has_year_last, kind_of_value, seconds_of


def time_kind(column: pd.Series) -> str | None:
    """Return the kind of date or time that every cell of a text column holds, if there is one."""
    values = column.dropna().unique().tolist()
    kinds = set(map(kind_of_value, values))
    kind = kinds.pop() if len(kinds) == 1 else None
    return kind if kind and not np.isnan(seconds_of(values, kind)).any() else None


def with_year_first(column: pd.Series) -> tuple[pd.Series, list[str]]:
    """Respell a text column of dates with the year last; or return it with a note on why not.

    One day above 12, as in 25/03/2020, shows the order of day and month for the whole column.
    """
    texts = column.dropna().unique().tolist()
    if not texts or not all(map(has_year_last, texts)):
        return column, []
    in_digits = [match for text in texts if (match := re.match(r"(\d+)[-/.](\d+)", text))]
    is_day_first = any(int(match[1]) > 12 for match in in_digits)
    is_month_first = any(int(match[2]) > 12 for match in in_digits)
    dates = pd.to_datetime(texts, format="mixed", dayfirst=is_day_first, errors="coerce")
    has_centuries = all(re.search(r"\d{4}", text) for text in texts)
    if has_centuries and (not in_digits or is_day_first != is_month_first) and not dates.hasnans:
        spelled = dict(zip(texts, dates.astype(str), strict=True))
        return column.map(spelled).astype(object), []
    return column, [
        f"{column.name} is read as text: dates such as {texts[0]!r} are ambiguous or impossible. "
        "Write them with the year first."
    ]
