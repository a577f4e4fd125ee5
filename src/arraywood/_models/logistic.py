"""A fitted logistic regression and its terms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from arraywood._columns.schema import Schema
from arraywood._logistic import tuning
from arraywood._models import Contributions, Model
from arraywood._utils.arrays import Array, Matrix, bounds_of, dense, ranges


class Terms(NamedTuple):
    """What gets a coefficient.

    A column of numbers is one term, and a column of levels has a term of 0 or 1 for each level,
    with missing cells as its last. After all columns comes a term of 0 or 1 for each column of
    numbers that had missing cells. So among numbers, column j always has coefficient j.
    """

    #: The (features,) numbers of terms, without those for missing numbers.
    sizes: Array
    #: Flags the (features,) whose first level has no term. Without a penalty, it would repeat the
    #: intercept.
    has_reference: Array
    #: Flags the (features,) of numbers that have a term for missing cells.
    had_missing: Array
    #: The (terms,) values that an unseen level gets instead of zeros, which are the reference's.
    if_unseen: Array | None = None

    @classmethod
    def learn(
        cls, schema: Schema, codes: Array, *, is_penalised: Array, has_intercept: bool
    ) -> Self:
        """Return the terms of (rows, features) training numbers and codes.

        `is_penalised` is (features,).
        """
        has_levels = schema.n_levels >= 0
        has_reference = has_levels & ~is_penalised
        # Without an intercept, the first such column stands in for it.
        has_reference[has_reference.argmax()] &= has_intercept
        is_incomplete = np.isnan(codes).any(axis=0)
        sizes = np.where(has_levels, schema.n_levels + is_incomplete - has_reference, 1)
        return cls(sizes, has_reference, is_incomplete & ~has_levels)

    @property
    def feature(self) -> Array:
        """The (terms,) column that each term belongs to."""
        return np.append(np.arange(len(self.sizes)).repeat(self.sizes), self.had_missing.nonzero())

    def indicators(self, schema: Schema) -> Array:
        """Flag the (terms,) that are 0 or 1 for a level or for a missing cell."""
        feature = self.feature
        return (schema.n_levels.take(feature) >= 0) | (np.arange(len(feature)) >= self.sizes.sum())

    def for_missing_cells(self, schema: Schema) -> Array:
        """Flag the (terms,) that stand for missing cells, of numbers or of levels."""
        has_missing_level = (schema.n_levels >= 0) & (
            self.sizes + self.has_reference > schema.n_levels
        )
        flags = np.arange(len(self.feature)) >= self.sizes.sum()
        flags[self.sizes.cumsum()[has_missing_level & (self.sizes > 0)] - 1] = True
        return flags

    def of(self, schema: Schema, codes: Array, was_missing: Array | None) -> Matrix:
        """Return the (rows, terms) values for (rows, features) numbers and codes.

        A level that fit never saw has zeros, or `if_unseen`. Missing numbers have been filled in,
        and `was_missing` flags those, if there were any.
        """
        has_levels, bounds = schema.n_levels >= 0, bounds_of(self.sizes)
        missing_code = schema.n_levels
        place = np.where(np.isnan(codes), missing_code, codes * has_levels) - self.has_reference
        row, feature = ((place >= 0) & (place < self.sizes)).nonzero()
        term = bounds.take(feature) + place[row, feature].astype(np.intp)
        value = np.where(has_levels.take(feature), 1.0, codes[row, feature])
        if was_missing is not None:
            filled_row, filled_term = was_missing[:, self.had_missing].nonzero()
            row, term = np.append(row, filled_row), np.append(term, bounds[-1] + filled_term)
            value = np.append(value, np.ones(len(filled_row)))
        if self.if_unseen is not None:
            unseen_row, unseen_feature = (place >= self.sizes).nonzero()
            sizes = self.sizes.take(unseen_feature)
            unseen_term = ranges(bounds.take(unseen_feature), sizes)
            row, term = np.append(row, unseen_row.repeat(sizes)), np.append(term, unseen_term)
            value = np.append(value, self.if_unseen.take(unseen_term))
        shape = len(codes), bounds[-1] + np.count_nonzero(self.had_missing)
        if shape[1] > tuning.DENSE_TERMS * len(self.sizes):
            return sparse.csr_array((value, (row, term)), shape=shape)
        values = np.zeros(shape)
        values[row, term] = value
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticModel(Model):
    """Coefficients, and what it takes to apply and explain them."""

    classes: Array
    #: The dense or sparse (scores, terms) coefficients, and the (scores,) intercepts. Two classes
    #: have one score, and more classes one each.
    coef: Matrix
    intercept: Array
    #: None if each column is one term.
    terms: Terms | None = None
    #: The training rows' (terms,) means, and their weight. Coefficients from elsewhere have none.
    term_means: Array | None = None
    total_weight: float | None = None
    #: Their (terms,) standard deviations. They cost a pass, so a plain fit on an array has none.
    term_deviations: Array | None = None
    #: Whether a missing number takes its column's mean, as it does after a fit on a data frame.
    fills_missing: bool = False

    @property
    def feature_of_term(self) -> Array:
        """The (terms,) column that each term belongs to."""
        return np.arange(self.schema.n_columns) if self.terms is None else self.terms.feature

    @classmethod
    def of_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        """Return the model of public attributes, which a user may have set by hand."""
        coef = attributes["coef_"]
        return cls(
            Schema.of_attributes({"n_features_in_": coef.shape[1], **attributes}),
            classes=np.asarray(attributes.get("classes_", range(max(2, coef.shape[0])))),
            coef=coef,
            intercept=attributes.get("intercept_", np.zeros(coef.shape[0])),
        )

    def attributes(self) -> dict[str, Any]:
        """Return the attributes that describe the columns, the classes and the coefficients."""
        own = {"classes_": self.classes, "coef_": self.coef, "intercept_": self.intercept}
        return super().attributes() | own

    def edited(self, attribute: str, value: Any) -> Self:
        """Also follow new classes and coefficients."""
        if attribute in ("classes_", "coef_", "intercept_") and value is not None:
            value = value if sparse.issparse(value) else np.asarray(value)
            return replace(self, **{attribute[:-1]: value})
        return super().edited(attribute, value)

    @property
    def term_names(self) -> list[str]:
        """What each coefficient is for."""
        if self.terms is None:
            return self.schema.feature_names
        names = []
        columns = self.schema.feature_names, self.schema.columns, *self.terms[:2]
        for name, column, size, first in zip(*columns, strict=True):
            if column.levels is None:
                names.append(name)
            else:
                missing = "<missing>" if "missing" in column.levels.tolist() else "missing"
                labels = [*column.levels, missing][int(first) :][:size]
                names += [f"{name}[{label}]" for label in labels]
        filled = compress(self.schema.feature_names, self.terms.had_missing)
        return names + [f"{name}[missing]" for name in filled]

    def term_values(self, codes: Matrix) -> Matrix:
        """Return the (rows, terms) values of what the schema has read."""
        if (was_missing := missing_numbers(self.schema, codes, self.fills_missing)) is not None:
            codes = np.where(was_missing, self.column_means, codes)
        return codes if self.terms is None else self.terms.of(self.schema, codes, was_missing)

    @property
    def column_means(self) -> Array:
        """The (features,) training means. Only those of the columns of numbers mean anything."""
        assert self.term_means is not None
        if self.terms is None:
            return self.term_means
        return self.term_means.take(bounds_of(self.terms.sizes)[:-1], mode="clip")

    def scores(self, codes: Matrix) -> Array:
        """Return (rows, classes) scores, or for two classes the (rows,) log-odds of the second."""
        scores = dense(self.term_values(codes) @ self.coef.T) + self.intercept
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def importances(self) -> Array:
        """Return the (features,) standard deviations of the columns' parts in the training scores.

        A filled-in number is uncorrelated with its term for missing cells, so their variances add.
        Levels exclude each other: with shares p, the variance is ``sum(p c**2) - sum(p c)**2``.
        """
        assert self.term_means is not None
        assert self.term_deviations is not None
        coef = dense(self.coef).astype(np.float64)
        feature, n_features = self.feature_of_term, self.schema.n_columns
        shares = np.where(self.schema.n_levels.take(feature) >= 0, self.term_means, 0)
        squares = np.where(shares > 0, shares * coef * coef, (coef * self.term_deviations) ** 2)
        means = np.array([np.bincount(feature, shares * each, n_features) for each in coef])
        variance = np.bincount(feature, squares.sum(axis=0), n_features) - (means**2).sum(axis=0)
        return np.sqrt(np.maximum(variance, 0))

    def contributions(self, codes: Matrix) -> Contributions:
        """Return how far each column moves the scores from those of the mean training row."""
        values, coef = self.term_values(codes), dense(self.coef).astype(np.float64)
        means = np.zeros(coef.shape[1]) if self.term_means is None else self.term_means
        # For each score, a (terms, features) matrix that adds up each column's terms.
        layout = self.feature_of_term, np.arange(len(means) + 1)
        shape = len(means), self.schema.n_columns
        adders = [sparse.csr_array((each, *layout), shape) for each in coef]
        parts = np.stack([dense(values @ adder) - means @ adder for adder in adders], axis=2)
        baseline = coef @ means + self.intercept
        if len(coef) == 1:
            return Contributions(float(baseline[0]), parts[:, :, 0])
        return Contributions(baseline, parts)


def missing_numbers(schema: Schema, codes: Matrix, are_allowed: bool) -> Array | None:
    """Flag the missing cells of (rows, features) codes in columns of numbers; None if none is."""
    if sparse.issparse(codes) or not np.isnan(codes.max()):
        return None
    is_missing: Array = np.isnan(codes) & (schema.n_levels < 0)
    if is_missing.any() and not are_allowed:
        names = np.arange(schema.n_columns) if schema.names is None else schema.names
        raise ValueError(
            f"Input X contains NaN, in the columns {names[is_missing.any(axis=0)][:10].tolist()}. "
            "Logistic regression fills missing numbers in only if it is fitted on a data frame. "
            "Fit on one, use SimpleImputer, or drop those rows."
        )
    return is_missing if is_missing.any() else None
