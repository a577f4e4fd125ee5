"""Steps from a stored Hessian: for few weights.

The Hessian comes from a sample of the rows, and is renewed every few steps. In between, the
history of the steps corrects it, as in L-BFGS, unless a lasso has corners in their way. Along a
path, the Hessian passes from one run to the next.
"""

import numpy as np

from arraywood._logistic import tuning
from arraywood._logistic.curvature import (
    JITTER,
    Cholesky,
    Curvature,
    History,
    SingularValues,
    anchor_class_sums,
    class_sum_anchors,
    without_zeros,
)
from arraywood._logistic.duality import gradient_rounding
from arraywood._logistic.lasso import lasso_step, step_by_signs
from arraywood._logistic.objective import Objective, Point
from arraywood._utils.arrays import Array


class _Hessian:
    """The Hessian of the weights flagged in (scores, columns) `free`; a `lasso.Quadratic`."""

    def __init__(self, objective: Objective, curvature: Curvature, free: Array) -> None:
        column = np.flatnonzero(free.any(axis=0))
        self._curvature = curvature.of_columns(column)
        self._free = free[:, column]
        self._matrix = self._curvature.matrix(self._free)
        self._anchors = None
        if len(free) > 1 and not objective.has_lasso:
            self._anchors = anchor_class_sums(self._matrix, objective.ridge)
        elif len(free) > 1:
            # A lasso holds the sums of its own columns.
            diagonal = np.zeros(self._free.shape)
            diagonal[self._free] = self._matrix.diagonal()
            diagonal[:, objective.lasso[column] > 0] = 0
            self._anchors = class_sum_anchors(diagonal, ridge=np.zeros(len(column)))
            self._matrix.ravel()[:: len(self._matrix) + 1] += self._anchors[self._free] ** 2
        self.diagonal = without_zeros(self._matrix.diagonal())
        #: If set, the gradient's (size,) rounding error; singular parts then get a square root.
        self.rounding: Array | None = None
        self.factor: Cholesky | SingularValues | None = None
        self._factored, self._jitter, self.damping = b"", JITTER, np.zeros(len(self.diagonal))
        self._root: Array | None = None

    def damp(self, damping: Array, jitter: float = JITTER) -> None:
        """Make solves add (size,) `damping` to the diagonal, and raise it by the share `jitter`."""
        if jitter != self._jitter or (damping != self.damping).any():
            self.damping, self._jitter, self.factor = damping, jitter, None

    def add_ridge(self, ridge: Array) -> None:
        """Add a (size,) ridge, which may be negative."""
        self._matrix.ravel()[:: len(ridge) + 1] += ridge
        self.diagonal, self.factor = without_zeros(self._matrix.diagonal()), None

    def times(self, vector: Array) -> Array:
        if self._root is not None:
            return self._root @ vector @ self._root
        return self._matrix @ vector

    def solve(self, target: Array, moving: Array, accuracy: float = 0) -> Array:
        solution = np.zeros_like(target)
        if moving.any():
            solution[moving] = self.factored(moving).solve(target[moving])
        return solution

    def factored(self, moving: Array) -> Cholesky | SingularValues:
        """Return the factor for the weights flagged in (size,) `moving`."""
        if self.factor is None or self._factored != moving.tobytes():
            self._factored = moving.tobytes()
            matrix = self._matrix if moving.all() else self._matrix[moving][:, moving]
            jitter = self._jitter if self.rounding is None else 2.0**-52
            self.factor = Cholesky(matrix, jitter, self.damping[moving])
            if self.rounding is not None and self.factor.is_singular:
                self.factor = SingularValues(self._square_root()[:, moving], self.rounding[moving])
        return self.factor

    def _square_root(self) -> Array:
        if self._root is None:
            self._root = self._curvature.root(self._free)
            if self._anchors is not None:
                anchors = np.hstack(list(map(np.diag, self._anchors)))
                self._root = np.vstack([self._root, anchors[:, self._free.ravel()]])
        return self._root


class StoredSteps:
    """Finds steps, and decides when the Hessian is renewed."""

    #: These two are set by the first step.
    curvature: Curvature
    _hessian: _Hessian

    def __init__(self, objective: Objective, *, is_on_path: bool = False) -> None:
        self._objective, self._is_on_path = objective, is_on_path
        #: The number of weights in the last Hessian; 0 before the first.
        self.size = 0
        self._history = History()
        self._age, self._sample_growth = 0, 1
        self._value_at_renewal = self._renewal_cost = 0.0
        #: Whether the last step came from the Hessian alone: exactly, without damping or history.
        self._is_plain = False
        #: Whether the Hessian is that of all rows, at the present point.
        self._is_exact = False

    def move_to(self, objective: Objective) -> None:
        """Go on with the same rows and columns under another penalty, and keep the Hessian."""
        added, self._objective = objective.ridge - self._objective.ridge, objective
        self._age = min(self._age, 1)
        if self.size and added.any():
            self._hessian.add_ridge(added.take(self._column))
            self._history = History()

    @property
    def is_singular(self) -> bool:
        """Whether the last step's equations had few true digits."""
        return self._hessian.factor is None or self._hessian.factor.is_singular

    def step(
        self, point: Point, free: Array, fallback: int, accuracy: float, damping: Array
    ) -> Array:
        """Return a (scores, columns) step that moves only the weights flagged in `free`.

        The (columns,) `damping` is added to the Hessian's diagonal. An iterative solve may stop
        once the slope has shrunk by the factor `accuracy`.
        """
        if fallback or self._is_due(point, free):
            self._renew(point, free, fallback)
        is_damped, damping = damping.any(), damping.take(self._column)
        if self._objective.has_lasso:
            # Far from the optimum the weights in use are often dependent, so moves overshoot.
            jitter = JITTER if fallback else max(JITTER, 0.3 * accuracy**3)
            guesses = not (is_damped or fallback)
            return self._lasso_step(point, accuracy / 2, damping, jitter, guesses=guesses)
        # A new damping needs a new factor, so a lower one waits for the next Hessian.
        if not self._age or not is_damped or damping.sum() > 2 * self._hessian.damping.sum():
            self._hessian.damp(damping)
        self._is_plain = not (self._history.steps or is_damped)
        return self._history.corrected(-point.gradient, self._solve)

    def plain_step(self, point: Point, step: Array) -> Array:
        """Return the (scores, columns) step that `curvature` alone gives, without the history."""
        if self._is_plain:
            return step
        no_damping = np.zeros(self.size)
        if self._objective.has_lasso:
            return self._lasso_step(point, 1e-6, no_damping, JITTER, guesses=not self._is_exact)
        self._hessian.damp(no_damping)
        return self._solve(-point.gradient)

    def record(self, point: Point, better: Point, length: float) -> None:
        """Learn from a move of `length` times the last step."""
        self._age += 1
        if length < tuning.SHORT_STEP or self._age == tuning.MAX_HESSIAN_AGE:
            # The sample has missed some direction, such as a rare category's.
            self._sample_growth = min(4 * self._sample_growth, 1 << 30)
            self._age = tuning.MAX_HESSIAN_AGE
        if not self._objective.has_lasso:
            self._history.add(better.W - point.W, better.gradient - point.gradient)

    def _solve(self, target: Array) -> Array:
        return self._hessian.factored(self._free.ravel()).solve(target)

    def _lasso_step(
        self, point: Point, accuracy: float, damping: Array, jitter: float, *, guesses: bool
    ) -> Array:
        """Return the exact step, if it `guesses` the signs well; or else one from rounds."""
        hessian, free, step = self._hessian, self._free, np.zeros(point.W.shape)
        start = point.W[free], point.gradient[free], self._objective.lasso.take(self._column)
        found = None
        if guesses:
            hessian.damp(damping)
            found = step_by_signs(hessian, *start)
        self._is_plain = found is not None
        if found is None:
            hessian.damp(damping, jitter)
            found = lasso_step(hessian, *start, accuracy, tuning.STORED_ROUNDS)
        step[free] = found
        return step

    def _is_due(self, point: Point, free: Array) -> bool:
        """Whether the Hessian lacks a weight that must move, or is old and has repaid its cost."""
        objective = self._objective
        if not self.size or self._age >= tuning.MAX_HESSIAN_AGE:
            return True
        if objective.has_lasso and (np.abs(point.gradient) > objective.lasso)[~self._free].any():
            return True
        step_cost = 2 * objective.Z.product_seconds(len(free)) + 5e-5
        # A lasso's steps have no history, so they get their digits only from a fresh Hessian.
        is_cheap = self._renewal_cost < tuning.FRESH_HESSIAN_SECONDS
        if objective.has_lasso and is_cheap and not self._is_on_path:
            return self._age * step_cost >= self._renewal_cost
        has_paid_off = self._age >= 3 or self._age * step_cost >= self._renewal_cost
        return has_paid_off and point.value < tuning.OUTDATED_SHARE * self._value_at_renewal

    def _renew(self, point: Point, free: Array, fallback: int) -> None:
        objective = self._objective
        self._free, self._column, self._is_exact = free, free.nonzero()[1], fallback > 0
        self.size = len(self._column)
        self.curvature = Curvature.at(objective, point, None if fallback else self._n_sampled())
        self._hessian = _Hessian(objective, self.curvature, free)
        if fallback > 1:
            self._hessian.rounding = gradient_rounding(objective, point)[free]
        self._age, self._value_at_renewal, self._history = 0, point.value, History()
        n_rows = len(self.curvature.weight)
        self._renewal_cost = tuning.hessian_seconds(objective.Z.density, n_rows, self.size)
        self._renewal_cost += tuning.factoring_seconds(self.size)

    def _n_sampled(self) -> int | None:
        """Return how many rows are enough for the next Hessian, or None for all of them."""
        Z, n_rows = self._objective.Z, len(self._objective.weight)
        n_sampled = self._sample_growth * tuning.sample_size(int(self._free.any(axis=0).sum()))
        if self._is_on_path:
            # A path keeps its Hessian for long, so it can afford more, which make proofs sharper.
            n_sampled = max(n_sampled, n_rows // tuning.PATH_SAMPLE_STRIDE)
        # Even a sample as large as the data leaves out the rows that hardly bend.
        saves_little = n_sampled > 16 * n_rows or n_rows * self.size**2 < tuning.SMALL_HESSIAN
        # A sample would miss the rare columns.
        return None if saves_little or Z.density < tuning.DENSE_SHARE else n_sampled
