"""From parameters and data to the objective that they mean, and from its optimum to a model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import column_or_1d

from arraywood._cart.trees import RARE
from arraywood._columns.schema import Order, Schema
from arraywood._columns.tables import as_table
from arraywood._columns.targets import Labels, encode_labels, row_weights, target_array
from arraywood._estimator.base import Estimator
from arraywood._interop.sklearn_private import check_sample_weight
from arraywood._logistic import firth, gradient_descent, path
from arraywood._logistic.design import as_given, rescaled
from arraywood._logistic.newton import Run, Solution
from arraywood._logistic.objective import Objective
from arraywood._models.logistic import LogisticModel, Terms, missing_numbers
from arraywood._models.penalties import DEFAULT_C, Penalty, penalty_factors, setting
from arraywood._utils.arrays import Array, Matrix, dense, keep_freed_memory
from arraywood._utils.output import warn

#: scikit-learn's solvers: those for a ridge or no penalty, and those that also take a lasso.
_SMOOTH_SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky", "sag")
THEIR_SOLVERS = (*_SMOOTH_SOLVERS, "liblinear", "newton-cd", "newton-cd-gram", "saga")
#: Above these, a score or a coefficient loses too much in float32.
_MAX_FLOAT32_SCORE, _MAX_FLOAT32_COEFFICIENT = 1000, 1e30


class Settings(NamedTuple):
    """The parameters that bear on a fit. `learning_rate` is None for "auto"."""

    penalty: Penalty
    fit_intercept: bool
    standardize: bool
    class_weight: Any
    solver: str
    tol: float
    max_iter: int
    learning_rate: float | None
    firth: bool = False
    penalty_factor: Any = None

    @classmethod
    def of(cls, given: Mapping[str, Any], penalty: Penalty) -> Self:
        """Return the settings that an estimator's parameters stand for, under one penalty."""
        rate = given.get("learning_rate", "auto")
        rate = None if rate == "auto" else float(rate)
        plain = (given[name] for name in ("class_weight", "solver", "tol", "max_iter"))
        flags = bool(given["fit_intercept"]), bool(given["standardize"])
        own = bool(given.get("firth")), given["penalty_factor"]
        return cls(penalty, *flags, *plain, rate, *own)  # type: ignore[call-arg]


def check_parameters(given: Mapping[str, Any]) -> None:
    """Refuse combinations that the named solver does not stand for, and warn of unused values."""
    name, solver, ratio = given["penalty"], given["solver"], given["l1_ratio"]
    if name == "elasticnet" and ratio is None:
        raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
    if setting(given, "C") is not DEFAULT_C and given["alpha"] != 1:
        raise ValueError(
            f"Set either alpha or C, but not both: alpha is 1 / C. Got alpha={given['alpha']} "
            f"and C={given['C']}."
        )
    if given["firth"]:
        _check_firth(given)
    check_solver(given, Penalty.of(given))
    if given["learning_rate"] != "auto" and solver != "gd":
        raise ValueError(f"learning_rate is for solver='gd', but solver={solver!r}.")
    if name in ("l1", "l2", None) and ratio and (name, ratio) != ("l1", 1):
        message = (
            f"l1_ratio parameter is only used when penalty is 'elasticnet'. Got (penalty={name})"
        )
        warn(message)
    if name is None and (setting(given, "C") not in (1, np.inf) or given["alpha"] not in (0, 1)):
        warn("Setting penalty=None will ignore the C and l1_ratio parameters")


def _check_firth(given: Mapping[str, Any]) -> None:
    has_strength = setting(given, "C") is not DEFAULT_C or given["alpha"] != 1
    is_named = given["penalty"] not in ("deprecated", None) or given["l1_ratio"]
    is_named = is_named or given["penalty_factor"] is not None
    if is_named or (has_strength and Penalty.of({**given, "firth": False}).strength):
        raise ValueError(
            "firth=True takes the place of a penalty. Leave out C, alpha, l1_ratio, penalty and "
            "penalty_factor."
        )
    if given["solver"] != "auto":
        raise ValueError(f"firth=True has a solver of its own, so not {given['solver']!r}.")


def check_solver(given: Mapping[str, Any], penalty: Penalty) -> None:
    """Refuse a penalty, or `dual`, that the named solver does not take in scikit-learn."""
    solver, (ridge, lasso, _) = given["solver"], penalty
    if lasso and solver in _SMOOTH_SOLVERS:
        raise ValueError(
            f"Solver {solver} supports only 'l2' or None penalties, got "
            f"{'elasticnet' if ridge else 'l1'} penalty. Use solver='auto'."
        )
    if setting(given, "dual") and solver != "liblinear":
        raise ValueError(f"Solver {solver} supports only dual=False, got dual={given['dual']}")
    if solver == "liblinear" and bool(ridge) == bool(lasso):
        raise ValueError(
            "The liblinear solver needs an l1 or an l2 penalty: elasticnet, C=np.inf and "
            "penalty=None are not supported. Use solver='auto'."
        )


class LogisticRows(NamedTuple):
    """Checked training data: (rows, terms) values, and (rows,) sample times class weights.

    If numbers were missing, `unfilled` has the (rows, features) numbers and codes as read.
    """

    schema: Schema
    terms: Terms | None
    values: Matrix
    labels: Labels
    weight: Array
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
        return LogisticRows(self.schema, self.terms, values[train], labels, weight), values[test]


def read_rows(
    estimator: Estimator, settings: Settings, X: Any, y: Any, sample_weight: Any
) -> LogisticRows:
    """Check the arguments of ``fit``, and turn the columns into terms."""
    may_have_references = not settings.penalty.strength or settings.penalty_factor is not None
    order: Order = "declared" if may_have_references else "sorted"
    X = as_table(X)
    is_frame = nw.dependencies.is_into_dataframe(X)
    schema, codes = Schema.learn(X, type(estimator).__name__, estimator.categorical_features, order)
    was_missing = missing_numbers(schema, codes, are_allowed=is_frame)
    labels, weight = read_labels(estimator, settings, codes, y, sample_weight)
    _check_classes(labels.classes[0], settings.solver)
    if settings.firth and labels.n_classes[0] > 2:
        raise ValueError(
            "Only binary classification is supported under firth=True, but y has "
            f"{labels.n_classes[0]} classes."
        )
    if schema.has_kind("levels") is None and was_missing is None:
        return LogisticRows(schema, None, codes, labels, weight, is_frame)
    is_penalised = (_column_factors(settings, schema) > 0) & (settings.penalty.strength > 0)
    counted = slice(None) if is_penalised.all() or weight.all() else weight > 0
    if not isinstance(counted, slice):
        schema = _with_levels_of(schema, codes, counted)
    terms = Terms.learn(
        schema, codes[counted], is_penalised=is_penalised, has_intercept=settings.fit_intercept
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
    return LogisticRows(schema, terms, values, labels, weight, is_frame, unfilled)


def _column_factors(settings: Settings, schema: Schema) -> Array:
    """Return the (features,) multiples of the penalty."""
    if settings.penalty_factor is None:
        return np.ones(schema.n_columns)
    return penalty_factors(settings.penalty_factor, schema.names, schema.n_columns)


def _means(codes: Array, weight: Array) -> Array:
    """Return the (features,) means of the cells of (rows, features) that are there, or else 0."""
    shares = weight[:, None] * ~np.isnan(codes)
    shares /= np.maximum(shares.sum(axis=0), 1e-300)
    return (np.nan_to_num(codes) * shares).sum(axis=0)


def read_labels(
    estimator: Estimator, settings: Settings, X: Matrix, y: Any, sample_weight: Any
) -> tuple[Labels, Array]:
    """Return the labels, and each row's (rows,) sample weight times its class weight."""
    y = target_array(y, type(estimator).__name__)
    labels = encode_labels(y if y.ndim == 1 else column_or_1d(y, warn=True), X.shape[0])
    weight = None if sample_weight is None else check_sample_weight(sample_weight, X)
    weight = row_weights(weight, settings.class_weight, *labels)
    return labels, np.ones(X.shape[0]) if weight is None else weight


def _check_classes(classes: Array, solver: str) -> None:
    if len(classes) < 2:
        raise ValueError(
            "This solver needs samples of at least 2 classes in the data, but the data "
            f"contains only one class: {classes.tolist()[0]!r}"
        )
    if len(classes) > 2 and solver == "liblinear":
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
    """An objective in the solver's coordinates, and what leads back to the user's."""

    def __init__(self, rows: LogisticRows, settings: Settings) -> None:
        keep_freed_memory()
        self.rows, self.settings, self.total_weight = rows, settings, float(rows.weight.sum())
        X, target, weight = rows.values, rows.labels.codes[0], rows.weight / self.total_weight
        if not weight.all():
            kept = weight.nonzero()[0]
            X, target, weight = X[kept], target[kept], weight[kept]
        self._weight, has_intercept = weight, settings.fit_intercept
        is_free = has_intercept and settings.penalty.intercept_scaling is None
        factors = _column_factors(settings, rows.schema)
        factors = factors if rows.terms is None else factors.take(rows.terms.feature)
        self.penalty_factors = np.append(factors, [1] * has_intercept)
        if settings.learning_rate is None:
            ridge, lasso = (
                each[: len(factors)] for each in self._per_unit_weight(settings.penalty)
            )
            least_scale = 0.0 if settings.standardize else np.maximum(ridge**0.5, lasso)
            self.design = rescaled(X, has_intercept, centred=is_free, least_scale=least_scale)
        else:
            self.design = as_given(X, has_intercept)
        offset = np.append(np.abs(self.design.centre) / self.design.scale, [0] * has_intercept)
        n_classes = rows.labels.n_classes[0]
        self.objective = Objective(
            self.design.Z,
            target,
            weight,
            1 if n_classes == 2 else n_classes,
            *self._factors(settings.penalty),
            is_free,
            offset,
            has_unpenalised_features=not factors.all(),
        )

    def objective_under(self, penalty: Penalty) -> Objective:
        """Return the objective of the same rows under another penalty."""
        return self.objective.with_penalty(*self._factors(penalty))

    def _per_unit_weight(self, penalty: Penalty) -> tuple[Array, Array]:
        """Return the (columns,) ridge and lasso beside the mean loss."""
        strengths = np.array([min(each / self.total_weight, 1e300) for each in penalty[:2]])
        with np.errstate(over="ignore"):
            ridge, lasso = np.minimum(strengths[:, None] * self.penalty_factors, 1e300)
        return ridge, lasso

    def _factors(self, penalty: Penalty) -> tuple[Array, Array]:
        """Return the (columns,) ridge and lasso. They are scaled like Z, so the optimum stays."""
        (ridge, lasso), units = self._per_unit_weight(penalty), self._penalty_units
        return ridge / units / units, lasso / units

    @cached_property
    def _penalty_units(self) -> Array:
        """The (columns,) weights that the penalty counts as 1. A free intercept's is infinite."""
        units = self.design.scale
        if self.settings.standardize:
            # The penalty takes each column as divided by its deviation, whatever unit it came in.
            # A constant column has only its size.
            mean, deviation = self._means, self._deviations
            spread = np.select([deviation > 0, mean != 0], [deviation, abs(mean)], 1)
            units = 1 / spread[: len(units)]
            if (terms := self.rows.terms) is not None:
                # A level has no unit. Scaled up, a rare one would go nearly unpenalised.
                units = np.where(terms.indicators(self.rows.schema), self.design.scale, units)
        intercept = self.settings.penalty.intercept_scaling or np.inf
        return np.append(units, [intercept] * self.design.has_intercept)

    @cached_property
    def _means(self) -> Array:
        return self.design.Z.sums(self._weight[None])[0]

    @cached_property
    def _deviations(self) -> Array:
        return self.design.Z.deviations(self._weight, self._means)

    def starting_weights(self, last: LogisticModel | None) -> Array:
        """Return the (scores, columns) weights to start from, perhaps those of the last fit."""
        objective, design, settings = self.objective, self.design, self.settings
        W = np.zeros((objective.n_scores, objective.Z.shape[0]))
        if (
            design.has_intercept
            and settings.max_iter
            and settings.solver not in ("gd", "liblinear")
        ):
            # The floor gives a class of zero weight a finite intercept and a vanishing probability.
            weights = objective.class_weights
            log_prior = np.log(np.where(weights > 0, weights, 1e-20))
            W[:, -1] = log_prior[1] - log_prior[0] if len(W) == 1 else log_prior - log_prior.mean()
        if last is None:
            return W
        coef = dense(last.coef).astype(np.float64)
        if coef.shape != (len(W), len(design.scale)):
            raise ValueError(
                f"warm_start needs the features and classes of the last fit: coef_ has shape "
                f"{coef.shape}, but this data needs {(len(W), len(design.scale))}."
            )
        with np.errstate(all="ignore"):
            warm = design.from_user(coef, last.intercept)
            if settings.solver == "gd" or not settings.max_iter:
                return warm
            if len(W) > 1 and not objective.has_lasso:
                warm -= warm.mean(axis=0)
            # Coefficients for other data can be far worse than none.
            return warm if objective.at(warm).value <= objective.at(W).value else W

    def solve(self, W: Array, report: Callable[[float, Array], bool] | None = None) -> Solution:
        """Minimise from (scores, columns) weights. `report` is that of `newton.Run`."""
        run = Run(self.settings.tol, self.settings.max_iter, report)
        if self.settings.firth:
            return self.penalised_likelihood().maximise(W, run)
        if self.settings.solver == "gd":
            return gradient_descent.minimise(self.objective, W, run, self.settings.learning_rate)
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

    def coefficients_at(self, W: Array, has_lasso: bool) -> tuple[Array, Array]:
        """Return the user's (scores, terms) coefficients and (scores,) intercepts for weights."""
        if len(W) == 1:
            return self.design.to_user(W)
        # Of the weights that give the same softmax and penalty, report those that sum to zero.
        is_fixed_by_lasso = has_lasso & (self.penalty_factors > 0)
        coef, intercept = self.design.to_user(W - W.mean(axis=0) * ~is_fixed_by_lasso)
        return coef, intercept - intercept.mean()

    def model_at(self, W: Array) -> LogisticModel:
        """Return the model that has these (scores, columns) weights.

        For float32 X the coefficients are float32, as scikit-learn's are, unless that would spoil
        the scores, as it does for a column far from zero.
        """
        design, rows, terms = self.design, self.rows, slice(len(self.design.scale))
        coef, intercept = self.coefficients_at(W, self.objective.has_lasso)
        if rows.values.dtype == np.float32 and self.settings.solver != "liblinear":
            scores = np.abs(coef) @ (np.abs(design.centre) + design.scale) + np.abs(intercept)
            if scores.max() < _MAX_FLOAT32_SCORE and np.abs(coef).max() < _MAX_FLOAT32_COEFFICIENT:
                coef, intercept = coef.astype(np.float32), intercept.astype(np.float32)
        has_deviations = rows.is_frame or self.settings.standardize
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
