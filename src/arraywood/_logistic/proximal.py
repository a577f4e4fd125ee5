"""The Numba engine's solver: Newton steps, each found by coordinate descent.

This is the proximal Newton method (Lee, Sun and Saunders, 2014), as in glmnet. Python takes the
steps, and kernels visit the rows. What it cannot prove in a few steps, it leaves to `newton`.

The proof is that of `duality`, taken at the end of a step. The probabilities q that the step's
quadratic forecasts then differ from the model's own only by the square of the step.
"""

import numpy as np

from arraywood._logistic import tuning
from arraywood._logistic.compiled.data import Data
from arraywood._logistic.compiled.descent import DESCEND, Descent
from arraywood._logistic.compiled.quadratic import Sizes
from arraywood._logistic.compiled.inverse import Inverse
from arraywood._logistic.compiled.proof import PROVE, Proof
from arraywood._logistic.compiled.rows import EVALUATE, Fitted
from arraywood._logistic.compiled.updates import CovarianceUpdates, NaiveUpdates
from arraywood._logistic.compiled.working_set import CHOOSE, WorkingSet
from arraywood._logistic.curvature import Curvature
from arraywood._logistic.duality import BALANCED
from arraywood._logistic.newton import Run, Solution
from arraywood._logistic.objective import Objective
from arraywood._utils.arrays import Array

import collections
STATS = collections.Counter()
TRACE = False


class ProximalNewton:
    """Solves an objective under one penalty after another, and keeps what it learns on the way."""

    def __init__(self, objective: Objective, run: Run) -> None:
        self._objective, self._run, self._data = objective, run, Data.of(objective)
        self._point, self._trial = Fitted.room_for(self._data), Fitted.room_for(self._data)
        #: Where the stored Hessian was summed, if there is one.
        self._hessian_point: Fitted | None = None
        least_admitted = tuning.MIN_ADMITTED * (10 if objective.Z.is_sparse else 1)
        self._working = working = WorkingSet.room_for(self._point, least_admitted)
        n_scores, n_rows, n_weights = objective.n_scores, len(objective.weight), len(self._point.W)
        self._naive = NaiveUpdates(
            working=working,
            residuals=np.empty(n_scores * n_rows),
            shared=np.empty(n_rows if n_scores > 1 else 0),
            residuals_change=np.empty(n_scores * n_rows),
            shared_change=np.empty(n_rows if n_scores > 1 else 0),
        )
        self._covariance = CovarianceUpdates(working=working, slopes=np.empty(n_weights), product=np.empty(n_weights))
        n_unpenalised = n_scores * np.count_nonzero(objective.ridge + objective.lasso == 0)
        self._descent = Descent(
            updates=self._naive, weights=np.empty(n_weights), inverse=Inverse(), patience=tuning.PATIENCE
        ).allocate(Sizes(n_weights, n_unpenalised))
        self._proof = Proof(
            before=self._point,
            after=self._trial,
            bent_as=self._point,
            working=working,
            residuals=self._naive.residuals,
            balanced=BALANCED,
        )

    def minimise(self, factor: float, W: Array, admitted_share: float) -> Solution:
        """Minimise under a multiple of the penalty, from (scores, columns) weights.

        The outcome is "stalled" if this gives up. `admitted_share` is that of the first working set.
        """
        run, working, descent, proof = self._run, self._working, self._descent, self._proof
        wanted = max(run.tol**2, 1e-20)
        allowed = max(wanted, tuning.FOLD_GAP * run.tol) if run.is_fold and not self._objective.ridge.any() else wanted
        finest, n_iter = tuning.FINEST * wanted, 0
        if not self._objective.ridge.any():
            finest = min(finest, max(tuning.SQ * allowed**2, 1e-28))
        self._data.factor, self._point.W[:], working.admitted_share = factor, W.ravel(), admitted_share
        EVALUATE(self._point)
        working.renews_gradient &= self._objective.has_lasso
        descent.damping = tuning.DAMP * working.renews_gradient
        while n_iter < min(run.max_iter, tuning.MOST_PROXIMAL_STEPS):
            n_iter, value = n_iter + 1, self._point.value
            self._descend(finest * value)
            length = self._backtrack() if descent.is_done else 0
            STATS['steps'] += 1
            if TRACE: print(n_iter, working.size, np.count_nonzero(self._point.W), 'H' if self._hessian_point else 'n', descent.n_passes, f'gain {descent.gained/value:.1e} rem {descent.remaining/value:.1e} slow {descent.flatness:.0f}', length)
            if not length:
                break
            is_solved = length == 1 and descent.remaining <= finest * value
            proof.before, proof.after = self._point, self._trial
            proof.bent_as, proof.most_divergence = self._hessian_point or self._point, tuning.DIV * wanted * is_solved
            PROVE(proof)
            self._point, self._trial = self._trial, self._point
            if self._trial is self._hessian_point:
                self._trial = Fitted.room_for(self._data)
            if TRACE: print(f'    div {proof.divergence:.1e}')
            if proof.divergence > max(tuning.DIV * wanted, tuning.STALE_SHARE * descent.gained / value) and self._hessian_point:
                self._seconds_stale += self._last_step_seconds
                if self._seconds_stale * tuning.RENT > self._cost or proof.divergence > tuning.VERY * descent.gained / value:
                    self._drop_hessian()
            working.admitted_share = tuning.ADMITTED_PULL
            if not proof.divergence < proof.most_divergence:
                descent.damping = descent.damping * tuning.FADE if length == 1 else max(3 * descent.damping, tuning.DAMP)
                working.renews_gradient |= length < 1 or (descent.gained > 1e-2 * value and self._objective.has_lasso)
                continue
            working.renews_gradient, descent.damping = False, 0.0
            STATS['proofs'] += 1
            if TRACE: print(f'    gap {proof.gap:.1e}', proof.lacks_weights)
            if proof.gap <= (wanted if proof.lacks_weights else allowed):
                W = self._point.W.reshape(W.shape).copy()
                return Solution(W, n_iter, "converged", "newton", proof.gap)
            if not proof.lacks_weights:
                # Under a pure lasso, the gap falls only with the root of what remains to be gained.
                power = 1 if self._objective.ridge.any() else 2
                finest = min(finest, descent.remaining / value) * max((0.3 * allowed / proof.gap) ** power, 1e-4)
        STATS['gave up'] += 1
        outcome = "max_iter" if n_iter == run.max_iter else "stalled"
        self._drop_hessian()
        working.renews_gradient = True
        return Solution(self._point.W.reshape(W.shape).copy(), n_iter, outcome, "newton")

    def _descend(self, finest: float) -> None:
        """Choose a working set, and minimise the quadratic at the present point in it."""
        working, descent = self._working, self._descent
        working.point = self._point
        CHOOSE(working)
        if not working.fits_hessian:
            self._drop_hessian()
            if self._is_hessian_worthwhile():
                self._store_hessian()
        descent.updates = self._covariance if self._hessian_point else self._naive
        is_stored, value = self._hessian_point is not None, max(self._point.value, 1e-300)
        pass_seconds = self._sweep_seconds(is_stored)
        step_seconds = tuning.STEP * 1e-9 * self._point.scores.size + 2 * self._sweep_seconds(False) + 5e-5
        cheapness = min(1, pass_seconds * tuning.CHEAP / step_seconds)
        descent.finest = finest * max(cheapness**2, 1e-3)
        descent.roughness = (tuning.COLD if working.renews_gradient and not is_stored else tuning.ROUGHNESS) * cheapness / value
        descent.most_passes, descent.n_passes = tuning.MOST_SWEEPS, 0
        if not is_stored and working.size <= tuning.MAX_STORED:
            descent.most_passes = min(descent.most_passes, 10 + int(self._hessian_seconds() / pass_seconds))
        # Ctrl-C waits for the kernel to return.
        while not (descent.n_passes and descent.is_done):
            descent.pause_at = descent.n_passes + 1 + int(0.1 / pass_seconds)
            DESCEND[type(descent.updates)](descent)
        self._last_step_seconds = step_seconds + descent.n_passes * pass_seconds
        STATS['sweeps ' + type(descent.updates).__name__[:3]] += descent.n_passes

    def _sweep_seconds(self, is_stored: bool) -> float:
        """Return the rough time of a sweep of the working set, with a stored Hessian or without."""
        objective, size = self._objective, self._working.size
        if is_stored:
            return tuning.covariance_sweep_seconds(size)
        return tuning.naive_sweep_seconds(self._working.n_values, size, objective.n_scores, objective.Z.is_sparse)

    def _is_hessian_worthwhile(self) -> bool:
        """Whether a stored Hessian would repay its cost, if steps take as many sweeps as the last."""
        saved = (self._descent.n_passes + self._objective.n_scores / 2) * (self._sweep_seconds(False) - self._sweep_seconds(True))
        return self._working.size <= tuning.MAX_STORED and saved * tuning.STEPS_PER_HESSIAN > self._hessian_seconds()

    def _hessian_seconds(self) -> float:
        size, n_rows = self._working.size, len(self._objective.weight)
        seconds = tuning.hessian_seconds(self._working.n_values / max(size, 1) / n_rows, n_rows, size)
        is_sparse = self._objective.Z.is_sparse
        return seconds * (1 + 0.5 * (self._objective.n_scores > 1)) * (1 + is_sparse) + tuning.OVERHEAD * (10 if is_sparse else 1) * (1+self._objective.n_scores/4)

    def _store_hessian(self) -> None:
        """Sum the Hessian of the working set, and of the weights that may soon join it."""
        STATS['hessians'] += 1
        objective, working = self._objective, self._working
        free = working.is_member.reshape(objective.n_scores, -1)
        soon = np.abs(working.gradient.reshape(free.shape)) > tuning.SOON_PULL * self._data.factor * objective.lasso
        if free.size <= tuning.ALL_TIMES * working.size:
            free[:] = True
        elif np.count_nonzero(free | soon) <= tuning.ALL_TIMES * working.size + 5:
            free |= soon
        column = free.any(axis=0).nonzero()[0]
        curvature = Curvature(objective.Z, self._point.proba, objective.weight, 0 * objective.ridge)
        self._covariance.hessian = curvature.of_columns(column).matrix(free[:, column])
        self._hessian_point, working.is_in_hessian[:] = self._point, free.ravel()
        renews, working.renews_gradient = working.renews_gradient, False
        CHOOSE(working)
        working.renews_gradient, size = renews, working.size
        self._descent.inverse = Inverse(matrix=np.empty(size * size), is_inverted=np.empty(size, bool), column=np.empty(size))
        self._seconds_stale, self._cost = 0.0, self._hessian_seconds()

    def _drop_hessian(self) -> None:
        if self._hessian_point is not None:
            self._hessian_point, self._working.is_in_hessian[:] = None, False
            if self._descent.inverse.is_ready:
                self._descent.n_since_inverse = 1 << 30
            self._descent.inverse.is_ready = False

    def _backtrack(self) -> float:
        """Make the trial the first better point at 1, 1/2, 1/4... of the step. Return that, or 0."""
        point, trial, size, length = self._point, self._trial, self._working.size, 1.0
        trial.W[:] = point.W
        trial.W[self._working.index[:size]] = self._descent.weights[:size]
        while length > 1e-3:
            EVALUATE(trial)
            if trial.value <= point.value * (1 + 1e-13):
                return length
            trial.W[:], length = (trial.W + point.W) / 2, length / 2
        return 0.0
