"""Logistic regression."""

from dataclasses import fields
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.linear_model
from sklearn.callback import CallbackSupportMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping

from arraywood._estimator.base import Progress, checks_parameters
from arraywood._estimator.parameters import (
    NOT_NEGATIVE,
    POSITIVE,
    at_least,
    choice,
    one_of,
    parameter,
    with_parameters,
)
from arraywood._interop.sklearn_private import Hidden, Interval
from arraywood._models.cv_results import CvResults
from arraywood._models.penalties import DEFAULT_C, DEFAULT_GRID_SIZE, scoring_of
from arraywood._utils.arrays import Array, dense
from arraywood.linear_model import _fitting
from arraywood.linear_model._base import UNSET, LogisticEstimator
from arraywood.linear_model._cross_validation import cross_validate
from arraywood.linear_model._plot import plot_path
from arraywood.linear_model._scoring import routed_metadata

__all__ = ["LogisticRegression", "LogisticRegressionCV", "plot_path"]

#: Some defaults differ between scikit-learn's releases. Ours are those of the installed one.
_THEIR_DEFAULTS = sklearn.linear_model.LogisticRegressionCV().get_params()
_WARN = Hidden(one_of("warn"))


@with_parameters
class LogisticRegression(CallbackSupportMixin, LogisticEstimator):
    """Logistic regression that reaches its optimum, with the interface of scikit-learn's.

    It minimises ``sum(weight * loss) + ((1 - l1_ratio) / 2 * ||W||**2 + l1_ratio * ||W||_1) / C``
    with a sigmoid for two classes and a softmax for more. The solver needs no scaling, but a
    penalty depends on units unless `standardize` is set. Text and categorical columns get a
    coefficient for each level.

    {sections}

    Examples
    --------
    >>> model = LogisticRegression().fit([[1], [2], [8], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[3], [7]]).tolist()
    ['a', 'b']
    """

    _attributes = """
        n_iter_ : ndarray of shape (1,)
            Iterations that the solver took.
        loss_curve_ : list of float
            For ``solver="gd"``: the mean loss, with any penalty, before each step.
    """

    penalty: str | None = parameter(
        "deprecated",
        [one_of("l1", "l2", "elasticnet"), UNSET, None],
        "If given, it decides the kind of penalty instead of `l1_ratio` and `C`. The default "
        "stands for not given.",
        positional=True,
    )
    C: float = parameter(
        DEFAULT_C,
        [Interval(Real, 0, None, closed="right"), UNSET],
        "Inverse strength of the penalty; ``np.inf`` for none.",
    )
    alpha: float = parameter(
        1.0,
        [NOT_NEGATIVE],
        "``1 / C``, as scikit-learn has it from 1.10; 0 for no penalty. Set only one of the two.",
    )
    l1_ratio: float | None = parameter(
        0.0,
        [Interval(Real, 0, 1, closed="both"), None],
        "0 for ridge, 1 for lasso, between for the elastic net.",
    )
    firth: bool = parameter(
        False,
        ["boolean"],
        "For two classes, in place of a penalty: Firth's estimates. They are finite even if the "
        "classes separate, are less biased for a rare outcome, and have a `summary`. Weights "
        "count as rows.",
    )
    solver: str = choice(
        ["auto", "gd", *_fitting.THEIR_SOLVERS],
        "'auto' picks one of our second-order solvers. So does each of scikit-learn's names, which "
        "accepts the penalties that it accepts there. 'gd' is full-batch gradient descent from "
        "zero weights; with ``tol=0`` it runs all `max_iter` epochs.",
    )
    learning_rate: float | str = parameter(
        "auto",
        [one_of("auto"), POSITIVE],
        "For ``solver='gd'``: the step on the mean loss and the data as given, or with 'auto' a "
        "preconditioned step that never raises the loss. Under a number, the fit ends when no "
        "gradient exceeds `tol`, and divergence is a warning, or an error once it overflows.",
    )
    warm_start: bool = parameter(
        False,
        ["boolean"],
        "Start from the last fit's coefficients, unless they fit worse than none.",
    )
    verbose: int = parameter(0, ["verbose"], "Print the objective after each iteration.")
    n_jobs: int | None = parameter(
        None, [Integral, None], "Has no bearing: BLAS chooses its own threads."
    )

    @checks_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative.
        **params
            Metadata for callbacks, under the metadata routing of scikit-learn 1.10 or later.

        Returns
        -------
        self
        """
        _fitting.check_parameters(self)
        rows = _fitting.read_rows(self, type(self).__name__, X, y, sample_weight)
        problem = _fitting.Problem(rows, self, rescales=self.learning_rate == "auto")
        if self.warm_start and (last := self._stored_model()):
            start = problem.warm_start(dense(last.coef), last.intercept)
        else:
            start = problem.cold_start()
        progress = Progress(self, "iteration", self.max_iter, X, y, sample_weight, params)
        progress.start_from(partial(problem.model_at, start))

        def report(value: float, W: Array) -> bool:
            progress.say(f"step {progress.n_steps + 1}: objective {value:.10g}")
            return progress.step(partial(problem.model_at, W))

        solution = problem.solve(start, report if progress.is_watched else None)
        curve = {} if solution.losses is None else {"loss_curve_": solution.losses}
        n_iter = np.array([solution.n_iter], dtype=np.int32)
        self._install_solution(problem, solution, n_iter_=n_iter, **curve)
        progress.finish()
        return self

    def _plain(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class &= not self.firth
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.C is DEFAULT_C:
            del state["attributes"]["C"]
        return state


@with_parameters
class LogisticRegressionCV(LogisticEstimator):
    """Logistic regression whose penalty is chosen by cross-validation.

    Each fold is fitted along a path from the strongest penalty to the weakest. The penalty with the
    best mean score is then fitted on all rows, and that fit is proven to be at its optimum.
    `plot_path` draws the coefficients and the scores.

    The shapes below are those of scikit-learn 1.10. See `use_legacy_attributes` for 1.9's. The
    defaults 'warn' and 'deprecated' are scikit-learn's words for not given, and cause no warning.

    {sections}

    Examples
    --------
    >>> X, y = [[1], [2], [3], [6], [4], [7], [8], [9]], list("aaaabbbb")
    >>> model = LogisticRegressionCV(alphas=[1000, 1], cv=2).fit(X, y)
    >>> model.predict([[2], [8]]).tolist()
    ['a', 'b']
    """

    _attributes = """
        alpha_, C_, l1_ratio_ : float
            The chosen penalty.
        alphas_, Cs_ : ndarray of shape (n_alphas,)
            The strengths that were tried, and their inverses.
        l1_ratios_ : ndarray of shape (n_l1_ratios,)
            The ratios that were tried.
        scores_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas)
            The score of each fit on its fold's test rows.
        n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas)
            Iterations that each fit took.
        coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas, n_scores, n_terms + 1)
            The coefficients of each fit, then any intercept. Two classes have one score.
    """

    alphas: Any = parameter(
        DEFAULT_GRID_SIZE,
        [at_least(1), "array-like", one_of("auto")],
        "The strengths of the penalty to try, or how many: from 1e4 to 1e-4, in equal ratios. "
        "'auto' takes 100 from the data, down from the lasso that holds every weight at zero.",
    )
    rule: str = choice(
        ["best", "1se"],
        "Choose the penalty with the best mean score; or the strongest one within one standard "
        "error of that, which gives a simpler model.",
    )
    Cs: Any = parameter(
        _THEIR_DEFAULTS.get("Cs", "deprecated"),
        [at_least(1), "array-like", UNSET],
        "The inverse strengths to try, ``1 / alphas``, or how many. Set only one of the two.",
    )
    l1_ratios: Any = parameter(
        _THEIR_DEFAULTS["l1_ratios"],
        ["array-like", None, _WARN],
        "The shares of lasso to try: 0 for ridge, 1 for lasso, between for the elastic net. "
        "By default, only ridge.",
    )
    penalty: str = parameter(
        "deprecated",
        [one_of("l1", "l2", "elasticnet"), UNSET],
        "If given, it decides the kind of penalty instead of `l1_ratios`.",
    )
    cv: Any = parameter(None, ["cv_object"], "The folds. By default five, stratified by class.")
    scoring: Any = parameter(
        _THEIR_DEFAULTS["scoring"],
        [one_of(*get_scorer_names()), _WARN, callable, None],
        "The name of one of scikit-learn's scorers, or a scorer. By default the penalty is chosen "
        "by log loss, and `score` is accuracy. None is accuracy for both.",
    )
    refit: bool = parameter(
        True,
        ["boolean"],
        "Fit the best penalty on all rows. If False, average each fold's own best fit and penalty.",
    )
    n_jobs: int | None = parameter(
        None, [Integral, None], "Processes that share the folds, if the table is large."
    )
    verbose: int = parameter(0, ["verbose"], "Print a line for each fold.")
    use_legacy_attributes: Any = parameter(
        _THEIR_DEFAULTS.get("use_legacy_attributes", "deprecated"),
        ["boolean", _WARN, UNSET],
        "Lay the results out as scikit-learn 1.9 does by default: `scores_` and `coefs_paths_` are "
        "dicts by class, with strengths before ratios, and the chosen penalty is in arrays. The "
        "default follows the installed scikit-learn.",
    )

    @checks_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty, and find the coefficients.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative. It weighs the scores too.
        **params
            ``groups``, for the splitter. Under metadata routing, whatever the splitter and the
            scorer have requested.

        Returns
        -------
        self
        """
        problem, solution, results = cross_validate(self, X, y, sample_weight, params)
        classes = problem.rows.labels.classes[0]
        self._install_solution(problem, solution, **results.attributes(self, classes))
        return self

    # The weights are the scorer's to request.
    __metadata_request__score: ClassVar[dict[str, Any]] = {"sample_weight": UNUSED}

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """Return the score that `scoring` names; by default the accuracy.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
        **score_params
            Under metadata routing, whatever the scorer has requested.

        Returns
        -------
        float
        """
        metadata = routed_metadata(self, "score", sample_weight, score_params)
        scorer = get_scorer(scoring_of(self.scoring, chooses=False))
        return scorer(self, X, y, **metadata.for_scorer)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that passes metadata on to the splitter and the scorer.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
        """
        to_splitter = MethodMapping().add(caller="fit", callee="split")
        to_scorer = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=self)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=to_splitter)
            .add(
                scorer=get_scorer(scoring_of(self.scoring, chooses=False)),
                method_mapping=to_scorer.add(caller="score", callee="score"),
            )
        )

    def _results(self) -> CvResults:
        """Return the fitted attributes, whichever layout they have."""
        return CvResults.of_attributes(self.__dict__)

    def _under(self, alpha: float, l1_ratio: float) -> LogisticRegression:
        """Return the unfitted estimator of one penalty, with the settings of this one."""
        shared = {each.name: getattr(self, each.name) for each in fields(LogisticEstimator)}
        return LogisticRegression(alpha=float(alpha), l1_ratio=float(l1_ratio), **shared)

    def _plain(self) -> LogisticRegression:
        results = self._results()
        return self._under(results.alpha, results.l1_ratio)


# It is a subclass in scikit-learn, though it lacks some of the parameters.
LogisticRegression.register(LogisticRegressionCV)
