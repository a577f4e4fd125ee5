"""Minimising a step's quadratic and penalty, by cyclic coordinate descent.

A *sweep* moves each weight in turn to its own minimum. That soon settles which weights are zero,
but it crawls where columns are correlated. So once the sweeps slow down, conjugate gradients take
over, and stop any weight that they would take across the lasso's zero.
"""

from arraywood._jit.intrinsics import fastmath, inline, select, sqrt
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, sized
from arraywood._logistic.compiled.inverse import Inverse
from arraywood._logistic.compiled.quadratic import (
    ROUNDING,
    Quadratic,
    eliminate,
    gather,
    steepest,
    substitute_back,
)
from arraywood._logistic.compiled.updates import CovarianceUpdates, NaiveUpdates, add, dot

#: Sweeps are slow once one gains this share of what the one before did.
_SLOW_RATE = 0.3
#: Conjugate gradients divide each slope by its curvature and this many times its ridge. With only
#: the ridge itself, early steps would fit single rows with rare words, and later ones undo that.
_RIDGE_TIMES = 30.0
#: More conjugate steps than any Hessian waits for its inverse.
_OVERDUE = 1 << 30


class Descent(Quadratic):
    """A quadratic, and how far its descent has come. A *pass* is a sweep or a conjugate step."""

    #: A call ends after `pause_at` passes in all, and the descent after `most_passes`.
    pause_at: int = 0
    most_passes: int = 0
    #: The descent is done once less than `finest` remains to be gained. Far from the optimum the
    #: quadratic is a poor guide, so it is also done at about ``roughness * gained**2``.
    finest: float = 0.0
    roughness: float = 0.0
    is_done: bool = False

    n_passes: int = 0
    is_slow: bool = False
    gained: float = 0.0
    last_gain: float = 0.0
    #: An estimate of what remains, which errs on the high side.
    remaining: float = 0.0
    #: How many times flatter than its weights' own curvature a direction has been, lately.
    flatness: float = 0.0

    #: For conjugate gradients: the slopes of the moving weights, now and at the last step; those
    #: after preconditioning; the direction; and the last product of both kinds of slopes, or 0.
    slopes: Buffer[float] = sized(lambda n: n.weights)
    last_slopes: Buffer[float] = sized(lambda n: n.weights)
    scaled: Buffer[float] = sized(lambda n: n.weights)
    direction: Buffer[float] = sized(lambda n: n.weights)
    last_squares: float = 0.0
    #: The preconditioner is this diagonal, until the steps on a stored Hessian have cost about as
    #: much as its inverse would.
    diagonal: Buffer[float] = sized(lambda n: n.weights)
    inverse: Inverse
    n_since_inverse: int = 0
    #: What the direction adds to `reduced`.
    reduced_change: Buffer[float] = sized(lambda n: n.unpenalised)

    def forget_inverse(self) -> None:
        """Go back to the diagonal. If this Hessian needed an inverse, the next gets one at once."""
        if self.inverse.is_ready:
            self.n_since_inverse, self.inverse.is_ready = _OVERDUE, False


def _sweep(descent: Descent) -> float:
    """Move each penalised weight to its own minimum, and return the gain."""
    gained = 0.0
    for place in range(descent.updates.working.size):
        weight, ridge, lasso = descent.weights[place], descent.ridge[place], descent.lasso[place]
        if ridge or lasso:
            slope, curvature = descent.slope(place), descent.curvature[place] + ridge
            target = curvature * weight - slope
            change = (target - min(max(target, -lasso), lasso)) / curvature - weight
            if change:
                gained += descent.move(place, slope, change)
    return gained


def _precondition(descent: Descent) -> None:
    for place in range(descent.updates.working.size):
        ridge, is_penalised = descent.ridge[place], descent.ridge[place] + descent.lasso[place] > 0
        inverse = 1 / (descent.curvature[place] + _RIDGE_TIMES * ridge)
        descent.diagonal[place] = select(is_penalised, inverse, 0.0)
        descent.direction[place] = descent.last_slopes[place] = 0.0
    descent.last_squares = 0.0


@fastmath
def _take_slopes(descent: Descent) -> bool:
    """Write all slopes. Return whether those of the weights at zero outweigh the others."""
    size, slopes, weights = descent.updates.working.size, descent.slopes, descent.weights
    descent.updates.write_slopes(slopes)
    for number in range(descent.n_unpenalised):
        add(slopes, -descent.reduced[number], descent.cholesky_column(number), size)
    squares, at_zero = 0.0, 0.0
    for place in range(size):
        slope = slopes[place] + descent.ridge[place] * weights[place] - descent.recentring[place]
        slopes[place] = slope = steepest(weights[place], slope, descent.lasso[place])
        descent.scaled[place] = scaled = slope * descent.diagonal[place]
        squares += scaled * slope
        at_zero += select(_is_held(descent, place), scaled * slope, 0.0)
    descent.remaining = squares / 2
    return 2 * at_zero > squares


def _scale_by_inverse(descent: Descent) -> None:
    """Precondition the slopes with the stored Hessian's inverse."""
    size, inverse = descent.updates.working.size, descent.inverse
    for place in range(size):
        if inverse.is_inverted[place] == _is_held(descent, place):
            inverse.exchange(place)
            descent.last_squares = 0.0
    inverse.solve(descent.slopes, descent.scaled)
    for number in range(descent.n_unpenalised):
        descent.scaled[descent.unpenalised[number]] = 0.0


@fastmath
def _find_direction(descent: Descent, releases: bool) -> None:
    """Mix the slopes with the last direction, by Polak and Ribière's rule."""
    size, slopes, scaled = descent.updates.working.size, descent.slopes, descent.scaled
    for place in range(size):
        stays = _is_held(descent, place) & (not releases)
        slopes[place] = select(stays, 0.0, slopes[place])
        scaled[place] = select(stays, 0.0, scaled[place])
    if descent.inverse.is_ready:
        _scale_by_inverse(descent)
    squares, overlap = dot(scaled, slopes, size), dot(scaled, descent.last_slopes, size)
    kept = max((squares - overlap) / descent.last_squares, 0.0) if descent.last_squares else 0.0
    descent.last_squares = squares
    for place in range(size):
        earlier = select(_is_held(descent, place), 0.0, kept * descent.direction[place])
        descent.direction[place] = earlier - scaled[place]
        descent.last_slopes[place] = slopes[place]


@inline
def _is_held(descent: Descent, place: int) -> bool:
    return (descent.weights[place] == 0) & (descent.lasso[place] > 0)


@inline
def _overshoot(descent: Descent, place: int, length: float) -> float:
    """Return where a multiple of the direction ends, if it takes a weight across zero; else 0."""
    end = descent.weights[place] + length * descent.direction[place]
    return select((end * descent.weights[place] < 0) & (descent.lasso[place] > 0), end, 0.0)


@fastmath
def _curvature_along(descent: Descent) -> float:
    """Return the second derivative along the direction, and get ready to advance."""
    size, direction, of_ridge, own = descent.updates.working.size, descent.direction, 0.0, 0.0
    for place in range(size):
        of_ridge += descent.ridge[place] * direction[place] * direction[place]
        own += descent.curvature[place] * direction[place] * direction[place]
    for number in range(descent.n_unpenalised):
        descent.reduced_change[number] = dot(descent.cholesky_column(number), direction, size)
    eliminated = dot(descent.reduced_change, descent.reduced_change, descent.n_unpenalised)
    curvature = max(descent.updates.aim(direction) - eliminated, ROUNDING * own) + of_ridge
    descent.flatness = max(descent.flatness, min((own + of_ridge) / curvature, 1e4))
    return curvature


@fastmath
def _cost_of_stopping(descent: Descent, length: float) -> float:
    """Estimate the cost of putting back at zero the weights that such a step takes across."""
    cost = 0.0
    for place in range(descent.updates.working.size):
        beyond = _overshoot(descent, place, length)
        cost += (descent.curvature[place] * beyond / 2 - descent.slopes[place]) * beyond
    return cost


@fastmath
def _first_zero(descent: Descent) -> float:
    """Return the least multiple of the direction that takes some weight just across zero."""
    speed = 1e-300
    for place in range(descent.updates.working.size):
        weight = descent.weights[place]
        may_cross = (weight != 0) & (descent.lasso[place] > 0)
        own_speed = -descent.direction[place] / select(may_cross, weight, 1.0)
        speed = max(speed, select(may_cross, own_speed, 0.0))
    return (1 + 1e-12) / speed


def _conjugate_step(descent: Descent) -> float:
    """Take a step of conjugate gradients, and return the gain."""
    size = descent.updates.working.size
    descent.n_since_inverse += 1
    if len(descent.updates.hessian) and descent.n_since_inverse > 10 + size / 4:
        descent.inverse.begin(descent.updates.hessian, descent.ridge)
        descent.n_since_inverse, descent.last_squares = 0, 0.0
    # Weights leave zero only once their slopes outweigh the others', or they would come and go.
    releases = _take_slopes(descent)
    if releases and descent.inverse.is_ready:
        # The inverse might send them the wrong way.
        descent.last_squares = 0.0
        return _sweep(descent)
    _find_direction(descent, releases)
    fall = -dot(descent.slopes, descent.direction, size)
    if not fall > 0:
        descent.last_squares = 0.0
        return 0.0
    curvature = _curvature_along(descent)
    length, first = fall / curvature, _first_zero(descent)
    gained = length * fall / 2
    while length > first and _cost_of_stopping(descent, length) > gained / 2:
        length = max(length / 2, first)
        gained = length * (fall - length * curvature / 2)
    descent.updates.advance(length)
    add(descent.reduced, length, descent.reduced_change, descent.n_unpenalised)
    if length < first:
        add(descent.weights, length, descent.direction, size)
        return gained
    for place in range(size):
        beyond = _overshoot(descent, place, length)
        descent.weights[place] += length * descent.direction[place]
        if beyond:
            # Beyond zero the lasso rose, where the step counted on a fall.
            gained -= 2 * descent.lasso[place] * abs(beyond)
            gained += descent.move(place, descent.slope(place), -descent.weights[place])
    return gained


def descend(descent: Descent) -> None:
    """Take passes until the quadratic is solved closely enough. A further call goes on."""
    if not descent.n_passes:
        gather(descent)
        descent.gained, descent.is_done, descent.is_slow = eliminate(descent), False, False
        descent.flatness /= 2
    while descent.n_passes < descent.pause_at and not descent.is_done:
        if descent.is_slow:
            gain = _conjugate_step(descent)
            # The rule of Nash and Sofer (1990), over two steps, since their gains are uneven.
            likely = descent.n_passes * (abs(gain) + abs(descent.last_gain)) / 2
            descent.remaining = max(likely, descent.remaining * sqrt(descent.flatness))
        else:
            gain = _sweep(descent)
            # If each sweep gains 0.9 times what the last did, those to come gain 9 times as much.
            rate = min(gain / descent.last_gain, 0.99) if descent.n_passes and gain else 0.5
            likely = gain * rate / (1 - rate)
            descent.remaining = max(likely, gain * sqrt(descent.flatness))
            if descent.n_passes and rate > _SLOW_RATE:
                descent.is_slow = True
                _precondition(descent)
        descent.n_passes, descent.last_gain = descent.n_passes + 1, gain
        descent.gained += gain
        rough = min(descent.roughness * descent.gained, 0.03) * descent.gained
        is_rough_enough = likely < rough and rough > 10 * descent.finest
        is_solved = not descent.remaining > descent.finest
        descent.is_done = is_solved or is_rough_enough or descent.n_passes == descent.most_passes
    if descent.is_done:
        substitute_back(descent)


DESCEND = {each: Kernel(descend, updates=each) for each in (NaiveUpdates, CovarianceUpdates)}
