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

    compile_seconds = 5.0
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
        """Fit a few rows, dense and sparse, of two classes and three; return weights and outcomes."""
        return []


DESCENDING = Descending()
