"""What a cross-validation of penalties has found, and the attributes that show it.

scikit-learn 1.10 shows arrays with the axes (folds, ratios, strengths). 1.9 by default shows the
*legacy* layout: a dict with an array of (folds, strengths, ratios) for each class, without that
last axis if no ratios were given, and the chosen penalty repeated for each class.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from arraywood._models.penalties import Search, has_l1_ratios, has_legacy_attributes
from arraywood._utils.arrays import Array

#: The attributes that only a cross-validated fit has.
CV_RESULTS = (
    *("alpha_", "alphas_", "C_", "Cs_", "l1_ratio_", "l1_ratios_"),
    *("scores_", "coefs_paths_"),
)


class CvResults(NamedTuple):
    """The fits of every fold under every penalty, and the penalty that was chosen."""

    #: Of shape (folds, ratios, strengths, scores, terms). Any intercept follows the terms.
    coefs: Array
    #: These two are (folds, ratios, strengths).
    scores: Array
    n_iter: Array
    #: These three are those of the `Grid`.
    alphas: Array
    Cs: Array
    l1_ratios: Array
    alpha: float = np.nan
    C: float = np.nan
    l1_ratio: float = np.nan

    def attributes(self, search: Search, classes: Array) -> dict[str, Any]:
        """Return the public attributes, in the layout that an estimator's parameters ask for."""
        has_ratios = has_l1_ratios(search)
        # Without ratios, 1.9 shows None in their place.
        ratios = self.l1_ratios if has_ratios else np.array([None])
        tried = {"alphas_": self.alphas, "Cs_": self.Cs, "l1_ratios_": ratios}
        chosen = {"alpha_": self.alpha, "C_": self.C, "l1_ratio_": self.l1_ratio}
        if not has_legacy_attributes(search):
            arrays = {"coefs_paths_": self.coefs, "scores_": self.scores, "n_iter_": self.n_iter}
            return tried | chosen | arrays
        coefs, scores, n_iter = (
            each.swapaxes(1, 2) if has_ratios else each[:, 0] for each in self[:3]
        )
        labels = classes[-coefs.shape[-2] :]
        return {
            **tried,
            **{name: np.full(len(labels), value) for name, value in chosen.items()},
            "coefs_paths_": dict(zip(labels, np.moveaxis(coefs, -2, 0), strict=True)),
            "scores_": dict.fromkeys(labels, scores),
            "n_iter_": n_iter[None],
        }

    @classmethod
    def of_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        """Undo `attributes`, from either layout."""
        coefs, scores = attributes["coefs_paths_"], attributes["scores_"]
        n_iter, alphas, Cs = attributes["n_iter_"], attributes["alphas_"], attributes["Cs_"]
        if isinstance(scores, dict):
            arrays = np.stack(list(coefs.values()), axis=-2), next(iter(scores.values())), n_iter[0]
            has_ratios = n_iter.ndim == 4
            coefs, scores, n_iter = (
                each.swapaxes(1, 2) if has_ratios else each[:, None] for each in arrays
            )
        chosen = [float(np.ravel(attributes[name])[0]) for name in ("alpha_", "C_", "l1_ratio_")]
        ratios = np.array(
            [chosen[2] if each is None else each for each in attributes["l1_ratios_"]]
        )
        return cls(coefs, scores, n_iter, alphas, Cs, ratios, *chosen)


def scored_folds(scores: Array) -> Array:
    """Return the (n,) folds in which any of the (folds, ratios, strengths) scores is a number."""
    return np.flatnonzero(~np.isnan(scores).all(axis=(1, 2)))


def best_place(scores: Array) -> tuple[int, int]:
    """Return the ratio and strength of the highest of (ratios, strengths) scores.

    A tie goes to the first strength, and then to the first ratio. NaN is the lowest score.
    """
    strength, ratio = divmod(
        int(np.where(np.isnan(scores), -np.inf, scores).T.argmax()), len(scores)
    )
    return ratio, strength


def standard_errors(scores: Array) -> Array:
    """Return the standard errors of the means of (folds, ...) scores."""
    with np.errstate(invalid="ignore"):
        return np.asarray(scores.std(axis=0) / np.sqrt(max(len(scores) - 1, 1)))


def place_within_one_error(scores: Array, alphas: Array) -> tuple[int, int]:
    """Return the best ratio, and its strongest penalty within one standard error of the best.

    `scores` is (folds, ratios, strengths), and `alphas` is (strengths,).
    """
    ratio, best = best_place(scores.sum(axis=0))
    means = scores[:, ratio].mean(axis=0)
    is_near = means >= means[best] - standard_errors(scores[:, ratio, best])
    is_near[best] = True
    return ratio, int(np.where(is_near, alphas, -1).argmax())


def mean_of_folds(coefs: Array, has_class: Array, n_terms: int) -> Array:
    """Average (folds, scores, terms) coefficients, which any intercept follows.

    `has_class` is (folds, classes). A fold that lacks a class gives it an endlessly low intercept,
    and so has no say in that class's coefficients.
    """
    has_score = has_class if coefs.shape[1] > 1 else has_class.all(axis=1, keepdims=True)
    if has_score.all():
        return coefs.mean(axis=0)
    coefs = coefs.copy()
    if (is_shared := has_score.all(axis=0)).any():
        # Only differences between intercepts matter, so measure them from the shared classes.
        coefs[..., n_terms:] -= coefs[:, is_shared, n_terms:].mean(axis=1, keepdims=True)
    shares = has_score | ~has_score.any(axis=0)
    return np.einsum("fst,fs->st", coefs, shares / shares.sum(axis=0))


def split_intercepts(coefs: Array, n_terms: int) -> tuple[Array, Array]:
    """Return the (..., terms) coefficients and the (...,) intercepts, which are 0 if absent."""
    return coefs[..., :n_terms], coefs[..., n_terms:].sum(axis=-1)
