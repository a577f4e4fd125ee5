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
    KeptTargets,
    calibrate,
)
from arraywood._cart.trees import Trees
from arraywood._estimator.training import TrainingRows
from arraywood._models.trees import ForestModel
from arraywood._utils.arrays import Array, by_row
from arraywood._utils.output import warn
from arraywood.ensemble._groups import FEW_COPIES, copies_as_groups
from arraywood.ensemble._parallel import grow_forest

#: Without out-of-bag rows, folds of this fraction of the groups are each kept from some extra
#: trees, until so many groups have been held out.
_N_FOLDS, _HELD_OUT_GROUPS = 8, 2000
#: The extra trees for each fold, as a share of the forest's.
_EXTRA_TREES = 0.5


def keep_targets(
    model: ForestModel,
    rows: TrainingRows,
    plans: Callable[[], list[Plan]],
    n_jobs: int | None,
) -> KeptTargets:
    """Return the training targets by leaf, calibrated. `plans` are for extra trees."""
    X, y, sampler, seeds = by_row(rows.X), rows.target.y, model.sampler, model.seeds
    weight = np.ones(X.shape[0]) if sampler.weight is None else sampler.weight
    weighted = (weight > 0).nonzero()[0]
    # From here on, rows are places among those that are kept.
    copy = np.arange(len(weighted))
    if model.repeats is None:
        copy = copies_as_groups(X if len(weighted) == len(weight) else X[weighted], y[:, weighted])
    group = copy
    if sampler.groups is not None:
        group = np.unique(sampler.groups[weighted], return_inverse=True)[1]
    n_distinct, n_groups = int(copy.max()) + 1, int(group.max()) + 1
    generator = np.random.default_rng(seeds[0])
    judged = generator.permutation(len(weighted))[:CALIBRATION_ROWS]

    def kept_by(
        trees: Trees, tree_seeds: Array, samplers: list[RowSampler]
    ) -> tuple[KeptTargets, Array]:
        """Also flag the (trees, judged rows) whose whole group was left out."""
        is_out = np.empty((trees.n_trees, len(judged)), dtype=bool)

        def leaves_of(index: int) -> Array:
            is_drawn = samplers[index].counts(tree_seeds[index : index + 1])[0] > 0
            is_out[index] = np.bincount(group, is_drawn[weighted])[group[judged]] == 0
            tree = trees.select(index, index + 1)
            return training_leaves(tree, X, tree_seeds[index], model.hiding, is_drawn)

        return KeptTargets.of(trees, leaves_of, y, weight), is_out

    kept, is_out = kept_by(model.trees, seeds, [sampler] * len(seeds))
    if n_distinct < MIN_CALIBRATION_ROWS:
        return replace(kept, n_judged=0)
    # Rows of great weight, or all rows of a very large sample, are hardly ever out of bag.
    is_often_out = not sampler.draws_by_weight and 0 < (sampler.n_draws or 0) <= 1.5 * n_groups
    # The copies that a tree can draw without their original: all, or those in another group.
    n_apart = len(copy) if sampler.groups is None else len(np.unique(copy * n_groups + group))
    if is_often_out and n_apart - n_distinct <= FEW_COPIES * len(weighted):
        calibration = calibrate(kept, judged, is_out, group)
    else:
        # The groups in the order in which they are held out; so many to a fold.
        place = np.random.default_rng(seeds[0]).permutation(n_groups).argsort()[group]
        fold = np.where(place < _HELD_OUT_GROUPS, place // -(-n_groups // _N_FOLDS), -1)
        judged = generator.permutation((fold >= 0).nonzero()[0])[:CALIBRATION_ROWS]
        fewer = [Plan(each, own[: ceil(_EXTRA_TREES * len(own))]) for each, own in plans()]
        extra_seeds, n_folds = np.concatenate([each.seeds for each in fewer]), fold.max() + 1
        samplers, withheld = [], []
        parts: list[Trees] = []
        for index in range(n_folds):
            is_withheld, remaining = np.isin(copy, copy[fold == index]), weight.copy()
            remaining[weighted[is_withheld]] = 0
            if not remaining.any():
                return replace(kept, n_judged=0)
            withheld += [is_withheld] * len(extra_seeds)
            without_fold = replace(sampler, weight=remaining)
            on_the_rest = [Plan(replace(each, sampler=without_fold), own) for each, own in fewer]
            parts.append(grow_forest(on_the_rest, n_jobs))
            samplers += [without_fold] * len(extra_seeds)
        extra, _ = kept_by(Trees.concatenate(parts), np.tile(extra_seeds, n_folds), samplers)
        is_out = np.arange(n_folds).repeat(len(extra_seeds))[:, None] == fold[judged]
        calibration = calibrate(extra, judged, is_out, group, withheld)
    n_judged = min(n_distinct, n_groups, int(is_out.any(axis=0).sum())) if calibration else 0
    return replace(kept, calibration=calibration, n_judged=n_judged)


def warn_of_too_few_rows(kept: KeptTargets, levels: Array, *, has_groups: bool) -> None:
    """Warn if some of (n,) levels lie further out than the calibration's rows or groups can tell.

    A new one is the lowest of n + 1 once in n + 1 times, so it takes 19 to place 5%.
    """
    tails = np.minimum(levels, 1 - levels)[(levels > 0) & (levels < 1)]
    if kept.n_judged is None or not len(tails):
        return
    needed = int(np.ceil(1 / tails.min() - 1e-6)) - 1
    unit, had = "groups" if has_groups else "rows", f"{kept.n_judged:,} distinct ones"
    if not kept.n_judged:
        unit, needed, had = "rows", max(needed, MIN_CALIBRATION_ROWS), "fewer distinct ones"
    if kept.n_judged < needed:
        warn(
            f"There are too few {unit} to calibrate a tail of {tails.min():.3g}: it takes "
            f"{needed:,}, and the fit could hold out {had}. The interval may cover less than it "
            "says. Ask for less extreme quantiles, or pass calibrated=False."
        )
