"""From parameters and data to the objective that they mean, and from its optimum to a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import column_or_1d

from arraywood._cart.trees import RARE
from arraywood._columns.schema import Order, Schema
from arraywood._columns.tables import as_table
from arraywood._columns.targets import Labels, encode_labels, row_weights, target_array
from arraywood._interop.sklearn_private import check_sample_weight
from arraywood._logistic import firth, gradient_descent, path
from arraywood._logistic.design import as_given, rescaled
from arraywood._logistic.newton import Run, Solution
from arraywood._logistic.objective import Objective
from arraywood._models.logistic import LogisticModel, Terms, missing_numbers
from arraywood._models.penalties import DEFAULT_C, Penalty, penalty_factors, setting
from arraywood._utils.arrays import Array, Matrix, keep_freed_memory
from arraywood._utils.output import warn

if TYPE_CHECKING:
    from arraywood.linear_model import LogisticRegression

#: scikit-learn's solvers: those for a ridge or no penalty, and those that also take a lasso.
_SMOOTH_SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky", "sag")
THEIR_SOLVERS = (*_SMOOTH_SOLVERS, "liblinear", "newton-cd", "newton-cd-gram", "saga")
#: Above these, a score or a coefficient loses too much in float32.
_MAX_FLOAT32_SCORE, _MAX_FLOAT32_COEFFICIENT = 1000, 1e30


def check_parameters(estimator: "LogisticRegression") -> None:
    """Refuse parameters that contradict each other, and warn of unused values."""
    name, solver, ratio = estimator.penalty, estimator.solver, estimator.l1_ratio
    C, alpha = setting(estimator, "C"), estimator.alpha
    if name == "elasticnet" and ratio is None:
        raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
    if (has_C := C is not DEFAULT_C) and alpha != 1:
        raise ValueError(
            f"Set either alpha or C, but not both: alpha is 1 / C. Got alpha={alpha} and C={C}."
        )
    has_strength = np.inf != C if has_C else alpha not in (0, 1)
    has_kind = name not in ("deprecated", None) or ratio or estimator.penalty_factor is not None
    if estimator.firth and (has_kind or (has_strength and name is not None)):
        raise ValueError(
            "firth=True takes the place of a penalty. Leave out C, alpha, l1_ratio, penalty and "
            "penalty_factor."
        )
    if estimator.firth and solver != "auto":
        raise ValueError(f"firth=True has a solver of its own, so not {solver!r}.")
    check_solver(estimator)
    if estimator.learning_rate != "auto" and solver != "gd":
        raise ValueError(f"learning_rate is for solver='gd', but solver={solver!r}.")
    if name in ("l1", "l2", None) and ratio and (name, ratio) != ("l1", 1):
        warn(f"l1_ratio parameter is only used when penalty is 'elasticnet'. Got (penalty={name})")
    if name is None and (C not in (1, np.inf) or alpha not in (0, 1)):
        warn("Setting penalty=None will ignore the C and l1_ratio parameters")


def check_solver(estimator: "LogisticRegression") -> None:
    """Refuse a penalty, or `dual`, that the named solver does not take in scikit-learn."""
    solver, (ridge, lasso, _) = estimator.solver, Penalty.of(estimator)
    if lasso and solver in _SMOOTH_SOLVERS:
        raise ValueError(
            f"Solver {solver} supports only 'l2' or None penalties, got "
            f"{'elasticnet' if ridge else 'l1'} penalty. Use solver='auto'."
        )
    if setting(estimator, "dual") and solver != "liblinear":
        raise ValueError(f"Solver {solver} supports only dual=False, got dual={estimator.dual}")
    if solver == "liblinear" and bool(ridge) == bool(lasso):
        raise ValueError(
            "The liblinear solver needs an l1 or an l2 penalty: elasticnet, C=np.inf and "
            "penalty=None are not supported. Use solver='auto'."
        )


class LogisticRows(NamedTuple):
    """Checked training data: (rows, terms) values, and (rows,) sample times class weights.

    `factors` has the (terms,) multiples of the penalty. If numbers were missing, `unfilled` has the
    (rows, features) numbers and codes as read.
    """

    schema: Schema
    terms: Terms | None
    values: Matrix
    labels: Labels
    weight: Array
    factors: Array
    is_frame: bool = False
    unfilled: Array | None = None

    def split(self, train: Array, test: Array) -> tuple["LogisticRows", Matrix]:
        """Return the (n,) training rows, and the values of the (k,) test rows.

        Missing numbers take the means of those training rows alone.
        """
        values, weight = self.values, self.weight.take(train)
        if self.unfilled is not None:
            assert self.terms is not None
            was_missing = missing_numbers(self.schema, self.unfilled, are_allowed=True)
            means = _means(self.unfilled[train], weight)
            filled = np.where(was_missing, means, self.unfilled)  # type: ignore[arg-type]
            values = self.terms.of(self.schema, filled, was_missing)
        labels = Labels(self.labels.classes, self.labels.codes[:, train])
        rows = LogisticRows(self.schema, self.terms, values[train], labels, weight, self.factors)
        return rows, values[test]


def read_rows(
    estimator: "LogisticRegression", owner: str, X: Any, y: Any, sample_weight: Any
) -> LogisticRows:
    """Check the arguments of ``fit``, and turn the columns into terms. Errors name the `owner`."""
    has_penalty, given = Penalty.of(estimator).strength > 0, estimator.penalty_factor
    # The order decides which level is an unpenalised column's reference.
    order: Order = "sorted" if has_penalty and given is None else "declared"
    X = as_table(X)
    is_frame = nw.dependencies.is_into_dataframe(X)
    schema, codes = Schema.learn(X, owner, estimator.categorical_features, order)
    was_missing = missing_numbers(schema, codes, are_allowed=is_frame)
    labels, weight = read_labels(owner, codes, y, sample_weight, estimator.class_weight)
    _check_classes(labels.classes[0], estimator)
    factors = penalty_factors(given, schema.names, schema.n_columns)
    if schema.has_kind("levels") is None and was_missing is None:
        return LogisticRows(schema, None, codes, labels, weight, factors, is_frame)
    is_penalised = (factors > 0) & has_penalty
    counted = slice(None) if is_penalised.all() or weight.all() else weight > 0
    if not isinstance(counted, slice):
        schema = _with_levels_of(schema, codes, counted)
    terms = Terms.learn(
        schema, codes[counted], is_penalised=is_penalised, has_intercept=estimator.fit_intercept
    )
    if not terms.sizes.any():
        raise ValueError("Every column of X has a single level, so there is nothing to fit.")
    unfilled = None
    if was_missing is not None:
        unfilled, codes = codes, np.where(was_missing, _means(codes, weight), codes)
    values = terms.of(schema, codes, was_missing)
    if not is_penalised.all():
        means = weight / weight.sum() @ values
        terms = terms._replace(if_unseen=np.where(is_penalised.take(terms.feature), 0, means))
    factors = factors.take(terms.feature)
    return LogisticRows(schema, terms, values, labels, weight, factors, is_frame, unfilled)


def _means(codes: Array, weight: Array) -> Array:
    """Return the (features,) means of the cells of (rows, features) that are there, or else 0."""
    shares = weight[:, None] * ~np.isnan(codes)
    shares /= np.maximum(shares.sum(axis=0), 1e-300)
    return (np.nan_to_num(codes) * shares).sum(axis=0)


def read_labels(
    owner: str, X: Matrix, y: Any, sample_weight: Any, class_weight: Any
) -> tuple[Labels, Array]:
    """Return the labels, and each row's (rows,) sample weight times its class weight."""
    y = target_array(y, owner)
    labels = encode_labels(y if y.ndim == 1 else column_or_1d(y, warn=True), X.shape[0])
    weight = None if sample_weight is None else check_sample_weight(sample_weight, X)
    weight = row_weights(weight, class_weight, *labels)
    return labels, np.ones(X.shape[0]) if weight is None else weight


def _check_classes(classes: Array, estimator: "LogisticRegression") -> None:
    if len(classes) < 2:
        raise ValueError(
            "This solver needs samples of at least 2 classes in the data, but the data "
            f"contains only one class: {classes.tolist()[0]!r}"
        )
    if len(classes) > 2 and estimator.firth:
        raise ValueError(
            "Only binary classification is supported under firth=True, but y has "
            f"{len(classes)} classes."
        )
    if len(classes) > 2 and estimator.solver == "liblinear":
        raise ValueError(
            "The 'liblinear' solver does not support multiclass classification "
            "(n_classes >= 3). Only binary classification is supported. Use solver='auto', "
            "or OneVsRestClassifier."
        )


def _with_levels_of(schema: Schema, codes: Array, rows: Array) -> Schema:
    """Keep only the flagged rows' levels, in `codes` too. No other could get a coefficient."""
    columns = list(schema.columns)
    for feature, (column, code) in enumerate(zip(columns, codes.T, strict=True)):
        if column.levels is not None:
            is_present = ~np.isnan(code)
            kept = np.unique(code[rows & is_present]).astype(np.intp)
            new_code = np.full(len(column.levels), float(RARE))
            new_code[kept] = np.arange(len(kept))
            code[is_present] = new_code.take(code[is_present].astype(np.intp))
            columns[feature] = replace(column, levels=column.levels.take(kept))
    return schema.with_columns(columns)


class Problem:
    """An estimator's objective in the solver's coordinates, and what leads back to the user's."""

    def __init__(
        self, rows: LogisticRows, estimator: "LogisticRegression", *, rescales: bool = True
    ) -> None:
        keep_freed_memory()
        self.rows, self.estimator, self.total_weight = rows, estimator, float(rows.weight.sum())
        X, target, weight = rows.values, rows.labels.codes[0], rows.weight / self.total_weight
        if not weight.all():
            kept = weight.nonzero()[0]
            X, target, weight = X[kept], target[kept], weight[kept]
        self._weight, has_intercept = weight, bool(estimator.fit_intercept)
        penalty = Penalty.of(estimator)
        is_free = has_intercept and penalty.intercept_scaling is None
        # The solver's objective has the mean loss.
        strengths = np.array([min(each / self.total_weight, 1e300) for each in penalty[:2]])
        factors = np.append(rows.factors, [1] * has_intercept)
        with np.errstate(over="ignore"):
            ridge, lasso = np.minimum(strengths[:, None] * factors, 1e300)
        if rescales:
            least = 0.0 if estimator.standardize else np.maximum(ridge**0.5, lasso)[: X.shape[1]]
            self.design = rescaled(X, has_intercept, centred=is_free, least_scale=least)
        else:
            self.design = as_given(X, has_intercept)
        # The penalties are scaled like Z, so the optimum stays. A free intercept has none.
        units = np.append(self._units(), [penalty.intercept_scaling or np.inf] * has_intercept)
        n_classes = rows.labels.n_classes[0]
        self.objective = Objective(
            self.design.Z,
            target,
            weight,
            1 if n_classes == 2 else n_classes,
            ridge / units / units,
            lasso / units,
            is_free,
            np.append(np.abs(self.design.centre) / self.design.scale, [0] * has_intercept),
            has_exempt_features=not factors.all(),
        )

    def _units(self) -> Array:
        """Return the (terms,) weights that the penalty counts as 1."""
        scale, terms = self.design.scale, self.rows.terms
        if not self.estimator.standardize:
            return scale
        # The penalty takes each column as divided by its deviation, whatever unit it came in.
        # A constant column has only its size.
        mean, deviation = self._means, self._deviations
        units = 1 / np.select([deviation > 0, mean != 0], [deviation, abs(mean)], 1)[: len(scale)]
        # A level has no unit. Scaled up, a rare one would go nearly unpenalised.
        return np.where(terms.indicators(self.rows.schema), scale, units) if terms else units

    @cached_property
    def _means(self) -> Array:
        return self.design.Z.sums(self._weight[None])[0]

    @cached_property
    def _deviations(self) -> Array:
        return self.design.Z.deviations(self._weight, self._means)

    def oversize(self) -> Array:
        """Return the (columns,) standard deviations over the smallest column's scale; at least 1.

        Beside a column of 0 and 1, an income that varies by 20,000 has an oversize of 20,000.
        Under ``standardize``, no column has any.
        """
        scale = np.append(self.design.scale, [1] * self.design.has_intercept)
        if self.estimator.standardize or not self._deviations.any():
            return np.ones(len(scale))
        return np.maximum(scale * self._deviations / scale[self._deviations > 0].min(), 1)

    def cold_start(self) -> Array:
        """Return (scores, columns) weights to start from, which give each class its share."""
        W, estimator = np.zeros((self.objective.n_scores, self.design.Z.shape[0])), self.estimator
        starts_at_zero = estimator.solver in ("gd", "liblinear") or not estimator.max_iter
        if self.design.has_intercept and not starts_at_zero:
            # The floor gives a class of zero weight a finite intercept and a vanishing probability.
            weights = self.objective.class_weights
            log_prior = np.log(np.where(weights > 0, weights, 1e-20))
            W[:, -1] = log_prior[1] - log_prior[0] if len(W) == 1 else log_prior - log_prior.mean()
        return W

    def warm_start(self, coef: Array, intercept: Array) -> Array:
        """Return weights to start from, given another fit's (scores, terms) and (scores,) ones."""
        objective, design, cold = self.objective, self.design, self.cold_start()
        if coef.shape != (len(cold), len(design.scale)):
            raise ValueError(
                f"warm_start needs the features and classes of the last fit: coef_ has shape "
                f"{coef.shape}, but this data needs {(len(cold), len(design.scale))}."
            )
        with np.errstate(all="ignore"):
            warm = design.from_user(coef.astype(np.float64), intercept)
            if self.estimator.solver == "gd" or not self.estimator.max_iter:
                return warm
            if len(warm) > 1 and not objective.has_lasso:
                warm -= warm.mean(axis=0)
            # Coefficients for other data can be far worse than none.
            return warm if objective.at(warm).value <= objective.at(cold).value else cold

    def solve(self, W: Array, report: Callable[[float, Array], bool] | None = None) -> Solution:
        """Minimise from (scores, columns) weights. `report` is that of `newton.Run`."""
        estimator = self.estimator
        run = Run(estimator.tol, estimator.max_iter, report)
        if estimator.firth:
            return self.penalised_likelihood().maximise(W, run)
        if estimator.solver == "gd":
            rate = None if estimator.learning_rate == "auto" else float(estimator.learning_rate)
            return gradient_descent.minimise(self.objective, W, run, rate)
        return path.minimise(self.objective, W, run)

    def penalised_likelihood(self) -> firth.Firth:
        """Return Firth's penalised likelihood of these rows, unless they are too many."""
        n_terms, n_rows = self.objective.Z.shape
        if n_terms > firth.MAX_TERMS or n_terms * n_rows > firth.MAX_CELLS:
            raise ValueError(
                f"firth=True is limited to {firth.MAX_TERMS:,} terms, and to {firth.MAX_CELLS:,} "
                f"rows times terms. There are {n_rows:,} rows of {n_terms:,}. Use a penalty."
            )
        return firth.Firth(self.objective, self.total_weight)

    def coefficients_at(self, W: Array, factor: float = 1) -> tuple[Array, Array]:
        """Return the user's (scores, terms) and (scores,) weights, at a multiple of the penalty."""
        if len(W) == 1:
            return self.design.to_user(W)
        # Of the weights that give the same softmax and penalty, report those that sum to zero.
        is_fixed_by_lasso = (self.objective.lasso > 0) & (factor > 0)
        coef, intercept = self.design.to_user(W - W.mean(axis=0) * ~is_fixed_by_lasso)
        return coef, intercept - intercept.mean()

    def model_at(self, W: Array) -> LogisticModel:
        """Return the model that has these (scores, columns) weights.

        For float32 X the coefficients are float32, as scikit-learn's are, unless that would spoil
        the scores, as it does for a column far from zero.
        """
        design, rows, terms = self.design, self.rows, slice(len(self.design.scale))
        coef, intercept = self.coefficients_at(W)
        if rows.values.dtype == np.float32 and self.estimator.solver != "liblinear":
            scores = np.abs(coef) @ (np.abs(design.centre) + design.scale) + np.abs(intercept)
            if scores.max() < _MAX_FLOAT32_SCORE and np.abs(coef).max() < _MAX_FLOAT32_COEFFICIENT:
                coef, intercept = coef.astype(np.float32), intercept.astype(np.float32)
        has_deviations = rows.is_frame or self.estimator.standardize
        return LogisticModel(
            rows.schema,
            classes=rows.labels.classes[0],
            coef=coef,
            intercept=intercept,
            terms=rows.terms,
            term_means=design.centre + design.scale * self._means[terms],
            total_weight=self.total_weight,
            term_deviations=design.scale * self._deviations[terms] if has_deviations else None,
            fills_missing=rows.is_frame,
        )
