"""How far to go along a step."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.objective import Objective, Point

#: Relative rounding error of the objective.
ROUNDING = 8 * 2.0**-52
_MOST_TRIALS = 80


class _Trial(NamedTuple):
    length: float
    point: Point
    slope: float


def line_search(
    objective: Objective, point: Point, step: Array, slope: float, *, is_thorough: bool
) -> tuple[Point, float]:
    """Return a better point along a (scores, columns) step, and the multiple of it taken, or 0.

    `slope` is the objective's derivative along the step. The search ends where the slope has
    eased (Wolfe's conditions). If an extreme row stands in the way like a wall, that is at the
    wall, where the next step can feel it. Slopes still guide where values differ only by rounding.

    Where a loss falls exponentially, Newton's steps are short, so they are doubled: at most
    twice, or if the search `is_thorough`, for as long as that goes downhill.
    """
    short = _Trial(0.0, point, slope)
    long = None
    length = 1.0
    for n_trials in range(1, _MOST_TRIALS if slope < 0 else 0):
        trial = objective.at(point.W + length * step)
        before, after = objective.slopes(trial, step)
        rise = trial.value - point.value
        is_lower = rise <= (1e-6 if before <= 0 else ROUNDING) * point.value
        if is_lower and before <= -0.9 * slope:
            short = _Trial(length, trial, after)
            is_falling = after < 0 if is_thorough else after < 0.3 * slope / length and length < 4
            if after >= 0.9 * slope and (long or not is_falling or length > 1e3):
                break
        else:
            long = _Trial(length, trial, before)
            if short.slope >= 0.9 * slope:
                break
        if long is None:
            length *= 2 if short.slope >= 0.9 * slope else 8
            continue
        length = _between(short, long, bisects=n_trials % 3 == 0)
        if length in (short.length, long.length):
            break
    return short.point, short.length


def _between(short: _Trial, long: _Trial, *, bisects: bool) -> float:
    """Return the length at which two trials' tangents meet, which finds a wall at once."""
    width = long.length - short.length
    if not np.isfinite(long.point.value + long.slope):
        return short.length + width * 1e-6
    rise = long.point.value - short.point.value
    if bisects and not short.length and rise > 1e3 * short.point.value:
        return width * short.point.value / rise
    bend = long.slope - short.slope
    reach = (long.slope * width - rise) / bend if bend > 0 else 0
    is_inside = short.length < short.length + reach < long.length
    return short.length + (reach if is_inside and not bisects else width / 2)
