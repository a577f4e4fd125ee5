"""Estimating the errors of large forests, and of mixtures of them, from a few pilot trees.

Two things make a few trees enough:

- A deep tree holds every shallower one. Stopping a row at its first node of too few rows gives the
  prediction under a larger ``min_samples_split``, so one pilot scores every size of nodes.
- A forest's squared error needs only the *moments* of its trees' predictions: their products with
  the target, with themselves, and with other trees. Products of different trees do not depend on
  how many there are, so a dozen trees tell the error of 100 without bias.

Without bias is not without chance. Weak trees that disagree widely can look perfect together, if
their errors happen to cancel. So a candidate is compared by its estimate plus a *margin*, which
grows with how much the products differ from one pair of trees to the next.

For classes, the squared error is that of the probabilities: the Brier score.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from arraywood._cart import tuning
from arraywood._cart.criteria import Classes, Target
from arraywood._cart.draws import RowSampler
from arraywood._cart.predict import leaves
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array, Matrix, bounds_of, by_row, inner, slices
from arraywood.ensemble._calibration import SLOPES, Evidence
from arraywood.ensemble._out_of_bag import left_out

#: More classes or outputs than this are projected on so many random directions, which keeps their
#: products on average.
_MOST_DIRECTIONS = 32
#: Rows that are judged, times those directions; but at least so many rows.
_JUDGED_CELLS, _LEAST_JUDGED_ROWS = 1 << 15, 2000
#: Fewer judged rows, or groups, of equal weight cannot tell candidates apart.
_LEAST_ROWS, _LEAST_GROUPS = 20, 5
#: The standard errors in a margin.
_MARGIN = 3.0
#: Tails are heavy above this kurtosis. A normal target has 3, and an exponential one 9.
_MOST_KURTOSIS = 10


class Predictions(NamedTuple):
    """A candidate's out-of-bag predictions, centred, and scaled so that moments are plain sums."""

    #: The (directions * pairs,) prediction for each pair of a row and a tree that left it out; and
    #: each row's (directions * rows,) sum.
    by_tree: Array
    by_row: Array
    #: The mean product of a tree's prediction with the target, with itself, and with another's.
    with_target: float
    with_itself: float
    with_others: float


class Judge:
    """The rows that pilots with the same (trees,) seeds leave out, and their targets."""

    def __init__(
        self, X: Matrix, target: Target, sampler: RowSampler, seeds: Array, *, calibrates: bool
    ) -> None:
        generator = np.random.default_rng(seeds[0])
        is_out = left_out(sampler, seeds)
        # A product of different trees takes two of them.
        rows = ((is_out.sum(axis=0) > 1) & (sampler.row_weights > 0)).nonzero()[0]
        most = max(_JUDGED_CELLS // target.width, _LEAST_JUDGED_ROWS)
        rows = np.sort(generator.permutation(rows)[:most])
        self._X = by_row(X)[rows]
        self._is_out = is_out.take(rows, axis=1)
        row, tree = self._is_out.T.nonzero()
        self._pair = tree * len(rows) + row
        n_out = np.bincount(row, minlength=len(rows))
        self._starts, self._n_others = bounds_of(n_out)[:-1], (n_out - 1.0).take(row)

        evidence = Evidence.of(sampler, rows)
        y, share = _as_numbers(target, rows), evidence.share
        self._calibrates = calibrates and evidence.can_calibrate
        has_rows = len(rows) > 0 and round(1 / inner(share, share)) >= _LEAST_ROWS
        self._has_evidence = has_rows and round(evidence.n_units) >= _LEAST_GROUPS
        # Two classes have one degree of freedom.
        self._kept = slice(1 if getattr(target, "n_classes", None) == (2,) else 0, None)
        self._centre = y[:, :1] + ((y - y[:, :1]) * share).sum(axis=1, keepdims=True)
        self._unit = np.abs(y - self._centre).max(initial=0) or 1.0
        self._n_outputs, self._directions = len(target.y), None
        if target.width > _MOST_DIRECTIONS:
            signs = generator.choice([-1.0, 1.0], (_MOST_DIRECTIONS, target.width))
            self._directions = signs / np.sqrt(_MOST_DIRECTIONS)
        y = self._centred(y)
        #: The target's mean product with itself, which is the error of a constant.
        self.variance = float((y * y * share).sum())
        is_heavy = inner((y * y).sum(axis=0) ** 2, share) > _MOST_KURTOSIS * self.variance**2
        self.has_heavy_tails = is_heavy and not isinstance(target, Classes)
        self._root_share, self._pair_y = np.sqrt(share).take(row), y.take(row, axis=1)
        self._shared_weight = (self._is_out * share) @ self._is_out.T
        self._shared_weight *= np.tri(len(seeds), k=-1)
        # Each row's products of different trees then add up to its share of their mean.
        row_scale = np.sqrt(share / (n_out * (n_out - 1)))
        self._scale, self._y = row_scale.take(row), y * row_scale * (n_out - 1)

    @property
    def can_tell_apart(self) -> bool:
        """Whether there are enough rows and groups, and a target that varies."""
        return self._has_evidence and self.variance > 1e-20

    def _centred(self, values: Array) -> Array:
        """Turn (stacked classes or outputs, n) values into (directions, n) that are about 1."""
        centred = (values[self._kept] - self._centre[self._kept]) / self._unit
        return centred if self._directions is None else self._directions @ centred

    def in_user_units(self, errors: Array) -> Array:
        """Return (n,) errors as the mean squared error, or the Brier score, of one output."""
        with np.errstate(over="ignore"):
            return np.asarray(np.maximum(errors, 0) * self._unit * self._unit / self._n_outputs)

    def predictions(self, pilot: Trees, node_sizes: list[float]) -> Iterator[Predictions]:
        """Yield what a pilot predicts under each of some ascending ``min_samples_split``."""
        node = leaves(pilot, self._X, wanted=self._is_out).take(self._pair)
        blocks = slices(pilot.n_nodes, tuning.TABLE_CELLS // sum(pilot.values.widths))
        nodes = (np.arange(each.start, each.stop) for each in blocks)
        value = np.hstack([self._centred(pilot.values.predictions(each)) for each in nodes])
        parent = pilot.parents
        parent_rows = np.where(parent < 0, np.inf, pilot.n_rows.take(parent))
        for size in node_sizes:
            rising = (parent_rows.take(node) < size).nonzero()[0]
            while len(rising):
                node[rising] = above = parent.take(node.take(rising))
                rising = rising.compress(parent_rows.take(above) < size)
            yield self._moments(value.take(node, axis=1))

    def _moments(self, predicted: Array) -> Predictions:
        """Summarise the (directions, pairs) predictions of one candidate."""
        by_tree = predicted * self._scale
        sums, squares = np.add.reduceat(by_tree, self._starts, axis=1), (by_tree**2).sum(axis=0)
        with_target, with_itself = inner(sums, self._y), inner(squares, self._n_others)
        with_others = inner(sums, sums) - squares.sum()
        return Predictions(by_tree.ravel(), sums.ravel(), with_target, with_itself, with_others)

    def margin(self, candidate: Predictions) -> float:
        """Return what to add to the estimate of a candidate's error, for chance."""
        predicted = candidate.by_tree.reshape(self._pair_y.shape) / self._scale
        slope = self._slope(candidate.with_target, candidate.with_others)
        residuals = slope * predicted - self._pair_y
        table = np.zeros((self._is_out.size, len(residuals)))
        table[self._pair] = (residuals * self._root_share).T
        by_tree = table.reshape(len(self._is_out), -1)
        products = by_tree @ by_tree.T
        # One mean for each two trees, over the rows that both left out.
        share_rows = self._shared_weight > 0
        means = products[share_rows] / self._shared_weight[share_rows]
        return _MARGIN * float(means.std() / np.sqrt(len(means)))

    def _slope(self, with_target: Any, with_itself: Any) -> Any:
        """Return the slope that calibration would give forests with these moments."""
        if not self._calibrates:
            return 1.0
        return np.clip(with_target / np.maximum(with_itself, 1e-300), *SLOPES)

    def _error(self, with_target: Any, with_itself: Any) -> Any:
        slope = self._slope(with_target, with_itself)
        return self.variance - 2 * slope * with_target + slope**2 * with_itself

    def error_alone(self, candidate: Predictions, n_trees: int) -> float:
        """Return the error of a forest of one candidate's trees."""
        noise = (candidate.with_itself - candidate.with_others) / n_trees
        return float(self._error(candidate.with_target, candidate.with_others + noise))

    def best_mixture(
        self, candidates: Sequence[Predictions], margins: Array, n_trees: int, n_turns: int
    ) -> Array:
        """Return the (candidates,) turns that each gets, when a turn adds an equal share of trees.

        Each turn goes to the candidate that improves the mixture most, or of equals to the first
        (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004).
        """
        by_tree, sums, with_target, with_itself, _ = map(np.array, zip(*candidates, strict=True))
        # The pilots share their bags, so trees of the same seed are left out of all products.
        with_others = sums @ sums.T - by_tree @ by_tree.T
        noise = (with_itself - with_others.diagonal()) / n_trees
        turns = np.zeros(len(candidates), np.intp)
        for turn in range(1, n_turns + 1):
            shares = (turns + np.eye(len(turns))) / turn
            squares = ((shares @ with_others) * shares).sum(axis=1) + shares @ noise
            errors = np.maximum(self._error(shares @ with_target, squares), 0) + shares @ margins
            turns[(errors <= errors.min() + 1e-9 * self.variance).argmax()] += 1
        return turns


def _as_numbers(target: Target, rows: Array) -> Array:
    """Return the (stacked classes or outputs, n) targets of (n,) rows; a class is a 1 among 0s."""
    if not isinstance(target, Classes):
        return target.y.take(rows, axis=1)
    numbers = np.zeros((target.width, len(rows)))
    numbers[target.by_row.take(rows, axis=0).T, np.arange(len(rows))] = 1
    return numbers
