"""From parameters and data to the objective that they mean, and from its optimum to a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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
from arraywood._logistic import gradient_descent, newton
from arraywood._logistic.design import Design, as_given, rescaled
from arraywood._logistic.newton import Run, Solution
from arraywood._logistic.objective import Objective
from arraywood._models.logistic import (
    DEFAULT_C,
    LogisticModel,
    Penalty,
    Terms,
    missing_numbers,
    setting,
)
from arraywood._utils.arrays import Array, Matrix, dense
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

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Return the settings that an estimator's parameters stand for."""
        rate = None if given["learning_rate"] == "auto" else float(given["learning_rate"])
        plain = (given[name] for name in ("class_weight", "solver", "tol", "max_iter"))
        flags = bool(given["fit_intercept"]), bool(given["standardize"])
        return cls(Penalty.of(given), *flags, *plain, rate)  # type: ignore[call-arg]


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
    ridge, lasso, _ = Penalty.of(given)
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
    if given["learning_rate"] != "auto" and solver != "gd":
        raise ValueError(f"learning_rate is for solver='gd', but solver={solver!r}.")
    if name in ("l1", "l2", None) and ratio and (name, ratio) != ("l1", 1):
        message = (
            f"l1_ratio parameter is only used when penalty is 'elasticnet'. Got (penalty={name})"
        )
        warn(message)
    if name is None and (setting(given, "C") not in (1, np.inf) or given["alpha"] not in (0, 1)):
        warn("Setting penalty=None will ignore the C and l1_ratio parameters")


class LogisticRows(NamedTuple):
    """Checked training data: (rows, terms) values, and (rows,) sample times class weights."""

    schema: Schema
    terms: Terms | None
    values: Matrix
    labels: Labels
    weight: Array
    is_frame: bool = False


def read_rows(
    estimator: Estimator, settings: Settings, X: Any, y: Any, sample_weight: Any
) -> LogisticRows:
    """Check the arguments of ``fit``, and turn the columns into terms."""
    is_penalised = settings.penalty.strength > 0
    order: Order = "sorted" if is_penalised else "declared"
    X = as_table(X)
    is_frame = nw.dependencies.is_into_dataframe(X)
    schema, codes = Schema.learn(X, type(estimator).__name__, estimator.categorical_features, order)
    was_missing = missing_numbers(schema, codes, are_allowed=is_frame)
    labels, weight = read_labels(estimator, settings, codes, y, sample_weight)
    _check_classes(labels.classes[0], settings.solver)
    if schema.has_kind("levels") is None and was_missing is None:
        return LogisticRows(schema, None, codes, labels, weight, is_frame)
    counted = slice(None) if is_penalised or weight.all() else weight > 0
    if not isinstance(counted, slice):
        schema = _with_levels_of(schema, codes, counted)
    terms = Terms.learn(
        schema, codes[counted], is_penalised=is_penalised, has_intercept=settings.fit_intercept
    )
    if not terms.sizes.any():
        raise ValueError("Every column of X has a single level, so there is nothing to fit.")
    if was_missing is not None:
        shares = weight[:, None] * ~was_missing
        shares /= np.maximum(shares.sum(axis=0), 1e-300)
        codes = np.where(was_missing, (np.nan_to_num(codes) * shares).sum(axis=0), codes)
    values = terms.of(schema, codes, was_missing)
    if not is_penalised:
        terms = terms._replace(if_unseen=weight / weight.sum() @ values)
    return LogisticRows(schema, terms, values, labels, weight, is_frame)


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


@dataclass(frozen=True, eq=False)
class Problem:
    """An objective in the solver's coordinates, and what leads back to the user's."""

    rows: LogisticRows
    settings: Settings
    objective: Objective
    design: Design
    total_weight: float

    @classmethod
    def of(cls, rows: LogisticRows, settings: Settings) -> Self:
        """Set a problem up. Scaling a column scales its penalty too, so the optimum stays."""
        X, target, total = rows.values, rows.labels.codes[0], float(rows.weight.sum())
        weight, penalty, has_intercept = (
            rows.weight / total,
            settings.penalty,
            settings.fit_intercept,
        )
        if not weight.all():
            kept = weight.nonzero()[0]
            X, target, weight = X[kept], target[kept], weight[kept]
        ridge, lasso = (min(each / total, 1e300) for each in (penalty.ridge, penalty.lasso))
        is_free = has_intercept and penalty.intercept_scaling is None
        if settings.learning_rate is None:
            least_scale = 0.0 if settings.standardize else max(ridge**0.5, lasso)
            design = rescaled(X, has_intercept, centred=is_free, least_scale=least_scale)
        else:
            design = as_given(X, has_intercept)
        scale = np.append(design.scale, [penalty.intercept_scaling or np.inf] * has_intercept)
        offset = np.append(np.abs(design.centre), [0] * has_intercept) / scale
        if settings.standardize:
            # The penalty takes each column as divided by its deviation, whatever unit it came in.
            # A constant column has only its size.
            mean, deviation = (each[: len(design.scale)] for each in design.Z.moments(weight))
            scale[: len(mean)] = 1 / np.select(
                [deviation > 0, mean != 0], [deviation, abs(mean)], 1
            )
        n_classes = rows.labels.n_classes[0]
        penalties = ridge / scale / scale, lasso / scale
        objective = Objective(
            design.Z,
            target,
            weight,
            1 if n_classes == 2 else n_classes,
            *penalties,
            is_free,
            offset,
        )
        return cls(rows, settings, objective, design, total)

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

    def solve(self, W: Array, report: Callable[[float, Array], bool]) -> Solution:
        """Minimise from (scores, columns) weights. `report` is that of `newton.Run`."""
        run = Run(self.settings.tol, self.settings.max_iter, report)
        if self.settings.solver == "gd":
            return gradient_descent.minimise(self.objective, W, run, self.settings.learning_rate)
        return newton.minimise(self.objective, W, run)

    @cached_property
    def _deviations(self) -> Array:
        return self.objective.Z.moments(self.objective.weight)[1][: len(self.design.scale)]

    def model_at(self, W: Array) -> LogisticModel:
        """Return the model that has these (scores, columns) weights.

        For float32 X the coefficients are float32, as scikit-learn's are, unless that would spoil
        the scores, as it does for a column far from zero.
        """
        design, objective, rows = self.design, self.objective, self.rows
        if len(W) > 1:
            # Of the weights that give the same softmax and penalty, report those that sum to zero.
            W = W - W.mean(axis=0) * (objective.lasso == 0)
        coef, intercept = design.to_user(W)
        if len(W) > 1:
            intercept -= intercept.mean()
        if rows.values.dtype == np.float32 and self.settings.solver != "liblinear":
            scores = np.abs(coef) @ (np.abs(design.centre) + design.scale) + np.abs(intercept)
            if scores.max() < _MAX_FLOAT32_SCORE and np.abs(coef).max() < _MAX_FLOAT32_COEFFICIENT:
                coef, intercept = coef.astype(np.float32), intercept.astype(np.float32)
        means = objective.Z.sums(objective.weight[None])[0, : len(design.scale)]
        return LogisticModel(
            rows.schema,
            classes=rows.labels.classes[0],
            coef=coef,
            intercept=intercept,
            terms=rows.terms,
            term_means=design.centre + design.scale * means,
            total_weight=self.total_weight,
            term_deviations=design.scale * self._deviations if rows.is_frame else None,
        )
