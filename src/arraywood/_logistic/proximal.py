"""The Numba engine's solver: Newton steps, each found by coordinate descent.

This is the proximal Newton method (Lee, Sun and Saunders, 2014), as in glmnet. Python takes the
steps, and kernels visit the rows. What it cannot prove in a few steps, it leaves to `newton`.
"""

import numpy as np

from arraywood._logistic import newton, tuning
from arraywood._logistic.compiled.data import Data
from arraywood._logistic.compiled.descent import DESCEND, Descent
from arraywood._logistic.compiled.inverse import Inverse
from arraywood._logistic.compiled.proof import PROVE, Proof
from arraywood._logistic.compiled.quadratic import Sizes
from arraywood._logistic.compiled.rows import EVALUATE, Fitted
from arraywood._logistic.compiled.updates import CovarianceUpdates, NaiveUpdates
from arraywood._logistic.compiled.working_set import CHOOSE, WorkingSet
from arraywood._logistic.curvature import Curvature
from arraywood._logistic.newton import Outcome, Run, Solution
from arraywood._logistic.objective import Objective
from arraywood._utils.arrays import Array

#: A kernel returns this often, since Ctrl-C has to wait for it.
_PAUSE_SECONDS = 0.1
#: Smaller gains, as a share of the objective, are lost in the rounding of the slopes.
_FINEST_PRECISION = 1e-26


class ProximalNewton:
    """Solves an objective under one penalty after another, and keeps what it learns on the way."""

    def __init__(self, objective: Objective, run: Run) -> None:
        self._objective, self._run, self._data = objective, run, Data.of(objective)
        self._point, self._trial = Fitted.room_for(self._data), Fitted.room_for(self._data)
        least_admitted = tuning.n_admitted(0, objective.Z.is_sparse)
        self._working = WorkingSet.room_for(self._point, tuning.ADMITTED_SHARE, least_admitted)
        self._naive = NaiveUpdates.room_for(self._working)
        sizes = Sizes(len(self._working.index), objective.n_scores * len(objective.unpenalised))
        self._descent = Descent(
            updates=self._naive, weights=np.empty(sizes.weights), inverse=Inverse()
        ).allocate(sizes)
        self._hessian = _Hessian(objective, self._working, self._descent)
        self._proof = Proof(
            before=self._point,
            after=self._trial,
            hessian_point=self._point,
            working=self._working,
            residuals=self._naive.residuals,
        )
        # Under a pure lasso, the gap is about the root of what remains to be gained. So a fold may
        # end on a small estimate of what remains, once the gap rules out an extreme row's fake.
        self._allowed_gap = self._most_divergence = run.wanted_gap
        if run.is_fold and objective.is_pure_lasso:
            self._allowed_gap = max(run.wanted_gap, tuning.FOLD_GAP * run.tol)
            # The divergence is a part of that estimate, and gets a margin too.
            self._most_divergence *= 0.3
        #: The share of the objective that a step may leave to be gained.
        self._precision = 0.0
        self._is_at_optimum = False

    def minimise(self, factor: float, W: Array) -> Solution:
        """Minimise under a multiple of the penalty, from (scores, columns) weights."""
        first = self.descend(factor, W)
        if first.outcome == "converged":
            # On a large table, a further step would add up to four fifths to the time.
            is_small = tuning.is_small(self._objective.Z.shape, len(W))
            return self._polished(first) if is_small and not self._run.is_fold else first
        self._hessian.drop()
        self._working.renews_gradient = True
        # Unless they have come near, the kernels may have run into an extreme row's corner.
        W = first.W if first.gap < 1e-3 else W
        rest = newton.minimise(self._objective.scaled(factor), W, self._run)
        return rest._replace(n_iter=min(first.n_iter + rest.n_iter, self._run.max_iter))

    def _polished(self, proven: Solution) -> Solution:
        """Take one more step, as `newton` does, which doubles the weights' true digits."""
        self._hessian.drop()
        self._precision = _FINEST_PRECISION
        if not self._step():
            return proven
        return proven._replace(W=np.array(self._trial.W))

    def descend(self, factor: float, W: Array) -> Solution:
        """Do as `minimise` with the kernels alone. If they give up, the outcome is "stalled"."""
        self._start(factor, W)
        n_iter, is_proven = 0, False
        while n_iter < tuning.MOST_PROXIMAL_STEPS and factor and not is_proven:
            # A vanishing objective has no digits left for a proof.
            if not 1e-12 < self._point.value < np.inf:
                break
            n_iter += 1
            if length := self._step():
                is_proven = self._prove(length)
            elif self._descent.damping < tuning.LASSO_DAMPING:
                self._hessian.drop()
                self._prepare_long_step(length, 0.0)
            else:
                break
        self._is_at_optimum = is_proven
        outcome: Outcome = "converged" if is_proven else "stalled"
        return Solution(np.array(self._point.W), n_iter, outcome, "newton", self._proof.gap)

    def _start(self, factor: float, W: Array) -> None:
        """Go to (scores, columns) weights, unless the last optimum is the better start."""
        working, point, last = self._working, self._point, np.array(self._point.W)
        last_value = point.value + (factor - self._data.factor) * point.penalty
        self._data.factor, np.asarray(point.W)[:] = factor, W
        EVALUATE(point)
        if self._is_at_optimum and not point.value <= last_value:
            np.asarray(point.W)[:] = last
            EVALUATE(point)
        self._proof.gap = 1.0
        # Along a path, the gradient of the last proof is good enough to choose weights by.
        working.renews_gradient &= self._objective.has_lasso
        self._descent.damping = tuning.LASSO_DAMPING * working.renews_gradient
        self._precision = 0.1 * self._run.wanted_gap
        if self._objective.is_pure_lasso:
            self._precision = min(
                self._precision, max(1e-3 * self._allowed_gap**2, _FINEST_PRECISION)
            )

    def _step(self) -> float:
        """Make the trial a better point. Return the share of Newton's step taken, or 0 for none."""
        self._working.point = self._point
        CHOOSE(self._working)
        if not self._working.fits_hessian:
            self._hessian.drop()
            if self._hessian.is_worthwhile():
                self._hessian.store()
        self._descend()
        return self._backtrack()

    def _descend(self) -> None:
        """Minimise the quadratic in the working set."""
        descent, hessian, value = self._descent, self._hessian, self._point.value
        pass_seconds = hessian.pass_seconds(is_stored=hessian.point is not None)
        descent.updates = hessian.updates if hessian.point else self._naive
        descent.finest = self._precision * value
        is_far = self._working.renews_gradient and not hessian.point
        descent.roughness = (tuning.FAR_ROUGHNESS if is_far else 1) / value
        descent.most_passes, descent.n_passes = hessian.most_passes(), 0
        while not (descent.n_passes and descent.is_done):
            descent.pause_at = descent.n_passes + 1 + int(_PAUSE_SECONDS / pass_seconds)
            DESCEND[CovarianceUpdates if hessian.point else NaiveUpdates](descent)
        if not hessian.point:
            hessian.n_naive_passes = descent.n_passes

    def _backtrack(self) -> float:
        """Make the trial the first better point at 1, 1/2, 1/4... of the step; return which."""
        start, end, length = np.asarray(self._point.W), np.asarray(self._trial.W), 1.0
        end[:] = start
        moved = np.asarray(self._working.index)[: self._working.size]
        end.put(moved, np.asarray(self._descent.weights))
        while length > 1e-3:
            EVALUATE(self._trial)
            if self._trial.value <= self._point.value * (1 + 1e-13):
                return length
            end[:], length = (start + end) / 2, length / 2
        return 0.0

    def _prove(self, length: float) -> bool:
        """Move to the trial, and return whether it is proven. If not, prepare the next step."""
        proof, descent, hessian = self._proof, self._descent, self._hessian
        wanted, value = self._run.wanted_gap, self._point.value
        gained, remaining = descent.gained / value, descent.remaining / value
        is_solved = length == 1 and remaining <= self._precision
        proof.before, proof.after = self._point, self._trial
        proof.hessian_point = hessian.point or self._point
        proof.most_divergence = self._most_divergence if is_solved else 0.0
        PROVE(proof)
        self._point, self._trial = self._trial, self._point
        if self._trial is hessian.point:
            self._trial = Fitted.room_for(self._data)
        # The divergence is about what the step has left to be gained.
        harmless = min(self._most_divergence, 10 * self._precision)
        if proof.divergence > max(harmless, tuning.STALE_SHARE * gained):
            hessian.drop()
        if not proof.divergence < proof.most_divergence:
            self._prepare_long_step(length, gained)
            return False
        # The estimate of what remains holds only for the true quadratic, in all weights.
        has_estimate = not (proof.lacks_weights or descent.damping)
        self._working.renews_gradient, descent.damping = False, 0.0
        if not has_estimate:
            return proof.gap <= wanted
        if proof.gap > self._allowed_gap:
            # Aim a little below what is missing.
            power = 2 if self._objective.is_pure_lasso else 1
            shortfall = (0.3 * self._allowed_gap / proof.gap) ** power
            precision = min(self._precision, remaining) * max(shortfall, 1e-4)
            self._precision = max(precision, _FINEST_PRECISION)
        return proof.gap <= self._allowed_gap

    def _prepare_long_step(self, length: float, gained: float) -> None:
        """Damp more after a step that overshot. After a large gain, choose the weights afresh."""
        if length < 1:
            self._descent.damping = max(3 * self._descent.damping, tuning.LASSO_DAMPING)
        else:
            self._descent.damping /= 2
        self._working.renews_gradient |= length < 1 or (gained > 0.01 and self._objective.has_lasso)


class _Hessian:
    """The stored Hessian of a working set. It is stored, and renewed, when that saves time."""

    def __init__(self, objective: Objective, working: WorkingSet, descent: Descent) -> None:
        self._objective, self._working, self._descent = objective, working, descent
        slopes, product = np.empty((2, len(working.index)))
        self.updates = CovarianceUpdates(working=working, slopes=slopes, product=product)
        #: Where it was summed. None if there is none.
        self.point: Fitted | None = None
        #: The passes of the latest descent without a Hessian.
        self.n_naive_passes = 0

    def pass_seconds(self, *, is_stored: bool) -> float:
        """Return the rough time of a pass over the working set, with a Hessian or without."""
        objective, working = self._objective, self._working
        if is_stored:
            return tuning.covariance_pass_seconds(working.size)
        return tuning.naive_pass_seconds(
            working.n_values, working.size, objective.n_scores, objective.Z.is_sparse
        )

    def _storing_seconds(self) -> float:
        objective, size = self._objective, self._working.size
        if size > tuning.MAX_STORED:
            return np.inf
        n_rows = len(objective.weight)
        density = self._working.n_values / max(size, 1) / n_rows
        return tuning.storing_seconds(
            density, n_rows, size, objective.n_scores, objective.Z.is_sparse
        )

    def most_passes(self) -> int:
        """Return a descent's limit. Without a Hessian, it ends once one would have cost as much."""
        if self.point:
            return tuning.MOST_PASSES
        affordable = 10 + self._storing_seconds() / self.pass_seconds(is_stored=False)
        return int(min(affordable, tuning.MOST_PASSES))

    def is_worthwhile(self) -> bool:
        """Whether it would repay its cost, if the next steps take as many passes as the last."""
        # An inverse hides how many passes naive updates would take.
        n_passes = max(self._descent.n_passes, self.n_naive_passes)
        saved = self.pass_seconds(is_stored=False) - self.pass_seconds(is_stored=True)
        n_passes_spared = tuning.STEPS_PER_HESSIAN * (n_passes + self._objective.n_scores / 2)
        return n_passes_spared * saved > self._storing_seconds()

    def store(self) -> None:
        """Sum the Hessian of the working set, and of a few weights that may soon join it."""
        objective, working, point = self._objective, self._working, self._working.point
        free, lasso = np.asarray(working.is_member), point.data.factor * objective.lasso
        is_close = np.abs(np.asarray(working.gradient)) > tuning.CLOSE_SHARE * lasso
        if np.count_nonzero(free | is_close) <= tuning.MOST_GROWTH * working.size + 5:
            free |= is_close
        column, no_ridge = np.flatnonzero(free.any(axis=0)), np.zeros_like(lasso)
        curvature = Curvature(objective.Z, np.asarray(point.proba), objective.weight, no_ridge)
        self.updates.hessian = curvature.of_columns(column).matrix(free[:, column])
        self.point, np.asarray(working.is_in_hessian)[:] = point, free
        # Give the added weights their places. The gradient has not changed.
        renews_gradient, working.renews_gradient = working.renews_gradient, False
        CHOOSE(working)
        assert working.fits_hessian
        working.renews_gradient = renews_gradient
        self._descent.inverse = Inverse.room_for(working.size)

    def drop(self) -> None:
        """Go back to naive updates."""
        if self.point:
            self.point, np.asarray(self._working.is_in_hessian)[:] = None, False
            self._descent.forget_inverse()
