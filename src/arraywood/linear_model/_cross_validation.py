"""Fitting a grid of penalties on each fold, choosing the best, and fitting that on all rows."""

from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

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
from arraywood.linear_model._fitting import LogisticRows, Problem, check_solver, read_rows
from arraywood.linear_model._scoring import quick_scores, routed_metadata
from arraywood.linear_model._warnings import outcome_text

if TYPE_CHECKING:
    from arraywood.linear_model import LogisticRegression, LogisticRegressionCV

_IS_FROM_1_10 = "alphas" in sklearn.linear_model.LogisticRegressionCV().get_params()
#: A grid from the data has this many strengths. The last is this share of the lasso that holds all
#: weights at zero. With more terms than rows, a weak penalty would only separate the classes.
_AUTOMATIC_STRENGTHS, _LAST_SHARE, _LAST_SHARE_IF_WIDE = 100, 1e-4, 1e-2
#: A ridge begins as if it had this share of lasso.
_LEAST_RATIO = 1e-3
#: A score is still rising if it has gained this much since the strength was this many times off.
_LEAST_RISE, _FAR_RATIO = 1e-3, 2


def cross_validate(
    search: "LogisticRegressionCV", X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
) -> tuple[Problem, Solution, CvResults]:
    """Do the work of ``LogisticRegressionCV.fit``. Return the final fit, and what chose it."""
    grid, is_from_data = Grid.of(search), is_automatic(search.alphas)
    plain = search._under(1 if is_from_data else grid.alphas.max(), 1)
    rows = read_rows(plain, type(search).__name__, X, y, sample_weight)
    if is_from_data:
        grid = _grid_from_data(grid, Problem(rows, plain))
    _check_grid(search, grid)
    if scores_weigh_classes(search.scoring) and search.class_weight is not None:
        sample_weight = rows.weight
    metadata = routed_metadata(search, "fit", sample_weight, params)
    target, n_terms = rows.labels.codes[0], rows.values.shape[1]
    splitter = check_cv(search.cv, target, classifier=True)
    folds = _checked_folds(splitter.split(rows.values, target, **metadata.for_splitter), rows)

    scoring = scoring_of(search.scoring, chooses=True)
    task = _Task(rows, plain, grid, scoring, metadata.for_scorer, engines.configured())
    results, method = task.fit_folds(folds, search.n_jobs, search.verbose)

    has_class = np.array([classes_among(rows.labels, rows.weight, train) for train, _ in folds])
    _warn_of_unseen_classes(has_class, rows)
    scored = _checked_scored_folds(results.scores)
    _warn_of_a_short_grid(results.scores[scored], grid, is_from_data=is_from_data)
    results, coefs = _choose(search, grid, results, scored)
    coef, intercept = split_intercepts(mean_of_folds(coefs, has_class[scored], n_terms), n_terms)
    problem = Problem(rows, search._under(results.alpha, results.l1_ratio))
    if search.refit:
        return problem, problem.solve(problem.warm_start(coef, intercept)), results
    W = problem.design.from_user(coef, intercept)
    return problem, Solution(W, 0, "converged", method), results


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


def _check_grid(search: "LogisticRegressionCV", grid: Grid) -> None:
    if search.rule == "1se" and not search.refit:
        raise ValueError("rule='1se' compares the folds' mean scores, so it needs refit=True.")
    for alpha, ratio in product((grid.alphas.min(), grid.alphas.max()), grid.l1_ratios):
        check_solver(search._under(alpha, ratio))
    # The default ratio of 0 does not count as asked for.
    name, asked = search.penalty, np.array(search.l1_ratios if has_l1_ratios(search) else [0])
    if name in ("l1", "l2") and asked.any() and (asked != grid.l1_ratios).any():
        warn(f"l1_ratios parameter is only used when penalty is 'elasticnet'. Got (penalty={name})")


def _grid_from_data(grid: Grid, problem: Problem) -> Grid:
    """Return a grid after Friedman, Hastie and Tibshirani (2010), given a lasso of strength 1."""
    objective, rows, W = problem.objective, problem.rows, problem.cold_start()
    if len(free := objective.unpenalised) > objective.has_free_intercept:
        run = Run(problem.estimator.tol, problem.estimator.max_iter)
        W[:, free] = minimise(objective.of_columns(free), W[:, free], run).W
    gradient, is_penalised = np.abs(objective.at(W).gradient).max(axis=0), objective.lasso > 0
    # Each column's weight leaves zero at this strength.
    entering = gradient[is_penalised] / objective.lasso[is_penalised]
    # No ridge holds a weight at zero, so it begins where a small share of lasso would.
    strongest = (entering.max(initial=0) or 1.0) / max(grid.l1_ratios.min(), _LEAST_RATIO)
    # A column with a tiny factor enters long before the others, and so does one in large numbers,
    # such as a date's seconds. The grid must still reach the others.
    factors = np.append(rows.factors, 1)[: len(is_penalised)][is_penalised]
    usual = np.median(factors) if len(factors) else 1
    head_start = np.maximum(usual / factors, 1) * problem.oversize()[is_penalised]
    first_usual_entry = (entering / head_start).max(initial=0) or 1.0
    is_wide = np.count_nonzero(rows.weight) < rows.values.shape[1]
    weakest = first_usual_entry * (_LAST_SHARE_IF_WIDE if is_wide else _LAST_SHARE)
    alphas = np.geomspace(strongest, weakest, _AUTOMATIC_STRENGTHS)
    return Grid(alphas, 1 / alphas, grid.l1_ratios, is_given_in_Cs=False)


def _warn_of_a_short_grid(scores: Array, grid: Grid, *, is_from_data: bool) -> None:
    """Warn if the best of (folds, ratios, strengths) scores is at an end, and still rising."""
    ratio, best = best_place(scores.sum(axis=0))
    distinct, places = np.unique(grid.alphas, return_index=True)
    # Nothing is weaker than no penalty, and the data's own grid begins without any weight.
    is_weakest = best == places[0] and distinct[0] > 0
    is_strongest = best == places[-1] and not is_from_data
    if len(distinct) < 3 or not (is_weakest or is_strongest):
        return
    # On a fine grid, the next strength would be too near to show any rise.
    inward = places if is_weakest else places[::-1]
    with np.errstate(all="ignore"):
        is_far = np.abs(np.log(grid.alphas[inward] / grid.alphas[best])) > np.log(_FAR_RATIO)
        rise = scores[:, ratio, best] - scores[:, ratio, inward[is_far.argmax() or -1]]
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


@dataclass(frozen=True)
class _Task:
    """All that the folds share, which is also what a worker is sent.

    `plain` has the settings of a single fit, but for its penalty.
    """

    rows: LogisticRows
    plain: "LogisticRegression"
    grid: Grid
    scoring: Any
    metadata: dict[str, Any]
    engine: str

    def fit_folds(
        self, folds: list[tuple[Array, Array]], n_jobs: int | None, verbose: int
    ) -> tuple[CvResults, str]:
        """Fit and score all paths, in worker processes if that pays. Also name the solver."""
        grid, rows = self.grid, self.rows
        shape = len(folds), len(grid.l1_ratios), len(grid.alphas)
        coefs = np.empty((*shape, *self._coef_shape))
        scores, n_iter = np.empty(shape), np.empty(shape, np.int32)
        work = rows.values.size * scores.size * coefs.shape[-2]
        parallel = Parallel(n_jobs if work >= tuning.WORKER_CELLS else 1, return_as="generator")
        jobs = (delayed(self._path)(*fold, ratio) for fold in folds for ratio in grid.l1_ratios)
        has_warned = False
        for (fold, ratio), path in zip(np.ndindex(shape[:2]), parallel(jobs), strict=True):
            coefs[fold, ratio], scores[fold, ratio], n_iter[fold, ratio], method, trouble = path
            if trouble and not has_warned:
                why, alpha = trouble
                warn(
                    f"{why} That was in fold {fold + 1}, at alpha={alpha:.3g}.", ConvergenceWarning
                )
                has_warned = True
            if verbose and ratio == shape[1] - 1:
                best = np.fmax.reduce(scores[fold], axis=None)
                print(f"[LogisticRegressionCV] fold {fold + 1}: best score {best:.6g}", flush=True)
        return CvResults(coefs, scores, n_iter, grid.alphas, grid.Cs, grid.l1_ratios), method

    @property
    def _coef_shape(self) -> tuple[int, int]:
        n_classes, n_terms = self.rows.labels.n_classes[0], self.rows.values.shape[1]
        return 1 if n_classes == 2 else n_classes, n_terms + self.plain.fit_intercept

    def _path(
        self, train: Array, test: Array, l1_ratio: float
    ) -> tuple[Array, Array, Array, str, tuple[str, float] | None]:
        """Fit every strength on (n,) rows, and score it on (k,) others.

        Return its part of the arrays of `CvResults`, the solver, and any warning with its strength.
        """
        alphas, n_terms = self.grid.alphas, self.rows.values.shape[1]
        test = scored_rows(self.scoring, self.rows.labels, self.rows.weight, train, test)
        rows, test_values = self.rows.split(train, test)
        # The columns are scaled to suit the weakest penalty, whose fit is the hardest.
        weakest = alphas.min(where=alphas > 0, initial=alphas.max())
        problem = Problem(rows, replace(self.plain, alpha=weakest, l1_ratio=float(l1_ratio)))
        order = np.argsort(-alphas, kind="stable")
        factors = alphas[order] / (weakest or 1)
        run = Run(self.plain.tol, self.plain.max_iter, is_fold=True, engine=self.engine)
        solutions = minimise_path(problem.objective, factors, problem.cold_start(), run)
        coefs, n_iter = np.empty((len(alphas), *self._coef_shape)), np.empty(len(alphas), np.int32)
        trouble = None
        for at, factor, solution in zip(order, factors, solutions, strict=True):
            coef, intercept = problem.coefficients_at(solution.W, factor)
            coefs[at, :, :n_terms], coefs[at, :, n_terms:] = coef, intercept[:, None]
            n_iter[at] = solution.n_iter
            is_sound = solution.outcome == "converged" and solution.separating is None
            if not trouble and (solution.is_hard or not is_sound):
                why = outcome_text(problem.model_at(solution.W), problem, solution, factor)
                trouble = (why, alphas[at]) if why else None
        scores = self._score(coefs, l1_ratio, test_values, test)
        return coefs, scores, n_iter, solution.method, trouble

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
        for at, C in enumerate(self.grid.Cs):
            model = LogisticModel(
                Schema(values.shape[1]), classes=classes, coef=coef[at], intercept=intercept[at]
            )
            fit = type(self.plain)(C=C, l1_ratio=l1_ratio)
            fit._install(model)
            scores[at] = scorer(fit, values, classes.take(target), **metadata)
        return scores


def _checked_scored_folds(scores: Array) -> Array:
    """Return the (n,) folds that have a say, given the (folds, ratios, strengths) scores."""
    if not len(folds := scored_folds(scores)):
        raise ValueError(
            "The score is NaN in every fold, so no penalty can be chosen. "
            "Do the test rows lack a class?"
        )
    if n_unscored := len(scores) - len(folds):
        warn(f"The score is NaN in {n_unscored} of the folds, which have no say in the penalty.")
    return folds


def _choose(
    search: "LogisticRegressionCV", grid: Grid, results: CvResults, folds: Array
) -> tuple[CvResults, Array]:
    """Add the penalty that (n,) folds choose. Also return their chosen (n, scores, terms) fits."""
    scores = results.scores[folds]
    if search.rule == "1se":
        places = [place_within_one_error(scores, grid.alphas)]
    elif search.refit:
        places = [best_place(scores.sum(axis=0))]
    else:
        places = [best_place(each) for each in scores]
    ratio, strength = np.array(places).T
    alpha, C = grid.alphas[strength].mean(), grid.Cs[strength].mean()
    if not search.refit:
        with np.errstate(divide="ignore"):
            alpha, C = (1 / C, C) if grid.is_given_in_Cs else (alpha, 1 / alpha)
    l1_ratio = float(grid.l1_ratios[ratio].mean())
    results = results._replace(alpha=float(alpha), C=float(C), l1_ratio=l1_ratio)
    return results, results.coefs[folds, ratio, strength]
