"""The job that logistic regression has kernels for."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from arraywood._jit.jobs import Job
from arraywood._logistic import newton
from arraywood._logistic.design import as_given
from arraywood._logistic.newton import Run
from arraywood._logistic.objective import Objective
from arraywood._utils.arrays import Array

if TYPE_CHECKING:
    from arraywood._jit.kernel import AnyKernel
    from arraywood._logistic.proximal import ProximalNewton


@dataclass(frozen=True)
class Descending(Job):
    """Fitting a penalised logistic regression by coordinate descent."""

    compile_seconds = 8.0
    tolerance = 1e-4

    def __str__(self) -> str:
        return "logistic regression"

    def kernels(self) -> "list[AnyKernel]":
        """Import and return the kernels."""
        from arraywood._logistic.compiled import descent, proof, rows, working_set

        return [rows.EVALUATE, working_set.CHOOSE, proof.PROVE, *descent.DESCEND.values()]

    def solver(self, objective: Objective, run: Run) -> "ProximalNewton":
        """Import and return the solver that calls the kernels."""
        from arraywood._logistic.proximal import ProximalNewton

        return ProximalNewton(objective, run)

    def trial(self, on_kernels: bool) -> list[Array]:
        """Fit a few rows, dense and sparse, of two classes and three, and return the weights."""
        rng, found = np.random.default_rng(0), []
        # The columns are correlated, so that each way of descending gets its turn.
        X = rng.normal(size=(40, 4)) + 2 * rng.normal(size=(40, 1))
        penalty, run = np.array([1, 1, 1, 1, 0]) / 200, Run(1e-7, 100)
        for container, n_scores in product((np.asarray, sparse.csr_array), (1, 3)):
            Z, target = as_given(container(X), True).Z, X[:, : max(n_scores, 2)].argmax(axis=1)
            objective = Objective(Z, target, np.full(40, 1 / 40), n_scores, penalty, penalty, True)
            W = np.zeros((n_scores, 5))
            if on_kernels:
                solution = self.solver(objective, run).descend(1.0, W)
            else:
                solution = newton.minimise(objective, W, run)
            found += [solution.W[:, :-1], np.array([solution.outcome == "converged"])]
        return found


DESCENDING = Descending()
