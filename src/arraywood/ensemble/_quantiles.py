"""Keeping a regression forest's targets, and finding unseen rows to calibrate its quantiles."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil

import numpy as np

from arraywood._cart.draws import RowSampler
from arraywood._cart.grow import Plan
from arraywood._cart.predict import training_leaves
from arraywood._cart.quantiles import (
    CALIBRATION_ROWS,
    MIN_CALIBRATION_ROWS,
    Calibration,
    KeptTargets,
    calibrate,
)
from arraywood._cart.trees import Trees
from arraywood._estimator.training import TrainingRows
from arraywood._models.trees import ForestModel
from arraywood._utils.arrays import Array, by_row
from arraywood._utils.output import warn
from arraywood.ensemble._drawing import without_rows
from arraywood.ensemble._groups import FEW_COPIES, copies_as_groups
from arraywood.ensemble._parallel import grow_forest

#: Without out-of-bag rows, folds of this fraction of the groups are each kept from some extra
#: trees, until so many groups have been held out.
_N_FOLDS, _HELD_OUT_GROUPS = 8, 2000
#: The extra trees for each fold, as a share of the forest's.
_EXTRA_TREES = 0.5


def keep_targets(
    model: ForestModel, rows: TrainingRows, plans: Callable[[], list[Plan]], n_jobs: int | None
) -> KeptTargets:
    """Return the training targets by leaf, calibrated. `plans` are for extra trees."""
    keeper = _Keeper(model, rows)
    kept, is_out = keeper.by_leaf(model.trees, model.seeds, [model.sampler] * len(model.seeds))
    if keeper.n_distinct < MIN_CALIBRATION_ROWS:
        return replace(kept, n_judged=0)
    if keeper.out_of_bag_rows_are_new():
        calibration = calibrate(kept, keeper.judged, is_out, keeper.group)
        n_unseen = int(is_out.any(axis=0).sum())
    else:
        calibration, n_unseen = keeper.calibrate_on_folds(plans(), n_jobs)
    n_judged = min(keeper.n_distinct, keeper.n_groups, n_unseen) if calibration else 0
    return replace(kept, calibration=calibration, n_judged=n_judged)


class _Keeper:
    """A forest's rows of positive weight. `copy` and `group` number them, and `judged` are some."""

    def __init__(self, model: ForestModel, rows: TrainingRows) -> None:
        self._model, self._X, self._y = model, by_row(rows.X), rows.target.y
        self._weight = model.sampler.row_weights
        self._kept = kept = self._weight.nonzero()[0]
        self.group = self.copy = np.arange(len(kept))
        if model.repeats is None:
            X = self._X if self._weight.all() else self._X[kept]
            self.group = self.copy = copies_as_groups(X, self._y[:, kept])
        if model.sampler.groups is not None:
            self.group = np.unique(model.sampler.groups[kept], return_inverse=True)[1]
        self.n_distinct, self.n_groups = int(self.copy.max()) + 1, int(self.group.max()) + 1
        self._generator = np.random.default_rng(model.seeds[0])
        self.judged = self._generator.permutation(len(kept))[:CALIBRATION_ROWS]

    def by_leaf(
        self, trees: Trees, seeds: Array, samplers: list[RowSampler]
    ) -> tuple[KeptTargets, Array]:
        """Return the targets by leaf, and flag the (trees, judged) whose group was left out."""
        is_out = np.empty((trees.n_trees, len(self.judged)), dtype=bool)

        def leaves_of(index: int) -> Array:
            is_drawn = samplers[index].counts(seeds[index : index + 1])[0] > 0
            n_drawn = np.bincount(self.group, is_drawn[self._kept])
            is_out[index] = n_drawn[self.group[self.judged]] == 0
            tree = trees.select(index, index + 1)
            return training_leaves(tree, self._X, seeds[index], self._model.hiding, is_drawn)

        return KeptTargets.of(trees, leaves_of, self._y, self._weight), is_out

    def out_of_bag_rows_are_new(self) -> bool:
        """Whether every row is often out of bag, and seldom has a copy in the bag."""
        sampler, n_apart = self._model.sampler, len(self.copy)
        # Rows of great weight, or all rows of a very large sample, are hardly ever out of bag.
        if sampler.draws_by_weight or not 0 < (sampler.n_draws or 0) <= 1.5 * self.n_groups:
            return False
        # The copies that a tree can draw without their original: all, or those in another group.
        if sampler.groups is not None:
            n_apart = len(np.unique(self.copy * self.n_groups + self.group))
        return n_apart - self.n_distinct <= FEW_COPIES * len(self.copy)

    def calibrate_on_folds(
        self, plans: list[Plan], n_jobs: int | None
    ) -> tuple[Calibration | None, int]:
        """Calibrate on extra trees that are each kept from a fold. Also count the judged rows."""
        # The groups in the order in which they are held out; so many to a fold.
        order = np.random.default_rng(self._model.seeds[0]).permutation(self.n_groups)
        place = order.argsort()[self.group]
        fold = np.where(place < _HELD_OUT_GROUPS, place // ceil(self.n_groups / _N_FOLDS), -1)
        judged = self._generator.permutation((fold >= 0).nonzero()[0])[:CALIBRATION_ROWS]
        fewer = [Plan(each, own[: ceil(_EXTRA_TREES * len(own))]) for each, own in plans]
        seeds, n_folds = np.concatenate([each.seeds for each in fewer]), fold.max() + 1
        parts, samplers, withheld = [], [], []
        for index in range(n_folds):
            is_withheld = np.isin(self.copy, self.copy[fold == index])
            if is_withheld.all():
                return None, 0
            sampler = without_rows(self._model.sampler, self._kept[is_withheld])
            on_the_rest = [Plan(replace(each, sampler=sampler), own) for each, own in fewer]
            parts.append(grow_forest(on_the_rest, n_jobs))
            samplers += [sampler] * len(seeds)
            withheld += [is_withheld] * len(seeds)
        extra, _ = self.by_leaf(Trees.concatenate(parts), np.tile(seeds, n_folds), samplers)
        is_out = np.arange(n_folds).repeat(len(seeds))[:, None] == fold[judged]
        return calibrate(extra, judged, is_out, self.group, withheld), len(judged)


def warn_of_too_few_rows(kept: KeptTargets, levels: Array, groups: Array | None) -> None:
    """Warn if some of (n,) levels lie further out than the calibration's rows or groups can tell.

    A new one is the lowest of n + 1 once in n + 1 times, so it takes 19 to place 5%.
    """
    tails = np.minimum(levels, 1 - levels)[(levels > 0) & (levels < 1)]
    if kept.n_judged is None or not len(tails):
        return
    needed = int(np.ceil(1 / tails.min() - 1e-6)) - 1
    has_groups = groups is not None and groups.max() + 1 < len(groups)
    unit, had = "groups" if has_groups else "rows", f"{kept.n_judged:,} distinct ones"
    if not kept.n_judged:
        unit, needed, had = "rows", max(needed, MIN_CALIBRATION_ROWS), "fewer distinct ones"
    if kept.n_judged < needed:
        warn(
            f"There are too few {unit} to calibrate a tail of {tails.min():.3g}: it takes "
            f"{needed:,}, and the fit could hold out {had}. The interval may cover less than it "
            "says. Ask for less extreme quantiles, or pass calibrated=False."
        )
