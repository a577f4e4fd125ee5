"""Trees as arrays, knowing nothing of scikit-learn. ``docs/engine.md`` is the guided tour.

===========  ==========================================================================
rules        All that can change a model: limits, draws, ties, fixed point, thresholds
targets      What a node of classes or of numbers costs: the criteria
data         Ranked columns, and each tree's rows
vectorised   The NumPy engine, which grows trees and routes rows
compiled     The Numba engine, which does the same faster; `engines` chooses between them
model        Fitted trees: their shape and values, pruning, importances, packing
predict      From leaves to votes, quantiles, paths and Shapley values
===========  ==========================================================================

The rest of the package imports only the names below.
"""

from arraywood._cart import engines, scheduling
from arraywood._cart.data.bootstrap import RowSampler, balancing_weights, seeded
from arraywood._cart.growing import Training, grow_batch
from arraywood._cart.model.checked_arrays import stored_array
from arraywood._cart.model.gains import cost_units, gains, importances
from arraywood._cart.model.leaf_table import LeafTable
from arraywood._cart.model.level_sets import MAX_LEVELS, RARE, LevelSets
from arraywood._cart.model.node_values import ClassCounts, NumberSummaries
from arraywood._cart.model.ordering import best_first_order, preorder
from arraywood._cart.model.packing import pack_trees, unpack_trees
from arraywood._cart.model.pruning import pruning_path
from arraywood._cart.model.trees import Trees
from arraywood._cart.predict.dependence import partial_dependence
from arraywood._cart.predict.paths import decision_paths, path_contributions
from arraywood._cart.predict.quantiles import (
    CALIBRATION_ROWS,
    KeptTargets,
    calibrate,
    pack_kept_targets,
    predict_quantiles,
    unpack_kept_targets,
)
from arraywood._cart.predict.routing import (
    add_predictions,
    leaf_blocks,
    leaves,
    steps_up,
    training_leaves,
)
from arraywood._cart.predict.shapley import shapley_values
from arraywood._cart.predict.votes import elected_classes, mean_predictions
from arraywood._cart.rules import draws, guard
from arraywood._cart.rules.guard import FEW_LEVELS, Hiding
from arraywood._cart.rules.limits import Rules
from arraywood._cart.targets.class_criteria import CLASS_CRITERIA
from arraywood._cart.targets.kinds import Classes, Numbers, Target, output_slices
from arraywood._cart.targets.number_criteria import NUMBER_CRITERIA

__all__ = [
    "CALIBRATION_ROWS",
    "CLASS_CRITERIA",
    "FEW_LEVELS",
    "MAX_LEVELS",
    "NUMBER_CRITERIA",
    "RARE",
    "ClassCounts",
    "Classes",
    "Hiding",
    "KeptTargets",
    "LeafTable",
    "LevelSets",
    "NumberSummaries",
    "Numbers",
    "RowSampler",
    "Rules",
    "Target",
    "Training",
    "Trees",
    "add_predictions",
    "balancing_weights",
    "best_first_order",
    "calibrate",
    "cost_units",
    "decision_paths",
    "draws",
    "elected_classes",
    "engines",
    "gains",
    "grow_batch",
    "guard",
    "importances",
    "leaf_blocks",
    "leaves",
    "mean_predictions",
    "output_slices",
    "pack_kept_targets",
    "pack_trees",
    "partial_dependence",
    "path_contributions",
    "predict_quantiles",
    "preorder",
    "pruning_path",
    "scheduling",
    "seeded",
    "shapley_values",
    "steps_up",
    "stored_array",
    "training_leaves",
    "unpack_kept_targets",
    "unpack_trees",
]
