"""The objective at some weights, and its derivatives in each row's scores, as in `Objective.at`.

No loop over rows has a branch or calls the C library, so LLVM turns each into vector instructions.
"""

from math import log
from typing import Self

import numpy as np

from arraywood._cart.compiled.arithmetic import log1p
from arraywood._jit.intrinsics import fastmath, float_bits, float_from_bits, inline, rint, select
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Struct
from arraywood._logistic.compiled.data import Data

_LN_2 = log(2)
#: Added to a whole number, this leaves that number's exponent field in the sum's lowest bits.
_TO_EXPONENT = 2.0**52 + 1023


class Fitted(Struct):
    """The (scores, columns) weights `W`, and how they fit the rows."""

    data: Data
    W: Buffer[float]
    value: float = 0.0
    #: The penalty at a factor of 1.
    penalty: float = 0.0
    #: These four are (scores, rows). `proba` is as in `Point`. The residuals are weighted.
    scores: Buffer[float]
    proba: Buffer[float]
    residuals: Buffer[float]
    #: ``weight * p * (1 - p)`` for one row of scores. For more, ``weight * p``.
    curvature: Buffer[float]

    @classmethod
    def room_for(cls, data: Data) -> Self:
        """Return a point whose weights are yet to be set, and evaluated."""
        scores, proba, residuals, curvature = np.empty((4, data.n_scores, len(data.weight)))
        W = np.empty((data.n_scores, len(data.ridge)))
        return cls(
            data=data, W=W, scores=scores, proba=proba, residuals=residuals, curvature=curvature
        )


@inline
@fastmath
def _exp(x: float) -> float:
    """Return ``exp(x)`` for x up to 0: a power of two, times Taylor's series for the rest."""
    x = max(x, -700.0)
    power = rint(x / _LN_2)
    x -= power * _LN_2
    # The even and the odd terms are summed side by side, which halves the wait for each product.
    x2 = x * x
    even = 1 / 720 + x2 * (1 / 40320 + x2 * (1 / 3628800 + x2 / 479001600))
    odd = 1 / 120 + x2 * (1 / 5040 + x2 * (1 / 362880 + x2 / 39916800))
    even, odd = 1 + x2 * (1 / 2 + x2 * (1 / 24 + x2 * even)), 1 + x2 * (1 / 6 + x2 * odd)
    return (even + x * odd) * float_from_bits(float_bits(power + _TO_EXPONENT) << 52)


@inline
@fastmath
def _log1p(x: float) -> float:
    """Return ``log(1 + x)`` for x from 0 to 1, as ``2 * atanh(u)``, by the series in u."""
    # Halving a large 1 + x keeps u below 0.18.
    is_halved = x > 0.414
    u = (x - select(is_halved, 1.0, 0.0)) / (x + select(is_halved, 3.0, 2.0))
    u2, u4 = u * u, u * u * (u * u)
    even = 1 + u4 * (1 / 5 + u4 * (1 / 9 + u4 * (1 / 13 + u4 / 17)))
    odd = 1 / 3 + u4 * (1 / 7 + u4 * (1 / 11 + u4 * (1 / 15 + u4 / 19)))
    return 2 * u * (even + u2 * odd) + select(is_halved, _LN_2, 0.0)


@fastmath
def _sigmoid(fitted: Fitted) -> float:
    target, weight, odds, loss = fitted.data.target, fitted.data.weight, fitted.data.spare, 0.0
    for row in range(len(weight)):
        odds[row] = _exp(-abs(fitted.scores[row]))
    for row in range(len(weight)):
        loss += weight[row] * _log1p(odds[row])
    for row in range(len(weight)):
        wrong_sign = select(target[row] == 0, 1.0, -1.0)
        score, likelier = fitted.scores[row] * wrong_sign, 1 / (1 + odds[row])
        rarer = odds[row] * likelier
        wrong = select(score > 0, likelier, rarer)
        loss += weight[row] * max(score, 0.0)
        fitted.proba[row] = wrong
        fitted.residuals[row] = weight[row] * wrong * wrong_sign
        fitted.curvature[row] = weight[row] * rarer * likelier
    return loss


@fastmath
def _softmax(fitted: Fitted) -> float:
    target, weight, spare = fitted.data.target, fitted.data.weight, fitted.data.spare
    n_classes, n_rows = fitted.data.n_scores, len(weight)
    # Summing the other classes apart keeps the digits of a row that is almost certain.
    top, own, others = spare, spare[n_rows:], spare[2 * n_rows :]
    for row in range(n_rows):
        top[row] = own[row] = fitted.scores[target[row] * n_rows + row]
        others[row] = 0.0
    for k in range(n_classes):
        for row in range(n_rows):
            top[row] = max(top[row], fitted.scores[k * n_rows + row])
    for k in range(n_classes):
        scores, proba = fitted.scores[k * n_rows :], fitted.proba[k * n_rows :]
        for row in range(n_rows):
            proba[row] = odds = _exp(scores[row] - top[row])
            others[row] += select(target[row] == k, 0.0, odds)
    loss, inverse = 0.0, top
    for row in range(n_rows):
        shortfall = top[row] - own[row]
        own_odds = _exp(-shortfall)
        excess = select(shortfall > 0, others[row] + own_odds - 1, others[row])
        loss += weight[row] * (shortfall + log1p(excess))
        inverse[row] = 1 / (others[row] + own_odds)
        others[row] *= inverse[row] * weight[row]
    for k in range(n_classes):
        proba, curvature = fitted.proba[k * n_rows :], fitted.curvature[k * n_rows :]
        residuals = fitted.residuals[k * n_rows :]
        for row in range(n_rows):
            proba[row] = share = proba[row] * inverse[row]
            curvature[row] = share * weight[row]
        for row in range(n_rows):
            residuals[row] = select(target[row] == k, -others[row], curvature[row])
    return loss


def evaluate(fitted: Fitted) -> None:
    """Fill in all that follows from the weights."""
    data, penalty = fitted.data, 0.0
    for cell in range(len(fitted.scores)):
        fitted.scores[cell] = 0.0
    for column in range(len(data.ridge)):
        for k in range(data.n_scores):
            weight = fitted.W[k * len(data.ridge) + column]
            if weight:
                data.add_column(column, weight, fitted.scores[k * len(data.weight) :])
                penalty += abs(weight) * (data.lasso[column] + data.ridge[column] * abs(weight) / 2)
    loss = _sigmoid(fitted) if data.n_scores == 1 else _softmax(fitted)
    fitted.value, fitted.penalty = loss + data.factor * penalty, penalty


EVALUATE = Kernel(evaluate)
