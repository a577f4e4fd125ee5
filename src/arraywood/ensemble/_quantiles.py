"""Keeping a regression forest's targets, and finding unseen rows to calibrate its quantiles."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from arraywood._cart.draws import RowSampler
from arraywood._cart.grow import Training
from arraywood._cart.predict import training_leaves
from arraywood._cart.quantiles import CALIBRATION_ROWS, KeptTargets, calibrate
from arraywood._cart.trees import Trees
from arraywood._estimator.training import TrainingRows
from arraywood._models.trees import ForestModel
from arraywood._utils.arrays import Array, by_row
from arraywood.ensemble._parallel import grow_batches

#: Without out-of-bag rows, folds of this fraction of the rows are each kept from some extra trees,
#: until so many rows have been held out.
_N_FOLDS, _HELD_OUT_ROWS = 8, 2000
#: The extra trees for each fold, as a share of the forest's.
_EXTRA_TREES = 0.5


def keep_targets(
    model: ForestModel,
    rows: TrainingRows,
    training: Callable[[], Training],
    n_jobs: int | None,
) -> KeptTargets:
    """Return the training targets by leaf, calibrated. `training` plans extra trees."""
    X, y, sampler, seeds = by_row(rows.X), rows.target.y, model.sampler, model.seeds
    weight = np.ones(X.shape[0]) if sampler.weight is None else sampler.weight
    weighted = (weight > 0).nonzero()[0]
    # Places among the rows that are kept.
    judged = np.random.default_rng(seeds[0]).permutation(len(weighted))[:CALIBRATION_ROWS]

    def kept_by(
        trees: Trees, tree_seeds: Array, samplers: list[RowSampler]
    ) -> tuple[KeptTargets, Array]:
        """Also flag the (trees, judged rows) that were left out."""
        is_out = np.empty((trees.n_trees, len(judged)), dtype=bool)

        def leaves_of(index: int) -> Array:
            is_drawn = samplers[index].counts(tree_seeds[index : index + 1])[0] > 0
            is_out[index] = ~is_drawn[weighted[judged]]
            tree = trees.select(index, index + 1)
            return training_leaves(tree, X, tree_seeds[index], model.hiding, is_drawn)

        return KeptTargets.of(trees, map(leaves_of, range(trees.n_trees)), y, weight), is_out

    kept, is_out = kept_by(model.trees, seeds, [sampler] * len(seeds))
    # Rows of great weight, or all rows of a very large sample, are hardly ever out of bag.
    if sampler.weight is None and sampler.n_draws and sampler.n_draws <= 1.5 * sampler.n_rows:
        return replace(kept, calibration=calibrate(kept, judged, is_out, out_of_bag=True))
    if len(weighted) < 2 * _N_FOLDS:
        return kept

    judged = judged[:_HELD_OUT_ROWS]
    size = -(-len(weighted) // _N_FOLDS)
    folds = np.split(judged, range(size, len(judged), size))
    extra_seeds = seeds[: int(np.ceil(_EXTRA_TREES * len(seeds)))]
    plan, samplers = training(), []
    parts: list[Trees] = []
    for fold in folds:
        remaining = weight.copy()
        remaining[weighted[fold]] = 0
        without_fold = replace(sampler, weight=remaining)
        parts += grow_batches(replace(plan, sampler=without_fold), extra_seeds, n_jobs)
        samplers += [without_fold] * len(extra_seeds)
    extra, _ = kept_by(Trees.concatenate(parts), np.tile(extra_seeds, len(folds)), samplers)
    fold_of_row = np.arange(len(judged)) // size
    is_out = np.arange(len(folds)).repeat(len(extra_seeds))[:, None] == fold_of_row
    return replace(kept, calibration=calibrate(extra, judged, is_out, out_of_bag=False))
