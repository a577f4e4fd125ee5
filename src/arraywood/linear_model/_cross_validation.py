"""Fitting a grid of penalties on each fold, choosing the best, and fitting that on all rows."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import sklearn.linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from arraywood._columns.schema import Schema
from arraywood._interop.sklearn_private import (
    check_sample_weight,
    knowing_classes,
    metadata_of_rows,
)
from arraywood._logistic import tuning
from arraywood._logistic.newton import Run, Solution
from arraywood._logistic.path import minimise_path
from arraywood._models.cv_results import CvResults, best_place, scored_folds, split_intercepts
from arraywood._models.logistic import LogisticModel
from arraywood._models.penalties import Grid, has_l1_ratios
from arraywood._utils.arrays import Array, Matrix
from arraywood._utils.output import warn
from arraywood.linear_model._fitting import LogisticRows, Problem, Settings, check_solver, read_rows
from arraywood.linear_model._scoring import quick_scores, routed_metadata, scorer_of
from arraywood.linear_model._warnings import outcome_text, warn_of_outcome

#: From 1.10, scikit-learn's class weights count in the scores too.
SCORES_WEIGH_CLASSES = "alphas" in sklearn.linear_model.LogisticRegressionCV().get_params()

#: Makes the estimator that a scorer gets, from a strength, a ratio and a model.
EstimatorOf = Callable[[float, float, LogisticModel], Any]


class CrossValidated(NamedTuple):
    """The final model, how its solver ended, and the results that chose it."""

    model: LogisticModel
    solution: Solution
    results: CvResults


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    params: dict[str, Any],
    estimator_of: EstimatorOf,
) -> CrossValidated:
    """Do the work of ``LogisticRegressionCV.fit``."""
    given = vars(estimator)
    grid = _checked_grid(given)
    settings = Settings.of(given, grid.penalty(grid.alphas.max(), 0))
    rows = read_rows(estimator, settings, X, y, sample_weight)
    if SCORES_WEIGH_CLASSES and settings.class_weight is not None:
        sample_weight = rows.weight
    metadata = routed_metadata(estimator, "fit", sample_weight, params)
    target = rows.labels.codes[0]
    splitter = check_cv(estimator.cv, target, classifier=True)
    folds = _checked_folds(splitter.split(rows.values, target, **metadata.for_splitter), rows)

    paths = _Paths(estimator, rows, settings, grid, metadata.for_scorer, estimator_of, len(folds))
    is_large = rows.values.size * len(grid.alphas) >= tuning.THREAD_CELLS
    if estimator.n_jobs in (None, 1) or not is_large:
        messages = [paths.fit_fold(index, *fold) for index, fold in enumerate(folds)]
    else:
        tasks = (delayed(paths.fit_fold)(index, *fold) for index, fold in enumerate(folds))
        messages = Parallel(estimator.n_jobs, require="sharedmem")(tasks)
    if message := next(filter(None, messages), None):
        warn(message, ConvergenceWarning)

    results, coefs = _choose(paths, grid, is_refit=estimator.refit)
    problem = Problem(
        rows, settings._replace(penalty=grid.penalty(results.alpha, results.l1_ratio))
    )
    coef, intercept = split_intercepts(coefs, rows.values.shape[1])
    if not estimator.refit:
        W = problem.design.from_user(coef, intercept)
        return CrossValidated(
            problem.model_at(W), Solution(W, 0, "converged", paths.method), results
        )
    start = problem.starting_weights(_model(rows, coef, intercept))
    solution = problem.solve(start)
    model = problem.model_at(solution.W)
    warn_of_outcome(model, problem, solution)
    return CrossValidated(model, solution, results)


def _checked_grid(given: dict[str, Any]) -> Grid:
    grid = Grid.of(given)
    for alpha, ratio in product((grid.alphas.min(), grid.alphas.max()), grid.l1_ratios):
        check_solver(given, grid.penalty(alpha, ratio))
    name = given["penalty"]
    if (
        name in ("l1", "l2")
        and has_l1_ratios(given)
        and (grid.l1_ratios != given["l1_ratios"]).any()
        and np.any(given["l1_ratios"])
    ):
        warn(f"l1_ratios parameter is only used when penalty is 'elasticnet'. Got (penalty={name})")
    return grid


def _checked_folds(folds: Any, rows: LogisticRows) -> list[tuple[Array, Array]]:
    """Return the (n,) training rows and (k,) test rows of each fold, which may come as masks."""
    every_row = np.arange(len(rows.weight))
    checked = [(every_row[train], every_row[test]) for train, test in folds]
    if not checked:
        raise ValueError("cv gave no folds. If it is a generator, an earlier fit has used it up.")
    for number, (train, test) in enumerate(checked, 1):
        if not (rows.weight.take(train).any() and len(test)):
            raise ValueError(f"Fold {number} has no test rows, or no training row with any weight.")
    return checked


class _Paths:
    """Fits and scores folds, and fills in the arrays of `CvResults`."""

    def __init__(
        self,
        estimator: Any,
        rows: LogisticRows,
        settings: Settings,
        grid: Grid,
        metadata: dict[str, Any],
        estimator_of: EstimatorOf,
        n_folds: int,
    ) -> None:
        self._estimator, self._rows, self._settings, self._grid = estimator, rows, settings, grid
        self._metadata, self._estimator_of = metadata, estimator_of
        shape, n_classes = (
            (n_folds, len(grid.l1_ratios), len(grid.alphas)),
            rows.labels.n_classes[0],
        )
        width = rows.values.shape[1] + settings.fit_intercept
        self.coefs = np.zeros((*shape, 1 if n_classes == 2 else n_classes, width))
        self.scores, self.n_iter = np.empty(shape), np.empty(shape, np.int32)
        self.method = ""

    def fit_fold(self, fold: int, train: Array, test: Array) -> str | None:
        """Fit every penalty on (n,) rows and score it on (k,) others. Return a warning, if any."""
        grid, message = self._grid, None
        rows, test_values = self._rows.split(train, test)
        # The columns are scaled to suit the weakest penalty, whose fit is the hardest.
        weakest = grid.alphas.min(where=grid.alphas > 0, initial=grid.alphas.max())
        penalty = grid.penalty(weakest, grid.l1_ratios.min())
        problem = Problem(rows, self._settings._replace(penalty=penalty))
        order, run = (
            np.argsort(-grid.alphas, kind="stable"),
            Run(self._settings.tol, self._settings.max_iter),
        )
        factors = grid.alphas[order] / (weakest or 1)
        for place, ratio in enumerate(grid.l1_ratios):
            objective = problem.objective_under(grid.penalty(weakest, ratio))
            solutions = minimise_path(objective, factors, problem.starting_weights(None), run)
            for at, factor, solution in zip(order, factors, solutions, strict=True):
                coef, intercept = problem.coefficients_at(solution.W, ratio * factor > 0)
                coefs = self.coefs[fold, place, at]
                coefs[:, : coef.shape[1]], coefs[:, coef.shape[1] :] = coef, intercept[:, None]
                self.n_iter[fold, place, at], self.method = solution.n_iter, solution.method
                is_plain = (
                    solution.outcome == "converged"
                    and solution.separating is None
                    and not solution.is_hard
                )
                if not (message or is_plain):
                    why = outcome_text(
                        _model(rows, coef, intercept), problem, objective.scaled(factor), solution
                    )
                    message = (
                        why
                        and f"{why} That was in fold {fold + 1}, at alpha={grid.alphas[at]:.3g}."
                    )
            self.scores[fold, place] = self._score(
                self.coefs[fold, place], ratio, test_values, test
            )
            if self._estimator.verbose:
                best = np.fmax.reduce(self.scores[fold, place])
                print(
                    f"[LogisticRegressionCV] fold {fold + 1}, l1_ratio {ratio:g}: "
                    f"best score {best:.6g}",
                    flush=True,
                )
        return message

    def _score(self, coefs: Array, l1_ratio: float, values: Matrix, test: Array) -> Array:
        """Return the (strengths,) scores of a path on the (k, terms) values of (k,) rows."""
        rows, scoring = self._rows, self._estimator.scoring
        coef, intercept = split_intercepts(coefs, values.shape[1])
        metadata = metadata_of_rows(rows.values, self._metadata, test)
        classes, target = rows.labels.classes[0], rows.labels.codes[0].take(test)
        if metadata.keys() <= {"sample_weight"}:
            weight = metadata.get("sample_weight")
            weight = None if weight is None else check_sample_weight(weight, values)
            scores = quick_scores(scoring, coef, intercept, values, target, weight)
            if scores is not None:
                return scores
        scorer, scores = knowing_classes(scorer_of(scoring), classes), np.empty(len(coefs))
        for at, alpha in enumerate(self._grid.alphas):
            model = LogisticModel(
                Schema(values.shape[1]), classes=classes, coef=coef[at], intercept=intercept[at]
            )
            fit = self._estimator_of(alpha, l1_ratio, model)
            scores[at] = scorer(fit, values, classes.take(target), **metadata)
        return scores


def _model(rows: LogisticRows, coef: Array, intercept: Array) -> LogisticModel:
    return LogisticModel(
        rows.schema,
        classes=rows.labels.classes[0],
        coef=coef,
        intercept=intercept,
        terms=rows.terms,
    )


def _choose(paths: _Paths, grid: Grid, *, is_refit: bool) -> tuple[CvResults, Array]:
    """Return the results, and the mean of the chosen fits' (scores, terms) coefficients."""
    folds = scored_folds(paths.scores)
    if not len(folds):
        raise ValueError(
            "The score is NaN in every fold, so no penalty can be chosen. "
            "Do the test rows lack a class?"
        )
    if len(folds) < len(paths.scores):
        warn(
            f"The score is NaN in {len(paths.scores) - len(folds)} of the folds, "
            "which have no say in the penalty."
        )
    if is_refit:
        ratio, strength = np.array([best_place(paths.scores[folds].sum(axis=0))]).T
    else:
        ratio, strength = np.array([best_place(each) for each in paths.scores[folds]]).T
    alpha, C = grid.alphas[strength].mean(), grid.Cs[strength].mean()
    if not is_refit:
        with np.errstate(divide="ignore"):
            alpha, C = (1 / C, C) if grid.is_given_in_Cs else (alpha, 1 / alpha)
    chosen = float(alpha), float(C), float(grid.l1_ratios[ratio].mean())
    results = CvResults(paths.coefs, paths.scores, paths.n_iter, *chosen)
    return results, paths.coefs[folds, ratio, strength].mean(axis=0)
