"""Which parts of a date the trees get: those that the target follows.

A part that tells nothing still takes splits from the columns that do. And the day of the year would
bend a trend: next January would be sent to the leaves of last January.

Each cycle is tested on the mean targets of *cells* of time: hours, days or months. A cell is one
observation however many rows it has, since those share their weather and their news.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import ndimage, special

from arraywood._columns.calendar import (
    DAY,
    DAY_OF_YEAR,
    TIME_OF_DAY,
    WEEKDAY,
    YEAR,
    Clock,
    DatePart,
    part_of,
)
from arraywood._columns.schema import Schema
from arraywood._utils.arrays import Array

#: How often one test may find a cycle where there is none.
_FALSE_ALARMS = 0.002
#: A smaller share of the variance is not worth a feature, however sure it is.
_LEAST_SHARE = 1e-4
#: The tests read at most this many rows, and other columns.
_TESTED_ROWS, _TESTED_COLUMNS = 20_000, 24
#: A forecast is taken to look up to this many months ahead.
_HORIZON = 6


def choose_date_parts(
    schema: Schema, X: Array, components: Array, weight: Array, is_free: Array, *, takes_all: bool
) -> Iterator[DatePart]:
    """Yield the parts of the dates among the (columns,) that are flagged as free.

    `components` is (k, rows); see `levels.target_components`. The (rows,) weights are positive.
    """
    if len(X) > _TESTED_ROWS:
        rows = np.random.default_rng(0).choice(len(X), _TESTED_ROWS, replace=False)
        X, components, weight = X[rows], components[:, rows], weight[rows]
    for index in is_free.nonzero()[0].tolist():
        is_known = ~np.isnan(X[:, index])
        if not is_known.any():
            continue
        clock = Clock.of(schema.columns[index].zone, X[is_known, index].min())
        seconds = clock.local(X[is_known, index])
        if takes_all:
            cycles = TIME_OF_DAY, WEEKDAY, DAY_OF_YEAR
            names = [name for name in cycles if np.ptp(part_of(seconds, name))]
        else:
            others = np.delete(X[is_known], index, axis=1)[:, :_TESTED_COLUMNS]
            target = _Target(components[:, is_known], weight[is_known], others)
            names = list(_followed_parts(seconds, target))
        yield from (DatePart(index, name, clock) for name in names)


class _Target:
    """The views of a (k, rows) target in which a cycle may show.

    Other (rows, n) columns can drown a cycle, or turn it round. So the target is also tested less
    what a line through those explains, and with its sign turned where one is above its middle.
    One wild target can drown it too, so the target's ranks are tested as well.
    """

    def __init__(self, components: Array, weight: Array, others: Array) -> None:
        self.weight = weight / weight.max()
        plain = components - np.average(components, 1, self.weight)[:, None]
        ranks, root = _centred_ranks(others), np.sqrt(self.weight)[:, None]
        slopes = np.linalg.lstsq(ranks * root, plain.T * root)[0]
        self.adjusted = plain - (ranks @ slopes).T
        whole = plain, self.adjusted, _centred_ranks(components.T).T
        turned = [self.adjusted * np.sign(column) for column in ranks.T]
        #: Each view with the p-value that it needs. The turned ones share their false alarms.
        self._views = [(view, _FALSE_ALARMS) for view in whole]
        self._views += [(view, _FALSE_ALARMS / len(turned)) for view in turned]

    def follows(self, cell: Array, n_phases: int) -> bool:
        """Whether any view repeats with a period of so many of the (rows,) cells."""
        cells, cell_of_row = np.unique(cell, return_inverse=True)
        return any(
            _cycle_p_value(cells, n_phases, _means(cell_of_row, view, self.weight)) < needed
            for view, needed in self._views
        )


def _followed_parts(seconds: Array, target: _Target) -> Iterator[str]:
    """Yield the parts of (rows,) local seconds that the target follows."""
    if target.follows(np.floor(seconds / 3600), 24):
        yield TIME_OF_DAY
    if target.follows(day := np.floor(seconds / DAY), 7):
        yield WEEKDAY
    if np.ptp(seconds) >= 330 * DAY:
        yield from _seasonal_parts(day, target)


def _seasonal_parts(day: Array, target: _Target) -> Iterator[str]:
    """Yield the day of the year, and the year, if the target has seasons over (rows,) days."""
    days, day_of_row = np.unique(day, return_inverse=True)
    month = days.astype("M8[D]").astype("M8[M]").view(np.int64)
    daily = _means(day_of_row, target.adjusted, target.weight)
    season_error, latest_error, level_error = _forecast_errors(month, daily)
    # Under three years, the test of the cycle has too few months. It is then enough that the months
    # differ, and that last year's forecast this year's far better than the level does.
    is_short_season = np.ptp(month) < 36 and season_error < level_error / 2
    months_differ = is_short_season and _p_value(month, daily) < _FALSE_ALARMS
    if months_differ or target.follows(month[day_of_row], 12):
        yield DAY_OF_YEAR
        # After a jump in the latest month, only the order can carry the new level forward.
        if max(season_error, latest_error / 4) < level_error:
            yield YEAR


def _centred_ranks(X: Array) -> Array:
    """Return the rank of each value in its column of (rows, n) X, from -1 to 1."""
    return (2 * pd.DataFrame(X).rank(na_option="bottom").to_numpy() - 1) / len(X) - 1


def _means(cell: Array, values: Array, weight: Array | float = 1.0) -> Array:
    """Return the (k, cells) means of (k, rows) values."""
    totals = np.array([np.bincount(cell, each * weight) for each in values])
    return totals / np.bincount(cell, np.broadcast_to(weight, cell.shape))


def _cycle_p_value(cells: Array, n_phases: int, means: Array) -> float:
    """Test whether the (k, cells) means of some hours, days or months repeat with a period.

    The running mean over one period is taken off first, which leaves no trend. Then the phases,
    such as the seven weekdays, are compared.
    """
    phase = cells % n_phases
    n_seen = len(np.unique(phase))
    residuals = means - ndimage.uniform_filter1d(means, n_seen | 1, mode="nearest")
    return _p_value(phase, residuals, _LEAST_SHARE * means.var(axis=1).sum())


def _p_value(group: Array, values: Array, least_variance: float = 0.0) -> float:
    """Test by an analysis of variance whether (n,) groups differ in (k, n) values.

    A variance between them of no more than `least_variance` counts as none.
    """
    labels, group = np.unique(group, return_inverse=True)
    between = _means(group, values)[:, group].var(axis=1).sum()
    within = max(values.var(axis=1).sum() - between, 1e-300)
    degrees = len(labels) - 1, len(group) - len(labels)
    if degrees[1] < len(labels) / 2 or between <= least_variance + 1e-24:
        return 1.0
    return float(special.fdtrc(*degrees, between / within * degrees[1] / degrees[0]))


def _forecast_errors(month: Array, values: Array) -> tuple[float, float, float]:
    """Return the squared errors of two forecasts of each month's mean of (k, days) values.

    One is the same month a year before, and the other the level of a few months before. A tree
    forecasts the first way from the year and the day of the year, and the second from the order.
    The result is the first's mean error, its error in the latest month, and the second's mean.
    """
    month = month - month.min()
    lag = min(12, month.max())
    means = np.full((len(values), month.max() + 1), np.nan)
    present, place = np.unique(month, return_inverse=True)
    means[:, present] = _means(place, values)
    errors = np.array(
        [(means[:, lag:] - means[:, lag - back : -back]) ** 2 for back in range(1, lag + 1)]
    )
    season, level = (each[~np.isnan(each)] for each in (errors[-1], errors[:_HORIZON]))
    if not (len(season) and len(level)):
        return np.inf, np.inf, 0.0
    return season.mean(), np.nan_to_num(errors[-1, :, -1]).mean(), level.mean()
