"""Steps from a stored Hessian: for few weights.

The Hessian comes from a sample of the rows, and is renewed every few steps. In between, the
steps' own history corrects it, as in L-BFGS. Along a path, both pass from one run to the next.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from arraywood._logistic import tuning
from arraywood._logistic.curvature import (
    JITTER,
    Cholesky,
    Curvature,
    SingularValues,
    anchor_class_sums,
    class_sum_anchors,
    without_zeros,
)
from arraywood._logistic.duality import gradient_rounding
from arraywood._logistic.lasso import lasso_step, signs_of, step_by_signs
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
            self._anchors = class_sum_anchors(diagonal * (objective.lasso[column] == 0), 0 * column)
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

    curvature: Curvature

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._hessian: _Hessian | None = None
        self._history: list[tuple[Array, Array, float]] = []
        self._age, self._sample_growth = 0, 1
        self._value_at_renewal = self._renewal_cost = 0.0
        #: Whether the last step came from the Hessian alone: exactly, without damping or history.
        self._is_plain = False
        #: Whether the Hessian is that of all rows, at the present point.
        self._is_exact = False
        self._is_on_path = self._has_moved_on = False
        self._value_at_sampling = np.inf

    def move_to(self, objective: Objective) -> None:
        """Go on with the same rows and columns under another penalty, and keep what was learnt."""
        added, self._objective = objective.ridge - self._objective.ridge, objective
        self._age = min(self._age, 1)
        self._is_on_path = self._has_moved_on = True
        if self._hessian is not None and added.any():
            self._hessian.add_ridge(added.take(self._column))
            pairs, self._history = self._history, []
            for moved, change, _ in pairs:
                self._remember(moved, change + added * moved)

    @property
    def size(self) -> int:
        """The number of weights in the last Hessian; 0 before the first."""
        return 0 if self._hessian is None else len(self._hessian.diagonal)

    @property
    def is_singular(self) -> bool:
        """Whether the last step's equations had few true digits."""
        factor = None if self._hessian is None else self._hessian.factor
        return factor is None or factor.is_singular

    def step(
        self, point: Point, free: Array, fallback: int, accuracy: float, damping: Array
    ) -> Array:
        """Return a (scores, columns) step that moves only the weights flagged in `free`.

        The (columns,) `damping` is added to the Hessian's diagonal. An iterative solve may stop
        once the slope has shrunk by the factor `accuracy`.
        """
        if fallback or self._is_due(point, free):
            self._renew(point, free, fallback)
        assert self._hessian is not None
        is_damped, has_lasso = damping.any(), self._objective.has_lasso
        damping = damping.take(self._column)
        if has_lasso and not (is_damped or fallback):
            self._hessian.damp(damping)
            step = self._step_within_signs(point) if self._history else None
            if step is not None or (step := self._lasso_step(point, step_by_signs)) is not None:
                return step
        if has_lasso:
            # Far from the optimum the weights in use are often dependent, so moves overshoot.
            self._hessian.damp(damping, JITTER if fallback else max(JITTER, 0.3 * accuracy**3))
            return self._step_in_rounds(point, accuracy / 2)
        # A new damping needs a new factor, so a lower one waits for the next Hessian.
        if not self._age or not is_damped or damping.sum() > 2 * self._hessian.damping.sum():
            self._hessian.damp(damping)
        self._is_plain = not (self._history or is_damped)
        return self._corrected(-point.gradient, self._solve)

    def plain_step(self, point: Point, step: Array) -> Array:
        """Return the (scores, columns) step that `curvature` alone gives, without the history."""
        assert self._hessian is not None
        if self._is_plain:
            return step
        self._hessian.damp(0 * self._hessian.damping)
        if not self._objective.has_lasso:
            return self._solve(-point.gradient)
        plain = None if self._is_exact else self._lasso_step(point, step_by_signs)
        return self._step_in_rounds(point, 1e-6) if plain is None else plain

    def record(self, point: Point, better: Point, length: float) -> None:
        """Learn from a move of `length` times the last step."""
        self._age += 1
        if length < tuning.SHORT_STEP or self._age == tuning.MAX_HESSIAN_AGE:
            # The sample has missed some direction, such as a rare category's.
            self._sample_growth = min(4 * self._sample_growth, 1 << 30)
            self._age = tuning.MAX_HESSIAN_AGE
        self._remember(better.W - point.W, better.gradient - point.gradient)

    def _remember(self, moved: Array, change: Array) -> None:
        if (moved_change := float(np.vdot(moved, change))) > 0:
            self._history = [*self._history, (moved, change, moved_change)][-tuning.HISTORY :]

    def _corrected(self, target: Array, solve: Callable[[Array], Array]) -> Array:
        """Solve for a (scores, columns) target, with the two-loop recursion of L-BFGS around it."""
        step, shares = target, []
        for moved, change, moved_change in reversed(self._history):
            shares.append(np.vdot(moved, step) / moved_change)
            step -= shares[-1] * change
        step = solve(step)
        for (moved, change, moved_change), share in zip(
            self._history, reversed(shares), strict=True
        ):
            step += (share - np.vdot(change, step) / moved_change) * moved
        return step

    def _step_within_signs(self, point: Point) -> Array | None:
        """Return the step of L-BFGS under a lasso, unless it takes a weight across zero."""
        lasso, free = self._objective.lasso, self._free
        sign = signs_of(point.W, point.gradient, lasso)
        is_held = (sign == 0) & (lasso > 0)
        self._history = [each for each in self._history if not np.vdot(each[0] != 0, is_held)]

        def solve(target: Array) -> Array:
            assert self._hessian is not None
            solution = np.zeros(free.shape)
            solution[free] = self._hessian.solve(target[free], ~is_held[free])
            return solution

        step, self._is_plain = self._corrected(-point.gradient - lasso * sign, solve), False
        return None if ((point.W + step) * sign * lasso < 0).any() else step

    def _is_due(self, point: Point, free: Array) -> bool:
        """Whether the Hessian lacks a weight that must move, or is old and has repaid its cost."""
        if self._hessian is None or self._age >= tuning.MAX_HESSIAN_AGE:
            self._has_moved_on = False
            return True
        objective = self._objective
        if objective.has_lasso and (np.abs(point.gradient) > objective.lasso)[~self._free].any():
            return True
        step_cost = 2 * objective.Z.product_seconds(len(free)) + 5e-5
        # A fresh Hessian at the start of a run on a path saves a step.
        has_moved_on, self._has_moved_on = self._has_moved_on, False
        if has_moved_on and self._renewal_cost < step_cost:
            return point.value < 0.999 * self._value_at_renewal
        # A lasso's last step has no history, so it gets its digits only from a fresh Hessian.
        is_cheap = self._renewal_cost < tuning.FRESH_HESSIAN_SECONDS
        if objective.has_lasso and is_cheap and not self._is_on_path:
            return self._age * step_cost >= self._renewal_cost
        has_paid_off = self._age >= 3 or self._age * step_cost >= self._renewal_cost
        return has_paid_off and point.value < tuning.OUTDATED_SHARE * self._value_at_renewal

    def _renew(self, point: Point, free: Array, fallback: int) -> None:
        objective = self._objective
        if free.size <= tuning.ALWAYS_STORED and not self._is_on_path:
            free = np.ones_like(free)
        self.curvature = Curvature.at(objective, point) if fallback else self._sample(point, free)
        self._hessian = _Hessian(objective, self.curvature, free)
        self._free, self._column, self._is_exact = free, free.nonzero()[1], fallback > 0
        if fallback > 1:
            self._hessian.rounding = gradient_rounding(objective, point)[free]
        self._age, self._value_at_renewal, self._history = 0, point.value, []
        n_rows, size = len(self.curvature.weight), len(self._column)
        self._renewal_cost = tuning.hessian_seconds(objective.Z.density, n_rows, size)
        self._renewal_cost += tuning.factoring_seconds(size)
        if self.curvature.row is not None and not self._is_on_path:
            self._renewal_cost += tuning.sampling_seconds(len(objective.weight), len(free))

    def _sample(self, point: Point, free: Array) -> Curvature:
        """Return the curvature of enough rows for the (scores, columns) `free` weights."""
        objective, n_rows = self._objective, len(self._objective.weight)
        n_sampled = self._sample_growth * tuning.sample_size(int(free.any(axis=0).sum()))
        if self._is_on_path:
            # A path keeps its rows for long, so it can afford more, which make proofs sharper.
            n_sampled = max(n_sampled, n_rows // tuning.PATH_SAMPLE_STRIDE)
            row = None if self._hessian is None else self.curvature.row
            is_recent = point.value > tuning.RESAMPLED_SHARE * self._value_at_sampling
            if row is not None and is_recent and 2 * len(row) > n_sampled:
                proba = point.proba.take(row, axis=1)
                return replace(self.curvature, proba=proba, ridge=objective.ridge)
        self._value_at_sampling = point.value
        is_small = n_rows * int(free.sum()) ** 2 < tuning.SMALL_HESSIAN
        is_sample_kept = self._is_on_path and not objective.Z.is_sparse and n_rows > 4 * n_sampled
        # Even a sample as large as the data leaves out the rows that hardly bend.
        uses_all = n_sampled > 16 * n_rows or (is_small and not is_sample_kept)
        # A sample would miss the rare columns.
        uses_all |= objective.Z.density < tuning.DENSE_SHARE
        return Curvature.at(objective, point, None if uses_all else n_sampled)

    def _solve(self, target: Array) -> Array:
        assert self._hessian is not None
        return self._hessian.factored(self._free.ravel()).solve(target)

    def _step_in_rounds(self, point: Point, accuracy: float) -> Array:
        step = self._lasso_step(
            point, partial(lasso_step, accuracy=accuracy, n_rounds=tuning.STORED_ROUNDS)
        )
        self._is_plain = False
        assert step is not None
        return step

    def _lasso_step(self, point: Point, method: Callable[..., Array | None]) -> Array | None:
        """Apply one of the methods of `lasso` to the weights that the Hessian covers."""
        free, step = self._free, np.zeros(point.W.shape)
        found = method(
            self._hessian,
            point.W[free],
            point.gradient[free],
            self._objective.lasso.take(self._column),
        )
        self._is_plain = True
        if found is None:
            return None
        step[free] = found
        return step
