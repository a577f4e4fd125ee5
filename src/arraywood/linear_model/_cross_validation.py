"""Fitting a grid of penalties on each fold, choosing the best, and fitting that on all rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import sklearn.linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from arraywood._columns.schema import Schema
from arraywood._columns.targets import Labels
from arraywood._interop.sklearn_private import (
    check_sample_weight,
    knowing_classes,
    metadata_of_rows,
)
from arraywood._jit import engines
from arraywood._logistic import tuning
from arraywood._logistic.newton import Run, Solution
from arraywood._logistic.path import minimise, minimise_path
from arraywood._models.cv_results import (
    CvResults,
    best_place,
    mean_of_folds,
    place_within_one_error,
    scored_folds,
    split_intercepts,
    standard_errors,
)
from arraywood._models.logistic import LogisticModel
from arraywood._models.penalties import Grid, has_l1_ratios, is_automatic, scoring_of
from arraywood._utils.arrays import Array, Matrix
from arraywood._utils.output import warn
from arraywood.linear_model._fitting import LogisticRows, Problem, Settings, check_solver, read_rows
from arraywood.linear_model._scoring import quick_scores, routed_metadata
from arraywood.linear_model._warnings import outcome_text, warn_of_outcome

_IS_FROM_1_10 = "alphas" in sklearn.linear_model.LogisticRegressionCV().get_params()
#: A grid from the data has this many strengths. The last is this share of the lasso that holds all
#: weights at zero. With more terms than rows, a weak penalty would only separate the classes.
_AUTOMATIC_STRENGTHS, _LAST_SHARE, _LAST_SHARE_IF_WIDE = 100, 1e-4, 1e-2
#: A ridge begins as if it had this share of lasso.
_LEAST_RATIO = 1e-3
#: A smaller gain in a score, between the last two strengths, does not count as a rise.
_LEAST_RISE = 1e-3

#: Makes the estimator that a scorer gets, from a strength, a ratio and a model.
EstimatorOf = Callable[[float, float, LogisticModel], Any]


class CrossValidated(NamedTuple):
    """The final model, how its solver ended, and the grid and the results that chose it."""

    model: LogisticModel
    solution: Solution
    grid: Grid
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
    if is_automatic(estimator.alphas):
        grid = _grid_from_data(grid, rows, settings)
    if scores_weigh_classes(estimator.scoring) and settings.class_weight is not None:
        sample_weight = rows.weight
    metadata = routed_metadata(estimator, "fit", sample_weight, params)
    target = rows.labels.codes[0]
    splitter = check_cv(estimator.cv, target, classifier=True)
    folds = _checked_folds(splitter.split(rows.values, target, **metadata.for_splitter), rows)

    task = _Task(
        rows,
        settings,
        grid,
        scoring_of(estimator.scoring, chooses=True),
        metadata.for_scorer,
        estimator_of,
        estimator.verbose,
        engines.configured(),
    )
    paths = task.fit_folds(folds, estimator.n_jobs)
    if paths.warning:
        warn(paths.warning, ConvergenceWarning)

    has_class = np.array([classes_among(rows.labels, rows.weight, train) for train, _ in folds])
    _warn_of_unseen_classes(has_class, rows)
    results, chosen, coefs = _choose(paths, grid, estimator.rule, is_refit=estimator.refit)
    _warn_of_a_short_grid(paths.scores[chosen], grid, is_from_data=is_automatic(estimator.alphas))
    coefs = mean_of_folds(coefs, has_class[chosen], rows.values.shape[1])
    problem = Problem(
        rows, settings._replace(penalty=grid.penalty(results.alpha, results.l1_ratio))
    )
    coef, intercept = split_intercepts(coefs, rows.values.shape[1])
    if not estimator.refit:
        W = problem.design.from_user(coef, intercept)
        return CrossValidated(
            problem.model_at(W), Solution(W, 0, "converged", paths.method), grid, results
        )
    start = problem.starting_weights(_model(rows, coef, intercept))
    solution = problem.solve(start)
    model = problem.model_at(solution.W)
    warn_of_outcome(model, problem, solution)
    return CrossValidated(model, solution, grid, results)


def scores_weigh_classes(scoring: Any) -> bool:
    """Whether class weights count in the scores. They do not in scikit-learn 1.9's scorers."""
    return _IS_FROM_1_10 or scoring == "warn"


def classes_among(labels: Labels, weight: Array, rows: Array) -> Array:
    """Flag the (classes,) that have weight among (n,) rows."""
    return np.bincount(labels.codes[0].take(rows), weight.take(rows), labels.n_classes[0]) > 0


def scored_rows(scoring: Any, labels: Labels, weight: Array, train: Array, test: Array) -> Array:
    """Return the (k,) test rows of a fold that count in its score.

    A class that the training rows lack gets no probability, and so an infinite log loss under
    every penalty. Only `tol` would decide its size.
    """
    if scoring != "neg_log_loss":
        return test
    return test[classes_among(labels, weight, train).take(labels.codes[0].take(test))]


def _warn_of_unseen_classes(has_class: Array, rows: LogisticRows) -> None:
    """Warn if the (folds, classes) flags show a fold that could not learn some class."""
    if (is_unseen := has_class.any(axis=0) & ~has_class.all(axis=0)).any():
        unseen = rows.labels.classes[0][is_unseen].tolist()
        warn(
            f"The training rows of a fold lack the classes {unseen[:10]}, so it cannot judge a "
            "penalty by them. Merge rare classes, or choose other folds."
        )


def _checked_grid(given: dict[str, Any]) -> Grid:
    if given["rule"] == "1se" and not given["refit"]:
        raise ValueError("rule='1se' compares the folds' mean scores, so it needs refit=True.")
    # The strengths of an earlier fit have no bearing on this one.
    grid = Grid.of({name: each for name, each in given.items() if name != "alphas_"})
    for alpha, ratio in product((grid.alphas.min(), grid.alphas.max()), grid.l1_ratios):
        check_solver(given, grid.penalty(alpha, ratio))
    name = given["penalty"]
    # The default ratio of 0 does not count as asked for.
    asked = np.array(given["l1_ratios"] if has_l1_ratios(given) else [0])
    if name in ("l1", "l2") and asked.any() and (asked != grid.l1_ratios).any():
        warn(f"l1_ratios parameter is only used when penalty is 'elasticnet'. Got (penalty={name})")
    return grid


def _grid_from_data(grid: Grid, rows: LogisticRows, settings: Settings) -> Grid:
    """Return a grid from the data, after Friedman, Hastie and Tibshirani (2010)."""
    # At a negligible strength, the columns are scaled by their own sizes alone.
    problem = Problem(rows, settings._replace(penalty=grid.penalty(1e-100, 1)))
    lasso = problem.objective_under(grid.penalty(1, 1))
    W, free = problem.starting_weights(None), lasso.unpenalised
    if len(free) > lasso.has_free_intercept:
        run = Run(settings.tol, settings.max_iter)
        W[:, free] = minimise(lasso.of_columns(free), W[:, free], run).W
    gradient = np.abs(lasso.at(W).gradient).max(axis=0)
    is_penalised = lasso.lasso > 0
    entering = gradient[is_penalised] / lasso.lasso[is_penalised]
    holding = entering.max(initial=0) or 1.0
    # No ridge holds a weight at zero, so it begins where a small share of lasso would.
    strongest = holding / max(grid.l1_ratios.min(), _LEAST_RATIO)
    is_wide = np.count_nonzero(rows.weight) < rows.values.shape[1]
    # A column with a tiny factor enters long before the others, which the grid must still reach.
    factors = problem.penalty_factors[is_penalised]
    usual = np.median(factors) if len(factors) else 1
    holding_most = (entering * np.minimum(factors / usual, 1)).max(initial=0) or 1.0
    weakest = holding_most * (_LAST_SHARE_IF_WIDE if is_wide else _LAST_SHARE)
    alphas = np.geomspace(strongest, weakest, _AUTOMATIC_STRENGTHS)
    return grid._replace(alphas=alphas, Cs=1 / alphas, is_given_in_Cs=False)


def _warn_of_a_short_grid(scores: Array, grid: Grid, *, is_from_data: bool) -> None:
    """Warn if the best of (folds, ratios, strengths) scores is at an end, and still rising."""
    ratio, best = best_place(scores.sum(axis=0))
    distinct, places = np.unique(grid.alphas, return_index=True)
    # Nothing is weaker than no penalty, and the data's own grid begins without any weight.
    is_weakest = best == places[0] and distinct[0] > 0
    is_strongest = best == places[-1] and not is_from_data
    if len(distinct) < 3 or not (is_weakest or is_strongest):
        return
    with np.errstate(invalid="ignore"):
        rise = scores[:, ratio, best] - scores[:, ratio, places[1 if is_weakest else -2]]
    if rise.mean() > max(2 * standard_errors(rise), _LEAST_RISE):
        warn(
            f"The best penalty, alpha={grid.alphas[best]:.3g}, is the "
            f"{'weakest' if is_weakest else 'strongest'} that was tried, and the score is still "
            "rising there. Extend the grid" + ("." if is_from_data else ", or pass alphas='auto'.")
        )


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


@dataclass
class _Paths:
    """The arrays of `CvResults`, for all folds or for one, with a solver and a warning."""

    coefs: Array
    scores: Array
    n_iter: Array
    method: str = ""
    warning: str | None = None


@dataclass(frozen=True)
class _Task:
    """All that the folds share, which is also what a worker is sent."""

    rows: LogisticRows
    settings: Settings
    grid: Grid
    scoring: Any
    metadata: dict[str, Any]
    estimator_of: EstimatorOf
    verbose: int
    engine: str

    def fit_folds(self, folds: list[tuple[Array, Array]], n_jobs: int | None) -> _Paths:
        """Fit and score every fold, in worker processes if there is enough to do."""
        paths = self._empty_paths(len(folds))
        work = self.rows.values.size * paths.scores.size * paths.coefs.shape[-2]
        parallel = Parallel(n_jobs if work >= tuning.WORKER_CELLS else 1, return_as="generator")
        for index, one in enumerate(
            parallel(delayed(self._fit_fold)(index, *fold) for index, fold in enumerate(folds))
        ):
            paths.coefs[index], paths.scores[index], paths.n_iter[index] = (
                one.coefs,
                one.scores,
                one.n_iter,
            )
            paths.method, paths.warning = one.method, paths.warning or one.warning
            if self.verbose:
                best = np.fmax.reduce(one.scores, axis=None)
                print(f"[LogisticRegressionCV] fold {index + 1}: best score {best:.6g}", flush=True)
        return paths

    def _empty_paths(self, *n_folds: int) -> _Paths:
        shape = *n_folds, len(self.grid.l1_ratios), len(self.grid.alphas)
        n_classes, width = self.rows.labels.n_classes[0], self.rows.values.shape[1]
        weights = 1 if n_classes == 2 else n_classes, width + self.settings.fit_intercept
        return _Paths(np.empty((*shape, *weights)), np.empty(shape), np.empty(shape, np.int32))

    def _fit_fold(self, index: int, train: Array, test: Array) -> _Paths:
        """Fit every penalty on (n,) rows, and score it on (k,) others."""
        grid, settings, paths = self.grid, self.settings, self._empty_paths()
        test = scored_rows(self.scoring, self.rows.labels, self.rows.weight, train, test)
        rows, test_values = self.rows.split(train, test)
        # The columns are scaled to suit the weakest penalty, whose fit is the hardest.
        weakest = grid.alphas.min(where=grid.alphas > 0, initial=grid.alphas.max())
        problem = Problem(
            rows, settings._replace(penalty=grid.penalty(weakest, grid.l1_ratios.min()))
        )
        order = np.argsort(-grid.alphas, kind="stable")
        run = Run(settings.tol, settings.max_iter, is_fold=True, engine=self.engine)
        factors, n_terms = grid.alphas[order] / (weakest or 1), rows.values.shape[1]
        for place, ratio in enumerate(grid.l1_ratios):
            objective = problem.objective_under(grid.penalty(weakest, ratio))
            solutions = minimise_path(objective, factors, problem.starting_weights(None), run)
            for at, factor, solution in zip(order, factors, solutions, strict=True):
                coef, intercept = problem.coefficients_at(solution.W, ratio * factor > 0)
                coefs = paths.coefs[place, at]
                coefs[:, :n_terms], coefs[:, n_terms:] = coef, intercept[:, None]
                paths.n_iter[place, at], paths.method = solution.n_iter, solution.method
                is_sound = solution.outcome == "converged" and solution.separating is None
                if not paths.warning and (solution.is_hard or not is_sound):
                    model = _model(rows, coef, intercept)
                    why = outcome_text(model, problem, objective.scaled(factor), solution)
                    where = f"That was in fold {index + 1}, at alpha={grid.alphas[at]:.3g}."
                    paths.warning = why and f"{why} {where}"
            paths.scores[place] = self._score(paths.coefs[place], ratio, test_values, test)
        return paths

    def _score(self, coefs: Array, l1_ratio: float, values: Matrix, test: Array) -> Array:
        """Return the (strengths,) scores of a path on the (k, terms) values of (k,) rows."""
        if not len(test):
            return np.full(len(coefs), np.nan)
        rows, scoring = self.rows, self.scoring
        coef, intercept = split_intercepts(coefs, values.shape[1])
        metadata = metadata_of_rows(rows.values, self.metadata, test)
        classes, target = rows.labels.classes[0], rows.labels.codes[0].take(test)
        if metadata.keys() <= {"sample_weight"}:
            weight = metadata.get("sample_weight")
            weight = None if weight is None else check_sample_weight(weight, values)
            scores = quick_scores(scoring, coef, intercept, values, target, weight)
            if scores is not None:
                return scores
        scorer, scores = knowing_classes(get_scorer(scoring), classes), np.empty(len(coefs))
        for at, alpha in enumerate(self.grid.alphas):
            model = LogisticModel(
                Schema(values.shape[1]), classes=classes, coef=coef[at], intercept=intercept[at]
            )
            fit = self.estimator_of(alpha, l1_ratio, model)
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


def _choose(
    paths: _Paths, grid: Grid, rule: str, *, is_refit: bool
) -> tuple[CvResults, Array, Array]:
    """Return the results, the (n,) folds that have a say, and their (n, scores, terms) choices."""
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
    if rule == "1se":
        ratio, strength = np.array([place_within_one_error(paths.scores[folds], grid.alphas)]).T
    elif is_refit:
        ratio, strength = np.array([best_place(paths.scores[folds].sum(axis=0))]).T
    else:
        ratio, strength = np.array([best_place(each) for each in paths.scores[folds]]).T
    alpha, C = grid.alphas[strength].mean(), grid.Cs[strength].mean()
    if not is_refit:
        with np.errstate(divide="ignore"):
            alpha, C = (1 / C, C) if grid.is_given_in_Cs else (alpha, 1 / alpha)
    chosen = float(alpha), float(C), float(grid.l1_ratios[ratio].mean())
    results = CvResults(paths.coefs, paths.scores, paths.n_iter, *chosen)
    return results, folds, paths.coefs[folds, ratio, strength]
