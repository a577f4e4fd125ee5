"""The step under a lasso penalty.

While no weight changes sign, the lasso term is linear. So each round minimises a quadratic with
every penalised weight kept on its side of zero, and those that reach zero stay exactly there.
"""

from typing import Protocol

import numpy as np

from arraywood._logistic import tuning
from arraywood._logistic.objective import soft_threshold, steepest
from arraywood._utils.arrays import Array, inner


class Quadratic(Protocol):
    """A Hessian of the weights in the working set. All vectors are flat, of shape (size,)."""

    diagonal: Array

    def times(self, vector: Array) -> Array:
        """Return the product with a vector."""

    def solve(self, target: Array, moving: Array, accuracy: float) -> Array:
        """Return the vector, zero outside `moving`, whose product there is `target`.

        An iterative solve may stop when its residual has shrunk by the factor `accuracy`.
        """


def working_set(W: Array, gradient: Array, lasso: Array, is_sparse: bool) -> Array:
    """Flag the (scores, columns) weights that the next step may move, under a (columns,) lasso.

    These are the non-zero ones, and a limited number of the others, by their gradients.
    """
    in_use, size = (W != 0) | (lasso == 0), np.abs(gradient)
    free = in_use | (size > tuning.ADMITTED_SHARE * lasso)
    n_used = int(np.count_nonzero(in_use))
    n_admitted = tuning.n_admitted(n_used, is_sparse)
    if np.count_nonzero(free) > n_used + n_admitted:
        waiting = np.flatnonzero(free & ~in_use)
        shares = size.take(waiting) / lasso.take(waiting % len(lasso))
        free.flat[waiting[np.argpartition(-shares, n_admitted)[n_admitted:]]] = False
    return free


def step_by_signs(model: Quadratic, W: Array, gradient: Array, lasso: Array) -> Array | None:
    """Return the minimum of a quadratic model plus the lasso term, if a few guesses find its signs.

    Each round solves for the guessed signs. A weight that ends on the wrong side is then guessed
    to be zero, and one at zero whose gradient passes its lasso is let go. Near the optimum that
    ends at once. Far from it, the guesses may cycle. All arrays are (size,).
    """
    # The side of zero that each weight is on or would go to; 0 if the lasso holds it.
    sign, is_penalised = np.sign(np.where(W == 0, -soft_threshold(gradient, lasso), W)), lasso > 0
    for _ in range(tuning.SIGN_GUESSES):
        is_held = (sign == 0) & is_penalised
        step = -W * is_held
        slope = gradient + model.times(step) if step.any() else gradient
        step += model.solve(-slope - lasso * sign, ~is_held, 0)
        slope = gradient + model.times(step)
        crosses = ((W + step) * sign < 0) & is_penalised
        leaves_zero = is_held & (np.abs(slope) > lasso * (1 + 1e-12))
        if not (crosses | leaves_zero).any():
            return step
        sign = np.where(leaves_zero, -np.sign(slope), sign * ~crosses)
    return None


def lasso_step(
    model: Quadratic, W: Array, gradient: Array, lasso: Array, accuracy: float, n_rounds: int
) -> Array:
    """Lower a quadratic model plus the lasso term, until its slope has shrunk by `accuracy`.

    All arrays are (size,).
    """
    step = np.zeros_like(W)
    stopped = np.zeros(len(W), dtype=bool)
    wanted = None
    for _ in range(n_rounds):
        here = W + step
        slope = steepest(here, gradient, lasso)
        size = float(np.sqrt(inner(slope, slope / model.diagonal)))
        wanted = accuracy * size if wanted is None else wanted
        if not size > wanted:
            break
        # Weights leave zero only once the others have come to rest; otherwise rounds could cycle.
        moving = (here != 0) | (lasso == 0) | ((slope != 0) & ~stopped)
        side = np.sign(np.where(here == 0, -slope, here)) * (lasso > 0)
        move = model.solve(-slope, moving, wanted / size)
        move, product, reaches_zero = _stop_at_zero(model, here, move, slope, side)
        step = np.where(reaches_zero, -W, step + move)
        gradient = gradient + product
        stopped = (stopped | reaches_zero) & reaches_zero.any()
    return step


def _stop_at_zero(
    model: Quadratic, here: Array, move: Array, slope: Array, side: Array
) -> tuple[Array, Array, Array]:
    """Cut a move short, so that no weight leaves its `side` of zero, and the model still falls.

    Return the move, its product with the Hessian, and which weights it takes to zero.
    """
    crossing = (here + move) * side < 0
    reach = np.full(len(here), np.inf)
    reach[crossing] = -here[crossing] / move[crossing]
    # Try to stop many weights at once. Going only as far as the first always lowers the model.
    first = reach.min(initial=1)
    for length in (*(each for each in (1, 1 / 2, 1 / 4, 1 / 16) if each > first), first):
        reaches_zero = reach <= length
        change = np.where(reaches_zero, -here, length * move)
        product = model.times(change)
        if inner(slope + product / 2, change) < 0:
            break
    return change, product, reaches_zero
