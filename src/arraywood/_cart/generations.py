"""The record of growth, depth by depth, and its conversion to finished trees."""

from dataclasses import dataclass, field

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart import monotonic
from arraywood._cart.categories import NO_LEVELS, RARE, LevelSets
from arraywood._cart.columns import Columns
from arraywood._cart.rules import Rules
from arraywood._cart.trees import Trees


@dataclass(slots=True)
class Generation:
    """All nodes at one depth, tree by tree, siblings side by side. Shapes end in (nodes,)."""

    tree: Array
    seed: Array
    n_rows: Array
    counts: Array
    limits: Array | None
    first_seen: Array | None
    #: The places of the nodes that split, and the rest of what `Trees.set_splits` takes.
    split_at: Array = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    split_fields: tuple[Array, ...] = ()
    chance: Array = field(default_factory=lambda: np.empty(0, dtype=np.float32))
    levels: LevelSets = NO_LEVELS


def assemble(generations: list[Generation], columns: Columns, rules: Rules) -> Trees:
    """Reorder the generations into one tree after another."""
    tree = np.concatenate([g.tree for g in generations])
    order = tree.astype(np.min_scalar_type(tree.max())).argsort(kind="stable")
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    starts = bounds_of(np.array([len(g.tree) for g in generations]))

    def ordered(name: str) -> Array:
        joined = np.concatenate([getattr(g, name) for g in generations], axis=-1)
        return joined.take(order, axis=-1)

    trees = Trees.of_leaves(
        offsets=bounds_of(np.bincount(tree)),
        n_classes=rules.n_classes,
        n_rows=ordered("n_rows").astype(np.int32),
        counts=ordered("counts"),
    )
    if rules.monotonic is not None:
        trees.clipped = monotonic.clipped_shares(trees.counts, ordered("limits"))
    if rules.first_seen:
        trees.first_seen = ordered("first_seen")
    parents = list(zip(generations[:-1], starts, strict=False))
    if parents:
        split_at = position.take(np.concatenate([g.split_at + start for g, start in parents]))
        fields = zip(*(g.split_fields for g, _ in parents), strict=True)
        trees.set_splits(split_at, *map(np.concatenate, fields))
        sets = [g.levels.renumber(position[start:]) for g, start in parents]
        ranked = LevelSets.join(sets)
        is_pool = ranked.level == RARE
        code = columns.value_at(trees.feature.take(ranked.node), ranked.level * ~is_pool)
        code[is_pool] = RARE
        if rules.guarded is not None:
            trees.chance = np.zeros(trees.n_nodes, dtype=np.float32)
            trees.chance[split_at] = np.concatenate([g.chance for g, _ in parents])
        trees.levels = LevelSets.of(ranked.node, code.astype(np.int64), ranked.goes_left)
    return trees
