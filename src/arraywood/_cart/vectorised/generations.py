"""The record of growth, depth by depth, and its conversion to finished trees."""

from dataclasses import dataclass, field

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.model.found_splits import FoundSplits, build_trees
from arraywood._cart.model.level_sets import NO_LEVELS, LevelSets
from arraywood._cart.model.node_values import NodeValues
from arraywood._cart.model.trees import Trees
from arraywood._cart.vectorised.frontier import Task


@dataclass(slots=True)
class Generation:
    """All nodes at one depth, tree by tree, siblings side by side. Shapes end in (nodes,).

    The nodes of `splits` and `sets` are places in this generation.
    """

    tree: Array
    seed: Array
    n_rows: Array
    values: NodeValues
    limits: Array | None = None
    splits: FoundSplits = field(default_factory=FoundSplits.none)
    sets: LevelSets = NO_LEVELS


def assemble(generations: list[Generation], task: Task) -> Trees:
    """Reorder the generations into one tree after another."""
    tree = np.concatenate([g.tree for g in generations])
    order = tree.astype(np.min_scalar_type(tree.max())).argsort(kind="stable")
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    starts = bounds_of(np.array([len(g.tree) for g in generations]))

    values = generations[0].values.joined([g.values for g in generations])  # type: ignore[misc]
    if task.rules.monotonic is not None:
        values.confine(np.hstack([np.asarray(g.limits) for g in generations]))
    n_rows = np.concatenate([g.n_rows for g in generations], dtype=np.int32).take(order)
    splits = FoundSplits(*map(np.concatenate, zip(*(g.splits for g in generations), strict=True)))
    first_node = starts[:-1].repeat([len(g.splits.node) for g in generations])
    splits = splits._replace(node=position.take(splits.node + first_node))
    sets = [
        g.sets.renumber(position[start:]) for g, start in zip(generations, starts, strict=False)
    ]
    offsets = bounds_of(np.bincount(tree))
    return build_trees(
        offsets, values.take(order), n_rows, splits, LevelSets.join(sets), task.columns, task.rules
    )
