"""From a forest's weights, groups and ``max_samples`` to how its trees draw their rows."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from arraywood._cart.draws import RowSampler
from arraywood._utils.arrays import Array
from arraywood._utils.output import warn


def drawing_groups(sampler: RowSampler, max_samples: float | None) -> RowSampler:
    """Return a sampler that draws the share of its groups that `max_samples` is of the rows."""
    size = max_samples or 1.0
    share = int(size) / sampler.n_rows if isinstance(size, Integral) else size
    return replace(sampler, n_draws=max(1, round(share * sampler.n_units)))


def without_rows(sampler: RowSampler, rows: Array) -> RowSampler:
    """Return a sampler that gives no weight to some (n,) rows."""
    weight = sampler.row_weights.copy()
    weight[rows] = 0
    return replace(sampler, weight=weight)


def have_same_groups(last: RowSampler, new: RowSampler) -> bool:
    """Whether the last fit's draws can be made again, if its rows are still the same."""
    if last.groups is None or new.groups is None:
        return last.groups is new.groups
    return last.n_rows != new.n_rows or np.array_equal(last.groups, new.groups)


def draw_count(max_samples: float | None, n_rows: int, weight: Array | None) -> int:
    """Return the size of a bootstrap sample. A fraction is one of the total weight."""
    if max_samples is None:
        return n_rows
    if isinstance(max_samples, Integral):
        return int(max_samples)
    n_draws = max(1, int(max_samples * (n_rows if weight is None else weight.sum())))
    if n_draws < max(10, n_rows ** (1 / 3)):
        warn(
            f"Using the fractional value max_samples={max_samples!r} results in a low number "
            f"({n_draws}) of bootstrap samples. Pass max_samples as an integer instead.",
        )
    return n_draws
