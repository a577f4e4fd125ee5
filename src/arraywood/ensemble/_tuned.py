"""The forests that tune themselves: their parameters, their candidates and their draws."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from arraywood._cart.draws import RowSampler
from arraywood._estimator.base import Progress
from arraywood._estimator.parameters import (
    FRACTION,
    at_least,
    one_of,
    parameter,
    with_parameters,
    without_parameters,
)
from arraywood._estimator.training import TrainingRows, drawn_features, row_count, written_out
from arraywood._interop.sklearn_private import validate_parameters
from arraywood._models.trees import ForestModel, TreeSettings
from arraywood._utils.arrays import Array, by_row
from arraywood.ensemble._drawing import drawing_groups
from arraywood.ensemble._forest import Forest
from arraywood.ensemble._groups import FEW_COPIES, copies_as_groups
from arraywood.ensemble._search import Grid, Search

#: The shares of the features that "auto" walks along, after their square root. A share is left out
#: unless it draws `LEAST_STEP` times as many as the one before.
FEATURE_SHARES, LEAST_STEP = (0.01, 0.03, 0.1, 0.35, 0.6, 1.0), 1.4
#: Time grows with the features drawn. So "auto" draws at most this many times the plain forest's
#: number, unless that is below this many features.
MOST_TIMES_DEFAULT, ALWAYS_ALLOWED = 4, 64


# Out-of-bag rows need a bootstrap, and the size of nodes takes the place of pruning.
@with_parameters
@without_parameters(
    bootstrap=True, warm_start=False, feature_sampling="node", max_leaf_nodes=None, ccp_alpha=0.0
)
class TunedForest(Forest):
    """Base of the two forests that tune themselves."""

    _attributes = """
        cv_results_ : dict of ndarray
            The candidates that were tried, for ``pandas.DataFrame``: each one's `splitter`,
            `max_features` and `min_samples_split`; the estimated `error` of a forest of it alone,
            as a mean squared error or a Brier score, after the best straight line if `calibrate`
            is set, or NaN if it had no pilot; and the `n_trees` that it was given.
    """
    #: What the plain forest draws.
    _default_features: ClassVar[Any]

    splitter: Any = parameter(
        ("best", "random"),
        [one_of("best", "random"), "array-like"],
        "Candidates for the cuts, or one value to fix them: the best cut in each drawn feature, or "
        "one random cut as in extra trees.",
    )
    max_features: Any = parameter(
        "auto",
        [one_of("auto", "sqrt", "log2"), at_least(1), FRACTION, "array-like", None],
        "Candidates for the features drawn in each node, or one value to fix it. 'auto' begins "
        "with 'sqrt', and tries larger shares for as long as the error falls.",
    )
    min_samples_split: Any = parameter(
        "auto",
        [one_of("auto"), at_least(2), FRACTION, "array-like"],
        "Candidates for the fewest distinct rows in a node that may split, or one value to fix it. "
        "'auto' is 2, 5, 10, 20 and so on, up to a quarter of the rows.",
    )
    calibrate: bool = parameter(
        True,
        ["boolean"],
        "Pass the trees' mean through a smooth map that is fitted to the out-of-bag rows.",
    )
    oob_score: Any = True
    max_samples: float | None = parameter(
        None,
        Forest._parameter_constraints["max_samples"],
        "Rows drawn for each tree, or as a float their share. All rows or groups are drawn with "
        "the same chance, and keep their weights.",
    )

    @property
    def settings_(self) -> pd.DataFrame:
        """The `splitter`, `max_features` and `min_samples_split` of the trees, with `n_trees`."""
        settings = self._fitted().settings or []
        names = pd.Series(map(repr, settings))
        table = pd.DataFrame(settings, dtype=object)[~names.duplicated()].reset_index(drop=True)
        return table.assign(n_trees=names.value_counts(sort=False).to_numpy())

    def _read_rows(
        self, X: Any, y: Any, sample_weight: Any, last: ForestModel | None
    ) -> TrainingRows:
        rows = super()._read_rows(X, y, sample_weight, last)
        if (counts := rows.weight) is not None and (counts != np.rint(counts)).any():
            # They may be counts in another unit. The rarest row then occurred at least once.
            least = max(counts[counts > 0].min(), 1e-9 * counts.max())
            counts = np.maximum(np.rint(counts / least), counts > 0)
        # Leaving out a row of a table of counts would leave out all observations like it.
        return written_out(rows, counts)

    def _check_outputs(self, classes: list[Array]) -> None:
        """Take any outputs, since the out-of-bag score is on by default."""

    def _row_sampler(self, rows: TrainingRows, groups: Any) -> RowSampler:
        """See that every row is often out of bag, and is new to the trees that leave it out.

        A heavy row would be in every bag, if weights were chances; and a row's copies would be.
        """
        if groups is not None:
            return super()._row_sampler(rows, groups)
        n_rows, weight = rows.X.shape[0], self._row_weights(rows)
        units = copies = np.arange(n_rows)
        if rows.repeats is None:
            copies = copies_as_groups(by_row(rows.schema.open_to_splits(rows.X)), rows.target.y)
        if copies.max() + 1 < (1 - FEW_COPIES) * n_rows:
            units = copies
        elif weight is None:
            return super()._row_sampler(rows, None)
        return drawing_groups(RowSampler(n_rows, None, weight, units), self.max_samples)

    def _chosen_settings(
        self, rows: TrainingRows, sampler: RowSampler, seeds: Array, progress: Progress
    ) -> tuple[list[TreeSettings], dict[str, Any]]:
        search = Search(self, self._grid(rows), self.calibrate, progress.say)
        settings, table = search.run(rows, sampler, int(seeds[0]))
        return settings, {"cv_results_": table}

    def _grid(self, rows: TrainingRows) -> Grid:
        n_rows, n_features = rows.X.shape

        def n_drawn(setting: Any) -> int:
            return min(drawn_features(setting, rows.schema), n_features)

        sizes: list[float] = [2, *(5 << power for power in range((n_rows // 20).bit_length()))]
        sizes = self._candidates("min_samples_split", sizes, lambda each: row_count(each, n_rows))
        shares: list[Any] = ["sqrt"]
        most = max(MOST_TIMES_DEFAULT * n_drawn(self._default_features), ALWAYS_ALLOWED)
        for share in FEATURE_SHARES:
            if min(LEAST_STEP * n_drawn(shares[-1]), n_features) <= n_drawn(share) <= most:
                shares.append(share)
        features = self._candidates("max_features", [self._default_features, *shares], n_drawn)
        splitters = self._candidates("splitter", [], str)
        distances = [abs(n_drawn(each) - n_drawn(self._default_features)) for each in features]
        nearest = int(np.argmin(distances))
        return Grid(splitters, features, sizes, nearest, walks=_is_auto(self.max_features))

    def _candidates(
        self, name: str, automatic: list[Any], meaning: Callable[[Any], Any]
    ) -> list[Any]:
        """Return a parameter's checked values: one for each meaning, in the order of those."""
        setting = getattr(self, name)
        values = automatic
        if not _is_auto(setting):
            given = np.array(setting, dtype=object, ndmin=1)
            if (
                given.ndim > 1
                or not given.size
                or any(np.ndim(each) or _is_auto(each) for each in given)
            ):
                raise ValueError(f"{name} must be one value or a list of values, not {setting!r}.")
            values = [each.item() if isinstance(each, np.generic) else each for each in given]
            for value in values:
                validate_parameters(type(self)(**{name: value}))
        by_meaning = {meaning(value): value for value in reversed(values)}
        return [by_meaning[each] for each in sorted(by_meaning)]


def _is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"
