"""The logistic regression estimator: its parameters, and fitting."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin

from arraywood._arrays import Array
from arraywood._base import all_or_nothing
from arraywood._logistic.descent import Run
from arraywood._progress import Progress
from arraywood._sklearn_private import Hidden, Interval, StrOptions
from arraywood.linear_model import _problem, _solving
from arraywood.linear_model._fitted import FittedLogistic
from arraywood.linear_model._terms import training_codes, training_terms
from arraywood.linear_model._warnings import warn_of_outcome

# The default of some parameters in scikit-learn 1.10, whose get_params() may be passed to ours.
_UNSET = Hidden(StrOptions({"deprecated"}))


class LogisticRegression(CallbackSupportMixin, FittedLogistic):
    """Logistic regression that reaches its optimum, with the interface of scikit-learn's.

    It minimises ``sum(weight * loss) + ((1 - l1_ratio) / 2 * ||W||**2 + l1_ratio * ||W||_1) / C``
    with a sigmoid for two classes and a softmax for more. X need not be scaled, and its text
    and categorical columns get a coefficient for each level.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        If given, it decides the kind of penalty instead of `l1_ratio` and `C`.
    C : float, default=1.0
        Inverse strength of the penalty; ``np.inf`` for none.
    alpha : float, default=1.0
        ``1 / C``, as scikit-learn has it from 1.10; 0 for no penalty. Set only one of the two.
    l1_ratio : float, default=0.0
        0 for ridge, 1 for lasso, between for the elastic net.
    dual : bool, default=False
        Only with ``solver="liblinear"``. It has no bearing on the optimum.
    tol : float, default=1e-4
        The fit ends once it is proven within ``tol**2`` of the optimum, relative to the objective.
        With a numeric `learning_rate` it ends when no gradient exceeds `tol`.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        Under ``solver="liblinear"``, the intercept is penalised as the weight of a column of
        this value. Otherwise it is free, and this has no bearing.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights.
    random_state : int, RandomState or None, default=None
        Has no bearing: no solver is random.
    solver : str, default="auto"
        "auto" picks one of our second-order solvers. So does each of scikit-learn's names, which
        accepts the penalties that it accepts there. "gd" is full-batch gradient descent.
    max_iter : int, default=100
        Most iterations, or epochs.
    verbose : int, default=0
        Print the objective after each iteration.
    warm_start : bool, default=False
        Start from the last fit's coefficients, unless they fit worse than none.
    n_jobs : int, default=None
        Has no bearing: BLAS chooses its own threads.
    learning_rate : "auto" or float, default="auto"
        For ``solver="gd"``: the step on the mean loss and the data as given, or with "auto" a
        preconditioned step that never raises the loss.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold levels: a data frame's text and categorical ones; or names, indices
        or a mask.
    handle_unknown : {"ignore", "error"}, default="ignore"
        A level that fit never saw is an error that names it, or is ignored: it then adds nothing
        to the scores, or without a penalty as much as the mean training row does.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
    terms_ : ndarray of shape (n_terms,)
        What each coefficient is for: a column of numbers, or a level such as ``home[RENT]``.
        Without a penalty, a column's first level is its reference and has no term.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X has column names that are all strings.
    feature_kinds_, is_categorical_, categories_
        As for the trees.
    solver_ : {"lbfgs", "newton", "gd"}
        The solver that ran.
    separable_ : bool
        Whether the fit has no penalty, and the data gives it no finite optimum.
    loss_curve_ : list of float
        For ``solver="gd"``: the mean loss, with any penalty, before each step.

    Examples
    --------
    >>> model = LogisticRegression().fit([[1], [2], [8], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[3], [7]]).tolist()
    ['a', 'b']
    """

    _parameter_constraints: ClassVar = {
        "penalty": [StrOptions({"l1", "l2", "elasticnet", "deprecated"}), None],
        "C": [Interval(Real, 0, None, closed="right"), _UNSET],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "dual": ["boolean", _UNSET],
        "tol": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither"), _UNSET],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
        "solver": [StrOptions({"auto", "gd", *_problem.THEIR_SOLVERS})],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "n_jobs": [Integral, None],
        "learning_rate": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "handle_unknown": [StrOptions({"ignore", "error"})],
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = _problem.DEFAULT_C,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        alpha: float = 1.0,
        learning_rate: float | str = "auto",
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "ignore",
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.learning_rate = learning_rate
        self.categorical_features = categorical_features
        self.handle_unknown = handle_unknown

    @all_or_nothing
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
        _problem.check_settings(self)
        penalty = _problem.penalty_of(self)
        is_penalised = bool(penalty.ridge or penalty.lasso)
        codes = training_codes(self, X, is_penalised=is_penalised)
        labels, weight = _problem.checked_targets(self, codes, y, sample_weight)
        matrix = training_terms(self, codes, weight, is_penalised=is_penalised)
        self.classes_ = labels.classes[0]
        self._check_classes()
        problem = _problem.pose(
            matrix,
            labels,
            weight,
            penalty,
            has_intercept=bool(self.fit_intercept),
            rescale=self.learning_rate == "auto",
        )
        start = _solving.starting_weights(self, problem)
        progress = Progress(self, "iteration", self.max_iter, X, y, sample_weight, params)

        narrow = matrix.dtype == np.float32 and self.solver != "liblinear"

        def coefficients(W: Array) -> dict[str, Array]:
            coef, intercept = _solving.user_coefficients(problem, W, narrow=narrow)
            return {"coef_": coef, "intercept_": intercept}

        def report(value: float, W: Array) -> bool:
            progress.say(f"step {progress.n_steps + 1}: objective {value:.10g}")
            return progress.step(lambda: coefficients(W))

        progress.latest = lambda: coefficients(start)
        run = Run(self.tol, self.max_iter, report)
        solution = _solving.solve(self, problem, start, run)
        self.__dict__.update(coefficients(solution.W))
        self.n_iter_ = np.array([solution.n_iter], dtype=np.int32)
        self.solver_ = solution.method
        self.separable_ = solution.separating is not None
        self._term_means = problem.term_means()
        self._total_weight = problem.total_weight
        self.__dict__.pop("loss_curve_", None)
        if solution.losses is not None:
            self.loss_curve_ = solution.losses
        warn_of_outcome(self, problem, solution)
        progress.finish()
        return self

    def _check_classes(self) -> None:
        if len(self.classes_) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {self.classes_.tolist()[0]!r}"
            )
        if len(self.classes_) > 2 and self.solver == "liblinear":
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification "
                "(n_classes >= 3). Only binary classification is supported. Use solver='auto', "
                "or OneVsRestClassifier."
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if type(self.C) is float and self.C == 1:
            self.C = _problem.DEFAULT_C

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags


# Pickles then name the public class.
LogisticRegression.__module__ = "arraywood.linear_model"
