"""The duality gap at the end of a step. `_logistic.duality` explains the gap, and names q and g.

Here q is what the step's quadratic forecasts, and it is compared with the probabilities *after* the
step. The two differ only by the square of the step, so a short step proves its own end.
"""

from arraywood._jit.intrinsics import fastmath, select
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Struct
from arraywood._logistic.compiled.rows import Fitted
from arraywood._logistic.compiled.working_set import WorkingSet

#: An unpenalised weight's gradient is only rounding below this share of its terms' magnitudes.
_BALANCED = 2.0**-43


class Proof(Struct):
    """A step, and what it proves. The gaps and the divergence are relative to the objective."""

    before: Fitted
    after: Fitted
    #: The point whose Hessian the quadratic has. It may be an earlier one than `before`.
    hessian_point: Fitted
    working: WorkingSet
    #: The (scores, rows) weighted residuals under q.
    residuals: Buffer[float]
    #: The chi-squared divergence of q. Only below `most_divergence` is the gap worked out.
    divergence: float = 0.0
    most_divergence: float = 0.0
    gap: float = 1.0
    #: Whether g shows that a weight outside the working set must leave zero.
    lacks_weights: bool = False


@fastmath
def _forecast_sigmoid(proof: Proof) -> float:
    before, after, data, divergence = proof.before, proof.after, proof.after.data, 0.0
    for row in range(len(data.weight)):
        weight, wrong_sign = data.weight[row], select(data.target[row] == 0, 1.0, -1.0)
        change = proof.hessian_point.curvature[row] * (after.scores[row] - before.scores[row])
        residual = wrong_sign * min(max(wrong_sign * (before.residuals[row] + change), 0.0), weight)
        error = residual - after.residuals[row]
        divergence += error * (error / max(after.curvature[row], 1e-300))
        proof.residuals[row] = residual
    return divergence


@fastmath
def _forecast_softmax(proof: Proof) -> float:
    before, after, hessian_point = proof.before, proof.after, proof.hessian_point
    data = after.data
    n_classes, n_rows, target, divergence = data.n_scores, len(data.weight), data.target, 0.0
    mean_change, others = data.spare, data.spare[n_rows:]
    for row in range(n_rows):
        mean_change[row] = others[row] = 0.0
    for k in range(n_classes):
        for row in range(n_rows):
            cell = k * n_rows + row
            mean_change[row] += hessian_point.proba[cell] * (
                after.scores[cell] - before.scores[cell]
            )
    for k in range(n_classes):
        for row in range(n_rows):
            cell = k * n_rows + row
            change = after.scores[cell] - before.scores[cell] - mean_change[row]
            mass = max(before.curvature[cell] + hessian_point.curvature[cell] * change, 0.0)
            proof.residuals[cell] = select(target[row] == k, 0.0, mass)
        for row in range(n_rows):
            others[row] += proof.residuals[k * n_rows + row]
    # A row's own class gets what the others leave. If that is less than nothing, q is of no use.
    for row in range(n_rows):
        proof.residuals[target[row] * n_rows + row] = -others[row]
        divergence += select(others[row] > data.weight[row] * (1 + 1e-15), 1e100, 0.0)
    for cell in range(len(after.scores)):
        error = proof.residuals[cell] - after.residuals[cell]
        divergence += error * (error / max(after.curvature[cell], 1e-300))
    return divergence


def _rounding(proof: Proof, k: int, column: int) -> float:
    """Return the gradient up to which an unpenalised weight counts as balanced."""
    data = proof.after.data
    if data.has_free_intercept and column == len(data.ridge) - 1:
        return _BALANCED * min(proof.after.value, 1.0)
    return _BALANCED * data.magnitude(column, proof.residuals[k * len(data.weight) :])


def _gap(proof: Proof) -> float:
    """Add the penalty's part to the divergence, as `duality` does."""
    after, working, data = proof.after, proof.working, proof.after.data
    gap, share, n_columns = 0.0, 1.0, len(data.ridge)
    proof.lacks_weights = False
    for k in range(data.n_scores):
        for column in range(n_columns):
            at = k * n_columns + column
            weight, gradient = after.W[at], working.gradient[at]
            ridge, lasso = data.factor * data.ridge[column], data.factor * data.lasso[column]
            excess = gradient - min(max(gradient, -lasso), lasso)
            if not (weight or excess):
                continue
            proof.lacks_weights |= excess != 0 and not working.is_member[at]
            if ridge:
                imbalance = excess + ridge * weight
                gap += imbalance * imbalance / (2 * ridge)
                gap += lasso * abs(weight) + (gradient - excess) * weight
            elif lasso or abs(gradient) > _rounding(proof, k, column):
                gap += lasso * abs(weight) + gradient * weight
                share = min(share, lasso / abs(gradient))
    return share * (proof.divergence + gap / after.value) + (1 - share)


def prove(proof: Proof) -> None:
    """Find the divergence; and if that is small, g and the gap. A negative q is raised to zero."""
    data = proof.after.data
    divergence = _forecast_sigmoid(proof) if data.n_scores == 1 else _forecast_softmax(proof)
    proof.divergence = divergence / proof.after.value
    if proof.divergence < proof.most_divergence:
        data.sums(proof.residuals, proof.working.gradient)
        proof.gap = _gap(proof)


PROVE = Kernel(prove)
